use std::sync::Arc;

use super::*;
use crate::fixture::{assignment, seconds};

fn opening(limits: &[(Limit, Firmness, u64)], notify: bool) -> Watch {
    let mut assignment = assignment(1);
    assignment.limits = limits.into();
    Arc::make_mut(&mut assignment.spec.options).notify = notify;
    Watch::new(&assignment, false, true, seconds(0))
}

fn running(limits: &[(Limit, Firmness, u64)], notify: bool) -> Watch {
    let mut watch = opening(limits, notify);
    watch.handle_spawn();
    watch
}

/// From second `from` to second `until`, the first time of each action but sampling.
fn history(watch: &mut Watch, from: u64, until: u64) -> Vec<(u64, Action)> {
    let (mut now, mut history) = (seconds(from), Vec::<(u64, Action)>::new());
    while now <= seconds(until) {
        watch.handle_time(now);
        while let Some(action) = watch.poll_action() {
            if action != Action::Sample && history.iter().all(|seen| seen.1 != action) {
                history.push((now.as_secs(), action));
            }
        }
        assert!(watch.deadline() > now);
        now = watch.deadline();
    }
    history
}

#[test]
fn a_soft_time_limit_warns_and_kills_after_the_notice_or_at_the_hard_one() {
    let soft = (Limit::RunTime, Firmness::Soft, 100);
    let warning = (100, Action::Warn(Signal::SIGUSR1));
    let mut watch = running(&[soft], false);
    assert_eq!(history(&mut watch, 0, 170), [warning, (160, Action::Kill)]);
    let mut watch = running(&[soft, (Limit::RunTime, Firmness::Hard, 110)], false);
    assert_eq!(history(&mut watch, 0, 120), [warning, (110, Action::Kill)]);
    assert_eq!(watch.cause(), Some(Cause::Limit(Limit::RunTime)));
}

#[test]
fn a_repeated_kill_order_neither_warns_again_nor_cuts_the_notice_short() {
    let mut watch = running(&[], true);
    watch.handle_kill_order(seconds(5));
    assert_eq!(
        history(&mut watch, 5, 30),
        [(5, Action::Warn(Signal::SIGUSR2))]
    );
    watch.handle_kill_order(seconds(31));
    assert_eq!(history(&mut watch, 31, 70), [(65, Action::Kill)]);
}

#[test]
fn a_soft_memory_limit_warns_once_and_a_hard_one_kills() {
    let limits = [
        (Limit::Memory, Firmness::Soft, 10),
        (Limit::Memory, Firmness::Hard, 20),
    ];
    let mut watch = running(&limits, false);
    let mut at = |bytes| {
        watch.handle_sample(bytes, seconds(0), seconds(1));
        watch.poll_action()
    };
    let warning = Some(Action::Warn(Signal::SIGXCPU));
    assert_eq!(
        [9, 11, 12, 21].map(&mut at),
        [None, warning, None, Some(Action::Kill)]
    );
}

#[test]
fn a_resume_calls_off_a_stop_that_was_announced() {
    let mut watch = running(&[], true);
    assert!(!watch.handle_resume());
    assert!(watch.handle_suspend(seconds(0)) && !watch.handle_suspend(seconds(0)));
    assert_eq!(
        history(&mut watch, 0, 30),
        [(0, Action::Warn(Signal::SIGUSR1))]
    );
    assert!(watch.handle_resume());
    assert_eq!(history(&mut watch, 31, 100), [(31, Action::Continue)]);
}

#[test]
fn a_kill_does_not_wait_on_a_path_that_hangs() {
    let mut watch = opening(&[], true);
    watch.handle_kill_order(seconds(0));
    assert_eq!(
        history(&mut watch, 0, 5),
        [(0, Action::Kill), (3, Action::Abandon)]
    );
}

#[test]
fn closing_hooks_outlast_the_limits_but_not_a_kill_order() {
    let mut watch = running(&[(Limit::RunTime, Firmness::Hard, 10)], false);
    watch.handle_close(seconds(5));
    assert_eq!(history(&mut watch, 5, 100), []);
    watch.handle_kill_order(seconds(101));
    assert_eq!(history(&mut watch, 101, 162), [(161, Action::Kill)]);
}
