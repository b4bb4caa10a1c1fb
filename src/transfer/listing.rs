//! Decides which files a transfer holds, and under which names.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use walkdir::WalkDir;

use super::snapshot::Snapshot;
use crate::progress::say;

/// Made whole before anything is sent, so a folder copied into itself is copied once.
#[derive(Default)]
pub struct Listing {
    /// Each folder comes before what it holds.
    pub items: Vec<Item>,
    /// Whether the destination must be a folder, rather than the new name of a lone source.
    pub needs_folder: bool,
}

pub struct Item {
    pub source: PathBuf,
    /// Where it goes, below the destination.
    pub name: PathBuf,
    pub metadata: std::fs::Metadata,
}

impl Listing {
    /// As with `cp -RH`, a link is followed only if named, and `folder/.` means what is in it.
    pub fn of(sources: &[PathBuf]) -> anyhow::Result<Self> {
        let mut listing = Self {
            items: Vec::new(),
            needs_folder: sources.len() > 1,
        };
        let mut names = HashSet::new();
        for source in sources {
            let is_contents = source.as_os_str().as_encoded_bytes().ends_with(b"/.");
            let name = Path::new(
                source
                    .file_name()
                    .filter(|_| !is_contents)
                    .unwrap_or_default(),
            );
            listing.needs_folder |= name.as_os_str().is_empty();
            let first = listing.items.len();
            listing.add(source, name)?;
            for item in listing.items[first..]
                .iter()
                .filter(|item| item.name.iter().count() == 1)
            {
                ensure!(
                    names.insert(item.name.clone()),
                    "two sources are named {}, and one would replace the other; copy them separately",
                    item.name.display()
                );
            }
        }
        Ok(listing)
    }

    /// What is new or different in `folder`.
    pub fn changed_since(sent: &Snapshot, folder: &Path) -> anyhow::Result<Self> {
        let mut listing = Self::of(&[folder.join(".")])?;
        listing
            .items
            .retain(|item| !sent.is_unchanged(&item.name, &item.source));
        Ok(listing)
    }

    fn add(&mut self, root: &Path, name: &Path) -> anyhow::Result<()> {
        for entry in WalkDir::new(root).sort_by_file_name() {
            let entry = entry.map_err(|error| {
                let place = format!("cannot read {}", error.path().unwrap_or(root).display());
                error.into_io_error().map_or_else(
                    || anyhow::anyhow!("{place}"),
                    |cause| anyhow::Error::new(cause).context(place.clone()),
                )
            })?;
            let source = entry.path();
            let metadata = if entry.depth() == 0 {
                source.metadata()
            } else {
                source.symlink_metadata()
            };
            let metadata = metadata.with_context(|| format!("cannot read {}", source.display()))?;
            let name: PathBuf = name.iter().chain(source.strip_prefix(root)?).collect();
            if !(metadata.is_file() || metadata.is_dir() || metadata.is_symlink()) {
                ensure!(
                    entry.depth() > 0,
                    "{} is not a file or a folder",
                    source.display()
                );
                say(format!(
                    "Leaving out {}: it is not a file, folder or link",
                    source.display()
                ));
            } else if !name.as_os_str().is_empty() {
                self.items.push(Item {
                    source: source.to_owned(),
                    name,
                    metadata,
                });
            }
        }
        Ok(())
    }
}

impl Item {
    pub fn size(&self) -> u64 {
        if self.metadata.is_file() {
            self.metadata.len()
        } else {
            0
        }
    }
}
