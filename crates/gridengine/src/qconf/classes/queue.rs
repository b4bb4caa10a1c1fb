//! Queues, as in `queue_conf(5)`.

use scheduler::{PerHost, Queue, Site, Value};

use super::{Class, keys, removed};
use crate::qconf::admin::{Draft, Outcome};
use crate::qconf::codec::*;
use crate::qconf::field::{Field, Fields, Place, put, value_for};
use crate::qconf::text::{is_none, read_keyword};
use crate::stock::plain_queue;
use crate::values::items;

const QUEUES: Fields<Queue> = Fields {
    kind: "queue",
    locate,
};

/// Batch and interactive.
const TYPES: Codec<(bool, bool)> = Codec::new(
    Shape::Names,
    |_, text| {
        let words = items(text).filter(|word| !is_none(word));
        let batch =
            words.map(|word| read_keyword(&[("BATCH", true), ("INTERACTIVE", false)], word));
        let batch = batch.collect::<Outcome<Vec<_>>>()?;
        Ok((batch.contains(&true), batch.contains(&false)))
    },
    |_, types| match types {
        (true, true) => "BATCH INTERACTIVE".into(),
        (true, false) => "BATCH".into(),
        (false, true) => "INTERACTIVE".into(),
        (false, false) => "NONE".into(),
    },
);

/// Programs read a number here, so "all of the host's" is shown as the most that any host has.
const SLOTS: Codec<Option<u32>> = Codec::new(
    Shape::Single,
    |_, text| {
        (!text.eq_ignore_ascii_case("infinity"))
            .then(|| read_count(text))
            .transpose()
    },
    |draft, slots| slots.unwrap_or(draft.most_slots).to_string(),
);

const LIMITS: [&str; 16] = [
    "s_rt", "h_rt", "s_cpu", "h_cpu", "s_fsize", "h_fsize", "s_data", "h_data", "s_stack",
    "h_stack", "s_core", "h_core", "s_rss", "h_rss", "s_vmem", "h_vmem",
];

pub fn queue() -> Class {
    Class {
        key: Some("qname"),
        fields: settings().into_iter().chain(LIMITS.map(limit)).collect(),
        names: |draft| keys(&draft.site.queues),
        add: |draft, name| locate(&mut draft.site, name).slots = Some(1).into(),
        remove: |draft, name| removed(draft.site.queues.remove(name)),
        missing: "Cluster queue entry \"{}\" does not exist",
        none: "cqueue list",
        ..Class::named("q", QUEUES.kind, "cluster queue")
    }
}

fn locate<'a>(site: &'a mut Site, name: &str) -> &'a mut Queue {
    site.queues.entry(name.into()).or_insert_with(plain_queue)
}

fn settings() -> Vec<Field> {
    let q = &QUEUES;
    let inert = |name, default, instead| q.inert(name, default, instead).per_host();
    let by_request = "jobs are placed by the slots and memory that they ask for";
    let by_signal = "jobs get the usual signals";
    vec![
        q.plain("hostlist", HOSTS, |q| &mut q.hosts),
        q.per_host("seq_no", COUNT, |q| &mut q.order),
        inert("load_thresholds", "NONE", by_request),
        inert("suspend_thresholds", "NONE", by_request),
        inert("nsuspend", "1", ""),
        inert("suspend_interval", "00:05:00", ""),
        q.per_host("priority", NICENESS, |q| &mut q.niceness),
        inert("min_cpu_interval", "00:05:00", ""),
        inert("processors", "UNDEFINED", ""),
        q.typed("qtype", TYPES, types, set_types).per_host(),
        inert("ckpt_list", "NONE", "there is no checkpointing"),
        q.per_host("pe_list", NAMES, |q| &mut q.environments),
        q.per_host("rerun", FLAG, |q| &mut q.rerun),
        q.per_host("slots", SLOTS, |q| &mut q.slots)
            .checked(check_slots),
        q.per_host("tmpdir", OPTIONAL_PATH, |q| &mut q.scratch),
        q.per_host("shell", PATH, |q| &mut q.shell),
        q.per_host("prolog", OPTIONAL_TEXT, |q| &mut q.prolog),
        q.per_host("epilog", OPTIONAL_TEXT, |q| &mut q.epilog),
        inert(
            "shell_start_mode",
            "posix_compliant",
            "-S counts first, then #!, then the queue's shell",
        ),
        inert("starter_method", "NONE", "use a prolog"),
        inert("suspend_method", "NONE", by_signal),
        inert("resume_method", "NONE", by_signal),
        inert("terminate_method", "NONE", by_signal),
        q.per_host("notify", NOTICE, |q| &mut q.notice),
        inert("owner_list", "NONE", "make them operators with -ao"),
        q.per_host("user_lists", NAMES, |q| &mut q.allowed_users),
        q.per_host("xuser_lists", NAMES, |q| &mut q.denied_users),
        inert(
            "subordinate_list",
            "NONE",
            "queues share their host's slots, and suspend nothing",
        ),
        q.per_host("complex_values", VALUES, |q| &mut q.values)
            .checked(check_values),
        q.per_host("projects", NAMES, |q| &mut q.allowed_projects),
        q.per_host("xprojects", NAMES, |q| &mut q.denied_projects),
        inert("calendar", "NONE", "run `qmod -d` and `qmod -e` from cron"),
        inert("initial_state", "default", "use `qmod -d`"),
    ]
}

fn limit(name: &'static str) -> Field {
    let timed = name.ends_with("_rt") || name.ends_with("_cpu");
    QUEUES.per_host(
        name,
        if timed { TIME_LIMIT } else { MEMORY_LIMIT },
        move |queue| {
            let entry = queue.limits.entry(name.into());
            entry.or_insert_with(|| Value::UNLIMITED.into())
        },
    )
}

fn types(queue: &mut Queue) -> PerHost<(bool, bool)> {
    let pairs = queue
        .batch
        .overrides
        .iter()
        .zip(&queue.interactive.overrides);
    let overrides =
        pairs.map(|((host, batch), (_, interactive))| (host.clone(), (*batch, *interactive)));
    PerHost {
        default: (queue.batch.default, queue.interactive.default),
        overrides: overrides.collect(),
    }
}

fn set_types(queue: &mut Queue, host: Option<&str>, types: Option<(bool, bool)>) {
    let (batch, interactive) = types.unzip();
    put(&mut queue.batch, host, batch);
    put(&mut queue.interactive, host, interactive);
}

fn check_slots(draft: &mut Draft, place: Place) -> Outcome {
    let host = place.host.and_then(|name| draft.host(name));
    let most = host.map_or(draft.most_slots, |host| host.row.slots);
    let queue = locate(&mut draft.site, place.object);
    if let Some(&Some(slots)) = value_for(&queue.slots, place.host)
        && slots > most
    {
        let host = place.host.unwrap_or("@allhosts");
        draft.warn(format!(
            "a queue gets no more slots than its host has, {most}; \
             `qconf -mattr exechost complex_values slots={slots} {host}` raises that"
        ));
    }
    Ok(())
}

fn check_values(draft: &mut Draft, place: Place) -> Outcome {
    let values = value_for(&locate(&mut draft.site, place.object).values, place.host);
    if values.is_some_and(|values| values.contains_key("slots")) {
        return Err("slots is a setting of the queue; set it there".to_owned());
    }
    Ok(())
}
