//! Reading the site, and changing it in one step.

use std::fmt::Display;
use std::io::Write;

use protocol::client;
use protocol::command::{GetSite, ListHosts, PutSite, WhoAmI};
use protocol::fleet::WatchFleet;
use scheduler::{HostRow, Refusal, Site};

use crate::Result;
use crate::session::Session;

/// Each stale try means that another administrator's change went through.
const MOST_TRIES: u32 = 1000;

/// Why a change cannot be made, as it is printed.
pub type Outcome<T = ()> = Result<T, String>;

/// A copy of the site to work on, with what must be said once it is stored.
#[derive(Clone, Default)]
pub struct Draft {
    pub site: Site,
    pub hosts: Vec<HostRow>,
    /// The most slots of any node that is there or could be launched.
    pub most_slots: u32,
    /// As in `ann@master`.
    pub author: String,
    pub notes: Vec<(Stream, String)>,
}

/// Scripts rely on which stream Grid Engine puts each message on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Out,
    Err,
}

impl Draft {
    pub fn say(&mut self, stream: Stream, message: impl Display) {
        self.notes.push((stream, message.to_string()));
    }

    pub fn warn(&mut self, message: impl Display) {
        self.say(Stream::Err, format_args!("warning: {message}"));
    }

    /// `deed` is `added`, `modified` or `removed`.
    pub fn report(&mut self, stream: Stream, deed: &str, name: &str, list: &str) {
        let place = match deed {
            "added" => "to",
            "removed" => "from",
            _ => "in",
        };
        let message = format!("{} {deed} \"{name}\" {place} {list} list", self.author);
        self.say(stream, message);
    }

    pub fn host(&self, name: &str) -> Option<&HostRow> {
        self.hosts.iter().find(|host| host.row.node.name == name)
    }

    pub fn host_names(&self) -> Vec<String> {
        let nodes = self.hosts.iter().map(|host| &host.row.node);
        nodes.map(|node| node.name.clone()).collect()
    }
}

pub struct Admin<'a> {
    pub session: &'a mut Session,
    failed: bool,
}

impl<'a> Admin<'a> {
    pub fn new(session: &'a mut Session) -> Self {
        let failed = false;
        Self { session, failed }
    }

    pub fn status(&self) -> u8 {
        self.failed.into()
    }

    /// The command goes on with its other objects, and exits with 1.
    pub fn fail(&mut self, message: impl Display) {
        self.session.warn(message);
        self.failed = true;
    }

    pub fn read(&mut self) -> Result<Draft> {
        let master = &mut self.session.master;
        let hosts = master.call(ListHosts { with_offers: false })?;
        let pools = master.call(WatchFleet { seen: None })?.pools;
        let slots = hosts.iter().map(|host| host.row.slots);
        let slots = slots.chain(pools.iter().map(|pool| pool.shape().slots));
        let caller = master.call(WhoAmI)?;
        Ok(Draft {
            site: master.call(GetSite)?,
            most_slots: slots.max().unwrap_or(1),
            hosts,
            author: format!("{}@{}", caller.user, caller.host),
            notes: Vec::new(),
        })
    }

    pub fn show(&mut self, text: impl FnOnce(&mut Draft) -> Outcome<String>) -> Result<()> {
        match text(&mut self.read()?) {
            Ok(text) => write!(self.session.out, "{text}")?,
            Err(why) => self.fail(why),
        }
        Ok(())
    }

    /// Stores all of the change or none of it.
    pub fn change(&mut self, change: impl Fn(&mut Draft) -> Outcome) -> Result<()> {
        if let Err(why) = self.try_change(change)? {
            self.fail(why);
        }
        Ok(())
    }

    pub fn try_change(&mut self, change: impl Fn(&mut Draft) -> Outcome) -> Result<Outcome> {
        for _ in 0..MOST_TRIES {
            let mut draft = self.read()?;
            if let Err(why) = change(&mut draft) {
                return Ok(Err(why));
            }
            draft.site.hosts.retain(|_, values| !values.is_empty());
            match self.session.master.call(PutSite(draft.site)) {
                Ok(()) => return self.tell(draft.notes).map(Ok),
                Err(client::Error::Refused(Refusal::StaleSite)) => {}
                Err(client::Error::Refused(refusal)) => {
                    return Ok(Err(format!("denied: {refusal}")));
                }
                Err(unreachable) => return Err(unreachable.into()),
            }
        }
        Err(Refusal::StaleSite.into())
    }

    fn tell(&mut self, notes: Vec<(Stream, String)>) -> Result<()> {
        for (stream, note) in notes {
            match stream {
                Stream::Out => writeln!(self.session.out, "{note}")?,
                Stream::Err => self.session.warn(note),
            }
        }
        Ok(())
    }
}

/// One name on each line, or Grid Engine's complaint that there are none.
pub fn name_list(names: impl IntoIterator<Item = impl Display>, noun: &str) -> Outcome<String> {
    let text: String = names.into_iter().map(|name| format!("{name}\n")).collect();
    if text.is_empty() {
        return Err(format!("no {noun} defined"));
    }
    Ok(text)
}
