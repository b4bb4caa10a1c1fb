//! Turns the `-l` lists into requests, and catches those that cannot be what was meant.

use scheduler::{Ask, Consumption, Limit, Meaning, Parallel, Requestable, Site, SlotRange, Value};

use super::syntax::Given;
use crate::values::{self, format_ask, put_ask};

/// No program starts in less.
const LEAST_MEMORY: i64 = 1 << 20;

const LEAST_STACK: i64 = 16 << 10;

/// Also returns what `-l slots=N` asks for, which is slots on one host.
pub(super) fn read(
    site: &Site,
    lists: &[Given],
    soft: bool,
) -> Result<(Vec<Ask>, Option<Parallel>), String> {
    let mut asks = Vec::new();
    for given in lists {
        let parsed = values::parse_resources(site, &given.value);
        for ask in parsed.map_err(|problem| given.locate(problem))? {
            put_ask(&mut asks, ask);
        }
    }
    let mut parallel = None;
    let mut kept = Vec::new();
    for ask in asks {
        match check(site, &ask, soft)? {
            Some(slots) => {
                parallel = Some(Parallel {
                    environment: "smp".to_owned(),
                    slots: vec![SlotRange {
                        min: slots,
                        max: slots,
                    }],
                });
            }
            None => kept.push(ask),
        }
    }
    Ok((kept, parallel))
}

/// Requests that do no harm, but reserve nothing to speak of.
pub(super) fn doubts(site: &Site, asks: &[Ask]) -> impl Iterator<Item = String> {
    asks.iter().filter_map(
        |Ask { name, value }| match (&site.resource(name)?.meaning, value) {
            (Meaning::ReservedMemory, Value::Amount(bytes @ 1..LEAST_MEMORY)) => Some(format!(
                "{name} reserves only {bytes} bytes; give a unit, as in {name}=4G"
            )),
            _ => None,
        },
    )
}

/// Returns the count, if it is slots that are asked for.
fn check(site: &Site, ask: &Ask, soft: bool) -> Result<Option<u32>, String> {
    let Some(resource) = site.resource(&ask.name) else {
        return Ok(None);
    };
    let (name, value) = (&ask.name, format_ask(site, ask));
    let amount = match ask.value {
        Value::Amount(amount) => amount,
        _ => 1,
    };
    let too_small = || {
        Err(format!(
            "{name}={value} is {amount} bytes, so the job would be killed at once; \
             give a unit, as in {name}=4G or {name}=4000M"
        ))
    };
    let is_consumable = resource.consumption != Consumption::None;
    match resource.meaning {
        _ if resource.requestable == Requestable::No => {
            Err(format!("resource {name:?} configured as non requestable"))
        }
        _ if is_consumable && amount < 0 => Err(format!("{name}={value} is below 0")),
        Meaning::Custom | Meaning::Gpus | Meaning::Slots if soft && is_consumable => Err(format!(
            "soft requests on consumables like {name:?} are not supported; ask for it after -hard"
        )),
        Meaning::Slots => match u32::try_from(amount) {
            Ok(slots @ 1..) => Ok(Some(slots)),
            _ => Err(format!("{name}={value} is not a count of slots, such as 4")),
        },
        Meaning::Limit(Limit::Memory | Limit::Data, _) if amount < LEAST_MEMORY => too_small(),
        Meaning::Limit(Limit::Stack, _) if amount < LEAST_STACK => too_small(),
        Meaning::Limit(Limit::RunTime | Limit::CpuTime, _) if amount == 0 => Err(format!(
            "{name}=0 would end the job at once; for no limit, leave it out"
        )),
        _ => Ok(None),
    }
}
