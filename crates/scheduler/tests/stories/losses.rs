use clusterctl_scheduler::*;

use crate::cluster::*;

fn fates(sim: &Sim) -> Vec<Fate> {
    sim.records.iter().map(|record| record.fate).collect()
}

#[test]
fn a_task_on_a_cut_off_node_moves_only_after_the_lease() {
    let mut sim = Sim::with_nodes(2, 1);
    let task = sim.submit(job().rerun(true));
    sim.scheduler
        .node_disconnected(sim.node("node001"), sim.now);
    sim.advance(minutes(30));
    assert_eq!(sim.layout(task), ["node001:1"]);
    sim.advance(minutes(2));
    assert_eq!(sim.layout(task), ["node002:1"]);
    assert_eq!(sim.runs(task)[0].restarts, 1);
    assert!(matches!(sim.records[0].outcome, Outcome::Lost(_)));
}

#[test]
fn a_lost_task_parks_unless_it_may_rerun_and_its_successors_wait() {
    let mut sim = Sim::with_nodes(2, 1);
    let task = sim.submit(job().named("first"));
    let next = sim.submit(job().after("first"));
    sim.scheduler
        .node_gone(sim.node("node001"), "it was terminated", sim.now);
    sim.step();
    assert!(
        sim.why(task).contains("node001 is gone: it was terminated"),
        "{}",
        sim.why(task)
    );
    assert_eq!((sim.running(task), sim.running(next)), (vec![], vec![]));
    sim.act(task, Action::ClearError);
    assert_eq!(sim.layout(task), ["node002:1"]);
}

#[test]
fn three_tries_are_the_most_but_spot_losses_do_not_count() {
    for (spot, expected) in [(false, Fate::Parked), (true, Fate::Requeued)] {
        let mut sim = Sim::with_pools(vec![Pool {
            spot,
            ..pool("compute", 1, 1, 8)
        }]);
        sim.submit(if spot { job() } else { job().rerun(true) });
        for _ in 0..3 {
            let node = sim.boot(0, 1)[0];
            sim.scheduler.node_gone(node, "it vanished", sim.now);
        }
        sim.step();
        assert_eq!(fates(&sim), [Fate::Requeued, Fate::Requeued, expected]);
    }
}

#[test]
fn an_order_that_never_arrived_is_repeated_unless_the_node_has_forgotten_all() {
    let mut sim = Sim::with_nodes(1, 1);
    let task = sim.submit(job());
    let (node, run) = (sim.node("node001"), sim.runs(task)[0].id);
    sim.orders.clear();
    sim.join(node, "first boot", vec![]);
    sim.step();
    assert!(matches!(&sim.orders[0], (_, Order::Start(assignment)) if assignment.run.id == run));
    assert_eq!(fates(&sim), []);

    sim.join(node, "second boot", vec![]);
    sim.step();
    assert_eq!(fates(&sim), [Fate::Parked]);
}

#[test]
fn a_report_counts_once_and_only_from_the_tasks_own_node() {
    let mut sim = Sim::with_nodes(2, 1);
    let task = sim.submit(job());
    let run = sim.runs(task).remove(0);
    let mut elsewhere = run.clone();
    elsewhere.grants[0].node = sim.node("node002");
    sim.end(&elsewhere, Outcome::Exited(1));
    sim.end(&run, Outcome::Exited(0));
    sim.end(&run, Outcome::Exited(2));
    assert_eq!(
        sim.records
            .iter()
            .map(|record| &record.outcome)
            .collect::<Vec<_>>(),
        [&Outcome::Exited(0)]
    );
}

#[test]
fn a_parallel_task_that_loses_a_node_is_ended_before_it_runs_again() {
    let mut sim = Sim::with_nodes(3, 2);
    let wide = sim.submit(job().slots("fill", 4, 4).rerun(true));
    let run = sim.runs(wide).remove(0);
    sim.scheduler
        .node_gone(sim.node("node002"), "it vanished", sim.now);
    sim.step();
    assert!(
        sim.orders
            .contains(&(sim.node("node001"), Order::Kill(run.id)))
    );
    assert_eq!(sim.runs(wide)[0].id, run.id);
    sim.end(
        &run,
        Outcome::Killed {
            signal: 9,
            cause: Some(Cause::Ordered),
        },
    );
    assert_eq!(sim.layout(wide), ["node001:2 node003:2"]);
}

#[test]
fn a_deletion_does_not_stick_on_a_silent_node() {
    let mut sim = Sim::with_nodes(1, 1);
    let task = sim.submit(job());
    sim.scheduler
        .node_disconnected(sim.node("node001"), sim.now);
    sim.act(task, DELETE);
    assert!(sim.scheduler.job(task).is_none());
    assert!(matches!(sim.records[0].outcome, Outcome::Lost(_)));
}

#[test]
fn a_drained_node_takes_nothing_and_leaves_with_its_last_task() {
    let mut sim = Sim::with_nodes(1, 2);
    let first = sim.submit(job());
    let node = sim.node("node001");
    sim.scheduler.drain(node, "a test".into(), sim.now);
    let second = sim.submit(job());
    assert_eq!(sim.scheduler.node(node).unwrap().phase, Phase::Draining);
    sim.finish(first);
    assert_eq!(
        (sim.scheduler.node(node).unwrap().phase, sim.running(second)),
        (Phase::Leaving, vec![])
    );
}

#[test]
fn a_forced_stop_requeues_what_was_killed_and_keeps_what_had_finished() {
    let mut sim = Sim::with_nodes(1, 2);
    let array = sim.submit(job().tasks(2));
    sim.scheduler.pause(true, sim.now);
    let runs = sim.runs(array);
    sim.end(&runs[0], Outcome::Exited(0));
    sim.end(
        &runs[1],
        Outcome::Killed {
            signal: 9,
            cause: Some(Cause::Ordered),
        },
    );
    sim.scheduler
        .node_gone(sim.node("node001"), "it was terminated", sim.now);
    sim.step();
    sim.restart();
    sim.scheduler.resume();
    sim.boot(0, 1);
    assert_eq!(sim.running(array), [2]);
}

#[test]
fn a_lost_task_that_exits_with_0_at_its_warning_is_still_lost() {
    let mut sim = Sim::with_nodes(2, 2);
    let warned = job().with(Change::Option(OptionChange::Notify(true)));
    let wide = sim.submit(warned.slots("fill", 4, 4));
    let run = sim.runs(wide).remove(0);
    sim.scheduler
        .node_gone(run.grants[1].node, "it vanished", sim.now);
    sim.end(&run, Outcome::Exited(0));
    assert!(matches!(sim.records[0].outcome, Outcome::Lost(_)));
    assert_eq!(fates(&sim), [Fate::Parked]);
}

#[test]
fn an_interactive_task_that_never_began_is_placed_again() {
    let mut sim = Sim::with_nodes(2, 1);
    sim.configure(|site| site.queues.get_mut("all.q").unwrap().interactive = true.into());
    let mut wish = job();
    std::sync::Arc::make_mut(&mut wish.0.spec.request).interactive = true;
    let login = sim.submit(wish);
    let run = sim.runs(login).remove(0);
    sim.scheduler
        .set_fault(run.first().node, Some("no room".into()), sim.now);
    sim.end(&run, Outcome::NeverBegan("no room".into()));
    assert_eq!(sim.layout(login), ["node002:1"]);
}
