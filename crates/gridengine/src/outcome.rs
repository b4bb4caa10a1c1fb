//! How a try ended, in Grid Engine's codes and in plain words.

use nix::sys::signal::Signal;
use scheduler::{Cause, Fate, Limit, Outcome, Record};

/// The status of a task whose end nobody saw. It is never 0, which readers take for success.
const UNKNOWN_STATUS: u16 = 255;

pub fn exit_status(outcome: &Outcome) -> u16 {
    match *outcome {
        Outcome::Exited(status) | Outcome::AskedToRerun(status) | Outcome::AskedToPark(status) => {
            status.into()
        }
        Outcome::Killed { signal, .. } => 128 + u16::from(signal),
        Outcome::CannotStart(_) | Outcome::NeverBegan(_) => 1,
        Outcome::Lost(_) => UNKNOWN_STATUS,
    }
}

/// The `failed` code of sge_status(5), with its text. It is 0 for any script that simply exited.
pub fn failed(record: &Record) -> (u8, &'static str) {
    match &record.outcome {
        Outcome::Exited(_) => (0, ""),
        Outcome::Killed {
            cause: Some(Cause::Limit(_)),
            ..
        } => (37, "qmaster enforced h_rt, h_cpu, or h_vmem limit"),
        Outcome::Killed { .. } if record.fate == Fate::Requeued => (25, "rescheduling"),
        Outcome::Killed { .. } => (100, "assumedly after job"),
        Outcome::AskedToRerun(_) => (25, "rescheduling"),
        Outcome::AskedToPark(_) => (30, "application error returned"),
        Outcome::CannotStart(why) if why.starts_with("can't chdir") => {
            (28, "changing into working directory")
        }
        Outcome::CannotStart(why) if why.starts_with("can't open") => {
            (26, "opening input/output file")
        }
        Outcome::CannotStart(_) => (11, "before job"),
        Outcome::NeverBegan(_) => (1, "assumedly before job"),
        Outcome::Lost(_) => (19, "before writing exit_status"),
    }
}

/// Why the try ended, where its exit status does not say.
pub fn reason(record: &Record) -> Option<String> {
    Some(match &record.outcome {
        Outcome::Exited(_) | Outcome::Killed { cause: None, .. } => return None,
        Outcome::Killed {
            cause: Some(cause), ..
        } => match cause {
            Cause::Ordered if record.fate == Fate::Requeued => "killed, to run again".to_owned(),
            Cause::Ordered => "deleted".to_owned(),
            Cause::Limit(limit) => format!("killed for passing its {}", limit_name(*limit)),
            Cause::TooManyProcesses => "it started too many processes and threads".into(),
            Cause::NodeOutOfMemory => {
                "killed when its node ran out of memory; ask for more with -l mem_free".to_owned()
            }
        },
        Outcome::AskedToRerun(status) => format!("exit status {status} asked to run again"),
        Outcome::AskedToPark(status) => format!("exit status {status} asked for the error state"),
        Outcome::CannotStart(why) | Outcome::NeverBegan(why) => format!("did not start: {why}"),
        Outcome::Lost(why) => format!("lost: {why}"),
    })
}

fn limit_name(limit: Limit) -> &'static str {
    match limit {
        Limit::RunTime => "run time limit (h_rt)",
        Limit::CpuTime => "CPU time limit (h_cpu)",
        Limit::Memory => "memory limit (h_vmem)",
        Limit::Data => "data limit (h_data)",
        Limit::Stack => "stack limit (h_stack)",
        Limit::CoreFile => "core file limit (h_core)",
        Limit::FileSize => "file size limit (h_fsize)",
    }
}

/// As in `SIGKILL`.
pub fn signal_name(signal: u8) -> String {
    let known = Signal::try_from(i32::from(signal));
    known.map_or_else(|_| format!("signal {signal}"), |known| known.to_string())
}

/// As a shell says it, for the signals that commonly end a job.
pub fn signal_description(signal: u8) -> String {
    let text = match Signal::try_from(i32::from(signal)) {
        Ok(Signal::SIGHUP) => "Hangup",
        Ok(Signal::SIGINT) => "Interrupt",
        Ok(Signal::SIGILL) => "Illegal instruction",
        Ok(Signal::SIGABRT) => "Aborted",
        Ok(Signal::SIGBUS) => "Bus error",
        Ok(Signal::SIGKILL) => "Killed",
        Ok(Signal::SIGUSR1) => "User defined signal 1",
        Ok(Signal::SIGSEGV) => "Segmentation fault",
        Ok(Signal::SIGUSR2) => "User defined signal 2",
        Ok(Signal::SIGTERM) => "Terminated",
        Ok(Signal::SIGXCPU) => "CPU time limit exceeded",
        _ => return signal_name(signal),
    };
    text.to_owned()
}
