//! The real scheduler in virtual time.

mod cluster;
mod demand;
mod dependencies;
mod failures;
mod losses;
mod placement;
mod properties;
mod reasons;
mod scenarios;
mod turns;
