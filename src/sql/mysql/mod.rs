//! The connection to MySQL or MariaDB.

mod errors;
mod target;
mod user_sql;

use std::cell::{Cell, RefCell};
use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use mysql::prelude::Queryable;
use mysql::{Conn, LocalInfileHandler};

pub use self::target::Target;
pub use self::user_sql::first_committing_statement;
use super::values::bind;
use super::{Query, Row, RowSink, Sql, Value};
use crate::model::{Error, ErrorKind, Result};

/// With these, a value that does not fit is an error, a zero stays a zero, and `"` and `||` mean
/// what they do in other databases.
const SQL_MODE: &str = "STRICT_ALL_TABLES,ERROR_FOR_DIVISION_BY_ZERO,NO_AUTO_VALUE_ON_ZERO,\
    NO_ENGINE_SUBSTITUTION,ANSI_QUOTES,PIPES_AS_CONCAT";
/// The server ends a connection that is silent for this long, and so frees the locks of a worker
/// that is frozen or cut off.
const IDLE_SECONDS: u32 = 600;
/// A connection that has been idle for this long is tested before it is used.
const TEST_AFTER: Duration = Duration::from_secs(1);
/// Readers queue behind a statement that waits to change a table's definition. So it waits only
/// this long at a time, and then lets them pass for as long.
const SHORT_WAIT: Duration = Duration::from_secs(1);

/// How long a statement that defines a table waits for the others that use it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LockWait {
    /// For [`SHORT_WAIT`], once.
    Short,
    UntilTimeout,
}

/// What a server allows, as of when the connection was made.
#[derive(Clone, Copy)]
pub struct ServerSettings {
    /// The collation under which two texts are equal only if they have the same characters.
    pub exact_collation: &'static str,
    pub takes_local_infile: bool,
    pub needs_primary_keys: bool,
    pub max_allowed_packet: usize,
}

struct Open {
    connection: Conn,
    settings: ServerSettings,
    used_at: Instant,
}

/// It connects when it is first used, and again after a loss, but never inside a transaction.
pub struct Mysql {
    pub target: Arc<Target>,
    lock_timeout: Duration,
    open: RefCell<Option<Open>>,
    depth: Cell<u32>,
    /// Whether the open transaction has changed a row through [`Sql::execute`].
    has_written: Cell<bool>,
    /// Whether a user's script has run, and may have changed the session's settings.
    must_reconnect: Cell<bool>,
}

/// Quotes text as a string.
pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\\', r"\\").replace('\'', "''"))
}

impl Mysql {
    pub fn new(target: Arc<Target>, lock_timeout: Duration) -> Self {
        Self {
            target,
            lock_timeout,
            open: RefCell::default(),
            depth: Cell::new(0),
            has_written: Cell::new(false),
            must_reconnect: Cell::new(false),
        }
    }

    fn error(&self, error: mysql::Error) -> Error {
        errors::convert(error, &self.target.place)
    }

    fn connect(&self) -> Result<Open> {
        let place = &self.target.place;
        let cannot_connect = |error| Error::failed(self.error(error)).at("cannot connect");
        let mut connection = self.target.connect().map_err(cannot_connect)?;
        let variables: Vec<(String, String)> = connection
            .query(
                "SHOW VARIABLES WHERE variable_name IN ('version', 'local_infile', \
                'max_allowed_packet', 'sql_require_primary_key', 'innodb_force_primary_key', \
                'sql_generate_invisible_primary_key')",
            )
            .map_err(cannot_connect)?;
        let variable = |wanted: &str| {
            let found = variables.iter().find(|(name, _)| name == wanted);
            found.map_or("", |(_, value)| value)
        };
        let version = variable("version");
        // Earlier ones lack invisible columns, or a RENAME TABLE that survives a crash.
        let (exact_collation, max_recursion, oldest) = if version.contains("MariaDB") {
            ("utf8mb4_nopad_bin", "max_recursive_iterations", [10, 6, 0])
        } else {
            ("utf8mb4_0900_bin", "cte_max_recursion_depth", [8, 0, 23])
        };
        let numbers = version
            .split(['.', '-'])
            .map_while(|it| it.parse::<u32>().ok());
        if numbers.lt(oldest) {
            return Err(
                Error::config(format!("the server at {place} has version {version}"))
                    .with_hint("loadgate needs MySQL 8.0.23 or MariaDB 10.6, or a later one"),
            );
        }
        let wait = self.lock_timeout.as_secs().clamp(1, 31_536_000);
        // None of the server's defaults may decide what a statement does, or cut its result short.
        let set_up = format!(
            "SET NAMES utf8mb4 COLLATE {exact_collation}, sql_mode = '{SQL_MODE}', \
            time_zone = '+00:00', autocommit = 1, completion_type = 0, foreign_key_checks = 1, \
            unique_checks = 1, sql_safe_updates = 0, sql_auto_is_null = 0, sql_notes = 1, \
            sql_select_limit = {}, group_concat_max_len = {most}, {max_recursion} = {most}, \
            wait_timeout = {IDLE_SECONDS}, \
            net_write_timeout = {IDLE_SECONDS}, lock_wait_timeout = {wait}, \
            innodb_lock_wait_timeout = {wait};
            SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED",
            u64::MAX,
            most = u32::MAX
        );
        run_all(&mut connection, &set_up).map_err(cannot_connect)?;
        let is_on = |name: &str| variable(name) == "ON";
        Ok(Open {
            settings: ServerSettings {
                exact_collation,
                takes_local_infile: is_on("local_infile"),
                needs_primary_keys: variables
                    .iter()
                    .any(|(name, _)| name.ends_with("primary_key") && is_on(name)),
                max_allowed_packet: variable("max_allowed_packet").parse().unwrap_or(1 << 22),
            },
            connection,
            used_at: Instant::now(),
        })
    }

    /// Calls `work` with the connection. The outer error is that there is none.
    fn try_with<T>(
        &self,
        work: impl FnOnce(&mut Open) -> mysql::Result<T>,
    ) -> Result<mysql::Result<T>> {
        let mut slot = self.open.try_borrow_mut().map_err(Error::failed)?;
        if self.depth.get() == 0 {
            let must_reconnect = self.must_reconnect.take();
            slot.take_if(|open| {
                must_reconnect
                    || (open.used_at.elapsed() > TEST_AFTER && open.connection.ping().is_err())
            });
        }
        let open = match &mut *slot {
            Some(open) => open,
            None if self.depth.get() == 0 => slot.insert(self.connect()?),
            None => return Err(Error::failed("the connection was lost").at(&self.target.place)),
        };
        let result = work(open);
        open.used_at = Instant::now();
        if result.as_ref().is_err_and(errors::ends_connection) {
            *slot = None;
        }
        Ok(result)
    }

    fn with<T>(&self, work: impl FnOnce(&mut Conn) -> mysql::Result<T>) -> Result<T> {
        self.try_with(|open| work(&mut open.connection))?
            .map_err(|error| self.error(error))
    }

    pub fn settings(&self) -> Result<ServerSettings> {
        self.try_with(|open| Ok(open.settings))?
            .map_err(|error| self.error(error))
    }

    /// Runs a statement that defines a table. Returns false if others keep that table in use for
    /// longer than `wait`.
    ///
    /// Such a statement commits the open transaction, which is therefore started again.
    pub fn define(&self, statement: &str, wait: LockWait) -> Result<bool> {
        let is_in_transaction = self.depth.get() > 0;
        if is_in_transaction && self.has_written.get() {
            return Err(Error::failed(
                "a table's definition cannot change in a transaction that has changed rows",
            ));
        }
        let set_wait = |wait: Duration| {
            self.script(&format!(
                "SET lock_wait_timeout = {}",
                wait.as_secs().clamp(1, 31_536_000)
            ))
        };
        let began = Instant::now();
        let result = loop {
            set_wait(SHORT_WAIT)?;
            match self.try_with(|open| open.connection.query_drop(statement))? {
                Err(mysql::Error::MySqlError(error)) if error.code == errors::LOCK_WAIT_TIMEOUT => {
                    if wait == LockWait::Short || began.elapsed() >= self.lock_timeout {
                        break Ok(false);
                    }
                    std::thread::sleep(SHORT_WAIT);
                }
                result => break result.map(|()| true).map_err(|error| self.error(error)),
            }
        };
        let mut restored = set_wait(self.lock_timeout);
        if is_in_transaction {
            restored = restored.and_then(|()| self.begin());
        }
        result.and_then(|is_done| restored.map(|()| is_done))
    }

    /// Runs a `LOAD DATA LOCAL` that reads `rows`, whatever file the server asks for.
    pub fn load_data(&self, statement: &str, rows: Bytes) -> Result<u64> {
        let handler = LocalInfileHandler::new(move |_, out| out.write_all(&rows));
        self.change_rows(|connection| {
            connection.set_local_infile_handler(Some(handler));
            let loaded = connection.query_drop(statement);
            connection.set_local_infile_handler(None);
            loaded
        })
    }

    /// Runs a statement, and returns how many rows it wrote. Even a strict server only warns that
    /// it has changed some values, so such a warning is an error.
    fn change_rows(&self, run: impl FnOnce(&mut Conn) -> mysql::Result<()>) -> Result<u64> {
        self.with(|connection| {
            run(connection)?;
            let rows = connection.affected_rows();
            Ok(check_warnings(connection)?.map(|()| rows))
        })?
    }
}

/// The inner error is the last statement's first warning about a value.
fn check_warnings(connection: &mut Conn) -> mysql::Result<Result<()>> {
    let all = connection.warnings();
    let warnings: Vec<(String, u16, String)> = match all {
        0 => Vec::new(),
        _ => connection.query("SHOW WARNINGS")?,
    };
    let mut listed = warnings.iter();
    Ok(
        match listed.find(|(_, code, _)| errors::is_about_a_value(*code)) {
            Some((.., message)) => Err(Error::held(message)),
            None if warnings.is_empty() && all > 0 => Err(Error::failed(
                "the server gave a warning, and does not say which",
            )
            .with_hint("raise its max_error_count above 0")),
            None => Ok(()),
        },
    )
}

/// Runs statements, and fails if any of them does.
fn run_all(connection: &mut Conn, statements: &str) -> mysql::Result<()> {
    let mut results = connection.query_iter(statements)?;
    while let Some(mut rows) = results.iter() {
        rows.try_for_each(|row| row.map(drop))?;
    }
    Ok(())
}

fn read_row(row: mysql::Row) -> Row {
    let columns = row.columns();
    let value = |(value, column): (mysql::Value, &mysql::Column)| match value {
        mysql::Value::Bytes(bytes) => {
            let text = String::from_utf8_lossy(&bytes).into_owned();
            match text.parse() {
                Ok(number) if column.column_type().is_numeric_type() => Value::Integer(number),
                _ => Value::Text(text),
            }
        }
        _ => Value::Null,
    };
    let names = columns.iter().map(|column| column.name_str().into_owned());
    let values = row.unwrap().into_iter().zip(columns.iter()).map(value);
    Row::new(names.collect(), values.collect())
}

impl Sql for Mysql {
    fn execute(&self, sql: &str, params: &[Value]) -> Result<u64> {
        self.has_written.set(true);
        self.change_rows(|connection| connection.query_drop(bind(sql, params, literal)))
    }

    fn query(&self, sql: &str, params: &[Value]) -> Result<Vec<Row>> {
        self.with(|connection| {
            let rows = connection.query_iter(bind(sql, params, literal))?;
            rows.map(|row| row.map(read_row)).collect()
        })
    }

    fn script(&self, sql: &str) -> Result<()> {
        if sql.is_empty() {
            return Ok(());
        }
        self.with(|connection| run_all(connection, sql))
    }

    fn run_user_query(&self, query: &Query, rows: &mut dyn RowSink) -> Result<()> {
        self.stream_user_query(query, rows)
    }

    fn run_user_script(&self, script: &str, timeout: Duration) -> Result<()> {
        self.script("SAVEPOINT script")?;
        let ran = self.with_timeout(Some(timeout), |connection| run_all(connection, script));
        self.must_reconnect.set(true);
        ran.map_err(|error| {
            // A commit removes the savepoint.
            let released =
                self.try_with(|open| open.connection.query_drop("RELEASE SAVEPOINT script"));
            match released {
                Ok(Err(_)) if error.kind() == ErrorKind::Held => {
                    error.at("some of its statements had committed before this")
                }
                _ => error,
            }
        })
    }

    fn begin(&self) -> Result<()> {
        self.has_written.set(false);
        self.script("START TRANSACTION")
    }

    fn depth(&self) -> &Cell<u32> {
        &self.depth
    }
}
