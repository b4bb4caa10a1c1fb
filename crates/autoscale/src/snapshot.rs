//! All that a policy may know.

use scheduler::{Demand, NodeRow, PoolState, Scheduler, Time};

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub now: Time,
    /// The cluster is stopping, so nothing may be launched.
    pub paused: bool,
    pub pools: Vec<PoolState>,
    pub nodes: Vec<NodeRow>,
    /// What new nodes would let start, with those that are booting counted as there.
    pub demand: Demand,
}

impl Snapshot {
    pub fn of(scheduler: &Scheduler, now: Time) -> Self {
        Self {
            now,
            paused: scheduler.cluster().paused,
            pools: scheduler.cluster().pools.clone(),
            nodes: scheduler.node_rows(),
            demand: scheduler.demand(now),
        }
    }

    pub(crate) fn nodes_in(&self, pool: &PoolState) -> impl Iterator<Item = &NodeRow> {
        self.nodes
            .iter()
            .filter(|row| row.node.pool.as_ref() == Some(&pool.configured.name))
    }
}
