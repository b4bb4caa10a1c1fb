//! What a listing holds, once the options have chosen from it.

use std::cmp::Reverse;
use std::collections::HashSet;

use protocol::client::Client;
use scheduler::{Listing, Site};

use super::options::Options;
use crate::Result;
use crate::listing::instances::Instance;
use crate::listing::lines::{self, Line, Stage};
use crate::listing::offers::{self, Counts, Shown};
use crate::values::Calendar;

pub struct View<'a> {
    pub options: &'a Options,
    pub site: &'a Site,
    pub calendar: Calendar,
    pub instances: Vec<Instance<'a>>,
    pub running: Vec<Line<'a>>,
    /// Highest priority first.
    pub waiting: Vec<Line<'a>>,
    pub finished: Vec<Line<'a>>,
}

impl<'a> View<'a> {
    pub fn new(
        options: &'a Options,
        site: &'a Site,
        mut instances: Vec<Instance<'a>>,
        calendar: Calendar,
    ) -> Self {
        if options.by_instance && options.hide_empty {
            instances.retain(|instance| instance.queue.slots_used > 0);
        }
        Self {
            options,
            site,
            calendar,
            instances,
            running: Vec::new(),
            waiting: Vec::new(),
            finished: Vec::new(),
        }
    }

    pub fn add_jobs(
        &mut self,
        master: &mut Client,
        queued: &'a Listing,
        finished: &'a Listing,
    ) -> Result<()> {
        let (options, site) = (self.options, self.site);
        let chosen: HashSet<_> = self.instances.iter().map(|at| at.key()).collect();
        for line in lines::running(queued).filter(|&line| options.states.include(line)) {
            if options.columns.roles {
                (self.running).extend(line.per_host().flat_map(|line| line.per_role(site)));
            } else if options.by_instance {
                self.running.extend(line.per_host());
            } else {
                self.running.push(line);
            }
        }
        if !options.filter.is_empty() {
            (self.running).retain(|line| line.instance().is_some_and(|at| chosen.contains(&at)));
        }

        let fits = (queued.requests.iter())
            .map(|request| options.filter.might_run(master, site, &chosen, request))
            .collect::<Result<Vec<_>>>()?;
        let wanted = |line: &Line| fits[line.job.request as usize] && options.states.include(*line);
        self.waiting = not_running(queued).filter(wanted).collect();
        (self.waiting).sort_by_key(|line| Reverse(line.request.priority));
        let stage = Stage::Finished;
        self.finished = (not_running(finished).map(|line| Line { stage, ..line })).collect();
        Ok(())
    }

    /// Splits lines into tasks, if `-g d` asks for that.
    pub fn expand<'b>(&self, lines: &'b [Line<'a>]) -> Box<dyn Iterator<Item = Line<'a>> + 'b> {
        match self.options.each_task {
            true => Box::new(lines.iter().flat_map(|line| line.per_task())),
            false => Box::new(lines.iter().copied()),
        }
    }

    pub fn lines(&self) -> impl Iterator<Item = Line<'a>> {
        let sections = [&self.running, &self.waiting, &self.finished];
        sections.into_iter().flat_map(|lines| self.expand(lines))
    }

    /// What `-F` asks for.
    pub fn resources(&self, instance: Instance) -> Vec<Shown> {
        let Some(typed) = &self.options.resources else {
            return Vec::new();
        };
        let all = offers::with_load(&instance.host.row, &instance.queue.offers);
        let wanted = offers::full_names(self.site, typed);
        offers::show(self.site, &all, &wanted, Counts::Whole)
    }
}

fn not_running(listing: &Listing) -> impl Iterator<Item = Line<'_>> {
    let jobs = listing.jobs.iter();
    jobs.flat_map(|job| lines::waiting_of(job, &listing.requests[job.request as usize]))
}
