//! `qstat`'s options, from its files of defaults and its command line.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::{env, fs};

use scheduler::Holds;

use crate::listing::instances::QueueFilter;
use crate::listing::lines::{Line, Stage};
use crate::listing::table::Columns;
use crate::listing::{Format, list, optional_list, unknown_option};
use crate::session::Words;
use crate::submit::text::tidy;

pub const HELP: &str = "usage: qstat [options]
Lists your jobs. Defaults are read from ~/.sge_qstat.
  -explain a|c|A|E         as -f, with the cause of each state of a queue's node
  -ext                     add project and usage; the ticket columns are always 0
  -f                       list queue instances, each with its jobs
  -F [RESOURCE,...]        as -f, with what each instance has left
  -g c                     sum up each queue
  -g d                     give each task of an array its own line
  -g t                     give each slot of a parallel job its own line
  -help                    print this help
  -j [JOB,...]             describe jobs, by id, name or pattern, and say why they wait
  --json                   print JSON
  -ncb                     leave out the lines on core binding
  -ne                      with -f, leave out empty queues
  -pri                     add the -p priority
  -r                       add whole names and requests
  -s STATES                only these: p pending, r running, s suspended, z finished, h held
                           (hu, ho, hs, hj, hd, ha for one kind of hold), a all but finished
  -t                       as -g t, with usage
  -u USER,...              the jobs of these users or Unix @groups; '*' is everyone
  -urg                     add the urgency columns, which are always 0
  -xml                     print XML
";

#[derive(Debug, Default)]
pub struct Options {
    pub help: bool,
    pub format: Format,
    pub columns: Columns,
    pub filter: QueueFilter,
    pub users: Vec<String>,
    pub states: States,
    /// `-j`
    pub described: Option<Vec<String>>,
    /// `-F`
    pub resources: Option<Vec<String>>,
    pub by_instance: bool,
    pub by_queue: bool,
    pub each_task: bool,
    pub explain: bool,
    pub hide_empty: bool,
    pub hide_binding: bool,
    pub requests: bool,
}

impl Options {
    pub fn load(arguments: &[String]) -> Result<Self, String> {
        let mut options = Self::default();
        for path in defaults_files() {
            let read = read_words(&path).and_then(|words| options.read(&words));
            read.map_err(|why| format!("{}: {why}", path.display()))?;
        }
        options.read(arguments)?;
        Ok(options)
    }

    /// An option replaces what an earlier call read for it, and adds to what this call did.
    pub fn read(&mut self, arguments: &[String]) -> Result<(), String> {
        let (mut words, mut seen) = (Words(arguments), HashSet::new());
        while let Some(option) = words.next() {
            if seen.insert(option) {
                self.forget(option);
            }
            if !self.filter.read(option, &mut words)? {
                self.read_option(option, &mut words)?;
            }
        }
        Ok(())
    }

    fn forget(&mut self, option: &str) {
        match option {
            "-u" => self.users.clear(),
            "-s" => self.states.0.clear(),
            "-F" => self.resources = None,
            "-q" => self.filter.queues.clear(),
            "-l" => self.filter.resources.clear(),
            "-pe" => self.filter.environments.clear(),
            "-U" => self.filter.users.clear(),
            "-qs" => self.filter.states.clear(),
            _ => {}
        }
    }

    fn read_option(&mut self, option: &str, words: &mut Words) -> Result<(), String> {
        match option {
            "-help" | "--help" => self.help = true,
            "-xml" => self.format = Format::Xml,
            "--json" | "-json" => self.format = Format::Json,
            "-ext" => self.columns.extended = true,
            "-urg" => self.columns.urgency = true,
            "-pri" => self.columns.priority = true,
            "-t" => (self.columns.roles, self.columns.task_usage) = (true, true),
            "-f" => self.by_instance = true,
            "-ne" => self.hide_empty = true,
            "-ncb" => self.hide_binding = true,
            "-r" => self.requests = true,
            "-u" => self.users.extend(list(words, option)?),
            "-s" => self.states.read(words.value(option)?)?,
            "-j" => (self.described.get_or_insert_default()).extend(optional_list(words)),
            "-F" => {
                (self.resources.get_or_insert_default()).extend(optional_list(words));
                self.by_instance = true;
            }
            "-explain" => {
                letters(words, option, "acAE")?;
                (self.explain, self.by_instance) = (true, true);
            }
            "-g" => {
                let groups = letters(words, option, "cdt")?;
                self.by_queue |= groups.contains('c');
                self.each_task |= groups.contains('d');
                self.columns.roles |= groups.contains('t');
            }
            _ => return Err(unknown_option(option)),
        }
        Ok(())
    }
}

fn letters<'a>(words: &mut Words<'a>, option: &str, known: &str) -> Result<&'a str, String> {
    let typed = words.value(option)?;
    if typed.is_empty() || !typed.chars().all(|letter| known.contains(letter)) {
        return Err(format!("{option} takes letters of {known}, not {typed:?}"));
    }
    Ok(typed)
}

/// The cluster's, then the user's.
fn defaults_files() -> impl Iterator<Item = PathBuf> {
    let cell = env::var_os("SGE_CELL").unwrap_or("default".into());
    let cluster = env::var_os("SGE_ROOT").map(|root| Path::new(&root).join(cell));
    let own = env::var_os("HOME").map(|home| Path::new(&home).join(".sge_qstat"));
    (cluster
        .map(|cell| cell.join("common/sge_qstat"))
        .into_iter())
    .chain(own)
}

fn read_words(path: &Path) -> Result<Vec<String>, String> {
    use ErrorKind::{NotADirectory, NotFound, PermissionDenied};

    let text = match fs::read(path) {
        Ok(bytes) => tidy(bytes),
        Err(error) if matches!(error.kind(), NotFound | NotADirectory | PermissionDenied) => {
            return Ok(Vec::new());
        }
        Err(error) => return Err(error.to_string()),
    };
    shlex::split(&String::from_utf8_lossy(&text)).ok_or_else(|| "a quote is not closed".to_owned())
}

/// The codes of `-s`. None at all means every job in the queue.
#[derive(Debug, Default)]
pub struct States(Vec<&'static str>);

impl States {
    /// Those of two letters first, so that `hs` is not read as `h` and `s`.
    const CODES: [&str; 12] = [
        "hu", "ho", "hs", "hj", "hd", "ha", "h", "p", "r", "s", "z", "a",
    ];

    fn read(&mut self, typed: &str) -> Result<(), String> {
        let mut rest = typed;
        while !rest.is_empty() {
            let Some(code) = Self::CODES.into_iter().find(|code| rest.starts_with(code)) else {
                let codes = Self::CODES.join(" ");
                return Err(format!("-s takes any of {codes}, not {typed:?}"));
            };
            self.0.push(code);
            rest = rest[code.len()..].trim_start_matches(',');
        }
        Ok(())
    }

    pub fn running_only(&self) -> bool {
        !self.0.is_empty() && self.0.iter().all(|&code| matches!(code, "r" | "s" | "z"))
    }

    pub fn finished(&self) -> bool {
        self.0.contains(&"z")
    }

    pub fn include(&self, line: Line) -> bool {
        self.0.is_empty() || self.0.iter().any(|code| is_in_state(line.stage, code))
    }
}

fn is_in_state(stage: Stage, code: &str) -> bool {
    let holds = match stage {
        Stage::Running(row, _) => row.holds,
        Stage::Waiting(state) => state.holds,
        Stage::Finished => Holds::default(),
    };
    match (code, stage) {
        (_, Stage::Finished) => code == "z",
        ("a", _) | ("p", Stage::Waiting(_)) => true,
        ("r", Stage::Running(row, _)) => !row.run.suspended,
        ("s", Stage::Running(row, _)) => row.run.suspended,
        ("hu", _) => holds.user,
        ("ho", _) => holds.operator,
        ("hs", _) => holds.system,
        ("hj", Stage::Waiting(state)) => state.after_jobs,
        ("hd", Stage::Waiting(state)) => state.after_tasks,
        ("ha", Stage::Waiting(state)) => state.deferred,
        ("h", _) => States::CODES[..6]
            .iter()
            .any(|kind| is_in_state(stage, kind)),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn read(options: &mut Options, line: &str) -> Result<(), String> {
        options.read(&Vec::from_iter(line.split(' ').map(String::from)))
    }

    #[test]
    fn the_command_line_replaces_a_default_and_adds_to_itself() {
        let mut options = Options::default();
        read(&mut options, "-u * -s r -ext").unwrap();
        read(&mut options, "-u ann,bo cy -u \"dee\" -s hsp").unwrap();
        assert_eq!(options.users, ["ann", "bo", "cy", "dee"]);
        assert_eq!(options.states.0, ["hs", "p"]);
        assert!(options.columns.extended);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(3),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn no_option_makes_the_parser_panic(
            line in "((-(s|qs|g|q|l|u|j|F|pe|explain|xml) )?([hprsu@,*]{0,4}|\\PC{0,4}) ){0,5}-f"
        ) {
            let _ = read(&mut Options::default(), &line);
        }
    }
}
