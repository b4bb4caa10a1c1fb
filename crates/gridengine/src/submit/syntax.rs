//! The options of the commands that submit or change a job, and how words divide into them.

use std::io::{self, Write};
use std::rc::Rc;

use super::text::describe_stray;
use crate::session::{Words, nearest};
use crate::values;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tool {
    #[default]
    Qsub,
    Qalter,
    Qrsh,
    Qlogin,
}

impl Tool {
    pub fn name(self) -> &'static str {
        match self {
            Self::Qsub => "qsub",
            Self::Qalter => "qalter",
            Self::Qrsh => "qrsh",
            Self::Qlogin => "qlogin",
        }
    }

    fn takes(self, &(_, _, tools, _): &Syntax) -> bool {
        tools.contains(match self {
            Self::Qsub => 's',
            Self::Qalter => 'a',
            Self::Qrsh => 'r',
            Self::Qlogin => 'l',
        })
    }

    /// Prints the answer to `-help`.
    pub fn write_help(self, out: &mut impl Write) -> io::Result<()> {
        let operands = match self {
            Self::Qsub => " [script [arguments]]",
            Self::Qalter => " job_list [-- arguments]",
            Self::Qrsh => " [command [arguments]]",
            Self::Qlogin => "",
        };
        let taken = OPTIONS.iter().filter(|syntax| self.takes(syntax));
        let rows = taken.map(|&(name, arguments, _, help)| (format!("{name} {arguments}"), help));
        crate::session::write_help(out, &format!("{} [options]{operands}", self.name()), rows)
    }
}

/// The name, its arguments, who takes it (q`s`ub, q`a`lter, q`r`sh, q`l`ogin) and what it does.
type Syntax = (&'static str, &'static str, &'static str, &'static str);

#[rustfmt::skip]
const OPTIONS: &[Syntax] = &[
    ("-@", "file", "sarl", "read options from a file"),
    ("-a", "date_time", "sa", "start no earlier than [[CC]YY]MMDDhhmm[.SS]"),
    ("-A", "account", "sarl", "name an account for the accounting record"),
    ("-ac", "name[=value],...", "sarl", "add to the job's context"),
    ("-ar", "id", "sarl", "refused: there are no advance reservations"),
    ("-b", "y|n", "sr", "the command is a program on the node, not a script to copy"),
    ("-binding", "strategy", "sarl", "no effect: tasks are not bound to cores"),
    ("-c", "occasions", "sa", "refused unless n: there is no checkpointing"),
    ("-C", "prefix", "sr", "what directives start with, in place of #$"),
    ("-ckpt", "name", "sa", "refused: there is no checkpointing"),
    ("-clear", "", "srl", "forget every option so far"),
    ("-cwd", "", "sarl", "run in the current folder"),
    ("-dc", "name,...", "sarl", "remove from the job's context"),
    ("-display", "display", "r", "set DISPLAY"),
    ("-dl", "date_time", "sarl", "no effect: a deadline does not raise priority"),
    ("-e", "[host:]path,...", "sarl", "where standard error goes"),
    ("-h", "", "sr", "hold the job until qrls"),
    ("-h", "hold_list", "a", "add holds (u, o, s), remove them (U, O, S) or remove all (n)"),
    ("-hard", "", "sarl", "the -l and -q that follow must be met"),
    ("-help", "", "sarl", "print this help"),
    ("-hold_jid", "job_list", "sarl", "wait for these jobs to end"),
    ("-hold_jid_ad", "job_list", "sa", "each task waits for its match in these arrays"),
    ("-i", "[host:]path,...", "sa", "where standard input comes from"),
    ("-inherit", "", "r", "run the command within the current parallel job"),
    ("-j", "y|n", "sarl", "merge standard error into standard output"),
    ("-js", "share", "sarl", "no effect: use -p to order your own jobs"),
    ("-jsv", "url", "srl", "refused: there are no submission verifiers"),
    ("-l", "resource=value,...", "sarl", "ask for resources; `qconf -sc` lists them"),
    ("-m", "b|e|a|s|n", "sarl", "mail at begin, end, abort, suspension, or never"),
    ("-M", "address,...", "sarl", "whom to mail"),
    ("-masterq", "queue_list", "sarl", "where the first host of a parallel job may be"),
    ("-N", "name", "sarl", "name the job"),
    ("-noshell", "", "r", "start the command without a shell"),
    ("-nostdin", "", "r", "give the command no input"),
    ("-notify", "", "sar", "send SIGUSR2 before a kill, and SIGUSR1 before a suspension"),
    ("-now", "y|n", "srl", "start at once or not at all"),
    ("-o", "[host:]path,...", "sarl", "where standard output goes"),
    ("-ot", "tickets", "a", "refused: there are no tickets; use -p"),
    ("-p", "priority", "sarl", "from -1023 to 1024; above 0 is for managers"),
    ("-P", "project", "sarl", "assign the job to a project"),
    ("-pe", "environment slots", "sarl", "ask for several slots, as in -pe smp 4"),
    ("-pty", "y|n", "srl", "run in a pseudo-terminal (not for batch jobs)"),
    ("-q", "queue_list", "sarl", "where the job may run"),
    ("-r", "y|n", "sar", "whether to run the job again if its node is lost"),
    ("-R", "y|n", "sarl", "reserve resources while the job waits"),
    ("-S", "[host:]path,...", "sar", "the interpreter, in place of the script's #! line"),
    ("-sc", "name[=value],...", "sarl", "replace the job's context"),
    ("-shell", "y|n", "sr", "with -b y, whether a shell reads the command"),
    ("-soft", "", "sarl", "the -l and -q that follow are only preferences"),
    ("-sync", "y|n", "s", "wait for the job, and exit with its status"),
    ("-t", "first[-last[:step]]", "s", "submit an array of tasks"),
    ("-t", "first[-last[:step]]", "a", "choose tasks of the job before it, for -h"),
    ("-tc", "count", "sa", "the most tasks to run at once"),
    ("-terse", "", "s", "print only the job's id, and no warnings"),
    ("-u", "user_list", "a", "choose these users' jobs"),
    ("-v", "name[=value],...", "sarl", "pass on environment variables"),
    ("-V", "", "sarl", "pass on the whole environment"),
    ("-verbose", "", "rl", "say how the session is set up"),
    ("-verify", "", "sarl", "describe the job, and submit or change nothing"),
    ("-w", "e|w|n|v|p", "sarl", "if it could never run: refuse, warn, say nothing; or only check"),
    ("-wd", "folder", "sarl", "run in this folder"),
];

/// One option as it was written.
#[derive(Clone, Debug)]
pub(crate) struct Given {
    pub name: &'static str,
    pub value: String,
    /// The second argument of `-pe`.
    pub slots: String,
    /// The file and line that it is on. `None` on the command line.
    pub origin: Option<Rc<str>>,
}

impl Given {
    pub fn bare(name: &'static str) -> Self {
        Self {
            name,
            value: String::new(),
            slots: String::new(),
            origin: None,
        }
    }

    pub fn locate(&self, problem: String) -> String {
        match &self.origin {
            Some(origin) => format!("{problem}\n  in {origin}"),
            None => problem,
        }
    }
}

pub(super) fn is_option(word: &str) -> bool {
    OPTIONS.iter().any(|&(name, ..)| name == word)
}

/// Reads the option `word` and its arguments. `None` if it is another command's, and in a file.
pub(crate) fn read_option(
    tool: Tool,
    word: &str,
    words: &mut Words,
    in_file: bool,
) -> Result<Option<Given>, String> {
    let word = if word == "--help" { "-help" } else { word };
    let named = || OPTIONS.iter().filter(|&&(name, ..)| name == word);
    let own = named().find(|syntax| tool.takes(syntax));
    let Some(&(name, arguments, ..)) = own.or_else(|| named().next().filter(|_| in_file)) else {
        return Err(invalid_option(tool, word));
    };
    let mut given = Given::bare(name);
    if !arguments.is_empty() {
        given.value = words.value(name)?.to_owned();
        // `-N $NAME -cwd` with an empty NAME would otherwise name the job "-cwd".
        if is_option(&given.value) {
            let next = given.value;
            return Err(format!(
                "{name} option must have argument, but {next} follows it"
            ));
        }
    }
    match name {
        "-pe" => {
            let slots = words.next().ok_or_else(|| {
                "-pe option must have range as 2nd argument, as in -pe smp 4".to_owned()
            })?;
            slots.clone_into(&mut given.slots);
        }
        "-binding" if matches!(given.value.as_str(), "env" | "pe" | "set") => {
            words.value(name)?.clone_into(&mut given.value);
        }
        "-l" | "-v" | "-q" | "-hold_jid" | "-M" => rejoin_list(&mut given, words, in_file),
        _ => {}
    }
    Ok(own.map(|_| given))
}

/// Takes back the words of a list that blanks have cut, as in `-l h_vmem=8 GB, h_rt=60`.
fn rejoin_list(given: &mut Given, words: &mut Words, in_file: bool) {
    while let Some(word) = words.peek().filter(|word| !word.starts_with('-')) {
        let list = &mut given.value;
        // On a command line the next word may be the script, so it takes more to claim it.
        let joins = if given.name == "-l" {
            let value = list.rsplit_once('=').map(|(_, value)| value);
            let unit = word.split(',').next().unwrap_or_default();
            let cut = value.is_some_and(|value| values::continues(value, unit));
            let is_request = word.contains('=') && !word.contains('/');
            is_request && (in_file || words.0.len() > 1 || list.ends_with(','))
                || cut && (in_file || words.0.len() > 1 && !list.ends_with('='))
                || in_file && list.ends_with(',')
        } else {
            in_file && list.ends_with(',')
        };
        if !joins {
            return;
        }
        if !list.ends_with(',') {
            list.push(' ');
        }
        list.push_str(word);
        words.next();
    }
}

fn invalid_option(tool: Tool, word: &str) -> String {
    let own = OPTIONS.iter().filter(|syntax| tool.takes(syntax));
    let names = own.map(|&(name, ..)| name);
    let one_dash = format!("-{}", word.trim_start_matches('-'));
    let is_value = |rest: &str| !rest.chars().all(|c| c.is_ascii_alphabetic() || c == '_');
    let glued = names
        .clone()
        .filter(|name| word.strip_prefix(name).is_some_and(is_value));
    let advice = if let Some(stray) = describe_stray(word) {
        stray
    } else if is_option(word) {
        format!("{} does not take it", tool.name())
    } else if let Some(name) = nearest(&one_dash, names.clone()).filter(|name| name.len() > 2) {
        format!("did you mean {name}?")
    } else if let Some(name) = glued.max_by_key(|name| name.len()) {
        let rest = word[name.len()..].trim_start_matches('=');
        format!("if you mean `{name} {rest}`, write the blank")
    } else {
        format!("`{} -help` lists the options", tool.name())
    };
    format!("invalid option argument \"{word}\"; {advice}")
}
