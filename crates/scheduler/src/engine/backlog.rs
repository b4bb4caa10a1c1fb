//! The jobs that could start, grouped by request, in the order of their turns.
//!
//! Higher priority goes first. Within a priority, the user who holds the fewest slots goes first,
//! then the one who has used least of late. A user's own jobs go in order of arrival.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::placement::{Account, Debit, Floor, Host, Need, Stoppage};
use crate::{JobId, NodeId, Request, Site, Time};

/// Past use counts half as much after this many seconds.
const HALF_LIFE: f64 = 6.0 * 3600.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ClassId(u64);

/// The jobs that have one request.
#[derive(Debug)]
pub(super) struct Class {
    pub request: Arc<Request>,
    pub needs: Vec<Need>,
    members: usize,
    /// Those with a task that could start.
    pub ready: BTreeSet<JobId>,
    /// It fitted nowhere, so only a node that has gained room since is worth a try.
    pub asleep: bool,
    pub quota_blocked: bool,
    /// When a later job first started while this class's first could not.
    pub overtaken: Option<Time>,
    /// Whether it fits an idle cluster at its largest, if that has been worked out.
    pub could_run: Option<bool>,
}

/// A class's place in its owner's line.
pub(super) type Place = (Reverse<i32>, JobId, ClassId);

/// Lower goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Turn {
    priority: Reverse<i32>,
    slots: u64,
    recent_use: u64,
    pub job: JobId,
    pub class: ClassId,
    pub user: u32,
}

impl Turn {
    pub fn place(&self) -> Place {
        (self.priority, self.job, self.class)
    }
}

#[derive(Debug, Default)]
struct Line {
    places: BTreeSet<Place>,
    slots: u64,
    /// Slot-seconds, as they counted at `used_at`.
    used: f64,
    used_at: Time,
}

impl Line {
    fn recent_use(&self, now: Time) -> f64 {
        self.used * 0.5_f64.powf(now.since(self.used_at).as_secs_f64() / HALF_LIFE)
    }
}

#[derive(Debug, Default)]
pub(super) struct Backlog {
    by_request: FxHashMap<Arc<Request>, ClassId>,
    classes: FxHashMap<ClassId, Class>,
    last_class: u64,
    lines: BTreeMap<u32, Line>,
    /// The sleeping classes that each shared account would wake.
    waiters: FxHashMap<Account, FxHashSet<ClassId>>,
    /// Classes that quotas keep off every host. They are out of line until one of those frees.
    stopped: FxHashMap<ClassId, Stoppage>,
    /// Nodes that have gained room since the last pass.
    pub roomier: Vec<NodeId>,
    /// Whether anything has happened since the last pass that could let a task start.
    pub stirred: bool,
}

impl Backlog {
    pub fn class(&self, id: ClassId) -> &Class {
        &self.classes[&id]
    }

    pub fn class_mut(&mut self, id: ClassId) -> &mut Class {
        self.classes
            .get_mut(&id)
            .expect("a class lives as long as its jobs")
    }

    pub fn class_of(&self, request: &Request) -> Option<&Class> {
        self.by_request.get(request).map(|id| self.class(*id))
    }

    /// Adds a job to the class of its request, which it then shares.
    pub fn join(&mut self, site: &Site, request: &mut Arc<Request>) -> ClassId {
        let id = *self.by_request.entry(request.clone()).or_insert_with(|| {
            self.last_class += 1;
            ClassId(self.last_class)
        });
        let class = self.classes.entry(id).or_insert_with(|| Class {
            request: request.clone(),
            needs: Need::all(site, request),
            members: 0,
            ready: BTreeSet::new(),
            asleep: false,
            quota_blocked: false,
            overtaken: None,
            could_run: None,
        });
        class.members += 1;
        *request = class.request.clone();
        id
    }

    pub fn leave(&mut self, id: ClassId, job: JobId) {
        self.set_ready(id, job, false);
        let class = self.class_mut(id);
        class.members -= 1;
        if class.members == 0
            && let Some(class) = self.classes.remove(&id)
        {
            self.by_request.remove(&class.request);
        }
    }

    pub fn set_ready(&mut self, id: ClassId, job: JobId, ready: bool) {
        if self.class(id).ready.contains(&job) == ready {
            return;
        }
        self.stirred = true;
        let was_in_line = self.leave_line(id);
        let class = self.class_mut(id);
        let was_empty = class.ready.is_empty();
        if ready {
            class.ready.insert(job);
        } else {
            class.ready.remove(&job);
        }
        if class.ready.is_empty() {
            // With no job in line it does not hear of nodes that gain room.
            (class.asleep, class.quota_blocked, class.overtaken) = (false, false, None);
            self.stopped.remove(&id);
        } else if was_in_line || was_empty {
            self.enter_line(id);
        }
    }

    /// A class's owner, and its place if it has a job that could start.
    fn place(&self, id: ClassId) -> Option<(u32, Place)> {
        let class = self.classes.get(&id)?;
        Some((
            class.request.owner.uid,
            (Reverse(class.request.priority), *class.ready.first()?, id),
        ))
    }

    fn enter_line(&mut self, id: ClassId) {
        if let Some((user, place)) = self.place(id) {
            self.lines.entry(user).or_default().places.insert(place);
        }
    }

    fn leave_line(&mut self, id: ClassId) -> bool {
        self.place(id)
            .is_some_and(|(user, place)| self.lines.entry(user).or_default().places.remove(&place))
    }

    /// Takes a class out of line, so that it costs nothing until one of its quotas frees.
    pub fn stop(&mut self, id: ClassId, stoppage: Stoppage) {
        self.leave_line(id);
        self.wait_for(id, &stoppage.accounts());
        self.class_mut(id).quota_blocked = true;
        self.stopped.insert(id, stoppage);
    }

    /// A class that was woken often finds that an earlier one has taken what was freed.
    pub fn is_still_stopped(&mut self, id: ClassId, floor: &Floor) -> bool {
        let stoppage = self
            .stopped
            .remove(&id)
            .filter(|stoppage| stoppage.holds(floor));
        stoppage.map(|stoppage| self.stop(id, stoppage)).is_some()
    }

    fn wake(&mut self, id: ClassId) {
        if let Some(class) = self.classes.get_mut(&id) {
            (class.asleep, class.quota_blocked) = (false, false);
            self.enter_line(id);
        }
    }

    /// A host that starts to take work may lie outside the quotas that stop a class.
    pub fn opened(&mut self, host: &Host, site: &Site, floor: &Floor) {
        self.gained_room(host.id);
        for (id, mut stoppage) in std::mem::take(&mut self.stopped) {
            if stoppage.extend_to(host, site, floor, &self.class(id).needs) {
                self.wait_for(id, &stoppage.accounts());
                self.stopped.insert(id, stoppage);
            } else {
                self.wake(id);
            }
        }
    }

    /// The turn of each user's first class.
    pub fn first_turns(&self, now: Time) -> impl Iterator<Item = Turn> {
        self.lines
            .keys()
            .filter_map(move |user| self.next_turn(*user, None, now))
    }

    /// The turn of the user's first class that comes after `passed`.
    pub fn next_turn(&self, user: u32, passed: Option<Place>, now: Time) -> Option<Turn> {
        let line = self.lines.get(&user)?;
        let rest = (
            passed.map_or(Bound::Unbounded, Bound::Excluded),
            Bound::Unbounded,
        );
        let &(priority, job, class) = line.places.range(rest).next()?;
        Some(Turn {
            priority,
            slots: line.slots,
            recent_use: line.recent_use(now) as u64,
            job,
            class,
            user,
        })
    }

    /// Every class with a job that could start, by priority and then by arrival.
    pub fn in_order(&self) -> Vec<ClassId> {
        let mut places: Vec<Place> = self
            .classes
            .keys()
            .filter_map(|id| Some(self.place(*id)?.1))
            .collect();
        places.sort_unstable();
        places.into_iter().map(|(_, _, class)| class).collect()
    }

    pub fn count_start(&mut self, user: u32, slots: u32) {
        self.lines.entry(user).or_default().slots += u64::from(slots);
    }

    pub fn count_end(&mut self, user: u32, slots: u32, started: Time, now: Time) {
        let line = self.lines.entry(user).or_default();
        line.slots -= u64::from(slots);
        line.used = line.recent_use(now) + f64::from(slots) * now.since(started).as_secs_f64();
        line.used_at = now;
    }

    pub fn wait_for(&mut self, id: ClassId, accounts: &[Account]) {
        for account in accounts {
            self.waiters.entry(*account).or_default().insert(id);
        }
    }

    pub fn gained_room(&mut self, node: NodeId) {
        self.roomier.push(node);
        self.stirred = true;
    }

    /// Wakes the classes that wait for what a task has given back.
    pub fn freed(&mut self, debits: &[Debit]) {
        self.stirred = true;
        for debit in debits {
            self.waiters
                .remove(&debit.account)
                .into_iter()
                .flatten()
                .for_each(|id| self.wake(id));
        }
    }

    /// Forgets which classes could run, because the nodes that there can be have changed.
    pub fn doubt_all(&mut self) {
        self.classes
            .values_mut()
            .for_each(|class| class.could_run = None);
    }

    pub fn compile_again(&mut self, site: &Site) {
        for class in self.classes.values_mut() {
            class.needs = Need::all(site, &class.request);
            (class.asleep, class.quota_blocked, class.could_run) = (false, false, None);
        }
        std::mem::take(&mut self.stopped)
            .into_keys()
            .for_each(|id| self.enter_line(id));
        self.waiters.clear();
        self.stirred = true;
    }

    pub fn requests(&self) -> impl Iterator<Item = &Request> {
        self.classes.values().map(|class| &*class.request)
    }
}
