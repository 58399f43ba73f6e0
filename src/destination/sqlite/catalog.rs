//! What SQLite's catalog says of a table.

use super::types::stored;
use crate::destination::ExistingTable;
use crate::model::{Error, Result};
use crate::sql::{Row, Sql, params};

pub fn describe(sql: &dyn Sql, table: &str) -> Result<Option<ExistingTable>> {
    let select =
        "SELECT type FROM sqlite_schema WHERE name = $1 COLLATE NOCASE AND type <> 'trigger'";
    match sql
        .first(select, params![table])?
        .map(|row| row.text(0))
        .as_deref()
    {
        None => return Ok(None),
        Some("table") => {}
        Some(other) => {
            return Err(Error::refused(format!(
                "`{table}` is the name of an existing {other}, not a table"
            )));
        }
    }
    let rows = sql.query(
        "SELECT name, type, \"notnull\", dflt_value, pk, hidden FROM pragma_table_xinfo($1)",
        params![table],
    )?;
    let primary_columns = rows.iter().filter(|row| row.flag(4)).count();
    let is_strict = sql.number("SELECT strict FROM pragma_table_list($1)", params![table])? > 0;
    let column = |row: &Row| {
        // In a strict table, ANY keeps each value as it comes. Elsewhere it is an unknown type.
        let takes_any = is_strict && row.text(1).eq_ignore_ascii_case("any");
        let mut column = stored(&if takes_any {
            String::new()
        } else {
            row.text(1)
        });
        let is_rowid =
            row.flag(4) && primary_columns == 1 && row.text(1).eq_ignore_ascii_case("integer");
        column.name = row.text(0);
        // A null in a rowid column would be given a number that the file never had.
        column.capacity.not_null = row.flag(2) || is_rowid;
        column.has_default = row.optional(3).is_some() || is_rowid;
        column.generated = row.flag(5);
        column
    };
    let mut existing = ExistingTable {
        columns: rows.iter().map(column).collect(),
        ..ExistingTable::default()
    };

    let triggers = "SELECT count(*) FROM sqlite_schema \
        WHERE type = 'trigger' AND tbl_name = $1 COLLATE NOCASE";
    existing.traits.no_side_effects = sql.number(triggers, params![table])? == 0;

    // A foreign key that names no columns refers to the primary key.
    let keys = "SELECT NULL, m.name, k.seq + 1, k.\"from\", COALESCE(k.\"to\",
            (SELECT name FROM pragma_table_info($1) WHERE pk = k.seq + 1))
        FROM sqlite_schema AS m JOIN pragma_foreign_key_list(m.name) AS k
        WHERE m.type = 'table' AND instr(upper(m.sql), 'REFERENCES') \
        AND k.\"table\" = $1 COLLATE NOCASE
        ORDER BY m.name, k.id, k.seq";
    for row in sql.query(keys, params![table])? {
        existing.add_referring_column(&row);
    }
    Ok(Some(existing))
}
