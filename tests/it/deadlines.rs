//! Late and missing files: `[schedule]` and `files.expect`.

use crate::support::*;

on_ledger_databases!(
    only_a_published_load_meets_a_deadline,
    only_new_data_meets_a_deadline,
    a_missing_date_is_named_until_it_comes_or_is_waived,
);

fn state(site: &Site, now: &str) -> String {
    text(&site.json(&format!("status --now 2026-03-{now}"), 0)["feeds"][0]["state"])
}

fn send(site: &Site, now: &str, content: &str) {
    site.deliver(&format!("{now}.csv"), content);
    Ran::of(&mut site.command(&format!("run --now 2026-03-{now}")));
}

fn one_row_file(n: u32) -> String {
    format!("id,qty\n{n},1\n")
}

fn only_a_published_load_meets_a_deadline(site: &Site) {
    site.settings("timezone = 'Europe/Paris'");
    site.feed(
        "append",
        "schedule = { due = '0 6 * * MON-FRI', holidays = [2026-03-04] }",
    );
    assert_eq!(state(site, "02T05:00"), "late");
    send(site, "02T05:00", A);
    assert_eq!(
        ["02T07:00", "03T05:59", "03T06:00"].map(|now| state(site, now)),
        ["ok", "ok", "late"]
    );
    send(site, "03T07:00", A);
    assert_eq!(site.rows("select state from loadgate_feeds"), ["late"]);
    send(site, "03T08:00", "id,qty\n1,x\n");
    assert_eq!(
        ["04T09:00", "05T06:01"].map(|now| state(site, now)),
        ["held", "late"]
    );
    site.call("approve 3 --reason x --now 2026-03-06T05:00", 0);
    assert_eq!(
        ["08T23:00", "09T06:00"].map(|now| state(site, now)),
        ["ok", "late"]
    );
    assert_eq!(
        site.json("status --now 2026-03-27T12:00", 0)["feeds"][0]["next_due"],
        "2026-03-30T04:00:00Z"
    );
}

#[test]
fn a_load_meets_one_deadline() {
    let site = Site::new();
    site.feed("append", "schedule.due = '0 6 * * *'");
    send(&site, "01T19:00", &one_row_file(1));
    assert_eq!(
        ["02T07:00", "03T07:00"].map(|now| state(&site, now)),
        ["ok", "late"]
    );
    send(&site, "03T20:00", &one_row_file(2));
    send(&site, "03T20:01", &one_row_file(22));

    assert_eq!(
        ["03T21:00", "04T07:00"].map(|now| state(&site, now)),
        ["ok", "late"]
    );
    mentions(
        site.call("run --now 2026-03-04T07:00", 0).stdout,
        &["t is late", "2026-03-04 06:00"],
    );
    send(&site, "06T05:00", &one_row_file(3));
    assert_eq!(state(&site, "06T07:00"), "ok");

    site.feed(
        "append",
        "schedule = { due = '0 6 * * *', early = '30m', duplicates_count = true }",
    );
    assert_eq!(state(&site, "06T07:00"), "late");
    send(&site, "07T05:30", &one_row_file(3));
    assert_eq!(state(&site, "07T07:00"), "ok");
    site.feed("append", "schedule.due = '0 6 31 2 *'");
    mentions(site.call("validate", 2).stderr, &["no day"]);
}

fn only_new_data_meets_a_deadline(site: &Site) {
    site.feed(
        "append",
        &format!("{DATED}\nfiles.on_resend = 'replace'\nschedule.due = '0 6 * * *'"),
    );
    let steps = [
        ("02T05:00", "20260302", "ok"),
        ("03T07:00", "20250301", "late"),
        ("03T08:00", "20260302", "late"),
        ("03T09:00", "20260303", "ok"),
    ];
    for (n, (now, date, expected)) in (0..).zip(steps) {
        site.deliver(&format!("t_{date}.csv"), one_row_file(n));
        assert_eq!(
            site.statuses(&format!("run --now 2026-03-{now}"), 0),
            ["published"]
        );
        assert_eq!(state(site, now), expected, "{date} at {now}");
    }
}

fn a_missing_date_is_named_until_it_comes_or_is_waived(site: &Site) {
    site.feed(
        "append",
        &format!("{DATED}\nfiles.expect = 'weekdays'\nschedule.holidays = [2026-03-10]"),
    );
    let missing = |exit| site.json("status --check", exit)["feeds"][0]["missing"].to_string();
    site.send("t_20260305.csv", one_row_file(1), "published");
    site.send("t_20260311.csv", one_row_file(2), "published");
    assert_eq!(missing(3), r#"["2026-03-06","2026-03-09"]"#);
    assert_eq!(
        site.rows("select state from loadgate_feeds"),
        ["incomplete"]
    );
    mentions(
        site.call("discard --feed t --date 2026-03-07 --reason no", 2)
            .stderr,
        &["not a missing date"],
    );
    site.call("discard --feed t --date 2026-03-06 --reason closed", 0);
    site.send("t_20260309.csv", one_row_file(3), "published");
    assert_eq!(missing(0), "[]");
    site.call("rollback t", 0);
    assert_eq!(missing(3), r#"["2026-03-09"]"#);
}
