//! Counts the rows that a plan would delete or update, without changing any.

use super::dialect::Dialect;
use super::publish::PlanRunner;
use super::text::joined;
use super::text::{is_deletion, is_unchanged};
use crate::destination::{LOAD_ID, Plan, Scope};
use crate::model::{LoadId, Result, RowChanges};
use crate::sql::Row;

const IN_SCOPE: i64 = 1;
const DELETED: i64 = 2;
const UNCHANGED: i64 = 4;

/// The parts of the two queries that count the rows.
pub struct Prediction<'a> {
    pub dialect: &'a dyn Dialect,
    pub plan: &'a Plan,
    pub table: &'a str,
    pub new_rows: &'a str,
    pub in_scope: &'a str,
    pub same_key: &'a str,
}

impl Prediction<'_> {
    /// Counts what writing `rows` new rows would do. `run_query` runs a query of three integers.
    pub fn count(
        &self,
        rows: u64,
        run_query: impl Fn(&str) -> Result<Vec<[Option<i64>; 3]>>,
    ) -> Result<RowChanges> {
        let Self {
            dialect,
            plan,
            table,
            new_rows,
            in_scope,
            same_key,
        } = self;
        let mut effect = RowChanges {
            cleared: plan.scope == Scope::All,
            ..RowChanges::default()
        };
        let load_id = if plan.has_load_id && !effect.cleared {
            format!("t.{LOAD_ID}")
        } else {
            dialect.cast_to_integer("NULL")
        };
        // Each group of rows has a load, and the sum of the flags whose conditions it meets.
        let count_by_load = |from: &str, conditions: &[(i64, &str)]| {
            let flag = |(flag, condition): &(i64, &str)| {
                format!(" + CASE WHEN {condition} THEN {flag} ELSE 0 END")
            };
            run_query(&format!(
                "SELECT load_id, flags, count(*) FROM (SELECT {load_id} AS load_id, 0{} AS flags \
                FROM {from}) AS r GROUP BY load_id, flags",
                joined(conditions.iter().map(flag), "")
            ))
        };
        if !plan.create && plan.scope != Scope::Nothing {
            let replaced = format!("{table} AS t WHERE {in_scope}");
            for [load, _, count] in count_by_load(&replaced, &[])? {
                let count = count.unwrap_or(0) as u64;
                effect.deleted += count;
                effect.record_overwritten(load, count);
            }
        }
        if !plan.create && plan.merge {
            let matched = format!("{new_rows} AS s JOIN {table} AS t ON {same_key}");
            let conditions = [
                (IN_SCOPE, *in_scope),
                (DELETED, &is_deletion(plan)),
                (UNCHANGED, &is_unchanged(*dialect, plan)),
            ];
            for [load, flags, count] in count_by_load(&matched, &conditions)? {
                let (flags, count) = (flags.unwrap_or(0), count.unwrap_or(0) as u64);
                match flags & !IN_SCOPE {
                    DELETED => effect.deleted += count,
                    UNCHANGED => effect.unchanged += count,
                    _ => effect.updated += count,
                }
                if flags & IN_SCOPE == 0 {
                    effect.record_overwritten(load, count);
                } else {
                    effect.deleted = effect.deleted.saturating_sub(count);
                }
            }
        }
        effect.inserted = rows.saturating_sub(effect.updated + effect.unchanged);
        Ok(effect)
    }
}

impl PlanRunner<'_> {
    /// Replaces the table by a subquery in which the columns that are compared have their new
    /// names and types. The result is only for queries.
    pub fn with_new_columns(mut self) -> Self {
        let mut compared = self.plan.compared_columns();
        if self.plan.merge {
            compared.extend(self.plan.data_columns());
        }
        compared.sort_unstable();
        compared.dedup();
        if compared.is_empty() || !self.plan.changes_columns() {
            return self;
        }
        let columns = joined(compared.iter().map(|&index| self.new_column(index)), ", ");
        self.table = format!("(SELECT {columns}, {LOAD_ID} FROM {})", self.table);
        self
    }

    /// Returns an expression for a column of the table as it will be after the plan.
    fn new_column(&self, index: usize) -> String {
        let plan = self.plan;
        let column = &plan.columns[index].stored;
        let old_name = plan.present_name(index);
        let mut value = old_name.map_or("NULL".to_owned(), |name| self.driver.quote(name));
        if plan.column_changes.iter().any(|it| it.index() == index) {
            value = self.driver.cast_to_column(&value, column);
        }
        format!("{value} AS {}", self.driver.quote(&column.name))
    }

    pub fn predict(&self, rows: u64) -> Result<RowChanges> {
        let integers = |row: &Row| [0, 1, 2].map(|at| row.integer(at));
        let run_query =
            |query: &str| Ok(self.sql.query(query, &[])?.iter().map(integers).collect());
        self.sql.transaction(|| {
            self.with_scope(|in_scope| {
                let prediction = Prediction {
                    dialect: self.driver,
                    plan: self.plan,
                    table: &self.table,
                    new_rows: &self.staged,
                    in_scope,
                    same_key: &self.same_key(),
                };
                prediction.count(rows, run_query)
            })
        })
    }

    pub fn loads_in_scope(&self) -> Result<Vec<LoadId>> {
        let table = &self.table;
        self.with_scope(|in_scope| {
            let select = format!("SELECT DISTINCT t.{LOAD_ID} FROM {table} AS t WHERE {in_scope}");
            let rows = self.sql.query(&select, &[])?;
            Ok(rows.iter().filter_map(|row| row.integer(0)).collect())
        })
    }
}
