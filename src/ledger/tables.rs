//! The tables that loadgate made, which are the only ones that it may alter.

use serde::{Deserialize, Serialize};

use super::{Ledger, from_json, to_json};
use crate::model::{KnownColumn, Result, TableName};
use crate::sql::params;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MadeTable {
    /// The feed that last loaded it; none if a load with no contract did.
    pub feed: Option<String>,
    /// Their types, which the database's own may not tell apart.
    pub columns: Vec<KnownColumn>,
    /// The columns of its unique index.
    pub key: Vec<String>,
}

impl Ledger {
    pub fn made_table(&self, table: &TableName) -> Result<Option<MadeTable>> {
        let select = "SELECT made FROM _loadgate_tables WHERE identity = $1";
        let row = self.sql.first(select, params![table.to_string()])?;
        row.map(|row| from_json(&row.text(0))).transpose()
    }

    pub fn note_made_table(&self, table: &TableName, made: &MadeTable) -> Result<()> {
        let upsert = "INSERT INTO _loadgate_tables VALUES ($1, $2)
            ON CONFLICT (identity) DO UPDATE SET made = $2";
        self.sql.execute(upsert, params![table.to_string(), to_json(made)?]).map(drop)
    }
}
