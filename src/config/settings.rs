//! `loadgate.toml`: what all of a project's feeds share.

use std::num::NonZeroU16;
use std::path::Path;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::document::Document;
use super::pattern::Pattern;
use super::scalars::{Expanded, OneOrMore, Wait, Zone};
use crate::model::Result;

/// The project's settings, `loadgate.toml`. The file and every key in it are optional.
/// `${NAME}` in a `url` is an environment variable, whose value no output shows.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "loadgate project")]
pub struct Settings {
    /// The time zone of file dates, such as `"Europe/Paris"`. Default: the system's.
    pub timezone: Option<Zone>,
    /// Globs for files that no feed and no flag may load. They are recorded as `skipped`.
    pub exclude: OneOrMore<Pattern>,
    pub destination: DestinationSettings,
    pub archive: Archive,
    /// The places that files come from, by name.
    pub sources: IndexMap<String, Source>,
    pub limits: Limits,
}

/// The database that holds the tables and the ledger.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DestinationSettings {
    /// `sqlite:PATH`, or `postgres://user:password@host:port/database?sslmode=require`, which the
    /// `PG*` variables complete. Default: `"sqlite:warehouse.db"`.
    pub url: Option<Expanded>,
    /// In PostgreSQL, the schema of the ledger, and of tables whose contract names none.
    /// Default: by the role's search path.
    pub schema: Option<String>,
    /// In PostgreSQL, the schema of staged rows and of those kept for a rollback.
    /// Default: the ledger's.
    pub staging_schema: Option<String>,
    /// How long a load waits for a lock in PostgreSQL before it fails. Default: `"30s"`.
    pub lock_timeout: Wait,
    pub pool: PoolSettings,
}

impl Default for DestinationSettings {
    fn default() -> Self {
        let (url, schema, staging_schema, pool) = Default::default();
        Self { url, schema, staging_schema, pool, lock_timeout: Wait::seconds(30) }
    }
}

/// One process's connections to PostgreSQL.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PoolSettings {
    /// The most that are open at once. Loading always takes two. Default: 8.
    pub max: NonZeroU16,
    /// One that has been idle this long is closed, and not used again. Default: `"5m"`.
    pub idle_timeout: Wait,
    /// How long to wait for one when the pool or the server is full. Default: `"30s"`.
    pub wait_timeout: Wait,
}

impl Default for PoolSettings {
    fn default() -> Self {
        let max = NonZeroU16::MIN.saturating_add(7);
        Self { max, idle_timeout: Wait::seconds(300), wait_timeout: Wait::seconds(30) }
    }
}

/// Where a copy of each delivered file is kept.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Archive {
    /// A folder. Default: `".loadgate/archive"`.
    pub url: Option<Expanded>,
    /// A run removes the copies that were last delivered more than this many days ago, but for
    /// those that a load still needs. Default: they are kept for ever.
    pub keep_days: Option<u16>,
}

/// A place that files come from.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Source {
    /// A folder; a relative path starts at the project.
    pub url: Expanded,
}

/// A file that goes past a limit is refused.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// The most bytes in one record, up to 512 MiB. Default: 16 MiB.
    pub record_bytes: u32,
    /// The most columns in a file. Default: 1500.
    pub columns: u16,
    /// How deep archives may lie inside each other. Default: 3.
    pub archive_depth: u8,
    /// The most files in an archive. Default: 100,000.
    pub archive_members: u32,
    /// How many times its own size a file may unpack to, beyond `unpacked_bytes`. Default: 1000.
    pub expansion: u32,
    /// What any file may unpack to. Default: 1 GiB.
    pub unpacked_bytes: u64,
    /// The most bytes in a workbook, unpacked. Default: 1 GiB.
    pub workbook_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            record_bytes: 16 << 20,
            columns: 1500,
            archive_depth: 3,
            archive_members: 100_000,
            expansion: 1000,
            unpacked_bytes: 1 << 30,
            workbook_bytes: 1 << 30,
        }
    }
}

impl Settings {
    pub const FILE: &str = "loadgate.toml";

    pub fn read(project: &Path) -> Result<Self> {
        let path = project.join(Self::FILE);
        if !path.exists() {
            return Ok(Self::default());
        }
        Document { private: true, ..Document::read(&path, Self::FILE)? }.parse()
    }
}
