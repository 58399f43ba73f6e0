//! Implements [`Destination`] for any SQL database that has transactions.

use std::cell::RefCell;
use std::collections::HashMap;

use super::draft::Draft;
use super::driver::{Driver, OwnTransactions};
use super::publish::PlanRunner;
use super::text::{self, joined};
use super::undo::Rollback;
use super::working_tables::{UndoTables, WorkingTableList, drop_or_list, unique_table, unlist};
use crate::destination::{
    Applied, Capabilities, Catalog, Change, CommitToken, Destination, ExistingTable, Pending, Plan,
    PlannedColumn, RowValues, Scope, StageKind, Staging, UndoData, UserSql,
};
use crate::model::{Error, ErrorKind, LoadId, Renames, Result, RowChanges, Sink, TableName, Undo};
use crate::sql::{Query, RowSink};

/// A destination that changes its tables in transactions: the ledger's, or its own.
pub struct SqlDestination<D: Driver> {
    pub(super) driver: D,
    /// The staged tables whose names have a random part. If the database does not hold the ledger,
    /// they all do. Otherwise one does only while a reader keeps an earlier try's table from being
    /// dropped.
    randomly_named: RefCell<HashMap<(LoadId, StageKind), TableName>>,
    pub(super) drafts: RefCell<HashMap<TableName, Draft>>,
    /// The id of the separate commit whose transaction is open.
    pub(super) open_commit: RefCell<Option<String>>,
}

impl<D: Driver> SqlDestination<D> {
    pub fn new(driver: D) -> Self {
        Self {
            driver,
            randomly_named: RefCell::default(),
            drafts: RefCell::default(),
            open_commit: RefCell::default(),
        }
    }

    pub(super) fn runner<'a>(&'a self, plan: &'a Plan) -> PlanRunner<'a> {
        let staged = self.staged_table(plan.load, plan.stage_kind());
        PlanRunner::new(&self.driver, plan, staged)
    }

    fn usual_staged_table(&self, load: LoadId, kind: StageKind) -> TableName {
        let name = format!("{}_{load}", kind.table_prefix());
        self.driver.working_table(&name)
    }

    fn staged_table(&self, load: LoadId, kind: StageKind) -> TableName {
        let table = self.randomly_named.borrow().get(&(load, kind)).cloned();
        table.unwrap_or_else(|| self.usual_staged_table(load, kind))
    }

    fn erase(&self, table: &TableName, rows: &[RowValues]) -> Result<u64> {
        let existing = self.driver.describe(table)?.unwrap_or_default();
        let plan = Plan {
            table: table.clone(),
            scope: Scope::All,
            referrers: existing.referrers,
            traits: existing.traits,
            ..Plan::default()
        };
        let runner = self.runner(&plan);
        runner.check_table_can_be_changed()?;
        let deleted = runner.delete_where(&RowValues::condition(&self.driver, rows, "t."));
        deleted.map_err(|error| match error.kind() {
            ErrorKind::Refused => Error::refused(format!(
                "another table refers to a row of {table} that is to be erased"
            ))
            .with_hint("erase the rows that refer to it first"),
            _ => error,
        })
    }

    /// Makes a change in the open transaction. A plan's schema must have been prepared.
    pub(super) fn run(&self, change: Change) -> Result<RowChanges> {
        let mut effect = RowChanges::default();
        match change {
            Change::Publish { plan, rows } => effect = self.runner(plan).publish(rows)?,
            Change::Restore { undo, former } => {
                Rollback::new(&self.driver, undo).restore(former)?
            }
            Change::Erase { table, rows } => effect.deleted = self.erase(table, rows)?,
            Change::RunSql { sql, timeout } => self.driver.sql().run_user_script(sql, timeout)?,
            Change::SwapDraft { .. } => return Err(no_separate_commit()),
        }
        Ok(effect)
    }

    pub(super) fn prepare_schema(&self, change: Change) -> Result<()> {
        match change {
            Change::Publish { plan, .. } if !plan.create => self.runner(plan).prepare_schema(),
            _ => Ok(()),
        }
    }

    pub(super) fn own_transactions(&self) -> Result<&dyn OwnTransactions> {
        self.driver
            .own_transactions()
            .ok_or_else(no_separate_commit)
    }

    /// Returns whether the staged table's usual name is free again.
    fn drop_staged(&self, load: LoadId, kind: StageKind) -> Result<bool> {
        if let Some(table) = self.randomly_named.borrow_mut().remove(&(load, kind)) {
            drop_or_list(&self.driver, &table, load)?;
        }
        if kind == StageKind::Primary
            && let Some(list) = self.driver.working_table_list()
        {
            list.release(&[load])?;
        }
        if self.driver.own_transactions().is_some() {
            return Ok(false);
        }
        drop_or_list(&self.driver, &self.usual_staged_table(load, kind), load)
    }
}

fn no_separate_commit() -> Error {
    Error::failed("this destination changes tables only in the ledger's transaction")
}

/// Drops what a dry run has staged in tables that would last, since no ledger lists those.
impl<D: Driver> Drop for SqlDestination<D> {
    fn drop(&mut self) {
        self.abandon();
        if self.driver.own_transactions().is_some() && self.driver.working_table_list().is_none() {
            for table in self.randomly_named.take().values() {
                let _ = self.driver.try_drop(&self.driver.qualified_name(table));
            }
        }
    }
}

impl<D: Driver> Catalog for SqlDestination<D> {
    fn check(&self) -> Result<()> {
        self.driver.sql().query("SELECT 1", &[]).map(drop)
    }

    fn is_missing(&self) -> bool {
        self.driver.is_missing()
    }

    fn locate(&self, table: &TableName) -> Result<TableName> {
        self.driver.locate(table)
    }

    fn describe(&self, table: &TableName) -> Result<Option<ExistingTable>> {
        Ok(self
            .driver
            .describe(table)?
            .map(|it| self.with_referrers_if_draft(table, it)))
    }

    fn select(&self, table: &TableName, columns: &[&str]) -> String {
        text::select(&self.driver, table, columns)
    }

    fn as_text(&self, value: &str) -> String {
        self.driver.cast_to_text(value)
    }

    fn max_value(&self, table: &TableName, column: &str, except: &[LoadId]) -> Result<u64> {
        let select = text::select_max(&self.driver, table, column, except);
        Ok(self.driver.sql().number(&select, &[])?.max(0) as u64)
    }
}

impl<D: Driver> Staging for SqlDestination<D> {
    fn stage<'a>(&'a self, plan: &'a Plan) -> Result<Box<dyn Sink + 'a>> {
        let driver = &self.driver;
        let load = plan.load;
        let kind = plan.stage_kind();
        if self.drop_staged(load, kind)? {
            unlist(driver, &self.staged_table(load, kind))?;
        } else {
            let mut table = unique_table(driver, kind.table_prefix(), load);
            if let Some(list) = driver.working_table_list() {
                if let Some(own) = driver.own_transactions() {
                    // It is to be renamed, which may not move it to another schema.
                    if plan.create {
                        table.schema.clone_from(&plan.table.schema);
                    }
                    own.create_schema_of(&table)?;
                }
                let name = driver.qualified_name(&table);
                list.set(&name, load, kind == StageKind::Primary)?;
            }
            self.randomly_named.borrow_mut().insert((load, kind), table);
        }
        driver.create_staged(&self.staged_table(load, kind), plan)
    }

    fn staged_name(&self, load: LoadId) -> Result<Option<String>> {
        if let Some(own) = self.driver.own_transactions() {
            return WorkingTableList::in_ledger(own.ledger()).staged_table_of(load);
        }
        if let Some(list) = self.driver.working_table_list()
            && let Some(listed) = list.staged_table_of(load)?
        {
            return Ok(Some(listed));
        }
        let staged = self.staged_table(load, StageKind::Primary);
        if self.driver.describe(&staged)?.is_none() {
            return Ok(None);
        }
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
        let needs_quotes = staged
            .schema
            .as_ref()
            .is_some_and(|schema| !schema.chars().all(is_plain));
        Ok(Some(if needs_quotes {
            self.driver.qualified_name(&staged)
        } else {
            staged.to_string()
        }))
    }

    fn unstage(&self, load: LoadId) -> Result<()> {
        self.drop_staged(load, StageKind::Primary)?;
        self.unstage_secondary(load)
    }

    fn unstage_all(&self, loads: &[LoadId]) -> Result<()> {
        if let Some(list) = self.driver.working_table_list() {
            list.release(loads)?;
        }
        let staged = |&load: &LoadId| self.usual_staged_table(load, StageKind::Primary);
        let tables: Vec<_> = loads.iter().map(staged).collect();
        if self.driver.own_transactions().is_some() || !self.driver.any_may_exist(&tables)? {
            return Ok(());
        }
        loads.iter().try_for_each(|&load| self.unstage(load))
    }

    fn unstage_secondary(&self, load: LoadId) -> Result<()> {
        self.drop_staged(load, StageKind::Secondary).map(drop)
    }

    fn drop_working_table(&self, name: &str) -> Result<bool> {
        self.driver.try_drop(name)
    }

    fn staged_rows(&self, plan: &Plan) -> Result<String> {
        let driver = &self.driver;
        let staged = self.staged_table(plan.load, plan.stage_kind());
        driver.prepare_queries(&staged)?;
        let column = |planned: &PlannedColumn| {
            let name = driver.quote(&planned.column.name);
            format!("{} AS {name}", driver.comparable_value(planned))
        };
        let columns = joined(plan.columns.iter().map(column), ", ");
        let staged = driver.qualified_name(&staged);
        let is_deletion = text::is_deletion(plan);
        Ok(format!(
            "SELECT {columns} FROM {staged} AS s WHERE NOT ({is_deletion})"
        ))
    }

    fn replaced_loads(&self, plan: &Plan) -> Result<Vec<LoadId>> {
        self.runner(plan).with_new_columns().loads_in_scope()
    }

    fn predict_changes(&self, plan: &Plan, rows: u64) -> Result<RowChanges> {
        self.runner(plan).with_new_columns().predict(rows)
    }

    fn can_write_in_place(&self, plan: &Plan) -> bool {
        let needs_staged_rows = plan.merge || matches!(plan.scope, Scope::By(_));
        let changes_schema = plan.create || plan.index_key || plan.changes_columns();
        plan.traits.no_side_effects
            && !needs_staged_rows
            && !changes_schema
            && self.driver.can_insert_in_place(plan)
    }

    fn write_in_place<'a>(&'a self, plan: &'a Plan) -> Result<(Box<dyn Sink + 'a>, RowChanges)> {
        self.drop_staged(plan.load, plan.stage_kind())?;
        let runner = self.runner(plan);
        runner.prepare_schema()?;
        let effect = runner.remove_replaced_rows()?;
        Ok((self.driver.insert_in_place(plan)?, effect))
    }

    fn create_draft(&self, load: LoadId, table: &TableName, with_rows: bool) -> Result<TableName> {
        self.copy_to_draft(load, table, with_rows)
    }
}

impl<D: Driver> UserSql for SqlDestination<D> {
    fn run_query(&self, query: &Query, rows: &mut dyn RowSink) -> Result<()> {
        self.driver.sql().run_user_query(query, rows)
    }
}

impl<D: Driver> UndoData for SqlDestination<D> {
    fn row_version(&self, table: &TableName, in_place: bool) -> Result<Option<String>> {
        let driver = &self.driver;
        let Some(versions) = driver.row_versions() else {
            return Ok(None);
        };
        let select = if in_place {
            format!("SELECT {}", driver.cast_to_text(versions.of_transaction))
        } else {
            let version = driver.cast_to_text(versions.of_row);
            let table = driver.qualified_name(table);
            format!("SELECT {version} FROM {table} LIMIT 1")
        };
        let row = driver.sql().first(&select, &[])?;
        Ok(row.and_then(|row| row.optional(0)))
    }

    fn is_unchanged_since(&self, table: &TableName, version: &str, rows: u64) -> Result<bool> {
        let (Some(versions), Ok(version)) = (self.driver.row_versions(), version.parse::<u64>())
        else {
            return Ok(false);
        };
        let select = format!(
            "SELECT count(*), count(*) FILTER (WHERE {} = '{version}') FROM {}",
            versions.of_row,
            self.driver.qualified_name(table)
        );
        let counts = self.driver.sql().first(&select, &[])?;
        Ok(counts.is_some_and(|row| row.count(0) == rows && row.count(1) == rows))
    }

    fn count_written(&self, undo: &Undo, _: u64, renames: &Renames) -> Result<(u64, u64)> {
        Rollback::new(&self.driver, undo).count_written(renames)
    }

    fn count_saved_rows(&self, undo: &Undo) -> Result<Option<u64>> {
        Rollback::new(&self.driver, undo).count_saved_rows()
    }

    fn undo_tables(&self, undo: &Undo) -> Option<[TableName; 2]> {
        let UndoTables { rows, values } = UndoTables::of(&self.driver, undo.load, undo.attempt);
        Some([rows, values])
    }

    fn keep_undo(&self, undo: &Undo) -> Result<()> {
        if self.driver.own_transactions().is_none() {
            return Ok(());
        }
        Rollback::new(&self.driver, undo).keep_tables()
    }

    fn drop_undo(&self, undo: &Undo) -> Result<()> {
        Rollback::new(&self.driver, undo).drop_tables()
    }
}

impl<D: Driver> Destination for SqlDestination<D> {
    fn capabilities(&self) -> Capabilities {
        self.driver.capabilities()
    }

    fn prepare<'a>(&self, change: Change<'a>) -> Result<Pending<'a>> {
        if self.driver.own_transactions().is_some() {
            return self.prepare_separately(change).map(Pending::Separate);
        }
        self.prepare_schema(change)?;
        Ok(Pending::InTransaction(change))
    }

    fn apply(&self, pending: &Pending) -> Result<Applied> {
        let effect = match pending {
            Pending::InTransaction(change) => self.run(*change)?,
            Pending::Separate(separate) => {
                self.commit_separately(&separate.token)?;
                separate.effect.clone()
            }
            Pending::Nothing => RowChanges::default(),
        };
        Ok(Applied {
            effect,
            snapshots: None,
        })
    }

    fn resolve(&self, token: &CommitToken) -> Result<Option<Applied>> {
        Ok(self.has_committed(token)?.then(Applied::default))
    }

    fn last_commit(&self, of: &str) -> Result<Option<String>> {
        self.find_last_commit(of)
    }

    fn abandon(&self) {
        self.roll_back_open_commit();
    }

    fn release(&self) {
        self.driver.release();
    }
}
