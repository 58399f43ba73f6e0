//! Saves the rows that a load removes or changes, and restores them in a rollback.

use super::driver::Driver;
use super::key_index::{check_key_is_unique, create_key_index, drop_key_index};
use super::publish::PlanRunner;
use super::text::is_unchanged;
use super::text::{joined, name_list};
use super::working_tables::{UndoTables, drop_or_list, list_before_creating, unlist};
use crate::destination::{ExistingTable, FormerSchema, LOAD_ID, Plan, PlannedColumn, Scope};
use crate::model::{Error, ErrorKind, LoadRows, Renames, Result, TableName, Undo};

/// The column of an upsert's saved rows that says whether the load had the same values.
pub const UNCHANGED: &str = "_loadgate_unchanged";

impl PlanRunner<'_> {
    /// Returns queries of the rows in scope, and of the rows that the staged ones will update.
    fn select_overwritten(&self, columns: &str, in_scope: &str) -> Vec<String> {
        let Self {
            plan,
            table,
            staged,
            ..
        } = self;
        let mut selects = Vec::new();
        if plan.scope != Scope::Nothing {
            selects.push(format!(
                "SELECT {columns} FROM {table} AS t WHERE {in_scope}"
            ));
        }
        if plan.merge && plan.scope != Scope::All {
            selects.push(format!(
                "SELECT {columns} FROM {staged} AS s JOIN {table} AS t ON {} \
                WHERE ({in_scope}) IS NOT TRUE",
                self.same_key()
            ));
        }
        selects
    }

    /// Returns a table or a subquery with the load id of each row that the load overwrites.
    pub fn overwritten_rows(&self, in_scope: &str) -> String {
        if self.plan.save_undo {
            let saved = UndoTables::of(self.driver, self.plan.load, self.plan.attempt).rows;
            return self.driver.qualified_name(&saved);
        }
        let selects = self.select_overwritten(&format!("t.{LOAD_ID}"), in_scope);
        format!("({})", selects.join(" UNION ALL "))
    }

    /// Fills the load's [`UndoTables`].
    pub fn save_undo(&self, in_scope: &str) -> Result<()> {
        let Self {
            plan, sql, driver, ..
        } = *self;
        let tables = UndoTables::of(driver, plan.load, plan.attempt);
        let rows = driver.qualified_name(&tables.rows);
        let values = driver.qualified_name(&tables.values);
        if plan.secondary_stage {
            // A replay saves a load's rows again, and the old tables may not be dropped yet.
            for (table, name) in [(&tables.rows, &rows), (&tables.values, &values)] {
                sql.script(&format!("DROP TABLE IF EXISTS {name}"))?;
                unlist(driver, table)?;
            }
        }
        if let Some(identifying) = plan.identifying_columns() {
            let value = |column| {
                let name = driver.column_name(column);
                format!("{} AS {name}", driver.staged_value(column))
            };
            let columns = joined(plan.columns_at(identifying).map(value), ", ");
            let select = format!("SELECT DISTINCT {columns} FROM {} AS s", self.staged);
            list_before_creating(driver, &tables.values, plan.load)?;
            driver.create_table_as(&values, &select, "")?;
        }
        let mut columns = driver.all_columns(&plan.table)?;
        if plan.merge && plan.scope == Scope::Nothing {
            columns += &format!(", ({}) AS {UNCHANGED}", is_unchanged(driver, plan));
        }
        let selects = self.select_overwritten(&columns, in_scope);
        if selects.is_empty() {
            return Ok(());
        }
        // Without the lock, another session's change between the copy and the update is lost. This
        // table is made last, since making a table may end the transaction, and so the lock.
        let lock_rows = match plan.scope {
            Scope::Nothing if self.large_merge.is_some_and(|it| it.is_table_locked) => "",
            Scope::Nothing => driver.clauses().lock_rows.unwrap_or(""),
            _ => "",
        };
        list_before_creating(driver, &tables.rows, plan.load)?;
        driver.create_table_as(&rows, &selects.join(" UNION ALL "), lock_rows)
    }
}

/// Works on one load's undo data.
pub struct Rollback<'a> {
    driver: &'a dyn Driver,
    undo: &'a Undo,
    tables: UndoTables,
    /// The qualified name of the table of saved rows.
    saved: String,
}

impl<'a> Rollback<'a> {
    pub fn new(driver: &'a dyn Driver, undo: &'a Undo) -> Self {
        let tables = UndoTables::of(driver, undo.load, undo.attempt);
        Self {
            driver,
            undo,
            saved: driver.qualified_name(&tables.rows),
            tables,
        }
    }

    /// Gives the saved rows' columns the names that the table's columns have now.
    fn rename_saved_columns(&self, renames: &Renames) -> Result<()> {
        let driver = self.driver;
        if !self.undo.kept || renames.is_empty() {
            return Ok(());
        }
        let saved = driver.describe(&self.tables.rows)?.unwrap_or_default();
        let old_names = saved.columns.iter().map(|column| column.name.as_str());
        let new_names = renames.apply(old_names.clone());
        let pairs = old_names.zip(new_names.iter().map(String::as_str));
        let changed: Vec<_> = pairs.filter(|(old, new)| old != new).collect();
        if changed.is_empty() {
            return Ok(());
        }
        let rename = || driver.rename_columns(&self.saved, &changed);
        match driver.sql().depth().get() {
            0 => driver.sql().transaction(rename),
            _ => rename(),
        }
    }

    pub fn count_saved_rows(&self) -> Result<Option<u64>> {
        if !self.undo.kept {
            return Ok(None);
        }
        if self.driver.describe(&self.tables.rows)?.is_none() {
            return Ok(Some(0));
        }
        let count = format!("SELECT count(*) FROM {}", self.saved);
        Ok(Some(self.driver.sql().number(&count, &[])? as u64))
    }

    fn describe(&self, table: &TableName) -> Result<ExistingTable> {
        let gone = || Error::refused(format!("the table {table} no longer exists"));
        self.driver.describe(table)?.ok_or_else(gone)
    }

    /// Plans the rollback as a load whose staged rows are the saved ones.
    fn plan(&self) -> Result<Plan> {
        let undo = self.undo;
        let existing = self.describe(&undo.table)?;
        let mut columns = existing.columns;
        if undo.kept {
            let saved = self.describe(&self.tables.rows)?;
            let is_stored = |name: &str| {
                name == UNCHANGED || columns.iter().any(|it| it.name.eq_ignore_ascii_case(name))
            };
            let gone = saved.columns.iter().find(|it| !is_stored(&it.name));
            let new = columns.iter().find(|it| saved.column(&it.name).is_none());
            if let (Some(gone), Some(new)) = (gone, new) {
                let (gone, new, table) = (&gone.name, &new.name, &undo.table);
                let message =
                    format!("the saved rows have {gone}, and {table} now has {new} in its place");
                return Err(Error::refused(message).with_hint(format!(
                    "give the table a column {gone} again, by renaming or adding it"
                )));
            }
            columns.retain(|column| saved.column(&column.name).is_some());
        }
        let index_of = |name: &String| {
            let index = columns.iter().position(|column| column.name == *name);
            index.ok_or_else(|| {
                Error::refused(format!("{} no longer has the column {name}", undo.table))
            })
        };
        let indexes_of = |names: &[String]| names.iter().map(index_of).collect::<Result<Vec<_>>>();
        let scope = match &undo.written {
            LoadRows::All => Scope::All,
            LoadRows::Stamped => Scope::Loads(vec![undo.load]),
            LoadRows::Values(names) => Scope::By(indexes_of(names)?),
        };
        let mut referrers = existing.referrers;
        referrers.retain(|referrer| scope != Scope::All || referrer.table != undo.table);
        let merge = undo.kept
            && !undo.key.is_empty()
            && (!referrers.is_empty()
                || (undo.merged && scope != Scope::All && self.saved_keys_are_unique()?));
        Ok(Plan {
            load: undo.load,
            table: undo.table.clone(),
            key: if merge {
                indexes_of(&undo.key)?
            } else {
                Vec::new()
            },
            empty_keys_match: undo.empty_keys_match,
            columns: columns.into_iter().map(PlannedColumn::as_stored).collect(),
            scope,
            merge,
            referrers,
            traits: existing.traits,
            ..Plan::default()
        })
    }

    /// A table with no unique index may have had a key twice. An update cannot restore both rows.
    fn saved_keys_are_unique(&self) -> Result<bool> {
        let saved = &self.saved;
        let key = name_list(self.driver, &self.undo.key);
        let repeated = format!("SELECT 1 FROM {saved} GROUP BY {key} HAVING count(*) > 1 LIMIT 1");
        Ok(self.driver.sql().first(&repeated, &[])?.is_none())
    }

    fn runner<'b>(&'b self, plan: &'b Plan) -> PlanRunner<'b> {
        let mut runner = PlanRunner::new(self.driver, plan, self.tables.rows.clone());
        runner.scope_source = self.driver.qualified_name(&self.tables.values);
        runner
    }

    /// Counts the load's rows in the table, and the rows that a rollback would remove.
    pub fn count_written(&self, renames: &Renames) -> Result<(u64, u64)> {
        self.rename_saved_columns(renames)?;
        let plan = self.plan()?;
        let has_load_id = plan
            .columns
            .iter()
            .any(|column| column.stored.name == LOAD_ID);
        let is_own = if has_load_id {
            format!("t.{LOAD_ID} = {}", plan.load)
        } else {
            "1 = 1".to_owned()
        };
        let runner = self.runner(&plan);
        runner.with_scope(|in_scope| {
            let select = format!(
                "SELECT count(CASE WHEN {is_own} THEN 1 END), count(*) FROM {} AS t \
                WHERE {in_scope}",
                runner.table
            );
            let counts = runner.sql.first(&select, &[])?;
            Ok(counts.map_or((0, 0), |row| (row.count(0), row.count(1))))
        })
    }

    pub fn restore(&self, former: &FormerSchema) -> Result<()> {
        let Self { driver, undo, .. } = *self;
        self.rename_saved_columns(&former.renames)?;
        let mut plan = Plan {
            owned: former.owned,
            ..self.plan()?
        };
        if plan.traits.lacks_replica_identity && plan.owned {
            driver.add_replica_identity(&undo.table)?;
        }
        let restore_types = || {
            let mut retypes = former.retypes.iter();
            retypes.try_for_each(|(column, from)| driver.retype(&undo.table, column, *from))
        };
        let key: Vec<_> = former.key.iter().flatten().map(String::as_str).collect();
        self.runner(&plan).check_table_can_be_changed()?;
        if former.key.is_some() {
            drop_key_index(driver, &undo.table)?;
            if let Some(own) = driver.own_transactions() {
                own.index_key(&undo.table, &key)?;
            }
        }
        self.runner(&plan)
            .remove_replaced_rows()
            .map_err(|error| match error.kind() {
                ErrorKind::Failed => error,
                _ if plan.referrers.is_empty() => error,
                _ => error.with_hint("remove what refers to it first"),
            })?;
        // The saved rows have the old types only if the load emptied the table.
        let has_old_types = plan.empties_table();
        if has_old_types {
            restore_types()?;
            plan = self.plan()?;
        }
        if undo.kept {
            self.write_saved_rows(&plan)?;
        }
        if !has_old_types {
            restore_types()?;
        }
        if former.key.is_none() {
            self.check_restored_keys(&plan)?;
        }
        create_key_index(driver, &undo.table, &key)
    }

    /// Fails if a later load has taken the key of a restored row, where no index would.
    fn check_restored_keys(&self, plan: &Plan) -> Result<()> {
        let key: Vec<_> = self.undo.key.iter().map(String::as_str).collect();
        let is_stored = |name: &&str| plan.columns.iter().any(|it| it.stored.name == *name);
        let may_repeat = self.undo.kept && !plan.merge && plan.scope != Scope::All;
        let has_key = plan.owned && !key.is_empty() && key.iter().all(is_stored);
        if may_repeat && has_key && self.driver.own_transactions().is_some() {
            check_key_is_unique(self.driver, &plan.table, &key)?;
        }
        Ok(())
    }

    fn write_saved_rows(&self, plan: &Plan) -> Result<()> {
        let runner = self.runner(plan);
        let count = format!("SELECT count(*) FROM {}", self.saved);
        let saved = runner.sql.number(&count, &[])? as u64;
        let written = runner.write(None)?;
        let written = written.inserted + written.updated;
        if written < saved {
            return Err(runner.missing_rows_error(written, saved)?);
        }
        Ok(())
    }

    /// Takes the undo tables off the list of those that are to be dropped.
    pub fn keep_tables(&self) -> Result<()> {
        unlist(self.driver, &self.tables.rows)?;
        unlist(self.driver, &self.tables.values)
    }

    pub fn drop_tables(&self) -> Result<()> {
        if self.undo.kept {
            drop_or_list(self.driver, &self.tables.rows, self.undo.load)?;
        }
        if matches!(self.undo.written, LoadRows::Values(_)) {
            drop_or_list(self.driver, &self.tables.values, self.undo.load)?;
        }
        Ok(())
    }
}
