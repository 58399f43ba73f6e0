//! The Trino destination: Iceberg tables, loaded from staged Parquet files.

mod catalog;
mod commit;
mod files;
mod iceberg;
mod publish;
mod staging;
mod statements;
mod token;
mod types;
mod undo;
mod user_sql;

use std::sync::Arc;

use self::files::Location;
use self::iceberg::{Cluster, Iceberg};
use super::backend::{Access, Backend, BackendConfig, Connected};
use super::{Address, Capabilities, StoredColumn, Transactions};
use crate::config::Interpolated;
use crate::model::{ColumnType, Error, Result};
use crate::net::trino::{TrinoClient, TrinoTarget};

pub const CAPABILITIES: Capabilities = Capabilities {
    name: "Trino",
    transactions: Transactions::None,
    keeps_deleted_rows_in: Some(
        "Iceberg's old snapshots and data files, until `optimize` and `expire_snapshots`, and \
         Trino's query log",
    ),
    max_decimal_digits: Some(types::MAX_DIGITS),
};

pub fn configure(config: BackendConfig) -> Result<Arc<dyn Backend>> {
    let BackendConfig {
        url,
        keys,
        settings,
        project,
        vault,
    } = config;
    let required = |value: &Option<Interpolated>, key: &str| match value {
        Some(value) => value.value(vault),
        None => {
            let hint = "rows are written to staging_location, and read through the Hive catalog \
                staging_catalog";
            Err(Error::config(format!("Trino needs `{key}` under [destination]")).with_hint(hint))
        }
    };
    let target = TrinoTarget::new(url, keys, project, vault)?;
    let staging_catalog = required(&keys.staging_catalog, "staging_catalog")?.to_lowercase();
    let location = required(&keys.staging_location, "staging_location")?;
    let location = Location::new(&location, settings, project, vault);
    let staging_schema = match &keys.staging_schema {
        Some(schema) => schema.value(vault)?,
        None => target.schema.clone(),
    };
    let ledger = Address::of_separate_ledger(config, |url| {
        Ok(TrinoTarget::new(url, keys, project, vault)?.identity())
    })?;
    // Hive would round times to milliseconds.
    let session = format!("{staging_catalog}.timestamp_precision=MICROSECONDS");
    let cluster = Arc::new(Cluster {
        trino: TrinoClient::new(target, settings.network, session),
        staging_catalog,
        staging_schema: staging_schema.to_lowercase(),
        location: Arc::new(location.map_err(|error| error.at("staging_location"))?),
    });
    Ok(Arc::new(TrinoBackend { cluster, ledger }))
}

struct TrinoBackend {
    cluster: Arc<Cluster>,
    ledger: Address,
}

impl Backend for TrinoBackend {
    fn capabilities(&self) -> Capabilities {
        CAPABILITIES
    }

    /// Connects only to the ledger, so that files are taken in and alerts sent while Trino is down.
    fn connect(self: Arc<Self>, access: Access) -> Result<Connected> {
        let ledger = self.ledger.connect_ledger(access)?;
        let iceberg = Iceberg::new(self.cluster.clone(), ledger.sql.clone(), access);
        Ok((Box::new(iceberg), ledger))
    }

    fn separate_ledger(&self) -> Option<&Address> {
        Some(&self.ledger)
    }

    fn why_no_transaction(&self, _: &str) -> Option<String> {
        Some("in Trino each statement commits by itself".to_owned())
    }

    fn native_column(&self, kind: ColumnType) -> StoredColumn {
        types::native(kind)
    }

    fn column_name(&self, name: &str) -> String {
        name.to_lowercase()
    }

    fn parse_type(&self, declared: &str) -> Option<ColumnType> {
        Some(types::kind_of(declared))
    }
}
