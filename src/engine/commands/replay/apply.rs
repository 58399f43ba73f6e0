//! Applies a replay's loads, one after another.

use std::collections::HashMap;

use super::{Replay, ReplayStep, error_in_file};
use crate::config::Contract;
use crate::destination::Transactions;
use crate::engine::commit::publish::{Findings, move_staged_rows, schema_record};
use crate::engine::commit::record::RecordWriter;
use crate::engine::commit::undo_retention::UndoRetention;
use crate::engine::commit::{Committer, TableLock};
use crate::engine::load::evaluate::Evaluator;
use crate::engine::load::job::Job;
use crate::engine::load::objections::Purpose;
use crate::engine::load::plan::{PlanOptions, TargetTable};
use crate::engine::load::read_and_stage::{ReadResult, RowTarget};
use crate::engine::session::Session;
use crate::ledger::{StoredReading, UndoRecord};
use crate::model::decision::{Decision, Mode};
use crate::model::{Error, ErrorKind, Load, LoadId, LoadRows, ReasonCode, Result, TableName};
use crate::project::storage::Storage;
use std::collections::HashSet;

/// What the first load into a table does with the rows that are already there.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ExistingRows {
    /// All the rows are removed.
    RemoveAll,
    /// Only the feed's own rows are removed.
    RemoveOwn,
    /// The rows stay, and the loads are applied over them.
    Keep,
}

/// What happens to a load's undo data.
#[derive(Clone, Copy, PartialEq, Eq)]
enum UndoAction {
    /// The old undo data is kept, if it is still valid.
    Keep,
    /// The load can no longer be rolled back.
    Drop,
    /// New undo data is saved. `is_first` is set for the first load into a table.
    Recreate { is_first: bool },
}

/// What came of applying one load.
struct AppliedStep {
    reading: StoredReading,
    /// Whether it changed the table's masks.
    masks_changed: bool,
    /// The record of its new undo data, if any was saved.
    undo_record: Option<UndoRecord>,
}

impl Replay<'_> {
    fn existing_rows(&self, step: &ReplayStep) -> Result<ExistingRows> {
        let target = TargetTable::find(self.session.context(), step.table.clone())?;
        let Session {
            ledger,
            runtime,
            destination,
            ..
        } = self.session;
        let tables_of_other_feeds = runtime
            .config
            .enabled()
            .filter(|contract| contract.name() != self.contract.name())
            .map(Contract::table_template);
        let mut shared = false;
        for other in ledger
            .tables_of_other_queues(&self.queue)?
            .iter()
            .map(|table| TableName::parse(table))
            .chain(tables_of_other_feeds)
        {
            shared |= target.exists()
                && other.name.eq_ignore_ascii_case(&step.table.name)
                && destination.locate(&other)? == step.table;
        }
        let is_own_table =
            !target.exists() || (target.made.is_some() && !shared && !target.is_referred_to());
        Ok(match self.mode() {
            Mode::Replace => ExistingRows::RemoveAll,
            _ if self.started_tables.contains(&step.table) => ExistingRows::Keep,
            _ if is_own_table => ExistingRows::RemoveAll,
            Mode::History if !shared => ExistingRows::RemoveAll,
            Mode::Append => ExistingRows::RemoveOwn,
            _ if shared => {
                let message = format!(
                    "other feeds load {} too, and this one's old rows would overwrite theirs",
                    step.table
                );
                return Err(Error::refused(message));
            }
            _ if self.leaves_loads_out() => {
                let message = format!(
                    "{} is not this feed's alone, so it cannot be emptied to take a load out",
                    step.table
                );
                return Err(
                    Error::refused(message).with_hint("have the right values sent as a new file")
                );
            }
            _ => ExistingRows::Keep,
        })
    }

    /// Creates a copy of the table to apply the steps to, unless they can all share the ledger's
    /// transaction.
    fn start_draft(
        &self,
        step: &ReplayStep,
        existing_rows: ExistingRows,
    ) -> Result<Option<TableName>> {
        let destination = &self.session.destination;
        if destination.capabilities().shares_transaction() {
            return Ok(None);
        }
        let draft = destination.create_draft(
            step.record.id(),
            &step.table,
            existing_rows != ExistingRows::RemoveAll,
        )?;
        let made = TargetTable::find(self.session.context(), step.table.clone())?.made;
        if let Some(made) = made {
            self.session.ledger.save_made_table(&draft, &made)?;
        }
        Ok(Some(draft))
    }

    /// Decides what happens to a load's undo data. `left` counts the later loads of its series.
    fn undo_action(
        &self,
        step: &ReplayStep,
        existing_rows: ExistingRows,
        left: usize,
        is_first: bool,
    ) -> UndoAction {
        let capabilities = self.session.destination.capabilities();
        let undoes_by_snapshots = capabilities.transactions == Transactions::None;
        match (existing_rows, self.mode()) {
            // A history's rollback needs none.
            (_, Mode::History) => UndoAction::Drop,
            // Under the new contract, the load may overwrite rows that its undo data lacks.
            (ExistingRows::Keep, _) if self.contract_changed => UndoAction::Drop,
            // The snapshots between the loads are dropped with the draft.
            (_, Mode::Upsert | Mode::ReplaceBy) if undoes_by_snapshots => UndoAction::Drop,
            (ExistingRows::Keep, _) => UndoAction::Keep,
            (_, Mode::Replace) if !self.session.runtime.is_rehearsal() => UndoAction::Keep,
            // The rows that the load replaced were not read again.
            (_, Mode::Append)
                if self
                    .displacements
                    .iter()
                    .any(|(_, by)| *by == step.original_id) =>
            {
                UndoAction::Drop
            }
            _ if left >= self.contract.spec.table.rollback_depth.into() => UndoAction::Drop,
            _ if undoes_by_snapshots => UndoAction::Keep,
            _ => UndoAction::Recreate { is_first },
        }
    }

    /// Returns the load's old undo record if it is still valid after the replay.
    fn valid_undo_record(
        &self,
        step: &ReplayStep,
        undo_action: UndoAction,
        undo_record: UndoRecord,
    ) -> Option<UndoRecord> {
        let undo = &undo_record.undo;
        let appends = self.mode() == Mode::Append;
        let is_valid = undo_action == UndoAction::Keep
            && undo.table == step.table
            && (undo.written == LoadRows::All) == (self.mode() == Mode::Replace)
            && !(appends && undo.kept);
        if !is_valid {
            return None;
        }
        // Earlier appended rows keep the types that the replay has given them.
        let made = if appends { None } else { undo_record.made };
        Some(UndoRecord {
            made,
            ..undo_record
        })
    }

    /// Applies every step. `own` lists the feed's loads whose rows may be in the tables.
    pub(super) fn apply(&mut self, table_lock: &TableLock, own: &[LoadId]) -> Result<Vec<Load>> {
        let session = self.session;
        let mut left = HashMap::<_, usize>::new();
        for step in &self.steps {
            *left
                .entry(step.record.arrived.facts.series_key())
                .or_default() += 1;
        }
        let mut existing_by_table = HashMap::new();
        let mut loads = Vec::new();
        // The undo data of these tables has unmasked values, or rows that are no longer there.
        let mut outdated_undo = HashSet::new();
        for step in &self.steps {
            let is_first = !existing_by_table.contains_key(&step.table);
            if is_first {
                existing_by_table.insert(&step.table, self.existing_rows(step)?);
                self.draft = self.start_draft(step, existing_by_table[&step.table])?;
            }
            let existing_rows = existing_by_table[&step.table];
            let left = left
                .entry(step.record.arrived.facts.series_key())
                .or_default();
            *left -= 1;
            let options = PlanOptions {
                displaces: if is_first && existing_rows == ExistingRows::RemoveOwn {
                    own
                } else {
                    &[]
                },
                replaces_all_rows: is_first && existing_rows == ExistingRows::RemoveAll,
                secondary_stage: true,
                save_undo: false,
                draft_table: self.draft.as_ref(),
                earlier_reading: step.as_read.as_ref(),
                is_replay: true,
            };

            let id = step.record.id();
            let undo_action = self.undo_action(step, existing_rows, *left, is_first);
            if let Some(undo_record) = session.ledger.undo_record(id)? {
                match (
                    self.valid_undo_record(step, undo_action, undo_record.clone()),
                    &self.draft,
                ) {
                    (valid, Some(_)) => self.ledger_changes.undo_records.push((id, valid)),
                    (None, None) => UndoRetention::new(session).drop_undo(&undo_record)?,
                    (Some(_), None) => {}
                }
            }
            let without_draft_name = |error: Error| match &self.draft {
                Some(draft) => error.map_text(|text| text.replace(&draft.name, &step.table.name)),
                None => error,
            };
            let AppliedStep {
                reading,
                masks_changed,
                undo_record,
            } = self
                .apply_one(step, table_lock, options, undo_action)
                .map_err(|error| error_in_file(&step.record, without_draft_name(error)))?;
            let has_withdrawn_rows = self.mode() == Mode::Replace && self.leaves_loads_out();
            if masks_changed || has_withdrawn_rows || (is_first && self.mode() == Mode::History) {
                outdated_undo.insert(&step.table);
            }
            match (undo_record, &self.draft) {
                (Some(mut new), Some(_)) => {
                    new.undo.table = step.table.clone();
                    self.ledger_changes.undo_records.push((id, Some(new)));
                }
                (Some(new), None) => session.ledger.set_undo_record(id, Some(&new))?,
                (None, _) => {}
            }
            loads.push(reading.record.load.clone());
            // Inside a transaction the reading is written now, so its rejects need not stay in
            // memory.
            match self.draft {
                Some(_) => self.ledger_changes.readings.push(reading),
                None => session
                    .ledger
                    .save_name_facts(&reading.record)
                    .and_then(|()| RecordWriter::new(session).save_read_result(&reading))?,
            }
        }
        let is_outdated = |record: &UndoRecord| outdated_undo.contains(&record.undo.table);
        let new_records = &mut self.ledger_changes.undo_records;
        new_records.retain(|(_, record)| !record.as_ref().is_some_and(is_outdated));
        for undo_record in session.ledger.undo_records_of_queue(&self.queue)? {
            let undo = &undo_record.undo;
            match self.draft {
                _ if !is_outdated(&undo_record) => {}
                Some(_) => self.ledger_changes.undo_records.push((undo.load, None)),
                None => UndoRetention::new(session).drop_undo(&undo_record)?,
            }
        }
        Ok(loads)
    }

    fn apply_one(
        &self,
        step: &ReplayStep,
        table_lock: &TableLock,
        options: PlanOptions,
        undo_action: UndoAction,
    ) -> Result<AppliedStep> {
        let session = self.session;
        let record = &step.record;
        let open = Storage::new(session.runtime).opener(&session.archive);
        let job = Job {
            record,
            contract: self.contract,
            open: &open,
            at: step.at,
        };
        let evaluator = Evaluator::new(session.context(), Purpose::Replay);
        let mut reader = evaluator.open(job, options)?;
        let judge = |result: ReadResult| {
            let mut missing = result.planned.objections.clone();
            missing.retain(|objection| objection.code == ReasonCode::MissingReference);
            Error::hold_if_any(missing)?;
            evaluator.judge(
                job,
                &Decision::Load {
                    displaces: Vec::new(),
                },
                &result,
            )?;
            Ok(result)
        };
        // Write straight to the table if possible. Each staged table would keep its locks until the
        // commit, and a server has only so many.
        let can_write_in_place = !matches!(undo_action, UndoAction::Recreate { .. })
            && self.mode() != Mode::History
            && session.destination.can_write_in_place(&reader.plan()?);
        let mut written = None;
        if can_write_in_place {
            match session
                .ledger
                .transaction(|| judge(reader.read(RowTarget::Table)?))
            {
                Ok(outcome) => {
                    RecordWriter::new(session).write(&schema_record(&outcome), None)?;
                    written = Some(outcome);
                }
                Err(error) if error.kind() == ErrorKind::Held => {}
                Err(error) => return Err(error),
            }
        }
        let mut undo_record = None;
        let mut outcome = match written {
            Some(outcome) => outcome,
            None => {
                let mut outcome = judge(reader.read(RowTarget::Stage)?)?;
                undo_record = self.commit_staged(job, &mut outcome, table_lock, undo_action)?;
                outcome
            }
        };
        // A replay never holds a load, so it warns: a column that someone renamed is now empty.
        let missing = outcome
            .planned
            .objections
            .iter()
            .filter(|objection| objection.code == ReasonCode::ColumnMissing);
        let names = missing.filter_map(|objection| objection.subject.as_ref());
        outcome.warnings.extend(names.map(|name| {
            format!("the table no longer had its column {name}, so that is added again")
        }));
        outcome.checks.clone_from(&record.load.checks);
        let mut findings = Findings::new(record.load.clone());
        findings.take_from(&mut outcome);
        findings.effect = outcome.effect;
        // A rollback asks what the load replaced when it was published.
        if let (Mode::Replace, Some(now), Some(then)) =
            (self.mode(), &mut findings.effect, &record.effect)
            && self.draft.is_some()
        {
            now.deleted = then.deleted + then.updated + then.unchanged;
        }
        findings.load.set_row_changes(findings.effect.as_ref());
        Ok(AppliedStep {
            reading: findings.to_stored(record),
            masks_changed: outcome.planned.masks_changed,
            undo_record,
        })
    }

    /// Moves a load's staged rows into the table, and saves new undo data if it needs that.
    fn commit_staged(
        &self,
        job: Job,
        outcome: &mut ReadResult,
        table_lock: &TableLock,
        undo_action: UndoAction,
    ) -> Result<Option<UndoRecord>> {
        let session = self.session;
        let plan = &mut outcome.planned.plan;
        let mut undo_record = None;
        if let UndoAction::Recreate { is_first } = undo_action {
            undo_record = UndoRetention::new(session).plan_undo(job, plan, false)?;
            // Before the first load there was nothing, so there is nothing to save.
            if is_first && let Some(undo_record) = &mut undo_record {
                undo_record.undo.kept = false;
                undo_record.made = None;
                if plan.has_load_id && self.mode() != Mode::Replace {
                    undo_record.undo.written = LoadRows::Stamped;
                }
            }
        }
        plan.save_undo = undo_record
            .as_ref()
            .is_some_and(|undo_record| undo_record.undo.kept);
        Committer::new(session).commit(table_lock, |commit| move_staged_rows(commit, outcome))?;
        if let Some(UndoRecord { undo, .. }) = &mut undo_record {
            undo.kept_rows = session.destination.count_saved_rows(undo)?;
        }
        Ok(undo_record)
    }
}
