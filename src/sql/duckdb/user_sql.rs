//! Runs users' queries within their timeout, and spells their values.

use std::time::Duration;

use super::handles::{Connection, Failure, Field};
use super::{Duckdb, error_type, without_statement};
use crate::model::{Error, Result};
use crate::sql::values::{float_text, without_trailing_zeros};
use crate::sql::watchdog::with_timeout;
use crate::sql::{Query, RowSink};

impl Duckdb {
    /// Runs a user's SQL. An error is of kind `Held` if that SQL is at fault.
    pub(super) fn with_timeout<T>(
        &self,
        timeout: Option<Duration>,
        work: impl FnOnce(&Connection) -> Result<T, Failure>,
    ) -> Result<T> {
        let connection = self.connection()?;
        let interrupter = connection.interrupter();
        let result = with_timeout(
            timeout,
            move || interrupter.interrupt(),
            || work(&connection),
        );
        result.map_err(|failure| {
            let message = without_statement(&failure.message);
            match failure.kind {
                Some(error_type::INTERRUPT) => Error::held("it ran past its timeout"),
                Some(kind) if error_type::OF_THE_SYSTEM.contains(&kind) => self.error(failure),
                // An unknown function has the same type of error.
                Some(error_type::CATALOG) if message.contains("Table with name") => {
                    Error::missing_table(message)
                }
                _ => Error::held(message),
            }
        })
    }
}

/// A subquery cannot write, and keeps its order. The inner error is the sink's.
pub fn stream(
    connection: &Connection,
    query: &Query,
    rows: &mut dyn RowSink,
) -> Result<Result<()>, Failure> {
    let select = query.as_subquery("");
    let describe = format!("DESCRIBE {select}");
    let mut described = match connection.stream(&describe) {
        // DuckDB gives no type to an error in preparing a statement.
        Err(failure) if failure.message.starts_with("Catalog Error") => {
            let kind = Some(error_type::CATALOG);
            return Err(Failure { kind, ..failure });
        }
        described => described?,
    };
    let mut columns = Vec::new();
    let listed = described.for_each(|fields| {
        if let [Field::Text(name), Field::Text(declared), ..] = *fields {
            columns.push((name.to_owned(), declared.to_owned()));
        }
        Ok(())
    })?;
    drop(described);
    let spellings: Vec<_> = columns
        .iter()
        .map(|(_, declared)| Spelling::of(declared))
        .collect();
    if let Err(error) = listed.and_then(|()| rows.start(columns)) {
        return Ok(Err(error));
    }
    let as_text = format!("SELECT CAST(COLUMNS(*) AS VARCHAR) FROM ({select})");
    connection.stream(&as_text)?.for_each(|fields| {
        let spelled = fields
            .iter()
            .zip(&spellings)
            .map(|(field, spelling)| match *field {
                Field::Text(text) => Some(spelling.apply(text)),
                _ => None,
            });
        let spelled: Vec<_> = spelled.collect();
        rows.row(&spelled.iter().map(Option::as_deref).collect::<Vec<_>>())
    })
}

/// How to get from DuckDB's text for a value to the form that the other databases return.
#[derive(Clone, Copy)]
enum Spelling {
    Same,
    Boolean,
    Float,
    /// The type that stands for a decimal with no scale.
    OpenDecimal,
}

impl Spelling {
    fn of(declared: &str) -> Self {
        match declared {
            "BOOLEAN" => Self::Boolean,
            "DOUBLE" | "FLOAT" => Self::Float,
            "DECIMAL(38,18)" => Self::OpenDecimal,
            _ => Self::Same,
        }
    }

    fn apply(self, text: &str) -> std::borrow::Cow<'_, str> {
        match self {
            Self::Same => text.into(),
            Self::Boolean => text[..1].into(),
            Self::OpenDecimal => without_trailing_zeros(text).into(),
            Self::Float => match text.parse::<f64>() {
                Ok(number) if number.is_finite() => float_text(number).into(),
                _ => text.into(),
            },
        }
    }
}
