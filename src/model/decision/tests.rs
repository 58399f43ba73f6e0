//! Tests the decision on sequences of deliveries.

use jiff::civil::date;
use proptest::prelude::*;

use super::*;
use crate::model::ReasonCode;

const MODES: [Mode; 4] = [Mode::Replace, Mode::Append, Mode::Upsert, Mode::ReplaceBy];
const RESENDS: [OnResend; 3] = [OnResend::Hold, OnResend::Replace, OnResend::Append];

/// `"A@3"` is the bytes A named for 3 March; `"A@x"` is the bytes A in the undated file x.
fn arrival(file: &str) -> Arrival {
    let (bytes, name) = file.split_once('@').unwrap();
    let (name, again) = name
        .strip_suffix('!')
        .map_or((name, false), |name| (name, true));
    let name_date = name
        .parse()
        .ok()
        .map(|day| date(2026, 3, day).at(0, 0, 0, 0));
    let files = vec![DeliveredFile::default()];
    let identity = Identity {
        files,
        sha256: bytes.into(),
        delivery: name.into(),
        name_date,
        ..Identity::default()
    };
    Arrival {
        identity,
        again,
        ..Arrival::default()
    }
}

fn policy(mode: Mode, on_resend: OnResend) -> Policy {
    Policy {
        loads_member_names: false,
        mode,
        on_resend,
        every_file_counts: false,
        today: date(2026, 3, 10),
    }
}

/// Decides on an arrival, and publishes it into `history` if it may load.
fn deliver(arrival: &Arrival, policy: &Policy, history: &mut Vec<Prior>) -> Decision {
    let decision = decide(arrival, policy, history);
    if let Decision::Load { displaces } = &decision {
        let id = history.len() as LoadId + 1;
        for prior in history
            .iter_mut()
            .filter(|prior| displaces.contains(&prior.id))
        {
            prior.replaced_by = Some(id);
        }
        history.push(Prior {
            id,
            status: Status::Published,
            file: arrival.identity.delivery.clone(),
            identity: arrival.identity.clone(),
            rows: 1,
            replaced_by: None,
        });
    }
    decision
}

fn kind_of(decision: &Decision) -> &str {
    match decision {
        Decision::Load { .. } => "load",
        Decision::Hold { .. } => "hold",
        Decision::Duplicate { .. } => "duplicate",
        Decision::Superseded { .. } => "superseded",
    }
}

#[test]
fn each_sequence_of_files_gets_the_expected_decisions() {
    use {Mode::*, OnResend as Resend};
    let scenarios = [
        (
            Append,
            Resend::Hold,
            "A@x A@x A@y",
            "load duplicate duplicate",
        ),
        (
            Replace,
            Resend::Hold,
            "A@x B@y A@z A@x",
            "load load duplicate duplicate",
        ),
        (
            Replace,
            Resend::Hold,
            "A@x B@x A@x A@x",
            "load load load duplicate",
        ),
        (Append, Resend::Replace, "A@1 B@1 A@1", "load load load"),
        (Append, Resend::Append, "A@1 B@1 A@1", "load load duplicate"),
        (Append, Resend::Hold, "A@1 B@1 B@2", "load hold load"),
        (Replace, Resend::Hold, "A@1 A@2", "load load"),
        (Upsert, Resend::Hold, "A@1 A@2", "load load"),
        (Append, Resend::Hold, "A@1 A@2", "load hold"),
        (Append, Resend::Replace, "A@1 B@1 A@2", "load load load"),
        (Append, Resend::Hold, "A@1 A@1! A@2!", "load load load"),
        (
            Replace,
            Resend::Hold,
            "B@2 A@1 A@1!",
            "load superseded superseded",
        ),
        (Upsert, Resend::Hold, "B@2 A@1", "load hold"),
        (Append, Resend::Hold, "B@2 A@1", "load load"),
        (ReplaceBy, Resend::Hold, "B@2 A@1", "load load"),
        (Replace, Resend::Hold, "A@11 B@12", "load hold"),
    ];
    for (mode, on_resend, files, wanted) in scenarios {
        let policy = policy(mode, on_resend);
        let mut history = Vec::new();
        let decisions: Vec<_> = files
            .split(' ')
            .map(|file| deliver(&arrival(file), &policy, &mut history))
            .collect();
        let got: Vec<_> = decisions.iter().map(kind_of).collect();
        assert_eq!(got.join(" "), wanted, "{mode:?}, {on_resend:?}: {files}");
    }
}

#[test]
fn a_grown_file_is_held_and_would_take_its_earlier_versions_place() {
    let policy = policy(Mode::Append, OnResend::Append);
    let mut history = Vec::new();
    deliver(&arrival("A@x"), &policy, &mut history);
    let grown = Arrival {
        grown_from: Some(1),
        ..arrival("AB@x")
    };
    let decision = decide(&grown, &policy, &history);
    assert!(matches!(decision, Decision::Hold { displaces, .. } if displaces == [1]));
}

#[test]
fn an_older_file_is_held_only_where_it_would_displace_newer_rows() {
    let older = Arrival {
        displaces_newer: Some(1),
        ..arrival("A@1")
    };
    assert_eq!(
        kind_of(&decide(
            &older,
            &policy(Mode::ReplaceBy, OnResend::Hold),
            &[]
        )),
        "hold"
    );
}

#[test]
fn a_rolled_back_load_counts_for_nothing_and_returns_only_when_asked() {
    let policy = policy(Mode::Replace, OnResend::Hold);
    let mut history = Vec::new();
    deliver(&arrival("A@5"), &policy, &mut history);
    history[0].status = Status::RolledBack;
    let decided = |file| kind_of(&decide(&arrival(file), &policy, &history)).to_owned();
    assert_eq!(
        [decided("A@5"), decided("A@5!"), decided("B@4")],
        ["duplicate", "load", "load"]
    );
}

#[test]
fn a_displaced_version_loads_again_only_if_it_was_sent_again() {
    let stamped = |file, millis| {
        let mut arrival = arrival(file);
        arrival.identity.files[0].modified = Timestamp::from_millisecond(millis).ok();
        arrival
    };
    let policy = policy(Mode::Append, OnResend::Replace);
    let mut history = Vec::new();
    deliver(&stamped("A@1", 1_500), &policy, &mut history);
    deliver(&stamped("B@1", 7_000), &policy, &mut history);
    let copied = Arrival {
        came_with_another_version: true,
        ..stamped("A@1", 9_000)
    };
    let cases = [
        (stamped("A@1", 1_500), "duplicate"),
        (stamped("A@1", 1_000), "duplicate"),
        (copied, "duplicate"),
        (stamped("A@1", 9_000), "load"),
    ];
    for (arrival, wanted) in cases {
        assert_eq!(
            kind_of(&decide(&arrival, &policy, &history)),
            wanted,
            "{arrival:?}"
        );
    }
}

#[test]
fn a_time_stamp_that_never_changes_is_no_sign_of_a_restore() {
    let stamped = |file| {
        let mut arrival = arrival(file);
        arrival.identity.files[0].modified = Some(Timestamp::UNIX_EPOCH);
        arrival
    };
    let policy = policy(Mode::Replace, OnResend::Hold);
    let mut history = Vec::new();
    for file in ["A@x", "B@x", "A@x"] {
        assert_eq!(
            kind_of(&deliver(&stamped(file), &policy, &mut history)),
            "load"
        );
    }
}

#[test]
fn where_every_file_counts_a_late_one_is_held_in_any_mode() {
    for mode in MODES {
        let policy = Policy {
            every_file_counts: true,
            ..policy(mode, OnResend::Hold)
        };
        let mut history = Vec::new();
        deliver(&arrival("B@2"), &policy, &mut history);
        let decision = decide(&arrival("A@1"), &policy, &history);
        assert_eq!(
            decision.objections()[0].code,
            ReasonCode::OutOfOrder,
            "{mode:?}"
        );
    }
}

#[test]
fn a_recovered_file_never_overwrites_one_that_was_delivered_after_it() {
    for (mode, wanted) in MODES
        .into_iter()
        .zip(["superseded", "superseded", "hold", "hold"])
    {
        let policy = policy(mode, OnResend::Replace);
        let mut history = Vec::new();
        let mut later = arrival("B@x");
        later.identity.archived_at = Timestamp::MAX;
        deliver(&later, &policy, &mut history);
        let recovered = Arrival {
            recovered: true,
            ..arrival("A@x")
        };
        assert_eq!(
            kind_of(&decide(&recovered, &policy, &history)),
            wanted,
            "{mode:?}"
        );
    }
}

fn scenarios() -> impl Strategy<Value = (Policy, Vec<Arrival>)> {
    let files = prop_oneof![
        prop::collection::vec("[A-D]@[1-4]", 1..12),
        prop::collection::vec("[A-D]@[x-z]", 1..12)
    ];
    (0..4_usize, 0..3_usize, files).prop_map(|(mode, resend, files)| {
        (
            policy(MODES[mode], RESENDS[resend]),
            files.iter().map(|file| arrival(file)).collect(),
        )
    })
}

proptest! {
    #![proptest_config(crate::seeded_cases(512))]

    #[test]
    fn a_file_that_has_just_loaded_is_a_duplicate((policy, arrivals) in scenarios()) {
        let mut history = Vec::new();
        for arrival in &arrivals {
            if kind_of(&deliver(arrival, &policy, &mut history)) == "load" {
                let repeated = decide(arrival, &policy, &history);
                prop_assert_eq!(kind_of(&repeated), "duplicate");
            }
        }
    }

    #[test]
    fn a_replaced_table_never_goes_back_in_time((policy, arrivals) in scenarios()) {
        let policy = Policy { mode: Mode::Replace, ..policy };
        let mut history = Vec::new();
        for arrival in &arrivals {
            deliver(arrival, &policy, &mut history);
        }
        prop_assert!(history.is_sorted_by_key(|prior| prior.identity.name_date));
    }

    #[test]
    fn appended_bytes_are_never_in_the_table_twice((policy, arrivals) in scenarios()) {
        let policy = Policy { mode: Mode::Append, ..policy };
        let mut history = Vec::new();
        for arrival in &arrivals {
            deliver(arrival, &policy, &mut history);
        }
        let current = history.iter().filter(|prior| prior.replaced_by.is_none());
        let bytes: Vec<_> = current.map(|prior| &prior.identity.sha256).collect();
        prop_assert_eq!(bytes.iter().collect::<std::collections::HashSet<_>>().len(), bytes.len());
    }

    #[test]
    fn only_the_stated_part_of_history_matters_in_any_order((policy, arrivals) in scenarios()) {
        let mut history: Vec<Prior> = Vec::new();
        for arrival in &arrivals {
            let newest = history.iter().max_by_key(|prior| (prior.identity.name_date, prior.id));
            let part: Vec<_> = history.iter().rev().filter(|prior| {
                prior.identity.has_content_of(&arrival.identity)
                    || prior.identity.delivery == arrival.identity.delivery
                    || Some(prior.id) == newest.map(|newest| newest.id)
            }).cloned().collect();
            let from_part = decide(arrival, &policy, &part);
            prop_assert_eq!(from_part, deliver(arrival, &policy, &mut history));
        }
    }
}
