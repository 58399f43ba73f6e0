//! The `usual` check, on files. Its rates are measured beside its code.

use jiff::ToSpan;
use jiff::civil::date;

use crate::support::*;

on_ledger_databases!(each_kind_of_fault_is_held_and_explained);

const CONTRACT: &str = "files.pattern = 't_{%Y%m%d}.csv'
    columns = { id = 'integer', amount = 'decimal(12,2)', state = 'text', note = 'text' }";

fn file(day: usize, rows: usize, edit: impl Fn(&mut [String; 4])) -> (String, String) {
    let row = |n: usize| {
        let state = ["open", "paid", "sent"][n % 3];
        let mut fields = [
            format!("{}", day * 1000 + n),
            format!("{}.50", 10 + (n + day) % 9),
            state.to_owned(),
            format!("note {day} {n}"),
        ];
        edit(&mut fields);
        fields.join(",")
    };
    let name = (date(2026, 1, 5) + (day as i64).days()).strftime("t_%Y%m%d.csv");
    (
        name.to_string(),
        generated("id,amount,state,note", rows, row),
    )
}

/// Loads three weeks with quiet weekends. Day 21 is a Monday.
fn load_three_weeks(site: &Site, check: &str) {
    site.feed(
        "append",
        &format!("{CONTRACT}\nchecks = [{{ kind = 'usual'{check} }}]"),
    );
    for day in 0..21 {
        let (name, rows) = file(day, if day % 7 > 4 { 60 } else { 200 } + day % 3, |_| {});
        site.deliver(&name, rows);
    }
    assert_eq!(site.statuses("run --dry-run", 0), ["published"; 21]);
    let loads = site.loads("run", 0);
    mentions(detail(&loads[13], 0), &["13 of the 14"]);
}

fn each_kind_of_fault_is_held_and_explained(site: &Site) {
    load_three_weeks(site, "");
    // A replay must keep the figures.
    site.call("replay t", 0);
    type Edit = fn(&mut [String; 4]);
    let faults: [(usize, Edit, &str); 6] = [
        (62, |_| {}, "62 rows, where 1"),
        (400, |_| {}, "are usual on a Monday"),
        (
            200,
            |row| row[3].clear(),
            "note is empty in 100% of the rows",
        ),
        (
            200,
            |row| row[1] = row[1].replace('.', ""),
            "amount sums to 2",
        ),
        (200, |row| row[1].insert(0, '-'), "amount sums to -"),
        (
            200,
            |row| row[2] = row[2].replace("sent", "lost"),
            "state has \"lost\"",
        ),
    ];
    for (rows, edit, words) in faults {
        let (name, content) = file(21, rows, edit);
        let reason = text(&site.send(&name, content, "held")["reason"]);
        mentions(&reason, &[words]);
        assert!(!reason.contains("; "), "one finding is enough: {reason}");
    }
    site.call("approve --feed t --all --reason new-state", 0);
    let (name, content) = file(22, 200, faults[5].1);
    site.send(&name, content, "published");
}

#[test]
fn columns_and_sensitivity_narrow_it() {
    let site = Site::new();
    load_three_weeks(&site, ", columns = 'amount', sensitivity = 'low'");
    let (name, content) = file(21, 150, |row| row[3].clear());
    site.send(&name, content, "published");
    site.feed(
        "append",
        &format!("{CONTRACT}\nchecks = [{{ kind = 'usual', sensitivity = 'high' }}]"),
    );
    let (name, content) = file(22, 160, |_| {});
    site.send(&name, content, "held");
    site.feed(
        "append",
        &format!("{CONTRACT}\nchecks = [{{ kind = 'usual', min = 1 }}]"),
    );
    mentions(site.call("validate", 2).stderr, &["takes no `min`"]);
}

#[test]
fn a_backfill_does_not_change_what_is_usual_today() {
    let site = Site::new();
    load_three_weeks(&site, "");
    for day in 1..=100 {
        let name = (date(2025, 1, 1) + day.days()).strftime("t_%Y%m%d.csv");
        site.deliver(&name.to_string(), file(day as usize + 100, 9, |_| {}).1);
    }
    site.call("run", 0);
    let (name, rows) = file(21, 200, |_| {});
    site.send(&name, rows, "published");
}
