//! What DuckDB's catalog says of a table.

use super::types::stored;
use crate::destination::{ExistingTable, StoredColumn};
use crate::model::{ColumnType, Error, Result, TableName};
use crate::sql::{Row, Sql, params, quote};

/// DuckDB ignores the letter case of names.
const IN_SCHEMA: &str = "database_name = current_database() AND lower(schema_name) = lower($1)";

pub fn locate(sql: &dyn Sql, schema: &str, name: &str) -> Result<TableName> {
    let select = format!(
        "SELECT schema_name, table_name FROM duckdb_tables() WHERE {IN_SCHEMA} AND lower(table_name) = lower($2)"
    );
    let found = sql.first(&select, params![schema, name])?;
    Ok(TableName {
        schema: Some(found.as_ref().map_or(schema.to_owned(), |row| row.text(0))),
        name: found.map_or(name.to_owned(), |row| row.text(1)),
    })
}

/// Returns the table's columns, each with the expression of its default if it has one.
pub fn columns(
    sql: &dyn Sql,
    schema: &str,
    name: &str,
) -> Result<Vec<(StoredColumn, Option<String>)>> {
    let select = format!(
        "SELECT column_name, data_type, is_nullable, column_default, t.sql \
        FROM (FROM duckdb_columns() WHERE {IN_SCHEMA} AND lower(table_name) = lower($2)) AS c \
        LEFT JOIN (SELECT table_oid, sql FROM duckdb_tables()) AS t USING (table_oid) \
        ORDER BY column_index"
    );
    let column = |row: &Row| {
        let Some(definition) = row.optional(4) else {
            return Err(Error::refused(format!(
                "`{name}` is the name of an existing view, not a table"
            )));
        };
        let mut column = StoredColumn {
            name: row.text(0),
            has_default: row.optional(3).is_some(),
            ..stored(&row.text(1))
        };
        column.capacity.not_null = !row.flag(2);
        // The catalog shows these two only in the table's definition.
        let is_generated = |name: &String| {
            let words = format!("{name} {} GENERATED ALWAYS AS(", column.declared);
            ["(", ", "]
                .iter()
                .any(|before| definition.contains(&format!("{before}{words}")))
        };
        column.generated = [quote(&column.name), column.name.clone()]
            .iter()
            .any(is_generated);
        if column.kind.is_some_and(ColumnType::is_text) && definition.contains(" COLLATE ") {
            column.inexact_collation = Some(String::new());
        }
        Ok((column, row.optional(3)))
    };
    sql.query_map(&select, params![schema, name], column)
}

pub fn describe(sql: &dyn Sql, schema: &str, name: &str) -> Result<Option<ExistingTable>> {
    let columns = columns(sql, schema, name)?;
    if columns.is_empty() {
        return Ok(None);
    }
    let mut existing = ExistingTable {
        columns: columns.into_iter().map(|(column, _)| column).collect(),
        ..ExistingTable::default()
    };
    existing.traits.no_side_effects = true;
    // A foreign key stays within its schema.
    let select = format!(
        "SELECT schema_name, table_name, generate_subscripts(constraint_column_names, 1), \
        unnest(constraint_column_names), unnest(referenced_column_names) FROM duckdb_constraints() \
        WHERE {IN_SCHEMA} AND lower(referenced_table) = lower($2)"
    );
    for row in sql.query(&select, params![schema, name])? {
        existing.add_referring_column(&row);
    }
    Ok(Some(existing))
}
