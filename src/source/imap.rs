//! The attachments in a folder of a mailbox, as a source.
//!
//! A mail never changes, so each is looked at once. Only a known sender's mail is downloaded whole.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::scanned_bytes::ScannedBytes;
use super::{
    Consumer, ListedFile, ListedMail, ReadOutcome, Removal, Scan, ScanCache, Source, Unreadable,
    UnreadableKind,
};
use crate::config::Settings;
use crate::mail::{Envelope, mime};
use crate::model::wording::count;
use crate::model::{Error, Result, locked};
use crate::net::{ImapTarget, MailEntry, Mailbox, RetryError, retry};

const HEADERS_PER_REQUEST: usize = 200;

pub struct ImapSource {
    target: ImapTarget,
    cache: ScanCache,
    settings: Settings,
    scanned_bytes: ScannedBytes,
    /// The connection is opened on first use, and again after any error.
    connection: Mutex<Option<Mailbox>>,
}

/// What the scans so far have read of the folder.
#[derive(Default, Serialize, Deserialize)]
struct KnownFolder {
    uid_validity: u32,
    mails: BTreeMap<u32, KnownMail>,
}

#[derive(Serialize, Deserialize)]
struct KnownMail {
    envelope: Envelope,
    contents: Contents,
}

#[derive(Serialize, Deserialize)]
enum Contents {
    /// Only the header has been read. It may show that the mail has no attachment.
    NotDownloaded {
        may_have_files: bool,
    },
    Attachments(Vec<KnownAttachment>),
    Damaged(Error),
}

#[derive(Serialize, Deserialize)]
struct KnownAttachment {
    name: String,
    size: u64,
    sha256: String,
}

impl KnownMail {
    fn from_header(header: &[u8]) -> Self {
        // A mail with no author belongs to no sender.
        let mail = mime::parse(header, &|_| false).unwrap_or_default();
        let is_text = |kind: &str| {
            ["text/plain", "text/html", "multipart/alternative"]
                .iter()
                .any(|text| kind.starts_with(text))
        };
        let may_have_files = mail
            .headers
            .values("content-type")
            .any(|kind| !is_text(&kind.to_lowercase()));
        Self {
            envelope: mail.envelope,
            contents: Contents::NotDownloaded { may_have_files },
        }
    }
}

impl ImapSource {
    pub fn new(target: ImapTarget, cache: ScanCache, settings: &Settings) -> Self {
        Self {
            target,
            cache,
            settings: settings.clone(),
            scanned_bytes: ScannedBytes::default(),
            connection: Mutex::default(),
        }
    }

    fn with_mailbox<T>(
        &self,
        mut work: impl FnMut(&mut Mailbox) -> Result<T, RetryError>,
    ) -> Result<T> {
        retry(self.target.network.retries, || {
            let mut slot = locked(&self.connection);
            let mut mailbox = slot.take().map_or_else(|| self.target.connect(), Ok)?;
            let result = work(&mut mailbox)?;
            *slot = Some(mailbox);
            Ok(result)
        })
    }

    /// Brings `known` up to date, and returns the folder's mail.
    fn refresh(
        &self,
        mailbox: &mut Mailbox,
        known: &mut KnownFolder,
    ) -> Result<Vec<MailEntry>, RetryError> {
        let entries = mailbox.list()?;
        let is_same_folder = known.uid_validity == mailbox.uid_validity;
        known.uid_validity = mailbox.uid_validity;
        known.mails.retain(|uid, _| {
            is_same_folder && entries.binary_search_by_key(uid, |entry| entry.uid).is_ok()
        });
        let uids = entries.iter().map(|entry| entry.uid);
        let new_uids: Vec<_> = uids.filter(|uid| !known.mails.contains_key(uid)).collect();
        for uids in new_uids.chunks(HEADERS_PER_REQUEST) {
            for (uid, header) in mailbox.headers(uids)? {
                known.mails.insert(uid, KnownMail::from_header(&header));
            }
        }
        for entry in &entries {
            if let Some(mail) = known.mails.get_mut(&entry.uid)
                && matches!(mail.contents, Contents::NotDownloaded { .. })
                && mail.envelope.has_sender(&self.settings)
                && entry.size <= self.settings.limits.mail_bytes
            {
                mail.contents = self.download(mailbox, entry.uid)?;
            }
        }
        Ok(entries)
    }

    fn download(&self, mailbox: &mut Mailbox, uid: u32) -> Result<Contents, RetryError> {
        let mail = match mime::parse(&mailbox.download(uid)?, &|_| true) {
            Ok(mail) => mail,
            Err(problem) => return Ok(Contents::Damaged(Error::failed(problem))),
        };
        let mut attachments = Vec::new();
        for attachment in mail.attachments {
            let content = self
                .scanned_bytes
                .add(&mut &attachment.bytes[..])
                .map_err(Error::from)?;
            attachments.push(KnownAttachment {
                name: attachment.name,
                size: content.size,
                sha256: content.sha256,
            });
        }
        Ok(Contents::Attachments(attachments))
    }

    fn add_to_scan(
        &self,
        scan: &mut Scan,
        uid_validity: u32,
        entry: &MailEntry,
        known: &KnownMail,
    ) {
        let mail = Arc::new(ListedMail {
            uid_validity,
            uid: entry.uid,
            envelope: known.envelope.clone(),
        });
        let has_sender = mail.envelope.has_sender(&self.settings);
        let error = match &known.contents {
            Contents::Attachments(attachments) => {
                return scan
                    .files
                    .extend(listed_files(&mail, entry.received, attachments));
            }
            Contents::Damaged(error) => error.clone(),
            Contents::NotDownloaded { .. } if has_sender => {
                let limit = count(self.settings.limits.mail_bytes, "byte");
                Error::failed(format!("it is past {limit} (mail_bytes under [limits])"))
            }
            Contents::NotDownloaded {
                may_have_files: true,
            } => Error::failed("no sender has that address"),
            Contents::NotDownloaded { .. } => return,
        };
        scan.unreadable.push(Unreadable {
            path: mail.envelope.to_string(),
            error: error.at(&mail.envelope),
            kind: UnreadableKind::Mail(mail),
        });
    }
}

/// Lists a mail's attachments. Each mail counts as a folder of its own, since names repeat.
fn listed_files(
    mail: &Arc<ListedMail>,
    received: Timestamp,
    attachments: &[KnownAttachment],
) -> Vec<ListedFile> {
    let mut uses = HashMap::<&str, u32>::new();
    let mut files = Vec::new();
    for KnownAttachment { name, size, sha256 } in attachments {
        let repeat = uses
            .entry(name)
            .and_modify(|repeat| *repeat += 1)
            .or_default();
        let key = format!("{}.{:010}.{repeat:03}/{name}", mail.uid_validity, mail.uid);
        files.push(ListedFile {
            version: format!("{key}:{sha256}"),
            native_path: key.into(),
            mail: Some(mail.clone()),
            // A mail arrives whole, so it needs no quiet time.
            ..ListedFile::remote(name.clone(), *size, received, Timestamp::UNIX_EPOCH, "")
        });
    }
    files
}

/// Returns the UID of the file's mail, if the folder still has that mail.
fn current_uid(mailbox: &mut Mailbox, file: &ListedFile) -> Result<Option<u32>, RetryError> {
    match &file.mail {
        Some(mail)
            if mail.uid_validity == mailbox.uid_validity && mailbox.contains(mail.uid)? =>
        {
            Ok(Some(mail.uid))
        }
        _ => Ok(None),
    }
}

impl Source for ImapSource {
    fn scan(&self, _depth: Option<usize>) -> Result<Scan> {
        self.cache.update(|known: &mut KnownFolder| {
            let mut scan = Scan::default();
            for entry in self.with_mailbox(|mailbox| self.refresh(mailbox, known))? {
                self.add_to_scan(
                    &mut scan,
                    known.uid_validity,
                    &entry,
                    &known.mails[&entry.uid],
                );
            }
            Ok(scan.sorted())
        })
    }

    fn read(&self, file: &ListedFile, consume: Consumer) -> Result<ReadOutcome> {
        let sha256 = file.version.rsplit(':').next().unwrap_or("");
        let is_there = self.with_mailbox(|mailbox| {
            let Some(uid) = current_uid(mailbox, file)? else {
                return Ok(false);
            };
            if !self.scanned_bytes.contains(sha256) {
                self.download(mailbox, uid)?;
            }
            Ok(true)
        })?;
        Ok(ReadOutcome::whole_if(
            is_there && self.scanned_bytes.pass_on(sha256, consume)?,
        ))
    }

    /// Removes the whole mail, with its other attachments.
    fn remove(&self, file: &ListedFile, removal: Removal) -> Result<bool> {
        self.with_mailbox(|mailbox| {
            let Some(uid) = current_uid(mailbox, file)? else {
                return Ok(false);
            };
            match removal {
                Removal::Delete => mailbox.delete(uid)?,
                Removal::MoveInto(folder) => mailbox.move_into(uid, folder)?,
            }
            Ok(true)
        })
    }
}
