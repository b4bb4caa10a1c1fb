//! `clusterctl status`.

use serde_json::Value;

use crate::harness::Sandbox;

pub fn status(user: &Sandbox) -> Value {
    serde_json::from_str(&user.run(&["status", "lab", "--json"]).ok()).unwrap()
}

pub fn node_count(user: &Sandbox) -> usize {
    status(user)["nodes"].as_array().unwrap().len()
}

#[test]
fn it_shows_nodes_the_queue_why_jobs_wait_and_what_the_autoscaler_did() {
    let user = Sandbox::with_pool("{max: 1, slots: 4, memory: 8G}");
    user.sh("qsub -t 1-3 -l h_vmem=5G -b y sleep 600").ok();
    user.until("a task to run", || {
        status(&user)["queue"]["running_tasks"] == 1
    });

    let json = status(&user);
    for (index, name) in ["master", "node001"].into_iter().enumerate() {
        let node = &json["nodes"][index];
        assert!(
            node["name"] == name && node["state"] == "ready" && node["instance_id"].is_string(),
            "{node}"
        );
    }
    assert_eq!(json["decisions"][0]["action"], "launch");
    let text = user.run(&["status", "lab"]).ok();
    let reason = json["queue"]["reasons"][0]["reason"].as_str().unwrap();
    for words in [
        "lab is running",
        "1 of 4",
        "5G of 8G",
        "1 task running and 2 waiting",
        reason,
        json["nodes"][1]["confinement"].as_str().unwrap(),
        "launch node001",
    ] {
        assert!(text.contains(words), "no {words:?} in:\n{text}");
    }
}

#[test]
fn it_says_why_a_pool_is_paused() {
    let user = Sandbox::with_template("pools: {compute: {max: 1}}\nplugins: [broken]");
    user.write(".config/clusterctl/broken/plugin.yaml", "");
    user.write(
        ".config/clusterctl/broken/add_node.sh",
        "echo no licence; false",
    );
    user.run(&["start", "lab"]).ok();
    user.sh("qsub -b y true").ok();
    user.until("the pool to pause for good", || {
        status(&user)["pools"][0]["paused"]
            .as_str()
            .is_some_and(|why| why.contains("no licence") && why.contains("addnode"))
    });
    assert!(user.run(&["status", "lab"]).ok().contains("paused: "));
}

#[test]
fn it_shows_a_cluster_that_is_half_built_stopped_or_unknown() {
    let user = Sandbox::with_template("plugins: [slow]");
    user.run(&["status", "lab"]).fails_with(&["lab not found"]);
    user.write(".config/clusterctl/slow/plugin.yaml", "");
    user.write(
        ".config/clusterctl/slow/start.sh",
        "echo >~/began; until [ -e ~/go ]; do sleep 0.1; done",
    );
    let start = user.command(&["start", "lab"]).spawn().unwrap();
    user.until("the plugin to begin", || !user.read("began").is_empty());
    assert_eq!(status(&user)["state"], "half-built");

    user.write("go", "");
    user.finish(start, b"").ok();
    user.run(&["stop", "--yes", "lab"]).ok();
    let json = status(&user);
    assert!(
        json["state"] == "stopped" && json["nodes"][0]["name"] == "master",
        "{json}"
    );
    assert!(
        user.run(&["status", "lab"])
            .ok()
            .contains("`clusterctl start lab` resumes it")
    );
}
