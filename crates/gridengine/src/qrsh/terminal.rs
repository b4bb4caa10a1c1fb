//! The user's own terminal, while the job has one on its node.

use std::io;

use nix::libc;
use nix::sys::termios::{SetArg, Termios, cfmakeraw, tcgetattr, tcsetattr};
use protocol::stream::Control;

/// Passes every key on as it is typed, until it is dropped.
pub struct Raw(Termios);

impl Raw {
    /// `None` if standard input is not a terminal.
    pub fn enter() -> Option<Self> {
        let usual = tcgetattr(io::stdin()).ok()?;
        let mut raw = usual.clone();
        cfmakeraw(&mut raw);
        tcsetattr(io::stdin(), SetArg::TCSADRAIN, &raw).ok()?;
        Some(Self(usual))
    }
}

impl Drop for Raw {
    fn drop(&mut self) {
        let _ = tcsetattr(io::stdin(), SetArg::TCSADRAIN, &self.0);
    }
}

pub fn size() -> Option<Control> {
    let mut size = libc::winsize {
        ws_row: 0,
        ws_col: 0,
        ws_xpixel: 0,
        ws_ypixel: 0,
    };
    // SAFETY: the request writes one `winsize`, which is what it is given.
    let mut ask = |descriptor| unsafe { libc::ioctl(descriptor, libc::TIOCGWINSZ, &raw mut size) };
    let found = (0..=2).any(|descriptor| ask(descriptor) == 0);
    found.then_some(Control::Resize {
        rows: size.ws_row,
        columns: size.ws_col,
    })
}
