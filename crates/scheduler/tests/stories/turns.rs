use clusterctl_scheduler::*;

use crate::cluster::*;

#[test]
fn priority_goes_before_arrival() {
    let mut sim = Sim::with_nodes(1, 1);
    let blocker = sim.submit(job());
    let low = sim.submit(job().with(Change::Priority(-5)));
    let plain = sim.submit(job());
    sim.finish(blocker);
    assert_eq!((sim.running(low), sim.running(plain)), (vec![], vec![1]));
}

#[test]
fn only_a_manager_raises_a_priority_or_touches_anothers_job() {
    let mut sim = Sim::with_nodes(1, 1);
    assert!(matches!(
        sim.try_submit(job().with(Change::Priority(1))),
        Err(Refusal::NotManager(_))
    ));
    let adas = sim.submit(job().held());
    let refusal = Refusal::NotOwner("ada".into());
    assert_eq!(
        sim.act_as("bo", adas, None, DELETE),
        [Effect::Refused { job: adas, refusal }]
    );
}

#[test]
fn a_second_user_gets_freed_slots_until_the_two_are_level() {
    let mut sim = Sim::with_nodes(1, 4);
    let first = sim.submit(job().tasks(100));
    let second = sim.submit(job().tasks(100).by("bo"));
    for _ in 0..6 {
        sim.advance(minutes(1));
        sim.finish(first);
    }
    assert_eq!(
        (sim.running(first).len(), sim.running(second).len()),
        (2, 2)
    );
}

#[test]
fn jobs_behind_a_quota_hold_nobody_up() {
    let mut sim = Sim::with_nodes(1, 4);
    sim.configure(|site| {
        site.queues.insert("io.q".into(), queue());
        let io = Some(QuotaFilter {
            included: vec!["io.q".into()],
            ..Default::default()
        });
        site.quotas.push(slot_quota(
            "io",
            1,
            QuotaRule {
                queues: io,
                ..Default::default()
            },
        ));
    });
    for _ in 0..1000 {
        sim.submit(job().in_queue("io.q").with(Change::Reserve(true)));
    }
    let free = sim.submit(job().tasks(50).in_queue("all.q"));
    for _ in 0..20 {
        sim.advance(minutes(5));
        sim.finish(free);
        assert_eq!(sim.running(free).len(), 3);
    }
}

#[test]
fn only_a_job_that_ends_in_time_backfills_a_reservation() {
    let mut sim = Sim::with_nodes(1, 4);
    let first = sim.submit(job().needs("h_rt", 3600));
    let wide = sim.submit(job().slots("smp", 4, 4).with(Change::Reserve(true)));
    let endless = sim.submit(job());
    let long = sim.submit(job().needs("h_rt", 3601));
    let short = sim.submit(job().needs("h_rt", 600));
    assert_eq!(
        [endless, long, short].map(|job| sim.running(job).len()),
        [0, 0, 1]
    );
    assert!(
        sim.why(endless)
            .starts_with("The free room is reserved for job 2."),
        "{}",
        sim.why(endless)
    );
    sim.finish(short);
    sim.finish(first);
    assert_eq!(sim.layout(wide), ["node001:4"]);
}

#[test]
fn a_reservation_ends_with_its_job() {
    let mut sim = Sim::with_nodes(1, 2);
    sim.submit(job());
    let wide = sim.submit(job().slots("smp", 2, 2).with(Change::Reserve(true)));
    let small = sim.submit(job());
    assert_eq!(sim.running(small), []);
    sim.act(wide, DELETE);
    assert_eq!(sim.running(small), [1]);
}

#[test]
fn a_wide_job_is_overtaken_for_ten_minutes_and_no_longer() {
    let mut sim = Sim::with_nodes(2, 4);
    let before = sim.submit(job().tasks(8));
    sim.submit(job().slots("smp", 99, 99).unchecked());
    let wide = sim.submit(job().slots("fill", 6, 6));
    sim.submit(job().tasks(1000));
    let began = sim.now;
    while sim.running(wide).is_empty() {
        sim.advance(minutes(1));
        let oldest = sim.scheduler.runs().next().unwrap().clone();
        sim.end(&oldest, Outcome::Exited(0));
    }
    assert!(sim.scheduler.job(before).is_none());
    assert_eq!(sim.now.since(began), minutes(16));
}

#[test]
fn a_job_waits_for_its_start_time_and_the_scheduler_says_when_that_is() {
    let mut sim = Sim::with_nodes(1, 1);
    let at = sim.now + minutes(5);
    let later = sim.submit(job().with(Change::NotBefore(Some(at))));
    assert_eq!(
        (sim.running(later), sim.scheduler.next_deadline()),
        (vec![], at)
    );
    sim.advance(minutes(5));
    assert_eq!(sim.running(later), [1]);
}
