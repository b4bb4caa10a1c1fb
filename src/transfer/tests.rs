use std::fs;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tar::{EntryType, Header};

use super::listing::Listing;
use super::pack::{Preface, pack};
use super::snapshot::Snapshot;
use super::unpack::{Existing, unpack};

fn packed(source: PathBuf, sent: Option<&mut Snapshot>) -> Vec<u8> {
    let mut bytes = Vec::new();
    pack(&Listing::of(&[source]).unwrap(), &mut bytes, sent).unwrap();
    bytes
}

/// A transfer that no clusterctl would write: names, kinds and link targets are as given.
fn forged(entries: &[(String, EntryType, String)]) -> Vec<u8> {
    let preface = Preface {
        entries: entries.len(),
        files: 0,
        bytes: 0,
        needs_folder: true,
    };
    let mut bytes = serde_json::to_vec(&preface).unwrap();
    bytes.push(b'\n');
    let mut archive = tar::Builder::new(bytes);
    for (name, kind, target) in entries {
        let mut header = Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_link_name_literal(target).unwrap();
        header.set_entry_type(*kind);
        header.set_mode(0o4755);
        header.set_mtime(0);
        header.set_size(0);
        header.set_cksum();
        archive.append(&header, std::io::empty()).unwrap();
    }
    archive.into_inner().unwrap()
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names: Vec<_> = entries
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

#[test]
fn a_transfer_cut_anywhere_fails_and_leaves_the_old_file() {
    let (from, to) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    fs::write(from.path().join("a"), [7; 2000]).unwrap();
    fs::write(to.path().join("a"), "old").unwrap();
    let bytes = packed(from.path().join("a"), None);
    let end = bytes.iter().rposition(|byte| *byte == 7).unwrap();
    for cut in 0..=end {
        assert!(
            unpack(&bytes[..cut], to.path(), &Existing::Replace).is_err(),
            "cut at {cut}"
        );
    }
    assert_eq!(names_in(to.path()), ["a"]);
    assert_eq!(fs::read(to.path().join("a")).unwrap(), b"old");
}

#[test]
fn results_never_replace_a_local_edit() {
    let (here, there) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let (here, there) = (here.path(), there.path());
    let write = |folder: &Path, names: &[&str], text| {
        names
            .iter()
            .for_each(|name| fs::write(folder.join(name), text).unwrap());
    };
    write(
        here,
        &["both", "mine", "theirs", "alike", "both.new"],
        "sent",
    );
    let mut sent = Snapshot::default();
    unpack(
        &packed(here.join("."), Some(&mut sent))[..],
        there,
        &Existing::Replace,
    )
    .unwrap();
    write(here, &["both", "mine", "made"], "here");
    write(here, &["alike"], "away");
    write(
        there,
        &["both", "theirs", "alike", "made", "result"],
        "away",
    );

    let mut bytes = Vec::new();
    pack(
        &Listing::changed_since(&sent, there).unwrap(),
        &mut bytes,
        None,
    )
    .unwrap();
    let existing = Existing::KeepEdits {
        sent,
        suffix: ".new".into(),
    };
    let received = unpack(&bytes[..], here, &existing).unwrap();

    assert_eq!(
        received.set_aside,
        [here.join("both.new.new"), here.join("made.new")]
    );
    let contents =
        |name: &String| format!("{name}={}", fs::read_to_string(here.join(name)).unwrap());
    assert_eq!(
        names_in(here)
            .iter()
            .map(contents)
            .collect::<Vec<_>>()
            .join(" "),
        "alike=away both=here both.new=sent both.new.new=away made=here made.new=away \
         mine=here result=away theirs=away"
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_archive_writes_outside_the_destination(
        entries in prop::collection::vec(
            (
                "(a|b|old|\\.\\.|\\.|OUTSIDE)(/(a|kept|\\.\\.|outside)){0,2}",
                prop::sample::select(&[EntryType::Regular, EntryType::Directory, EntryType::Symlink, EntryType::Link][..]),
                "\\.\\./outside|\\.\\./outside/kept|\\.\\.|OUTSIDE",
            ),
            1..4,
        ),
    ) {
        let top = tempfile::tempdir().unwrap();
        let (inside, outside) = (top.path().join("inside"), top.path().join("outside"));
        fs::create_dir(&inside).unwrap();
        fs::create_dir(&outside).unwrap();
        fs::write(outside.join("kept"), "kept").unwrap();
        std::os::unix::fs::symlink(&outside, inside.join("old")).unwrap();
        let aim = |text: &String| text.replace("OUTSIDE", outside.to_str().unwrap());
        let entries: Vec<_> = entries.iter().map(|(name, kind, to)| (aim(name), *kind, aim(to))).collect();

        let _ = unpack(&forged(&entries)[..], &inside, &Existing::Replace);

        prop_assert_eq!(names_in(top.path()), ["inside", "outside"]);
        prop_assert_eq!(names_in(&outside), ["kept"]);
        prop_assert_eq!(fs::read(outside.join("kept")).unwrap(), b"kept");
    }
}
