//! Launches on disk. One is saved before it is asked for, so a crash repeats it and adds nothing.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use cloud::Launch;
use scheduler::NodeId;
use serde::{Deserialize, Serialize};

use crate::cluster::spec::{load, save};
use crate::ssh::KeyPair;

#[derive(Serialize, Deserialize)]
pub struct Batch {
    pub launch: Launch,
    /// In the order in which they get the launch's instances.
    pub nodes: Vec<NodeId>,
    /// On EC2: the public half of the host key in the user data.
    pub boot_key: Option<String>,
    /// On EC2: the key that replaces it on each node.
    pub host_keys: BTreeMap<NodeId, KeyPair>,
}

pub struct Ledger {
    folder: PathBuf,
    batches: BTreeMap<String, Arc<Batch>>,
}

impl Ledger {
    pub fn open(folder: PathBuf) -> Result<Self> {
        std::fs::create_dir_all(&folder)?;
        let mut batches = BTreeMap::new();
        for entry in std::fs::read_dir(&folder)? {
            let path = entry?.path();
            if path.extension().is_some_and(|ending| ending == "json") {
                let batch: Batch = load(&path)?;
                batches.insert(batch.launch.token.clone(), Arc::new(batch));
            }
        }
        Ok(Ledger { folder, batches })
    }

    pub fn record(&mut self, batch: Batch) -> Result<()> {
        let token = batch.launch.token.clone();
        save(&self.path(&token), &batch)?;
        self.batches.insert(token, Arc::new(batch));
        Ok(())
    }

    pub fn forget(&mut self, token: &str) -> Result<()> {
        self.batches.remove(token);
        Ok(std::fs::remove_file(self.path(token))?)
    }

    pub fn get(&self, token: &str) -> Option<Arc<Batch>> {
        self.batches.get(token).cloned()
    }

    pub fn batch_of(&self, node: NodeId) -> Option<Arc<Batch>> {
        let mut batches = self.batches.values();
        batches.find(|batch| batch.nodes.contains(&node)).cloned()
    }

    pub fn nodes_by_token(&self) -> BTreeMap<String, Vec<NodeId>> {
        let batches = self.batches.iter();
        batches
            .map(|(token, batch)| (token.clone(), batch.nodes.clone()))
            .collect()
    }

    fn path(&self, token: &str) -> PathBuf {
        self.folder.join(format!("{token}.json"))
    }
}
