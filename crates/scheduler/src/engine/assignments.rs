//! What a node is told about a run: the job, with the site's settings for its queue and host.

use super::Scheduler;
use crate::placement::{Host, Need};
use crate::{
    Assignment, Consumption, Firmness, Grant, Hooks, JobSpec, Limit, Meaning, NodeId, Queue, RunId,
};

impl Scheduler {
    /// What one of a run's nodes needs in order to start its part.
    pub fn assignment(&self, run: RunId, node: NodeId) -> Option<Assignment> {
        let run = self.run(run)?;
        let index = run.grants.iter().position(|grant| grant.node == node)?;
        let (job, grant, host) = (
            &self.jobs[&run.job],
            &run.grants[index],
            &self.nodes.get(&node)?.host,
        );
        let need = Need::new(
            &self.site,
            &run.request,
            run.parallel_environment.as_deref(),
        );
        let removed = Queue::default();
        let (queue, names) = (
            self.site.queues.get(&grant.queue).unwrap_or(&removed),
            host.names(),
        );
        let environment = run
            .parallel_environment
            .as_ref()
            .and_then(|name| self.site.environments.get(name));
        let position = job.spec.task_range().position(run.task);
        let losses = job
            .progress
            .marks()
            .and_then(|marks| marks.losses.get(&position));
        Some(Assignment {
            run: run.clone(),
            spec: JobSpec {
                request: run.request.clone(),
                ..job.spec.clone()
            },
            grant: index,
            reserved_memory: need.memory(grant.slots).unsigned_abs(),
            limits: self.limits(&need, host, grant),
            shell: names.pick(&queue.shell).clone(),
            hooks: [
                self.site.hooks.clone(),
                Hooks {
                    before: names.pick(&queue.prolog).clone(),
                    after: names.pick(&queue.epilog).clone(),
                },
                environment
                    .map(|environment| environment.hooks.clone())
                    .unwrap_or_default(),
            ],
            notice: *names.pick(&queue.notice),
            niceness: *names.pick(&queue.niceness),
            scratch: names.pick(&queue.scratch).clone(),
            mailer: self.site.mailer.clone(),
            restart_reason: losses.map(|losses| losses.last_reason.clone()),
        })
    }

    fn limits(&self, need: &Need, host: &Host, grant: &Grant) -> Vec<(Limit, Firmness, u64)> {
        let limits = (0..)
            .zip(&self.site.resources)
            .filter_map(|(index, resource)| {
                let Meaning::Limit(limit, firmness) = resource.meaning else {
                    return None;
                };
                let amount = host
                    .instance(&grant.queue)?
                    .limit(need, index)?
                    .unsigned_abs();
                let per_slot = matches!(limit, Limit::Memory | Limit::CpuTime)
                    && resource.consumption != Consumption::PerJob;
                Some((
                    limit,
                    firmness,
                    amount.saturating_mul(if per_slot { grant.slots.into() } else { 1 }),
                ))
            });
        limits.collect()
    }
}
