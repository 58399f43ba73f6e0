//! The steps of a load that each SQL database does in its own way.

use super::dialect::Dialect;
use super::text::rename_column;
use super::working_tables::WorkingTableList;
use crate::destination::{Capabilities, ExistingTable, Plan, PlannedColumn};
use crate::model::{ColumnType, Error, Result, Sink, TableName};
use crate::sql::Sql;

/// How a working table is about to be joined.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum JoinKind {
    /// It is read once, from start to end.
    Scan,
    /// Its rows are looked up by the join's columns.
    Lookup,
}

/// One connection to a SQL database.
pub trait Driver: Dialect {
    fn sql(&self) -> &dyn Sql;

    fn capabilities(&self) -> Capabilities;

    /// Returns the one spelling of a table's name in this database.
    fn locate(&self, table: &TableName) -> Result<TableName>;

    fn describe(&self, table: &TableName) -> Result<Option<ExistingTable>>;

    /// Returns false if one query shows that none of these working tables exists.
    fn any_may_exist(&self, _tables: &[TableName]) -> Result<bool> {
        Ok(true)
    }

    /// Returns the full name of one of loadgate's working tables.
    fn working_table(&self, name: &str) -> TableName;

    /// Returns the ledger's list of working tables, or `None` if each is dropped at once.
    fn working_table_list(&self) -> Option<WorkingTableList<'_>> {
        None
    }

    /// Returns `None` if the database shares the ledger's transaction.
    fn own_transactions(&self) -> Option<&dyn OwnTransactions> {
        None
    }

    /// Creates a working table that has a query's rows. `lock_rows` follows the query.
    fn create_table_as(&self, table: &str, select: &str, lock_rows: &str) -> Result<()> {
        self.sql()
            .script(&format!("CREATE TABLE {table} AS {select} {lock_rows}"))
    }

    /// Returns every column of `t`, for a query.
    fn all_columns(&self, _table: &TableName) -> Result<String> {
        Ok("t.*".to_owned())
    }

    /// Creates the table `staged`, and returns a sink that writes to it. The table has a
    /// [`LINE`](crate::destination::LINE), unless it is to become the plan's table.
    fn create_staged<'a>(
        &'a self,
        staged: &TableName,
        plan: &'a Plan,
    ) -> Result<Box<dyn Sink + 'a>>;

    /// Whether [`Driver::insert_in_place`] can write the plan's columns.
    fn can_insert_in_place(&self, _plan: &Plan) -> bool {
        false
    }

    /// Returns a sink that adds rows to the plan's table, inside a transaction.
    fn insert_in_place<'a>(&'a self, _plan: &'a Plan) -> Result<Box<dyn Sink + 'a>> {
        let database = self.capabilities().name;
        Err(Error::failed(format!("{database} stages every load")))
    }

    /// Turns the staged table into the plan's table, which does not exist yet.
    fn promote_staged(&self, staged: &TableName, plan: &Plan) -> Result<()>;

    /// Runs a statement that needs an exclusive lock on a table.
    fn alter(&self, statement: &str) -> Result<()>;

    /// Gives columns new names, which may be one another's. Call it in a transaction.
    fn rename_columns(&self, table: &str, renames: &[(&str, &str)]) -> Result<()> {
        let temporary = |index| format!("_loadgate_{index}");
        for (index, (old, _)) in renames.iter().enumerate() {
            self.alter(&rename_column(self, table, old, &temporary(index)))?;
        }
        for (index, (_, new)) in renames.iter().enumerate() {
            self.alter(&rename_column(self, table, &temporary(index), new))?;
        }
        Ok(())
    }

    /// Changes a column's type, and keeps its values.
    fn retype(&self, table: &TableName, column: &PlannedColumn, from: ColumnType) -> Result<()>;

    /// Allows updates and deletes in a table whose traits say that it lacks a replica identity.
    fn add_replica_identity(&self, _table: &TableName) -> Result<()> {
        Ok(())
    }

    /// Drops a table if it exists, unless that means waiting for its readers. Returns whether the
    /// table is gone.
    fn try_drop(&self, table: &str) -> Result<bool>;

    /// See [`Catalog::is_missing`](crate::destination::Catalog::is_missing).
    fn is_missing(&self) -> bool {
        false
    }

    /// See [`Destination::release`](crate::destination::Destination::release).
    fn release(&self) {}

    /// Prepares a working table for a user's queries.
    fn prepare_queries(&self, _table: &TableName) -> Result<()> {
        Ok(())
    }

    /// Has joins look rows up by the plan's key, until [`Driver::end_large_merge`]. Returns false,
    /// and does nothing, if that would gain nothing or no index makes the key unique.
    fn begin_large_merge(&self, _plan: &Plan) -> Result<bool> {
        Ok(false)
    }

    fn end_large_merge(&self) -> Result<()> {
        Ok(())
    }

    /// Locks a table against other writers, unless that means a long wait. Returns whether it did.
    fn try_lock(&self, _table: &str) -> Result<bool> {
        Ok(false)
    }

    /// Prepares a working table for a join on `columns`.
    fn prepare_join(&self, table: &TableName, columns: &[&str], kind: JoinKind) -> Result<()>;
}

/// The further steps of a database that commits apart from the ledger.
///
/// No table's definition changes in a transaction once that has changed the table's rows. A change
/// that needs this order is made on a draft, which then takes the table's place.
pub trait OwnTransactions {
    fn ledger(&self) -> &dyn Sql;

    /// Whether a statement that defines a table commits the open transaction. Then a new table
    /// appears, and one with new types takes an old one's place, by `RENAME TABLE`.
    fn ddl_commits(&self) -> bool;

    /// Creates the schema of a table that is about to be made, if it is missing.
    fn create_schema_of(&self, table: &TableName) -> Result<()>;

    /// Creates an empty table that takes the rows that `table` takes, and has its defaults.
    fn copy_definition(&self, table: &TableName, copy: &TableName) -> Result<()>;

    /// Returns a text that changes if the table's rows do.
    fn checksum(&self, table: &TableName) -> Result<String>;

    /// Whether a column whose type was `from` is declared as it was.
    fn is_stored_alike(&self, column: &PlannedColumn, from: ColumnType) -> bool;

    /// Gives a table that loadgate made an index on `key` and on no former key, if the database
    /// needs one. The index need not be unique, since queries check the key.
    fn index_key(&self, _table: &TableName, _key: &[&str]) -> Result<()> {
        Ok(())
    }
}
