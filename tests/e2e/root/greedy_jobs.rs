//! Jobs that take far more than they asked for, on a node with cgroups.

use std::fs;
use std::process::Command;

use super::require_root;
use crate::harness::Sandbox;
use crate::nodes::{BLOCK, has, record, submit, until_begun};

/// Starts a cluster of one node through `wrapper`, whose bounds it inherits.
fn start_under(wrapper: &[&str]) -> Sandbox {
    require_root();
    let pool = "{count: 1, slots: 16, memory: 600M}";
    let lab = Sandbox::with_template(&format!("provider: local\npools: {{compute: {pool}}}"));
    let mut start = Command::new(wrapper[0]);
    start
        .args(&wrapper[1..])
        .arg(&lab.binary)
        .args(["start", "lab"]);
    let started = start.env_clear().envs(&lab.environment).output().unwrap();
    assert!(started.status.success(), "{started:?}");
    has(&lab.run(&["status", "lab"]).ok(), "cgroup v");
    lab
}

/// The CPU time, in ticks, of the processes whose command line holds `words`.
fn ticks(lab: &Sandbox, words: &str) -> u64 {
    let of = |id| {
        let line = fs::read_to_string(format!("/proc/{id}/stat")).unwrap_or_default();
        let times = line.split(' ').skip(13).take(2);
        times.flat_map(str::parse::<u64>).sum::<u64>()
    };
    lab.process_ids(words).into_iter().map(of).sum()
}

#[test]
#[ignore = "needs root"]
fn forty_busy_workers_get_only_the_share_of_their_eight_slots() {
    // On one processor, so that the two jobs compete however many the machine has.
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let allowed = status
        .split("Cpus_allowed_list:")
        .nth(1)
        .unwrap()
        .trim_start();
    let first: String = allowed.chars().take_while(char::is_ascii_digit).collect();
    let lab = start_under(&["taskset", "--cpu-list", &first]);
    let spin = |count, name| {
        let body = format!("for _ in $(seq {count}); do sh -c 'while :; do :; done' {name} & done");
        submit(&lab, "-pe smp 8 -l h_rt=120", &format!("{body}; {BLOCK}"))
    };
    let jobs = [spin(40, "greedy-worker"), spin(1, "modest-worker")];
    until_begun(&lab, 2);

    let read = || ["greedy-worker", "modest-worker"].map(|name| ticks(&lab, name));
    let before = read();
    lab.until("a second of work", || read()[1] >= before[1] + 100);
    let after = read();
    let [greedy, modest] = [0, 1].map(|job| after[job] - before[job]);
    assert!(greedy < 4 * modest, "{greedy} ticks against {modest}");

    lab.sh(&format!("qdel {}", jobs.join(" "))).ok();
    for job in jobs {
        has(&record(&lab, &job), "exit_status 137");
    }
    assert_eq!(lab.process_ids("-worker"), [0; 0]);
}

#[test]
#[ignore = "needs root"]
fn a_fork_bomb_harms_only_itself() {
    let lab = start_under(&["prlimit", "--nproc=400"]);
    let neighbour = submit(&lab, "", &format!("set -e; {BLOCK}"));
    until_begun(&lab, 1);
    // It stops at 1,023 processes, far past its cap, so that a broken cap spares the machine.
    let bomb = "grow() { [ $1 -gt 0 ] && { grow $(($1 - 1)) & grow $(($1 - 1)) & }; sleep 60; }
                grow 9";
    let bomb = submit(&lab, "-S /bin/bash -v BASH_ENV= -N bomb", bomb);
    let ended = record(&lab, &bomb);
    has(&ended, "exit_status 137");
    has(&ended, "too many processes");
    has(
        &lab.read(&format!("err.{bomb}")),
        "more processes and threads than",
    );
    assert_eq!(lab.process_ids("sleep 60"), [0; 0]);

    has(
        &record(&lab, &submit(&lab, "", "sleep 0.5")),
        "failed 0 exit_status 0 ",
    );
    lab.write("go", "");
    has(&record(&lab, &neighbour), "failed 0 exit_status 0 ");
}

#[test]
#[ignore = "needs root"]
fn many_small_memory_eaters_do_not_get_a_larger_neighbour_killed() {
    let lab = start_under(&["env"]);
    let hold =
        |bytes, then| format!("{{ head -c {bytes} /dev/zero; {then}; }} | tail -n 1 >/dev/null");
    let neighbour = submit(&lab, "-l mem_free=300M", &hold(250_000_000, BLOCK));
    until_begun(&lab, 1);
    let one = hold(40_000_000, "sleep 60");
    let eaters = submit(
        &lab,
        "-l mem_free=50M",
        &format!("for _ in $(seq 20); do {one} & done; wait"),
    );
    let ended = record(&lab, &eaters);
    has(&ended, "exit_status 137");
    has(&ended, "ran out of memory");
    lab.write("go", "");
    has(&record(&lab, &neighbour), "failed 0 exit_status 0 ");
}
