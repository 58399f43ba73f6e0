//! Decides which of a source's deliveries are new and complete.

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::time::Duration;

use jiff::Timestamp;

use super::candidates::{Candidate, find_candidates};
use super::listing::{Completeness, Listing};
use super::schema_ini::SchemaIniFiles;
use crate::config::{Contract, TotalsLocation};
use crate::ledger::{Arrived, LoadRecord, Queue, SeenFile};
use crate::model::{
    ContentHash, DeliveredFile, LoadId, ReasonCode, Report, Result, Status, Waiting,
};
use crate::project::Runtime;
use crate::project::storage::Storage;
use crate::source::{ListedFile, Source};

/// At most this much of a marker file is read.
const MARKER_BYTES: u64 = 1 << 20;

impl Candidate {
    /// Returns the delivery as the ledger records it. `contents` has a hash for each file.
    pub fn arrived(&self, contents: Vec<ContentHash>) -> Arrived {
        let delivered =
            |((file, facts), ContentHash { sha256, size }): (&(ListedFile, _), _)| DeliveredFile {
                path: file.path.clone(),
                rewritten: None,
                sha256,
                size,
                facts: Clone::clone(facts),
                only: self.only.get(file.key()).cloned().unwrap_or_default(),
                schema: self.schemas.get(&file.path).cloned(),
                modified: Some(file.modified),
                parts: Vec::new(),
            };
        Arrived {
            files: self.files.iter().zip(contents).map(delivered).collect(),
            facts: self.facts.clone(),
            delivery: self.delivery.clone(),
            file_date: self.file_date,
            again: false,
            any_age: false,
            marker: None,
            pushed: None,
            listing_id: None,
            archived_at: Some(Timestamp::now()),
            recovered: false,
        }
    }

    /// Returns whether any of its files is new, or has changed since it was archived.
    pub fn is_new(&self, seen: &HashMap<String, SeenFile>) -> bool {
        let is_seen = |file: &ListedFile| {
            // Ledger format 1 stored a name that is not UTF-8 with its invalid bytes replaced.
            let earlier = seen
                .get(file.key())
                .or_else(|| seen.get(&*file.native_path.to_string_lossy()));
            earlier.is_some_and(|earlier| earlier.version == file.version)
        };
        !self.files.iter().all(|(file, _)| is_seen(file))
    }

    /// Returns whether its load is held, and the marker with its control totals has been rewritten.
    pub fn has_new_totals(&self, contract: &Contract, seen: &HashMap<String, SeenFile>) -> bool {
        let held = seen
            .get(self.key())
            .filter(|file| file.status == Status::Held);
        contract
            .spec
            .control_pattern_at(TotalsLocation::Marker)
            .is_some()
            && matches!(self.marker, Some(Ok(_)))
            && held.is_some_and(|file| file.marker != self.marker_version())
    }

    /// Returns the load that already has these files, if only their owner or permissions changed.
    /// Such a change is not a new delivery.
    pub fn existing_load(
        &self,
        contract: &Contract,
        arrived: &Arrived,
        seen: &HashMap<String, SeenFile>,
    ) -> Option<LoadId> {
        let unchanged = |((file, _), copy): (&(ListedFile, _), &DeliveredFile)| {
            let earlier = seen.get(file.key())?;
            let is_same =
                earlier.sha256 == copy.sha256 && earlier.size_and_time == file.size_and_time();
            // A sender may send the same file again in a way that leaves no doubt.
            let may_settle =
                arrived.pushed.is_some() && !arrived.is_in_doubt() && earlier.may_be_in_doubt;
            (is_same && !may_settle).then_some(earlier.load_id)
        };
        let earlier: Vec<_> = self
            .files
            .iter()
            .zip(&arrived.files)
            .map(unchanged)
            .collect::<Option<_>>()?;
        if self.has_new_totals(contract, seen) {
            return None;
        }
        earlier.first().copied()
    }

    /// Returns the start of its marker's text, if the contract reads control totals from there.
    pub fn marker_text(&self, contract: &Contract, source: &dyn Source) -> Result<Option<String>> {
        let (Some(Ok(marker)), Some(_)) = (
            &self.marker,
            contract.spec.control_pattern_at(TotalsLocation::Marker),
        ) else {
            return Ok(None);
        };
        let mut bytes = Vec::new();
        source.read(marker, &mut |reader| {
            bytes.clear();
            Ok(reader
                .take(MARKER_BYTES)
                .read_to_end(&mut bytes)
                .map(drop)?)
        })?;
        Ok(Some(encoding_rs::UTF_8.decode(&bytes).0.into_owned()))
    }

    /// Returns why a new delivery must wait for its marker, if it must. The marker of an earlier
    /// version does not release it.
    pub fn marker_wait_reason(&self, seen: &HashMap<String, SeenFile>) -> Option<String> {
        let earlier = || {
            self.files
                .iter()
                .filter_map(|(file, _)| seen.get(file.key()))
        };
        let rewritten = self.files.iter().any(|(file, _)| {
            seen.get(file.key())
                .is_none_or(|earlier| earlier.size_and_time != file.size_and_time())
        });
        match self.marker.as_ref()? {
            Err(name) => Some(format!("waiting for its marker {name}")),
            Ok(marker)
                if rewritten && earlier().any(|earlier| earlier.marker == marker.version) =>
            {
                Some(format!(
                    "changed after its marker; waiting for {} to be written again",
                    marker.path
                ))
            }
            Ok(_) => None,
        }
    }
}

/// Returns the feed's deliveries that are new and complete. Those that must wait are added to
/// `report`. In a `run`, this sleeps until the files' quiet time is over.
pub fn ready_candidates(
    runtime: &Runtime,
    contract: &Contract,
    listing: &Listing,
    seen: &HashMap<String, SeenFile>,
    report: &mut Report,
) -> Result<Vec<Candidate>> {
    let files = &contract.spec.files;
    let archive = Storage::new(runtime).archive()?;
    // An open load needs its archived copy, which may have been made on another machine.
    let is_lost = |candidate: &Candidate| -> Result<bool> {
        for known in candidate
            .files
            .iter()
            .filter_map(|(file, _)| seen.get(file.key()))
        {
            if known.status.is_open() && !archive.contains(&known.sha256)? {
                return Ok(true);
            }
        }
        Ok(false)
    };
    let mut ready = Vec::new();
    for candidate in find_candidates(runtime, contract, listing)? {
        if candidate.is_new(seen)
            || candidate.has_new_totals(contract, seen)
            || is_lost(&candidate)?
        {
            match candidate.marker_wait_reason(seen) {
                Some(reason) => {
                    report.wait(contract, &candidate, ReasonCode::WaitingForMarker, reason)
                }
                None => ready.push(candidate),
            }
        }
    }
    if contract.spec.columns.is_empty() && !ready.is_empty() {
        SchemaIniFiles::of(listing)?.attach_sections(&mut ready);
    }
    if files.marker.is_none() {
        apply_quiet_time(contract, listing, &mut ready, report);
    }
    Ok(ready)
}

/// Waits out the files' quiet time, or removes from `ready` those whose quiet time is not over.
fn apply_quiet_time(
    contract: &Contract,
    listing: &Listing,
    ready: &mut Vec<Candidate>,
    report: &mut Report,
) {
    let quiet = Duration::from_secs(contract.spec.files.quiet_seconds.into());
    let time_left = |candidate: &Candidate| quiet_time_left(listing, quiet, candidate);
    match listing.completeness {
        Completeness::WaitForQuiet => {
            std::thread::sleep(ready.iter().map(time_left).max().unwrap_or_default());
        }
        Completeness::TakeIfQuiet => {
            // All versions of a delivery are taken in together. That is how a folder that is being
            // copied can be recognised.
            let still_changing: HashSet<_> = ready
                .iter()
                .filter(|candidate| !time_left(candidate).is_zero())
                .map(Candidate::delivery_in_series)
                .collect();
            let mut is_behind = false;
            ready.retain(|candidate| {
                let waits = is_behind || still_changing.contains(&candidate.delivery_in_series());
                is_behind = waits && contract.spec.in_order();
                if waits {
                    report.wait_until_written(contract, candidate);
                }
                !waits
            });
        }
        Completeness::ConfirmedBySender(..) => {}
    }
}

/// Returns how much longer the files must stay as listed to have been unchanged for `quiet`.
fn quiet_time_left(listing: &Listing, quiet: Duration, candidate: &Candidate) -> Duration {
    let (instant, wall_time) = listing.listed_at;
    let ages = candidate
        .files
        .iter()
        .map(|(file, _)| file.age_at(wall_time));
    quiet
        .saturating_sub(ages.min().unwrap_or(quiet))
        .saturating_sub(instant.elapsed())
}

impl Report {
    pub(crate) fn wait(
        &mut self,
        contract: &Contract,
        candidate: &Candidate,
        reason_code: ReasonCode,
        reason: String,
    ) {
        let feed = contract.name().to_owned();
        let file = candidate.path().to_owned();
        self.waiting.push(Waiting {
            feed,
            file,
            reason,
            reason_code,
        });
    }

    pub(crate) fn wait_until_written(&mut self, contract: &Contract, candidate: &Candidate) {
        self.wait(
            contract,
            candidate,
            ReasonCode::StillBeingWritten,
            "still being written".to_owned(),
        );
    }

    /// Returns a file that was still being written when it was listed.
    pub(crate) fn unfinished_file(&self) -> Option<&Waiting> {
        self.waiting
            .iter()
            .find(|waiting| waiting.reason_code == ReasonCode::StillBeingWritten)
    }
}

/// Returns the record of a load that has just arrived.
pub fn new_record(
    runtime: &Runtime,
    queue: Queue,
    contract: &Contract,
    arrived: Arrived,
) -> LoadRecord {
    let table = contract
        .table_for(&arrived.facts)
        .unwrap_or_else(|_| contract.table_template());
    LoadRecord::new(
        queue,
        arrived,
        &contract.hash,
        table.to_string(),
        runtime.now(),
    )
}
