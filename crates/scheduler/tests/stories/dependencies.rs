use clusterctl_scheduler::*;

use crate::cluster::*;

#[test]
fn a_name_means_the_owners_earlier_jobs() {
    let mut sim = Sim::with_nodes(1, 8);
    let earlier = sim.submit(job().named("A1"));
    sim.submit(job().named("A2").by("bo"));
    let waiter = sim.submit(job().named("A3").after("A*"));
    sim.submit(job().named("A4"));
    sim.restart();
    assert_eq!(sim.why(waiter), "Waits for job 1 to end.");
    sim.finish(earlier);
    assert_eq!(sim.running(waiter), [1]);
}

#[test]
fn renaming_a_job_frees_nobody() {
    let mut sim = Sim::with_nodes(1, 8);
    let first = sim.submit(job().named("map").held());
    let second = sim.submit(job().after("map"));
    sim.alter(first, Change::Name("other".into()));
    assert_eq!(sim.running(second), []);
    sim.restart();
    assert_eq!(sim.running(second), []);
    sim.act(first, DELETE);
    assert_eq!(sim.running(second), [1]);
}

#[test]
fn a_new_name_holds_only_jobs_submitted_afterwards() {
    let mut sim = Sim::with_nodes(1, 8);
    let renamed = sim.submit(job().held());
    let before = sim.submit(job().after("map").held());
    sim.alter(renamed, Change::Name("map".into()));
    let after = sim.submit(job().after("map"));
    sim.restart();
    sim.act(before, Action::Release(HOLD));
    assert_eq!((sim.running(before), sim.running(after)), (vec![1], vec![]));
}

#[test]
fn an_id_that_is_not_given_out_yet_never_holds() {
    let mut sim = Sim::with_nodes(1, 8);
    let early = sim.submit(job().held().with(Change::After(vec![JobRef::Id(JobId(2))])));
    sim.submit(job().held());
    sim.restart();
    sim.act(early, Action::Release(HOLD));
    assert_eq!(sim.running(early), [1]);
}

#[test]
fn a_circle_is_refused() {
    let mut sim = Sim::with_nodes(1, 8);
    let first = sim.submit(job().named("first").held());
    sim.submit(job().named("second").after("first"));
    let effects = sim.alter(first, Change::After(vec![JobRef::Name("second".into())]));
    assert!(
        matches!(&effects[0], Effect::Refused { refusal, .. } if refusal.to_string().contains("wait for itself"))
    );
}

#[test]
fn tasks_wait_for_the_tasks_that_cover_their_numbers() {
    let mut sim = Sim::with_nodes(1, 16);
    let first = sim.submit(job().tasks(6));
    let mut chunks = job().with(Change::AfterTasks(vec![JobRef::Id(first)]));
    chunks.0.spec.tasks = Some(TaskRange {
        first: 1,
        last: 6,
        step: 2,
    });
    let second = sim.submit(chunks);
    sim.finish(first);
    assert_eq!(sim.running(second), []);
    sim.finish(first);
    sim.finish(first);
    assert_eq!(sim.running(second), [1]);
}
