//! `[destination]` and `[ledger]`: where the tables are, and the record of what happened.

use std::num::NonZeroU16;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::buckets::BucketKeys;
use super::interpolated::Interpolated;
use super::scalars::TimeSpan;

/// The database that holds the tables and, if it is SQLite or PostgreSQL, the ledger.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DestinationSettings {
    /// `sqlite:PATH`; `postgres://user:password@host:port/database?sslmode=require`, which the
    /// `PG*` variables complete; `mysql://user:password@host:port/database`; `duckdb:PATH`; or
    /// `trino://user:password@host:port/catalog/schema`. Default: `"sqlite:warehouse.db"`.
    pub url: Option<Interpolated>,
    /// The schema of tables whose contract names none, and in PostgreSQL of the ledger.
    /// Default: by the role's search path; in MySQL and Trino the URL's; in DuckDB `main`.
    pub schema: Option<Interpolated>,
    /// The schema of staged rows and, except in Trino, of those kept for a rollback. Default: the
    /// ledger's; in MySQL the URL's; in DuckDB `_loadgate`; in Trino one named as the tables' is.
    pub staging_schema: Option<Interpolated>,
    /// How long a load waits for a lock in PostgreSQL or MySQL, or for DuckDB's file, before it
    /// fails. Default: `"30s"`.
    pub lock_timeout: Option<TimeSpan>,
    /// For DuckDB: the file of its library. Default: `LOADGATE_DUCKDB_LIBRARY`, or else the one
    /// that the system finds.
    pub library: Option<Interpolated>,
    /// For Trino, which needs it: a Hive catalog, through which it reads staged files.
    pub staging_catalog: Option<Interpolated>,
    /// For Trino, which needs it: where staged files are written. `s3://bucket/prefix`, or a
    /// folder that every node has at the same path.
    pub staging_location: Option<Interpolated>,
    /// For staging on S3: the address of a compatible store. Default: Amazon's, or
    /// `AWS_ENDPOINT_URL`.
    pub endpoint: Option<Interpolated>,
    /// For staging on S3. Default: `AWS_REGION`, the profile's, or us-east-1.
    pub region: Option<Interpolated>,
    /// For staging on S3, with `secret_access_key`. Default: the environment, the profile, then the
    /// machine's role.
    pub access_key_id: Option<Interpolated>,
    /// For staging on S3.
    pub secret_access_key: Option<Interpolated>,
    /// For Trino: a bearer token, in the place of a password.
    pub token: Option<Interpolated>,
    /// For Trino and MySQL: connect by TLS, and check the server's certificate. Default: with a
    /// `ca_cert`; for Trino also with a password, a `token` or port 443.
    pub tls: Option<bool>,
    /// For Trino and MySQL: a PEM file of the authorities to trust. Default: the system's.
    pub ca_cert: Option<Interpolated>,
    pub pool: PoolSettings,
}

impl DestinationSettings {
    pub fn lock_timeout(&self) -> Duration {
        self.lock_timeout.unwrap_or(TimeSpan::seconds(30)).0
    }

    pub fn bucket_keys(&self) -> BucketKeys<'_> {
        BucketKeys {
            endpoint: self.endpoint.as_ref(),
            region: self.region.as_ref(),
            access_key_id: self.access_key_id.as_ref(),
            secret_access_key: self.secret_access_key.as_ref(),
            ..BucketKeys::default()
        }
    }
}

/// Where the ledger is when the destination is MySQL, DuckDB or Trino, which cannot hold it.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LedgerSettings {
    /// `sqlite:PATH`, or a `postgres://` URL for workers on several machines.
    /// Default: `"sqlite:ledger.db"`.
    pub url: Option<Interpolated>,
    /// In PostgreSQL, its schema. Default: by the role's search path.
    pub schema: Option<Interpolated>,
}

/// One process's connections to PostgreSQL.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PoolSettings {
    /// The most that are open at once. Loading always takes two. Default: 8.
    pub max: NonZeroU16,
    /// One that has been idle this long is closed, and not used again. Default: `"5m"`.
    pub idle_timeout: TimeSpan,
    /// How long to wait for one when the pool or the server is full. Default: `"30s"`.
    pub wait_timeout: TimeSpan,
}

impl Default for PoolSettings {
    fn default() -> Self {
        let max = NonZeroU16::MIN.saturating_add(7);
        Self {
            max,
            idle_timeout: TimeSpan::seconds(300),
            wait_timeout: TimeSpan::seconds(30),
        }
    }
}
