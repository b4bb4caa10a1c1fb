pub type Result<T> = std::result::Result<T, Error>;

/// A provider's failure, with what the user can do about it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Error {
    pub kind: ErrorKind,
    pub cause: String,
    pub next_step: String,
    /// The provider's own name for the error, or empty.
    pub(crate) code: String,
}

/// What the caller does next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The call may or may not have taken effect. Repeat it unchanged.
    Transient,
    /// Nothing was launched. Another zone or type, or a later try, may work.
    NoCapacity,
    /// The call will fail until the user changes something.
    Refused,
}

impl Error {
    pub(crate) fn refused(cause: impl Into<String>, next_step: impl Into<String>) -> Self {
        Error {
            kind: ErrorKind::Refused,
            cause: cause.into(),
            next_step: next_step.into(),
            code: String::new(),
        }
    }
}
