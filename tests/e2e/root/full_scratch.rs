//! A node's scratch disk fills up in the middle of an array.

use std::fs;

use super::SmallDisk;
use crate::harness::Sandbox;
use crate::nodes::{BLOCK, has, record, submit, until_begun};

/// Starts the cluster. The first pool's one node has the small disk.
fn start(lab: &Sandbox, other_nodes: u32) -> SmallDisk {
    let disk = SmallDisk::mount(&lab.home.join("scratch"), 16);
    lab.set_template(&format!(
        "provider: local\npools:\n  a: {{count: 1, slots: 2, scratch: {}}}\n  \
         b: {{min: {other_nodes}, max: 1, slots: 2}}\nautoscale: false",
        disk.0.display()
    ));
    lab.run(&["start", "lab"]).ok();
    disk
}

#[test]
#[ignore = "needs root"]
fn the_node_is_shown_faulty_takes_no_work_and_returns_and_every_task_finishes() {
    let lab = Sandbox::new();
    let disk = start(&lab, 1);
    let body = format!(
        "{BLOCK}; head -c 500000 /dev/zero >$TMPDIR/work || exit 1
         echo $SGE_TASK_ID $RESTARTED $TMPDIR >>done"
    );
    let array = submit(&lab, "-r y -t 1-40", &body);
    until_begun(&lab, 4);
    let filler = disk.fill();
    lab.write("go", "");
    lab.until("the array to end", || lab.sh("qstat").ok().is_empty());

    has(&lab.run(&["status", "lab"]).ok(), "scratch is full");
    has(&lab.sh("qstat -f -explain E").ok(), "scratch is full");
    let done = lab.read("done");
    assert!(!done.contains(disk.0.to_str().unwrap()));
    let column = |n| {
        done.lines()
            .map(move |line| line.split(' ').nth(n).unwrap())
    };
    let mut tasks: Vec<u32> = column(0).flat_map(str::parse).collect();
    tasks.sort_unstable();
    assert_eq!(tasks, (1..=40).collect::<Vec<_>>());
    assert_eq!(column(1).filter(|&restarted| restarted == "1").count(), 2);
    has(
        &lab.read(&format!("err.{}", array.split('.').next().unwrap())),
        "is full",
    );

    let waits = submit(&lab, "-w n -l h=node001", "echo $TMPDIR");
    has(&record(&lab, &submit(&lab, "", "true")), "hostname node002");
    assert_eq!(lab.read(&format!("out.{waits}")), "");
    fs::remove_file(filler).unwrap();
    lab.until("the node to take work again", || {
        lab.read(&format!("out.{waits}"))
            .starts_with(disk.0.to_str().unwrap())
    });
    assert!(!lab.run(&["status", "lab"]).ok().contains("is full"));
}

#[test]
#[ignore = "needs root"]
fn a_job_that_fills_the_disk_or_has_a_bad_path_affects_only_itself() {
    let lab = Sandbox::new();
    let _disk = start(&lab, 0);
    let fills = submit(
        &lab,
        "-r y",
        "head -c 20000000 /dev/zero >$TMPDIR/large || exit 3",
    );
    has(&record(&lab, &fills), "failed 0 exit_status 3 ");

    lab.write("file", "");
    let bad = submit(&lab, "-w n -o file/log", "true");
    has(&record(&lab, &bad), "failed 26 ");
    has(
        &record(&lab, &submit(&lab, "", "true")),
        "failed 0 exit_status 0 ",
    );
    has(&lab.sh("qstat").ok(), " Eqw ");
}
