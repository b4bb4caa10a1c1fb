//! Paths in options: lists by host, and the variables that people put in them.

use std::path::{Component, Path, PathBuf};

use scheduler::HostPath;

use super::environment::Exports;
use crate::values::is_number;

/// The node fills these in when a task starts.
const PLACEHOLDERS: [&str; 7] = [
    "HOME",
    "USER",
    "JOB_ID",
    "JOB_NAME",
    "HOSTNAME",
    "TASK_ID",
    "SGE_TASK_ID",
];

/// Reads `[[host]:]path,...`. A comma or colon that cannot mean that is part of the path.
pub(super) fn parse_list(list: &str) -> Vec<HostPath> {
    let paths: Vec<_> = list.split(',').map(parse_one).collect();
    let for_every_host = paths.iter().filter(|path| path.host.is_none()).count();
    if for_every_host > 1 || paths.iter().any(|path| path.path.is_empty()) {
        return vec![parse_one(list)];
    }
    paths
}

fn parse_one(text: &str) -> HostPath {
    let names_host = |host: &str, path: &str| {
        let is_ours = host == "master" || host.strip_prefix("node").is_some_and(is_number);
        let could_be = host
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-.".contains(c));
        !path.is_empty() && (is_ours || could_be && path.starts_with(['/', '~', '$']))
    };
    let (host, path) = match text.split_once(':') {
        Some(("", path)) if !path.is_empty() => (None, path),
        Some((host, path)) if names_host(host, path) => (Some(host.to_owned()), path),
        _ => (None, text),
    };
    let path = path.to_owned();
    HostPath { host, path }
}

/// Where the submitter is, and what their variables hold.
pub(super) struct Place<'a> {
    pub directory: Option<&'a str>,
    pub exports: &'a Exports,
}

impl Place<'_> {
    /// Makes a working directory absolute.
    pub fn resolve(&self, typed: &str, warnings: &mut Vec<String>) -> Result<String, String> {
        let expanded = self.expand(typed, true, warnings)?;
        let path = match with_home(&expanded, std::env::home_dir().as_deref()) {
            path if path.is_absolute() => path,
            path => Path::new(self.directory.ok_or(
                "the current folder is gone, or its name is not UTF-8; change to another",
            )?)
            .join(path),
        };
        let tidy: PathBuf = path.components().collect();
        Ok(tidy.to_string_lossy().into_owned())
    }

    /// Fills in the variables that the node would not: no shell reads a directive.
    pub fn expand(
        &self,
        path: &str,
        is_folder: bool,
        warnings: &mut Vec<String>,
    ) -> Result<String, String> {
        // The node fills in only the owner's own home.
        let path = with_home(path, None).to_string_lossy().into_owned();
        let path = &*path.replace("$(pwd)", "${PWD}").replace("`pwd`", "${PWD}");
        if path.contains("$(") || path.matches('`').count() > 1 {
            let problem = format!(
                "no shell runs the command in {path:?}; give this path on the command line"
            );
            if is_folder
                || path
                    .rsplit_once('/')
                    .is_some_and(|(folder, _)| folder.contains(['(', '`']))
            {
                return Err(problem);
            }
            warnings.push(problem);
        }
        let mut expanded = String::new();
        let mut rest = path;
        while let Some((before, after)) = rest.split_once('$') {
            expanded.push_str(before);
            let (name, tail) = split_variable(after);
            let written = &rest[before.len()..rest.len() - tail.len()];
            let in_folder = is_folder || tail.contains('/');
            let folder = &path[..path.len() - tail.len() + tail.find('/').unwrap_or(tail.len())];
            let is_placeholder = PLACEHOLDERS.contains(&name);
            let value = match name {
                _ if name.is_empty() || is_placeholder => None,
                _ if in_folder && Path::new(folder).is_dir() => None,
                "PWD" | "SGE_O_WORKDIR" => self.directory.map(str::to_owned),
                _ => match self.exports.value(name) {
                    Some(value) => Some(value),
                    // As in Grid Engine, `$JOB_ID_a` is the id and then `_a`.
                    None if PLACEHOLDERS.iter().any(|known| name.starts_with(known)) => None,
                    None => {
                        let problem = format!(
                            "{written} in {path:?} has no value; a path can use ${}, \
                             and variables that are set at submit",
                            PLACEHOLDERS[..6].join(", $")
                        );
                        if in_folder {
                            return Err(problem);
                        }
                        warnings.push(problem);
                        None
                    }
                },
            };
            expanded.push_str(value.as_deref().unwrap_or(written));
            rest = tail;
        }
        Ok(expanded + rest)
    }
}

/// The name at the start of what follows a `$`, and the rest.
pub(super) fn split_variable(text: &str) -> (&str, &str) {
    let in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let braced = text.strip_prefix('{').and_then(|text| text.split_once('}'));
    let braced = braced.filter(|(name, _)| name.chars().all(in_name));
    braced.unwrap_or_else(|| text.split_at(text.find(|c| !in_name(c)).unwrap_or(text.len())))
}

/// Fills in a leading `~`, `~user` or `$HOME`.
pub(super) fn with_home(path: &str, home: Option<&Path>) -> PathBuf {
    let (first, rest) = path.split_once('/').unwrap_or((path, ""));
    let home = match first {
        "~" | "$HOME" | "${HOME}" => home.map(Path::to_owned),
        _ => first
            .strip_prefix('~')
            .and_then(|user| nix::unistd::User::from_name(user).ok()?)
            .map(|user| user.dir),
    };
    home.map_or_else(
        || path.into(),
        |home| home.join(rest.trim_start_matches('/')),
    )
}

/// The part of a path before its first placeholder, and whether that is all of it.
pub(super) fn known_part(path: &Path) -> (PathBuf, bool) {
    let is_known = |part: &Component| !part.as_os_str().as_encoded_bytes().contains(&b'$');
    let known = path.components().take_while(is_known).collect();
    (known, path.components().all(|part| is_known(&part)))
}
