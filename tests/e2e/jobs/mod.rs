//! Submitting jobs, acting on them, and reading their records, in Grid Engine's words.

mod accounting;
mod clients;
mod control;
mod pitfalls;
mod submitting;

use std::collections::BTreeMap;

use crate::harness::Sandbox;

/// Runs until the file `go` exists.
const WAIT: &str = "touch started.$JOB_ID\nuntil [ -e go ]; do sleep 0.05; done\n";

/// Two nodes of four slots, with `true.sh` and `wait.sh` at hand.
fn cluster() -> Sandbox {
    let lab = Sandbox::with_pool("{count: 2, slots: 4, memory: 24G}");
    lab.write("true.sh", "true\n");
    lab.write("wait.sh", WAIT);
    lab
}

/// Returns the job's id.
#[track_caller]
fn submit(lab: &Sandbox, arguments: &str) -> String {
    let printed = lab.sh(&format!("qsub -terse -cwd {arguments}")).ok();
    printed.split(['.', '\n']).next().unwrap().to_owned()
}

/// Runs a job that must succeed, and returns all that it printed.
#[track_caller]
fn output(lab: &Sandbox, arguments: &str) -> String {
    let job = submit(lab, &format!("-sync y -j y -o 'out.$JOB_ID' {arguments}"));
    lab.read(&format!("out.{job}"))
}

#[track_caller]
fn start(lab: &Sandbox, options: &str) -> String {
    let job = submit(lab, &format!("{options} wait.sh"));
    let mark = lab.home.join(format!("started.{job}"));
    lab.until("the job to start", || mark.exists());
    job
}

/// The state column of each of the job's lines in `qstat`.
#[track_caller]
fn states(lab: &Sandbox, job: &str) -> Vec<String> {
    let listing = lab.sh("qstat").ok();
    let rows = listing
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>());
    rows.filter(|row| row[0] == job)
        .map(|row| row[4].to_owned())
        .collect()
}

#[track_caller]
fn wait_until_gone(lab: &Sandbox, job: &str) {
    lab.until("the job to leave", || states(lab, job).is_empty());
}

/// The `label: text` lines of `qstat -j` or `qsub -verify`.
#[track_caller]
fn fields(lab: &Sandbox, command: &str) -> BTreeMap<String, String> {
    pairs(&lab.sh(command).ok(), ':')
}

/// The blocks of `qacct -j`.
#[track_caller]
fn records(lab: &Sandbox, selection: &str) -> Vec<BTreeMap<String, String>> {
    let text = lab.sh(&format!("qacct -j {selection}")).ok();
    let rule = "=".repeat(62);
    let blocks = text.split(&rule).skip(1);
    blocks.map(|block| pairs(block, ' ')).collect()
}

fn pairs(text: &str, separator: char) -> BTreeMap<String, String> {
    let pairs = text.lines().filter_map(|line| line.split_once(separator));
    pairs
        .map(|(key, value)| (key.into(), value.trim().into()))
        .collect()
}
