//! The rules that say which sender a mail is from, which feeds it is for, and whether it is genuine.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::config::{Contract, Glob, MailCheck, Settings};
use crate::model::decision::SourceMail;
use crate::model::wording::quoted;

/// All that the rules need to know about a mail.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Envelope {
    /// The author's address. It is empty unless the mail names exactly one author.
    pub from: String,
    pub to: Vec<String>,
    pub subject: String,
    pub passed: PassedChecks,
    pub findings: Findings,
}

/// What the receiving server said of each check, as a clause for a message. No rule reads it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Findings {
    pub dkim: String,
    pub spf: String,
}

/// The checks that a mail passed for its author's own domain.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PassedChecks {
    pub dkim: bool,
    pub spf: bool,
}

impl Envelope {
    /// Returns the names of the senders whose `emails` match the author.
    pub fn senders<'a>(&self, settings: &'a Settings) -> impl Iterator<Item = &'a str> {
        let is_author = |glob: &Glob| !self.from.is_empty() && glob.matches(&self.from);
        let senders = settings.senders.iter();
        senders
            .filter(move |(_, sender)| sender.emails.iter().any(is_author))
            .map(|(name, _)| name.as_str())
    }

    /// Returns whether the author is any sender's.
    pub fn has_sender(&self, settings: &Settings) -> bool {
        self.senders(settings).next().is_some()
    }

    /// Returns the sender in whose name a feed takes this mail, if it does.
    pub fn sender_for<'a>(&self, contract: &Contract, settings: &'a Settings) -> Option<&'a str> {
        let files = &contract.spec.files;
        let fits = |globs: &[Glob], texts: &[String]| {
            globs.is_empty()
                || globs
                    .iter()
                    .any(|glob| texts.iter().any(|text| glob.matches(text)))
        };
        if !fits(&files.mail_to, &self.to)
            || !fits(&files.mail_subject, std::slice::from_ref(&self.subject))
        {
            return None;
        }
        self.senders(settings)
            .find(|name| settings.senders[*name].has_feed(contract.name()))
    }

    /// Returns the check that the settings require, if the mail did not pass it.
    pub fn failed_check(&self, settings: &Settings) -> Option<MailCheck> {
        settings.mail.require.filter(|check| match check {
            MailCheck::Dkim => !self.passed.dkim,
            MailCheck::Spf => !self.passed.spf,
        })
    }

    /// Returns what the ledger keeps of the mail with each of its attachments.
    pub fn source_mail(
        &self,
        id: String,
        time: Option<Timestamp>,
        settings: &Settings,
    ) -> SourceMail {
        let finding = self.failed_check(settings).map(|check| match check {
            MailCheck::Dkim => self.findings.dkim.clone(),
            MailCheck::Spf => self.findings.spf.clone(),
        });
        SourceMail {
            id,
            time,
            from: self.from.clone(),
            finding,
        }
    }
}

impl fmt::Display for Envelope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the mail {} from {}",
            quoted(&self.subject),
            quoted(&self.from)
        )
    }
}
