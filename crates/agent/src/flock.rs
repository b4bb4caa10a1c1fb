//! The node's shepherds: which is busy with what, and how they are started, found and retired.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::os::fd::OwnedFd;
use std::process::Stdio;
use std::time::Duration;

use protocol::socket;
use scheduler::RunId;
use tokio::sync::mpsc::{self, UnboundedSender};

use crate::daemon::Event;
use crate::shepherd::message::{Duty, Opening, Premises, ToShepherd, Work};
use crate::state::{self, State};
use crate::{connection, machine, shepherd};

/// How long a shepherd beyond the first stays without work.
const IDLE_LIFE: Duration = Duration::from_secs(60);

struct Member {
    orders: UnboundedSender<ToShepherd>,
    duty: Option<Duty>,
    idle_since: Duration,
    /// How many of its reports the master has not acknowledged.
    owed: usize,
    /// Told with the next order, to spare it a wake-up.
    forgettable: Vec<RunId>,
    /// Runs for which it may have left a temporary folder.
    guests: BTreeSet<RunId>,
}

pub struct Flock {
    state: State,
    premises: Premises,
    arguments: Vec<String>,
    events: UnboundedSender<Event>,
    members: BTreeMap<u32, Member>,
    /// The last to finish is the first to be used, so that the rest can retire.
    idle: Vec<u32>,
    /// Which shepherd holds each report.
    holders: HashMap<RunId, u32>,
}

impl Flock {
    pub fn new(
        state: State,
        premises: Premises,
        arguments: Vec<String>,
        events: UnboundedSender<Event>,
    ) -> Self {
        Self {
            state,
            premises,
            arguments,
            events,
            members: BTreeMap::new(),
            idle: Vec::new(),
            holders: HashMap::new(),
        }
    }

    /// Connects to a shepherd. It gets work only after [`Flock::settle`].
    pub fn adopt(&mut self, number: u32) -> io::Result<()> {
        let opening = Opening::Control(self.premises.clone().into());
        let stream = connection::adopt(shepherd::open(&self.state.socket(number), &opening)?)?;
        let (orders, outgoing) = mpsc::unbounded_channel();
        let events = self.events.clone();
        tokio::spawn(async move {
            let pass_on = |message| _ = events.send(Event::FromShepherd(number, message));
            connection::converse(stream, outgoing, pass_on).await;
            let _ = events.send(Event::ShepherdGone(number));
        });
        let member = Member {
            orders,
            duty: None,
            idle_since: machine::uptime(),
            owed: 0,
            forgettable: Vec::new(),
            guests: BTreeSet::new(),
        };
        self.members.insert(number, member);
        Ok(())
    }

    /// Notes what a shepherd of an earlier agent's is doing.
    pub fn settle(&mut self, number: u32, duty: Option<Duty>, guests: Vec<RunId>) {
        if let Some(member) = self.members.get_mut(&number) {
            member.guests.extend(guests);
            match duty {
                Some(duty) => member.take_on(duty),
                None => self.idle.push(number),
            }
        }
    }

    /// Makes sure that the next task need not wait for a shepherd to start.
    pub fn keep_one_ready(&mut self) -> io::Result<()> {
        if self.idle.is_empty() {
            let number = self.recruit()?;
            self.idle.push(number);
        }
        Ok(())
    }

    pub fn start(&mut self, work: Work) -> io::Result<()> {
        let number = self.idle.pop().map_or_else(|| self.recruit(), Ok)?;
        if let Some(member) = self.members.get_mut(&number) {
            member.take_on(work.duty());
            member.tell(ToShepherd::Start(work.into()));
        }
        Ok(())
    }

    /// Returns what the shepherd was doing.
    pub fn release(&mut self, number: u32, available: bool) -> Option<Duty> {
        let member = self.members.get_mut(&number)?;
        member.idle_since = machine::uptime();
        self.idle.extend(available.then_some(number));
        let duty = member.duty.take()?;
        if duty.step.is_some() && !member.guests.contains(&duty.run) {
            // The run ended while its step was still using the temporary folder.
            member.tell(ToShepherd::Kill(duty.run));
        }
        Some(duty)
    }

    pub fn note_report(&mut self, number: u32, run: RunId) {
        if let Some(member) = self.members.get_mut(&number) {
            member.owed += 1;
            self.holders.insert(run, number);
        }
    }

    pub fn forget(&mut self, run: RunId) {
        let number = self.holders.remove(&run);
        if let Some(member) = number.and_then(|number| self.members.get_mut(&number)) {
            member.owed -= 1;
            member.forgettable.push(run);
        }
    }

    /// Tells every shepherd that has the run's task or one of its steps.
    pub fn tell_run(&mut self, run: RunId, order: fn(RunId) -> ToShepherd) {
        let ends = matches!(order(run), ToShepherd::Kill(_));
        for member in self.members.values_mut() {
            let is_on_it = member.duty.is_some_and(|duty| duty.run == run);
            let was_host = ends && member.guests.remove(&run);
            if is_on_it || was_host {
                member.tell(order(run));
            }
        }
    }

    /// Tells every shepherd whose work is `chosen`.
    pub fn tell_busy(&mut self, chosen: impl Fn(Duty) -> bool, order: fn(Duty) -> ToShepherd) {
        for member in self.members.values_mut() {
            if let Some(duty) = member.duty.filter(|&duty| chosen(duty)) {
                member.tell(order(duty));
            }
        }
    }

    /// Those with a task, a step or a temporary folder here.
    pub fn runs(&self) -> BTreeSet<RunId> {
        let members = self.members.values();
        let runs = members.flat_map(|member| {
            let current = member.duty.map(|duty| duty.run);
            member.guests.iter().copied().chain(current)
        });
        runs.collect()
    }

    pub fn retire_idle(&mut self) {
        let now = machine::uptime();
        let spare = self.idle.pop();
        self.idle.retain(|number| {
            let Some(member) = self.members.get_mut(number) else {
                return false;
            };
            let needed = member.owed > 0 || !member.guests.is_empty();
            let stays = needed || now < member.idle_since + IDLE_LIFE;
            if !stays {
                member.tell(ToShepherd::Retire);
            }
            stays
        });
        self.idle.extend(spare);
    }

    /// Clears up after a shepherd that has ended, and returns what it was doing.
    pub fn bury(&mut self, number: u32) -> io::Result<Option<Duty>> {
        self.idle.retain(|&idle| idle != number);
        self.holders.retain(|_, holder| *holder != number);
        let duty = self.members.remove(&number).and_then(|member| member.duty);
        let socket = self.state.socket(number);
        if socket.exists() {
            self.state.kill_orphans(number);
            if let Some(node) = &self.premises.cgroup {
                node.child(&number.to_string()).destroy();
            }
            // Were this agent to die now, nothing would remember the shepherd's runs.
            self.state.renew_incarnation()?;
            std::fs::remove_file(socket)?;
        }
        Ok(duty)
    }

    /// The socket is made here, so it is there before any task is and takes a connection at once.
    fn recruit(&mut self) -> io::Result<u32> {
        // Numbers name folders, so they are used again.
        let mut number = 1;
        while self.members.contains_key(&number) {
            number += 1;
        }
        let socket = self.state.socket(number);
        let listener = OwnedFd::from(socket::listen(&socket)?);
        // Through `/proc` it is this very program, even if an upgrade has replaced the file.
        let mut command = tokio::process::Command::new("/proc/self/exe");
        command.arg0("clusterctl").args(&self.arguments);
        command.env(state::MARKER, &socket).current_dir("/");
        let started = command.stdin(listener).stdout(Stdio::null()).spawn();
        let adopted = started.and_then(|mut child| {
            tokio::spawn(async move { child.wait().await });
            self.adopt(number)
        });
        adopted.inspect_err(|_| _ = std::fs::remove_file(socket))?;
        Ok(number)
    }

    /// The shepherd that has this task or step in hand.
    pub fn holder(&self, run: RunId, step: Option<u64>) -> Option<(u32, Duty)> {
        let members = self.members.iter();
        let mut busy = members.filter_map(|(&number, member)| Some((number, member.duty?)));
        busy.find(|(_, duty)| (duty.run, duty.step) == (run, step))
    }
}

impl Member {
    fn take_on(&mut self, duty: Duty) {
        self.duty = Some(duty);
        self.guests.extend(duty.step.map(|_| duty.run));
    }

    /// If the shepherd has died, the end of its connection says so.
    fn tell(&mut self, order: ToShepherd) {
        let _ = self.orders.send(order);
        if !self.forgettable.is_empty() {
            let runs = std::mem::take(&mut self.forgettable);
            let _ = self.orders.send(ToShepherd::Forget(runs));
        }
    }
}
