//! How each type of setting is read and printed.

use std::collections::BTreeSet;

use scheduler::{Allocation, Kind, Site, Values};

use super::admin::{Draft, Outcome};
use super::text::{check_host, check_name, is_none, keyword, read_host, read_keyword};
use crate::listing::join;
use crate::values::{
    format_flag, format_memory, format_time, format_value, items, parse_flag, parse_memory,
    parse_resources, parse_time, parse_value, split_resources,
};

/// What `-aattr` and its kin see in a setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Single,
    Names,
    /// `resource=value` items.
    Pairs,
}

impl Shape {
    /// Each item's key and its whole text.
    pub fn items(self, site: &Site, text: &str) -> Vec<(String, String)> {
        let pair = |(name, value): (String, Option<String>)| {
            let name = site
                .resource(&name)
                .map_or(name, |resource| resource.name.clone());
            let whole = value.map_or_else(|| name.clone(), |value| format!("{name}={value}"));
            (name, whole)
        };
        match self {
            Self::Single => vec![(text.into(), text.into())],
            _ if is_none(text) => Vec::new(),
            Self::Names => items(text).map(|name| (name.into(), name.into())).collect(),
            Self::Pairs => split_resources(text).into_iter().map(pair).collect(),
        }
    }

    pub fn join(items: &[(String, String)]) -> String {
        or_none(join(items.iter().map(|(_, whole)| whole), ","))
    }
}

pub struct Codec<V> {
    pub shape: Shape,
    pub read: fn(&Draft, &str) -> Outcome<V>,
    pub print: fn(&Draft, &V) -> String,
    /// Whether `1:00:00` is shown as it was typed, and not as `3600`.
    pub keeps_spelling: bool,
}

impl<V> Clone for Codec<V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<V> Copy for Codec<V> {}

impl<V> Codec<V> {
    pub const fn new(
        shape: Shape,
        read: fn(&Draft, &str) -> Outcome<V>,
        print: fn(&Draft, &V) -> String,
    ) -> Self {
        Self {
            shape,
            read,
            print,
            keeps_spelling: false,
        }
    }

    const fn as_typed(self) -> Self {
        Self {
            keeps_spelling: true,
            ..self
        }
    }
}

pub fn or_none(text: String) -> String {
    if text.is_empty() {
        "NONE".to_owned()
    } else {
        text
    }
}

pub fn read_count(text: &str) -> Outcome<u32> {
    let amount = parse_value(Kind::Integer, text)?.amount();
    let count = amount.and_then(|amount| u32::try_from(amount).ok());
    count.ok_or_else(|| format!("{text:?} is not a number from 0 to {}", u32::MAX))
}

/// In the order given, each once.
fn read_list(text: &str, read: impl Fn(&str) -> Outcome<String>) -> Outcome<Vec<String>> {
    let names = items(text).filter(|name| !is_none(name)).map(read);
    let (mut names, mut seen) = (names.collect::<Outcome<Vec<_>>>()?, BTreeSet::new());
    names.retain(|name| seen.insert(name.clone()));
    Ok(names)
}

/// A user, or a Unix `@group`.
pub fn read_member(name: &str) -> Outcome<String> {
    check_name(name.trim_start_matches('@').trim_end_matches('$')).map(|_| name.to_owned())
}

pub const COUNT: Codec<u32> = Codec::new(
    Shape::Single,
    |_, text| read_count(text),
    |_, count| count.to_string(),
);

pub const FLAG: Codec<bool> = Codec::new(
    Shape::Single,
    |_, text| parse_flag(text).map_err(|_| format!("{text:?} is neither TRUE nor FALSE")),
    |_, &set| format_flag(set).to_owned(),
);

pub const NICENESS: Codec<i32> = Codec::new(
    Shape::Single,
    |_, text| {
        let number = text.parse().ok().filter(|nice| (-20..=20).contains(nice));
        number.ok_or_else(|| format!("{text:?} is not a nice value from -20 to 20"))
    },
    |_, nice| nice.to_string(),
);

pub const NOTICE: Codec<u32> = Codec::new(
    Shape::Single,
    |_, text| u32::try_from(parse_time(text)?).map_err(|_| format!("{text:?} is too long a time")),
    |_, &seconds| match seconds {
        60 => "00:00:60".to_owned(),
        _ => format_time(seconds.into()),
    },
)
.as_typed();

pub const TIME_LIMIT: Codec<i64> = Codec::new(
    Shape::Single,
    |_, text| parse_time(text),
    |_, &seconds| format_time(seconds),
)
.as_typed();

pub const MEMORY_LIMIT: Codec<i64> = Codec::new(
    Shape::Single,
    |_, text| parse_memory(text),
    |_, &bytes| format_memory(bytes),
)
.as_typed();

pub const PATH: Codec<String> = Codec::new(
    Shape::Single,
    |_, text| match text.starts_with('/') {
        true => Ok(text.to_owned()),
        false => Err(format!("{text:?} is not an absolute path; start it with /")),
    },
    |_, path| path.clone(),
);

pub const OPTIONAL_PATH: Codec<Option<String>> = Codec::new(
    Shape::Single,
    |draft, text| {
        (!is_none(text))
            .then(|| (PATH.read)(draft, text))
            .transpose()
    },
    OPTIONAL_TEXT.print,
);

pub const OPTIONAL_TEXT: Codec<Option<String>> = Codec::new(
    Shape::Single,
    |_, text| Ok((!is_none(text)).then(|| text.to_owned())),
    |_, text| or_none(text.clone().unwrap_or_default()),
);

pub const NAMES: Codec<Vec<String>> = Codec::new(
    Shape::Names,
    |_, text| read_list(text, |name| check_name(name).map(str::to_owned)),
    |_, names| or_none(names.join(" ")),
);

pub const HOSTS: Codec<Vec<String>> = Codec::new(
    Shape::Names,
    |draft, text| {
        let hosts = read_list(text, read_host)?;
        hosts
            .iter()
            .try_for_each(|host| check_host(&draft.site, host))?;
        Ok(hosts)
    },
    NAMES.print,
);

pub const MEMBERS: Codec<BTreeSet<String>> = Codec::new(
    Shape::Names,
    |_, text| read_list(text, read_member).map(BTreeSet::from_iter),
    |_, names| or_none(join(names, ",")),
)
.as_typed();

pub const VALUES: Codec<Values> = Codec::new(
    Shape::Pairs,
    |draft, text| {
        let asks = parse_resources(&draft.site, if is_none(text) { "" } else { text })?;
        Ok(Values::from_iter(
            asks.into_iter().map(|ask| (ask.name, ask.value)),
        ))
    },
    |draft, values| {
        let pairs = values.iter().filter_map(|(name, value)| {
            let kind = draft.site.resource(name)?.kind;
            Some(format!("{name}={}", format_value(kind, value)))
        });
        or_none(join(pairs, ","))
    },
)
.as_typed();

const RULES: [(&str, Allocation); 3] = [
    ("$pe_slots", Allocation::OneHost),
    ("$fill_up", Allocation::FillUp),
    ("$round_robin", Allocation::RoundRobin),
];

pub const ALLOCATION: Codec<Allocation> = Codec::new(
    Shape::Single,
    |_, text| match read_count(text) {
        Ok(slots) => Ok(Allocation::Fixed(slots)),
        Err(_) => read_keyword(&RULES, text)
            .map_err(|why| format!("{why}, nor a number; in a shell, put it in single quotes")),
    },
    |_, allocation| match allocation {
        Allocation::Fixed(slots) => slots.to_string(),
        rule => keyword(&RULES, rule).to_owned(),
    },
);
