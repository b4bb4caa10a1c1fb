//! Jobs as rows that refer to shared parts.

use anyhow::{Context, Result};
use rusqlite::Connection;
use rustc_hash::FxHashMap;
use scheduler::{
    Blob, Job, JobId, JobRef, JobSpec, Options, Outbox, Progress, Request, Scheduler, TaskRange,
    Time,
};
use serde::{Deserialize, Serialize};

use super::json;
use super::parts::{PartId, Parts};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Body {
    name: String,
    submitted: Time,
    /// The request, the options, the script and the environment.
    parts: [PartId; 4],
    #[serde(skip_serializing_if = "Option::is_none")]
    tasks: Option<TaskRange>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_running: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    not_before: Option<Time>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    after: Vec<JobRef>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    after_tasks: Vec<JobRef>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    arguments: Vec<String>,
}

#[derive(Default)]
pub struct Jobs {
    requests: Parts<Request>,
    options: Parts<Options>,
    blobs: Parts<[u8]>,
    stored: FxHashMap<JobId, [PartId; 4]>,
}

impl Jobs {
    /// Makes a new job use the memory of equal parts that earlier jobs have.
    pub fn share(&self, spec: &mut JobSpec) {
        self.options.share(&mut spec.options);
        self.blobs.share(&mut spec.script.0);
        self.blobs.share(&mut spec.environment.0);
    }

    pub(super) fn load(
        &mut self,
        database: &Connection,
    ) -> Result<Vec<(JobId, JobSpec, Time, Progress)>> {
        let mut query = database.prepare("SELECT id, body, progress FROM jobs ORDER BY id")?;
        let jobs = query.query_and_then([], |row| {
            let id = JobId(row.get::<_, i64>(0)?.cast_unsigned());
            self.load_one(database, id, row)
                .with_context(|| format!("the stored job {id} is damaged"))
        })?;
        jobs.collect()
    }

    fn load_one(
        &mut self,
        database: &Connection,
        id: JobId,
        row: &rusqlite::Row,
    ) -> Result<(JobId, JobSpec, Time, Progress)> {
        let Body {
            name,
            submitted,
            parts,
            tasks,
            max_running,
            not_before,
            after,
            after_tasks,
            arguments,
        } = json(row, 1)?;
        let spec = JobSpec {
            name,
            tasks,
            max_running,
            not_before,
            after,
            after_tasks,
            arguments,
            request: self.requests.acquire_stored(database, parts[0])?,
            options: self.options.acquire_stored(database, parts[1])?,
            script: Blob(self.blobs.acquire_stored(database, parts[2])?),
            environment: Blob(self.blobs.acquire_stored(database, parts[3])?),
        };
        self.stored.insert(id, parts);
        Ok((id, spec, submitted, json(row, 2)?))
    }

    pub(super) fn save(
        &mut self,
        database: &Connection,
        scheduler: &Scheduler,
        out: &Outbox,
    ) -> Result<()> {
        let mut delete = database.prepare_cached("DELETE FROM jobs WHERE id = ?")?;
        for &id in &out.jobs {
            let replaced = match scheduler.job(id) {
                Some(job) => self.write(database, id, job)?,
                None => {
                    delete.execute([id.0.cast_signed()])?;
                    self.stored.remove(&id)
                }
            };
            if let Some([request, options, script, environment]) = replaced {
                self.requests.release(database, request)?;
                self.options.release(database, options)?;
                self.blobs.release(database, script)?;
                self.blobs.release(database, environment)?;
            }
        }
        let mut update = database.prepare_cached("UPDATE jobs SET progress = ? WHERE id = ?")?;
        for (id, job) in out
            .progress
            .difference(&out.jobs)
            .filter_map(|id| Some((id, scheduler.job(*id)?)))
        {
            update.execute((serde_json::to_string(&job.progress)?, id.0.cast_signed()))?;
        }
        Ok(())
    }

    /// Returns the parts that the job had before.
    fn write(
        &mut self,
        database: &Connection,
        id: JobId,
        job: &Job,
    ) -> Result<Option<[PartId; 4]>> {
        let JobSpec {
            name,
            tasks,
            max_running,
            not_before,
            after,
            after_tasks,
            arguments,
            request,
            options,
            script,
            environment,
        } = job.spec.clone();
        let parts = [
            self.requests.acquire(database, &request)?,
            self.options.acquire(database, &options)?,
            self.blobs.acquire(database, &script.0)?,
            self.blobs.acquire(database, &environment.0)?,
        ];
        let body = Body {
            name,
            submitted: job.submitted,
            parts,
            tasks,
            max_running,
            not_before,
            after,
            after_tasks,
            arguments,
        };
        let row = (
            id.0.cast_signed(),
            serde_json::to_string(&body)?,
            serde_json::to_string(&job.progress)?,
        );
        database
            .prepare_cached("REPLACE INTO jobs VALUES (?, ?, ?)")?
            .execute(row)?;
        Ok(self.stored.insert(id, parts))
    }
}
