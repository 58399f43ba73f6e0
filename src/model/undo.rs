//! What it takes to put a table back as it was before a load.

use serde::{Deserialize, Serialize};

use super::{LoadId, TableName};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Undo {
    pub load: LoadId,
    pub table: TableName,
    pub written: Written,
    /// The rows that it removed or changed were copied aside.
    pub kept: bool,
    /// It updated rows by their key.
    pub merged: bool,
    /// The key, by which rows that others refer to are put back in place.
    pub key: Vec<String>,
    pub empty_keys_match: bool,
    /// In a table that has snapshots, nothing is copied aside.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshots: Option<Snapshots>,
}

/// A table's snapshots on either side of a change. They are the same if it changed no row.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Snapshots {
    pub before: Option<i64>,
    pub after: Option<i64>,
}

/// Which of a table's rows are a load's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Written {
    All,
    /// Those that bear its id.
    Stamped,
    /// Those with the load's values in these columns, which were copied aside.
    Values(Vec<String>),
}
