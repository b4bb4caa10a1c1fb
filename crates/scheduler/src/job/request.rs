//! The part of a job that decides where and when it runs. Jobs with equal requests wait together.

use serde::{Deserialize, Serialize};

use crate::{User, Value};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Request {
    /// Set by the master from the connection, whatever the command sent.
    pub owner: User,
    pub project: Option<String>,
    /// Higher goes first. Only a manager may go above 0.
    pub priority: i32,
    /// Must be met.
    pub hard: Wishes,
    /// Met where there is a choice.
    pub soft: Wishes,
    /// Where the first host of a parallel job may be. Empty means anywhere.
    pub first_queues: Vec<QueuePattern>,
    pub parallel: Option<Parallel>,
    /// Holds back resources from the moment that the job is passed over.
    pub reserve: bool,
    /// Its streams lead to a waiting command, not to files.
    pub interactive: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Wishes {
    /// At most one for each resource.
    pub resources: Vec<Ask>,
    /// Any one of them will do. Empty means any queue.
    pub queues: Vec<QueuePattern>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Ask {
    /// The full name of a [`crate::Resource`].
    pub name: String,
    pub value: Value,
}

/// Both parts are [patterns](crate::pattern).
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct QueuePattern {
    pub queue: String,
    /// Matches host names or, if it starts with `@`, the names of host groups.
    pub host: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Parallel {
    /// A [pattern](crate::pattern) for the names of parallel environments.
    pub environment: String,
    /// The job gets the most that fits, of the sizes in any of these.
    pub slots: Vec<SlotRange>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SlotRange {
    pub min: u32,
    /// `u32::MAX` for no bound.
    pub max: u32,
}

impl Request {
    pub fn min_slots(&self) -> u32 {
        let ranges = self.parallel.iter().flat_map(|parallel| &parallel.slots);
        ranges.map(|range| range.min).min().unwrap_or(1)
    }
}
