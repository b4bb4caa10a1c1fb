//! Reads a transfer into a destination, and never writes outside it.
//!
//! The other side is not trusted. Names cannot climb, and no link below the destination is
//! followed. A file takes its place only once it is whole.

use std::collections::HashSet;
use std::fs::{self, Permissions};
use std::io::{self, BufRead, BufReader, BufWriter, Read};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, bail, ensure};
use tar::{Archive, Entry, EntryType};
use tempfile::TempPath;

use super::pack::Preface;
use super::snapshot::{Fingerprint, Snapshot};

/// The sender stopped early. Its own message, if it left one, says why.
#[derive(Debug, thiserror::Error)]
#[error("the transfer was cut short")]
pub struct CutShort;

/// What to do when a file is already there.
pub enum Existing {
    Replace,
    /// Replace only what is as it was `sent`. Otherwise add `suffix` to the incoming name.
    KeepEdits {
        sent: Snapshot,
        suffix: String,
    },
}

pub struct Received {
    pub preface: Preface,
    /// Incoming files that were saved beside a local edit.
    pub set_aside: Vec<PathBuf>,
}

pub fn unpack(
    input: impl Read,
    destination: &Path,
    existing: &Existing,
) -> anyhow::Result<Received> {
    let mut input = BufReader::with_capacity(super::BUFFER, input);
    let mut line = Vec::new();
    (&mut input).take(1024).read_until(b'\n', &mut line)?;
    ensure!(!line.is_empty(), CutShort);
    let preface: Preface = serde_json::from_slice(&line).context(
        "the other side sent something else; check that its shell start-up files print nothing",
    )?;

    let mut writer = Writer::new(destination, preface, existing)?;
    let mut archive = Archive::new(&mut input);
    let mut entries = archive.entries()?;
    for _ in 0..preface.entries {
        let mut entry = entries.next().ok_or(CutShort)?.context(CutShort)?;
        let name = entry.path()?.into_owned();
        writer
            .write(&name, &mut entry)
            .with_context(|| format!("cannot copy {}", name.display()))?;
    }
    // The sender fails if its last bytes go unread.
    io::copy(&mut input, &mut io::sink())?;
    // Last and deepest first, since a folder's own mode may forbid writing in it.
    for (folder, mode) in writer.new_folders.into_iter().rev() {
        fs::set_permissions(folder, mode)?;
    }
    Ok(Received {
        preface,
        set_aside: writer.set_aside,
    })
}

struct Writer<'a> {
    root: PathBuf,
    /// The name that a lone source takes in place of its own.
    new_name: Option<PathBuf>,
    existing: &'a Existing,
    /// Known to be real folders. Nothing in a transfer can replace a folder.
    checked: HashSet<PathBuf>,
    new_folders: Vec<(PathBuf, Permissions)>,
    set_aside: Vec<PathBuf>,
}

impl<'a> Writer<'a> {
    fn new(destination: &Path, preface: Preface, existing: &'a Existing) -> anyhow::Result<Self> {
        let ends_in_slash = destination.as_os_str().as_encoded_bytes().ends_with(b"/");
        let is_folder = ends_in_slash || destination.is_dir() || preface.needs_folder;
        let new_name = destination
            .file_name()
            .filter(|_| !is_folder)
            .map(PathBuf::from);
        let root = if new_name.is_some() {
            destination.parent()
        } else {
            None
        };
        let root = root.unwrap_or(destination);
        let root = if root.as_os_str().is_empty() {
            Path::new(".")
        } else {
            root
        };
        if preface.entries > 0 || matches!(existing, Existing::Replace) {
            fs::create_dir_all(root)
                .with_context(|| format!("cannot make the folder {}", root.display()))?;
        }
        Ok(Self {
            root: root.to_owned(),
            new_name,
            existing,
            checked: HashSet::from([root.to_owned()]),
            new_folders: Vec::new(),
            set_aside: Vec::new(),
        })
    }

    fn write(&mut self, name: &Path, entry: &mut Entry<impl Read>) -> anyhow::Result<()> {
        let is_plain = name
            .components()
            .all(|part| matches!(part, Component::Normal(_)));
        ensure!(
            is_plain && name.file_name().is_some(),
            "its name leads outside the destination"
        );
        let mut parts: Vec<_> = name.iter().map(PathBuf::from).collect();
        if let Some(new_name) = &self.new_name {
            parts[0].clone_from(new_name);
        }
        let mut folder = self.root.clone();
        for part in &parts[..parts.len() - 1] {
            folder.push(part);
            self.ensure_folder(&folder, None)?;
        }
        let path = folder.join(&parts[parts.len() - 1]);
        let mode = Permissions::from_mode(entry.header().mode()? & 0o777);
        let staged = match entry.header().entry_type() {
            EntryType::Directory => return self.ensure_folder(&path, Some(mode)),
            EntryType::Regular => stage_file(entry, &folder, mode),
            EntryType::Symlink => stage_link(entry, &folder),
            _ => bail!("it is not a file, folder or link"),
        };
        let staged = staged.with_context(|| format!("cannot write in {}", folder.display()))?;
        self.place(staged, name, path)
    }

    fn ensure_folder(&mut self, path: &Path, mode: Option<Permissions>) -> anyhow::Result<()> {
        if self.checked.contains(path) {
            return Ok(());
        }
        match path.symlink_metadata() {
            Ok(found) if found.is_dir() => {}
            Ok(found) => bail!(
                "{} is a {}, where a folder must go; move it, or choose another destination",
                path.display(),
                if found.is_symlink() { "link" } else { "file" }
            ),
            Err(_) => {
                fs::create_dir(path).with_context(|| format!("cannot make {}", path.display()))?;
                self.new_folders
                    .extend(mode.map(|mode| (path.to_owned(), mode)));
            }
        }
        self.checked.insert(path.to_owned());
        Ok(())
    }

    fn place(&mut self, staged: TempPath, name: &Path, path: PathBuf) -> anyhow::Result<()> {
        if let Existing::KeepEdits { sent, suffix } = self.existing
            && path.symlink_metadata().is_ok()
            && !sent.is_unchanged(name, &path)
        {
            if Fingerprint::of(&path).ok() != Some(Fingerprint::of(&staged)?) {
                let mut beside = path;
                while beside.symlink_metadata().is_ok() {
                    beside.as_mut_os_string().push(suffix);
                }
                fs::rename(&staged, &beside)?;
                self.set_aside.push(beside);
            }
            return Ok(());
        }
        let replaced = staged.persist(&path).map_err(|failure| failure.error);
        replaced.with_context(|| format!("cannot replace {}", path.display()))
    }
}

const STAGING_PREFIX: &str = ".clusterctl-";

fn stage_file(
    entry: &mut Entry<impl Read>,
    folder: &Path,
    mode: Permissions,
) -> anyhow::Result<TempPath> {
    let (file, staged) =
        tempfile::NamedTempFile::with_prefix_in(STAGING_PREFIX, folder)?.into_parts();
    let mut out = BufWriter::with_capacity(super::BUFFER, file);
    ensure!(io::copy(entry, &mut out)? == entry.size(), CutShort);
    let file = out.into_inner().map_err(io::IntoInnerError::into_error)?;
    // Some file systems, such as FAT, keep neither. The contents matter more.
    let _ = file.set_permissions(mode);
    if let Some(time) = UNIX_EPOCH.checked_add(Duration::from_secs(entry.header().mtime()?)) {
        let _ = file.set_modified(time);
    }
    // A network file system reports a full disk only now.
    nix::unistd::close(file)?;
    Ok(staged)
}

fn stage_link(entry: &Entry<impl Read>, folder: &Path) -> anyhow::Result<TempPath> {
    let target = entry.link_name()?.context("the link has no target")?;
    let staged = tempfile::Builder::new()
        .prefix(STAGING_PREFIX)
        .make_in(folder, |path| symlink(&target, path));
    Ok(staged?.into_temp_path())
}
