//! What users ask the scheduler to do to jobs, and its answers.

use serde::{Deserialize, Serialize};

use crate::{Change, Holds, JobId, JobRef, JobSpec, TaskRange};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Submission {
    pub spec: JobSpec,
    pub holds: Holds,
    pub check: Check,
}

/// What to make sure of before a job is queued, besides that what it names exists.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Check {
    Nothing,
    /// That it could run on an idle cluster that has grown as far as it may.
    #[default]
    CouldRun,
    /// That it fits at this moment. Its first task is then started at once.
    RunsNow,
}

/// Which jobs a command is for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Selection {
    /// Empty means every job of `owners`.
    pub targets: Vec<Target>,
    /// Patterns that limit names and an empty `targets`, but not ids. Empty means the caller.
    pub owners: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    pub job: JobRef,
    /// `None` for the whole job.
    pub tasks: Option<TaskRange>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    /// With `force`, running tasks leave at once, without word from their node.
    Delete {
        force: bool,
    },
    Hold(Holds),
    Release(Holds),
    /// All the changes are made, or none. `check` is for the job as it would be.
    Alter {
        changes: Vec<Change>,
        check: Check,
    },
    /// Submits a copy of the job as the caller's, of the chosen tasks only.
    Copy(Holds),
    Suspend,
    Resume,
    ClearError,
    /// Kills running tasks and queues them again. Without `force`, only those that may rerun.
    Requeue {
        force: bool,
    },
}

/// What an action did. A job can have several, as when some tasks wait and others run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Effect {
    /// Done to the job as a whole if `tasks` is empty. Holds on an array always name their tasks.
    Done {
        job: JobId,
        tasks: Vec<TaskRange>,
    },
    /// A running task's node was told. `task` is `None` for a job that is not an array.
    Ordered {
        job: JobId,
        task: Option<u32>,
        host: String,
    },
    Copied {
        job: JobId,
        name: String,
        tasks: Option<TaskRange>,
    },
    /// The job was already so, or had no task that the action applies to.
    Unchanged {
        job: JobId,
    },
    Refused {
        job: JobId,
        refusal: Refusal,
    },
    /// No job, or no task of it, is in the queue. `None` for a selection by owners alone.
    NotFound(Option<Target>),
}

/// Why the scheduler would not do something. Each reads as a sentence without its full stop.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    #[error("there is no queue {0:?}")]
    UnknownQueue(String),
    #[error("there is no resource {0:?}")]
    UnknownResource(String),
    #[error("there is no parallel environment {0:?}")]
    UnknownEnvironment(String),
    #[error("there is no project {0:?}")]
    UnknownProject(String),
    /// The reason says what the largest request is that could run.
    #[error("{0}")]
    CouldNeverRun(String),
    #[error("{0}")]
    CannotRunNow(String),
    #[error("the job belongs to {0}; only its owner or a manager can do that")]
    NotOwner(String),
    #[error("only a manager can {0}")]
    NotManager(String),
    #[error("the job may not be rerun")]
    NotRerunnable,
    #[error("the configuration was changed meanwhile; try again")]
    StaleSite,
    /// Anything else, with its cause and the next step.
    #[error("{0}")]
    Invalid(String),
}
