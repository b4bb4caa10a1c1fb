//! The resources that `-F` lists.

use scheduler::{Kind, Level, NodeRow, Offer, Site, Source, Value};
use serde::Serialize;

use crate::values::{format_time, round_memory};

/// As in `hc:gpu=2`. In JSON, memory is in bytes and time in seconds, and no limit is `null`.
#[derive(Serialize)]
pub struct Shown {
    pub name: String,
    /// Global, host or queue; then load, consumable or fixed.
    pub source: String,
    #[serde(skip)]
    pub text: String,
    value: serde_json::Value,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Counts {
    Whole,
    /// As `qhost` writes them: `2.000000`.
    Decimal,
}

/// The full names of the resources that `-F` was given. Empty means all.
pub fn full_names(site: &Site, typed: &[String]) -> Vec<String> {
    let full = |name: &String| site.resource(name).map_or(name, |r| &r.name).clone();
    typed.iter().map(full).collect()
}

/// `offers`, after what the node has measured.
pub fn with_load(row: &NodeRow, offers: &[Offer]) -> Vec<Offer> {
    let (shape, load) = (&row.node.shape, &row.load);
    let real = |number: f64| (number * Value::REAL_ONE as f64) as i64;
    let measured = [
        ("load_avg", real(load.average)),
        (
            "np_load_avg",
            real(load.average / f64::from(shape.cores.max(1))),
        ),
        ("mem_used", load.memory_used as i64),
        ("swap_total", load.swap_total as i64),
        ("swap_used", load.swap_used as i64),
        (
            "swap_free",
            load.swap_total.saturating_sub(load.swap_used) as i64,
        ),
    ];
    let measured = measured
        .into_iter()
        .filter(|_| row.silent_since.is_none())
        .filter(|(name, _)| offers.iter().all(|offer| offer.resource != *name))
        .map(|(name, amount)| Offer {
            resource: name.to_owned(),
            level: Level::Host,
            source: Source::Reported,
            value: Value::Amount(amount),
        });
    measured.chain(offers.iter().cloned()).collect()
}

pub fn show(site: &Site, offers: &[Offer], wanted: &[String], counts: Counts) -> Vec<Shown> {
    let chosen = offers
        .iter()
        .filter(|offer| wanted.is_empty() || wanted.contains(&offer.resource));
    let shown = chosen.filter_map(|offer| {
        let kind = site.resource(&offer.resource)?.kind;
        let level = match offer.level {
            Level::Cluster => 'g',
            Level::Host => 'h',
            Level::Queue => 'q',
        };
        let source = match offer.source {
            Source::Reported => 'l',
            Source::Consumable => 'c',
            Source::Configured => 'f',
        };
        Some(Shown {
            name: offer.resource.clone(),
            source: format!("{level}{source}"),
            text: rounded(kind, &offer.value, counts),
            value: json_value(kind, &offer.value),
        })
    });
    shown.collect()
}

pub fn rounded(kind: Kind, value: &Value, counts: Counts) -> String {
    let amount = match value {
        Value::Text(text) => return text.clone(),
        number => number.amount().unwrap_or_default(),
    };
    match kind {
        _ if amount == Value::UNLIMITED => "infinity".to_owned(),
        Kind::Memory => {
            let sign = if amount < 0 { "-" } else { "" };
            format!("{sign}{}", round_memory(amount.unsigned_abs(), 3))
        }
        Kind::Time => format_time(amount),
        Kind::Real => format!("{:.6}", number(kind, amount)),
        _ if counts == Counts::Decimal => format!("{amount}.000000"),
        _ => amount.to_string(),
    }
}

pub fn number(kind: Kind, amount: i64) -> f64 {
    let one = if kind == Kind::Real {
        Value::REAL_ONE
    } else {
        1
    };
    amount as f64 / one as f64
}

pub fn json_value(kind: Kind, value: &Value) -> serde_json::Value {
    match *value {
        Value::Text(ref text) => text.as_str().into(),
        Value::Flag(set) => set.into(),
        Value::Amount(Value::UNLIMITED) => serde_json::Value::Null,
        Value::Amount(amount) if kind == Kind::Real => number(kind, amount).into(),
        Value::Amount(amount) => amount.into(),
    }
}
