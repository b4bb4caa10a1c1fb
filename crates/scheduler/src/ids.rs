//! Identifiers. None is ever given out twice by one cluster.

use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! identifier {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(
            Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
        )]
        pub struct $name(pub $inner);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

identifier! {
    /// Rises with each submit, so it is also the order of arrival.
    JobId(u64)
}

identifier! {
    /// One try of one task.
    RunId(u64)
}

identifier! {
    /// One machine. Its name may pass to a later machine; this does not.
    NodeId(u32)
}

/// The last identifier of each kind that was given out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LastIds {
    pub job: JobId,
    pub run: RunId,
    pub node: NodeId,
}

/// An account, as the kernel named it when the command connected.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct User {
    pub name: String,
    pub uid: u32,
    pub group: String,
    pub gid: u32,
}
