//! Checks that a sender may push a file, then archives the file and records its load.

use std::io::Read;
use std::sync::atomic::{AtomicUsize, Ordering};

use jiff::Timestamp;

use super::delivery_name::check_is_not_misnamed;
use super::request_error::{RequestError, RequestErrorKind};
use super::result::PushResult;
use super::sender_inbox::{SenderInbox, is_marker};
use super::size_and_checksum::{CheckedBytes, SizeLimits, check_size};
use super::table_contract::{ColumnMatch, contract_for_file, table_contract};
use crate::archive::Archive;
use crate::config::{Contract, Principal};
use crate::engine::intake::Intake;
use crate::engine::intake::candidates::new_candidate;
use crate::engine::session::Session;
use crate::ledger::{Arrived, Doubt, Pushed, Queue};
use crate::model::decision::{Mode, SourceMail};
use crate::model::protocol::Upload;
use crate::model::wording::quoted;
use crate::model::{LoadId, Result};
use crate::project::Runtime;
use crate::project::storage::Storage;
use crate::source::ListedFile;

/// The number of pushes that are being archived now. Compressing on several threads takes memory,
/// so a push does that only if it is the only one.
static PUSHES_IN_PROGRESS: AtomicUsize = AtomicUsize::new(0);

/// A request to push one file.
pub struct Push<'a> {
    pub sender: &'a Principal,
    /// How the file came, in the words that the trace uses, such as `HTTP` or `mail`.
    pub way: &'static str,
    /// The file's description. Its `size` is 0 if the size is not known.
    pub upload: &'a Upload,
    pub crc32: Option<u32>,
    /// A key that is the same when the request is repeated, if a repeat can be recognised.
    pub idempotency_key: Option<String>,
    /// A reason to hold the file.
    pub doubt: Option<Doubt>,
    pub mail: Option<SourceMail>,
}

impl Push<'_> {
    fn origin(&self) -> Pushed {
        Pushed::new(&self.sender.name, self.way)
            .with_doubt(&self.upload.file, self.doubt)
            .with_mail(self.mail.clone())
    }

    pub(super) fn modified(&self) -> Option<Timestamp> {
        Timestamp::from_millisecond(self.upload.modified?).ok()
    }
}

/// Fails unless `name` is a plain file name, with no folder.
pub fn check_file_name(name: &str) -> Result<(), RequestError> {
    let is_forbidden = |c: char| c.is_control() || matches!(c, '/' | '\\');
    if matches!(name, "" | "." | "..") || name.len() > 255 || name.contains(is_forbidden) {
        return Err(RequestErrorKind::Invalid.because(format!(
            "{} is not a file's name of up to 255 bytes, with no folder",
            quoted(name)
        )));
    }
    Ok(())
}

/// Checks a pushed file, archives it and records it.
#[derive(Clone, Copy)]
pub struct PushReceiver<'a> {
    runtime: &'a Runtime,
    /// What goes before the file's name, for a pattern that has folders.
    folder: &'a str,
}

impl<'a> PushReceiver<'a> {
    pub fn new(runtime: &'a Runtime) -> Self {
        Self {
            runtime,
            folder: "",
        }
    }

    pub(super) fn in_folder(self, folder: &'a str) -> Self {
        Self { folder, ..self }
    }

    /// Returns a feed's contract, if the feed takes files from this sender now. The error does not
    /// reveal whether a feed exists that the sender may not use.
    pub fn contract_for_sender(
        &self,
        sender: &Principal,
        feed: &str,
    ) -> Result<&Contract, RequestError> {
        let config = &self.runtime.config;
        let shown = quoted(feed);
        if !config.may_deliver(sender, feed) {
            let message = format!("{} may not deliver to {shown}", sender.name);
            return Err(RequestErrorKind::Forbidden.because(message));
        }
        match config.feeds.get(feed) {
            None => Err(RequestErrorKind::NotFound.because(format!("there is no feed {shown}"))),
            Some(Err(error)) => Err(error.clone().into()),
            Some(Ok(contract)) if contract.is_enabled() => Ok(contract),
            _ => {
                Err(RequestErrorKind::Conflict.because(format!("the feed {shown} is switched off")))
            }
        }
    }

    /// Checks that an upload is allowed, before any of its bytes are read. Returns the feed's
    /// contract, or `None` if the upload is for a table that has no feed.
    pub fn check_upload(
        &self,
        sender: &Principal,
        upload: &Upload,
    ) -> Result<Option<&Contract>, RequestError> {
        let config = &self.runtime.config;
        let rights = sender
            .sender_name()
            .and_then(|name| config.settings.senders.get(name));
        let name = &upload.name;
        let is_table =
            rights.is_some_and(|rights| rights.has_table(name)) && !config.feeds.contains_key(name);
        let contract = if is_table {
            None
        } else {
            Some(self.contract_for_sender(sender, name)?)
        };
        if upload.purge && !rights.is_some_and(|rights| rights.purge) {
            let message = format!("{} may not purge a table", sender.name);
            return Err(RequestErrorKind::Forbidden.because(message));
        }
        check_file_name(&upload.file)?;
        check_size(upload.size, config.settings.limits.upload_bytes)?;
        let Some(contract) = contract else {
            table_contract(self.runtime, upload, ColumnMatch::ByHeader)?;
            return Ok(None);
        };
        let mode = contract.spec.table.mode;
        if upload.purge && mode != Mode::Replace {
            return Err(RequestErrorKind::Invalid.because(format!(
                "{name} is a feed in {} mode, so an upload cannot purge it",
                mode.as_str()
            )));
        }
        Ok(Some(contract))
    }

    /// Returns the result of an earlier request with the same idempotency key, if there was one.
    pub(super) fn earlier_result(&self, key: Option<&str>) -> Result<Option<PushResult>> {
        let Some(key) = key else { return Ok(None) };
        let ledger = Session::open(self.runtime)?.ledger;
        let Some(ids) = ledger.push_outcome(key)? else {
            return Ok(None);
        };
        let mut result = PushResult::default();
        for id in ids.split(' ').filter_map(|id| id.parse().ok()) {
            result.loads.push((ledger.load_record(id)?.queue, id));
        }
        Ok(Some(result))
    }

    /// Archives and records a file. No database connection is held while its bytes arrive.
    pub fn receive(&self, push: &Push, bytes: &mut dyn Read) -> Result<PushResult, RequestError> {
        let limits = SizeLimits::of(self.runtime, &push.sender.name)?;
        self.receive_within(limits, push, bytes)
    }

    pub(super) fn receive_within(
        &self,
        mut limits: SizeLimits,
        push: &Push,
        bytes: &mut dyn Read,
    ) -> Result<PushResult, RequestError> {
        let feed = self.check_upload(push.sender, push.upload)?;
        if let Some(result) = self.earlier_result(push.idempotency_key.as_deref())? {
            return Ok(result);
        }
        if let Some(contract) = feed {
            check_is_not_misnamed(contract, &format!("{}{}", self.folder, push.upload.file))?;
        }
        limits.allow(self.runtime, push.upload.size)?;
        let bytes = CheckedBytes::within(bytes, self.runtime, &mut limits, push.crc32);
        match feed {
            Some(contract) if contract.spec.needs_marker() => {
                self.receive_into_inbox(push, contract, bytes)
            }
            Some(contract) if is_marker(contract, &push.upload.file) => Ok(PushResult::default()),
            _ => self.receive_into_archive(push, feed, bytes),
        }
    }

    /// Stores a file in the sender's inbox, where it waits until its marker is there too.
    fn receive_into_inbox(
        &self,
        push: &Push,
        contract: &Contract,
        mut bytes: CheckedBytes,
    ) -> Result<PushResult, RequestError> {
        let inbox = SenderInbox::of_feed(self.runtime, push.origin(), contract.name());
        let received = inbox.receive(self.runtime, contract, push, &mut bytes);
        let result = bytes.finish(received)?;
        if let Some(key) = &push.idempotency_key {
            let ids: Vec<_> = result.loads.iter().map(|(_, id)| id.to_string()).collect();
            let session = Session::open(self.runtime)?;
            session.ledger.record_push(key, &ids.join(" "))?;
        }
        Ok(result)
    }

    fn receive_into_archive(
        &self,
        push: &Push,
        feed: Option<&Contract>,
        mut bytes: CheckedBytes,
    ) -> Result<PushResult, RequestError> {
        let upload = push.upload;
        let archive = Storage::new(self.runtime).archive()?;
        let is_only_push = PUSHES_IN_PROGRESS.fetch_add(1, Ordering::Relaxed) == 0;
        let stored = archive.store(&mut bytes, if is_only_push { upload.size } else { 0 });
        PUSHES_IN_PROGRESS.fetch_sub(1, Ordering::Relaxed);
        let content = bytes.finish(stored.map_err(RequestError::from))?;

        let (queue, contract) = match feed {
            Some(contract) => (Queue::of_feed(contract.name()), contract.clone()),
            None => contract_for_file(self.runtime, upload, &archive, &content)?,
        };
        let files = &contract.spec.files;
        let path = format!("{}{}", self.folder, upload.file);
        let name_parts = files.parse_given_name(&path).unwrap_or_default();
        let modified = push.modified().unwrap_or(self.runtime.exact_now());
        let file = ListedFile::piped(path.into(), modified);
        let arrived = Arrived {
            again: upload.again || feed.is_none(),
            pushed: Some(push.origin()),
            ..new_candidate(self.runtime, files, file, name_parts)?.arrived(vec![content])
        };
        let session = self.open_session(archive)?;
        let recorded = record_load(&session, push, &queue, &contract, arrived);
        drop(session);
        match recorded {
            Ok(id) => Ok(PushResult {
                loads: vec![(queue, id)],
                ..PushResult::default()
            }),
            // The same request may have been recorded first on another connection.
            Err(error) => Ok(self
                .earlier_result(push.idempotency_key.as_deref())?
                .ok_or(error)?),
        }
    }

    fn open_session(&self, archive: Archive) -> Result<Session<'a>> {
        Ok(Session {
            archive,
            ..Session::open(self.runtime)?
        })
    }
}

/// Records the load and the request's idempotency key in one transaction.
fn record_load(
    session: &Session,
    push: &Push,
    queue: &Queue,
    contract: &Contract,
    arrived: Arrived,
) -> Result<LoadId> {
    let intake = Intake::new(session);
    intake.in_recording_transaction(contract, || {
        if let Some(feed) = queue.feed() {
            session.ledger.register_feed(feed, true)?;
        }
        let id = intake.record(queue, contract, arrived)?;
        if let Some(key) = &push.idempotency_key {
            session.ledger.record_push(key, &id.to_string())?;
        }
        Ok(id)
    })
}
