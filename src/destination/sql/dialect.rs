//! The SQL text that differs between databases.

use super::text::joined;
use crate::destination::{PlannedColumn, StoredColumn};
use crate::model::TableName;

/// Spells the parts of a statement. It runs nothing, and each default is the most common form.
pub trait Dialect {
    /// Quotes a name as an identifier.
    fn quote(&self, name: &str) -> String {
        crate::sql::quote(name)
    }

    /// Returns a table's name, qualified and quoted.
    fn qualified_name(&self, table: &TableName) -> String;

    /// Returns the quoted name that a column has in the table.
    fn column_name(&self, column: &PlannedColumn) -> String {
        self.quote(&column.stored.name)
    }

    /// Quotes text as a string.
    fn literal(&self, text: &str) -> String {
        format!("'{}'", text.replace('\'', "''"))
    }

    /// Returns what goes inside `IN (...)`, given rows of values such as `(1, 2), (3, 4)`.
    fn row_list(&self, rows: &str) -> String {
        format!("VALUES {rows}")
    }

    fn cast_to_column(&self, value: &str, column: &StoredColumn) -> String {
        format!("CAST({value} AS {})", column.declared)
    }

    fn cast_to_text(&self, value: &str) -> String {
        format!("CAST({value} AS TEXT)")
    }

    fn cast_to_integer(&self, value: &str) -> String {
        format!("CAST({value} AS bigint)")
    }

    /// Returns a column of `s` in the type of the table's column.
    fn staged_value(&self, column: &PlannedColumn) -> String {
        format!("s.{}", self.column_name(column))
    }

    /// Returns a staged column in a form that a user's query can compare and sort.
    fn comparable_value(&self, column: &PlannedColumn) -> String {
        self.column_name(column)
    }

    /// Returns a value of the column in a form that equals no other value, whatever its collation.
    fn exact_value(&self, _column: &PlannedColumn, value: &str) -> String {
        value.to_owned()
    }

    /// Returns a condition for a join, that the table's value `left` equals `right`.
    fn equals(&self, column: &PlannedColumn, left: &str, right: &str) -> String {
        let [left, right] = [left, right].map(|value| self.exact_value(column, value));
        format!("{left} = {right}")
    }

    /// As [`Dialect::equals`], and also true if both values are null.
    fn null_safe_equals(&self, column: &PlannedColumn, left: &str, right: &str) -> String {
        let [left, right] = [left, right].map(|value| self.exact_value(column, value));
        self.is_not_distinct(&left, &right)
    }

    fn is_not_distinct(&self, left: &str, right: &str) -> String {
        format!("{left} IS NOT DISTINCT FROM {right}")
    }

    /// Returns a condition on `s` that no row of `table` meets `matched`. It must not take
    /// quadratic time.
    fn has_no_match(&self, _staged: &str, table: &str, matched: &str) -> String {
        format!("NOT EXISTS (SELECT 1 FROM {table} AS t WHERE {matched})")
    }

    /// Returns a condition on `s` that the column would store another value than the staged one.
    /// Returns `None` for a column whose limits the reader has already checked.
    fn changes_value(&self, _column: &PlannedColumn) -> Option<String> {
        None
    }

    /// Returns a statement that updates `t` from the rows of `s` that meet `condition`. `set` has
    /// each column's name and its new value.
    fn update_from(
        &self,
        table: &str,
        set: &[(String, String)],
        staged: &str,
        condition: &str,
    ) -> String {
        let set = joined(
            set.iter().map(|(name, value)| format!("{name} = {value}")),
            ", ",
        );
        let on_conflict = self.clauses().on_conflict;
        format!("UPDATE {on_conflict} {table} AS t SET {set} FROM {staged} AS s WHERE {condition}")
    }

    /// Returns a statement that deletes the rows of `t` that meet `condition`.
    fn delete_from(&self, table: &str, condition: &str) -> String {
        format!("DELETE FROM {table} AS t WHERE {condition}")
    }

    /// Returns a statement that drops an index of `table`, if there is one.
    fn drop_index(&self, table: &TableName, index: &str) -> String {
        let index = TableName {
            schema: table.schema.clone(),
            name: index.to_owned(),
        };
        format!("DROP INDEX IF EXISTS {}", self.qualified_name(&index))
    }

    fn clauses(&self) -> Clauses {
        Clauses::default()
    }

    /// Returns `None` if the database does not show which transaction wrote a row.
    fn row_versions(&self) -> Option<RowVersions> {
        None
    }
}

/// The extra words that a database needs in a statement. Each is empty by default.
#[derive(Clone, Copy, Default)]
pub struct Clauses {
    /// Follows `INSERT` and `UPDATE`, to make a conflict an error.
    pub on_conflict: &'static str,
    /// Follows an insert's columns, to allow a value in an identity column.
    pub override_identity: &'static str,
    /// Follows a query of `t`, to lock its rows. It is `None` if there are no other writers.
    pub lock_rows: Option<&'static str>,
    /// Follows the columns of a new table.
    pub table_options: &'static str,
    /// A statement that checks the deferred constraints.
    pub check_constraints: &'static str,
}

/// The expressions that tell which transaction last wrote a row.
#[derive(Clone, Copy)]
pub struct RowVersions {
    /// The version that a row has until it is changed.
    pub of_row: &'static str,
    /// The version that the current transaction gives to the rows that it writes.
    pub of_transaction: &'static str,
}
