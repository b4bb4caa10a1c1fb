//! The provider's view of the cluster, kept fresh in the background and never trusted too far.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use cloud::{Instance, Provider};
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

pub struct Listing {
    pub instances: Vec<Instance>,
    /// When the call began. What happened later may not be in it.
    asked: Instant,
}

pub struct Lister {
    latest: watch::Receiver<Arc<Listing>>,
    hurry: Arc<Notify>,
    lag: Duration,
    /// When each of the table's instances was last listed, or else first heard of.
    last_seen: HashMap<String, Instant>,
}

impl Lister {
    pub fn start(provider: Arc<dyn Provider>) -> Self {
        let lag = provider.listing_lag();
        // A provider whose listings lag also limits how often they are asked for.
        let (least, most) = match lag.is_zero() {
            true => (Duration::from_millis(20), Duration::from_secs(2)),
            false => (Duration::from_secs(1), Duration::from_secs(10)),
        };
        let (publish, latest) = watch::channel(Arc::new(Listing {
            instances: Vec::new(),
            asked: Instant::now(),
        }));
        let hurry = Arc::new(Notify::new());
        let hurried = hurry.clone();
        tokio::spawn(async move {
            loop {
                let asked = Instant::now();
                match provider.instances().await {
                    Ok(instances) => drop(publish.send(Arc::new(Listing { instances, asked }))),
                    Err(error) => tracing::warn!("cannot list instances: {error}"),
                }
                sleep(least).await;
                // Either way, it is time to look again.
                let _ = timeout(most, hurried.notified()).await;
            }
        });
        Lister {
            latest,
            hurry,
            lag,
            last_seen: HashMap::new(),
        }
    }

    /// Asks for the next listing as soon as the provider allows.
    pub fn hurry(&self) {
        self.hurry.notify_one();
    }

    pub async fn changed(&mut self) -> anyhow::Result<()> {
        Ok(self.latest.changed().await?)
    }

    /// The latest listing, and those of `expected` that have been absent too long to exist.
    pub fn observe<'a>(
        &mut self,
        expected: impl Iterator<Item = &'a str>,
    ) -> (Arc<Listing>, HashSet<String>) {
        let listing = self.latest.borrow_and_update().clone();
        let listed: HashSet<_> = listing.instances.iter().map(|i| i.id.as_str()).collect();
        let now = Instant::now();
        let last_seen = expected.map(|id| match self.last_seen.get(id) {
            _ if listed.contains(id) => (id.to_owned(), listing.asked),
            seen => (id.to_owned(), seen.copied().unwrap_or(now)),
        });
        self.last_seen = last_seen.collect();
        let missing = (self.last_seen.iter()).filter(|&(_, &seen)| listing.asked > seen + self.lag);
        let missing = missing.map(|(id, _)| id.clone()).collect();
        (listing, missing)
    }
}
