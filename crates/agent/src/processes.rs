//! Finds, measures and signals processes through `/proc`.

use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, SysconfVar, sysconf};

static KERNEL_LISTS_CHILDREN: LazyLock<bool> =
    LazyLock::new(|| Path::new("/proc/thread-self/children").exists());

/// What a set of processes uses now.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sample {
    pub memory: u64,
    /// Both include the children that they have waited for.
    pub user_micros: u64,
    pub system_micros: u64,
    pub threads: u64,
}

/// Visits each descendant of this process before it looks for that one's children.
pub fn walk_descendants(mut visit: impl FnMut(Pid)) {
    let families = (!*KERNEL_LISTS_CHILDREN).then(|| {
        let parent = |pid| Some((pid, Pid::from_raw(status(pid)?[PARENT] as i32)));
        all().filter_map(parent).collect::<Vec<_>>()
    });
    let mut seen = HashSet::new();
    let mut parents = vec![Pid::this()];
    while let Some(parent) = parents.pop() {
        let children = match &families {
            None => children(parent),
            Some(families) => {
                let family = families.iter().filter(|family| family.1 == parent);
                family.map(|family| family.0).collect()
            }
        };
        for child in children.into_iter().filter(|&child| seen.insert(child)) {
            visit(child);
            parents.push(child);
        }
    }
}

pub fn descendants() -> Vec<Pid> {
    let mut found = Vec::new();
    walk_descendants(|pid| found.push(pid));
    found
}

/// Stops them all first, so that none forks meanwhile or acts on the death of another.
pub fn kill_descendants() {
    let mut stopped = Vec::new();
    walk_descendants(|pid| stopped.extend(kill(pid, Signal::SIGSTOP).map(|()| pid)));
    for pid in stopped {
        let _ = kill(pid, Signal::SIGKILL);
    }
}

pub fn signal_descendants(signal: Signal) {
    walk_descendants(|pid| _ = kill(pid, signal));
}

/// Kills every other process with a variable that starts with `marker`, and says if there was any.
pub fn kill_marked(marker: &[u8]) -> bool {
    let is_marked = |pid: &Pid| {
        let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        let mut entries = environment.split_inclusive(|&byte| byte == 0);
        *pid != Pid::this() && entries.any(|entry| entry.starts_with(marker))
    };
    let marked = all().filter(is_marked);
    marked.flat_map(|pid| kill(pid, Signal::SIGKILL)).count() > 0
}

/// Counts a shared page once for each process, and pages that only mirror files too.
pub fn sample(processes: &[Pid]) -> Sample {
    let setting = |name, usual| sysconf(name).ok().flatten().unwrap_or(usual) as u64;
    let tick = 1_000_000 / setting(SysconfVar::CLK_TCK, 100);
    let page = setting(SysconfVar::PAGE_SIZE, 4096);
    let mut sample = Sample::default();
    for fields in processes.iter().filter_map(|&pid| status(pid)) {
        sample.user_micros += (fields[USER] + fields[CHILDREN_USER]) * tick;
        sample.system_micros += (fields[SYSTEM] + fields[CHILDREN_SYSTEM]) * tick;
        sample.threads += fields[THREADS];
        sample.memory += fields[RESIDENT] * page;
    }
    sample
}

/// Counts a shared page once, and none that only mirrors a file. It costs more than a sample.
pub fn exact_memory(processes: &[Pid]) -> u64 {
    let of = |pid: &Pid| {
        let text = fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).unwrap_or_default();
        let parts = ["Pss_Anon:", "Pss_Shmem:", "SwapPss:"];
        let parts = parts.into_iter().filter_map(|key| number_after(&text, key));
        parts.sum::<u64>() << 10
    };
    processes.iter().map(of).sum()
}

/// Reads one of the `KEY NUMBER` lines that the kernel's tables are made of.
pub fn number_after(table: &str, key: &str) -> Option<u64> {
    table.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        (words.next()? == key).then(|| words.next()?.parse().ok())?
    })
}

/// Reads a file of the kernel's that holds one number.
pub fn number_in(file: impl AsRef<Path>) -> Option<u64> {
    fs::read_to_string(file).ok()?.trim().parse().ok()
}

fn all() -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| Some(Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)))
}

fn children(parent: Pid) -> Vec<Pid> {
    let threads = fs::read_dir(format!("/proc/{parent}/task"));
    let mut found = Vec::new();
    for thread in threads.into_iter().flatten().flatten() {
        let list = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
        let numbers = list.split_whitespace().flat_map(str::parse);
        found.extend(numbers.map(Pid::from_raw));
    }
    found
}

// Places in `/proc/PID/stat`, counted from the field after the name.
const PARENT: usize = 1;
const USER: usize = 11;
const SYSTEM: usize = 12;
const CHILDREN_USER: usize = 13;
const CHILDREN_SYSTEM: usize = 14;
const THREADS: usize = 17;
const RESIDENT: usize = 21;

fn status(pid: Pid) -> Option<[u64; RESIDENT + 1]> {
    let line = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The name may hold any byte, brackets included.
    let rest = line.rsplit(|&byte| byte == b')').next()?;
    let mut fields = str::from_utf8(rest).ok()?.split_whitespace();
    Some(std::array::from_fn(|_| {
        let number = fields.next().and_then(|field| field.parse().ok());
        number.unwrap_or(0)
    }))
}
