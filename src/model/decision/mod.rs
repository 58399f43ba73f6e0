//! Decides whether a delivered file is loaded, held or skipped, given the earlier loads of its
//! series.
//!
//! Every command calls [`decide`] before reading a file. It calls it again inside the publishing
//! transaction, where no other command can make the answer out of date.

mod duplicates;
mod objections;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use jiff::civil::{Date, DateTime};
use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::duplicates::duplicate_reason;
use self::objections::{
    counted_twice, from_older_mail, from_the_future, out_of_order, resent, twice_in_one_mail,
};
use super::{DeliveredFile, LoadId, Objection, Status};

/// How a file's rows meet those already in the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Mode {
    /// They take the place of all the table's rows.
    Replace,
    /// They are added.
    Append,
    /// They update the rows with the same key, and the rest are added.
    Upsert,
    /// They take the place of the rows whose `by` values occur in the file.
    ReplaceBy,
    /// A row that differs from the one with its key starts a new version, from the file's date.
    History,
}

impl Mode {
    /// The word that a contract uses.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Replace => "replace",
            Self::Append => "append",
            Self::Upsert => "upsert",
            Self::ReplaceBy => "replace_by",
            Self::History => "history",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnResend {
    #[default]
    Hold,
    Replace,
    Append,
}

/// The parts of the contract, and the date, that the decision depends on.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub mode: Mode,
    pub on_resend: OnResend,
    /// A process consumes each file, so a later one makes no earlier one pointless.
    pub every_file_counts: bool,
    /// The name of an archive's member is a column's value, and so is part of the content.
    pub loads_member_names: bool,
    pub today: Date,
}

/// The mail that a delivery was attached to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceMail {
    /// A text that is the same for all its attachments.
    pub id: String,
    /// When the mailbox received it or, if a provider posted it, its `Date`.
    pub time: Option<Timestamp>,
    pub from: String,
    /// What the receiving server said of the required check, if the mail did not pass it.
    pub finding: Option<String>,
}

impl SourceMail {
    pub fn is_later_than(&self, other: &Self) -> bool {
        other.time.is_some() && self.time > other.time
    }
}

/// What tells one delivered file, or one set of files, from another.
#[derive(Clone, Debug, Default)]
pub struct Identity {
    pub files: Vec<DeliveredFile>,
    /// The hash of the delivered bytes.
    pub sha256: String,
    /// The hash of the unpacked content, if that is known.
    pub content_sha256: Option<String>,
    pub delivery: String,
    pub name_date: Option<DateTime>,
    pub archived_at: Timestamp,
    pub mail: Option<SourceMail>,
}

impl Identity {
    pub fn has_content_of(&self, other: &Self) -> bool {
        self.sha256 == other.sha256 || self.content_or_bytes() == other.content_or_bytes()
    }

    /// Returns the content's hash. A file that was never unpacked is assumed to be a plain one.
    fn content_or_bytes(&self) -> &str {
        self.content_sha256.as_ref().unwrap_or(&self.sha256)
    }

    /// Returns the name and the hash of each member of its archives.
    fn members(&self) -> BTreeSet<(&str, &str)> {
        let parts = self.files.iter().flat_map(|file| &file.parts);
        let members = parts.filter(|part| !part.name.is_empty());
        members
            .map(|part| (part.name.as_str(), part.content.sha256.as_str()))
            .collect()
    }

    fn has_members_of(&self, other: &Self) -> bool {
        self.sha256 == other.sha256 || self.members() == other.members()
    }

    /// Returns whether its files have the names and time stamps that the `earlier` ones had, as
    /// files that are restored from a backup do.
    pub fn has_timestamps_of(&self, earlier: &Self) -> bool {
        let is_same = |(now, then): (&DeliveredFile, &DeliveredFile)| {
            let same_time = match (now.modified, then.modified) {
                // Many backup formats keep only whole seconds.
                (Some(now), Some(then)) => {
                    now == then || Timestamp::from_second(then.as_second()).ok() == Some(now)
                }
                (Some(now), None) => {
                    now.duration_since(earlier.archived_at) < SignedDuration::from_secs(1)
                }
                (None, _) => false,
            };
            // Compressing a file adds an ending, and keeps its time stamp.
            let ending = now.path.strip_prefix(&then.path);
            ending.is_some_and(|ending| ending.is_empty() || ending.starts_with('.')) && same_time
        };
        self.files.len() == earlier.files.len()
            && self.files.iter().zip(&earlier.files).all(is_same)
    }
}

/// What is known about the delivery that is being decided.
#[derive(Clone, Debug, Default)]
pub struct Arrival {
    pub identity: Identity,
    /// A person asked for it even if it is a duplicate.
    pub again: bool,
    /// It was lost when the database was restored, so loads with lower numbers may be newer.
    pub recovered: bool,
    /// The same listing of the source found another version of its delivery.
    pub came_with_another_version: bool,
    /// The version of this delivery whose content this one begins with.
    pub grown_from: Option<LoadId>,
    /// A load of another feed, or of none, that put the same content in the table.
    pub already_in_table: Option<LoadId>,
    /// A load with a later name date whose rows this one's would displace.
    pub displaces_newer: Option<LoadId>,
}

/// A load of the series that was published, superseded, discarded or rolled back.
#[derive(Clone, Debug)]
pub struct Prior {
    pub id: LoadId,
    pub file: String,
    pub status: Status,
    pub identity: Identity,
    pub rows: u64,
    /// The load that has taken its place.
    pub replaced_by: Option<LoadId>,
}

impl Prior {
    /// Returns whether it is a published version of `delivery` that has not been replaced.
    pub fn is_current_version_of(&self, delivery: &str) -> bool {
        self.status == Status::Published
            && self.replaced_by.is_none()
            && self.identity.delivery == delivery
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    /// Publish it if its rows are good, in the place of these versions of its delivery.
    Load { displaces: Vec<LoadId> },
    /// Read it, and leave it to a person. If approved, it displaces these versions.
    Hold {
        objections: Vec<Objection>,
        displaces: Vec<LoadId>,
    },
    /// Leave it unread: its content has been dealt with.
    Duplicate { reason: String },
    /// Leave it unread: a later file has been published.
    Superseded { by: LoadId, reason: String },
}

impl Decision {
    /// Returns the versions whose rows are replaced if the load is published.
    pub fn displaces(&self) -> &[LoadId] {
        match self {
            Self::Load { displaces } | Self::Hold { displaces, .. } => displaces,
            Self::Duplicate { .. } | Self::Superseded { .. } => &[],
        }
    }

    pub fn objections(&self) -> &[Objection] {
        match self {
            Self::Hold { objections, .. } => objections,
            _ => &[],
        }
    }
}

/// Decides what to do with an arrival. `history` must hold the priors that have the arrival's
/// content or delivery, the published one with the latest name date, and the one that was published
/// last. Others make no difference.
pub fn decide(arrival: &Arrival, policy: &Policy, history: &[Prior]) -> Decision {
    if let Some(reason) = duplicate_reason(arrival, policy, history) {
        return Decision::Duplicate { reason };
    }
    let delivery = &arrival.identity.delivery;
    let mut versions: Vec<&Prior> = history
        .iter()
        .filter(|prior| prior.is_current_version_of(delivery))
        .collect();
    versions.sort_by_key(|version| version.id);
    let versions_add_up =
        matches!(policy.mode, Mode::Append | Mode::History) && policy.on_resend == OnResend::Append;

    let newer = published(history)
        .filter(|prior| is_newer(prior, arrival))
        .max_by_key(|prior| (prior.identity.name_date, prior.id));
    let superseded_by = match policy.mode {
        _ if policy.every_file_counts || versions_add_up => None,
        Mode::Replace => newer,
        Mode::Append | Mode::History => versions
            .iter()
            .copied()
            .rfind(|version| is_newer(version, arrival)),
        Mode::Upsert | Mode::ReplaceBy => None,
    };
    if let Some(Prior { id, identity, .. }) = superseded_by {
        let is_dated_later = identity.name_date > arrival.identity.name_date;
        let why = if is_dated_later {
            "has a later date in its name"
        } else {
            "was delivered later"
        };
        return Decision::Superseded {
            by: *id,
            reason: format!("superseded: load {id} {why}"),
        };
    }

    let mut objections = Vec::new();
    objections.extend(from_the_future(arrival, policy));
    objections.extend(out_of_order(arrival, policy, newer));
    if objections.is_empty() && (policy.every_file_counts || !versions_add_up) {
        objections.extend(from_older_mail(arrival, policy, history));
    }
    if !versions_add_up {
        objections.extend(twice_in_one_mail(arrival, &versions));
    }
    if policy.mode == Mode::Append {
        objections.extend(counted_twice(arrival, history));
        objections.extend(resent(arrival, policy, &versions));
    }
    if versions_add_up && arrival.grown_from.is_none() {
        versions.clear();
    }
    let displaces = versions.iter().map(|version| version.id).collect();
    if objections.is_empty() {
        Decision::Load { displaces }
    } else {
        Decision::Hold {
            objections,
            displaces,
        }
    }
}

fn published(history: &[Prior]) -> impl Iterator<Item = &Prior> {
    history
        .iter()
        .filter(|prior| prior.status == Status::Published)
}

fn is_newer(prior: &Prior, arrival: &Arrival) -> bool {
    let theirs = &prior.identity;
    let ours = &arrival.identity;
    match (theirs.name_date, ours.name_date) {
        (Some(their_date), Some(our_date)) if their_date != our_date => their_date > our_date,
        _ => arrival.recovered && theirs.archived_at > ours.archived_at,
    }
}
