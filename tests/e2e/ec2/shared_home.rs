//! The default `/home`, which needs the real disks and NFS of `tests/rig --vm`.

use std::time::Duration;

use super::rig::Rig;

#[test]
#[ignore = "needs the EC2 rig"]
fn home_is_its_own_volume_shared_with_workers_before_and_after_a_stop() {
    let mut rig = Rig::new(
        "provider: ec2\nhome: {size: 2G}\nboot_timeout: 15m\n\
         pools: {compute: {instance_type: c5.large, count: 1}}",
    );
    rig.user.patience = Duration::from_secs(30 * 60);
    let job =
        "echo 'cat note; findmnt -no FSTYPE /home' | qsub -sync y -o seen >&2; cat seen; rm seen";
    rig.run(&["start", "lab"]).ok();
    rig.sh("echo from-master > note").ok();
    assert!(
        rig.sh("findmnt -no SOURCE /home")
            .ok()
            .starts_with("/dev/nvme")
    );
    assert_eq!(rig.sh(job).ok(), "from-master\nnfs4\n");

    rig.run(&["stop", "--yes", "lab"]).ok();
    rig.run(&["start", "lab"]).ok();
    assert_eq!(rig.sh(job).ok(), "from-master\nnfs4\n");

    rig.run(&["terminate", "--yes", "lab"])
        .says(&["/home, which holds"])
        .ok();
    rig.assert_nothing_is_left();
}
