//! The tables. A destination carries out a [`Plan`] atomically, and decides nothing.

mod blame;
mod change;
mod plan;
mod postgres;
mod referrers;
mod relational;
mod shape;
mod sqlite;
mod undo;

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

pub use self::plan::{
    Existing, Former, LOAD_ID, Plan, Planned, Referrer, Reshape, Scope, StoredColumn,
};
use crate::config::{DestinationSettings, Expanded, Vault};
use crate::model::{ColumnType, Error, LoadId, Result, Sink, TableName, Undo};
use crate::sql::{Query, Rows, Sql};

pub trait Destination {
    /// Becomes the only worker on `name`, among all processes. If another is, it waits for its
    /// turn, or without `wait` gives none. A dead worker's lease is taken over.
    fn lease(&self, name: &str, wait: bool) -> Result<Option<Box<dyn Lease + '_>>>;

    /// The one spelling of a table's name in this destination.
    fn locate(&self, table: &TableName) -> Result<TableName>;

    fn describe(&self, table: &TableName) -> Result<Option<Existing>>;

    /// Starts the load's own table, in place of any earlier try's.
    fn stage<'a>(&'a self, plan: &'a Plan) -> Result<Box<dyn Sink + 'a>>;

    /// The name by which the load's staged rows can be queried.
    fn staged_name(&self, load: LoadId) -> String;

    /// Drops the load's staged rows, and any spare ones.
    fn unstage(&self, load: LoadId) -> Result<()>;

    fn unstage_spare(&self, load: LoadId) -> Result<()>;

    /// A query of the plan's staged rows, under the contract's names, readied to be read.
    fn staged_rows(&self, plan: &Plan) -> Result<String>;

    /// Streams the rows of a user's query, which can change nothing.
    fn read(&self, query: &Query, rows: &mut dyn Rows) -> Result<()>;

    /// Runs a process's statements, as part of the ledger's transaction.
    fn perform(&self, script: &str, timeout: Duration) -> Result<()>;

    /// The highest number in a column, apart from the rows of some loads; 0 if there is none.
    fn highest(&self, table: &TableName, column: &str, except: &[LoadId]) -> Result<u64>;

    /// A query of some of a table's columns, or with none of all.
    fn select(&self, table: &TableName, columns: &[&str]) -> String;

    /// The loads whose rows the staged ones would take the place of.
    fn displaced_loads(&self, plan: &Plan) -> Result<Vec<LoadId>>;

    /// Moves the `rows` staged rows into the table, as part of the ledger's transaction.
    fn publish(&self, plan: &Plan, rows: u64) -> Result<()>;

    /// Whether the rows can go straight into the table, and so be written only once.
    fn can_write_in_place(&self, plan: &Plan) -> bool;

    /// Does that, in the place of staging and publishing, as part of the ledger's transaction.
    fn write_in_place<'a>(&'a self, plan: &'a Plan) -> Result<Box<dyn Sink + 'a>>;

    /// A mark that the rows just written bear until they are changed, if the database has one.
    fn mark(&self, table: &TableName, in_place: bool) -> Result<Option<String>>;

    /// Whether the table has just so many rows, and all of them bear the mark.
    fn bears(&self, table: &TableName, mark: &str, rows: u64) -> Result<bool>;

    /// How many of the table's rows are the load's, and how many a rollback would remove.
    fn count_written(&self, undo: &Undo) -> Result<(u64, u64)>;

    /// Removes the load's rows and puts back those that were kept, as part of the ledger's transaction.
    fn restore(&self, undo: &Undo, former: &Former) -> Result<()>;

    /// Drops what was kept for a rollback.
    fn forget(&self, undo: &Undo) -> Result<()>;
}

/// The right to work on a queue or a table. It ends when dropped, or with its process.
pub trait Lease {
    /// Fails if the lease has been taken over, and else keeps it until the transaction ends.
    fn confirm(&self) -> Result<()>;
}

/// Where the destination is.
#[derive(Clone)]
pub enum Address {
    Sqlite(PathBuf),
    Postgres(Arc<postgres::Server>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Makes the database, or its schemas, if need be.
    Load,
    /// Makes nothing.
    Look,
    /// Makes nothing that lasts: rows are staged in temporary tables.
    Rehearse,
}

/// A destination, and the connection that the ledger shares with it.
pub type Connected = (Box<dyn Destination>, Rc<dyn Sql>);

impl Address {
    /// A relative path starts at `project`.
    pub fn parse(
        url: &Expanded,
        settings: &DestinationSettings,
        project: &Path,
        vault: &Vault,
    ) -> Result<Self> {
        let value = url.value(vault)?;
        match value.split_once(':') {
            Some(("sqlite", path)) if !matches!(path, "" | "//" | ":memory:") => {
                Ok(Self::Sqlite(project.join(path.strip_prefix("//").unwrap_or(path))))
            }
            Some(("postgres" | "postgresql", rest)) if rest.starts_with("//") => {
                Ok(Self::Postgres(Arc::new(postgres::Server::new(url, settings, vault)?)))
            }
            _ => Err(Error::config(format!("`{url}` is not a destination"))
                .with_hint("write sqlite:PATH or postgres://USER@HOST/DATABASE")),
        }
    }

    /// The column that loadgate would make for a type.
    pub fn native(&self, kind: ColumnType) -> StoredColumn {
        match self {
            Self::Sqlite(_) => sqlite::native(kind),
            Self::Postgres(_) => postgres::native(kind),
        }
    }

    /// The type of a query's column, from the database's name for it.
    pub fn kind_of(&self, declared: &str) -> Option<ColumnType> {
        match self {
            Self::Sqlite(_) => sqlite::stored(declared).kind,
            Self::Postgres(_) => Some(postgres::kind_of(declared)),
        }
    }

    /// How many threads can be connected at once.
    pub fn most_sessions(&self) -> usize {
        match self {
            Self::Sqlite(_) => usize::MAX,
            Self::Postgres(server) => server.most_sessions(),
        }
    }

    pub fn connect(&self, purpose: Purpose) -> Result<Connected> {
        match self {
            Self::Sqlite(path) => sqlite::connect(path, purpose),
            Self::Postgres(server) => server.connect(purpose),
        }
    }
}
