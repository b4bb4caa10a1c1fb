//! qalter, qhold, qrls, qresub, qdel and qmod.

use super::{cluster, fields, records, start, states, submit, wait_until_gone};
use crate::harness::Sandbox;

#[test]
fn qalter_replaces_only_what_its_options_name() {
    let lab = cluster();
    lab.write(
        "job.sh",
        "echo $JOB_NAME ${A-none} $B $NSLOTS \"$@\" $SGE_O_WORKDIR",
    );
    let job = submit(
        &lab,
        "-h -v A=1 -l h_rt=60,h_vmem=1G -ac a=1,b=2 -m b -M me job.sh old",
    );
    let options = "-N new -v B=2 -l h_rt=90 -dc a -ac c=3 -m e -pe smp 2 -o out";
    let said = lab.sh(&format!("qalter {options} {job} -- x y")).ok();
    assert!(said.contains("modified environment of job 1\n"), "{said}");
    let details = fields(&lab, "qstat -j 1");
    assert_eq!(details["hard resource_list"], "h_rt=90");
    assert_eq!(details["context"], "b=2,c=3");
    assert_eq!(
        [&details["mail_options"], &details["mail_list"]],
        ["e", "me"]
    );

    let refused = lab.sh("qalter -h U -pe smp 99 1");
    assert_eq!(refused.code, Some(1));
    assert!(refused.stdout.contains("no suitable queues"), "{refused:?}");
    assert_eq!(states(&lab, &job), ["hqw"]);
    lab.sh("qalter -h U 1").ok();
    wait_until_gone(&lab, &job);
    assert_eq!(
        lab.read("out"),
        format!("new none 2 2 x y {}\n", lab.home.display())
    );
}

#[test]
fn qalter_lifts_a_dependency() {
    let lab = cluster();
    submit(&lab, "-h true.sh");
    let job = submit(&lab, "-hold_jid 1 true.sh");
    assert_eq!(states(&lab, &job), ["hqw"]);
    lab.sh("qalter -hold_jid '' 2").ok();
    wait_until_gone(&lab, &job);
}

#[test]
fn tasks_are_released_copied_and_deleted_by_range() {
    let lab = cluster();
    submit(&lab, "-h -t 1-9 true.sh");
    let copied = lab.sh("qresub -h u 1 1").ok();
    assert!(copied.ends_with("Your job-array 3.1-9:1 (\"true.sh\") has been submitted\n"));
    assert!(
        lab.sh("qdel 1.1-9:2")
            .ok()
            .contains("has deleted job-array tasks 1-9:2 of job 1\n")
    );
    assert!(
        lab.sh("qdel 1 -t 6-8")
            .ok()
            .contains("tasks 6-8:2 of job 1\n")
    );
    assert_eq!(
        lab.sh("qrls 1.4").ok(),
        "modified hold of job-array task 1.4\n"
    );
    lab.sh("qdel 2,3; qrls all").ok();
    wait_until_gone(&lab, "1");
    let mut ran: Vec<_> = records(&lab, "1")
        .into_iter()
        .map(|mut r| r.remove("taskid").unwrap())
        .collect();
    ran.sort();
    assert_eq!(ran, ["2", "4"]);
}

#[test]
fn qdel_deletes_what_it_can_and_fails_for_the_rest() {
    let lab = cluster();
    let running = start(&lab, "-N sim_a");
    submit(&lab, "-h -N sim_b true.sh");
    let kept = submit(&lab, "-h -N plot true.sh");
    let outcome = lab.sh("qdel 99 'sim_*'");
    assert_eq!(outcome.code, Some(1));
    for line in [
        "job \"99\" does not exist",
        "registered the job 1 for deletion",
        "deleted job 2",
    ] {
        assert!(outcome.stdout.contains(line), "{outcome:?}");
    }
    wait_until_gone(&lab, &running);
    assert_eq!(states(&lab, &kept), ["hqw"]);
}

#[test]
fn qmod_suspends_a_queue_with_its_jobs_and_requeues_by_force() {
    let lab = cluster();
    let job = start(&lab, "-q all.q@node001");
    lab.sh("qmod -sq all.q@node001").ok();
    let next = submit(&lab, "-q all.q@node001 true.sh");
    assert_eq!([states(&lab, &job), states(&lab, &next)], [["s"], ["qw"]]);
    lab.sh("qmod -us all.q@node001").ok();
    wait_until_gone(&lab, &next);
    assert_eq!(states(&lab, &job), ["r"]);

    assert!(lab.sh("qmod -rj 1").stdout.contains("not rerunable"));
    lab.sh("qmod -f -rq all.q").ok();
    lab.until("the job to run again", || states(&lab, &job) == ["Rr"]);
    assert!(records(&lab, &job)[0]["failed"].starts_with("25 "));
    assert_eq!(lab.sh("qmod -d no.q").code, Some(1));
}

#[test]
fn qalter_checks_new_paths_as_qsub_does() {
    let lab = cluster();
    submit(&lab, "-h true.sh");
    for (options, cause) in [
        ("-o true.sh/out", "not a folder"),
        ("-e /proc/logs/out", "/proc/logs"),
        ("-wd gone", "working directory"),
        ("-i gone", "cannot read -i"),
        ("-S /bin/bsah", "/bin/bash"),
    ] {
        let refused = lab.sh(&format!("qalter -N new {options} 1"));
        assert_eq!(refused.code, Some(1));
        assert!(refused.stdout.contains(cause), "{refused:?}");
    }
    assert_eq!(fields(&lab, "qstat -j 1")["job_name"], "true.sh");
    lab.sh("qalter -w n -i gone 1 && qalter -o logs/out 1").ok();
    assert!(lab.home.join("logs").is_dir());
}

#[test]
fn clearing_a_job_that_has_no_error_fails() {
    let lab = cluster();
    start(&lab, "");
    let outcome = lab.sh("qmod -cj 1");
    assert_eq!(outcome.code, Some(1));
    assert_eq!(outcome.stdout, "Job 1 is not in error state\n");
}

#[test]
fn a_queue_is_disabled_and_enabled_while_there_are_no_nodes() {
    let lab = Sandbox::with_pool("{min: 0, max: 1, slots: 1}");
    assert!(lab.sh("qmod -d all.q").ok().contains("(disabled)"));
    let job = submit(&lab, "-b y true");
    assert_eq!(states(&lab, &job), ["qw"]);
    for filter in ["-U '*'", "-l h_vmem=1G", "-pe smp"] {
        assert!(lab.sh(&format!("qstat {filter}")).ok().contains(" qw "));
    }
    assert!(lab.sh("qmod -e all.q").ok().contains("(enabled)"));
    wait_until_gone(&lab, &job);
    assert_eq!(lab.sh("qmod -d all.q@node099").code, Some(1));
}
