//! What holds one task to its share: a cgroup where there is one, and else close watching.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;

use nix::sys::resource::{Resource, getrlimit};
use nix::unistd::Pid;
use scheduler::{Assignment, Cause, Firmness, Limit};

use super::message::Premises;
use crate::cgroup::{Bounds, Cgroup, Gauges};
use crate::processes::{self, Sample};

/// Memory that an earlier task left charged, as in `/dev/shm`, must not count against the next.
const MOST_LEFT_BEHIND: u64 = 8 << 20;

/// A cgroup costs more to make than a short task does to run, so like tasks use one in turn.
pub struct Pen {
    pub bounds: Bounds,
    pub doors: Vec<File>,
    /// See [`Cgroup::arm`].
    pub alarm: Option<OwnedFd>,
    cgroup: Option<Cgroup>,
    gauges: Option<Gauges>,
    node_memory: u64,
    node_processes: u64,
}

impl Pen {
    pub fn bounds(assignment: &Assignment, node: &Premises) -> Bounds {
        let slots = assignment.run.grants[assignment.grant].slots;
        let share = node.processes * u64::from(slots) / u64::from(node.shape.slots.max(1));
        // Even the widest task leaves some for its neighbours.
        let (least, most) = (4096.min(node.processes / 4), node.processes * 3 / 4);
        Bounds {
            memory: limit(assignment, Limit::Memory, Firmness::Hard),
            weight: slots,
            processes: share.clamp(least, most),
        }
    }

    pub fn new(bounds: Bounds, node: &Premises, name: &str) -> io::Result<Self> {
        let mut pen = Self::open(bounds, node);
        if let Some(cgroup) = node.cgroup.as_ref().map(|node| node.child(name)) {
            cgroup.destroy();
            cgroup.create()?;
            cgroup.bound(bounds)?;
            pen.doors = cgroup.doors()?;
            pen.alarm = cgroup.arm()?;
            pen.gauges = Some(cgroup.gauges()?);
            pen.cgroup = Some(cgroup);
        }
        Ok(pen)
    }

    /// With no cgroup.
    pub fn open(bounds: Bounds, node: &Premises) -> Self {
        Self {
            bounds,
            doors: Vec::new(),
            alarm: None,
            cgroup: None,
            gauges: None,
            node_memory: node.memory,
            node_processes: node.processes,
        }
    }

    pub fn is_confined(&self) -> bool {
        self.cgroup.is_some()
    }

    pub fn is_clean(&self) -> bool {
        let clean = |gauges: &Gauges| gauges.memory_charged() < MOST_LEFT_BEHIND;
        self.gauges.as_ref().is_none_or(clean)
    }

    /// What the kernel has done to the task, after which it must not go on as if all were well.
    pub fn incident(&self) -> Option<Cause> {
        let (cgroup, gauges) = self.cgroup.as_ref().zip(self.gauges.as_ref())?;
        if !gauges.killed_for_memory() {
            return gauges
                .refused_a_process()
                .then_some(Cause::TooManyProcesses);
        }
        match self.bounds.memory {
            Some(limit) if cgroup.met_memory_limit(limit) => Some(Cause::Limit(Limit::Memory)),
            _ => Some(Cause::NodeOutOfMemory),
        }
    }

    /// Whether an alarm is about this task, and not about the node.
    pub fn is_at_memory_limit(&self) -> bool {
        let confined = self.gauges.as_ref().zip(self.bounds.memory);
        confined.is_some_and(|(gauges, limit)| gauges.memory_charged() >= limit - limit / 50)
    }

    /// What the task uses, and why that must end it, if it must for other than a limit of its own.
    pub fn sample(&self, members: &[Pid], assignment: &Assignment) -> (Sample, Option<Cause>) {
        let mut sample = processes::sample(members);
        if let Some(cgroup) = &self.cgroup {
            sample.memory = cgroup.memory_held();
        } else {
            let soft = limit(assignment, Limit::Memory, Firmness::Soft);
            let limits = [soft, self.bounds.memory].into_iter().flatten();
            if sample.memory >= limits.fold(self.node_memory, u64::min) {
                sample.memory = processes::exact_memory(members);
            }
        }
        let too_many = sample.threads > self.bounds.processes;
        let too_large = sample.memory > self.node_memory;
        let cause = self.incident();
        let cause = cause.or(too_many.then_some(Cause::TooManyProcesses));
        (
            sample,
            cause.or(too_large.then_some(Cause::NodeOutOfMemory)),
        )
    }

    /// The kernel adds this, in thousandths of all memory, to a process's size when it picks one to
    /// kill. So it picks by how far over its reservation a task is, and a task before any daemon.
    pub fn oom_score(&self, reserved: u64) -> u64 {
        1000 - (reserved.saturating_mul(1000) / self.node_memory.max(1)).min(999)
    }

    /// The limits that the kernel keeps for each process. Address space is never among them.
    pub fn process_limits(&self, assignment: &Assignment) -> Vec<(Resource, u64, u64)> {
        let own = [
            (Limit::Data, Resource::RLIMIT_DATA),
            (Limit::Stack, Resource::RLIMIT_STACK),
            (Limit::CoreFile, Resource::RLIMIT_CORE),
            (Limit::FileSize, Resource::RLIMIT_FSIZE),
        ];
        let own = own.map(|(kind, resource)| {
            let soft = limit(assignment, kind, Firmness::Soft);
            (resource, soft, limit(assignment, kind, Firmness::Hard))
        });
        // It counts all of a user's processes, so it only leaves room for the daemons to go on.
        let counted = self.cgroup.as_ref().is_some_and(Cgroup::counts_processes);
        let most = (!counted).then_some(self.node_processes);
        let all = own
            .into_iter()
            .chain([(Resource::RLIMIT_NPROC, None, most)]);
        all.filter_map(|(resource, soft, hard)| {
            // Fortran programs count on a stack as large as the queue says, which is no limit.
            let lifted = (resource == Resource::RLIMIT_STACK).then_some(libc::RLIM_INFINITY);
            let soft = soft.or(hard).or(lifted)?;
            let ceiling = getrlimit(resource).ok()?.1;
            let hard = hard.unwrap_or(ceiling).min(ceiling);
            Some((resource, soft.min(hard), hard))
        })
        .collect()
    }
}

pub fn limit(assignment: &Assignment, kind: Limit, firmness: Firmness) -> Option<u64> {
    let mut limits = assignment.limits.iter();
    let found = limits.find(|limit| (limit.0, limit.1) == (kind, firmness));
    found.map(|limit| limit.2)
}
