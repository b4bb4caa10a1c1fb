//! `run` as it is by default on EC2, which needs the NFS of `tests/rig --vm`.

use std::time::Duration;

use super::rig::Rig;

#[test]
#[ignore = "needs the EC2 rig"]
fn what_a_worker_prints_and_writes_comes_back() {
    let mut rig = Rig::new(
        "provider: ec2\nhome: {size: 2G}\nboot_timeout: 15m\n\
         pools: {compute: {instance_type: c5.large, max: 1}}",
    );
    rig.user.patience = Duration::from_mins(30);
    rig.write("input", "sent");
    rig.write(
        "job.sh",
        "#$ -t 1-2\necho $(cat input) on $HOSTNAME | tee result.$SGE_TASK_ID\n",
    );
    let output = rig
        .run(&["run", "job.sh"])
        .says(&["node001 joined", "[0 nodes]"])
        .ok();
    assert_eq!(output, "sent on node001\n".repeat(2));
    assert_eq!(rig.read("result.1") + &rig.read("result.2"), output);
    rig.assert_nothing_is_left();
}
