//! Drops working tables without ever waiting for their readers.
//!
//! A backup, or a person who looks at a held load's rows, may keep a table locked for hours. Such a
//! table is listed in the ledger, and a later run drops it.

use super::driver::Driver;
use super::text::load_list;
use crate::model::{LoadId, Result, TableName};
use crate::sql::{Sql, params};

/// The ledger's list of the working tables that have not been dropped yet.
pub struct WorkingTableList<'a> {
    pub sql: &'a dyn Sql,
    /// The name of the list's own table on that connection.
    pub table: String,
}

impl<'a> WorkingTableList<'a> {
    pub const TABLE: &'static str = "_loadgate_working";

    /// Returns the list in a ledger that is apart from the destination.
    pub fn in_ledger(sql: &'a dyn Sql) -> Self {
        Self {
            sql,
            table: Self::TABLE.to_owned(),
        }
    }

    /// Lists a table, unless it is listed already.
    pub fn add(&self, name: &str, load: LoadId, keep_while_held: bool) -> Result<()> {
        self.insert(name, load, keep_while_held, "DO NOTHING")
    }

    /// Lists a table, or changes whether a listed one is kept.
    pub(super) fn set(&self, name: &str, load: LoadId, keep_while_held: bool) -> Result<()> {
        let on_conflict = "(name) DO UPDATE SET kept = $3";
        self.insert(name, load, keep_while_held, on_conflict)
    }

    fn insert(&self, name: &str, load: LoadId, kept: bool, on_conflict: &str) -> Result<()> {
        let table = &self.table;
        let insert = format!("INSERT INTO {table} VALUES ($1, $2, $3) ON CONFLICT {on_conflict}");
        self.sql
            .execute(&insert, params![name, load, i64::from(kept)])?;
        Ok(())
    }

    /// Returns the listed table that has a held load's rows.
    pub fn staged_table_of(&self, load: LoadId) -> Result<Option<String>> {
        let table = &self.table;
        let select = format!("SELECT name FROM {table} WHERE load_id = $1 AND kept = 1");
        let row = self.sql.first(&select, params![load])?;
        Ok(row.map(|row| row.text(0)))
    }

    /// Allows all of these loads' listed tables to be dropped.
    pub fn release(&self, loads: &[LoadId]) -> Result<()> {
        let (table, loads) = (&self.table, load_list(loads));
        let update = format!("UPDATE {table} SET kept = 0 WHERE load_id IN ({loads})");
        self.sql.execute(&update, &[])?;
        Ok(())
    }
}

/// Returns a working table whose name no other try has.
pub fn unique_table(driver: &dyn Driver, prefix: &str, load: LoadId) -> TableName {
    driver.working_table(&format!("{prefix}_{load}_{:08x}", fastrand::u32(..)))
}

/// Prepares for a working table that no rollback of the ledger would remove, by listing it.
pub fn list_before_creating(driver: &dyn Driver, table: &TableName, load: LoadId) -> Result<()> {
    if let (Some(own), Some(list)) = (driver.own_transactions(), driver.working_table_list()) {
        list.set(&driver.qualified_name(table), load, false)?;
        own.create_schema_of(table)?;
    }
    Ok(())
}

/// Drops a table, or lists it for later. Returns whether the table is gone now.
///
/// In a database that does not hold the ledger it is always listed, since the change that makes it
/// useless may not commit.
pub fn drop_or_list(driver: &dyn Driver, table: &TableName, load: LoadId) -> Result<bool> {
    let name = driver.qualified_name(table);
    let list = driver.working_table_list();
    let must_wait = list.is_some() && driver.own_transactions().is_some();
    let is_gone = !must_wait && driver.try_drop(&name)?;
    if !is_gone && let Some(list) = list {
        list.set(&name, load, false)?;
    }
    Ok(is_gone)
}

/// Takes a table off the list, because it is to stay, or its name is about to be used again.
pub fn unlist(driver: &dyn Driver, table: &TableName) -> Result<()> {
    if let Some(list) = driver.working_table_list() {
        let delete = format!("DELETE FROM {} WHERE name = $1", list.table);
        list.sql
            .execute(&delete, params![driver.qualified_name(table)])?;
    }
    Ok(())
}

/// The tables that hold a load's undo data.
pub struct UndoTables {
    /// The rows that the load removed or changed.
    pub rows: TableName,
    /// The values that identify the load's own rows, in a table with no `_load_id`.
    pub values: TableName,
}

impl UndoTables {
    pub fn of(driver: &dyn Driver, load: LoadId, attempt: Option<u32>) -> Self {
        let suffix = attempt.map_or(String::new(), |attempt| format!("_{attempt:08x}"));
        Self {
            rows: driver.working_table(&format!("_loadgate_undo_{load}{suffix}")),
            values: driver.working_table(&format!("_loadgate_undo_{load}_values{suffix}")),
        }
    }
}
