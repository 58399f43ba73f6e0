//! Recognises a delivery whose content has been dealt with before.

use super::{Arrival, Identity, Mode, Policy, Prior, published};
use crate::model::Status;

/// Returns the reason to skip the arrival, if its content has been dealt with before.
pub(super) fn duplicate_reason(
    arrival: &Arrival,
    policy: &Policy,
    history: &[Prior],
) -> Option<String> {
    if arrival.again {
        return None;
    }
    let Identity {
        delivery,
        name_date,
        ..
    } = &arrival.identity;
    let has_same_content = |prior: &&Prior| {
        prior.identity.has_content_of(&arrival.identity)
            && (!policy.loads_member_names || prior.identity.has_members_of(&arrival.identity))
    };
    let same_content = || history.iter().filter(has_same_content);
    let same_delivery = || same_content().filter(|prior| prior.identity.delivery == *delivery);
    let was_decided_on = |prior: &&Prior| prior.status != Status::Skipped;
    let is_restored =
        |prior: &&Prior| prior.replaced_by.is_some() && is_restored(arrival, prior, history);
    // What was last done with this content counts: as this delivery, else under any other name.
    let current = same_delivery().find(|prior| prior.is_current_version_of(delivery));
    let original = match current.or_else(|| same_delivery().find(is_restored)) {
        Some(original) => original,
        None => match same_delivery()
            .filter(was_decided_on)
            .max_by_key(|prior| prior.id)
        {
            Some(displaced) if displaced.status == Status::Published => return None,
            Some(dismissed) => dismissed,
            None if name_date.is_some() => return None,
            None => same_content()
                .filter(was_decided_on)
                .max_by_key(|prior| prior.id)?,
        },
    };
    // A member's name can be a column's value, and loading the table's own rows again does no harm.
    let is_in_table_now = policy.mode == Mode::Replace
        && !policy.every_file_counts
        && published(history).map(|prior| prior.id).max() == Some(original.id);
    if is_in_table_now && !original.identity.has_members_of(&arrival.identity) {
        return None;
    }
    let remark = match (original.status, original.replaced_by) {
        (Status::Discarded, _) => ", which was discarded".to_owned(),
        (Status::RolledBack, _) => ", which was rolled back".to_owned(),
        (_, Some(later)) => format!(", which load {later} has replaced"),
        _ => String::new(),
    };
    Some(format!(
        "duplicate of load {}{remark}; `loadgate load --again` loads it anyway",
        original.id
    ))
}

/// Returns whether the content of a replaced load came back with a restored or copied folder, and
/// not from its sender.
fn is_restored(arrival: &Arrival, replaced: &Prior, history: &[Prior]) -> bool {
    let timestamps = |identity: &Identity| -> Vec<_> {
        identity
            .files
            .iter()
            .map(|file| (file.path.clone(), file.modified))
            .collect()
    };
    let replacement = history
        .iter()
        .find(|prior| Some(prior.id) == replaced.replaced_by);
    // Some senders give every version the same time stamp, which then says nothing.
    let are_timestamps_fixed = replacement.is_some_and(|later| {
        later
            .identity
            .files
            .iter()
            .all(|file| file.modified.is_some())
            && timestamps(&later.identity) == timestamps(&replaced.identity)
    });

    (arrival.identity.has_timestamps_of(&replaced.identity) && !are_timestamps_fixed)
        || arrival.came_with_another_version
}
