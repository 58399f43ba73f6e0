//! Looks into a destination with a client of its own.

use std::path::PathBuf;

use rusqlite::types::ValueRef;

pub enum Database {
    Sqlite(PathBuf),
}

impl Database {
    /// The line of `loadgate.toml` that names it.
    pub fn setting(&self) -> String {
        match self {
            Self::Sqlite(_) => String::new(),
        }
    }

    #[track_caller]
    pub fn execute(&self, statements: &str) {
        match self {
            Self::Sqlite(path) => {
                rusqlite::Connection::open(path).unwrap().execute_batch(statements).unwrap()
            }
        }
    }

    #[track_caller]
    pub fn rows(&self, query: &str) -> Vec<String> {
        match self {
            Self::Sqlite(path) => sqlite_rows(&rusqlite::Connection::open(path).unwrap(), query),
        }
    }

    /// The working tables that loadgate has left.
    pub fn working_tables(&self) -> Vec<String> {
        let names = match self {
            Self::Sqlite(_) => {
                self.rows("select name from sqlite_schema where type = 'table' order by 1")
            }
        };
        let is_working =
            |name: &String| name.starts_with("_loadgate_stage") || name.starts_with("_loadgate_by");
        names.into_iter().filter(is_working).collect()
    }
}

#[track_caller]
pub fn sqlite_rows(connection: &rusqlite::Connection, query: &str) -> Vec<String> {
    let mut statement = connection.prepare(query).unwrap();
    let width = statement.column_count();
    let row = |row: &rusqlite::Row| {
        let value = |column| match row.get_ref_unwrap(column) {
            ValueRef::Null => String::new(),
            ValueRef::Integer(value) => value.to_string(),
            ValueRef::Real(value) => value.to_string(),
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) => {
                String::from_utf8_lossy(bytes).into_owned()
            }
        };
        Ok((0..width).map(value).collect::<Vec<_>>().join("|"))
    };
    statement.query_map([], row).unwrap().map(Result::unwrap).collect()
}
