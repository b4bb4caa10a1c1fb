//! The node's folder for temporary files, in a place that other users and nodes may share.

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::sys::statvfs::statvfs;
use nix::unistd::Uid;
use serde::{Deserialize, Serialize};

/// How many names to try, in case another user has taken the first.
const NAMES: u32 = 16;

/// A scratch folder that tasks cannot use.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fault {
    pub scratch: PathBuf,
    pub description: String,
}

impl Fault {
    pub fn new(scratch: &Path, cause: &io::Error) -> Self {
        let path = scratch.display();
        Self {
            scratch: scratch.into(),
            description: if is_full(cause) {
                format!("the scratch folder {path} is full")
            } else {
                format!("the scratch folder {path} cannot be used: {cause}")
            },
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Space {
    pub free: u64,
    pub total: u64,
    pub out_of_files: bool,
}

impl Space {
    pub fn of(folder: &Path) -> io::Result<Self> {
        let system = statvfs(folder)?;
        Ok(Self {
            free: system.blocks_available() * system.fragment_size(),
            total: system.blocks() * system.fragment_size(),
            out_of_files: system.files() > 0 && system.files_available() < 16,
        })
    }

    /// Short of a tenth, or of 64 MiB if that is less.
    pub fn is_short(self) -> bool {
        self.out_of_files || self.free < (self.total / 10).min(64 << 20)
    }
}

pub fn is_full(error: &io::Error) -> bool {
    use ErrorKind::{QuotaExceeded, StorageFull};
    matches!(error.kind(), StorageFull | QuotaExceeded)
}

/// The node's folder in `scratch`, made if need be. Fails if there is too little room.
///
/// It is checked at each use, as a cleaner may have removed it and anyone may then take its name.
pub fn claim(scratch: &Path, label: &str) -> io::Result<PathBuf> {
    for folder in names(scratch, label) {
        if !is_ours(&folder) {
            fs::create_dir_all(scratch)?;
            make_passable(&folder)?;
            if !is_ours(&folder) {
                continue;
            }
        }
        if Space::of(&folder)?.is_short() {
            return Err(ErrorKind::StorageFull.into());
        }
        return Ok(folder);
    }
    Err(io::Error::other("other users hold the node's names in it"))
}

/// Makes a folder, unless it is there, that other users can pass through but not list.
pub fn make_passable(folder: &Path) -> io::Result<()> {
    match DirBuilder::new().mode(0o700).create(folder) {
        Ok(()) => fs::set_permissions(folder, Permissions::from_mode(0o711)),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        Err(error) => Err(error),
    }
}

/// Does what a task would.
pub fn probe(scratch: &Path, label: &str) -> Option<Fault> {
    let attempt = claim(scratch, label).and_then(|folder| {
        let file = folder.join("probe");
        let written = fs::write(&file, [0; 4096]);
        written.and(fs::remove_file(file))
    });
    attempt.err().map(|error| Fault::new(scratch, &error))
}

/// Removes the node's folder with all that is in it.
pub fn release(scratch: &Path, label: &str) {
    for folder in names(scratch, label).filter(|folder| is_ours(folder)) {
        remove(&folder);
    }
}

/// Removes what is in the node's folder under a name that starts with `prefix`.
pub fn remove_by_prefix(scratch: &Path, label: &str, prefix: &str) {
    let folders = names(scratch, label).filter(|folder| is_ours(folder));
    for entry in folders.flat_map(fs::read_dir).flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(prefix) {
            remove(&entry.path());
        }
    }
}

/// Follows no link. What cannot be removed stays, and shows as a fault if it fills the disk.
pub fn remove(folder: &Path) {
    let removed = fs::remove_dir(folder).or_else(|_| fs::remove_dir_all(folder));
    // Root needs no permission, and must not change any in a tree that a user can rearrange.
    if removed.is_err() && !Uid::current().is_root() {
        make_writable(folder);
        let _ = fs::remove_dir_all(folder);
    }
}

fn make_writable(folder: &Path) {
    if is_ours(folder) {
        let _ = fs::set_permissions(folder, Permissions::from_mode(0o700));
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            make_writable(&entry.path());
        }
    }
}

fn names(scratch: &Path, label: &str) -> impl Iterator<Item = PathBuf> {
    (0..NAMES).map(move |attempt| match attempt {
        0 => scratch.join(label),
        _ => scratch.join(format!("{label}-{attempt}")),
    })
}

fn is_ours(folder: &Path) -> bool {
    let found = fs::symlink_metadata(folder);
    found.is_ok_and(|found| found.is_dir() && found.uid() == Uid::current().as_raw())
}
