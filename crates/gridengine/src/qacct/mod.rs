//! qacct: the record of each try that has ended, or sums of them. It holds one page at a time.

mod filter;
mod query;
mod records;
mod summary;

use std::io::Write;

use protocol::command::GetSite;
use scheduler::JobRef;

use crate::session::{Session, write_help};
use crate::values::{Calendar, format_job, format_range};
use crate::{Failure, Result};
use filter::Filter;
use query::Query;
use summary::Summary;

pub fn run(session: &mut Session, arguments: &[String]) -> Result<u8> {
    let calendar = Calendar::local();
    let query = Query::read(arguments, &calendar)?;
    if query.help {
        write_help(&mut session.out, "qacct [options]", query::HELP)?;
        return Ok(0);
    }
    let Session { out, master } = session;
    let site = master.call(GetSite)?;
    let filter = Filter::new(master, &site, &query)?;
    let mut summary = Summary::new(&query);
    let mut count = 0_u64;
    let mut request = query.request();
    loop {
        let page = master.call(request.clone())?;
        for record in page.records.iter().filter(|record| filter.admits(record)) {
            match (query.lists_records, query.json) {
                (false, _) => {}
                (true, false) => records::write_text(out, &site, &calendar, record)?,
                (true, true) => {
                    out.write_all(if count == 0 {
                        b"{\"records\": [\n"
                    } else {
                        b",\n"
                    })?;
                    records::write_json(out, &site, record)?;
                }
            }
            summary.add(record);
            count += 1;
        }
        let Some(next) = page.next else { break };
        request.cursor = next;
    }
    match (&query.job, query.lists_records, query.json) {
        (Some(job), ..) if count == 0 => return Err(not_found(job, &query)),
        (_, true, true) if count == 0 => writeln!(out, "{{\"records\": []}}")?,
        (_, true, true) => writeln!(out, "\n]}}")?,
        (_, false, true) => summary.write_json(out)?,
        (None, _, false) => summary.write_text(out)?,
        (Some(_), _, false) => {}
    }
    Ok(0)
}

fn not_found(job: &JobRef, query: &Query) -> Failure {
    let what = match (job, query.tasks.first()) {
        (_, Some(&tasks)) => format!(
            "Job-array tasks {}.{}",
            format_job(job),
            format_range(tasks)
        ),
        (JobRef::Id(id), None) => format!("job id {id}"),
        (JobRef::Name(name), None) => format!("job name {name}"),
    };
    Failure::verbatim(format!("error: {what} not found"))
}
