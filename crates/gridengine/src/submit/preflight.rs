//! Looks at the files that a job will need, so that it is not accepted only to fail.
//!
//! Nodes may have files that this host lacks, and an earlier job may yet make them. So a missing
//! file is a refusal only where neither can be so, and else a warning.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};
use scheduler::{Change, HostPath, JobSpec, OptionChange, Program};

use super::environment::Exports;
use super::interpreter::{self, exists, first_word};
use super::paths::{known_part, with_home};
use super::script::{self, base_name, program_of};
use super::{directives, text};
use crate::session::{cause, nearest};

const INTERPRETERS: [&str; 20] = [
    "bash", "sh", "csh", "tcsh", "zsh", "ksh", "dash", "ash", "mksh", "fish", "env", "python",
    "perl", "Rscript", "ruby", "julia", "node", "tclsh", "wish", "pwsh",
];

pub(super) struct Preflight<'a> {
    /// The submitter's folder.
    pub here: Option<&'a str>,
    pub exports: &'a Exports,
    pub warnings: &'a mut Vec<String>,
    /// No folder may be made, as nothing will be submitted.
    pub dry_run: bool,
    /// Other jobs run first, or time passes, so what is missing now may be there by then.
    pub deferred: bool,
}

pub(super) fn is_deferred(spec: &JobSpec) -> bool {
    !spec.after.is_empty() || !spec.after_tasks.is_empty() || spec.not_before.is_some()
}

impl Preflight<'_> {
    pub fn check(&mut self, spec: &JobSpec) -> Result<(), String> {
        self.check_directory(spec)?;
        match &spec.options.program {
            Program::Script { file } => self.check_script(file, spec)?,
            Program::Binary { path, .. } => {
                self.check_binary(path, spec.options.directory.as_deref())?;
            }
            Program::Login => {}
        }
        self.check_shell(spec)?;
        self.check_streams(spec, [true; 3])
    }

    /// Only the paths that `changes` bear on, so that a job's faults can be mended one by one.
    pub fn check_changed(&mut self, spec: &JobSpec, changes: &[Change]) -> Result<(), String> {
        let mut streams = [false; 3];
        for change in changes {
            match change {
                Change::Option(OptionChange::Directory(_)) => {
                    self.check_directory(spec)?;
                    streams = [true; 3];
                }
                Change::Option(OptionChange::Shell(_)) => self.check_shell(spec)?,
                Change::Option(OptionChange::Stdin(_)) => streams[0] = true,
                Change::Option(OptionChange::Stdout(_)) => streams[1] = true,
                Change::Option(OptionChange::Stderr(_) | OptionChange::MergeStreams(_)) => {
                    streams[2] = true;
                }
                _ => {}
            }
        }
        self.check_streams(spec, streams)
    }

    fn check_shell(&mut self, spec: &JobSpec) -> Result<(), String> {
        for_every_host(&spec.options.shell)
            .map_or(Ok(()), |shell| self.check_interpreter(shell, "-S"))
    }

    fn check_streams(
        &mut self,
        spec: &JobSpec,
        [input, output, errors]: [bool; 3],
    ) -> Result<(), String> {
        if spec.request.interactive {
            return Ok(());
        }
        let options = &spec.options;
        let directory = options.directory.as_deref();
        if let Some(path) = for_every_host(&options.stdin).filter(|_| input) {
            self.check_input(&locate(path, directory))?;
        }
        let log = |paths| for_every_host(paths).or(directory.map(|_| "."));
        let stdout = log(&options.stdout).filter(|_| output);
        let stderr = log(&options.stderr)
            .filter(|&path| errors && !options.merge_streams && Some(path) != stdout);
        for typed in stdout.into_iter().chain(stderr) {
            // Only the node knows for sure where the owner's home is.
            let may_make = directory.is_some() && !typed.starts_with(['~', '$']);
            self.check_output(
                typed,
                &locate(typed, directory),
                may_make || typed.starts_with('/'),
            )?;
        }
        Ok(())
    }

    /// Whether a node sees at `path` what this host does.
    fn is_shared(&self, path: &Path) -> bool {
        super::cluster_is_local()
            || path.starts_with("/home")
            || self
                .here
                .is_some_and(|here| here != "/" && path.starts_with(here))
    }

    fn missing(&mut self, path: &Path, problem: String) -> Result<(), String> {
        if self.is_shared(path) && !self.deferred {
            return Err(format!(
                "{problem}; if it will be there when the job starts, add -w n"
            ));
        }
        self.warnings.push(format!(
            "{problem}; the job will fail unless its node has it by then"
        ));
        Ok(())
    }

    fn check_directory(&mut self, spec: &JobSpec) -> Result<(), String> {
        let directory = spec.options.directory.as_deref();
        let Some(directory) = directory.filter(|&directory| Some(directory) != self.here) else {
            return Ok(());
        };
        let (known, _) = known_part(Path::new(directory));
        let shown = known.display();
        match fs::metadata(&known) {
            Ok(found) if found.is_dir() => Ok(()),
            Ok(_) => Err(format!(
                "the working directory {shown} is a file; give -wd a folder"
            )),
            Err(error) => self.missing(
                &known,
                format!(
                    "cannot use the working directory {shown}: {}",
                    cause(&error)
                ),
            ),
        }
    }

    fn check_input(&mut self, path: &Path) -> Result<(), String> {
        let (known, whole) = known_part(path);
        let shown = known.display();
        match access(&known, AccessFlags::R_OK) {
            Ok(()) if whole && known.is_dir() => {
                Err(format!("-i {shown} is a folder; name a file"))
            }
            Ok(()) => Ok(()),
            Err(error) => self.missing(&known, format!("cannot read -i {shown}: {}", error.desc())),
        }
    }

    fn check_output(&self, typed: &str, path: &Path, may_make: bool) -> Result<(), String> {
        let (known, whole) = known_part(path);
        let names_folder = typed.ends_with('/') || typed == "." || !whole;
        let cannot = |why: String| {
            let path = path.components().collect::<PathBuf>();
            Err(format!(
                "cannot write the job's output to {}: {why}; give -o and -e another path",
                path.display()
            ))
        };
        let nearest = known
            .ancestors()
            .find_map(|at| Some((at, fs::metadata(at).ok()?)));
        let Some((existing, found)) = nearest.filter(|_| self.is_shared(path)) else {
            return Ok(());
        };
        if !found.is_dir() && (existing != known || names_folder) {
            return cannot(format!("{} is not a folder", existing.display()));
        }
        // A placeholder may lead on into a folder that exists, such as /scratch/$USER.
        let goes_deeper = !whole && path.parent() != Some(&known);
        match access(existing, AccessFlags::W_OK) {
            Err(error) if !goes_deeper && (existing == known || !self.deferred) => {
                return cannot(format!("{}: {}", existing.display(), error.desc()));
            }
            _ => {}
        }
        let folder = if names_folder {
            Some(known.as_path())
        } else {
            known.parent()
        };
        match folder.filter(|folder| !existing.starts_with(folder)) {
            Some(folder) if may_make && !self.dry_run && !self.deferred => {
                fs::create_dir_all(folder).or_else(|error| {
                    cannot(format!(
                        "cannot make {}: {}",
                        folder.display(),
                        cause(&error)
                    ))
                })
            }
            _ => Ok(()),
        }
    }

    fn check_script(&mut self, file: &str, spec: &JobSpec) -> Result<(), String> {
        let chosen = for_every_host(&spec.options.shell).map(str::to_owned);
        let named = script::interpreter_line(&spec.script);
        if chosen
            .as_ref()
            .or(named.as_ref())
            .is_none_or(|words| script::is_shell(words))
        {
            script::check_pasted(file, &spec.script, self.warnings)?;
        }
        match (chosen, named) {
            (Some(_), _) => Ok(()),
            (None, None) => match interpreter::line_of_csh(&spec.script) {
                Some(line) => self.missing(
                    Path::new("/bin/csh"),
                    format!("line {line} of {file} is written for csh, which is not installed"),
                ),
                None => script::check_language(file, &spec.script),
            },
            (None, Some(words)) => {
                self.check_interpreter(&words, &format!("the #! line of {file}"))
            }
        }
    }

    fn check_interpreter(&mut self, words: &str, source: &str) -> Result<(), String> {
        for program in [first_word(words), program_of(words)] {
            let search_path = || self.exports.value("PATH").unwrap_or_default();
            let found = match program.contains('/') {
                _ if program.contains('$') || program.starts_with(['~', '.']) => true,
                true => exists(program),
                false => interpreter::find(program, &search_path()).is_some(),
            };
            if found {
                continue;
            }
            let problem = format!("there is no interpreter {program:?}, which {source} names");
            if let Some(stray) = text::describe_stray(program) {
                return Err(format!("{problem}; {stray}"));
            }
            return match misspelt(program) {
                Some(meant) => Err(format!("{problem}; did you mean {meant}?")),
                None => self.missing(Path::new(program), problem),
            };
        }
        Ok(())
    }

    fn check_binary(&mut self, command: &str, directory: Option<&str>) -> Result<(), String> {
        if let Some(stray) =
            text::describe_stray(command).filter(|_| command.starts_with(text::is_stray_dash))
        {
            return Err(format!(
                "{command:?} is neither an option nor a command; {stray}"
            ));
        }
        let is_plain = |c: char| c.is_alphanumeric() || "/._+-".contains(c);
        if !command.contains('/') || !command.chars().all(is_plain) {
            return Ok(());
        }
        let path = locate(command, directory);
        let shown = path.display();
        let mut start = Vec::with_capacity(8 << 10);
        let read = File::open(&path).and_then(|file| file.take(8 << 10).read_to_end(&mut start));
        if read.is_err() && !path.exists() {
            if directory.is_none() && Path::new(command).exists() {
                return Err(format!(
                    "{command} is in this folder, but the job starts in your home folder; add -cwd"
                ));
            }
            self.warnings.push(format!(
                "there is no {shown} here; the job's node must have it"
            ));
            return Ok(());
        }
        if self.is_shared(&path) && !self.deferred {
            if access(&path, AccessFlags::X_OK).is_err() {
                return Err(format!(
                    "{shown} is not executable; run chmod +x on it, or leave out -b y"
                ));
            }
            if start.starts_with(b"#!")
                && text::lines(&start)
                    .take(1)
                    .any(|(_, line)| line.ends_with(b"\r"))
            {
                return Err(format!(
                    "{shown} has Windows (CRLF) line ends, and -b y runs it as it is; \
                     convert it with dos2unix, or leave out -b y"
                ));
            }
        }
        if let Some(line) = directives::first_in(command, &start) {
            self.warnings.push(format!(
                "under -b y, #$ lines are ignored; give their options to qsub, or leave out -b y\n  in {line}"
            ));
        }
        Ok(())
    }
}

fn for_every_host(paths: &[HostPath]) -> Option<&str> {
    let path = paths.iter().find(|path| path.host.is_none());
    path.map(|path| path.path.as_str())
}

/// Where a job that runs in `directory` will look for `path`.
fn locate(path: &str, directory: Option<&str>) -> PathBuf {
    match directory {
        _ if path.starts_with('/') => path.into(),
        Some(directory) if !path.starts_with(['~', '$']) => Path::new(directory).join(path),
        _ => {
            let home = std::env::home_dir().unwrap_or_default();
            directory
                .map_or(home.as_path(), Path::new)
                .join(with_home(path, Some(&home)))
        }
    }
}

/// What was meant, if no machine would have an interpreter of this name or in this place.
fn misspelt(program: &str) -> Option<String> {
    let name = base_name(program);
    let folder = &program[..program.len() - name.len()];
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    if !INTERPRETERS.contains(&stem) {
        // A swap is a slip even in a short name, where one letter's difference is another program.
        let sorted = |name: &str| name.bytes().collect::<std::collections::BTreeSet<_>>();
        let meant = nearest(stem, INTERPRETERS).filter(|meant| {
            meant.len() > 4 || sorted(meant) == sorted(&stem.to_lowercase()) || *meant == "bash"
        })?;
        return Some(format!("{folder}{meant}{}", &name[stem.len()..]));
    }
    let usual = ["/bin/", "/usr/bin/", "/usr/local/bin/"];
    let is_real = |folder: &str| folder.starts_with('/') && Path::new(folder).is_dir();
    let meant = nearest(folder, usual).filter(|_| !is_real(folder))?;
    Some(format!("{meant}{name}"))
}
