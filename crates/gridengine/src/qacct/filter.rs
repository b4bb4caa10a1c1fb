//! Which records a query is for. Most hosts in them have long since left the cluster.

use std::collections::{HashMap, HashSet};

use protocol::client::Client;
use protocol::command::{ListHosts, MatchQueues};
use scheduler::{HostNames, Meaning, QueuePattern, Record, Request, Site, Value, pattern};

use super::query::{Column, Query};
use crate::Result;
use crate::values::parse_resources;

pub struct Filter<'a> {
    site: &'a Site,
    query: &'a Query,
    /// The pool of each host that is up, if a host group may need it.
    pools: HashMap<String, String>,
    /// The patterns of `-l hostname` and `-l qname`.
    names: Vec<(Column, String)>,
    /// The queues and hosts that offer the rest of `-l`.
    offering: Option<HashSet<(String, String)>>,
}

impl<'a> Filter<'a> {
    pub fn new(master: &mut Client, site: &'a Site, query: &'a Query) -> Result<Self> {
        let mut names = Vec::new();
        let mut request = Request::default();
        for ask in parse_resources(site, &query.resources.join(","))? {
            match (
                site.resource(&ask.name).map(|resource| resource.meaning),
                &ask.value,
            ) {
                (Some(Meaning::HostName), Value::Text(text)) => {
                    names.push((Column::Host, text.clone()))
                }
                (Some(Meaning::QueueName), Value::Text(text)) => {
                    names.push((Column::Queue, text.clone()))
                }
                _ => request.hard.resources.push(ask),
            }
        }
        let offering = match request.hard.resources[..] {
            [] => None,
            _ => Some(master.call(MatchQueues(request))?.into_iter().collect()),
        };
        let hosts = match query.queues.iter().any(|queue| queue.host.is_some()) {
            true => master.call(ListHosts { with_offers: false })?,
            false => Vec::new(),
        };
        let nodes = hosts.into_iter().map(|host| host.row.node);
        Ok(Self {
            site,
            query,
            pools: nodes
                .filter_map(|node| Some((node.name, node.pool?)))
                .collect(),
            names,
            offering,
        })
    }

    pub fn admits(&self, record: &Record) -> bool {
        let query = self.query;
        let time = if query.by_end {
            record.ended
        } else {
            record.started
        };
        let is_chosen = |task| query.tasks.iter().any(|range| range.contains(task));
        let place = || (record.queue.clone(), record.host.clone());
        query.from.is_none_or(|from| from <= time)
            && query.until.is_none_or(|until| time <= until)
            && (query.tasks.is_empty() || record.task.is_some_and(is_chosen))
            && query.columns.iter().all(|(&column, wanted)| {
                wanted
                    .as_ref()
                    .is_none_or(|wanted| has_value(record, column, wanted))
            })
            && (query.queues.is_empty()
                || query.queues.iter().any(|queue| self.ran_in(record, queue)))
            && self
                .names
                .iter()
                .all(|(column, wanted)| pattern::matches(wanted, &column.of(record)))
            && self
                .offering
                .as_ref()
                .is_none_or(|places| places.contains(&place()))
    }

    fn ran_in(&self, record: &Record, wanted: &QueuePattern) -> bool {
        let on_host = |wanted: &String| {
            let name = &record.host;
            let pool = self.pools.get(name).map(String::as_str);
            let groups = &self.site.groups_of(name, pool);
            HostNames { name, groups }.matches(wanted)
        };
        pattern::matches(&wanted.queue, &record.queue) && wanted.host.as_ref().is_none_or(on_host)
    }
}

fn has_value(record: &Record, column: Column, wanted: &str) -> bool {
    let value = column.of(record);
    pattern::glob(wanted, &value)
        || column == Column::Host && wanted.eq_ignore_ascii_case(&value)
        || column == Column::Group && wanted.parse() == Ok(record.owner.gid)
}
