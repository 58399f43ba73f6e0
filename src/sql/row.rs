//! One row of a query's result.

use std::sync::Arc;

use jiff::Timestamp;
use jiff::civil::Date;

use super::Value;
use crate::model::wording::quoted;
use crate::model::{Error, Result};

#[derive(Clone, Debug)]
pub struct Row {
    /// The column names, which all the rows of one result share.
    names: Arc<[String]>,
    values: Vec<Value>,
}

impl Row {
    pub(super) fn new(names: Arc<[String]>, values: Vec<Value>) -> Self {
        Self { names, values }
    }

    #[cfg(feature = "postgres")]
    pub(super) fn texts_mut(&mut self) -> impl Iterator<Item = &mut String> {
        self.values.iter_mut().filter_map(|value| match value {
            Value::Text(text) => Some(text),
            _ => None,
        })
    }

    /// Reads a column of the ledger by name. A value of another type is an error, and so is a
    /// NULL unless `T` is an `Option`.
    ///
    /// Give each expression an alias, because SQLite and PostgreSQL name expressions differently.
    pub fn get<T: FromValue>(&self, name: &str) -> Result<T> {
        let Some(index) = self.names.iter().position(|column| column == name) else {
            return Err(Error::failed(format!("the query has no column `{name}`")));
        };
        let value = &self.values[index];
        T::from_value(value).ok_or_else(|| {
            let found = match value {
                Value::Null => "NULL".to_owned(),
                Value::Integer(number) => number.to_string(),
                Value::Text(text) => quoted(text),
            };
            let expected = T::EXPECTED;
            Error::failed(format!("the column `{name}` holds {found}, not {expected}"))
                .at("the ledger is damaged")
        })
    }
}

/// These methods read by position and never fail. They are for queries of a database's catalog.
impl Row {
    pub fn integer(&self, column: usize) -> Option<i64> {
        i64::from_value(&self.values[column])
    }

    pub fn count(&self, column: usize) -> u64 {
        self.integer(column).unwrap_or(0) as u64
    }

    pub fn flag(&self, column: usize) -> bool {
        self.count(column) != 0
    }

    pub fn optional(&self, column: usize) -> Option<String> {
        match &self.values[column] {
            Value::Null => None,
            Value::Integer(value) => Some(value.to_string()),
            Value::Text(text) => Some(text.clone()),
        }
    }

    pub fn text(&self, column: usize) -> String {
        self.optional(column).unwrap_or_default()
    }
}

/// A type that [`Row::get`] can read.
pub trait FromValue: Sized {
    /// How an error names the type, such as `an integer`.
    const EXPECTED: &'static str;

    /// Returns `None` if the value is not of this type.
    fn from_value(value: &Value) -> Option<Self>;
}

impl FromValue for i64 {
    const EXPECTED: &'static str = "an integer";

    fn from_value(value: &Value) -> Option<Self> {
        match value {
            Value::Integer(number) => Some(*number),
            _ => None,
        }
    }
}

impl FromValue for u64 {
    const EXPECTED: &'static str = "a count";

    fn from_value(value: &Value) -> Option<Self> {
        i64::from_value(value)?.try_into().ok()
    }
}

impl FromValue for u32 {
    const EXPECTED: &'static str = "a count";

    fn from_value(value: &Value) -> Option<Self> {
        i64::from_value(value)?.try_into().ok()
    }
}

/// Every connection returns a boolean as an integer.
impl FromValue for bool {
    const EXPECTED: &'static str = "a boolean";

    fn from_value(value: &Value) -> Option<Self> {
        Some(i64::from_value(value)? != 0)
    }
}

impl FromValue for String {
    const EXPECTED: &'static str = "text";

    fn from_value(value: &Value) -> Option<Self> {
        value.as_text().map(str::to_owned)
    }
}

impl FromValue for Timestamp {
    const EXPECTED: &'static str = "a time";

    fn from_value(value: &Value) -> Option<Self> {
        value.as_text()?.parse().ok()
    }
}

impl FromValue for Date {
    const EXPECTED: &'static str = "a date";

    fn from_value(value: &Value) -> Option<Self> {
        value.as_text()?.parse().ok()
    }
}

impl<T: FromValue> FromValue for Option<T> {
    const EXPECTED: &'static str = T::EXPECTED;

    fn from_value(value: &Value) -> Option<Self> {
        match value {
            Value::Null => Some(None),
            _ => T::from_value(value).map(Some),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sql::Sql;
    use crate::sql::sqlite::Sqlite;

    fn row() -> Row {
        let database = Sqlite::open(std::path::Path::new("")).unwrap();
        let select = "SELECT 7 AS id, -1 AS negative, 'abc' AS word, NULL AS absent,
            1 = 1 AS yes, '2026-03-10T06:00:00Z' AS at";
        database.query(select, &[]).unwrap().remove(0)
    }

    #[test]
    fn a_column_is_read_by_its_name() {
        let row = row();
        assert_eq!(row.get::<u64>("id").unwrap(), 7);
        assert_eq!(row.get::<Option<i64>>("id").unwrap(), Some(7));
        assert_eq!(row.get::<String>("word").unwrap(), "abc");
        assert_eq!(row.get::<Option<Timestamp>>("absent").unwrap(), None);
        assert!(row.get::<bool>("yes").unwrap());
        let at: Timestamp = row.get("at").unwrap();
        assert_eq!(at.to_string(), "2026-03-10T06:00:00Z");
        assert!(row.get::<Option<i64>>("misspelled").is_err());
    }

    #[test]
    fn a_value_of_another_type_means_that_the_ledger_is_damaged() {
        let row = row();
        let errors = [
            row.get::<i64>("word").unwrap_err(),
            row.get::<Option<i64>>("word").unwrap_err(),
            row.get::<u64>("negative").unwrap_err(),
            row.get::<String>("id").unwrap_err(),
            row.get::<String>("absent").unwrap_err(),
            row.get::<bool>("absent").unwrap_err(),
            row.get::<Option<Timestamp>>("word").unwrap_err(),
        ];
        for error in errors {
            assert!(error.message().starts_with("the ledger is damaged: "));
        }
    }
}
