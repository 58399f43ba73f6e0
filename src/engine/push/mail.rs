//! Passes a mail's attachments to the feeds of its sender.

use std::collections::HashMap;
use std::io::Write;

use sha2::{Digest, Sha256};

use super::receiver::{Push, PushReceiver};
use super::request_error::{RequestError, RequestErrorKind};
use super::result::PushResult;
use super::sender_inbox::{SenderInbox, is_marker};
use super::size_and_checksum::SizeLimits;
use crate::config::{Contract, Principal, Role, Settings};
use crate::engine::session::Session;
use crate::ledger::{Doubt, TraceEvent};
use crate::mail::{Attachment, Mail, is_image_or_signature};
use crate::model::protocol::Upload;
use crate::model::wording::{list, quoted};
use crate::model::{Error, Result};
use crate::project::Runtime;
use crate::source::is_ignored_name;

/// Returns a hash that is the same whenever this mail is posted.
fn digest(mail: &Mail) -> String {
    let files: Vec<_> = mail
        .attachments
        .iter()
        .map(|file| (&file.name, hex::encode(Sha256::digest(&file.bytes))))
        .collect();
    let envelope = &mail.envelope;
    let content = serde_json::json!([envelope.from, mail.identity, envelope.subject, files]);
    hex::encode(Sha256::digest(content.to_string()))
}

/// Returns whether a feed takes an attachment of this name, from a mail that is for it.
fn takes_name(contract: &Contract, name: &str) -> bool {
    let is_data = contract.spec.files.parse_name(name).is_some() && !is_ignored_name(name);
    is_data || is_marker(contract, name)
}

/// Passes a mail's attachments to their feeds.
#[derive(Clone, Copy)]
pub struct MailReceiver<'a> {
    runtime: &'a Runtime,
}

impl<'a> MailReceiver<'a> {
    pub fn new(runtime: &'a Runtime) -> Self {
        Self { runtime }
    }

    pub fn trace_warning(&self, message: String) -> Result<()> {
        let session = Session::open(self.runtime)?;
        let event = TraceEvent::new("warning", "mail", message, self.runtime.now());
        session.ledger.trace(event)
    }

    fn settings(&self) -> &'a Settings {
        &self.runtime.config.settings
    }

    /// Returns the loads that were recorded, and the reason why anything else was not. That reason
    /// is also written to the trace.
    pub fn receive_mail(&self, mail: &Mail) -> Result<(PushResult, Option<Error>), RequestError> {
        let digest = digest(mail);
        if let Some(signature) = &mail.signature {
            self.check_signature_is_unused(signature, &digest)?;
        }
        let mut result = PushResult::default();
        let problem = match mail.envelope.senders(self.settings()).next() {
            None => Some("was not loaded: no sender has that address".to_owned()),
            Some(sender) => self.route_attachments(mail, &digest, sender, &mut result)?,
        };
        let Some(problem) = problem else {
            return Ok((result, None));
        };
        let message = format!("{} {problem}", mail.envelope);
        self.trace_warning(message.clone())?;
        Ok((result, Some(Error::refused(message))))
    }

    /// Records which mail a signature came with, and fails if it came with another mail before.
    fn check_signature_is_unused(&self, signature: &str, digest: &str) -> Result<(), RequestError> {
        let ledger = Session::open(self.runtime)?.ledger;
        let key = format!("signature:{signature}");
        match ledger.push_outcome(&key)? {
            None => Ok(ledger.record_push(&key, digest)?),
            Some(signed) if signed == digest => Ok(()),
            Some(_) => {
                Err(RequestErrorKind::Forbidden.because("this signature was for another mail"))
            }
        }
    }

    /// Pushes each attachment to the feeds that take it, and stores the rest in the sender's inbox.
    /// Returns the end of a sentence about the mail, if a person should be told something.
    fn route_attachments(
        &self,
        mail: &Mail,
        digest: &str,
        sender: &str,
        result: &mut PushResult,
    ) -> Result<Option<String>, RequestError> {
        let is_pushed = self.push_to_feeds(mail, digest, result)?;
        let mut unmatched = Vec::new();
        for (attachment, is_pushed) in mail.attachments.iter().zip(&is_pushed) {
            if !is_pushed && !is_image_or_signature(&attachment.name) {
                unmatched.push(attachment);
            }
        }
        if unmatched.is_empty() {
            if is_pushed.contains(&true) {
                return Ok(None);
            }
            return Ok(Some("has no file to load".to_owned()));
        }
        self.fail_if_a_feed_is_unavailable(mail, &unmatched)?;
        self.store_in_inbox(sender, &unmatched)?;
        Ok(Some(format!(
            "has {}, which no feed of its sender takes; `loadgate status` says where it is kept",
            list(unmatched.iter().map(|file| quoted(&file.name)))
        )))
    }

    /// Pushes the attachments, markers last. Returns for each attachment whether a feed took it.
    fn push_to_feeds(
        &self,
        mail: &Mail,
        digest: &str,
        result: &mut PushResult,
    ) -> Result<Vec<bool>, RequestError> {
        let config = &self.runtime.config;
        let mut is_pushed = vec![false; mail.attachments.len()];
        // A date in the future would make every later mail look older.
        let time = mail.date.map(|date| date.min(self.runtime.exact_now()));
        let source_mail = mail
            .envelope
            .source_mail(digest.to_owned(), time, &config.settings);
        for contract in config.enabled() {
            let feed = contract.name();
            let Some(sender) = mail.envelope.sender_for(contract, &config.settings) else {
                continue;
            };
            let sender = &Principal {
                name: sender.to_owned(),
                role: Role::Sender,
                created_at: self.runtime.now(),
            };
            let mut matching: Vec<_> = mail.attachments.iter().enumerate().collect();
            matching.retain(|(_, file)| takes_name(contract, &file.name));
            if contract.spec.needs_marker() {
                // Until the marker comes, a second file of one name would overwrite the first.
                let mut first_of_name = HashMap::new();
                matching.retain(|(_, file)| {
                    **first_of_name.entry(&file.name).or_insert(&file.bytes) == file.bytes
                });
            }
            matching.sort_by_key(|(_, file)| is_marker(contract, &file.name));
            for (index, Attachment { name, bytes }) in matching {
                let key = if mail.identity.is_empty() {
                    None
                } else {
                    Some(format!("mail:{digest}:{index}:{feed}"))
                };
                let upload = Upload {
                    name: feed.to_owned(),
                    file: name.clone(),
                    size: bytes.len() as u64,
                    ..Upload::default()
                };
                let push = Push {
                    sender,
                    way: "mail",
                    upload: &upload,
                    crc32: None,
                    doubt: mail
                        .envelope
                        .failed_check(&config.settings)
                        .map(Doubt::from),
                    idempotency_key: key,
                    mail: Some(source_mail.clone()),
                };
                let received = PushReceiver::new(self.runtime).receive(&push, &mut &bytes[..])?;
                result.loads.extend(received.loads);
                is_pushed[index] = true;
            }
        }
        Ok(is_pushed)
    }

    /// Fails if a feed that is switched off or invalid may want one of the attachments. The
    /// provider then keeps the mail, and sends it again later.
    fn fail_if_a_feed_is_unavailable(&self, mail: &Mail, unmatched: &[&Attachment]) -> Result<()> {
        let settings = self.settings();
        for (name, contract) in &self.runtime.config.feeds {
            let may_want_one = match contract {
                Ok(contract) => {
                    !contract.is_enabled()
                        && mail.envelope.sender_for(contract, settings).is_some()
                        && unmatched
                            .iter()
                            .any(|file| takes_name(contract, &file.name))
                }
                Err(_) => mail
                    .envelope
                    .senders(settings)
                    .any(|sender| settings.senders[sender].has_feed(name)),
            };
            if may_want_one {
                return Err(Error::failed(format!(
                    "a mail waits for the feed {name}, which is switched off or wrong"
                )));
            }
        }
        Ok(())
    }

    fn store_in_inbox(
        &self,
        sender: &str,
        attachments: &[&Attachment],
    ) -> Result<(), RequestError> {
        let inbox = SenderInbox::of_mail(self.runtime, sender);
        for Attachment { name, bytes } in attachments {
            let mut limits = SizeLimits::of(self.runtime, sender)?;
            limits.allow(self.runtime, bytes.len() as u64)?;
            let _lock = inbox.lock()?;
            let mut file = inbox.new_file()?;
            let folder = hex::encode(&Sha256::digest(bytes)[..4]);
            fs_err::create_dir_all(inbox.folder.join(&folder))?;
            file.write_all(bytes)?;
            inbox.put(file, &format!("{folder}/{name}"))?;
        }
        Ok(())
    }
}
