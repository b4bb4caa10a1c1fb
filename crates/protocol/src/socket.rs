//! The Unix socket that commands use: the master's own, or an agent's relay to it.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use scheduler::User;

/// Names the socket, where it is not at [`DEFAULT_PATH`].
pub const VARIABLE: &str = "CLUSTERCTL_SOCKET";
pub const DEFAULT_PATH: &str = "/run/clusterctl/socket";

/// What `sockaddr_un` holds on every system.
const ADDRESS_LIMIT: usize = 100;

pub fn path_from_environment() -> PathBuf {
    std::env::var_os(VARIABLE).map_or_else(|| DEFAULT_PATH.into(), PathBuf::from)
}

pub fn connect(path: &Path) -> io::Result<UnixStream> {
    by_short_name(path, |name| UnixStream::connect(name))
}

/// Listens for every user, in place of any socket that an earlier process left.
pub fn listen(path: &Path) -> io::Result<UnixListener> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    match fs::remove_file(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
        _ => {}
    }
    let listener = by_short_name(path, |name| UnixListener::bind(name))?;
    fs::set_permissions(path, Permissions::from_mode(0o666))?;
    Ok(listener)
}

/// Who is at the other end, by the kernel's word.
pub fn caller(stream: &tokio::net::UnixStream) -> io::Result<User> {
    let credentials = stream.peer_cred()?;
    Ok(crate::directory::user(credentials.uid(), credentials.gid()))
}

/// A deep home folder makes a path that no socket address holds. An open folder shortens it.
fn by_short_name<T>(path: &Path, open: impl Fn(&Path) -> io::Result<T>) -> io::Result<T> {
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) if path.as_os_str().len() > ADDRESS_LIMIT => {
            let folder = File::open(folder)?;
            open(
                &Path::new("/proc/self/fd")
                    .join(folder.as_raw_fd().to_string())
                    .join(name),
            )
        }
        _ => open(path),
    }
}
