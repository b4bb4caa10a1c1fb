//! The node agent: starts, confines and reports tasks.
