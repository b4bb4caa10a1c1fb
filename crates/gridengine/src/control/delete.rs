//! qdel: takes jobs out of the queue, and kills those that run.

use std::io::Write;

use protocol::command::WhoAmI;
use scheduler::{Action, Effect, JobRef, Selection, Target, TaskRange};

use super::{CHOICE_HELP, Subject, act, choose, denied, not_found, require_choice};
use crate::Result;
use crate::session::{Session, Words, write_help};

pub fn qdel(session: &mut Session, arguments: &[String]) -> Result<u8> {
    let mut selection = Selection::default();
    let mut force = false;
    let mut words = Words(arguments);
    while let Some(word) = words.next() {
        match word {
            "-f" => force = true,
            "-help" | "--help" => {
                let own = [("-f", "do not wait for word from the job's node")];
                let options = own.into_iter().chain(CHOICE_HELP);
                write_help(&mut session.out, "qdel [options] job_list", options)?;
                return Ok(0);
            }
            _ => choose(&mut selection, word, &mut words)?,
        }
    }
    require_choice(&selection)?;

    let user = session.master.call(WhoAmI)?.user;
    let mut status = 0;
    for effect in act(session, &selection, Action::Delete { force })? {
        let out = &mut session.out;
        let failure = match &effect {
            Effect::Done { job, tasks } => {
                for subject in Subject::of_ranges(*job, &join_strides(tasks)) {
                    writeln!(out, "{user} has deleted {subject}")?;
                }
                continue;
            }
            &Effect::Ordered { job, task, .. } => {
                let subject = Subject::of_run(job, task);
                match force {
                    true => writeln!(out, "{user} has deleted {subject}")?,
                    false => writeln!(out, "{user} has registered the {subject} for deletion")?,
                }
                continue;
            }
            Effect::Unchanged { .. } | Effect::Copied { .. } => continue,
            Effect::Refused { job, refusal } => denied(*job, refusal),
            Effect::NotFound(Some(Target {
                job: JobRef::Name(name),
                ..
            })) => {
                let owners = Some(selection.owners.join(",")).filter(|owners| !owners.is_empty());
                let owners = owners.as_ref().unwrap_or(&user);
                format!("The job {name} of user(s) {owners} does not exist")
            }
            Effect::NotFound(target) => not_found(target.as_ref(), &selection),
        };
        writeln!(out, "{failure}")?;
        status = 1;
    }
    Ok(status)
}

/// Makes `1-5:2` again of the single tasks 1, 3 and 5.
fn join_strides(ranges: &[TaskRange]) -> Vec<TaskRange> {
    let mut joined: Vec<TaskRange> = Vec::new();
    for &next in ranges {
        match joined.last_mut().filter(|_| next.count() == 1) {
            Some(range) if range.count() == 1 || next.first - range.last == range.step => {
                (range.step, range.last) = (next.first - range.last, next.first);
            }
            _ => joined.push(next),
        }
    }
    joined
}
