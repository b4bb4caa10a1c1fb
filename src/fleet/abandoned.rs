//! Stops a `run` cluster whose client has vanished. Its disks stay, and with them the results.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use protocol::command::Summarise;
use protocol::fleet::IfRunning;
use scheduler::Phase;

use crate::cluster::spec::{Layout, Spec};
use crate::cluster::{local, wind_down};
use crate::host::Shell;
use crate::link::Link;
use crate::progress::Progress;

const CHECK_INTERVAL: Duration = Duration::from_secs(2);

pub async fn stop_when_due(spec: &Spec, layout: &Layout, link: &Link) -> Result<()> {
    // This clock stands still while the computer sleeps, when no client could have been seen.
    let mut last_activity = Instant::now();
    let mut last_touched = None;
    loop {
        tokio::time::sleep(CHECK_INTERVAL).await;
        let Some((patience, touched)) = attendance(&layout.attendance()) else {
            continue;
        };
        if last_touched.replace(touched) != Some(touched) || is_working(link).await? {
            last_activity = Instant::now();
        } else if last_activity.elapsed() >= patience {
            tracing::info!("stopping: no client and no work for {patience:?}");
            return stop(spec, layout, link).await;
        }
    }
}

fn attendance(file: &Path) -> Option<(Duration, std::time::SystemTime)> {
    let seconds = std::fs::read_to_string(file).ok()?.trim().parse().ok()?;
    let touched = file.metadata().ok()?.modified().ok()?;
    Some((Duration::from_secs(seconds), touched))
}

/// A job that only waits does not count unless a node is coming for it: it may wait for ever, and
/// a stop keeps it.
async fn is_working(link: &Link) -> Result<bool> {
    let queue = link.call(Summarise).await?;
    if queue.running_tasks > 0 || queue.waiting_tasks == queue.parked_tasks {
        return Ok(queue.running_tasks > 0);
    }
    let mut nodes = link.fleet().await?.nodes.into_iter();
    Ok(nodes.any(|row| matches!(row.node.phase, Phase::Requested | Phase::Booting)))
}

async fn stop(spec: &Spec, layout: &Layout, link: &Link) -> Result<()> {
    let shell = match spec.ec2 {
        None => local::master_shell(spec, layout).await?,
        Some(_) => Shell::on_this_ec2_host(),
    };
    wind_down(spec, link, &shell, IfRunning::Drain, &Progress::on_stderr()).await?;
    if spec.ec2.is_none() {
        return local::halt(layout).await;
    }
    // The master was launched so that powering off stops it, which needs no permission.
    crate::host::power_off()?;
    std::future::pending().await
}
