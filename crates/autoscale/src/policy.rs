//! The policies. The same snapshot always gives the same plan.

use std::cmp::Reverse;
use std::time::Duration;

use scheduler::{NodeRow, Phase, PoolDemand, PoolState, Time};
use serde::{Deserialize, Serialize};

use crate::{Plan, Snapshot, Step};

/// Long enough for a reboot. After it, ending the node is the quickest way to free its tasks.
const SILENCE: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Policy {
    /// Keeps each pool at its `min`, and no more: it replaces lost nodes and ignores the queue.
    Static,
    /// Launches all that the queue needs at once, and gives back a node that has idled this long.
    Idle { timeout: Duration },
}

impl Policy {
    /// Whether the queue can make a pool grow past its `min`.
    pub fn is_elastic(self) -> bool {
        self != Self::Static
    }

    pub fn decide(self, snapshot: &Snapshot) -> Plan {
        let mut plan = Plan {
            steps: Vec::new(),
            review: Time::NEVER,
        };
        retire_silent(snapshot, &mut plan);
        if snapshot.paused {
            return plan;
        }
        for (index, pool) in snapshot.pools.iter().enumerate() {
            let wanted = snapshot
                .demand
                .pools
                .get(index)
                .filter(|_| self.is_elastic());
            plan.steps
                .extend(launch(snapshot, index, wanted.copied().unwrap_or_default()));
            if let Self::Idle { timeout } = self {
                drain_idle(snapshot, pool, timeout, &mut plan);
            }
        }
        plan
    }
}

fn count<'a>(rows: impl Iterator<Item = &'a NodeRow>) -> u32 {
    rows.count().try_into().unwrap_or(u32::MAX)
}

fn towards_min(snapshot: &Snapshot, pool: &PoolState) -> u32 {
    count(
        snapshot
            .nodes_in(pool)
            .filter(|row| row.node.counts_towards_min()),
    )
}

fn launch(snapshot: &Snapshot, index: usize, wanted: PoolDemand) -> Option<Step> {
    let pool = Some(&snapshot.pools[index]).filter(|pool| pool.pause.is_none())?;
    // A replacement waits until the node that it replaces is off the bill.
    let headroom = pool.max.saturating_sub(count(
        snapshot.nodes_in(pool).filter(|row| !row.node.pinned),
    ));
    let below_min = pool
        .min
        .saturating_sub(towards_min(snapshot, pool))
        .min(headroom);
    let (count, reason) = match wanted {
        PoolDemand { nodes, .. } if nodes <= below_min => {
            (below_min, format!("the pool's min is {}", pool.min))
        }
        PoolDemand {
            nodes,
            tasks: 0 | 1,
        } => (nodes, "a waiting task would start".into()),
        PoolDemand { nodes, tasks } => (nodes, format!("{tasks} waiting tasks would start")),
    };
    (count > 0).then_some(Step::Launch {
        pool: index,
        count,
        reason,
    })
}

fn drain_idle(snapshot: &Snapshot, pool: &PoolState, timeout: Duration, plan: &mut Plan) {
    let returnable =
        |row: &&NodeRow| !row.node.pinned && !snapshot.demand.claimed.contains(&row.node.id);
    let mut idle: Vec<_> = snapshot
        .nodes_in(pool)
        .filter(returnable)
        .filter_map(|row| Some((row.idle_since? + timeout, Reverse(row.node.id))))
        .collect();
    idle.sort_unstable();
    idle.truncate(towards_min(snapshot, pool).saturating_sub(pool.min) as usize);
    let (due, later) = idle.split_at(idle.partition_point(|(due, _)| *due <= snapshot.now));
    if let Some((next, _)) = later.first() {
        plan.review = plan.review.min(*next);
    }
    if !due.is_empty() {
        let mut nodes: Vec<_> = due.iter().map(|(_, Reverse(node))| *node).collect();
        nodes.sort_unstable();
        plan.steps.push(Step::Drain {
            nodes,
            reason: format!("idle for {} s", timeout.as_secs()),
        });
    }
}

/// Silence may be the master's fault or the network's, so only a tenth of the workers go at a time.
fn retire_silent(snapshot: &Snapshot, plan: &mut Plan) {
    let workers = || snapshot.nodes.iter().filter(|row| row.node.pool.is_some());
    let silent = || workers().filter_map(|row| Some((row, row.silent_since? + SILENCE)));
    let going = silent()
        .filter(|(row, _)| row.node.phase == Phase::Leaving)
        .count();
    let mut allowed = (workers().count() / 10).max(1).saturating_sub(going);
    for (row, due) in silent().filter(|(row, _)| row.node.phase < Phase::Leaving) {
        if due > snapshot.now {
            plan.review = plan.review.min(due);
        } else if allowed > 0 {
            allowed -= 1;
            let minutes = row
                .silent_since
                .map_or(0, |since| snapshot.now.since(since).as_secs() / 60);
            plan.steps.push(Step::Retire {
                node: row.node.id,
                reason: format!("silent for {minutes} minutes"),
            });
        }
    }
}
