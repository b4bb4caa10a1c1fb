//! Amounts of memory and disk.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

const UNITS: [(char, u64); 4] = [
    ('T', 1 << 40),
    ('G', 1 << 30),
    ('M', 1 << 20),
    ('K', 1 << 10),
];

/// A number of bytes. `8G`, `8 GB` and `8GiB` all mean 8 × 2³⁰, as they do for memory and on EC2.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Size(pub u64);

impl Size {
    pub const fn gib(count: u64) -> Self {
        Self(count << 30)
    }

    /// Rounded up, since EC2 sizes volumes in whole GiB.
    pub fn whole_gib(self) -> u64 {
        self.0.div_ceil(1 << 30)
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected a size with a unit, such as 512M, 8G or 1.5T")]
pub struct NotASize;

impl FromStr for Size {
    type Err = NotASize;

    fn from_str(text: &str) -> Result<Self, NotASize> {
        let text = text.trim().to_ascii_uppercase();
        let digits = text.find(|c: char| !c.is_ascii_digit() && c != '.');
        let (number, unit) = text.split_at(digits.ok_or(NotASize)?);
        let (_, scale) = UNITS
            .iter()
            .find(|(letter, _)| {
                matches!(
                    unit.trim_start().strip_prefix(*letter),
                    Some("" | "B" | "I" | "IB")
                )
            })
            .ok_or(NotASize)?;
        let bytes = number.parse::<f64>().map_err(|_| NotASize)? * *scale as f64;
        (bytes < i64::MAX as f64)
            .then_some(Self(bytes as u64))
            .ok_or(NotASize)
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match UNITS.iter().find(|(_, scale)| self.0 >= *scale) {
            Some((letter, scale)) if self.0.is_multiple_of(*scale) => {
                write!(f, "{}{letter}", self.0 / scale)
            }
            Some((letter, scale)) => write!(f, "{:.1}{letter}", self.0 as f64 / *scale as f64),
            None => write!(f, "{}B", self.0),
        }
    }
}
