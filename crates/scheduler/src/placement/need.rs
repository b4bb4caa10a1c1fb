//! A request as the site makes it: its defaults filled in, for one parallel environment.

use std::sync::Arc;

use super::Index;
use crate::site::passes;
use crate::{
    Allocation, Ask, Consumption, Firmness, Limit, Meaning, Relation, Request, Site, SlotRange,
    Value, pattern,
};

#[derive(Debug)]
pub(crate) struct Need {
    pub request: Arc<Request>,
    pub environment: Option<Environment>,
    pub project: Option<Index>,
    pub hard: Vec<Want>,
    pub soft: Vec<Want>,
    /// Reserved on each host: this much for each slot there, or `least_memory` if that is more.
    pub memory_per_slot: i64,
    pub least_memory: i64,
    pub exclusive: bool,
    /// By set and rule, whether the user, project and environment filters take this in.
    pub rules: Vec<Vec<bool>>,
}

#[derive(Debug)]
pub(crate) struct Environment {
    pub index: Index,
    pub name: String,
    pub slots: u32,
    pub allocation: Allocation,
}

#[derive(Debug)]
pub(crate) struct Want {
    pub resource: Index,
    pub value: Value,
    /// False for a default, which counts only where the resource is offered.
    pub asked: bool,
}

impl Need {
    /// One for each parallel environment that the request may use, or one for a serial request.
    pub fn all(site: &Site, request: &Arc<Request>) -> Vec<Self> {
        let Some(parallel) = &request.parallel else {
            return vec![Self::new(site, request, None)];
        };
        let usable = site.environments.iter().filter(|(name, environment)| {
            pattern::matches(&parallel.environment, name)
                && site.admits(
                    &request.owner,
                    &environment.allowed_users,
                    &environment.denied_users,
                )
        });
        usable
            .map(|(name, _)| Self::new(site, request, Some(name)))
            .collect()
    }

    pub fn new(site: &Site, request: &Arc<Request>, environment: Option<&str>) -> Self {
        let environment = (0..)
            .zip(&site.environments)
            .find_map(|(index, (name, settings))| {
                let (slots, allocation) = (settings.slots, settings.allocation);
                let chosen = Some(name.as_str()) == environment;
                chosen.then(|| Environment {
                    index,
                    name: name.clone(),
                    slots,
                    allocation,
                })
            });
        let project = request.project.as_deref();
        let named = |name: Option<&str>, pattern: &str| {
            name.is_some_and(|name| pattern::matches(pattern, name))
        };
        let takes_in = |rule: &crate::QuotaRule| {
            passes(&rule.users, |pattern| match pattern.strip_prefix('@') {
                Some(list) => site.lists_user(list, &request.owner),
                None => pattern::matches(pattern, &request.owner.name),
            }) && passes(&rule.projects, |pattern| named(project, pattern))
                && passes(&rule.environments, |pattern| {
                    named(environment.as_ref().map(|each| each.name.as_str()), pattern)
                })
        };
        let mut need = Self {
            request: request.clone(),
            project: (0..)
                .zip(site.projects.keys())
                .find(|(_, name)| Some(name.as_str()) == project)
                .map(|(index, _)| index),
            hard: wants(site, &request.hard.resources, true),
            soft: wants(site, &request.soft.resources, false),
            memory_per_slot: 0,
            least_memory: 0,
            exclusive: false,
            rules: site
                .quotas
                .iter()
                .map(|set| set.rules.iter().map(takes_in).collect())
                .collect(),
            environment,
        };
        need.sum_up_host_wants(site);
        need
    }

    fn sum_up_host_wants(&mut self, site: &Site) {
        for want in &self.hard {
            let resource = &site.resources[want.resource as usize];
            let amount = want
                .value
                .amount()
                .filter(|&amount| amount != Value::UNLIMITED)
                .unwrap_or(0);
            self.exclusive |= resource.relation == Relation::Exclusive && amount > 0;
            let per_slot = match resource.meaning {
                Meaning::Limit(Limit::Memory, Firmness::Hard) => {
                    resource.consumption != Consumption::PerJob
                }
                Meaning::ReservedMemory => resource.consumption == Consumption::PerSlot,
                _ => continue,
            };
            let memory = if per_slot {
                &mut self.memory_per_slot
            } else {
                &mut self.least_memory
            };
            *memory = amount.max(*memory);
        }
    }

    pub fn environment_index(&self) -> Option<Index> {
        self.environment.as_ref().map(|each| each.index)
    }

    pub fn allocation(&self) -> Allocation {
        self.environment
            .as_ref()
            .map_or(Allocation::OneHost, |environment| environment.allocation)
    }

    pub fn sizes(&self) -> &[SlotRange] {
        const SERIAL: &[SlotRange] = &[SlotRange { min: 1, max: 1 }];
        self.request
            .parallel
            .as_ref()
            .map_or(SERIAL, |parallel| &parallel.slots)
    }

    pub fn want(&self, resource: Index) -> Option<&Want> {
        self.hard.iter().find(|want| want.resource == resource)
    }

    pub fn memory(&self, slots: u32) -> i64 {
        self.memory_per_slot
            .saturating_mul(slots.into())
            .max(self.least_memory)
    }
}

fn wants(site: &Site, asks: &[Ask], with_defaults: bool) -> Vec<Want> {
    let resources = (0..)
        .zip(&site.resources)
        .filter(|(_, each)| each.meaning != Meaning::Slots);
    let wants = resources.filter_map(|(index, resource)| {
        let ask = asks
            .iter()
            .find(|ask| ask.name == resource.name)
            .map(|ask| &ask.value);
        let default = resource.default.as_ref().filter(|value| {
            with_defaults && resource.consumption != Consumption::None && value.amount() > Some(0)
        });
        Some(Want {
            resource: index,
            value: ask.or(default)?.clone(),
            asked: ask.is_some(),
        })
    });
    wants.collect()
}
