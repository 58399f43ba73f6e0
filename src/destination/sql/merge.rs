//! Prepares the database for a merge of many rows.

use super::publish::PlanRunner;
use crate::model::Result;

/// Locking a row writes it. So past this many, the table is locked instead if it is free.
const MAX_ROW_LOCKS: u64 = 100_000;

/// A merge that looks its rows up in a unique index of the key.
#[derive(Clone, Copy)]
pub struct LargeMerge {
    pub staged_rows: u64,
    pub is_table_locked: bool,
}

impl PlanRunner<'_> {
    /// Returns `None`, and does nothing, unless the plan is a large merge.
    pub fn begin_large_merge(&self, staged_rows: u64) -> Result<Option<LargeMerge>> {
        let Self { plan, driver, .. } = *self;
        if !(plan.is_large_merge() && driver.begin_large_merge(plan)?) {
            return Ok(None);
        }
        let would_lock_many = plan.save_undo && staged_rows > MAX_ROW_LOCKS;
        Ok(Some(LargeMerge {
            staged_rows,
            is_table_locked: would_lock_many && driver.try_lock(&self.table)?,
        }))
    }
}
