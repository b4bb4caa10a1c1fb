//! A scheduler with obedient nodes, and short ways to write jobs and sites.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use clusterctl_scheduler::*;

pub const G: i64 = 1 << 30;

pub fn user(name: &str) -> User {
    let uid = if name == "root" {
        0
    } else {
        name.bytes().map(u32::from).sum()
    };
    User {
        name: name.into(),
        uid,
        group: "lab".into(),
        gid: 100,
    }
}

pub fn resource(name: &str, kind: Kind, consumption: Consumption, meaning: Meaning) -> Resource {
    Resource {
        name: name.into(),
        alias: name.into(),
        kind,
        relation: match (name, kind) {
            ("exclusive", _) => Relation::Exclusive,
            (_, Kind::Host) => Relation::Equal,
            _ => Relation::AtMost,
        },
        requestable: Requestable::Yes,
        consumption,
        default: None,
        urgency: 0,
        meaning,
    }
}

pub fn queue() -> Queue {
    Queue {
        hosts: vec!["@all".into()],
        batch: true.into(),
        environments: ["smp", "fill", "round", "pairs"]
            .map(String::from)
            .to_vec()
            .into(),
        ..Queue::default()
    }
}

pub fn site() -> Site {
    use Consumption::{None as Uncounted, PerJob, PerSlot};
    let environment = |(name, allocation): (&str, _)| {
        (
            name.into(),
            ParallelEnvironment {
                slots: 9999,
                allocation,
                ..Default::default()
            },
        )
    };
    let everyone = HostGroup {
        automatic: Some(Automatic::EveryNode),
        ..Default::default()
    };
    Site {
        resources: vec![
            resource("slots", Kind::Integer, PerSlot, Meaning::Slots),
            resource("host", Kind::Host, Uncounted, Meaning::HostName),
            resource(
                "h_vmem",
                Kind::Memory,
                PerSlot,
                Meaning::Limit(Limit::Memory, Firmness::Hard),
            ),
            resource("mem_free", Kind::Memory, Uncounted, Meaning::ReservedMemory),
            resource(
                "h_rt",
                Kind::Time,
                Uncounted,
                Meaning::Limit(Limit::RunTime, Firmness::Hard),
            ),
            resource("gpu", Kind::Integer, PerJob, Meaning::Gpus),
            resource("exclusive", Kind::Flag, PerSlot, Meaning::Custom),
            resource("licence", Kind::Integer, PerJob, Meaning::Custom),
        ],
        queues: [("all.q".into(), queue())].into(),
        environments: [
            ("smp", Allocation::OneHost),
            ("fill", Allocation::FillUp),
            ("round", Allocation::RoundRobin),
            ("pairs", Allocation::Fixed(2)),
        ]
        .map(environment)
        .into(),
        host_groups: [("@all".into(), everyone)].into(),
        global: [("licence".into(), Value::Amount(2))].into(),
        ..Site::default()
    }
}

pub fn each() -> Option<QuotaFilter> {
    Some(QuotaFilter {
        each: true,
        included: vec!["*".into()],
        excluded: vec![],
    })
}

pub fn slot_quota(name: &str, slots: i64, rule: QuotaRule) -> QuotaSet {
    let limits = vec![("slots".into(), QuotaLimit::Fixed(Value::Amount(slots)))];
    QuotaSet {
        name: name.into(),
        description: None,
        enabled: true,
        rules: vec![QuotaRule { limits, ..rule }],
    }
}

pub fn pool(name: &str, max: u32, slots: u32, gib: i64) -> Pool {
    let shape = Shape {
        slots,
        memory: (gib * G) as u64,
        gpus: 2,
        cores: slots,
        ..Shape::default()
    };
    Pool {
        name: name.into(),
        max,
        shape,
        ..Pool::default()
    }
}

#[derive(Clone, Debug)]
pub struct Wish(pub Submission, pub User);

pub fn job() -> Wish {
    let spec = JobSpec {
        name: "job".into(),
        ..JobSpec::default()
    };
    Wish(
        Submission {
            spec,
            ..Submission::default()
        },
        user("ada"),
    )
}

impl Wish {
    pub fn with(mut self, change: Change) -> Self {
        change.apply(&mut self.0.spec);
        self
    }

    pub fn by(self, name: &str) -> Self {
        Self(self.0, user(name))
    }

    pub fn named(self, name: &str) -> Self {
        self.with(Change::Name(name.into()))
    }

    pub fn tasks(mut self, last: u32) -> Self {
        self.0.spec.tasks = Some(TaskRange {
            first: 1,
            last,
            step: 1,
        });
        self
    }

    pub fn ask(mut self, name: &str, value: Value) -> Self {
        Arc::make_mut(&mut self.0.spec.request)
            .hard
            .resources
            .push(Ask {
                name: name.into(),
                value,
            });
        self
    }

    pub fn needs(self, name: &str, amount: i64) -> Self {
        self.ask(name, Value::Amount(amount))
    }

    pub fn slots(self, environment: &str, min: u32, max: u32) -> Self {
        let parallel = Parallel {
            environment: environment.into(),
            slots: vec![SlotRange { min, max }],
        };
        self.with(Change::Parallel(Some(parallel)))
    }

    pub fn in_queue(self, queue: &str) -> Self {
        self.with(Change::HardQueues(vec![QueuePattern {
            queue: queue.into(),
            host: None,
        }]))
    }

    pub fn after(self, name: &str) -> Self {
        self.with(Change::After(vec![JobRef::Name(name.into())]))
    }

    pub fn rerun(self, rerun: bool) -> Self {
        self.with(Change::Option(OptionChange::Rerun(rerun)))
    }

    pub fn held(mut self) -> Self {
        self.0.holds = HOLD;
        self
    }

    pub fn unchecked(mut self) -> Self {
        self.0.check = Check::Nothing;
        self
    }
}

pub const HOLD: Holds = Holds {
    user: true,
    operator: false,
    system: false,
};
pub const DELETE: Action = Action::Delete { force: false };

pub fn minutes(count: u64) -> Duration {
    Duration::from_secs(60 * count)
}

pub struct Sim {
    pub scheduler: Scheduler,
    pub now: Time,
    pub records: Vec<Record>,
    pub orders: Vec<(NodeId, Order)>,
    setup: Setup,
    /// Only what an outbox named, as a real store would have it.
    disk: Disk,
}

#[derive(Default)]
struct Disk {
    site: Site,
    cluster: Cluster,
    nodes: BTreeMap<NodeId, Node>,
    jobs: BTreeMap<JobId, (JobSpec, Time, Progress)>,
    runs: BTreeMap<RunId, Run>,
}

fn put<K: Ord, V>(map: &mut BTreeMap<K, V>, key: K, value: Option<V>) {
    match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    };
}

impl Sim {
    pub fn with_pools(pools: Vec<Pool>) -> Self {
        let setup = Setup {
            pools,
            elastic: true,
            master_runs_jobs: false,
            lease: minutes(30),
        };
        let now = Time(1_000_000);
        let scheduler = Scheduler::new(
            Stored {
                site: site(),
                ..Stored::default()
            },
            setup.clone(),
            now,
        );
        let disk = Disk {
            site: site(),
            ..Disk::default()
        };
        Self {
            scheduler,
            now,
            records: vec![],
            orders: vec![],
            setup,
            disk,
        }
    }

    /// Nodes of 30G that are all that there can be.
    pub fn with_nodes(count: u32, slots: u32) -> Self {
        let mut sim = Self::with_pools(vec![pool("compute", count, slots, 30)]);
        sim.boot(0, count);
        sim
    }

    pub fn boot(&mut self, pool: usize, count: u32) -> Vec<NodeId> {
        let nodes = self.scheduler.request_nodes(pool, count, false, self.now);
        for &node in &nodes {
            self.scheduler.node_set_up(node, self.now);
            self.join(node, "first boot", vec![]);
        }
        self.step();
        nodes
    }

    pub fn join(&mut self, node: NodeId, incarnation: &str, runs: Vec<RunId>) {
        let shape = self.scheduler.node(node).unwrap().shape.clone();
        let joining = Joining {
            shape,
            incarnation: incarnation.into(),
            runs,
            ..Joining::default()
        };
        self.scheduler.node_joined(node, joining, self.now).unwrap();
    }

    pub fn node(&self, name: &str) -> NodeId {
        self.scheduler
            .nodes()
            .find(|node| node.name == name)
            .unwrap()
            .id
    }

    pub fn configure(&mut self, change: impl FnOnce(&mut Site)) {
        let mut site = self.scheduler.site().clone();
        change(&mut site);
        self.scheduler.replace_site(site, &user("root")).unwrap();
        self.step();
    }

    pub fn step(&mut self) {
        self.scheduler.schedule(self.now);
        let out = self.scheduler.take_outbox();
        let (scheduler, disk) = (&self.scheduler, &mut self.disk);
        for id in out.jobs.iter().copied() {
            put(
                &mut disk.jobs,
                id,
                scheduler
                    .job(id)
                    .map(|job| (job.spec.clone(), job.submitted, job.progress.clone())),
            );
        }
        for id in out.progress.difference(&out.jobs) {
            disk.jobs.get_mut(id).unwrap().2 = scheduler.job(*id).unwrap().progress.clone();
        }
        out.runs
            .into_iter()
            .for_each(|id| put(&mut disk.runs, id, scheduler.run(id).cloned()));
        out.nodes
            .into_iter()
            .for_each(|id| put(&mut disk.nodes, id, scheduler.node(id).cloned()));
        if out.site {
            disk.site = scheduler.site().clone();
        }
        if out.cluster {
            disk.cluster = scheduler.cluster().clone();
        }
        self.records.extend(out.records);
        self.orders.extend(out.orders);
    }

    pub fn advance(&mut self, span: Duration) {
        self.now = self.now + span;
        self.step();
    }

    /// A scheduler rebuilt from what was stored, which every connected node has joined again.
    pub fn restored(&self) -> Scheduler {
        let stored = Stored {
            site: self.disk.site.clone(),
            cluster: self.disk.cluster.clone(),
            last: self.scheduler.last_ids(),
            nodes: self.disk.nodes.values().cloned().collect(),
            jobs: self
                .disk
                .jobs
                .iter()
                .map(|(id, (spec, time, progress))| (*id, spec.clone(), *time, progress.clone()))
                .collect(),
            runs: self.disk.runs.values().cloned().collect(),
        };
        let mut scheduler = Scheduler::new(stored, self.setup.clone(), self.now);
        for NodeRow { node, .. } in self
            .scheduler
            .node_rows()
            .into_iter()
            .filter(|row| row.silent_since.is_none())
        {
            let Some(incarnation) = node.incarnation else {
                continue;
            };
            let runs = self.scheduler.runs().map(|run| run.id).collect();
            let joining = Joining {
                shape: node.shape,
                incarnation,
                runs,
                fault: node.fault,
                ..Joining::default()
            };
            scheduler.node_joined(node.id, joining, self.now);
        }
        scheduler
    }

    pub fn restart(&mut self) {
        self.scheduler = self.restored();
        self.step();
    }

    pub fn try_submit(&mut self, Wish(submission, owner): Wish) -> Result<JobId, Refusal> {
        let (job, _) = self.scheduler.submit(submission, &owner, self.now)?;
        self.step();
        Ok(job)
    }

    pub fn submit(&mut self, wish: Wish) -> JobId {
        self.try_submit(wish).unwrap()
    }

    pub fn act_as(
        &mut self,
        name: &str,
        job: JobId,
        tasks: Option<TaskRange>,
        action: Action,
    ) -> Vec<Effect> {
        let selection = Selection {
            targets: vec![Target {
                job: JobRef::Id(job),
                tasks,
            }],
            owners: vec![],
        };
        let effects = self
            .scheduler
            .act(&selection, &action, &user(name), self.now);
        self.step();
        effects
    }

    pub fn act(&mut self, job: JobId, action: Action) -> Vec<Effect> {
        self.act_as("root", job, None, action)
    }

    pub fn alter(&mut self, job: JobId, change: Change) -> Vec<Effect> {
        self.act(
            job,
            Action::Alter {
                changes: vec![change],
                check: Check::Nothing,
            },
        )
    }

    pub fn runs(&self, job: JobId) -> Vec<Run> {
        self.scheduler
            .runs()
            .filter(|run| run.job == job)
            .cloned()
            .collect()
    }

    pub fn running(&self, job: JobId) -> Vec<u32> {
        self.runs(job).iter().map(|run| run.task).collect()
    }

    /// Each of the job's runs as `host:slots host:slots`.
    pub fn layout(&self, job: JobId) -> Vec<String> {
        let grants = |run: &Run| {
            run.grants
                .iter()
                .map(|grant| format!("{}:{}", grant.host, grant.slots))
                .collect::<Vec<_>>()
        };
        self.runs(job)
            .iter()
            .map(|run| grants(run).join(" "))
            .collect()
    }

    pub fn end(&mut self, run: &Run, outcome: Outcome) {
        let report = Report {
            run: run.id,
            started: run.started,
            ended: self.now,
            outcome,
            usage: Usage::default(),
        };
        self.scheduler.run_ended(run.first().node, report, self.now);
        self.step();
    }

    /// Lets the job's oldest running task exit with 0.
    pub fn finish(&mut self, job: JobId) {
        let run = self.runs(job).remove(0);
        self.end(&run, Outcome::Exited(0));
    }

    pub fn why(&self, job: JobId) -> String {
        self.scheduler.reasons(job, self.now).join(" ")
    }

    pub fn demand(&self) -> Vec<u32> {
        self.scheduler
            .demand(self.now)
            .pools
            .iter()
            .map(|pool| pool.nodes)
            .collect()
    }
}
