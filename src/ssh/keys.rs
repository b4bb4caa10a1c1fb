//! Ed25519 keys in OpenSSH's formats.

use std::path::Path;

use anyhow::{Context, Result};
use russh::keys::PrivateKey;
use russh::keys::ssh_key::LineEnding;
use russh::keys::ssh_key::private::Ed25519Keypair;
use serde::{Deserialize, Serialize};

/// It has no `Debug`, so that it cannot end up in a log.
#[derive(Clone, Serialize, Deserialize)]
pub struct KeyPair {
    /// The contents of a private key file.
    pub private: String,
    /// `ssh-ed25519 BASE64`.
    pub public: String,
}

impl KeyPair {
    pub fn generate() -> Result<Self> {
        Self::from_key(&Ed25519Keypair::from_seed(&rand::random()).into())
    }

    pub fn read(path: &Path) -> Result<Self> {
        let read = || Self::from_key(&PrivateKey::from_openssh(std::fs::read(path)?)?);
        read().with_context(|| format!("cannot read the SSH key {}", path.display()))
    }

    /// Reads the key at `path`, making it first if there is none.
    pub fn kept_at(path: &Path) -> Result<Self> {
        if !path.exists() {
            cloud::files::write(path, Self::generate()?.private.as_bytes())
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Self::read(path)
    }

    fn from_key(key: &PrivateKey) -> Result<Self> {
        Ok(KeyPair {
            private: key.to_openssh(LineEnding::LF)?.to_string(),
            public: key.public_key().to_openssh()?,
        })
    }
}
