//! The large parts of jobs, kept once in memory and once on disk for as long as a job has them.

use std::hash::Hash;
use std::sync::Arc;

use anyhow::{Context, Result};
use rusqlite::Connection;
use rustc_hash::FxHashMap;
use scheduler::{Options, Request};

pub type PartId = i64;

pub trait Part: Eq + Hash {
    fn encode(&self) -> Result<Vec<u8>>;
    fn decode(bytes: &[u8]) -> Result<Arc<Self>>;
}

impl Part for [u8] {
    fn encode(&self) -> Result<Vec<u8>> {
        Ok(self.to_vec())
    }

    fn decode(bytes: &[u8]) -> Result<Arc<Self>> {
        Ok(bytes.into())
    }
}

trait Json: Eq + Hash + serde::Serialize + serde::de::DeserializeOwned {}

impl Json for Request {}
impl Json for Options {}

impl<T: Json> Part for T {
    fn encode(&self) -> Result<Vec<u8>> {
        Ok(serde_json::to_vec(self)?)
    }

    fn decode(bytes: &[u8]) -> Result<Arc<Self>> {
        Ok(serde_json::from_slice(bytes)?)
    }
}

pub struct Parts<T: ?Sized> {
    ids: FxHashMap<Arc<T>, PartId>,
    /// Each part, and how many jobs have it.
    held: FxHashMap<PartId, (Arc<T>, usize)>,
}

impl<T: ?Sized> Default for Parts<T> {
    fn default() -> Self {
        Self {
            ids: FxHashMap::default(),
            held: FxHashMap::default(),
        }
    }
}

impl<T: Part + ?Sized> Parts<T> {
    /// Swaps `part` for an equal one that is already held, if there is one.
    pub fn share(&self, part: &mut Arc<T>) {
        if let Some((held, _)) = self.ids.get_key_value(part) {
            *part = held.clone();
        }
    }

    pub fn acquire(&mut self, database: &Connection, part: &Arc<T>) -> Result<PartId> {
        let id = match self.ids.get(part) {
            Some(id) => *id,
            None => {
                let id = database
                    .prepare_cached("INSERT INTO parts (bytes) VALUES (?)")?
                    .insert([part.encode()?])?;
                self.hold(id, part.clone());
                id
            }
        };
        self.acquire_stored(database, id)?;
        Ok(id)
    }

    pub fn acquire_stored(&mut self, database: &Connection, id: PartId) -> Result<Arc<T>> {
        if !self.held.contains_key(&id) {
            let mut query = database.prepare_cached("SELECT bytes FROM parts WHERE id = ?")?;
            let bytes: Vec<u8> = query.query_row([id], |row| row.get(0))?;
            self.hold(id, T::decode(&bytes)?);
        }
        let (part, jobs) = self.held.get_mut(&id).context("a part was just held")?;
        *jobs += 1;
        Ok(part.clone())
    }

    pub fn release(&mut self, database: &Connection, id: PartId) -> Result<()> {
        let Some((part, jobs)) = self.held.get_mut(&id) else {
            return Ok(());
        };
        *jobs -= 1;
        if *jobs == 0 {
            // A later release may read two stored parts as equal, and only one of them is indexed.
            if self.ids.get(part) == Some(&id) {
                self.ids.remove(part);
            }
            self.held.remove(&id);
            database
                .prepare_cached("DELETE FROM parts WHERE id = ?")?
                .execute([id])?;
        }
        Ok(())
    }

    fn hold(&mut self, id: PartId, part: Arc<T>) {
        self.ids.insert(part.clone(), id);
        self.held.insert(id, (part, 0));
    }
}
