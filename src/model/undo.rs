//! The information that a rollback needs.

use serde::{Deserialize, Serialize};

use super::{LoadId, TableName};

/// The information needed to roll back one load.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Undo {
    pub load: LoadId,
    pub table: TableName,
    pub written: LoadRows,
    /// Whether the rows that the load removed or changed were saved.
    pub kept: bool,
    /// Whether the load updated rows by their key.
    pub merged: bool,
    /// The key columns. Rows that other tables refer to are restored in place, by key.
    pub key: Vec<String>,
    pub empty_keys_match: bool,
    /// The snapshots around the load, if the table has snapshots. No rows are saved then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshots: Option<Snapshots>,
    /// The number of rows that were saved. Ledger format 1 did not record it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept_rows: Option<u64>,
    /// A random number in the names of the saved rows' tables, in a database that does not hold
    /// the ledger. It keeps them apart from those of another try, and of another ledger's load.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attempt: Option<u32>,
}

/// A table's snapshots before and after a change. They are equal if no row changed.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Snapshots {
    pub before: Option<i64>,
    pub after: Option<i64>,
}

/// How to find the rows that a load wrote to a table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LoadRows {
    All,
    /// The rows that carry the load's id.
    Stamped,
    /// The rows that have the load's values in these columns. Those values were saved.
    Values(Vec<String>),
}
