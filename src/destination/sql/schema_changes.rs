//! Renames, adds and retypes the columns of an existing table, and says when in a load that is done.

use super::driver::OwnTransactions;
use super::key_index::drop_key_index;
use super::publish::PlanRunner;
use super::text::{add_column, rename_column};
use crate::destination::ColumnChange;
use crate::model::Result;

impl PlanRunner<'_> {
    /// Makes the changes to an existing table's schema that can come before any row changes.
    pub fn prepare_schema(&self) -> Result<()> {
        let plan = self.plan;
        let driver = self.driver;
        self.check_table_can_be_changed()?;
        if plan.traits.lacks_replica_identity && plan.owned && plan.overwrites() {
            driver.add_replica_identity(&plan.table)?;
        }
        for (old, new) in &plan.renames.0 {
            driver.alter(&rename_column(driver, &self.table, old, new))?;
        }
        if plan.index_key {
            drop_key_index(driver, &plan.table)?;
        }
        if !self.changes_columns_late() {
            self.change_columns()?;
        }
        Ok(())
    }

    /// Whether the columns change only after the rows are deleted, whose values need no new type.
    pub fn changes_columns_late(&self) -> bool {
        let plan = self.plan;
        let has_new_type = |own: &dyn OwnTransactions| {
            plan.column_changes.iter().any(|change| match *change {
                ColumnChange::Retype(at, from) => !own.is_stored_alike(&plan.columns[at], from),
                ColumnChange::Add(_) => false,
            })
        };
        plan.empties_table() && self.driver.own_transactions().is_none_or(has_new_type)
    }

    /// Whether a change of type must be made on a draft: because it must follow the deletes, or
    /// because it updates the values, to spell them as text.
    pub fn needs_draft(&self) -> bool {
        let plan = self.plan;
        let respells = |change: &ColumnChange| match *change {
            ColumnChange::Retype(at, from) => {
                plan.columns[at].column.kind.is_text() && !from.is_text()
            }
            ColumnChange::Add(_) => false,
        };
        self.changes_columns_late() || plan.column_changes.iter().any(respells)
    }

    pub fn undo_renames(&self) -> Result<()> {
        let mut renames = self.plan.renames.0.iter().rev();
        renames.try_for_each(|(old, new)| {
            self.driver
                .alter(&rename_column(self.driver, &self.table, new, old))
        })
    }

    pub fn change_columns(&self) -> Result<()> {
        let plan = self.plan;
        let driver = self.driver;
        for change in &plan.column_changes {
            let column = &plan.columns[change.index()];
            match *change {
                ColumnChange::Add(_) => driver.alter(&add_column(driver, &self.table, column))?,
                ColumnChange::Retype(_, from) => driver.retype(&plan.table, column, from)?,
            }
        }
        self.index_key_early(&plan.table)
    }
}
