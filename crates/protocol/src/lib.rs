//! What commands, the master and nodes say to each other, and how.
