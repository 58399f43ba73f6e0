//! `test`: plays past files through today's contract, with its checks, in a scratch database.

use std::collections::HashSet;
use std::path::PathBuf;

use super::approve::{discard_open_load, try_approving};
use super::load::{FileBatch, LoadOptions, load_batches};
use super::rollback::{RollbackOptions, undo_load};
use crate::config::{CheckKind, Contract};
use crate::engine::intake::given_files::feed_batch;
use crate::engine::intake::renamed_feed::queue_of;
use crate::engine::load::queue::QueueOptions;
use crate::engine::operator_decision::OperatorDecision;
use crate::engine::session::{ReadOnlySession, Session};
use crate::engine::worker::QueueWorker;
use crate::ledger::{LoadRecord, Queue};
use crate::model::{
    ChangedVerdict, Error, Load, Objection, ParsedName, ReasonCode, Report, Result, Status,
    TableName, TestReport,
};
use crate::project::Runtime;
use crate::project::storage::Storage;

/// How many earlier files a `usual` check gets to go by.
const FILES_FOR_USUAL: usize = 56;

/// Options of [`Project::test`](crate::Project::test).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TestOptions {
    /// Files and folders to play. Default: the feed's files in the archive.
    pub paths: Vec<PathBuf>,
    /// Play only this many of the last files.
    pub last: Option<usize>,
}

pub fn test(runtime: &Runtime, feed: &str, options: &TestOptions) -> Result<TestReport> {
    test_contract(runtime, runtime.config.contract(feed)?, options)
}

/// Tests a contract that need not be saved yet, in the place of its feed's.
pub fn test_contract(
    runtime: &Runtime,
    contract: &Contract,
    options: &TestOptions,
) -> Result<TestReport> {
    let feed = contract.name();
    let scratch = tempfile::tempdir()?;
    let mut trial = runtime.for_trial(scratch.path(), options.paths.is_empty())?;
    trial
        .config
        .feeds
        .insert(feed.to_owned(), Ok(contract.clone()));
    let mut player = Player {
        session: &Session::open(&trial)?,
        contract,
        queue: Queue::of_feed(feed),
        decision: OperatorDecision::by("the test"),
        tables: HashSet::new(),
        unreported: 0,
        report: TestReport::default(),
    };
    if player.session.ledger.last_load(&player.queue)?.is_some() {
        return Err(Error::config(format!(
            "this destination has loads of {feed}, so its files would be duplicates"
        ))
        .with_hint("`test` needs a database into which the feed has not been loaded"));
    }
    if options.paths.is_empty() {
        let past = past_loads(runtime, contract)?;
        for record in player.choose(past, options.last) {
            player.play_past(record)?;
        }
    } else {
        let mut candidates =
            feed_batch(&trial, contract, &options.paths, &LoadOptions::default())?.candidates;
        candidates.sort_by_cached_key(|it| (it.unhashed().file_date.at, it.path().to_owned()));
        for candidate in player.choose(candidates, options.last) {
            player.play_given(FileBatch {
                queue: player.queue.clone(),
                contract: contract.clone(),
                candidates: vec![candidate],
            })?;
        }
    }
    if player.report.loads.is_empty() {
        return Err(Error::config(format!("{feed} has no file to play"))
            .with_hint(format!("name some, as in `loadgate test {feed} samples/`")));
    }
    Ok(player.report)
}

/// Returns the feed's loads in the project's ledger that got a verdict, in that order.
fn past_loads(runtime: &Runtime, contract: &Contract) -> Result<Vec<LoadRecord>> {
    let Some(ledger) = &ReadOnlySession::home(runtime)?.ledger else {
        return Ok(Vec::new());
    };
    let queue = queue_of(
        runtime,
        contract,
        Some(ledger),
        &Storage::new(runtime).archive()?,
    )?;
    ledger.judged_loads(&queue)
}

/// Returns the verdict that a load got, whatever a person or a later file then did with it.
fn first_verdict(load: &Load) -> Status {
    match load.status {
        _ if !load.objections.is_empty() || load.reason_code == Some(ReasonCode::Approved) => {
            Status::Held
        }
        Status::Published | Status::RolledBack => Status::Published,
        status if status.needs_attention() => status,
        _ => Status::Refused,
    }
}

/// Returns whether a file that was given is stopped, or one that was published then is now stopped
/// for a cause that nobody approved.
pub fn is_newly_stopped(load: &Load, past: Option<&Load>) -> bool {
    let Some(past) = past else {
        return load.status.is_open();
    };
    let was_approved = |new: &Objection| past.objections.iter().any(|it| it.kind() == new.kind());
    let was_published =
        past.status == Status::Published || first_verdict(past) == Status::Published;
    was_published
        && match load.status {
            Status::Published => false,
            // It was approved late, and a newer file that was held then now passes before it.
            Status::Skipped if load.reason_code == Some(ReasonCode::Superseded) => {
                first_verdict(past) != Status::Held
            }
            Status::Held => !load.objections.iter().all(was_approved),
            _ => true,
        }
}

/// Loads files one at a time, in the scratch database.
struct Player<'a> {
    session: &'a Session<'a>,
    contract: &'a Contract,
    queue: Queue,
    decision: OperatorDecision,
    /// The tables that it has loaded.
    tables: HashSet<TableName>,
    /// How many more files are played only for later ones to be compared with.
    unreported: usize,
    report: TestReport,
}

impl Player<'_> {
    /// Returns the last files, after those that their checks need.
    fn choose<T>(&mut self, mut files: Vec<T>, last: Option<usize>) -> Vec<T> {
        let has_usual = self
            .contract
            .spec
            .checks
            .iter()
            .any(|it| it.kind == CheckKind::Usual);
        let earlier = files.len().saturating_sub(last.unwrap_or(files.len()));
        self.unreported = earlier.min(if has_usual { FILES_FOR_USUAL } else { 1 });
        files.split_off(earlier - self.unreported)
    }

    /// Returns a file's table. Fails if that was there before the test, whose loads would change it.
    fn claim_table(&mut self, facts: &ParsedName) -> Result<TableName> {
        let table = self
            .contract
            .table_for(facts)
            .unwrap_or_else(|_| self.contract.table_template());
        let destination = &self.session.destination;
        if self.tables.insert(table.clone())
            && destination
                .describe(&destination.locate(&table)?)?
                .is_some()
        {
            return Err(Error::config(format!(
                "this destination has the table {table}, which the test would change"
            ))
            .with_hint("drop it there, or name another database"));
        }
        Ok(table)
    }

    fn play_given(&mut self, batch: FileBatch) -> Result<()> {
        let path = batch.candidates[0].path().to_owned();
        self.claim_table(&batch.candidates[0].unhashed().facts)?;
        let mut report = load_batches(self.session, &[batch], &LoadOptions::default());
        report.errors.pop().map_or(Ok(()), Err)?;
        for mut load in report.loads {
            self.end_as_before(&load, None)?;
            let name = path.rsplit('/').next().unwrap_or(&path);
            if !self
                .contract
                .spec
                .files
                .pattern
                .iter()
                .any(|it| it.matches(&path) || it.matches(name))
            {
                load.warnings
                    .push("the feed's pattern does not match this name".to_owned());
            }
            self.add(load, None);
        }
        Ok(())
    }

    fn play_past(&mut self, past: LoadRecord) -> Result<()> {
        let Session {
            ledger, archive, ..
        } = self.session;
        if let Some(file) = archive.first_missing(&past.arrived.files)? {
            if self.is_reported() {
                let cause = format!(
                    "{} (load {}) is no longer in the archive",
                    file.path,
                    past.id()
                );
                self.report.left_out.push(cause);
            }
            return Ok(());
        }
        let files = &self.contract.spec.files;
        let mut arrived = past.arrived.clone();
        arrived.reparse_name(files);
        let table = self.claim_table(&arrived.facts)?;
        let mut record = LoadRecord::new(
            self.queue.clone(),
            arrived,
            &self.contract.hash,
            table.to_string(),
            past.received_at(),
        );
        // `load --feed` takes a file whatever its name, so only a file that a run took must match.
        if past.arrived.listing_id.is_some() && files.parse_name(&past.load.file).is_none() {
            let reason = "the feed no longer takes a file of this name";
            record
                .load
                .set_unpublished(Status::Skipped, ReasonCode::Excluded, reason);
            self.add(record.load, Some(&past.load));
            return Ok(());
        }
        ledger.transaction(|| {
            ledger
                .save_contract(self.contract)
                .and_then(|()| ledger.insert_load(&mut record))
        })?;
        let options = QueueOptions {
            contract: Some(self.contract),
            ..QueueOptions::default()
        };
        let mut report = Report::default();
        QueueWorker::new(self.session).work(
            &self.queue,
            &*ledger.lock_queue(&self.queue)?,
            options,
            &mut report,
        )?;
        for load in report.loads {
            self.end_as_before(&load, Some(past.load.status))?;
            self.add(load, Some(&past.load));
        }
        Ok(())
    }

    /// Ends a load as it ended then, so that the next file is compared with the same one as then.
    fn end_as_before(&self, load: &Load, then: Option<Status>) -> Result<()> {
        let (session, id) = (self.session, load.id.unwrap_or(0));
        let mut status = load.status;
        let lock = session.ledger.lock_queue(&self.queue)?;
        if then == Some(Status::Published) && load.can_be_approved() {
            status = try_approving(session, id, &self.decision, &*lock)?.status;
        }
        if status.is_open() {
            discard_open_load(session, id, &self.decision, &*lock)?;
        }
        drop(lock);
        if status == Status::Published && then == Some(Status::RolledBack) {
            // If the contract allows no rollback, the load stays, as it would in the real table.
            let _ = undo_load(
                session.runtime,
                self.contract.name(),
                &RollbackOptions::default(),
                &self.decision,
            );
        }
        Ok(())
    }

    /// Counts a file, and returns whether it belongs in the report.
    fn is_reported(&mut self) -> bool {
        let is_reported = self.unreported == 0;
        self.unreported = self.unreported.saturating_sub(1);
        is_reported
    }

    fn add(&mut self, mut load: Load, past: Option<&Load>) {
        if !self.is_reported() {
            return;
        }
        let (was, now) = (past.map(first_verdict), load.status);
        let is_newly_stopped = is_newly_stopped(&load, past);
        if is_newly_stopped || was.is_some_and(|was| was != now) {
            self.report.differences.push(ChangedVerdict {
                index: self.report.loads.len(),
                file: load.file.clone(),
                was,
                now,
                is_newly_stopped,
            });
        }
        // Its reason has that file's number in the scratch database.
        if load.reason_code == Some(ReasonCode::Superseded) {
            load.reason = Some("superseded by a later file".to_owned());
        }
        load.id = past.and_then(|it| it.id);
        (load.staged_table, load.published_at, load.replaced_by) = (None, None, None);
        self.report.loads.push(load);
    }
}
