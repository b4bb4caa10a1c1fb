//! Decides when the jobs of a `run` can go no further, and what its exit status is.

use std::collections::BTreeSet;

use gridengine::outcome;
use protocol::fleet::Fleet;
use scheduler::{Fate, JobId, JobRow, NodeRow, Phase, Record, Time, WaitState};

use crate::why::ending;

/// Whether nothing runs, and all that waits is parked, held, or behind something that is.
pub fn needs_a_person(jobs: &[JobRow]) -> bool {
    let is_blocked = |state: &WaitState| {
        state.parked || state.holds.any() || state.after_jobs || state.after_tasks
    };
    jobs.iter()
        .all(|job| job.running.is_empty() && job.waiting.iter().all(|(state, _)| is_blocked(state)))
}

/// Why no more nodes will come, if a pool has given up and none is on its way.
pub fn lack_of_nodes(fleet: &Fleet) -> Option<String> {
    let is_coming = |row: &NodeRow| matches!(row.node.phase, Phase::Requested | Phase::Booting);
    if fleet.nodes.iter().any(is_coming) {
        return None;
    }
    fleet.pools.iter().find_map(|pool| {
        let pause = pool
            .pause
            .as_ref()
            .filter(|pause| pause.until == Time::NEVER)?;
        Some(format!(
            "pool {} is paused: {}",
            pool.configured.name, pause.reason
        ))
    })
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
