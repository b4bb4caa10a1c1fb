//! The master: storage and sockets around the scheduler.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use autoscale::Policy;
use scheduler::{Pool, Site};

pub struct Settings {
    pub cluster: String,
    /// Holds the database, which only this account can read. One master at a time can use it.
    pub folder: PathBuf,
    /// Where commands connect. Every user can, unless the master is not root: jobs would then run
    /// as its account, so only that account is served.
    pub socket: PathBuf,
    /// Where nodes connect. With port 0 the system picks one at each start.
    pub listen: SocketAddr,
    /// Gets the address that was bound, as `IP:PORT`.
    pub address_file: PathBuf,
    /// In the order of the config, which breaks ties between pools.
    pub pools: Vec<Pool>,
    pub policy: Policy,
    pub master_runs_jobs: bool,
    /// How long a silent node keeps its tasks. Agents must be given the same.
    pub lease: Duration,
    /// Used at the first start only.
    pub first_site: Site,
}

/// Serves until the process is ended. The master's host is the node `master`, which has no pool,
/// and is set up and given credentials like any other.
pub fn run(settings: Settings) -> anyhow::Result<()> {
    anyhow::bail!("no master for {} yet", settings.cluster)
}
