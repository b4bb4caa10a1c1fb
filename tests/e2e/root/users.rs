//! Two ordinary users on one cluster. `nobody` and `daemon` are accounts that every system has.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use super::require_root;
use crate::harness::{Outcome, Sandbox};
use crate::nodes::{BLOCK, has, record, until_begun};

fn shared_cluster() -> Sandbox {
    require_root();
    let lab = Sandbox::with_pool("{count: 1, slots: 4}");
    fs::set_permissions(lab.home.parent().unwrap(), Permissions::from_mode(0o755)).unwrap();
    fs::set_permissions(&lab.home, Permissions::from_mode(0o1777)).unwrap();
    lab
}

fn as_user(lab: &Sandbox, user: &str, script: &str) -> Outcome {
    let group = lab.sh(&format!("id -g {user}")).ok();
    let ids = ["--reuid", user, "--regid", group.trim(), "--init-groups"];
    let words = [
        &["exec", "lab", "--", "setpriv"],
        &ids[..],
        &["sh", "-ec", script],
    ];
    lab.run(&words.concat())
}

#[test]
#[ignore = "needs root"]
fn a_job_has_its_submitters_rights_and_no_more() {
    let lab = shared_cluster();
    let who = "id; stat -c %U $TMPDIR $0 $SGE_STDOUT_PATH new";
    lab.write("who.sh", who);
    as_user(
        &lab,
        "daemon",
        "qsub -sync y -cwd -S /bin/sh -j y -o 'new/$JOB_ID' who.sh",
    )
    .ok();
    let id = lab.sh("id daemon").ok();
    assert_eq!(lab.read("new/1"), id.clone() + &"daemon\n".repeat(4));
    let interactive =
        "qrsh -cwd -S /bin/sh 'id >/dev/stdout'; qrsh -cwd -pty y 'stat -c %U $(tty)'";
    assert_eq!(as_user(&lab, "daemon", interactive).ok(), id + "daemon\r\n");

    lab.sh("echo private >private; chmod 660 private; mkdir -m 770 closed")
        .ok();
    for (path, problem) in [
        ("-o private", "output file"),
        ("-o closed/new/log", "output file"),
        ("-i private", "input file"),
        ("-wd $PWD/closed", "chdir"),
    ] {
        let submit = format!("qsub -terse -w n -cwd {path} -b y -shell n cat");
        let job = as_user(&lab, "nobody", &submit).ok();
        record(&lab, job.trim());
        let details = lab.sh(&format!("qstat -j {job}")).ok();
        has(&details, problem);
        has(&details, "Permission denied");
    }
    assert_eq!(lab.sh("cat private; ls closed").ok(), "private\n");
}

#[test]
#[ignore = "needs root"]
fn nobody_can_read_or_change_anothers_job() {
    let lab = shared_cluster();
    let script = format!(
        "# hush-script\necho hush-file >$TMPDIR/file; echo $0 $TMPDIR/file >paths; {BLOCK}"
    );
    let submit = format!("echo '{script}' | KEY=hush-key qsub -cwd -pe smp 1 -S /bin/sh -v KEY");
    as_user(&lab, "daemon", &format!("{submit}; {submit} -h")).ok();
    until_begun(&lab, 1);
    has(&as_user(&lab, "daemon", "qstat -j 1").ok(), "hush-key");

    for attempt in [
        "qdel 1",
        "qdel 2",
        "qdel -f 1",
        "qdel -u daemon",
        "qalter -N mine 2",
        "qrls 2",
        "qhold 1",
        "qmod -sj 1",
        "qmod -f -rj 1",
        "qresub 2",
        "JOB_ID=1 qrsh -inherit node001 true",
        "qconf -am nobody",
        "cat $(cat paths)",
    ] {
        let outcome = as_user(&lab, "nobody", attempt);
        assert_ne!(outcome.code, Some(0), "{attempt}: {outcome:#?}");
        assert!(!outcome.stdout.contains("hush"), "{attempt}");
    }
    let look = r#"qstat -j 1,2; qstat -j 1,2 -xml; qstat -j 1,2 --json; qstat -u '*' -r
                  grep -rsaohE 'hush-(key|script)$|=hush-key' "$CLUSTERCTL_HOME" || true"#;
    let seen = as_user(&lab, "nobody", look).ok();
    assert!(seen.contains("daemon") && !seen.contains("hush"), "{seen}");

    let listing = lab.sh("qstat -u '*'").ok();
    let states = listing
        .lines()
        .skip(2)
        .flat_map(|line| line.split_whitespace().nth(4));
    assert_eq!(states.collect::<Vec<_>>(), ["r", "hqw"]);
    lab.write("go", "");
    has(&record(&lab, "1"), "failed 0 exit_status 0 ");
}

#[test]
#[ignore = "needs root"]
fn a_prolog_of_roots_gets_none_of_the_owners_variables() {
    let lab = shared_cluster();
    lab.write(
        "prolog",
        "#!/bin/sh\necho $(id -un) $USER ${CHOSEN:-unset}\n",
    );
    lab.sh("chmod +x prolog; qconf -mattr queue prolog root@$PWD/prolog all.q")
        .ok();
    let submit = "qsub -sync y -cwd -o log -v CHOSEN=1 -b y -shell n id -un";
    as_user(&lab, "daemon", submit).ok();
    assert_eq!(lab.read("log"), "root daemon unset\ndaemon\n");
}
