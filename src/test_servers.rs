//! Real servers for the conformance suites, started by the code of the integration tests.

#![allow(
    dead_code,
    unused_imports,
    reason = "only the integration tests use all of it"
)]

#[path = "../tests/it/support/basics.rs"]
mod basics;
#[path = "../tests/it/support/daemons.rs"]
mod daemons;
#[path = "../tests/it/support/database.rs"]
mod database;
#[path = "../tests/it/support/duckdb.rs"]
mod duckdb;
#[path = "../tests/it/support/mysql.rs"]
mod mysql;
#[path = "../tests/it/support/remotes/mod.rs"]
mod remotes;
#[path = "../tests/it/support/server.rs"]
mod server;
#[path = "../tests/it/support/trino.rs"]
mod trino;

use self::basics::{Ran, eventually, files_below, text};
use self::daemons::Daemon;
pub use self::daemons::MINIO;
pub use self::database::Database;
pub use self::duckdb::DuckdbFile;
pub use self::mysql::{MARIADB, MYSQL, MysqlDatabase, MysqlServer};
pub use self::remotes::*;
pub use self::server::SHARED;
use self::server::free_port;
pub use self::trino::TrinoSchema;
