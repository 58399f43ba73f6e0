//! The SQL text that MySQL spells in its own way.

use super::driver::{MysqlDriver, ROW_ID};
use super::types;
use crate::destination::sql::text::joined;
use crate::destination::sql::{Clauses, Dialect};
use crate::destination::{PlannedColumn, StoredColumn};
use crate::model::TableName;
use crate::sql::mysql::literal;

impl MysqlDriver {
    /// Compares a table's value with a working table's, whose collation is always exact. The first
    /// comparison can use an index on the table, and the second one on the working table.
    fn compare(&self, column: &PlannedColumn, left: &str, operator: &str, right: &str) -> String {
        let Some(collation) = &column.stored.inexact_collation else {
            return format!("{left} {operator} {right}");
        };
        let character_set = types::character_set(&column.stored);
        let in_table =
            format!("{left} {operator} CONVERT({right} USING {character_set}) COLLATE {collation}");
        format!(
            "({in_table} AND {} {operator} {right})",
            self.cast_to_text(left)
        )
    }
}

impl Dialect for MysqlDriver {
    fn quote(&self, name: &str) -> String {
        format!("`{}`", name.replace('`', "``"))
    }

    fn qualified_name(&self, table: &TableName) -> String {
        format!(
            "{}.{}",
            self.quote(self.schema_of(table)),
            self.quote(&table.name)
        )
    }

    fn literal(&self, text: &str) -> String {
        literal(text)
    }

    fn row_list(&self, rows: &str) -> String {
        rows.to_owned()
    }

    fn cast_to_column(&self, value: &str, column: &StoredColumn) -> String {
        format!("CAST({value} AS {})", types::cast_name(column.kind))
    }

    /// The text gets the connection's collation, which is exact.
    fn cast_to_text(&self, value: &str) -> String {
        format!("CAST({value} AS CHAR)")
    }

    fn cast_to_integer(&self, value: &str) -> String {
        format!("CAST({value} AS SIGNED)")
    }

    fn staged_value(&self, column: &PlannedColumn) -> String {
        let value = format!("s.{}", self.column_name(column));
        match column.stored.base.as_str() {
            "float" => format!("CAST({value} AS FLOAT)"),
            _ => value,
        }
    }

    fn comparable_value(&self, column: &PlannedColumn) -> String {
        let name = self.column_name(column);
        if types::is_staged_as_text(column) && column.column.kind.is_number() {
            format!(
                "CAST({name} AS {})",
                types::cast_name(Some(column.column.kind))
            )
        } else {
            name
        }
    }

    fn exact_value(&self, column: &PlannedColumn, value: &str) -> String {
        match column.stored.inexact_collation {
            Some(_) => self.cast_to_text(value),
            None => value.to_owned(),
        }
    }

    fn equals(&self, column: &PlannedColumn, left: &str, right: &str) -> String {
        self.compare(column, left, "=", right)
    }

    fn null_safe_equals(&self, column: &PlannedColumn, left: &str, right: &str) -> String {
        self.compare(column, left, "<=>", right)
    }

    fn is_not_distinct(&self, left: &str, right: &str) -> String {
        format!("{left} <=> {right}")
    }

    fn has_no_match(&self, staged: &str, table: &str, matched: &str) -> String {
        // A join can use the index on the staged rows where the table has none; a subquery cannot.
        format!(
            "s.{ROW_ID} NOT IN (SELECT s.{ROW_ID} FROM {staged} AS s JOIN {table} AS t ON {matched})"
        )
    }

    fn changes_value(&self, column: &PlannedColumn) -> Option<String> {
        types::changes_value(&column.stored, &format!("s.{}", self.column_name(column)))
    }

    fn update_from(
        &self,
        table: &str,
        set: &[(String, String)],
        staged: &str,
        condition: &str,
    ) -> String {
        let set = joined(
            set.iter()
                .map(|(name, value)| format!("t.{name} = {value}")),
            ", ",
        );
        format!("UPDATE {table} AS t JOIN {staged} AS s ON {condition} SET {set}")
    }

    fn delete_from(&self, table: &str, condition: &str) -> String {
        format!("DELETE t FROM {table} AS t WHERE {condition}")
    }

    fn clauses(&self) -> Clauses {
        Clauses {
            lock_rows: Some("FOR UPDATE"),
            table_options: "ENGINE = InnoDB",
            ..Clauses::default()
        }
    }
}
