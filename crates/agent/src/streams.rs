//! Joins streams from the master to shepherds, and notices when a command is gone for good.

use std::collections::HashMap;
use std::io;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use protocol::command::StepAssignment;
use protocol::frame;
use protocol::node::{PATIENCE, Purpose, StreamId};
use protocol::stream::{Control, FRAME_LIMIT, Greeting};
use protocol::tls::NodeStream;
use scheduler::RunId;
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc::UnboundedSender;

use crate::connection::{self, Master};
use crate::daemon::Event;
use crate::shepherd::message::Duty;

/// How long a command has to connect, or to connect again, while the master is there.
const GRACE: Duration = Duration::from_secs(15);

/// What a stream was opened for.
pub enum Errand {
    Task(RunId),
    Step(Box<StepAssignment>),
}

/// A stream with a command at its other end.
pub struct Call {
    pub errand: Errand,
    pub greeting: Greeting,
    pub stream: NodeStream,
}

#[derive(Clone, Copy)]
enum Standing {
    /// By the connection of this number.
    Joined(u64),
    Alone {
        since: Duration,
    },
}

pub struct Streams {
    master: Master,
    events: UnboundedSender<Event>,
    standings: HashMap<Duty, Standing>,
    connections: u64,
}

impl Streams {
    pub fn new(master: Master, events: UnboundedSender<Event>) -> Self {
        Self {
            master,
            events,
            standings: HashMap::new(),
            connections: 0,
        }
    }

    /// If this fails the command asks again, so only success is heard of.
    pub fn dial(&self, id: StreamId, errand: Errand) {
        let (master, events) = (self.master.clone(), self.events.clone());
        tokio::spawn(tokio::time::timeout(PATIENCE, async move {
            let mut stream = master.dial(Purpose::Stream(id)).await?;
            let greeting = frame::read(&mut stream, FRAME_LIMIT).await?;
            let _ = events.send(Event::Called(Box::new(Call {
                errand,
                greeting,
                stream,
            })));
            io::Result::Ok(())
        }));
    }

    /// Starts the wait for the command of a piece of work that has one.
    pub fn expect(&mut self, duty: Duty, now: Duration) {
        if duty.has_stream {
            self.standings.insert(duty, Standing::Alone { since: now });
        }
    }

    pub fn forget(&mut self, duty: Duty) {
        self.standings.remove(&duty);
    }

    pub fn join(&mut self, duty: Duty, command: NodeStream, shepherd: UnixStream) {
        self.connections += 1;
        let (connection, events) = (self.connections, self.events.clone());
        self.standings.insert(duty, Standing::Joined(connection));
        tokio::spawn(async move {
            let left = splice(command, shepherd).await.unwrap_or(false);
            let _ = events.send(Event::Parted {
                duty,
                connection,
                left,
            });
        });
    }

    /// Whether that was the work's latest connection.
    pub fn handle_parting(&mut self, duty: Duty, connection: u64, now: Duration) -> bool {
        let standing = self.standings.get(&duty);
        let is_latest = matches!(standing, Some(&Standing::Joined(latest)) if latest == connection);
        if is_latest {
            self.expect(duty, now);
        }
        is_latest
    }

    /// `reachable` is since when commands have had a way here.
    pub fn deadline(&self, reachable: Duration) -> Option<Duration> {
        let standings = self.standings.values();
        standings
            .filter_map(|standing| standing.deadline(reachable))
            .min()
    }

    /// The work whose commands have not come back.
    pub fn take_deserted(&mut self, reachable: Duration, now: Duration) -> Vec<Duty> {
        let is_due = |standing: &Standing| standing.deadline(reachable).is_some_and(|at| at <= now);
        let deserted = self.standings.extract_if(|_, standing| is_due(standing));
        deserted.map(|(duty, _)| duty).collect()
    }
}

impl Standing {
    fn deadline(self, reachable: Duration) -> Option<Duration> {
        match self {
            Self::Joined(_) => None,
            Self::Alone { since } => Some(since.max(reachable) + GRACE),
        }
    }
}

/// `true` if the command left. TLS tells that from a break on the way, which ends with no notice.
async fn splice(command: NodeStream, shepherd: UnixStream) -> io::Result<bool> {
    let (mut from_command, mut to_command) = tokio::io::split(command);
    let (mut from_shepherd, mut to_shepherd) = connection::adopt(shepherd)?.into_split();
    let inward = tokio::io::copy(&mut from_command, &mut to_shepherd);
    let outward = async {
        tokio::io::copy(&mut from_shepherd, &mut to_command).await?;
        to_command.shutdown().await
    };
    tokio::select! {
        ended = inward => ended.map(|_| true),
        ended = outward => ended.map(|()| false),
    }
}

/// Tells a command that its step is not here and will not be, so that it stops asking.
pub async fn turn_away(mut command: NodeStream) -> io::Result<()> {
    command.write_all(&Control::HangUp.frame()).await?;
    command.shutdown().await?;
    // Closing with its words unread would reset the connection, and might lose ours.
    let mut sink = tokio::io::sink();
    tokio::time::timeout(PATIENCE, tokio::io::copy(&mut command, &mut sink)).await??;
    Ok(())
}
