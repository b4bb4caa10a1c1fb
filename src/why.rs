//! Why a job's tasks wait, where they run, or how they ended, in plain sentences.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use gridengine::outcome;
use indexmap::IndexMap;
use scheduler::{Cause, Fate, JobDetails, JobId, Outcome, Record, TaskRange};
use serde::Serialize;

use crate::progress::count;

const HOSTS_NAMED: usize = 4;
const GROUPS_SHOWN: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
enum State {
    Parked,
    Waiting,
    Running,
    Failed,
    Deleted,
    Succeeded,
}

/// Tasks of which the same is true.
#[derive(Serialize)]
struct Group {
    state: State,
    tasks: u64,
    first_task: u32,
    reason: String,
}

#[derive(Serialize)]
pub struct Explanation {
    job: JobId,
    name: String,
    is_array: bool,
    groups: Vec<Group>,
}

/// Takes a job's records one at a time, since an array may have millions.
pub struct Inquiry {
    job: JobId,
    only: Option<u32>,
    /// The job's name, and whether it is an array.
    known: Option<(String, bool)>,
    /// The number of tasks, and the first.
    groups: IndexMap<(State, String), (u64, u32)>,
    /// The last try of each task that went back to the queue after it.
    unsettled: BTreeMap<u32, String>,
}

/// Completes a sentence about a try, as in "Job 7 ...".
pub fn ending(record: &Record) -> String {
    match (outcome::reason(record), &record.outcome) {
        (Some(reason), _) => format!("ended: {reason}"),
        (None, Outcome::Killed { signal, .. }) => {
            format!("was killed by {}", outcome::signal_name(*signal))
        }
        (None, other) => format!("exited with status {}", outcome::exit_status(other)),
    }
}

fn remedy(outcome: &Outcome) -> &'static str {
    match outcome {
        Outcome::Killed {
            cause: Some(Cause::Limit(_)),
            ..
        } => " Raise that limit with -l.",
        Outcome::Exited(126) => " A command that it ran is not executable.",
        Outcome::Exited(127) => {
            " A command that it ran was not found; check PATH, or submit with -V."
        }
        Outcome::Exited(_) | Outcome::Killed { cause: None, .. } => {
            " Its error output may say why."
        }
        _ => "",
    }
}

impl Inquiry {
    /// About all of a job's tasks, or `only` one.
    pub fn new(job: JobId, only: Option<u32>) -> Self {
        Self {
            job,
            only,
            known: None,
            groups: IndexMap::new(),
            unsettled: BTreeMap::new(),
        }
    }

    /// Records must come in the order that they were written.
    pub fn add_record(&mut self, record: &Record) {
        let task = record.task.unwrap_or(1);
        if !self.covers(task) {
            return;
        }
        self.known
            .get_or_insert_with(|| (record.name.clone(), record.task.is_some()));
        self.unsettled.remove(&task);
        let (state, reason) = match (record.fate, &record.outcome) {
            (Fate::Requeued | Fate::Parked, _) => {
                return drop(self.unsettled.insert(task, ending(record)));
            }
            (Fate::Deleted, _) => (State::Deleted, "Was deleted while it ran.".to_owned()),
            (Fate::Finished, Outcome::Exited(0)) => {
                (State::Succeeded, "Finished with exit status 0.".to_owned())
            }
            (Fate::Finished, outcome) => (
                State::Failed,
                format!("It {}.{}", ending(record), remedy(outcome)),
            ),
        };
        self.add(state, reason, 1, task);
    }

    /// `None` if there is no trace of the job or task.
    pub fn conclude(mut self, queued: Option<&JobDetails>) -> Option<Explanation> {
        if let Some(details) = queued {
            self.known = Some((details.row.name.clone(), details.row.tasks.is_some()));
            self.add_waiting(details);
            self.add_running(details);
        } else {
            for (task, ending) in std::mem::take(&mut self.unsettled) {
                self.add(
                    State::Deleted,
                    format!("Was deleted. Its last try {ending}."),
                    1,
                    task,
                );
            }
        }
        let (name, is_array) = self.known.filter(|_| !self.groups.is_empty())?;
        let group = |((state, reason), (tasks, first_task))| Group {
            state,
            tasks,
            first_task,
            reason,
        };
        let mut groups: Vec<_> = self.groups.into_iter().map(group).collect();
        groups.sort_by_key(|group| (group.state, group.first_task));
        Some(Explanation {
            job: self.job,
            name,
            is_array,
            groups,
        })
    }

    fn add_waiting(&mut self, details: &JobDetails) {
        let (waiting, reasons) = (&details.row.waiting, &details.reasons);
        for (index, (wait, ranges)) in waiting.iter().enumerate() {
            let (tasks, first) = match self.only {
                Some(task) if ranges.iter().any(|range| range.contains(task)) => (1, task),
                Some(_) => continue,
                None => {
                    let size = |range: &TaskRange| u64::from(range.count());
                    (
                        ranges.iter().map(size).sum(),
                        ranges.first().map_or(1, |range| range.first),
                    )
                }
            };
            // There is a reason for each state, in order, unless two states share one.
            let mut reason = if reasons.len() == waiting.len() {
                reasons[index].clone()
            } else {
                reasons.join(" ")
            };
            if let Some((_, error)) = details.errors.iter().find(|(task, _)| *task == first)
                && !reason.contains(error)
            {
                reason = format!("Is in the error state: {error}.");
            }
            if wait.parked {
                reason += &format!(" `qmod -cj {}` clears it.", self.job);
            }
            self.add(
                if wait.parked {
                    State::Parked
                } else {
                    State::Waiting
                },
                reason,
                tasks,
                first,
            );
        }
    }

    fn add_running(&mut self, details: &JobDetails) {
        let runs = details.row.running.iter().map(|row| &row.run);
        let runs: Vec<_> = runs.filter(|run| self.covers(run.task)).collect();
        let Some(first) = runs.first() else { return };
        let grants = runs.iter().flat_map(|run| &run.grants);
        let hosts: BTreeSet<_> = grants.map(|grant| grant.host.as_str()).collect();
        let place = match hosts.len() {
            ..=HOSTS_NAMED => Vec::from_iter(hosts).join(", "),
            many => count(many, "node"),
        };
        let reason = match runs.iter().all(|run| run.suspended) {
            true => format!(
                "Is suspended on {place}. `qmod -usj {}` resumes it.",
                self.job
            ),
            false => format!("Is running on {place}."),
        };
        self.add(State::Running, reason, runs.len() as u64, first.task);
    }

    fn covers(&self, task: u32) -> bool {
        self.only.is_none_or(|only| only == task)
    }

    fn add(&mut self, state: State, reason: String, tasks: u64, first: u32) {
        let group = self.groups.entry((state, reason)).or_insert((0, first));
        *group = (group.0 + tasks, group.1.min(first));
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            job,
            name,
            is_array,
            groups,
        } = self;
        if let [only @ Group { tasks: 1, .. }] = &groups[..] {
            let task = if *is_array {
                format!(".{}", only.first_task)
            } else {
                String::new()
            };
            return write!(f, "Job {job}{task} ({name}): {}", only.reason);
        }
        write!(f, "Job {job} ({name}):")?;
        for Group {
            tasks,
            first_task,
            reason,
            ..
        } in groups.iter().take(GROUPS_SHOWN)
        {
            match tasks {
                1 => write!(f, "\n  Task {first_task}: {reason}")?,
                _ => write!(
                    f,
                    "\n  {tasks} tasks, the first being {first_task}: {reason}"
                )?,
            }
        }
        match groups.len().saturating_sub(GROUPS_SHOWN) {
            0 => Ok(()),
            more => write!(f, "\n  --json has {more} more."),
        }
    }
}
