//! `rollback`: puts a table back as it was before a load.

mod former_schema;
mod from_archive;
mod history;
pub mod preview;

use self::from_archive::{ArchiveUndo, rebuild_hint};
use self::history::HistoryRollback;
use super::with_queue_lock;
use crate::destination::{Address, Change, Destination, FormerSchema};
use crate::engine::commit::publish::Publisher;
use crate::engine::commit::{Commit, Committer};
use crate::engine::intake::renamed_feed::FeedRenamer;
use crate::engine::load::context::LoadContext;
use crate::engine::load::past_load::PastLoad;
use crate::engine::operator_decision::{OperatorDecision, queue_named, wrong_status};
use crate::engine::processes::{local_processes_after, run_processes};
use crate::engine::session::Session;
use crate::engine::verify::tables::TableChecker;
use crate::ledger::{
    CommitRecord, Ledger, LedgerChange, LoadRecord, Lock, MadeTable, Queue, TraceEvent, UndoRecord,
};
use crate::model::wording::{count, list};
use crate::model::{
    Cause, Error, Load, LoadId, LoadRows, Renames, Report, Result, Status, TableName, failpoint,
};
use crate::project::Runtime;

/// Options of [`Project::rollback`](crate::Project::rollback).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RollbackOptions {
    /// The load to undo. Default: the last published one.
    pub load: Option<LoadId>,
    /// Go on although the load's rows are no longer all in the table.
    pub force: bool,
    /// Afterwards, run the processes that follow the feed.
    pub processes: bool,
}

/// Undoes a load. `name` is a feed, or a table that was loaded with no contract.
pub fn rollback(
    runtime: &Runtime,
    name: &str,
    options: &RollbackOptions,
    decision: &OperatorDecision,
) -> Result<Report> {
    let mut report = Report::from(vec![undo_load(runtime, name, options, decision)?]);
    if options.processes {
        // The rollback has committed, so the caller must get its report whatever happens now.
        let runs = run_processes(runtime, &local_processes_after(runtime, name));
        report.absorb(runs.unwrap_or_else(|error| runtime.masked(error).into()));
    }
    Ok(report)
}

/// Undoes a load, and runs no process.
pub fn undo_load(
    runtime: &Runtime,
    name: &str,
    options: &RollbackOptions,
    decision: &OperatorDecision,
) -> Result<Load> {
    let id = options.load;
    let session = Session::resume(runtime)?;
    FeedRenamer::new(&session).follow_renames()?;
    let queue = queue_named(&session, name)?;
    let last_at_start = session.ledger.last_published(&queue)?.map(|it| it.id());
    failpoint("rollback.started")?;
    with_queue_lock(&session, &queue, |queue_lock, recovered| {
        // Recovery has just finished this same command, which must not now undo another load.
        if let Some(load) = &recovered
            && load.status == Status::RolledBack
            && id.is_none_or(|id| load.id == Some(id))
        {
            let record = session.ledger.load_record(load.id.unwrap_or(0))?;
            return session.ledger.load_details(record);
        }
        let rollback = Rollback::new(&session);
        let record = rollback.find_load(name, &queue, id)?;
        if id.is_none() && recovered.is_none() && last_at_start != Some(record.id()) {
            let message = format!(
                "nothing was rolled back: another command changed {name} while this one waited"
            );
            return Err(Error::refused(message).with_hint(format!(
                "its last published load is now {0}, which --load {0} rolls back",
                record.id()
            )));
        }
        rollback.roll_back(record, queue_lock, options.force, decision)
    })
}

/// Undoes one published load.
#[derive(Clone, Copy)]
pub struct Rollback<'a> {
    runtime: &'a Runtime,
    address: &'a Address,
    destination: &'a dyn Destination,
    ledger: &'a Ledger,
    context: LoadContext<'a>,
    archive_undo: ArchiveUndo<'a>,
    committer: Committer<'a>,
    history_rollback: HistoryRollback<'a>,
    publisher: Publisher<'a>,
    table_checker: TableChecker<'a>,
}

impl<'a> Rollback<'a> {
    pub fn new(session: &'a Session) -> Self {
        Self {
            runtime: session.runtime,
            address: &session.address,
            destination: &*session.destination,
            ledger: &session.ledger,
            context: session.context(),
            archive_undo: ArchiveUndo::new(session),
            committer: Committer::new(session),
            history_rollback: HistoryRollback::new(session),
            publisher: Publisher::new(session),
            table_checker: TableChecker::new(session),
        }
    }

    /// Returns the load to roll back.
    fn find_load(&self, name: &str, queue: &Queue, id: Option<LoadId>) -> Result<LoadRecord> {
        let no_load_error = || Error::config(format!("{name} has no published load to roll back"));
        let record = match id {
            Some(id) => self.ledger.load_record(id)?,
            None => self
                .ledger
                .last_published(queue)?
                .ok_or_else(no_load_error)?,
        };
        if record.queue != *queue {
            return Err(Error::config(format!(
                "load {} is not one of {name}'s",
                record.id()
            )));
        } else if record.load.status != Status::Published {
            return Err(wrong_status(
                &record.load,
                "only a published load can be rolled back",
            ));
        }
        Ok(record)
    }

    fn table_of(&self, record: &LoadRecord) -> Result<TableName> {
        match self.ledger.undo_record(record.id())? {
            Some(undo_record) => Ok(undo_record.undo.table),
            None => self
                .destination
                .locate(&TableName::parse(&record.load.table)),
        }
    }

    /// Returns how to undo the load, or `None` if its history table is to be rebuilt without it.
    fn undo_data(
        &self,
        record: &LoadRecord,
        table: &TableName,
        made: &MadeTable,
    ) -> Result<Option<UndoRecord>> {
        let mut undo_record = self.ledger.undo_record(record.id())?;
        if made.history.is_some() && self.ledger.later_in_table(record)?.is_some() {
            return Ok(None);
        }
        let renames = &made.renames;
        match &mut undo_record {
            Some(UndoRecord { undo, made, .. }) => {
                made.iter_mut().for_each(|it| it.apply_renames(renames));
                undo.key = renames.apply(undo.key.iter().map(String::as_str));
            }
            None if made.history.is_some() => {}
            None => undo_record = Some(self.archive_undo.plan(record, table)?),
        }
        Ok(undo_record)
    }

    fn roll_back(
        &self,
        mut record: LoadRecord,
        queue_lock: &dyn Lock,
        force: bool,
        decision: &OperatorDecision,
    ) -> Result<Load> {
        let table = self.table_of(&record)?;
        let table_lock = self
            .committer
            .lock_table(&record.queue, queue_lock, &table)?;
        let made = self.ledger.made_table(&table)?.unwrap_or_default();
        let renames = &made.renames;
        let undo_record = self.undo_data(&record, &table, &made)?;
        let open_before = self.ledger.open_loads(&record.queue)?;
        let mut rolled_back = record.clone();
        decision.apply(&mut rolled_back.load, Status::RolledBack, self.runtime);
        let mut other_rows = 0;
        let undone = self.committer.commit(&table_lock, |commit| {
            let commit_record = match &undo_record {
                Some(undo_record) => {
                    other_rows = self.check_can_undo(&record, undo_record, renames, force)?;
                    self.undo(commit, &record, undo_record, renames)?
                }
                None => self.history_rollback.undo(commit, &record, &table, &made)?,
            };
            Ok(CommitRecord {
                change: Some(LedgerChange::RolledBack(Box::new(rolled_back.clone()))),
                ..commit_record
            })
        });
        record = rolled_back;
        // A commit can succeed and its reply be lost, and a second try would undo another load.
        if let Err(error) = undone {
            let stored = self.ledger.load_record(record.id());
            if !stored.is_ok_and(|stored| stored.load.status == Status::RolledBack) {
                return Err(error);
            }
        }
        let mut warnings = self.warnings_after(&record, &open_before)?;
        if other_rows > 0 {
            let rows = count(other_rows, "row");
            let warning = format!("it also removed {rows} that had been added since the load");
            warnings.insert(0, warning);
        }
        for warning in &warnings {
            // The rollback has committed, and the caller gets the warnings in any case.
            let _ = self.ledger.trace(TraceEvent {
                feed: record.load.feed.clone(),
                load_id: record.load.id,
                ..TraceEvent::new("warning", TraceEvent::ROLLBACK, warning, self.runtime.now())
            });
        }
        Ok(Load {
            warnings,
            ..self.ledger.load_details(record)?
        })
    }

    /// Returns warnings about the processes that used the load, and the loads that are open again.
    fn warnings_after(
        &self,
        record: &LoadRecord,
        open_before: &[LoadRecord],
    ) -> Result<Vec<String>> {
        let mut warnings = Vec::from_iter(consumers_warning(self.ledger, record.id())?);
        for LoadRecord { load, .. } in self.ledger.open_loads(&record.queue)? {
            if open_before.iter().all(|before| before.load.id != load.id) {
                let Load { file, status, .. } = &load;
                warnings.push(format!(
                    "load {} ({file}), which it had superseded, is {status} again",
                    load.id.unwrap_or(0)
                ));
            }
        }
        Ok(warnings)
    }

    /// Fails if a later load may have changed this one's rows. `lacks_rows` says that some of those
    /// are known to be gone.
    fn check_later_loads(
        &self,
        record: &LoadRecord,
        undo_record: &UndoRecord,
        lacks_rows: bool,
    ) -> Result<()> {
        let id = record.id();
        let undo = &undo_record.undo;
        let later = self.ledger.later_in_table(record)?;
        let is_replaced = || -> Result<bool> {
            let replacements = self.ledger.replacements(&record.queue)?;
            Ok(replacements.iter().any(|(replaced, _)| *replaced == id))
        };
        let now = self
            .ledger
            .made_table(&undo.table)?
            .map(|made| made.columns)
            .unwrap_or_default();
        let mut before = undo_record.made.iter().flat_map(|made| &made.columns);
        let retyped = undo.kept
            && before.any(|was| {
                now.iter()
                    .any(|column| column.name == was.name && column.kind != was.kind)
            });
        // A later load may have written a key that this one deleted.
        let deleted_keys = undo.merged && record.load.rows_deleted.is_some_and(|rows| rows > 0);
        if let Some(later) = later
            && (lacks_rows
                || retyped
                || deleted_keys
                || undo.written != LoadRows::Stamped
                || is_replaced()?)
        {
            return Err(Error::refused(format!(
                "later loads may have changed the rows of load {id}"
            ))
            .with_hint(format!(
                "roll those back first, starting with load {later}; or {}",
                rebuild_hint(record)
            )));
        }
        Ok(())
    }

    /// Fails if the load cannot be undone safely. Returns how many rows that are not the load's
    /// will be removed too.
    fn check_can_undo(
        &self,
        record: &LoadRecord,
        undo_record: &UndoRecord,
        renames: &Renames,
        force: bool,
    ) -> Result<u64> {
        let id = record.id();
        let undo = &undo_record.undo;
        let rows = record.rows_in_table();
        let (own_rows, removed_rows) = self.destination.count_written(undo, rows, renames)?;
        self.check_later_loads(record, undo_record, own_rows < rows)?;
        if own_rows < rows && !force {
            let message = format!(
                "only {own_rows} of the {} of load {id} are still in {}",
                count(rows, "row"),
                undo.table
            );
            return Err(Error::refused(message)
                .with_hint("--force rolls it back anyway")
                .with_cause(Cause::NeedsForce));
        }
        if let Some(problem) = self.table_checker.undo_copy_problem(record, undo)?
            && !force
        {
            let hint =
                "`loadgate load --again` loads an earlier file; --force rolls back to what is left";
            return Err(Error::refused(problem)
                .with_hint(hint)
                .with_cause(Cause::NeedsForce));
        }
        Ok(removed_rows.saturating_sub(own_rows.min(rows)))
    }

    /// Changes the table back, as part of `commit`.
    fn undo(
        &self,
        commit: &mut Commit,
        record: &LoadRecord,
        undo_record: &UndoRecord,
        renames: &Renames,
    ) -> Result<CommitRecord> {
        if let Some(before) = undo_record.reload {
            let before = PastLoad::of(self.ledger, self.ledger.load_record(before)?)?;
            // An erasure may have taken rows from its file since.
            let (id, rows) = (before.record.id(), before.record.load.rows_loaded);
            self.ledger.set_rows_written(id, rows)?;
            let only = (undo_record.undo.written == LoadRows::Stamped).then(|| record.id());
            return self.publisher.load_again(commit, &before, only);
        }
        let table = &undo_record.undo.table;
        let is_last = self.ledger.later_in_table(record)?.is_none();
        let current = self.ledger.made_table(table)?;
        let mut former = FormerSchema {
            renames: renames.clone(),
            owned: current.is_some(),
            ..FormerSchema::default()
        };
        let mut restored = None;
        // Only the last load's schema changes are undone, since later loads may need its types.
        if is_last && let Some(mut made) = current {
            if let Some(before) = &undo_record.made {
                self.plan_former_schema(table, before, &mut made, &mut former)?;
                made.history.clone_from(&before.history);
            } else if let Some(history) = &mut made.history {
                history.versions = 0;
            }
            restored = Some((table.clone(), made));
        }
        if undo_record.undo.written != LoadRows::All {
            self.check_former_types(record.id(), table, &former)?;
        }
        commit.change(Change::Restore {
            undo: &undo_record.undo,
            former: &former,
        })?;
        Ok(CommitRecord {
            schema: restored,
            change: None,
        })
    }
}

/// Returns a warning if processes have used a load that is being taken out.
pub fn consumers_warning(ledger: &Ledger, id: LoadId) -> Result<Option<String>> {
    let consumers = list(ledger.consumers_of(id)?);
    let warning = format!("what these processes did with its rows is not undone: {consumers}");
    Ok((!consumers.is_empty()).then_some(warning))
}
