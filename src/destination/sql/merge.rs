//! Chooses how a merge changes the rows that have the key of a staged row.

use super::publish::PlanRunner;
use crate::model::Result;

/// Locking a row writes it. So past this many, the table is locked instead if it is free.
const MAX_ROW_LOCKS: u64 = 100_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MergeStrategy {
    /// The rows are saved and updated, and then the other staged rows are inserted.
    Update,
    /// The same, by lookups in a unique index of the key. There are `rows` staged rows.
    UpdateByIndex { rows: u64, is_table_locked: bool },
    /// One statement deletes the rows and saves them, and then every staged row is inserted. That
    /// takes one join, and not three.
    DeleteAndInsert,
}

impl MergeStrategy {
    pub fn is_table_locked(self) -> bool {
        match self {
            Self::Update => false,
            Self::UpdateByIndex {
                is_table_locked, ..
            } => is_table_locked,
            Self::DeleteAndInsert => true,
        }
    }
}

impl PlanRunner<'_> {
    /// Chooses the strategy for `rows` staged rows, and takes the lock that it needs.
    pub fn begin_merge(&self, rows: u64) -> Result<MergeStrategy> {
        let Self { plan, driver, .. } = *self;
        if !(plan.is_large_merge() && driver.begin_large_merge(plan)?) {
            return Ok(MergeStrategy::Update);
        }
        // Without the lock, a writer that waits for a deleted row would not find the new one.
        let is_table_locked =
            plan.save_undo && rows > MAX_ROW_LOCKS && driver.try_lock(&self.table)?;
        Ok(if is_table_locked && self.writes_whole_rows()? {
            MergeStrategy::DeleteAndInsert
        } else {
            MergeStrategy::UpdateByIndex {
                rows,
                is_table_locked,
            }
        })
    }

    pub fn end_merge(&self) -> Result<()> {
        match self.strategy {
            MergeStrategy::Update => Ok(()),
            _ => self.driver.end_large_merge(),
        }
    }

    /// Whether each staged row is written, and an update would keep nothing of the old row.
    fn writes_whole_rows(&self) -> Result<bool> {
        let plan = self.plan;
        let stored = self.driver.describe(&plan.table)?.unwrap_or_default();
        Ok(!plan.deletes
            && plan.has_load_id
            && stored.columns.len() == plan.columns.len() + 1
            && plan.columns.iter().all(|column| column.inserted)
            && plan.updated_columns().count() + plan.key.len() == plan.columns.len())
    }
}
