//! What a [`CommitToken`] holds for Trino.
//!
//! The ledger stores this JSON with each intent, and a later version may have to resolve it. So
//! the stored names must never change.

use serde::{Deserialize, Serialize};

use crate::destination::CommitToken;
use crate::model::{Error, LoadId, Result, TableName};
use crate::net::trino::QueuedQuery;

/// A statement that Trino has accepted and not yet started.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PendingStatement {
    #[serde(rename = "posted")]
    pub query: QueuedQuery,
    #[serde(rename = "trace")]
    pub evidence: CommitEvidence,
}

/// What shows afterwards that a statement took effect.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum CommitEvidence {
    /// The table has a snapshot that names the query, and rows with this `load_id`.
    #[serde(rename = "snapshot")]
    NewSnapshot {
        table: TableName,
        before: Option<i64>,
        #[serde(rename = "stamp")]
        load_id: Option<LoadId>,
    },
    /// The table no longer descends from the snapshot `from`.
    #[serde(rename = "return")]
    RolledBack { table: TableName, from: i64 },
    /// Nothing shows it, since a user's statement may do anything.
    #[serde(rename = "unknown")]
    Unknown,
}

impl PendingStatement {
    pub fn to_token(&self) -> Result<CommitToken> {
        Ok(CommitToken {
            last_of: None,
            id: self.query.id.clone(),
            details: serde_json::to_value(self).map_err(Error::failed)?,
        })
    }

    pub fn from_token(token: &CommitToken) -> Result<Self> {
        Self::deserialize(&token.details)
            .map_err(|error| Error::failed(error).at("the ledger is damaged"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reads a stored token with this evidence, and checks that it is written back the same.
    fn read_stored(evidence: &str) -> CommitEvidence {
        let query = r#"{"id":"20261227_072534_00019_ueivk","start":"/v1/statement/queued/q/y/1"}"#;
        let json = format!(r#"{{"posted":{query},"trace":{evidence}}}"#);
        let stored = CommitToken {
            id: "20261227_072534_00019_ueivk".to_owned(),
            details: serde_json::from_str(&json).unwrap(),
            last_of: None,
        };
        let statement = PendingStatement::from_token(&stored).unwrap();
        let written = statement.to_token().unwrap();
        assert_eq!(written.id, stored.id);
        assert_eq!(written.details, stored.details);
        statement.evidence
    }

    #[test]
    fn the_stored_json_keeps_its_names() {
        let snapshot = r#"{"snapshot":{"table":{"schema":"shop","name":"events"},
            "before":8896063936383285826,"stamp":2}}"#;
        assert!(matches!(
            read_stored(snapshot),
            CommitEvidence::NewSnapshot {
                before: Some(8_896_063_936_383_285_826),
                load_id: Some(2),
                ..
            }
        ));
        let rollback = r#"{"return":{"table":{"schema":"shop","name":"events"},"from":7}}"#;
        assert!(matches!(
            read_stored(rollback),
            CommitEvidence::RolledBack { from: 7, .. }
        ));
        assert!(matches!(
            read_stored(r#""unknown""#),
            CommitEvidence::Unknown
        ));
    }
}
