//! What every command has: its output, its line to the master, and a way to walk its arguments.

use std::fmt::Display;
use std::io::{self, BufWriter, Stdout, Write};

use protocol::client::Client;
use protocol::socket;

pub struct Session {
    /// Flushed when the command ends. Flush it yourself before a long wait.
    pub out: BufWriter<Stdout>,
    /// Connects at the first call.
    pub master: Client,
}

impl Session {
    pub(crate) fn from_environment() -> Self {
        Self {
            out: BufWriter::with_capacity(64 << 10, io::stdout()),
            master: Client::new(socket::path_from_environment()),
        }
    }

    /// Writes a line to standard error, after all the output so far.
    pub fn warn(&mut self, line: impl Display) {
        // A failed flush is met again at the end, and a broken standard error cannot be reported.
        let _ = self.out.flush();
        let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
    }
}

/// The arguments that a parser has not read yet.
#[derive(Clone, Copy)]
pub struct Words<'a>(pub &'a [String]);

impl<'a> Words<'a> {
    pub fn peek(self) -> Option<&'a str> {
        self.0.first().map(String::as_str)
    }

    /// The argument that `option` must have.
    pub fn value(&mut self, option: &str) -> Result<&'a str, String> {
        self.next()
            .ok_or_else(|| format!("{option} option must have argument; see -help"))
    }

    /// The argument that an option may have: the next word, unless that is an option.
    pub fn optional_value(&mut self) -> Option<&'a str> {
        self.peek().filter(|word| !word.starts_with('-'))?;
        self.next()
    }
}

impl<'a> Iterator for Words<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        self.0.split_off_first().map(String::as_str)
    }
}

/// The known name that `typed` is most likely a slip for.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let allowed = match typed.len() {
        0..=2 => 0,
        3..=5 => 1,
        6..=64 => 2,
        _ => return None,
    };
    let typed = typed.to_lowercase();
    let distances = known
        .into_iter()
        .map(|name| (strsim::osa_distance(&typed, &name.to_lowercase()), name));
    let (distance, name) = distances.min_by_key(|&(distance, _)| distance)?;
    (distance <= allowed).then_some(name)
}

/// Prints a command's `-help`: its usage, then each option with what it does.
pub fn write_help<'a>(
    out: &mut impl Write,
    usage: &str,
    options: impl IntoIterator<Item = (impl AsRef<str>, &'a str)>,
) -> io::Result<()> {
    writeln!(out, "clusterctl {}", env!("CARGO_PKG_VERSION"))?;
    writeln!(out, "usage: {usage}")?;
    for (option, help) in options {
        let option = format!("[{}]", option.as_ref().trim_end());
        writeln!(out, "   {option:<28} {help}")?;
    }
    Ok(())
}

/// What the system said, without the number that Rust adds.
pub fn cause(error: &io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or(&text).to_owned()
}
