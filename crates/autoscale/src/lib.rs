//! Scaling policies, as pure functions.
