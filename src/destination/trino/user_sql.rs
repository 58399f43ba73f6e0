//! Users' own SQL: queries, which can change nothing, and the scripts of processes.

use std::sync::LazyLock;

use regex::Regex;

use super::iceberg::Iceberg;
use super::types::{OPEN_DECIMAL, stored};
use crate::destination::{StoredColumn, UserSql};
use crate::model::{ColumnType, Error, Result};
use crate::net::trino::QueryError;
use crate::sql::values::{float_text, without_trailing_zeros};
use crate::sql::{Query, RowSink};

/// Matches strings, quoted names, comments and semicolons.
static TOKENS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"'[^']*'|"[^"]*"|--[^\n]*|(?s:/\*.*?\*/)|;"#).expect("it is a regex")
});

/// Returns a statement's first word in upper case, or nothing if it has only comments.
fn first_word(statement: &str) -> String {
    let bare = TOKENS.replace_all(statement, " ");
    let mut words = bare.split(|c: char| !c.is_alphanumeric());
    words
        .find(|word| !word.is_empty())
        .unwrap_or("")
        .to_uppercase()
}

fn split_statements(script: &str) -> Result<Vec<String>> {
    let ends = TOKENS
        .find_iter(script)
        .filter(|token| token.as_str() == ";")
        .map(|token| token.start());
    let mut start = 0;
    let mut statements = Vec::new();
    for end in ends.chain([script.len()]) {
        let statement = script
            .get(std::mem::replace(&mut start, end + 1)..end)
            .unwrap_or("");
        match first_word(statement).as_str() {
            "" => {}
            word @ ("START" | "BEGIN" | "COMMIT" | "ROLLBACK" | "USE" | "SET" | "RESET"
            | "PREPARE") => {
                return Err(Error::config(format!(
                    "{word} would have no effect: in Trino each statement commits by itself, in a \
                    session of its own"
                )));
            }
            _ => statements.push(statement.trim().to_owned()),
        }
    }
    Ok(statements)
}

/// Converts the error of a user's SQL. It is of kind `Held` if that SQL is at fault.
pub fn user_sql_error(error: QueryError) -> Error {
    match (error.error_name.as_str(), error.error_type.as_str()) {
        ("EXCEEDED_TIME_LIMIT", _) => Error::held("it ran past its timeout"),
        (
            "USER_CANCELED"
            | "ADMINISTRATIVELY_KILLED"
            | "ABANDONED_QUERY"
            | "INVALID_SESSION_PROPERTY",
            _,
        ) => error.into(),
        _ if error.is_not_found() => Error::missing_table(error.cause()),
        (_, "USER_ERROR") => Error::held(error.cause()),
        _ => error.into(),
    }
}

/// Rewrites a value in the form that the other databases return.
fn normalize(value: &mut String, column: &StoredColumn) {
    let trimmed = |text: &str| without_trailing_zeros(text).to_owned();
    *value = match column.kind {
        Some(ColumnType::Boolean) => value[..1].to_owned(),
        Some(ColumnType::Float) => match value.parse::<f64>() {
            Ok(number) if number.is_finite() => float_text(number),
            _ => return,
        },
        Some(ColumnType::Time | ColumnType::Timestamp) => trimmed(value),
        Some(ColumnType::Timestamptz) if value.ends_with(" UTC") => {
            trimmed(&value[..value.len() - 4]) + "Z"
        }
        _ if column.declared == OPEN_DECIMAL => trimmed(value),
        _ => return,
    };
}

impl UserSql for Iceberg {
    fn run_query(&self, query: &Query, rows: &mut dyn RowSink) -> Result<()> {
        // Trino ignores the order of a subquery, so what can only be a query is run as it is.
        let is_query = matches!(
            first_word(query.text).as_str(),
            "SELECT" | "WITH" | "VALUES" | "TABLE"
        );
        let text = if is_query && query.with.is_empty() {
            query.without_semicolon()
        } else {
            &query.as_subquery("")
        };
        let queued = self.trino().post(text, query.timeout)?;
        let mut columns: Option<Vec<StoredColumn>> = None;
        let result = self.trino().run_queued(&queued, &mut |headings, page| {
            let columns = match &mut columns {
                Some(columns) => columns,
                None => {
                    let named = headings
                        .iter()
                        .map(|heading| (heading.name.clone(), heading.type_name.clone()));
                    rows.start(named.collect())?;
                    let types = headings.iter().map(|heading| stored(&heading.type_name));
                    columns.insert(types.collect())
                }
            };
            for mut row in page {
                for (value, column) in row.iter_mut().zip(columns.iter()) {
                    if let Some(value) = value {
                        normalize(value, column);
                    }
                }
                rows.row(&row.iter().map(Option::as_deref).collect::<Vec<_>>())?;
            }
            Ok(())
        });
        result?.map_err(user_sql_error)
    }

    fn split_script(&self, script: &str) -> Result<Vec<String>> {
        split_statements(script)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_is_split_outside_its_strings_and_comments() {
        let script =
            "insert into \"a;b\" values ('it''s;'); -- no; more\n /* ; */ delete from t;\n-- end;";
        assert_eq!(
            split_statements(script).unwrap(),
            [
                "insert into \"a;b\" values ('it''s;')",
                "-- no; more\n /* ; */ delete from t"
            ]
        );
        assert!(split_statements("/* all */ Start Transaction; select 1").is_err());
    }
}
