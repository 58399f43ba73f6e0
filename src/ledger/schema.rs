//! Creates the ledger, and guards its format version.

use regex::Regex;

use crate::model::{Error, Result};
use crate::sql::{Engine, Sql, params, quote};

/// A change to `schema.sql`, or to the JSON kept in it, raises this and adds a migration.
const FORMAT: i64 = 1;

pub fn exists(sql: &dyn Sql) -> Result<bool> {
    let present = match sql.engine() {
        Engine::Sqlite => sql.number("SELECT count(*) FROM sqlite_schema WHERE name = '_loadgate_format'", &[]),
        Engine::Postgres => sql.number(
            "SELECT count(*) FROM pg_tables WHERE schemaname = $1 AND tablename = '_loadgate_format'",
            params![sql.schema()],
        ),
    };
    if present? == 0 {
        return Ok(false);
    }
    match sql.number("SELECT version FROM _loadgate_format", &[])? {
        FORMAT => Ok(true),
        other => Err(Error::config(format!(
            "the destination's ledger has format {other}, and this loadgate knows format {FORMAT}"
        ))
        .with_hint("upgrade loadgate")),
    }
}

pub fn create(sql: &dyn Sql) -> Result<()> {
    let (serial, text, time) = match sql.engine() {
        Engine::Sqlite => ("INTEGER PRIMARY KEY AUTOINCREMENT", " TEXT", "$1"),
        Engine::Postgres => (
            "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
            " TEXT COLLATE \"C\"",
            "CAST($1 AS timestamptz)",
        ),
    };
    let script = include_str!("schema.sql").replace("{serial}", serial).replace(" TEXT", text);
    let times = Regex::new(r"\{time:(\w+)\}").map_err(Error::failed)?;
    sql.transaction(|| {
        if sql.engine() == Engine::Postgres {
            sql.script(&format!(
                "SELECT pg_advisory_xact_lock(hashtext('loadgate')); SET LOCAL search_path = {}",
                quote(sql.schema())
            ))?;
        }
        // A rival may have made it while this process waited for its turn.
        if !exists(sql)? {
            sql.script(&times.replace_all(&script, time))?;
            sql.execute("INSERT INTO _loadgate_format VALUES ($1)", params![FORMAT])?;
        }
        Ok(())
    })
}
