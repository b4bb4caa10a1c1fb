//! Hands work to shepherds, and hears what became of it.

use std::io;
use std::time::Duration;

use protocol::stream::Greeting;
use scheduler::{Outcome, Report, RunId, Usage};

use super::{Agent, Event};
use crate::shepherd::message::{Duty, FromShepherd, Opening, ToShepherd, Work};
use crate::streams::{self, Call, Errand};
use crate::{machine, scratch, shepherd};

/// How long a report waits for the removal of a temporary folder that has no shepherd.
const CLEARING: Duration = Duration::from_secs(5);

impl Agent {
    pub(super) fn hear(&mut self, number: u32, message: FromShepherd) {
        match message {
            FromShepherd::Holding {
                duty,
                reports,
                guests,
            } if self.unheard.remove(&number) => {
                self.flock.settle(number, duty, guests);
                duty.inspect(|&duty| self.streams.expect(duty, machine::uptime()));
                if let Some(duty) = duty.filter(|duty| duty.step.is_none()) {
                    self.link.handle_found(duty.run);
                }
                for report in reports {
                    self.flock.note_report(number, report.run);
                    self.link.handle_report(report);
                }
            }
            FromShepherd::Holding { .. } => {}
            FromShepherd::Done {
                report,
                fault,
                available,
            } => {
                let duty = self.flock.release(number, available);
                duty.inspect(|&duty| self.streams.forget(duty));
                if let Some(fault) = fault {
                    self.note_fault(fault);
                }
                match duty.zip(report) {
                    Some((_, report)) if available => {
                        self.flock.note_report(number, report.run);
                        self.end(report);
                    }
                    Some((duty, report)) => self.clear_and_end(duty, report),
                    None => {}
                }
            }
            FromShepherd::Usage(run, usage) => _ = self.usage.insert(run, usage),
            FromShepherd::Mail(letter) => _ = tokio::spawn(letter.send()),
        }
    }

    pub(super) fn start(&mut self, work: Work) {
        let duty = work.duty();
        if let Some(scratch) = &work.assignment.scratch
            && self.scratches.insert(scratch.into())
            && let Some(mut footprint) = self.state.footprint()
        {
            footprint.scratch.insert(scratch.into());
            // At worst an empty folder is left there.
            let _ = self.state.save_footprint(&footprint);
        }
        match self.flock.start(work) {
            Ok(()) => self.streams.expect(duty, machine::uptime()),
            Err(error) => {
                let reason = self.note_cannot_start(&error);
                if duty.step.is_none() {
                    self.end(bare_report(duty.run, Outcome::NeverBegan(reason)));
                }
            }
        }
    }

    /// Joins a command to its work. A step starts here, unless its command has been here before.
    pub(super) fn answer(&mut self, call: Call) {
        let Greeting { token, resumed } = call.greeting;
        let (run, step) = match call.errand {
            Errand::Task(run) => (run, None),
            Errand::Step(step) => {
                let run = step.assignment.run.id;
                if !resumed && self.flock.holder(run, Some(token)).is_none() {
                    self.start(Work {
                        assignment: step.assignment,
                        step: Some((token, step.step)),
                    });
                }
                (run, Some(token))
            }
        };
        let Some((number, duty)) = self.flock.holder(run, step) else {
            // The master tells the command of a task what became of it.
            if step.is_some() {
                tokio::spawn(streams::turn_away(call.stream));
            }
            return;
        };
        match shepherd::open(&self.state.socket(number), &Opening::Stream(duty)) {
            Ok(shepherd) => self.streams.join(duty, call.stream, shepherd),
            Err(error) => tracing::warn!("cannot reach a shepherd: {error}"),
        }
    }

    pub(super) fn hang_up(&mut self, duty: Duty) {
        self.flock
            .tell_busy(|other| other == duty, ToShepherd::HangUp);
    }

    pub(super) fn end(&mut self, report: Report) {
        self.flock.tell_run(report.run, ToShepherd::Kill);
        self.link.handle_report(report);
    }

    pub(super) fn mourn(&mut self, number: u32) -> io::Result<()> {
        self.unheard.remove(&number);
        let duty = self.flock.bury(number)?;
        duty.inspect(|&duty| self.streams.forget(duty));
        if let Some(duty) = duty.filter(|duty| duty.step.is_none()) {
            let reason = "the process that watched over it on the node was killed";
            self.clear_and_end(duty, bare_report(duty.run, Outcome::Lost(reason.into())));
        }
        Ok(())
    }

    fn clear_and_end(&self, duty: Duty, report: Report) {
        let (scratches, label) = (self.scratches.clone(), self.premises.label.clone());
        let clearing = tokio::task::spawn_blocking(move || {
            let prefix = format!("{}.{}.", duty.job, duty.task);
            for folder in scratches {
                scratch::remove_by_prefix(&folder, &label, &prefix);
            }
        });
        let events = self.events.clone();
        tokio::spawn(async move {
            let _ = tokio::time::timeout(CLEARING, clearing).await;
            events.send(Event::Cleared(report)).ok()
        });
    }
}

/// For a run of which nothing was measured.
fn bare_report(run: RunId, outcome: Outcome) -> Report {
    let now = machine::wall_clock();
    Report {
        run,
        started: now,
        ended: now,
        outcome,
        usage: Usage::default(),
    }
}
