//! Prologs, epilogs and the procedures of a parallel environment, as in sge_conf(5) and sge_pe(5).

use std::ffi::OsString;

use protocol::invocation::{Hook, HookPair};
use scheduler::Hooks;

use super::paths::substitute;
use super::{Task, command, root};

pub(super) fn hooks(task: &Task) -> Vec<HookPair> {
    if task.step.is_some() {
        return Vec::new();
    }
    let [site, queue, parallel] = &task.assignment.hooks;
    let pair = |hooks: &Hooks, [before, after]: [&'static str; 2], streams| {
        let before = hook(task, before, hooks.before.as_deref(), None);
        let status = Some("SGE_JOBEXIT_STAT");
        let after = hook(task, after, hooks.after.as_deref(), status);
        (before.is_some() || after.is_some()).then_some(HookPair {
            before,
            after,
            streams,
        })
    };
    let has_own_files = *parallel != Hooks::default() && !task.is_interactive();
    let own_files = has_own_files.then(|| task.paths.streams("p"));
    let pairs = [
        pair(site, ["prolog", "epilog"], None),
        pair(queue, ["prolog", "epilog"], None),
        pair(parallel, ["start_proc_args", "stop_proc_args"], own_files),
    ];
    pairs.into_iter().flatten().collect()
}

/// The line is split before its variables are replaced, so a job's name stays one word.
fn hook(
    task: &Task,
    title: &'static str,
    line: Option<&str>,
    status_variable: Option<&'static str>,
) -> Option<Hook> {
    let line = line?.trim();
    let (user, line) = match line.split_once('@') {
        Some((user, rest)) if !user.contains(['/', ' ']) => (Some(user.to_owned()), rest),
        _ => (None, line),
    };
    let unquoted = || line.split_whitespace().map(String::from).collect();
    let words: Vec<String> = shlex::split(line).unwrap_or_else(unquoted);
    let values = values(task);
    let words = words.iter().map(|word| substitute(word, &values));
    Some(Hook {
        title,
        user,
        command: command::from_words(words.collect()),
        status_variable,
    })
}

fn values(task: &Task) -> Vec<(&'static str, OsString)> {
    let (run, spec) = (&task.assignment.run, &task.assignment.spec);
    let streams = task.paths.streams("");
    let [output, errors] = task.paths.output_files(|path| path == task.directory);
    let array_task = task.paths.array_task().unwrap_or(0);
    let merged = u8::from(spec.options.merge_streams);
    let environment = run.parallel_environment.as_deref();
    vec![
        ("host", task.paths.host.into()),
        ("job_owner", task.paths.user.into()),
        ("job_id", run.job.to_string().into()),
        ("ja_task_id", array_task.to_string().into()),
        ("job_name", spec.name.as_str().into()),
        ("queue", task.grant.queue.as_str().into()),
        ("processors", "UNDEFINED".into()),
        ("stdin_path", streams.input.into()),
        ("stdout_path", output.into()),
        ("stderr_path", errors.into()),
        ("merge_stderr", merged.to_string().into()),
        ("sge_root", task.node.root.into()),
        ("sge_cell", root::CELL.into()),
        ("pe", environment.unwrap_or_default().into()),
        ("pe_slots", task.slots().to_string().into()),
        ("pe_hostfile", task.host_file().unwrap_or_default().into()),
    ]
}
