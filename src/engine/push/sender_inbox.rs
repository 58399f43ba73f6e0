//! A sender's inbox: a folder of complete pushed files, which feeds read as they read a source.
//!
//! This is how markers and file sets work for pushed files. Over SFTP, a sender sees its inbox.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};

use jiff::Timestamp;
use tempfile::NamedTempFile;

use super::inbox_notes::{FileNote, InboxNotes};
use super::receiver::Push;
use super::request_error::{RequestError, RequestErrorKind};
use super::result::PushResult;
use crate::config::Contract;
use crate::engine::intake::Intake;
use crate::engine::intake::candidates::find_candidates;
use crate::engine::intake::listing::{Completeness, Listing};
use crate::engine::session::Session;
use crate::ledger::{Pushed, Queue};
use crate::model::{Error, Report, Result};
use crate::project::Runtime;
use crate::source::{FolderSource, Scan, Source, is_ignored_name};

const SFTP: &str = "sftp";
const MAIL: &str = "mail";
const FEED: &str = "feed.";
const UNVERIFIED: &str = "unverified.";
/// The folder, beside a sender's inboxes, of the files that are still being written.
pub(super) const PARTIAL_FOLDER: &str = ".partial";

#[derive(Clone)]
pub struct SenderInbox {
    pub folder: PathBuf,
    /// The folder's name: `sftp`, `mail`, or `feed.NAME` for one feed's files that come otherwise.
    /// Those from mail that failed its check are in `unverified.NAME`.
    name: String,
    origin: Pushed,
}

/// Returns whether `file` is named like one of the feed's markers.
pub fn is_marker(contract: &Contract, file: &str) -> bool {
    let marker = contract.spec.files.marker.as_ref();
    marker.is_some_and(|marker| marker.is_marker(file))
}

/// Returns whether `file` is named like one of the feed's data files.
pub(super) fn is_data_file(runtime: &Runtime, contract: &Contract, file: &str) -> bool {
    let files = &contract.spec.files;
    files.parse_name(file).is_some() && runtime.config.may_be_data(files, file)
}

pub(super) fn sender_folder(runtime: &Runtime, sender: &str) -> PathBuf {
    runtime.config.state_folder.join("senders").join(sender)
}

impl SenderInbox {
    fn new(runtime: &Runtime, sender: &str, name: &str, way: &str) -> Self {
        Self {
            folder: sender_folder(runtime, sender).join(name),
            name: name.to_owned(),
            origin: Pushed::new(sender, way),
        }
    }

    pub fn of_sftp(runtime: &Runtime, sender: &str) -> Self {
        Self::new(runtime, sender, SFTP, "SFTP")
    }

    /// Returns the inbox for the attachments that no feed takes.
    pub(super) fn of_mail(runtime: &Runtime, sender: &str) -> Self {
        Self::new(runtime, sender, MAIL, "mail")
    }

    pub(super) fn of_feed(runtime: &Runtime, origin: Pushed, feed: &str) -> Self {
        // A mail that may be forged must not overwrite a genuine file, or release one.
        let is_unverified = origin.doubts.values().any(|doubt| doubt.is_about_sender());
        let name = format!("{}{feed}", if is_unverified { UNVERIFIED } else { FEED });
        let mut inbox = Self::new(runtime, &origin.sender, &name, &origin.protocol);
        inbox.origin.mail = origin.mail;
        inbox
    }

    pub(super) fn is_mail(&self) -> bool {
        self.name == MAIL
    }

    /// Returns every inbox that exists on disk.
    pub fn all(runtime: &Runtime) -> Vec<Self> {
        let mut inboxes = Vec::new();
        for sender in runtime.config.settings.senders.keys() {
            let Ok(entries) = fs_err::read_dir(sender_folder(runtime, sender)) else {
                continue;
            };
            for entry in entries.flatten() {
                if let Ok(name) = entry.file_name().into_string()
                    && !name.starts_with('.')
                {
                    let way = if name == SFTP { "SFTP" } else { "HTTP" };
                    inboxes.push(Self::new(runtime, sender, &name, way));
                }
            }
        }
        inboxes
    }

    /// Returns the feeds that take this inbox's files, including those that are switched off.
    pub fn feeds<'a>(&self, runtime: &'a Runtime) -> Vec<&'a Contract> {
        let config = &runtime.config;
        let sender = config.settings.senders.get(&self.origin.sender);
        let takes_files = |feed: &&Contract| {
            sender.is_some_and(|sender| sender.has_feed(feed.name()))
                && (self.name == SFTP
                    || [FEED, UNVERIFIED]
                        .iter()
                        .any(|start| self.name.strip_prefix(start) == Some(feed.name())))
        };
        config
            .feeds
            .values()
            .flatten()
            .filter(takes_files)
            .collect()
    }

    /// Returns the folder where files are written until they are complete. No sender sees it.
    pub(super) fn partial_folder(&self) -> PathBuf {
        self.folder.with_file_name(PARTIAL_FOLDER)
    }

    pub(super) fn notes_path(&self) -> PathBuf {
        self.folder.with_file_name(format!(".{}.json", self.name))
    }

    pub fn new_file(&self) -> Result<NamedTempFile> {
        fs_err::create_dir_all(self.partial_folder())?;
        Ok(NamedTempFile::new_in(self.partial_folder())?)
    }

    /// Keeps the sender's other connections from changing the inbox until the result is dropped.
    pub fn lock(&self) -> Result<fs_err::File> {
        fs_err::create_dir_all(&self.folder)?;
        let lock = fs_err::File::create(self.folder.with_file_name(".lock"))?;
        lock.lock()?;
        Ok(lock)
    }

    /// Makes a file's name durable, by syncing each folder above it up to `.loadgate`.
    pub fn sync_name(&self, path: &Path) -> Result<()> {
        if cfg!(unix) {
            let depth = path
                .strip_prefix(&self.folder)
                .map_or(0, |relative| relative.components().count());
            for folder in path.ancestors().skip(1).take(depth + 3) {
                fs_err::File::open(folder)?.sync_all()?;
            }
        }
        Ok(())
    }

    /// Moves a complete file into the inbox, durably.
    pub fn put(&self, file: NamedTempFile, relative_path: &str) -> Result<()> {
        let path = self.folder.join(relative_path);
        file.as_file().sync_all()?;
        file.persist(&path).map_err(|failure| failure.error)?;
        self.sync_name(&path)
    }

    pub fn listing(&self) -> Result<Listing> {
        let source = FolderSource::new(self.folder.clone());
        let Scan { files, unreadable } = source.scan(None)?;
        let inbox = format!("{}/{}", self.origin.sender, self.name);
        let notes = InboxNotes::read(self)?;
        let doubts = files
            .iter()
            .filter_map(|file| Some((file.path.clone(), notes.get(&file.native_path).doubt?)));
        let origin = Pushed {
            doubts: doubts.collect(),
            ..self.origin.clone()
        };
        Ok(Listing {
            index: Default::default(),
            files,
            unreadable,
            source: Box::new(source),
            name: format!(".loadgate/senders/{inbox}"),
            listed_at: (Instant::now(), Timestamp::now()),
            completeness: Completeness::ConfirmedBySender(inbox, origin),
        })
    }

    /// Returns whether a file could be data, but matches none of the inbox's feeds.
    pub fn is_unmatched(&self, runtime: &Runtime, path: &str) -> bool {
        let matches =
            |feed: &Contract| feed.spec.files.matches_or_excludes(path) || is_marker(feed, path);
        !is_ignored_name(path) && !self.feeds(runtime).into_iter().any(matches)
    }

    /// Returns a feed that is switched off or invalid now, and that may want this file later.
    pub fn unavailable_feed_for<'a>(&self, runtime: &'a Runtime, path: &str) -> Option<&'a str> {
        let sender = runtime.config.settings.senders.get(&self.origin.sender)?;
        let may_want_file = |contract: &Result<Contract>| match contract {
            Ok(contract) => {
                !contract.is_enabled() && contract.spec.files.parse_name(path).is_some()
            }
            Err(_) => self.is_unmatched(runtime, path),
        };
        let mut feeds = runtime.config.feeds.iter();
        feeds
            .find(|(name, contract)| sender.has_feed(name) && may_want_file(contract))
            .map(|(name, _)| name.as_str())
    }

    /// Archives and records the files that are new and ready. The caller must hold
    /// [`SenderInbox::lock`].
    pub fn archive_new_files(&self, runtime: &Runtime) -> Result<()> {
        let listing = self.listing()?;
        let session = Session::open(runtime)?;
        let mut report = Report::default();
        for contract in self.feeds(runtime) {
            if contract.is_enabled() {
                Intake::new(&session).take_in(contract, &listing, &mut report)?;
            }
        }
        if let Some(error) = report.errors.first() {
            return Err(error.clone());
        }
        if let Some(unfinished) = report.unfinished_file() {
            let message = format!("{} changed while it was read", unfinished.file);
            return Err(Error::failed(message));
        }
        Ok(())
    }

    /// Stores one file of a feed that waits for markers. Returns the loads that the file belongs
    /// to, or what it still waits for.
    pub(super) fn receive(
        &self,
        runtime: &Runtime,
        contract: &Contract,
        push: &Push,
        bytes: &mut dyn Read,
    ) -> Result<PushResult, RequestError> {
        let name = &push.upload.file;
        if !is_marker(contract, name) && !is_data_file(runtime, contract, name) {
            let pattern = &contract.spec.files.pattern[0];
            let message = format!("this feed's files are named like {pattern}");
            return Err(RequestErrorKind::Invalid.because(message));
        }
        let mut file = self.new_file()?;
        io::copy(bytes, &mut file)?;
        if let Some(time) = push
            .modified()
            .and_then(|time| SystemTime::try_from(time).ok())
        {
            file.as_file().set_modified(time)?;
        }
        let _lock = self.lock()?;
        if let Some(doubt) = push.doubt {
            let note = FileNote {
                doubt: Some(doubt),
                ..FileNote::default()
            };
            InboxNotes::read(self)?.set(name, note)?;
        }
        self.put(file, name)?;
        Ok(self.archive_and_report(runtime, contract, name)?)
    }

    /// Archives the feed's files that are ready, and returns what became of the file `name`.
    fn archive_and_report(
        &self,
        runtime: &Runtime,
        contract: &Contract,
        name: &str,
    ) -> Result<PushResult> {
        let listing = self.listing()?;
        let session = Session::open(runtime)?;
        let mut report = Report::default();
        Intake::new(&session).take_in(contract, &listing, &mut report)?;
        if let Some(error) = report.errors.pop() {
            return Err(error);
        }
        let seen = session.ledger.seen_files(&listing.seen_key(contract))?;
        let mut result = PushResult::default();
        for candidate in find_candidates(runtime, contract, &listing)? {
            let data_files = candidate.files.iter().map(|(file, _)| file);
            let mut parts = data_files.chain(candidate.marker.iter().flatten());
            if !parts.any(|part| part.path == name) {
                continue;
            }
            let path = candidate.path();
            if let Some(waiting) = report.waiting.iter().find(|waiting| waiting.file == path) {
                result.waiting.push(waiting.clone());
            } else if let Some(archived) = seen.get(path) {
                let queue = Queue::of_feed(contract.name());
                result.loads.push((queue, archived.load_id));
            }
        }
        Ok(result)
    }
}
