//! `qhost -xml`.

use std::io::{self, Write};

use super::{Block, Options};
use crate::Result;
use crate::listing::instances::Instance;
use crate::listing::lines::{Line, Role};
use crate::listing::xml::{SCHEMAS, Xml};

pub fn write(out: &mut impl Write, options: &Options, blocks: &[Block]) -> Result<()> {
    let namespace = format!(" xmlns:xsd=\"{SCHEMAS}/qhost/qhost.xsd\"");
    Xml::document(out, ("qhost", &namespace), '\'', 1, |xml| {
        for block in blocks {
            xml.element("host", &[("name", block.name())], |xml| {
                write_host(xml, options, block)
            })?;
        }
        Ok(())
    })
}

fn write_host(xml: &mut Xml, options: &Options, block: &Block) -> io::Result<()> {
    for (_, name, cell) in options.columns(block.cells()) {
        xml.leaf_with("hostvalue", &[("name", name)], cell)?;
    }
    if !block.causes.is_empty() {
        xml.leaf_with("hostvalue", &[("name", "message")], block.causes.join("; "))?;
    }
    for shown in &block.resources {
        let attributes = [("name", &*shown.name), ("dominance", &shown.source)];
        xml.leaf_with("resourcevalue", &attributes, &shown.text)?;
    }
    // Grid Engine indents these no further than their host.
    xml.indent -= 2;
    for (instance, lines) in &block.queues {
        if options.queues {
            write_queue(xml, *instance)?;
        }
        lines.iter().try_for_each(|&line| write_job(xml, line))?;
    }
    xml.indent += 2;
    Ok(())
}

fn write_queue(xml: &mut Xml, instance: Instance) -> io::Result<()> {
    let queue = instance.queue;
    let values = [
        ("qtype_string", instance.kind()),
        ("slots_used", queue.slots_used.to_string()),
        ("slots", queue.slots.to_string()),
        ("slots_resv", "0".to_owned()),
        ("state_string", instance.states()),
    ];
    write_values(xml, ("queue", "qname"), &queue.name, values)
}

fn write_job(xml: &mut Xml, line: Line) -> io::Result<()> {
    let values = [
        // Six decimals, in quotes that readers strip.
        ("priority", format!("'{}0'", line.priority())),
        ("qinstance_name", line.queue()),
        ("job_name", line.job.name.clone()),
        ("job_owner", line.request.owner.name.clone()),
        ("job_state", line.state()),
        ("start_time", (line.time().0 / 1000).to_string()),
        ("pe_master", line.role.map_or("", Role::name).to_owned()),
    ];
    let task = line.task_text().map(|task| ("taskid", task));
    write_values(
        xml,
        ("job", "jobid"),
        &line.job.id.to_string(),
        values.into_iter().chain(task),
    )
}

/// As in `<job name='7'><jobvalue jobid='7' name='job_state'>r</jobvalue></job>`.
fn write_values(
    xml: &mut Xml,
    (tag, key): (&str, &str),
    id: &str,
    values: impl IntoIterator<Item = (&'static str, String)>,
) -> io::Result<()> {
    let inner = format!("{tag}value");
    xml.element(tag, &[("name", id)], |xml| {
        let mut values = values.into_iter();
        values
            .try_for_each(|(name, text)| xml.leaf_with(&inner, &[(key, id), ("name", name)], text))
    })
}
