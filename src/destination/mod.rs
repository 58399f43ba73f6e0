//! The tables. A destination carries out a [`Plan`] atomically, and decides nothing.

mod change;
mod plan;
mod relational;
mod sqlite;

use std::path::{Path, PathBuf};
use std::rc::Rc;

pub use self::plan::{Existing, LOAD_ID, Plan, Planned, Referrer, Reshape, Scope, StoredColumn};
use crate::config::Expanded;
use crate::model::{ColumnType, Error, LoadId, Result, Sink, TableName};
use crate::sql::Sql;
use crate::sql::sqlite::Sqlite;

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

    fn unstage(&self, load: LoadId) -> Result<()>;

    /// The loads whose rows the staged ones would take the place of.
    fn displaced_loads(&self, plan: &Plan) -> Result<Vec<LoadId>>;

    /// Moves the `rows` staged rows into the table, as part of the ledger's transaction.
    fn publish(&self, plan: &Plan, rows: u64) -> Result<()>;
}

/// The right to work on a queue or a table. It ends when dropped, or with its process.
pub trait Lease {
    /// Fails if the lease has been taken over, and else keeps it until the transaction ends.
    fn confirm(&self) -> Result<()>;
}

/// Where the destination is.
#[derive(Clone, Debug)]
pub enum Address {
    Sqlite(PathBuf),
}

/// A destination, and the connection that the ledger shares with it.
pub type Connected = (Box<dyn Destination>, Rc<dyn Sql>);

impl Address {
    /// A relative path starts at `project`.
    pub fn parse(url: &Expanded, project: &Path) -> Result<Self> {
        let value = url.value()?;
        match value.split_once(':') {
            Some(("sqlite", path)) if !matches!(path, "" | "//" | ":memory:") => {
                Ok(Self::Sqlite(project.join(path.strip_prefix("//").unwrap_or(path))))
            }
            _ => Err(Error::config(format!("`{url}` is not a destination"))
                .with_hint("write sqlite:PATH")),
        }
    }

    /// The column that loadgate would make for a type.
    pub fn native(&self, kind: ColumnType) -> StoredColumn {
        match self {
            Self::Sqlite(_) => sqlite::native(kind),
        }
    }

    /// Connects in order to load, making the database if need be.
    pub fn connect(&self) -> Result<Connected> {
        match self {
            Self::Sqlite(path) => Ok(sqlite::connected(Sqlite::create(path)?)),
        }
    }

    /// Connects in order to look, if there is a database.
    pub fn visit(&self) -> Result<Option<Connected>> {
        match self {
            Self::Sqlite(path) if !path.exists() => Ok(None),
            Self::Sqlite(path) => Ok(Some(sqlite::connected(Sqlite::open(path)?))),
        }
    }
}
