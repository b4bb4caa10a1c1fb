//! The calls that workflow tools make, with the output read as each of them reads it.

use super::{WAIT, cluster, fields, records, states, wait_until_gone};
use crate::harness::Sandbox;

fn columns(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

fn between<'a>(text: &'a str, before: &str, after: &str) -> &'a str {
    let (_, rest) = text
        .split_once(before)
        .unwrap_or_else(|| panic!("no {before:?} in {text}"));
    rest.split_once(after).unwrap().0
}

fn wait_for_file(lab: &Sandbox, name: &str) {
    lab.until(name, || lab.home.join(name).exists());
}

#[test]
fn nextflow() {
    let lab = cluster();
    let header = format!(
        "#!/bin/bash\n#$ -N nf-ALIGN_(1)\n#$ -o \"{}/work dir/.command.log\"\n#$ -j y\n#$ -terse\n\
         #$ -notify\n#$ -q all.q\n#$ -l h_rt=01:00:00\n#$ -l h_rss=1024M,mem_free=1024M\n",
        lab.home.display()
    );
    let body = format!(
        "trap 'echo warned $NSLOTS; exit 140' USR2\ntrap '' USR1\ncd \"$SGE_O_WORKDIR\"\n{WAIT}"
    );
    lab.write(
        "work dir/.command.run",
        &format!("{header}#$ -l slots=2\n{body}"),
    );
    assert_eq!(
        lab.sh("cd 'work dir'; qsub -terse .command.run").ok(),
        "1\n"
    );
    wait_for_file(&lab, "work dir/started.1");
    for command in ["qstat", "qstat -q all.q"] {
        let listing = lab.sh(command).ok();
        let row = columns(listing.lines().nth(2).unwrap());
        assert!(row.len() > 5);
        assert_eq!([row[0], row[4]], ["1", "r"]);
    }
    lab.sh("qdel 1").ok();
    wait_until_gone(&lab, "1");
    assert!(lab.read("work dir/.command.log").contains("warned 2\n"));

    lab.write(
        "fusion",
        &format!(
            "{header}#$ -pe smp 2\n#$ -t 1-2\n#$ -wd \"{}\"\n{body}",
            lab.home.display()
        ),
    );
    assert_eq!(lab.sh("qsub - < fusion").ok(), "2.1-2:1\n");
    lab.until("both tasks to run", || states(&lab, "2") == ["r", "r"]);
    lab.sh("qdel 2.1 2.2").ok();
    wait_until_gone(&lab, "2");
}

#[test]
fn cromwell() {
    let lab = cluster();
    lab.write(
        "call/script",
        &format!("echo $NSLOTS $MARK; echo oops >&2\n{WAIT}"),
    );
    lab.write(
        "project",
        "name lab\noticket 0\nfshare 0\nacl NONE\nxacl NONE\n",
    );
    lab.sh("qconf -Aprj project").ok();
    let qsub = "MARK=passed qsub -terse -V -b y -N cromwell_1a2b_align -wd ~/call -o ~/call/stdout \
        -e ~/call/stderr -pe smp 1 -l mem_free=0.5g -q all.q -P lab /usr/bin/env bash ~/call/script";
    assert_eq!(lab.sh(qsub).ok(), "1\n");
    wait_for_file(&lab, "call/started.1");
    assert_eq!(
        [lab.read("call/stdout"), lab.read("call/stderr")],
        ["1 passed\n", "oops\n"]
    );
    lab.sh("qstat -j 1; qdel 1").ok();
    lab.until("the job to be gone", || {
        lab.sh("qstat -j 1").code == Some(1)
    });
}

#[test]
fn canu() {
    let lab = cluster();
    lab.sh("test -n \"$SGE_ROOT\"").ok();
    let setting = |command: &str, key: &str| {
        let text = lab.sh(command).ok();
        let mut rows = text.lines().map(columns);
        rows.find(|row| row.first() == Some(&key)).unwrap()[1].to_owned()
    };
    assert!(
        setting("qconf -sconf", "max_aj_tasks")
            .parse::<u32>()
            .unwrap()
            >= 75_000
    );
    let environments = lab.sh("qconf -spl").ok();
    let one_host =
        |name: &&str| setting(&format!("qconf -sp {name}"), "allocation_rule") == "$pe_slots";
    assert_eq!(
        environments.lines().filter(one_host).collect::<Vec<_>>(),
        ["smp"]
    );
    assert!(setting("qconf -sp smp", "slots").parse::<u32>().unwrap() >= 4);
    let complexes = lab.sh("qconf -sc").ok();
    let memory = complexes.lines().map(columns).filter(|row| {
        let passed_over = row[0].contains("swap") || row[0].contains("virtual");
        row.len() > 5 && row[2] == "MEMORY" && matches!(row[5], "YES" | "JOB") && !passed_over
    });
    assert_eq!(memory.map(|row| row[0]).collect::<Vec<_>>(), ["h_vmem"]);
    assert_eq!(lab.sh("qconf -sql").ok(), "all.q\n");
    assert_eq!(setting("qconf -sq all.q", "shell"), "/bin/bash");
    assert!(
        ["unix_behavior", "posix_compliant"]
            .contains(&&*setting("qconf -sq all.q", "shell_start_mode"))
    );
    let hosts = lab.sh("qhost").ok();
    let titles = columns(hosts.lines().next().unwrap());
    let at = |title| titles.iter().position(|&found| found == title).unwrap();
    let nodes: Vec<_> = hosts
        .lines()
        .skip(2)
        .map(columns)
        .filter(|row| row[3] != "-")
        .collect();
    assert_eq!(nodes.len(), 2);
    assert!(nodes[0][at("NCPU")].parse::<u32>().unwrap() > 0);
    assert_eq!(nodes[0][at("MEMTOT")], "24.0G");

    lab.write("meryl.sh", &format!("{WAIT}echo $SGE_TASK_ID $1\n"));
    lab.write(
        "canu.sh",
        "[ $SGE_TASK_ID = undefined ] || exit 1\n\
         . \"$SGE_ROOT/$SGE_CELL/common/settings.sh\"\n\
         qsub -pe smp 2 -l h_vmem=2g -cwd -N meryl_asm -j y -o 'meryl.$TASK_ID.out' -t 1-2 ./meryl.sh 0\n\
         qsub -pe smp 1 -l h_vmem=4g -cwd -N canu_asm -j y -o next.out -hold_jid 1,2 -S /bin/sh ./true.sh\n",
    );
    let said = lab
        .sh("qsub -pe smp 1 -l h_vmem=4g -cwd -N canu_asm -j y -o canu.out ./canu.sh")
        .ok();
    assert_eq!(between(&said, "Your job ", " "), "1");
    wait_until_gone(&lab, "1");
    assert_eq!(
        between(&lab.read("canu.out"), "Your job-array ", " "),
        "2.1-2:1"
    );
    let xml = lab.sh("qstat -xml").ok();
    assert!(
        xml.lines()
            .any(|line| line.trim() == "<JB_name>canu_asm</JB_name>")
    );
    assert_eq!(states(&lab, "3"), ["hqw"]);
    lab.write("go", "");
    wait_until_gone(&lab, "3");
    assert_eq!(lab.read("meryl.2.out"), "2 0\n");
}

#[test]
fn kaldi() {
    let lab = cluster();
    lab.write(
        "q/train.sh",
        "#!/bin/bash\necho task $SGE_TASK_ID\nexit $1\n",
    );
    let qsub = "qsub -v PATH -cwd -S /bin/bash -j y -l arch=*64* -o q/train.log \
        -l mem_free=2G,ram_free=2G -pe smp 2 -tc 1";
    let said = lab
        .sh(&format!("{qsub} -sync y -t 1:2 q/train.sh 0 2>&1"))
        .ok();
    assert_eq!(said.matches("has been submitted").count(), 1);
    assert_eq!(between(&said, "Your job-array ", "."), "1");
    assert_eq!(lab.read("q/train.log"), "task 1\ntask 2\n");
    assert_eq!(
        lab.sh(&format!("{qsub} -sync y q/train.sh 1")).code,
        Some(1)
    );

    let gone = lab.sh("qstat -j 1 2>&1");
    assert_eq!(gone.code, Some(1));
    assert!(!gone.stdout.contains("qmaster") && !gone.stdout.contains("gdi request"));
    for command in ["qstat -j 1", "qsub true.sh"] {
        lab.sh(&format!("CLUSTERCTL_SOCKET=~/away/socket {command}"))
            .fails_with(&["qmaster"]);
    }

    lab.sh(&format!("{qsub} q/train.sh 100")).ok();
    lab.until("the job to park", || states(&lab, "3") == ["Eqw"]);
    lab.sh("qstat -j 3; qdel 3").ok();
    assert_eq!(records(&lab, "3")[0]["exit_status"], "100");
}

#[test]
fn kaldi_on_gpus() {
    let lab = Sandbox::with_pool("{count: 1, slots: 2}");
    lab.sh("qconf -mattr exechost complex_values gpu=2 @compute")
        .ok();
    lab.write("train.sh", "echo $QUEUE $CUDA_VISIBLE_DEVICES");
    lab.sh("qconf -sq all.q | sed 's/^qname .*/qname g.q/' > queue; qconf -Aq queue")
        .ok();
    lab.sh(
        "qsub -v PATH -cwd -S /bin/bash -j y -l arch=*64* -o log -l gpu=2 -q g.q -sync y train.sh",
    )
    .ok();
    assert_eq!(lab.read("log"), "g.q 0,1\n");
}

#[test]
fn cell_ranger() {
    let lab = cluster();
    lab.sh("test -n \"$SGE_ROOT\"; test -n \"$SGE_CELL\"; test -n \"$SGE_CLUSTER_NAME\"")
        .ok();
    let script = format!(
        "#$ -N ID.sample.SC_RNA_COUNTER_CS.fork0.chnk0.main\n#$ -V\n#$ -pe smp 2\n#$ -cwd\n\
         #$ -l mem_free=6G\n#$ -o {0}/chnk0/_stdout\n#$ -e {0}/chnk0/_stderr\n#$ -A \"lab account\"\n\
         #$ -S \"/usr/bin/env bash\"\n\necho ${{BASH_VERSION:+bash}}\n{WAIT}",
        lab.home.display()
    );
    lab.write("script", &script);
    assert_eq!(lab.sh("qsub -terse < script 2>&1").ok(), "1\n");
    wait_for_file(&lab, "started.1");
    assert_eq!(lab.read("chnk0/_stdout"), "bash\n");
    assert_eq!(fields(&lab, "qstat -j 1")["account"], "lab account");
    let xml = lab.sh("qstat -s a -xml").ok();
    let (running, waiting) = xml.split_once("</queue_info>").unwrap();
    assert!(waiting.contains("<job_info"));
    let job = between(running, "<job_list", "</job_list>");
    assert_eq!(
        [
            between(job, "<JB_job_number>", "<"),
            between(job, "<state>", "<")
        ],
        ["1", "r"]
    );
    lab.sh("sed 's/smp/threads/' script | qsub -terse")
        .fails_with(&["\"threads\" does not exist"]);
}

#[test]
fn snakemake_defaults_that_grid_engine_turns_down() {
    let lab = cluster();
    let options = "-l h_vmem=1G -l tmem=1G -l tscratch=10G -l slots=3";
    assert_eq!(
        super::output(&lab, &format!("{options} -b y echo '$PE $NSLOTS'")),
        "smp 3\n"
    );
    lab.sh("qsub -l slots=3 -pe smp 2 true.sh")
        .fails_with(&["-l slots and -pe"]);
    lab.sh("qsub -P nosuch true.sh")
        .fails_with(&["\"nosuch\" does not exist"]);
}
