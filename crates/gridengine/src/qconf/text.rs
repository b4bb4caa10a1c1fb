//! The syntax that all of `qconf`'s files share.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;

use scheduler::{PerHost, Site};

use super::admin::Outcome;
use crate::session::cause;
use crate::submit::text::tidy;
use crate::values::is_number;

const FILE_LIMIT: u64 = 4 << 20;
const NAME_LIMIT: usize = 255;

/// A file's lines, with continued ones joined and without comments or empty ones.
pub struct Document {
    pub name: String,
    pub lines: Vec<Line>,
}

pub struct Line {
    /// Where it starts, counting from 1.
    pub number: usize,
    pub text: String,
}

impl Line {
    pub fn key_and_value(&self) -> (String, &str) {
        let (key, value) = self.text.split_once(' ').unwrap_or((&self.text, ""));
        (key.to_lowercase(), value.trim_start())
    }
}

impl Document {
    pub fn open(path: &str) -> Outcome<Self> {
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(FILE_LIMIT + 1).read_to_end(&mut bytes))
            .map_err(|error| format!("cannot read {path:?}: {}", cause(&error)))?;
        if bytes.len() as u64 > FILE_LIMIT {
            let limit = FILE_LIMIT >> 20;
            return Err(format!(
                "{path:?} is over the limit of {limit} MiB; is it the right file?"
            ));
        }
        Self::parse(path, &String::from_utf8_lossy(&tidy(bytes)))
    }

    pub fn parse(name: &str, text: &str) -> Outcome<Self> {
        let mut lines: Vec<Line> = Vec::new();
        let mut continued = false;
        for (number, raw) in (1..).zip(text.lines()) {
            let text = clean(raw).map_err(|why| format!("{name}:{number}: {why}"))?;
            let unfinished = text.strip_suffix('\\');
            let part = unfinished.unwrap_or(&text).trim_end();
            match lines.last_mut() {
                _ if part.is_empty() => continued &= !raw.trim().is_empty(),
                Some(last) if continued => last.text.extend([" ", part]),
                _ => lines.push(Line {
                    number,
                    text: part.to_owned(),
                }),
            }
            if !part.is_empty() {
                continued = unfinished.is_some();
            }
        }
        let name = name.to_owned();
        Ok(Self { name, lines })
    }

    pub fn blame(&self, line: &Line, why: impl Display) -> String {
        format!("{}:{}: {why}", self.name, line.number)
    }
}

/// Without its comment, and with every kind of blank a space.
pub fn clean(line: &str) -> Outcome<String> {
    let (mut text, mut quote) = (String::new(), None);
    for letter in line.chars() {
        match letter {
            '#' if quote.is_none() && (text.is_empty() || text.ends_with(' ')) => break,
            '"' | '\'' if quote.is_none() => quote = Some(letter),
            _ if quote == Some(letter) => quote = None,
            '\0' | char::REPLACEMENT_CHARACTER => {
                return Err("this is not UTF-8 text; save the file as UTF-8".to_owned());
            }
            _ if letter.is_control() && !letter.is_whitespace() => {
                return Err(format!(
                    "there is a control character, {letter:?}; delete it"
                ));
            }
            _ => {}
        }
        text.push(if letter.is_whitespace() { ' ' } else { letter });
    }
    Ok(text.trim().to_owned())
}

pub fn is_none(text: &str) -> bool {
    text.is_empty() || text.eq_ignore_ascii_case("none")
}

/// Refuses what lists, patterns and queue instances give a meaning to.
pub fn check_name(name: &str) -> Outcome<&str> {
    let plain = |letter: char| letter.is_alphanumeric() || "._-+".contains(letter);
    if is_none(name) || name.starts_with('-') || name.len() > NAME_LIMIT || !name.chars().all(plain)
    {
        return Err(format!(
            "{name:?} is not a valid name; use up to {NAME_LIMIT} letters, digits and . _ - +"
        ));
    }
    Ok(name)
}

/// A host, in lower case, or an `@group`.
pub fn read_host(name: &str) -> Outcome<String> {
    match name.strip_prefix('@') {
        Some(group) => check_name(group).map(|_| name.to_owned()),
        None => check_name(name).map(str::to_lowercase),
    }
}

/// Whether it is one of the names that nodes get.
pub fn could_join(name: &str) -> bool {
    name == "master"
        || name
            .strip_prefix("node")
            .is_some_and(|n| is_number(n) && n.len() >= 3)
}

/// Refuses a host that can never be there, since a setting for it would do nothing.
pub fn check_host(site: &Site, name: &str) -> Outcome {
    if could_join(name) || site.host_groups.contains_key(name) {
        return Ok(());
    }
    Err(match name.starts_with('@') {
        true => format!("Host group {name:?} does not exist; `qconf -shgrpl` lists them"),
        false => format!(
            "no node will be called {name:?}; write master, node001 and so on, or an @group"
        ),
    })
}

/// Reads `default,[host=value],[@group=value]`. The default is empty if there is none.
pub fn read_per_host(text: &str) -> Outcome<PerHost<String>> {
    let (mut rest, mut overrides) = (text.trim_end_matches([',', ' ']), Vec::new());
    while let Some((before, entry)) = rest
        .strip_suffix(']')
        .and_then(|rest| rest.rsplit_once('['))
        && let Some((host, value)) = entry.split_once('=')
        && (before.is_empty() || before.ends_with([',', ' ']))
        && let Ok(host) = read_host(host.trim())
    {
        overrides.push((host, value.trim().to_owned()));
        rest = before.trim_end_matches([',', ' ']);
    }
    overrides.reverse();
    let mut hosts: Vec<_> = overrides.iter().map(|(host, _)| host).collect();
    hosts.sort();
    if let Some(pair) = hosts.windows(2).find(|pair| pair[0] == pair[1]) {
        return Err(format!("{} has two values; keep one", pair[0]));
    }
    let default = rest.to_owned();
    Ok(PerHost { default, overrides })
}

pub fn print_per_host(setting: &PerHost<String>) -> String {
    let overrides = setting.overrides.iter();
    let overrides = overrides.map(|(host, value)| format!(",[{host}={value}]"));
    setting.default.clone() + &String::from_iter(overrides)
}

/// The word for `value` in a table of keywords.
pub fn keyword<T: PartialEq>(table: &[(&'static str, T)], value: &T) -> &'static str {
    let found = table.iter().find(|(_, known)| known == value);
    found.map_or("", |&(word, _)| word)
}

pub fn read_keyword<T: Copy>(table: &[(&str, T)], text: &str) -> Outcome<T> {
    let found = table
        .iter()
        .find(|(word, _)| word.eq_ignore_ascii_case(text));
    found.map(|&(_, value)| value).ok_or_else(|| {
        let words: Vec<_> = table.iter().map(|&(word, _)| word).collect();
        format!("{text:?} is not one of {}", words.join(" "))
    })
}
