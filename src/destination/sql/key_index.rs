//! Keeps the key of a table that loadgate made unique: by an index, or else by queries.

use sha2::{Digest, Sha256};

use super::driver::Driver;
use super::publish::PlanRunner;
use super::text::{joined, name_list};
use super::write_checks::rejected_row_error;
use crate::destination::{LINE, Scope};
use crate::model::{Error, ErrorKind, Position, Result, TableName};

const NOT_UNIQUE: &str = "the table's rows are not unique under the new `key`";

fn index_name(table: &TableName) -> String {
    let hash = hex::encode(Sha256::digest(table.to_string()));
    format!("_loadgate_key_{}", &hash[..16])
}

pub fn drop_key_index(driver: &dyn Driver, table: &TableName) -> Result<()> {
    if driver.own_transactions().is_some() {
        return Ok(());
    }
    driver.alter(&driver.drop_index(table, &index_name(table)))
}

/// Does nothing if `key` is empty.
pub fn create_key_index(driver: &dyn Driver, table: &TableName, key: &[&str]) -> Result<()> {
    if key.is_empty() {
        return Ok(());
    }
    if driver.own_transactions().is_some() {
        return check_key_is_unique(driver, table, key).map_err(|error| error.at(NOT_UNIQUE));
    }
    // If the table's owner renamed an earlier table, its index still has this name.
    drop_key_index(driver, table)?;
    let create = format!(
        "CREATE UNIQUE INDEX {} ON {} ({})",
        index_name(table),
        driver.qualified_name(table),
        name_list(driver, key)
    );
    driver
        .sql()
        .script(&create)
        .map_err(|error| match error.kind() {
            ErrorKind::Held => error.at(NOT_UNIQUE),
            _ => error,
        })
}

/// Fails if two of the table's rows have one key. As in an index, a null equals nothing.
pub fn check_key_is_unique(driver: &dyn Driver, table: &TableName, key: &[&str]) -> Result<()> {
    let has_value = |name: &&str| format!("{} IS NOT NULL", driver.quote(name));
    let repeated = format!(
        "SELECT 1 FROM {} WHERE {} GROUP BY {} HAVING count(*) > 1 LIMIT 1",
        driver.qualified_name(table),
        joined(key.iter().map(has_value), " AND "),
        name_list(driver, key)
    );
    match driver.sql().first(&repeated, &[])? {
        Some(_) => Err(Error::held("two rows would have the same key")),
        None => Ok(()),
    }
}

impl PlanRunner<'_> {
    /// Indexes the key before any row changes, in a database that could not do so afterwards.
    pub fn index_key_early(&self, table: &TableName) -> Result<()> {
        let plan = self.plan;
        match self.driver.own_transactions() {
            Some(own) if plan.owned && (plan.index_key || !plan.key.is_empty()) => {
                own.index_key(table, &self.names(&plan.key))
            }
            _ => Ok(()),
        }
    }

    /// Makes sure of a new key, once the rows are written.
    pub fn index_key(&self) -> Result<()> {
        let plan = self.plan;
        // The reader has found the load's own keys to be distinct.
        let has_only_new_rows = plan.create || plan.empties_table();
        if !plan.index_key || (has_only_new_rows && self.driver.own_transactions().is_some()) {
            return Ok(());
        }
        create_key_index(self.driver, &plan.table, &self.names(&plan.key))
    }

    /// Fails if a row that is to be added has the key of one that stays, where no index would.
    pub fn check_keys_are_new(&self) -> Result<()> {
        let Self {
            plan,
            driver,
            table,
            staged,
            ..
        } = self;
        let may_repeat = !plan.key.is_empty() && !plan.merge && plan.scope != Scope::All;
        if !(may_repeat && plan.owned && driver.own_transactions().is_some()) {
            return Ok(());
        }
        let key = || plan.columns_at(&plan.key);
        let as_text = |column| driver.cast_to_text(&driver.staged_value(column));
        let select = format!(
            "SELECT s.{LINE}, {} FROM {staged} AS s JOIN {table} AS t ON {} ORDER BY 1 LIMIT 1",
            joined(key().map(as_text), ", "),
            self.same_values(&plan.key, false)
        );
        let Some(row) = self.sql.first(&select, &[])? else {
            return Ok(());
        };
        Err(rejected_row_error(
            plan,
            Position(row.count(0)),
            key().zip((1..=plan.key.len()).map(|at| row.optional(at))),
            Error::held("a row with this key is already there"),
        ))
    }
}
