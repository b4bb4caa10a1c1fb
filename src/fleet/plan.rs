//! Compares the master's node table with the provider's listing, and says what to do. No I/O.

use std::collections::{BTreeMap, HashMap, HashSet};

use cloud::{Instance, Role, State};
use scheduler::{Node, NodeId, Phase};

/// The most instances that AWS advises asking for in one call.
const BATCH: usize = 100;

pub struct Observed<'a> {
    pub nodes: &'a [Node],
    /// The latest listing, which may be older than `nodes`.
    pub instances: &'a [Instance],
    /// The instances that have been absent from listings for longer than listings lag.
    pub missing: &'a HashSet<String>,
    /// The launches on disk, by token, with the nodes that each is for.
    pub launches: &'a BTreeMap<String, Vec<NodeId>>,
    pub busy: &'a HashSet<Work>,
}

/// Something slow that is under way, and so is not planned again.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Work {
    Launch(String),
    Node(NodeId),
    Ending(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Save a new launch to disk. The next plan carries it out.
    Record {
        pool: String,
        nodes: Vec<NodeId>,
    },
    Launch {
        token: String,
    },
    /// Drop a launch that no node needs any more, with its keys.
    Forget {
        token: String,
    },
    SetUp(NodeId),
    /// Start the agent of a node that went down with its files intact.
    Revive(NodeId),
    /// Give up the work on a node that is leaving or gone.
    Cancel(NodeId),
    /// An instance with no node is a stray.
    Terminate {
        instance: String,
        node: Option<NodeId>,
    },
    Gone {
        node: NodeId,
        reason: String,
    },
}

pub fn plan(observed: &Observed) -> Vec<Action> {
    let listed = observed.instances.iter();
    let listed: HashMap<_, _> = listed.map(|each| (each.id.as_str(), each)).collect();
    let open = open_launches(observed);
    let mut actions = plan_launches(observed);
    for node in observed.nodes.iter().filter(|node| node.pool.is_some()) {
        actions.extend(plan_node(node, observed, &listed));
    }
    let staying = observed
        .nodes
        .iter()
        .filter(|node| node.phase != Phase::Leaving);
    let staying: HashSet<_> = staying.map(|node| node.id).collect();
    actions.extend(observed.busy.iter().filter_map(|work| match work {
        Work::Node(id) if !staying.contains(id) => Some(Action::Cancel(*id)),
        _ => None,
    }));
    let known: HashSet<_> = observed.nodes.iter().flat_map(instance_of).collect();
    let strays = observed.instances.iter().filter(|instance| {
        instance.role != Role::Master
            && !instance.state.is_ending()
            && !known.contains(instance.id.as_str())
            && !open.contains(instance.token.as_str())
    });
    actions.extend(strays.flat_map(|stray| terminate(&stray.id, None, observed)));
    actions
}

pub fn instance_of(node: &Node) -> Option<&str> {
    Some(&node.machine.as_ref()?.instance_id)
}

fn in_phase(observed: &Observed, phase: Phase) -> HashSet<NodeId> {
    let nodes = observed.nodes.iter().filter(|node| node.phase == phase);
    nodes.map(|node| node.id).collect()
}

/// The launches whose instances may not all be in the table yet.
fn open_launches<'a>(observed: &Observed<'a>) -> HashSet<&'a str> {
    let requested = in_phase(observed, Phase::Requested);
    let open = observed.launches.iter().filter(|&(token, nodes)| {
        observed.busy.contains(&Work::Launch(token.clone()))
            || nodes.iter().any(|node| requested.contains(node))
    });
    open.map(|(token, _)| token.as_str()).collect()
}

fn plan_launches(observed: &Observed) -> Vec<Action> {
    let (open, booting) = (open_launches(observed), in_phase(observed, Phase::Booting));
    let mut actions = Vec::new();
    for (token, nodes) in observed.launches {
        let token = token.clone();
        if !open.contains(token.as_str()) && !nodes.iter().any(|node| booting.contains(node)) {
            actions.push(Action::Forget { token });
        } else if open.contains(token.as_str())
            && !observed.busy.contains(&Work::Launch(token.clone()))
        {
            actions.push(Action::Launch { token });
        }
    }
    // Workers wait for the master's own set-up, whose plugins they may rely on.
    if !observed
        .nodes
        .iter()
        .any(|node| node.pool.is_none() && node.set_up)
    {
        return actions;
    }
    let recorded: HashSet<_> = observed.launches.values().flatten().collect();
    let mut wanted: BTreeMap<&String, Vec<NodeId>> = BTreeMap::new();
    for node in observed.nodes {
        if let Some(pool) = &node.pool
            && node.phase == Phase::Requested
            && !recorded.contains(&node.id)
        {
            wanted.entry(pool).or_default().push(node.id);
        }
    }
    for (pool, nodes) in wanted {
        actions.extend(nodes.chunks(BATCH).map(|batch| Action::Record {
            pool: pool.clone(),
            nodes: batch.into(),
        }));
    }
    actions
}

fn plan_node(
    node: &Node,
    observed: &Observed,
    listed: &HashMap<&str, &Instance>,
) -> Option<Action> {
    let busy = observed.busy.contains(&Work::Node(node.id));
    let leaving = node.phase == Phase::Leaving;
    if leaving && busy {
        // It is cancelled first, or it could start an agent on what has just been ended.
        return None;
    }
    let Some(id) = instance_of(node) else {
        // While its launch is in flight, the node may yet get an instance.
        let launching = observed.launches.iter().any(|(token, nodes)| {
            nodes.contains(&node.id) && observed.busy.contains(&Work::Launch(token.clone()))
        });
        return (leaving && !launching).then(|| Action::Gone {
            node: node.id,
            reason: "it was never launched".into(),
        });
    };
    let instance = listed.get(id);
    let state = instance.map(|instance| instance.state);
    if state == Some(State::Terminated) || observed.missing.contains(id) {
        let reason = match instance.and_then(|instance| instance.reason.as_ref()) {
            Some(why) => format!("its instance {id} was terminated: {why}"),
            None => format!("its instance {id} is gone"),
        };
        return Some(Action::Gone {
            node: node.id,
            reason,
        });
    }
    match (node.phase, state) {
        (_, Some(State::Terminating)) => None,
        (Phase::Leaving, _) | (_, Some(State::Stopped)) => terminate(id, Some(node.id), observed),
        _ if busy => None,
        (Phase::Booting, _) => Some(Action::SetUp(node.id)),
        (_, Some(State::Interrupted)) => Some(Action::Revive(node.id)),
        _ => None,
    }
}

fn terminate(instance: &str, node: Option<NodeId>, observed: &Observed) -> Option<Action> {
    let instance = instance.to_owned();
    let under_way = observed.busy.contains(&Work::Ending(instance.clone()));
    (!under_way).then_some(Action::Terminate { instance, node })
}

#[cfg(test)]
#[path = "plan_tests.rs"]
mod tests;
