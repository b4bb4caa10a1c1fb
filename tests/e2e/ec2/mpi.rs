//! Open MPI across hosts of their own, where `qrsh -inherit` goes through a worker's agent.

use super::rig::{PLAIN, Rig};

#[test]
#[ignore = "needs the EC2 rig"]
fn ranks_run_on_both_workers_and_outlive_a_restart_of_the_agents() {
    let rig = Rig::new(&format!(
        "{PLAIN}sudo: true\npools: {{compute: {{instance_type: c5.large, count: 2, slots: 1}}}}"
    ));
    rig.run(&["start", "lab"]).ok();
    let rank = "sleep 2; sudo systemctl restart clusterctl-node; sleep 3; hostname";
    let job = format!("qrsh -pe orte 2 \"mpirun --bind-to none sh -c '{rank}'\" >ranks");
    assert_eq!(
        rig.sh(&format!("{job}; sort ranks")).ok(),
        "node001\nnode002\n"
    );
    rig.run(&["terminate", "--yes", "lab"]).ok();
    rig.assert_nothing_is_left();
}
