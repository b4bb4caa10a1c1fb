//! qacct's command line.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use protocol::command::ReadAccounting;
use scheduler::{JobRef, QueuePattern, Record, TaskRange, Time};

use crate::listing::unknown_option;
use crate::session::Words;
use crate::values::{Calendar, is_number, parse_queues, parse_targets, parse_tasks};

#[rustfmt::skip]
pub const HELP: [(&str, &str); 21] = [
    ("-A [account]", "sum by account, or for this one"),
    ("-ar [id]", "refused: there are no advance reservations"),
    ("-b date_time", "only jobs that started at or after [[CC]YY]MMDDhhmm[.SS]"),
    ("-d days", "only the last days, or as many after -b or before -e"),
    ("-D [department]", "sum by department; there is only defaultdepartment"),
    ("-e date_time", "only jobs that started at or before this time"),
    ("-E", "-b, -d and -e go by when jobs ended"),
    ("-f file", "refused: the master keeps the records"),
    ("-g [group]", "sum by group, or for this one"),
    ("-h [host]", "sum by host, or for this one"),
    ("-help", "print this help"),
    ("-j [id|name|pattern]", "list the record of each try, not sums"),
    ("--json", "print JSON"),
    ("-l resource=value,...", "only jobs in queues that offer this"),
    ("-m", "no effect: a parallel job has one record"),
    ("-o [owner]", "sum by owner, or for this one; -u is the same"),
    ("-P [project]", "sum by project, or for this one"),
    ("-pe [environment]", "sum by parallel environment, or for this one"),
    ("-q [queue]", "sum by queue, or by host for the queues that match"),
    ("-slots [count]", "sum by count of slots, or for this one"),
    ("-t first[-last[:step]]", "with -j, only these tasks"),
];

/// What records can be grouped by, in the order of a summary's columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Column {
    Host,
    Queue,
    Group,
    Owner,
    Project,
    Department,
    Account,
    Environment,
    Slots,
}

impl Column {
    pub fn of(self, record: &Record) -> Cow<'_, str> {
        Cow::Borrowed(match self {
            Self::Host => &record.host,
            Self::Queue => &record.queue,
            Self::Group => &record.owner.group,
            Self::Owner => &record.owner.name,
            Self::Project => record.project.as_deref().unwrap_or("NONE"),
            Self::Department => "defaultdepartment",
            Self::Account => record.account.as_deref().unwrap_or("sge"),
            Self::Environment => record.parallel_environment.as_deref().unwrap_or("NONE"),
            Self::Slots => return record.slots.to_string().into(),
        })
    }

    /// In a table, and in JSON.
    pub fn titles(self) -> (&'static str, &'static str) {
        match self {
            Self::Host => ("HOST", "host"),
            Self::Queue => ("CLUSTER QUEUE", "queue"),
            Self::Group => ("GROUP", "group"),
            Self::Owner => ("OWNER", "owner"),
            Self::Project => ("PROJECT", "project"),
            Self::Department => ("DEPARTMENT", "department"),
            Self::Account => ("ACCOUNT", "account"),
            Self::Environment => ("PE", "parallel_environment"),
            Self::Slots => ("SLOTS", "slots"),
        }
    }
}

#[derive(Debug, Default)]
pub struct Query {
    pub help: bool,
    pub json: bool,
    pub lists_records: bool,
    pub job: Option<JobRef>,
    pub tasks: Vec<TaskRange>,
    /// Each with the one value that is wanted, if it was given one.
    pub columns: BTreeMap<Column, Option<String>>,
    pub queues: Vec<QueuePattern>,
    pub resources: Vec<String>,
    pub from: Option<Time>,
    pub until: Option<Time>,
    pub by_end: bool,
}

impl Query {
    pub fn read(arguments: &[String], calendar: &Calendar) -> Result<Self, String> {
        let mut query = Self::default();
        let mut days = None;
        let mut words = Words(arguments);
        while let Some(word) = words.next() {
            match word {
                "-help" | "--help" => query.help = true,
                "--json" | "-json" => query.json = true,
                "-b" => query.from = Some(calendar.parse(words.value(word)?)?),
                "-e" => query.until = Some(calendar.parse(words.value(word)?)?),
                "-d" => days = Some(parse_days(words.value(word)?)?),
                "-E" => query.by_end = true,
                "-m" => {}
                "-l" => query.resources.push(words.value(word)?.to_owned()),
                "-j" => query.choose_job(words.optional_value())?,
                "-t" => {
                    for range in words.value(word)?.split(',') {
                        query.tasks.push(parse_tasks(range)?);
                    }
                }
                "-q" => {
                    query.columns.insert(Column::Queue, None);
                    if let Some(list) = words.optional_value() {
                        query.queues = parse_queues(list)?;
                        query.columns.entry(Column::Host).or_default();
                    }
                }
                "-ar" => {
                    return Err("-ar is not supported: there are no advance reservations".into());
                }
                "-f" => {
                    return Err(
                        "-f is not supported: the master keeps the records; leave it out".into(),
                    );
                }
                _ => query.add_column(word, &mut words)?,
            }
        }
        if !query.tasks.is_empty() && !query.lists_records {
            return Err("-t chooses tasks only together with -j".to_owned());
        }
        match (days, query.from, query.until) {
            (None, ..) => {}
            (Some(_), Some(_), Some(_)) => return Err("give at most two of -b, -d and -e".into()),
            (Some(span), Some(from), None) => query.until = Some(from + span),
            (Some(span), None, until) => {
                let millis = u64::try_from(span.as_millis()).unwrap_or(u64::MAX);
                query.from = Some(Time(until.unwrap_or(calendar.now).0.saturating_sub(millis)));
            }
        }
        // Dates are given to the second, and records are kept to the millisecond.
        query.until = query.until.map(|until| until + Duration::from_millis(999));
        Ok(query)
    }

    fn choose_job(&mut self, text: Option<&str>) -> Result<(), String> {
        self.lists_records = true;
        let Some(text) = text else { return Ok(()) };
        let Ok([target]) = <[_; 1]>::try_from(parse_targets(text)?) else {
            return Err(format!("-j takes one id, name or pattern, not {text:?}"));
        };
        self.job = Some(target.job);
        self.tasks.extend(target.tasks);
        Ok(())
    }

    fn add_column(&mut self, option: &str, words: &mut Words) -> Result<(), String> {
        let column = match option {
            "-h" => Column::Host,
            "-g" => Column::Group,
            "-o" | "-u" => Column::Owner,
            "-P" => Column::Project,
            "-D" => Column::Department,
            "-A" => Column::Account,
            "-pe" => Column::Environment,
            "-slots" => Column::Slots,
            _ => return Err(unknown_option(option)),
        };
        let wanted = words.optional_value();
        if let Some(count) = wanted.filter(|count| column == Column::Slots && !is_number(count)) {
            return Err(format!("-slots takes a count, not {count:?}"));
        }
        self.columns.insert(column, wanted.map(String::from));
        Ok(())
    }

    /// As much of the query as the master can apply.
    pub fn request(&self) -> ReadAccounting {
        let (job, name) = match &self.job {
            Some(JobRef::Id(id)) => (Some(*id), None),
            Some(JobRef::Name(name)) => (None, Some(name.clone())),
            None => (None, None),
        };
        let owner = self.columns.get(&Column::Owner).cloned().flatten();
        ReadAccounting {
            job,
            name,
            owner: owner.filter(|owner| !owner.contains(['*', '?', '['])),
            started_from: self.from.filter(|_| !self.by_end),
            started_until: self.until.map(|until| until + Duration::from_millis(1)),
            cursor: 0,
        }
    }
}

fn parse_days(text: &str) -> Result<Duration, String> {
    let span = text.parse::<f64>().ok();
    span.and_then(|days| Duration::try_from_secs_f64(days * 86_400.0).ok())
        .ok_or_else(|| format!("-d takes a number of days, not {text:?}"))
}
