//! Works through a queue's open loads, in order.

mod group;
mod loader;

use self::group::GroupPublisher;
use self::loader::Loader;
use crate::archive::Archive;
use crate::config::Contract;
use crate::destination::Destination;
use crate::engine::commit::Committer;
use crate::engine::erasure::Eraser;
use crate::engine::load::context::LoadContext;
use crate::engine::load::queue::{QueueAction, QueueOptions};
use crate::engine::load::references::with_changed_references;
use crate::engine::load::unpack::unpack_published;
use crate::engine::processes::ProcessRunner;
use crate::engine::session::Session;
use crate::engine::verify::Verifier;
use crate::ledger::{Ledger, LoadRecord, Lock, Queue};
use crate::model::{Load, ReasonCode, Report, Result, Status, Waiting};
use crate::project::Runtime;
use crate::project::storage::Storage;

/// How many loads of ledger format 1 are hashed each time a queue is processed.
const HASHED_PER_RUN: u64 = 50;

/// Works through one queue, for the holder of its lock.
#[derive(Clone, Copy)]
pub struct QueueWorker<'a> {
    session: &'a Session<'a>,
    runtime: &'a Runtime,
    destination: &'a dyn Destination,
    ledger: &'a Ledger,
    archive: &'a Archive,
    context: LoadContext<'a>,
    committer: Committer<'a>,
    eraser: Eraser<'a>,
    loader: Loader<'a>,
    process_runner: ProcessRunner<'a>,
    verifier: Verifier<'a>,
}

impl<'a> QueueWorker<'a> {
    pub fn new(session: &'a Session) -> Self {
        Self {
            session,
            runtime: session.runtime,
            destination: &*session.destination,
            ledger: &session.ledger,
            archive: &session.archive,
            context: session.context(),
            committer: Committer::new(session),
            eraser: Eraser::new(session),
            loader: Loader::new(session),
            process_runner: ProcessRunner::new(session),
            verifier: Verifier::new(session),
        }
    }

    /// Processes the queue's open loads. The caller must hold `queue_lock`.
    pub fn work(
        &self,
        queue: &Queue,
        queue_lock: &dyn Lock,
        options: QueueOptions,
        report: &mut Report,
    ) -> Result<()> {
        let recovered = self.committer.recover(queue);
        if recovered.is_err() {
            // The senders of pending loads must not wait for an outcome that cannot come.
            let database = self.destination.capabilities().name;
            let reason = format!("waiting until {database} can be asked about an earlier load");
            let code = ReasonCode::WaitingForDestination;
            for mut record in self.ledger.open_loads(queue)? {
                if record.load.status == Status::Pending {
                    self.record_waiting(&mut record, code, reason.clone(), options, report)?;
                }
            }
        }
        for load in recovered?
            .iter()
            .filter(|load| load.status == Status::Published)
        {
            options.report_load(load, report);
            if options.run_processes {
                self.process_runner.run_between_loads(report)?;
            }
        }
        // A table that cannot be dropped stays listed, and the end of the run says why.
        let drop_working_tables = || drop(self.committer.drop_working_tables(queue, queue_lock));
        drop_working_tables();
        self.eraser.finish_interrupted(queue, queue_lock)?;
        let mut records = self.ledger.open_loads(queue)?;
        let mut changed_references = Vec::new();
        if let Some(contract) = options.contract {
            for record in &mut records {
                self.reparse_name(record, contract)?;
            }
            let open = Storage::new(self.runtime).opener(self.archive);
            match with_changed_references(self.context, self.ledger, contract, &records, &open) {
                Ok(changed) => changed_references = changed,
                Err(error) => report.errors.push(error),
            }
        }
        let mut options = QueueOptions {
            changed_references: &changed_references,
            ..options
        };
        if !records.is_empty() {
            self.hash_earlier_loads(queue)?;
            options.awaits_repair = options
                .contract
                .is_some_and(|contract| contract.spec.in_order())
                && self
                    .ledger
                    .unknown_deliveries()?
                    .iter()
                    .any(|record| record.queue == *queue);
        }
        let mut must_stop = false;
        let mut has_published = false;
        let mut consumer_wait = None;
        let groups = GroupPublisher::new(self.session);
        options.for_each_open_load(self.runtime, records, |record, action| {
            match action {
                _ if must_stop => {}
                // An approval that was killed leaves the rows that it had staged.
                QueueAction::Leave if record.load.status == Status::Held => {
                    self.destination.unstage_secondary(record.id())?
                }
                QueueAction::Leave => {}
                QueueAction::Wait(..) if options.is_followed => {}
                QueueAction::Wait(code, reason) => {
                    self.record_waiting(record, code, reason.to_owned(), options, report)?
                }
                QueueAction::Process(later) => {
                    let contract = match options.contract {
                        Some(contract) => contract,
                        None => &self.ledger.contract_of(record)?,
                    };
                    // Once one load waits, so do all later ones. They would otherwise overtake it
                    // if the consumer finished meanwhile.
                    if consumer_wait.is_none() {
                        consumer_wait =
                            self.process_runner.reason_to_wait_for_consumer(contract)?;
                    }
                    if let Some(reason) = consumer_wait.clone() {
                        let code = ReasonCode::WaitingForProcess;
                        self.record_waiting(record, code, reason, options, report)?;
                        return Ok(Vec::new());
                    }
                    if let Some(observer) = options.observer
                        && !observer.allows_next_load()?
                    {
                        must_stop = true;
                        return Ok(Vec::new());
                    }
                    let group = match options.contract {
                        Some(_) => groups.publish(contract, (record, later), queue_lock)?,
                        None => Vec::new(),
                    };
                    let ended = if let Some(first) = group.first() {
                        record.load = first.clone();
                        group
                            .iter()
                            .for_each(|load| options.report_load(load, report));
                        group.iter().filter_map(|load| load.id).collect()
                    } else {
                        let superseded = self.loader.process(record, contract, queue_lock);
                        options.report_load(&record.load, report);
                        superseded?
                    };
                    has_published |= record.load.status == Status::Published;
                    // With a shared transaction, a load drops its own working tables.
                    if !self.destination.capabilities().shares_transaction() {
                        drop_working_tables();
                    }
                    must_stop = !self.committer.in_doubt(queue)?.is_empty();
                    if options.run_processes && !must_stop {
                        self.process_runner.run_between_loads(report)?;
                    }
                    return Ok(ended);
                }
            }
            Ok(Vec::new())
        })?;
        self.eraser.erase_from_new_files(queue, queue_lock)?;
        if has_published {
            self.verifier.recheck_open_differences(queue)
        } else {
            Ok(())
        }
    }

    /// Hashes the content of some loads from ledger format 1, which stored no such hash.
    fn hash_earlier_loads(&self, queue: &Queue) -> Result<()> {
        let open = Storage::new(self.runtime).opener(self.archive);
        for mut record in self
            .ledger
            .loads_without_content_hash(queue, HASHED_PER_RUN)?
        {
            let contract = self.ledger.contract_of(&record)?;
            unpack_published(
                &mut record.arrived.files,
                &contract,
                &self.runtime.read_context,
                &open,
            )?;
            self.ledger.save_content_hash(&record)?;
        }
        Ok(())
    }

    /// Parses an open load's name again, since a corrected pattern may give another date or other
    /// parts.
    fn reparse_name(&self, record: &mut LoadRecord, contract: &Contract) -> Result<()> {
        let files = &contract.spec.files;
        if record.contract != contract.hash && record.arrived.reparse_name(files) {
            record.load.file_date = record.arrived.file_date.to_string();
            self.ledger.save_name_facts(record)?;
        }
        Ok(())
    }

    /// Records what a pending load waits for. It is reported as a load only when the reason is new.
    fn record_waiting(
        &self,
        record: &mut LoadRecord,
        reason_code: ReasonCode,
        reason: String,
        options: QueueOptions,
        report: &mut Report,
    ) -> Result<()> {
        if record.load.status != Status::Pending || record.load.reason.as_ref() == Some(&reason) {
            report.waiting.push(Waiting {
                feed: record.load.feed.clone().unwrap_or_default(),
                file: record.load.file.clone(),
                reason,
                reason_code,
            });
            return Ok(());
        }
        record
            .load
            .set_unpublished(Status::Pending, reason_code, reason);
        self.ledger
            .transaction(|| self.ledger.set_status(record, self.runtime.now()))?;
        options.report_load(&record.load, report);
        Ok(())
    }
}

impl QueueOptions<'_> {
    /// Gives the load to the observer if there is one, and otherwise adds it to the report.
    fn report_load(&self, load: &Load, report: &mut Report) {
        match self.observer {
            Some(observer) => observer.load_updated(load),
            None => report.loads.push(load.clone()),
        }
    }
}
