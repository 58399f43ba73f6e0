//! Replaces each archived file that has erased rows by a copy without them, and corrects its load's
//! counts, rejects and staged rows.

use std::collections::{BTreeSet, HashSet};
use std::io::Seek;

use super::messages::MessageEraser;
use super::row_digest::RowDigest;
use crate::archive::Archive;
use crate::engine::commit::Committer;
use crate::engine::intake::delivery_records::DeliveryRecords;
use crate::engine::load::context::LoadContext;
use crate::engine::load::past_load::PastLoad;
use crate::engine::load::plan::{PlanOptions, TargetTable};
use crate::engine::load::read_and_stage::{LoadReader, RowTarget};
use crate::engine::session::Session;
use crate::ledger::{AsRead, Ledger, LoadRecord, Lock, Queue, Replacement, TraceEvent};
use crate::model::wording::{count, list};
use crate::model::{Erased, ErasedFile, Erasures, Error, ErrorKind, Result, Status, failpoint};
use crate::project::Runtime;
use crate::project::storage::Storage;
use crate::read::{ErasedRow, FileCopy, Open, ReadSummary, Reader};

/// What one reading of a load's files has found.
struct Reading {
    summary: ReadSummary,
    digest: RowDigest,
}

impl Reading {
    /// Whether this reading of a copy gives the `original`'s other rows, and none that is erased.
    fn is_faithful_to(&self, original: &Self) -> bool {
        let counts = |it: &ReadSummary| [it.rows_read, it.rows_loaded, it.rows_rejected];
        self.summary.erased.is_empty()
            && counts(&self.summary) == counts(&original.summary)
            && self.digest.value() == original.digest.value()
    }
}

/// A load's files as they are without the erased rows.
struct Rewrite {
    /// It is empty if the files need no rewriting.
    erased_rows: Vec<ErasedRow>,
    load: PastLoad,
    after: Option<ReadSummary>,
    replacements: Vec<(String, Replacement)>,
}

fn erased_file(record: &LoadRecord, copy: &FileCopy) -> ErasedFile {
    let file = &record.arrived.files[copy.file];
    let erased_before = file.rewritten.as_ref().map_or(0, |it| it.rows_erased);
    ErasedFile {
        load_id: record.id(),
        file: file.path.clone(),
        rows: copy.rewritten.rows_erased - erased_before,
        as_csv: copy.rewritten.is_csv,
    }
}

/// Archives the copies, and makes them the record's files.
fn store(
    archive: &Archive,
    copies: &mut [FileCopy],
    record: &mut LoadRecord,
) -> Result<Vec<(String, Replacement)>> {
    let mut replacements = Vec::new();
    for copy in copies {
        let file = &mut record.arrived.files[copy.file];
        copy.bytes.rewind()?;
        let by = Replacement {
            content: archive.store(&mut copy.bytes, file.size)?,
            rewritten: copy.rewritten.clone(),
        };
        replacements.push((file.sha256.clone(), by.clone()));
        by.apply_to(file);
    }
    Ok(replacements)
}

fn unreadable(record: &LoadRecord, error: &Error) -> String {
    format!(
        "the archive's copy of {} (load {}), which cannot be read: {}",
        record.load.file,
        record.id(),
        error.message()
    )
}

/// Describes a file that may have erased rows, because its contract did not read their column.
fn unsearched(record: &LoadRecord, reader: &Reader) -> Option<String> {
    let columns = list(reader.unmatched_erasure()?);
    Some(format!(
        "the archive's copy of {} (load {}), which was read without {columns}; if the file has that \
         column, replay the feed and erase again",
        record.load.file,
        record.id(),
    ))
}

#[derive(Clone, Copy)]
pub struct CopyEraser<'a> {
    runtime: &'a Runtime,
    context: LoadContext<'a>,
    ledger: &'a Ledger,
    archive: &'a Archive,
    committer: Committer<'a>,
    delivery_records: DeliveryRecords<'a>,
}

impl<'a> CopyEraser<'a> {
    pub fn new(session: &'a Session) -> Self {
        Self {
            runtime: session.runtime,
            context: session.context(),
            ledger: &session.ledger,
            archive: &session.archive,
            committer: Committer::new(session),
            delivery_records: DeliveryRecords::new(session),
        }
    }

    /// Returns how to read a load's files. One that was never read goes by today's contract.
    fn as_past_load(&self, record: &LoadRecord, erasures: &Erasures) -> Result<PastLoad> {
        let as_read = self.ledger.as_read(record.id())?;
        let today = record
            .queue
            .feed()
            .and_then(|it| self.runtime.config.contract(it).ok());
        let contract = match today.filter(|_| as_read.is_none()) {
            Some(contract) => contract.clone(),
            None => self.ledger.contract_of(record)?,
        };
        let as_read = match as_read {
            Some(as_read) => as_read,
            None => {
                let table = self
                    .context
                    .destination
                    .locate(&contract.table_template())?;
                let known = TargetTable::find(self.context, table)?.known();
                AsRead {
                    at: record.received_at(),
                    known: known.filter(|_| contract.spec.columns.is_empty()),
                    ..AsRead::default()
                }
            }
        };
        Ok(PastLoad {
            record: record.clone(),
            contract,
            as_read,
            erasures: erasures.clone(),
        })
    }

    /// Reads a load's files, and calls `work` with what that found.
    fn read<T>(
        &self,
        load: &PastLoad,
        work: impl FnOnce(&Reader, Reading) -> Result<T>,
    ) -> Result<T> {
        self.read_from(&Storage::new(self.runtime).opener(self.archive), load, work)
    }

    fn read_from<T>(
        &self,
        open: &Open,
        load: &PastLoad,
        work: impl FnOnce(&Reader, Reading) -> Result<T>,
    ) -> Result<T> {
        let mut reader = load.reader(&self.runtime.read_context, open)?;
        let mut digest = RowDigest::default();
        let summary = load.read_with(&mut reader, |reader, columns| {
            digest = RowDigest::of(columns, &load.contract.spec);
            reader.pass(columns, &mut digest, &mut |_| Ok(()))
        })?;
        work(&reader, Reading { summary, digest })
    }

    fn is_archived(&self, record: &LoadRecord) -> Result<bool> {
        Ok(self.archive.first_missing(&record.arrived.files)?.is_none())
    }

    pub fn preview(&self, queue: &Queue, erasures: &Erasures, erased: &mut Erased) -> Result<()> {
        for record in self.ledger.all_loads(Some(queue))? {
            if !self.is_archived(&record)? {
                continue;
            }
            let copies = self.read(&self.as_past_load(&record, erasures)?, |reader, reading| {
                erased.not_erased.extend(unsearched(&record, reader));
                reader.copies_without(&reading.summary.erased, false, &mut [])
            });
            match copies {
                Ok(copies) => erased
                    .files
                    .extend(copies.iter().map(|it| erased_file(&record, it))),
                Err(error) => erased.not_erased.push(unreadable(&record, &error)),
            }
        }
        Ok(())
    }

    /// Returns the values of `key` in the erased rows of the published files that can be read.
    pub fn keys(
        &self,
        queue: &Queue,
        erasures: &Erasures,
        key: &[String],
    ) -> Result<BTreeSet<Vec<String>>> {
        let renames = self.ledger.renames_of(queue)?;
        let today = |key: &[String]| renames.apply(key.iter().map(String::as_str));
        let mut keys = BTreeSet::new();
        for record in self.ledger.published_loads(queue)? {
            let load = self.as_past_load(&record, erasures)?;
            if today(&load.contract.spec.table.key) == today(key) && self.is_archived(&record)? {
                // The erasure itself reports a file that cannot be read.
                let rows = self.read(&load, |_, reading| Ok(reading.summary.erased));
                keys.extend(rows.into_iter().flatten().map(|row| row.key));
            }
        }
        keys.remove(&Vec::new());
        Ok(keys)
    }

    /// Erases from each load that is not known to be free of the queue's erasures.
    pub fn erase(
        &self,
        queue: &Queue,
        lock: &dyn Lock,
        erasures: &Erasures,
        erased: &mut Erased,
    ) -> Result<()> {
        let mut messages = MessageEraser::new(erasures);
        let mut pruned = None;
        for mut record in self.ledger.loads_to_erase_from(queue, erasures.count)? {
            let was_restored = self.follow_replacements(&mut record)?;
            let load = self.as_past_load(&record, erasures)?;
            let mut needs_no_retry = true;
            let reported = erased.not_erased.len();
            let rewrite = if self.is_archived(&record)? {
                match self.rewrite(&load, was_restored, erased) {
                    Ok(rewrite) => Some(rewrite),
                    Err(error) => {
                        let error = self.runtime.masked(error);
                        needs_no_retry = error.kind() != ErrorKind::Failed;
                        erased
                            .not_erased
                            .push(messages.erase(&unreadable(&record, &error)));
                        None
                    }
                }
            } else {
                // A copy that is lost, and not pruned, may be repaired from its source.
                let pruned = match &mut pruned {
                    Some(pruned) => pruned,
                    unread => unread.insert(self.ledger.pruned_hashes()?),
                };
                needs_no_retry = record
                    .arrived
                    .files
                    .iter()
                    .any(|it| pruned.contains(&it.sha256));
                None
            };
            if let Some(rewrite) = rewrite.as_ref().filter(|it| !it.replacements.is_empty()) {
                let replacements = rewrite.replacements.clone();
                self.delivery_records
                    .write_erasure_record(queue, Vec::new(), replacements)?;
                failpoint("erase.copied")?;
                messages.next_load(&rewrite.erased_rows);
            }
            if record.load.status == Status::Held {
                self.stage_again(rewrite.as_ref().map_or(&load, |it| &it.load), lock)?;
            }
            self.ledger.transaction(|| {
                lock.confirm()?;
                self.record(load, rewrite, &messages)?;
                for copy in erased.not_erased[reported..]
                    .iter()
                    .filter(|_| needs_no_retry)
                {
                    self.trace(&record, "warning", format!("not erased: {copy}"))?;
                }
                let applied = if needs_no_retry { erasures.count } else { 0 };
                self.ledger.set_erasures_applied(record.id(), applied)
            })?;
            self.archive.release_write_lock();
        }
        Ok(())
    }

    /// After a restore, the ledger names copies that the archive has since replaced. Returns whether
    /// this load had one.
    fn follow_replacements(&self, record: &mut LoadRecord) -> Result<bool> {
        let mut has_changed = false;
        for file in &mut record.arrived.files {
            while let Some(by) = self.ledger.replacement(&record.queue, &file.sha256)?
                && !self.archive.contains(&file.sha256)?
            {
                by.apply_to(file);
                has_changed = true;
            }
        }
        Ok(has_changed)
    }

    /// Stores a copy of each file that has erased rows, once it is proved to give the other rows.
    fn rewrite(&self, load: &PastLoad, was_restored: bool, erased: &mut Erased) -> Result<Rewrite> {
        self.read(load, |reader, before| {
            erased.not_erased.extend(unsearched(&load.record, reader));
            if before.summary.erased.is_empty() {
                return Ok(Rewrite {
                    erased_rows: Vec::new(),
                    load: load.clone(),
                    after: was_restored.then_some(before.summary),
                    replacements: Vec::new(),
                });
            }
            let folder = tempfile::tempdir()?;
            let scratch = Archive::new(folder.path().to_owned());
            let open = Storage::new(self.runtime).opener_with_scratch(&scratch, self.archive);
            for as_csv in [false, true] {
                let mut new = load.clone();
                let outcomes = new.as_read.references.values_mut();
                let mut positions: Vec<_> = outcomes.map(|it| it.not_found.clone()).collect();
                let mut copies =
                    reader.copies_without(&before.summary.erased, as_csv, &mut positions)?;
                for (outcome, moved) in new.as_read.references.values_mut().zip(positions) {
                    outcome.not_found = moved;
                }
                let mut trial = new.clone();
                store(&scratch, &mut copies, &mut trial.record)?;
                let after = self.read_from(&open, &trial, |_, reading| Ok(reading));
                let Some(after) = after.ok().filter(|it| it.is_faithful_to(&before)) else {
                    continue;
                };
                let replacements = store(self.archive, &mut copies, &mut new.record)?;
                self.archive.sync()?;
                erased
                    .files
                    .extend(copies.iter().map(|it| erased_file(&load.record, it)));
                return Ok(Rewrite {
                    erased_rows: before.summary.erased,
                    load: new,
                    after: Some(after.summary),
                    replacements,
                });
            }
            Err(Error::refused(
                "a copy without the erased rows would not give the same other rows",
            ))
        })
    }

    fn trace(&self, record: &LoadRecord, level: &str, message: String) -> Result<()> {
        self.ledger.trace(TraceEvent {
            step: "erase".to_owned(),
            level: level.to_owned(),
            message,
            ..TraceEvent::of_load(&record.load, self.runtime.now())
        })
    }

    /// A held load that can no longer be staged loses its staged rows, which no approval uses.
    fn stage_again(&self, load: &PastLoad, queue_lock: &dyn Lock) -> Result<()> {
        let (record, destination) = (&load.record, self.context.destination);
        if destination.staged_name(record.id())?.is_none() {
            return Ok(());
        }
        let open = Storage::new(self.runtime).opener(self.archive);
        let job = load.job(&open);
        let _lock =
            self.committer
                .lock_table(&record.queue, queue_lock, &self.context.table(job)?)?;
        let options = PlanOptions {
            earlier_reading: Some(&load.as_read),
            ..PlanOptions::default()
        };
        let reader = LoadReader::open(self.context, job, options);
        match reader.and_then(|mut reader| reader.read(RowTarget::Stage)) {
            Ok(_) => Ok(()),
            Err(_) => destination.unstage(record.id()),
        }
    }

    /// Writes a load's new files and counts to the ledger, without any erased value.
    fn record(
        &self,
        load: PastLoad,
        rewrite: Option<Rewrite>,
        messages: &MessageEraser,
    ) -> Result<()> {
        let id = load.record.id();
        let was_read = self.ledger.as_read(id)?.is_some();
        let mut rejects = self.ledger.rejects(id, load.record.load.rows_rejected)?;
        let (load, after, replacements) = match rewrite {
            Some(it) => (it.load, it.after, it.replacements),
            None => {
                messages.erase_from_rejects(&mut rejects);
                (load, None, Vec::new())
            }
        };
        let PastLoad {
            mut record,
            mut as_read,
            ..
        } = load;
        record.load = self.ledger.load_details(record.clone())?;
        if let Some(after) = after.filter(|_| was_read) {
            record.rows_written = Some(record.rows_in_table());
            record.load.rows_loaded = after.rows_loaded;
            record.load.rows_dropped = after.rows_dropped;
            record.load.rows_rejected = after.rows_rejected;
            record.load.members = after.members;
            rejects = after.rejects;
            as_read.figures.clear();
        }
        for (sha256, by) in &replacements {
            let mut files = record.arrived.files.iter();
            let file = files
                .find(|it| it.sha256 == by.content.sha256)
                .map_or("", |it| &it.path);
            self.ledger.add_replacement(&record.queue, sha256, by)?;
            let kind = if by.rewritten.is_csv {
                "a CSV copy"
            } else {
                "a copy"
            };
            let rows = count(by.rewritten.rows_erased, "erased row");
            let message = format!("in the archive, {file} is replaced by {kind} that lacks {rows}");
            self.trace(&record, "info", message.clone())?;
            record.load.warnings.push(message);
        }
        messages.erase_from_findings(&mut record.load, &mut as_read);
        self.ledger
            .save_read_result(&record, &rejects, was_read.then_some(&as_read))?;
        self.ledger.edit_reasons(id, &|text| messages.erase(text))
    }

    /// Says why the archive still has each of the replaced copies in `left`.
    pub fn report_shared(
        &self,
        queue: &Queue,
        left: &HashSet<String>,
        erased: &mut Erased,
    ) -> Result<()> {
        let all = if left.is_empty() {
            Vec::new()
        } else {
            self.ledger.all_loads(None)?
        };
        for sha256 in left {
            if self.ledger.replacement(queue, sha256)?.is_none() {
                continue;
            }
            let uses_it =
                |it: &&LoadRecord| it.arrived.files.iter().any(|file| file.sha256 == *sha256);
            erased.not_erased.push(match all.iter().find(uses_it) {
                Some(LoadRecord { load, .. }) => format!(
                    "the archive's copy of {}, which {} has loaded too; erase the rows there as well",
                    load.file,
                    load.feed.as_ref().unwrap_or(&load.table)
                ),
                None => "a replaced copy in the archive, which another program is using; the next \
                         run removes it"
                    .to_owned(),
            });
        }
        Ok(())
    }
}
