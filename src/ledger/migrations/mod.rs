//! Creates the ledger, and upgrades a ledger of an earlier format to the current one.
//!
//! A new ledger goes through the same steps as an old one, so the two cannot differ. All the steps
//! are one transaction: a kill leaves the ledger unchanged, and a second program waits for the
//! first.

mod format_1_reasons;

use jiff::Timestamp;
use regex::Regex;

use super::Engine;
use crate::config::secrets::random_bytes;
use crate::model::{Error, Result, failpoint};
use crate::sql::{Sql, params, quote};

type Step = fn(&dyn Sql, Engine) -> Result<()>;

/// Each step upgrades the ledger by one format. A step that has been released never changes.
const STEPS: [Step; 2] = [to_format_1, to_format_2];
const FORMAT: usize = STEPS.len();

/// Returns the ledger's format, or `None` if the database has no ledger.
fn format(sql: &dyn Sql, engine: Engine) -> Result<Option<usize>> {
    let tables = match engine {
        Engine::Sqlite => sql.query_one(
            "SELECT count(*) AS found FROM sqlite_schema WHERE name = '_loadgate_format'",
            &[],
        )?,
        Engine::Postgres => sql.query_one(
            "SELECT count(*) AS found FROM pg_tables
            WHERE schemaname = $1 AND tablename = '_loadgate_format'",
            params![sql.schema()],
        )?,
    };
    if !tables.get::<bool>("found")? {
        return Ok(None);
    }
    let select = "SELECT version FROM _loadgate_format";
    let version: i64 = sql.query_value(select, &[], "version")?.unwrap_or(0);
    match usize::try_from(version) {
        Ok(known @ 1..=FORMAT) => Ok(Some(known)),
        _ => Err(Error::config(format!(
            "the destination's ledger has format {version}, and this loadgate knows format {FORMAT}"
        ))
        .with_hint("upgrade loadgate")),
    }
}

/// Upgrades the database's ledger to the current format. Returns false if there is no ledger.
pub fn upgrade(sql: &dyn Sql, engine: Engine) -> Result<bool> {
    match format(sql, engine)? {
        None => Ok(false),
        Some(FORMAT) => Ok(true),
        Some(earlier) => migrate(sql, engine).map(|()| true).map_err(|error| {
            let context =
                format!("the ledger cannot be upgraded from format {earlier} to {FORMAT}");
            Error::failed(error).at(context).with_hint(
                "it is unchanged; any command upgrades it, if its role owns the ledger's tables",
            )
        }),
    }
}

pub fn migrate(sql: &dyn Sql, engine: Engine) -> Result<()> {
    sql.transaction(|| {
        if engine == Engine::Postgres {
            // Another program's migration of a large ledger may take longer than any timeout.
            let usual: Option<String> =
                sql.query_value("SHOW lock_timeout", &[], "lock_timeout")?;
            sql.script(&format!(
                "SET LOCAL lock_timeout = 0; SELECT pg_advisory_xact_lock(hashtext('loadgate'));
                SET LOCAL search_path = {}",
                quote(sql.schema())
            ))?;
            sql.query(
                "SELECT set_config('lock_timeout', $1, true)",
                params![usual],
            )?;
        }
        // Another program may have migrated the ledger while this one waited for the lock.
        let from = format(sql, engine)?.unwrap_or(0);
        if from == FORMAT {
            return Ok(());
        }
        for step in &STEPS[from..] {
            step(sql, engine)?;
        }
        replace_views(sql, engine)?;
        sql.execute(
            "UPDATE _loadgate_format SET version = $1",
            params![FORMAT as u64],
        )?;
        failpoint("ledger.migrated")
    })
}

fn run_script(sql: &dyn Sql, engine: Engine, script: &str) -> Result<()> {
    let (serial, text) = match engine {
        Engine::Sqlite => ("INTEGER PRIMARY KEY AUTOINCREMENT", "${1}TEXT"),
        Engine::Postgres => (
            "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
            "${1}TEXT COLLATE \"C\"",
        ),
    };
    let text_column = Regex::new("([a-z0-9] )TEXT").map_err(Error::failed)?;
    sql.script(&text_column.replace_all(&script.replace("{serial}", serial), text))
}

fn replace_views(sql: &dyn Sql, engine: Engine) -> Result<()> {
    let (create, time) = match engine {
        Engine::Sqlite => ("DROP VIEW IF EXISTS $1; CREATE VIEW $1", "$1"),
        Engine::Postgres => ("CREATE OR REPLACE VIEW $1", "CAST($1 AS timestamptz)"),
    };
    let mut script = include_str!("views.sql").to_owned();
    for (pattern, replacement) in [(r"CREATE VIEW (\w+)", create), (r"\{time:(\w+)\}", time)] {
        script = Regex::new(pattern)
            .map_err(Error::failed)?
            .replace_all(&script, replacement)
            .into_owned();
    }
    sql.script(&script)
}

fn to_format_1(sql: &dyn Sql, engine: Engine) -> Result<()> {
    run_script(sql, engine, include_str!("format_1.sql"))?;
    sql.script("INSERT INTO _loadgate_format VALUES (1)")
}

fn to_format_2(sql: &dyn Sql, engine: Engine) -> Result<()> {
    if engine == Engine::Postgres {
        // The table has no key, so a publication of all tables would forbid updating it.
        sql.script("ALTER TABLE _loadgate_format REPLICA IDENTITY FULL")?;
    }
    run_script(sql, engine, include_str!("format_2.sql"))?;
    sql.execute(
        "INSERT INTO _loadgate_archive VALUES ($1, $2, '', NULL)",
        params![
            hex::encode(random_bytes::<8>()?),
            Timestamp::now().to_string()
        ],
    )?;
    format_1_reasons::add_codes(sql)
}
