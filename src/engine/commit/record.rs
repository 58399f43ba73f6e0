//! Writes a commit record to the ledger once its table has changed. The record is plain data, so
//! that another worker can write it after a crash.

use std::collections::HashMap;

use super::undo_retention::UndoRetention;
use crate::destination::Destination;
use crate::engine::monitor::alert_log::AlertLog;
use crate::engine::processes::run_recorder::RunRecorder;
use crate::engine::session::Session;
use crate::ledger::{
    CommitRecord, ErasedRows, Ledger, LedgerChange, LoadRecord, PublishedLoad, Replayed,
    StoredReading, SupersedeScope, TraceEvent,
};
use crate::model::{Error, LoadId, Result, Snapshots, failpoint};
use crate::project::Runtime;

/// Writes a commit record to the ledger.
#[derive(Clone, Copy)]
pub struct RecordWriter<'a> {
    runtime: &'a Runtime,
    destination: &'a dyn Destination,
    ledger: &'a Ledger,
    alert_log: AlertLog<'a>,
    undo_retention: UndoRetention<'a>,
    run_recorder: RunRecorder<'a>,
}

impl<'a> RecordWriter<'a> {
    pub fn new(session: &'a Session) -> Self {
        Self {
            runtime: session.runtime,
            destination: &*session.destination,
            ledger: &session.ledger,
            alert_log: AlertLog::new(session),
            undo_retention: UndoRetention::new(session),
            run_recorder: RunRecorder::new(session),
        }
    }

    /// Writes the record, and returns the loads that are now superseded. Call it in a transaction.
    pub fn write(
        &self,
        commit_record: &CommitRecord,
        snapshots: Option<Snapshots>,
    ) -> Result<Vec<LoadId>> {
        if let Some((table, made)) = &commit_record.schema {
            self.ledger.save_made_table(table, made)?;
        }
        match &commit_record.change {
            Some(LedgerChange::Published(published)) => {
                return self.write_publication(published, snapshots);
            }
            Some(LedgerChange::PublishedGroup(group)) => self.write_group(group)?,
            Some(LedgerChange::RolledBack(record)) => {
                self.write_rollback(record)?;
                failpoint("rollback.written")?;
            }
            Some(LedgerChange::Replayed(replayed)) => {
                self.write_replay(replayed)?;
                failpoint("replay.written")?;
            }
            Some(LedgerChange::Erased(erased)) => {
                self.write_erasure(erased)?;
                failpoint("erase.written")?;
            }
            Some(LedgerChange::ProcessRan(ran)) => {
                // Once SQL has committed by itself, it is too late to refuse its record.
                let can_undo = self.destination.capabilities().shares_transaction();
                if !self.run_recorder.record_success(ran)? && can_undo {
                    return Err(Error::failed("another command has already ended this run"));
                }
                failpoint("process.receipted")?;
            }
            None => {}
        }
        Ok(Vec::new())
    }

    pub fn save_read_result(&self, reading: &StoredReading) -> Result<()> {
        let StoredReading {
            record,
            rejects,
            as_read,
            ..
        } = &reading.with_figures();
        self.ledger
            .save_read_result(record, rejects, as_read.as_ref())
    }

    /// Writes what [`Self::write_publication`] would for each load in turn.
    fn write_group(&self, group: &[PublishedLoad]) -> Result<()> {
        failpoint("publish.written")?;
        let mut previous = None;
        for PublishedLoad { reading, .. } in group {
            self.alert_log
                .raise_warning_alert(&reading.record, previous)?;
            previous = Some(&reading.record.load);
        }
        // For each series, its last load and how many later loads it has than the one at hand.
        let mut series = HashMap::new();
        let mut loads = Vec::new();
        for load in group.iter().rev() {
            let key = load.reading.record.arrived.facts.series_key();
            let (_, later) = series.entry(key).or_insert((load, 0));
            let undo = load
                .undo
                .as_ref()
                .filter(|_| *later < usize::from(load.rollback_depth));
            loads.push((load.reading.with_figures(), undo));
            *later += 1;
        }
        loads.reverse();
        if let Some((first, _)) = loads.first()
            && !self.ledger.publish_group(&first.record.queue, &loads)?
        {
            return Err(Error::failed("another command got in first"));
        }
        failpoint("publish.receipted")?;
        series.values().try_for_each(|(last, _)| {
            self.undo_retention
                .drop_beyond_depth(&last.reading.record, last.rollback_depth)
        })
    }

    fn write_publication(
        &self,
        published: &PublishedLoad,
        snapshots: Option<Snapshots>,
    ) -> Result<Vec<LoadId>> {
        failpoint("publish.written")?;
        let PublishedLoad {
            reading,
            displaces,
            supersedes,
            undo,
            rollback_depth,
        } = published;
        let ledger = self.ledger;
        let record = &reading.record;
        self.alert_log.raise_warning_alert(record, None)?;
        if !ledger.set_status(record, record.load.published_at.unwrap_or_default())? {
            return Err(Error::failed("another command got in first"));
        }
        self.save_read_result(reading)?;
        ledger.mark_replaced(displaces, record.id())?;
        if *supersedes == SupersedeScope::Earlier && record.queue.feed().is_none() {
            ledger.mark_all_replaced(&record.queue, record.id())?;
        }
        let superseded = self.supersede(record, record.id(), *supersedes)?;
        // An approval publishes from the secondary stage, so the held rows are still staged.
        if record.load.decided_by.is_some() {
            self.destination.unstage(record.id())?;
        }
        failpoint("publish.receipted")?;

        let mut undo_record = undo.clone();
        if let Some(undo_record) = &mut undo_record {
            undo_record.undo.snapshots = snapshots;
            self.destination.keep_undo(&undo_record.undo)?;
        }
        ledger.set_undo_record(record.id(), undo_record.as_ref())?;
        self.undo_retention
            .drop_beyond_depth(record, *rollback_depth)?;
        Ok(superseded)
    }

    /// Supersedes the open loads in `scope`, drops their staged rows, and returns their ids.
    pub fn supersede(
        &self,
        by: &LoadRecord,
        published_id: LoadId,
        scope: SupersedeScope,
    ) -> Result<Vec<LoadId>> {
        let superseded = self
            .ledger
            .supersede(by, published_id, scope, self.runtime.now())?;
        for &id in &superseded {
            self.destination.unstage(id)?;
        }
        Ok(superseded)
    }

    fn write_rollback(&self, record: &LoadRecord) -> Result<()> {
        if let Some(undo_record) = self.ledger.undo_record(record.id())? {
            self.undo_retention.drop_undo(&undo_record)?;
        }
        self.ledger.mark_rolled_back(record)?;
        for LoadRecord { load, .. } in self.ledger.reopen_superseded(record.id())? {
            self.ledger
                .trace(TraceEvent::of_load(&load, self.runtime.now()))?;
            self.alert_log.raise_load_alert(&load)?;
        }
        Ok(())
    }

    fn write_erasure(&self, erased: &ErasedRows) -> Result<()> {
        for &(id, rows) in &erased.rows_written {
            self.ledger.set_rows_written(id, rows)?;
        }
        for (undo_record, effect) in &erased.undo_copies {
            let id = undo_record.undo.load;
            self.ledger.set_undo_record(id, Some(undo_record))?;
            if let Some(effect) = effect {
                self.ledger.set_effect(id, effect)?;
            }
        }
        Ok(())
    }

    fn write_replay(&self, replayed: &Replayed) -> Result<()> {
        let ledger = self.ledger;
        for record in &replayed.withdrawn {
            self.write_rollback(record)?;
        }
        for record in &replayed.adopted {
            ledger.reopen(record.id())?;
            ledger.set_status(record, replayed.at)?;
        }
        for &(old, new) in &replayed.displacements {
            ledger.mark_replaced(&[old], new)?;
        }
        for (id, undo_record) in &replayed.undo_records {
            match (undo_record, ledger.undo_record(*id)?) {
                (Some(kept), _) => self.destination.keep_undo(&kept.undo)?,
                (None, Some(outdated)) => self.destination.drop_undo(&outdated.undo)?,
                (None, None) => {}
            }
            ledger.set_undo_record(*id, undo_record.as_ref())?;
        }
        for reading in &replayed.readings {
            ledger.save_name_facts(&reading.record)?;
            self.save_read_result(reading)?;
        }
        Ok(())
    }
}
