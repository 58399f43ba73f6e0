//! A file is loaded once, in order, and never over a newer one.

use crate::support::*;

on_ledger_databases!(
    a_feed_whose_layout_drifts_loads_under_one_contract,
    an_untouched_file_is_not_read_again_and_a_late_one_is_found,
    the_same_bytes_are_a_duplicate_under_any_name,
    content_that_comes_back_under_its_name_loads_again,
    the_same_bytes_under_a_new_date_are_held_only_where_they_would_count_twice,
    a_resend_is_held_replaced_or_appended_as_declared,
    a_grown_file_is_never_appended,
    an_older_file_never_overwrites_a_newer,
    a_date_beyond_tomorrow_is_held,
    bad_or_empty_files_leave_the_table_alone,
    a_corrected_contract_retries_the_files_that_it_refused,
    publishing_supersedes_the_held_loads_that_it_makes_obsolete,
    later_upserts_wait_until_a_held_file_is_sent_again,
    a_failed_version_never_overwrites_its_correction,
    a_grown_file_is_detected_against_any_version_and_in_a_set,
    a_copy_whose_name_has_no_parts_is_still_a_duplicate,
    replacing_another_files_rows_gives_a_warning,
    two_series_never_replace_one_table,
    sending_the_published_version_again_withdraws_a_held_one,
    a_retry_uses_the_current_pattern_and_keeps_later_rows,
);

fn a_feed_whose_layout_drifts_loads_under_one_contract(site: &Site) {
    site.feed(
        "append",
        concat!(
            r#"files.pattern = "{%m-%d-%Y}.csv"
        format.extra_columns = "ignore"
        columns.day.meta = "file_date"
        columns.shop_name = { headers = ["Outlet"], not_null = true }
        columns.till = { type = "integer", optional = true }
        columns.counted = { type = "timestamp", "#,
            r#"format = ["%m/%d/%Y %H:%M", "%m/%d/%y %H:%M", "%FT%T"] }"#,
        ),
    );
    site.deliver(
        "03-01-2026.csv",
        "\u{feff}Shop/Name,Counted\r\nQuay,3/1/2026 9:05\r\n",
    );
    site.deliver(
        "03-02-2026.csv",
        "Counted,Shop Name,Note\n2026-03-02T10:00:00,Mill,x\n",
    );
    site.deliver(
        "02-28-2026.csv",
        "Till,Outlet,Counted\n4,\"Dock, East\",2/28/26 23:45\n",
    );
    assert_eq!(site.statuses("run", 0), ["published"; 3]);
    assert_eq!(
        site.rows("select day, shop_name, till, counted from t order by _load_id"),
        [
            "2026-02-28|Dock, East|4|2026-02-28 23:45:00",
            "2026-03-01|Quay||2026-03-01 09:05:00",
            "2026-03-02|Mill||2026-03-02 10:00:00"
        ]
    );
}

fn an_untouched_file_is_not_read_again_and_a_late_one_is_found(site: &Site) {
    site.feed("append", "");
    site.send("b.csv", B, "published");
    let path = site.path("inbox/b.csv");
    fs_err::set_permissions(&path, fs_err::metadata(&path).unwrap().permissions()).unwrap();
    assert!(site.loads("run", 0).is_empty());
    site.deliver("a.csv", A);
    site.set_modified("inbox/a.csv", "2001-01-01T00:00Z");
    assert_eq!(site.statuses("run", 0), ["published"]);
    assert_eq!(site.table(), ["1|5", "2|7", "2|8", "3|9"]);
}

fn the_same_bytes_are_a_duplicate_under_any_name(site: &Site) {
    site.feed("append", "");
    site.deliver("day.csv", A);
    site.set_modified("inbox/day.csv", "2026-03-01T10:00Z");
    site.call("run", 0);
    for name in ["day.csv", "day (1).csv"] {
        assert!(text(&site.send(name, A, "skipped")["reason"]).starts_with("duplicate of load 1"));
    }
    site.load("copy.csv", A, "--feed t", "skipped");
    assert_eq!(site.table(), ["1|5", "2|7"]);
    site.load("copy.csv", A, "--feed t --again", "published");
    assert_eq!(site.table().len(), 4);
}

fn content_that_comes_back_under_its_name_loads_again(site: &Site) {
    site.feed("replace", "");
    for content in [A, B, A] {
        site.deliver("t.csv", content);
        // The change must be seen even if the sender keeps the time stamp.
        site.set_modified("inbox/t.csv", "2026-03-01T10:00Z");
        assert_eq!(site.statuses("run", 0), ["published"]);
    }
    assert_eq!(site.table(), ["1|5", "2|7"]);
}

fn the_same_bytes_under_a_new_date_are_held_only_where_they_would_count_twice(site: &Site) {
    site.feed("append", DATED);
    site.send("t_20260301.csv", A, "published");
    mentions(
        &site.send("t_20260302.csv", A, "held")["reason"],
        &["load 1", "twice"],
    );
    site.send("t_20260303.csv", "id,qty\n", "published");
    site.send("t_20260304.csv", "id,qty\n", "published");
    site.feed("replace", DATED);
    site.call("run", 0);
    site.send("t_20260305.csv", A, "published");
}

fn a_resend_is_held_replaced_or_appended_as_declared(site: &Site) {
    site.feed("append", DATED);
    site.send("t_20260228.csv", "id,qty\n9,9\n", "published");
    site.send("t_20260301.csv", A, "published");
    mentions(
        &site.send("t_20260301_v2.csv", B, "held")["reason"],
        &["on_resend"],
    );
    assert_eq!(site.table(), ["1|5", "2|7", "9|9"]);
    site.feed("append", &format!("{DATED}\nfiles.on_resend = 'replace'"));
    assert_eq!(site.statuses("run", 0), ["published"]);
    assert_eq!(site.table(), ["2|8", "3|9", "9|9"]);
    site.send("t_20260301_v3.csv", "id,qty\n", "held");
    site.feed("append", &format!("{DATED}\nfiles.on_resend = 'append'"));
    site.send("t_20260301_v4.csv", "id,qty\n4,1\n", "published");
    assert_eq!(site.table(), ["2|8", "3|9", "4|1", "9|9"]);
}

fn a_grown_file_is_never_appended(site: &Site) {
    site.feed("append", "files.on_resend = 'append'");
    site.send("log.csv", A, "published");
    mentions(
        &site.send("log.csv", format!("{A}3,9\n"), "held")["reason"],
        &["repeat rows"],
    );
    assert_eq!(site.table(), ["1|5", "2|7"]);
}

fn an_older_file_never_overwrites_a_newer(site: &Site) {
    site.feed("replace", DATED);
    site.send("t_20260302.csv", B, "published");
    assert!(text(&site.send("t_20260301.csv", A, "skipped")["reason"]).starts_with("superseded"));
    site.feed("replace_by", &format!("{DATED}\ntable.by = 'id'"));
    site.send("t_20260227.csv", "id,qty\n1,1\n", "published");
    mentions(
        &site.send("t_20260228.csv", "id,qty\n2,1\n", "held")["reason"],
        &["load 1", "newer"],
    );
    assert_eq!(site.table(), ["1|1", "2|8", "3|9"]);
    site.feed("upsert", &format!("{DATED}\ntable.key = 'id'"));
    site.send("t_20260226.csv", "id,qty\n7,1\n", "held");
}

fn a_date_beyond_tomorrow_is_held(site: &Site) {
    site.feed("replace", DATED);
    site.deliver("t_20260302.csv", A);
    site.deliver("t_20260303.csv", B);
    assert_eq!(
        site.statuses("run --now 2026-03-01T23:00", 3),
        ["published", "held"]
    );
}

fn bad_or_empty_files_leave_the_table_alone(site: &Site) {
    site.feed("replace", "");
    site.send("a.csv", A, "published");
    let bad: [(&[u8], _, &[&str]); 9] = [
        (
            b"id,qty\n1,1\n2,x\n",
            "held",
            &["line 3", "column qty", "\"x\"", "integer", "[rejects] max"],
        ),
        (b"id,qty\n", "held", &["no rows", "allow_empty"]),
        (b"id,qty\n1,5\n2", "held", &["line 3", "1 field"]),
        (b"", "refused", &["empty"]),
        (b"id\n4\n", "refused", &["lacks the column qty", "optional"]),
        (b"id,qty,QTY\n1,2,3\n", "refused", &["both the column qty"]),
        (
            b"id,qty\n1,\"2\n3,4\n",
            "refused",
            &["line 2", "never closed"],
        ),
        (
            b"id,qty\n1,2\n3,\xe9\n",
            "refused",
            &["line 3", "0xE9", "encoding"],
        ),
        (
            b"<!DOCTYPE html>\n<p>Sign in</p>\n",
            "refused",
            &["web page"],
        ),
    ];
    for (index, (content, status, words)) in bad.into_iter().enumerate() {
        mentions(
            text(&site.send(&format!("bad{index}.csv"), content, status)["reason"]),
            words,
        );
        assert_eq!(site.table(), ["1|5", "2|7"]);
    }
    site.call("status --check", 3);
    assert!(site.loads("run", 0).is_empty());
}

fn a_corrected_contract_retries_the_files_that_it_refused(site: &Site) {
    site.feed("replace", "");
    let id = site.send("a.csv", "id,amount\n1,5\n", "refused")["id"].clone();
    site.feed("replace", "# a comment changes nothing");
    assert!(site.loads("run", 0).is_empty());
    fs_err::remove_file(site.path("inbox/a.csv")).unwrap();
    site.feed(
        "replace",
        "columns = { id = 'integer', qty = { type = 'integer', headers = ['amount'] } }",
    );
    assert_eq!(site.one("run", "a.csv", "published")["id"], id);
    assert_eq!(site.state(), "ok");
}

fn publishing_supersedes_the_held_loads_that_it_makes_obsolete(site: &Site) {
    site.feed("replace", DATED);
    site.send("t_20260302.csv", "id,qty\n1,x\n", "held");
    site.send("t_20260304.csv", "id,qty\n1,y\n", "held");
    assert_eq!(site.database.working_tables().len(), 2);
    site.send("t_20260303.csv", B, "published");
    assert_eq!(
        site.statuses("history", 0),
        ["skipped", "held", "published"]
    );
    site.send("t_20260304.csv", A, "published");
    assert_eq!(
        (site.state(), site.database.working_tables()),
        ("ok".into(), vec![])
    );
}

fn later_upserts_wait_until_a_held_file_is_sent_again(site: &Site) {
    site.feed("upsert", &format!("{DATED}\ntable.key = 'id'"));
    site.send("t_20260301.csv", "id,qty\n1,x\n", "held");
    mentions(
        &site.send("t_20260302.csv", B, "pending")["reason"],
        &["behind load 1"],
    );
    assert!(site.loads("run", 0).is_empty());
    site.send("t_20260301_fixed.csv", A, "published");
    assert_eq!(site.table(), ["1|5", "2|8", "3|9"]);
}

fn a_failed_version_never_overwrites_its_correction(site: &Site) {
    site.feed("append", "files.on_resend = 'replace'");
    site.deliver("t.csv", A);
    Ran::wait(site.start("run", "publish.written=return")).exits(1);
    site.deliver("t.csv", B);
    Ran::wait(site.start("run", "publish.written=1*return")).exits(1);
    assert!(site.loads("run", 0).is_empty());
    assert_eq!(site.table(), ["2|8", "3|9"]);
}

fn a_grown_file_is_detected_against_any_version_and_in_a_set(site: &Site) {
    site.feed("append", "files.on_resend = 'append'");
    site.send("t.csv", A, "published");
    site.send("t.csv", "id,qty\n9,9\n", "published");
    mentions(
        &site.send("t.csv", format!("{A}3,3\n"), "held")["reason"],
        &["load 1"],
    );

    let files =
        "files = { pattern = 's_{%Y%m%d}*.txt', marker = 's_{%Y%m%d}.ok', on_resend = 'append' }";
    site.write("feeds/s.toml", format!("{files}\ntable.mode = 'append'"));
    for (part, content, status) in [("a", B, "published"), ("b", "id,qty\n4,4\n", "held")] {
        site.deliver(&format!("s_20260301_{part}.txt"), content);
        site.deliver("s_20260301.ok", part);
        site.one("run", "s_20260301_a.txt", status);
    }
}

fn a_copy_whose_name_has_no_parts_is_still_a_duplicate(site: &Site) {
    site.feed("append", "files.pattern = 't_{region}.csv'");
    site.send("t_eu.csv", A, "published");
    site.load("copy.csv", A, "--feed t", "skipped");
    site.write("jan/s.csv", B);
    site.write("feb/s.csv", "id,qty\n4,4\n");
    assert_eq!(
        site.statuses("load jan/s.csv feb/s.csv --feed t", 0),
        ["published"; 2]
    );
}

fn replacing_another_files_rows_gives_a_warning(site: &Site) {
    site.feed(
        "append",
        "files.on_resend = 'replace'\nfiles.pattern = ['t_{%Y%m%d}*.csv', '*.csv']",
    );
    site.send("t_20260301_north.csv", "id,qty\n4,4\n", "published");
    mentions(
        &site.send("t_20260301_south.csv", "id,qty\n5,5\n", "published")["warnings"],
        &["north"],
    );
    site.send("log.csv", A, "published");
    site.send("log_old.csv", A, "skipped");
    mentions(
        &site.send("log.csv", B, "published")["warnings"],
        &["log_old.csv", "--again"],
    );
}

fn two_series_never_replace_one_table(site: &Site) {
    site.feed(
        "replace",
        "files.pattern = '{entity}.csv'\ntable.name = '{entity}'",
    );
    site.send("a-b.csv", A, "published");
    mentions(&site.send("a_b.csv", B, "refused")["reason"], &["a-b.csv"]);
}

fn sending_the_published_version_again_withdraws_a_held_one(site: &Site) {
    site.feed("upsert", "table.key = 'id'");
    site.send("t.csv", A, "published");
    site.send("t.csv", "id,qty\n1,x\n", "held");
    site.send("u.csv", B, "pending");
    mentions(
        site.call("run", 0).stdout,
        &["u.csv: waiting behind load 2"],
    );
    site.send("t.csv", A, "skipped");
    assert_eq!((site.state(), site.table().len()), ("ok".into(), 3));
}

fn a_retry_uses_the_current_pattern_and_keeps_later_rows(site: &Site) {
    site.feed(
        "replace_by",
        "table.by = 'id'\nfiles.pattern = ['t_{%Y%d%m}.csv', '*.csv']",
    );
    site.send("t_20260102.csv", "id,qty\n7,1\n7,x\n", "held");
    site.send("old.csv", "id,qty\n1,1\n1,x\n", "held");
    site.send("new.csv", A, "published");
    site.feed(
        "replace_by",
        "table.by = 'id'\nfiles.pattern = ['t_{%Y%m%d}.csv', '*.csv']\nrejects.max = 1",
    );
    let loads = site.loads("run", 3);
    assert_eq!(loads[0]["file_date"], "2026-01-02");
    assert_eq!(site.table(), ["1|5", "2|7", "7|1"]);
}
