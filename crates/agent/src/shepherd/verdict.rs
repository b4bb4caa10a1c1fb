//! What the end of a process means for its task, and how to say so.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use nix::sys::signal::Signal;
use scheduler::{Assignment, Cause, Firmness, Limit, Outcome};

use super::pen::limit;
use crate::mail::clock;

const RERUN: u8 = 99;
const PARK: u8 = 100;

pub fn killed(cause: Cause) -> Outcome {
    Outcome::Killed {
        signal: libc::SIGKILL as u8,
        cause: Some(cause),
    }
}

/// `cause` is why the node last signalled the task. An interactive task cannot ask to run again.
pub fn of_task(status: ExitStatus, cause: Option<Cause>, interactive: bool) -> Outcome {
    match (status.code().map(|code| code as u8), status.signal()) {
        (Some(RERUN), _) if !interactive => Outcome::AskedToRerun(RERUN),
        (Some(PARK), _) if !interactive => Outcome::AskedToPark(PARK),
        (Some(code), _) => Outcome::Exited(code),
        (None, signal) => Outcome::Killed {
            signal: signal.unwrap_or_default() as u8,
            cause: match signal {
                Some(libc::SIGXFSZ) => Some(Cause::Limit(Limit::FileSize)),
                Some(libc::SIGKILL | libc::SIGUSR1 | libc::SIGUSR2 | libc::SIGXCPU) => cause,
                _ => None,
            },
        },
    }
}

/// `Ok` if the task is to go on. Any failure that asks for nothing is [`Outcome::CannotStart`].
pub fn of_hook(title: &str, status: ExitStatus) -> Result<(), Outcome> {
    match of_task(status, None, false) {
        Outcome::Exited(0) => Ok(()),
        asked @ (Outcome::AskedToRerun(_) | Outcome::AskedToPark(_)) => Err(asked),
        _ => Err(Outcome::CannotStart(format!(
            "the {title} failed with {status}"
        ))),
    }
}

/// A line for the task's error log, unless it ended by its own choice.
pub fn explain(outcome: &Outcome, assignment: &Assignment) -> Option<String> {
    let cause = match outcome {
        Outcome::CannotStart(reason) | Outcome::NeverBegan(reason) | Outcome::Lost(reason) => {
            return Some(reason.clone());
        }
        Outcome::Killed {
            cause: Some(cause), ..
        } => *cause,
        &Outcome::Killed { signal, .. } => {
            let name = Signal::try_from(i32::from(signal)).map(Signal::as_str);
            return Some(format!("killed by {}", name.unwrap_or("a signal")));
        }
        _ => return None,
    };
    let passed = |kind| {
        let hard = limit(assignment, kind, Firmness::Hard);
        let soft = limit(assignment, kind, Firmness::Soft);
        let softly = kind != Limit::Memory || hard.is_none();
        soft.filter(|_| softly).or(hard).unwrap_or(0)
    };
    let time = |kind| clock(Duration::from_secs(passed(kind)));
    let firmness = |kind| limit(assignment, kind, Firmness::Soft).map_or('h', |_| 's');
    let size = |bytes: u64| format!("{}M", bytes.div_ceil(1 << 20));
    Some(match cause {
        Cause::Ordered => "killed on the scheduler's order, as by qdel".into(),
        Cause::Limit(Limit::RunTime) => format!(
            "killed for running past its time limit of {}; ask for more with -l {}_rt",
            time(Limit::RunTime),
            firmness(Limit::RunTime)
        ),
        Cause::Limit(Limit::CpuTime) => format!(
            "killed for passing its CPU time limit of {}; ask for more with -l {}_cpu",
            time(Limit::CpuTime),
            firmness(Limit::CpuTime)
        ),
        Cause::Limit(Limit::Memory) => format!(
            "killed for passing its memory limit of {}; ask for more with -l h_vmem",
            size(passed(Limit::Memory))
        ),
        Cause::Limit(_) => {
            "killed for passing its file size limit; raise it with -l h_fsize".into()
        }
        Cause::NodeOutOfMemory => format!(
            "killed because the node ran out of memory and this task was furthest over its \
             reservation of {}; reserve what it needs with -l h_vmem",
            size(assignment.reserved_memory)
        ),
        Cause::TooManyProcesses => {
            "killed for starting more processes and threads than its slots allow".into()
        }
    })
}
