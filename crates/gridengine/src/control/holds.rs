//! qhold, qrls and qresub, whose one option of their own is a list of holds.

use scheduler::{Action, Effect, Holds, JobRef, Selection};

use super::{CHOICE_HELP, Subject, choose, perform, require_choice};
use crate::Result;
use crate::qsub::acknowledge;
use crate::session::{Session, Words, write_help};

const BY_USER: Holds = Holds {
    user: true,
    operator: false,
    system: false,
};

/// A longer range of tasks is reported in one line, not in one for each.
const MOST_LISTED: u32 = 1000;

pub fn qhold(session: &mut Session, arguments: &[String]) -> Result<u8> {
    let Some((selection, holds)) = read(session, "qhold", arguments)? else {
        return Ok(0);
    };
    change_holds(session, &selection, Action::Hold(holds.unwrap_or(BY_USER)))
}

pub fn qrls(session: &mut Session, arguments: &[String]) -> Result<u8> {
    let Some((selection, holds)) = read(session, "qrls", arguments)? else {
        return Ok(0);
    };
    change_holds(
        session,
        &selection,
        Action::Release(holds.unwrap_or(BY_USER)),
    )
}

pub fn qresub(session: &mut Session, arguments: &[String]) -> Result<u8> {
    let Some((selection, holds)) = read(session, "qresub", arguments)? else {
        return Ok(0);
    };
    let action = Action::Copy(holds.unwrap_or_default());
    perform(
        session,
        &selection,
        action,
        |mut out, effect| match effect {
            Effect::Copied { job, name, tasks } => acknowledge(&mut out, *job, name, *tasks),
            _ => Ok(()),
        },
    )
}

pub(super) fn change_holds(
    session: &mut Session,
    selection: &Selection,
    action: Action,
) -> Result<u8> {
    perform(session, selection, action, |out, effect| {
        let Effect::Done { job, tasks } = effect else {
            return Ok(());
        };
        for subject in Subject::of_ranges(*job, tasks) {
            match subject.1.filter(|tasks| tasks.count() <= MOST_LISTED) {
                Some(tasks) => tasks.numbers().try_for_each(|task| {
                    writeln!(
                        out,
                        "modified hold of {}",
                        Subject::of_run(*job, Some(task))
                    )
                })?,
                None => writeln!(out, "modified hold of {subject}")?,
            }
        }
        Ok(())
    })
}

/// The holds to add and those to remove: `uos` add, `UOS` remove, and `n` removes all.
pub(super) fn parse_holds(letters: &str) -> Result<(Holds, Holds), String> {
    let has = |letter| letters.contains(letter);
    if letters.is_empty() || !letters.chars().all(|letter| "uosUOSn,".contains(letter)) {
        return Err(format!(
            "Unknown hold list {letters:?} specified to -h option; its letters are u, o and s"
        ));
    }
    let added = Holds {
        user: has('u'),
        operator: has('o'),
        system: has('s'),
    };
    let removed = Holds {
        user: has('U') || has('n'),
        operator: has('O') || has('n'),
        system: has('S') || has('n'),
    };
    Ok((added, removed))
}

/// `None` if help was all that was asked for.
fn read(
    session: &mut Session,
    command: &str,
    arguments: &[String],
) -> Result<Option<(Selection, Option<Holds>)>> {
    let mut selection = Selection::default();
    let mut holds = None;
    let mut words = Words(arguments);
    while let Some(word) = words.next() {
        match word {
            "-h" => {
                let letters = words.value(word)?;
                holds = Some(match parse_holds(&letters.to_lowercase())? {
                    (_, all) if all.any() && command == "qrls" => all,
                    (named, _) => named,
                });
            }
            "-help" | "--help" => {
                let own = [(
                    "-h hold_list",
                    "which holds: u (user), o (operator), s (system)",
                )];
                let usage = format!("{command} [options] job_list");
                write_help(&mut session.out, &usage, own.into_iter().chain(CHOICE_HELP))?;
                return Ok(None);
            }
            _ => choose(&mut selection, word, &mut words)?,
        }
    }
    require_choice(&selection)?;
    for target in &mut selection.targets {
        if command != "qresub" && matches!(&target.job, JobRef::Name(name) if name == "all") {
            target.job = JobRef::Name("*".to_owned());
        }
    }
    Ok(Some((selection, holds)))
}
