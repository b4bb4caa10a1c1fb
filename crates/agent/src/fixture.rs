//! What the unit tests share.

use std::time::Duration;

use scheduler::{Assignment, JobId, JobSpec, Run, RunId, Time};

pub fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub fn assignment(run: u64) -> Assignment {
    Assignment {
        run: Run {
            id: RunId(run),
            job: JobId(1),
            task: 1,
            started: Time(0),
            grants: Vec::new(),
            parallel_environment: None,
            request: Default::default(),
            restarts: 0,
            suspended: false,
            ending: None,
        },
        spec: JobSpec::default(),
        grant: 0,
        reserved_memory: 0,
        limits: Vec::new(),
        shell: String::new(),
        hooks: Default::default(),
        notice: 60,
        niceness: 0,
        scratch: None,
        mailer: None,
        restart_reason: None,
    }
}
