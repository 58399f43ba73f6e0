//! Tests the order of a queue, which loads wait, and which are superseded.

use jiff::Timestamp;

use super::{TestFeed, contract};
use crate::engine::load::queue::{QueueAction, QueueOptions};
use crate::ledger::{LoadRecord, SupersedeScope};
use crate::model::Status::{self, Failed, Held, Pending, Published, Refused, Stale};
use crate::model::{LoadId, ReasonCode};

const APPEND: &str = "table.mode = 'append'";
const IN_ORDER: &str = "table.mode = 'append'\nfiles.in_order = true";

/// Returns one load for each day of March and status, numbered from 1.
fn loads(feed: &mut TestFeed, loads: &[(u8, Status)]) -> Vec<LoadRecord> {
    let mut records = Vec::new();
    for &(day, status) in loads {
        let mut record = feed.receive(&format!("sales_202603{day:02}.csv"), "");
        record.load.status = status;
        records.push(record);
    }
    records
}

fn options(feed: &TestFeed) -> QueueOptions<'_> {
    QueueOptions {
        contract: Some(&feed.contract),
        retry: true,
        ..QueueOptions::default()
    }
}

/// Returns a line for what is done with each load. Every load that is processed is published.
fn actions(feed: &TestFeed, options: QueueOptions, records: Vec<LoadRecord>) -> Vec<String> {
    let scope = SupersedeScope::of(&feed.contract.spec);
    let open = records.clone();
    let mut lines = Vec::new();
    let act = |record: &mut LoadRecord, action: QueueAction| {
        let id = record.id();
        let mut superseded = Vec::new();
        match action {
            QueueAction::Leave => lines.push(format!("leave {id}")),
            QueueAction::Wait(_, reason) => lines.push(format!("{id} is {reason}")),
            QueueAction::Process(_) => {
                lines.push(format!("process {id}"));
                record.load.status = Published;
                superseded = covered(scope, record, &open);
            }
        }
        Ok(superseded)
    };
    options
        .for_each_open_load(&feed.runtime, records, act)
        .unwrap();
    lines
}

fn run(settings: &str, open: &[(u8, Status)]) -> Vec<String> {
    let mut feed = TestFeed::new(settings);
    let records = loads(&mut feed, open);
    actions(&feed, options(&feed), records)
}

fn covered(scope: SupersedeScope, by: &LoadRecord, others: &[LoadRecord]) -> Vec<LoadId> {
    others
        .iter()
        .filter(|other| scope.covers(by, other))
        .map(LoadRecord::id)
        .collect()
}

#[test]
fn files_load_in_the_order_of_their_dates() {
    assert_eq!(
        run(APPEND, &[(3, Pending), (1, Pending), (2, Pending)]),
        ["process 2", "process 3", "process 1"]
    );
}

#[test]
fn the_versions_of_a_delivery_load_in_order_of_arrival_whatever_their_names() {
    let mut feed = TestFeed::new(&format!("{APPEND}\nfiles.pattern = '*_{{%Y%m%d}}.csv'"));
    let names = ["z_20260301.csv", "a_20260302.csv", "a_20260301.csv"];
    let records = names.map(|name| feed.receive(name, "")).to_vec();
    assert_eq!(
        actions(&feed, options(&feed), records),
        ["process 1", "process 3", "process 2"]
    );
}

#[test]
fn a_recovered_version_loads_before_one_that_was_delivered_after_it() {
    let mut feed = TestFeed::new(APPEND);
    let mut records = loads(&mut feed, &[(1, Pending), (1, Pending)]);
    records[1].arrived.recovered = true;
    records[1].arrived.archived_at = Some(Timestamp::UNIX_EPOCH);
    assert_eq!(
        actions(&feed, options(&feed), records),
        ["process 2", "process 1"]
    );
}

#[test]
fn loads_with_no_feed_keep_their_order_of_arrival() {
    let mut feed = TestFeed::new(APPEND);
    let records = loads(&mut feed, &[(2, Pending), (1, Pending)]);
    assert_eq!(
        actions(&feed, QueueOptions::default(), records),
        ["process 1", "process 2"]
    );
}

#[test]
fn a_held_load_stops_later_files_only_where_they_load_in_order() {
    let open = [(1, Held), (2, Pending)];
    assert_eq!(run(APPEND, &open), ["leave 1", "process 2"]);
    let waiting = "2 is waiting behind load 1 (sales_20260301.csv), which is held";
    assert_eq!(run(IN_ORDER, &open), ["leave 1", waiting]);
    assert_eq!(
        run("table = { mode = 'upsert', key = 'id' }", &open),
        ["leave 1", waiting]
    );
}

#[test]
fn a_held_load_does_not_stop_earlier_files() {
    assert_eq!(
        run(IN_ORDER, &[(2, Held), (1, Pending)]),
        ["process 2", "leave 1"]
    );
}

#[test]
fn a_correction_passes_the_refused_version_and_frees_the_files_behind_it() {
    assert_eq!(
        run(IN_ORDER, &[(1, Refused), (2, Pending), (1, Pending)]),
        ["leave 1", "process 3", "process 2"]
    );
}

#[test]
fn even_a_correction_waits_behind_a_load_that_fails() {
    let mut feed = TestFeed::new(IN_ORDER);
    let records = loads(&mut feed, &[(1, Pending), (1, Pending)]);
    let mut waiting = Vec::new();
    let act = |record: &mut LoadRecord, action: QueueAction| {
        match action {
            QueueAction::Wait(code, _) => waiting.push((record.id(), code)),
            _ => record.load.status = Failed,
        }
        Ok(Vec::new())
    };
    options(&feed)
        .for_each_open_load(&feed.runtime, records, act)
        .unwrap();
    assert_eq!(waiting, [(2, ReasonCode::WaitingForEarlierFile)]);
}

#[test]
fn a_held_load_stops_no_file_of_another_table() {
    let mut feed = TestFeed::new(&format!(
        "{IN_ORDER}\nfiles.pattern = '{{shop}}_{{%Y%m%d}}.csv'\ntable.name = 'sales_{{shop}}'"
    ));
    let names = [
        "north_20260301.csv",
        "north_20260302.csv",
        "south_20260302.csv",
    ];
    let mut records = names.map(|name| feed.receive(name, "")).to_vec();
    records[0].load.status = Held;
    let waiting = "2 is waiting behind load 1 (north_20260301.csv), which is held";
    assert_eq!(
        actions(&feed, options(&feed), records),
        ["leave 1", waiting, "process 3"]
    );
}

#[test]
fn a_changed_contract_retries_only_the_last_version_of_a_held_delivery() {
    let mut feed = TestFeed::new(APPEND);
    let records = loads(&mut feed, &[(1, Held), (1, Held), (2, Refused)]);
    assert_eq!(
        actions(&feed, options(&feed), records.clone()),
        ["leave 1", "leave 2", "leave 3"]
    );
    feed.contract = contract(&format!("{APPEND}\nrejects.max = 5"));
    assert_eq!(
        actions(&feed, options(&feed), records),
        ["leave 1", "process 2", "process 3"]
    );
}

#[test]
fn a_stale_load_is_processed_only_when_dates_are_ignored() {
    let open = [(1, Stale), (2, Pending)];
    assert_eq!(run(IN_ORDER, &open), ["leave 1", "process 2"]);
    let mut feed = TestFeed::new(IN_ORDER);
    let records = loads(&mut feed, &open);
    let options = QueueOptions {
        ignore_dates: true,
        ..options(&feed)
    };
    assert_eq!(actions(&feed, options, records), ["process 1", "process 2"]);
}

#[test]
fn nothing_loads_in_order_while_the_ledger_has_lost_earlier_files() {
    let mut feed = TestFeed::new(IN_ORDER);
    let records = loads(&mut feed, &[(1, Pending)]);
    let options = QueueOptions {
        awaits_repair: true,
        ..options(&feed)
    };
    assert_eq!(
        actions(&feed, options, records),
        ["1 is waiting for `loadgate verify --repair`, since the ledger has lost earlier files"]
    );
}

#[test]
fn what_a_published_load_supersedes_depends_on_its_contract() {
    let open = [
        (1, Held),
        (2, Held),
        (2, Pending),
        (2, Published),
        (3, Held),
        (2, Published),
        (2, Pending),
        (1, Pending),
    ];
    let cases = [
        ("table.mode = 'replace'", vec![1, 2, 3, 8]),
        (APPEND, vec![2, 3]),
        ("table.mode = 'append'\nfiles.on_resend = 'append'", vec![2]),
    ];
    for (settings, wanted) in cases {
        let mut feed = TestFeed::new(settings);
        let records = loads(&mut feed, &open);
        let scope = SupersedeScope::of(&feed.contract.spec);
        let load_6 = &records[5];
        assert_eq!(covered(scope, load_6, &records), wanted, "{settings}");
    }
}

#[test]
fn a_load_supersedes_nothing_in_another_series() {
    let mut feed = TestFeed::new(&format!(
        "{APPEND}\nfiles.pattern = '{{shop}}_{{%Y%m%d}}.csv'"
    ));
    let names = [
        "north_20260301.csv",
        "south_20260301.csv",
        "south_20260302.csv",
    ];
    let records = names.map(|name| feed.receive(name, ""));
    assert_eq!(covered(SupersedeScope::Earlier, &records[2], &records), [2]);
}

#[test]
fn a_recovered_load_supersedes_only_the_versions_that_were_delivered_before_it() {
    let mut feed = TestFeed::new(APPEND);
    let mut records = loads(&mut feed, &[(1, Held), (1, Held), (1, Published)]);
    for (record, second) in records.iter_mut().zip([10, 30, 20]) {
        record.arrived.archived_at = Timestamp::from_second(second).ok();
    }
    records[2].arrived.recovered = true;
    assert_eq!(
        covered(SupersedeScope::Versions, &records[2], &records),
        [1]
    );
}
