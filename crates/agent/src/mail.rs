//! Mail about a task, sent through the site's mailer.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use scheduler::{Assignment, Outcome, Report, User};
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone, Copy)]
pub enum Occasion<'a> {
    Began,
    Suspended,
    Resumed,
    /// With the line that explains it, unless the task ended by itself.
    Ended(&'a Report, Option<&'a str>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Letter {
    mailer: String,
    sender: User,
    recipients: Vec<String>,
    subject: String,
    text: String,
}

impl Letter {
    /// `None` unless the job asked to hear of this. The subjects are Grid Engine's, for filters.
    pub fn about(assignment: &Assignment, occasion: Occasion) -> Option<Self> {
        let (run, spec) = (&assignment.run, &assignment.spec);
        let wishes = &spec.options.mail;
        let (wanted, word) = match occasion {
            Occasion::Began => (wishes.at_begin, "Started"),
            Occasion::Suspended => (wishes.at_suspend, "Suspended"),
            Occasion::Resumed => (wishes.at_suspend, "Resumed"),
            Occasion::Ended(report, _) => match report.outcome {
                Outcome::Exited(_) => (wishes.at_end, "Complete"),
                Outcome::Killed { .. } | Outcome::Lost(_) => {
                    (wishes.at_abort || wishes.at_end, "Aborted")
                }
                Outcome::AskedToRerun(_) => (wishes.at_abort, "Rescheduled"),
                Outcome::AskedToPark(_) | Outcome::CannotStart(_) => {
                    (wishes.at_abort, "Set in error state")
                }
                Outcome::NeverBegan(_) => return None,
            },
        };
        let mailer = assignment.mailer.as_ref().filter(|_| wanted)?.clone();
        let subject = match spec.tasks {
            Some(_) => format!("Job-array task {}.{}", run.job, run.task),
            None => format!("Job {}", run.job),
        };
        let subject = format!("{subject} ({}) {word}", spec.name);
        let (owner, grant) = (&run.request.owner, &run.grants[assignment.grant]);
        let mut text = format!("{subject}\n");
        let mut add = |key: &str, value: &str| text += &format!(" {key:<16} = {value}\n");
        add("User", &owner.name);
        add("Queue", &format!("{}@{}", grant.queue, grant.host));
        add("Host", &grant.host);
        if let Occasion::Ended(report, explanation) = occasion {
            let usage = report.usage;
            let cpu = Duration::from_micros(usage.user_micros + usage.system_micros);
            add("Wallclock Time", &clock(report.ended.since(report.started)));
            add("CPU", &clock(cpu));
            add("Max vmem", &format!("{}M", usage.peak_memory >> 20));
            if let Some(status) = exit_status(&report.outcome) {
                add("Exit Status", &status.to_string());
            }
            if let Some(explanation) = explanation {
                add("Reason", explanation);
            }
        }
        let mut recipients = wishes.to.clone();
        if recipients.is_empty() {
            recipients.push(owner.name.clone());
        }
        // The mailer would read such an address as an option.
        recipients.retain(|address| !address.starts_with('-'));
        Some(Self {
            mailer,
            sender: owner.clone(),
            recipients,
            subject,
            text,
        })
    }

    pub async fn send(self) {
        for recipient in &self.recipients {
            let sent = tokio::time::timeout(PATIENCE, self.send_to(recipient)).await;
            if let Err(error) = sent.unwrap_or_else(|late| Err(late.into())) {
                tracing::warn!("cannot mail {recipient} with {}: {error}", self.mailer);
            }
        }
    }

    /// As the job's owner, who chose the address and part of the subject.
    async fn send_to(&self, recipient: &str) -> io::Result<()> {
        let mut command = Command::new(&self.mailer);
        command.args(["-s", &self.subject, recipient]);
        if nix::unistd::Uid::current().as_raw() != self.sender.uid {
            command.uid(self.sender.uid).gid(self.sender.gid);
            command
                .env_clear()
                .env("PATH", "/usr/local/bin:/usr/bin:/bin");
        }
        command.current_dir("/").kill_on_drop(true);
        let mut mailer = command.stdin(Stdio::piped()).spawn()?;
        if let Some(mut input) = mailer.stdin.take() {
            // A mailer that has stopped reading explains itself by its exit status.
            let _ = input.write_all(self.text.as_bytes()).await;
        }
        match mailer.wait().await? {
            status if status.success() => Ok(()),
            status => Err(io::Error::other(status.to_string())),
        }
    }
}

/// As a shell would give it. `None` if the task has none.
pub fn exit_status(outcome: &Outcome) -> Option<u8> {
    match *outcome {
        Outcome::Exited(status) | Outcome::AskedToRerun(status) | Outcome::AskedToPark(status) => {
            Some(status)
        }
        Outcome::Killed { signal, .. } => Some(signal.saturating_add(128)),
        _ => None,
    }
}

/// As `HH:MM:SS`.
pub fn clock(span: Duration) -> String {
    let seconds = span.as_secs();
    let (hours, minutes) = (seconds / 3600, seconds / 60 % 60);
    format!("{hours:02}:{minutes:02}:{:02}", seconds % 60)
}
