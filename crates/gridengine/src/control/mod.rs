//! The commands that act on jobs in the queue: qalter, qdel, qhold, qmod, qresub and qrls.
//!
//! As in Grid Engine, what became of each job goes to standard output, failures included.

mod alter;
mod delete;
mod holds;
mod modify;

use std::fmt;
use std::io::{self, Write};

use protocol::command::{Act, WhoAmI};
use scheduler::{Action, Effect, JobId, JobRef, Refusal, Selection, Target, TaskRange};

pub use alter::qalter;
pub use delete::qdel;
pub use holds::{qhold, qresub, qrls};
pub use modify::qmod;

use crate::listing::unknown_option;
use crate::session::{Session, Words};
use crate::values::{format_job, format_range, items, parse_targets, parse_tasks};
use crate::{Result, submit};

const CHOICE_HELP: [(&str, &str); 4] = [
    ("-help", "print this help"),
    (
        "-t first[-last[:step]]",
        "choose only these tasks of the job before it",
    ),
    (
        "-u user_list",
        "choose these users' jobs; '*' is every user",
    ),
    (
        "job_list",
        "ids, ID.TASK, ID.FIRST-LAST:STEP, names, and patterns such as 'sim_*'",
    ),
];

/// Reads one word of those that choose jobs: `-u`, `-t`, or a list of jobs.
fn choose(selection: &mut Selection, word: &str, words: &mut Words) -> Result<(), String> {
    match word {
        "-u" => {
            let owners = words.value(word)?;
            // An empty list would mean the caller, whose jobs were not asked for.
            if items(owners).next().is_none() {
                return Err("-u option must have argument, and this one is empty".to_owned());
            }
            selection.owners.extend(items(owners).map(String::from));
        }
        "-t" => {
            let ranges = words.value(word)?;
            let Some(Target { job, .. }) = selection.targets.pop_if(|last| last.tasks.is_none())
            else {
                return Err(format!(
                    "found lonely '-t {ranges}' option; name a job before it"
                ));
            };
            for range in ranges.split(',') {
                let (job, tasks) = (job.clone(), Some(parse_tasks(range)?));
                selection.targets.push(Target { job, tasks });
            }
        }
        _ if word.starts_with('-') => return Err(unknown_option(word)),
        // With -u, an unset `$JOB` would otherwise choose all of the user's jobs.
        _ if items(word).next().is_none() => return Err("a job's id is empty".to_owned()),
        _ => selection.targets.extend(parse_targets(word)?),
    }
    Ok(())
}

fn require_choice(selection: &Selection) -> Result<(), String> {
    if *selection == Selection::default() {
        return Err("name a job, or a user with -u; see -help".to_owned());
    }
    Ok(())
}

fn only(job: JobId, tasks: Option<TaskRange>) -> Target {
    let job = JobRef::Id(job);
    Target { job, tasks }
}

/// Does `action` and reports it. `done` words each effect that is not a failure.
fn perform(
    session: &mut Session,
    selection: &Selection,
    action: Action,
    mut done: impl FnMut(&mut dyn Write, &Effect) -> io::Result<()>,
) -> Result<u8> {
    let mut status = 0;
    for effect in act(session, selection, action)? {
        match &effect {
            Effect::NotFound(target) => {
                writeln!(session.out, "{}", not_found(target.as_ref(), selection))?;
                status = 1;
            }
            Effect::Refused { job, refusal } => {
                writeln!(session.out, "{}", denied(*job, refusal))?;
                status = 1;
            }
            _ => done(&mut session.out, &effect)?,
        }
    }
    Ok(status)
}

fn act(session: &mut Session, selection: &Selection, action: Action) -> Result<Vec<Effect>> {
    let repeatable = !matches!(action, Action::Copy(_) | Action::Requeue { .. });
    let selection = selection.clone();
    let call = Act { selection, action };
    Ok(match repeatable {
        true => session.master.call(call)?,
        false => session.master.call_once(call)?,
    })
}

fn not_found(target: Option<&Target>, selection: &Selection) -> String {
    let owners = selection.owners.join(",");
    let Some(target) = target else {
        return format!("There is no job registered for the following users: {owners}");
    };
    let job = format_job(&target.job);
    match target.tasks {
        None => format!("denied: job \"{job}\" does not exist"),
        Some(tasks) if tasks.count() == 1 => {
            format!("job \"{job}\" task \"{}\" does not exist", tasks.first)
        }
        Some(tasks) => format!("job \"{job}\" tasks {} do not exist", format_range(tasks)),
    }
}

fn denied(job: JobId, refusal: &Refusal) -> String {
    format!("denied: job {job}: {}", submit::word_refusal(refusal))
}

/// Prints as `job 7`, `job-array task 7.2` or `job-array tasks 2-9:1 of job 7`.
struct Subject(JobId, Option<TaskRange>);

impl Subject {
    fn of_run(job: JobId, task: Option<u32>) -> Self {
        Self(job, task.map(TaskRange::single))
    }

    /// One for each range, or one for the job if there is none.
    fn of_ranges(job: JobId, ranges: &[TaskRange]) -> impl Iterator<Item = Self> {
        let whole = ranges.is_empty().then_some(None);
        let parts = ranges.iter().copied().map(Some).chain(whole);
        parts.map(move |tasks| Self(job, tasks))
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self(job, None) => write!(f, "job {job}"),
            Self(job, Some(tasks)) if tasks.count() == 1 => {
                write!(f, "job-array task {job}.{}", tasks.first)
            }
            Self(job, Some(tasks)) => {
                write!(f, "job-array tasks {} of job {job}", format_range(tasks))
            }
        }
    }
}

/// The caller, as `user@host`.
fn signature(session: &mut Session) -> Result<String> {
    let caller = session.master.call(WhoAmI)?;
    Ok(format!("{}@{}", caller.user, caller.host))
}
