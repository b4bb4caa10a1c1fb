//! qsub: submits a batch job.

mod sync;

use std::io::{self, Write};

use protocol::client;
use protocol::command::{GetSite, Verify};
use scheduler::{Check, JobId, JobSpec, Refusal, TaskRange};

use crate::Result;
use crate::qstat::details::write_spec;
use crate::session::Session;
use crate::submit::{self, Draft, Tool, Validation};
use crate::values::{Calendar, format_range};

pub fn run(session: &mut Session, arguments: &[String]) -> Result<u8> {
    let mut draft = Draft::read(Tool::Qsub, arguments)?;
    if draft.help {
        Tool::Qsub.write_help(&mut session.out)?;
        return Ok(0);
    }
    let submission = draft.submission(session)?;
    draft.print_warnings(session);
    if draft.verify {
        return describe(session, &submission.spec);
    }
    if draft.only_reports() {
        return report(session, submission.spec, submission.check);
    }

    let (name, tasks) = (submission.spec.name.clone(), submission.spec.tasks);
    let canceller = draft.sync.then(sync::Canceller::install).transpose()?;
    let submitted = submit::send(session, submission)?;
    let job = submitted.job;
    if let Some(canceller) = &canceller {
        canceller.guard(job);
    }
    if let Some(why) = submitted
        .warning
        .filter(|_| draft.validation == Some(Validation::Warn))
    {
        draft.warnings.push(why);
        if !draft.terse {
            // The reason stays off standard output, where tools take the first number for the id.
            writeln!(session.out, "warning: no suitable queues")?;
        }
        draft.print_warnings(session);
    }
    if draft.terse {
        writeln!(session.out, "{}", job_with_tasks(job, tasks))?;
    } else {
        acknowledge(&mut session.out, job, &name, tasks)?;
        if draft.now == Some(true) {
            session.warn(format_args!(
                "Waiting for immediate job to be scheduled.\n\n\
                 Your immediate job {job} has been successfully scheduled."
            ));
        }
    }
    if draft.sync {
        return sync::wait(session, job, tasks, draft.terse);
    }
    Ok(0)
}

pub(crate) fn acknowledge(
    out: &mut impl Write,
    job: JobId,
    name: &str,
    tasks: Option<TaskRange>,
) -> io::Result<()> {
    let kind = if tasks.is_some() { "job-array" } else { "job" };
    let job = job_with_tasks(job, tasks);
    writeln!(out, "Your {kind} {job} (\"{name}\") has been submitted")
}

fn job_with_tasks(job: JobId, tasks: Option<TaskRange>) -> String {
    match tasks {
        Some(tasks) => format!("{job}.{}", format_range(tasks)),
        None => job.to_string(),
    }
}

/// The answer to `-verify`.
pub(crate) fn describe(session: &mut Session, spec: &JobSpec) -> Result<u8> {
    let site = session.master.call(GetSite)?;
    writeln!(session.out, "{:<28}unassigned", "job_number:")?;
    write_spec(&mut session.out, &site, &Calendar::local(), spec)?;
    Ok(0)
}

/// The answer to `-w v` and `-w p`.
pub(crate) fn report(session: &mut Session, spec: JobSpec, check: Check) -> Result<u8> {
    match session.master.call(Verify { spec, check }) {
        Ok(()) => {
            writeln!(session.out, "verification: found suitable queue(s)")?;
            Ok(0)
        }
        Err(client::Error::Refused(Refusal::CouldNeverRun(why) | Refusal::CannotRunNow(why))) => {
            Err(submit::rejected(format!(
                "{why}\nverification: no suitable queues"
            )))
        }
        Err(error) => Err(submit::refused(error)),
    }
}
