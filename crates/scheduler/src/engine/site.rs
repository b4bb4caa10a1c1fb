//! Changes that administrators make while jobs wait and run.

use std::sync::Arc;

use super::Scheduler;
use crate::placement::{Floor, Host};
use crate::{QueuePattern, Refusal, Site, Time, User, pattern};

impl Scheduler {
    pub fn replace_site(&mut self, mut site: Site, caller: &User) -> Result<(), Refusal> {
        if !self.site.is_manager(caller) {
            return Err(Refusal::NotManager("change the configuration".into()));
        }
        if site.revision != self.site.revision {
            return Err(Refusal::StaleSite);
        }
        site.validate().map_err(Refusal::Invalid)?;
        self.check_jobs_against(&site)?;
        site.revision += 1;
        self.site = site;
        self.out.site = true;
        self.compile_again();
        Ok(())
    }

    fn check_jobs_against(&self, site: &Site) -> Result<(), Refusal> {
        let in_use = |job, what: String| {
            Refusal::Invalid(format!(
                "job {job} still uses {what}; wait for it, or alter or delete it, first"
            ))
        };
        for request in self.backlog.requests() {
            let what = match site.check_names(request) {
                Ok(()) => continue,
                Err(Refusal::UnknownQueue(name)) => format!("queue \"{name}\""),
                Err(Refusal::UnknownEnvironment(name)) => {
                    format!("parallel environment \"{name}\"")
                }
                Err(Refusal::UnknownProject(name)) => format!("project \"{name}\""),
                Err(Refusal::UnknownResource(name)) => format!("resource \"{name}\""),
                Err(other) => return Err(other),
            };
            let user = self.jobs().find(|(_, job)| *job.spec.request == *request);
            return Err(in_use(user.map(|(id, _)| id).unwrap_or_default(), what));
        }
        for run in self.runs() {
            if let Some(grant) = run
                .grants
                .iter()
                .find(|grant| !site.queues.contains_key(&grant.queue))
            {
                return Err(in_use(run.job, format!("queue \"{}\"", grant.queue)));
            }
        }
        Ok(())
    }

    /// Accounts go by position in the site's lists, so the ledger is rebuilt from the running tasks.
    fn compile_again(&mut self) {
        self.floor = Floor::default();
        for member in self.nodes.values_mut() {
            self.out.nodes.extend(
                member
                    .node
                    .disabled
                    .extract_if(.., |queue| !self.site.queues.contains_key(queue))
                    .map(|_| member.node.id),
            );
            member.host = Arc::new(Host::new(&self.site, &member.node));
            if member.takes_work() {
                self.floor.open(member.host.clone(), false);
            }
        }
        self.cluster
            .disabled
            .retain(|queue| self.site.queues.contains_key(queue));
        self.out.cluster = true;
        self.runs
            .values_mut()
            .for_each(|running| running.debits.clear());
        for run in self.runs.keys().copied().collect::<Vec<_>>() {
            self.charge_again(run);
        }
        self.backlog.compile_again(&self.site);
    }

    /// Disables or enables queue instances. Returns the queue and host of each that matched, and
    /// whether it changed. A pattern with no host also holds for nodes that join later, which is
    /// shown as the host `*` while there are none.
    pub fn set_disabled(
        &mut self,
        chosen: &QueuePattern,
        disabled: bool,
        caller: &User,
        now: Time,
    ) -> Result<Vec<(String, String, bool)>, Refusal> {
        if !self.site.is_operator(caller) {
            return Err(Refusal::NotManager("disable or enable a queue".into()));
        }
        let set = |queues: &mut std::collections::BTreeSet<String>, queue: &str| {
            if disabled {
                queues.insert(queue.into())
            } else {
                queues.remove(queue)
            }
        };
        let everywhere = chosen.host.as_deref().is_none_or(|host| host == "*");
        let queues: Vec<String> = self
            .site
            .queues
            .keys()
            .filter(|name| pattern::matches(&chosen.queue, name))
            .cloned()
            .collect();
        let mut changes = Vec::new();
        for queue in queues {
            let before = changes.len();
            let hosts = self
                .nodes
                .values()
                .map(|member| &member.host)
                .filter(|host| {
                    everywhere
                        || host.instance(&queue).is_some_and(|instance| {
                            instance.is_among(host, std::slice::from_ref(chosen))
                        })
                });
            for host in hosts.cloned().collect::<Vec<_>>() {
                self.change_node(host.id, now, |member| {
                    let changed = set(&mut member.node.disabled, &queue);
                    changes.extend(
                        host.instance(&queue)
                            .map(|_| (queue.clone(), host.name.clone(), changed)),
                    );
                });
            }
            if everywhere {
                let changed = set(&mut self.cluster.disabled, &queue);
                self.out.cluster = true;
                changes.extend((changes.len() == before).then(|| (queue, "*".into(), changed)));
            }
        }
        Ok(changes)
    }
}
