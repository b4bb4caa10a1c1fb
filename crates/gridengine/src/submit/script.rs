//! Reads a job script, and finds the mistakes that show in its text.

use std::fs::File;
use std::io;
use std::path::Path;

use super::text::{
    self, describe_stray, is_stray_blank, is_stray_dash, is_stray_quote, quote_line,
};
use crate::session::cause;

/// What a script from standard input is called.
pub(super) const STDIN: &str = "STDIN";

/// From standard input if there is no `file`.
pub(super) fn load(file: Option<&str>) -> Result<Vec<u8>, String> {
    let name = file.unwrap_or(STDIN);
    let script = match file {
        Some(file) => File::open(file).and_then(text::read),
        None => text::read(io::stdin().lock()),
    };
    let script = script.map_err(|error| {
        let advice = match error.kind() {
            io::ErrorKind::NotFound => describe_stray(name).map_or_else(
                || "; to run a program that is on the nodes, add -b y".to_owned(),
                |stray| format!("; {stray}"),
            ),
            _ => String::new(),
        };
        format!("error opening {name}: {}{advice}", cause(&error))
    })?;
    let first_line = text::lines(&script).next().unwrap_or_default().1;
    match &script[..] {
        _ if script.trim_ascii().is_empty() && file.is_none() => {
            Err("no input read from stdin; name a script, or pipe one in".to_owned())
        }
        [] => Err(format!("{name} is empty")),
        [b'#', 0, ..] | [0, b'#', ..] => Err(format!("{name} is UTF-16 text; save it as UTF-8")),
        [b'{', b'\\', b'r', b't', b'f', ..]
        | [b'P', b'K', 3, 4, ..]
        | [b'%', b'P', b'D', b'F', ..] => Err(format!(
            "{name} is a document or an archive, not a script; save it as plain text"
        )),
        _ if first_line.contains(&0) => Err(format!(
            "{name} is a binary file, not a script; to run a program, add -b y"
        )),
        _ => Ok(without_gap_before_interpreter(script)),
    }
}

/// A `#!` counts only at the very start. A shell script does as well without, so it is left alone.
fn without_gap_before_interpreter(script: Vec<u8>) -> Vec<u8> {
    let rest = script.trim_ascii_start();
    match interpreter_line(rest) {
        Some(line) if rest.len() < script.len() && !is_shell(&line) => rest.to_vec(),
        _ => script,
    }
}

/// What follows the `#!`.
pub(super) fn interpreter_line(script: &[u8]) -> Option<String> {
    let (_, line) = text::lines(script.strip_prefix(b"#!")?).next()?;
    let line = String::from_utf8_lossy(line);
    Some(line.trim().to_owned()).filter(|line| !line.is_empty())
}

/// The program that an interpreter's words come down to: `python3` for `/usr/bin/env python3 -u`.
pub(super) fn program_of(words: &str) -> &str {
    let mut words = words.split_ascii_whitespace();
    let first = words.next().unwrap_or_default();
    if base_name(first) != "env" {
        return first;
    }
    let program = words.find(|word| !word.starts_with('-') && !word.contains('='));
    program.unwrap_or(first)
}

pub(super) fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub(super) fn is_shell(words: &str) -> bool {
    matches!(base_name(program_of(words)), "sh" | "bash")
}

/// For a script that names no interpreter, so that bash will read it.
pub(super) fn check_language(file: &str, script: &[u8]) -> Result<(), String> {
    let mut lines = text::lines(script).map(|(_, line)| String::from_utf8_lossy(line));
    let first = lines.clone().next().unwrap_or_default();
    let meant = first.trim_start_matches(['#', '!', ' ']);
    let program = base_name(program_of(meant));
    let is_other_language = ["python", "perl", "Rscript", "ruby", "julia", "node"]
        .iter()
        .any(|name| program.starts_with(name));
    if meant.starts_with('/') && first.starts_with(['#', '!']) && is_other_language {
        return Err(format!(
            "the first line of {file} must start with #!, or bash would run it; write #!{meant}"
        ));
    }
    let (openings, interpreter): (&[&str], _) = match Path::new(file).extension() {
        Some(ending) if ending == "py" => {
            (&["import ", "from ", "def ", "print(", "\"\"\""], "python3")
        }
        Some(ending) if ending == "R" || ending == "r" => (&["library(", "require("], "Rscript"),
        Some(ending) if ending == "pl" => (&["use ", "my "], "perl"),
        _ => return Ok(()),
    };
    let code = lines.find(|line| !line.trim().is_empty() && !line.starts_with('#'));
    if code.is_some_and(|line| openings.iter().any(|start| line.starts_with(start))) {
        return Err(format!(
            "{file} names no interpreter, so bash would run it; \
             make its first line #!/usr/bin/env {interpreter}, or give -S"
        ));
    }
    Ok(())
}

/// Looks for pasted characters where a shell would take them for part of a command.
///
/// One in a command's own name is sure to fail. Elsewhere it may be meant, and earns a warning.
pub(super) fn check_pasted(
    file: &str,
    script: &[u8],
    warnings: &mut Vec<String>,
) -> Result<(), String> {
    if script.is_ascii() {
        return Ok(());
    }
    let mut quote = None;
    let mut warning = None;
    let mut document_end: Option<String> = None;
    for (number, line) in text::lines(script) {
        let line = String::from_utf8_lossy(line);
        if let Some(end) = &document_end {
            if line.trim() == end {
                document_end = None;
            }
            continue;
        }
        let starts_plain = quote.is_none();
        document_end = here_document_end(&line);
        let Some(at) = first_unquoted_stray(&line, &mut quote) else {
            continue;
        };
        let stray = describe_stray(&line[at..]).unwrap_or_default();
        let problem = format!("{stray}\n  in {}", quote_line(file, number, &line));
        let command = line[..at].trim_start();
        let in_command = command
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "._-/".contains(c));
        if starts_plain && in_command && line[at..].starts_with(is_stray_blank) {
            return Err(problem);
        }
        warning.get_or_insert(problem);
    }
    warnings.extend(warning);
    Ok(())
}

/// `quote` is the one that is open, before the line and after it.
fn first_unquoted_stray(line: &str, quote: &mut Option<char>) -> Option<usize> {
    let mut found = None;
    let mut previous = ' ';
    let mut letters = line.char_indices();
    while let Some((at, letter)) = letters.next() {
        let starts_word = matches!(previous, ' ' | '\t' | '=');
        match (*quote, letter) {
            (None | Some('"'), '\\') => drop(letters.next()),
            (Some(open), _) if open == letter => *quote = None,
            (Some(_), _) => {}
            (None, '"' | '\'') => *quote = Some(letter),
            (None, '#') if previous.is_ascii_whitespace() => break,
            _ if is_stray_blank(letter)
                || starts_word && (is_stray_quote(letter) || is_stray_dash(letter)) =>
            {
                found = found.or(Some(at));
            }
            _ => {}
        }
        previous = letter;
    }
    found
}

fn here_document_end(line: &str) -> Option<String> {
    let (_, rest) = line.split_once("<<")?;
    let word = rest.trim_start_matches(['-', ' ', '"', '\'', '\\']);
    let end: String = word
        .chars()
        .take_while(|&c| c.is_alphanumeric() || c == '_')
        .collect();
    Some(end).filter(|end| !end.is_empty())
}
