//! Where a task runs and writes, by the rules of qsub(1).

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use protocol::invocation::{Log, Streams};
use scheduler::{HostPath, JobId, JobSpec};

/// All that decides the paths of one task.
#[derive(Clone, Copy)]
pub struct TaskPaths<'a> {
    pub spec: &'a JobSpec,
    pub job: JobId,
    /// Ignored unless the job is an array.
    pub task: u32,
    pub host: &'a str,
    pub user: &'a str,
    pub home: &'a Path,
}

impl TaskPaths<'_> {
    pub fn directory(&self) -> PathBuf {
        match &self.spec.options.directory {
            Some(directory) => self.expand(directory),
            None => self.home.to_owned(),
        }
    }

    /// The files of standard output and standard error, which may be the same one.
    pub fn output_files(&self, is_folder: impl Fn(&Path) -> bool) -> [PathBuf; 2] {
        let Streams { output, errors, .. } = self.streams("");
        [&output, errors.as_ref().unwrap_or(&output)].map(|log| log.file(&is_folder))
    }

    /// `prefix` is `p` for the hooks of a parallel environment, as in `job.po12`.
    pub(super) fn streams(&self, prefix: &str) -> Streams {
        let options = &self.spec.options;
        let task = self.array_task().map(|task| format!(".{task}"));
        let task = task.unwrap_or_default();
        let log = |chosen, letter| Log {
            path: self.resolve(chosen).unwrap_or_else(|| self.directory()),
            name: format!("{}.{prefix}{letter}{}{task}", self.spec.name, self.job),
        };
        let errors = || log(&options.stderr, 'e');
        Streams {
            input: self.resolve(&options.stdin).unwrap_or("/dev/null".into()),
            output: log(&options.stdout, 'o'),
            errors: (!options.merge_streams).then(errors),
            variables: ["SGE_STDOUT_PATH", "SGE_STDERR_PATH"],
        }
    }

    pub(super) fn array_task(&self) -> Option<u32> {
        self.spec.tasks.map(|_| self.task)
    }

    /// The host's own entry, or else the one for every host.
    pub(super) fn choose<'p>(&self, paths: &'p [HostPath]) -> Option<&'p str> {
        let entry_for = |host| paths.iter().find(|path| path.host.as_deref() == host);
        let entry = entry_for(Some(self.host)).or_else(|| entry_for(None))?;
        Some(&entry.path)
    }

    fn resolve(&self, paths: &[HostPath]) -> Option<PathBuf> {
        let path = self.expand(self.choose(paths)?);
        Some(self.directory().join(path))
    }

    fn expand(&self, path: &str) -> PathBuf {
        let mut expanded = OsString::new();
        let after_tilde = path.strip_prefix('~');
        let in_home = after_tilde.map(|rest| rest.strip_prefix(self.user).unwrap_or(rest));
        let in_home = in_home.filter(|rest| rest.is_empty() || rest.starts_with('/'));
        if in_home.is_some() {
            expanded.push(self.home);
        }
        let task = self.array_task().unwrap_or(0).to_string();
        let values = [
            ("HOME", self.home.into()),
            ("USER", self.user.into()),
            ("JOB_ID", self.job.to_string().into()),
            ("JOB_NAME", self.spec.name.as_str().into()),
            ("HOSTNAME", self.host.into()),
            ("TASK_ID", task.as_str().into()),
            ("SGE_TASK_ID", task.into()),
        ];
        expanded.push(substitute(in_home.unwrap_or(path), &values));
        expanded.into()
    }
}

/// Replaces `$NAME` and `${NAME}`, and leaves any other `$` alone.
///
/// As in Grid Engine a name need not end at a word's end, so `$JOB_ID_out` works.
pub(super) fn substitute(text: &str, values: &[(&str, OsString)]) -> OsString {
    let mut pieces = text.split('$');
    let mut result = OsString::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let matches = values.iter().filter_map(|(name, value)| {
            let rest = match piece.strip_prefix('{') {
                Some(braced) => braced.strip_prefix(name)?.strip_prefix('}')?,
                None => piece.strip_prefix(name)?,
            };
            Some((value.as_os_str(), rest))
        });
        let longest = matches.min_by_key(|(_, rest)| rest.len());
        let (value, rest) = longest.unwrap_or(("$".as_ref(), piece));
        result.push(value);
        result.push(rest);
    }
    result
}
