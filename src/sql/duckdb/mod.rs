//! The connection to a DuckDB file.
//!
//! Its unsafe code is all in the three modules that call DuckDB's C interface.

#[allow(unsafe_code)]
mod appender;
mod file;
#[allow(unsafe_code)]
mod handles;
#[allow(unsafe_code)]
mod library;
mod user_sql;

use std::cell::{Cell, RefCell};
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

pub use self::appender::{Appender, Stored};
use self::file::{DatabaseFile, Lease};
pub use self::file::{Target, identity};
use self::handles::{Connection, Failure, Field};
use super::values::bind;
use super::{Query, Row, RowSink, Sql, Value};
use crate::model::{Error, Result};

/// The numbers of `duckdb_error_type` that loadgate tells apart.
mod error_type {
    /// Out of range, a conversion, a decimal, and a constraint.
    pub const OF_VALUES: [u32; 4] = [1, 2, 4, 18];
    /// A transaction's conflict, input or output, a fatal error, an internal one, and memory.
    pub const OF_THE_SYSTEM: [u32; 5] = [TRANSACTION, 28, 30, 31, 33];
    pub const TRANSACTION: u32 = 10;
    pub const CATALOG: u32 = 13;
    pub const INTERRUPT: u32 = 29;
    pub const DEPENDENCY: u32 = 37;
}

/// It takes a connection for each statement, and keeps one only for a transaction, or for
/// temporary tables.
pub struct Duckdb {
    kept: RefCell<Option<Rc<Lease>>>,
    has_temporary_tables: Cell<bool>,
    depth: Cell<u32>,
    // This is dropped after the connection, and may then close the file.
    file: DatabaseFile,
}

/// Quotes text as a string. A statement cannot hold a NUL.
pub fn literal(text: &str) -> String {
    format!(
        "'{}'",
        text.replace('\'', "''").replace('\0', "' || chr(0) || '")
    )
}

impl Duckdb {
    pub fn new(target: Target) -> Self {
        Self {
            kept: RefCell::default(),
            has_temporary_tables: Cell::new(false),
            depth: Cell::new(0),
            file: DatabaseFile::new(target),
        }
    }

    pub fn path(&self) -> &Path {
        &self.file.target.path
    }

    fn connection(&self) -> Result<Rc<Lease>> {
        let kept = self.kept.borrow().clone();
        kept.map_or_else(|| self.file.lease().map(Rc::new), Ok)
    }

    fn keep_connection(&self) -> Result<()> {
        self.kept.replace(Some(self.connection()?));
        Ok(())
    }

    /// Keeps one connection from now on, since temporary tables belong to it.
    pub fn prepare_temporary_tables(&self) -> Result<()> {
        self.has_temporary_tables.set(true);
        self.keep_connection()
    }

    /// Closes the file, unless this session is in the middle of using it.
    pub fn release(&self) {
        if self.kept.borrow().is_none() {
            self.file.release();
        }
    }

    fn error(&self, Failure { kind, message }: Failure) -> Error {
        let message = without_statement(&message);
        match kind {
            Some(kind) if error_type::OF_VALUES.contains(&kind) => Error::held(message),
            // After a delete, a unique index is checked only by the commit.
            Some(error_type::TRANSACTION) if message.contains("constraint violation") => {
                Error::held(message).at("the table does not take these rows")
            }
            Some(error_type::DEPENDENCY) => Error::config(message.trim_end_matches('.'))
                .with_hint("drop the table's indexes for this one change"),
            _ => Error::failed(message).at(self.path().display()),
        }
    }

    fn with<T>(&self, work: impl FnOnce(&Connection) -> Result<T, Failure>) -> Result<T> {
        work(&*self.connection()?).map_err(|failure| self.error(failure))
    }

    fn end_transaction(&self, statement: &str) -> Result<()> {
        // With no connection kept, the transaction has ended already.
        if self.kept.borrow().is_none() {
            return Err(Error::failed("there is no transaction to end"));
        }
        let ended = self.script(statement);
        if !self.has_temporary_tables.get() {
            self.kept.take();
        }
        ended
    }

    pub fn appender(&self, schema: &str, table: &str) -> Result<Appender> {
        Appender::new(self.connection()?, schema, table).map_err(|failure| self.error(failure))
    }

    /// Adds `rows` rows. `value` is given a row and a column.
    pub fn append<'a>(
        &self,
        to: &mut Appender,
        rows: usize,
        value: impl Fn(usize, usize) -> Stored<'a>,
    ) -> Result<()> {
        to.append(rows, value)
            .map_err(|failure| self.error(failure))
    }

    pub fn flush(&self, mut appender: Appender) -> Result<()> {
        appender.flush().map_err(|failure| self.error(failure))
    }
}

/// Puts a message on one line, and removes the statement that DuckDB quotes after it.
fn without_statement(message: &str) -> String {
    let cause = message.split("\nLINE ").next().unwrap_or(message);
    cause.trim().replace('\n', " ")
}

impl Sql for Duckdb {
    fn execute(&self, sql: &str, params: &[Value]) -> Result<u64> {
        self.with(|connection| Ok(connection.run(&bind(sql, params, literal))?.changed()))
    }

    fn query(&self, sql: &str, params: &[Value]) -> Result<Vec<Row>> {
        let value = |field: &Field| match *field {
            Field::Null => Value::Null,
            Field::Integer(number) => Value::Integer(number),
            Field::Text(text) => Value::Text(text.to_owned()),
        };
        let mut rows = Vec::new();
        self.with(|connection| {
            let mut found = connection.run(&bind(sql, params, literal))?;
            let names: Arc<[String]> = found.columns().into_iter().map(|(name, _)| name).collect();
            found.for_each(|fields| {
                rows.push(Row::new(names.clone(), fields.iter().map(value).collect()));
                Ok(())
            })
        })??;
        Ok(rows)
    }

    fn script(&self, sql: &str) -> Result<()> {
        if sql.is_empty() {
            return Ok(());
        }
        self.with(|connection| connection.run(sql).map(drop))
    }

    fn run_user_query(&self, query: &Query, rows: &mut dyn RowSink) -> Result<()> {
        self.with_timeout(query.timeout, |connection| {
            user_sql::stream(connection, query, rows)
        })?
    }

    /// Its temporary tables end with the transaction's connection.
    fn run_user_script(&self, script: &str, timeout: Duration) -> Result<()> {
        self.with_timeout(Some(timeout), |connection| connection.run(script).map(drop))
    }

    fn begin(&self) -> Result<()> {
        self.keep_connection()?;
        self.script("BEGIN")
    }

    fn commit(&self) -> Result<()> {
        self.end_transaction("COMMIT")
    }

    fn roll_back(&self) -> Result<()> {
        self.end_transaction("ROLLBACK")
    }

    fn has_savepoints(&self) -> bool {
        false
    }

    fn depth(&self) -> &Cell<u32> {
        &self.depth
    }
}
