//! When to warn, stop and kill a task, as a state machine with no I/O or clock.

use std::collections::VecDeque;
use std::time::Duration;

use nix::sys::signal::Signal;
use scheduler::{Assignment, Cause, Firmness, Limit};

const KILL_AGAIN: Duration = Duration::from_millis(200);
/// How long a kill waits for a path to open, and for processes to die.
const PATIENCE_WHEN_OPENING: Duration = Duration::from_secs(3);
const PATIENCE_WHEN_DYING: Duration = Duration::from_secs(60);
const LEAST_TIME_TO_CLOSE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// For the task's own process group, as a terminal would send it.
    Warn(Signal),
    /// These three are for every process.
    Stop,
    Continue,
    Kill,
    /// Call [`Watch::handle_sample`].
    Sample,
    /// The task is stuck in the kernel, as on a dead file server. Report it killed all the same.
    Abandon,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    /// Nothing has been started yet.
    Opening,
    Running,
    /// The task's program has ended. Closing hooks and clearing up remain.
    Closing,
}

#[derive(Debug)]
pub struct Watch {
    /// Those that have not been passed. Times are in seconds.
    limits: Vec<(Limit, Firmness, u64)>,
    notify: bool,
    /// A step gets its warnings from the task that started it.
    is_step: bool,
    notice: Duration,
    /// Whether only sampling holds the task to a memory limit.
    keen: bool,
    began: Duration,
    stage: Stage,
    /// The last reason for a warning or a kill.
    cause: Option<Cause>,
    kill_at: Option<Duration>,
    killed_at: Option<Duration>,
    stop_at: Option<Duration>,
    suspended: bool,
    sample_at: Duration,
    actions: VecDeque<Action>,
}

impl Watch {
    pub fn new(assignment: &Assignment, is_step: bool, confined: bool, now: Duration) -> Self {
        let mut limits = assignment.limits.clone();
        limits.retain(|&(limit, ..)| !(is_step && limit == Limit::RunTime));
        let mut watch = Self {
            keen: !confined && limits.iter().any(|&(limit, ..)| limit == Limit::Memory),
            limits,
            notify: assignment.spec.options.notify,
            is_step,
            notice: Duration::from_secs(assignment.notice.into()),
            began: now,
            stage: Stage::Opening,
            cause: None,
            kill_at: None,
            killed_at: None,
            stop_at: None,
            suspended: false,
            sample_at: now,
            actions: VecDeque::new(),
        };
        watch.plan_sample(now);
        watch
    }

    pub fn cause(&self) -> Option<Cause> {
        self.cause
    }

    pub fn is_killing(&self) -> bool {
        self.killed_at.is_some()
    }

    pub fn poll_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    pub fn deadline(&self) -> Duration {
        let run_times = self.limits.iter().filter(|limit| limit.0 == Limit::RunTime);
        let run_times = run_times.map(|limit| Duration::from_secs(limit.2));
        let run_times = run_times.map(|span| self.began.saturating_add(span));
        let others = [self.kill_at, self.stop_at].into_iter().flatten();
        run_times.chain(others).fold(self.sample_at, Duration::min)
    }

    pub fn handle_time(&mut self, now: Duration) {
        self.check(Limit::RunTime, (now - self.began).as_secs(), now);
        if self.stop_at.take_if(|at| *at <= now).is_some() {
            self.actions.push_back(Action::Stop);
        }
        if self.kill_at.is_some_and(|at| at <= now) {
            self.kill_at = Some(now + KILL_AGAIN);
            let patience = match self.stage {
                Stage::Running => PATIENCE_WHEN_DYING,
                _ => PATIENCE_WHEN_OPENING,
            };
            let stuck = now >= *self.killed_at.get_or_insert(now) + patience;
            self.actions.push_back(Action::Kill);
            self.actions.extend(stuck.then_some(Action::Abandon));
        }
        if self.sample_at <= now {
            self.plan_sample(now);
            self.actions.push_back(Action::Sample);
        }
    }

    /// A process was started, which an earlier kill or stop will have missed.
    pub fn handle_spawn(&mut self) {
        if self.stage == Stage::Opening {
            self.stage = Stage::Running;
        }
        if self.is_killing() {
            self.actions.push_back(Action::Kill);
        } else if self.suspended && self.stop_at.is_none() {
            self.actions.push_back(Action::Stop);
        }
    }

    /// Limits no longer count, and a task that was told to end gets a while for its closing hooks.
    pub fn handle_close(&mut self, now: Duration) {
        if std::mem::replace(&mut self.stage, Stage::Closing) == Stage::Closing {
            return;
        }
        self.limits.clear();
        self.killed_at = None;
        self.kill_at = self.kill_at.map(|_| now + self.time_to_close());
        self.handle_resume();
    }

    pub fn handle_sample(&mut self, memory: u64, cpu: Duration, now: Duration) {
        self.check(Limit::Memory, memory, now);
        self.check(Limit::CpuTime, cpu.as_secs(), now);
    }

    /// Brings the next sample forward.
    pub fn handle_suspicion(&mut self, now: Duration) {
        self.sample_at = self.sample_at.min(now + Duration::from_millis(20));
    }

    pub fn handle_kill_order(&mut self, now: Duration) {
        if self.cause == Some(Cause::Ordered) {
            return;
        }
        if self.notify && self.stage == Stage::Running && !self.is_killing() {
            self.handle_resume();
            self.warn(Signal::SIGUSR2);
            return self.doom(Cause::Ordered, now + self.notice, now);
        }
        self.handle_fatal(Cause::Ordered, now);
    }

    /// The command that waited on the task is gone. A shell gets a moment to save its history.
    pub fn handle_hang_up(&mut self, now: Duration) {
        if self.stage != Stage::Running {
            return self.handle_fatal(Cause::Ordered, now);
        }
        self.handle_resume();
        self.actions.push_back(Action::Warn(Signal::SIGHUP));
        self.doom(Cause::Ordered, now + Duration::from_secs(1), now);
    }

    /// Passes on a signal that the waiting command got.
    pub fn handle_signal(&mut self, signal: Signal) {
        if self.stage == Stage::Running {
            self.actions.push_back(Action::Warn(signal));
        }
    }

    /// Kills with no warning.
    pub fn handle_fatal(&mut self, cause: Cause, now: Duration) {
        match self.stage {
            Stage::Closing if cause != Cause::Ordered => {}
            Stage::Closing => self.doom(cause, now + self.time_to_close(), now),
            _ => self.doom(cause, now, now),
        }
    }

    /// Whether this is news.
    pub fn handle_suspend(&mut self, now: Duration) -> bool {
        if self.suspended || self.stage == Stage::Closing {
            return false;
        }
        self.suspended = true;
        if self.notify && self.stage == Stage::Running {
            self.warn(Signal::SIGUSR1);
            self.stop_at = Some(now + self.notice);
        } else {
            self.actions.push_back(Action::Stop);
        }
        true
    }

    /// Whether this is news.
    pub fn handle_resume(&mut self) -> bool {
        self.stop_at = None;
        let was_suspended = std::mem::take(&mut self.suspended);
        self.actions
            .extend(was_suspended.then_some(Action::Continue));
        was_suspended
    }

    fn check(&mut self, limit: Limit, used: u64, now: Duration) {
        let cause = Cause::Limit(limit);
        let passed = self.limits.extract_if(.., |l| l.0 == limit && used >= l.2);
        for (_, firmness, _) in passed.collect::<Vec<_>>() {
            match (firmness, limit) {
                (Firmness::Hard, _) => self.doom(cause, now, now),
                (Firmness::Soft, Limit::RunTime) => {
                    self.warn(Signal::SIGUSR1);
                    self.doom(cause, now + self.notice, now);
                }
                (Firmness::Soft, _) => {
                    self.actions.push_back(Action::Warn(Signal::SIGXCPU));
                    self.cause.get_or_insert(cause);
                }
            }
        }
    }

    fn doom(&mut self, cause: Cause, at: Duration, now: Duration) {
        if self.is_killing() {
            return;
        }
        self.cause = Some(cause);
        self.kill_at = Some(self.kill_at.map_or(at, |earlier| earlier.min(at)));
        if at <= now {
            self.killed_at = Some(now);
            self.kill_at = Some(now + KILL_AGAIN);
            self.actions.push_back(Action::Kill);
        }
    }

    fn warn(&mut self, signal: Signal) {
        if !self.is_step {
            self.actions.push_back(Action::Warn(signal));
        }
    }

    fn time_to_close(&self) -> Duration {
        self.notice.max(LEAST_TIME_TO_CLOSE)
    }

    /// Often while the task is young, so that a short one is still seen.
    fn plan_sample(&mut self, now: Duration) {
        let [least, most] = if self.keen { [10, 250] } else { [250, 2000] };
        let [least, most] = [least, most].map(Duration::from_millis);
        self.sample_at = now + ((now - self.began) / 8).clamp(least, most);
    }
}

#[cfg(test)]
mod tests;
