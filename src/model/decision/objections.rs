//! The reasons to hold a delivery that follow from its name, its mail and the earlier loads.

use super::{Arrival, Mode, OnResend, Policy, Prior, published};
use crate::model::{Objection, ReasonCode};

/// Objects to a file whose name has a date after tomorrow.
pub(super) fn from_the_future(arrival: &Arrival, policy: &Policy) -> Option<Objection> {
    let date = arrival.identity.name_date?.date();
    if date <= policy.today.tomorrow().ok()? {
        return None;
    }
    let message = format!("the date in its name, {date}, is beyond tomorrow");
    Some(Objection::new(ReasonCode::FutureDate, message))
}

/// Objects to a file that is older than a published one, where their order matters.
pub(super) fn out_of_order(
    arrival: &Arrival,
    policy: &Policy,
    newer: Option<&Prior>,
) -> Option<Objection> {
    let newer = newer.map(|prior| prior.id);
    let (id, message) = match (policy.mode, newer, arrival.displaces_newer) {
        (_, Some(id), _) if policy.every_file_counts => (
            id,
            format!("it is older than load {id}, so it would be consumed out of order"),
        ),
        (Mode::Upsert, Some(id), _) => (
            id,
            format!(
                "it is older than load {id}, whose rows it could overwrite; to keep those, \
                 roll back the later loads first, and `retry` them afterwards"
            ),
        ),
        (Mode::ReplaceBy, _, Some(id)) => (
            id,
            format!("it would replace rows of load {id}, which is newer"),
        ),
        (Mode::ReplaceBy, Some(id), _) if arrival.recovered => (
            id,
            format!("it is older than load {id}, whose rows it could replace"),
        ),
        _ => return None,
    };
    Some(Objection::new(ReasonCode::OutOfOrder, message).about(id))
}

/// Objects to a mail that is older than a published one, where the files' names do not give their
/// order. It is held and not superseded, because a mail's time may be wrong.
pub(super) fn from_older_mail(
    arrival: &Arrival,
    policy: &Policy,
    history: &[Prior],
) -> Option<Objection> {
    let ours = &arrival.identity;
    let mail = ours.mail.as_ref()?;
    let only_versions_matter =
        matches!(policy.mode, Mode::Append | Mode::History) && !policy.every_file_counts;
    let is_later = |prior: &&Prior| {
        let theirs = &prior.identity;
        prior.replaced_by.is_none()
            && theirs.name_date == ours.name_date
            && (theirs.delivery == ours.delivery || !only_versions_matter)
            && matches!(&theirs.mail, Some(other) if other.is_later_than(mail))
    };
    let id = published(history)
        .filter(is_later)
        .map(|prior| prior.id)
        .max()?;
    let message = format!(
        "its mail, of {}, is older than the last with the content of load {id}; discard it \
         unless its rows are the newer ones",
        mail.time?
    );
    Some(Objection::new(ReasonCode::OutOfOrder, message).about(id))
}

/// Objects to a version that would replace another from its own mail, which it cannot be a
/// correction of.
pub(super) fn twice_in_one_mail(arrival: &Arrival, versions: &[&Prior]) -> Option<Objection> {
    let mail = arrival.identity.mail.as_ref()?;
    let Prior { id, file, .. } = versions
        .iter()
        .find(|version| matches!(&version.identity.mail, Some(other) if other.id == mail.id))?;
    let message = format!(
        "it would take the place of load {id} ({file}), another attachment of the same mail; \
         approve it only if it is the right one of the two"
    );
    Some(Objection::new(ReasonCode::NewVersion, message).about(id))
}

/// Objects to appending content that is in the table already, from another date or another feed.
pub(super) fn counted_twice(arrival: &Arrival, history: &[Prior]) -> Option<Objection> {
    if arrival.again {
        return None;
    }
    let ours = &arrival.identity;
    let under_another_date = published(history)
        .filter(|prior| {
            prior.identity.has_content_of(ours) && prior.identity.delivery != ours.delivery
        })
        .filter(|prior| prior.replaced_by.is_none() && prior.rows > 0)
        .map(|prior| prior.id)
        .min();
    let (id, message) = match (under_another_date, arrival.already_in_table) {
        (Some(id), _) => (
            id,
            format!("it has the content of load {id} under a new date"),
        ),
        (_, Some(id)) => (
            id,
            format!("load {id}, from outside this feed, put the same content in the table"),
        ),
        _ => return None,
    };
    let message = format!("{message}, so its rows would count twice");
    Some(Objection::new(ReasonCode::RepeatedContent, message).about(id))
}

/// Objects to appending another version of a delivery, unless `on_resend` allows it.
pub(super) fn resent(arrival: &Arrival, policy: &Policy, versions: &[&Prior]) -> Option<Objection> {
    let earlier = versions.last()?;
    match (policy.on_resend, arrival.grown_from) {
        (OnResend::Replace, _) | (OnResend::Append, None) => None,
        (_, Some(grown_from)) => {
            let message = format!(
                "it is load {grown_from} with more at the end, so appending it would repeat rows; \
                 on_resend = \"replace\" under [files] loads it in that one's place"
            );
            Some(Objection::new(ReasonCode::GrownFile, message).about(grown_from))
        }
        // `--again` is a person's decision to load the same content.
        (OnResend::Hold, None)
            if arrival.again && earlier.identity.has_content_of(&arrival.identity) =>
        {
            None
        }
        (OnResend::Hold, None) => {
            let message = format!(
                "it is a new version of load {} ({}); set on_resend under [files] to \"append\" \
                 if each such file has new rows, or to \"replace\" if it is a correction, which \
                 removes that load's rows. If the two are different files of one \
                 date, tell them apart with a {{part}} in the pattern",
                earlier.id, earlier.file
            );
            Some(Objection::new(ReasonCode::NewVersion, message).about(earlier.id))
        }
    }
}
