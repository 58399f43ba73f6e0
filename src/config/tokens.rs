//! The tokens of senders and admins.
//!
//! Each is a file in `.loadgate/tokens`, named by the token's SHA-256. A token is 256 random bits,
//! so a fast hash is enough; and files let people sign in while the database is down.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::serving::name_fault;
use super::vault::{random, write_private};
use crate::model::{Error, Result};

/// Whose a token is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Holder {
    pub name: String,
    pub admin: bool,
    pub created_at: Timestamp,
}

pub struct Tokens(PathBuf);

impl Tokens {
    pub fn of(project: &Path) -> Self {
        Self(project.join(".loadgate/tokens"))
    }

    pub fn hash(token: &str) -> String {
        hex::encode(Sha256::digest(token))
    }

    pub fn add(&self, name: &str, admin: bool) -> Result<String> {
        name_fault(name).map_or(Ok(()), |fault| Err(Error::config(fault)))?;
        let token = format!("lg_{}", hex::encode(random::<32>()?));
        let holder = Holder { name: name.to_owned(), admin, created_at: Timestamp::now() };
        let json = serde_json::to_vec(&holder).map_err(Error::failed)?;
        write_private(&self.0.join(Self::hash(&token)), &json, false).map(|()| token)
    }

    /// None if the token with this hash is unknown or revoked.
    pub fn holder(&self, hash: &str) -> Option<Holder> {
        serde_json::from_slice(&fs_err::read(self.0.join(hash)).ok()?).ok()
    }

    /// Each with its hash, oldest first.
    pub fn all(&self) -> Vec<(String, Holder)> {
        let entries = fs_err::read_dir(&self.0).into_iter().flatten().flatten();
        let hashes = entries.filter_map(|entry| entry.file_name().into_string().ok());
        let mut all: Vec<_> =
            hashes.filter_map(|it| Some((it.clone(), self.holder(&it)?))).collect();
        all.sort_by_key(|(_, holder)| holder.created_at);
        all
    }

    /// Says how many it revoked.
    pub fn revoke(&self, name: &str, keep_newest: bool) -> Result<usize> {
        let mut own = self.all();
        own.retain(|(_, holder)| holder.name == name);
        if own.is_empty() {
            return Err(Error::config(format!("{name} has no token"))
                .with_hint("`loadgate token list` shows who has"));
        }
        own.truncate(own.len() - usize::from(keep_newest));
        own.iter().try_for_each(|(hash, _)| fs_err::remove_file(self.0.join(hash)))?;
        Ok(own.len())
    }
}
