//! The listing as XML.

use std::io::{self, Write};

use protocol::client::Client;

use super::requests;
use super::view::View;
use crate::Result;
use crate::listing::instances::{Instance, load_average, troubles};
use crate::listing::lines::{Line, Role, Spent, Stage, by_instance};
use crate::listing::table::LastTime;
use crate::listing::xml::Xml;

pub fn write(out: &mut impl Write, master: &mut Client, view: &View) -> Result<()> {
    let mut last_time = LastTime::default();
    let mut write_lines = |xml: &mut Xml, lines: &[Line]| {
        view.expand(lines).try_for_each(|line| {
            let stage = match line.stage {
                Stage::Running(..) => "running",
                Stage::Waiting(_) => "pending",
                Stage::Finished => "zombie",
            };
            xml.element("job_list", &[("state", stage)], |xml| {
                let time = last_time.text(line.time(), |time| view.calendar.iso(time));
                write_job(xml, view, line, time)?;
                match view.options.requests {
                    true => requests::write_xml(xml, master, view, line),
                    false => Ok(()),
                }
            })
        })
    };
    Xml::of_qstat(out, "job_info", "qstat", |xml| {
        xml.element("queue_info", &[], |xml| {
            if !view.options.by_instance {
                return write_lines(xml, &view.running);
            }
            let running = by_instance(view.running.iter().copied());
            view.instances.iter().try_for_each(|&instance| {
                xml.element("Queue-List", &[], |xml| {
                    write_instance(xml, view, instance)?;
                    write_lines(xml, running.get(&instance.key()).map_or(&[], Vec::as_slice))
                })
            })
        })?;
        xml.element("job_info", &[], |xml| {
            write_lines(xml, &view.waiting)?;
            write_lines(xml, &view.finished)
        })
    })
}

fn write_instance(xml: &mut Xml, view: &View, instance: Instance) -> io::Result<()> {
    let row = &instance.host.row;
    xml.leaf("name", instance.name())?;
    xml.leaf("qtype", instance.kind())?;
    xml.leaf("slots_used", instance.queue.slots_used)?;
    xml.leaf("slots_resv", 0)?;
    xml.leaf("slots_total", instance.queue.slots)?;
    xml.leaves(
        "load_avg",
        load_average(row).map(|load| format!("{load:.5}")),
    )?;
    xml.leaf("arch", &row.node.shape.architecture)?;
    xml.leaves(
        "state",
        Some(instance.states()).filter(|states| !states.is_empty()),
    )?;
    if view.options.explain {
        for (state, cause) in troubles(row, &view.calendar) {
            xml.leaf(
                if state == 'u' {
                    "load-alarm-reason"
                } else {
                    "message"
                },
                cause,
            )?;
        }
    }
    for shown in view.resources(instance) {
        let attributes = [("name", &*shown.name), ("type", &shown.source)];
        xml.leaf_with("resource", &attributes, &shown.text)?;
    }
    Ok(())
}

fn write_job(xml: &mut Xml, view: &View, line: Line, time: &str) -> io::Result<()> {
    let columns = view.options.columns;
    xml.leaf("JB_job_number", line.job.id)?;
    xml.leaf("JAT_prio", line.priority())?;
    xml.leaves("JAT_ntix", columns.extended.then_some("0.00000"))?;
    xml.leaves("JB_nppri", columns.priority.then(|| line.priority()))?;
    if columns.urgency {
        xml.leaf("JB_nurg", "0.00000")?;
        xml.constants(&["JB_rrcontr", "JB_wtcontr", "JB_dlcontr"], "0")?;
    }
    xml.leaves(
        "JB_priority",
        columns.priority.then_some(line.request.priority),
    )?;
    xml.leaf("JB_name", &line.job.name)?;
    xml.leaf("JB_owner", &line.request.owner.name)?;
    if columns.extended {
        xml.leaf(
            "JB_project",
            line.request.project.as_deref().unwrap_or_default(),
        )?;
        xml.leaf("JB_department", "defaultdepartment")?;
    }
    xml.leaf("state", line.state())?;
    match line.run() {
        Some(_) => xml.leaf("JAT_start_time", time)?,
        None => xml.leaf("JB_submission_time", time)?,
    }
    if columns.extended {
        write_usage(xml, line)?;
    }
    if !view.options.by_instance {
        xml.leaf("queue_name", line.queue())?;
    }
    xml.leaves(
        "master",
        columns.roles.then(|| line.role.map_or("", Role::name)),
    )?;
    xml.leaf("slots", line.slots)?;
    xml.leaves("tasks", line.task_text())
}

fn write_usage(xml: &mut Xml, line: Line) -> io::Result<()> {
    if let Some(row) = line.run() {
        let Spent { cpu, memory, io } = Spent::of(&row.usage);
        for (tag, amount) in [("cpu_usage", cpu), ("mem_usage", memory), ("io_usage", io)] {
            xml.leaf(tag, format_args!("{amount:.5}"))?;
        }
    }
    xml.constants(&["tickets", "JB_override_tickets", "JB_jobshare"], "0")?;
    xml.constants(&["otickets", "ftickets", "stickets"], "0")?;
    xml.leaf("JAT_share", "0.00000")
}
