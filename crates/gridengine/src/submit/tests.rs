use proptest::prelude::*;
use scheduler::{HostPath, JobId, JobRef, JobSpec};

use super::environment::{Exports, split_assignments};
use super::*;
use crate::stock_site;
use crate::tests::{seeded, session_without_master, value, words};

const OPTIONS: &str = "-a -A -ac -b -binding -c -clear -cwd -dc -dl -e -h -hard -hold_jid -i -j \
    -js -l -m -M -masterq -N -o -p -P -pe -q -r -R -S -sc -soft -t -tc -v -V -w -wd --x –cwd";

fn draft_of(script: &[u8]) -> Result<Draft, String> {
    let mut draft = Draft::new(Tool::Qsub);
    let text = text::read(script).unwrap();
    let options = directives::in_script(Tool::Qsub, "job.sh", &text, "#$", &mut draft.warnings)?;
    draft.take(&options)?;
    Ok(draft)
}

fn spec_of(script: &str) -> JobSpec {
    let mut spec = JobSpec::default();
    let mut draft = draft_of(script.as_bytes()).unwrap();
    let changes = draft.changes(&stock_site("ann", []), Some("/work"));
    changes
        .unwrap()
        .iter()
        .for_each(|change| change.apply(&mut spec));
    spec
}

fn paths_of(list: &str) -> Vec<String> {
    let paths = paths::parse_list(list).into_iter();
    let text = |HostPath { host, path }| format!("{} {path}", host.unwrap_or("*".into()));
    paths.map(text).collect()
}

#[test]
fn a_script_reads_the_same_however_it_was_saved() {
    let clean = "#!/bin/sh\n#$ -N café\n\necho hi\n";
    let windows = clean.replace('\n', "\r\n");
    let utf16 = |unit: fn(u16) -> [u8; 2]| -> Vec<u8> {
        format!("\u{feff}{windows}")
            .encode_utf16()
            .flat_map(unit)
            .collect()
    };
    for saved in [
        windows.clone().into_bytes(),
        format!("\u{feff}{windows}\x1a").into_bytes(),
        clean.replace('\n', "\r").into_bytes(),
        clean.replacen('\n', "\r\r\n", 2).into_bytes(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ] {
        assert_eq!(text::read(&saved[..]).unwrap(), clean.as_bytes());
    }
}

#[test]
fn bytes_that_a_script_means_are_kept() {
    for script in [
        &b"tr -d '\r' <in\n# caf\xe9\n"[..],
        b"tail +2 $0|tar x\n\0\r\n\xff",
    ] {
        assert_eq!(text::read(script).unwrap(), script);
    }
}

#[test]
fn a_directive_has_quotes_and_comments() {
    let spec = spec_of("#$ -N\u{a0}qc # why\n#$-A 'a # b' -wd \"my data\"\n#$ -o my\\ log\n");
    assert_eq!(spec.name, "qc");
    assert_eq!(spec.options.account.as_deref(), Some("a # b"));
    assert_eq!(spec.options.directory.as_deref(), Some("/work/my data"));
    assert_eq!(spec.options.stdout[0].path, "my log");
}

#[test]
fn a_line_with_no_option_is_a_comment() {
    let draft = draft_of(b"#$\n#$ ------\n#$ -- input --\n#$ - see below\n#$TOOL -x 1\n").unwrap();
    assert!(draft.changes.is_empty() && draft.warnings.is_empty());
}

#[test]
fn a_bad_directive_is_quoted_with_its_cause() {
    for (line, cause) in [
        ("#$ –cwd", "en dash"),
        ("#$ -j y —V", "em dash"),
        ("#$ -N “qc”", "curly"),
        ("#$ - cwd", "a blank follows the hyphen"),
        ("#$ --cwd", "did you mean -cwd?"),
        ("#$ -hold_jd 1", "did you mean -hold_jid?"),
        ("#$ -t1-4", "`-t 1-4`"),
        ("#$ -N my job", "quotes"),
        ("#$ -N 'open", "not closed"),
        ("#$ -N -cwd", "must have argument"),
        ("#$ -pe smp", "range"),
        ("#$ -hold_jid ''", "names no job"),
        ("#$ -m me@example.org", "-M"),
        ("#$ -ckpt blcr", "not supported"),
    ] {
        let problem = draft_of(format!("true\n{line}\n").as_bytes()).unwrap_err();
        assert!(problem.contains(cause), "{problem}");
        assert!(
            problem.ends_with(&format!("job.sh, line 2: {line}")),
            "{problem}"
        );
    }
}

#[test]
fn a_comment_that_looks_like_a_directive_earns_a_warning() {
    for script in [" #$ -cwd\n", "#$ cwd\n", "#SBATCH -n 4\n"] {
        assert_eq!(
            draft_of(script.as_bytes()).unwrap().warnings.len(),
            1,
            "{script}"
        );
    }
    for script in ["#SBATCH -n 4\n#$ -cwd\n", "cat <<-END\n\t#$ -cwd\nEND\n"] {
        assert!(
            draft_of(script.as_bytes()).unwrap().warnings.is_empty(),
            "{script}"
        );
    }
}

#[test]
fn soft_ends_with_its_line_unless_it_is_last_on_it() {
    let queues = |script| {
        let request = spec_of(script).request;
        (request.soft.queues.len(), request.hard.queues.len())
    };
    assert_eq!(queues("#$ -soft -q a\n#$ -q b\n"), (1, 1));
    assert_eq!(
        queues("#$ -soft\n#$ -q a\n#$ -q b\n#$ -hard -q c\n"),
        (2, 1)
    );
}

#[test]
fn a_colon_or_comma_divides_paths_only_where_it_can_name_a_host() {
    assert_eq!(
        paths_of("node001:out,big:/tmp/o,:a:b"),
        ["node001 out", "big /tmp/o", "* a:b"]
    );
    assert_eq!(paths_of("run_12:30.log"), ["* run_12:30.log"]);
    assert_eq!(paths_of("/data/a,b/log"), ["* /data/a,b/log"]);
}

#[test]
fn a_path_takes_variables_at_submit_and_leaves_placeholders_to_the_node() {
    let spec = spec_of("#$ -v RUN=r7 -o $PWD/${RUN}/$JOB_ID_x.${TASK_ID}\n");
    assert_eq!(spec.options.stdout[0].path, "/work/r7/$JOB_ID_x.${TASK_ID}");
}

#[test]
fn a_dependency_may_be_written_as_another_command_printed_it() {
    for list in ["7,8", "7.1-9:1,8", "7:8", "'7 8'", "7 -hold_jid 8,7"] {
        let after = spec_of(&format!("#$ -hold_jid {list}\n")).after;
        assert_eq!(after, [7, 8].map(|id| JobRef::Id(JobId(id))), "{list}");
    }
}

#[test]
fn quotes_keep_a_comma_in_a_variable() {
    let pair = |name: &str, value: Option<&str>| (name.to_owned(), value.map(String::from));
    let expected = [
        pair("A", Some("x,y")),
        pair("B", None),
        pair("C", Some("'q' =r")),
    ];
    assert_eq!(
        split_assignments("-v", "A='x,y',B,C='q' =r").unwrap(),
        expected
    );
    let draft = draft_of(b"#$ -v A=\"x,y\", B='p q'\n").unwrap();
    assert_eq!(draft.exports.value("A").unwrap(), "x,y");
    assert_eq!(draft.exports.value("B").unwrap(), "p q");
}

#[test]
fn a_pasted_character_matters_only_where_a_shell_would_act_on_it() {
    let check = |script: &str| {
        let mut warnings = Vec::new();
        script::check_pasted("job.sh", script.as_bytes(), &mut warnings).map(|()| warnings.len())
    };
    assert_eq!(
        check("# a – b\necho 'a\n\u{a0}b' \"“c”\"\ncat <<E\n\u{a0}x\nE\n"),
        Ok(0)
    );
    assert_eq!(check("sort –n in\n"), Ok(1));
    assert!(
        check("sort\u{a0}in\n")
            .unwrap_err()
            .contains("non-breaking space")
    );
}

#[test]
fn input_past_a_limit_is_refused_with_the_limit() {
    let endless = text::read(std::io::repeat(b'#')).unwrap_err();
    assert!(endless.to_string().contains("16 MiB"));
    let variables = Variables::from([("BIG".into(), "x".repeat(1 << 20).into())]);
    assert!(
        encode_environment(&variables)
            .unwrap_err()
            .contains("1 MiB")
    );
    assert!(
        draft_of(b"#$ -t 1-99999999999\n")
            .unwrap_err()
            .contains("100000000")
    );
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_directive_makes_a_parser_panic(line in words(OPTIONS)) {
        if let Ok(mut draft) = draft_of(format!("#$ {}", line.join(" ")).as_bytes()) {
            let _ = draft.changes(&stock_site("ann", []), Some("/work"));
        }
    }

    #[test]
    fn no_command_line_makes_a_parser_panic(mut arguments in words(OPTIONS)) {
        arguments.extend(["-verify", "true"].map(String::from));
        if let Ok(mut draft) = Draft::read(Tool::Qrsh, &arguments) {
            // Without this, the checks would make the folders that the arguments name.
            draft.verify = true;
            let _ = draft.submission(&mut session_without_master());
        }
    }

    #[test]
    fn no_script_makes_a_check_panic(
        lines in prop::collection::vec(value(), 0..4),
        noise in prop::collection::vec(any::<u8>(), 0..12),
    ) {
        let script = [&noise[..], b"\n#$ -", &noise, lines.join("\n").as_bytes()].concat();
        let _ = draft_of(&script);
        let _ = script::check_language("job.py", &script);
        let _ = script::check_pasted("job.sh", &script, &mut Vec::new());
    }

    #[test]
    fn a_path_with_no_variable_is_left_as_typed(path in value()) {
        let place = paths::Place { directory: Some("/work"), exports: &Exports::default() };
        let expanded = place.expand(&path, false, &mut Vec::new());
        prop_assert!(path.contains(['$', '~']) || expanded == Ok(path));
    }
}
