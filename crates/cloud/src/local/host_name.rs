//! Gives a local node its own host name, by which programs such as Dask tell nodes apart.

use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{fs, io, ptr};

use nix::errno::Errno;
use nix::libc;

/// Has this process and its descendants see `name` as the host's name, and resolve it. The rest of
/// the computer sees no change. It takes root, and must be called before any thread is started.
pub fn take_host_name(name: &str, folder: &Path) -> io::Result<()> {
    // SAFETY: it takes no pointers.
    Errno::result(unsafe { libc::unshare(libc::CLONE_NEWUTS | libc::CLONE_NEWNS) })?;
    // The computer's later mounts still come in, and none goes out.
    mount(c"none", c"/", libc::MS_REC | libc::MS_SLAVE)?;

    let mut hosts = fs::read("/etc/hosts")?;
    hosts.extend(format!("\n127.0.0.1 {name}\n").bytes());
    let copy = folder.join("hosts");
    fs::write(&copy, hosts)?;
    fs::set_permissions(&copy, fs::metadata("/etc/hosts")?.permissions())?;
    let copy = CString::new(copy.as_os_str().as_bytes())?;
    mount(&copy, c"/etc/hosts", libc::MS_BIND)?;
    // Last, because a name that does not resolve is worse than the computer's own.
    Ok(nix::unistd::sethostname(name)?)
}

fn mount(source: &CStr, target: &CStr, flags: libc::c_ulong) -> io::Result<()> {
    let (source, target) = (source.as_ptr(), target.as_ptr());
    // SAFETY: both strings outlive the call, and these flags read no type and no data.
    Errno::result(unsafe { libc::mount(source, target, ptr::null(), flags, ptr::null()) })?;
    Ok(())
}
