//! Which program runs a task, and with which arguments.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use protocol::invocation::Command;
use scheduler::Program;

use super::{Task, root};

pub(super) fn command(task: &Task) -> Command {
    let spec = &task.assignment.spec;
    if let Some(step) = task.step {
        return binary(task, step.words.iter(), step.through_shell);
    }
    match &spec.options.program {
        Program::Script { .. } => {
            let interpreter = chosen_shell(task).or_else(|| interpreter_line(&spec.script));
            let mut words = interpreter.unwrap_or_else(|| queue_shell(task));
            words.extend(task.script().map(OsString::from));
            words.extend(spec.arguments.iter().map(OsString::from));
            from_words(words)
        }
        Program::Binary {
            path,
            through_shell,
        } => {
            let words = std::iter::once(path).chain(&spec.arguments);
            binary(task, words, *through_shell)
        }
        Program::Login => login(task),
    }
}

/// Whether it is bash, called by its path or through `env`.
pub(super) fn is_bash(command: &Command) -> bool {
    let names = command.words.iter().map(|word| Path::new(word).file_name());
    let is_prefix = |name: &&OsStr| *name == "env" || name.as_bytes().starts_with(b"-");
    names.flatten().find(|name| !is_prefix(name)) == Some("bash".as_ref())
}

pub(super) fn from_words(words: Vec<OsString>) -> Command {
    Command {
        program: words.first().cloned().unwrap_or_default(),
        words,
    }
}

fn binary<'w>(task: &Task, words: impl Iterator<Item = &'w String>, shell: bool) -> Command {
    if !shell {
        return from_words(words.map(OsString::from).collect());
    }
    // The job's own interpreter, say Python, is not what its MPI library quotes for.
    let chosen = chosen_shell(task).filter(|_| task.step.is_none());
    let mut command = chosen.unwrap_or_else(|| queue_shell(task));
    let line = words.map(String::as_str).collect::<Vec<_>>().join(" ");
    command.extend(["-c".into(), line.into()]);
    from_words(command)
}

fn login(task: &Task) -> Command {
    let shell = chosen_shell(task).unwrap_or_else(|| vec![task.node.login_shell.into()]);
    let mut command = from_words(shell);
    if is_bash(&command) {
        let profile = root::bash_profile(task.node.root);
        command.words.extend(["--rcfile".into(), profile.into()]);
    } else if let [name] = &mut command.words[..] {
        // A leading dash makes any shell a login shell.
        *name = "-".into();
        name.push(Path::new(&command.program).file_name().unwrap_or_default());
    }
    command
}

fn chosen_shell(task: &Task) -> Option<Vec<OsString>> {
    let shell = task.paths.choose(&task.assignment.spec.options.shell)?;
    split(shell.as_bytes())
}

fn queue_shell(task: &Task) -> Vec<OsString> {
    split(task.assignment.shell.as_bytes()).unwrap_or_else(|| vec!["bash".into()])
}

/// Read here and not by the kernel, so that scripts also run from a `noexec` scratch folder.
fn interpreter_line(script: &[u8]) -> Option<Vec<OsString>> {
    let mut lines = script.strip_prefix(b"#!")?.split(|&byte| byte == b'\n');
    split(lines.next()?)
}

/// `None` if there is no word before a comment.
fn split(line: &[u8]) -> Option<Vec<OsString>> {
    let words = line.split(u8::is_ascii_whitespace);
    let words = words.filter(|word| !word.is_empty());
    let words = words.take_while(|word| !word.starts_with(b"#"));
    let words: Vec<_> = words.map(|word| OsStr::from_bytes(word).into()).collect();
    (!words.is_empty()).then_some(words)
}
