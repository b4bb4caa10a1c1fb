//! Carries this command's streams and signals to its task, and the task's back.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal};
use protocol::stream::{Arrival, Control, Greeting, Input, Line, Output};
use protocol::{client, frame};

use super::terminal::{self, Raw};
use crate::{Failure, Result};

/// How long a task that has begun is waited for while the master is away: a node's lease.
const PATIENCE: Duration = Duration::from_secs(30 * 60);

const SOON: Duration = Duration::from_millis(50);

const CAUGHT: [Signal; 7] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGWINCH,
];

pub struct Conversation {
    line: Line<Input>,
    terminal: bool,
    reads_stdin: bool,
    begun: AtomicBool,
    raw: Mutex<Option<Raw>>,
}

enum Event {
    Output(Output),
    /// The node is there, on a new connection.
    Present,
    Failed(Failure),
}

impl Conversation {
    /// Call it before any thread starts, so that each leaves the signals alone.
    pub fn prepare(terminal: bool, reads_stdin: bool) -> io::Result<Arc<Self>> {
        SigSet::from_iter(CAUGHT).thread_block()?;
        Ok(Arc::new(Self {
            line: Line::default(),
            terminal,
            reads_stdin,
            begun: AtomicBool::new(false),
            raw: Mutex::default(),
        }))
    }

    pub fn has_begun(&self) -> bool {
        self.begun.load(SeqCst)
    }

    /// A signal goes to the task. If it cannot, it calls `give_up` and ends this command.
    pub fn listen_for_signals(
        self: &Arc<Self>,
        give_up: impl FnOnce() + Send + 'static,
    ) -> io::Result<()> {
        let this = self.clone();
        let listen = move || {
            let fatal = loop {
                match SigSet::from_iter(CAUGHT).wait() {
                    Ok(Signal::SIGWINCH) | Err(_) => this.resize(),
                    Ok(Signal::SIGHUP) => break Signal::SIGHUP,
                    Ok(signal) if this.forward(signal) => {}
                    Ok(Signal::SIGUSR1 | Signal::SIGUSR2) if this.has_begun() => {}
                    Ok(signal) => break signal,
                }
            };
            if !(this.has_begun() && this.line.control(Control::HangUp)) {
                give_up();
            }
            this.set_raw(None);
            std::process::exit(128 + fatal as i32);
        };
        thread::Builder::new().spawn(listen).map(drop)
    }

    /// Returns the task's exit status.
    pub fn hold(
        self: &Arc<Self>,
        first: UnixStream,
        reopen: impl Fn() -> Result<UnixStream, client::Error> + Send + 'static,
    ) -> Result<u8> {
        let (events, inbox) = mpsc::channel();
        let this = self.clone();
        thread::Builder::new().spawn(move || {
            let failure = this.stay_connected(first, reopen, &events);
            events.send(Event::Failed(failure)).ok()
        })?;
        let status = self.receive(&inbox);
        self.set_raw(None);
        status
    }

    fn receive(self: &Arc<Self>, inbox: &mpsc::Receiver<Event>) -> Result<u8> {
        for event in inbox {
            let written = match event {
                Event::Failed(failure) => return Err(failure),
                Event::Present => {
                    self.begin()?;
                    continue;
                }
                Event::Output(Output::Stdout(bytes)) => write_all(io::stdout().as_fd(), &bytes),
                Event::Output(Output::Stderr(bytes)) => write_all(io::stderr().as_fd(), &bytes),
                Event::Output(Output::Exit(status)) => {
                    self.line.used();
                    return Ok(status);
                }
            };
            if let Err(error) = written {
                self.line.control(Control::HangUp);
                // Leaving with output on its way would break the connection before that arrives.
                let deadline = Instant::now() + Duration::from_secs(2);
                let next =
                    || inbox.recv_timeout(deadline.saturating_duration_since(Instant::now()));
                while let Ok(Event::Output(output)) = next() {
                    self.line.used();
                    if matches!(output, Output::Exit(_)) || Instant::now() > deadline {
                        break;
                    }
                }
                return Err(error.into());
            }
            self.line.used();
        }
        Err(Failure::plain("lost the connection to the job's node"))
    }

    fn begin(self: &Arc<Self>) -> io::Result<()> {
        let first_time = !self.begun.swap(true, SeqCst);
        self.resize();
        self.line.control(Control::Begin);
        if first_time {
            if self.terminal && self.reads_stdin {
                self.set_raw(Raw::enter());
            }
            let this = self.clone();
            thread::Builder::new().spawn(move || {
                if this.reads_stdin {
                    this.line.send_all(io::stdin(), Input::Bytes);
                }
                this.line.send(Input::End)
            })?;
        }
        Ok(())
    }

    /// Returns only when there is no more hope.
    fn stay_connected(
        &self,
        mut stream: UnixStream,
        reopen: impl Fn() -> Result<UnixStream, client::Error>,
        events: &mpsc::Sender<Event>,
    ) -> Failure {
        let token = RandomState::new().hash_one(());
        let (mut resumed, mut turned_away) = (false, false);
        loop {
            let mut greeting = Vec::new();
            // Whatever goes wrong with this connection, the answer is another.
            let _ = frame::encode(&Greeting { token, resumed }, &mut greeting)
                .and_then(|()| stream.write_all(&greeting))
                .and_then(|()| {
                    self.line.serve(stream, |arrival| match arrival {
                        Arrival::Item(output) => _ = events.send(Event::Output(output)),
                        Arrival::Control(Control::Present) => {
                            resumed = true;
                            let _ = events.send(Event::Present);
                        }
                        Arrival::Control(control) => turned_away |= control == Control::HangUp,
                    })
                });
            if turned_away {
                return Failure::plain("the command was lost on its node");
            }
            let broken = Instant::now();
            stream = loop {
                thread::sleep((broken.elapsed() / 4).clamp(SOON, Duration::from_secs(1)));
                match reopen() {
                    Ok(stream) => break stream,
                    Err(client::Error::Unreachable(error))
                        if error.kind() != ErrorKind::NotFound && broken.elapsed() < PATIENCE => {}
                    Err(error) => return error.into(),
                }
            };
        }
    }

    fn forward(&self, signal: Signal) -> bool {
        self.has_begun() && self.line.control(Control::Signal(signal as i32))
    }

    fn resize(&self) {
        if let Some(size) = terminal::size().filter(|_| self.terminal) {
            self.line.control(size);
        }
    }

    fn set_raw(&self, raw: Option<Raw>) {
        *self.raw.lock().unwrap_or_else(PoisonError::into_inner) = raw;
    }
}

/// With no buffer, and also to a descriptor that another program has made non-blocking.
fn write_all(sink: BorrowedFd, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match nix::unistd::write(sink, bytes) {
            Ok(length) => bytes = &bytes[length..],
            Err(Errno::EAGAIN | Errno::EINTR) => {
                let _ = poll(
                    &mut [PollFd::new(sink, PollFlags::POLLOUT)],
                    PollTimeout::NONE,
                );
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}
