//! Clusters and queues on which Grid Engine has failed its users, at the sizes that they reported.

use clusterctl_scheduler::*;

use crate::cluster::*;

fn only(name: &str) -> Option<QuotaFilter> {
    Some(QuotaFilter {
        included: vec![name.into()],
        ..Default::default()
    })
}

/// 600 nodes of 4, 8 and 16 slots, with three queues on each, and quotas by host, queue and user.
pub fn six_hundred_nodes() -> Sim {
    let sizes = [(400, 4), (100, 8), (100, 16)];
    let mut sim = Sim::with_pools(
        sizes
            .map(|(max, slots)| pool(&format!("of{slots}"), max, slots, 64))
            .into(),
    );
    sim.configure(|site| {
        site.queues
            .extend(["short.q", "long.q"].map(|name| (name.into(), queue())));
        site.quotas = vec![
            slot_quota(
                "host",
                12,
                QuotaRule {
                    hosts: each(),
                    ..Default::default()
                },
            ),
            slot_quota(
                "queue",
                1500,
                QuotaRule {
                    queues: each(),
                    ..Default::default()
                },
            ),
            slot_quota(
                "user",
                3000,
                QuotaRule {
                    users: each(),
                    ..Default::default()
                },
            ),
        ];
    });
    for (index, (count, _)) in sizes.into_iter().enumerate() {
        sim.boot(index, count);
    }
    sim
}

/// Places three arrays of 100 that ask for 2 to `most` slots.
pub fn three_arrays(sim: &mut Sim, most: u32, reserve: bool) {
    for _ in 0..3 {
        sim.submit(
            job()
                .tasks(100)
                .slots("smp", 2, most)
                .with(Change::Reserve(reserve)),
        );
    }
}

/// Held jobs `A*`, as many `B*` that wait for them, and eight times as many of another user's.
pub fn wildcard_queue(pairs: u32, alternate: bool) -> Sim {
    let mut sim = Sim::with_nodes(1, 8);
    let a = |index| job().named(&format!("A{index:04}")).held();
    let b = |index| job().named(&format!("B{index:04}")).after("A*");
    let wishes: Vec<Wish> = match alternate {
        true => (0..pairs).flat_map(|index| [a(index), b(index)]).collect(),
        false => (0..pairs).map(a).chain((0..pairs).map(b)).collect(),
    };
    for Wish(submission, owner) in (0..8 * pairs).map(|_| job().by("bo").held()).chain(wishes) {
        sim.scheduler.submit(submission, &owner, sim.now).unwrap();
    }
    sim.step();
    sim
}

pub fn act_on_all(sim: &mut Sim, action: &Action) {
    sim.scheduler
        .act(&Selection::default(), action, &user("ada"), sim.now);
    sim.step();
}

/// 300 nodes of 16 slots and 96G, on which a job takes 8G unless it says otherwise, with `blocked`
/// jobs behind a quota on `io.q` that is used up.
pub fn behind_a_quota(blocked: u32) -> Sim {
    let mut sim = Sim::with_pools(vec![pool("compute", 300, 16, 96)]);
    sim.configure(|site| {
        let memory = site
            .resources
            .iter_mut()
            .find(|resource| resource.name == "h_vmem")
            .unwrap();
        (memory.consumption, memory.default) = (Consumption::PerJob, Some(Value::Amount(8 * G)));
        site.queues.insert("io.q".into(), queue());
        site.quotas = vec![
            slot_quota(
                "io",
                300,
                QuotaRule {
                    queues: only("io.q"),
                    ..Default::default()
                },
            ),
            slot_quota(
                "group",
                4500,
                QuotaRule {
                    hosts: only("@all"),
                    ..Default::default()
                },
            ),
        ];
    });
    sim.boot(0, 300);
    sim.submit(job().tasks(300).in_queue("io.q"));
    for index in 0..blocked {
        // A hundred different requests, as a hundred scripts would make.
        let wish = job()
            .in_queue("io.q")
            .needs("h_rt", 3600 + i64::from(index % 100));
        sim.submit(wish.with(Change::Reserve(index % 2 == 0)));
    }
    sim
}
