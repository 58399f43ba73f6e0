//! Archives the files that have arrived, and then records them in the ledger. After that, a load
//! does not need its source.

pub mod after_load;
pub mod archiving;
pub mod candidates;
pub mod copy_repair;
pub mod delivery_records;
pub mod file_opener;
mod finished_mail;
pub mod given_files;
pub mod inferred_contracts;
pub mod listing;
mod name_index;
pub mod pruning;
pub mod readiness;
mod removed_files;
pub mod renamed_feed;
pub mod schema_ini;

use std::collections::HashMap;

use crate::archive::Archive;
use crate::config::Contract;
use crate::engine::session::Session;
use crate::ledger::{Arrived, Ledger, LoadRecord, Queue, SeenFile};
use crate::model::{Cause, LoadId, ReasonCode, Report, Result, Status, failpoint};
use crate::project::Runtime;
use crate::project::storage::Storage;

use self::archiving::archive_candidate;
use self::candidates::Candidate;
use self::delivery_records::DeliveryRecords;
use self::listing::Listing;
use self::readiness::{new_record, ready_candidates};
use self::removed_files::RemovedSinceListing;
use self::renamed_feed::FeedRenamer;

/// Arrivals are recorded this many at a time, because each commit waits for the disk.
const RECORDED_AT_ONCE: usize = 500;

/// After this many errors that are not one file's own, the remaining files are not tried. A source
/// that is down would time out on each of them.
const MAX_GENERAL_ERRORS: usize = 5;

/// Brings files from a source into the archive and the ledger. It never touches a table.
#[derive(Clone, Copy)]
pub struct Intake<'a> {
    runtime: &'a Runtime,
    ledger: &'a Ledger,
    archive: &'a Archive,
    delivery_records: DeliveryRecords<'a>,
    feed_renamer: FeedRenamer<'a>,
}

impl<'a> Intake<'a> {
    pub fn new(session: &'a Session) -> Self {
        Self {
            runtime: session.runtime,
            ledger: &session.ledger,
            archive: &session.archive,
            delivery_records: DeliveryRecords::new(session),
            feed_renamer: FeedRenamer::new(session),
        }
    }

    /// Makes the archive durable, and then does `work` in one transaction.
    pub fn in_recording_transaction<T>(
        &self,
        contract: &Contract,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        self.feed_renamer.follow_rename(contract)?;
        self.archive.sync()?;
        failpoint("archive.synced")?;
        let result = self
            .ledger
            .transaction(|| self.ledger.save_contract(contract).and_then(|()| work()))?;
        self.archive.release_write_lock();
        failpoint("arrival.recorded")?;
        // The files are safe without their records. No file is removed until those are written,
        // and each run tries again.
        let _ = self.delivery_records.write_delivery_records();
        Ok(result)
    }

    /// Records a delivery as a new load. Call it inside [`Self::in_recording_transaction`].
    pub fn record(&self, queue: &Queue, contract: &Contract, arrived: Arrived) -> Result<LoadId> {
        let mut record = new_record(self.runtime, queue.clone(), contract, arrived);
        self.ledger.insert_load(&mut record)?;
        Ok(record.id())
    }

    /// Archives and records the feed's new files. A file that cannot be read is an error in
    /// `report`.
    pub fn take_in(
        &self,
        contract: &Contract,
        listing: &Listing,
        report: &mut Report,
    ) -> Result<()> {
        self.feed_renamer.follow_rename(contract)?;
        let seen_key = listing.seen_key(contract);
        let lock = self.ledger.lock_intake(&seen_key)?;
        let seen = self.ledger.seen_files(&seen_key)?;
        let problems = |report: &Report| report.errors.len() + report.waiting.len();
        let earlier_problems = problems(report);
        let ready = ready_candidates(self.runtime, contract, listing, &seen, report)?;
        let listing_id = fastrand::u64(..);
        // The file that could not be archived, if the later ones must wait for it.
        let mut blocker = None::<&str>;
        let mut general_errors = 0;
        let removed = RemovedSinceListing::new(self.runtime, contract, listing);
        for batch in ready.chunks(RECORDED_AT_ONCE) {
            let mut archived = Vec::new();
            for candidate in batch {
                if let Some(earlier) = blocker {
                    report.wait(
                        contract,
                        candidate,
                        ReasonCode::WaitingForEarlierFile,
                        format!("waiting behind {earlier}"),
                    );
                    continue;
                }
                match archive_candidate(self.runtime, self.archive, contract, listing, candidate) {
                    Ok(Some(mut arrived)) => {
                        arrived.listing_id = Some(listing_id);
                        archived.push((candidate, arrived));
                        continue;
                    }
                    Ok(None) if removed.contains(candidate) => continue,
                    Ok(None) => report.wait_until_written(contract, candidate),
                    Err(error) => {
                        general_errors += usize::from(!error.has_cause(Cause::FileUnavailable));
                        report
                            .errors
                            .push(error.at(candidate.path()).at(&listing.name));
                    }
                }
                if contract.spec.in_order() || general_errors >= MAX_GENERAL_ERRORS {
                    blocker = Some(candidate.path());
                }
            }
            self.in_recording_transaction(contract, || {
                lock.confirm()?;
                let loads = self.record_all(contract, &archived, &seen)?;
                let versions = archived.iter().zip(loads);
                let versions = versions
                    .flat_map(|((candidate, arrived), load)| seen_files(candidate, arrived, load));
                self.ledger.save_seen_files(&seen_key, &versions.collect())
            })?;
        }
        report
            .errors
            .extend(listing.unreadable_for(self.runtime, contract));
        if problems(report) == earlier_problems && !listing.is_of_sender_inbox() {
            Storage::new(self.runtime).record_look(contract)?;
        }
        Ok(())
    }

    /// Records the deliveries that are new, and returns the load of each. One that the ledger had
    /// lost gets its old position in the queue back, unless a repair has already recorded it.
    fn record_all(
        &self,
        contract: &Contract,
        archived: &[(&Candidate, Arrived)],
        seen: &HashMap<String, SeenFile>,
    ) -> Result<Vec<LoadId>> {
        let queue = Queue::of_feed(contract.name());
        let lost = self.ledger.lost_deliveries(&queue)?;
        let (mut known, mut new) = (Vec::new(), Vec::new());
        for (candidate, arrived) in archived {
            let mut record = new_record(self.runtime, queue.clone(), contract, arrived.clone());
            let lost = lost.get(&record.record_key());
            let lost = lost.filter(|_| !candidate.has_new_totals(contract, seen));
            known.push(
                match (candidate.existing_load(contract, arrived, seen), lost) {
                    (Some(earlier), _) => Some(earlier),
                    (None, Some((_, Some(repaired)))) => Some(*repaired),
                    (None, Some((delivery, None))) => {
                        self.delivery_records.record_again(&mut record, delivery)?;
                        Some(record.id())
                    }
                    (None, None) => {
                        new.push(record);
                        None
                    }
                },
            );
        }
        self.ledger.insert_loads(&mut new)?;
        let mut new_ids = new.iter().map(LoadRecord::id);
        Ok(known
            .into_iter()
            .filter_map(|id| id.or_else(|| new_ids.next()))
            .collect())
    }
}

/// Returns the version of each of a delivery's files, so that the next listing does not take it again.
fn seen_files<'a>(
    candidate: &'a Candidate,
    arrived: &'a Arrived,
    load_id: LoadId,
) -> impl Iterator<Item = (&'a str, SeenFile)> {
    let files = candidate.files.iter().zip(&arrived.files);
    files.map(move |((file, _), copy)| {
        let seen = SeenFile {
            version: file.version.clone(),
            size_and_time: file.size_and_time(),
            marker: candidate.marker_version().to_owned(),
            sha256: copy.sha256.clone(),
            load_id,
            status: Status::Pending,
            done: false,
            may_be_in_doubt: false,
        };
        (file.key(), seen)
    })
}
