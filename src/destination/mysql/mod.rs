//! The MySQL and MariaDB destination.

mod catalog;
mod dialect;
mod driver;
mod key_index;
mod load_data;
mod types;

use std::sync::Arc;
use std::time::Duration;

use self::driver::MysqlDriver;
use super::backend::{Access, Backend, BackendConfig, Connected};
use super::sql::SqlDestination;
use super::{Address, Capabilities, StoredColumn, Transactions};
use crate::config::Interpolated;
use crate::model::{ColumnType, Result};
use crate::sql::mysql::{Mysql, Target, first_committing_statement};

pub const CAPABILITIES: Capabilities = Capabilities {
    name: "MySQL",
    transactions: Transactions::Own,
    keeps_deleted_rows_in: Some(
        "MySQL's binary log and replicas, and its files until an OPTIMIZE TABLE",
    ),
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
    let target = Target::new(url, keys, project, vault)?;
    let or_urls = |key: &Option<Interpolated>| match key {
        Some(name) => name.value(vault),
        None => Ok(target.database.clone()),
    };
    let ledger = Address::of_separate_ledger(config, |url| {
        let Target {
            place, database, ..
        } = Target::new(url, keys, project, vault)?;
        Ok(format!("{place}/{database}"))
    })?;
    Ok(Arc::new(Server {
        schema: or_urls(&keys.schema)?,
        staging_schema: or_urls(&keys.staging_schema)?,
        lock_timeout: keys.lock_timeout(),
        target: Arc::new(target),
        ledger,
    }))
}

/// In MySQL, a schema is a database.
struct Server {
    target: Arc<Target>,
    schema: String,
    staging_schema: String,
    lock_timeout: Duration,
    ledger: Address,
}

impl Backend for Server {
    fn capabilities(&self) -> Capabilities {
        CAPABILITIES
    }

    /// Connects only to the ledger, so that files are taken in and alerts sent while MySQL is down.
    fn connect(self: Arc<Self>, access: Access) -> Result<Connected> {
        let ledger = self.ledger.connect_ledger(access)?;
        let driver = MysqlDriver {
            database: Mysql::new(self.target.clone(), self.lock_timeout),
            ledger: ledger.sql.clone(),
            writes: access == Access::Load,
            schema: self.schema.clone(),
            staging_schema: self.staging_schema.clone(),
        };
        Ok((Box::new(SqlDestination::new(driver)), ledger))
    }

    fn separate_ledger(&self) -> Option<&Address> {
        Some(&self.ledger)
    }

    fn why_no_transaction(&self, script: &str) -> Option<String> {
        first_committing_statement(script)
            .map(|word| format!("in MySQL {word} commits the open transaction"))
    }

    fn null_of(&self, kind: ColumnType) -> String {
        format!("CAST(NULL AS {})", types::cast_name(Some(kind)))
    }

    fn native_column(&self, kind: ColumnType) -> StoredColumn {
        types::native(kind)
    }

    fn parse_type(&self, declared: &str) -> Option<ColumnType> {
        Some(types::kind_of(declared))
    }
}
