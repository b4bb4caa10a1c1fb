use clusterctl_scheduler::*;

use crate::cluster::*;

fn two_pools() -> Sim {
    Sim::with_pools(vec![pool("compute", 8, 16, 30), pool("bigmem", 2, 16, 120)])
}

#[test]
fn demand_is_what_the_tasks_fill_up_to_the_max() {
    for (wish, expected) in [
        (job().tasks(17), [2, 0]),
        (job().tasks(3).needs("h_vmem", 20 * G), [3, 0]),
        (job().tasks(3).needs("h_vmem", 50 * G), [0, 2]),
        (job().tasks(10_000_000), [8, 2]),
        (job().slots("fill", 25, 25), [2, 0]),
        (job().slots("fill", 140, 140), [8, 1]),
        (job().slots("round", 3, 3).needs("h_vmem", 20 * G), [3, 0]),
        (job().slots("round", 20, 20), [2, 0]),
        (job().tasks(8).slots("smp", 2, 16), [1, 0]),
    ] {
        let mut sim = two_pools();
        sim.submit(wish.clone());
        assert_eq!(sim.demand(), expected, "{wish:?}");
    }
}

#[test]
fn what_a_new_node_would_not_start_makes_no_demand() {
    let mut sim = two_pools();
    sim.submit(job().tasks(999).named("held").held());
    sim.submit(job().tasks(999).after("held"));
    sim.submit(job().slots("fill", 161, 161).unchecked());
    assert_eq!(sim.demand(), [0, 0]);
    sim.submit(job().tasks(999).slots("smp", 16, 16).needs("licence", 1));
    assert_eq!(sim.demand(), [2, 0]);
    sim.submit(job().tasks(999).with(Change::MaxRunning(Some(16))));
    assert_eq!(sim.demand(), [3, 0]);
    sim.configure(|site| {
        site.quotas.push(slot_quota(
            "each",
            16,
            QuotaRule {
                users: each(),
                ..Default::default()
            },
        ))
    });
    assert_eq!(sim.demand(), [1, 0]);
}

#[test]
fn booting_nodes_count_as_supply_and_a_wide_job_claims_the_idle_ones() {
    let mut sim = two_pools();
    let idle = sim.boot(0, 1)[0];
    sim.submit(job().slots("fill", 48, 48));
    assert_eq!(sim.demand(), [2, 0]);
    sim.scheduler.request_nodes(0, 2, false, sim.now);
    assert_eq!(sim.demand(), [0, 0]);
    assert!(sim.scheduler.demand(sim.now).claimed.contains(&idle));
}

#[test]
fn a_node_smaller_than_planned_corrects_the_plan() {
    let mut sim = Sim::with_pools(vec![pool("compute", 8, 16, 30)]);
    let large = sim.submit(job().needs("h_vmem", 30 * G));
    let node = sim.scheduler.request_nodes(0, 1, false, sim.now)[0];
    let joining = Joining {
        shape: pool("", 0, 16, 29).shape,
        ..Joining::default()
    };
    sim.scheduler.node_set_up(node, sim.now);
    sim.scheduler.node_joined(node, joining, sim.now);
    sim.step();
    assert_eq!(sim.demand(), [0]);
    assert_eq!(
        sim.why(large),
        "Needs 30G; the largest node any pool can launch has 29G."
    );
}

#[test]
fn three_failed_launches_pause_a_pool_however_many_nodes_each_had() {
    let mut sim = Sim::with_pools(vec![pool("compute", 8, 1, 30)]);
    let array = sim.submit(job().tasks(4));
    for _ in 0..3 {
        assert_eq!(sim.demand(), [4]);
        for node in sim.scheduler.request_nodes(0, 4, false, sim.now) {
            sim.scheduler
                .node_failed(node, "the plugin failed", false, sim.now);
            sim.scheduler.node_gone(node, "it was terminated", sim.now);
        }
        sim.advance(minutes(60));
    }
    assert_eq!(sim.demand(), [0]);
    assert!(
        sim.why(array)
            .ends_with("3 launches in a row failed; the last: the plugin failed.")
    );
    sim.scheduler.resume();
    assert_eq!(sim.demand(), [4]);
}

#[test]
fn a_starving_job_gets_the_nodes_that_it_needs_besides_the_busy_ones() {
    let mut sim = Sim::with_pools(vec![pool("compute", 2, 4, 30)]);
    sim.boot(0, 1);
    sim.submit(job());
    sim.submit(job().slots("fill", 8, 8));
    assert_eq!(sim.demand(), [0]);
    sim.submit(job());
    sim.advance(minutes(10));
    assert_eq!(sim.demand(), [1]);
}

/// Launches a node, which has a fault from the first, and gives it back as an idle one is.
fn launch_in_vain(sim: &mut Sim) {
    let node = sim.scheduler.request_nodes(0, 1, false, sim.now)[0];
    sim.scheduler.node_set_up(node, sim.now);
    sim.join(node, "first boot", vec![]);
    sim.scheduler
        .set_fault(node, Some("the disk is full".into()), sim.now);
    sim.advance(minutes(10));
    sim.scheduler.drain(node, "idle".into(), sim.now);
    sim.scheduler.node_gone(node, "it was terminated", sim.now);
}

#[test]
fn three_launches_in_a_row_whose_nodes_never_work_pause_a_pool() {
    let mut sim = Sim::with_pools(vec![pool("compute", 8, 1, 30)]);
    let array = sim.submit(job().tasks(2));
    (0..2).for_each(|_| launch_in_vain(&mut sim));
    let sound = sim.boot(0, 1)[0];
    sim.scheduler.drain(sound, "a test".into(), sim.now);
    sim.finish(array);
    for _ in 0..3 {
        assert_eq!(sim.demand(), [1]);
        launch_in_vain(&mut sim);
    }
    assert_eq!(sim.demand(), [0]);
    assert!(sim.why(array).contains("the disk is full"));

    // One that was already on its way proves nothing by joining.
    let late = sim.scheduler.request_nodes(0, 1, false, sim.now)[0];
    sim.scheduler.node_set_up(late, sim.now);
    sim.join(late, "first boot", vec![]);
    sim.scheduler
        .set_fault(late, Some("the disk is full".into()), sim.now);
    assert_eq!(sim.demand(), [0]);
    sim.scheduler.resume();
    assert_eq!(sim.demand(), [1]);
}
