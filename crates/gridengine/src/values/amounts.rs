//! The value of a resource: memory, time, numbers, flags and text.

use scheduler::{Kind, Value};

use super::is_number;

const INFINITY: &str = "INFINITY";

/// Largest first. A capital counts in 1024s and a small letter in 1000s.
const UNITS: [(char, i64); 8] = [
    ('T', 1 << 40),
    ('G', 1 << 30),
    ('M', 1 << 20),
    ('K', 1 << 10),
    ('t', 1_000_000_000_000),
    ('g', 1_000_000_000),
    ('m', 1_000_000),
    ('k', 1_000),
];

pub fn parse_value(kind: Kind, text: &str) -> Result<Value, String> {
    let text = text.trim();
    match kind {
        Kind::Memory => parse_memory(text).map(Value::Amount),
        Kind::Time => parse_time(text).map(Value::Amount),
        Kind::Flag => parse_flag(text).map(Value::Flag),
        Kind::Integer => signed(text, 1)
            .filter(|_| signed(text, 1000).is_none_or(|n| n % 1000 == 0 || n == Value::UNLIMITED))
            .map(Value::Amount)
            .ok_or_else(|| format!("cannot read {text:?}; write a whole number, such as 2")),
        Kind::Real => signed(text, Value::REAL_ONE)
            .map(Value::Amount)
            .ok_or_else(|| format!("cannot read {text:?}; write a number, such as 1.5")),
        Kind::Text | Kind::CaselessText | Kind::PatternText | Kind::Host => {
            Ok(Value::Text(text.to_owned()))
        }
    }
}

/// The shortest text that reads back as the same value. A time is a count of seconds.
pub fn format_value(kind: Kind, value: &Value) -> String {
    match (kind, value) {
        (_, Value::Text(text)) => text.clone(),
        (_, &Value::Flag(set)) => format_flag(set).to_owned(),
        (_, &Value::Amount(Value::UNLIMITED)) => INFINITY.to_owned(),
        (Kind::Memory, &Value::Amount(bytes)) => format_memory(bytes),
        (Kind::Real, &Value::Amount(millionths)) => {
            (millionths as f64 / Value::REAL_ONE as f64).to_string()
        }
        (_, Value::Amount(amount)) => amount.to_string(),
    }
}

/// In bytes.
pub fn parse_memory(text: &str) -> Result<i64, String> {
    scaled(text.trim(), 1)
        .ok_or_else(|| format!("cannot read {text:?}; write a size such as 512M, 4G or 1.5G"))
}

/// Exact, as in `1536M`.
pub fn format_memory(bytes: i64) -> String {
    if bytes == Value::UNLIMITED {
        return INFINITY.to_owned();
    }
    let whole = UNITS
        .iter()
        .filter(|&&(_, size)| bytes != 0 && bytes % size == 0);
    match whole.max_by_key(|&&(_, size)| size) {
        Some((letter, size)) => format!("{}{letter}", bytes / size),
        None => bytes.to_string(),
    }
}

/// Rounded for a report, as in `23.5G`.
pub fn round_memory(bytes: u64, decimals: usize) -> String {
    let bytes = bytes as f64;
    match UNITS[..4].iter().find(|&&(_, size)| bytes >= size as f64) {
        Some(&(letter, size)) => format!("{:.decimals$}{letter}", bytes / size as f64),
        None => format!("{bytes:.decimals$}"),
    }
}

/// In seconds. Takes `3600`, `1:00:00`, `1::`, and also `1h`, `1h30m` and `2-12:00:00`.
pub fn parse_time(text: &str) -> Result<i64, String> {
    let trimmed = text.trim();
    let seconds = match trimmed.split(':').collect::<Vec<_>>()[..] {
        [word] if is_infinity(word) => Some(Value::UNLIMITED),
        [word] => decimal(word, 1).or_else(|| time_with_units(word)),
        [first, second] if is_number(first) && is_number(second) => {
            return Err(format!(
                "{text:?} could be hours or minutes; write {first}:{second}:00 or 0:{first}:{second}"
            ));
        }
        [hours, minutes, seconds] => {
            let (days, hours) = hours.split_once('-').unwrap_or(("0", hours));
            clock_time([days, hours, minutes, seconds]).filter(|_| !days.is_empty())
        }
        [days, hours, minutes, seconds] => clock_time([days, hours, minutes, seconds]),
        _ => None,
    };
    seconds.ok_or_else(|| format!("cannot read {text:?}; write a time such as 3600 or 1:00:00"))
}

/// As `HH:MM:SS`.
pub fn format_time(seconds: i64) -> String {
    if seconds == Value::UNLIMITED {
        return INFINITY.to_owned();
    }
    let (hours, minutes) = (seconds / 3600, seconds / 60 % 60);
    format!("{hours:02}:{minutes:02}:{:02}", seconds % 60)
}

pub fn parse_flag(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "y" | "yes" | "t" | "true" | "on" | "1" => Ok(true),
        "n" | "no" | "f" | "false" | "off" | "0" => Ok(false),
        _ => Err(format!("{text:?} is neither yes nor no; write y or n")),
    }
}

pub fn format_flag(set: bool) -> &'static str {
    if set { "TRUE" } else { "FALSE" }
}

fn is_infinity(text: &str) -> bool {
    ["infinity", "inf", "unlimited"]
        .iter()
        .any(|word| text.eq_ignore_ascii_case(word))
}

fn signed(text: &str, one: i64) -> Option<i64> {
    match text.strip_prefix('-') {
        Some(magnitude) => scaled(magnitude, one).map(|amount| -amount),
        None => scaled(text, one),
    }
}

/// A number with perhaps a unit, in parts of which `one` make 1.
fn scaled(text: &str, one: i64) -> Option<i64> {
    if is_infinity(text) {
        return Some(Value::UNLIMITED);
    }
    if let Some(digits) = text.strip_prefix("0x") {
        let number = u64::from_str_radix(digits, 16).ok()?;
        return i64::try_from(number).ok()?.checked_mul(one);
    }
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit = text[number.len()..].trim_end_matches(['b', 'B']);
    let size = match *unit.as_bytes() {
        [] => 1,
        [letter] => unit_size(letter)?,
        [letter, b'i' | b'I'] => unit_size(letter.to_ascii_uppercase())?,
        _ => return None,
    };
    decimal(number.trim_end(), size.checked_mul(one)?)
}

fn unit_size(letter: u8) -> Option<i64> {
    let unit = UNITS.iter().find(|&&(known, _)| known == letter.into());
    unit.map(|&(_, size)| size)
}

/// An unsigned number times `factor`, rounded.
fn decimal(text: &str, factor: i64) -> Option<i64> {
    if is_number(text) {
        return text.parse::<i64>().ok()?.checked_mul(factor);
    }
    if !text.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
        return None;
    }
    let product = (text.parse::<f64>().ok()? * factor as f64).round();
    (product < i64::MAX as f64).then_some(product as i64)
}

fn clock_time(parts: [&str; 4]) -> Option<i64> {
    let given = parts.into_iter().zip([86_400, 3600, 60, 1]);
    given
        .filter(|(part, _)| !part.is_empty())
        .try_fold(0_i64, |sum, (part, size)| {
            sum.checked_add(decimal(part, size)?)
        })
}

fn time_with_units(mut text: &str) -> Option<i64> {
    let mut total = 0_i64;
    loop {
        let (number, rest) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic())?);
        text = rest.trim_start_matches(|c: char| c.is_ascii_alphabetic());
        let size = match rest[..rest.len() - text.len()].to_lowercase().as_str() {
            "d" | "day" | "days" => 86_400,
            "h" | "hr" | "hrs" | "hour" | "hours" => 3600,
            "m" | "min" | "mins" | "minute" | "minutes" => 60,
            "s" | "sec" | "secs" | "second" | "seconds" => 1,
            _ => return None,
        };
        total = total.checked_add(decimal(number.trim(), size)?)?;
        if text.is_empty() {
            return Some(total);
        }
    }
}
