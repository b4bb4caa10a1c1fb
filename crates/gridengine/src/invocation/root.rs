//! The folder `$SGE_ROOT`, in which tools look for Grid Engine.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

pub(super) const CELL: &str = "default";

/// What tools detect Grid Engine by.
pub fn root_variables(root: &Path, cluster: &str) -> [(&'static str, OsString); 3] {
    [
        ("SGE_ROOT", root.into()),
        ("SGE_CELL", CELL.into()),
        ("SGE_CLUSTER_NAME", cluster.into()),
    ]
}

pub(super) fn bash_profile(root: &Path) -> PathBuf {
    root.join(CELL).join("common/profile.bash")
}

pub(super) fn bash_module_stub(root: &Path) -> PathBuf {
    root.join(CELL).join("common/module.bash")
}

/// Fills `root`, or brings it up to date. `commands` is the folder of `q*` links.
pub fn write_root(root: &Path, commands: &Path, socket: &Path, cluster: &str) -> io::Result<()> {
    let architecture = protocol::node::architecture();
    let mut variables = root_variables(root, cluster).to_vec();
    variables.push(("SGE_ARCH", architecture.into()));
    variables.push((protocol::socket::VARIABLE, socket.into()));
    let (mut sh, mut csh) = (String::new(), String::new());
    for (name, value) in variables {
        let value = quoted(value.as_ref())?;
        sh += &format!("export {name}={value}\n");
        csh += &format!("setenv {name} {value}\n");
    }
    let first = quoted(commands)?;
    sh += &format!("case $PATH in {first}:*) ;; *) export PATH={first}:\"$PATH\" ;; esac\n");
    csh += &format!("setenv PATH {first}:\"$PATH\"\n");

    let common = root.join(CELL).join("common");
    let [bin, util] = ["bin", "util"].map(|name| root.join(name));
    for folder in [root, &root.join(CELL), &common, &bin, &util] {
        fs::create_dir_all(folder)?;
        fs::set_permissions(folder, Permissions::from_mode(0o755))?;
    }
    write(&common.join("settings.sh"), &sh, 0o644)?;
    write(&common.join("settings.csh"), &csh, 0o644)?;
    write(&common.join("act_qmaster"), "master\n", 0o644)?;
    write(&common.join("cluster_name"), &format!("{cluster}\n"), 0o644)?;
    write(&bash_profile(root), include_str!("profile.bash"), 0o644)?;
    write(&bash_module_stub(root), include_str!("module.bash"), 0o644)?;
    let script = format!("#!/bin/sh\necho {architecture}\n");
    write(&util.join("arch"), &script, 0o755)?;

    let link = bin.join(architecture);
    match fs::remove_file(&link) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        _ => symlink(commands, link),
    }
}

fn quoted(text: &Path) -> io::Result<String> {
    let text = text.to_string_lossy();
    Ok(shlex::try_quote(&text).map_err(io::Error::other)?.into())
}

/// In one step, since a running job may be reading it.
fn write(path: &Path, text: &str, mode: u32) -> io::Result<()> {
    let draft = path.with_added_extension(std::process::id().to_string());
    fs::write(&draft, text)?;
    fs::set_permissions(&draft, Permissions::from_mode(mode))?;
    fs::rename(draft, path)
}
