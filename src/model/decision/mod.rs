//! What becomes of an arrival, given the series' past.
//!
//! Every way in asks [`decide`] before reading a file, and again inside the publishing
//! transaction, so the answer that counts is given where nothing can change beneath it.

use jiff::civil::{Date, DateTime};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{LoadId, Status};

/// How a file's rows meet those already in the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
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
}

impl Mode {
    /// The word that a contract uses.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Replace => "replace",
            Self::Append => "append",
            Self::Upsert => "upsert",
            Self::ReplaceBy => "replace_by",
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

#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub mode: Mode,
    pub on_resend: OnResend,
    pub today: Date,
}

#[derive(Clone, Debug, Default)]
pub struct Arrival {
    pub sha256: String,
    pub delivery: String,
    pub name_date: Option<DateTime>,
    /// A person asked for it even if it is a duplicate.
    pub again: bool,
    /// The version of this delivery whose bytes this one begins with.
    pub grown_from: Option<LoadId>,
    /// A load with a later name date whose rows this one's would displace.
    pub displaces_newer: Option<LoadId>,
}

/// A load of the series that was published, discarded or rolled back.
#[derive(Clone, Debug)]
pub struct Prior {
    pub id: LoadId,
    pub file: String,
    pub status: Status,
    pub sha256: String,
    pub size: u64,
    pub delivery: String,
    pub name_date: Option<DateTime>,
    pub rows: u64,
    /// A later version of its delivery has taken its place.
    pub displaced: bool,
}

impl Prior {
    /// Whether it is a version of `delivery` whose rows have not been displaced.
    pub fn stands_for(&self, delivery: &str) -> bool {
        self.status == Status::Published && !self.displaced && self.delivery == delivery
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    /// Publish it if its rows are good, in the place of these versions of its delivery.
    Load { displaces: Vec<LoadId> },
    /// Read it, and leave it to a person. If approved, it displaces these versions.
    Hold { reason: String, displaces: Vec<LoadId> },
    /// Leave it unread. The reason starts with `duplicate` or `superseded`.
    Skip { reason: String },
}

impl Decision {
    /// The versions whose rows give way if it is published.
    pub fn displaces(&self) -> &[LoadId] {
        match self {
            Self::Load { displaces } | Self::Hold { displaces, .. } => displaces,
            Self::Skip { .. } => &[],
        }
    }
}

/// `history` must hold the priors that have the arrival's bytes or delivery, and the published
/// one with the latest name date. Others make no difference.
pub fn decide(arrival: &Arrival, policy: &Policy, history: &[Prior]) -> Decision {
    if let Some(reason) = duplicate(arrival, history) {
        return Decision::Skip { reason };
    }
    let newer = published(history)
        .filter(|prior| arrival.name_date.is_some() && prior.name_date > arrival.name_date)
        .max_by_key(|prior| (prior.name_date, prior.id));
    if let (Mode::Replace, Some(newer)) = (policy.mode, newer) {
        let reason = format!("superseded: load {} has a later date in its name", newer.id);
        return Decision::Skip { reason };
    }

    let mut versions: Vec<&Prior> =
        history.iter().filter(|prior| prior.stands_for(&arrival.delivery)).collect();
    versions.sort_by_key(|version| version.id);
    let hold = from_the_future(arrival, policy).or_else(|| match policy.mode {
        Mode::Replace => None,
        Mode::Append => counted_twice(arrival, history).or(resent(arrival, policy, &versions)),
        Mode::Upsert => newer.map(|newer| {
            format!("it is older than load {}, whose rows it could overwrite", newer.id)
        }),
        Mode::ReplaceBy => arrival
            .displaces_newer
            .map(|newer| format!("it would replace rows of load {newer}, which is newer")),
    });

    let adds_to_them = policy.mode == Mode::Append
        && policy.on_resend == OnResend::Append
        && arrival.grown_from.is_none();
    let displaces =
        if adds_to_them { Vec::new() } else { versions.iter().map(|version| version.id).collect() };
    match hold {
        Some(reason) => Decision::Hold { reason, displaces },
        None => Decision::Load { displaces },
    }
}

fn published(history: &[Prior]) -> impl Iterator<Item = &Prior> {
    history.iter().filter(|prior| prior.status == Status::Published)
}

fn duplicate(arrival: &Arrival, history: &[Prior]) -> Option<String> {
    if arrival.again {
        return None;
    }
    let same_bytes = || history.iter().filter(|prior| prior.sha256 == arrival.sha256);
    let own = || same_bytes().filter(|prior| prior.delivery == arrival.delivery);
    // What was last done with these bytes counts: as this delivery, else under any other name.
    let twin = match own().find(|prior| prior.stands_for(&arrival.delivery)) {
        Some(standing) => standing,
        None => match own().max_by_key(|prior| prior.id) {
            Some(displaced) if displaced.status == Status::Published => return None,
            Some(dismissed) => dismissed,
            None if arrival.name_date.is_some() => return None,
            None => same_bytes().max_by_key(|prior| prior.id)?,
        },
    };
    let fate = match twin.status {
        Status::Discarded => ", which was discarded",
        Status::RolledBack => ", which was rolled back",
        _ => "",
    };
    Some(format!("duplicate of load {}{fate}; `loadgate load --again` loads it anyway", twin.id))
}

fn from_the_future(arrival: &Arrival, policy: &Policy) -> Option<String> {
    let date = arrival.name_date?.date();
    (date > policy.today.tomorrow().ok()?)
        .then(|| format!("the date in its name, {date}, is beyond tomorrow"))
}

fn counted_twice(arrival: &Arrival, history: &[Prior]) -> Option<String> {
    let twin = published(history)
        .filter(|prior| prior.sha256 == arrival.sha256 && prior.delivery != arrival.delivery)
        .filter(|prior| !arrival.again && !prior.displaced && prior.rows > 0)
        .min_by_key(|prior| prior.id)?;
    Some(format!(
        "it has the bytes of load {} under a new date, so its rows would count twice",
        twin.id
    ))
}

fn resent(arrival: &Arrival, policy: &Policy, versions: &[&Prior]) -> Option<String> {
    let earlier = versions.last()?;
    match (policy.on_resend, arrival.grown_from) {
        (OnResend::Replace, _) | (OnResend::Append, None) => None,
        (_, Some(grown_from)) => Some(format!(
            "it is load {grown_from} with more at the end, so appending it would repeat rows; \
             on_resend = \"replace\" under [files] loads it in that one's place"
        )),
        // The same bytes only come this far with `--again`, and that is a person's word.
        (OnResend::Hold, None) if earlier.sha256 == arrival.sha256 => None,
        (OnResend::Hold, None) => Some(format!(
            "it is a new version of load {} ({}); set on_resend under [files] to \"replace\" that \
             load's rows or \"append\" to them. If the two are different files of one date, tell \
             them apart with a {{part}} in the pattern",
            earlier.id, earlier.file
        )),
    }
}

#[cfg(test)]
mod tests;
