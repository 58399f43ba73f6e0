//! The SQLite destination.

mod catalog;
mod driver;
mod insert;
mod retype;
mod types;

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use self::driver::SqliteDriver;
use super::address::file_in;
use super::backend::{Access, Backend, BackendConfig, Connected};
use super::sql::SqlDestination;
use super::{Capabilities, StoredColumn, Transactions};
use crate::ledger::{Engine, FileLocks, LedgerConnection};
use crate::model::{ColumnType, Error, Result};
use crate::sql::sqlite::Sqlite;

pub const CAPABILITIES: Capabilities = Capabilities {
    name: "SQLite",
    transactions: Transactions::SharedWithLedger,
    max_decimal_digits: None,
    keeps_deleted_rows_in: None,
};

pub fn configure(config: BackendConfig) -> Result<Arc<dyn Backend>> {
    let url = config.url.value(config.vault)?;
    let path =
        file_in(&url, "sqlite:").ok_or_else(|| Error::config("the URL names no SQLite file"))?;
    Ok(Arc::new(DatabaseFile(config.project.join(path))))
}

pub struct DatabaseFile(pub PathBuf);

impl Backend for DatabaseFile {
    fn capabilities(&self) -> Capabilities {
        CAPABILITIES
    }

    fn connect(self: Arc<Self>, access: Access) -> Result<Connected> {
        let path = &self.0;
        let database = Rc::new(match access {
            Access::Load => Sqlite::create(path)?,
            _ if path.exists() => Sqlite::open(path)?,
            // An empty name makes a database that is deleted when its connection closes.
            _ => Sqlite::open(Path::new(""))?,
        });
        let ledger = LedgerConnection {
            engine: Engine::Sqlite,
            sql: database.clone(),
            locks: Box::new(FileLocks::beside(database.path.clone())),
        };
        let destination = SqlDestination::new(SqliteDriver { database, access });
        Ok((Box::new(destination), ledger))
    }

    fn ledger_file(&self) -> Option<&Path> {
        Some(&self.0)
    }

    fn ledger_location(&self) -> String {
        self.0.display().to_string()
    }

    fn native_column(&self, kind: ColumnType) -> StoredColumn {
        types::native(kind)
    }

    fn parse_type(&self, declared: &str) -> Option<ColumnType> {
        types::stored(declared).kind
    }
}
