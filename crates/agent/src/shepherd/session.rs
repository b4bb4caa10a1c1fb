//! The node's end of an interactive task or a step: pipes or a terminal, joined to a stream.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use nix::fcntl::OFlag;
use nix::pty::{Winsize, posix_openpt, ptsname_r, unlockpt};
use protocol::stream::{Arrival, Control, Input, Line, Output};
use scheduler::Blob;

use super::files::Stdio;

/// Control-D. The first ends a line that is unfinished, and the second the input.
const TERMINAL_END: &[u8] = b"\x04";

pub struct Session {
    line: Arc<Line<Output>>,
    /// `None` ends the thread that feeds the task.
    input: mpsc::Sender<Option<Input>>,
    inner: Mutex<Inner>,
    changed: Condvar,
}

#[derive(Default)]
struct Inner {
    unread: Option<mpsc::Receiver<Option<Input>>>,
    begun: bool,
    called_off: bool,
    size: Option<Winsize>,
    terminal: Option<File>,
    pumps: Vec<JoinHandle<()>>,
}

/// The node's ends of a task's streams.
pub struct Ends {
    input: File,
    output: File,
    /// `None` for a terminal, which has only one way out.
    errors: Option<File>,
}

/// Call it with the owner's rights, so that the task can open `/dev/stdout` and its terminal.
pub fn open_ends(terminal: bool) -> io::Result<(Stdio, Ends)> {
    let (stdio, [input, output], errors): (_, [OwnedFd; 2], Option<OwnedFd>) = if terminal {
        let master = posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC)?;
        unlockpt(&master)?;
        let mut options = File::options();
        options.read(true).write(true).custom_flags(libc::O_NOCTTY);
        let (slave, master) = (options.open(ptsname_r(&master)?)?, OwnedFd::from(master));
        let stdio = Stdio {
            input: slave.try_clone()?.into(),
            output: slave.into(),
            errors: None,
        };
        (stdio, [master.try_clone()?, master], None)
    } else {
        let (input, output, errors) = (io::pipe()?, io::pipe()?, io::pipe()?);
        let stdio = Stdio {
            input: input.0.into(),
            output: output.1.into(),
            errors: Some(errors.1.into()),
        };
        let ours = [input.1.into(), output.0.into()];
        (stdio, ours, Some(errors.0.into()))
    };
    let ends = Ends {
        input: input.into(),
        output: output.into(),
        errors: errors.map(File::from),
    };
    Ok((stdio, ends))
}

impl Session {
    pub fn new() -> Self {
        let (input, unread) = mpsc::channel();
        let inner = Inner {
            unread: Some(unread),
            ..Inner::default()
        };
        Self {
            line: Arc::default(),
            input,
            inner: inner.into(),
            changed: Condvar::new(),
        }
    }

    /// Returns when the connection breaks. Signals and a hang-up go to `pass_on`.
    pub fn serve(&self, stream: UnixStream, pass_on: impl Fn(Control)) -> io::Result<()> {
        self.line.serve(stream, |arrival| match arrival {
            Arrival::Item(input) => _ = self.input.send(Some(input)),
            Arrival::Control(Control::Begin) => {
                self.inner().begun = true;
                self.changed.notify_all();
            }
            Arrival::Control(Control::Resize { rows, columns }) => {
                let mut inner = self.inner();
                inner.size = Some(Winsize {
                    ws_row: rows,
                    ws_col: columns,
                    ws_xpixel: 0,
                    ws_ypixel: 0,
                });
                inner.resize();
            }
            Arrival::Control(control) => pass_on(control),
        })
    }

    /// Waits for the command's word. `false` if the task was called off first.
    pub fn wait_to_begin(&self) -> bool {
        let waiting = |inner: &mut Inner| !inner.begun && !inner.called_off;
        let inner = self.changed.wait_while(self.inner(), waiting);
        !inner.unwrap_or_else(PoisonError::into_inner).called_off
    }

    pub fn carry(&self, ends: Ends) -> io::Result<()> {
        let mut inner = self.inner();
        let is_terminal = ends.errors.is_none();
        if is_terminal {
            inner.terminal = Some(ends.input.try_clone()?);
            inner.resize();
        }
        let outputs = [
            (Some(ends.output), Output::Stdout as fn(Blob) -> Output),
            (ends.errors, Output::Stderr),
        ];
        for (source, wrap) in outputs {
            let line = self.line.clone();
            let pump = source.map(|source| move || line.send_all(source, wrap));
            let pump = pump.map(|pump| thread::Builder::new().spawn(pump));
            inner.pumps.extend(pump.transpose()?);
        }
        if let Some(unread) = inner.unread.take() {
            let line = self.line.clone();
            let feeder = move || feed(&unread, ends.input, is_terminal, &line);
            thread::Builder::new().spawn(feeder)?;
        }
        Ok(())
    }

    /// The task is to end, so a command that has stopped reading is waited for only this long.
    pub fn call_off(&self, patience: Duration) {
        self.line.lose_patience(patience);
        self.inner().called_off = true;
        self.changed.notify_all();
    }

    /// Waits until the command has all of the task's output, then this remark and status.
    pub fn deliver(&self, remark: Option<String>, status: u8) {
        let pumps = std::mem::take(&mut self.inner().pumps);
        pumps.into_iter().for_each(|pump| _ = pump.join());
        if let Some(remark) = remark {
            let end = self.inner().terminal.as_ref().map_or("\n", |_| "\r\n");
            let line = format!("clusterctl: {remark}{end}");
            self.line.send(Output::Stderr(line.as_bytes().into()));
        }
        self.line.send(Output::Exit(status));
        self.line.flush();
    }

    pub fn close(&self) {
        let _ = self.input.send(None);
        self.line.disconnect();
    }

    fn inner(&self) -> MutexGuard<'_, Inner> {
        self.inner.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Inner {
    fn resize(&self) {
        if let Some((terminal, size)) = self.terminal.as_ref().zip(self.size) {
            // SAFETY: the request reads one `winsize`, which is what it is given.
            unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCSWINSZ, &raw const size) };
        }
    }
}

/// Once the task has closed its input, the rest is left with the command.
fn feed(
    unread: &mpsc::Receiver<Option<Input>>,
    mut sink: File,
    is_terminal: bool,
    line: &Line<Output>,
) -> io::Result<()> {
    let mut ends_needed = 1;
    while let Ok(Some(Input::Bytes(bytes))) = unread.recv() {
        sink.write_all(&bytes)?;
        ends_needed = if bytes.ends_with(b"\n") { 1 } else { 2 };
        line.used();
    }
    if is_terminal {
        sink.write_all(&TERMINAL_END.repeat(ends_needed))?;
    }
    Ok(())
}
