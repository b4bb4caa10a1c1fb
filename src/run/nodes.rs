//! Tells of workers as they come and go, in lines that can share a terminal with the job's output.

use std::collections::BTreeMap;

use anyhow::Result;
use protocol::fleet::{Fleet, WatchFleet};
use scheduler::{NodeId, Phase};

use crate::cluster::Cluster;
use crate::progress::{count, say};

#[derive(Default)]
pub struct Nodes {
    /// Each worker's name, and what was last said of it.
    known: BTreeMap<NodeId, (String, String)>,
}

impl Nodes {
    /// Reports changes until `is_enough` says so, given the number of workers.
    pub async fn watch(&mut self, cluster: &Cluster, is_enough: fn(usize) -> bool) -> Result<()> {
        let mut seen = None;
        loop {
            let fleet = cluster.call(WatchFleet { seen }).await?;
            seen = Some(fleet.revision);
            self.report(&fleet);
            if is_enough(self.known.len()) {
                return Ok(());
            }
        }
    }

    fn report(&mut self, fleet: &Fleet) {
        let workers = fleet
            .nodes
            .iter()
            .map(|row| &row.node)
            .filter(|node| node.pool.is_some());
        let mut gone = self.known.clone();
        for node in workers {
            gone.remove(&node.id);
            let state = match (node.phase, node.note.as_str()) {
                (Phase::Requested | Phase::Booting, _) => "starting".to_owned(),
                (Phase::Ready, _) => {
                    format!("joined with {}", count(node.shape.slots as usize, "slot"))
                }
                (Phase::Draining | Phase::Leaving, "") => "leaving".to_owned(),
                (Phase::Draining | Phase::Leaving, why) => format!("leaving: {why}"),
            };
            let before = self
                .known
                .insert(node.id, (node.name.clone(), state.clone()));
            if before.is_none_or(|(_, said)| said != state) {
                self.announce(&node.name, &state);
            }
        }
        for (id, (name, _)) in gone {
            self.known.remove(&id);
            self.announce(&name, "gone");
        }
    }

    fn announce(&self, name: &str, state: &str) {
        say(format!(
            "[{}] {name} {state}",
            count(self.known.len(), "node")
        ));
    }
}
