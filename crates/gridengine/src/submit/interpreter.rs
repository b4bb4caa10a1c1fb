//! Chooses the interpreter of a script that would fail under the one that it names or defaults to.

use std::path::Path;
use std::sync::Arc;

use nix::unistd::{AccessFlags, access};
use scheduler::{HostPath, JobSpec, Program};

use super::environment::Exports;
use super::script::{self, base_name, program_of};
use super::text;
use crate::invocation::DEFAULT_PATH;

/// What bash has and a plain sh lacks, anywhere in a line.
const BASH_SYNTAX: [&str; 12] = [
    "[[ ", "<(", ">(", "<<<", "&>", "|&", "=(", "+=", " == ", "pipefail", "$RANDOM", "$SECONDS",
];

/// The same, at the start of a command. `module` comes from the login files, which only bash reads.
#[rustfmt::skip]
const BASH_COMMANDS: [&str; 15] = [
    "source ", "module ", "function ", "declare ", "typeset ", "let ", "pushd ", "shopt ",
    "mapfile ", "readarray ", "echo -e ", "export -f ", "((", "for ((", "for((",
];

const CSH_COMMANDS: [&str; 3] = ["setenv ", "foreach ", "@ "];

/// What no script for csh has.
const BOURNE_SYNTAX: [&str; 4] = ["$(", " 2>", "() {", "(){"];

pub(super) fn choose(spec: &mut JobSpec, exports: &Exports, warnings: &mut Vec<String>) {
    let Program::Script { file } = &spec.options.program else {
        return;
    };
    let words = match &spec.options.shell[..] {
        [] => match script::interpreter_line(&spec.script) {
            Some(line) => bash_in_place_of(&line, file, &spec.script, warnings)
                .or_else(|| on_submitters_path(&line, exports)),
            None => csh_for(file, &spec.script, warnings),
        },
        [HostPath { host: None, path }] => on_submitters_path(path, exports),
        _ => None,
    };
    if let Some(path) = words {
        Arc::make_mut(&mut spec.options).shell = vec![HostPath { host: None, path }];
    }
}

/// Grid Engine never reads the `#!` line, so these scripts work there.
fn bash_in_place_of(
    line: &str,
    file: &str,
    script: &[u8],
    warnings: &mut Vec<String>,
) -> Option<String> {
    let program = Some(program_of(line)).filter(|_| script::is_shell(line))?;
    let problem = if !exists(first_word(line)) {
        format!("there is no {} here", first_word(line))
    } else if base_name(program) == "sh" {
        let (number, _) = code(script).find(|(_, line)| needs_bash(line))?;
        format!("line {number} needs more than {program}")
    } else {
        return None;
    };
    warnings.push(format!("{problem}, so /bin/bash will run {file}"));
    let words = line.split_ascii_whitespace();
    let flags = words.skip_while(|&word| word != program).skip(1);
    Some(flags.fold("/bin/bash".to_owned(), |words, flag| words + " " + flag))
}

fn needs_bash(line: &str) -> bool {
    let mut commands = line.split([';', '&', '|']).map(|command| {
        let keywords = ["if ", "while ", "then ", "do ", "else "];
        keywords.iter().fold(command.trim_start(), |rest, keyword| {
            rest.trim_start_matches(keyword)
        })
    });
    let mut braces = line.match_indices('{').filter_map(|(at, _)| {
        let inside = line[at + 1..].split_terminator(['{', '}', ' ']).next()?;
        Some((line[..at].ends_with('$'), inside))
    });
    BASH_SYNTAX.iter().any(|mark| line.contains(mark))
        || commands.any(|command| BASH_COMMANDS.iter().any(|name| command.starts_with(name)))
        || braces.any(|(is_variable, inside)| match is_variable {
            true => is_bash_expansion(inside),
            false => inside.contains("..") || inside.contains(',') && !inside.contains('$'),
        })
}

/// For what is between `${` and `}`, such as `name/a/b`, `name:0:3` or `list[2]`.
fn is_bash_expansion(inside: &str) -> bool {
    let operator = inside.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
    let is_slice = |rest: &str| !rest.starts_with(['-', '=', '?', '+']);
    operator.starts_with(['/', '[', '^', ',', '!'])
        || operator.strip_prefix(':').is_some_and(is_slice)
}

/// Grid Engine's stock queues run csh, so scripts for it often name no interpreter.
fn csh_for(file: &str, script: &[u8], warnings: &mut Vec<String>) -> Option<String> {
    let number = line_of_csh(script)?;
    let shell = ["/bin/tcsh", "/bin/csh"]
        .into_iter()
        .find(|at| exists(at))?;
    warnings.push(format!(
        "line {number} is written for csh, so {shell} will run {file}"
    ));
    Some(shell.to_owned())
}

/// The first line that only csh can run, if none is plainly for another shell.
pub(super) fn line_of_csh(script: &[u8]) -> Option<usize> {
    // A here-document may hold a module file or a makefile, which have the same words.
    let lines = || code(script).take_while(|(_, line)| !line.contains("<<"));
    let is_csh = |line: &str| line == "endif" || CSH_COMMANDS.iter().any(|c| line.starts_with(c));
    let is_bourne = |line: &str| {
        let first = line.split([' ', ';']).next().unwrap_or_default();
        first.contains('=')
            || matches!(first, "export" | "fi" | "done" | "esac")
            || BOURNE_SYNTAX.iter().any(|mark| line.contains(mark))
    };
    let (number, _) = lines().find(|(_, line)| is_csh(line))?;
    (!lines().any(|(_, line)| is_bourne(line))).then_some(number)
}

/// Names the program in full if only the submitter's `PATH` has it, and the job will not get that.
fn on_submitters_path(words: &str, exports: &Exports) -> Option<String> {
    let program = program_of(words);
    if program.contains('/') || exports.passes("PATH") || find(program, DEFAULT_PATH).is_some() {
        return None;
    }
    let found = find(program, &exports.value("PATH")?).filter(|path| !path.contains(' '))?;
    let words = words.split_ascii_whitespace();
    let words = words.map(|word| if word == program { &found } else { word });
    Some(words.collect::<Vec<_>>().join(" "))
}

/// The lines that are not comments, trimmed.
fn code(script: &[u8]) -> impl Iterator<Item = (usize, &str)> {
    text::lines(script)
        .filter_map(|(number, line)| Some((number, str::from_utf8(line).ok()?.trim())))
        .filter(|(_, line)| !line.starts_with('#'))
}

pub(super) fn find(program: &str, search_path: &str) -> Option<String> {
    let mut places = search_path.split(':').map(|at| format!("{at}/{program}"));
    places.find(|path| exists(path) && !Path::new(path).is_dir())
}

pub(super) fn first_word(words: &str) -> &str {
    words.split_ascii_whitespace().next().unwrap_or_default()
}

pub(super) fn exists(program: &str) -> bool {
    program.starts_with('/') && access(program, AccessFlags::X_OK).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_sh_lacks_calls_for_bash() {
        for line in [
            "run &> log",
            "for i in {1..3}; do",
            "cp a.{x,y} b",
            "cd x && source env.sh",
            "if ((n > 1)); then",
            "echo ${name/.fq/.bam}",
            "echo ${name:0:3}",
            "echo ${list[2]}",
        ] {
            assert!(needs_bash(line), "{line}");
        }
        for line in [
            "echo ${BASH_VERSION:-none} ${name%.fq} ${#name} $((1 + 2))",
            "awk '{print $1,$2}' in > out 2>&1",
            ". ./source && echo module x {",
        ] {
            assert!(!needs_bash(line), "{line}");
        }
    }

    #[test]
    fn a_script_is_for_csh_only_if_nothing_says_otherwise() {
        assert_eq!(line_of_csh(b"#$ -cwd\nsetenv A b\n./run"), Some(2));
        assert_eq!(line_of_csh(b"if ($1 == a) then\n  b\nendif"), Some(3));
        for script in [
            "setenv A b\nB=1",
            "setenv A b\nrun 2>&1",
            "cat > modulefile <<END\nsetenv A b\nEND",
            "# setenv A b",
        ] {
            assert_eq!(line_of_csh(script.as_bytes()), None, "{script}");
        }
    }
}
