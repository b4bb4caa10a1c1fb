//! A master that is killed, or spoken to in nonsense.

use std::collections::BTreeSet;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use crate::harness::{PATIENCE, Sandbox};

fn kill_master(lab: &Sandbox) {
    lab.until("a master", || !lab.process_ids("daemon master").is_empty());
    lab.kill("daemon master");
}

fn sorted_numbers(text: &str) -> Vec<u64> {
    let mut numbers: Vec<u64> = text.lines().map(|line| line.parse().unwrap()).collect();
    numbers.sort_unstable();
    numbers
}

#[test]
fn every_printed_id_runs_exactly_once_through_a_hundred_kills() {
    let lab = Sandbox::with_pool("{count: 2, slots: 4}");
    lab.write(
        "job.sh",
        "#$ -S /bin/sh -cwd -o /dev/null -j y\necho $JOB_ID >>ran\nsleep 0.0$((JOB_ID % 10))\n",
    );
    let stream = "for _ in $(seq 20000); do [ -e enough ] && exit; qsub -terse job.sh >>$0; done";
    let lists = ["printed.1", "printed.2"];
    let submitters = lists.map(|list| {
        lab.command(&["exec", "lab", "--", "sh", "-ec", stream, list])
            .spawn()
            .unwrap()
    });
    for kill in 0..100 {
        // Each master serves both submitters, so that neither runs out of patience, and then dies
        // at another point of the work.
        let lengths = lists.map(|list| (list, lab.read(list).len()));
        lab.until("more jobs", || {
            lengths
                .iter()
                .all(|(list, before)| lab.read(list).len() > *before)
        });
        std::thread::sleep(Duration::from_micros(kill * 97));
        kill_master(&lab);
    }
    lab.write("enough", "");
    for submitter in submitters {
        lab.finish(submitter, b"").ok();
    }
    lab.until("the queue to empty", || lab.sh("qstat").ok().is_empty());

    let printed = sorted_numbers(&lists.map(|list| lab.read(list)).concat());
    assert_eq!(BTreeSet::from_iter(&printed).len(), printed.len());
    assert_eq!(sorted_numbers(&lab.read("ran")), printed);
    let records = lab.sh("qacct -j").ok();
    let count = |line: &str| {
        records
            .lines()
            .filter(|each| each.trim_end() == line)
            .count()
    };
    assert_eq!(
        [count("exit_status  0"), count("failed       0")],
        [printed.len(); 2]
    );
}

#[test]
fn commands_ride_out_a_restart() {
    let lab = Sandbox::with_pool("{count: 1}");
    lab.write(
        "job.sh",
        "touch started\nuntil [ -e go ]; do sleep 0.05; done\nexit 7\n",
    );
    let spawn = |script: &str| {
        lab.command(&["exec", "lab", "--", "sh", "-c", script])
            .spawn()
            .unwrap()
    };
    let waiting = spawn("qsub -cwd -sync y job.sh");
    let listing = spawn("touch listing; until [ -e go ]; do qstat >/dev/null || exit; done");
    lab.until("both to be under way", || {
        ["started", "listing"]
            .iter()
            .all(|file| lab.home.join(file).exists())
    });
    (0..3).for_each(|_| kill_master(&lab));
    lab.write("go", "");

    let outcome = lab.finish(waiting, b"");
    assert_eq!(outcome.code, Some(7));
    outcome.says(&["Job 1 exited with exit code 7."]);
    lab.finish(listing, b"").ok();
}

/// Returns once the master has hung up.
fn is_dropped(mut stream: impl Read + Write, bytes: &[u8]) -> bool {
    // It may hang up before it has taken them all.
    let _ = stream.write_all(bytes);
    let ended = stream.read_to_end(&mut Vec::new());
    ended.is_ok() || ended.is_err_and(|error| error.kind() == std::io::ErrorKind::ConnectionReset)
}

#[test]
fn a_peer_that_talks_nonsense_is_dropped_and_the_master_carries_on() {
    let lab = Sandbox::with_pool("{count: 1}");
    let master = lab.process_ids("daemon master");
    let folder = lab.cluster_folder("lab");
    let address = fs::read_to_string(folder.join("master-address")).unwrap();
    let greeting = protocol::frame::PREAMBLE.as_slice();
    for bytes in [
        b"GET / HTTP/1.1\r\n\r\n".to_vec(),
        [b"cctl".as_slice(), &[0xff; 4]].concat(),
        [greeting, &u32::MAX.to_be_bytes()].concat(),
        [greeting, &64_u32.to_be_bytes(), &[0xff; 64]].concat(),
    ] {
        let command = protocol::socket::connect(&folder.join("run/socket")).unwrap();
        command.set_read_timeout(Some(PATIENCE)).unwrap();
        assert!(is_dropped(command, &bytes), "{bytes:?}");
        // On the nodes' port even a true greeting is nothing without the cluster's certificate.
        let node = TcpStream::connect(address.trim()).unwrap();
        node.set_read_timeout(Some(PATIENCE)).unwrap();
        assert!(is_dropped(node, &bytes), "{bytes:?}");
    }
    lab.sh("qsub -sync y -b y true").ok();
    assert_eq!(lab.process_ids("daemon master"), master);
}
