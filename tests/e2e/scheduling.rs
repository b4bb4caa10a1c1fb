//! The scheduling rules that administrators set with `qconf`, as users meet them.

use serde_json::Value;

use crate::harness::Sandbox;

/// Notes what it was given in `got.NAME`, then runs until there is a `go.NAME`.
const JOB: &str = r#"#$ -cwd -j y -o /dev/null -S /bin/sh
{
    echo "$QUEUE@$HOSTNAME slots=$NSLOTS gpus=$CUDA_VISIBLE_DEVICES"
    if [ -n "$PE_HOSTFILE" ]; then cut -d' ' -f2 "$PE_HOSTFILE" | xargs; fi
} >"part.$JOB_ID.$SGE_TASK_ID"
mv "part.$JOB_ID.$SGE_TASK_ID" "got.$JOB_NAME"
echo "$JOB_NAME" >>order
n=0
until [ -e "go.$JOB_NAME" ] || [ $((n += 1)) -gt 3000 ]; do sleep 0.1; done
"#;

pub fn lab(pool: &str) -> Sandbox {
    let lab = Sandbox::with_pool(pool);
    lab.write("job.sh", JOB);
    lab
}

#[track_caller]
pub fn submit(lab: &Sandbox, name: &str, options: &str) {
    lab.sh(&format!("qsub -N {name} {options} job.sh")).ok();
}

/// Submits a job and returns what it was given.
#[track_caller]
pub fn start(lab: &Sandbox, name: &str, options: &str) -> String {
    submit(lab, name, options);
    started(lab, name)
}

#[track_caller]
pub fn started(lab: &Sandbox, name: &str) -> String {
    let got = || lab.read(&format!("got.{name}"));
    lab.until(&format!("{name} to start"), || !got().is_empty());
    got()
}

#[track_caller]
pub fn finish(lab: &Sandbox, name: &str) {
    lab.write(&format!("go.{name}"), "");
    let listed = format!("qstat -j {name}");
    lab.until(&format!("{name} to end"), || {
        lab.sh(&listed).code == Some(1)
    });
}

#[track_caller]
pub fn json(lab: &Sandbox, command: &str) -> Value {
    serde_json::from_str(&lab.sh(&format!("{command} --json")).ok()).unwrap()
}

/// Asserts that some of the job waits, and that the scheduler's reason has `word` in it.
#[track_caller]
pub fn waits_for(lab: &Sandbox, name: &str, word: &str) {
    let job = &json(lab, &format!("qstat -j {name}"))["jobs"][0];
    let states = job["states"].as_array().unwrap();
    assert!(states.iter().any(|line| line["state"] == "qw"), "{job:#}");
    assert!(job["reasons"].to_string().contains(word), "{job:#}");
}

pub fn add_complex(lab: &Sandbox, row: &str) {
    lab.sh(&format!(
        "(qconf -sc; echo '{row}') >complexes; qconf -Mc complexes"
    ))
    .ok();
}

pub fn add_quota(lab: &Sandbox, rule: &str) {
    lab.write(
        "quota",
        &format!("{{\nname cap\nenabled TRUE\nlimit {rule}\n}}\n"),
    );
    lab.sh("qconf -Arqs quota").ok();
}

pub fn add_queue(lab: &Sandbox, name: &str, settings: &str) {
    lab.write(
        "queue",
        &format!("qname {name}\nhostlist @allhosts\n{settings}\n"),
    );
    lab.sh("qconf -Aq queue").ok();
}

#[test]
fn queues_share_their_hosts_slots_and_are_tried_by_seq_no() {
    let lab = lab("{count: 1, slots: 3}");
    add_queue(&lab, "first.q", "slots 1");
    lab.sh("qconf -mattr queue seq_no 5 all.q").ok();
    assert!(start(&lab, "a", "").starts_with("first.q@node001"));
    assert!(start(&lab, "b", "-pe smp 2").starts_with("all.q@node001"));
    submit(&lab, "c", "-q all.q");
    waits_for(&lab, "c", "slot");
    finish(&lab, "a");
    assert!(started(&lab, "c").starts_with("all.q@node001"));
}

#[test]
fn a_consumable_is_charged_per_slot_and_its_default_to_those_who_do_not_ask() {
    let lab = lab("{count: 1, slots: 8}");
    add_complex(&lab, "token tk INT <= YES YES 1 0");
    lab.sh("qconf -mattr exechost complex_values token=5 node001")
        .ok();
    start(&lab, "wide", "-pe smp 2 -l tk=2");
    start(&lab, "plain", "");
    assert!(lab.sh("qstat -F token").ok().contains("\thc:token=0\n"));
    submit(&lab, "late", "");
    waits_for(&lab, "late", "token");
    start(&lab, "free", "-l token=0");
    finish(&lab, "plain");
    started(&lab, "late");
}

#[test]
fn a_licence_is_charged_once_for_a_job_on_several_hosts() {
    let lab = lab("{count: 2, slots: 2}");
    add_complex(&lab, "licence lic INT <= YES JOB 0 0");
    lab.sh("qconf -mattr exechost complex_values licence=1 global")
        .ok();
    start(&lab, "wide", "-pe orte 3 -l licence=1");
    submit(&lab, "next", "-l licence=1");
    waits_for(&lab, "next", "licence");
    lab.sh("qsub -l licence=2 job.sh").fails_with(&["licence"]);
    lab.sh("qconf -mattr exechost complex_values licence=2 global")
        .ok();
    started(&lab, "next");
}

#[test]
fn an_exclusive_job_waits_for_an_empty_node_and_keeps_it() {
    let lab = lab("{count: 1, slots: 4}");
    start(&lab, "small", "");
    submit(&lab, "alone", "-l exclusive");
    waits_for(&lab, "alone", "slot");
    finish(&lab, "small");
    started(&lab, "alone");
    submit(&lab, "after", "");
    waits_for(&lab, "after", "slot");
    finish(&lab, "alone");
    started(&lab, "after");
}

#[test]
fn each_job_is_told_its_own_gpus() {
    let lab = lab("{count: 2, slots: 4}");
    lab.sh("qconf -mattr exechost complex_values gpu=2 node002")
        .ok();
    assert_eq!(
        start(&lab, "a", "-l gpu=1"),
        "all.q@node002 slots=1 gpus=0\n"
    );
    assert_eq!(
        start(&lab, "b", "-l gpu=1 -pe smp 2"),
        "all.q@node002 slots=2 gpus=1\n2\n"
    );
    submit(&lab, "both", "-l gpu=2");
    finish(&lab, "a");
    waits_for(&lab, "both", "gpu");
    finish(&lab, "b");
    assert_eq!(started(&lab, "both"), "all.q@node002 slots=1 gpus=0,1\n");
}

#[test]
fn a_quota_holds_back_its_own_jobs_and_no_others() {
    let lab = lab("{count: 2, slots: 4}");
    add_queue(&lab, "io.q", "slots 4\nseq_no 1");
    add_quota(&lab, "queues io.q hosts {*} to slots=1");
    start(&lab, "io", "-q io.q -t 1-50");
    waits_for(&lab, "io", "cap");
    start(&lab, "other", "-pe orte 6");
    assert_eq!(
        lab.sh("qquota").ok().lines().skip(2).collect::<Vec<_>>(),
        [1, 2].map(|n| format!(
            "cap/1              slots=1/1            queues io.q hosts node00{n}"
        ))
    );
    assert_eq!(
        json(&lab, "qquota -h node002")["limits"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
    assert_eq!(lab.sh("qquota -q all.q").ok(), "");

    finish(&lab, "other");
    lab.sh("qconf -mattr resource_quota limit slots=3 cap/1")
        .ok();
    assert!(
        lab.sh("qquota -xml")
            .ok()
            .contains("<limit resource='slots' limit='3' value='3'/>")
    );
}

#[test]
fn each_allocation_rule_gives_a_range_the_most_that_fits() {
    let lab = lab("{count: 3, slots: 4}");
    for (name, rule) in [("spread", "$round_robin"), ("threes", "3")] {
        lab.write(
            "pe",
            &format!("pe_name {name}\nslots 99\nallocation_rule {rule}\n"),
        );
        lab.sh(&format!(
            "qconf -Ap pe; qconf -aattr queue pe_list {name} all.q"
        ))
        .ok();
    }
    for (name, request, slots_by_host) in [
        ("a", "smp 2-16", "4"),
        ("b", "orte 2-6", "4 2"),
        ("c", "orte 5-", "4 4 4"),
        ("d", "spread 2-5", "2 2 1"),
        ("e", "threes 1-8", "3 3"),
    ] {
        let got = start(&lab, name, &format!("-pe {request}"));
        assert_eq!(got.lines().nth(1), Some(slots_by_host), "{request}");
        finish(&lab, name);
    }
    lab.sh("qsub -pe threes 4 job.sh").fails_with(&["3"]);
}

#[test]
fn a_parallel_environments_slots_cap_its_jobs_together() {
    let lab = lab("{count: 2, slots: 4}");
    lab.sh("qconf -mattr pe slots 5 orte").ok();
    start(&lab, "a", "-pe orte 3");
    assert!(start(&lab, "b", "-pe orte 1-8").contains("slots=2 "));
    submit(&lab, "c", "-pe orte 1");
    waits_for(&lab, "c", "orte");
}

#[test]
fn waiting_jobs_are_listed_and_started_by_priority() {
    let lab = lab("{count: 1, slots: 1}");
    start(&lab, "first", "");
    for (name, priority) in [("low", -100), ("usual", 0), ("high", 100), ("later", 0)] {
        submit(&lab, name, &format!("-p {priority}"));
        lab.write(&format!("go.{name}"), "");
    }
    let expected = "first\nhigh\nusual\nlater\nlow\n";
    assert_eq!(lab.sh("qstat | awk 'NR > 2 { print $3 }'").ok(), expected);
    finish(&lab, "first");
    finish(&lab, "low");
    assert_eq!(lab.read("order"), expected);
}

#[test]
fn only_a_job_that_ends_in_time_backfills_a_reservation() {
    let lab = lab("{count: 1, slots: 4}");
    start(&lab, "running", "-l h_rt=1:00:00");
    submit(&lab, "wide", "-R y -pe smp 4");
    submit(&lab, "endless", "");
    submit(&lab, "long", "-l h_rt=2:00:00");
    start(&lab, "short", "-l h_rt=0:10:00");
    waits_for(&lab, "endless", "reserv");
    waits_for(&lab, "long", "reserv");
    finish(&lab, "short");
    finish(&lab, "running");
    started(&lab, "wide");
    assert_eq!(lab.read("got.endless") + &lab.read("got.long"), "");
}

#[test]
fn access_lists_and_forced_resources_keep_jobs_out_of_a_queue() {
    let lab = lab("{count: 1, slots: 4}");
    add_complex(&lab, "special sp BOOL == FORCED NO 0 0");
    lab.sh("qconf -au somebody staff; qconf -mattr queue seq_no 9 all.q")
        .ok();
    add_queue(&lab, "staff.q", "user_lists staff");
    add_queue(&lab, "special.q", "complex_values special=true");
    assert!(start(&lab, "a", "").starts_with("all.q@"));
    assert!(start(&lab, "b", "-l special").starts_with("special.q@"));
    assert_eq!(
        lab.sh("qselect -U somebody -q staff.q").ok(),
        "staff.q@node001\n"
    );
    lab.sh("qsub -q staff.q job.sh").fails_with(&[]);
    lab.sh("qconf -au $(id -un) staff").ok();
    assert!(start(&lab, "c", "").starts_with("staff.q@"));
}
