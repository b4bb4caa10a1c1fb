//! Dates, in the local time zone.

use std::fmt::Display;
use std::time::SystemTime;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use scheduler::Time;

use super::is_number;

/// Reads the time zone once, so make one for a whole listing.
pub struct Calendar {
    zone: TimeZone,
    pub now: Time,
}

impl Calendar {
    pub fn local() -> Self {
        Self::new(TimeZone::system(), SystemTime::now().into())
    }

    pub fn new(zone: TimeZone, now: Time) -> Self {
        Self { zone, now }
    }

    /// As in `01/02/2027 09:20:00`.
    pub fn short(&self, time: Time) -> impl Display + use<> {
        self.civil(time).strftime("%m/%d/%Y %H:%M:%S")
    }

    /// As in `Sat Jan  2 09:20:00 2027`.
    pub fn long(&self, time: Time) -> impl Display + use<> {
        self.civil(time).strftime("%a %b %e %H:%M:%S %Y")
    }

    /// As in `2027-01-02T09:20:00`.
    pub fn iso(&self, time: Time) -> impl Display + use<> {
        self.civil(time).strftime("%Y-%m-%dT%H:%M:%S")
    }

    pub fn civil(&self, time: Time) -> DateTime {
        self.zone.to_datetime(timestamp(time))
    }

    /// Reads `[[CC]YY]MMDDhhmm[.SS]`.
    pub fn parse(&self, text: &str) -> Result<Time, String> {
        self.read(text).ok_or_else(|| {
            format!("{text:?} is not a date; write [[CC]YY]MMDDhhmm[.SS], as in 203012241830")
        })
    }

    fn read(&self, text: &str) -> Option<Time> {
        let (digits, seconds) = text.split_once('.').unwrap_or((text, "00"));
        if !is_number(digits) || !is_number(seconds) || seconds.len() != 2 {
            return None;
        }
        let (year, rest) = digits.split_at(digits.len().checked_sub(8)?);
        let year = match (year.len(), year.parse::<i16>()) {
            (0, _) => self.civil(self.now).year(),
            (2, Ok(year @ ..70)) => 2000 + year,
            (2, Ok(year)) => 1900 + year,
            (4, Ok(year)) => year,
            _ => return None,
        };
        let pair = |at: usize| rest[at..at + 2].parse().ok();
        let seconds = seconds.parse().ok()?;
        let civil = DateTime::new(year, pair(0)?, pair(2)?, pair(4)?, pair(6)?, seconds, 0).ok()?;
        let millis = self.zone.to_timestamp(civil).ok()?.as_millisecond();
        u64::try_from(millis).ok().map(Time)
    }
}

/// Prints as RFC 3339, in UTC.
pub fn timestamp(time: Time) -> Timestamp {
    let millis = i64::try_from(time.0).unwrap_or(i64::MAX);
    Timestamp::from_millisecond(millis).unwrap_or(Timestamp::MAX)
}
