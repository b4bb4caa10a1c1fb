//! An assignment spelled out as a process.
