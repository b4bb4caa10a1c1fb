//! Waits for a task's processes and adds up what they used.
//!
//! A shepherd adopts every orphan below it, so it has no child left exactly when the task has none.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use nix::errno::Errno;
use nix::unistd::Pid;
use scheduler::Usage;

use crate::processes;

/// Calls `count` for each process that ends, up to and including `leader`.
pub fn wait_for(leader: Pid, mut count: impl FnMut(&libc::rusage)) -> nix::Result<ExitStatus> {
    loop {
        if let Some((pid, status)) = reap(0, &mut count)?
            && pid == leader
        {
            return Ok(status);
        }
    }
}

/// Kills all that is left, and waits until it is gone.
pub fn sweep(mut count: impl FnMut(&libc::rusage)) {
    while let Ok(ended) = reap(libc::WNOHANG, &mut count) {
        if ended.is_none() {
            processes::kill_descendants();
            let _ = reap(0, &mut count);
        }
    }
}

pub fn add(usage: &mut Usage, used: &libc::rusage) {
    let micros = |time: libc::timeval| time.tv_sec as u64 * 1_000_000 + time.tv_usec as u64;
    usage.user_micros += micros(used.ru_utime);
    usage.system_micros += micros(used.ru_stime);
    usage.peak_memory = usage.peak_memory.max((used.ru_maxrss as u64) << 10);
    usage.minor_faults += used.ru_minflt as u64;
    usage.major_faults += used.ru_majflt as u64;
    usage.blocks_read += used.ru_inblock as u64;
    usage.blocks_written += used.ru_oublock as u64;
    usage.voluntary_switches += used.ru_nvcsw as u64;
    usage.involuntary_switches += used.ru_nivcsw as u64;
}

fn reap(
    flags: libc::c_int,
    count: &mut impl FnMut(&libc::rusage),
) -> nix::Result<Option<(Pid, ExitStatus)>> {
    let mut status = 0;
    // SAFETY: `rusage` is plain numbers, and both pointers are to locals of the right type.
    let (pid, used) = unsafe {
        let mut used = std::mem::zeroed();
        let pid = libc::wait4(-1, &mut status, flags | libc::__WALL, &mut used);
        (pid, used)
    };
    match Errno::result(pid) {
        Ok(0) | Err(Errno::EINTR) => Ok(None),
        Ok(pid) => {
            count(&used);
            Ok(Some((Pid::from_raw(pid), ExitStatus::from_raw(status))))
        }
        Err(error) => Err(error),
    }
}
