//! Options in files: a script's `#$` lines, `.sge_request` and `-@`.

use std::rc::Rc;

use super::syntax::{Given, Tool, is_option, read_option};
use super::text::{self, describe_stray, is_stray_dash, is_stray_quote, quote_line};
use crate::session::Words;

pub(super) const PREFIX: &str = "#$";

/// The options of a file that holds nothing else.
pub(super) fn in_options_file(tool: Tool, file: &str, text: &[u8]) -> Result<Vec<Given>, String> {
    let mut options = Vec::new();
    for (number, line) in text::lines(text) {
        let line = String::from_utf8_lossy(line);
        read_line(tool, &line, quote_line(file, number, &line), &mut options)?;
    }
    Ok(options)
}

/// The options of the lines that start with `prefix`, wherever in the script they are.
pub(super) fn in_script(
    tool: Tool,
    file: &str,
    text: &[u8],
    prefix: &str,
    warnings: &mut Vec<String>,
) -> Result<Vec<Given>, String> {
    let mut options = Vec::new();
    let mut in_header = true;
    let mut lookalike = None;
    for (number, line) in text::lines(text).filter(|_| !prefix.is_empty()) {
        in_header &= matches!(line.trim_ascii_start(), [] | [b'#', ..]);
        if !in_header && !line.starts_with(prefix.as_bytes()) {
            continue;
        }
        let line = String::from_utf8_lossy(line);
        let origin = || quote_line(file, number, &line);
        match line.strip_prefix(prefix) {
            Some(rest) if holds_option(rest) => read_line(tool, rest, origin(), &mut options)?,
            _ if in_header && lookalike.is_none() => {
                lookalike = why_ignored(&line, prefix).map(|why| (why, origin()));
            }
            _ => {}
        }
    }
    if let Some((why, origin)) = lookalike {
        let for_another_scheduler = why == FOREIGN;
        if options.is_empty() || !for_another_scheduler {
            warnings.push(format!("this line is ignored, as {why}\n  in {origin}"));
        }
    }
    Ok(options)
}

/// The first directive, for a script whose directives will not be read.
pub(super) fn first_in(file: &str, text: &[u8]) -> Option<String> {
    text::lines(text).find_map(|(number, line)| {
        let line = str::from_utf8(line).ok()?;
        holds_option(line.strip_prefix(PREFIX)?).then(|| quote_line(file, number, line))
    })
}

/// False for `#$TOOL index x.bam` and for `#$ -----`.
fn holds_option(rest: &str) -> bool {
    let rest = rest.trim_start_matches(is_blank);
    let after = rest.trim_start_matches(|letter| letter == '-' || is_stray_dash(letter));
    let dashes = rest[..rest.len() - after.len()].chars().count();
    let spaced = after.split_whitespace().next().filter(|_| dashes == 1);
    matches!(dashes, 1 | 2) && after.starts_with(|c: char| c.is_ascii_alphabetic() || c == '@')
        || spaced.is_some_and(|word| is_option(&format!("-{word}")))
}

const FOREIGN: &str = "it is for another scheduler";

/// For a comment that its writer probably took for a directive.
fn why_ignored(line: &str, prefix: &str) -> Option<&'static str> {
    let first_word = |rest: &str| format!("-{}", rest.split_whitespace().next().unwrap_or(""));
    if let Some(rest) = line.strip_prefix(prefix) {
        (rest.starts_with(' ') && is_option(&first_word(rest)))
            .then_some("its option has no hyphen")
    } else if line
        .trim_start()
        .strip_prefix(prefix)
        .is_some_and(holds_option)
    {
        Some("a directive must start in the first column")
    } else {
        let foreign = ["#SBATCH ", "#PBS ", "#BSUB "];
        foreign
            .iter()
            .any(|start| line.starts_with(start))
            .then_some(FOREIGN)
    }
}

fn read_line(
    tool: Tool,
    line: &str,
    origin: String,
    options: &mut Vec<Given>,
) -> Result<(), String> {
    let origin: Rc<str> = origin.into();
    let locate = |problem| format!("{problem}\n  in {origin}");
    let words = split(line).map_err(locate)?;
    let mut words = Words(&words);
    let first = options.len();
    while let Some(word) = words.next() {
        if word == "-" {
            return Err(locate(
                "a blank follows the hyphen of an option; remove it".to_owned(),
            ));
        }
        if !word.starts_with('-') && describe_stray(word).is_none() {
            return Err(locate(format!(
                "{word:?} is not an option; put a value with blanks in quotes, and # before a comment"
            )));
        }
        if let Some(given) = read_option(tool, word, &mut words, true).map_err(locate)? {
            let origin = Some(origin.clone());
            options.push(Given { origin, ..given });
        }
    }
    // In Grid Engine -soft ends with its line. Where it is last, it can only mean the next lines.
    if let [earlier @ .., last] = &options[first..]
        && last.name != "-soft"
        && earlier.iter().any(|given| given.name == "-soft")
    {
        options.push(Given::bare("-hard"));
    }
    Ok(())
}

fn is_blank(letter: char) -> bool {
    letter.is_whitespace() || text::is_stray_blank(letter)
}

/// Divides a line at blanks. Quotes group, a `#` outside them starts a comment, and `$` is plain.
fn split(line: &str) -> Result<Vec<String>, String> {
    let mut words: Vec<String> = Vec::new();
    let mut word: Option<String> = None;
    let mut letters = line.chars();
    while let Some(letter) = letters.next() {
        let so_far = word.as_deref().unwrap_or_default();
        let starts_value = so_far.is_empty() || so_far.ends_with('=');
        match letter {
            '#' => break,
            '\u{200B}' | '\u{FEFF}' => {}
            _ if is_blank(letter) => words.extend(word.take()),
            _ if is_stray_quote(letter) && starts_value => {
                return Err(describe_stray(&letter.to_string())
                    .unwrap_or_else(|| format!("replace the quote {letter} with a straight one")));
            }
            '\\' if letters.as_str().starts_with([' ', '#']) => {
                word.get_or_insert_default().extend(letters.next());
            }
            '"' | '\'' => {
                let Some((quoted, rest)) = letters.as_str().split_once(letter) else {
                    return Err(format!("a quote ({letter}) is not closed"));
                };
                // The list of -v is divided later, and still needs these quotes then.
                let guards_comma = so_far.ends_with('=')
                    && quoted.contains(',')
                    && words.last().is_some_and(|option| option == "-v");
                let quote = guards_comma.then_some(letter);
                let kept = quote.into_iter().chain(quoted.chars()).chain(quote);
                word.get_or_insert_default().extend(kept);
                letters = rest.chars();
            }
            _ => word.get_or_insert_default().push(letter),
        }
    }
    words.extend(word);
    if words.iter().any(|word| word.contains(['\u{FFFD}', '\0'])) {
        return Err("this line is not UTF-8 text; save the file as UTF-8".to_owned());
    }
    Ok(words)
}
