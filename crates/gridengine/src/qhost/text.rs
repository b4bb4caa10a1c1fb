//! `qhost`'s table.

use std::io::{self, Write};

use super::{Block, COLUMNS, Options};
use crate::listing::printable;
use crate::listing::table::{Columns, Table, Widths};
use crate::values::Calendar;

pub fn write(
    out: &mut impl Write,
    options: &Options,
    blocks: &[Block],
    calendar: &Calendar,
    terminal: bool,
) -> io::Result<()> {
    let mut widths = Widths::fixed((!options.queues).then_some(10));
    if terminal {
        widths = blocks
            .iter()
            .flat_map(Block::lines)
            .fold(widths, Widths::holding);
    }
    let columns = Columns {
        roles: true,
        ..Columns::default()
    };
    let mut table = Table::new(columns, widths, 3, calendar);
    let mut header_due = !options.queues;

    let header = row(
        options,
        "HOSTNAME",
        COLUMNS.map(|(title, ..)| title.to_owned()),
    );
    writeln!(out, "{header}\n{}", "-".repeat(header.len()))?;
    for block in blocks {
        write_host(out, options, block)?;
        for (instance, lines) in &block.queues {
            if options.queues {
                let (kind, slots, states) = (instance.kind(), instance.slots(), instance.states());
                writeln!(
                    out,
                    "   {:20} {kind:5} {slots:13} {states}",
                    instance.queue.name
                )?;
            }
            if !lines.is_empty() && std::mem::take(&mut header_due) {
                table.header(out)?;
            }
            lines.iter().try_for_each(|&line| table.line(out, line))?;
        }
    }
    Ok(())
}

fn write_host(out: &mut impl Write, options: &Options, block: &Block) -> io::Result<()> {
    write!(out, "{}", row(options, block.name(), block.cells()))?;
    // On the host's own line, because Canu reads every line as a host.
    if !block.causes.is_empty() {
        write!(out, "  {}", printable(&block.causes.join("; ")))?;
    }
    writeln!(out)?;
    let chosen = options
        .resources
        .as_ref()
        .is_some_and(|names| !names.is_empty());
    for (at, shown) in block.resources.iter().enumerate() {
        let lead = if chosen && at == 0 {
            "    Host Resource(s):   "
        } else {
            ""
        };
        writeln!(
            out,
            "{lead}   {}:{}={}",
            shown.source,
            shown.name,
            printable(&shown.text)
        )?;
    }
    Ok(())
}

fn row(options: &Options, name: &str, cells: [String; 10]) -> String {
    let cells = options
        .columns(cells)
        .map(|(width, name, cell)| match name {
            "arch_string" => format!(" {cell:<width$}"),
            _ => format!(" {cell:>width$}"),
        });
    format!("{name:23}{}", String::from_iter(cells))
}
