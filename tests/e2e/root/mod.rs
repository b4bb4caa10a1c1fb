//! What takes root to set up. `tests/root` runs these, and they fail where they cannot run.

mod full_disk;
mod full_scratch;
mod greedy_jobs;
mod users;

use std::path::{Path, PathBuf};
use std::process::Command;

#[track_caller]
pub fn require_root() {
    let is_root = nix::unistd::geteuid().is_root();
    assert!(is_root, "this test needs root: run it with tests/root");
}

/// A file system in memory, to fill in place of the machine's disk.
pub struct SmallDisk(pub PathBuf);

impl SmallDisk {
    #[track_caller]
    pub fn mount(folder: &Path, mebibytes: u32) -> Self {
        require_root();
        std::fs::create_dir_all(folder).unwrap();
        let mut mount = Command::new("mount");
        mount.args(["-t", "tmpfs", "-o", &format!("size={mebibytes}m"), "small"]);
        assert!(mount.arg(folder).status().unwrap().success());
        Self(folder.into())
    }

    /// Writes until there is no room, and returns the file that did it.
    pub fn fill(&self) -> PathBuf {
        let path = self.0.join("filler");
        let mut file = std::fs::File::create(&path).unwrap();
        let mut plenty = std::io::Read::take(std::io::repeat(0), 256 << 20);
        std::io::copy(&mut plenty, &mut file).unwrap_err();
        path
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
    }
}
