//! The one statement that carries out a plan. In it `t` is the table, and `s` the new rows.

use super::types::{OPEN_DECIMAL, null_placeholder};
use crate::destination::sql::text::is_deletion;
use crate::destination::sql::text::{joined, load_list};
use crate::destination::{LINE, LOAD_ID, Plan, PlannedColumn, Scope, StoredColumn};
use crate::model::{ColumnType, Renames};
use crate::sql::quote;

#[derive(Clone)]
pub struct Statements<'a> {
    pub plan: &'a Plan,
    /// The table's name, or a query that stands for it.
    pub table: String,
    /// A query of the new rows, in the names and types of the table's columns.
    pub rows: String,
    /// The columns of the key and the scope in which a new row has a null.
    pub nullable: Vec<usize>,
}

/// The rows in a plan's scope: those whose `join_keys` equal a row of the query `values`.
struct ScopeValues {
    join_keys: Vec<String>,
    values: String,
}

impl ScopeValues {
    fn names(&self) -> impl Iterator<Item = String> {
        (0..self.join_keys.len()).map(|at| format!("_loadgate_{at}"))
    }

    fn source(&self) -> String {
        format!("({}) AS d ({})", self.values, joined(self.names(), ", "))
    }

    fn matched(&self, alias: &str) -> String {
        joined(
            self.join_keys
                .iter()
                .zip(self.names())
                .map(|(join_key, name)| format!("{join_key} = {alias}.{name}")),
            " AND ",
        )
    }
}

fn name(column: &PlannedColumn) -> String {
    quote(&column.stored.name)
}

/// Casts a value. As text, it loses the trailing zeros that only its type gave it.
pub fn cast(value: &str, from: &StoredColumn, to: &StoredColumn) -> String {
    let cast = format!("CAST({value} AS {})", to.declared);
    let is_padded = from.declared == OPEN_DECIMAL
        || matches!(from.kind, Some(ColumnType::Time | ColumnType::Timestamp));
    if is_padded && to.declared == "varchar" {
        format!(r"regexp_replace({cast}, '\.?0*$')")
    } else {
        cast
    }
}

/// Returns a query of the columns `wanted` from a table that has the columns `current`.
pub fn recast(current: &[StoredColumn], wanted: &[StoredColumn], from: &str) -> String {
    let column = |wanted: &StoredColumn| {
        let name = quote(&wanted.name);
        let lower_case = wanted.name.to_lowercase();
        let value = match current.iter().find(|column| column.name == lower_case) {
            Some(current) => cast(&name, current, wanted),
            None => cast("NULL", wanted, wanted),
        };
        format!("{value} AS {name}")
    };
    format!(
        "SELECT {} FROM {from}",
        joined(wanted.iter().map(column), ", ")
    )
}

/// Returns the columns of `from` under their new names, and a subquery that has those names.
pub fn renamed(
    mut columns: Vec<StoredColumn>,
    from: String,
    renames: &Renames,
) -> (Vec<StoredColumn>, String) {
    let names = renames.apply(columns.iter().map(|column| column.name.as_str()));
    if columns
        .iter()
        .zip(&names)
        .all(|(column, name)| column.name == *name)
    {
        return (columns, from);
    }
    let mut values = Vec::new();
    for (column, name) in columns.iter_mut().zip(names) {
        let old = std::mem::replace(&mut column.name, name.to_lowercase());
        values.push(format!("{} AS {}", quote(&old), quote(&column.name)));
    }
    (
        columns,
        format!("(SELECT {} FROM {from})", values.join(", ")),
    )
}

impl Statements<'_> {
    /// Returns expressions that are equal for rows that agree on these columns. Unlike
    /// `IS NOT DISTINCT FROM` they are joined by hash, and plain ones let Trino skip partitions.
    fn join_keys(&self, alias: &str, indexes: &[usize], nulls_match: bool) -> Vec<String> {
        let mut join_keys = Vec::new();
        for index in indexes {
            let column = &self.plan.columns[*index];
            let value = format!("{alias}.{}", name(column));
            if nulls_match && self.nullable.contains(index) {
                let placeholder = null_placeholder(&column.stored);
                join_keys.push(format!("({value} IS NULL)"));
                join_keys.push(format!("COALESCE({value}, {placeholder})"));
            } else {
                join_keys.push(value);
            }
        }
        join_keys
    }

    /// Returns a condition that `t` and `s` have the same key, under the plan's rule for nulls.
    pub fn same_key(&self) -> String {
        self.same_key_with(self.plan.empty_keys_match)
    }

    fn same_key_with(&self, nulls_match: bool) -> String {
        let stored = self.join_keys("t", &self.plan.key, nulls_match);
        let new = self.join_keys("s", &self.plan.key, nulls_match);
        joined(
            stored
                .iter()
                .zip(new)
                .map(|(stored, new)| format!("{stored} = {new}")),
            " AND ",
        )
    }

    fn scope_values(&self) -> Option<ScopeValues> {
        let (join_keys, values) = match &self.plan.scope {
            Scope::Nothing => return None,
            // A condition that is always true would pair each stored row with each new one.
            Scope::All => (
                vec![format!("(t.{} IS NULL)", name(&self.plan.columns[0]))],
                "VALUES true, false".to_owned(),
            ),
            Scope::Loads(ids) => {
                let ids = joined(ids.iter().map(|id| format!("BIGINT '{id}'")), ", ");
                (vec![format!("t.{LOAD_ID}")], format!("VALUES {ids}"))
            }
            Scope::By(by) => {
                let values = format!(
                    "SELECT DISTINCT {} FROM ({}) AS s",
                    self.join_keys("s", by, true).join(", "),
                    self.rows
                );
                (self.join_keys("t", by, true), values)
            }
        };
        Some(ScopeValues { join_keys, values })
    }

    /// Returns a condition on `t` that picks the rows in the plan's scope.
    pub fn in_scope(&self) -> String {
        match (self.scope_values(), &self.plan.scope) {
            (None, _) => "false".to_owned(),
            (_, Scope::All) => "true".to_owned(),
            // A plain filter is applied before any cast, which may fail on the rows to be deleted.
            (_, Scope::Loads(ids)) => {
                format!("COALESCE(t.{LOAD_ID} IN ({}), false)", load_list(ids))
            }
            (Some(scope_values), _) => {
                format!(
                    "EXISTS (SELECT 1 FROM {} WHERE {})",
                    scope_values.source(),
                    scope_values.matched("d")
                )
            }
        }
    }

    /// Returns the name and the new value of each column, and of [`LOAD_ID`] if the table has it.
    fn assignments<'c>(
        &self,
        columns: impl Iterator<Item = &'c PlannedColumn>,
    ) -> Vec<(String, String)> {
        let mut assignments: Vec<_> = columns
            .map(|column| (name(column), format!("s.{}", name(column))))
            .collect();
        if self.plan.has_load_id {
            assignments.push((
                quote(LOAD_ID),
                format!("CAST({} AS bigint)", self.plan.load_id_value()),
            ));
        }
        assignments
    }

    fn inserted(&self) -> Vec<(String, String)> {
        self.assignments(self.plan.columns.iter().filter(|column| column.inserted))
    }

    fn updated(&self) -> Vec<(String, String)> {
        self.assignments(self.plan.updated_columns())
    }

    /// Returns the statement that changes the table's rows, and keeps the table itself.
    pub fn change_in_place(&self) -> String {
        let Self {
            plan, table, rows, ..
        } = self;
        let (names, values): (Vec<_>, Vec<_>) = self.inserted().into_iter().unzip();
        let names = names.join(", ");
        let values = values.join(", ");
        if plan.merge {
            let set = joined(
                self.updated()
                    .iter()
                    .map(|(name, value)| format!("{name} = {value}")),
                ", ",
            );
            let update = if set.is_empty() {
                set
            } else {
                format!("WHEN MATCHED THEN UPDATE SET {set}")
            };
            let is_deletion = is_deletion(plan);
            let delete = if plan.deletes {
                format!("WHEN MATCHED AND {is_deletion} THEN DELETE")
            } else {
                String::new()
            };
            return format!(
                "MERGE INTO {table} AS t USING ({rows}) AS s ON {} {delete} {update} \
                WHEN NOT MATCHED AND NOT ({is_deletion}) THEN INSERT ({names}) VALUES ({values})",
                self.same_key()
            );
        }
        let Some(scope_values) = self.scope_values() else {
            return format!("INSERT INTO {table} ({names}) SELECT {values} FROM ({rows}) AS s");
        };
        // The source has a row for each value to delete, and then the new rows, which match none.
        let columns = joined(plan.columns.iter().map(name), ", ");
        let blanks = joined(
            plan.columns
                .iter()
                .map(|column| format!("NULL AS {}", name(column))),
            ", ",
        );
        format!(
            "MERGE INTO {table} AS t USING (SELECT d.*, {blanks} FROM {} \
                UNION ALL SELECT {}{columns} FROM ({rows})) AS s ON {}
            WHEN MATCHED THEN DELETE \
            WHEN NOT MATCHED AND s._loadgate_0 IS NULL THEN INSERT ({names}) VALUES ({values})",
            scope_values.source(),
            "NULL, ".repeat(scope_values.join_keys.len()),
            scope_values.matched("s")
        )
    }

    /// Returns a query of all the rows that the table is to have, in the columns `wanted`.
    pub fn select_all_after(&self, wanted: &[StoredColumn]) -> String {
        let Self {
            plan, table, rows, ..
        } = self;
        let inserted = self.inserted();
        let updated = self.updated();
        let value = |assignments: &[(String, String)], column: &StoredColumn| {
            let wanted = quote(&column.name).to_lowercase();
            assignments
                .iter()
                .find(|(name, _)| name.to_lowercase() == wanted)
                .map(|(_, value)| value.clone())
        };
        let list = |value_of: &dyn Fn(&StoredColumn) -> String| {
            let item = |column: &StoredColumn| {
                let name = quote(&column.name);
                format!(
                    "CAST({} AS {}) AS {name}",
                    value_of(column),
                    column.declared
                )
            };
            joined(wanted.iter().map(item), ", ")
        };
        let new = |column: &StoredColumn| value(&inserted, column).unwrap_or("NULL".to_owned());
        if plan.merge && !plan.create {
            let merged = |column: &StoredColumn| {
                let stored = format!("t.{}", quote(&column.name));
                let updated = value(&updated, column).unwrap_or(stored.clone());
                format!(
                    "CASE WHEN s.{LINE} IS NULL THEN {stored} \
                    WHEN t.{LINE} IS NULL THEN {} ELSE {updated} END",
                    new(column)
                )
            };
            let columns = list(&merged);
            let key = self.same_key();
            return format!(
                "SELECT {columns} FROM (SELECT *, 0 AS {LINE} FROM {table}) AS t \
                FULL JOIN ({rows}) AS s ON {key} WHERE s.{LINE} IS NULL OR NOT ({})",
                is_deletion(plan)
            );
        }
        let added = format!("SELECT {} FROM ({rows}) AS s", list(&new));
        if plan.create || plan.scope == Scope::All {
            return added;
        }
        let in_scope = self.in_scope();
        format!("{added} UNION ALL SELECT t.* FROM {table} AS t WHERE NOT {in_scope}")
    }

    /// Returns a query of the position and the key of the first new row that has the key of a row
    /// which stays in the table.
    pub fn select_key_conflict(&self) -> String {
        let key = self.plan.columns_at(&self.plan.key);
        let key = key.map(|column| format!("s.{}", name(column)));
        format!(
            "SELECT s.{LINE}, {} FROM {} AS t JOIN ({}) AS s ON {} WHERE NOT {} ORDER BY 1 LIMIT 1",
            joined(key, ", "),
            self.table,
            self.rows,
            self.same_key_with(false),
            self.in_scope()
        )
    }

    /// Returns a query that has a row if any row would be inserted.
    pub fn select_any_new(&self) -> String {
        let matched = if self.plan.merge {
            self.same_key()
        } else {
            "false".to_owned()
        };
        format!(
            "SELECT 1 FROM ({}) AS s \
            WHERE NOT ({}) AND NOT EXISTS (SELECT 1 FROM {} AS t WHERE {matched}) LIMIT 1",
            self.rows,
            is_deletion(self.plan),
            self.table
        )
    }

    /// Returns a query that has a row if two rows that stay in the table share a key.
    pub fn select_repeated_key(&self) -> String {
        let key = self.join_keys("t", &self.plan.key, false);
        let filled = joined(
            key.iter().map(|join_key| format!("{join_key} IS NOT NULL")),
            " AND ",
        );
        let table = &self.table;
        let scope = self.in_scope();
        let key = key.join(", ");
        format!(
            "SELECT 1 FROM {table} AS t WHERE {filled} AND NOT {scope} \
            GROUP BY {key} HAVING count(*) > 1 LIMIT 1"
        )
    }
}
