//! The array that stalled on Grid Engine, at the size reported and as its user typed it.
//!
//! There, memory requests reserved nothing, and tasks ran on the master and killed the driver.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use crate::harness::Sandbox;
use crate::status::{node_count, status};

const TASKS: usize = 6780;

/// With no `!` in its first line, and `#$` lines that `-b y` ignores.
const SCRIPT: &str = "#/bin/bash\n#$ -S /bin/bash\n#$ -cwd\n#$ -V\n\
                      eval \"$(sed -n \"${SGE_TASK_ID}p\" commands.txt)\"\n";

#[test]
fn every_task_runs_once_alone_on_a_worker_and_the_pool_grows_and_empties() {
    let mut user = Sandbox::with_template(
        "pools:\n  compute: {min: 0, max: 8, slots: 16, memory: 30G}\n\
         autoscale: {policy: idle, idle_timeout: 2s}",
    );
    user.patience = Duration::from_mins(15);
    fs::set_permissions(
        user.write("run_array.csh", SCRIPT),
        Permissions::from_mode(0o755),
    )
    .unwrap();
    let command = |line| {
        format!("echo $HOSTNAME in {line} >>log; /bin/true; echo $HOSTNAME out {line} >>log\n")
    };
    user.write(
        "commands.txt",
        &(1..=TASKS).map(command).collect::<String>(),
    );
    user.run(&["start", "lab"]).ok();
    assert_eq!(node_count(&user), 1);

    user.sh("qsub -t 1-6780 -N NAME -b y -l h_vmem=20G,virtual_free=20G ./run_array.csh")
        .says(&["#$"])
        .ok();
    user.until("the array to end", || status(&user)["queue"]["jobs"] == 0);
    user.until("the pool to empty", || node_count(&user) == 1);

    let log = user.read("log");
    let (mut hosts, mut busy, mut lines) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
    for entry in log.lines() {
        let [host, event, line] = entry.split(' ').collect::<Vec<_>>()[..] else {
            panic!("{entry}")
        };
        hosts.insert(host);
        if event == "in" {
            assert!(busy.insert(host), "two tasks at once on {host}");
        } else {
            busy.remove(host);
            lines.push(line.parse::<usize>().unwrap());
        }
    }
    lines.sort_unstable();
    assert!(
        lines.into_iter().eq(1..=TASKS),
        "some task did not run exactly once"
    );
    let workers: Vec<_> = (1..=8).map(|number| format!("node00{number}")).collect();
    assert_eq!(Vec::from_iter(hosts), workers);
    let accounting = user.sh("qacct -j NAME").ok();
    let succeeded = accounting
        .lines()
        .filter(|line| line.split_whitespace().eq(["exit_status", "0"]));
    assert_eq!(succeeded.count(), TASKS);
}
