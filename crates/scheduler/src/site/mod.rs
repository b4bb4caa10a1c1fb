//! What administrators configure: queues, resources, quotas and who may do what.
//!
//! Hosts are named, never listed by id, so a rule also holds for a node that joins later.
//! Wherever a host may stand, `@name` stands for a host group; wherever a user may, for a user list.

mod membership;
mod resource;
mod validate;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub use membership::{HostNames, passes};
pub use resource::*;

/// Values by the full name of their resource.
pub type Values = BTreeMap<String, Value>;

/// Settings that have no effect here, kept so that they read back as they were written.
pub type Inert = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Site {
    /// Rises with each change. A change made to an older revision is refused.
    pub revision: u64,
    pub resources: Vec<Resource>,
    pub queues: BTreeMap<String, Queue>,
    pub environments: BTreeMap<String, ParallelEnvironment>,
    /// Names start with `@`.
    pub host_groups: BTreeMap<String, HostGroup>,
    /// What the cluster as a whole offers, such as licences.
    pub global: Values,
    /// By host or host group. A host's own value wins. A value for slots replaces the node's.
    pub hosts: BTreeMap<String, Values>,
    pub projects: BTreeMap<String, Project>,
    /// Members are user names, or `@name` for a Unix group.
    pub user_lists: BTreeMap<String, BTreeSet<String>>,
    pub quotas: Vec<QuotaSet>,
    /// Root is always one.
    pub managers: BTreeSet<String>,
    /// May do to jobs and queue states what a manager may, but not change the site.
    pub operators: BTreeSet<String>,
    /// Called on a node as `mailer -s SUBJECT ADDRESS`, with the text on standard input.
    pub mailer: Option<String>,
    /// Run around every task, outside those of its queue.
    pub hooks: Hooks,
    pub inert: Inert,
}

impl Site {
    /// Finds a resource by its name or alias.
    pub fn resource(&self, name: &str) -> Option<&Resource> {
        let by_name = self.resources.iter().find(|resource| resource.name == name);
        by_name.or_else(|| {
            self.resources
                .iter()
                .find(|resource| resource.alias == name)
        })
    }
}

/// A setting that may differ from host to host.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PerHost<T> {
    pub default: T,
    /// By host or host group. A host's own entry wins, then the first group that has it.
    pub overrides: Vec<(String, T)>,
}

impl<T> PerHost<T> {
    /// The default, then each override.
    pub fn every(&self) -> impl Iterator<Item = &T> {
        std::iter::once(&self.default).chain(self.overrides.iter().map(|(_, value)| value))
    }
}

impl<T> From<T> for PerHost<T> {
    fn from(default: T) -> Self {
        Self {
            default,
            overrides: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Queue {
    pub hosts: Vec<String>,
    /// Lower is tried first.
    pub order: PerHost<u32>,
    /// `None` is all of the host's slots, which its queues share in any case.
    pub slots: PerHost<Option<u32>>,
    pub batch: PerHost<bool>,
    pub interactive: PerHost<bool>,
    pub environments: PerHost<Vec<String>>,
    pub rerun: PerHost<bool>,
    /// What each instance offers.
    pub values: PerHost<Values>,
    /// By the name of the resource. An absent limit, or [`Value::UNLIMITED`], is none.
    pub limits: BTreeMap<String, PerHost<i64>>,
    /// Names of user lists. Empty admits everyone.
    pub allowed_users: PerHost<Vec<String>>,
    pub denied_users: PerHost<Vec<String>>,
    /// Empty admits every job, with a project or without.
    pub allowed_projects: PerHost<Vec<String>>,
    pub denied_projects: PerHost<Vec<String>>,
    /// Runs scripts that name no interpreter.
    pub shell: PerHost<String>,
    pub prolog: PerHost<Option<String>>,
    pub epilog: PerHost<Option<String>>,
    /// Seconds from a warning signal to the kill.
    pub notice: PerHost<u32>,
    pub niceness: PerHost<i32>,
    /// Where tasks get their temporary folder. `None` is the node's scratch folder.
    pub scratch: PerHost<Option<String>>,
}

/// Command lines to run before and after a task, each perhaps starting with `user@`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hooks {
    pub before: Option<String>,
    pub after: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ParallelEnvironment {
    /// The most slots that its jobs may hold together.
    pub slots: u32,
    pub allocation: Allocation,
    /// Names of user lists. Empty admits everyone.
    pub allowed_users: Vec<String>,
    pub denied_users: Vec<String>,
    /// Run on the first host, inside the queue's prolog and epilog.
    pub hooks: Hooks,
    /// Whether a job may start processes on its other hosts.
    pub remote_steps: bool,
    /// Whether the job's script counts as one of its parallel tasks. Only listings use it.
    pub script_is_a_task: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Allocation {
    #[default]
    OneHost,
    FillUp,
    RoundRobin,
    /// Exactly this many slots on each host.
    Fixed(u32),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct HostGroup {
    /// Hosts and other groups.
    pub listed: Vec<String>,
    /// Members besides those listed.
    pub automatic: Option<Automatic>,
    /// Hosts that are taken out of the automatic members.
    pub excluded: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Automatic {
    EveryNode,
    Pool(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Project {
    /// Names of user lists. Empty admits everyone.
    pub allowed_users: Vec<String>,
    pub denied_users: Vec<String>,
}

/// Every enabled set applies. Within one, only the first rule that matches does.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct QuotaSet {
    pub name: String,
    pub description: Option<String>,
    pub enabled: bool,
    pub rules: Vec<QuotaRule>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct QuotaRule {
    pub name: Option<String>,
    pub users: Option<QuotaFilter>,
    pub projects: Option<QuotaFilter>,
    pub environments: Option<QuotaFilter>,
    pub queues: Option<QuotaFilter>,
    pub hosts: Option<QuotaFilter>,
    /// By the name of the resource.
    pub limits: Vec<(String, QuotaLimit)>,
}

/// A job with no project, or no parallel environment, matches only a filter that includes nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct QuotaFilter {
    /// Each match has a limit of its own, not a share of one.
    pub each: bool,
    /// [Patterns](crate::pattern). Empty includes all that is not excluded.
    pub included: Vec<String>,
    pub excluded: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum QuotaLimit {
    Fixed(Value),
    /// The host's amount of another resource, times `factor` millionths.
    OfHost {
        resource: String,
        factor: i64,
    },
}
