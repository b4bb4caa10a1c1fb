//! The configuration that a new cluster starts with.

use scheduler::{
    Allocation, Automatic, Consumption, Firmness, HostGroup, Kind, Limit, Meaning,
    ParallelEnvironment, Queue, Relation, Requestable, Resource, Site, Value,
};

const ALL_HOSTS: &str = "@allhosts";

/// StarCluster's shape, with `user` as a manager and a host group `@NAME` for each pool.
pub fn stock_site<'a>(user: &str, pools: impl IntoIterator<Item = &'a str>) -> Site {
    let pool_groups = pools
        .into_iter()
        .map(|pool| (format!("@{pool}"), Automatic::Pool(pool.into())));
    let host_groups = pool_groups
        .chain([(ALL_HOSTS.into(), Automatic::EveryNode)])
        .map(|(name, members)| {
            let group = HostGroup {
                automatic: Some(members),
                ..HostGroup::default()
            };
            (name, group)
        });
    let environments = [("smp", Allocation::OneHost), ("orte", Allocation::FillUp)];
    let all_q = Queue {
        hosts: vec![ALL_HOSTS.into()],
        environments: environments.map(|(name, _)| name.into()).to_vec().into(),
        ..plain_queue()
    };
    let environments = environments.map(|(name, allocation)| {
        let environment = ParallelEnvironment {
            slots: 9_999_999,
            allocation,
            remote_steps: true,
            ..ParallelEnvironment::default()
        };
        (name.into(), environment)
    });
    Site {
        resources: stock_resources(),
        queues: [("all.q".into(), all_q)].into(),
        environments: environments.into(),
        host_groups: host_groups.collect(),
        user_lists: [("defaultdepartment".into(), [].into())].into(),
        managers: ["root".into(), user.into()].into(),
        ..Site::default()
    }
}

/// A queue on no host, with every setting at its default.
pub(crate) fn plain_queue() -> Queue {
    Queue {
        batch: true.into(),
        interactive: true.into(),
        shell: String::from("/bin/bash").into(),
        notice: 60.into(),
        ..Queue::default()
    }
}

/// In order of name.
pub(crate) fn stock_resources() -> Vec<Resource> {
    use Kind::*;
    use Meaning::*;
    use Relation::*;

    let described = [
        ("arch", "a", Text, Equal, Architecture),
        ("h_rss", "h_rss", Memory, AtMost, ReservedMemory),
        ("hostname", "h", Host, Equal, HostName),
        ("m_core", "core", Integer, AtMost, Cores),
        ("m_thread", "thread", Integer, AtMost, Cores),
        ("mem_free", "mf", Memory, AtMost, ReservedMemory),
        ("mem_total", "mt", Memory, AtMost, TotalMemory),
        ("num_proc", "p", Integer, Equal, Cores),
        ("qname", "q", Text, Equal, QueueName),
        ("ram_free", "ram_free", Memory, AtMost, ReservedMemory),
        ("s_rss", "s_rss", Memory, AtMost, Unenforced),
        ("tmem", "tmem", Memory, AtMost, ReservedMemory),
        ("tscratch", "tscratch", Memory, AtMost, Unenforced),
        ("virtual_free", "vf", Memory, AtMost, ReservedMemory),
        ("virtual_total", "vt", Memory, AtMost, TotalMemory),
    ]
    .map(|(name, alias, kind, relation, meaning)| resource(name, alias, kind, relation, meaning));
    let consumables = [
        Resource {
            consumption: Consumption::PerSlot,
            default: Some(Value::Amount(1)),
            urgency: 1000,
            ..resource("slots", "s", Integer, AtMost, Slots)
        },
        Resource {
            consumption: Consumption::PerJob,
            ..resource("gpu", "gpu", Integer, AtMost, Gpus)
        },
        Resource {
            consumption: Consumption::PerSlot,
            urgency: 1000,
            ..resource("exclusive", "excl", Flag, Exclusive, Custom)
        },
    ];
    let mut resources: Vec<_> = (described.into_iter().chain(consumables))
        .chain(limits())
        .chain(unrequestable())
        .collect();
    resources.sort_by(|a, b| a.name.cmp(&b.name));
    resources
}

fn resource(name: &str, alias: &str, kind: Kind, relation: Relation, meaning: Meaning) -> Resource {
    Resource {
        name: name.into(),
        alias: alias.into(),
        kind,
        relation,
        requestable: Requestable::Yes,
        consumption: Consumption::None,
        default: None,
        urgency: 0,
        meaning,
    }
}

fn limits() -> impl Iterator<Item = Resource> {
    let limits = [
        ("rt", Kind::Time, Limit::RunTime),
        ("cpu", Kind::Time, Limit::CpuTime),
        ("vmem", Kind::Memory, Limit::Memory),
        ("data", Kind::Memory, Limit::Data),
        ("stack", Kind::Memory, Limit::Stack),
        ("core", Kind::Memory, Limit::CoreFile),
        ("fsize", Kind::Memory, Limit::FileSize),
    ];
    limits.into_iter().flat_map(|(stem, kind, limit)| {
        [("s", Firmness::Soft), ("h", Firmness::Hard)].map(|(prefix, firmness)| {
            let name = format!("{prefix}_{stem}");
            let meaning = Meaning::Limit(limit, firmness);
            let mut resource = resource(&name, &name, kind, Relation::AtMost, meaning);
            // Canu stops unless exactly one kind of memory is consumable.
            if name == "h_vmem" {
                resource.consumption = Consumption::PerSlot;
            }
            resource
        })
    })
}

/// Load values and queue settings that play no part in placing a job.
fn unrequestable() -> impl Iterator<Item = Resource> {
    use Kind::*;
    use Relation::*;

    let rows = [
        ("calendar", "c", Text, Equal),
        ("cpu", "cpu", Real, AtLeast),
        ("display_win_gui", "dwg", Flag, Equal),
        ("load_avg", "la", Real, AtLeast),
        ("load_long", "ll", Real, AtLeast),
        ("load_medium", "lm", Real, AtLeast),
        ("load_short", "ls", Real, AtLeast),
        ("m_socket", "socket", Integer, AtMost),
        ("m_topology", "topo", Text, Equal),
        ("m_topology_inuse", "utopo", Text, Equal),
        ("mem_used", "mu", Memory, AtLeast),
        ("min_cpu_interval", "mci", Time, AtMost),
        ("np_load_avg", "nla", Real, AtLeast),
        ("np_load_long", "nll", Real, AtLeast),
        ("np_load_medium", "nlm", Real, AtLeast),
        ("np_load_short", "nls", Real, AtLeast),
        ("rerun", "re", Flag, Equal),
        ("seq_no", "seq", Integer, Equal),
        ("swap_free", "sf", Memory, AtMost),
        ("swap_rate", "sr", Memory, AtLeast),
        ("swap_rsvd", "srsv", Memory, AtLeast),
        ("swap_total", "st", Memory, AtMost),
        ("swap_used", "su", Memory, AtLeast),
        ("tmpdir", "tmp", Text, Equal),
        ("virtual_used", "vu", Memory, AtLeast),
    ];
    rows.into_iter()
        .map(|(name, alias, kind, relation)| Resource {
            requestable: Requestable::No,
            ..resource(name, alias, kind, relation, Meaning::Custom)
        })
}
