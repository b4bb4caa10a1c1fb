//! What people really type. A job either runs as it was meant, or is refused with the cause.

use std::fs;

use super::{cluster, fields, output, records, start, states, submit, wait_until_gone};
use crate::harness::Sandbox;

#[test]
fn a_script_saved_on_windows_runs_and_is_left_alone() {
    let lab = cluster();
    lab.write("in", "b\na\n");
    let script = "\u{feff}#!/bin/bash\r\n#$ -N sorter\r\n\r\nsort in > $JOB_NAME.txt\r\n";
    lab.write("job.sh", script);
    assert_eq!(output(&lab, "job.sh"), "");
    assert_eq!(lab.read("sorter.txt"), "a\nb\n");
    assert_eq!(lab.read("job.sh"), script);

    let utf16: Vec<u8> = script.encode_utf16().flat_map(u16::to_le_bytes).collect();
    fs::write(lab.home.join("wide.sh"), utf16).unwrap();
    assert_eq!(output(&lab, "-N wide wide.sh"), "");
    assert_eq!(lab.read("wide.txt"), "a\nb\n");
}

#[test]
fn the_interpreter_is_that_of_dash_s_then_of_the_first_line_then_bash() {
    let lab = cluster();
    let script = "#!/usr/bin/env cat\necho run\n";
    lab.write("shown", script);
    assert_eq!(output(&lab, "shown"), script);
    assert_eq!(output(&lab, "-S /bin/sh shown"), "run\n");
    lab.write("late", &format!("\n{script}"));
    assert_eq!(output(&lab, "late"), script);
    for first_line in ["", "#/bin/bash", "#!/opt/elsewhere/bash"] {
        lab.write(
            "plain",
            &format!("{first_line}\necho ${{BASH_VERSION:+bash}}"),
        );
        assert_eq!(output(&lab, "plain"), "bash\n");
    }
}

#[test]
fn a_name_may_start_with_a_digit_but_not_be_a_number() {
    let lab = cluster();
    lab.write("01_align.sh", "echo $JOB_NAME");
    assert_eq!(output(&lab, "01_align.sh"), "01_align.sh\n");
    assert_eq!(output(&lab, "-N 16S_qc 01_align.sh"), "16S_qc\n");
    lab.sh("qsub -N 16 true.sh")
        .fails_with(&["all digits", "job id"]);
    let job = submit(&lab, "-h 01_align.sh");
    assert!(
        lab.sh("qdel 01_align.sh")
            .ok()
            .ends_with(&format!("job {job}\n"))
    );
}

#[test]
fn memory_may_be_written_with_a_b() {
    let lab = cluster();
    let job = fields(&lab, "qsub -verify -l h_vmem=5GB -l mem_free=1gb true.sh");
    assert_eq!(job["hard resource_list"], "h_vmem=5G,mem_free=1g");
    lab.sh("qsub -l h_vmem=lots true.sh")
        .fails_with(&["h_vmem", "\"lots\"", "4G"]);
    lab.sh("qsub -l h_vmem=4 true.sh")
        .fails_with(&["4 bytes", "unit"]);
}

#[test]
fn h_vmem_limits_memory_in_use_and_a_kill_says_so() {
    let lab = cluster();
    lab.write("space.sh", "ulimit -v");
    assert_eq!(output(&lab, "-l h_vmem=64M space.sh"), "unlimited\n");
    lab.write(
        "greedy.sh",
        "exec dd if=/dev/zero of=/dev/null bs=200M count=5000",
    );
    let job = submit(&lab, "-l h_vmem=64M -e errors greedy.sh");
    wait_until_gone(&lab, &job);
    let record = &records(&lab, &job)[0];
    assert!(record["failed"].starts_with("37 ") && record["exit_status"].starts_with("137"));
    assert!(record["reason"].contains("h_vmem"), "{record:?}");
    assert!(
        lab.read("errors").contains("memory"),
        "{}",
        lab.read("errors")
    );
}

#[test]
fn requested_memory_is_reserved() {
    let lab = cluster();
    start(&lab, "-l mem_free=16G");
    start(&lab, "-l mem_free=16G");
    let third = submit(&lab, "-l mem_free=16G true.sh");
    output(&lab, "true.sh");
    assert_eq!(states(&lab, &third), ["qw"]);
    lab.write("go", "");
    wait_until_gone(&lab, &third);
}

#[test]
fn a_missing_log_folder_is_made_and_an_impossible_one_refused() {
    let lab = cluster();
    submit(
        &lab,
        "-sync y -o logs/job.out -e 'errors/$JOB_NAME/' -b y echo hi",
    );
    assert_eq!(lab.read("logs/job.out"), "hi\n");
    assert!(lab.home.join("errors/echo").is_dir());
    lab.sh("qsub -cwd -o true.sh/job.out true.sh")
        .fails_with(&["true.sh/job.out", "not a folder"]);
    lab.sh("qsub -o /proc/logs/job.out true.sh")
        .fails_with(&["/proc/logs"]);
    lab.sh("qsub -verify -cwd -o dry/job.out true.sh").ok();
    assert!(!lab.home.join("dry").exists());
}

#[test]
fn a_job_too_wide_for_any_size_of_the_cluster_is_refused() {
    let lab = Sandbox::with_pool("{min: 0, max: 2, slots: 4}");
    lab.write("job.sh", "echo $NSLOTS");
    lab.sh("qsub -pe smp 16 job.sh")
        .fails_with(&["no suitable queues", "4"]);
    lab.sh("qsub -pe orte 30 job.sh")
        .fails_with(&["no suitable queues", "8"]);
    lab.sh("qsub -w w -pe smp 16 job.sh")
        .says(&["warning"])
        .ok();
    assert_eq!(lab.sh("qsub -w n -pe smp 16 job.sh").stderr, "");
    assert_eq!(output(&lab, "-pe orte 8 job.sh"), "8\n");
}

#[test]
fn a_shell_reads_the_words_of_a_binary_job_again() {
    let lab = cluster();
    output(&lab, "-b y touch 'my file'");
    assert!(lab.home.join("my").exists() && lab.home.join("file").exists());
    output(&lab, "-b y -shell n touch 'my file'");
    assert!(lab.home.join("my file").exists());
}

#[test]
fn a_directive_that_is_not_one_is_refused_or_is_a_comment() {
    let lab = cluster();
    lab.write("dash.sh", "#!/bin/sh\n#$ –cwd\n");
    lab.sh("qsub dash.sh")
        .fails_with(&["line 2: #$ –cwd", "en dash"]);
    lab.sh("qsub –cwd true.sh").fails_with(&["en dash"]);
    lab.sh("qsub -h true.sh -cwd")
        .says(&["-cwd follows the script"])
        .ok();
    lab.write("job.sh", "echo ran\n#$TOOL index -p x.bam\n");
    assert_eq!(output(&lab, "job.sh"), "ran\n");
}

#[test]
fn a_comma_in_a_variable_earns_a_warning_except_under_terse() {
    let lab = cluster();
    lab.write("job.sh", "echo $LABELS ${normal+set}");
    lab.sh("qsub -h -v LABELS=tumour,normal job.sh")
        .says(&["warning", "normal"])
        .ok();
    assert_eq!(
        lab.sh("qsub -terse -h -v LABELS=tumour,normal job.sh")
            .stderr,
        ""
    );
    assert_eq!(
        output(&lab, "-v LABELS=tumour,normal job.sh"),
        "tumour set\n"
    );
    assert_eq!(
        output(&lab, "-v \"LABELS='tumour,normal'\" job.sh"),
        "tumour,normal\n"
    );
}

#[test]
fn tasks_count_from_one_and_each_gets_its_own_log() {
    let lab = cluster();
    lab.sh("qsub -t 0-9 true.sh").fails_with(&["-t 1-10"]);
    lab.write(
        "job.sh",
        "#$ -o o.$SGE_TASK_ID -e e.${TASK_ID}\necho out; echo $SGE_TASK_ID >&2",
    );
    submit(&lab, "-sync y -t 1-2 job.sh");
    assert_eq!([lab.read("o.1"), lab.read("e.2")], ["out\n", "2\n"]);
}

#[test]
fn dash_v_carries_bash_functions_and_values_that_are_not_text() {
    let lab = cluster();
    lab.write("job.sh", "greet; printf %s \"$RAW\" | od -An -tx1");
    let script = "greet() { echo hello; }; export -f greet; export RAW=$'\\xff'\n\
        qsub -cwd -sync y -V -o out job.sh";
    lab.run(&["exec", "lab", "--", "bash", "-c", script]).ok();
    assert_eq!(lab.read("out"), "hello\n ff\n");
}

#[test]
fn a_job_that_could_only_fail_is_refused() {
    let lab = cluster();
    lab.write("typo.sh", "#!/bin/bsah\ntrue\n");
    lab.write("typo.py", "#!/usr/bin/env pyhton3\n");
    lab.write("absent.py", "#!/opt/nowhere/bin/python\n");
    lab.write("bare.py", "import sys\n");
    lab.write("pasted.sh", "sort\u{a0}in\n");
    lab.write("notes.sh", "{\\rtf1 echo hi}");
    lab.write("empty.sh", "");
    for (arguments, words) in [
        ("typo.sh", &["/bin/bsah", "did you mean /bin/bash?"][..]),
        ("typo.py", &["did you mean python3?"]),
        ("absent.py", &["/opt/nowhere/bin/python", "-w n"]),
        ("bare.py", &["#!/usr/bin/env python3"]),
        ("-S /bin/bahs true.sh", &["did you mean /bin/bash?"]),
        ("pasted.sh", &["non-breaking space", "line 1"]),
        ("notes.sh", &["plain text"]),
        ("empty.sh", &["empty"]),
        ("/bin/sh", &["binary", "-b y"]),
        (".", &["Is a directory"]),
        ("-wd nowhere true.sh", &["nowhere", "working directory"]),
        ("-cwd -i nothing true.sh", &["nothing", "No such file"]),
        ("-cwd -o '$UNSET/log' true.sh", &["$UNSET"]),
        ("-cwd -b y ./true.sh", &["chmod +x"]),
        ("-l h_rt=1:30 true.sh", &["1:30:00"]),
        ("-l walltime=1:00:00 true.sh", &["h_rt"]),
        ("\"$(printf 'caf\\351.sh')\"", &["not UTF-8"]),
    ] {
        lab.sh(&format!("qsub {arguments}")).fails_with(words);
    }
    assert_eq!(lab.sh("qstat").ok(), "");
}

#[test]
fn what_an_earlier_job_will_make_may_be_missing_at_submit() {
    let lab = cluster();
    let first = submit(&lab, "-h -b y mkdir stage");
    let second = submit(
        &lab,
        &format!("-hold_jid {first} -wd stage -o logs/out -b y echo ran"),
    );
    lab.sh(&format!("qrls {first}")).ok();
    wait_until_gone(&lab, &second);
    assert_eq!(records(&lab, &first)[0]["exit_status"], "0");
    assert_eq!(lab.read("stage/logs/out"), "ran\n");
}

#[test]
fn directives_that_a_binary_job_ignores_are_pointed_out() {
    let lab = cluster();
    lab.write("run.csh", "#/bin/bash\n#$ -S /bin/bash\n#$ -cwd\n");
    lab.sh("chmod +x run.csh; qsub -h -cwd -b y ./run.csh")
        .says(&["ignored", "line 2: #$ -S /bin/bash"])
        .ok();
    lab.sh("mkdir sub; mv run.csh sub; cd sub; qsub -b y ./run.csh")
        .fails_with(&["add -cwd"]);
}

#[test]
fn a_script_for_sh_that_needs_bash_gets_it_with_its_flags() {
    let lab = cluster();
    lab.write("job.sh", "#!/bin/sh -e\necho {1..3}\n[[ $- == *e* ]]");
    assert_eq!(output(&lab, "job.sh"), "1 2 3\n");
    assert_eq!(output(&lab, "-w n job.sh"), "1 2 3\n");
    lab.write("plain.sh", "#!/bin/sh\necho 1");
    assert!(!fields(&lab, "qsub -verify plain.sh").contains_key("shell_list"));
}

#[test]
fn a_script_for_csh_is_not_handed_to_bash() {
    let lab = cluster();
    lab.write("job", "setenv A b\necho $A\n");
    lab.sh("qsub -verify job")
        .says(&["line 1", "written for csh"]);
}

#[test]
fn an_interpreter_that_only_the_submitters_path_has_is_found() {
    let lab = cluster();
    lab.write("tools/speak", "#!/bin/sh\necho spoken");
    lab.write("job", "#!/usr/bin/env speak\n");
    lab.sh("chmod +x tools/speak; PATH=$PATH:$PWD/tools qsub -cwd -sync y -o out job")
        .ok();
    assert_eq!(lab.read("out"), "spoken\n");
}

#[test]
fn shell_words_in_a_directive_are_filled_in_or_refused() {
    let lab = cluster();
    lab.write("path.sh", "#$ -v A=$A:new,B=$A -o $(pwd)/here\necho $A $B");
    lab.sh("A=old qsub -cwd -sync y path.sh")
        .says(&["B will hold the text $A"])
        .ok();
    assert_eq!(lab.read("here"), "old:new $A\n");
    lab.sh("qsub -cwd -o '$(date)/log' true.sh")
        .fails_with(&["no shell runs"]);

    lab.write("next.sh", "#$ -hold_jid $FIRST\ntrue");
    lab.sh("qsub next.sh").fails_with(&["$FIRST names no job"]);
    let first = submit(&lab, "-h true.sh");
    let next = submit(&lab, &format!("-v FIRST={first} next.sh"));
    assert_eq!(states(&lab, &next), ["hqw"]);
    lab.sh(&format!("qrls {first}")).ok();
    wait_until_gone(&lab, &next);
}

#[test]
fn a_size_with_no_unit_or_a_misleading_name_is_pointed_out() {
    let lab = cluster();
    for limit in ["h_data=4", "h_stack=256"] {
        lab.sh(&format!("qsub -l {limit} true.sh"))
            .fails_with(&["give a unit"]);
    }
    lab.sh("qsub -h -l mem_free=16 -N 1.5 true.sh")
        .says(&["only 16 bytes", "by its id"])
        .ok();
}
