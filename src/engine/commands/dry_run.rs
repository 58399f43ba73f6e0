//! `run --dry-run`: says what a run would do, and writes nothing to the project or its database.

use std::collections::BTreeMap;

use super::run::{RunOptions, feed_error};
use crate::archive::Archive;
use crate::config::Contract;
use crate::engine::intake::archiving::archive_candidate;
use crate::engine::intake::delivery_records::{ledger_is_behind, unknown_deliveries};
use crate::engine::intake::listing::Listings;
use crate::engine::intake::pruning::prunable;
use crate::engine::intake::readiness::{new_record, ready_candidates};
use crate::engine::intake::renamed_feed::queue_of;
use crate::engine::load::context::LoadContext;
use crate::engine::load::evaluate::Evaluator;
use crate::engine::load::history::History;
use crate::engine::load::job::Job;
use crate::engine::load::objections::Purpose;
use crate::engine::load::past_load::PastLoad;
use crate::engine::load::plan::PlanResult;
use crate::engine::load::predicted_history::PredictedHistory;
use crate::engine::load::queue::{QueueAction, QueueOptions};
use crate::engine::load::references::{in_reference_order, with_changed_references};
use crate::engine::processes::readiness::failed_consumer_reason;
use crate::engine::session::ReadOnlySession;
use crate::ledger::{Arrived, DeliveryRecord, Ledger, LoadRecord, Queue, SupersedeScope};
use crate::model::{Load, LoadId, ReasonCode, Report, Result, Status};
use crate::project::Runtime;
use crate::project::storage::Storage;

struct DryRun<'a> {
    ledger: Option<&'a Ledger>,
    context: LoadContext<'a>,
    options: &'a RunOptions,
    archive: Archive,
    /// A temporary archive for the new files.
    scratch: Archive,
    /// The ledger's history, and the loads that the dry run has predicted but cannot record.
    history: PredictedHistory<'a>,
    /// The last load id in use. New loads get the ids that a run would give them, so that one
    /// load's reason can name another.
    last_id: LoadId,
    /// The archive's deliveries that the ledger would still lack.
    unknown: Vec<DeliveryRecord>,
}

pub fn dry_run(
    runtime: &Runtime,
    feeds: &[&Contract],
    options: &RunOptions,
    report: &mut Report,
) -> Result<()> {
    let session = ReadOnlySession::rehearsal(runtime)?;
    let listings = Listings::take(runtime, feeds);
    let ledger = session.ledger.as_ref();
    let archive = Storage::new(runtime).archive()?;
    let scratch = tempfile::tempdir()?;
    let unknown = unknown_deliveries(runtime, ledger, &archive)?;
    report.pruned = ledger.map_or(Ok(Vec::new()), |ledger| {
        prunable(runtime, ledger, &archive, &unknown)
    })?;
    let mut dry_run = DryRun {
        context: session.context(),
        options,
        archive,
        scratch: Archive::new(scratch.path().to_owned()),
        ledger,
        history: PredictedHistory::after(Some(session.context().history)),
        last_id: ledger.map_or(Ok(0), Ledger::last_id)?,
        unknown,
    };
    for contract in in_reference_order(feeds).concat() {
        if let Err(error) = dry_run.predict_feed(contract, &listings, report) {
            report.errors.push(feed_error(runtime, contract, error));
        }
    }
    report
        .errors
        .extend(ledger_is_behind(&dry_run.unknown, &options.feeds));
    Ok(())
}

impl DryRun<'_> {
    /// Copies the feed's new files to the temporary archive, and returns their load records.
    fn take_in(
        &mut self,
        contract: &Contract,
        queue: &Queue,
        listings: &Listings,
        report: &mut Report,
    ) -> Result<Vec<LoadRecord>> {
        let runtime = self.context.runtime;
        let listing = listings.of(contract)?;
        let seen_key = queue.feed().unwrap_or_default();
        let seen = self
            .ledger
            .map(|ledger| ledger.seen_files(seen_key))
            .transpose()?
            .unwrap_or_default();
        let listing_id = Some(fastrand::u64(..));
        let mut records = Vec::new();
        report.errors.extend(
            listing
                .unreadable_for(runtime, contract)
                .map(|error| feed_error(runtime, contract, error)),
        );
        for candidate in ready_candidates(runtime, contract, listing, &seen, report)? {
            match archive_candidate(runtime, &self.scratch, contract, listing, &candidate)? {
                None => report.wait_until_written(contract, &candidate),
                Some(arrived) if candidate.existing_load(contract, &arrived, &seen).is_some() => {}
                Some(arrived) => {
                    self.last_id += 1;
                    let mut record = new_record(
                        runtime,
                        queue.clone(),
                        contract,
                        Arrived {
                            listing_id,
                            ..arrived
                        },
                    );
                    record.load.id = Some(self.last_id);
                    let key = record.record_key();
                    if let Some(lost) = self
                        .unknown
                        .extract_if(.., |delivery| delivery.key == key)
                        .next()
                    {
                        record.recover_from(&lost);
                    }
                    records.push(record);
                }
            }
        }
        Ok(records)
    }

    /// Adds to the report the predicted outcome of the feed's open loads and new files.
    fn predict_feed(
        &mut self,
        contract: &Contract,
        listings: &Listings,
        report: &mut Report,
    ) -> Result<()> {
        let runtime = self.context.runtime;
        let first_new = self.last_id + 1;
        let queue = queue_of(runtime, contract, self.ledger, &self.archive)?;
        let mut records = self
            .ledger
            .map_or(Ok(Vec::new()), |ledger| ledger.open_loads(&queue))?;
        for record in records
            .iter_mut()
            .filter(|record| record.contract != contract.hash)
        {
            record.arrived.reparse_name(&contract.spec.files);
        }
        self.history.arrivals = self.take_in(contract, &queue, listings, report)?;
        records.extend(self.history.arrivals.iter().cloned());

        let changed_references = match self.ledger {
            Some(ledger) => {
                let open = Storage::new(runtime).opener_with_scratch(&self.scratch, &self.archive);
                with_changed_references(
                    self.predicted_context(),
                    ledger,
                    contract,
                    &records,
                    &open,
                )?
            }
            None => Vec::new(),
        };
        let options = QueueOptions {
            changed_references: &changed_references,
            contract: Some(contract),
            retry: true,
            ignore_dates: self.options.ignore_dates,
            awaits_repair: contract.spec.in_order()
                && self.unknown.iter().any(|record| record.queue == queue),
            ..QueueOptions::default()
        };
        let failed_consumer = match self.ledger {
            Some(ledger) => failed_consumer_reason(runtime, ledger, contract)?,
            None => None,
        };
        let scope = SupersedeScope::of(&contract.spec);
        let mut open_loads: BTreeMap<_, _> = records
            .iter()
            .map(|record| (record.id(), record.clone()))
            .collect();
        let mut predicted = BTreeMap::new();
        let result = options.for_each_open_load(runtime, records, |record, action| {
            let is_new = record.id() >= first_new;
            let action = match (action, &failed_consumer) {
                (QueueAction::Process(_), Some(reason)) => {
                    QueueAction::Wait(ReasonCode::WaitingForProcess, reason)
                }
                (action, _) => action,
            };
            match action {
                QueueAction::Wait(code, reason) if is_new => {
                    record.load.set_unpublished(Status::Pending, code, reason)
                }
                QueueAction::Leave | QueueAction::Wait(..) => return Ok(Vec::new()),
                QueueAction::Process(_) => {
                    record.load.reset();
                    if let Err(error) = self.predict(record, contract) {
                        record.load.set_error(&runtime.masked(error));
                    }
                }
            }
            let mut load = Load {
                feed: Some(contract.name().to_owned()),
                ..record.load.clone()
            };
            if is_new {
                load.id = None;
                load.received_at = None;
            }
            predicted.insert(record.id(), load);
            open_loads.insert(record.id(), record.clone());
            if record.load.status != Status::Published {
                return Ok(Vec::new());
            }
            let superseded = open_loads.extract_if(.., |_, other| scope.covers(record, other));
            Ok(superseded.map(|(id, _)| id).collect())
        });
        report.loads.extend(predicted.into_values());
        result
    }

    fn predicted_context(&self) -> LoadContext<'_> {
        LoadContext {
            history: &self.history,
            ..self.context
        }
    }

    /// Writes the load's predicted outcome to `record`, and adds it to the predicted history.
    fn predict(&mut self, record: &mut LoadRecord, contract: &Contract) -> Result<()> {
        let runtime = self.context.runtime;
        let open = Storage::new(runtime).opener_with_scratch(&self.scratch, &self.archive);
        let evaluator = Evaluator::new(self.predicted_context(), Purpose::Load);
        let (decision, _unpacked) = evaluator.decide(record, contract, &open)?;
        let job = Job {
            record,
            contract,
            open: &open,
            at: runtime.now(),
        };
        let mut load = record.load.clone();
        let read = || evaluator.read_for_prediction(job, decision.displaces());
        let result = evaluator.predict(job, &decision, read, &mut load);
        record.load = load;
        drop(open);
        if let Some(result) = result? {
            let published = PastLoad {
                record: record.clone(),
                contract: contract.clone(),
                erasures: self.history.erasures(&record.queue)?,
                as_read: result.as_read,
            };
            self.history.publish(published, decision.displaces());
            let PlanResult { plan, made, .. } = result.planned;
            self.history
                .tables
                .extend(made.map(|made| (plan.table, made)));
        }
        Ok(())
    }
}
