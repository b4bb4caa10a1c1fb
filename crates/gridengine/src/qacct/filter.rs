//! Which records a query is for. Most hosts in them have long since left the cluster.

use std::collections::HashSet;

use protocol::client::Client;
use protocol::command::{ListHosts, MatchQueues};
use scheduler::{Automatic, HostRow, Meaning, QueuePattern, Record, Request, Site, Value, pattern};

use super::query::{Column, Query};
use crate::Result;
use crate::listing::instances::host_matches;
use crate::values::parse_resources;

pub struct Filter<'a> {
    site: &'a Site,
    query: &'a Query,
    /// The hosts that are up, if a host group must be looked into.
    hosts: Vec<HostRow>,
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
        let hosts = match query.queues.iter().any(|queue| group_of(queue).is_some()) {
            true => master.call(ListHosts { with_offers: false })?,
            false => Vec::new(),
        };
        Ok(Self {
            site,
            query,
            hosts,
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
        let in_group = |name: &str| {
            let group = self.site.host_groups.get(name);
            let mut hosts = self.hosts.iter();
            group.is_some_and(|group| {
                group.automatic == Some(Automatic::EveryNode) || group.listed.contains(&record.host)
            }) || hosts.any(|host| host.row.node.name == record.host && host_matches(name, host))
        };
        pattern::matches(&wanted.queue, &record.queue)
            && match group_of(wanted) {
                Some(group) => in_group(group),
                None => {
                    (wanted.host.as_ref()).is_none_or(|host| pattern::matches(host, &record.host))
                }
            }
    }
}

fn group_of(queue: &QueuePattern) -> Option<&str> {
    queue.host.as_deref().filter(|host| host.starts_with('@'))
}

fn has_value(record: &Record, column: Column, wanted: &str) -> bool {
    let value = column.of(record);
    pattern::glob(wanted, &value)
        || column == Column::Host && wanted.eq_ignore_ascii_case(&value)
        || column == Column::Group && wanted.parse() == Ok(record.owner.gid)
}
