//! The PostgreSQL connection.
//!
//! It keeps no state in a session: statements are unnamed and settings last one transaction. So
//! it works behind a pooler such as PgBouncer in transaction mode.

mod escaped_text;
mod hosts;
mod parameters;
mod password_file;
mod pool;
mod server_certificate;
mod target;
mod tls;
mod tls_files;
mod user_sql;

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::BytesMut;
use postgres::Client;
use postgres::error::SqlState;
use postgres::types::{IsNull, ToSql, Type, to_sql_checked};

pub use self::escaped_text::EscapedText;
pub use self::pool::{Pool, Pooled};
pub use self::target::Target;
use super::{Query, Row, RowSink, Sql, Value};
use crate::model::{Error, Result};

/// A connection that has been idle for this long is checked before it is used, because the server
/// or a pooler may have closed it, as `idle_session_timeout` does.
const CHECK_AFTER: Duration = Duration::from_millis(20);

pub struct Postgres {
    pub pool: Arc<Pool>,
    /// The statements that start each transaction.
    pub begin: String,
    /// The schema in which a user's query looks first.
    schema: Option<String>,
    /// The connection, and the time when it was last used.
    connection: RefCell<Option<(Pooled, Instant)>>,
    depth: Cell<u32>,
    last_error_code: RefCell<Option<SqlState>>,
}

impl Postgres {
    pub fn new(pool: Arc<Pool>, begin: String, schema: Option<String>) -> Self {
        Self {
            pool,
            begin,
            schema,
            connection: RefCell::default(),
            depth: Cell::default(),
            last_error_code: RefCell::default(),
        }
    }

    /// Takes the connection, which the caller must return. A lost connection is replaced only
    /// between transactions.
    pub fn take_connection(&self) -> Result<Pooled> {
        let is_usable = |connection: &Pooled| !connection.is_closed() && !connection.broken;
        let in_transaction = self.depth.get() > 0;
        match self.connection.take() {
            Some((connection, _)) if in_transaction && is_usable(&connection) => Ok(connection),
            lost if in_transaction => {
                self.connection.replace(lost);
                Err(Error::failed("the connection to PostgreSQL was lost"))
            }
            Some((mut connection, last_used)) => {
                if is_usable(&connection)
                    && (last_used.elapsed() < CHECK_AFTER || connection.check_connection().is_ok())
                {
                    Ok(connection)
                } else {
                    connection.reconnect()
                }
            }
            None => self.pool.take(),
        }
    }

    pub fn return_connection(&self, connection: Pooled) {
        self.connection.replace(Some((connection, Instant::now())));
    }

    /// Whether the last error had this code.
    pub fn failed_with(&self, state: &SqlState) -> bool {
        self.last_error_code.borrow().as_ref() == Some(state)
    }

    fn call<T>(&self, call: impl Fn(&mut Client) -> Result<T, postgres::Error>) -> Result<T> {
        let mut connection = self.take_connection()?;
        let mut result = call(&mut connection);
        // The server ends an idle session before it reads the statement, so that has not run.
        let code = result.as_ref().err().and_then(postgres::Error::code);
        if code == Some(&SqlState::IDLE_SESSION_TIMEOUT) && self.depth.get() == 0 {
            connection = connection.reconnect()?;
            result = call(&mut connection);
        }
        if let Err(error) = &result {
            let fatal = |error: &postgres::error::DbError| {
                error.parsed_severity() != Some(postgres::error::Severity::Error)
            };
            connection.broken = error.as_db_error().is_none_or(fatal);
            self.last_error_code.replace(error.code().cloned());
        }
        self.return_connection(connection);
        result.map_err(error)
    }
}

/// Converts the client's error. It is `Held` if the data is at fault, and otherwise `Failed`.
pub fn error(error: postgres::Error) -> Error {
    let Some(db_error) = error.as_db_error() else {
        return Error::failed(target::causes(&error)).at("PostgreSQL");
    };
    let detail = db_error
        .detail()
        .map(|detail| format!(" ({})", detail.trim_end_matches('.')));
    let message = format!("{}{}", db_error.message(), detail.unwrap_or_default());
    let code = db_error.code().code();
    let error = match &code[..2] {
        // These are bad values, broken constraints, values too large to index, and triggers.
        "21" | "22" | "23" | "44" | "54" | "P0" => return Error::held(message),
        _ => Error::failed(message).at("PostgreSQL"),
    };
    match (db_error.code(), db_error.hint()) {
        (&SqlState::LOCK_NOT_AVAILABLE, _) => error.with_hint(
            "another session held a lock for longer than lock_timeout under [destination]",
        ),
        (_, Some(hint)) => error.with_hint(hint.trim_end_matches('.')),
        _ => error,
    }
}

impl ToSql for Value {
    fn to_sql(
        &self,
        kind: &Type,
        out: &mut BytesMut,
    ) -> Result<IsNull, Box<dyn std::error::Error + Sync + Send>> {
        match self {
            Self::Null => Ok(IsNull::Yes),
            Self::Integer(value) => value.to_sql(kind, out),
            Self::Text(text) => text.to_sql(kind, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

fn typed_params(params: &[Value]) -> Vec<(&(dyn ToSql + Sync), Type)> {
    let kind = |value: &Value| match value {
        Value::Null => Type::UNKNOWN,
        Value::Integer(_) => Type::INT8,
        Value::Text(_) => Type::TEXT,
    };
    params
        .iter()
        .map(|value| (value as _, kind(value)))
        .collect()
}

fn read_rows(rows: &[postgres::Row]) -> Result<Vec<Row>, postgres::Error> {
    let Some(first) = rows.first() else {
        return Ok(Vec::new());
    };
    let columns = first.columns().iter();
    let names: Arc<[String]> = columns.map(|column| column.name().to_owned()).collect();
    rows.iter()
        .map(|row| Ok(Row::new(Arc::clone(&names), read_values(row)?)))
        .collect()
}

fn read_values(row: &postgres::Row) -> Result<Vec<Value>, postgres::Error> {
    let value = |(at, column): (usize, &postgres::Column)| {
        Ok(match *column.type_() {
            Type::BOOL => row.try_get::<_, Option<bool>>(at)?.map(i64::from).into(),
            Type::INT2 => row.try_get::<_, Option<i16>>(at)?.map(i64::from).into(),
            Type::INT4 => row.try_get::<_, Option<i32>>(at)?.map(i64::from).into(),
            Type::INT8 => row.try_get::<_, Option<i64>>(at)?.into(),
            _ => row
                .try_get::<_, Option<String>>(at)?
                .map_or(Value::Null, Value::Text),
        })
    };
    row.columns().iter().enumerate().map(value).collect()
}

impl Sql for Postgres {
    fn execute(&self, sql: &str, params: &[Value]) -> Result<u64> {
        self.call(|client| client.execute_typed(sql, &typed_params(params)))
    }

    fn query(&self, sql: &str, params: &[Value]) -> Result<Vec<Row>> {
        self.call(|client| read_rows(&client.query_typed(sql, &typed_params(params))?))
    }

    fn script(&self, sql: &str) -> Result<()> {
        self.call(|client| client.batch_execute(sql))
    }

    fn run_user_query(&self, query: &Query, rows: &mut dyn RowSink) -> Result<()> {
        self.stream_user_query(query, rows)
    }

    fn run_user_script(&self, script: &str, timeout: Duration) -> Result<()> {
        self.run_script(script, timeout)
    }

    fn begin(&self) -> Result<()> {
        self.script(&self.begin)
    }

    fn depth(&self) -> &Cell<u32> {
        &self.depth
    }
}
