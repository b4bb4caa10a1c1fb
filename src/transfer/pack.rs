//! Writes a transfer: a line of JSON that says what follows, then a tar archive.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::MetadataExt;

use anyhow::Context;
use serde::{Deserialize, Serialize};
use tar::{Builder, EntryType, Header};

use super::listing::{Item, Listing};
use super::snapshot::{Fingerprint, Hashing, Snapshot};
use crate::config::Size;
use crate::progress::count;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Preface {
    /// tar alone cannot tell the end from a cut between two entries.
    pub entries: usize,
    pub files: usize,
    pub bytes: u64,
    pub needs_folder: bool,
}

impl Preface {
    pub fn of(listing: &Listing) -> Self {
        Self {
            entries: listing.items.len(),
            files: listing
                .items
                .iter()
                .filter(|item| !item.metadata.is_dir())
                .count(),
            bytes: listing.items.iter().map(Item::size).sum(),
            needs_folder: listing.needs_folder,
        }
    }
}

impl fmt::Display for Preface {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", count(self.files, "file"), Size(self.bytes))
    }
}

/// Notes in `sent`, if there is one, exactly what went out.
pub fn pack(
    listing: &Listing,
    out: impl Write,
    mut sent: Option<&mut Snapshot>,
) -> anyhow::Result<()> {
    let mut out = BufWriter::with_capacity(super::BUFFER, out);
    serde_json::to_writer(&mut out, &Preface::of(listing)).map_err(io::Error::from)?;
    out.write_all(b"\n")?;
    let mut archive = Builder::new(Gate { out, is_open: true });
    for item in &listing.items {
        let appended = append(&mut archive, item, sent.as_deref_mut());
        archive.get_mut().is_open = appended.is_ok();
        appended.with_context(|| format!("cannot copy {}", item.source.display()))?;
    }
    Ok(archive.into_inner()?.flush()?)
}

fn append(
    archive: &mut Builder<impl Write>,
    item: &Item,
    sent: Option<&mut Snapshot>,
) -> anyhow::Result<()> {
    let mut header = Header::new_gnu();
    header.set_mode(item.metadata.mode() & 0o777);
    header.set_mtime(item.metadata.mtime().try_into().unwrap_or(0));
    header.set_size(0);
    let fingerprint = if item.metadata.is_dir() {
        header.set_entry_type(EntryType::Directory);
        archive.append_data(&mut header, &item.name, io::empty())?;
        Fingerprint::Folder
    } else if item.metadata.is_symlink() {
        let target = fs::read_link(&item.source)?;
        append_link(archive, header, item, target.as_os_str().as_encoded_bytes())?;
        Fingerprint::link(&target)
    } else {
        header.set_entry_type(EntryType::Regular);
        let file = File::open(&item.source)?;
        let size = file.metadata()?.len();
        header.set_size(size);
        let mut contents = Exactly(file.take(size));
        if sent.is_none() {
            return Ok(archive.append_data(&mut header, &item.name, contents)?);
        }
        let mut hashing = Hashing::new(&mut contents);
        archive.append_data(&mut header, &item.name, &mut hashing)?;
        hashing.finish()
    };
    if let Some(sent) = sent {
        sent.insert(&item.name, fingerprint);
    }
    Ok(())
}

/// The library tidies a short target, as in `./a//b`, so a short one is set as it is.
fn append_link(
    archive: &mut Builder<impl Write>,
    mut header: Header,
    item: &Item,
    target: &[u8],
) -> anyhow::Result<()> {
    header.set_entry_type(EntryType::Symlink);
    if header.set_link_name_literal(target).is_ok() {
        archive.append_data(&mut header, &item.name, io::empty())?;
    } else {
        archive.append_link(&mut header, &item.name, fs::read_link(&item.source)?)?;
    }
    Ok(())
}

/// Fails if the file ends before the size that its header promised.
struct Exactly(io::Take<File>);

impl Read for Exactly {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 if self.0.limit() > 0 => Err(io::Error::other("it shrank while being read")),
            count => Ok(count),
        }
    }
}

/// Shut after a failure: a dropped archive writes its closing zeros, which could fill out the
/// file that failed and make it look whole.
struct Gate<W> {
    out: W,
    is_open: bool,
}

impl<W: Write> Write for Gate<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.is_open {
            self.out.write(bytes)
        } else {
            Ok(bytes.len())
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
