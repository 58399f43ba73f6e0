//! Small pieces of SQL text that every destination uses.

use super::dialect::Dialect;
use crate::destination::plan::LINE;
use crate::destination::{LOAD_ID, Plan, PlannedColumn};
use crate::model::{ColumnType, Position};
use crate::model::{LoadId, TableName};

pub fn joined(items: impl IntoIterator<Item = String>, separator: &str) -> String {
    items.into_iter().collect::<Vec<_>>().join(separator)
}

/// Quotes each name, and joins them with commas.
pub fn name_list(dialect: &dyn Dialect, names: &[impl AsRef<str>]) -> String {
    joined(names.iter().map(|name| dialect.quote(name.as_ref())), ", ")
}

pub fn load_list(loads: &[LoadId]) -> String {
    joined(loads.iter().map(LoadId::to_string), ", ")
}

/// Returns the plan's columns as `CREATE TABLE` lists them.
pub fn column_definitions(
    dialect: &dyn Dialect,
    plan: &Plan,
    type_of: impl Fn(&PlannedColumn) -> String,
) -> String {
    let definition = |column| format!("{} {}", dialect.column_name(column), type_of(column));
    joined(plan.columns.iter().map(definition), ", ")
}

pub fn rename_column(
    dialect: &(impl Dialect + ?Sized),
    table: &str,
    old: &str,
    new: &str,
) -> String {
    let old = dialect.quote(old);
    let new = dialect.quote(new);
    format!("ALTER TABLE {table} RENAME COLUMN {old} TO {new}")
}

pub fn add_column(dialect: &dyn Dialect, table: &str, column: &PlannedColumn) -> String {
    let name = dialect.column_name(column);
    let declared = &column.stored.declared;
    format!("ALTER TABLE {table} ADD COLUMN {name} {declared}")
}

/// Returns a query of some columns of a table, or of all of them if `columns` is empty.
pub fn select(dialect: &dyn Dialect, table: &TableName, columns: &[&str]) -> String {
    let table = dialect.qualified_name(table);
    if columns.is_empty() {
        format!("SELECT * FROM {table}")
    } else {
        format!("SELECT {} FROM {table}", name_list(dialect, columns))
    }
}

/// Returns a query of a column's highest value, apart from the rows of some loads.
pub fn select_max(
    dialect: &dyn Dialect,
    table: &TableName,
    column: &str,
    except: &[LoadId],
) -> String {
    let table = dialect.qualified_name(table);
    let column = dialect.quote(column);
    // No load has the id 0, which keeps the list from being empty.
    let except = load_list(&[except, &[0]].concat());
    format!("SELECT max({column}) FROM {table} WHERE COALESCE({LOAD_ID}, -1) NOT IN ({except})")
}

/// Returns a condition that the staged row `s` deletes its key.
pub fn is_deletion(plan: &Plan) -> String {
    if plan.deletes {
        format!("s.{LINE} >= {}", Position::DELETION)
    } else {
        "1 = 0".to_owned()
    }
}

/// Returns a condition that writing the staged row `s` leaves the data in the row `t` as it is.
pub fn is_unchanged(dialect: &dyn Dialect, plan: &Plan) -> String {
    let is_same = |column: &PlannedColumn| {
        let stored = format!("t.{}", dialect.column_name(column));
        let mut sides = [stored, dialect.staged_value(column)];
        // Such a type may have no equality.
        if matches!(column.stored.kind, None | Some(ColumnType::Json)) {
            sides = sides.map(|side| dialect.cast_to_text(&side));
        }
        let [left, right] = sides.map(|side| dialect.exact_value(column, &side));
        dialect.is_not_distinct(&left, &right)
    };
    let data = plan.data_columns();
    let is_written = format!("NOT ({})", is_deletion(plan));
    joined(
        plan.columns_at(&data).map(is_same).chain([is_written]),
        " AND ",
    )
}
