//! Usage summed over records, in one row for each combination of the chosen columns.

use std::collections::BTreeMap;
use std::io::{self, Write};

use scheduler::Record;
use serde::Serialize;
use serde_json::json;

use super::query::{Column, Query};
use super::records::wallclock;
use crate::listing::lines::Spent;
use crate::listing::{printable, write_json};

#[derive(Default, Serialize)]
struct Totals {
    records: u64,
    wallclock_seconds: f64,
    slot_seconds: f64,
    user_seconds: f64,
    system_seconds: f64,
    cpu_seconds: f64,
    memory_gib_seconds: f64,
    io_gib: f64,
}

pub struct Summary {
    columns: Vec<Column>,
    /// By the texts of the columns, and then by the count of slots if that is one.
    rows: BTreeMap<(Vec<String>, Option<u32>), Totals>,
    by_slots: bool,
}

impl Summary {
    pub fn new(query: &Query) -> Self {
        let mut columns: Vec<_> = query.columns.keys().copied().collect();
        let by_slots = columns.pop_if(|last| *last == Column::Slots).is_some();
        let total = query.columns.is_empty().then(Default::default);
        Self {
            columns,
            rows: total.into_iter().collect(),
            by_slots,
        }
    }

    pub fn add(&mut self, record: &Record) {
        let texts = self
            .columns
            .iter()
            .map(|column| column.of(record).into_owned());
        let key = (texts.collect(), self.by_slots.then_some(record.slots));
        let totals = self.rows.entry(key).or_default();
        let spent = Spent::of(&record.usage);
        totals.records += 1;
        totals.wallclock_seconds += wallclock(record);
        totals.slot_seconds += wallclock(record) * f64::from(record.slots);
        totals.user_seconds += record.usage.user_micros as f64 / 1e6;
        totals.system_seconds += record.usage.system_micros as f64 / 1e6;
        totals.cpu_seconds += spent.cpu;
        totals.memory_gib_seconds += spent.memory;
        totals.io_gib += spent.io;
    }

    pub fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        let mut header = String::new();
        let mut widths = Vec::new();
        for (at, column) in self.columns.iter().enumerate() {
            let (title, _) = column.titles();
            let texts = self.rows.keys().map(|(texts, _)| texts[at].chars().count());
            let width = texts.fold(title.len(), usize::max);
            header += &format!("{title}{} ", " ".repeat(width - title.len()));
            widths.push(width);
        }
        if self.by_slots {
            header += "SLOTS ";
        }
        if header.is_empty() {
            writeln!(out, "Total System Usage")?;
        }
        header += &format!(
            "{:>13} {:>13} {:>13} {:>13} {:>18} {:>18} {:>18}",
            "WALLCLOCK", "UTIME", "STIME", "CPU", "MEMORY", "IO", "IOW"
        );
        writeln!(out, "{header}\n{}", "=".repeat(header.len()))?;
        for ((texts, slots), totals) in &self.rows {
            for (text, width) in texts.iter().zip(&widths) {
                let padding = " ".repeat(width - text.chars().count());
                write!(out, "{}{padding} ", printable(text))?;
            }
            if let Some(slots) = slots {
                write!(out, "{slots:>5} ")?;
            }
            writeln!(
                out,
                "{:>13.0} {:>13.3} {:>13.3} {:>13.3} {:>18.3} {:>18.3} {:>18.3}",
                totals.wallclock_seconds,
                totals.user_seconds,
                totals.system_seconds,
                totals.cpu_seconds,
                totals.memory_gib_seconds,
                totals.io_gib,
                0.0
            )?;
        }
        Ok(())
    }

    pub fn write_json(&self, out: &mut impl Write) -> io::Result<()> {
        let rows = self.rows.iter().map(|((texts, slots), totals)| {
            let mut row = json!(totals);
            for (column, text) in self.columns.iter().zip(texts) {
                row[column.titles().1] = json!(text);
            }
            if let Some(slots) = slots {
                row[Column::Slots.titles().1] = json!(slots);
            }
            row
        });
        write_json(out, &json!({ "summary": rows.collect::<Vec<_>>() }))
    }
}
