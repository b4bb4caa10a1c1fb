//! qacct.

use serde_json::Value;

use super::{cluster, records, start, submit};
use crate::harness::Sandbox;

fn json(lab: &Sandbox, options: &str) -> Value {
    serde_json::from_str(&lab.sh(&format!("qacct --json {options}")).ok()).unwrap()
}

#[test]
fn records_are_chosen_and_summed() {
    let lab = cluster();
    assert_eq!(json(&lab, "-j")["records"], Value::Array(Vec::new()));
    submit(
        &lab,
        "-sync y -N align -A grant -t 1-3 -l h=node001 true.sh",
    );
    submit(&lab, "-sync y -N merge -pe smp 2 -l h=node002 true.sh");
    for (options, count) in [
        ("", 4),
        ("'al*'", 3),
        ("1 -t 2-3", 2),
        ("1.2", 1),
        ("-A grant", 3),
        ("-pe smp -slots 2", 1),
        ("-q '*@node002'", 1),
        ("-q 'all.q@@allhosts'", 4),
        ("-l h=node001", 3),
        ("-d 1", 4),
        ("-E -b 203601010000", 0),
        ("-e 200001010000", 0),
        ("-o nobody-at-all", 0),
    ] {
        let found = json(&lab, &format!("-j {options}"));
        assert_eq!(
            found["records"].as_array().unwrap().len(),
            count,
            "{options}"
        );
    }
    let by_account = &json(&lab, "-A")["summary"];
    assert_eq!(by_account[0]["account"], "grant");
    assert_eq!(
        [&by_account[0]["records"], &by_account[1]["records"]],
        [3, 1]
    );

    let table = lab.sh("qacct -h -pe -slots").ok();
    let starts: Vec<_> = table.lines().map(|line| &line[..18]).collect();
    assert_eq!(starts[0], "HOST    PE   SLOTS");
    assert_eq!(starts[2..], ["node001 NONE     1", "node002 smp      2"]);
    lab.sh("qacct -j nosuch")
        .fails_with(&["job name nosuch not found"]);
}

#[test]
fn a_task_whose_end_nobody_saw_is_not_a_success() {
    let lab = cluster();
    let job = start(&lab, "");
    lab.sh("qdel -f 1").ok();
    let record = &records(&lab, &job)[0];
    assert!(
        record["exit_status"] != "0" && record["failed"] != "0",
        "{record:?}"
    );
    assert!(record["reason"].contains("deleted"), "{record:?}");
}

#[test]
fn a_long_history_streams_and_a_closed_pipe_ends_it_quietly() {
    let lab = cluster();
    submit(
        &lab,
        "-sync y -t 1-300 -o /dev/null -j y -b y -shell n /bin/true",
    );
    assert_eq!(records(&lab, "1").len(), 300);
    let outcome = lab.sh("qacct -j | head -1");
    assert_eq!((outcome.stdout.len(), outcome.stderr.as_str()), (63, ""));
}
