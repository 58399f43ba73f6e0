//! Renaming a feed, a process, a table or a pattern loses no history and doubles no rows.

use crate::support::*;

on_ledger_databases!(
    a_feed_that_is_renamed_and_given_a_wider_pattern_keeps_its_history,
    deliveries_that_a_restore_lost_are_recovered_under_the_new_name,
    a_renamed_process_does_not_consume_the_last_file_again,
    a_new_table_name_warns_that_earlier_rows_stay_behind,
    a_file_is_the_same_delivery_under_a_pattern_that_now_reads_its_date,
);

const C: &str = "id,qty\n9,9\n";

fn rename(site: &Site, from: &str, to: &str) {
    fs_err::rename(site.path(from), site.path(to)).unwrap();
}

fn a_feed_that_is_renamed_and_given_a_wider_pattern_keeps_its_history(site: &Site) {
    site.named_feed(
        "old",
        "append",
        "table.name = 't'\nfiles.pattern = 'a*.csv'",
    );
    site.send("a1.csv", A, "published");
    fs_err::remove_file(site.path("feeds/old.toml")).unwrap();
    site.named_feed("new", "append", "table.name = 't'\nfiles.pattern = '*.csv'");
    site.send("b1.csv", B, "published");
    assert_eq!(site.table(), ["1|5", "2|7", "2|8", "3|9"]);
    assert_eq!(
        site.rows("select feed, file from loadgate_loads order by id"),
        ["new|a1.csv", "new|b1.csv"]
    );
}

fn deliveries_that_a_restore_lost_are_recovered_under_the_new_name(site: &Site) {
    site.named_feed(
        "old",
        "append",
        "table.name = 't'\nfiles.after_load = 'delete'",
    );
    site.send("a.csv", A, "published");
    site.back_up_database();
    site.send("c.csv", C, "published");
    site.restore_database();
    rename(site, "feeds/old.toml", "feeds/new.toml");

    assert_eq!(site.differences("new"), ["unknown_delivery"]);
    site.call("verify new --repair", 0);
    site.one("run", "c.csv", "published");
    assert_eq!(site.table(), ["1|5", "2|7", "9|9"]);
    assert_eq!(site.differences(""), [""; 0]);
}

fn a_renamed_process_does_not_consume_the_last_file_again(site: &Site) {
    site.execute("create table merged (id integer, qty integer)");
    site.feed("replace", "table.consumed_by = 'old'");
    site.process(
        "old",
        "after = 't'\nsql = 'insert into merged select id, qty from t'",
    );
    site.deliver("a.csv", A);
    assert_eq!(site.ran("run", 0), "old");

    rename(site, "processes/old.toml", "processes/new.toml");
    site.feed("replace", "table.consumed_by = 'new'");
    assert_eq!(site.ran("run", 0), "");
    site.deliver("c.csv", C);
    assert_eq!(site.ran("run", 0), "new");
    assert_eq!(
        site.rows("select id from merged order by id"),
        ["1", "2", "9"]
    );
}

fn a_new_table_name_warns_that_earlier_rows_stay_behind(site: &Site) {
    site.feed("append", "");
    site.send("a.csv", A, "published");
    site.feed("append", "table.name = 'u'");
    let load = site.send("c.csv", C, "published");
    mentions(&load["warnings"], &["loadgate replay t"]);
    site.call("replay t", 0);
    assert_eq!(site.rows("select id from u order by id"), ["1", "2", "9"]);
}

fn a_file_is_the_same_delivery_under_a_pattern_that_now_reads_its_date(site: &Site) {
    site.feed("append", "files.on_resend = 'replace'");
    site.send("t_20260301.csv", A, "published");
    site.feed("append", &format!("files.on_resend = 'replace'\n{DATED}"));
    site.call("run", 0);
    assert_eq!(site.table(), ["1|5", "2|7"]);
    site.send("t_20260301.csv", C, "published");
    assert_eq!(site.table(), ["9|9"]);
}
