//! Publishes a backlog of small files that only append, many in one commit.
//!
//! Each file is evaluated as it would be alone, as if those before it were published. The group
//! ends before the first file that is not simply published, and [`Loader`](super::Loader) takes
//! that one. If the commit fails, it takes each of them in turn. So every file gets the verdict,
//! the record and the undo data that it would get alone.

use std::cell::Cell;

use crate::archive::Archive;
use crate::config::{CheckKind, Contract};
use crate::destination::{Change, ExistingTable, LOAD_ID, Plan, Scope};
use crate::engine::commit::publish::Findings;
use crate::engine::commit::record::RecordWriter;
use crate::engine::commit::undo_retention::UndoRetention;
use crate::engine::commit::{Committer, TableLock};
use crate::engine::load::context::{KnownTable, LoadContext};
use crate::engine::load::evaluate::{Admission, Evaluator};
use crate::engine::load::history::History;
use crate::engine::load::job::Job;
use crate::engine::load::objections::Purpose;
use crate::engine::load::past_load::PastLoad;
use crate::engine::load::plan::PlanOptions;
use crate::engine::load::predicted_history::PredictedHistory;
use crate::engine::load::read_and_stage::{ReadResult, RowTarget};
use crate::engine::load::unrelated_history::UnrelatedHistory;
use crate::engine::session::Session;
use crate::ledger::{CommitRecord, Ledger, LedgerChange, LoadRecord, Lock, PublishedLoad};
use crate::model::decision::{Decision, Mode};
use crate::model::{
    Batch, Error, Load, Position, ReasonCode, Result, RowChanges, Sink, Status, TableName,
    failpoint,
};
use crate::project::Runtime;
use crate::project::storage::Storage;

/// A larger file costs more to read than to commit.
const MAX_FILE_BYTES: u64 = 256 << 10;
/// A group's rows are in memory, where they take several times their files' bytes.
const MAX_GROUP_BYTES: u64 = 2 << 20;
const MIN_LOADS: usize = 16;
const MAX_LOADS: usize = 256;

/// Returns whether a feed's files may be published without a pause after each.
fn allows_groups(runtime: &Runtime, contract: &Contract) -> bool {
    let spec = &contract.spec;
    let mut processes = runtime.config.processes.values().flatten();
    spec.table.mode == Mode::Append
        && spec.table.key.is_empty()
        && !spec.is_consumed()
        && spec
            .enabled_checks()
            .all(|check| check.kind != CheckKind::Sql)
        && spec
            .columns
            .values()
            .all(|column| column.references.is_none())
        && !processes.any(|process| {
            process
                .spec
                .after
                .iter()
                .any(|name| name == contract.name())
        })
}

/// Returns whether a table tells each load's rows apart, and cannot tell one statement from many.
/// A trigger would see the rows of later files, and so would a foreign key to the table itself.
fn takes_groups(name: &TableName, table: &ExistingTable) -> bool {
    table.column(LOAD_ID).is_some()
        && table.traits.no_side_effects
        && table
            .referrers
            .iter()
            .all(|it| it.table.identity() != name.identity())
}

/// The loads that are to be published together, with their rows.
struct Group {
    plan: Plan,
    loads: Vec<PublishedLoad>,
    rows: Batch,
}

/// How one pass over a queue forms its groups.
pub struct GroupPublisher<'a> {
    session: &'a Session<'a>,
    ledger: &'a Ledger,
    archive: &'a Archive,
    /// How many loads to try next. It grows while whole groups succeed.
    size: Cell<usize>,
    /// How many loads are to be taken alone, because their group has failed.
    alone: Cell<usize>,
}

impl<'a> GroupPublisher<'a> {
    pub fn new(session: &'a Session) -> Self {
        Self {
            session,
            ledger: &session.ledger,
            archive: &session.archive,
            size: Cell::new(MAX_LOADS),
            alone: Cell::new(0),
        }
    }

    /// Publishes `first` and as many of the `later` loads as can go with it, and returns them all.
    /// Returns none if `first` is to be processed alone.
    pub fn publish(
        &self,
        contract: &Contract,
        (first, later): (&LoadRecord, &[LoadRecord]),
        queue_lock: &dyn Lock,
    ) -> Result<Vec<Load>> {
        let is_alone = self.alone.replace(self.alone.get().saturating_sub(1)) > 0;
        if is_alone || !allows_groups(self.session.runtime, contract) {
            return Ok(Vec::new());
        }
        let candidates = self.candidates(contract, first, later);
        if candidates.len() < 2 {
            return Ok(Vec::new());
        }
        let published = match self.try_publishing(contract, &candidates, queue_lock) {
            Ok(published) => published,
            Err(error) if error.code() == ReasonCode::CommitInDoubt => return Err(error),
            Err(_) => {
                self.alone.set(candidates.len() - 1);
                Vec::new()
            }
        };
        self.size
            .set((published.len() * 2).clamp(MIN_LOADS, MAX_LOADS));
        Ok(published)
    }

    /// Returns the loads from `first` on that are small, pending and for one table.
    fn candidates<'r>(
        &self,
        contract: &Contract,
        first: &'r LoadRecord,
        later: &'r [LoadRecord],
    ) -> Vec<&'r LoadRecord> {
        let table_of = |record: &LoadRecord| contract.table_for(&record.arrived.facts).ok();
        let (table, mut bytes) = (table_of(first), 0);
        let fits = |record: &&LoadRecord| {
            bytes += record.arrived.size();
            record.load.status == Status::Pending
                && record.arrived.files.len() == 1
                && record.arrived.size() <= MAX_FILE_BYTES
                && bytes <= MAX_GROUP_BYTES
                && table_of(record) == table
        };
        let all = std::iter::once(first).chain(later);
        all.take(self.size.get()).take_while(fits).collect()
    }

    fn try_publishing(
        &self,
        contract: &Contract,
        candidates: &[&LoadRecord],
        queue_lock: &dyn Lock,
    ) -> Result<Vec<Load>> {
        let (first, destination) = (candidates[0], &self.session.destination);
        let named = contract.table_for(&first.arrived.facts)?;
        let located = destination.locate(&named)?;
        let lock = Committer::new(self.session).lock_table(&first.queue, queue_lock, &located)?;
        let existing = destination.describe(&located)?;
        let Some(existing) = existing.filter(|table| takes_groups(&located, table)) else {
            return Ok(Vec::new());
        };
        let unrelated = self.ledger.unrelated_loads(&first.queue, candidates)?;
        let candidates = candidates
            .iter()
            .take_while(|it| unrelated.contains(&it.id()));
        let table = KnownTable {
            named,
            located,
            existing,
        };
        let Some(group) = self.evaluate(contract, &table, candidates.copied()) else {
            return Ok(Vec::new());
        };
        let loads: Vec<_> = group
            .loads
            .iter()
            .map(|it| it.reading.record.load.clone())
            .collect();
        let Err(error) = self.commit(contract, group, &lock) else {
            return Ok(loads);
        };
        // A commit can succeed and its reply be lost. Or another worker has taken the lock, and may
        // have come to other verdicts. Either way, only the ledger knows.
        let recorded = loads.iter().filter_map(|load| load.id).map(|id| {
            let record = self.ledger.load_record(id).ok()?;
            let load = self.ledger.load_details(record).ok()?;
            (load.status == Status::Published).then_some(load)
        });
        recorded.collect::<Option<_>>().ok_or(error)
    }

    /// Returns `None` unless at least two loads can be published together.
    fn evaluate<'r>(
        &self,
        contract: &Contract,
        table: &KnownTable,
        candidates: impl Iterator<Item = &'r LoadRecord>,
    ) -> Option<Group> {
        let recorded = UnrelatedHistory::new(self.ledger);
        let mut history = PredictedHistory::after(Some(&recorded));
        let (mut plan, mut loads, mut rows) = (None::<Plan>, Vec::new(), Batch::default());
        for record in candidates {
            let context = LoadContext {
                history: &history,
                known_table: Some(table),
                ..self.session.context()
            };
            let Ok((published, result)) = self.evaluate_one(context, contract, record.clone())
            else {
                break;
            };
            let is_alike = plan
                .as_ref()
                .is_none_or(|plan| plan.columns == result.planned.plan.columns);
            let (true, Ok(erasures)) = (is_alike, history.erasures(&record.queue)) else {
                break;
            };
            for batch in &result.batches {
                rows.append(batch, Position(record.id() as u64));
            }
            let past = PastLoad {
                record: published.reading.record.clone(),
                contract: contract.clone(),
                as_read: result.as_read,
                erasures,
            };
            history.publish(past, &[]);
            loads.push(published);
            plan.get_or_insert(result.planned.plan);
            // A packed file may hold far more than its size says.
            if (rows.made.len() + rows.cells.len()) as u64 > MAX_GROUP_BYTES {
                break;
            }
        }
        let plan = Plan {
            is_of_group: true,
            ..plan.filter(|_| loads.len() > 1)?
        };
        Some(Group { plan, loads, rows })
    }

    /// Fails unless the load is published, and does nothing but add rows to the table.
    fn evaluate_one(
        &self,
        context: LoadContext,
        contract: &Contract,
        mut record: LoadRecord,
    ) -> Result<(PublishedLoad, ReadResult)> {
        let require = |is_so: bool| {
            is_so
                .then_some(())
                .ok_or_else(|| Error::held("it must be loaded alone"))
        };
        record.load.reset();
        record.contract.clone_from(&contract.hash);
        let open = Storage::new(context.runtime).opener(self.archive);
        let evaluator = Evaluator::new(context, Purpose::Load);
        let (decision, _unpacked) = evaluator.decide(&mut record, contract, &open)?;
        let parts = record.arrived.files.iter().flat_map(|file| &file.parts);
        require(parts.map(|part| part.content.size).sum::<u64>() <= MAX_FILE_BYTES)?;
        require(
            decision
                == Decision::Load {
                    displaces: Vec::new(),
                },
        )?;
        let job = Job {
            record: &record,
            contract,
            open: &open,
            at: context.runtime.now(),
        };
        let mut found = Findings::new(record.load.clone());
        require(evaluator.admit(job, &decision, &mut found.load)? == Admission::Read)?;
        let mut evaluation = evaluator.open(job, PlanOptions::default())?;
        let mut result = evaluation.read(RowTarget::Memory)?;
        evaluator.judge(job, &decision, &result)?;
        let plan = &result.planned.plan;
        let keeps_table =
            result.planned.made.is_none() && !plan.changes_columns() && !plan.index_key;
        // Whether a commit took effect may have to be told from the first load's rows.
        require(
            keeps_table
                && plan.scope == Scope::Nothing
                && plan.has_load_id
                && result.rows_to_write > 0,
        )?;

        let undo = UndoRetention::new(self.session).plan_undo_after(job, plan, context.history)?;
        found.take_from(&mut result);
        found.effect = Some(RowChanges {
            inserted: result.rows_to_write,
            ..RowChanges::default()
        });
        found.set_published(context.runtime.now());
        let published = found.to_published(job, &result, &[], undo);
        Ok((published, result))
    }

    fn commit(&self, contract: &Contract, group: Group, lock: &TableLock) -> Result<()> {
        let Group { plan, loads, rows } = group;
        let (destination, count) = (&self.session.destination, rows.positions.len() as u64);
        let ids: Vec<_> = loads.iter().map(|it| it.reading.record.id()).collect();
        let record = CommitRecord {
            schema: None,
            change: Some(LedgerChange::PublishedGroup(loads)),
        };
        self.ledger.save_contract(contract)?;
        // A run that was killed may have staged any of them.
        destination.unstage_all(&ids)?;
        if destination.can_write_in_place(&plan) {
            self.ledger.transaction(|| {
                write_all(&mut *destination.write_in_place(&plan)?.0, rows)?;
                lock.confirm()?;
                RecordWriter::new(self.session).write(&record, None)
            })?;
        } else {
            let committer = Committer::new(self.session);
            committer.together_if_possible(|| {
                write_all(&mut *destination.stage(&plan)?, rows)?;
                committer.commit(lock, |commit| {
                    commit.change(Change::Publish {
                        plan: &plan,
                        rows: count,
                    })?;
                    Ok(record)
                })
            })?;
        }
        failpoint("publish.committed")
    }
}

fn write_all(sink: &mut dyn Sink, mut rows: Batch) -> Result<()> {
    if let Some(prepare) = sink.preparation() {
        prepare(&mut rows);
    }
    sink.write(rows)?;
    sink.finish()?;
    failpoint("stage.finished")
}
