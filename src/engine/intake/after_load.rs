//! `after_load`: moves or deletes the source files whose loads are finished.
//!
//! The ledger says which files those are, so a run finishes what a killed run left. No file is
//! removed unless the archive has an intact copy of it, and its delivery record.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use super::copy_repair::CopyRepair;
use super::delivery_records::DeliveryRecords;
use super::finished_mail::finished_mails;
use super::listing::Listing;
use crate::archive::{Archive, CopyState};
use crate::config::{AfterLoad, Contract};
use crate::engine::session::Session;
use crate::ledger::{Ledger, SeenFile};
use crate::model::{Result, failpoint};
use crate::project::Runtime;
use crate::source::{ListedFile, Removal, interrupted_removal};

/// Removes a file from its source. An error names the file and the action.
fn remove(listing: &Listing, file: &ListedFile, removal: Removal) -> Result<bool> {
    listing.source.remove(file, removal).map_err(|error| {
        let path = interrupted_removal(file).unwrap_or_else(|| file.path.clone());
        let subject = match &file.mail {
            Some(mail) => mail.envelope.to_string(),
            None => path,
        };
        let action = match removal {
            Removal::Delete => format!("delete {subject}"),
            Removal::MoveInto(folder) => format!("move {subject} into {folder}"),
        };
        let hint = error.hint().unwrap_or(
            "it is loaded and archived, and each run tries again; give this user the right to do \
             that, or change `after_load` under [files]",
        );
        error
            .clone()
            .with_hint(hint)
            .at(format_args!("after_load cannot {action}"))
            .at(&listing.name)
    })
}

/// Moves or deletes loaded files in their source.
#[derive(Clone, Copy)]
pub struct SourceCleaner<'a> {
    runtime: &'a Runtime,
    ledger: &'a Ledger,
    archive: &'a Archive,
    copy_repair: CopyRepair<'a>,
    delivery_records: DeliveryRecords<'a>,
}

impl<'a> SourceCleaner<'a> {
    pub fn new(session: &'a Session) -> Self {
        Self {
            runtime: session.runtime,
            ledger: &session.ledger,
            archive: &session.archive,
            copy_repair: CopyRepair::new(session),
            delivery_records: DeliveryRecords::new(session),
        }
    }

    pub fn apply_after_load(&self, contract: &Contract, listing: &Listing) -> Result<()> {
        let feed = contract.name();
        let files = &contract.spec.files;
        self.remove_kept_copies(contract, listing)?;
        let removal = match &files.after_load {
            AfterLoad::Keep => return Ok(()),
            AfterLoad::Delete => Removal::Delete,
            AfterLoad::Move(folder) => Removal::MoveInto(folder),
        };
        let _lock = self.ledger.lock_intake(feed)?;
        self.delivery_records.write_delivery_records()?;
        if listing.files.iter().any(|file| file.mail.is_some()) {
            return self.remove_mails(contract, listing, removal);
        }
        let seen = self.ledger.seen_files(feed)?;
        if seen.is_empty() && files.marker.is_none() {
            return Ok(());
        }
        let mut seen_by_others = HashMap::new();
        let mut is_wanted_by_another = |file: &ListedFile| -> Result<bool> {
            let others = self.runtime.config.feeds_sharing_source(files);
            for other in others.filter(|other| other.name() != feed && other.is_enabled()) {
                if other.spec.files.parse_name(&file.path).is_none() {
                    continue;
                }
                let theirs = match seen_by_others.entry(other.name()) {
                    Entry::Occupied(read) => read.into_mut(),
                    Entry::Vacant(unread) => unread.insert(self.ledger.seen_files(other.name())?),
                };
                if theirs
                    .get(&file.path)
                    .is_none_or(|it| it.version != file.version)
                {
                    return Ok(true);
                }
            }
            Ok(false)
        };
        let by_version: HashMap<&str, &ListedFile> = listing
            .files
            .iter()
            .map(|file| (file.version.as_str(), file))
            .collect();
        let is_own = |path: &String| {
            seen.contains_key(path)
                || files
                    .marker
                    .as_ref()
                    .is_some_and(|marker| marker.is_marker(path))
        };

        let mut removed = Vec::new();
        for file in &listing.files {
            if interrupted_removal(file).as_ref().is_some_and(is_own) {
                remove(listing, file, removal)?;
                continue;
            }
            let Some(known) = seen
                .get(&file.path)
                .filter(|known| known.done && known.version == file.version)
            else {
                continue;
            };
            if is_wanted_by_another(file)? || !self.ensure_archived(listing, file, known)? {
                continue;
            }
            // The marker is removed first. If it were left, it would release the next file while
            // that is half written.
            if let Some(marker) = by_version.get(known.marker.as_str()) {
                remove(listing, marker, removal)?;
                failpoint("after_load.marker_removed")?;
            }
            if remove(listing, file, removal)? {
                removed.push(&file.path);
            }
            failpoint("after_load.file_removed")?;
        }
        if removed.is_empty() {
            return Ok(());
        }
        self.ledger.transaction(|| {
            removed
                .iter()
                .try_for_each(|path| self.ledger.delete_seen_file(feed, path))
        })
    }

    /// Returns the files that each enabled feed of this feed's source has archived.
    fn seen_by_each_feed(
        &self,
        contract: &Contract,
    ) -> Result<Vec<(&'a Contract, HashMap<String, SeenFile>)>> {
        let feeds = self.runtime.config.enabled();
        feeds
            .filter(|feed| feed.spec.files.source == contract.spec.files.source)
            .map(|feed| Ok((feed, self.ledger.seen_files(feed.name())?)))
            .collect()
    }

    /// Deletes the copies of files that their server removed, once every feed has archived them.
    fn remove_kept_copies(&self, contract: &Contract, listing: &Listing) -> Result<()> {
        let is_kept = |file: &&ListedFile| listing.source.is_kept_copy(file);
        let kept: Vec<_> = listing.files.iter().filter(is_kept).collect();
        if kept.is_empty() {
            return Ok(());
        }
        self.delivery_records.write_delivery_records()?;
        let feeds = self.seen_by_each_feed(contract)?;
        for file in kept {
            let has_it = |seen: &HashMap<String, SeenFile>| {
                seen.get(&file.path)
                    .is_some_and(|known| known.version == file.version)
                    || seen.values().any(|known| known.marker == file.version)
            };
            let wants_it = |feed: &Contract| {
                let files = &feed.spec.files;
                files.parse_name(&file.path).is_some()
                    || files
                        .marker
                        .as_ref()
                        .is_some_and(|marker| marker.is_marker(&file.path))
            };
            let mut takers = feeds.iter().filter(|(feed, _)| wants_it(feed)).peekable();
            if takers.peek().is_some() && takers.all(|(_, seen)| has_it(seen)) {
                listing.source.remove(file, Removal::Delete)?;
            }
        }
        Ok(())
    }

    /// Removes the mails whose attachments are all finished.
    fn remove_mails(&self, contract: &Contract, listing: &Listing, removal: Removal) -> Result<()> {
        let feeds = self.seen_by_each_feed(contract)?;
        for attachments in finished_mails(self.runtime, contract, listing, &feeds) {
            let loaded: Vec<_> = feeds
                .iter()
                .flat_map(|(feed, seen)| {
                    let files = attachments.iter();
                    files.filter_map(move |file| Some((feed, file, seen.get(file.key())?)))
                })
                .collect();
            let mut is_archived = true;
            for (_, file, known) in &loaded {
                is_archived &= self.ensure_archived(listing, file, known)?;
            }
            if is_archived && remove(listing, attachments[0], removal)? {
                failpoint("after_load.file_removed")?;
                for (feed, file, _) in loaded {
                    self.ledger.delete_seen_file(feed.name(), file.key())?;
                }
            }
        }
        Ok(())
    }

    /// Makes sure that the archive has an intact copy, and copies the file again if not. Returns
    /// false if the source no longer has the version that was loaded.
    fn ensure_archived(
        &self,
        listing: &Listing,
        file: &ListedFile,
        known: &SeenFile,
    ) -> Result<bool> {
        Ok(
            self.archive.verify_copy(&known.sha256)? == CopyState::Intact
                || self.ledger.replaced_copies()?.contains(&known.sha256)
                || self
                    .copy_repair
                    .copy_from(&*listing.source, file, &known.sha256)?,
        )
    }
}
