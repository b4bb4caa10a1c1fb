//! Decides when the jobs of a `run` can go no further, and what its exit status is.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use gridengine::outcome;
use scheduler::{Fate, JobId, JobRow, NodeRow, Pause, Phase, PoolState, Record, Time, WaitState};

use crate::why::ending;

/// Leaves a faulty node time to clear itself.
const PATIENCE: Duration = Duration::from_mins(30);

/// Whether nothing runs, and all that waits is parked, held, or behind something that is.
pub fn needs_a_person(jobs: &[JobRow]) -> bool {
    let is_blocked = |state: &WaitState| {
        state.parked || state.holds.any() || state.after_jobs || state.after_tasks
    };
    jobs.iter()
        .all(|job| job.running.is_empty() && job.waiting.iter().all(|(state, _)| is_blocked(state)))
}

/// Tells when waiting jobs have nothing left to wait for, so that their nodes are not billed for ever.
pub struct Patience {
    last_hope: Instant,
}

impl Patience {
    /// Call it whenever a task runs, or is to start at a set time.
    pub fn renewed(now: Instant) -> Self {
        Self { last_hope: now }
    }

    /// Why to give up, if it is time to. No task is running.
    pub fn run_out(
        &mut self,
        nodes: &[NodeRow],
        pools: &[PoolState],
        now: Instant,
    ) -> Option<String> {
        let is_coming = |row: &NodeRow| matches!(row.node.phase, Phase::Requested | Phase::Booting);
        if nodes.iter().any(is_coming) {
            self.last_hope = now;
            return None;
        }
        for pool in pools {
            match &pool.pause {
                Some(Pause {
                    reason,
                    until: Time::NEVER,
                }) => {
                    return Some(format!("pool {} is paused: {reason}", pool.configured.name));
                }
                Some(_) => self.last_hope = now,
                None => {}
            }
        }
        (now - self.last_hope >= PATIENCE).then(|| {
            let limit = humantime::format_duration(PATIENCE);
            format!("nothing could start for {limit}, and no node is on its way")
        })
    }
}

/// The ends of the script's own job, and of any that it submitted.
pub struct Tally {
    job: JobId,
    /// Of the script's own job.
    unfinished: u32,
    pub succeeded: usize,
    /// Job, task and status.
    failures: BTreeSet<(JobId, Option<u32>, u8)>,
}

impl Tally {
    pub fn new(job: JobId, tasks: u32) -> Self {
        Self {
            job,
            unfinished: tasks,
            succeeded: 0,
            failures: BTreeSet::new(),
        }
    }

    /// Returns what to tell the user, if the try went wrong.
    pub fn count(&mut self, record: &Record) -> Option<String> {
        let status = u8::try_from(outcome::exit_status(&record.outcome)).unwrap_or(u8::MAX);
        let ending = ending(record);
        let is_own = record.job == self.job;
        match record.fate {
            Fate::Requeued => return Some(format!("{ending}; it will run again")),
            // A script may well delete the helpers that it submitted.
            Fate::Deleted => return None,
            Fate::Finished if is_own => self.unfinished = self.unfinished.saturating_sub(1),
            Fate::Finished | Fate::Parked => {}
        }
        if status == 0 {
            self.succeeded += 1;
            return None;
        }
        self.failures.insert((record.job, record.task, status));
        Some(ending)
    }

    pub fn failed(&self) -> usize {
        self.failures.len()
    }

    /// That of the lowest-numbered task that failed, else 1 if any never finished.
    pub fn status(&self) -> u8 {
        self.failures
            .first()
            .map_or((self.unfinished > 0).into(), |(_, _, status)| *status)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patience_runs_out_only_after_a_whole_spell_with_no_node_to_come() {
        let node = |phase| {
            let mut row = NodeRow::default();
            row.node.phase = phase;
            [row]
        };
        let (ready, booting) = (node(Phase::Ready), node(Phase::Booting));
        let short_of_capacity = [PoolState {
            pause: Some(Pause {
                reason: "no capacity".into(),
                until: Time::default(),
            }),
            ..PoolState::default()
        }];
        let began = Instant::now();
        let mut patience = Patience::renewed(began);
        let mut at = |minute, nodes: &[NodeRow], pools: &[PoolState]| {
            patience.run_out(nodes, pools, began + Duration::from_mins(minute))
        };
        assert_eq!(at(40, &booting, &[]), None);
        assert_eq!(at(69, &ready, &[]), None);
        assert_eq!(at(90, &ready, &short_of_capacity), None);
        assert_eq!(at(119, &ready, &[]), None);
        assert!(at(120, &ready, &[]).unwrap().contains("for 30m"));
    }
}
