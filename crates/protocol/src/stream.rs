//! What an interactive command and a node say to each other. The master only passes it on.
//!
//! The command sends a [`Greeting`], and from then on each side has a [`Line`]. A line keeps what
//! it has sent until the other side has used it, and sends only so far ahead. So a slow reader
//! holds the writer back, a signal never waits behind data, and when a connection breaks, as at a
//! restart of the master, the next one takes up where it left off.

use std::collections::VecDeque;
use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::marker::PhantomData;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;

use scheduler::Blob;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::frame;

/// The most bytes of data in one item.
const CHUNK: usize = 64 << 10;
pub const FRAME_LIMIT: u32 = 2 * CHUNK as u32;

/// How many items a side may send that the other has not used.
const WINDOW: usize = 16;

/// The command's first frame on each connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Greeting {
    /// Random, and the same on each connection. A step is known again by it.
    pub token: u64,
    /// Whether [`Control::Begin`] may have been sent. If so, no step may be started anew.
    pub resumed: bool,
}

/// For the task's standard input.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Input {
    Bytes(Blob),
    End,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Output {
    Stdout(Blob),
    Stderr(Blob),
    /// The last item, with the status that a shell would give.
    Exit(u8),
}

/// These overtake items, and are lost with a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Control {
    /// From either side, first on each connection.
    Present,
    /// The command's answer to [`Control::Present`]. The task does not start before it.
    Begin,
    Resize {
        rows: u16,
        columns: u16,
    },
    /// By its number.
    Signal(i32),
    /// From the command: it wants no more, so the task is to end. From the node: there is no task.
    HangUp,
}

impl Control {
    pub fn frame(self) -> Vec<u8> {
        encode(&Frame::<()>::Control(self))
    }
}

#[derive(Serialize, Deserialize)]
enum Frame<T> {
    Item(u64, T),
    /// How many items the sender has used in all.
    Used(u64),
    Control(Control),
}

pub enum Arrival<T> {
    /// Each comes once and in order. Call [`Line::used`] when it has been dealt with.
    Item(T),
    Control(Control),
}

/// One side of a stream, over one connection after another. Several threads use it at once.
pub struct Line<Out> {
    ledger: Mutex<Ledger>,
    changed: Condvar,
    /// Taken before `ledger`, and never by the reader, so that a blocked write holds up no read.
    writer: Mutex<Option<UnixStream>>,
    sends: PhantomData<fn(Out)>,
}

#[derive(Default)]
struct Ledger {
    /// The frames of the items that the other side has not used, and how many came before them.
    kept: VecDeque<Vec<u8>>,
    delivered: u64,
    received: u64,
    used: u64,
    connection: Option<UnixStream>,
    connections: u64,
    patience: Option<Duration>,
}

impl<Out> Default for Line<Out> {
    fn default() -> Self {
        Self {
            ledger: Mutex::default(),
            changed: Condvar::new(),
            writer: Mutex::default(),
            sends: PhantomData,
        }
    }
}

impl<Out: Serialize> Line<Out> {
    /// Waits for room. `false` if patience ran out, and the item was dropped.
    pub fn send(&self, item: Out) -> bool {
        if !self.wait_until_fewer_than(WINDOW) {
            return false;
        }
        let mut writer = lock(&self.writer);
        let mut ledger = lock(&self.ledger);
        let number = ledger.delivered + ledger.kept.len() as u64;
        let bytes = encode(&Frame::Item(number, item));
        ledger.kept.push_back(bytes.clone());
        drop(ledger);
        write(&mut writer, &bytes);
        true
    }

    /// Sends what `source` gives until it ends or fails, or patience runs out.
    pub fn send_all(&self, mut source: impl Read, wrap: fn(Blob) -> Out) {
        let mut buffer = vec![0; CHUNK];
        loop {
            match source.read(&mut buffer) {
                Ok(length @ 1..) if self.send(wrap(buffer[..length].into())) => {}
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                // Another program that shares the descriptor has made it so.
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    std::thread::sleep(Duration::from_millis(10));
                }
                _ => return,
            }
        }
    }

    /// `false` if there is no connection.
    pub fn control(&self, control: Control) -> bool {
        write(&mut lock(&self.writer), &control.frame())
    }

    /// Lets the other side send one more item.
    pub fn used(&self) {
        let mut writer = lock(&self.writer);
        let mut ledger = lock(&self.ledger);
        ledger.used += 1;
        let bytes = encode(&Frame::<Out>::Used(ledger.used));
        drop(ledger);
        write(&mut writer, &bytes);
    }

    /// Waits until the other side has used every item, or patience runs out.
    pub fn flush(&self) {
        self.wait_until_fewer_than(1);
    }

    /// From now on, gives up once the other side has used nothing for this long.
    pub fn lose_patience(&self, after: Duration) {
        let patience = &mut lock(&self.ledger).patience;
        *patience = Some(patience.map_or(after, |earlier| earlier.min(after)));
        self.changed.notify_all();
    }

    pub fn disconnect(&self) {
        lock(&self.ledger).replace_connection(None);
    }

    /// Uses `stream` in place of any other until it breaks. `receive` must not wait on this line.
    pub fn serve<In: DeserializeOwned>(
        &self,
        stream: UnixStream,
        mut receive: impl FnMut(Arrival<In>),
    ) -> io::Result<()> {
        let (writer, closer) = (stream.try_clone()?, stream.try_clone()?);
        let connection = lock(&self.ledger).replace_connection(Some(closer));
        std::thread::scope(|scope| {
            // Both sides may have much to repeat, so each must read while it does.
            let (ready, wait) = mpsc::channel();
            let repeat = move || self.repeat(writer, connection, ready);
            std::thread::Builder::new().spawn_scoped(scope, repeat)?;
            // Or an answer to the first frame could find no connection to go on.
            let _ = wait.recv();
            let mut reader = BufReader::new(&stream);
            while let Ok(frame) = frame::read_blocking(&mut reader, FRAME_LIMIT) {
                let mut ledger = lock(&self.ledger);
                match frame {
                    Frame::Item(number, item) if ledger.admit(number) => {
                        // Under the lock, since the last connection's reader may still be at work.
                        receive(Arrival::Item(item));
                    }
                    Frame::Item(..) => {}
                    Frame::Used(count) => {
                        ledger.release(count);
                        self.changed.notify_all();
                    }
                    Frame::Control(control) => {
                        drop(ledger);
                        receive(Arrival::Control(control));
                    }
                }
            }
            stream.shutdown(Shutdown::Both)
        })
    }

    fn repeat(&self, stream: UnixStream, connection: u64, ready: mpsc::Sender<()>) {
        let mut writer = lock(&self.writer);
        drop(ready);
        let ledger = lock(&self.ledger);
        if ledger.connections != connection {
            return;
        }
        let mut bytes = Control::Present.frame();
        bytes.extend(encode(&Frame::<Out>::Used(ledger.used)));
        bytes.extend(ledger.kept.iter().flatten());
        drop(ledger);
        *writer = Some(stream);
        write(&mut writer, &bytes);
    }

    fn wait_until_fewer_than(&self, items: usize) -> bool {
        let mut ledger = lock(&self.ledger);
        while ledger.kept.len() >= items {
            let patience = ledger.patience;
            let wait = patience.unwrap_or(Duration::from_secs(3600));
            let waited = self.changed.wait_timeout(ledger, wait);
            let outcome;
            (ledger, outcome) = waited.unwrap_or_else(PoisonError::into_inner);
            if outcome.timed_out() && patience.is_some() {
                ledger.patience = Some(Duration::ZERO);
                return false;
            }
        }
        true
    }
}

impl Ledger {
    /// Not an item that came before, nor one that the sender had no room for.
    fn admit(&mut self, number: u64) -> bool {
        let admitted = number == self.received && number < self.used + 2 * WINDOW as u64;
        self.received += u64::from(admitted);
        admitted
    }

    fn release(&mut self, count: u64) {
        while self.delivered < count && self.kept.pop_front().is_some() {
            self.delivered += 1;
        }
    }

    /// Closing the old one frees any thread that is writing to it.
    fn replace_connection(&mut self, new: Option<UnixStream>) -> u64 {
        if let Some(old) = std::mem::replace(&mut self.connection, new) {
            let _ = old.shutdown(Shutdown::Both);
        }
        self.connections += 1;
        self.connections
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn encode<T: Serialize>(frame: &Frame<T>) -> Vec<u8> {
    let mut bytes = Vec::new();
    frame::encode(frame, &mut bytes).expect("a frame of a stream is small, plain data");
    bytes
}

fn write(writer: &mut Option<UnixStream>, bytes: &[u8]) -> bool {
    writer.take_if(|stream| stream.write_all(bytes).is_err());
    writer.is_some()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::thread;

    use super::*;

    /// Joins the two by a new connection. What `receiver` gets goes to `items`.
    fn connect(sender: &Arc<Line<u32>>, receiver: &Arc<Line<u32>>, items: &mpsc::Sender<u32>) {
        let (near, far) = UnixStream::pair().unwrap();
        for (line, stream) in [(sender.clone(), near), (receiver.clone(), far)] {
            let items = items.clone();
            thread::spawn(move || {
                line.serve(stream, |arrival| {
                    if let Arrival::Item(item) = arrival {
                        let _ = items.send(item);
                    }
                })
            });
        }
    }

    #[test]
    fn every_item_arrives_once_and_in_order_over_connections_that_break() {
        let (sender, receiver) = (Arc::<Line<u32>>::default(), Arc::default());
        let (items, arrived) = mpsc::channel();
        connect(&sender, &receiver, &items);
        let sending = thread::spawn({
            let sender = sender.clone();
            move || {
                assert!((0..2000).all(|item| sender.send(item)));
                sender.flush();
            }
        });
        for expected in 0..2000 {
            assert_eq!(arrived.recv(), Ok(expected));
            if expected % 97 == 50 {
                receiver.disconnect();
                connect(&sender, &receiver, &items);
            }
            receiver.used();
        }
        sending.join().unwrap();
        assert!(arrived.try_recv().is_err());
    }

    #[test]
    fn an_answer_to_the_first_frame_is_never_dropped() {
        for _ in 0..200 {
            let (near, mut far) = UnixStream::pair().unwrap();
            far.write_all(&Control::Present.frame()).unwrap();
            far.shutdown(Shutdown::Write).unwrap();
            let (line, mut answered) = (Line::<u32>::default(), false);
            let _ = line.serve::<u32>(near, |_| answered = line.control(Control::Begin));
            assert!(answered);
        }
    }

    #[test]
    fn a_side_that_uses_nothing_holds_the_sender_back() {
        let (sender, receiver) = (Arc::<Line<u32>>::default(), Arc::default());
        let (items, _arrived) = mpsc::channel();
        connect(&sender, &receiver, &items);
        sender.lose_patience(Duration::from_millis(50));
        assert_eq!((0..).take_while(|&item| sender.send(item)).count(), WINDOW);
    }
}
