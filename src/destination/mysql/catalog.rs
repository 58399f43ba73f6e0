//! What MySQL's catalog says of a table.

use super::driver::ROW_ID;
use super::types::{IN_UTC, stored};
use crate::destination::{ExistingTable, StoredColumn};
use crate::model::{Error, Result, TableName};
use crate::sql::mysql::Mysql;
use crate::sql::{Row, Sql, params};

/// Returns the table with this name or, failing that, with this name in another letter case.
pub fn locate(sql: &dyn Sql, schema: &str, name: &str) -> Result<TableName> {
    let select = "SELECT table_schema, table_name FROM information_schema.tables \
        WHERE table_schema = $1 AND lower(table_name) = lower($2)";
    let mut found = sql.query(select, params![schema, name])?;
    // The catalog may ignore accents too.
    found.retain(|row| row.text(1).to_lowercase() == name.to_lowercase());
    let best = found
        .iter()
        .find(|row| row.text(1) == name)
        .or(found.first());
    Ok(TableName {
        schema: Some(best.map_or(schema.to_owned(), |row| row.text(0))),
        name: best.map_or(name.to_owned(), |row| row.text(1)),
    })
}

pub fn describe(database: &Mysql, schema: &str, name: &str) -> Result<Option<ExistingTable>> {
    let sql: &dyn Sql = database;
    let names = params![schema, name];
    let select = "SELECT table_type, engine FROM information_schema.tables \
        WHERE table_schema = $1 AND table_name = $2";
    let Some(table) = sql.first(select, names)? else {
        return Ok(None);
    };
    if table.text(0).ends_with("VIEW") {
        return Err(Error::refused(format!(
            "`{name}` is the name of an existing view, not a table"
        )));
    }
    let select = "SELECT column_name, column_type, is_nullable, column_default, extra, \
        collation_name, column_comment, generation_expression FROM information_schema.columns \
        WHERE table_schema = $1 AND table_name = $2 ORDER BY ordinal_position";
    let exact_collation = database.settings()?.exact_collation;
    let rows = sql.query(select, names)?;
    let rows = rows.iter().filter(|row| row.text(0) != ROW_ID);
    let mut existing = ExistingTable {
        columns: rows.map(|row| column(row, exact_collation)).collect(),
        ..ExistingTable::default()
    };
    existing.traits.lacks_transactions = table.text(1) != "InnoDB";
    existing.traits.keeps_deleted_rows = table.text(0) == "SYSTEM VERSIONED";
    existing.traits.no_side_effects = true;
    // A working table has neither triggers nor foreign keys, and MariaDB is slow to find those.
    if !name.starts_with("_loadgate") {
        let count = |from: &str| {
            sql.number(
                &format!("SELECT count(*) FROM information_schema.{from}"),
                names,
            )
        };
        existing.traits.no_side_effects =
            count("triggers WHERE event_object_schema = $1 AND event_object_table = $2")? == 0;
        existing.traits.has_foreign_keys =
            count("referential_constraints WHERE constraint_schema = $1 AND table_name = $2")? > 0;
        let select = "SELECT table_schema, table_name, ordinal_position, column_name, \
            referenced_column_name FROM information_schema.key_column_usage \
            WHERE referenced_table_schema = $1 AND referenced_table_name = $2 \
            ORDER BY table_schema, table_name, constraint_name, ordinal_position";
        for row in sql.query(select, names)? {
            existing.add_referring_column(&row);
        }
    }
    Ok(Some(existing))
}

fn column(row: &Row, exact_collation: &str) -> StoredColumn {
    let mut declared = row.text(1);
    if declared.starts_with("datetime") && row.text(6) == "UTC" {
        declared += IN_UTC;
    }
    let is_serial = row.text(4).contains("auto_increment");
    let mut column = StoredColumn {
        name: row.text(0),
        inexact_collation: row
            .optional(5)
            .filter(|collation| collation != exact_collation),
        // MariaDB spells out a default of null.
        has_default: is_serial || row.optional(3).is_some_and(|default| default != "NULL"),
        generated: !row.text(7).is_empty(),
        ..stored(&declared)
    };
    // A null in a serial column would be given a number that the file never had.
    column.capacity.not_null = is_serial || row.text(2) == "NO";
    column
}
