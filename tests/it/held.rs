//! What a person can do with a held load.

use crate::support::*;

on_every_destination!(
    an_approval_publishes_the_good_rows_and_is_recorded,
    an_approval_covers_only_what_the_person_was_told,
    a_discarded_file_unblocks_the_next_and_loads_only_if_asked,
    a_hold_can_reset_the_table_to_the_last_good_load;
    with_transactions:
    rolling_back_a_correction_opens_the_held_load_again,
);

fn an_approval_publishes_the_good_rows_and_is_recorded(site: &Site) {
    site.feed(
        "replace",
        &format!("{DATED}\nchecks = [{{ kind = 'sum', column = 'qty', max_change = '10%' }}]"),
    );
    site.send("t_20260301.csv", A, "published");
    let held = site.send("t_20260302.csv", format!("{B}4,x\n"), "held");
    let staged = text(&held["staged_table"]);
    mentions(
        site.call("show 2", 0).stdout,
        &[&staged, "loadgate approve 2 --reason", "loadgate discard 2"],
    );
    assert_eq!(
        site.rows(&format!("select id, qty from {staged} order by 1")),
        ["2|8", "3|9"]
    );
    site.execute(&format!(
        "{} {staged}",
        if site.is_trino() {
            "drop table"
        } else {
            "delete from"
        }
    ));
    site.call("approve 2", 2);
    let approved = site.one(
        "approve 2 --reason sale --by ops --now 2026-03-02T08:00Z",
        "t_20260302.csv",
        "published",
    );
    assert_eq!(
        (counts(&approved), &approved["checks"]),
        ([3, 2, 0, 1], &held["checks"])
    );
    assert_eq!(
        (site.table(), site.state()),
        (vec!["2|8".into(), "3|9".into()], "ok".into())
    );
    mentions(
        site.call("show 2", 0).stdout,
        &[
            "approved by ops: sale; it was held",
            "2026-03-02 08:00 by ops",
        ],
    );
    assert_eq!(
        site.rows("select decided_by from loadgate_loads where id = 2"),
        ["ops"]
    );
    assert!(site.database.working_tables().is_empty());
    site.call("approve 2 --reason twice", 2);

    site.send("t_20260303.csv", A, "held");
    site.send("t_20260304.csv", B, "published");
    mentions(
        site.call("approve 3 --reason late", 2).stderr,
        &["superseded by load 4"],
    );
}

fn an_approval_covers_only_what_the_person_was_told(site: &Site) {
    site.feed(
        "upsert",
        &format!("{DATED}\ntable.key = 'id'\nfiles.in_order = false"),
    );
    site.send("t_20260301.csv", format!("{A}4,x\n"), "held");
    site.send("t_20260302.csv", B, "published");
    mentions(
        &site.one("approve 1 --reason typo", "t_20260301.csv", "held")["reason"],
        &["older than load 2"],
    );
    assert_eq!(site.table(), ["2|8", "3|9"]);
    site.call("approve 1 --reason so-be-it", 0);
    assert_eq!(site.table(), ["1|5", "2|7", "3|9"]);

    if site.is_trino() {
        site.feed("append", &format!("{DATED}\ntable.key = 'qty'"));
    } else {
        site.execute("create unique index one_each on t (qty)");
    }
    site.send("t_20260303.csv", "id,qty\n8,5\n", "held");
    site.one("approve 3 --reason anyway", "t_20260303.csv", "held");
    assert_eq!(site.database.working_tables(), ["_loadgate_stage_3"]);
}

fn a_discarded_file_unblocks_the_next_and_loads_only_if_asked(site: &Site) {
    site.feed(
        "upsert",
        &format!("{DATED}\ntable.key = 'id'\nchecks = [{{ kind = 'rows', min = 2 }}]"),
    );
    site.send("t_20260301.csv", "id,qty\n1,1\n", "held");
    site.send("t_20260302.csv", B, "pending");
    mentions(
        &site.one("discard 1 --reason short", "t_20260301.csv", "discarded")["reason"],
        &["short"],
    );
    site.one("run", "t_20260302.csv", "published");
    assert_eq!(
        (site.state(), site.database.working_tables()),
        ("ok".into(), vec![])
    );
    site.call("discard 2", 2);
    mentions(
        &site.one(
            "load inbox/t_20260301.csv --feed t",
            "t_20260301.csv",
            "skipped",
        )["reason"],
        &["discarded"],
    );
    site.one(
        "load inbox/t_20260301.csv --feed t --again",
        "t_20260301.csv",
        "held",
    );
}

fn a_hold_can_reset_the_table_to_the_last_good_load(site: &Site) {
    site.feed("replace", "table.restore_on_hold = true");
    site.send("a.csv", "nothing,here\n", "refused");
    site.send("b.csv", A, "published");
    for (name, content, status) in [("c.csv", "id,qty\n1,x\n", "held"), ("d.csv", "", "refused")] {
        site.execute("update t set qty = 0; delete from t where id = 2");
        mentions(
            &site.send(name, content, status)["warnings"],
            &["reset to load 2"],
        );
        assert_eq!(site.rows("select * from t order by 1"), ["1|5|2", "2|7|2"]);
    }
}

fn rolling_back_a_correction_opens_the_held_load_again(site: &Site) {
    site.feed("append", DATED);
    let held = site.send("t_20260301.csv", format!("{A}3,x\n"), "held");
    site.send("t_20260301_b.csv", B, "published");
    assert_eq!(site.loads("show 1", 0)[0]["replaced_by"], 2);
    mentions(
        &site.loads("rollback t", 0)[0]["warnings"],
        &["load 1", "held again"],
    );
    assert_eq!(site.loads("show 1", 0)[0]["reason"], held["reason"]);
    site.feed("append", &format!("{DATED}\nenabled = false"));
    assert_eq!(site.json("status --check", 3)["feeds"][0]["state"], "held");
    site.feed("append", DATED);
    site.call("approve 1 --reason best", 0);
    assert_eq!(site.table(), ["1|5", "2|7"]);
}

#[test]
fn a_secrets_value_in_a_files_name_does_not_block_its_approval() {
    let site = Site::new();
    site.settings("sources.s.url = '${PLACE}'");
    site.feed(
        "append",
        "files.source = 's'\nfiles.pattern = 'sales_{%Y%m%d}*'",
    );
    let call = |args, exit| Ran::of(site.command(args).env("PLACE", "sales")).exits(exit);
    site.write("sales/sales_20260301.csv", A);
    call("run", 0);
    site.write("sales/sales_20260301_v2.csv", B);
    call("run", 3);
    call("approve 2 --reason correction", 0);
    assert_eq!(site.table(), ["2|8", "3|9"]);
}

#[test]
fn an_approval_says_what_it_will_do_and_what_it_did() {
    let site = Site::new();
    let check = "checks = [{ kind = 'sql', query = 'select id from {new} where qty > 8' }]";
    site.feed(
        "append",
        &format!("{DATED}\nfiles.on_resend = 'replace'\n{check}"),
    );
    site.send("t_20260301.csv", format!("{A}3,1\n"), "published");
    let held = site.send("t_20260301_b.csv", B, "held");
    assert_eq!([&held["rows_inserted"], &held["rows_deleted"]], [2, 3]);
    mentions(
        site.call("show 2", 0).stdout,
        &[
            "adds 2 rows to t and removes 3 rows",
            "although a check failed",
        ],
    );
    mentions(
        site.call("approve 2 --reason fine", 0).stdout,
        &["added 2 rows to t and removed 3 rows"],
    );
    assert_eq!(
        site.rows("select status, replaced_by from loadgate_loads where id = 1"),
        ["published|2"]
    );
    mentions(site.call("history", 0).stdout, &["replaced by"]);
}
