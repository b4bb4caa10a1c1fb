//! The real scheduler in virtual time.

mod cluster;
mod demand;
mod dependencies;
mod losses;
mod placement;
mod properties;
mod reasons;
mod turns;
