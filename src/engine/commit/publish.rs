//! Publishes a load whose rows have been read.

use super::record::RecordWriter;
use super::undo_retention::UndoRetention;
use super::{Commit, Committer, TableLock};
use crate::archive::Archive;
use crate::destination::Change;
use crate::engine::load::context::LoadContext;
use crate::engine::load::evaluate::{Evaluation, Evaluator};
use crate::engine::load::job::Job;
use crate::engine::load::past_load::PastLoad;
use crate::engine::load::plan::PlanOptions;
use crate::engine::load::read_and_stage::{LoadReader, ReadResult, RowTarget};
use crate::engine::session::Session;
use crate::ledger::{
    AsRead, CommitRecord, Ledger, LedgerChange, LoadRecord, PublishedLoad, StoredReading,
    SupersedeScope, UndoRecord,
};
use crate::model::decision::{Decision, Mode};
use crate::model::{Load, LoadId, Reject, Result, RowChanges, Status, failpoint};
use crate::project::storage::Storage;

/// What an attempt at a load has found so far. It is recorded even if a later step fails.
#[derive(Default)]
pub struct Findings {
    pub load: Load,
    pub rejects: Vec<Reject>,
    pub as_read: Option<AsRead>,
    pub superseded: Vec<LoadId>,
    /// What the load did to the table or, if it is held, what an approval would do.
    pub effect: Option<RowChanges>,
    /// See [`LoadRecord::rows_written`].
    pub rows_written: Option<u64>,
    /// The table had to be made again, and so lacks the rows of earlier loads.
    pub table_was_gone: bool,
}

impl Findings {
    pub fn new(load: Load) -> Self {
        Self {
            load,
            ..Self::default()
        }
    }

    /// Takes the counts and the rejects. `result` keeps only its first rejects.
    pub fn take_from(&mut self, result: &mut ReadResult) {
        result.copy_into(&mut self.load);
        self.rejects = std::mem::replace(&mut result.summary.rejects, self.load.rejects.clone());
        self.as_read = Some(result.as_read.clone());
        self.rows_written = result.key_changes.as_ref().map(|_| result.rows_to_write);
        self.table_was_gone = result.planned.table_was_gone;
    }

    pub fn set_published(&mut self, at: jiff::Timestamp) {
        self.load.status = Status::Published;
        self.load.published_at = Some(at);
        self.load.set_row_changes(self.effect.as_ref());
    }

    pub fn to_stored(&self, record: &LoadRecord) -> StoredReading {
        StoredReading {
            record: LoadRecord {
                load: self.load.clone(),
                effect: self.effect.clone(),
                rows_written: self.rows_written,
                ..record.clone()
            },
            figures: self
                .load
                .checks
                .iter()
                .map(|check| check.figures.clone())
                .collect(),
            rejects: self.rejects.clone(),
            as_read: self.as_read.clone(),
        }
    }

    /// Returns what the ledger is to record of the load. Call [`Self::set_published`] first.
    pub fn to_published(
        &self,
        job: Job,
        result: &ReadResult,
        displaces: &[LoadId],
        undo: Option<UndoRecord>,
    ) -> PublishedLoad {
        let spec = &job.contract.spec;
        PublishedLoad {
            reading: self.to_stored(job.record),
            displaces: displaces.to_vec(),
            supersedes: SupersedeScope::of(spec),
            undo,
            // An undo copy would keep the values that are now masked.
            rollback_depth: if result.planned.masks_changed {
                0
            } else {
                spec.table.rollback_depth
            },
        }
    }
}

/// Returns a record that says only what the table's columns are now.
pub fn schema_record(result: &ReadResult) -> CommitRecord {
    let table = &result.planned.plan.table;
    CommitRecord {
        schema: result
            .planned
            .made
            .clone()
            .map(|made| (table.clone(), made)),
        change: None,
    }
}

/// Moves the staged rows into the table, and notes their effect in `result`.
pub fn move_staged_rows(commit: &mut Commit, result: &mut ReadResult) -> Result<CommitRecord> {
    let change = Change::Publish {
        plan: &result.planned.plan,
        rows: result.rows_to_write,
    };
    let effect = commit.change(change)?;
    result.effect = result.key_changes.clone().or(Some(effect));
    Ok(schema_record(result))
}

/// A load that is about to be published, by the holder of its table's lock.
#[derive(Clone, Copy)]
pub struct Attempt<'a> {
    pub job: Job<'a>,
    pub decision: &'a Decision,
    pub evaluator: Evaluator<'a>,
    pub lock: &'a TableLock<'a>,
}

/// Turns an evaluated load into a commit, with its undo data and its record.
#[derive(Clone, Copy)]
pub struct Publisher<'a> {
    context: LoadContext<'a>,
    ledger: &'a Ledger,
    archive: &'a Archive,
    committer: Committer<'a>,
    record_writer: RecordWriter<'a>,
    undo_retention: UndoRetention<'a>,
}

impl<'a> Publisher<'a> {
    pub fn new(session: &'a Session) -> Self {
        Self {
            context: session.context(),
            ledger: &session.ledger,
            archive: &session.archive,
            committer: Committer::new(session),
            record_writer: RecordWriter::new(session),
            undo_retention: UndoRetention::new(session),
        }
    }

    /// Publishes the staged rows, unless there is an objection to them.
    pub fn publish_staged(
        &self,
        attempt: Attempt,
        result: &mut ReadResult,
        found: &mut Findings,
    ) -> Result<()> {
        let Attempt {
            job,
            decision,
            evaluator,
            lock,
        } = attempt;
        evaluator.judge(job, decision, result)?;
        found.superseded = self.committer.commit(lock, |commit| {
            evaluator.confirm(job, decision, &result.planned.plan)?;
            let undo = self
                .undo_retention
                .plan_undo(job, &result.planned.plan, true)?;
            result.planned.plan.save_undo = undo.as_ref().is_some_and(|record| record.undo.kept);
            move_staged_rows(commit, result)?;
            let undo = self
                .undo_retention
                .complete_undo(&result.planned.plan, undo, false)?;
            self.commit_record(attempt, result, undo, found)
        })?;
        failpoint("publish.committed")
    }

    /// Reads the rows straight into the table, in the transaction that records them. That is rolled
    /// back, with an error of kind `Held`, if there is an objection to them.
    pub fn publish_in_place(
        &self,
        attempt: Attempt,
        evaluation: &mut Evaluation,
        found: &mut Findings,
    ) -> Result<()> {
        let Attempt {
            job,
            decision,
            evaluator,
            lock,
        } = attempt;
        found.superseded = self.ledger.transaction(|| {
            let undo = self
                .undo_retention
                .plan_undo(job, &evaluation.plan()?, true)?;
            evaluation.reader.options.save_undo =
                undo.as_ref().is_some_and(|record| record.undo.kept);
            let mut result = evaluation.read(RowTarget::Table)?;
            found.take_from(&mut result);
            failpoint("stage.finished")?;
            evaluator.judge(job, decision, &result)?;
            lock.confirm()?;
            evaluator.confirm(job, decision, &result.planned.plan)?;
            let undo = self
                .undo_retention
                .complete_undo(&result.planned.plan, undo, true)?;
            self.record_writer
                .write(&self.commit_record(attempt, &result, undo, found)?, None)
        })?;
        failpoint("publish.committed")
    }

    /// Counts what publishing the staged rows would do. A load is held even if that fails.
    pub fn predict_changes(&self, result: &ReadResult) -> Option<RowChanges> {
        let destination = self.context.destination;
        let predict = || destination.predict_changes(&result.planned.plan, result.rows_to_write);
        result.key_changes.clone().or_else(|| predict().ok())
    }

    /// Puts a past load's rows in the place of all the table's, or of `only` one load's.
    pub fn load_again(
        &self,
        commit: &mut Commit,
        load: &PastLoad,
        only: Option<LoadId>,
    ) -> Result<CommitRecord> {
        let open = Storage::new(self.context.runtime).opener(self.archive);
        let options = PlanOptions {
            secondary_stage: true,
            replaces_all_rows: only.is_none(),
            displaces: only.as_slice(),
            earlier_reading: Some(&load.as_read),
            ..PlanOptions::default()
        };
        let mut result =
            LoadReader::open(self.context, load.job(&open), options)?.read(RowTarget::Stage)?;
        load.confirm(&result.summary)?;
        move_staged_rows(commit, &mut result)
    }

    fn commit_record(
        &self,
        attempt: Attempt,
        result: &ReadResult,
        undo: Option<UndoRecord>,
        found: &mut Findings,
    ) -> Result<CommitRecord> {
        let job = attempt.job;
        let displaces = attempt.decision.displaces();
        found.effect.clone_from(&result.effect);
        found.set_published(self.context.runtime.now());
        if job.contract.spec.table.mode == Mode::Append {
            for &earlier in displaces {
                found
                    .load
                    .warnings
                    .extend(self.replacement_warning(job, earlier)?);
            }
        }
        self.ledger.save_contract(job.contract)?;
        let published = found.to_published(job, result, displaces, undo);
        Ok(CommitRecord {
            change: Some(LedgerChange::Published(Box::new(published))),
            ..schema_record(result)
        })
    }

    /// Returns a warning if replacing an earlier version's rows has a surprising effect.
    fn replacement_warning(&self, job: Job, id: LoadId) -> Result<Option<String>> {
        let earlier = self.ledger.load_record(id)?;
        let replaced = format!("it replaced the rows of load {id} ({})", earlier.load.file);
        if let Some(duplicate) = self.ledger.skipped_duplicate(&earlier)? {
            return Ok(Some(format!(
                "{replaced}; {duplicate} was skipped for having those, and \
                `loadgate load --again` loads it"
            )));
        }
        let has_another_name =
            job.record.queue.feed().is_some() && earlier.load.file != job.record.load.file;
        Ok(if has_another_name {
            Some(replaced)
        } else {
            None
        })
    }
}
