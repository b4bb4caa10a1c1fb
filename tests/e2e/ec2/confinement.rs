//! cgroup v2 under systemd, which needs the real kernel of `tests/rig --vm`.

use std::time::Duration;

use super::rig::{PLAIN, Rig};
use crate::nodes::has;

#[test]
#[ignore = "needs the EC2 rig"]
fn tasks_are_confined_by_cgroup_v2_and_outlive_their_agent() {
    // The master is the only node, which spares a second slow boot.
    let mut rig = Rig::new(&format!(
        "{PLAIN}boot_timeout: 15m\nsudo: true\nplugins:\n  - sge: {{master_is_exec_host: true, slots_per_host: 2}}"
    ));
    rig.user.patience = Duration::from_mins(30);
    rig.run(&["start", "lab"]).ok();
    has(&rig.run(&["status", "lab"]).ok(), "cgroup v2");

    let bounds = "cd /sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup); cat memory.max cpu.weight";
    let bounds = format!("qrsh -pe smp 2 -l h_vmem=50M '{bounds}'");
    assert_eq!(rig.sh(&bounds).ok(), format!("{}\n2\n", 100 << 20));

    let eats = "head -c 2000000000 /dev/zero | tail -n 1 >/dev/null; echo went on";
    for (limit, remark) in [("-l h_vmem=50M", "memory limit"), ("", "ran out of memory")] {
        let ended = rig.sh(&format!("qrsh {limit} '{eats}'")).says(&[remark]);
        assert_eq!((ended.code, &*ended.stdout), (Some(137), ""));
    }

    let restart = "sudo systemctl restart clusterctl-node && echo restarted; exit 7";
    let ended = rig.sh(&format!("qrsh '{restart}'"));
    assert_eq!((ended.code, &*ended.stdout), (Some(7), "restarted\n"));
    has(&rig.sh("qrsh cat /proc/self/cgroup").ok(), "/clusterctl-");

    rig.run(&["terminate", "--yes", "lab"]).ok();
    rig.assert_nothing_is_left();
}
