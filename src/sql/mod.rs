//! The database connection that the ledger and the destinations use.
//!
//! They share one connection where they can, so that a load's record commits with its rows.

#[cfg(feature = "duckdb")]
pub mod duckdb;
#[cfg(feature = "mysql")]
pub mod mysql;
#[cfg(feature = "postgres")]
pub mod postgres;
mod row;
mod schema;
pub mod sqlite;
#[cfg(test)]
pub mod steps;
#[cfg(any(feature = "duckdb", feature = "mysql", feature = "trino"))]
pub mod values;
mod watchdog;

use std::cell::Cell;
use std::time::Duration;

pub use self::row::{FromValue, Row};
pub use self::schema::InSchema;
use crate::model::{Error, Result};

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Null,
    Integer(i64),
    Text(String),
}

impl Value {
    fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }
}

impl From<i64> for Value {
    fn from(value: i64) -> Self {
        Self::Integer(value)
    }
}

impl From<u64> for Value {
    fn from(value: u64) -> Self {
        Self::Integer(value as i64)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        // PostgreSQL cannot store a NUL in text, and a rejected row may contain one.
        Self::Text(text.replace('\0', "␀"))
    }
}

impl From<&String> for Value {
    fn from(text: &String) -> Self {
        text.as_str().into()
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// The parameters `$1`, `$2`, ... of a statement.
macro_rules! params {
    ($($value:expr),* $(,)?) => { &[$($crate::sql::Value::from($value)),*] };
}
pub(crate) use params;

/// A query that a user wrote.
pub struct Query<'a> {
    /// The name and the text of each common table expression that the query may use.
    pub with: &'a [(&'a str, &'a str)],
    pub text: &'a str,
    pub timeout: Option<Duration>,
}

impl Query<'_> {
    pub fn without_semicolon(&self) -> &str {
        self.text
            .trim_end_matches(|c: char| c == ';' || c.is_whitespace())
    }

    /// Wraps the query in a `SELECT`, so that any other kind of statement is a syntax error.
    /// `hint` goes before each common table expression.
    pub fn as_subquery(&self, hint: &str) -> String {
        let with: Vec<_> = self
            .with
            .iter()
            .map(|(name, query)| format!("{name} AS {hint} ({query})"))
            .collect();
        let keyword = if with.is_empty() { "" } else { "WITH" };
        format!(
            "{keyword} {} SELECT * FROM (\n{}\n) AS query",
            with.join(", "),
            self.without_semicolon()
        )
    }
}

/// Receives a query's result, one row at a time.
pub trait RowSink {
    /// Receives each column's name and its type in the database. An unknown type is empty.
    fn start(&mut self, columns: Vec<(String, String)>) -> Result<()>;

    /// Receives each value of a row as text, or `None` for a NULL.
    fn row(&mut self, values: &[Option<&str>]) -> Result<()>;
}

/// A connection. An error of kind `Held` means that the data broke a constraint or a type.
///
/// A statement with parameters must not contain a name that a user chose, because `$1` in that
/// name would be taken for a parameter.
pub trait Sql {
    /// Returns the schema of loadgate's own tables, if the database has schemas.
    fn schema(&self) -> &str {
        ""
    }

    /// Runs one statement, and returns how many rows it changed.
    fn execute(&self, sql: &str, params: &[Value]) -> Result<u64>;

    fn query(&self, sql: &str, params: &[Value]) -> Result<Vec<Row>>;

    fn script(&self, sql: &str) -> Result<()>;

    /// Runs a user's query read-only, and streams its rows. An error of kind `Held` means that
    /// the query itself is at fault.
    fn run_user_query(&self, query: &Query, rows: &mut dyn RowSink) -> Result<()>;

    /// Runs a user's statements, and then drops their temporary tables. Call it in a transaction.
    fn run_user_script(&self, script: &str, timeout: Duration) -> Result<()>;

    /// Starts a transaction that will write.
    fn begin(&self) -> Result<()>;

    fn commit(&self) -> Result<()> {
        self.script("COMMIT")
    }

    fn roll_back(&self) -> Result<()> {
        self.script("ROLLBACK")
    }

    /// Without savepoints, a statement that fails takes its whole transaction with it.
    fn has_savepoints(&self) -> bool {
        true
    }

    /// Returns the number of open transactions and savepoints.
    fn depth(&self) -> &Cell<u32>;
}

/// Rolls back when it is dropped before the commit, so that even a panic leaves nothing for the
/// connection's next user to commit.
pub struct OpenTransaction<'a> {
    sql: &'a dyn Sql,
    outer_depth: u32,
    /// Whether there is still something to commit or to roll back.
    is_open: bool,
}

impl<'a> OpenTransaction<'a> {
    /// Starts a transaction or, if one is open, a savepoint. Without savepoints it joins that one.
    pub fn begin(sql: &'a dyn Sql) -> Result<Self> {
        let outer_depth = sql.depth().get();
        let is_open = outer_depth == 0 || sql.has_savepoints();
        match outer_depth {
            0 => sql.begin()?,
            _ if is_open => sql.script("SAVEPOINT step")?,
            _ => {}
        }
        sql.depth().set(outer_depth + 1);
        Ok(Self {
            sql,
            outer_depth,
            is_open,
        })
    }

    pub fn commit(mut self) -> Result<()> {
        match self.outer_depth {
            0 => self.sql.commit()?,
            _ if self.is_open => self.sql.script("RELEASE SAVEPOINT step")?,
            _ => {}
        }
        self.is_open = false;
        Ok(())
    }
}

impl Drop for OpenTransaction<'_> {
    fn drop(&mut self) {
        // These fail if the database has already rolled back, or the connection is lost.
        let _ = match self.outer_depth {
            _ if !self.is_open => Ok(()),
            0 => self.sql.roll_back(),
            _ => self.sql.script("ROLLBACK TO step; RELEASE SAVEPOINT step"),
        };
        self.sql.depth().set(self.outer_depth);
    }
}

impl dyn Sql + '_ {
    /// Runs `work` in a transaction, or in a savepoint if a transaction is already open.
    pub fn transaction<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let open = OpenTransaction::begin(self)?;
        let value = work()?;
        open.commit().map(|()| value)
    }

    pub fn first(&self, sql: &str, params: &[Value]) -> Result<Option<Row>> {
        Ok(self.query(sql, params)?.into_iter().next())
    }

    /// Converts each row of a query's result with `convert`.
    pub fn query_map<T, C: FromIterator<T>>(
        &self,
        sql: &str,
        params: &[Value],
        convert: impl FnMut(&Row) -> Result<T>,
    ) -> Result<C> {
        self.query(sql, params)?.iter().map(convert).collect()
    }

    /// Returns one column of the first row, or `None` if there is no row or the value is NULL.
    pub fn query_value<T: FromValue>(
        &self,
        sql: &str,
        params: &[Value],
        column: &str,
    ) -> Result<Option<T>> {
        self.first(sql, params)?
            .map_or(Ok(None), |row| row.get(column))
    }

    /// Returns the first row of a statement that always has one, such as a count.
    pub fn query_one(&self, sql: &str, params: &[Value]) -> Result<Row> {
        self.first(sql, params)?
            .ok_or_else(|| Error::failed("the statement returned no row"))
    }

    /// Returns the integer in the first column of the first row, or 0 if there is none.
    pub fn number(&self, sql: &str, params: &[Value]) -> Result<i64> {
        Ok(self
            .first(sql, params)?
            .and_then(|row| row.integer(0))
            .unwrap_or(0))
    }
}

/// Quotes a name as an SQL identifier.
pub fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use super::*;

    #[test]
    fn a_panic_inside_a_transaction_leaves_nothing_for_the_next_one_to_commit() {
        let database = sqlite::Sqlite::open(std::path::Path::new("")).unwrap();
        let sql: &dyn Sql = &database;
        sql.script("CREATE TABLE t (id INTEGER)").unwrap();
        let half_done = || -> Result<()> {
            sql.script("INSERT INTO t VALUES (1)")?;
            panic!("in the middle");
        };
        assert!(catch_unwind(AssertUnwindSafe(|| sql.transaction(half_done))).is_err());
        sql.transaction(|| sql.script("INSERT INTO t VALUES (2)"))
            .unwrap();
        assert_eq!(sql.number("SELECT sum(id) FROM t", &[]).unwrap(), 2);
        assert!(database.connection.is_autocommit());
    }
}
