//! Execution hosts and host groups.

use scheduler::{Automatic, HostGroup, Site, Values};

use super::{Class, keys, removed};
use crate::listing::join;
use crate::qconf::admin::{Draft, Outcome};
use crate::qconf::codec::{HOSTS, VALUES, or_none};
use crate::qconf::field::{Field, Fields, Place};
use crate::qconf::text::{check_name, could_join};

const GLOBAL: &str = "global";

pub fn execution_host() -> Class {
    let hosts = Fields {
        kind: "exechost",
        locate: values,
    };
    let on_queue = "set it on a queue, as [HOST=...]";
    Class {
        key: Some("hostname"),
        fields: vec![
            hosts.inert("load_scaling", "NONE", ""),
            hosts.plain("complex_values", VALUES, |values| values),
            Field::reported("load_values", load_values),
            Field::reported("processors", |draft, name| {
                let host = draft.host(name);
                host.map_or(0, |host| host.row.node.shape.cores).to_string()
            }),
            Field::refused("user_lists", on_queue),
            Field::refused("xuser_lists", on_queue),
            Field::refused("projects", on_queue),
            Field::refused("xprojects", on_queue),
            hosts.inert("usage_scaling", "NONE", ""),
            hosts.inert("report_variables", "NONE", ""),
        ],
        names: Draft::host_names,
        implied: |draft, name| {
            name == GLOBAL || could_join(name) || draft.site.host_groups.contains_key(name)
        },
        check_name: |name| match could_join(name) || name.starts_with('@') {
            true => Ok(()),
            false => Err(format!(
                "no node will be called {name:?}; add nodes with `clusterctl addnode`"
            )),
        },
        remove: |draft, name| match draft.host(name) {
            None if name == GLOBAL => Err("the global host cannot be removed".to_owned()),
            None => removed(draft.site.hosts.remove(name)),
            Some(_) => Err(format!(
                "{name} is in the cluster; use `clusterctl removenode`"
            )),
        },
        missing: "{} is not an execution host",
        none: "execution host",
        ..Class::named("e", hosts.kind, "exechost")
    }
}

fn values<'a>(site: &'a mut Site, name: &str) -> &'a mut Values {
    match name {
        GLOBAL => &mut site.global,
        _ => site.hosts.entry(name.into()).or_default(),
    }
}

fn load_values(draft: &Draft, name: &str) -> String {
    let Some(row) = draft.host(name).map(|host| &host.row) else {
        return or_none(String::new());
    };
    let (shape, load) = (&row.node.shape, &row.load);
    let amounts = [
        ("mem_free", shape.memory.saturating_sub(load.memory_used)),
        ("swap_free", load.swap_total.saturating_sub(load.swap_used)),
        ("mem_total", shape.memory),
        ("swap_total", load.swap_total),
        ("mem_used", load.memory_used),
        ("swap_used", load.swap_used),
    ];
    let amounts = amounts.map(|(name, bytes)| format!("{name}={:.6}M", bytes as f64 / 1_048_576.0));
    format!(
        "load_avg={:.6},arch={},num_proc={},{},np_load_avg={:.6}",
        load.average,
        shape.architecture,
        shape.cores,
        join(amounts, ","),
        load.average / f64::from(shape.cores.max(1))
    )
}

pub fn host_group() -> Class {
    let get = |draft: &mut Draft, name: &str| or_none(group_members(draft, name).join(" ")).into();
    Class {
        key: Some("group_name"),
        width: 1,
        fields: vec![Field::new("hostlist", HOSTS.shape, get, set_members)],
        names: |draft| keys(&draft.site.host_groups),
        check_name: |name| match name.strip_prefix('@') {
            Some(rest) => check_name(rest).map(drop),
            None => Err(format!(
                "host group name {name:?} is not valid; start it with @"
            )),
        },
        add: |draft, name| {
            drop(
                draft
                    .site
                    .host_groups
                    .insert(name.into(), HostGroup::default()),
            )
        },
        remove: |draft, name| removed(draft.site.host_groups.remove(name)),
        missing: "Host group \"{}\" does not exist",
        none: "host group list",
        ..Class::named("hgrp", "hostgroup", "host group")
    }
}

/// The nodes that are in the group by themselves, then the hosts and groups that were put in it.
pub fn group_members(draft: &Draft, name: &str) -> Vec<String> {
    let Some(group) = draft.site.host_groups.get(name) else {
        return Vec::new();
    };
    let mut members = automatic_members(draft, group);
    members.retain(|host| !group.excluded.contains(host) && !group.listed.contains(host));
    members.extend(group.listed.iter().cloned());
    members
}

fn automatic_members(draft: &Draft, group: &HostGroup) -> Vec<String> {
    let nodes = draft.hosts.iter().map(|host| &host.row.node);
    let members = nodes.filter(|node| match &group.automatic {
        Some(Automatic::EveryNode) => true,
        Some(Automatic::Pool(pool)) => node.pool.as_ref() == Some(pool),
        None => false,
    });
    members.map(|node| node.name.clone()).collect()
}

fn set_members(draft: &mut Draft, place: Place, text: Option<&str>) -> Outcome {
    let mut wanted = (HOSTS.read)(draft, text.unwrap_or_default())?;
    let mut group = draft
        .site
        .host_groups
        .remove(place.object)
        .unwrap_or_default();
    let automatic = automatic_members(draft, &group);
    group.excluded.retain(|host| !wanted.contains(host));
    for host in automatic.iter().filter(|host| !wanted.contains(host)) {
        if !group.excluded.contains(host) {
            group.excluded.push(host.clone());
            draft.warn(format!(
                "new nodes still join {} by themselves, except any called {host}",
                place.object
            ));
        }
    }
    wanted.retain(|host| !automatic.contains(host));
    group.listed = wanted;
    draft.site.host_groups.insert(place.object.into(), group);
    Ok(())
}
