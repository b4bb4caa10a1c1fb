//! What a run of options adds up to.

use std::collections::HashSet;
use std::hash::Hash;

use scheduler::{
    Blob, Change, Holds, JobRef, Mail, OptionChange, Parallel, QueuePattern, Target, TaskRange,
};

use super::environment::Exports;
use super::syntax::{Given, Tool};
use super::{paths, text};
use crate::values::{self, Calendar, is_number, items, parse_flag};

/// A job as its options describe it, before anything is asked of the master.
#[derive(Debug, Default)]
pub struct Draft {
    pub tool: Tool,
    /// The command and its arguments.
    pub words: Vec<String>,
    pub help: bool,
    /// `None` where the option was not given, here and below.
    pub binary: Option<bool>,
    pub through_shell: Option<bool>,
    pub now: Option<bool>,
    pub terminal: Option<bool>,
    pub validation: Option<Validation>,
    pub sync: bool,
    pub terse: bool,
    pub verify: bool,
    pub inherit: bool,
    pub no_stdin: bool,
    pub verbose: bool,
    pub holds: Holds,
    pub tasks: Option<TaskRange>,
    pub exports: Exports,
    pub warnings: Vec<String>,
    pub(super) script: Blob,
    /// In order, so that a later one wins.
    pub(super) changes: Vec<Change>,
    pub(super) hard: Wanted,
    pub(super) soft: Wanted,
    is_soft: bool,
    first_queues: List<QueuePattern>,
    after: List<JobRef>,
    after_tasks: List<JobRef>,
    mail_to: List<String>,
    mail: Mail,
}

/// `None` until its option is given.
type List<T> = Option<Vec<T>>;

#[derive(Debug, Default)]
pub(super) struct Wanted {
    /// Each `-l`. They cannot be read without the site.
    pub lists: Vec<Given>,
    queues: List<QueuePattern>,
}

/// The argument of `-w`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Validation {
    Refuse,
    Warn,
    Off,
    /// Submits nothing, and says whether the job could run on an idle cluster.
    ReportIdle,
    /// Submits nothing, and says whether the job could run now.
    ReportNow,
}

impl Draft {
    pub(crate) fn new(tool: Tool) -> Self {
        Self {
            tool,
            ..Self::default()
        }
    }

    /// Takes the options of one source, which outranks all before it.
    pub(crate) fn take(&mut self, options: &[Given]) -> Result<(), String> {
        // Lists of queues add up within a source, but replace those of an earlier one.
        (self.is_soft, self.hard.queues, self.soft.queues) = Default::default();
        for given in options {
            self.apply(given).map_err(|problem| given.locate(problem))?;
        }
        // A list becomes a change only now, as a pipeline may add to it thousands of times.
        let mail_to = |to| Change::Option(OptionChange::MailTo(to));
        self.changes.extend(
            [
                distinct(&self.hard.queues).map(Change::HardQueues),
                distinct(&self.soft.queues).map(Change::SoftQueues),
                distinct(&self.first_queues).map(Change::FirstQueues),
                distinct(&self.after).map(Change::After),
                distinct(&self.after_tasks).map(Change::AfterTasks),
                distinct(&self.mail_to).map(mail_to),
            ]
            .into_iter()
            .flatten(),
        );
        Ok(())
    }

    fn apply(&mut self, given: &Given) -> Result<(), String> {
        let Given { name, value, .. } = given;
        let flag = || parse_flag(value).map_err(|why| format!("{name}: {why}"));
        let missing = |what| Err(format!("{name} is not supported: there are no {what}"));
        match *name {
            "-clear" => *self = Self::new(self.tool),
            "-help" => self.help = true,
            "-b" => self.binary = Some(flag()?),
            "-shell" => self.through_shell = Some(flag()?),
            "-noshell" => self.through_shell = Some(false),
            "-now" => self.now = Some(flag()?),
            "-pty" => self.terminal = Some(flag()?),
            "-w" => self.validation = Some(parse_validation(value)?),
            "-sync" => self.sync = flag()?,
            "-terse" => self.terse = true,
            "-verify" => self.verify = true,
            "-inherit" => self.inherit = true,
            "-nostdin" => self.no_stdin = true,
            "-verbose" => self.verbose = true,
            "-h" => self.holds.user = true,
            "-t" => self.tasks = Some(values::parse_tasks(value)?),
            "-V" => self.exports.everything = true,
            "-v" if given.origin.is_some() => {
                self.exports.add_written(value, &mut self.warnings)?
            }
            "-v" => self.exports.add(value)?,
            "-display" => self.exports.add(&format!("DISPLAY={value}"))?,
            "-hard" => self.is_soft = false,
            "-soft" => self.is_soft = true,
            "-l" if self.is_soft => self.soft.lists.push(given.clone()),
            "-l" => self.hard.lists.push(given.clone()),
            "-q" if self.is_soft => grow(&mut self.soft.queues, values::parse_queues(value)?),
            "-q" => grow(&mut self.hard.queues, values::parse_queues(value)?),
            "-masterq" => grow(&mut self.first_queues, values::parse_queues(value)?),
            // The earlier qsub has probably failed. For qalter, it is how a dependency is lifted.
            "-hold_jid" | "-hold_jid_ad"
                if value.trim().is_empty() && self.tool != Tool::Qalter =>
            {
                return Err(format!(
                    "{name} names no job; leave it out to wait for none"
                ));
            }
            "-hold_jid" => grow(&mut self.after, predecessors(value)?),
            "-hold_jid_ad" => grow(&mut self.after_tasks, predecessors(value)?),
            "-M" => grow(&mut self.mail_to, items(value).map(String::from)),
            "-ac" | "-sc" | "-dc" => self.change_context(name, value)?,
            "-ar" => return missing("advance reservations; -R y reserves for one job"),
            "-ckpt" => return missing("checkpointing environments; -r y reruns a lost job"),
            "-c" if value != "n" => return missing("checkpoints; -r y reruns a lost job"),
            "-jsv" => return missing("submission verifiers; put defaults in .sge_request"),
            "-ot" => return missing("tickets; -p sets a job's priority"),
            "-dl" => drop(Calendar::local().parse(value)?),
            "-js" if !is_number(value) => {
                return Err(format!("invalid jobshare {value:?}; write a whole number"));
            }
            "-js" | "-binding" | "-c" | "-C" => {}
            _ => {
                let change = self.change_for(given)?;
                self.changes.push(change);
            }
        }
        Ok(())
    }

    fn change_for(&mut self, given: &Given) -> Result<Change, String> {
        let Given { name, value, .. } = given;
        Ok(match *name {
            "-N" => Change::Name(self.job_name(value)?),
            "-a" => Change::NotBefore(Some(Calendar::local().parse(value)?)),
            "-P" => Change::Project((value != "NONE").then(|| value.clone())),
            "-p" => Change::Priority(parse_priority(value)?),
            "-R" => Change::Reserve(parse_flag(value).map_err(|why| format!("-R: {why}"))?),
            "-tc" => {
                let most = value.parse::<u32>();
                let most = most.map_err(|_| format!("-tc: {value:?} is not a count of tasks"))?;
                Change::MaxRunning((most > 0).then_some(most))
            }
            "-pe" => Change::Parallel(Some(Parallel {
                environment: value.clone(),
                slots: values::parse_slots(&given.slots).map_err(|why| {
                    format!("{why}; -pe takes a name and then the slots, as in -pe smp 4")
                })?,
            })),
            _ => Change::Option(self.option_change_for(name, value)?),
        })
    }

    fn option_change_for(&mut self, name: &str, value: &str) -> Result<OptionChange, String> {
        let flag = || parse_flag(value).map_err(|why| format!("{name}: {why}"));
        if value.trim().is_empty() && !matches!(name, "-cwd" | "-notify") {
            return Err(format!(
                "{name} option must have argument, and this one is empty"
            ));
        }
        Ok(match name {
            "-cwd" => OptionChange::Directory(".".to_owned()),
            "-wd" => OptionChange::Directory(value.to_owned()),
            "-S" => OptionChange::Shell(paths::parse_list(value)),
            "-i" => OptionChange::Stdin(paths::parse_list(value)),
            "-o" => OptionChange::Stdout(paths::parse_list(value)),
            "-e" => OptionChange::Stderr(paths::parse_list(value)),
            "-j" => OptionChange::MergeStreams(flag()?),
            "-r" => OptionChange::Rerun(flag()?),
            "-notify" => OptionChange::Notify(true),
            "-A" if !value.contains(char::is_control) => OptionChange::Account(value.to_owned()),
            "-m" => OptionChange::MailOccasions(self.add_mail_occasions(value)?),
            _ => return Err(format!("{name} does not take {value:?}")),
        })
    }

    fn add_mail_occasions(&mut self, letters: &str) -> Result<Mail, String> {
        let mail = &mut self.mail;
        for letter in letters.chars().filter(|&letter| letter != ',') {
            match letter {
                'b' => mail.at_begin = true,
                'e' => mail.at_end = true,
                'a' => mail.at_abort = true,
                's' => mail.at_suspend = true,
                'n' => {
                    (mail.at_begin, mail.at_end, mail.at_abort, mail.at_suspend) = <_>::default()
                }
                _ => {
                    return Err(format!(
                        "-m takes the letters b, e, a, s and n, not {letters:?}; an address goes after -M"
                    ));
                }
            }
        }
        Ok(mail.clone())
    }

    fn change_context(&mut self, option: &str, list: &str) -> Result<(), String> {
        if option == "-sc" {
            self.changes
                .push(Change::Option(OptionChange::ClearContext));
        }
        for (name, value) in super::environment::split_assignments(option, list)? {
            let value = (option != "-dc").then(|| value.unwrap_or_default());
            self.changes
                .push(Change::Option(OptionChange::Context(name, value)));
        }
        Ok(())
    }

    fn job_name(&mut self, typed: &str) -> Result<String, String> {
        let limit = scheduler::JobSpec::NAME_LIMIT;
        let typed = typed.trim();
        if typed.is_empty() {
            return Err("-N option must have argument, and this one is empty".to_owned());
        } else if is_number(typed) {
            return Err(format!(
                "the name {typed:?} is all digits, so qdel and -hold_jid would read it as a job id; \
                 add a letter, as in -N j{typed}"
            ));
        } else if typed.contains('/') {
            return Err(format!(
                "argument to -N option must not contain /, as {typed:?} also names the output files"
            ));
        } else if typed.len() > limit {
            return Err(format!("the job's name is over the limit of {limit} bytes"));
        } else if let Some(stray) =
            text::describe_stray(typed).filter(|_| typed.starts_with(text::is_stray_quote))
        {
            return Err(stray);
        }
        let name = one_word(typed);
        if name != typed {
            self.warnings.push(format!(
                "a name has no blanks, so the job is called {name:?}"
            ));
        }
        let is_tasks = |target: &Target| target.tasks.is_some();
        if name == "all" || values::parse_targets(&name).is_ok_and(|read| read.iter().any(is_tasks))
        {
            self.warnings.push(format!(
                "commands such as qdel take {name:?} for other jobs; name this one by its id"
            ));
        }
        Ok(name)
    }
}

/// `-terse` prints an array as `12.1-9:1`, and scripts pass that on. It stands for the whole job.
pub(super) fn predecessors(list: &str) -> Result<Vec<JobRef>, String> {
    // PBS joins ids with colons. Read as a name, such a list would hold nothing back.
    let list = match list.split(':').all(is_number) {
        true => &list.replace(':', ","),
        false => list,
    };
    let jobs = values::parse_targets(list)?
        .into_iter()
        .map(|target| target.job);
    Ok(jobs
        .filter(|job| !matches!(job, JobRef::Name(name) if name == "NONE"))
        .collect())
}

/// Programs split qstat's lines at blanks, so a name must hold none.
pub(super) fn one_word(name: &str) -> String {
    name.replace(
        |letter: char| letter.is_whitespace() || letter.is_control(),
        "_",
    )
}

fn grow<T>(list: &mut List<T>, more: impl IntoIterator<Item = T>) {
    list.get_or_insert_default().extend(more);
}

fn distinct<T: Clone + Eq + Hash>(list: &List<T>) -> List<T> {
    let mut seen = HashSet::new();
    let firsts = list.as_ref()?.iter().filter(|&item| seen.insert(item));
    Some(firsts.cloned().collect())
}

fn parse_validation(letter: &str) -> Result<Validation, String> {
    match letter {
        "e" => Ok(Validation::Refuse),
        "w" => Ok(Validation::Warn),
        "n" => Ok(Validation::Off),
        "v" => Ok(Validation::ReportIdle),
        "p" => Ok(Validation::ReportNow),
        _ => Err(format!(
            "-w takes e, w, n, v or p, not {letter:?}; a folder goes after -wd"
        )),
    }
}

fn parse_priority(text: &str) -> Result<i32, String> {
    let priority = text.parse().ok().filter(|n| (-1023..=1024).contains(n));
    priority.ok_or_else(|| format!("invalid priority {text:?}; it must be from -1023 to 1024"))
}
