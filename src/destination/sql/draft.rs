//! Rebuilds a table in a draft, which then takes the table's place in one commit.
//!
//! The draft's rows are copied into the table wherever that is possible, so that the table keeps
//! its triggers, its foreign keys and its readers' snapshots.

use super::destination::SqlDestination;
use super::driver::Driver;
use super::publish::PlanRunner;
use super::text::{add_column, name_list, rename_column};
use super::undo::Rollback;
use super::working_tables::{list_before_creating, unique_table};
use crate::destination::{
    ColumnChange, ExistingTable, FormerSchema, Plan, Referrer, SeparateCommit,
};
use crate::model::{Error, LoadId, Renames, Result, RowChanges, TableName, Undo};

/// What is known of a draft that this session has made.
pub struct Draft {
    load: LoadId,
    copied: Option<CopiedRows>,
    /// The foreign keys of other tables that point at the table.
    referrers: Vec<Referrer>,
}

/// The table's rows as they were when the draft got them.
struct CopiedRows {
    checksum: String,
    rows: u64,
}

fn written_meanwhile(table: &TableName) -> Error {
    Error::failed(format!("something else has written to {table} meanwhile"))
}

/// Makes an error that was met in a draft speak of the table.
fn of_table(error: Error, draft: &TableName, table: &TableName) -> Error {
    error.map_text(|text| text.replace(&draft.name, &table.name))
}

impl<D: Driver> SqlDestination<D> {
    pub(super) fn copy_to_draft(
        &self,
        load: LoadId,
        table: &TableName,
        with_rows: bool,
    ) -> Result<TableName> {
        let (driver, own) = (&self.driver, self.own_transactions()?);
        let draft = TableName {
            schema: table.schema.clone(),
            ..unique_table(driver, "_loadgate_draft", load)
        };
        list_before_creating(driver, &draft, load)?;
        let (mut copied, mut referrers) = (None, Vec::new());
        if let Some(existing) = driver.describe(table)? {
            let plan = Plan {
                table: table.clone(),
                traits: existing.traits,
                ..Plan::default()
            };
            self.runner(&plan).check_table_can_be_changed()?;
            referrers.clone_from(&existing.referrers);
            referrers.retain(|referrer| referrer.table != *table);
            // Rows that others refer to are updated by their key, and so must be there.
            let with_rows = with_rows || !referrers.is_empty();
            if with_rows && !existing.traits.no_side_effects {
                let message = format!(
                    "this change rebuilds {table} in a copy, and its triggers would be lost, or would run \
                    again for the rows that stay"
                );
                return Err(Error::config(message).with_hint("remove them for this one change"));
            }
            own.copy_definition(table, &draft)?;
            if with_rows {
                let checksum = own.checksum(table)?;
                let stored = existing.columns.iter().filter(|column| !column.generated);
                let names: Vec<_> = stored.map(|column| &column.name).collect();
                let names = name_list(driver, &names);
                let [draft, table] = [&draft, table].map(|name| driver.qualified_name(name));
                let copy = format!("INSERT INTO {draft} ({names}) SELECT {names} FROM {table}");
                let rows = driver.sql().execute(&copy, &[])?;
                copied = Some(CopiedRows { checksum, rows });
            }
        }
        self.drafts.borrow_mut().insert(
            draft.clone(),
            Draft {
                load,
                copied,
                referrers,
            },
        );
        Ok(draft)
    }

    /// A draft is loaded as its table would be, and so has that table's referrers.
    pub(super) fn with_referrers_if_draft(
        &self,
        table: &TableName,
        mut existing: ExistingTable,
    ) -> ExistingTable {
        if let Some(draft) = self.drafts.borrow().get(table) {
            existing.referrers.clone_from(&draft.referrers);
        }
        existing
    }

    /// Fails unless the table's rows are those that were copied. It first waits for open writes,
    /// and in a transaction keeps the rows locked.
    fn check_unchanged(&self, table: &TableName, copied: Option<&CopiedRows>) -> Result<()> {
        let Some(CopiedRows { checksum, .. }) = copied else {
            return Ok(());
        };
        let driver = &self.driver;
        if let Some(lock_rows) = driver.clauses().lock_rows {
            let lock = format!(
                "SELECT count(*) FROM {} AS t {lock_rows}",
                driver.qualified_name(table)
            );
            driver.sql().query(&lock, &[])?;
        }
        if self.own_transactions()?.checksum(table)? != *checksum {
            return Err(written_meanwhile(table));
        }
        Ok(())
    }

    pub(super) fn publish_on_draft(&self, plan: &Plan, rows: u64) -> Result<SeparateCommit> {
        let draft = self.copy_to_draft(plan.load, &plan.table, true)?;
        let on_draft = Plan {
            table: draft.clone(),
            ..plan.clone()
        };
        let runner = self.runner(&on_draft);
        let key: Vec<_> = runner
            .names(&plan.key)
            .into_iter()
            .map(str::to_owned)
            .collect();
        let effect = runner
            .prepare_schema()
            .and_then(|()| runner.publish(rows))
            .map_err(|error| of_table(error, &draft, &plan.table))?;
        let swap = Plan {
            table: plan.table.clone(),
            owned: plan.owned,
            renames: plan.renames.clone(),
            ..Plan::default()
        };
        Ok(SeparateCommit {
            effect,
            ..self.prepare_swap(&draft, &swap, &key)?
        })
    }

    pub(super) fn restore_on_draft(
        &self,
        undo: &Undo,
        former: &FormerSchema,
    ) -> Result<SeparateCommit> {
        let draft = self.copy_to_draft(undo.load, &undo.table, true)?;
        let on_draft = Undo {
            table: draft.clone(),
            ..undo.clone()
        };
        Rollback::new(&self.driver, &on_draft)
            .restore(former)
            .map_err(|error| of_table(error, &draft, &undo.table))?;
        let swap = Plan {
            table: undo.table.clone(),
            owned: former.owned,
            ..Plan::default()
        };
        self.prepare_swap(&draft, &swap, former.key.as_ref().unwrap_or(&undo.key))
    }

    /// Prepares the commit that gives the plan's table the rows and the columns of its draft.
    pub(super) fn prepare_swap(
        &self,
        draft: &TableName,
        plan: &Plan,
        key: &[String],
    ) -> Result<SeparateCommit> {
        let (driver, own) = (&self.driver, self.own_transactions()?);
        let table = &plan.table;
        let gone = || Error::failed(format!("the draft of {table} is gone"));
        let Draft { load, copied, .. } = self.drafts.borrow_mut().remove(draft).ok_or_else(gone)?;
        let columns = driver.describe(draft)?.ok_or_else(gone)?.columns;
        let existing = driver.describe(table)?;
        let plan = Plan {
            load,
            ..plan.for_draft(existing.clone(), columns)
        };
        let retyped = plan
            .column_changes
            .iter()
            .find(|it| matches!(it, ColumnChange::Retype(..)));
        let replaces = match (&existing, retyped) {
            (None, _) if own.ddl_commits() => false,
            (None, _) => {
                let promote = || {
                    driver
                        .promote_staged(draft, &plan)
                        .map(|()| RowChanges::default())
                };
                return self.in_open_commit(promote);
            }
            (Some(existing), Some(change)) if own.ddl_commits() => {
                check_can_be_renamed(existing, &plan, change)?;
                self.check_unchanged(table, copied.as_ref())?;
                true
            }
            (Some(_), _) => {
                return self.in_open_commit(|| {
                    self.check_unchanged(table, copied.as_ref())?;
                    self.change_columns_to_draft(&plan, key)?;
                    let replaced = self
                        .copy_rows_of_draft(draft, &plan)
                        .map_err(|error| of_table(error, draft, table))?;
                    // No lock keeps a row from being added.
                    if copied.is_some_and(|copied| copied.rows != replaced) {
                        return Err(written_meanwhile(table));
                    }
                    Ok(RowChanges::default())
                });
            }
        };
        Ok(SeparateCommit {
            token: self.prepare_rename(load, draft, table, replaces)?,
            effect: RowChanges::default(),
        })
    }

    fn change_columns_to_draft(&self, plan: &Plan, key: &[String]) -> Result<()> {
        let driver = &self.driver;
        let table = driver.qualified_name(&plan.table);
        for (old, new) in &plan.renames.0 {
            driver.alter(&rename_column(driver, &table, old, new))?;
        }
        for change in &plan.column_changes {
            let column = &plan.columns[change.index()];
            driver.alter(&match change {
                ColumnChange::Add(_) => add_column(driver, &table, column),
                // Every value is about to be replaced, in the same transaction.
                ColumnChange::Retype(..) => format!(
                    "ALTER TABLE {table} ALTER {} TYPE {} USING NULL",
                    driver.column_name(column),
                    column.stored.declared
                ),
            })?;
        }
        let is_stored = |name: &&str| plan.columns.iter().any(|it| it.stored.name == *name);
        let key: Vec<_> = key.iter().map(String::as_str).collect();
        if plan.owned && key.iter().all(is_stored) {
            self.own_transactions()?.index_key(&plan.table, &key)?;
        }
        Ok(())
    }

    /// Replaces the table's rows, and returns how many it had. If another table refers to them, they
    /// are updated in place.
    fn copy_rows_of_draft(&self, draft: &TableName, plan: &Plan) -> Result<u64> {
        let driver = &self.driver;
        let ExistingTable {
            mut referrers,
            traits,
            ..
        } = driver.describe(&plan.table)?.unwrap_or_default();
        referrers.retain(|referrer| referrer.table != plan.table);
        let referred = referrers
            .iter()
            .take(1)
            .flat_map(|referrer| &referrer.columns);
        let index_of =
            |(_, ours): &(_, String)| plan.columns.iter().position(|it| it.stored.name == *ours);
        let plan = Plan {
            key: referred.filter_map(index_of).collect(),
            merge: !referrers.is_empty(),
            referrers,
            traits,
            owned: false,
            renames: Renames::default(),
            column_changes: Vec::new(),
            ..plan.clone()
        };
        let mut rows = draft.clone();
        if plan.merge {
            // A join needs a table that was made to be a working table.
            rows = unique_table(driver, "_loadgate_spare", plan.load);
            let select = format!(
                "SELECT {} FROM {} AS t",
                driver.all_columns(draft)?,
                driver.qualified_name(draft)
            );
            list_before_creating(driver, &rows, plan.load)?;
            driver.create_table_as(&driver.qualified_name(&rows), &select, "")?;
        }
        let runner = PlanRunner::new(driver, &plan, rows);
        let deleted = runner.remove_replaced_rows()?.deleted;
        Ok(deleted + runner.write(None)?.updated)
    }
}

/// Fails if the table has something that would stay with it when its draft takes its name.
fn check_can_be_renamed(
    existing: &ExistingTable,
    plan: &Plan,
    change: &ColumnChange,
) -> Result<()> {
    let lost = if !existing.traits.no_side_effects {
        "triggers"
    } else if existing.traits.has_foreign_keys || !existing.referrers.is_empty() {
        "foreign keys"
    } else {
        return Ok(());
    };
    let column = &plan.columns[change.index()].stored;
    let message = format!(
        "a new type for {} means making the table {} anew, which would lose its {lost}",
        column.name, plan.table
    );
    Err(Error::config(message).with_hint(format!(
        "remove them for this one change, or make the column {} yourself",
        column.declared
    )))
}
