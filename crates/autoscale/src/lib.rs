//! Scaling policies, as pure functions from a snapshot to a plan.

mod plan;
mod policy;
mod snapshot;

pub use plan::{Decision, Plan, Step, Verb};
pub use policy::Policy;
pub use snapshot::Snapshot;
