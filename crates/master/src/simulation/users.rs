//! Commands, which ask again until they have an answer, as the real ones do.

use std::sync::Arc;
use std::time::Duration;

use protocol::command::{Act, Answer, Message, Submit};
use protocol::frame;
use rand::RngExt;
use rand::rngs::StdRng;
use scheduler::{
    Action, Ask, JobId, JobRef, JobSpec, Options, Parallel, Request, Selection, SlotRange,
    Submission, Target, TaskRange, Time, User, Value,
};
use tokio::sync::oneshot::{Receiver, error::TryRecvError};

use super::audit::Audit;
use crate::net::{Caller, Event, Reply, Responder};

pub const GIB: i64 = 1 << 30;

/// The event for a call by root, and where its answer will be.
pub fn call(message: impl Into<Message>) -> (Event, Receiver<Reply>) {
    let (responder, reply) = Responder::new();
    let caller = Caller {
        user: User {
            name: "root".into(),
            ..User::default()
        },
        node: None,
    };
    (
        Event::Call {
            caller,
            message: Box::new(message.into()),
            responder,
        },
        reply,
    )
}

/// Its one argument is how many seconds each task takes.
pub fn random_job(number: u64, dice: &mut StdRng) -> Submit {
    let mut request = Request::default();
    if dice.random_bool(0.3) {
        let value = Value::Amount(dice.random_range(1..=8) * GIB);
        request.hard.resources.push(Ask {
            name: "memory".into(),
            value,
        });
    }
    if dice.random_bool(0.25) {
        let (environment, most) = if dice.random() {
            ("smp", 2)
        } else {
            ("spread", 5)
        };
        let slots = dice.random_range(2..=most);
        request.parallel = Some(Parallel {
            environment: environment.into(),
            slots: vec![SlotRange {
                min: slots,
                max: slots,
            }],
        });
        request.reserve = dice.random();
    }
    let seconds = [1, 20, 200, 3000][dice.random_range(0..4)];
    let earlier = dice
        .random_bool(0.2)
        .then(|| JobRef::Name(format!("job{}", dice.random_range(0..=number))));
    let spec = JobSpec {
        name: format!("job{number}"),
        tasks: dice.random_bool(0.4).then(|| TaskRange {
            first: 1,
            last: dice.random_range(1..6),
            step: 1,
        }),
        after: earlier.into_iter().collect(),
        arguments: vec![seconds.to_string()],
        request: Arc::new(request),
        options: Arc::new(Options {
            rerun: [None, Some(true), Some(false)][dice.random_range(0..3)],
            ..Options::default()
        }),
        ..JobSpec::default()
    };
    Submit {
        submission: Submission {
            spec,
            check: scheduler::Check::Nothing,
            ..Submission::default()
        },
        token: dice.random(),
    }
}

pub fn delete(job: JobId) -> Act {
    let targets = vec![Target {
        job: JobRef::Id(job),
        tasks: None,
    }];
    Act {
        selection: Selection {
            targets,
            owners: vec![],
        },
        action: Action::Delete { force: false },
    }
}

pub struct Submitter {
    pub submit: Submit,
    pub due: Time,
    reply: Option<Receiver<Reply>>,
}

impl Submitter {
    pub fn new(submit: Submit, due: Time) -> Self {
        Self {
            submit,
            due,
            reply: None,
        }
    }

    pub fn send(&mut self, now: Time) -> Option<Event> {
        let (event, reply) = (self.due <= now).then(|| call(self.submit.clone()))?;
        (self.reply, self.due) = (Some(reply), now + Duration::from_secs(20));
        Some(event)
    }

    /// Whether it has its job's id. An answer that is `lost` never reaches it.
    pub fn is_answered(&mut self, lost: bool, audit: &mut Audit) -> bool {
        let reply = self
            .reply
            .take()
            .map_or(Err(TryRecvError::Empty), |mut reply| reply.try_recv());
        let Some(reply) = reply.ok().filter(|_| !lost) else {
            return false;
        };
        let answer: Answer<Submit> =
            frame::read_blocking(&mut reply.frame.as_slice(), u32::MAX).unwrap();
        answer
            .map(|submitted| audit.acknowledged(submitted.job, &self.submit.submission.spec))
            .is_ok()
    }
}
