//! Scaling policies, as pure functions from a snapshot to a plan.

use std::time::Duration;

use scheduler::Time;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Policy {
    /// Keeps each pool at its `min`, and no more: it replaces lost nodes and ignores the queue.
    Static,
    /// Launches all that the queue needs at once, and gives back a node that has idled this long.
    Idle { timeout: Duration },
}

/// A change to the fleet, as the log keeps it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Decision {
    pub time: Time,
    pub verb: Verb,
    pub pool: String,
    pub nodes: Vec<String>,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verb {
    Launch,
    Drain,
    /// A launch failed. The nodes are those that it was for.
    Fail,
    /// The nodes fell silent or vanished.
    Lose,
}
