//! Keeps what a rollback will need, for as long as `rollback_depth` says.

use crate::archive::{Archive, CopyState};
use crate::destination::{Destination, LOAD_ID, Plan, Scope};
use crate::engine::load::history::History;
use crate::engine::load::job::Job;
use crate::engine::session::Session;
use crate::ledger::Queue;
use crate::ledger::{Ledger, LoadRecord, Previous, UndoRecord};
use crate::model::TableName;
use crate::model::{LoadId, Result};

/// Decides what is kept for a rollback, and drops it when it is too old.
#[derive(Clone, Copy)]
pub struct UndoRetention<'a> {
    destination: &'a dyn Destination,
    ledger: &'a Ledger,
    archive: &'a Archive,
}

impl<'a> UndoRetention<'a> {
    pub fn new(session: &'a Session) -> Self {
        Self {
            destination: &*session.destination,
            ledger: &session.ledger,
            archive: &session.archive,
        }
    }

    /// Returns how to undo the plan, or `None` if it is not to be undoable. Call it before the plan
    /// is carried out. With `may_reload`, the undo may be to load the previous file again.
    pub fn plan_undo(&self, job: Job, plan: &Plan, may_reload: bool) -> Result<Option<UndoRecord>> {
        let mut record = self.plan_undo_after(job, plan, self.ledger)?;
        if may_reload && let Some(record) = &mut record {
            record.reload = self.reloadable_load(job, plan)?;
            record.undo.kept &= record.reload.is_none();
        }
        Ok(record)
    }

    /// Returns how to undo the plan from saved rows, given the loads before it.
    pub fn plan_undo_after(
        &self,
        job: Job,
        plan: &Plan,
        history: &dyn History,
    ) -> Result<Option<UndoRecord>> {
        let Some(undo) = plan
            .undo()
            .filter(|_| job.contract.spec.table.rollback_depth > 0)
        else {
            return Ok(None);
        };
        let made = if plan.create {
            None
        } else {
            history.made_table(&plan.table)?
        };
        Ok(Some(UndoRecord {
            undo,
            reload: None,
            made,
            mark: None,
        }))
    }

    /// Returns the previous load if loading it again can undo the plan. Copying a large table costs
    /// as much as loading it. No copy is needed if the table is provably just as the previous load
    /// left it, since that load's file is in the archive.
    fn reloadable_load(&self, job: Job, plan: &Plan) -> Result<Option<LoadId>> {
        let keeps_shape = !plan.changes_columns() && !plan.index_key;
        if !(plan.large && plan.scope == Scope::All && plan.traits.no_side_effects && keeps_shape) {
            return Ok(None);
        }
        let Some(previous) = self.ledger.previous(job.record, Previous::OfSeries)? else {
            return Ok(None);
        };
        let marked = self
            .ledger
            .undo_record(previous.id())?
            .filter(|record| record.undo.table == plan.table);
        let Some((mark, columns)) = marked.and_then(|record| record.mark) else {
            return Ok(None);
        };
        if self.columns_of(plan)? != columns
            || !self.destination.is_unchanged_since(
                &plan.table,
                &mark,
                previous.load.rows_loaded,
            )?
        {
            return Ok(None);
        }
        for file in &previous.arrived.files {
            if self.archive.verify_copy(&file.sha256)? != CopyState::Intact {
                return Ok(None);
            }
        }
        Ok(Some(previous.id()))
    }

    /// Returns the name and the type of each of the table's data columns.
    fn columns_of(&self, plan: &Plan) -> Result<Vec<String>> {
        let columns = self
            .destination
            .describe(&plan.table)?
            .unwrap_or_default()
            .columns;
        let data = columns.iter().filter(|column| column.name != LOAD_ID);
        Ok(data
            .map(|column| format!("{} {}", column.name, column.declared))
            .collect())
    }

    /// Adds what a rollback needs to prove that the load's rows and its undo copy are unchanged.
    /// Call it after the plan is carried out.
    pub fn complete_undo(
        &self,
        plan: &Plan,
        mut undo_record: Option<UndoRecord>,
        in_place: bool,
    ) -> Result<Option<UndoRecord>> {
        if let Some(UndoRecord { undo, .. }) = &mut undo_record {
            undo.kept_rows = self.destination.count_saved_rows(undo)?;
        }
        let fills_alone = self.destination.capabilities().shares_transaction()
            && plan.scope == Scope::All
            && (plan.create || plan.traits.no_side_effects);
        if plan.large
            && fills_alone
            && let Some(undo_record) = &mut undo_record
        {
            // A column that the database fills, such as a time stamp, would differ after a reload.
            let columns = self.columns_of(plan)?;
            if columns.len() == plan.columns.iter().filter(|column| column.inserted).count() {
                undo_record.mark = self
                    .destination
                    .row_version(&plan.table, in_place)?
                    .map(|mark| (mark, columns));
            }
        }
        Ok(undo_record)
    }

    /// Drops what was kept for all but the latest `depth` loads of this load's series.
    pub fn drop_beyond_depth(&self, record: &LoadRecord, depth: u16) -> Result<()> {
        let undo_records = self.ledger.undo_records_of_series(record)?;
        for too_old in undo_records.iter().skip(depth.into()) {
            self.drop_undo(too_old)?;
        }
        Ok(())
    }

    /// Drops what was kept for all of a queue's loads into a table.
    pub fn drop_all(&self, queue: &Queue, table: &TableName) -> Result<()> {
        let mut records = self.ledger.undo_records_of_queue(queue)?;
        records.retain(|record| record.undo.table == *table);
        records.iter().try_for_each(|record| self.drop_undo(record))
    }

    pub fn drop_undo(&self, undo_record: &UndoRecord) -> Result<()> {
        self.destination.drop_undo(&undo_record.undo)?;
        self.ledger.set_undo_record(undo_record.undo.load, None)
    }
}
