//! The listing as text: one table, or with `-f` a block for each queue instance.

use std::io::{self, Write};

use protocol::client::Client;

use super::queues::name_width;
use super::requests;
use super::view::View;
use crate::Result;
use crate::listing::instances::{Instance, load_average, troubles};
use crate::listing::lines::{Line, Role, by_instance};
use crate::listing::printable;
use crate::listing::table::{Table, Widths};

const PENDING: &str = " - PENDING JOBS - PENDING JOBS - PENDING JOBS - PENDING JOBS - PENDING JOBS";
const FINISHED: &str =
    " --  FINISHED JOBS  -  FINISHED JOBS  -  FINISHED JOBS  -  FINISHED JOBS  --  ";

/// A `terminal` gets whole names, and the cause of each state unasked.
pub fn write<W: Write>(
    out: &mut W,
    master: &mut Client,
    view: &View,
    terminal: bool,
) -> Result<()> {
    let options = view.options;
    let names = view.instances.iter().map(|instance| instance.name());
    let width = name_width(
        names.chain(view.running.iter().map(|line| line.queue())),
        terminal,
    );
    let mut widths = Widths::fixed((!options.by_instance).then_some(width));
    let sections = [&view.running, &view.waiting, &view.finished];
    if terminal {
        widths =
            (sections.into_iter().flatten()).fold(widths, |widths, &line| widths.holding(line));
    }
    let mut table = Table::new(options.columns, widths, 0, &view.calendar);
    if !options.by_instance && view.lines().next().is_some() {
        table.header(out)?;
    }
    let mut write_lines = |out: &mut W, lines: &[Line]| -> Result<()> {
        for line in view.expand(lines) {
            table.line(out, line)?;
            if options.requests && line.role != Some(Role::FurtherSlave) {
                requests::write_text(out, master, view, line)?;
            }
        }
        Ok(())
    };
    if !options.by_instance {
        return sections
            .into_iter()
            .try_for_each(|lines| write_lines(out, lines));
    }

    let (rule, banner) = if options.columns.extended {
        (159, 186)
    } else {
        (51, 76)
    };
    if !view.instances.is_empty() {
        let rest = "qtype resv/used/tot. load_avg arch          states";
        writeln!(out, "{:width$} {rest}", "queuename")?;
    }
    let running = by_instance(view.running.iter().copied());
    for &instance in &view.instances {
        writeln!(out, "{}", "-".repeat(width + rule))?;
        write_instance(out, view, instance, width, terminal || options.explain)?;
        write_lines(out, running.get(&instance.key()).map_or(&[], Vec::as_slice))?;
    }
    for (title, lines) in [(PENDING, &view.waiting), (FINISHED, &view.finished)] {
        if !lines.is_empty() {
            writeln!(out, "\n{0}\n{title}\n{0}", "#".repeat(banner))?;
            write_lines(out, lines)?;
        }
    }
    Ok(())
}

fn write_instance(
    out: &mut impl Write,
    view: &View,
    instance: Instance,
    width: usize,
    explain: bool,
) -> io::Result<()> {
    let row = &instance.host.row;
    let load = load_average(row).map_or("-NA-".to_owned(), |load| format!("{load:.2}"));
    writeln!(
        out,
        "{:width$.width$} {:5} {:14} {load:8} {:13} {}",
        instance.name(),
        instance.kind(),
        instance.slots(),
        row.node.shape.architecture,
        instance.states()
    )?;
    if explain {
        for (_, cause) in troubles(row, &view.calendar) {
            writeln!(out, "\t{}", printable(&cause))?;
        }
    }
    for shown in view.resources(instance) {
        writeln!(
            out,
            "\t{}:{}={}",
            shown.source,
            shown.name,
            printable(&shown.text)
        )?;
    }
    Ok(())
}
