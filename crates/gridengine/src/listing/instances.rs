//! Queue instances: their states, and the options that choose among them.

use std::collections::HashSet;

use protocol::client::Client;
use protocol::command::MatchQueues;
use scheduler::{
    Ask, HostNames, HostRow, NodeRow, Parallel, Phase, QueuePattern, QueueRow, Request, Site,
    SlotRange, pattern,
};
use serde::Serialize;

use super::offers::Shown;
use super::{list, resolve_users};
use crate::Result;
use crate::session::Words;
use crate::values::{Calendar, format_queues, parse_queues, parse_resources};

/// Grid Engine's states. Only `d`, `u` and `E` arise here.
const STATES: &str = "acdosuACDES";

/// A queue on one host.
#[derive(Clone, Copy)]
pub struct Instance<'a> {
    pub host: &'a HostRow,
    pub queue: &'a QueueRow,
}

impl<'a> Instance<'a> {
    pub fn on(host: &'a HostRow) -> impl Iterator<Item = Self> {
        host.queues.iter().map(move |queue| Self { host, queue })
    }

    /// By `seq_no`, then by name.
    pub fn all(hosts: &'a [HostRow]) -> Vec<Self> {
        let mut all: Vec<_> = hosts.iter().flat_map(Self::on).collect();
        all.sort_by_key(|instance| (instance.queue.order, &instance.queue.name));
        all
    }

    /// The names of its queue and its host.
    pub fn key(self) -> (&'a str, &'a str) {
        (&self.queue.name, &self.host.row.node.name)
    }

    pub fn name(self) -> String {
        format!("{}@{}", self.queue.name, self.host.row.node.name)
    }

    pub fn kind(self) -> String {
        let queue = self.queue;
        let parallel = !queue.environments.is_empty();
        let plain = queue.batch || queue.interactive || parallel;
        letters([
            (queue.batch, 'B'),
            (queue.interactive, 'I'),
            (parallel, 'P'),
            (!plain, 'N'),
        ])
    }

    pub fn states(self) -> String {
        let row = &self.host.row;
        letters([
            (self.queue.disabled || row.node.phase != Phase::Ready, 'd'),
            (row.silent_since.is_some(), 'u'),
            (row.node.fault.is_some(), 'E'),
        ])
    }

    /// Reserved, used and total.
    pub fn slots(self) -> String {
        format!("0/{}/{}", self.queue.slots_used, self.queue.slots)
    }

    pub fn matches(self, wanted: &QueuePattern) -> bool {
        let host = wanted.host.as_deref();
        pattern::matches(&wanted.queue, &self.queue.name)
            && host.is_none_or(|host| host_names(self.host).matches(host))
    }

    pub fn json(self, calendar: &Calendar, resources: Vec<Shown>) -> InstanceJson<'a> {
        let troubles = troubles(&self.host.row, calendar).into_iter();
        InstanceJson {
            queue: &self.queue.name,
            host: &self.host.row.node.name,
            kind: self.kind(),
            slots: self.queue.slots,
            slots_used: self.queue.slots_used,
            state: self.states(),
            causes: troubles.map(|(_, cause)| cause).collect(),
            resources,
        }
    }
}

#[derive(Serialize)]
pub struct InstanceJson<'a> {
    queue: &'a str,
    host: &'a str,
    #[serde(rename = "type")]
    kind: String,
    slots: u32,
    slots_used: u32,
    state: String,
    causes: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    resources: Vec<Shown>,
}

fn letters<const N: usize>(flags: [(bool, char); N]) -> String {
    let set = flags.into_iter().filter(|&(set, _)| set);
    set.map(|(_, letter)| letter).collect()
}

pub fn host_names(host: &HostRow) -> HostNames<'_> {
    HostNames {
        name: &host.row.node.name,
        groups: &host.groups,
    }
}

/// `None` while the node is silent.
pub fn load_average(row: &NodeRow) -> Option<f64> {
    row.silent_since.is_none().then_some(row.load.average)
}

/// Why a node takes no work, each cause with the state that it puts the node's queues in.
pub fn troubles(row: &NodeRow, calendar: &Calendar) -> Vec<(char, String)> {
    let (name, note) = (&row.node.name, &row.node.note);
    let phase = match row.node.phase {
        Phase::Ready => None,
        Phase::Requested | Phase::Booting => Some("being set up"),
        Phase::Draining => Some("draining"),
        Phase::Leaving => Some("leaving"),
    };
    let colon = if note.is_empty() { "" } else { ": " };
    let phase = phase.map(|phase| ('d', format!("{name} is {phase}{colon}{note}")));
    let silence = row.silent_since.map(|since| {
        let since = calendar.short(since);
        ('u', format!("{name} was last heard at {since}"))
    });
    let fault = row.node.fault.as_ref();
    let fault = fault.map(|fault| ('E', format!("{name} has a fault: {fault}")));
    [phase, silence, fault].into_iter().flatten().collect()
}

/// `-q`, `-l`, `-pe`, `-U` and `-qs`. An instance must pass each that is given.
#[derive(Debug, Default)]
pub struct QueueFilter {
    pub queues: Vec<QueuePattern>,
    pub resources: Vec<String>,
    pub environments: Vec<String>,
    pub users: Vec<String>,
    pub states: String,
}

impl QueueFilter {
    pub const HELP: &str =
        "  -l RESOURCE[=VALUE],...  only queues that could meet this request when idle
  -pe PE,...               only queues with one of these parallel environments
  -q QUEUE[@HOST],...      only these queues; patterns and @@GROUP work too
  -qs STATES               only queues in one of these states: d (disabled or draining),
                           u (node silent), E (node fault); acosACDS never arise
  -U USER,...              only queues that one of these users may use
";

    /// Returns false for an option that is not one of these.
    pub fn read(&mut self, option: &str, words: &mut Words) -> Result<bool, String> {
        match option {
            "-q" => (self.queues).extend(parse_queues(&list(words, option)?.join(","))?),
            "-l" => self.resources.push(words.value(option)?.to_owned()),
            "-pe" => self.environments.extend(list(words, option)?),
            "-U" => self.users.extend(list(words, option)?),
            "-qs" => {
                let states = words.value(option)?;
                if states.is_empty() || !states.chars().all(|state| STATES.contains(state)) {
                    return Err(format!("-qs takes letters of {STATES}, not {states:?}"));
                }
                self.states.push_str(states);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub fn is_empty(&self) -> bool {
        self.states.is_empty() && !self.limits_waiting_jobs()
    }

    /// Fails if the options name what does not exist. A queue may well have no instance.
    pub fn select<'a>(
        &self,
        master: &mut Client,
        site: &Site,
        hosts: &'a [HostRow],
    ) -> Result<Vec<Instance<'a>>> {
        self.check_names(site)?;
        let mut chosen = Instance::all(hosts);
        chosen.retain(|instance| {
            let in_state = |state| self.states.contains(state);
            (self.queues.is_empty() || self.queues.iter().any(|queue| instance.matches(queue)))
                && (self.environments.is_empty() || self.has_one(&instance.queue.environments))
                && (self.states.is_empty() || instance.states().contains(in_state))
        });
        if !self.resources.is_empty() || !self.users.is_empty() {
            let asks = parse_resources(site, &self.resources.join(","))?;
            // The scheduler takes slots from a parallel environment, not from this list.
            let slots = asks.iter().find(|ask| ask.name == "slots");
            let slots = slots.and_then(|ask| ask.value.amount()).unwrap_or(0);
            let fitting = self.fitting(master, asks)?;
            chosen.retain(|at| i64::from(at.queue.slots) >= slots && fitting.contains(&at.name()));
        }
        Ok(chosen)
    }

    /// Whether a job that waits with `request` might run in one of the `chosen` instances.
    pub fn might_run(
        &self,
        master: &mut Client,
        site: &Site,
        chosen: &HashSet<(&str, &str)>,
        request: &Request,
    ) -> Result<bool> {
        if !self.limits_waiting_jobs() {
            return Ok(true);
        }
        let fitting = master.call(MatchQueues(request.clone()))?;
        if (fitting.iter()).any(|(queue, host)| chosen.contains(&(queue, host))) {
            return Ok(true);
        }
        // The job's node may be yet to come. Nextflow takes a job that `-q` hides for dead.
        if self.queues.is_empty() {
            return Ok(fitting.is_empty() && chosen.is_empty());
        }
        let whole_queues = self.queues.iter().filter(|queue| queue.host.is_none());
        let mut named = whole_queues.flat_map(|wanted| queues_named(site, wanted));
        let asked = &request.hard.queues;
        Ok(named.any(|name| {
            let allowed =
                asked.is_empty() || asked.iter().any(|q| pattern::matches(&q.queue, name));
            allowed && (fitting.is_empty() || chosen.iter().all(|(queue, _)| queue != name))
        }))
    }

    fn limits_waiting_jobs(&self) -> bool {
        let lists = [&self.resources, &self.environments, &self.users];
        !self.queues.is_empty() || lists.iter().any(|list| !list.is_empty())
    }

    fn has_one<'a>(&self, environments: impl IntoIterator<Item = &'a String>) -> bool {
        let wanted =
            |name: &String| (self.environments.iter()).any(|pe| pattern::matches(pe, name));
        environments.into_iter().any(wanted)
    }

    fn check_names(&self, site: &Site) -> Result<(), String> {
        let mut named = self.queues.iter().flat_map(|q| queues_named(site, q));
        if !self.queues.is_empty() && named.next().is_none() {
            let asked = format_queues(&self.queues);
            return Err(format!(
                "no queue matches {asked:?}; `qconf -sql` lists them"
            ));
        }
        if !self.environments.is_empty() && !self.has_one(site.environments.keys()) {
            return Err("no such parallel environment; `qconf -spl` lists them".to_owned());
        }
        Ok(())
    }

    /// The names of the instances that would take some kind of job with these resources and users.
    fn fitting(&self, master: &mut Client, asks: Vec<Ask>) -> Result<HashSet<String>> {
        let mut request = Request::default();
        request.hard.resources = asks;
        let users = match &self.users[..] {
            [] => vec![String::new()],
            users => resolve_users(master, users)?,
        };
        let any_size = Parallel {
            environment: "*".to_owned(),
            slots: vec![SlotRange {
                min: 1,
                max: u32::MAX,
            }],
        };
        let mut fitting = HashSet::new();
        for user in users {
            request.owner.name = if user == "*" { String::new() } else { user };
            for (interactive, parallel) in [(false, None), (true, None), (false, Some(&any_size))] {
                (request.interactive, request.parallel) = (interactive, parallel.cloned());
                let found = master.call(MatchQueues(request.clone()))?;
                fitting.extend(found.iter().map(|(queue, host)| format!("{queue}@{host}")));
            }
        }
        Ok(fitting)
    }
}

pub fn queues_named<'a>(
    site: &'a Site,
    wanted: &'a QueuePattern,
) -> impl Iterator<Item = &'a String> {
    let names = site.queues.keys();
    names.filter(|name| pattern::matches(&wanted.queue, name))
}
