//! A master whose disk fills up.

use std::fs;

use super::SmallDisk;
use crate::harness::Sandbox;

#[test]
#[ignore = "needs root"]
fn submits_are_refused_clearly_and_nothing_is_lost() {
    let lab = Sandbox::with_pool("{count: 1}");
    lab.run(&["stop", "--yes", "lab"]).ok();
    let (store, aside) = (
        lab.cluster_folder("lab").join("master"),
        lab.home.join("aside"),
    );
    fs::rename(&store, &aside).unwrap();
    let disk = SmallDisk::mount(&store, 16);
    for file in fs::read_dir(&aside).unwrap().flatten() {
        fs::copy(file.path(), store.join(file.file_name())).unwrap();
    }
    lab.run(&["start", "lab"]).ok();
    lab.write(
        "waits.sh",
        "echo began >>tries\nuntil [ -e go ]; do sleep 0.05; done\ntouch ended\nexit 3\n",
    );
    lab.sh("qsub -cwd waits.sh; qsub -h -cwd -b y touch kept")
        .ok();
    lab.until("the job to start", || !lab.read("tries").is_empty());

    let filler = disk.fill();
    lab.write("large.sh", &"# padding\n".repeat(100_000));
    let refusal = ["cannot write", "nothing was changed", "free some space"];
    assert_eq!(
        lab.sh("qsub -terse large.sh").fails_with(&refusal).stdout,
        ""
    );
    lab.write("go", "");
    lab.until("the job to end", || lab.home.join("ended").exists());
    assert!(lab.sh("qstat").ok().contains("hqw"));

    fs::remove_file(filler).unwrap();
    lab.until("the master to take changes", || {
        lab.sh("qrls 2").code == Some(0)
    });
    lab.kill("daemon master");
    lab.until("the queue to empty", || lab.sh("qstat").ok().is_empty());
    assert!(lab.home.join("kept").exists());
    assert_eq!(lab.read("tries"), "began\n");
    assert!(lab.sh("qacct -j 1").ok().contains("exit_status  3"));
    assert_eq!(lab.sh("qsub -terse -h large.sh").ok(), "3\n");
}
