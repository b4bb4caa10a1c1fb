//! Parallel environments, projects, user lists and quota sets.

use std::collections::BTreeSet;

use scheduler::{ParallelEnvironment, Project, QuotaRule, QuotaSet, Site};

use super::{Class, keys, removed};
use crate::qconf::admin::Draft;
use crate::qconf::codec::*;
use crate::qconf::field::{Field, Fields, Place};
use crate::qconf::rules::{DESCRIPTION, print_limits, read_limits};
use crate::values::is_number;

const NO_TICKETS: &str = "users get equal shares";

pub fn environment() -> Class {
    let p = Fields::<ParallelEnvironment> {
        kind: "pe",
        locate: |site, name| site.environments.entry(name.into()).or_default(),
    };
    Class {
        key: Some("pe_name"),
        width: 19,
        fields: vec![
            p.plain("slots", COUNT, |pe| &mut pe.slots),
            p.plain("user_lists", NAMES, |pe| &mut pe.allowed_users),
            p.plain("xuser_lists", NAMES, |pe| &mut pe.denied_users),
            p.plain("start_proc_args", OPTIONAL_TEXT, |pe| &mut pe.hooks.before),
            p.plain("stop_proc_args", OPTIONAL_TEXT, |pe| &mut pe.hooks.after),
            p.plain("allocation_rule", ALLOCATION, |pe| &mut pe.allocation),
            p.plain("control_slaves", FLAG, |pe| &mut pe.remote_steps),
            p.plain("job_is_first_task", FLAG, |pe| &mut pe.script_is_a_task),
            p.inert(
                "urgency_slots",
                "min",
                "a job's size does not change its place in the queue",
            ),
            p.inert(
                "accounting_summary",
                "FALSE",
                "a parallel job always has one record",
            ),
            p.inert("qsort_args", "NONE", ""),
        ],
        names: |draft| keys(&draft.site.environments),
        add: |draft, name| {
            let entry = draft.site.environments.entry(name.into());
            entry.or_default().script_is_a_task = true;
        },
        remove: |draft, name| removed(draft.site.environments.remove(name)),
        missing: "{} is not a parallel environment",
        ..Class::named("p", p.kind, "parallel environment")
    }
}

pub fn project() -> Class {
    let p = Fields::<Project> {
        kind: "project",
        locate: |site, name| site.projects.entry(name.into()).or_default(),
    };
    Class {
        width: 1,
        fields: vec![
            p.inert("oticket", "0", NO_TICKETS),
            p.inert("fshare", "0", NO_TICKETS),
            p.plain("acl", NAMES, |project| &mut project.allowed_users),
            p.plain("xacl", NAMES, |project| &mut project.denied_users),
        ],
        names: |draft| keys(&draft.site.projects),
        add: |draft, name| drop(draft.site.projects.insert(name.into(), Project::default())),
        remove: |draft, name| removed(draft.site.projects.remove(name)),
        missing: "{} is not known as a project",
        none: "project list",
        ..Class::named("prj", p.kind, "project")
    }
}

pub fn user_list() -> Class {
    let u = Fields::<BTreeSet<String>> {
        kind: "userset",
        locate: |site, name| site.user_lists.entry(name.into()).or_default(),
    };
    Class {
        width: 8,
        fields: vec![
            u.inert(
                "type",
                "ACL",
                "every list is an access list, and none is a department",
            ),
            u.inert("fshare", "0", NO_TICKETS),
            u.inert("oticket", "0", NO_TICKETS),
            u.plain("entries", MEMBERS, |members| members),
        ],
        names: |draft| keys(&draft.site.user_lists),
        add: |draft, name| drop(draft.site.user_lists.insert(name.into(), BTreeSet::new())),
        remove: |draft, name| removed(draft.site.user_lists.remove(name)),
        missing: "denied: access list \"{}\" does not exist",
        none: "userset list",
        ..Class::named("u", u.kind, "userset")
    }
}

/// For `-srqsl`, `-drqs` and `-mattr`. Whole sets have a syntax of their own.
pub fn quota_set() -> Class {
    let s = Fields {
        kind: "resource_quota",
        locate: set,
    };
    let get = |draft: &mut Draft, name: &str| {
        let limits = rule(&draft.site, name).map(|(_, _, rule)| &rule.limits[..]);
        or_none(print_limits(&draft.site, limits.unwrap_or_default())).into()
    };
    let set_limits = |draft: &mut Draft, place: Place, text: Option<&str>| {
        let found = rule(&draft.site, place.object);
        let (set, at, _) = found.ok_or("name one rule, as SET/NUMBER or SET/NAME")?;
        draft.site.quotas[set].rules[at].limits =
            read_limits(&draft.site, text.unwrap_or_default())?;
        Ok(())
    };
    Class {
        fields: vec![
            s.plain("description", DESCRIPTION, |set| &mut set.description),
            s.plain("enabled", FLAG, |set| &mut set.enabled),
            Field::new("limit", Shape::Pairs, get, set_limits),
        ],
        names: |draft| {
            draft
                .site
                .quotas
                .iter()
                .map(|set| set.name.clone())
                .collect()
        },
        implied: |draft, name| rule(&draft.site, name).is_some(),
        remove: |draft, name| {
            let at = draft.site.quotas.iter().position(|set| set.name == name);
            removed(Some(
                draft
                    .site
                    .quotas
                    .remove(at.ok_or("remove one rule with -mrqs")?),
            ))
        },
        none: "resource quota set list",
        ..Class::named("rqs", s.kind, "resource quota set")
    }
}

fn set<'a>(site: &'a mut Site, name: &str) -> &'a mut QuotaSet {
    let name = name.split('/').next().unwrap_or(name);
    let at = site.quotas.iter().position(|set| set.name == name);
    let at = at.unwrap_or_else(|| {
        let name = name.to_owned();
        site.quotas.push(QuotaSet {
            name,
            ..QuotaSet::default()
        });
        site.quotas.len() - 1
    });
    &mut site.quotas[at]
}

/// Finds `SET/NUMBER` or `SET/NAME`, with the indexes of set and rule.
fn rule<'a>(site: &'a Site, name: &str) -> Option<(usize, usize, &'a QuotaRule)> {
    let (set, rule) = name.split_once('/')?;
    let set = site.quotas.iter().position(|known| known.name == set)?;
    let rules = &site.quotas[set].rules;
    let at = match is_number(rule) {
        true => rule.parse::<usize>().ok()?.checked_sub(1)?,
        false => rules
            .iter()
            .position(|known| known.name.as_deref() == Some(rule))?,
    };
    Some((set, at, rules.get(at)?))
}
