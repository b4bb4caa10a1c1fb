use clusterctl_scheduler::*;

use crate::cluster::*;

#[test]
fn a_job_that_could_never_run_is_refused_with_the_most_that_could() {
    for (wish, expected) in [
        (
            job().needs("h_vmem", 40 * G),
            "Needs 40G; the largest node any pool can launch has 30G.",
        ),
        (
            job().slots("smp", 16, 16),
            "Needs 16 slots on one host; the largest node any pool can launch has 4 slots.",
        ),
        (
            job().slots("fill", 30, 30),
            "Needs 30 slots; the cluster can give it at most 8.",
        ),
        (
            job().slots("pairs", 3, 3),
            "Needs a multiple of 2 slots, since that many go on each host.",
        ),
        (
            job().needs("licence", 3),
            "Needs licence=3; the cluster has licence=2.",
        ),
        (
            job().needs("gpu", 3),
            "Needs gpu=3; the largest node any pool can launch has gpu=2.",
        ),
        (
            job().ask("host", Value::Text("node009".into())),
            "Needs host=node009, which no queue or node offers.",
        ),
    ] {
        let mut sim = Sim::with_pools(vec![pool("compute", 2, 4, 30)]);
        assert_eq!(
            sim.try_submit(wish),
            Err(Refusal::CouldNeverRun(expected.into()))
        );
    }
}

#[test]
fn a_waiting_job_names_what_it_waits_for() {
    let mut sim = Sim::with_nodes(1, 4);
    sim.configure(|site| {
        site.quotas.push(slot_quota(
            "fair",
            2,
            QuotaRule {
                users: each(),
                ..Default::default()
            },
        ))
    });
    sim.submit(
        job()
            .needs("mem_free", 20 * G)
            .needs("licence", 2)
            .slots("smp", 2, 2),
    );
    for (wish, expected) in [
        (
            job(),
            "Needs 1 slot, and quota fair/1 has 2 slots in use of 2 slots.",
        ),
        (
            job().by("bo").needs("licence", 1),
            "Needs licence=1, and the cluster has licence=2 in use of licence=2.",
        ),
        (
            job().by("bo").needs("h_vmem", 11 * G),
            "Waits for a node with 11G free. Every pool is at its max.",
        ),
        (job().by("bo").held(), "Is on hold until it is released."),
        (
            job().by("bo").tasks(5).with(Change::MaxRunning(Some(1))),
            "May run only 1 task at a time.",
        ),
    ] {
        let waiting = sim.submit(wish);
        assert_eq!(sim.why(waiting), expected);
    }
    let summary = sim.scheduler.summary(sim.now);
    assert_eq!(
        (
            summary.running_tasks,
            summary.waiting_tasks,
            summary.reasons[0].tasks
        ),
        (2, 8, 4)
    );
}
