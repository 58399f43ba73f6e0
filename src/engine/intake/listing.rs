//! Lists the files in each source.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::OnceLock;
use std::time::Instant;

use jiff::Timestamp;

use super::candidates::Candidate;
use super::name_index::NameIndex;
use crate::config::Contract;
use crate::ledger::{Doubt, Pushed};
use crate::model::{Error, Result};
use crate::project::Runtime;
use crate::project::storage::Storage;
use crate::source::{
    ListedFile, ListedMail, Scan, Source, Unreadable, UnreadableKind, is_ignored_name,
};

/// The files that a source had at one moment.
pub struct Listing {
    pub source: Box<dyn Source>,
    /// The source's name in error messages.
    pub name: String,
    pub files: Vec<ListedFile>,
    pub unreadable: Vec<Unreadable>,
    /// When the listing was made, by the monotonic clock and by the wall clock.
    pub listed_at: (Instant, Timestamp),
    pub completeness: Completeness,
    /// It is made from `files` when it is first needed.
    pub index: OnceLock<NameIndex>,
}

/// How a listing's files are known to be completely written.
pub enum Completeness {
    /// Intake sleeps until their quiet time is over.
    WaitForQuiet,
    /// Intake takes those whose quiet time is over, and leaves the others for a later listing.
    TakeIfQuiet,
    /// Their sender has said that they are complete. The name tells this sender's inbox from the
    /// feed's source and from other inboxes.
    ConfirmedBySender(String, Pushed),
}

impl Listing {
    /// Returns the files that a feed may take. In a mailbox, that depends on each file's mail.
    pub fn files_for(&self, runtime: &Runtime, contract: &Contract) -> Cow<'_, [ListedFile]> {
        let is_for_feed = |file: &ListedFile| file.is_for(contract, &runtime.config.settings);
        if self.files.iter().all(is_for_feed) {
            return Cow::Borrowed(&self.files);
        }
        self.files
            .iter()
            .filter(|file| is_for_feed(file))
            .cloned()
            .collect()
    }

    /// Returns those of [`Self::files_for`] that may be data, and that a pattern could match.
    pub fn likely_files_for(&self, runtime: &Runtime, contract: &Contract) -> Vec<&ListedFile> {
        let (config, files) = (&runtime.config, &contract.spec.files);
        let new_index = || NameIndex::new(&self.files, config.data_filter(files));
        let places = self.index.get_or_init(new_index).places_for(files);
        let likely = places.into_iter().map(|place| &self.files[place]);
        likely
            .filter(|file| file.is_for(contract, &config.settings))
            .collect()
    }

    /// Returns who sent a delivery, if that is known.
    pub fn origin(
        &self,
        runtime: &Runtime,
        contract: &Contract,
        candidate: &Candidate,
    ) -> Option<Pushed> {
        if let Completeness::ConfirmedBySender(_, pushed) = &self.completeness {
            let files = candidate.files.iter().map(|(file, _)| file.path.as_str());
            let marker = candidate.marker.iter().flatten().next();
            return Some(pushed.for_delivery(files, marker.map(|marker| marker.path.as_str())));
        }
        let settings = &runtime.config.settings;
        let file = &candidate.files[0].0;
        let ListedMail {
            uid_validity,
            uid,
            envelope,
        } = &**file.mail.as_ref()?;
        let id = format!("{uid_validity}.{uid}");
        let mail = envelope.source_mail(id, Some(file.modified), settings);
        let doubt = envelope.failed_check(settings).map(Doubt::from);
        Some(
            Pushed::new(envelope.sender_for(contract, settings)?, Pushed::IMAP)
                .with_doubt(candidate.path(), doubt)
                .with_mail(Some(mail)),
        )
    }

    /// Returns an error for each unreadable entry that could belong to the feed.
    pub fn unreadable_for(
        &self,
        runtime: &Runtime,
        contract: &Contract,
    ) -> impl Iterator<Item = Error> {
        let files = &contract.spec.files;
        let settings = &runtime.config.settings;
        self.unreadable
            .iter()
            .filter_map(move |Unreadable { path, kind, error }| {
                let exclude = |glob: &str| {
                    format!("make it readable, or add {glob:?} to `exclude` under [files]")
                };
                let hint = match kind {
                    UnreadableKind::File | UnreadableKind::Unknown
                        if files.parse_name(path).is_some() && !is_ignored_name(path) =>
                    {
                        exclude(path)
                    }
                    UnreadableKind::Folder | UnreadableKind::Unknown if files.may_look_in(path) => {
                        exclude(&format!("{path}/**"))
                    }
                    UnreadableKind::Mail(mail)
                        if mail.envelope.sender_for(contract, settings).is_some()
                            && mail.envelope.failed_check(settings).is_none() =>
                    {
                        "ask the sender for it again, and take this mail out of the folder"
                            .to_owned()
                    }
                    _ => return None,
                };
                let hint = error.hint().map_or(hint, str::to_owned);
                Some(error.clone().at(&self.name).with_hint(hint))
            })
    }

    pub fn is_of_sender_inbox(&self) -> bool {
        matches!(self.completeness, Completeness::ConfirmedBySender(..))
    }

    /// Returns the key under which the ledger keeps the files that the feed has seen here.
    pub fn seen_key(&self, contract: &Contract) -> String {
        match &self.completeness {
            Completeness::ConfirmedBySender(inbox, _) => format!("{}/{inbox}", contract.name()),
            _ => contract.name().to_owned(),
        }
    }
}

/// One listing of each source. All are made at the start, so that their quiet times overlap.
pub struct Listings(HashMap<Option<String>, Result<Listing>>);

impl Listings {
    /// Lists each source of these feeds once, as deep as their patterns need.
    pub fn take(runtime: &Runtime, feeds: &[&Contract]) -> Self {
        let mut depths: HashMap<Option<String>, Option<usize>> = HashMap::new();
        for files in feeds.iter().map(|contract| &contract.spec.files) {
            let deepest = depths.entry(files.source.clone()).or_insert(Some(0));
            *deepest = deepest.zip(files.depth()).map(|(a, b)| a.max(b));
        }
        let list = |name: Option<&str>, depth| {
            let source = Storage::new(runtime).source(name)?;
            let name = format!("source {}", name.unwrap_or("inbox"));
            let Scan { files, unreadable } = source.scan(depth).map_err(|error| error.at(&name))?;
            Ok(Listing {
                source,
                name,
                files,
                unreadable,
                listed_at: (Instant::now(), Timestamp::now()),
                completeness: Completeness::WaitForQuiet,
                index: OnceLock::new(),
            })
        };
        // The sources are listed in parallel, so that their timeouts do not add up.
        std::thread::scope(|scope| {
            let start = |(name, depth): (Option<String>, _)| {
                scope.spawn(move || (name.clone(), list(name.as_deref(), depth)))
            };
            let started: Vec<_> = depths.into_iter().map(start).collect();
            Self(
                started
                    .into_iter()
                    .map(|thread| {
                        thread
                            .join()
                            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
                    })
                    .collect(),
            )
        })
    }

    pub fn into_only(self) -> Option<Result<Listing>> {
        self.0.into_values().next()
    }

    pub fn of(&self, contract: &Contract) -> Result<&Listing> {
        self.0[&contract.spec.files.source]
            .as_ref()
            .map_err(Clone::clone)
    }
}
