//! The scheduler's time and memory on the queues that Grid Engine has failed on.

// The tests' cluster has more than a benchmark uses.
#[allow(dead_code)]
#[path = "../tests/stories/cluster.rs"]
mod cluster;
#[path = "../tests/stories/scenarios.rs"]
mod scenarios;

use std::time::{Duration, Instant};

use cluster::*;
use clusterctl_scheduler::{Action, Outcome};
use scenarios::*;

const REPEATS: usize = 9;

fn kib(field: &str) -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix(field))
        .unwrap();
    line.trim_end_matches("kB").trim().parse().unwrap()
}

/// Prints the median time, and the most that the process grew by.
fn measure(name: &str, prepare: impl Fn() -> Sim, what: impl Fn(&mut Sim)) {
    let mut growth = 0;
    let mut times: Vec<Duration> = (0..REPEATS)
        .map(|_| {
            let mut sim = prepare();
            // Resets the peak.
            std::fs::write("/proc/self/clear_refs", "5").unwrap();
            let (before, began) = (kib("VmRSS:"), Instant::now());
            what(&mut sim);
            let time = began.elapsed();
            growth = growth.max(kib("VmHWM:").saturating_sub(before));
            time
        })
        .collect();
    times.sort();
    println!(
        "{name:<52} {:>8.2} ms {:>6.1} MiB",
        times[REPEATS / 2].as_secs_f64() * 1e3,
        growth as f64 / 1024.0
    );
}

fn turn_over(sim: &mut Sim, tasks: usize, first_job: u64) {
    for _ in 0..tasks {
        let run = sim
            .scheduler
            .runs()
            .find(|run| run.job.0 >= first_job)
            .unwrap()
            .clone();
        sim.end(&run, Outcome::Exited(0));
    }
}

fn main() {
    for (most, reserve) in [(16, false), (16, true), (2, false), (2, true)] {
        let name = format!("place 300 tasks of 2-{most} slots, reserve {reserve}");
        measure(&name, six_hundred_nodes, |sim| {
            three_arrays(sim, most, reserve)
        });
    }
    for pairs in [1000, 10_000] {
        let queue = || wildcard_queue(pairs, false);
        measure(&format!("delete {pairs} A* and {pairs} B*"), queue, |sim| {
            act_on_all(sim, &DELETE)
        });
        measure(&format!("finish {pairs} A*"), queue, |sim| {
            act_on_all(sim, &Action::Release(HOLD));
            turn_over(sim, pairs as usize, 0);
        });
    }
    for blocked in [0, 10_000] {
        let queue = || {
            let mut sim = behind_a_quota(blocked);
            sim.submit(job().tasks(100_000).in_queue("all.q"));
            sim
        };
        measure(
            &format!("turn over 5000 tasks with {blocked} behind a quota"),
            queue,
            |sim| turn_over(sim, 5000, 2),
        );
    }
}
