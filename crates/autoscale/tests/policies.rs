//! The policies, on snapshots written out by hand.

use std::time::Duration;

use clusterctl_autoscale::{Plan, Policy, Snapshot, Step};
use scheduler::{Demand, Node, NodeId, NodeRow, Pause, Phase, Pool, PoolDemand, PoolState, Time};

const IDLE: Policy = Policy::Idle {
    timeout: Duration::from_secs(60),
};

fn at(seconds: u64) -> Time {
    Time(seconds * 1000)
}

fn busy(id: u32) -> NodeRow {
    NodeRow {
        node: Node {
            id: NodeId(id),
            pool: Some("compute".into()),
            phase: Phase::Ready,
            ..Node::default()
        },
        ..NodeRow::default()
    }
}

fn idle(id: u32, since: u64) -> NodeRow {
    NodeRow {
        idle_since: Some(at(since)),
        ..busy(id)
    }
}

fn with(mut row: NodeRow, change: impl FnOnce(&mut Node)) -> NodeRow {
    change(&mut row.node);
    row
}

/// At 1000 s.
fn snapshot(min: u32, max: u32, nodes: Vec<NodeRow>, wanted: u32) -> Snapshot {
    let configured = Pool {
        name: "compute".into(),
        ..Pool::default()
    };
    let demand = Demand {
        pools: vec![PoolDemand {
            nodes: wanted,
            tasks: 40,
        }],
        ..Demand::default()
    };
    let pools = vec![PoolState {
        configured,
        min,
        max,
        ..PoolState::default()
    }];
    Snapshot {
        now: at(1000),
        paused: false,
        pools,
        nodes,
        demand,
    }
}

fn launched(plan: &Plan) -> u32 {
    let counts = plan.steps.iter().map(|step| {
        if let Step::Launch { count, .. } = step {
            *count
        } else {
            0
        }
    });
    counts.sum()
}

fn removed(plan: &Plan) -> Vec<u32> {
    let nodes = plan.steps.iter().flat_map(|step| match step {
        Step::Drain { nodes, .. } => nodes.clone(),
        Step::Retire { node, .. } => vec![*node],
        Step::Launch { .. } => vec![],
    });
    nodes.map(|node| node.0).collect()
}

#[test]
fn idle_launches_all_that_is_needed_at_once_and_static_only_the_min() {
    let snapshot = snapshot(2, 8, vec![busy(1)], 7);
    assert_eq!(launched(&IDLE.decide(&snapshot)), 7);
    assert_eq!(launched(&Policy::Static.decide(&snapshot)), 1);
}

#[test]
fn nothing_is_launched_for_a_paused_pool_or_cluster() {
    let mut stopping = snapshot(2, 8, vec![], 0);
    let mut failing = stopping.clone();
    stopping.paused = true;
    failing.pools[0].pause = Some(Pause {
        reason: "no capacity".into(),
        until: Time::NEVER,
    });
    assert_eq!(
        [stopping, failing].map(|snapshot| launched(&IDLE.decide(&snapshot))),
        [0, 0]
    );
}

#[test]
fn a_replacement_never_takes_a_pool_past_its_max() {
    let leaving = with(busy(2), |node| node.phase = Phase::Leaving);
    assert_eq!(
        launched(&IDLE.decide(&snapshot(2, 2, vec![busy(1), leaving], 0))),
        0
    );
}

#[test]
fn nodes_go_once_they_have_idled_long_enough_and_the_plan_says_when_the_next_is_due() {
    let plan = IDLE.decide(&snapshot(
        0,
        8,
        vec![busy(1), idle(2, 940), idle(3, 990)],
        0,
    ));
    assert_eq!((removed(&plan), plan.review), (vec![2], at(1050)));
}

#[test]
fn the_min_stays_and_so_do_pinned_and_claimed_nodes() {
    let pinned = with(idle(5, 0), |node| node.pinned = true);
    let mut snapshot = snapshot(
        2,
        8,
        vec![idle(1, 0), idle(2, 0), idle(3, 0), idle(4, 0), pinned],
        0,
    );
    snapshot.demand.claimed.insert(NodeId(4));
    assert_eq!(removed(&IDLE.decide(&snapshot)), [2, 3]);
    assert_eq!(removed(&Policy::Static.decide(&snapshot)), []);
}

#[test]
fn silent_nodes_are_ended_a_tenth_at_a_time_and_never_the_master() {
    let silent = |id, since| NodeRow {
        silent_since: Some(at(since)),
        ..busy(id)
    };
    let master = with(silent(1, 0), |node| node.pool = None);
    let nodes = [master, silent(2, 900)]
        .into_iter()
        .chain((3..=21).map(|id| silent(id, 0)));
    let mut snapshot = snapshot(0, 20, nodes.collect(), 0);
    let plan = IDLE.decide(&snapshot);
    assert_eq!((removed(&plan), plan.review), (vec![3, 4], at(1200)));
    snapshot.nodes[2].node.phase = Phase::Leaving;
    assert_eq!(removed(&IDLE.decide(&snapshot)), [4]);
}
