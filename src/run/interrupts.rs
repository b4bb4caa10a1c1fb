//! Ctrl-C, SIGTERM and a closed terminal, taken one at a time.

use std::future::pending;

use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::process::status_for_signal;

pub struct Interrupts {
    interrupt: Signal,
    terminate: Signal,
    /// Present while a closed terminal counts.
    hang_up: Option<Signal>,
    last: Option<SignalKind>,
}

impl Interrupts {
    /// From here on, none of the signals ends the process.
    pub fn catch() -> std::io::Result<Self> {
        let interrupt = signal(SignalKind::interrupt())?;
        Ok(Self {
            interrupt,
            terminate: signal(SignalKind::terminate())?,
            hang_up: (!is_under_nohup())
                .then(|| signal(SignalKind::hangup()))
                .transpose()?,
            last: None,
        })
    }

    pub async fn next(&mut self) {
        let hung_up = async {
            match &mut self.hang_up {
                Some(hang_up) => hang_up.recv().await,
                None => pending().await,
            }
        };
        self.last = Some(tokio::select! {
            _ = self.interrupt.recv() => SignalKind::interrupt(),
            _ = self.terminate.recv() => SignalKind::terminate(),
            _ = hung_up => SignalKind::hangup(),
        });
        // One closed terminal sends two signals: the shell's, then the kernel's.
        self.ignore_hang_up();
    }

    /// Cleaning up must go on without a terminal, as nobody could be told what was left.
    pub fn ignore_hang_up(&mut self) {
        self.hang_up = None;
    }

    /// Gives `work` up at the next signal.
    pub async fn unless_interrupted<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            outcome = work => Some(outcome),
            () = self.next() => None,
        }
    }

    /// The status of a process ended by the last signal, or 0 if there was none.
    pub fn status(&self) -> u8 {
        self.last
            .map_or(0, |kind| status_for_signal(kind.as_raw_value()))
    }
}

fn is_under_nohup() -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &raw mut current);
        current.sa_sigaction == libc::SIG_IGN
    }
}
