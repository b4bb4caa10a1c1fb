//! Sets the machine up for tasks.

use std::ffi::OsString;

use anyhow::Context;
use nix::sys::resource::{Resource, getrlimit};
use protocol::invocation::Environment;

use crate::cgroup::{self, Bounds, Cgroup};
use crate::processes::number_in;
use crate::shepherd::message::Premises;
use crate::state::State;
use crate::{Settings, machine};

/// The variables that tasks take from the agent unless they bring their own.
const INHERITED: [&str; 2] = ["LANG", "TZ"];

/// The tasks together weigh as much as one service, so that none of them can starve the daemons.
const NODE_WEIGHT: u32 = 100;

pub fn prepare(settings: &Settings, state: &State) -> anyhow::Result<Premises> {
    let shape = machine::shape(settings);
    let label = state.label();
    let (memory, processes) = (shape.memory.min(machine::memory()), process_budget());
    let bounds = Bounds {
        memory: Some(memory),
        weight: NODE_WEIGHT,
        processes,
    };
    let cgroup = Cgroup::for_node(&label);
    if let Some(Err(error)) = cgroup.as_ref().map(|cgroup| cgroup.bound(bounds)) {
        tracing::warn!("cannot bound what the node's tasks use together: {error}");
    }

    let known = state.footprint();
    let mut footprint = known.clone().unwrap_or_default();
    footprint.label.clone_from(&label);
    footprint.cgroup.clone_from(&cgroup);
    footprint.scratch.insert(settings.scratch.clone());
    if known.as_ref() != Some(&footprint) {
        let saved = state.save_footprint(&footprint);
        saved.with_context(|| format!("cannot write in {}", settings.state.display()))?;
    }

    let mut defaults = own_variables(&INHERITED);
    if settings.shares_machine && machine::is_offline() {
        // Open MPI shuns loopback unless told, and would find no way from rank to rank.
        defaults.insert("OMPI_MCA_btl_tcp_if_include".into(), "lo".into());
    }
    let mut fixed = own_variables(&settings.passed_variables);
    let socket = settings.socket.clone();
    fixed.insert(protocol::socket::VARIABLE.into(), socket.into());
    Ok(Premises {
        cluster: settings.cluster.clone(),
        shape,
        shares_machine: settings.shares_machine,
        label,
        root: settings.sge_root.clone(),
        commands: settings.commands.clone(),
        scratch: settings.scratch.clone(),
        cgroup,
        memory,
        processes,
        lease: settings.lease,
        defaults,
        fixed,
    })
}

fn own_variables(names: &[impl AsRef<str>]) -> Environment {
    let names = names.iter().map(|name| OsString::from(name.as_ref()));
    let values = names.filter_map(|name| Some((name.clone(), std::env::var_os(name)?)));
    values.collect()
}

/// Three quarters of the processes that there can be, which leaves the rest to the system.
fn process_budget() -> u64 {
    let limits = [
        number_in("/proc/sys/kernel/pid_max"),
        number_in("/proc/sys/kernel/threads-max"),
        getrlimit(Resource::RLIMIT_NPROC).ok().map(|(soft, _)| soft),
        cgroup::inherited_process_limit(),
    ];
    limits.into_iter().flatten().fold(1 << 22, u64::min) * 3 / 4
}
