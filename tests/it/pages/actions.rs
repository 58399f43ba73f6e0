//! Each action says what it will do and what it did, and a second click does no more.

use super::{Admin, Visitor, hidden_field, lacks, submit_file, words};
use crate::support::*;

on_every_destination!(
    an_approval_and_a_rollback_show_their_effect_first,
    a_second_download_is_asked_about_and_corrects_its_day;
    with_transactions: approve_stays_on_offer_while_the_table_is_in_the_way
);

fn a_second_download_is_asked_about_and_corrects_its_day(site: &Site) {
    site.feed(
        "append",
        "files.pattern = '{%m-%d-%Y}.csv'\nfiles.on_resend = 'replace'",
    );
    site.send("04-16-2020.csv", A, "published");
    let admin = Admin::of(site);
    let visitor = Visitor::sign_in(&admin.served, &admin.token);
    let upload = visitor.upload("04-16-2020 (1).csv", "id,qty\n1,5\n2,8\n");
    mentions(
        visitor.read(&upload),
        &[
            "Which delivery is this?",
            "second download of 04-16-2020.csv",
        ],
    );
    for name in ["", "04-16-2020 (1).csv", "../04-16-2020.csv"] {
        assert_eq!(visitor.post(&upload, &[("name", name)]).0, 422);
    }
    mentions(
        visitor.read(&format!("{upload}?name=04-16-2020.csv")),
        &[
            "would be published",
            "added 1 changed 0 removed 1 unchanged 1",
            "file date would be 2020-04-16",
        ],
    );
    assert_eq!(site.statuses("history", 0), ["published"]);

    let loaded = (303, "/loads/2?did=upload".to_owned());
    assert_eq!(
        admin.post_twice(&upload, &[("name", "04-16-2020.csv")]),
        loaded
    );
    assert_eq!(visitor.get(&upload), loaded);
    site.comes_to(&["published", "published"]);
    assert_eq!(site.table(), ["1|5", "2|8"]);
    assert_eq!(site.files(".loadgate/uploads"), [""; 0]);
}

#[test]
fn a_programs_upload_loads_at_once_if_its_name_says_which_delivery_it_is() {
    let site = Site::new();
    site.feed(
        "append",
        "files.pattern = ['t_{%Y%m%d}.csv', '{%Y}/{%m%d}.csv']",
    );
    let admin = Admin::of(&site);
    let post =
        |name, content| submit_file(admin.request("POST /feeds/t/upload"), "", (name, content));
    assert_eq!(post("t_20260301.csv", A).1, "/loads/1?did=upload");
    let upload = |name, content| {
        let (status, page) = post(name, content);
        assert_eq!(status, 422);
        page.split('"')
            .find(|it| it.contains("/uploads/"))
            .unwrap()
            .to_owned()
    };
    let unclear = upload("Book1.csv", B);
    mentions(admin.read(&unclear), &["named like t_{%Y%m%d}.csv"]);
    assert_eq!(admin.post(&unclear, &[("name", "2026/0302.csv")]).0, 303);
    site.comes_to(&["published", "published"]);
    assert_eq!(
        site.rows("select file_date from loadgate_loads order by id"),
        ["2026-03-01", "2026-03-02"]
    );

    let given_up = upload("Book2.csv", A);
    assert_eq!(
        admin.post(&given_up, &[("cancel", "on")]),
        (303, "/feeds/t".into())
    );
    assert_eq!(admin.post(&given_up, &[("name", "t_20260303.csv")]).0, 404);
}

fn an_approval_and_a_rollback_show_their_effect_first(site: &Site) {
    site.feed("replace", "");
    site.send("a.csv", A, "published");
    site.send("b.csv", "id,qty\n1,x\n", "held");
    let admin = Admin::of(site);
    mentions(
        admin.read("/loads/2"),
        &[
            "It removes 2 rows from t , and puts none in their place",
            "− removed 1 5",
        ],
    );
    let approved = admin.post_twice("/loads/2/approve", &[("reason", "it is empty")]);
    assert_eq!(approved, (303, "/loads/2?did=approve".into()));
    mentions(admin.read(&approved.1), &["Approved and published"]);
    mentions(admin.read("/feeds/t"), &["approved by ops"]);

    site.execute("insert into t (id, qty) values (9, 9)");
    mentions(
        admin.read("/loads/2/rollback"),
        &[
            "added 2 changed 0 removed 0",
            "It also removes 1 row that had been added",
        ],
    );
    let undone = admin.post_twice("/feeds/t/rollback", &[("load", "2")]);
    assert_eq!(undone, (303, "/loads/2?did=rollback".into()));
    assert_eq!(site.table(), ["1|5", "2|7"]);
    mentions(
        admin.read(&undone.1),
        &["Rolled back by ops", "It also removed 1 row"],
    );
    lacks(admin.read(&approved.1), &["Approved and published"]);
}

fn approve_stays_on_offer_while_the_table_is_in_the_way(site: &Site) {
    site.execute("create table t (id bigint unique, qty bigint); insert into t values (1, 0)");
    site.feed("append", "");
    site.send("a.csv", A, "held");
    let admin = Admin::of(site);
    mentions(
        admin.read("/loads/1"),
        &["Once that obstacle is gone", "Approve Retry Discard"],
    );
    assert_eq!(admin.post("/loads/1/approve", &[("reason", "try")]).0, 422);
    site.execute("delete from t");
    assert_eq!(admin.post("/loads/1/approve", &[("reason", "gone")]).0, 303);
    assert_eq!(site.table(), ["1|5", "2|7"]);
}

#[test]
fn an_approval_covers_only_the_reasons_that_its_page_showed() {
    let site = Site::new();
    site.feed("append", "");
    site.send("a.csv", "id,qty\n1,5\n2,x\n", "held");
    let admin = Admin::of(&site);
    let seen = hidden_field(&admin.page("/loads/1"), "seen");
    site.feed("append", "checks = [{ kind = 'rows', min = 5 }]");
    eventually(|| admin.read("/loads/1").contains("min is 5"));
    let (status, page) = admin.post(
        "/loads/1/approve",
        &[("reason", "one bad row"), ("seen", &seen)],
    );
    assert_eq!(status, 422);
    mentions(words(&page), &["still held"]);
    assert_eq!(site.statuses("history", 0), ["held"]);
}

#[test]
fn a_rollback_is_not_offered_where_it_would_be_refused_and_asks_before_it_is_forced() {
    let site = Site::new();
    site.feed("upsert", "table.key = 'id'\ntable.rollback_depth = 0");
    site.send("a.csv", A, "published");
    let admin = Admin::of(&site);
    mentions(admin.page("/feeds/t"), &["/loads/1/rollback"]);
    site.execute("delete from t where id = 1");
    mentions(
        admin.read("/loads/1/rollback"),
        &["Only 1 of the 2 rows", "Roll it back all the same"],
    );
    let (status, page) = admin.post("/feeds/t/rollback", &[("load", "1")]);
    assert_eq!(status, 422);
    lacks(page, &["--force"]);

    site.deliver("b.csv", B);
    site.comes_to(&["published", "published"]);
    let page = admin.page("/feeds/t");
    mentions(&page, &["cannot be rolled back"]);
    lacks(page, &["/rollback"]);
    lacks(admin.read("/loads/2/rollback"), &["Roll back this load"]);
}

#[test]
fn a_discarded_file_is_not_taken_for_loaded_and_can_be_retried() {
    let site = Site::new();
    site.feed("append", "checks = [{ kind = 'rows', min = 3 }]");
    site.send("a.csv", A, "held");
    let admin = Admin::of(&site);
    assert_eq!(
        admin.post_twice("/loads/1/discard", &[]),
        (303, "/loads/1?did=discard".into())
    );
    mentions(
        admin.post("/loads/1/approve", &[("reason", "x")]).1,
        &["only a held load"],
    );
    let visitor = Visitor::sign_in(&admin.served, &admin.token);
    let verdict = visitor.read(&visitor.upload("a.csv", A));
    mentions(
        &verdict,
        &[
            "would be skipped",
            "came before as a.csv , and is discarded",
        ],
    );
    lacks(verdict, &["Load it", "--again"]);

    site.feed("append", "");
    assert_eq!(
        admin.post_twice("/loads/1/retry", &[]),
        (303, "/loads/2?did=retry".into())
    );
    mentions(
        admin.read("/loads/2?did=retry"),
        &["Tried again, and published"],
    );
    mentions(
        admin.read("/loads/1"),
        &["Load 2 has the same file, and is published"],
    );
    assert_eq!(site.table(), ["1|5", "2|7"]);
}

#[test]
fn several_files_are_approved_or_discarded_at_once_and_in_order() {
    let site = Site::new();
    site.feed(
        "upsert",
        &format!("{DATED}\ntable.key = 'id'\nfiles.in_order = false"),
    );
    for day in [3, 1, 2, 4] {
        site.send(
            &format!("t_2026030{day}.csv"),
            format!("id,qty\n1,{day}\n2,x\n"),
            "held",
        );
    }
    let admin = Admin::of(&site);
    let page = admin.page("/feeds/t/open");
    let decide = |action, reason, loads: &[&str]| {
        let keys: Vec<_> = loads.iter().map(|name| hidden_field(&page, name)).collect();
        let ticks = loads.iter().copied().zip(keys.iter().map(String::as_str));
        let fields: Vec<_> = ticks
            .chain([("action", action), ("reason", reason)])
            .collect();
        admin.post_twice("/feeds/t/open", &fields)
    };
    mentions(decide("approve", "", &["load-1"]).1, &["needs a reason"]);
    mentions(decide("discard", "", &[]).1, &["Tick the files"]);
    let (_, address) = decide(
        "approve",
        "one bad row each",
        &["load-1", "load-2", "load-3"],
    );
    mentions(admin.read(&address), &["3 files published", "1 open file"]);
    assert_eq!(site.table(), ["1|3"]);
    mentions(
        admin.read(&decide("discard", "", &["load-4"]).1),
        &["1 file discarded"],
    );
    assert_eq!(
        site.rows("select distinct decided_by from loadgate_loads"),
        ["ops"]
    );
}

#[test]
fn retry_is_not_offered_for_a_file_that_has_been_corrected() {
    let site = Site::new();
    site.feed("append", DATED);
    site.send("t_20260301.csv", "id,qty\n1,x\n", "held");
    site.call("discard 1", 0);
    site.send("t_20260301_v2.csv", A, "published");
    let page = Admin::of(&site).read("/loads/1");
    mentions(&page, &["Load 2 is a later version, and is published"]);
    lacks(page, &["Retry"]);
}

#[test]
fn an_upload_or_a_rollback_whose_effect_has_grown_is_shown_again() {
    let site = Site::new();
    site.feed("replace", "");
    let admin = Admin::of(&site);
    let visitor = Visitor::sign_in(&admin.served, &admin.token);
    let upload = visitor.upload("a.csv", A);
    let seen = hidden_field(&admin.page(&upload), "seen");
    site.deliver("b.csv", B);
    site.comes_to(&["published"]);
    let (_, again) = visitor.post(&upload, &[("seen", &seen)]);
    mentions(visitor.read(&again), &["It was not loaded", "removed 2"]);

    let other_rows = hidden_field(&admin.page("/loads/1/rollback"), "other-rows");
    site.execute("insert into t (id, qty) values (9, 9)");
    let (status, page) = admin.post(
        "/feeds/t/rollback",
        &[("load", "1"), ("other-rows", &other_rows)],
    );
    assert_eq!(status, 422);
    mentions(words(&page), &["Nothing was rolled back"]);
    assert_eq!(site.table(), ["2|8", "3|9", "9|9"]);
}
