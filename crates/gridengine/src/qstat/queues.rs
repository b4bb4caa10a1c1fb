//! `qstat -g c`: each queue in sum.

use std::env;
use std::io::{self, Write};

use scheduler::Site;
use serde::Serialize;

use super::options::Options;
use crate::Result;
use crate::listing::instances::{Instance, load_average, queues_named};
use crate::listing::xml::Xml;
use crate::listing::{Format, write_json};

/// Counts are of slots.
#[derive(Default, Serialize)]
struct Sum<'a> {
    name: &'a str,
    /// For each core, weighted by slots. `None` if no node reports.
    load: Option<f64>,
    used: u64,
    available: u64,
    total: u64,
    /// In any of the three states below.
    unavailable: u64,
    silent: u64,
    disabled: u64,
    faulty: u64,
}

/// The width of a column of queue names. `SGE_LONG_QNAMES` sets it, or with -1 fits it.
pub fn name_width(names: impl Iterator<Item = String>, terminal: bool) -> usize {
    let longest = |least| names.map(|name| name.len()).fold(least, usize::max);
    match env::var("SGE_LONG_QNAMES").map(|width| width.parse::<i16>()) {
        Ok(Ok(-1)) => longest(10),
        Ok(Ok(width)) => width.max(10) as usize,
        _ if terminal => longest(30),
        _ => 30,
    }
}

pub fn show(
    out: &mut impl Write,
    options: &Options,
    site: &Site,
    instances: &[Instance],
    terminal: bool,
) -> Result<()> {
    let filter = &options.filter;
    let listed = site.queues.keys().filter(|&name| {
        let whole = filter.queues.iter().filter(|queue| queue.host.is_none());
        filter.is_empty()
            || whole
                .flat_map(|queue| queues_named(site, queue))
                .any(|named| named == name)
            || instances
                .iter()
                .any(|instance| instance.queue.name == *name)
    });
    let sums: Vec<_> = listed.map(|name| sum(name, instances)).collect();
    let extended = options.columns.extended;
    match options.format {
        Format::Text => Ok(write_text(out, &sums, extended, terminal)?),
        Format::Json => Ok(write_json(out, &serde_json::json!({ "queues": sums }))?),
        Format::Xml => Xml::of_qstat(out, "job_info", "qstat", |xml| {
            Ok(sums
                .iter()
                .try_for_each(|sum| write_xml(xml, sum, extended))?)
        }),
    }
}

fn sum<'a>(name: &'a str, instances: &[Instance]) -> Sum<'a> {
    let mut sum = Sum {
        name,
        ..Sum::default()
    };
    let (mut load, mut weight) = (0.0, 0.0);
    for instance in instances.iter().filter(|at| at.queue.name == name) {
        let (queue, row, states) = (instance.queue, &instance.host.row, instance.states());
        let slots_if = |counted: bool| if counted { u64::from(queue.slots) } else { 0 };
        sum.used += u64::from(queue.slots_used);
        sum.total += u64::from(queue.slots);
        sum.available += slots_if(states.is_empty()).saturating_sub(queue.slots_used.into());
        sum.unavailable += slots_if(!states.is_empty());
        sum.silent += slots_if(states.contains('u'));
        sum.disabled += slots_if(states.contains('d'));
        sum.faulty += slots_if(states.contains('E'));
        if let Some(average) = load_average(row) {
            load += average / f64::from(row.node.shape.cores.max(1)) * f64::from(queue.slots);
            weight += f64::from(queue.slots);
        }
    }
    sum.load = (weight > 0.0).then(|| load / weight);
    sum
}

impl Sum<'_> {
    /// Each with its letter and its tag.
    fn by_state(&self) -> [(char, &'static str, u64); 11] {
        [
            ('s', "suspend_manual", 0),
            ('A', "suspend_threshold", 0),
            ('S', "suspend_on_subordinate", 0),
            ('C', "suspend_calendar", 0),
            ('u', "unknown", self.silent),
            ('a', "load_alarm", 0),
            ('d', "disabled_manual", self.disabled),
            ('D', "disabled_calendar", 0),
            ('c', "ambiguous", 0),
            ('o', "orphaned", 0),
            ('E', "error", self.faulty),
        ]
    }

    fn totals(&self) -> [(&'static str, u64); 6] {
        [
            ("used", self.used),
            ("resv", 0),
            ("available", self.available),
            ("total", self.total),
            ("temp_disabled", 0),
            ("manual_intervention", self.unavailable),
        ]
    }
}

fn write_text(
    out: &mut impl Write,
    sums: &[Sum],
    extended: bool,
    terminal: bool,
) -> io::Result<()> {
    let width = name_width(sums.iter().map(|sum| sum.name.to_owned()), terminal);
    let states = |sum: &Sum| sum.by_state().into_iter().filter(move |_| extended);
    let titles = "CQLOAD   USED    RES  AVAIL  TOTAL aoACDS  cdsuE  ";
    let letters = states(&Sum::default()).map(|(letter, ..)| format!("{letter:>5} "));
    let header = format!(
        "{:width$.width$}  {titles}{}",
        "CLUSTER QUEUE",
        String::from_iter(letters)
    );
    let header = if extended { header.trim_end() } else { &header };
    let rule = width + if extended { 116 } else { 50 };
    writeln!(out, "{header}\n{}", "-".repeat(rule))?;
    for sum in sums {
        let load = sum
            .load
            .map_or("-NA-".to_owned(), |load| format!("{load:.2}"));
        write!(out, "{:width$.width$} {load:>7} ", sum.name)?;
        (sum.totals().iter()).try_for_each(|(_, slots)| write!(out, "{slots:6} "))?;
        states(sum).try_for_each(|(.., slots)| write!(out, "{slots:5} "))?;
        writeln!(out)?;
    }
    Ok(())
}

fn write_xml(xml: &mut Xml, sum: &Sum, extended: bool) -> io::Result<()> {
    xml.element("cluster_queue_summary", &[], |xml| {
        xml.leaf("name", sum.name)?;
        xml.leaves("load", sum.load.map(|load| format!("{load:.5}")))?;
        (sum.totals().iter()).try_for_each(|(tag, slots)| xml.leaf(tag, slots))?;
        let mut states = sum.by_state().into_iter().filter(|_| extended);
        states.try_for_each(|(_, tag, slots)| xml.leaf(tag, slots))
    })
}
