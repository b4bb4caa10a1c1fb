//! Config files and plugins, as they reach a cluster.

use std::fs;

use crate::harness::Sandbox;
use crate::status::{node_count, status};

#[test]
fn the_flag_beats_the_variable_which_beats_the_usual_file() {
    let mut user = Sandbox::with_template("usual: 1");
    user.run(&["start", "lab"])
        .fails_with(&[".config/clusterctl/config.yaml:3: unknown key `usual`"]);
    let named = user.write("named.yaml", "\u{feff}default: local\r\nvariable: 1\r\n");
    user.environment
        .insert("CLUSTERCTL_CONFIG".into(), named.into());
    user.run(&["start", "lab"])
        .fails_with(&["named.yaml:2: unknown key `variable`"]);
    user.run(&["--config", "absent.yaml", "start", "lab"])
        .fails_with(&["cannot read absent.yaml"]);
    assert!(!user.cluster_folder("lab").exists());

    let example = "example.yaml";
    user.write(example, include_str!("../../config.example.yaml"));
    user.run(&["--config", example, "start", "lab"]).ok();
    assert_eq!(status(&user)["template"], "laptop");
}

#[test]
fn tasks_get_their_tmpdir_under_scratch() {
    let user = Sandbox::with_pool("{count: 1, scratch: ~/fast disk}");
    user.sh("echo 'touch \"$TMPDIR/x\" && echo \"$TMPDIR\" >seen' | qsub -sync y")
        .ok();
    assert!(
        user.read("seen")
            .starts_with(user.home.join("fast disk/").to_str().unwrap())
    );
}

#[test]
fn the_sge_plugin_puts_the_master_to_work_and_sets_slots() {
    let sge = "plugins: [sge: {master_is_exec_host: yes, slots_per_host: 3}]";
    let user = Sandbox::with_template(&format!("pools: {{compute: {{count: 1}}}}\n{sge}"));
    user.run(&["start", "lab"]).ok();
    assert_eq!(user.hosts(), ["master", "node001"]);
    let nodes = &status(&user)["nodes"];
    assert!(nodes[0]["slots"] == 3 && nodes[1]["slots"] == 3, "{nodes}");
}

#[test]
fn a_users_plugin_runs_all_four_hooks_after_its_folder_has_gone() {
    let user = Sandbox::with_template(
        "pools: {compute: {max: 1}}\nautoscale: {idle_timeout: 1s}\n\
         plugins:\n  - diary:\n      word: it's $(touch ~/injected) \"x\"",
    );
    user.write(
        ".config/clusterctl/plugins/diary/plugin.yaml",
        "settings:\n  word: {type: string}\n",
    );
    for hook in ["start", "add_node", "remove_node", "shutdown"] {
        let script = format!("echo {hook} {{{{ node }}}} \"{{{{ settings.word }}}}\" >>~/diary\n");
        user.write(
            &format!(".config/clusterctl/plugins/diary/{hook}.sh"),
            &script,
        );
    }
    user.run(&["start", "lab"]).ok();
    fs::remove_dir_all(user.home.join(".config")).unwrap();

    user.sh("echo 'echo job >>~/diary' | qsub -sync y").ok();
    user.until("the autoscaler to give the node back", || {
        node_count(&user) == 1
    });
    user.run(&["terminate", "--yes", "lab"]).ok();

    let word = "it's $(touch ~/injected) \"x\"";
    assert_eq!(
        user.read("diary"),
        format!(
            "start master {word}\nadd_node node001 {word}\njob\nremove_node node001 {word}\nshutdown master {word}\n"
        )
    );
    assert!(!user.home.join("injected").exists());
}
