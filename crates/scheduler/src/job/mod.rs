//! Jobs: what was submitted, and how far each task has come.

mod options;
mod request;
mod spec;
mod tasks;

pub use options::*;
pub use request::*;
pub use spec::*;
pub use tasks::*;
