//! What if there were more nodes? Answered by placing the waiting tasks on a copy of the floor.
//!
//! Held jobs, and those that wait for other jobs, a cap, a quota or a licence, make no demand,
//! because a new node would not let them start.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Scheduler;
use crate::placement::{Floor, Host, Need, Placement, Search, Size};
use crate::{Allocation, Node, NodeId, Phase, Time};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Demand {
    /// By pool.
    pub pools: Vec<PoolDemand>,
    /// Nodes that waiting tasks would use, as soon as the rest of what they need has booted.
    pub claimed: BTreeSet<NodeId>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PoolDemand {
    /// New nodes, never more than the pool's `max` allows.
    pub nodes: u32,
    /// The waiting tasks that would start on them.
    pub tasks: u64,
}

/// A floor to which nodes can be added on paper.
pub(super) struct WhatIf<'a> {
    scheduler: &'a Scheduler,
    pub floor: Floor,
    /// Each pool and how many more nodes it may have, in the order that they are tried.
    headroom: Vec<(usize, u32)>,
    /// The pool of each imagined node that is in use. Their ids follow the last real one.
    imagined: Vec<usize>,
    names: Vec<String>,
    fresh: bool,
    now: Time,
}

impl<'a> WhatIf<'a> {
    /// The cluster as it will be once its booting nodes have joined.
    fn soon(scheduler: &'a Scheduler, now: Time) -> Self {
        let mut floor = scheduler.floor.clone();
        floor.clear_reservations();
        for member in scheduler
            .nodes
            .values()
            .filter(|member| member.node.phase <= Phase::Booting)
        {
            floor.open(member.host.clone(), false);
        }
        Self::new(scheduler, floor, false, now)
    }

    /// The cluster with nothing running, no queue disabled, and no pool paused.
    pub fn at_best(scheduler: &'a Scheduler, now: Time) -> Self {
        let mut floor = Floor::default();
        for member in scheduler
            .nodes
            .values()
            .filter(|member| member.node.phase <= Phase::Ready)
        {
            let enabled = || {
                Host::new(
                    &scheduler.site,
                    &Node {
                        disabled: BTreeSet::new(),
                        ..member.node.clone()
                    },
                )
            };
            let host = if member.node.disabled.is_empty() {
                member.host.clone()
            } else {
                Arc::new(enabled())
            };
            floor.open(host, false);
        }
        Self::new(scheduler, floor, true, now)
    }

    fn new(scheduler: &'a Scheduler, floor: Floor, fresh: bool, now: Time) -> Self {
        let pools = &scheduler.cluster.pools;
        let mut headroom: Vec<(usize, u32)> = Vec::new();
        for (index, pool) in pools
            .iter()
            .enumerate()
            .filter(|(_, pool)| fresh || pool.pause.is_none())
        {
            // Nodes on their way out still count against the bill, but not for ever.
            let counted = scheduler
                .nodes_in(pool)
                .filter(|node| !fresh || node.phase <= Phase::Ready)
                .count();
            let most = if scheduler.elastic {
                pool.max
            } else {
                pool.min
            };
            headroom.push((
                index,
                most.saturating_sub(counted.try_into().unwrap_or(u32::MAX)),
            ));
        }
        if pools.iter().all(|pool| pool.configured.price.is_some()) {
            let price = |index: usize| pools[index].configured.price.unwrap_or_default();
            headroom.sort_by(|(a, _), (b, _)| price(*a).total_cmp(&price(*b)));
        }
        Self {
            scheduler,
            floor,
            headroom,
            imagined: Vec::new(),
            names: Vec::new(),
            fresh,
            now,
        }
    }

    fn is_exhausted(&self) -> bool {
        self.floor.is_full() && self.headroom.iter().all(|(_, room)| *room == 0)
    }

    fn id_of(&self, index: usize) -> NodeId {
        NodeId(self.scheduler.last.node.0 + 1 + index as u32)
    }

    fn pool_of(&self, node: NodeId) -> Option<usize> {
        let index = node.0.checked_sub(self.id_of(0).0)?;
        self.imagined.get(index as usize).copied()
    }

    fn imagine(&mut self, pool: usize) {
        let index = self.imagined.len();
        if index == self.names.len() {
            self.names = self.scheduler.free_names().take(2 * index + 8).collect();
        }
        let mut node = Node {
            id: self.id_of(index),
            ..self.scheduler.planned_node(pool, self.names[index].clone())
        };
        if self.fresh {
            node.disabled.clear();
        }
        self.floor
            .open(Arc::new(Host::new(&self.scheduler.site, &node)), true);
        self.imagined.push(pool);
    }

    fn forget_after(&mut self, kept: usize) {
        while self.imagined.len() > kept {
            self.imagined.pop();
            self.floor.close(self.id_of(self.imagined.len()));
        }
    }

    /// Adds all the nodes that could be of any use to one task of these needs.
    pub fn imagine_all(&mut self, needs: &[Need]) {
        for (pool, room) in self.headroom.clone() {
            (0..room.min(most_hosts(needs))).for_each(|_| self.imagine(pool));
        }
    }

    pub fn search(&self, needs: &[Need], size: Size) -> Option<Placement> {
        let found = Search::new(&self.scheduler.site, &self.floor, self.now).any(needs, size, None);
        found.map(|(_, placement)| placement)
    }

    /// Finds room for one task, with all the new nodes that it takes or with none.
    pub fn fit(&mut self, needs: &[Need]) -> Option<Placement> {
        if let Some(placement) = self.search(needs, Size::Least) {
            return Some(placement);
        }
        let kept = self.imagined.len();
        let pools = self
            .headroom
            .clone()
            .into_iter()
            .filter(|(_, room)| *room > 0);
        let placement = pools
            .into_iter()
            .find_map(|(pool, room)| self.grow(pool, room, needs));
        // Some of the nodes that were tried go unused, so it is placed again on the others alone.
        let used = placement
            .iter()
            .flat_map(Placement::nodes)
            .filter(|node| *node >= self.id_of(kept));
        let pools: Vec<usize> = used.filter_map(|node| self.pool_of(node)).collect();
        self.forget_after(kept);
        pools.iter().for_each(|pool| self.imagine(*pool));
        let Some(placement) = placement.and_then(|_| self.search(needs, Size::Least)) else {
            self.forget_after(kept);
            return None;
        };
        for (pool, room) in &mut self.headroom {
            *room -= pools.iter().filter(|used| *used == pool).count() as u32;
        }
        Some(placement)
    }

    /// Adds the fewest nodes of a pool with which a task fits. If none are enough they all stay,
    /// since the next pool may make up the rest.
    fn grow(&mut self, pool: usize, room: u32, needs: &[Need]) -> Option<Placement> {
        let base = self.imagined.len();
        let mut attempt = |count: u32| {
            let total = base + count as usize;
            self.forget_after(total);
            (self.imagined.len()..total).for_each(|_| self.imagine(pool));
            self.search(needs, Size::Least)
        };
        let (mut too_few, mut enough) = (0, room.min(most_hosts(needs)));
        let mut placement = attempt(enough)?;
        while enough - too_few > 1 {
            let middle = too_few.midpoint(enough);
            match attempt(middle) {
                Some(found) => (enough, placement) = (middle, found),
                None => too_few = middle,
            }
        }
        (self.imagined.len()..base + enough as usize).for_each(|_| self.imagine(pool));
        Some(placement)
    }

    fn count(&self, placement: &Placement, demand: &mut Demand) {
        demand.claimed.extend(
            placement
                .nodes()
                .filter(|node| self.pool_of(*node).is_none()),
        );
        if let Some(pool) = placement.nodes().find_map(|node| self.pool_of(node)) {
            demand.pools[pool].tasks += 1;
        }
    }
}

fn most_hosts(needs: &[Need]) -> u32 {
    let hosts = |need: &Need| {
        if need.allocation() == Allocation::OneHost {
            1
        } else {
            need.request.min_slots()
        }
    };
    needs.iter().map(hosts).max().unwrap_or(0)
}

impl Scheduler {
    /// The nodes that would let waiting tasks start. A range of slots asks for its minimum.
    pub fn demand(&self, now: Time) -> Demand {
        let mut demand = Demand {
            pools: vec![PoolDemand::default(); self.cluster.pools.len()],
            ..Demand::default()
        };
        let classes = self.backlog.in_order();
        if classes.is_empty() || self.cluster.paused {
            return demand;
        }
        let mut what_if = WhatIf::soon(self, now);
        let mut at_head = true;
        for class in classes.into_iter().map(|id| self.backlog.class(id)) {
            if what_if.is_exhausted() {
                break;
            }
            let tasks = class
                .ready
                .iter()
                .flat_map(|job| 0..self.jobs[job].startable());
            let placed = tasks.map_while(|_| {
                let placement = what_if.fit(&class.needs)?;
                what_if.floor.debit(&placement.debits, Time::NEVER);
                what_if.count(&placement, &mut demand);
                Some(())
            });
            let losing_out =
                placed.count() == 0 && class.overtaken.is_some() && class.could_run != Some(false);
            if losing_out && class.may_reserve(at_head, now) {
                self.make_room_to_reserve(&class.needs, &mut what_if, &mut demand);
                at_head &= class.request.reserve;
            }
        }
        what_if
            .imagined
            .iter()
            .for_each(|pool| demand.pools[*pool].nodes += 1);
        demand
    }

    /// A job that needs both busy nodes and new ones cannot reserve until the new ones exist.
    /// Without them, smaller jobs would overtake it for ever.
    fn make_room_to_reserve(&self, needs: &[Need], what_if: &mut WhatIf, demand: &mut Demand) {
        let busy = what_if.floor.clone();
        let freed = self.runs.values().flat_map(|running| &running.debits);
        what_if
            .floor
            .credit(freed.filter(|debit| !debit.account.is_shared()));
        let kept = what_if.imagined.len();
        let placement = what_if.fit(needs);
        let new: Vec<usize> = what_if.imagined.split_off(kept);
        what_if.floor = busy;
        new.into_iter().for_each(|pool| what_if.imagine(pool));
        if let Some(placement) = placement {
            what_if.floor.debit(&placement.debits, Time::NEVER);
            what_if.count(&placement, demand);
        }
    }
}
