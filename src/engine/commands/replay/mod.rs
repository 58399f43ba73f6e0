//! `replay`: rebuilds a feed's tables from the archive under today's contract, atomically.

pub mod apply;
mod rehearsal;
pub mod with_consumers;
mod without;

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::config::Contract;
use crate::destination::{Change, Plan};
use crate::engine::commands::with_queue_lock;
use crate::engine::commit::{Committer, TableLock};
use crate::engine::intake::renamed_feed::{FeedRenamer, queue_of};
use crate::engine::load::versions::timeline;
use crate::engine::operator_decision::OperatorDecision;
use crate::engine::processes::{local_processes_after, run_processes};
use crate::engine::session::{ReadOnlySession, Session};
use crate::ledger::{
    AsRead, CommitRecord, Ledger, LedgerChange, LoadRecord, Lock, Queue, Replayed,
};
use crate::model::decision::Mode;
use crate::model::wording::{count, list};
use crate::model::{Error, Load, LoadId, Report, Result, TableName};
use crate::project::Runtime;

/// Options of [`Project::replay`](crate::Project::replay).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ReplayOptions {
    /// Rebuild only this table, of a feed that loads several.
    pub table: Option<String>,
    /// Also run the processes that follow the feed. Its consumers run after each file.
    pub processes: bool,
    /// Leave these published loads out, and record them as rolled back by this decision.
    pub without: Option<(Vec<LoadId>, OperatorDecision)>,
}

/// A load that is to be applied again.
struct ReplayStep {
    record: LoadRecord,
    /// The load's original `loaded_at`.
    at: jiff::Timestamp,
    as_read: Option<AsRead>,
    table: TableName,
    /// The load's id in the ledger that it was published in. A rehearsal gives it another.
    original_id: LoadId,
}

struct Replay<'a> {
    session: &'a Session<'a>,
    contract: &'a Contract,
    queue: Queue,
    steps: Vec<ReplayStep>,
    /// Each replaced load, with the load that replaced it.
    displacements: Vec<(LoadId, LoadId)>,
    /// Whether some of the loads were published under another contract.
    contract_changed: bool,
    /// The changes to the ledger that are written when the replay commits.
    ledger_changes: Replayed,
    /// Where the destination does not share the ledger's transaction: the working table that the
    /// loads go to, and that then takes the place of the feed's table.
    draft: Option<TableName>,
    /// The tables that earlier files of this replay have been committed to.
    started_tables: HashSet<TableName>,
}

/// Rebuilds the feed's tables, or the one that `options` names. With `processes`, it also runs the
/// feed's consumers after each file, and at the end the other processes that follow the feed.
pub fn replay(runtime: &Runtime, feed: &str, options: &ReplayOptions) -> Result<Report> {
    let contract = runtime.config.contract(feed)?;
    let runs_consumers = options.processes && contract.spec.is_consumed();
    let mut report = rebuild(runtime, contract, options, runs_consumers)?;
    if options.processes && report.exit_code() == 0 {
        let mut followers = local_processes_after(runtime, feed);
        followers.retain(|name| report.processes.iter().all(|run| run.name != *name));
        let runs = run_processes(runtime, &followers);
        report.absorb(runs.unwrap_or_else(|error| runtime.masked(error).into()));
    }
    Ok(report)
}

fn rebuild(
    runtime: &Runtime,
    contract: &Contract,
    options: &ReplayOptions,
    file_by_file: bool,
) -> Result<Report> {
    if options.without.is_some() && (file_by_file || runtime.is_rehearsal()) {
        return Err(Error::config(
            "--without records a rollback, so it is neither rehearsed nor run file by file",
        )
        .with_hint("leave out --destination and --processes"));
    }
    let only = options.table.as_deref();
    let feed = contract.name();
    let queue = Queue::of_feed(contract.name());
    let into = only
        .map(|table| format!(" into {table}"))
        .unwrap_or_default();
    let no_load_error = || Error::config(format!("{feed} has no published load to replay{into}"));
    let only = only.map(TableName::parse);
    let home_ledger = ReadOnlySession::home(runtime)?
        .ledger
        .ok_or_else(no_load_error)?;
    let session = Session::open(runtime)?;
    FeedRenamer::new(&session).follow_rename(contract)?;
    with_queue_lock(&session, &queue, |queue_lock, _| {
        let home_queue = queue_of(runtime, contract, Some(&home_ledger), &session.archive)?;
        let mut published = home_ledger.published_loads(&home_queue)?;
        let displacements = home_ledger.replacements(&home_queue)?;
        for record in &mut published {
            record.queue = queue.clone();
            record.load.feed = Some(feed.to_owned());
        }
        let mut replay = Replay {
            session: &session,
            contract,
            queue: queue.clone(),
            steps: Vec::new(),
            displacements,
            contract_changed: published
                .iter()
                .any(|record| record.contract != contract.hash),
            ledger_changes: Replayed {
                at: runtime.now(),
                ..Replayed::default()
            },
            draft: None,
            started_tables: HashSet::new(),
        };
        let kept = replay.withdraw(&published, options)?;
        replay.choose_steps(&home_ledger, &kept, file_by_file)?;
        drop(home_ledger);
        if let Some(only) = &only {
            replay.steps.retain(|step| names_table(only, &step.table));
        }
        replay.check_withdrawn_tables()?;
        if replay.steps.is_empty() {
            return Err(no_load_error());
        }
        if file_by_file {
            return replay.run_file_by_file(queue_lock, &published);
        }
        let withdrawn = replay.withdrawn_loads()?;
        replay
            .run(queue_lock, &published)
            .map(|loads| Report::from([loads, withdrawn].concat()))
            .map_err(|error| match Committer::new(&session).in_doubt(&queue) {
                Ok(intents) if intents.is_empty() => {
                    error.at("the replay stopped, and changed nothing")
                }
                _ => error.at("the replay stopped"),
            })
    })
}

/// Returns whether `name`, which may lack a schema, refers to `table`.
fn names_table(name: &TableName, table: &TableName) -> bool {
    name.name.eq_ignore_ascii_case(&table.name)
        && (name.schema.is_none() || name.identity() == table.identity())
}

impl Replay<'_> {
    /// Applies the steps under their tables' locks, and commits them together.
    fn run(&mut self, queue_lock: &dyn Lock, published: &[LoadRecord]) -> Result<Vec<Load>> {
        let session = self.session;
        let tables: BTreeMap<_, _> = self
            .steps
            .iter()
            .map(|step| (step.table.identity(), &step.table))
            .collect();
        let capabilities = session.destination.capabilities();
        if tables.len() > 1 && !capabilities.shares_transaction() {
            let message = format!(
                "the feed has {}, and {} can change only one at a time",
                count(tables.len() as u64, "table"),
                capabilities.name
            );
            return Err(Error::config(message)
                .with_hint(format!("name each with --table: {}", list(tables.values()))));
        }
        let lock_table =
            |table: &&TableName| Committer::new(session).lock_table(&self.queue, queue_lock, table);
        let table_locks = tables
            .values()
            .map(lock_table)
            .collect::<Result<Vec<_>>>()?;
        Committer::new(session).together_if_possible(|| {
            session.ledger.save_contract(self.contract)?;
            let own: Vec<_> = if session.runtime.is_rehearsal() {
                let own = session.ledger.published_loads(&self.queue)?;
                session
                    .ledger
                    .transaction(|| self.assign_ids(&own, published))?;
                own.iter().map(LoadRecord::id).collect()
            } else {
                published.iter().map(LoadRecord::id).collect()
            };
            for step in &mut self.steps {
                step.record.contract.clone_from(&self.contract.hash);
            }
            let loads = self.apply(&table_locks[0], &own)?;
            table_locks.iter().try_for_each(TableLock::confirm)?;
            self.finish(&table_locks[0])?;
            Ok(loads)
        })
    }

    /// Records the replay, and puts its draft, if it has one, in the table's place.
    fn finish(&mut self, lock: &TableLock) -> Result<()> {
        let session = self.session;
        let change = Some(LedgerChange::Replayed(std::mem::take(
            &mut self.ledger_changes,
        )));
        Committer::new(session).commit(lock, |commit| {
            let Some(draft) = &self.draft else {
                return Ok(CommitRecord {
                    schema: None,
                    change,
                });
            };
            let table = self.steps[0].table.clone();
            let made = session.ledger.made_table(draft)?;
            let plan = Plan {
                table: table.clone(),
                owned: made.is_some(),
                partition_by: self.contract.spec.table.partition_by.to_vec(),
                renames: made
                    .as_ref()
                    .map(|made| made.renames.clone())
                    .unwrap_or_default(),
                ..Plan::default()
            };
            let key = made.as_ref().map_or(&[][..], |made| &made.key);
            commit.change(Change::SwapDraft {
                draft,
                plan: &plan,
                key,
            })?;
            Ok(CommitRecord {
                schema: made.map(|made| (table, made)),
                change,
            })
        })?;
        Ok(())
    }

    fn mode(&self) -> Mode {
        self.contract.spec.table.mode
    }

    /// Fills `steps` with the loads that affect the tables' final contents.
    fn choose_steps(
        &mut self,
        home_ledger: &Ledger,
        published: &[LoadRecord],
        every_file: bool,
    ) -> Result<()> {
        let Session {
            runtime,
            destination,
            archive,
            ..
        } = self.session;
        let displaced: HashSet<_> = self
            .displacements
            .iter()
            .map(|(replaced, _)| *replaced)
            .collect();
        let mut later_tables = HashSet::new();
        for record in published.iter().rev() {
            let mut record = record.clone();
            if record.arrived.reparse_name(&self.contract.spec.files) {
                record.load.file_date = record.arrived.file_date.to_string();
            }
            let named = self
                .contract
                .table_for(&record.arrived.facts)
                .map_err(|error| error_in_file(&record, error))?;
            let is_last = later_tables.insert(named.identity());
            let is_archived = || {
                archive
                    .first_missing(&record.arrived.files)
                    .map(|it| it.is_none())
            };
            let is_needed = match self.mode() {
                // A rehearsal reads the earlier files too, while the archive has them.
                Mode::Replace => {
                    is_last || every_file || (runtime.is_rehearsal() && is_archived()?)
                }
                Mode::Append => !displaced.contains(&record.id()),
                Mode::Upsert | Mode::ReplaceBy | Mode::History => true,
            };
            if is_needed {
                let as_read = home_ledger.as_read(record.id())?;
                let at = as_read.as_ref().map_or(record.received_at(), |it| it.at);
                record.load = Load {
                    table: named.to_string(),
                    ..home_ledger.load_details(record.clone())?
                };
                self.steps.push(ReplayStep {
                    original_id: record.id(),
                    table: destination.locate(&named)?,
                    record,
                    at,
                    as_read,
                });
            }
        }
        self.steps.reverse();
        if self.mode() == Mode::History {
            let records = self.steps.iter().map(|step| step.record.clone()).collect();
            let spec = &self.contract.spec;
            let ordered = timeline(records, spec.validity_type(), spec.appends_resends());
            let places: HashMap<_, _> = ordered.iter().map(LoadRecord::id).zip(0..).collect();
            self.steps.retain(|it| places.contains_key(&it.original_id));
            self.steps.sort_by_key(|it| places[&it.original_id]);
        }
        Ok(())
    }
}

/// Puts the name of the load's file in front of an error.
fn error_in_file(record: &LoadRecord, error: Error) -> Error {
    error.at(&record.load.file)
}
