//! The databases that hold the tables. A destination carries out a [`Plan`] atomically, and decides
//! nothing.
//!
//! Each database has a folder of its own, and is registered in `address.rs`. The statements that
//! SQL databases with transactions share are in `sql/`.

mod address;
mod backend;
mod commit;
#[cfg(all(
    test,
    feature = "duckdb",
    feature = "mysql",
    feature = "postgres",
    feature = "trino"
))]
mod conformance;
#[cfg(feature = "duckdb")]
mod duckdb;
#[cfg(feature = "mysql")]
mod mysql;
mod plan;
#[cfg(feature = "postgres")]
mod postgres;
mod row_values;
#[cfg(any(feature = "duckdb", feature = "mysql", feature = "trino"))]
mod separate_ledger;
mod sql;
mod sqlite;
mod table;
#[cfg(feature = "trino")]
mod trino;

pub use self::address::Address;
pub use self::backend::Access;
pub use self::commit::{Applied, Change, CommitToken, Pending, SeparateCommit};
pub use self::plan::{ColumnChange, FormerSchema, LOAD_ID, Plan, PlannedColumn, Scope};
use self::plan::{LINE, StageKind};
pub use self::row_values::RowValues;
pub use self::table::{ExistingTable, Referrer, StoredColumn, TableTraits};
use crate::model::{Error, LoadId, Renames, Result, RowChanges, Sink, TableName, Undo};
use crate::sql::{Query, RowSink};

/// A database that holds tables. Every change to a table goes through [`Destination::prepare`] and
/// then [`Destination::apply`].
pub trait Destination: Catalog + Staging + UserSql + UndoData {
    fn capabilities(&self) -> Capabilities;

    /// Does all that can come before the commit. Another connection sees no row change.
    ///
    /// A database with transactions of its own adds the change to those that are prepared already,
    /// and they are applied together.
    fn prepare<'a>(&self, change: Change<'a>) -> Result<Pending<'a>>;

    /// Makes the change atomically. After an error, a separate commit may still take effect.
    fn apply(&self, pending: &Pending) -> Result<Applied>;

    /// Cancels a separate commit, started or not, and finds out whether it took effect. After
    /// `None`, it never will.
    fn resolve(&self, token: &CommitToken) -> Result<Option<Applied>>;

    /// Returns the id of the last commit whose token had this `last_of`. Only a database with
    /// [`Transactions::Own`] remembers it.
    fn last_commit(&self, _of: &str) -> Result<Option<String>> {
        Ok(None)
    }

    /// Undoes the changes that were prepared for a separate commit, and will not be applied.
    fn abandon(&self) {}

    /// Lets go of whatever would keep another program out of the database, until the next use.
    fn release(&self) {}
}

/// Which transactions a database has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Transactions {
    /// It holds the ledger, so any number of changes commit together with their records.
    SharedWithLedger,
    /// Several changes can commit together, as one [`SeparateCommit`].
    Own,
    /// Each statement is a [`SeparateCommit`].
    None,
}

/// What the engine needs to know of a kind of database.
#[derive(Clone, Copy)]
pub struct Capabilities {
    /// The database's name, for messages.
    pub name: &'static str,
    pub transactions: Transactions,
    /// The most digits that a decimal can have, if that is fewer than a contract allows.
    pub max_decimal_digits: Option<u16>,
    /// Where it keeps deleted rows that loadgate cannot remove, for messages.
    pub keeps_deleted_rows_in: Option<&'static str>,
}

impl Capabilities {
    pub fn shares_transaction(&self) -> bool {
        self.transactions == Transactions::SharedWithLedger
    }
}

/// What tables there are, and how to name them in a query.
pub trait Catalog {
    /// Fails unless the database can be reached, and is set up for loading.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// Whether the database is known not to exist, and would be made by its next use.
    fn is_missing(&self) -> bool {
        false
    }

    /// Returns the one spelling of a table's name in this destination.
    fn locate(&self, table: &TableName) -> Result<TableName>;

    fn describe(&self, table: &TableName) -> Result<Option<ExistingTable>>;

    /// Returns a query of these columns of a table; of all its columns, if none is given.
    fn select(&self, table: &TableName, columns: &[&str]) -> String;

    /// Returns an expression for a value as text, which compares exactly.
    fn as_text(&self, value: &str) -> String;

    /// Returns the highest number in a column, or 0. The rows of the loads `except` do not count.
    fn max_value(&self, table: &TableName, column: &str, except: &[LoadId]) -> Result<u64>;
}

/// Where a load's rows wait until they are published.
pub trait Staging {
    /// Returns a sink that fills the load's staged table. It replaces the table of an earlier try.
    fn stage<'a>(&'a self, plan: &'a Plan) -> Result<Box<dyn Sink + 'a>>;

    /// Returns the name by which the load's staged rows can be queried.
    fn staged_name(&self, load: LoadId) -> Result<Option<String>>;

    /// Returns a query of the plan's staged rows, without deletions, under the contract's column
    /// names.
    fn staged_rows(&self, plan: &Plan) -> Result<String>;

    /// Drops the load's staged table, and its secondary one.
    fn unstage(&self, load: LoadId) -> Result<()>;

    /// Unstages many loads, of which few if any have staged tables.
    fn unstage_all(&self, loads: &[LoadId]) -> Result<()> {
        loads.iter().try_for_each(|&load| self.unstage(load))
    }

    /// Drops only the load's secondary staged table.
    fn unstage_secondary(&self, load: LoadId) -> Result<()>;

    /// Drops a working table that the ledger lists. Returns false if that must be put off.
    fn drop_working_table(&self, name: &str) -> Result<bool>;

    /// Returns the loads whose rows the staged ones would replace.
    fn replaced_loads(&self, plan: &Plan) -> Result<Vec<LoadId>>;

    /// Counts what publishing the `rows` staged rows would do now.
    fn predict_changes(&self, plan: &Plan, rows: u64) -> Result<RowChanges>;

    /// Whether the rows can go straight into the table, and so be written only once.
    fn can_write_in_place(&self, _: &Plan) -> bool {
        false
    }

    /// Removes the rows that the load replaces, and returns their counts with a sink that writes
    /// straight into the table. Call it inside the ledger's transaction.
    fn write_in_place<'a>(&'a self, _: &'a Plan) -> Result<(Box<dyn Sink + 'a>, RowChanges)> {
        Err(Error::failed("this destination stages every load"))
    }

    /// Creates a working table in which to rebuild `table`, for a database whose transactions
    /// cannot hide the steps. It starts as a copy of the table, and belongs to `load`.
    fn create_draft(
        &self,
        _load: LoadId,
        _table: &TableName,
        _with_rows: bool,
    ) -> Result<TableName> {
        Err(Error::failed(
            "this destination rebuilds a table in a transaction",
        ))
    }
}

/// SQL that a user wrote.
pub trait UserSql {
    /// Runs a query read-only, and streams its rows.
    fn run_query(&self, query: &Query, rows: &mut dyn RowSink) -> Result<()>;

    /// Splits a process's script into the pieces that are each one [`Change::RunSql`].
    fn split_script(&self, script: &str) -> Result<Vec<String>> {
        Ok(vec![script.to_owned()])
    }
}

/// What is kept so that a load can be rolled back.
pub trait UndoData {
    /// Returns the version that the rows just written have until they are changed, if the database
    /// has row versions.
    fn row_version(&self, _: &TableName, _in_place: bool) -> Result<Option<String>> {
        Ok(None)
    }

    /// Whether the table has exactly this many rows, and all of them have this version.
    fn is_unchanged_since(&self, _: &TableName, _version: &str, _rows: u64) -> Result<bool> {
        Ok(false)
    }

    /// Counts the load's `rows` that are still in the table, and the rows that a rollback would
    /// remove.
    fn count_written(&self, undo: &Undo, rows: u64, renames: &Renames) -> Result<(u64, u64)>;

    /// Counts the rows that were saved for a rollback. Returns `None` if none had to be saved.
    fn count_saved_rows(&self, undo: &Undo) -> Result<Option<u64>>;

    /// Returns the tables that hold the load's undo data, or `None` if no rows can be erased from
    /// that. The first has the saved rows, if there are any.
    fn undo_tables(&self, _: &Undo) -> Option<[TableName; 2]> {
        None
    }

    /// Keeps the undo data of a load that is being recorded as published. Until then, a database
    /// that commits separately counts it among the working tables to drop.
    fn keep_undo(&self, _: &Undo) -> Result<()> {
        Ok(())
    }

    /// Drops the load's undo data.
    fn drop_undo(&self, undo: &Undo) -> Result<()>;
}
