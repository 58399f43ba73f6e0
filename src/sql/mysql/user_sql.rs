//! Runs users' queries read-only and within their timeout, and spells their values.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use mysql::consts::{ColumnFlags, ColumnType as WireType};
use mysql::prelude::Queryable;
use mysql::{Column, Conn, Value};
use sqlparser::dialect::MySqlDialect;
use sqlparser::tokenizer::{Token, Tokenizer};

use super::{Mysql, check_warnings, errors};
use crate::model::{Error, Result};
use crate::sql::values::{float_text, without_trailing_zeros};
use crate::sql::watchdog::with_timeout;
use crate::sql::{Query, RowSink, Sql};

/// The number of the character set of bytes that are not text.
const BINARY: u16 = 63;
/// The scale of the type that stands for a decimal with none.
const OPEN_SCALE: u8 = 30;

/// Returns the words of each statement in upper case, or nothing if the script cannot be read.
fn words_of_statements(script: &str) -> Vec<Vec<String>> {
    let tokens = Tokenizer::new(&MySqlDialect {}, script)
        .tokenize()
        .unwrap_or_default();
    let word = |token: &Token| match token {
        Token::Word(word) => Some(word.value.to_uppercase()),
        _ => None,
    };
    tokens
        .split(|token| *token == Token::SemiColon)
        .map(|statement| statement.iter().filter_map(word).collect())
        .collect()
}

/// Returns the first word of the first statement that commits the open transaction.
pub fn first_committing_statement(script: &str) -> Option<String> {
    const COMMITTING: [&str; 13] = [
        "ALTER", "ANALYZE", "CHECK", "CREATE", "DROP", "FLUSH", "GRANT", "LOCK", "OPTIMIZE",
        "RENAME", "REPAIR", "REVOKE", "TRUNCATE",
    ];
    let commits = |words: &Vec<String>| {
        words
            .first()
            .is_some_and(|first| COMMITTING.contains(&first.as_str()))
            && words.get(1).is_none_or(|second| second != "TEMPORARY")
    };
    let statement = words_of_statements(script).into_iter().find(commits);
    statement?.into_iter().next()
}

impl Mysql {
    /// Runs a user's SQL. After `timeout`, a second connection ends this one.
    pub(super) fn with_timeout<T>(
        &self,
        timeout: Option<Duration>,
        work: impl FnOnce(&mut Conn) -> mysql::Result<T>,
    ) -> Result<T> {
        let (target, is_late) = (&*self.target, AtomicBool::new(false));
        let result = self.try_with(|open| {
            let kill = format!("KILL {}", open.connection.connection_id());
            let interrupt = || {
                is_late.store(true, Ordering::Relaxed);
                let _ = target
                    .connect()
                    .and_then(|mut other| other.query_drop(&kill));
            };
            with_timeout(timeout, interrupt, || work(&mut open.connection))
        })?;
        if is_late.into_inner() {
            self.open.take();
            return Err(Error::held("it ran past its timeout"));
        }
        result.map_err(|error| errors::convert_user_sql(error, &target.place))
    }

    pub(super) fn stream_user_query(&self, query: &Query, rows: &mut dyn RowSink) -> Result<()> {
        // MariaDB ignores the order of a subquery, so what can only be a query is run as it is.
        let words = words_of_statements(query.text).into_iter().flatten().next();
        let is_query = matches!(words.as_deref(), Some("SELECT" | "WITH"));
        let text = if is_query && query.with.is_empty() {
            query.without_semicolon().to_owned()
        } else {
            query.as_subquery("")
        };
        let mut stream =
            || self.with_timeout(query.timeout, |connection| stream(connection, &text, rows))?;
        if self.depth.get() > 0 {
            return stream();
        }
        self.script("START TRANSACTION READ ONLY")?;
        self.depth.set(1);
        let streamed = stream();
        // If this fails, the connection is lost, and its transaction with it.
        let _ = self.roll_back();
        self.depth.set(0);
        streamed
    }
}

/// The server prepares only a single statement. The inner error is the sink's.
fn stream(connection: &mut Conn, text: &str, rows: &mut dyn RowSink) -> mysql::Result<Result<()>> {
    let statement = connection.prep(text)?;
    let send_rows = |connection: &mut Conn, rows: &mut dyn RowSink| {
        if statement.num_columns() == 0 || statement.num_params() > 0 {
            return Ok(Err(Error::held("it is not a query")));
        }
        let found = connection.exec_iter(&statement, ())?;
        let columns = found.columns().as_ref().to_vec();
        let heading = |column: &Column| (column.name_str().into_owned(), type_name(column));
        if let Err(error) = rows.start(columns.iter().map(heading).collect()) {
            return Ok(Err(error));
        }
        for row in found {
            let values = row?.unwrap().into_iter().zip(&columns);
            let texts: Vec<_> = values.map(|(value, column)| spell(value, column)).collect();
            if let Err(error) = rows.row(&texts.iter().map(Option::as_deref).collect::<Vec<_>>()) {
                return Ok(Err(error));
            }
        }
        check_warnings(connection)
    };
    let sent = send_rows(connection, rows);
    let closed = connection.close(statement);
    sent.and_then(|sent| closed.map(|()| sent))
}

/// Returns the type of a result's column, as a table would declare it.
fn type_name(column: &Column) -> String {
    let is_unsigned = column.flags().contains(ColumnFlags::UNSIGNED_FLAG);
    let name = match column.column_type() {
        WireType::MYSQL_TYPE_LONGLONG if is_unsigned => "bigint unsigned",
        WireType::MYSQL_TYPE_TINY if column.column_length() == 1 => "tinyint(1)",
        WireType::MYSQL_TYPE_DECIMAL | WireType::MYSQL_TYPE_NEWDECIMAL => {
            let scale = u32::from(column.decimals());
            // The length counts the point and the sign.
            let marks = u32::from(scale > 0) + u32::from(!is_unsigned);
            let precision = column
                .column_length()
                .saturating_sub(marks)
                .max(scale)
                .max(1);
            return format!("decimal({precision},{scale})");
        }
        WireType::MYSQL_TYPE_FLOAT | WireType::MYSQL_TYPE_DOUBLE => "double",
        WireType::MYSQL_TYPE_DATE => "date",
        WireType::MYSQL_TYPE_TIME => "time(6)",
        WireType::MYSQL_TYPE_DATETIME => "datetime(6)",
        WireType::MYSQL_TYPE_TIMESTAMP => "timestamp(6)",
        other if other.is_numeric_type() || other == WireType::MYSQL_TYPE_BIT => "bigint",
        _ => "text",
    };
    name.to_owned()
}

/// Returns a value in the form that the other databases return.
fn spell(value: Value, column: &Column) -> Option<String> {
    let wire_type = column.column_type();
    let time = |hours: u32, minutes: u8, seconds: u8, micros: u32| {
        without_trailing_zeros(&format!("{hours:02}:{minutes:02}:{seconds:02}.{micros:06}"))
            .to_owned()
    };
    Some(match value {
        Value::NULL => return None,
        Value::Int(number) => number.to_string(),
        Value::UInt(number) => number.to_string(),
        Value::Float(number) => number.to_string(),
        Value::Double(number) => float_text(number),
        Value::Date(year, month, day, hours, minutes, seconds, micros) => {
            let date = format!("{year:04}-{month:02}-{day:02}");
            let time = || time(hours.into(), minutes, seconds, micros);
            match wire_type {
                WireType::MYSQL_TYPE_DATE => date,
                WireType::MYSQL_TYPE_TIMESTAMP => format!("{date} {}Z", time()),
                _ => format!("{date} {}", time()),
            }
        }
        Value::Time(is_negative, days, hours, minutes, seconds, micros) => {
            let sign = if is_negative { "-" } else { "" };
            sign.to_owned() + &time(days * 24 + u32::from(hours), minutes, seconds, micros)
        }
        Value::Bytes(bytes) => match wire_type {
            WireType::MYSQL_TYPE_BIT => {
                let add_byte = |number: u64, byte: &u8| number << 8 | u64::from(*byte);
                bytes.iter().fold(0, add_byte).to_string()
            }
            WireType::MYSQL_TYPE_NEWDECIMAL if column.decimals() == OPEN_SCALE => {
                without_trailing_zeros(&String::from_utf8_lossy(&bytes)).to_owned()
            }
            _ if column.character_set() == BINARY
                && !wire_type.is_numeric_type()
                && wire_type != WireType::MYSQL_TYPE_JSON =>
            {
                format!("\\x{}", hex::encode(bytes))
            }
            _ => String::from_utf8_lossy(&bytes).into_owned(),
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_statement_that_commits_is_found_outside_strings_and_comments() {
        let harmless =
            "insert into t values ('it\\'s; drop'); -- ; drop\n create temporary table u (a int)";
        assert_eq!(first_committing_statement(harmless), None);
        let script = format!("{harmless}; /* now */ Truncate t");
        assert_eq!(first_committing_statement(&script).unwrap(), "TRUNCATE");
    }
}
