//! `qconf`: shows and changes the site.
//!
//! Most objects are lines of `setting value`. [`classes`] describes each kind as a table of
//! fields, and [`objects`] and [`attributes`] work on any such table.

mod admin;
mod attributes;
mod classes;
mod codec;
mod complexes;
mod editor;
mod field;
mod hosts;
mod members;
mod objects;
mod queues;
mod quotas;
pub mod rules;
#[cfg(test)]
mod tests;
mod text;

use std::io::Write;

use crate::listing::unknown_option;
use crate::session::{Session, Words};
use crate::{Failure, Result};
use admin::Admin;

const HELP: &str = include_str!("help.txt");

/// Lists that are always empty here, in Grid Engine's words.
const EMPTY_LISTS: [(&str, &str); 5] = [
    ("-scall", "no calendar defined"),
    ("-sckptl", "no ckpt interface definition defined"),
    ("-sconfl", "no config defined"),
    ("-sstree", "no sharetree element"),
    ("-suserl", "no user list defined"),
];

/// Options with no meaning here, and what to do instead.
const REFUSED: [(&str, &str); 9] = [
    (
        "-acal -Acal -dcal -mcal -Mcal -scal",
        "there are no calendars; run `qmod -d` and `qmod -e` from cron",
    ),
    (
        "-ackpt -Ackpt -dckpt -mckpt -Mckpt -sckpt",
        "there is no checkpointing; `qsub -r y` reruns a lost job",
    ),
    (
        "-astree -Astree -dstree -mstree -Mstree -sst -astnode -dstnode -mstnode -sstnode -rsstnode -clearusage",
        "there is no share tree; users get equal shares, and -arqs sets limits",
    ),
    (
        "-auser -Auser -duser -muser -Muser -suser",
        "users need no entry; -au puts them in lists",
    ),
    (
        "-aconf -Aconf -dconf",
        "all hosts share the global configuration; change it with -mconf",
    ),
    (
        "-km -ks -ke -kej -kec -kt -at",
        "use `clusterctl removenode` or `clusterctl stop`",
    ),
    (
        "-dh -ds",
        "every node is an administrative and a submit host; -dm takes away a manager's rights",
    ),
    ("-cq", "use `qdel -f` on the queue's jobs"),
    (
        "-tsm -secl -sep -sds",
        "`qstat -j` says why jobs wait, and `qhost` how the nodes are",
    ),
];

pub fn run(session: &mut Session, arguments: &[String]) -> Result<u8> {
    if arguments.is_empty() {
        return Err(Failure::verbatim(HELP.trim_end()));
    }
    let (mut admin, mut words) = (Admin::new(session), Words(arguments));
    while let Some(option) = words.next() {
        run_option(&mut admin, option, &mut words)?;
    }
    Ok(admin.status())
}

fn run_option(admin: &mut Admin, option: &str, words: &mut Words) -> Result<()> {
    match option {
        "-help" | "--help" => Ok(write!(admin.session.out, "{HELP}")?),
        "-sq" => queues::show(admin, words),
        "-purge" => queues::purge(admin, words),
        "-sobjl" => queues::search(admin, words),
        "-aattr" | "-mattr" | "-rattr" | "-dattr" | "-Aattr" | "-Mattr" | "-Rattr" | "-Dattr" => {
            attributes::run(admin, option, words)
        }
        "-sc" | "-mc" | "-Mc" => complexes::run(admin, option, words),
        "-srqs" | "-arqs" | "-Arqs" | "-mrqs" | "-Mrqs" => quotas::run(admin, option, words),
        "-sm" | "-am" | "-dm" | "-so" | "-ao" | "-do" => members::roles(admin, option, words),
        "-au" | "-du" => members::lists(admin, option, words),
        "-sh" | "-ss" | "-ah" | "-as" | "-sss" => hosts::roles(admin, option, words),
        "-shgrp_tree" | "-shgrp_resolved" => hosts::group(admin, option, words),
        _ => match objects::parse_option(option) {
            Some((verb, class)) => objects::run(admin, verb, &class, option, words),
            None => Err(refuse(option)),
        },
    }
}

fn refuse(option: &str) -> Failure {
    if let Some((_, message)) = EMPTY_LISTS.iter().find(|(known, _)| *known == option) {
        return Failure::verbatim(message);
    }
    let has_it = |options: &str| options.split(' ').any(|known| known == option);
    match REFUSED.iter().find(|(options, _)| has_it(options)) {
        Some((_, instead)) => Failure::plain(format!("{option} is not supported: {instead}")),
        None => unknown_option(option).into(),
    }
}
