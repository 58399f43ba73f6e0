//! The text of each contract that a load was read under, by its hash.

use super::{Ledger, LoadRecord};
use crate::config::Contract;
use crate::model::{Result, TableName};
use crate::sql::params;

impl Ledger {
    /// Stores a contract's text, so that a load can later be re-read under the same contract.
    pub fn save_contract(&self, contract: &Contract) -> Result<()> {
        let insert = "INSERT INTO _loadgate_contracts VALUES ($1, $2) ON CONFLICT DO NOTHING";
        self.sql
            .execute(insert, params![&contract.hash, &contract.text])
            .map(drop)
    }

    /// Returns the contract that the load was last evaluated under.
    pub fn contract_of(&self, record: &LoadRecord) -> Result<Contract> {
        let name = record.load.feed.as_ref().unwrap_or(&record.load.table);
        let mut contract = Contract::stored(name, self.contract_text(record)?)?;
        // A table that was named after its feed keeps that name when the feed is renamed.
        let table = TableName::parse(&record.load.table).name;
        if record.load.feed.is_some() && !table.eq_ignore_ascii_case(name) {
            contract.spec.table.name.get_or_insert(table);
        }
        Ok(contract)
    }

    pub(super) fn contract_text(&self, record: &LoadRecord) -> Result<String> {
        let select = "SELECT toml FROM _loadgate_contracts WHERE hash = $1";
        let text = self
            .sql
            .query_value(select, params![&record.contract], "toml")?;
        Ok(text.unwrap_or_default())
    }
}
