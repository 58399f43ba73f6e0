//! Runs the checks of `verify`, and keeps the ledger's list of differences up to date.

use std::collections::HashSet;

use super::copies::CopyChecker;
use super::findings::{Findings, Verification};
use super::options::VerifyOptions;
use super::tables::TableChecker;
use crate::config::Contract;
use crate::destination::Destination;
use crate::engine::intake::delivery_records::{DeliveryRecords, unknown_deliveries};
use crate::engine::intake::readiness::new_record;
use crate::engine::intake::renamed_feed::{FeedRenamer, successor_of};
use crate::engine::operator_decision::{OperatorDecision, queue_named};
use crate::engine::session::{ReadOnlySession, Session};
use crate::ledger::{DeliveryRecord, Ledger, Queue, StoredDifference, TraceEvent};
use crate::model::wording::count;
use crate::model::{Difference, DifferenceKind, Error, LoadId, Result};
use crate::project::Runtime;
use crate::project::storage::Storage;

pub fn verify(runtime: &Runtime, options: &VerifyOptions) -> Result<Verification> {
    // If nothing has ever been delivered, do not create a ledger.
    if ReadOnlySession::open(runtime)?.ledger.is_none()
        && unknown_deliveries(runtime, None, &Storage::new(runtime).archive()?)?.is_empty()
    {
        if let Some(name) = &options.name {
            runtime.config.contract(name)?;
        }
        return Ok(Verification::default());
    }
    let session = Session::open(runtime)?;
    FeedRenamer::new(&session).follow_renames()?;
    let queue = match &options.name {
        Some(name) => Some(queue_named(&session, name)?),
        None => None,
    };
    let delivery_records = DeliveryRecords::new(&session);
    delivery_records.write_delivery_records()?;
    delivery_records.read_records_after("")?;

    let verifier = Verifier::new(&session);
    let mut findings = Findings::default();
    for delivery in session.ledger.unknown_deliveries()? {
        if queue.as_ref().is_none_or(|queue| *queue == delivery.queue) {
            verifier.handle_unknown_delivery(&delivery, options, &mut findings.result)?;
        }
    }
    delivery_records.write_delivery_records()?;
    verifier.check(queue.as_ref(), options, findings)
}

/// Returns the queue and contract with which a lost delivery is recorded again: those of its feed,
/// or of the one feed that now loads such files into its table.
fn contract_for_delivery(
    runtime: &Runtime,
    delivery: &DeliveryRecord,
) -> Result<(Queue, Contract)> {
    let Some(feed) = delivery.queue.feed() else {
        let text = delivery.contract.clone().unwrap_or_default();
        return Ok((
            delivery.queue.clone(),
            Contract::stored(&delivery.table, text)?,
        ));
    };
    let contract = match successor_of(runtime, &delivery.queue, delivery.file(), &delivery.table) {
        Some(successor) => successor,
        None => runtime.config.contract(feed)?,
    };
    Ok((Queue::of_feed(contract.name()), contract.clone()))
}

/// Finds differences, and stores them in the ledger.
#[derive(Clone, Copy)]
pub struct Verifier<'a> {
    runtime: &'a Runtime,
    ledger: &'a Ledger,
    destination: &'a dyn Destination,
    copy_checker: CopyChecker<'a>,
    delivery_records: DeliveryRecords<'a>,
    table_checker: TableChecker<'a>,
}

impl<'a> Verifier<'a> {
    pub fn new(session: &'a Session) -> Self {
        Self {
            runtime: session.runtime,
            ledger: &session.ledger,
            destination: &*session.destination,
            copy_checker: CopyChecker::new(session),
            delivery_records: DeliveryRecords::new(session),
            table_checker: TableChecker::new(session),
        }
    }

    /// Compares a queue's archived files and tables with the ledger, and stores the differences.
    pub fn check_consistency(&self, queue: &Queue) -> Result<()> {
        self.check(Some(queue), &VerifyOptions::default(), Findings::default())?;
        Ok(())
    }

    /// Checks every table if the database is gone while its ledger is still there, and returns an
    /// error for each. Otherwise the files that it had would be taken for loaded, and nothing said.
    pub fn tables_lost_with_database(&self) -> Result<Vec<Error>> {
        if !self.destination.is_missing() || self.ledger.loaded_tables()?.is_empty() {
            return Ok(Vec::new());
        }
        let found = self.check(None, &VerifyOptions::default(), Findings::default())?;
        let as_error = |it: Difference| {
            Error::held(it.message)
                .at("the database's file was deleted or moved")
                .with_hint(
                    "put it back, or `loadgate replay` rebuilds a feed's table from the archive",
                )
        };
        Ok(found.differences.into_iter().map(as_error).collect())
    }

    /// Checks a queue again if it has open differences, since a change to its tables may have
    /// removed them.
    pub fn recheck_open_differences(&self, queue: &Queue) -> Result<()> {
        let differences = self.ledger.differences()?;
        if differences
            .iter()
            .any(|stored| stored.queue == *queue && !stored.accepted)
        {
            self.check_consistency(queue)?;
        }
        Ok(())
    }

    /// Repairs, accepts or reports a delivery that is in the archive but not in the ledger.
    fn handle_unknown_delivery(
        &self,
        delivery: &DeliveryRecord,
        options: &VerifyOptions,
        result: &mut Verification,
    ) -> Result<()> {
        let mut difference = Difference::of_unknown_delivery(delivery);
        if options.repair {
            match contract_for_delivery(self.runtime, delivery) {
                Ok((queue, contract)) => {
                    difference.load_id = self.record_again(delivery, queue, &contract)?;
                    result.repaired.push(difference);
                    return Ok(());
                }
                Err(error) => result.notes.push(format!(
                    "{} cannot be recorded again: {}",
                    delivery.file(),
                    error.message()
                )),
            }
        }
        let Some(decision) = &options.accept else {
            result.differences.push(difference);
            return Ok(());
        };
        self.ledger.transaction(|| {
            self.ledger.resolve_unknown_delivery(&delivery.key, None)?;
            self.trace_acceptance(&difference, decision)
        })?;
        result.accepted.push(difference);
        Ok(())
    }

    /// Records a lost delivery as a new load, and returns the load's id.
    fn record_again(
        &self,
        delivery: &DeliveryRecord,
        queue: Queue,
        contract: &Contract,
    ) -> Result<Option<LoadId>> {
        let mut record = new_record(self.runtime, queue, contract, delivery.arrived.clone());
        self.ledger.transaction(|| {
            self.ledger.save_contract(contract)?;
            if let Some(feed) = record.queue.feed() {
                self.ledger.register_feed(feed, contract.is_enabled())?;
            }
            self.delivery_records.record_again(&mut record, delivery)
        })?;
        Ok(record.load.id)
    }

    /// Checks the archive and the tables, of one queue or of all, and stores the differences.
    fn check(
        &self,
        queue: Option<&Queue>,
        options: &VerifyOptions,
        mut findings: Findings,
    ) -> Result<Verification> {
        let is_in_scope = |other: &Queue| queue.is_none_or(|queue| queue == other);
        let mut known = self.ledger.differences()?;
        known.retain(|stored| is_in_scope(&stored.queue));
        let known_of_kind = |kind| {
            known
                .iter()
                .filter(move |stored| stored.difference.kind == kind)
        };
        // A copy that was found damaged is read in full again, even without `--deep`.
        let damaged: HashSet<_> = known_of_kind(DifferenceKind::DamagedCopy)
            .map(|stored| stored.difference.identity.as_str())
            .collect();
        self.copy_checker
            .check_copies(queue, options, &damaged, &mut findings)?;
        self.table_checker.check_tables(queue, &mut findings)?;
        findings.differences.retain(|(queue, _)| is_in_scope(queue));
        // An unfinished replay stays a difference, since only the replay knows when it has ended.
        for stored in known_of_kind(DifferenceKind::UnfinishedReplay) {
            findings.add(&stored.queue, stored.difference.clone());
        }
        self.ledger
            .transaction(|| self.store_differences(&known, options.accept.as_ref(), findings))
    }

    /// Replaces the `known` differences in the ledger with those that were found now. A difference
    /// that was accepted stays accepted, and `decision` accepts the others.
    fn store_differences(
        &self,
        known: &[StoredDifference],
        decision: Option<&OperatorDecision>,
        findings: Findings,
    ) -> Result<Verification> {
        let mut not_found_again = HashSet::new();
        let mut accepted = HashSet::new();
        for stored in known {
            let key = (&stored.queue, &stored.difference.identity);
            not_found_again.insert(key);
            if stored.accepted {
                accepted.insert(key);
            }
        }
        let mut result = findings.result;
        let mut new_count = 0;
        for (queue, difference) in &findings.differences {
            let key = (queue, &difference.identity);
            if !not_found_again.remove(&key) {
                new_count += 1;
            }
            let mut is_accepted = accepted.contains(&key);
            if !is_accepted && let Some(decision) = decision {
                self.trace_acceptance(difference, decision)?;
                is_accepted = true;
            }
            self.ledger
                .save_difference(queue, difference, is_accepted)?;
            if is_accepted {
                result.accepted.push(difference.clone());
            } else {
                result.differences.push(difference.clone());
            }
        }
        for (queue, identity) in not_found_again {
            self.ledger.delete_difference(queue, identity)?;
        }
        if new_count > 0
            && let Some(first) = result.differences.first()
        {
            let found = count(new_count, "new difference");
            let message = format!("found {found}, such as: {}", first.message);
            let event = TraceEvent::new("warning", "verify", message, self.runtime.now());
            self.ledger.trace(event)?;
        }
        Ok(result)
    }

    fn trace_acceptance(&self, difference: &Difference, decision: &OperatorDecision) -> Result<()> {
        let message = format!("{}; {}", difference.message, decision.describe("accepted"));
        self.ledger.trace(TraceEvent {
            feed: difference.feed.clone(),
            load_id: difference.load_id,
            ..TraceEvent::new("info", "verify", message, self.runtime.now())
        })
    }
}
