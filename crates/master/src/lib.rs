//! The master: storage and sockets around the scheduler.
