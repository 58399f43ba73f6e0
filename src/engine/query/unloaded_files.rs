//! Finds the files in sources and in senders' inboxes that wait for a marker or match no feed.

use std::collections::HashSet;

use crate::config::Contract;
use crate::engine::intake::candidates::find_candidates;
use crate::engine::intake::listing::{Listing, Listings};
use crate::engine::push::sender_inbox::SenderInbox;
use crate::ledger::Ledger;
use crate::mail::is_image_or_signature;
use crate::model::{Overview, ReasonCode, Result, Unmatched, Waiting};
use crate::project::Runtime;
use crate::project::storage::Storage;
use crate::source::{ListedFile, Unreadable, UnreadableKind};

/// A shared mailbox has many mails from strangers, so only the latest are listed.
const MAX_STRANGERS_MAILS: usize = 10;

/// Files that have been delivered, but that are not loads.
#[derive(Clone, Default)]
pub struct UnloadedFiles {
    /// The files that wait for a marker.
    pub waiting: Vec<Waiting>,
    /// The files that no feed takes.
    pub unmatched: Vec<Unmatched>,
}

impl UnloadedFiles {
    pub fn add_to(self, overview: &mut Overview) {
        overview.waiting.extend(self.waiting);
        overview.unmatched.extend(self.unmatched);
    }

    /// Lists the source of every valid feed. A source that cannot be listed is left out.
    pub fn in_sources(runtime: &Runtime, ledger: Option<&Ledger>) -> Result<Self> {
        let contracts: Vec<_> = runtime.config.feeds.values().flatten().collect();
        let listings = Listings::take(runtime, &contracts);
        let mut found = Self::default();
        for contract in contracts {
            if Storage::new(runtime).lint_source(contract).is_ok()
                && let Ok(listing) = listings.of(contract)
            {
                found.add_from_source(runtime, ledger, contract, listing)?;
            }
        }
        Ok(found)
    }

    pub fn in_sender_inboxes(runtime: &Runtime, ledger: Option<&Ledger>) -> Result<Self> {
        let mut found = Self::default();
        for inbox in SenderInbox::all(runtime) {
            let listing = inbox.listing()?;
            for contract in inbox.feeds(runtime) {
                found.add_waiting(runtime, ledger, contract, &listing)?;
            }
            for file in &listing.files {
                if inbox.is_unmatched(runtime, &file.path) {
                    found.add_unmatched(&listing.name, &file.path);
                }
            }
        }
        Ok(found)
    }

    /// Adds the files from a listing of one feed's source.
    pub fn add_from_source(
        &mut self,
        runtime: &Runtime,
        ledger: Option<&Ledger>,
        contract: &Contract,
        listing: &Listing,
    ) -> Result<()> {
        self.add_waiting(runtime, ledger, contract, listing)?;
        let config = &runtime.config;
        let files = &contract.spec.files;
        // Of the feeds that share a source, only the first adds the unmatched files.
        let first_feed = config.feeds_sharing_source(files).next();
        if first_feed.is_none_or(|first| first.name() != contract.name()) {
            return Ok(());
        }
        let source = files.source.as_deref().unwrap_or("inbox");
        let mut taken = HashSet::new();
        for feed in config.feeds_sharing_source(files) {
            let likely = listing.likely_files_for(runtime, feed).into_iter();
            let matching = likely.filter(|file| feed.spec.files.parse_name(&file.path).is_some());
            taken.extend(matching.map(ListedFile::key));
        }
        let may_be_data = config.data_filter(files);
        let matches_a_feed = |file: &ListedFile| {
            config.feeds_sharing_source(files).any(|feed| {
                file.is_for(feed, &config.settings)
                    && feed.spec.files.matches_or_excludes(&file.path)
            })
        };
        for file in &listing.files {
            if taken.contains(file.key()) || !may_be_data(&file.path) || matches_a_feed(file) {
                continue;
            }
            match &file.mail {
                None => self.add_unmatched(source, &file.path),
                Some(_) if is_image_or_signature(&file.path) => {}
                Some(mail) => {
                    self.add_unmatched(source, &format!("{} in {}", file.path, mail.envelope))
                }
            }
        }
        let is_from_stranger = |entry: &&Unreadable| match &entry.kind {
            UnreadableKind::Mail(mail) => {
                let (envelope, settings) = (&mail.envelope, &config.settings);
                envelope.senders(settings).next().is_none()
                    || envelope.failed_check(settings).is_some()
            }
            _ => false,
        };
        let strangers_mail = listing.unreadable.iter().rev().filter(is_from_stranger);
        for entry in strangers_mail.take(MAX_STRANGERS_MAILS) {
            self.add_unmatched(source, entry.error.message());
        }
        Ok(())
    }

    fn add_unmatched(&mut self, source: &str, file: &str) {
        self.unmatched.push(Unmatched {
            source: source.to_owned(),
            file: file.to_owned(),
        });
    }

    fn add_waiting(
        &mut self,
        runtime: &Runtime,
        ledger: Option<&Ledger>,
        contract: &Contract,
        listing: &Listing,
    ) -> Result<()> {
        let files = &contract.spec.files;
        if files.marker.is_none() || !contract.is_enabled() {
            return Ok(());
        }
        let seen = match ledger {
            Some(ledger) => ledger.seen_files(&listing.seen_key(contract))?,
            None => Default::default(),
        };
        for candidate in find_candidates(runtime, contract, listing)? {
            if candidate.is_new(&seen)
                && let Some(reason) = candidate.marker_wait_reason(&seen)
            {
                self.waiting.push(Waiting {
                    feed: contract.name().to_owned(),
                    file: candidate.path().to_owned(),
                    reason,
                    reason_code: ReasonCode::WaitingForMarker,
                });
            }
        }
        Ok(())
    }
}
