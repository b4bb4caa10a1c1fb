//! Where nodes come from: EC2, or this computer.
