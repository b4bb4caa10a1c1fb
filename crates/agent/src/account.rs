//! The accounts that tasks run as.

use std::ffi::CString;
use std::io;
use std::path::PathBuf;
use std::process::Command;

use nix::unistd::{Gid, Uid, User, getgrouplist};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Account {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
    pub home: PathBuf,
    pub shell: PathBuf,
}

impl Account {
    /// With the group that the job was submitted under, if the account is a member of it.
    pub fn of_owner(owner: &scheduler::User) -> Result<Self, String> {
        let found = User::from_uid(Uid::from_raw(owner.uid)).ok().flatten();
        let found = found.map(Self::from_files);
        let found = found.or_else(|| Self::from_directory(&owner.uid.to_string()));
        let mut account = match found {
            Some(account) => account,
            None if Uid::current().as_raw() == owner.uid => Self::nameless(),
            None => {
                let (name, uid) = (&owner.name, owner.uid);
                return Err(format!("this node has no account {name} (uid {uid})"));
            }
        };
        if account.groups.contains(&owner.gid) {
            account.gid = owner.gid;
        }
        if let Some(home) = std::env::var_os("HOME").filter(|_| account.is_ours()) {
            account.home = home.into();
        }
        account.permitted(&owner.name)
    }

    pub fn named(name: &str) -> Result<Self, String> {
        let found = User::from_name(name).ok().flatten().map(Self::from_files);
        let found = found.or_else(|| Self::from_directory(name));
        let account = found.ok_or_else(|| format!("this node has no account {name}"))?;
        account.permitted(name)
    }

    /// Whether this process is that user already.
    pub fn is_ours(&self) -> bool {
        Uid::current().as_raw() == self.uid
    }

    /// Does `work` with this account's rights and no others, on this thread alone.
    pub fn act<T>(&self, work: impl FnOnce() -> T) -> io::Result<T> {
        if self.is_ours() {
            return Ok(work());
        }
        let result = take_on(self.uid, self.gid, &self.groups).map(|()| work());
        take_on(0, Gid::current().as_raw(), &[])?;
        result
    }

    fn permitted(self, name: &str) -> Result<Self, String> {
        if self.is_ours() || Uid::current().is_root() {
            return Ok(self);
        }
        Err(format!(
            "this node does not run as root, so it cannot run anything as {name}; \
             start a cluster of your own"
        ))
    }

    fn from_files(user: User) -> Self {
        let name = CString::new(user.name).unwrap_or_default();
        let groups = getgrouplist(&name, user.gid).unwrap_or_else(|_| vec![user.gid]);
        Self {
            uid: user.uid.as_raw(),
            gid: user.gid.as_raw(),
            groups: groups.into_iter().map(Gid::as_raw).collect(),
            home: user.dir,
            shell: user.shell,
        }
    }

    fn from_directory(key: &str) -> Option<Self> {
        let fields = protocol::directory::entry("passwd", key)?;
        let [name, _, uid, gid, _, home, shell] = &fields[..] else {
            return None;
        };
        let listed = Command::new("id").args(["-G", "--", name]).output().ok()?;
        let groups = String::from_utf8_lossy(&listed.stdout);
        Some(Self {
            uid: uid.parse().ok()?,
            gid: gid.parse().ok()?,
            groups: groups.split_whitespace().flat_map(str::parse).collect(),
            home: home.into(),
            shell: shell.into(),
        })
    }

    /// As in a container that was started with a bare number for its user.
    fn nameless() -> Self {
        Self {
            uid: Uid::current().as_raw(),
            gid: Gid::current().as_raw(),
            groups: Vec::new(),
            home: "/".into(),
            shell: "/bin/sh".into(),
        }
    }
}

/// Bare system calls, because libc's would change every thread. The real and saved user stay root.
fn take_on(uid: u32, gid: u32, groups: &[u32]) -> io::Result<()> {
    const SAME: u32 = u32::MAX;
    // SAFETY: the one pointer is to `groups`, which has the length given.
    let done = unsafe {
        libc::syscall(libc::SYS_setresuid, SAME, 0, SAME) == 0
            && libc::syscall(libc::SYS_setgroups, groups.len(), groups.as_ptr()) == 0
            && libc::syscall(libc::SYS_setresgid, SAME, gid, SAME) == 0
            && libc::syscall(libc::SYS_setresuid, SAME, uid, SAME) == 0
    };
    done.then_some(()).ok_or_else(io::Error::last_os_error)
}
