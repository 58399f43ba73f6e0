//! The PostgreSQL destination.

mod binary;
mod catalog;
mod copy;
mod driver;
mod types;

use std::rc::Rc;
use std::sync::Arc;

use self::driver::{PostgresDriver, TEMPORARY_SCHEMA};
use super::backend::{Access, Backend, BackendConfig, Connected};
use super::sql::SqlDestination;
use super::{Capabilities, StoredColumn, Transactions};
use crate::config::Interpolated;
use crate::ledger::{Engine, LedgerConnection, Worker};
use crate::model::{ColumnType, Error, Result};
use crate::sql::postgres::{EscapedText, Pool, Postgres, Target};
use crate::sql::{InSchema, Sql, params};

pub const CAPABILITIES: Capabilities = Capabilities {
    name: "PostgreSQL",
    transactions: Transactions::SharedWithLedger,
    keeps_deleted_rows_in: Some(
        "PostgreSQL's logs and replicas, and its files until a VACUUM FULL",
    ),
    max_decimal_digits: None,
};

pub fn configure(config: BackendConfig) -> Result<Arc<dyn Backend>> {
    let BackendConfig {
        url, keys, vault, ..
    } = config;
    let value = |key: &Option<Interpolated>| key.as_ref().map(|key| key.value(vault)).transpose();
    let lock_timeout = keys.lock_timeout();
    Ok(Arc::new(Server {
        pool: Pool::new(Target::new(url, vault)?, keys.pool),
        schema: value(&keys.schema)?,
        staging_schema: value(&keys.staging_schema)?,
        lock_timeout_millis: lock_timeout.as_millis().clamp(1, i32::MAX as u128),
        worker: Worker::new(),
    }))
}

struct Server {
    pool: Arc<Pool>,
    schema: Option<String>,
    staging_schema: Option<String>,
    lock_timeout_millis: u128,
    worker: Worker,
}

impl Backend for Server {
    fn capabilities(&self) -> Capabilities {
        CAPABILITIES
    }

    fn connect(self: Arc<Self>, access: Access) -> Result<Connected> {
        if access == Access::Load {
            // This comes first, or sessions that wait for the heartbeat could hold every connection.
            self.worker.start_heartbeat(&self.pool)?;
        }
        // Whatever the role's defaults: each statement must see what others have committed, a
        // commit record must reach the disk, and values must keep their spelling when cast to text.
        let begin = format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED; {} SET LOCAL application_name = '{}';
            SET LOCAL lock_timeout = {}; SET LOCAL DateStyle = ISO; SET LOCAL jit = off;
            SELECT set_config('synchronous_commit', 'on', true)
            WHERE current_setting('synchronous_commit') = 'off'",
            self.pool.transaction_settings(),
            self.worker.application_name(),
            self.lock_timeout_millis,
        );
        let database = Rc::new(Postgres::new(self.pool.clone(), begin, self.schema.clone()));
        let ledger_schema = find_ledger_schema(&*database, self.schema.as_deref())?;
        let staging_schema = match access {
            Access::DryRun => TEMPORARY_SCHEMA,
            _ => self.staging_schema.as_ref().unwrap_or(&ledger_schema),
        };
        let escaped = Rc::new(EscapedText::new(database.clone()));
        let ledger = Rc::new(InSchema::new(escaped, &ledger_schema));
        let driver = PostgresDriver {
            database,
            configured_schema: self.schema.clone(),
            staging_schema: staging_schema.to_owned(),
            ledger_schema,
            lock_timeout_millis: self.lock_timeout_millis,
        };
        if access == Access::Load {
            driver.create_schema(&driver.ledger_schema)?;
            driver.create_schema(&driver.staging_schema)?;
        }
        let locks = Box::new(self.worker.locks(ledger.clone()));
        Ok((
            Box::new(SqlDestination::new(driver)),
            LedgerConnection {
                engine: Engine::Postgres,
                sql: ledger,
                locks,
            },
        ))
    }

    fn max_sessions(&self) -> usize {
        // One connection is for the heartbeat.
        self.pool.size() - 1
    }

    fn ledger_location(&self) -> String {
        let schema = self.schema.as_deref().unwrap_or("");
        format!("{} {schema}", self.pool.place())
    }

    fn native_column(&self, kind: ColumnType) -> StoredColumn {
        types::native(kind)
    }

    fn parse_type(&self, declared: &str) -> Option<ColumnType> {
        Some(types::kind_of(declared))
    }
}

/// Returns the configured schema, else the one that has a ledger, else the first on the path.
fn find_ledger_schema(sql: &dyn Sql, configured: Option<&str>) -> Result<String> {
    let select = "SELECT COALESCE($1::text, (SELECT nspname FROM pg_namespace WHERE oid =
        (SELECT relnamespace FROM pg_class WHERE oid = to_regclass('_loadgate_format'))),
        current_schema())";
    sql.first(select, params![configured])?
        .and_then(|row| row.optional(0))
        .ok_or_else(|| {
            Error::config("no schema on the role's search path can be used")
                .with_hint("set schema under [destination]")
        })
}
