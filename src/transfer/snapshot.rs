//! What a folder held when it was sent, to tell later what either side has changed.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// Contents are compared, not times: clocks differ, and an edit can keep both size and time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fingerprint {
    Folder,
    Link(Vec<u8>),
    File([u8; 32]),
}

impl Fingerprint {
    pub fn of(path: &Path) -> io::Result<Self> {
        let kind = path.symlink_metadata()?.file_type();
        if kind.is_dir() {
            Ok(Self::Folder)
        } else if kind.is_symlink() {
            Ok(Self::link(&fs::read_link(path)?))
        } else if kind.is_file() {
            let mut reader = Hashing::new(File::open(path)?);
            io::copy(&mut reader, &mut io::sink())?;
            Ok(reader.finish())
        } else {
            Err(io::ErrorKind::Unsupported.into())
        }
    }

    pub fn link(target: &Path) -> Self {
        Self::Link(target.as_os_str().as_bytes().to_vec())
    }
}

/// Names are kept escaped, since JSON cannot hold one that is not UTF-8.
#[derive(Default, Serialize, Deserialize)]
pub struct Snapshot(HashMap<String, Fingerprint>);

impl Snapshot {
    pub fn insert(&mut self, name: &Path, fingerprint: Fingerprint) {
        self.0.insert(key(name), fingerprint);
    }

    /// Whether `path` still holds what was sent as `name`. What cannot be read counts as changed.
    pub fn is_unchanged(&self, name: &Path, path: &Path) -> bool {
        self.0
            .get(&key(name))
            .is_some_and(|sent| Fingerprint::of(path).is_ok_and(|now| now == *sent))
    }
}

fn key(name: &Path) -> String {
    name.as_os_str().as_bytes().escape_ascii().to_string()
}

/// Fingerprints what is read through it.
pub struct Hashing<R> {
    inner: R,
    hash: Sha256,
}

impl<R> Hashing<R> {
    pub fn new(inner: R) -> Self {
        Self {
            inner,
            hash: Sha256::new(),
        }
    }

    pub fn finish(self) -> Fingerprint {
        Fingerprint::File(self.hash.finalize().into())
    }
}

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.hash.update(&buffer[..count]);
        Ok(count)
    }
}
