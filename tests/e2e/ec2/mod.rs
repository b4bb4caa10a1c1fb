//! Clusters on an EC2 emulator whose instances really boot. `tests/rig` runs these, one at a time.

mod failures;
mod lifecycle;
mod rig;
mod security;
mod shared_home;
