//! How a command fails: a message for standard error, and an exit status.

use std::fmt::Display;
use std::io;

use protocol::{client, socket};
use scheduler::Refusal;

pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// `?` makes one from a `String`, an error of the client, or an error in writing the output.
#[derive(Debug)]
pub struct Failure {
    text: Text,
    status: u8,
}

#[derive(Debug)]
enum Text {
    AfterName(String),
    Verbatim(String),
    Silent,
}

impl Failure {
    /// What a shell reports for a process that SIGPIPE ended.
    const CLOSED_PIPE: u8 = 141;

    /// Printed as `qsub: MESSAGE`, with exit status 1.
    pub fn plain(message: impl Display) -> Self {
        Self {
            text: Text::AfterName(message.to_string()),
            status: 1,
        }
    }

    /// Printed as it is, with exit status 1, where programs read Grid Engine's wording.
    pub fn verbatim(message: impl Display) -> Self {
        Self {
            text: Text::Verbatim(message.to_string()),
            status: 1,
        }
    }

    pub fn with_status(self, status: u8) -> Self {
        Self { status, ..self }
    }

    pub fn status(&self) -> u8 {
        self.status
    }

    pub fn message(&self, command: &str) -> Option<String> {
        match &self.text {
            Text::AfterName(message) => Some(format!("{command}: {message}")),
            Text::Verbatim(message) => Some(message.clone()),
            Text::Silent => None,
        }
    }
}

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self::plain(message)
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::plain(refusal)
    }
}

/// For the command's output only. An error in reading a file needs a message with its path.
impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::BrokenPipe {
            return Self {
                text: Text::Silent,
                status: Self::CLOSED_PIPE,
            };
        }
        Self::plain(format!("cannot write the output: {error}"))
    }
}

impl From<client::Error> for Failure {
    fn from(error: client::Error) -> Self {
        match error {
            client::Error::Refused(refusal) => refusal.into(),
            // Kaldi takes a job for gone unless the message has the word "qmaster".
            client::Error::Unreachable(cause) => Self::verbatim(format!(
                "error: unable to contact qmaster at {}: {cause}\n\
                 Run this on a cluster, as in `clusterctl exec NAME -- COMMAND`; \
                 `clusterctl status NAME` shows whether it is up.",
                socket::path_from_environment().display()
            )),
        }
    }
}
