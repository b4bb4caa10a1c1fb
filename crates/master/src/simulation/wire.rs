//! One TCP connection between an agent and the master. What arrives does so in order, however late,
//! and what is on its way when either end goes is lost.

use std::collections::VecDeque;

use protocol::frame;
use protocol::node::{FromNode, Join, PATIENCE, ToNode};
use scheduler::Time;
use tokio::sync::mpsc::{self, UnboundedReceiver, error::TryRecvError};

use crate::net::{Event, LinkId};

pub enum Up {
    Join(Box<Join>),
    Message(FromNode),
}

pub struct Wire {
    pub id: LinkId,
    up: VecDeque<(Time, Up)>,
    /// `None` is the master's closing.
    down: VecDeque<(Time, Option<ToNode>)>,
    master: MasterEnd,
}

enum MasterEnd {
    Unseen,
    Open {
        frames: UnboundedReceiver<Vec<u8>>,
        heard: Time,
    },
    Closed,
}

impl Wire {
    pub fn new(id: LinkId) -> Self {
        Self {
            id,
            up: VecDeque::new(),
            down: VecDeque::new(),
            master: MasterEnd::Unseen,
        }
    }

    pub fn send_up(&mut self, message: Up, arrives: Time) {
        self.up.push_back((arrives, message));
    }

    pub fn is_closed_by_master(&self) -> bool {
        matches!(self.master, MasterEnd::Closed)
    }

    /// The next moment at which something happens on it.
    pub fn deadline(&self, cut_until: Time, agent_listens: bool) -> Time {
        let up = self
            .up
            .front()
            .filter(|_| !self.is_closed_by_master())
            .map(|(time, _)| *time);
        let down = self
            .down
            .front()
            .filter(|_| agent_listens)
            .map(|(time, _)| *time);
        let arrivals = up.into_iter().chain(down).map(|time| time.max(cut_until));
        arrivals.chain(self.timeout()).min().unwrap_or(Time::NEVER)
    }

    fn timeout(&self) -> Option<Time> {
        match self.master {
            MasterEnd::Open { heard, .. } => Some(heard + PATIENCE),
            _ => None,
        }
    }

    /// What the master's listener makes of all that has reached it.
    pub fn events(&mut self, now: Time, cut: bool, events: &mut Vec<Event>) {
        let link = self.id;
        while let Some((_, message)) = self.up.pop_front_if(|(time, _)| *time <= now && !cut) {
            match (message, &mut self.master) {
                (Up::Join(join), MasterEnd::Unseen) => {
                    let (sender, frames) = mpsc::unbounded_channel();
                    self.master = MasterEnd::Open { frames, heard: now };
                    events.push(Event::Joined { link, join, sender });
                }
                (Up::Message(message), MasterEnd::Open { heard, .. }) => {
                    *heard = now;
                    events.push(Event::Heard { link, message });
                }
                _ => events.extend(self.close(now)),
            }
        }
        if self.timeout().is_some_and(|timeout| timeout <= now) {
            events.extend(self.close(now));
        }
    }

    /// Puts on the wire what the master has written since the last call.
    pub fn collect(&mut self, arrives: Time) -> Option<Event> {
        while let MasterEnd::Open { frames, .. } = &mut self.master {
            match frames.try_recv() {
                Ok(bytes) => {
                    let mut rest = bytes.as_slice();
                    while !rest.is_empty() {
                        self.down.push_back((
                            arrives,
                            Some(frame::read_blocking(&mut rest, u32::MAX).unwrap()),
                        ));
                    }
                }
                Err(TryRecvError::Empty) => break,
                Err(TryRecvError::Disconnected) => return self.close(arrives),
            }
        }
        None
    }

    fn close(&mut self, arrives: Time) -> Option<Event> {
        let was = std::mem::replace(&mut self.master, MasterEnd::Closed);
        self.up.clear();
        self.down.push_back((arrives, None));
        matches!(was, MasterEnd::Open { .. }).then_some(Event::Closed { link: self.id })
    }

    pub fn reset(&mut self, now: Time) -> Option<Event> {
        self.down.clear();
        self.close(now)
    }

    pub fn receive(&mut self, now: Time) -> Option<Option<ToNode>> {
        self.down
            .pop_front_if(|(time, _)| *time <= now)
            .map(|(_, message)| message)
    }
}
