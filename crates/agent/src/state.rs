//! The agent's state folder. Nothing is written there when a task starts or ends.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use scheduler::Report;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::cgroup::Cgroup;
use crate::{machine, processes, scratch};

/// Holds a shepherd's socket. It marks the shepherd, and its tasks for when it is gone.
pub const MARKER: &str = "CLUSTERCTL_SHEPHERD";

/// What the node has made outside its state folder.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Footprint {
    /// The name of its cgroup, and of its folder in each scratch folder.
    pub label: String,
    pub cgroup: Option<Cgroup>,
    pub scratch: BTreeSet<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct State {
    folder: PathBuf,
}

impl State {
    /// The lock keeps a second agent out for as long as it is open.
    pub fn open(folder: &Path) -> anyhow::Result<(Self, File)> {
        let attempt = || {
            let mut private = DirBuilder::new();
            fs::create_dir_all(folder)?;
            let folder = folder.canonicalize()?;
            private.recursive(true).mode(0o700);
            private.create(folder.join("shepherds"))?;
            private.create(folder.join("incarnation"))?;
            let lock = File::create(folder.join("agent.lock"))?;
            lock.try_lock().context("another agent is using it")?;
            anyhow::Ok((Self { folder }, lock))
        };
        attempt().with_context(|| format!("cannot use the state folder {}", folder.display()))
    }

    /// Differs between the nodes of one machine. Nodes on their own machines agree, so that a
    /// parallel job's temporary folder has the same path on each.
    pub fn label(&self) -> String {
        // FNV-1a, which unlike the standard hasher is the same in every release.
        let bytes = self.folder.as_os_str().as_encoded_bytes().iter();
        let hash = bytes.fold(0xcbf2_9ce4_8422_2325_u64, |hash, &byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
        });
        format!("clusterctl-{:012x}", hash >> 16)
    }

    pub fn socket(&self, shepherd: u32) -> PathBuf {
        self.folder.join(format!("shepherds/{shepherd}"))
    }

    /// A shepherd's socket goes only once it holds no run, so one that is dead may have lost some.
    pub fn shepherds(&self) -> io::Result<Vec<u32>> {
        let mut numbers = Vec::new();
        for entry in fs::read_dir(self.folder.join("shepherds"))? {
            numbers.extend(entry?.file_name().to_string_lossy().parse::<u32>());
        }
        Ok(numbers)
    }

    /// Kills what is left of a dead shepherd's task.
    pub fn kill_orphans(&self, shepherd: u32) {
        kill_marked(&self.socket(shepherd));
    }

    /// See [`protocol::node::Join::incarnation`].
    pub fn incarnation(&self) -> io::Result<String> {
        let name = match self.incarnation_file()? {
            Some(name) => name,
            None => self.renew_incarnation()?,
        };
        Ok(format!("{}/{}", machine::boot_id(), name.display()))
    }

    /// It is kept as the name of a file, because a rename works on a full disk.
    pub fn renew_incarnation(&self) -> io::Result<OsString> {
        let folder = self.folder.join("incarnation");
        let name = format!(
            "{}.{}",
            machine::wall_clock().0,
            machine::uptime().as_nanos()
        );
        match self.incarnation_file()? {
            Some(old) => fs::rename(folder.join(old), folder.join(&name))?,
            None => fs::write(folder.join(&name), "")?,
        }
        Ok(name.into())
    }

    /// When the lease was last renewed, if that was since the boot.
    pub fn renewed(&self) -> Option<Duration> {
        let (boot, renewed): (String, Duration) = self.read("lease")?;
        (boot == machine::boot_id()).then_some(renewed)
    }

    pub fn save_renewed(&self, renewed: Duration) {
        if self.write("lease", &(machine::boot_id(), renewed)).is_err() {
            // An old date would end a healthy node at its next restart.
            let _ = fs::remove_file(self.folder.join("lease"));
        }
    }

    pub fn reports(&self) -> Vec<Report> {
        self.read("reports").unwrap_or_default()
    }

    /// For results that wait on an absent master, so that they also survive a reboot.
    pub fn save_reports(&self, reports: &[&Report]) -> io::Result<()> {
        self.write("reports", &reports)?.sync_all()
    }

    pub fn footprint(&self) -> Option<Footprint> {
        self.read("footprint")
    }

    pub fn save_footprint(&self, footprint: &Footprint) -> io::Result<()> {
        self.write("footprint", footprint).map(drop)
    }

    fn incarnation_file(&self) -> io::Result<Option<OsString>> {
        let entry = fs::read_dir(self.folder.join("incarnation"))?.next();
        Ok(entry.transpose()?.map(|entry| entry.file_name()))
    }

    fn read<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_slice(&fs::read(self.folder.join(name)).ok()?).ok()
    }

    fn write(&self, name: &str, value: &impl Serialize) -> io::Result<File> {
        let path = self.folder.join(name);
        let draft = path.with_extension("new");
        let mut file = File::create(&draft)?;
        file.write_all(&serde_json::to_vec(value)?)?;
        fs::rename(draft, path)?;
        Ok(file)
    }
}

/// Kills the tasks of a node whose agent has ended, and removes its cgroups and temporary files.
///
/// It is safe to repeat. Call it before the state folder is removed.
pub fn clean_up(state: &Path) {
    let Ok(folder) = state.canonicalize() else {
        return;
    };
    let state = State { folder };
    let footprint = state.footprint().unwrap_or_default();
    for shepherd in state.shepherds().unwrap_or_default() {
        crate::shepherd::dismiss(&state.socket(shepherd));
    }
    kill_marked(&state.folder.join("shepherds/"));
    if let Some(cgroup) = footprint.cgroup {
        cgroup.destroy();
    }
    for folder in footprint.scratch {
        scratch::release(&folder, &footprint.label);
    }
    let _ = fs::remove_file(state.folder.join("lease"));
}

/// Kills the processes whose [`MARKER`] is this socket, or in this folder.
fn kill_marked(place: &Path) {
    let place = place.as_os_str().as_encoded_bytes();
    let end: &[u8] = if place.ends_with(b"/") { b"" } else { b"\0" };
    let marker = [MARKER.as_bytes(), b"=", place, end].concat();
    for _ in 0..100 {
        if !processes::kill_marked(&marker) {
            return;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}
