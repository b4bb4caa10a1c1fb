//! Where options come from. Lowest rank first: default files, the script, the command line.

use std::env;
use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::syntax::{Given, Tool, read_option};
use super::{Draft, USAGE, current_directory, directives, script, text};
use crate::session::{Words, cause};
use crate::values::parse_flag;
use crate::{Failure, Result};

/// Far more than anyone needs, and few enough to stop a file that names itself.
const INCLUDE_LIMIT: u32 = 100;

impl Draft {
    /// Reads a command line, the default files and the script. With `help` set, it read no file.
    pub fn read(tool: Tool, arguments: &[String]) -> Result<Self> {
        let usage = |problem| Failure::plain(problem).with_status(USAGE);
        let (typed, mut words, from_stdin) = read_command_line(tool, arguments).map_err(usage)?;
        let has = |name| typed.iter().any(|given| given.name == name);
        let mut sources = Vec::new();
        if !has("-clear") && !has("-help") && !has("-inherit") {
            sources = read_defaults(tool).map_err(usage)?;
        }
        let last = |name| {
            let options = sources.iter().flatten().chain(&typed).rev();
            let mut kept = options.take_while(|given| given.name != "-clear");
            kept.find(|given| given.name == name)
                .map(|given| given.value.clone())
        };
        let binary = last("-b").map_or(Ok(tool != Tool::Qsub), |value| parse_flag(&value));
        let binary = binary.map_err(|why| usage(format!("-b: {why}")))?;
        let prefix = last("-C").unwrap_or_else(|| directives::PREFIX.to_owned());

        let mut warnings = Vec::new();
        let mut script = Vec::new();
        if !binary && !has("-help") && (tool == Tool::Qsub || !words.is_empty()) {
            let file = words.first().filter(|_| !from_stdin);
            script = script::load(file.map(String::as_str)).map_err(|problem| {
                Failure::verbatim(format!(
                    "Unable to read script file because of error: {problem}"
                ))
            })?;
            if from_stdin {
                words.insert(0, script::STDIN.to_owned());
            }
            if !has("-clear") {
                let found = directives::in_script(tool, &words[0], &script, &prefix, &mut warnings);
                let mut found = found
                    .and_then(|found| include_files(tool, found))
                    .map_err(usage)?;
                // It is too late for these once the script is being read.
                found.retain(|given| !matches!(given.name, "-b" | "-C" | "-help"));
                sources.push(found);
            }
        }

        let mut draft = Self::new(tool);
        for source in sources.iter().chain([&typed]) {
            draft.take(source).map_err(usage)?;
        }
        draft.words = words;
        draft.script = script[..].into();
        draft.warnings.append(&mut warnings);
        Ok(draft)
    }
}

/// The options, the words after them, and whether a script would come from standard input.
fn read_command_line(
    tool: Tool,
    arguments: &[String],
) -> Result<(Vec<Given>, Vec<String>, bool), String> {
    let mut words = Words(arguments);
    let mut options = Vec::new();
    let mut from_stdin = false;
    while let Some(word) = words.peek().filter(|word| word.starts_with('-')) {
        words.next();
        if word == "-" || word == "--" {
            from_stdin = tool == Tool::Qsub;
            break;
        }
        options.extend(read_option(tool, word, &mut words, false)?);
    }
    let from_stdin = from_stdin || words.0.is_empty();
    Ok((include_files(tool, options)?, words.0.to_vec(), from_stdin))
}

fn read_defaults(tool: Tool) -> Result<Vec<Vec<Given>>, String> {
    let cell = env::var_os("SGE_CELL").unwrap_or_else(|| "default".into());
    let of_cluster = env::var_os("SGE_ROOT").map(|root| Path::new(&root).join(cell));
    let of_cluster = of_cluster.map(|cell| cell.join("common/sge_request"));
    let mut folders: Vec<_> = env::home_dir().into_iter().collect();
    folders.extend(current_directory().map(PathBuf::from));
    folders.dedup();
    let own = folders.iter().map(|folder| folder.join(".sge_request"));
    let mut sources = Vec::new();
    for path in of_cluster.into_iter().chain(own) {
        let name = path.to_string_lossy();
        match File::open(&path).and_then(text::read) {
            Ok(text) => {
                let options = directives::in_options_file(tool, &name, &text)?;
                sources.push(include_files(tool, options)?);
            }
            // A folder that may not be searched cannot be told from one with no such file.
            Err(error) if error.kind() == ErrorKind::NotFound || !path.exists() => {}
            Err(error) => return Err(format!("cannot read {name}: {}", cause(&error))),
        }
    }
    Ok(sources)
}

/// Puts the options of each `-@` file in its place.
pub(crate) fn include_files(tool: Tool, mut options: Vec<Given>) -> Result<Vec<Given>, String> {
    for _ in 0..INCLUDE_LIMIT {
        let Some(at) = options.iter().position(|given| given.name == "-@") else {
            return Ok(options);
        };
        let file = &options[at].value;
        let text = File::open(file).and_then(text::read).map_err(|error| {
            options[at].locate(format!("error opening {file}: {}", cause(&error)))
        })?;
        let included = directives::in_options_file(tool, file, &text)?;
        options.splice(at..=at, included);
    }
    Err(format!(
        "-@ is used more than the limit of {INCLUDE_LIMIT} times; does a file of options name itself?"
    ))
}
