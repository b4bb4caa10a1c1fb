//! The binary is uploaded to nodes as it is, so it must need nothing of theirs.

use std::process::Command;

#[test]
fn the_binary_needs_no_loader_and_no_shared_library() {
    // readelf comes with the linker that built it.
    let mut readelf = Command::new("readelf");
    readelf.args([
        "--program-headers",
        "--dynamic",
        env!("CARGO_BIN_EXE_clusterctl"),
    ]);
    let headers = String::from_utf8(readelf.output().unwrap().stdout).unwrap();
    assert!(headers.contains("LOAD"), "{headers}");
    assert!(
        !headers.contains("INTERP") && !headers.contains("NEEDED"),
        "{headers}"
    );
}
