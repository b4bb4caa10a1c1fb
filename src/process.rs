//! A running command with piped input and output, on this computer or behind SSH.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Stdio;

use anyhow::{Context, Result, bail};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

/// Read `stdout` and `stderr` together, or drop them: either can fill up and stall the command.
pub struct Process {
    /// Dropping it ends the command's input.
    pub stdin: Box<dyn AsyncWrite + Send + Unpin>,
    pub stdout: Box<dyn AsyncRead + Send + Unpin>,
    pub stderr: Box<dyn AsyncRead + Send + Unpin>,
    pub status: Status,
}

/// Dropping this kills a command that is still running.
pub struct Status {
    ended: JoinHandle<Result<u8>>,
    signals: mpsc::UnboundedSender<Signal>,
}

/// The signals for a command. It yields `None` once nobody waits for the command any more.
pub type Signals = mpsc::UnboundedReceiver<Signal>;

impl Status {
    /// Runs `watch`, which passes signals on to the command and returns its exit status.
    pub fn new<F>(watch: impl FnOnce(Signals) -> F) -> Self
    where
        F: Future<Output = Result<u8>> + Send + 'static,
    {
        let (signals, received) = mpsc::unbounded_channel();
        let ended = tokio::spawn(watch(received));
        Status { ended, signals }
    }

    /// The exit status, or 128 plus the signal that ended the command. Call it once.
    pub async fn wait(&mut self) -> Result<u8> {
        (&mut self.ended).await?
    }

    pub fn signal(&self, signal: Signal) {
        // It fails only if the command has ended.
        let _ = self.signals.send(signal);
    }
}

pub fn status_for_signal(number: i32) -> u8 {
    u8::try_from(128 + number).unwrap_or(u8::MAX)
}

impl Process {
    /// Runs `command` in a process group of its own, out of the terminal's reach.
    pub fn local(mut command: std::process::Command) -> Result<Self> {
        command.process_group(0);
        command.stdin(Stdio::piped());
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let program = command.get_program().display().to_string();
        let child = tokio::process::Command::from(command).spawn();
        let mut child = child.with_context(|| format!("cannot run {program}"))?;
        let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (Some(id), (Some(stdin), Some(stdout), Some(stderr))) = (child.id(), pipes) else {
            bail!("{program} has no pipes");
        };
        let group = Pid::from_raw(id.cast_signed());
        let status = Status::new(|mut signals| async move {
            loop {
                tokio::select! {
                    status = child.wait() => {
                        let status = status?;
                        let exited = status.code().unwrap_or_default() as u8;
                        return Ok(status.signal().map_or(exited, status_for_signal));
                    }
                    signal = signals.recv() => {
                        // The group may have just ended.
                        let _ = killpg(group, signal.unwrap_or(Signal::SIGKILL));
                        signal.context("nobody waits for the command")?;
                    }
                }
            }
        });
        Ok(Process {
            stdin: Box::new(stdin),
            stdout: Box::new(stdout),
            stderr: Box::new(stderr),
            status,
        })
    }

    /// Feeds it `input` and returns its output. If it fails, its error output is the error.
    pub async fn finish(self, mut input: impl AsyncRead + Unpin) -> Result<String> {
        let Process {
            mut stdin,
            mut stdout,
            mut stderr,
            mut status,
        } = self;
        let (mut output, mut complaint) = (Vec::new(), Vec::new());
        let feed = async move { tokio::io::copy(&mut input, &mut stdin).await };
        let (fed, read, _) = tokio::join!(
            feed,
            stdout.read_to_end(&mut output),
            stderr.read_to_end(&mut complaint),
        );
        match (
            status.wait().await?,
            String::from_utf8_lossy(&complaint).trim(),
        ) {
            (0, _) => fed.and(read)?,
            (code, "") => bail!("it ended with status {code}"),
            (code, complaint) => bail!("{complaint} (status {code})"),
        };
        Ok(String::from_utf8_lossy(&output).into_owned())
    }
}
