//! Control groups of either version, for memory, processor time and the number of processes.
//!
//! A node has one group, and within it one for each shepherd's tasks.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use crate::processes::{number_after, number_in};

const CONTROLLERS: [&str; 3] = ["memory", "cpu", "pids"];

/// The group's folder for each controller. In version 2 they are all the same.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cgroup {
    unified: bool,
    memory: PathBuf,
    cpu: Option<PathBuf>,
    pids: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bounds {
    pub memory: Option<u64>,
    /// The share of busy processors, against the group's siblings.
    pub weight: u32,
    pub processes: u64,
}

/// A group's counters. They are read after every task, so their files stay open.
pub struct Gauges {
    memory_charged: File,
    memory_events: File,
    process_events: Option<File>,
}

impl Gauges {
    /// Cached files included.
    pub fn memory_charged(&self) -> u64 {
        read_gauge(&self.memory_charged, |text| text.trim().parse().ok())
    }

    /// This and the next count from when the group was made.
    pub fn killed_for_memory(&self) -> bool {
        read_gauge(&self.memory_events, |text| number_after(text, "oom_kill")) > 0
    }

    pub fn refused_a_process(&self) -> bool {
        let refusals = |file| read_gauge(file, |text| number_after(text, "max"));
        self.process_events.as_ref().map_or(0, refusals) > 0
    }
}

fn read_gauge(file: &File, parse: impl Fn(&str) -> Option<u64>) -> u64 {
    let mut buffer = [0; 512];
    let length = file.read_at(&mut buffer, 0).unwrap_or(0);
    parse(&String::from_utf8_lossy(&buffer[..length])).unwrap_or(0)
}

impl Cgroup {
    /// Makes the node's group, if this process may make one that controls memory.
    pub fn for_node(name: &str) -> Option<Self> {
        let own = OwnGroups::read();
        let unified = || own.unified_parents().find_map(|parent| parent.make(name));
        unified().or_else(|| own.separate()?.make(name))
    }

    pub fn description(&self) -> &'static str {
        if self.unified {
            "cgroup v2"
        } else {
            "cgroup v1"
        }
    }

    pub fn counts_processes(&self) -> bool {
        self.pids.is_some()
    }

    pub fn child(&self, name: &str) -> Self {
        Self {
            unified: self.unified,
            memory: self.memory.join(name),
            cpu: self.cpu.as_ref().map(|folder| folder.join(name)),
            pids: self.pids.as_ref().map(|folder| folder.join(name)),
        }
    }

    /// Makes the group unless it is there.
    pub fn create(&self) -> io::Result<()> {
        self.folders().into_iter().try_for_each(make_folder)
    }

    /// A process of one thread joins the group by writing `0` to each of these.
    pub fn doors(&self) -> io::Result<Vec<File>> {
        // `tasks` moves one thread, which spares the kernel a lock on every process there is.
        let name = if self.unified {
            "cgroup.procs"
        } else {
            "tasks"
        };
        let open = |folder: &Path| File::options().write(true).open(folder.join(name));
        self.folders().into_iter().map(open).collect()
    }

    pub fn bound(&self, bounds: Bounds) -> io::Result<()> {
        let [limit, unlimited, swap] = match self.unified {
            true => ["memory.max", "max", "memory.swap.max"],
            false => ["memory.limit_in_bytes", "-1", "memory.swappiness"],
        };
        let bytes = bounds.memory.map(|bytes| bytes.to_string());
        fs::write(
            self.memory.join(limit),
            bytes.as_deref().unwrap_or(unlimited),
        )?;
        if bytes.is_some() {
            // Or the group would swap and crawl at its limit. A kernel without swap has no such file.
            let _ = fs::write(self.memory.join(swap), "0");
        }
        if let Some(folder) = &self.cpu {
            let (file, weight) = match self.unified {
                true => ("cpu.weight", bounds.weight.clamp(1, 10_000)),
                false => ("cpu.shares", bounds.weight.clamp(1, 10_000) * 10),
            };
            fs::write(folder.join(file), weight.to_string())?;
        }
        match &self.pids {
            Some(folder) => fs::write(folder.join("pids.max"), bounds.processes.to_string()),
            None => Ok(()),
        }
    }

    /// Has the kernel end all of the group when it must kill for memory. Version 1 cannot, so there
    /// the result is a descriptor that becomes readable at that moment.
    pub fn arm(&self) -> io::Result<Option<OwnedFd>> {
        if self.unified {
            return fs::write(self.memory.join("memory.oom.group"), "1").map(|()| None);
        }
        // SAFETY: the call takes no pointer, and nothing else owns the descriptor that it returns.
        let alarm = unsafe {
            let flags = libc::EFD_CLOEXEC | libc::EFD_NONBLOCK;
            OwnedFd::from_raw_fd(Errno::result(libc::eventfd(0, flags))?)
        };
        let control = File::open(self.memory.join("memory.oom_control"))?;
        let request = format!("{} {}", alarm.as_raw_fd(), control.as_raw_fd());
        fs::write(self.memory.join("cgroup.event_control"), request)?;
        Ok(Some(alarm))
    }

    /// The bytes that cannot be had back by dropping cached files.
    pub fn memory_held(&self) -> u64 {
        let table = self.memory_file("memory.stat", "memory.stat");
        let keys = [if self.unified { "anon" } else { "rss" }, "shmem"];
        keys.iter().flat_map(|key| number_after(&table, key)).sum()
    }

    /// Whether its own limit, and not that of a group around it, is what it ran into.
    pub fn met_memory_limit(&self, limit: u64) -> bool {
        let text = self.memory_file("memory.events", "memory.max_usage_in_bytes");
        match self.unified {
            true => number_after(&text, "oom") > Some(0),
            false => text.trim().parse().ok() >= Some(limit - limit / 50),
        }
    }

    pub fn gauges(&self) -> io::Result<Gauges> {
        let [charged, events] = match self.unified {
            true => ["memory.current", "memory.events"],
            false => ["memory.usage_in_bytes", "memory.oom_control"],
        };
        let process_events = self.pids.as_ref().map(|folder| folder.join("pids.events"));
        Ok(Gauges {
            memory_charged: File::open(self.memory.join(charged))?,
            memory_events: File::open(self.memory.join(events))?,
            process_events: process_events.map(File::open).transpose()?,
        })
    }

    /// Kills what is in it and removes it, with the groups within.
    pub fn destroy(&self) {
        self.folders().into_iter().for_each(destroy_folder);
    }

    fn make(&self, name: &str) -> Option<Self> {
        let mut group = self.child(name);
        make_folder(&group.memory).ok()?;
        for folder in [&mut group.cpu, &mut group.pids] {
            folder.take_if(|folder| make_folder(folder).is_err());
        }
        if group.unified {
            let control = group.memory.join("cgroup.subtree_control");
            let enable = |controller: &str| fs::write(&control, format!("+{controller}")).is_ok();
            let [memory, cpu, pids] = CONTROLLERS.map(enable);
            if !memory {
                let _ = fs::remove_dir(&group.memory);
                return None;
            }
            group.cpu.take_if(|_| !cpu);
            group.pids.take_if(|_| !pids);
        }
        Some(group)
    }

    fn folders(&self) -> Vec<&Path> {
        let all = [Some(&self.memory), self.cpu.as_ref(), self.pids.as_ref()];
        let mut folders: Vec<_> = all.into_iter().flatten().map(PathBuf::as_path).collect();
        folders.dedup();
        folders
    }

    fn memory_file(&self, unified: &str, separate: &str) -> String {
        let name = if self.unified { unified } else { separate };
        fs::read_to_string(self.memory.join(name)).unwrap_or_default()
    }
}

/// The tightest cap on processes of the groups that this process is in.
pub fn inherited_process_limit() -> Option<u64> {
    let own = OwnGroups::read();
    let folders = [own.folder(Some("pids")), own.folder(None)];
    let folders = folders.iter().flatten().flat_map(|own| own.ancestors());
    let limits = folders.filter_map(|folder| number_in(folder.join("pids.max")));
    limits.min()
}

fn make_folder(folder: &Path) -> io::Result<()> {
    match fs::create_dir(folder) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

fn destroy_folder(folder: &Path) {
    for _ in 0..200 {
        match fs::remove_dir(folder) {
            Err(error) if error.kind() == ErrorKind::ResourceBusy => {}
            _ => return,
        }
        let members = fs::read_to_string(folder.join("cgroup.procs")).unwrap_or_default();
        // A process of another namespace is listed as 0, which `kill` would take for our own group.
        let members = members.lines().flat_map(str::parse).filter(|&pid| pid > 0);
        members.for_each(|pid| _ = kill(Pid::from_raw(pid), Signal::SIGKILL));
        let inner = fs::read_dir(folder).into_iter().flatten().flatten();
        let inner = inner.map(|entry| entry.path()).filter(|path| path.is_dir());
        inner.for_each(|path| destroy_folder(&path));
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Where this process is in each hierarchy.
struct OwnGroups {
    memberships: String,
    mounts: String,
}

impl OwnGroups {
    fn read() -> Self {
        let read = |file| fs::read_to_string(file).unwrap_or_default();
        Self {
            memberships: read("/proc/self/cgroup"),
            mounts: read("/proc/self/mountinfo"),
        }
    }

    /// Of a controller of version 1, or with `None` of version 2.
    fn folder(&self, controller: Option<&str>) -> Option<PathBuf> {
        let listed = |list: &str| list.split(',').any(|name| name == controller.unwrap_or(""));
        let own = self.memberships.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            listed(controllers).then_some(Path::new(path))
        })?;
        self.mounts.lines().find_map(|line| {
            let (mount, system) = line.split_once(" - ")?;
            let wanted = match system.split(' ').collect::<Vec<_>>()[..] {
                ["cgroup2", ..] => controller.is_none(),
                ["cgroup", _, options] => listed(options),
                _ => false,
            };
            let mut fields = mount.split(' ').skip(3);
            let (root, place) = (fields.next()?, fields.next().filter(|_| wanted)?);
            Some(Path::new(place).join(own.strip_prefix(root).ok()?))
        })
    }

    fn separate(&self) -> Option<Cgroup> {
        let [memory, cpu, pids] = CONTROLLERS.map(|controller| self.folder(Some(controller)));
        Some(Cgroup {
            unified: false,
            memory: memory?,
            cpu,
            pids,
        })
    }

    /// Nearest first. In version 2 a group with processes cannot hand controllers down, and a
    /// service whose own group does cannot be restarted. So tasks go beside the agent, not below.
    fn unified_parents(&self) -> impl Iterator<Item = Cgroup> {
        let own = self.folder(None).unwrap_or_default();
        let folders: Vec<_> = own.ancestors().map(Path::to_owned).collect();
        folders.into_iter().filter_map(|folder| {
            let offered = fs::read_to_string(folder.join("cgroup.subtree_control")).ok()?;
            offered.contains("memory").then(|| Cgroup {
                unified: true,
                cpu: Some(folder.clone()),
                pids: Some(folder.clone()),
                memory: folder,
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn own_folders_are_found_in_either_version_and_in_a_container() {
        let own = OwnGroups {
            memberships: "4:memory:/box/7\n2:cpu,cpuacct:/\n0::/system.slice/a.service\n".into(),
            mounts: "1 0 0:1 /box /sys/fs/cgroup/memory rw shared:2 - cgroup cgroup rw,memory\n\
                     2 0 0:2 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n\
                     3 0 0:3 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"
                .into(),
        };
        let at = |path| Some(Path::new("/sys/fs/cgroup").join(path));
        assert_eq!(own.folder(Some("memory")), at("memory/7"));
        assert_eq!(own.folder(Some("cpu")), at("cpu,cpuacct"));
        assert_eq!(own.folder(Some("pids")), None);
        assert_eq!(own.folder(None), at("unified/system.slice/a.service"));
    }
}
