//! The statements that move staged rows into a table.
//!
//! They only delete, update and insert, so the table itself stays, with its views, grants, indexes
//! and triggers, and a reader's snapshot is either wholly before the commit or wholly after it.

use std::ops::RangeInclusive;

use super::dialect::Clauses;
use super::driver::{Driver, JoinKind};
use super::merge::LargeMerge;
use super::text::{is_deletion, is_unchanged, joined, load_list, name_list};
use super::undo::UNCHANGED;
use super::working_tables::{drop_or_list, list_before_creating, unique_table};
use crate::destination::{LINE, LOAD_ID, Plan, PlannedColumn, Scope};
use crate::model::{ErrorKind, Result, RowChanges, TableName};
use crate::sql::Sql;

const EVERY_ROW: &str = "1 = 1";

/// Builds and runs the statements of one plan.
pub struct PlanRunner<'a> {
    pub driver: &'a dyn Driver,
    pub sql: &'a dyn Sql,
    pub plan: &'a Plan,
    /// The table's qualified name, or a subquery that stands for the table.
    pub table: String,
    /// The qualified name of `staged_table`.
    pub staged: String,
    pub staged_table: TableName,
    /// The table whose values say which rows are in a [`Scope::By`].
    pub scope_source: String,
    pub large_merge: Option<LargeMerge>,
}

pub struct Written {
    pub inserted: u64,
    pub updated: u64,
}

impl<'a> PlanRunner<'a> {
    pub fn new(driver: &'a dyn Driver, plan: &'a Plan, staged_table: TableName) -> Self {
        let staged = driver.qualified_name(&staged_table);
        Self {
            driver,
            sql: driver.sql(),
            plan,
            table: driver.qualified_name(&plan.table),
            scope_source: staged.clone(),
            staged,
            staged_table,
            large_merge: None,
        }
    }

    /// Moves the staged rows into the table. `rows` is how many there must be.
    pub fn publish(mut self, rows: u64) -> Result<RowChanges> {
        let plan = self.plan;
        if plan.create {
            self.driver.promote_staged(&self.staged_table, plan)?;
            self.index_key()?;
            return Ok(self.effect_of_creating(rows));
        }
        self.large_merge = self.begin_large_merge(rows)?;
        let removed = self.remove_replaced_rows()?;
        self.check_keys_are_new()?;
        let unchanged = self.count_unchanged()?;
        let Written { inserted, updated } = match self.sql.transaction(|| self.write(None)) {
            Err(error) if error.kind() == ErrorKind::Held => {
                return Err(self.find_rejected_row(error)?);
            }
            written => written?,
        };
        // This also finds a staged table that a server's crash has emptied.
        if inserted + updated < rows {
            return Err(self.missing_rows_error(inserted + updated, rows)?);
        }
        if self.large_merge.is_some() {
            self.driver.end_large_merge()?;
        }
        self.check_values_are_kept()?;
        self.index_key()?;
        // A commit of its own may yet fail, and hold the load. Its staged table is listed anyway.
        if self.driver.own_transactions().is_none() {
            drop_or_list(self.driver, &self.staged_table, plan.load)?;
        }
        Ok(RowChanges {
            inserted,
            updated: updated.saturating_sub(unchanged),
            unchanged,
            ..removed
        })
    }

    pub fn effect_of_creating(&self, rows: u64) -> RowChanges {
        RowChanges {
            inserted: rows,
            cleared: self.plan.scope == Scope::All,
            ..RowChanges::default()
        }
    }

    /// Counts the rows that a merge will leave as they are. Saved rows spare it another join.
    fn count_unchanged(&self) -> Result<u64> {
        let Self {
            plan,
            table,
            staged,
            ..
        } = self;
        let rows = match plan.scope {
            _ if !plan.merge => return Ok(0),
            Scope::Nothing if plan.save_undo => {
                format!("{} WHERE {UNCHANGED}", self.overwritten_rows("1 = 0"))
            }
            _ => format!(
                "{staged} AS s JOIN {table} AS t ON {} WHERE {}",
                self.same_key(),
                is_unchanged(self.driver, plan)
            ),
        };
        self.count(&rows)
    }

    fn count(&self, from: &str) -> Result<u64> {
        let select = format!("SELECT count(*) FROM {from}");
        Ok(self.sql.number(&select, &[])? as u64)
    }

    /// Deletes the rows of `t` that meet a condition, and returns their number.
    pub fn delete_where(&self, to_delete: &str) -> Result<u64> {
        self.check_foreign_keys(to_delete)?;
        let delete = match self.plan.scope {
            _ if !self.plan.removes_rows() => return Ok(0),
            Scope::All if to_delete == EVERY_ROW => format!("DELETE FROM {}", self.table),
            _ => self.driver.delete_from(&self.table, to_delete),
        };
        let deleted = self.sql.execute(&delete, &[])?;
        self.check_rows_are_gone(to_delete)?;
        Ok(deleted)
    }

    /// Returns a condition on `t` that a staged row deletes its key.
    fn has_deleted_key(&self) -> String {
        let Self { plan, staged, .. } = self;
        let deletions = format!("{staged} AS s WHERE {}", is_deletion(plan));
        if plan.empty_keys_match {
            format!("EXISTS (SELECT 1 FROM {deletions} AND {})", self.same_key())
        } else {
            self.is_among(&plan.key, &deletions)
        }
    }

    /// Returns a condition on `t` that some columns equal those of a row of `from`, which names `s`.
    /// It can use an index on the table, so the cost depends on the size of the file.
    fn is_among(&self, indexes: &[usize], from: &str) -> String {
        let driver = self.driver;
        let columns = || self.plan.columns_at(indexes);
        let stored =
            columns().map(|it| driver.exact_value(it, &format!("t.{}", driver.column_name(it))));
        let staged = columns().map(|it| driver.exact_value(it, &driver.staged_value(it)));
        let (stored, staged) = (joined(stored, ", "), joined(staged, ", "));
        format!("({stored}) IN (SELECT {staged} FROM {from})")
    }

    /// Deletes the rows that the load replaces, and changes the columns if that emptied the table.
    pub fn remove_replaced_rows(&self) -> Result<RowChanges> {
        let effect = self.with_scope(|in_scope| self.delete_in_scope(in_scope))?;
        if self.changes_columns_late() {
            self.change_columns()?;
        }
        Ok(effect)
    }

    pub fn names(&self, indexes: &[usize]) -> Vec<&'a str> {
        let columns = self.plan.columns_at(indexes);
        columns.map(|column| column.stored.name.as_str()).collect()
    }

    /// Returns a condition that `t` and `s` agree on these columns.
    pub fn same_values(&self, indexes: &[usize], nulls_match: bool) -> String {
        let same = |column: &PlannedColumn| {
            let stored = format!("t.{}", self.driver.column_name(column));
            let staged = self.driver.staged_value(column);
            if nulls_match && !column.column.capacity.not_null {
                self.driver.null_safe_equals(column, &stored, &staged)
            } else {
                self.driver.equals(column, &stored, &staged)
            }
        };
        joined(self.plan.columns_at(indexes).map(same), " AND ")
    }

    pub fn same_key(&self) -> String {
        self.same_values(&self.plan.key, self.plan.empty_keys_match)
    }

    /// Calls `work` with a condition on `t` that picks the rows in the plan's scope.
    pub fn with_scope<T>(&self, work: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        let by = match &self.plan.scope {
            Scope::Nothing => return work("1 = 0"),
            Scope::All => return work(EVERY_ROW),
            Scope::Loads(ids) => return work(&format!("t.{LOAD_ID} IN ({})", load_list(ids))),
            Scope::By(by) => by,
        };
        let driver = self.driver;
        let load = self.plan.load;
        let values_table = unique_table(driver, "_loadgate_by", load);
        let values = driver.qualified_name(&values_table);
        let names = self.names(by);
        let select = format!(
            "SELECT DISTINCT {} FROM {}",
            name_list(driver, &names),
            self.scope_source
        );
        list_before_creating(driver, &values_table, load)?;
        driver.create_table_as(&values, &select, "")?;
        let result = driver
            .prepare_join(&values_table, &names, JoinKind::Lookup)
            .and_then(|()| work(&self.has_values_in(&values, by)?));
        if driver.own_transactions().is_some() {
            let dropped = drop_or_list(driver, &values_table, load);
            return result.and_then(|value| dropped.map(|_| value));
        }
        let value = result?;
        self.sql.script(&format!("DROP TABLE {values}"))?;
        Ok(value)
    }

    /// Returns a condition on `t` that its columns `by` equal a row of the table `values`.
    fn has_values_in(&self, values: &str, by: &[usize]) -> Result<String> {
        let driver = self.driver;
        let columns = || self.plan.columns_at(by);
        let is_null = |column| format!("{} IS NULL", driver.column_name(column));
        let any_null = joined(columns().map(is_null), " OR ");
        let count_nulls = format!("SELECT count(*) FROM {values} WHERE {any_null}");
        if self.sql.number(&count_nulls, &[])? > 0 {
            let same = self.same_values(by, true);
            return Ok(format!("EXISTS (SELECT 1 FROM {values} AS s WHERE {same})"));
        }
        Ok(self.is_among(by, &format!("{values} AS s")))
    }

    /// Deletes the rows in scope, except those that a staged row will update, and the rows that a
    /// staged one deletes.
    fn delete_in_scope(&self, in_scope: &str) -> Result<RowChanges> {
        let Self { plan, staged, .. } = self;
        let mut to_delete = in_scope.to_owned();
        if plan.merge {
            let kind = match plan.scope {
                Scope::Nothing if !(plan.deletes && plan.empty_keys_match) => JoinKind::Scan,
                _ => JoinKind::Lookup,
            };
            self.driver
                .prepare_join(&self.staged_table, &self.names(&plan.key), kind)?;
            let same_key = self.same_key();
            to_delete += &format!(" AND NOT EXISTS (SELECT 1 FROM {staged} AS s WHERE {same_key})");
        }
        if plan.deletes {
            to_delete = self.has_deleted_key();
        }
        if plan.save_undo {
            self.save_undo(in_scope)?;
        }
        let mut effect = RowChanges {
            cleared: plan.scope == Scope::All,
            ..RowChanges::default()
        };
        if plan.has_load_id && plan.overwrites() && !effect.cleared {
            let select = format!(
                "SELECT {LOAD_ID}, count(*) FROM {} AS r GROUP BY 1",
                self.overwritten_rows(in_scope)
            );
            for row in self.sql.query(&select, &[])? {
                effect.record_overwritten(row.integer(0), row.count(1));
            }
        }
        effect.deleted = self.delete_where(&to_delete)?;
        Ok(effect)
    }

    /// Writes the staged rows, or only those at some positions in the file.
    pub fn write(&self, positions: Option<RangeInclusive<u64>>) -> Result<Written> {
        let Self {
            plan,
            table,
            staged,
            driver,
            ..
        } = self;
        let Clauses {
            on_conflict,
            override_identity,
            check_constraints,
            ..
        } = driver.clauses();
        let mut wanted = match positions {
            Some(range) => format!("s.{LINE} BETWEEN {} AND {}", range.start(), range.end()),
            None => "1 = 1".to_owned(),
        };
        if plan.deletes {
            wanted += &format!(" AND NOT ({})", is_deletion(plan));
        }
        let mut updated = 0;
        if plan.merge {
            updated = self.update_matched(&wanted)?;
            // The key is unique on both sides, so no staged row is left.
            if self.large_merge.is_some_and(|it| it.staged_rows == updated) {
                return Ok(Written {
                    inserted: 0,
                    updated,
                });
            }
            // A planner that knows the table to be empty would scan it again for each staged row,
            // while it grows.
            let any_row = format!("SELECT 1 FROM {table} LIMIT 1");
            if updated > 0 || self.sql.first(&any_row, &[])?.is_some() {
                let is_new = driver.has_no_match(staged, table, &self.same_key());
                wanted += &format!(" AND {is_new}");
            }
        }
        let assignments = self.assignments(plan.columns.iter().filter(|column| column.inserted));
        let (names, values): (Vec<_>, Vec<_>) = assignments.into_iter().unzip();
        let insert = format!(
            "INSERT {on_conflict} INTO {table} ({}) {override_identity} \
            SELECT {} FROM {staged} AS s WHERE {wanted}",
            names.join(", "),
            values.join(", "),
        );
        let inserted = self.sql.execute(&insert, &[])?;
        self.sql.script(check_constraints)?;
        Ok(Written { inserted, updated })
    }

    /// Updates the rows that have the key of a `wanted` staged row, and returns their number.
    fn update_matched(&self, wanted: &str) -> Result<u64> {
        let Self { table, staged, .. } = self;
        let same_key = self.same_key();
        let assignments = self.assignments(self.plan.updated_columns());
        if assignments.is_empty() {
            return self.count(&format!(
                "{staged} AS s JOIN {table} AS t ON {same_key} WHERE {wanted}"
            ));
        }
        let condition = format!("{same_key} AND {wanted}");
        let update = self
            .driver
            .update_from(table, &assignments, staged, &condition);
        self.sql.execute(&update, &[])
    }

    /// Returns the name and the new value of each column, and of [`LOAD_ID`] if the table has it.
    fn assignments(
        &self,
        columns: impl Iterator<Item = &'a PlannedColumn>,
    ) -> Vec<(String, String)> {
        let driver = self.driver;
        let mut assignments: Vec<_> = columns
            .map(|column| (driver.column_name(column), driver.staged_value(column)))
            .collect();
        if self.plan.has_load_id {
            assignments.push((LOAD_ID.to_owned(), self.plan.load_id_value()));
        }
        assignments
    }
}
