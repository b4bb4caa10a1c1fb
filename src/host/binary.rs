//! The `clusterctl` that is sent to nodes.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::config;
use crate::error::{Advise, problem};

pub const HOW_TO_GET_ONE: &str = "set `node_binary` to a static Linux build of this version of \
    clusterctl for the image's architecture, or choose an image and instance types that match";

pub fn for_nodes(wanted: &config::Ec2) -> Result<PathBuf> {
    match &wanted.node_binary {
        Some(path) => Ok(path.clone()),
        None => std::env::current_exe().context("cannot find clusterctl's own file"),
    }
}

/// Refuses a file that cannot run on a Linux image for `architecture`, in EC2's spelling.
pub fn check_fits(path: &Path, architecture: &str) -> Result<()> {
    let mut header = Vec::new();
    let read = File::open(path).and_then(|file| file.take(20).read_to_end(&mut header));
    read.with_context(|| format!("cannot read {}", path.display()))
        .advise(HOW_TO_GET_ONE)?;
    let found = match elf_architecture(&header) {
        Some(found) if found == architecture => return Ok(()),
        Some(found) => format!("is built for {found}"),
        None => "is not a Linux program".into(),
    };
    let path = path.display();
    let cause =
        format!("{path} {found}, so it cannot run on the image, which is for {architecture}");
    Err(problem(cause, HOW_TO_GET_ONE))
}

fn elf_architecture(header: &[u8]) -> Option<&'static str> {
    let machine = header.strip_prefix(b"\x7fELF")?.get(14..16)?;
    Some(match machine {
        [62, 0] => "x86_64",
        [183, 0] => "arm64",
        _ => "another architecture",
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn this_program_fits_its_own_architecture_only() {
        let own = std::env::current_exe().unwrap();
        let fits = ["x86_64", "arm64"].map(|word| check_fits(&own, word).is_ok());
        assert_eq!(
            fits,
            [cfg!(target_arch = "x86_64"), cfg!(target_arch = "aarch64")]
        );
    }

    #[test]
    fn scripts_and_cut_off_files_are_not_programs() {
        assert_eq!(elf_architecture(b"#!/bin/sh\nexec clusterctl"), None);
        assert_eq!(elf_architecture(b"\x7fELF"), None);
    }
}
