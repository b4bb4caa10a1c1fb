//! Jobs, queues and placement, as a state machine with no I/O.
