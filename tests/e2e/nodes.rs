//! How a node runs tasks: their processes, limits, hooks and mail, and what survives a crash.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::harness::Sandbox;

/// Notes that the task has begun, and waits for a file named `go`.
pub const BLOCK: &str = "echo $JOB_ID >>began; until [ -e go ]; do sleep 0.05; done";

fn one_node() -> Sandbox {
    Sandbox::with_pool("{count: 1, slots: 4, memory: 2G}")
}

/// Returns the job's id. Its output is in `out.ID`, and its errors in `err.ID`.
#[track_caller]
pub fn submit(lab: &Sandbox, options: &str, body: &str) -> String {
    lab.write("job.sh", body);
    let files = "-o 'out.$JOB_ID' -e 'err.$JOB_ID'";
    let line = format!("qsub -terse -cwd -S /bin/sh {files} {options} job.sh");
    lab.sh(&line).ok().trim().into()
}

/// Waits for the job's first record, and returns it with single spaces.
#[track_caller]
pub fn record(lab: &Sandbox, job: &str) -> String {
    let mut text = String::new();
    lab.until("the job's record", || {
        text = lab.sh(&format!("qacct -j {job}")).stdout;
        text.contains("exit_status")
    });
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[track_caller]
pub fn has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}

#[track_caller]
pub fn until_begun(lab: &Sandbox, tasks: usize) {
    lab.until("tasks to begin", || {
        lab.read("began").lines().count() == tasks
    });
}

#[track_caller]
fn until_parked(lab: &Sandbox, job: &str) -> String {
    lab.until("the error state", || {
        let listing = lab.sh("qstat").ok();
        let mut lines = listing.lines().map(str::trim);
        lines.any(|line| line.starts_with(&format!("{job} ")) && line.contains(" Eqw "))
    });
    lab.sh(&format!("qstat -j {job}")).ok()
}

fn program(lab: &Sandbox, name: &str, body: &str) -> String {
    let path = lab.write(name, &format!("#!/bin/sh\n{body}\n"));
    fs::set_permissions(&path, Permissions::from_mode(0o755)).unwrap();
    path.display().to_string()
}

#[test]
fn tasks_and_their_statuses_survive_the_death_of_the_agent_and_the_master() {
    let lab = one_node();
    let stays = submit(&lab, "", &format!("{BLOCK}; exit 7"));
    // This one ends at the very moment when nobody is there to hear it.
    let body = "echo $JOB_ID >>began; until [ -s victims ]; do sleep 0.05; done
                kill -9 $(cat victims); exit 5";
    let ends = submit(&lab, "", body);
    until_begun(&lab, 2);
    let daemons = [
        lab.process_ids("daemon node"),
        lab.process_ids("daemon master"),
    ]
    .concat();
    let daemons: Vec<_> = daemons.iter().map(i32::to_string).collect();
    lab.write("victims", &daemons.join(" "));
    has(&record(&lab, &ends), "failed 0 exit_status 5 ");

    lab.kill("daemon node");
    lab.write("go", "");
    has(&record(&lab, &stays), "failed 0 exit_status 7 ");
    assert_eq!(lab.read("began").lines().count(), 2);
}

#[test]
fn every_task_of_an_array_runs_once_while_the_agent_keeps_dying() {
    let lab = one_node();
    submit(&lab, "-t 1-1500", "echo $SGE_TASK_ID >>ran");
    for ran in [50, 300, 600, 900] {
        lab.until("more tasks", || lab.read("ran").lines().count() >= ran);
        lab.until("the agent", || lab.process_ids("daemon node").len() == 2);
        lab.kill("daemon node");
    }
    lab.until("the array to end", || lab.sh("qstat").ok().is_empty());
    let mut ran: Vec<u32> = lab.read("ran").lines().flat_map(str::parse).collect();
    ran.sort_unstable();
    assert_eq!(ran, (1..=1500).collect::<Vec<_>>());
}

#[test]
fn a_task_whose_shepherd_is_killed_is_lost_and_leaves_no_process() {
    let lab = one_node();
    let body = format!("echo $TMPDIR >folder; setsid sleep 4001 & {BLOCK}");
    let parks = submit(&lab, "", &body);
    let reruns = submit(&lab, "-r y", &format!("{BLOCK}; echo restarted $RESTARTED"));
    until_begun(&lab, 2);
    lab.kill("daemon shepherd");
    has(&until_parked(&lab, &parks), "was killed");
    assert_eq!(lab.process_ids("sleep 4001"), [0; 0]);
    assert!(!fs::exists(lab.read("folder").trim()).unwrap());
    assert!(!record(&lab, &parks).contains("exit_status 0"));

    lab.write("go", "");
    lab.until("the rerun", || {
        lab.read(&format!("out.{reruns}")) == "restarted 1\n"
    });
    has(
        &lab.read(&format!("err.{reruns}")),
        "clusterctl: restarted: ",
    );
}

#[test]
fn a_parallel_task_survives_the_master_though_a_neighbours_shepherd_was_killed() {
    let lab = Sandbox::with_pool("{count: 2, slots: 2, memory: 2G}");
    let wide = submit(&lab, "-pe orte 3", BLOCK);
    until_begun(&lab, 1);
    // The one free slot is on the parallel task's second host.
    until_parked(&lab, &submit(&lab, "", "kill -9 $PPID; sleep 60"));
    lab.kill("daemon master");
    record(&lab, &submit(&lab, "", "true"));
    lab.write("go", "");
    has(&record(&lab, &wide), "failed 0 exit_status 0 ");
}

#[test]
fn the_stack_has_no_limit_of_ours_unless_one_is_set() {
    let lab = one_node();
    let job = submit(&lab, "", r#"[ "$(ulimit -Ss)" = "$(ulimit -Hs)" ]"#);
    has(&record(&lab, &job), "failed 0 exit_status 0 ");
}

#[test]
fn daemons_and_temporary_files_go_with_their_task() {
    let lab = one_node();
    let litter = r#"(setsid sh -c 'trap "" TERM HUP; : >up; sleep 4002' &)
        until [ -e up ]; do sleep 0.05; done; rm up
        mkdir -p "$TMPDIR/a/b"; chmod 0 "$TMPDIR/a"; ln -s "$HOME" "$TMPDIR/home"; echo "$TMPDIR""#;
    for body in [litter.into(), format!("{litter}\n{BLOCK}")] {
        let job = submit(&lab, "", &body);
        if body != litter {
            until_begun(&lab, 1);
            lab.sh(&format!("qdel {job}")).ok();
        }
        record(&lab, &job);
        assert_eq!(lab.process_ids("sleep 4002"), [0; 0]);
        let temporary = lab.read(&format!("out.{job}"));
        assert!(temporary.ends_with(&format!("/{job}.1.all.q\n")));
        assert!(!fs::exists(temporary.trim()).unwrap());
    }
}

#[test]
fn memory_is_limited_as_it_is_used_and_not_as_it_is_mapped() {
    let lab = one_node();
    // `tail` keeps all of a line that never ends, and `dd` maps a buffer that it hardly touches.
    let eats = "{ head -c 300000000 /dev/zero; sleep 60; } | tail -n 1 >/dev/null; echo went on";
    let eats = submit(&lab, "-l h_vmem=100M", eats);
    has(&record(&lab, &eats), "exit_status 137");
    assert_eq!(lab.read(&format!("out.{eats}")), "");
    has(&lab.read(&format!("err.{eats}")), "memory limit of 100M");

    let maps = submit(&lab, "-l h_vmem=100M", "sleep 1 | dd bs=1G of=/dev/null");
    has(&record(&lab, &maps), "failed 0 exit_status 0 ");
}

#[test]
fn a_task_that_eats_the_nodes_memory_harms_only_itself() {
    let lab = Sandbox::with_pool("{count: 1, slots: 2, memory: 300M}");
    let holds = format!("{{ head -c 160000000 /dev/zero; {BLOCK}; }} | tail -n 1 >/dev/null");
    let holds = submit(&lab, "-l mem_free=200M", &holds);
    until_begun(&lab, 1);
    let eats = "{ head -c 500000000 /dev/zero; sleep 60; } | tail -n 1 >/dev/null";
    let eats = submit(&lab, "", eats);
    has(&record(&lab, &eats), "exit_status 137");
    has(
        &lab.read(&format!("err.{eats}")),
        "the node ran out of memory",
    );
    lab.write("go", "");
    has(&record(&lab, &holds), "failed 0 exit_status 0 ");
}

#[test]
fn limits_warn_then_kill_and_say_so() {
    let lab = one_node();
    lab.sh("qconf -mattr queue notify 00:00:01 all.q; qconf -mattr queue priority 19 all.q")
        .ok();
    let stubborn = "trap 'echo warned' USR1 XCPU; while :; do sleep 0.05; done";
    let timed = submit(&lab, "-l s_rt=3", stubborn);
    let busy = submit(&lab, "-l h_cpu=1", "while :; do :; done & wait");
    let large = submit(
        &lab,
        "-l h_fsize=1M",
        "exec head -c 2000000 /dev/zero >large",
    );
    let reads = submit(&lab, "-l h_stack=4M,h_core=0", "ulimit -s; ulimit -v; nice");
    for (job, remark) in [
        (&timed, "time limit of 00:00:03"),
        (&busy, "CPU time"),
        (&large, "file size"),
    ] {
        has(&record(&lab, job), "failed 37 ");
        has(&lab.read(&format!("err.{job}")), remark);
    }
    assert_eq!(lab.read(&format!("out.{timed}")), "warned\n");
    record(&lab, &reads);
    assert_eq!(lab.read(&format!("out.{reads}")), "4096\nunlimited\n19\n");
}

#[test]
fn suspension_stops_every_process_and_outlasts_the_agent() {
    let lab = one_node();
    let job = submit(&lab, "", &format!("setsid sleep 4003 & {BLOCK}"));
    lab.until("the child", || lab.process_ids("sleep 4003").len() == 1);
    let child = lab.process_ids("sleep 4003")[0];
    let is_stopped = || {
        fs::read_to_string(format!("/proc/{child}/stat"))
            .unwrap()
            .contains(") T ")
    };
    lab.sh(&format!("qmod -sj {job}")).ok();
    lab.until("the child to stop", is_stopped);
    lab.kill("daemon node");
    lab.sh(&format!("qmod -usj {job}")).ok();
    lab.until("the child to go on", || !is_stopped());
    lab.write("go", "");
    has(&record(&lab, &job), "exit_status 0");
}

#[test]
fn a_path_that_hangs_holds_up_neither_other_jobs_nor_qdel() {
    let lab = one_node();
    // Opening a pipe with no writer blocks, as a file on a dead server does.
    let stuck = submit(&lab, "-h -w n -i pipe", "true");
    lab.sh(&format!("mkfifo pipe; qrls {stuck}")).ok();
    has(&record(&lab, &submit(&lab, "", "true")), "exit_status 0");
    lab.sh(&format!("qdel {stuck}")).ok();
    has(&record(&lab, &stuck), "exit_status 137");
    has(&record(&lab, &submit(&lab, "", "true")), "exit_status 0");
}

#[test]
fn hooks_run_in_order_and_their_statuses_count() {
    let lab = one_node();
    let body = r#"echo "$* $SGE_JOBEXIT_STAT" >>"trace.$JOB_ID"
        [ "$1" != prolog ] || exit "${PROLOG_STATUS:-0}""#;
    let hook = program(&lab, "hook", body);
    lab.sh(&format!(
        "qconf -mattr queue prolog '{hook} prolog $job_id $queue $host' all.q
         qconf -mattr queue epilog '{hook} epilog' all.q
         qconf -mattr pe start_proc_args '{hook} start $pe_slots' smp
         qconf -mattr pe stop_proc_args '{hook} stop' smp"
    ))
    .ok();
    let job = submit(&lab, "-pe smp 2", "echo job >>trace.$JOB_ID; exit 3");
    has(&record(&lab, &job), "exit_status 3");
    assert_eq!(
        lab.read(&format!("trace.{job}")),
        format!("prolog {job} all.q node001 \nstart 2 \njob\nstop 3\nepilog 3\n")
    );

    let deleted = submit(&lab, "", BLOCK);
    until_begun(&lab, 1);
    lab.sh(&format!("qdel {deleted}")).ok();
    record(&lab, &deleted);
    has(&lab.read(&format!("trace.{deleted}")), "epilog 137");

    let refused = submit(&lab, "-v PROLOG_STATUS=2", "echo ran");
    has(&until_parked(&lab, &refused), "the prolog failed");
    assert_eq!(lab.read(&format!("out.{refused}")), "");
    has(&record(&lab, &submit(&lab, "", "true")), "exit_status 0");
}

#[test]
fn mail_goes_through_the_sites_mailer() {
    let lab = one_node();
    let letters = lab.home.join("letters").display().to_string();
    let mailer = program(
        &lab,
        "mailer",
        &format!("echo \"$1|$2|$3|$(cat)\" >>{letters}"),
    );
    let edit = format!("sed -i 's|^mailer .*|mailer {mailer}|' \"$1\"");
    let editor = program(&lab, "editor", &edit);
    lab.sh(&format!("EDITOR={editor} qconf -mconf")).ok();
    submit(&lab, "-m a -M quiet@example.org", "true");
    let job = submit(&lab, "-m be -M ann@example.org", "exit 4");
    let late = submit(&lab, "-m a -M bo@example.org -l h_rt=1", "sleep 60");
    lab.until("three letters", || {
        lab.read("letters").matches("-s|").count() >= 3
    });
    let letters = lab.read("letters");
    has(
        &letters,
        &format!("-s|Job {job} (job.sh) Started|ann@example.org|"),
    );
    has(
        &letters,
        &format!("-s|Job {job} (job.sh) Complete|ann@example.org|"),
    );
    has(&letters, "Exit Status      = 4");
    has(
        &letters,
        &format!("-s|Job {late} (job.sh) Aborted|bo@example.org|"),
    );
    assert!(!letters.contains("quiet"));
}

#[test]
fn bash_scripts_get_the_profile_but_keep_their_own_variables() {
    let lab = one_node();
    let profile = "module() { echo \"module $*\"; }; echo $UNSET >/dev/null; cd /
                   export CHOSEN=profile PATH=/profile:/usr/bin:/bin";
    lab.write(".bash_profile", profile);
    let script = "#!/bin/bash -eu
                  module load bwa; echo $CHOSEN $PWD; qstat >/dev/null; echo $PATH | grep -c /profile";
    lab.write("job.sh", script);
    for (options, in_path) in [("-v CHOSEN", 1), ("-V", 0)] {
        lab.sh(&format!(
            "CHOSEN=job qsub -cwd -sync y {options} -o logs/$$/ job.sh || true"
        ))
        .ok();
        let output = lab.sh("cat logs/*/*; rm -r logs").ok();
        has(
            &output,
            &format!("module load bwa\njob {}\n{in_path}\n", lab.home.display()),
        );
        lab.write(
            "login.sh",
            "#!/bin/bash -l\nmodule list && qstat -j $JOB_ID",
        );
        lab.sh(&format!("CHOSEN=job qsub -sync y {options} login.sh"))
            .ok();
    }
}

#[test]
fn a_scratch_fault_is_shown_and_clears_by_itself() {
    let lab = Sandbox::new();
    let scratch = lab.home.join("scratch");
    let pool = format!("{{count: 1, slots: 1, scratch: {}}}", scratch.display());
    lab.set_template(&format!("provider: local\npools:\n  compute: {pool}"));
    lab.run(&["start", "lab"]).ok();
    record(&lab, &submit(&lab, "", "true"));
    lab.sh("mv scratch away; : >scratch").ok();
    let job = submit(&lab, "", "echo ran $RESTARTED");
    lab.until("the fault", || {
        lab.sh("qstat -f -explain E")
            .ok()
            .contains("scratch folder")
    });
    assert_eq!(lab.read(&format!("out.{job}")), "");
    fs::remove_file(scratch).unwrap();
    lab.until("the job", || lab.read(&format!("out.{job}")) == "ran 0\n");
}

#[test]
fn a_node_that_dies_is_replaced_and_its_tasks_are_rerun_or_parked() {
    let lab = one_node();
    let body = format!("{BLOCK}; echo restarted $RESTARTED");
    let [parks, reruns, deleted] = ["", "-r y", ""].map(|options| submit(&lab, options, &body));
    until_begun(&lab, 3);
    let instance = |id: &i32| {
        let variables = fs::read(format!("/proc/{id}/environ")).unwrap_or_default();
        let mut variables = variables.split(|&byte| byte == 0);
        variables
            .find(|entry| entry.starts_with(b"CLUSTERCTL_INSTANCE="))
            .map(<[u8]>::to_vec)
    };
    let node = lab.process_ids("/spool").iter().find_map(instance);
    let members = || {
        let all = lab.process_ids("").into_iter();
        all.filter(|id| instance(id) == node)
            .map(Pid::from_raw)
            .collect::<Vec<_>>()
    };
    // Frozen first, so that no part of the node can report on the death of another.
    members()
        .into_iter()
        .for_each(|id| _ = kill(id, Signal::SIGSTOP));
    lab.sh(&format!("qdel {deleted}")).ok();
    lab.until("the node to die", || {
        let left = members();
        left.iter().for_each(|&id| _ = kill(id, Signal::SIGKILL));
        left.is_empty()
    });

    has(&until_parked(&lab, &parks), "node001");
    assert!(!record(&lab, &parks).contains("exit_status 0"));
    assert!(!record(&lab, &deleted).contains("exit_status 0"));
    lab.write("go", "");
    lab.until("the rerun", || {
        lab.read(&format!("out.{reruns}")) == "restarted 1\n"
    });
    lab.until("only the parked job to be left", || {
        lab.sh("qstat").ok().lines().count() == 3
    });
    assert_eq!(lab.hosts().len(), 1);
}
