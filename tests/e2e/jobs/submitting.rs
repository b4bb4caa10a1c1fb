//! qsub: where its options come from, and waiting for a job.

use std::process::Child;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{cluster, fields, output, start, states, submit};
use crate::harness::Sandbox;

#[test]
fn the_command_line_outranks_the_script_which_outranks_the_default_files() {
    let lab = cluster();
    lab.write(
        "root/default/common/sge_request",
        "-N site -A site -p -1 -r y -j y -l h_rt=9\n",
    );
    lab.write(
        ".sge_request",
        "# mine\r\n-N home -A home -p -2 -r n -q old.q -nostdin\r\n",
    );
    lab.write("work/.sge_request", "-N here -A here -p -3 -m b\n");
    lab.write(
        "work/job.sh",
        "#$ -N script -A script -l h_rt=8,h_vmem=1G -q all.q\n#$ -m e\n",
    );
    lab.write("work/more", "-N filed\n-l h_rt=7\n");
    let qsub = "cd work; SGE_ROOT=~/root SGE_CELL=default qsub";
    let job = fields(&lab, &format!("{qsub} -verify -N first -@ more job.sh"));
    for (label, text) in [
        ("job_name", "filed"),
        ("account", "script"),
        ("priority", "-3"),
        ("restart", "n"),
        ("merge", "y"),
        ("hard resource_list", "h_rt=7,h_vmem=1G"),
        ("hard_queue_list", "all.q"),
        ("mail_options", "be"),
    ] {
        assert_eq!(job[label], text);
    }
    let job = fields(&lab, &format!("{qsub} -p -5 -clear -verify job.sh"));
    assert_eq!(job["job_name"], "job.sh");
    assert!(!job.contains_key("priority") && !job.contains_key("hard resource_list"));
    let job = fields(&lab, &format!("{qsub} -C '' -verify job.sh"));
    assert_eq!(job["job_name"], "here");
}

#[test]
fn a_script_on_standard_input_takes_arguments() {
    let lab = cluster();
    lab.write("job.sh", "echo $JOB_NAME \"$@\"");
    assert_eq!(output(&lab, "< job.sh"), "STDIN\n");
    assert_eq!(output(&lab, "- a -N < job.sh"), "STDIN a -N\n");
    assert_eq!(output(&lab, "-- b < job.sh"), "STDIN b\n");
    lab.sh("qsub < /dev/null").fails_with(&["no input"]);
}

#[test]
fn an_option_with_no_meaning_here_is_harmless_or_refused_by_name() {
    let lab = cluster();
    output(
        &lab,
        "-js 5 -binding env linear:2 -dl 203001010000 -c n -pty n true.sh",
    );
    for option in [
        "-ar 1",
        "-ckpt blcr",
        "-c s",
        "-jsv check.sh",
        "-pty y",
        "-inherit",
    ] {
        let name = option.split(' ').next().unwrap();
        lab.sh(&format!("qsub {option} true.sh"))
            .fails_with(&[name]);
    }
    lab.write("loop", "-@ loop");
    lab.sh("qsub -@ loop true.sh").fails_with(&["limit"]);
    for command in [
        "qsub", "qalter", "qdel", "qhold", "qrls", "qresub", "qmod", "qacct",
    ] {
        assert!(
            lab.sh(&format!("{command} -help"))
                .ok()
                .contains(&format!("usage: {command}"))
        );
    }
}

#[test]
fn a_job_can_be_tried_without_being_queued() {
    let lab = cluster();
    start(&lab, "-pe orte 8");
    assert!(
        lab.sh("qsub -w v true.sh")
            .ok()
            .contains("found suitable queue")
    );
    lab.sh("qsub -w p true.sh")
        .fails_with(&["no suitable queues"]);
    lab.sh("qsub -now y true.sh")
        .fails_with(&["could not be scheduled"]);
    assert_eq!(lab.sh("qstat -s p").ok(), "");
}

fn start_waiting_qsub(lab: &Sandbox) -> Child {
    lab.write("job.sh", &format!("{}exit 3", super::WAIT));
    let script = "echo $$ > qsub.pid; exec qsub -cwd -sync y job.sh";
    let qsub = lab
        .command(&["exec", "lab", "--", "sh", "-c", script])
        .spawn();
    lab.until("the job to start", || lab.home.join("started.1").exists());
    qsub.unwrap()
}

#[test]
fn sync_rides_out_a_restart_of_the_master() {
    let lab = cluster();
    let qsub = start_waiting_qsub(&lab);
    lab.kill("daemon master");
    lab.write("go", "");
    let outcome = lab.finish(qsub, b"");
    assert_eq!(outcome.code, Some(3));
    assert_eq!(outcome.stderr, "Job 1 exited with exit code 3.\n");
}

#[test]
fn interrupting_sync_deletes_the_job() {
    let lab = cluster();
    let qsub = start_waiting_qsub(&lab);
    let id = lab.read("qsub.pid").trim().parse().unwrap();
    kill(Pid::from_raw(id), Signal::SIGINT).unwrap();
    lab.finish(qsub, b"").fails_with(&["Job 1 was deleted"]);
    super::wait_until_gone(&lab, "1");
}

#[test]
fn sync_fails_if_the_job_parks_or_is_deleted_unrun() {
    let lab = cluster();
    lab.write("job.sh", "[ $SGE_TASK_ID = 1 ] || exit 100");
    let parked = lab.sh("qsub -cwd -sync y -t 1-2 job.sh");
    assert!(
        parked
            .stdout
            .ends_with("Job 1.1 exited with exit code 0.\n")
    );
    assert_eq!(
        parked.fails_with(&["error state", "qmod -cj 1"]).code,
        Some(1)
    );
    assert_eq!(states(&lab, "1"), ["Eqw"]);

    let script = "qsub -sync y -h true.sh & until qdel 2; do sleep 0.05; done; wait $!";
    lab.sh(script).fails_with(&["Unable to run job 2"]);
}

#[test]
fn a_job_submits_jobs_without_passing_on_what_is_its_own() {
    let lab = cluster();
    lab.write(
        "inner.sh",
        "echo $JOB_NAME $NSLOTS ${PE_HOSTFILE-none} $SGE_TASK_ID",
    );
    lab.write("outer.sh", "qsub -cwd -V -sync y -o inner.out inner.sh");
    submit(&lab, "-sync y -pe smp 2 -t 5 outer.sh");
    assert_eq!(lab.read("inner.out"), "inner.sh 1 none undefined\n");
}
