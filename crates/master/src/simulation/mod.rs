//! A seeded fault simulation in virtual time.
//!
//! The master with its store, the scheduler, the policy and each agent's link are the real ones.
//! The network, the provider, the users and the tasks' processes are models.
//!
//! `SIMULATION_SEEDS=A..B` chooses the seeds. A seed that fails is printed, and replays exactly.

mod audit;
mod machine;
mod users;
mod wire;
mod world;

use std::ops::Range;
use std::panic::catch_unwind;

use world::{Bug, World};

fn seeds() -> Range<u64> {
    let chosen = std::env::var("SIMULATION_SEEDS").unwrap_or_else(|_| "0..40".into());
    let (first, end) = chosen
        .split_once("..")
        .expect("SIMULATION_SEEDS is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn no_fault_breaks_a_promise() {
    let mut totals = audit::Totals::default();
    for seed in seeds() {
        let outcome = catch_unwind(|| World::new(seed, None).run());
        totals.add(
            &outcome
                .unwrap_or_else(|_| panic!("replay with SIMULATION_SEEDS={seed}..{}", seed + 1)),
        );
    }
    println!("{totals:#?}");
}

/// In each, a join from before a reboot arrives after one from since.
#[test]
fn a_join_that_was_overtaken_loses_no_task() {
    for seed in [1141, 19476, 37750, 44624] {
        World::new(seed, None).run();
    }
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..3 {
        assert_eq!(
            World::new(seed, None).run().records,
            World::new(seed, None).run().records
        );
    }
}

#[test]
fn planted_bugs_are_caught() {
    for (bug, complaint) in [
        (Bug::NodeOutstaysItsLease, "two tries overlap"),
        (
            Bug::RestartedAgentForgetsItsTasks,
            "ran twice unasked|two tries overlap",
        ),
        (Bug::RepeatedSubmitGetsANewToken, "was queued twice"),
    ] {
        let failure =
            (0..500).find_map(|seed| catch_unwind(|| World::new(seed, Some(bug)).run()).err());
        let message = failure
            .unwrap_or_else(|| panic!("{bug:?} went unnoticed"))
            .downcast::<String>()
            .unwrap();
        assert!(
            complaint.split('|').any(|words| message.contains(words)),
            "{bug:?}: {message}"
        );
    }
}
