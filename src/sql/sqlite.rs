//! The SQLite connection.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::types::ValueRef;
use rusqlite::{CachedStatement, Connection, ErrorCode, OpenFlags, Statement};

use super::watchdog::with_timeout;
use super::{Query, Row, RowSink, Sql, Value, quote};
use crate::model::{Error, Result};

/// How often, and how many times, to retry while another connection holds the write lock. The
/// interval is short because a long load releases the lock only briefly.
const BUSY_POLL: Duration = Duration::from_millis(1);
const BUSY_POLLS: i32 = 120_000;

pub struct Sqlite {
    pub connection: Connection,
    pub path: PathBuf,
    depth: Cell<u32>,
}

impl Sqlite {
    /// Opens a database that exists, and changes nothing about it.
    pub fn open(path: &Path) -> Result<Self> {
        Self::connect(path, OpenFlags::empty())
    }

    /// Opens or creates a database, and makes it ready to be loaded.
    pub fn create(path: &Path) -> Result<Self> {
        let database = Self::connect(path, OpenFlags::SQLITE_OPEN_CREATE)?;
        // WAL lets readers go on during a load. Switching to it ignores the busy handler.
        for attempt in 0.. {
            match database
                .connection
                .execute_batch("PRAGMA page_size = 16384; PRAGMA journal_mode = WAL")
            {
                Err(error) if is_busy(&error) && attempt < 1000 => {
                    std::thread::sleep(BUSY_POLL * 10)
                }
                result => {
                    result.map_err(|error| database.error(error))?;
                    break;
                }
            }
        }
        // While a service keeps the database open, only the size limit shrinks the log after a
        // large load.
        database.script(
            "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; \
             PRAGMA journal_size_limit = 67108864",
        )?;
        Ok(database)
    }

    fn connect(path: &Path, flags: OpenFlags) -> Result<Self> {
        let flags = flags | OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(path, flags).map_err(Error::failed)?;
        connection.set_prepared_statement_cache_capacity(64);
        let mut database = Self {
            connection,
            path: path.to_owned(),
            depth: Cell::new(0),
        };
        let wait = |polls| {
            std::thread::sleep(BUSY_POLL);
            polls < BUSY_POLLS
        };
        database
            .connection
            .busy_handler(Some(wait))
            .map_err(|error| database.error(error))?;
        Ok(database)
    }

    pub fn error(&self, error: rusqlite::Error) -> Error {
        match error.sqlite_error_code() {
            Some(ErrorCode::ConstraintViolation | ErrorCode::TypeMismatch) => Error::held(error),
            _ if is_busy(&error) => Error::failed(error)
                .at(self.path.display())
                .with_hint("another program has held a write transaction open for two minutes"),
            _ => Error::failed(error).at(self.path.display()),
        }
    }

    /// Converts the error of a user's statement. It is `Held` if the statement is at fault.
    fn user_sql_error(&self, error: rusqlite::Error) -> Error {
        match error {
            // SQLite has no code of its own for this error.
            rusqlite::Error::SqlInputError { msg, .. }
            | rusqlite::Error::SqliteFailure(_, Some(msg))
                if msg.starts_with("no such table") =>
            {
                Error::missing_table(msg)
            }
            rusqlite::Error::SqlInputError { msg, .. } => Error::held(msg),
            error => match error.sqlite_error_code() {
                Some(ErrorCode::OperationInterrupted) => Error::held("it ran past its timeout"),
                None | Some(ErrorCode::Unknown | ErrorCode::TooBig) => Error::held(error),
                _ => self.error(error),
            },
        }
    }

    /// Interrupts `work` after `timeout`.
    fn with_timeout<T>(&self, timeout: Option<Duration>, work: impl FnOnce() -> T) -> T {
        let interrupter = self.connection.get_interrupt_handle();
        with_timeout(timeout, move || interrupter.interrupt(), work)
    }

    /// A statement that starts with `SELECT` cannot write, and a second one is refused.
    fn stream(&self, select: &str, rows: &mut dyn RowSink) -> Result<()> {
        let convert = |error| self.user_sql_error(error);
        let mut statement = self.connection.prepare(select).map_err(convert)?;
        let name_and_type = |column: rusqlite::Column| {
            let declared_type = column.decl_type().unwrap_or("");
            (column.name().to_owned(), declared_type.to_owned())
        };
        rows.start(statement.columns().map(name_and_type).collect())?;
        let mut text = String::new();
        let mut spans = vec![None; statement.column_count()];
        let mut found = statement.raw_query();
        while let Some(row) = found.next().map_err(convert)? {
            text.clear();
            for (index, span) in spans.iter_mut().enumerate() {
                let start = text.len();
                let value = row.get_ref(index).map_err(convert)?;
                match value {
                    ValueRef::Null => {}
                    ValueRef::Integer(value) => text.push_str(itoa::Buffer::new().format(value)),
                    ValueRef::Real(value) => text.push_str(&value.to_string()),
                    ValueRef::Text(bytes) => {
                        text.push_str(str::from_utf8(bytes).map_err(Error::held)?)
                    }
                    ValueRef::Blob(bytes) => text.push_str(&format!("\\x{}", hex::encode(bytes))),
                }
                *span = (value != ValueRef::Null).then_some(start..text.len());
            }
            rows.row(
                &spans
                    .iter()
                    .map(|span| Some(&text[span.clone()?]))
                    .collect::<Vec<_>>(),
            )?;
        }
        Ok(())
    }

    /// Runs a statement. A test is told how many steps it took.
    #[cfg_attr(not(test), expect(unused_variables))]
    fn counting_steps<'a, T>(
        &self,
        sql: &str,
        statement: &mut Statement<'a>,
        run: impl FnOnce(&mut Statement<'a>) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<T> {
        let result = run(statement)?;
        #[cfg(test)]
        super::steps::record(&self.path, sql, statement);
        Ok(result)
    }

    fn prepare_and_bind(
        &self,
        sql: &str,
        params: &[Value],
    ) -> rusqlite::Result<CachedStatement<'_>> {
        let mut statement = match params {
            [] => self.connection.prepare_cached(sql)?,
            _ => self.connection.prepare_cached(&sql.replace('$', "?"))?,
        };
        for (index, param) in params.iter().enumerate() {
            let value = match param {
                Value::Null => ValueRef::Null,
                Value::Integer(value) => ValueRef::Integer(*value),
                Value::Text(text) => ValueRef::Text(text.as_bytes()),
            };
            statement.raw_bind_parameter(index + 1, value)?;
        }
        Ok(statement)
    }
}

fn is_busy(error: &rusqlite::Error) -> bool {
    error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
}

fn read_rows(statement: &mut rusqlite::Statement) -> rusqlite::Result<Vec<Row>> {
    // The names are read after the first step, which may prepare the statement again.
    let mut names: Option<Arc<[String]>> = None;
    let read_row = |row: &rusqlite::Row| {
        let names = names.get_or_insert_with(|| {
            let columns = row.as_ref().columns();
            columns.map(|column| column.name().to_owned()).collect()
        });
        Ok(Row::new(Arc::clone(names), read_values(row)?))
    };
    statement.raw_query().mapped(read_row).collect()
}

fn read_values(row: &rusqlite::Row) -> rusqlite::Result<Vec<Value>> {
    let value = |index| {
        Ok(match row.get_ref(index)? {
            ValueRef::Null => Value::Null,
            ValueRef::Integer(value) => Value::Integer(value),
            ValueRef::Real(value) => Value::Text(value.to_string()),
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) => {
                Value::Text(String::from_utf8_lossy(bytes).into_owned())
            }
        })
    };
    (0..row.as_ref().column_count()).map(value).collect()
}

impl Sql for Sqlite {
    fn execute(&self, sql: &str, params: &[Value]) -> Result<u64> {
        let changed = self
            .prepare_and_bind(sql, params)
            .and_then(|mut statement| {
                self.counting_steps(sql, &mut statement, Statement::raw_execute)
            });
        Ok(changed.map_err(|error| self.error(error))? as u64)
    }

    fn query(&self, sql: &str, params: &[Value]) -> Result<Vec<Row>> {
        self.prepare_and_bind(sql, params)
            .and_then(|mut statement| self.counting_steps(sql, &mut statement, read_rows))
            .map_err(|error| self.error(error))
    }

    fn script(&self, sql: &str) -> Result<()> {
        self.connection
            .execute_batch(sql)
            .map_err(|error| self.error(error))
    }

    fn run_user_query(&self, query: &Query, rows: &mut dyn RowSink) -> Result<()> {
        // Otherwise SQLite would take a mistyped name in double quotes for a string.
        let allow_double_quoted_strings = |allowed| {
            self.connection
                .set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, allowed)
                .map_err(|error| self.error(error))
        };
        allow_double_quoted_strings(false)?;
        let streamed = self.with_timeout(query.timeout, || {
            self.stream(&query.as_subquery("NOT MATERIALIZED"), rows)
        });
        allow_double_quoted_strings(true).and(streamed)
    }

    fn run_user_script(&self, script: &str, timeout: Duration) -> Result<()> {
        let run_all = || {
            let mut batch = rusqlite::Batch::new(&self.connection, script);
            while let Some(mut statement) = batch.next()? {
                let mut rows = statement.raw_query();
                while rows.next()?.is_some() {}
            }
            Ok(())
        };
        self.with_timeout(Some(timeout), run_all)
            .map_err(|error| self.user_sql_error(error))?;
        let temporary = self.query(
            "SELECT type, name FROM sqlite_temp_schema WHERE name NOT LIKE 'sqlite%'",
            &[],
        )?;
        for row in temporary {
            let kind = row.text(0);
            let name = quote(&row.text(1));
            self.script(&format!("DROP {kind} IF EXISTS temp.{name}"))?;
        }
        Ok(())
    }

    fn begin(&self) -> Result<()> {
        self.script("BEGIN IMMEDIATE")
    }

    fn depth(&self) -> &Cell<u32> {
        &self.depth
    }
}
