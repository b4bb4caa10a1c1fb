//! qrsh and qlogin, and the steps of parallel jobs.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::process::Child;
use std::sync::{Arc, Mutex};

use nix::pty::{Winsize, openpty};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::harness::Sandbox;
use crate::nodes::{BLOCK, has, record, submit, until_begun};

fn two_nodes() -> Sandbox {
    Sandbox::with_pool("{count: 2, slots: 2}")
}

fn start(lab: &Sandbox, words: &[&str]) -> Child {
    let words = [&["exec", "lab", "--"], words].concat();
    lab.command(&words).spawn().unwrap()
}

fn signal_qrsh(lab: &Sandbox, signal: Signal) {
    let mut processes = lab.processes().into_iter();
    let is_qrsh = |line: &str| line.starts_with("qrsh ") || line.contains("/qrsh ");
    let (id, _) = processes.find(|(_, line)| is_qrsh(line)).unwrap();
    kill(Pid::from_raw(id), signal).unwrap();
}

#[test]
fn a_command_has_the_streams_and_status_of_a_local_one() {
    let lab = two_nodes();
    let ran = lab.sh("echo in | qrsh 'cat; echo err >/dev/stderr; exit 100'");
    assert_eq!(
        (ran.code, &*ran.stdout, &*ran.stderr),
        (Some(100), "in\n", "err\n")
    );
    lab.sh("head -c 9000000 /dev/urandom >data; qrsh cat <data | { sleep 1; cmp - data; }")
        .ok();
    assert_eq!(lab.sh("qrsh -nostdin wc -c <data").ok(), "0\n");
    assert_eq!(lab.sh("qrsh yes | head -n 1").ok(), "y\n");
    assert_eq!(lab.sh("qrsh 'kill -TERM $$'").code, Some(143));
    assert_eq!(
        lab.sh("echo 'echo $JOB_NAME' | qrsh -S /bin/sh").ok(),
        "QRLOGIN\n"
    );
    // Its status is that of the account's own shell, which may be `nologin`.
    lab.sh("qlogin </dev/null")
        .says(&["(\"QLOGIN\")", "successfully scheduled"]);
    lab.sh("qrsh -w n -noshell nonesuch")
        .fails_with(&["nonesuch"]);
    lab.sh("qrsh -l h_rt=1 sleep 60")
        .fails_with(&["time limit"]);
    lab.until("an empty queue", || lab.sh("qstat").ok().is_empty());
}

#[test]
fn signals_reach_the_command_and_it_dies_with_qrsh() {
    let lab = two_nodes();
    let script = format!("trap 'echo caught; exit 9' TERM; {BLOCK}");
    let qrsh = start(&lab, &["qrsh", "-cwd", &script]);
    until_begun(&lab, 1);
    signal_qrsh(&lab, Signal::SIGTERM);
    let ended = lab.finish(qrsh, b"");
    assert_eq!((ended.code, &*ended.stdout), (Some(9), "caught\n"));

    let qrsh = start(&lab, &["qrsh", "-cwd", &format!("trap '' HUP; {BLOCK}")]);
    until_begun(&lab, 2);
    signal_qrsh(&lab, Signal::SIGKILL);
    lab.finish(qrsh, b"");
    lab.until("an empty queue", || lab.sh("qstat").ok().is_empty());
    assert_eq!(lab.process_ids("began"), [0; 0]);
}

#[test]
fn a_stream_loses_no_byte_when_the_master_and_the_agents_die() {
    let lab = two_nodes();
    let remote = format!("head -c 3000000; {BLOCK}; cat; exit 6");
    lab.write("remote.sh", &remote);
    let script = "head -c 6000000 /dev/urandom >sent; qrsh -cwd sh remote.sh <sent >received";
    let qrsh = start(&lab, &["sh", "-c", script]);
    until_begun(&lab, 1);
    lab.kill("daemon master");
    lab.sh("qstat").ok();
    lab.write("go", "");
    lab.kill("daemon node");
    assert_eq!(lab.finish(qrsh, b"").code, Some(6));
    lab.sh("cmp sent received").ok();
    assert_eq!(lab.read("began").lines().count(), 1);
}

#[test]
fn qrsh_waits_and_says_so_unless_told_to_run_now() {
    let lab = Sandbox::with_pool("{count: 1, slots: 1}");
    submit(&lab, "", BLOCK);
    until_begun(&lab, 1);
    lab.sh("qrsh -now y true")
        .fails_with(&["could not be scheduled"]);

    let given_up = start(&lab, &["sh", "-c", "exec qrsh -N quitter true 2>said"]);
    lab.until("the notice", || lab.read("said").contains("is waiting"));
    signal_qrsh(&lab, Signal::SIGTERM);
    lab.finish(given_up, b"");
    lab.until("the job to go", || {
        !lab.sh("qstat").ok().contains("quitter")
    });

    let patient = start(&lab, &["qrsh", "echo", "ran"]);
    lab.write("go", "");
    assert_eq!(lab.finish(patient, b"").ok(), "ran\n");
}

#[test]
fn qrsh_says_that_it_waits_for_a_launch_however_quick() {
    let lab = Sandbox::with_pool("{min: 0, max: 1, slots: 1}");
    let outcome = lab.sh("qrsh echo ran").says(&["waiting for a node"]);
    assert_eq!(outcome.ok(), "ran\n");
}

#[test]
fn a_login_gets_a_terminal_of_the_users_size() {
    let lab = two_nodes();
    let mut size = Winsize {
        ws_row: 31,
        ws_col: 97,
        ws_xpixel: 0,
        ws_ypixel: 0,
    };
    let terminal = openpty(&size, None).unwrap();
    let mut command = lab.command(&["exec", "lab", "--", "qrsh", "-S", "/bin/sh"]);
    command.stdin(terminal.slave.try_clone().unwrap());
    let qrsh = command.stdout(terminal.slave).spawn().unwrap();
    drop(command);
    let mut keyboard = File::from(terminal.master);
    let screen = Arc::new(Mutex::new(String::new()));
    let (mut output, shown) = (keyboard.try_clone().unwrap(), screen.clone());
    std::thread::spawn(move || {
        let mut bytes = [0; 1024];
        while let Ok(length @ 1..) = output.read(&mut bytes) {
            *shown.lock().unwrap() += &String::from_utf8_lossy(&bytes[..length]);
        }
    });
    let shows = |text: &str| screen.lock().unwrap().contains(text);

    keyboard.write_all(b"stty size; sleep 4004\n").unwrap();
    lab.until("the size", || shows("31 97"));
    lab.until("the sleep", || !lab.process_ids("sleep 4004").is_empty());
    size.ws_row = 42;
    // SAFETY: the request reads one `winsize`, which is what it is given.
    unsafe { libc::ioctl(keyboard.as_raw_fd(), libc::TIOCSWINSZ, &raw const size) };
    signal_qrsh(&lab, Signal::SIGWINCH);
    keyboard.write_all(b"\x03").unwrap();
    lab.until("Ctrl-C", || lab.process_ids("sleep 4004").is_empty());
    lab.until("the new size", || {
        keyboard.write_all(b"stty size\n").unwrap();
        shows("42 97")
    });
    keyboard.write_all(b"exit 8\n").unwrap();
    assert_eq!(lab.finish(qrsh, b"").code, Some(8));
}

#[test]
fn steps_run_on_the_jobs_hosts_and_outlast_a_restart_but_not_qdel() {
    let lab = two_nodes();
    lab.sh("qrsh -inherit node001 true").fails_with(&["JOB_ID"]);
    let body = r#"
        qrsh -inherit master true || echo refused
        for host in $(cut -d ' ' -f 1 "$PE_HOSTFILE"); do
          qrsh -inherit $host 'echo $TMPDIR >>folders; echo kept >$TMPDIR/note'
          qrsh -inherit -nostdin -V $host 'echo $HOSTNAME $(cat $TMPDIR/note) >>began
            (setsid sleep 4005 &); until [ -e go ]; do sleep 0.05; done; echo alive; sleep 4005' &
        done
        wait"#;
    let job = submit(&lab, "-pe orte 4", body);
    until_begun(&lab, 2);
    has(&lab.read("began"), "node001 kept\n");
    has(&lab.read("began"), "node002 kept\n");
    lab.kill("daemon master");
    lab.kill("daemon node");
    lab.write("go", "");
    lab.until("the steps' output", || {
        lab.read(&format!("out.{job}")) == "refused\nalive\nalive\n"
    });

    lab.sh(&format!("qdel {job}")).ok();
    has(&record(&lab, &job), "exit_status 137");
    lab.until("the steps to die", || {
        lab.process_ids("sleep 4005").is_empty()
    });
    let folders = lab.read("folders");
    lab.until("their folders to go", || {
        folders.lines().all(|folder| !fs::exists(folder).unwrap())
    });
    assert_eq!(lab.read("began").lines().count(), 2);
}
