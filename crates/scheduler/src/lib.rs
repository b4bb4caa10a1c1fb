//! Jobs, queues and placement, as a state machine with no I/O, clock or threads.
#![allow(dead_code)]

mod command;
mod ids;
mod job;
mod node;
pub mod pattern;
mod run;
mod site;
mod time;
mod view;

pub use command::*;
pub use ids::*;
pub use job::*;
pub use node::*;
pub use run::*;
pub use site::*;
pub use time::*;
pub use view::*;
