//! Queries a destination with a client that is independent of loadgate's.

use std::path::PathBuf;

use postgres::SimpleQueryMessage;
use postgres::types::Type;
use rusqlite::types::ValueRef;

use super::{DuckdbFile, MysqlDatabase, TrinoSchema};

pub enum Database {
    Sqlite(PathBuf),
    /// Holds the database's URL.
    Postgres(String),
    Trino(Box<TrinoSchema>),
    /// Each of these two also holds the path of its ledger.
    Mysql(MysqlDatabase, PathBuf),
    Duckdb(DuckdbFile, PathBuf),
}

/// Returns the name that a table would have in SQLite: a working table's has no random part there.
fn without_random_part(name: &str) -> &str {
    let is_working = name.starts_with("_loadgate") && !name.ends_with("commits");
    &name[..name.len() - if is_working { 9 } else { 0 }]
}

impl Database {
    /// Returns the lines of `loadgate.toml` that name this database.
    pub fn setting(&self) -> String {
        match self {
            Self::Sqlite(_) => String::new(),
            Self::Postgres(url) => format!("destination.url = '{url}'"),
            Self::Trino(lake) => lake.settings(),
            Self::Mysql(..) => format!("destination.url = '{}'", self.url()),
            Self::Duckdb(..) => format!(
                "destination.url = 'duckdb:warehouse.duckdb'\ndestination.library = '{}'",
                DuckdbFile::library()
            ),
        }
    }

    pub fn url(&self) -> String {
        match self {
            Self::Sqlite(path) => format!("sqlite:{}", path.display()),
            Self::Postgres(url) => url.clone(),
            Self::Trino(lake) => lake.url(),
            Self::Mysql(database, _) => database.url(),
            Self::Duckdb(file, _) => file.url(),
        }
    }

    /// Returns the ledger's database if it is apart from this one, and the SQL is about it.
    fn ledger_for(&self, sql: &str) -> Option<Self> {
        let (Self::Mysql(_, ledger) | Self::Duckdb(_, ledger)) = self else {
            return None;
        };
        let is_of_ledger = sql.contains(" loadgate_") || sql.contains(" _loadgate_");
        is_of_ledger.then(|| Self::Sqlite(ledger.clone()))
    }

    /// Returns the name by which SQL finds one of loadgate's working tables.
    pub fn working_table(&self, name: &str) -> String {
        let (schema, tables) = match self {
            Self::Mysql(database, _) => ("", database.tables()),
            Self::Duckdb(file, _) => ("\"_loadgate\".", file.tables()),
            _ => return name.to_owned(),
        };
        let table = tables.iter().find(|it| without_random_part(it) == name);
        format!("{schema}\"{}\"", table.unwrap())
    }

    pub fn client(&self) -> postgres::Client {
        postgres::Client::connect(&self.url(), postgres::NoTls).unwrap()
    }

    #[track_caller]
    pub fn execute(&self, statements: &str) {
        if let Some(ledger) = self.ledger_for(statements) {
            return ledger.execute(statements);
        }
        match self {
            Self::Sqlite(path) => rusqlite::Connection::open(path)
                .unwrap()
                .execute_batch(statements)
                .unwrap(),
            Self::Postgres(_) => self.client().batch_execute(statements).unwrap(),
            Self::Trino(lake) => lake.execute(statements),
            Self::Mysql(database, _) => database.execute(statements),
            Self::Duckdb(file, _) => file.execute(statements),
        }
    }

    #[track_caller]
    pub fn rows(&self, query: &str) -> Vec<String> {
        if let Some(ledger) = self.ledger_for(query) {
            return ledger.rows(query);
        }
        match self {
            Self::Sqlite(path) => sqlite_rows(&rusqlite::Connection::open(path).unwrap(), query),
            Self::Postgres(_) => postgres_rows(&mut self.client(), query),
            Self::Trino(lake) => lake.rows(query),
            Self::Mysql(database, _) => database.rows(query),
            Self::Duckdb(file, _) => file.rows(query),
        }
    }

    pub fn tables(&self) -> Vec<String> {
        let as_in_sqlite = |tables: Vec<String>| {
            let mut names: Vec<_> = tables
                .iter()
                .map(|it| without_random_part(it).to_owned())
                .collect();
            names.sort();
            names
        };
        self.rows(match self {
            Self::Mysql(database, _) => return as_in_sqlite(database.tables()),
            Self::Duckdb(file, _) => return as_in_sqlite(file.tables()),
            Self::Trino(lake) => return lake.tables(),
            Self::Sqlite(_) => "select name from sqlite_schema where type = 'table' order by 1",
            Self::Postgres(_) => {
                "select tablename from pg_tables where tableowner = user order by 1"
            }
        })
    }

    /// Returns the tables of the rows that are kept for rollbacks.
    pub fn kept_tables(&self) -> Vec<String> {
        self.tables()
            .into_iter()
            .filter(|name| name.starts_with("_loadgate_undo"))
            .collect()
    }

    /// Returns the working tables that loadgate has left.
    pub fn working_tables(&self) -> Vec<String> {
        let names = self.tables();
        let is_working = |name: &String| {
            ["stage", "spare", "by", "draft"]
                .iter()
                .any(|kind| name.starts_with(&format!("_loadgate_{kind}_")))
        };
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
    statement
        .query_map([], row)
        .unwrap()
        .map(Result::unwrap)
        .collect()
}

/// Returns a query's rows, with values formatted as for SQLite, so that one test serves both.
#[track_caller]
pub fn postgres_rows(client: &mut postgres::Client, query: &str) -> Vec<String> {
    client.batch_execute("set timezone = 'UTC'").unwrap();
    let statement = client.prepare(query).unwrap();
    let row = |message: &SimpleQueryMessage| {
        let SimpleQueryMessage::Row(row) = message else {
            return None;
        };
        let value = |(at, column): (usize, &postgres::Column)| match (
            column.type_(),
            row.get(at).unwrap_or(""),
        ) {
            (&Type::BOOL, text) => text.replace('t', "1").replace('f', "0"),
            (&Type::NUMERIC, text) if text.contains('.') && text.len() < 17 => {
                text.trim_end_matches('0').trim_end_matches('.').to_owned()
            }
            (&Type::TIMESTAMPTZ, text) => text.replace("+00", "Z"),
            (_, text) => text.to_owned(),
        };
        Some(
            statement
                .columns()
                .iter()
                .enumerate()
                .map(value)
                .collect::<Vec<_>>()
                .join("|"),
        )
    };
    client
        .simple_query(query)
        .unwrap()
        .iter()
        .filter_map(row)
        .collect()
}
