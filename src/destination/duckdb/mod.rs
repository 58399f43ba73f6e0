//! The DuckDB destination.

mod append;
mod catalog;
mod driver;
mod types;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::driver::DuckdbDriver;
use super::address::file_in;
use super::backend::{Access, Backend, BackendConfig, Connected};
use super::sql::SqlDestination;
use super::{Address, Capabilities, StoredColumn, Transactions};
use crate::config::Interpolated;
use crate::model::{ColumnType, Error, Result};
use crate::sql::duckdb::{Duckdb, Target, identity};

pub const CAPABILITIES: Capabilities = Capabilities {
    name: "DuckDB",
    transactions: Transactions::Own,
    keeps_deleted_rows_in: Some("DuckDB's file, until COPY FROM DATABASE writes a new one"),
    max_decimal_digits: Some(types::MAX_DIGITS),
};

pub fn configure(config: BackendConfig) -> Result<Arc<dyn Backend>> {
    let BackendConfig {
        url,
        keys,
        project,
        vault,
        ..
    } = config;
    let path_of = |url: &Interpolated| match file_in(&url.value(vault)?, "duckdb:") {
        Some(path) => Ok(project.join(path)),
        None => Err(Error::config("the URL names no DuckDB file")),
    };
    let value = |key: &Option<Interpolated>| key.as_ref().map(|key| key.value(vault)).transpose();
    let from_environment = || std::env::var_os("LOADGATE_DUCKDB_LIBRARY").map(PathBuf::from);
    // A rehearsal's ledger is found again when the project is moved with its file.
    let name_in_project = |url: &Interpolated| {
        let path = identity(&path_of(url)?);
        let below = path.strip_prefix(identity(project)).unwrap_or(&path);
        Ok(below.display().to_string())
    };
    Ok(Arc::new(File {
        target: Target {
            path: path_of(url)?,
            library: value(&keys.library)?
                .map(|path| project.join(path))
                .or_else(from_environment),
            lock_timeout: keys.lock_timeout(),
            writes: false,
        },
        schema: value(&keys.schema)?.unwrap_or_else(|| "main".to_owned()),
        staging_schema: value(&keys.staging_schema)?.unwrap_or_else(|| "_loadgate".to_owned()),
        ledger: Address::of_separate_ledger(config, name_in_project)?,
    }))
}

struct File {
    target: Target,
    schema: String,
    staging_schema: String,
    ledger: Address,
}

impl Backend for File {
    fn capabilities(&self) -> Capabilities {
        CAPABILITIES
    }

    fn tables_file(&self) -> Option<&Path> {
        Some(&self.target.path)
    }

    /// Connects only to the ledger, so that files are taken in while another program holds the file.
    fn connect(self: Arc<Self>, access: Access) -> Result<Connected> {
        let ledger = self.ledger.connect_ledger(access)?;
        let writes = access == Access::Load;
        let driver = DuckdbDriver {
            database: Duckdb::new(Target {
                writes,
                ..self.target.clone()
            }),
            ledger: ledger.sql.clone(),
            writes,
            schema: self.schema.clone(),
            staging_schema: self.staging_schema.clone(),
        };
        Ok((Box::new(SqlDestination::new(driver)), ledger))
    }

    fn separate_ledger(&self) -> Option<&Address> {
        Some(&self.ledger)
    }

    fn native_column(&self, kind: ColumnType) -> StoredColumn {
        types::native(kind)
    }

    fn parse_type(&self, declared: &str) -> Option<ColumnType> {
        Some(types::kind_of(declared))
    }
}
