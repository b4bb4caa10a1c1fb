//! A local cluster whose processes are killed.

use std::fs;
use std::time::Duration;

use crate::harness::Sandbox;
use crate::lifecycle::submit_waiting_job;

#[test]
fn each_daemon_is_restarted_and_a_running_task_does_not_notice() {
    let lab = Sandbox::with_pool("{count: 1}");
    submit_waiting_job(&lab);
    for daemon in ["daemon master", "daemon fleet", "daemon node"] {
        let before = lab.process_ids(daemon).len();
        lab.kill(daemon);
        lab.until(daemon, || lab.process_ids(daemon).len() == before);
    }
    lab.write("go", "");
    lab.until("the job to end", || lab.sh("qstat").ok().is_empty());
    assert!(lab.sh("qacct -j 1").ok().contains("exit_status  0"));
    assert_eq!(lab.read("starts"), "started\n");
    lab.run(&["addnode", "lab"]).ok();
}

#[test]
fn start_resumes_a_cluster_that_lost_every_process() {
    let lab = Sandbox::with_pool("{count: 2}");
    lab.sh("qsub -h -cwd -b y touch ran").ok();
    while !lab.processes().is_empty() {
        lab.kill("");
    }
    lab.sh("qstat")
        .fails_with(&["interrupted", "clusterctl start lab"]);

    lab.run(&["start", "lab"]).ok();
    assert_eq!(lab.hosts(), ["node001", "node002"]);
    lab.sh("qrls 1").ok();
    lab.until("the held job to run", || lab.home.join("ran").exists());
}

#[test]
fn terminate_finds_tasks_whose_supervisor_was_killed() {
    let lab = Sandbox::with_pool("{count: 1}");
    submit_waiting_job(&lab);
    lab.kill("daemon supervisor");
    lab.run(&["terminate", "--yes", "lab"]).ok();
    assert_eq!(lab.processes(), []);
}

#[test]
fn start_killed_at_any_moment_is_finished_by_the_next() {
    let lab = Sandbox::with_template("provider: local\npools: {compute: {count: 2}}");
    for milliseconds in [5, 15, 30, 60, 120, 250] {
        let mut start = lab.command(&["start", "lab"]).spawn().unwrap();
        std::thread::sleep(Duration::from_millis(milliseconds));
        start.kill().unwrap();
        start.wait().unwrap();
        lab.run(&["start", "lab"]).ok();
        assert_eq!(lab.hosts(), ["node001", "node002"]);
        lab.run(&["terminate", "--yes", "lab"]).ok();
        assert_eq!(lab.processes(), []);
    }
}

#[test]
fn a_fleet_daemon_killed_in_mid_launch_ends_with_exactly_the_nodes_asked_for() {
    let lab = Sandbox::with_pool("{count: 1}");
    let instances = || {
        fs::read_dir(lab.cluster_folder("lab").join("instances"))
            .unwrap()
            .count()
    };
    let addnode = lab.command(&["addnode", "-n", "8", "lab"]).spawn().unwrap();
    lab.until("the launch to begin", || instances() > 2);
    lab.kill("daemon fleet");
    lab.finish(addnode, b"").ok();
    assert_eq!(lab.hosts().len(), 9);
    assert_eq!(
        (instances(), lab.process_ids("daemon node").len()),
        (10, 10)
    );
}

#[test]
fn an_abandoned_cluster_stops_itself_but_only_after_its_job() {
    let lab = Sandbox::with_pool("{count: 1, slots: 2}");
    submit_waiting_job(&lab);
    // `run` writes 1800 seconds here.
    fs::write(lab.cluster_folder("lab").join("attendance"), "1").unwrap();
    std::thread::sleep(Duration::from_secs(7));
    lab.sh("qsub -sync y -b y true").ok();

    lab.write("go", "");
    lab.until("the cluster to stop", || lab.processes().is_empty());
    lab.run(&["start", "lab"]).ok();
    assert!(lab.sh("qacct -j 1").ok().contains("exit_status  0"));
    assert!(!lab.cluster_folder("lab").join("attendance").exists());
}
