//! `clusterctl why`.

use serde_json::{Value, json};

use crate::harness::Sandbox;

fn why(user: &Sandbox, job: &str) -> String {
    user.run(&["why", "lab", job]).ok()
}

#[test]
fn an_array_is_summed_up_in_the_words_of_qstat_and_each_task_can_be_asked_about() {
    let user = Sandbox::with_pool("{count: 1, slots: 1}");
    user.write(
        "job.sh",
        "case $SGE_TASK_ID in 1|2) ;; 3) exit 4 ;; 4) exit 100 ;; *) sleep 600 ;; esac\n",
    );
    user.sh("qsub -t 1-9 job.sh").ok();
    user.until("task 5 to run", || {
        why(&user, "1.5") == "Job 1.5 (job.sh): Is running on node001.\n"
    });

    let report: Value =
        serde_json::from_str(&user.run(&["why", "lab", "1", "--json"]).ok()).unwrap();
    let groups = report["groups"].as_array().unwrap().iter();
    assert_eq!(
        groups
            .map(|group| json!([group["state"], group["tasks"], group["first_task"]]))
            .collect::<Value>(),
        json!([
            ["parked", 1, 4],
            ["waiting", 4, 6],
            ["running", 1, 5],
            ["failed", 1, 3],
            ["succeeded", 2, 1]
        ])
    );
    let waiting = report["groups"][1]["reason"].as_str().unwrap();
    assert!(user.sh("qstat -j 1").ok().contains(waiting), "{waiting}");
    assert_eq!(why(&user, "1.9"), format!("Job 1.9 (job.sh): {waiting}\n"));
    assert!(why(&user, "1").contains("Task 3: It exited with status 4."));
    assert!(
        why(&user, "1.4").contains("qmod -cj"),
        "{}",
        why(&user, "1.4")
    );

    user.sh("qdel 1").ok();
    user.until("the job to go", || {
        why(&user, "1.4").contains("Was deleted. Its last try")
    });
    assert!(why(&user, "1.5").contains("Was deleted while it ran"));
    user.run(&["why", "lab", "1.10"])
        .fails_with(&["has no job 1.10"]);
}

#[test]
fn a_job_that_passed_a_limit_is_told_which() {
    let user = Sandbox::with_pool("{count: 1}");
    user.sh("qsub -sync y -l h_rt=1 -b y sleep 600 || true")
        .ok();
    assert_eq!(
        why(&user, "1"),
        "Job 1 (sleep): It ended: killed for passing its run time limit (h_rt). Raise that limit with -l.\n"
    );
    user.run(&["why", "lab", "2"]).fails_with(&["has no job 2"]);
    user.run(&["why", "lab", "sleep"])
        .fails_with(&["expected a job id"]);
}
