//! `qselect`: the names of queue instances.

use std::io::Write;

use protocol::command::{GetSite, ListHosts};

use crate::Result;
use crate::listing::instances::QueueFilter;
use crate::listing::unknown_option;
use crate::session::{Session, Words};

const HELP: &str = "usage: qselect [options]
Lists queue instances, and exits with 1 if there are none.
  -help                    print this help
";

pub fn run(session: &mut Session, arguments: &[String]) -> Result<u8> {
    let (mut words, mut filter) = (Words(arguments), QueueFilter::default());
    while let Some(option) = words.next() {
        if matches!(option, "-help" | "--help") {
            write!(session.out, "{HELP}{}", QueueFilter::HELP)?;
            return Ok(0);
        }
        if !filter.read(option, &mut words)? {
            return Err(unknown_option(option).into());
        }
    }
    let site = session.master.call(GetSite)?;
    let hosts = session.master.call(ListHosts { with_offers: false })?;
    let chosen = filter.select(&mut session.master, &site, &hosts)?;
    for instance in &chosen {
        writeln!(session.out, "{}", instance.name())?;
    }
    Ok(chosen.is_empty().into())
}
