//! `erase`: what it removes, and that nothing brings the rows back.

use crate::support::*;

on_every_destination!(
    a_person_is_erased_from_all_that_is_kept_and_from_later_files,
    a_history_loses_every_version_of_the_person,
    an_erasure_that_is_killed_at_any_step_is_finished_by_the_next_run;
    with_transactions:
    a_rollback_does_not_bring_the_rows_back_in_any_mode,
    a_row_that_another_table_refers_to_stops_the_erasure;
    with_ledger:
    #[ignore = "needs sqlite3; scripts/test runs it"]
    a_restore_of_the_database_does_not_undo_an_erasure,
);

pub const FAILPOINTS: [&str; 4] = [
    "erase.written",
    "erase.recorded",
    "erase.copied",
    "erase.removed",
];

const ERASE: &str = "erase t --where name=Quorn --reason ticket-7";
const COLUMNS: &str = "columns = { id = 'integer', qty = 'integer', name = 'text' }";
const FIRST: &str = "id,qty,name\n1,5,Hull\n2,7,Quenington\n";
const SECOND: &str = "id,qty,name\n1,6,Hull\n2,8,Quorn\n";

fn load_two_days(site: &Site, mode: &str, more: &str) {
    site.feed(
        mode,
        &format!("{DATED}\n{COLUMNS}\nfiles.in_order = false\n{more}"),
    );
    site.send("t_20260301.csv", FIRST, "published");
    site.send("t_20260302.csv", SECOND, "published");
}

#[track_caller]
fn assert_is_gone(site: &Site) {
    let all = site.stored_text() + &site.archived_text();
    for name in ["Quorn", "Quenington"] {
        if let Some(at) = all.find(name) {
            panic!(
                "{}",
                String::from_utf8_lossy(&all.as_bytes()[at.saturating_sub(300)..at + 5])
            );
        }
    }
    assert_eq!(site.differences("--deep"), [""; 0]);
}

fn a_person_is_erased_from_all_that_is_kept_and_from_later_files(site: &Site) {
    let check = "checks = [{ kind = 'sum', column = 'qty', by = 'name', max = 8 }]";
    load_two_days(site, "upsert", &format!("table.key = 'id'\n{check}"));
    site.send(
        "t_20260303.csv",
        "id,qty,name\n2,Quorn,x\n3,x,York\n",
        "held",
    );
    site.send(
        "t_20260304.csv",
        "id,qty,name\n4,9,Ely\n2,9,Quorn\n",
        "held",
    );

    let preview = site.json(ERASE, 0);
    assert_eq!(site.table(), ["1|6", "2|8"]);
    let mut erased = site.json(&format!("{ERASE} --yes"), 0);
    assert_eq!(
        (
            &erased["table_rows"],
            erased["files"].as_array().unwrap().len()
        ),
        (&1.into(), 4)
    );
    mentions(&erased["out_of_reach"], &["source", "backups"]);
    erased["applied"] = false.into();
    assert_eq!(erased, preview);
    assert_eq!(site.table(), ["1|6"]);
    assert_is_gone(site);
    assert_eq!(counts(&site.loads("show 1", 0)[0]), [2, 1, 1, 0]);
    assert_eq!(reject_lines(&site.loads("show 3", 0)[0]), [3]);
    assert_eq!(
        site.call("fetch 1 --out -", 0).stdout,
        "id,qty,name\n1,5,Hull\n\n"
    );

    site.call("approve 4 --reason fine", 0);
    site.call("replay t", 0);
    site.call("verify --deep --repair", 0);
    site.send("t_20260302_again.csv", SECOND, "skipped");
    site.set_modified("inbox/t_20260301.csv", "2026-03-04T00:00:00Z");
    let load = site.send(
        "t_20260305.csv",
        "id,qty,name\n2,1,Quenington\n5,1,Quorn\n6,1,Bath\n",
        "published",
    );
    assert_eq!(counts(&load), [3, 1, 2, 0]);
    assert_eq!(site.table(), ["1|6", "4|9", "6|1"]);
    assert_is_gone(site);
}

fn a_history_loses_every_version_of_the_person(site: &Site) {
    load_two_days(site, "history", "table.key = 'id'");
    site.send("t_20260303.csv", "id,qty,name\n", "held");
    assert_eq!(site.json(&format!("{ERASE} --yes"), 0)["table_rows"], 2);
    assert_is_gone(site);
    site.call("rollback t", 0);
    assert_eq!(site.rows("select id, qty, valid_to from t"), ["1|5|"]);
    assert_is_gone(site);
}

fn an_erasure_that_is_killed_at_any_step_is_finished_by_the_next_run(site: &Site) {
    site.feed("append", &format!("{DATED}\n{COLUMNS}"));
    let apart = ["order.recorded", "order.started"]
        .into_iter()
        .filter(|_| !site.holds_ledger());
    for (day, failpoint) in (1..).zip(FAILPOINTS.into_iter().chain(apart)) {
        let file = format!("id,qty,name\n0,{day},Hull\n{day},1,Quorn\n");
        site.send(&format!("t_2026030{day}.csv"), file, "published");
        let erase = format!("erase t --where id={day} --reason asked --yes");
        let killed = Ran::wait(site.start(&erase, &format!("{failpoint}=return(kill)")));
        assert_eq!(killed.code, None, "{failpoint}");
        site.call("run", 0);
        if failpoint == "erase.written" && site.holds_ledger() {
            // Nothing had been committed.
            assert_eq!(site.table().len(), 2);
            site.call(&erase, 0);
        }
        assert_eq!(site.table().len(), day, "{failpoint}");
        assert_is_gone(site);
    }
}

fn a_rollback_does_not_bring_the_rows_back_in_any_mode(site: &Site) {
    let modes = [
        ("replace", ""),
        ("upsert", "table.key = 'id'"),
        ("replace_by", "table.by = 'id'"),
        ("append", "files.on_resend = 'replace'"),
    ];
    for (mode, more) in modes {
        site.named_feed(
            mode,
            mode,
            &format!("files.pattern = '{mode}.csv'\ntable.name = 't_{mode}'\n{COLUMNS}\n{more}"),
        );
        for file in [FIRST, SECOND] {
            site.send(&format!("{mode}.csv"), file, "published");
        }
    }
    for (mode, _) in &modes[..3] {
        let erased = site.json(
            &format!("erase {mode} --where id=2 --reason asked --yes"),
            3,
        );
        mentions(&erased["not_erased"], &["has loaded too"]);
    }
    site.call("erase append --where id=2 --reason asked --yes", 0);
    assert_is_gone(site);
    for (mode, _) in modes {
        site.call(&format!("rollback {mode}"), 0);
        assert_eq!(site.rows(&format!("select id, qty from t_{mode}")), ["1|5"]);
    }
    assert_is_gone(site);
}

fn a_row_that_another_table_refers_to_stops_the_erasure(site: &Site) {
    load_two_days(site, "upsert", "table.key = 'id'");
    site.refer_to_row("notes", 2);
    mentions(
        site.call(&format!("{ERASE} --yes"), 3).stderr,
        &["refers to a row"],
    );
    site.send("t_20260303.csv", "id,qty,name\n2,9,Quorn\n", "published");
    assert_eq!(site.table(), ["1|6", "2|9"]);
}

fn a_restore_of_the_database_does_not_undo_an_erasure(site: &Site) {
    site.feed(
        "upsert",
        &format!("{DATED}\n{COLUMNS}\ntable.key = 'id'\nfiles.after_load = 'delete'"),
    );
    site.send("t_20260301.csv", FIRST, "published");
    site.back_up_database();
    site.send("t_20260302.csv", SECOND, "published");
    site.call(&format!("{ERASE} --yes"), 0);
    site.restore_database();
    site.call("run", 3);
    assert_eq!(site.table(), ["1|5"]);
    mentions(site.call(ERASE, 3).stderr, &["behind the archive"]);
    site.call("verify --repair", 0);
    site.one("run", "t_20260302.csv", "published");
    site.call("replay t", 0);
    assert_eq!(site.table(), ["1|6"]);
    assert_is_gone(site);
}

#[test]
fn a_file_of_any_kind_is_replaced_by_one_that_gives_the_other_rows() {
    let table = "id,qty,name\n1,5,Hull\n2,7,Quorn\n3,x,York\n4,9,\"a,b\"\n";
    let utf16 = format!("\u{feff}{table}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let json = r#"{"id":1,"qty":5,"name":"Hull"};{"id":2,"qty":7,"name":"Quorn"};{"id":3,"qty":"x"};{"id":4,"qty":9,"name":"a,b"}"#;
    let xml = "<r><o id='1' qty='5' name='Hull'/><o id='2' qty='7' name='Quorn'/><o id='3' qty='x'/><o id='4' qty='9' name='a,b'/></r>";
    let (head, tail) = table.split_at(table.find("3,x").unwrap());
    let tail = format!(
        "name,id,qty\nYork,3,x\n{}",
        tail.replace("3,x,York\n4,9,\"a,b\"", "\"a,b\",4,9")
    );
    let files: [(&str, Vec<u8>); 8] = [
        (
            "a.csv",
            table
                .replace('\n', "\r\n")
                .replace("Quorn", "\"Quorn\r\nQuorn\"")
                .into(),
        ),
        ("a.csv", utf16),
        ("a.csv.gz", gzipped(table)),
        (
            "a.zip",
            zipped(&[("1.csv", head.as_bytes()), ("2.csv", tail.as_bytes())]),
        ),
        (
            "a.xlsx",
            book([sheet("S", (2, 1), &table.replace("\"a,b\"", "a b"))]),
        ),
        ("a.jsonl", json.replace(';', "\n").into()),
        ("a.json", format!("[{}]", json.replace(';', ",")).into()),
        ("a.xml", xml.into()),
    ];
    for (name, content) in files {
        let site = Site::new();
        site.feed(
            "append",
            &format!("files.pattern = 'a.*'\n{COLUMNS}\nrejects.max = 1"),
        );
        site.send(name, &content, "published");
        site.call("erase t --where id=2 --reason asked --yes", 0);
        assert!(!site.copy_of(&content).exists(), "{name}");
        assert_eq!(
            counts(&site.one("replay t", name, "published")),
            [4, 2, 1, 1]
        );
        assert_eq!(
            site.rows("select id, qty, replace(name, ' ', ',') from t"),
            ["1|5|Hull", "4|9|a,b"],
            "{name}"
        );
        assert_is_gone(&site);
    }
}

#[test]
fn a_value_that_a_later_file_has_changed_still_finds_the_person() {
    let site = Site::new();
    load_two_days(
        &site,
        "upsert",
        "table.key = 'id'\ntable.rollback_depth = 0",
    );
    site.call("erase t --where name=Quenington --reason asked --yes", 0);
    assert_eq!(site.table(), ["1|6"]);
    assert_is_gone(&site);
}

#[test]
fn a_column_is_found_before_its_rename_has_been_loaded() {
    let site = Site::new();
    site.feed("append", COLUMNS);
    site.send("a.csv", SECOND, "published");
    site.feed(
        "append",
        &COLUMNS.replace("name = 'text'", "town = { was = 'name' }"),
    );
    let erased = site.json("erase t --where town=Quorn --reason asked --yes", 0);
    assert_eq!(erased["table_rows"], 1);
    let load = site.send("b.csv", "id,qty,town\n3,1,Quorn\n4,1,Ely\n", "published");
    assert_eq!(counts(&load), [2, 1, 1, 0]);
    assert_is_gone(&site);
}

#[test]
fn a_malformed_row_is_erased_only_if_it_is_the_persons() {
    let site = Site::new();
    site.feed("append", &format!("{COLUMNS}\nrejects.max = 5"));
    site.send("a.csv", SECOND, "published");
    site.call("erase t --where id=2 --reason asked --yes", 0);
    let load = site.send(
        "b.csv",
        "id,qty,name\n2,1,Quorn,x\n3,2,Ely,x\n4,1,Bath\n",
        "published",
    );
    assert_eq!(
        (counts(&load), reject_lines(&load)),
        ([3, 1, 1, 1], vec![3])
    );
    assert_is_gone(&site);
}

#[test]
fn a_rejected_row_is_found_by_its_hashed_key() {
    let site = Site::new();
    site.settings("[masking]\nkey = 'a long test key'");
    let columns = COLUMNS.replace("id = 'integer'", "id = { type = 'integer', mask = 'hash' }");
    site.feed("upsert", &format!("{columns}\ntable.key = 'id'"));
    site.send("a.csv", SECOND, "published");
    site.call(&format!("{ERASE} --yes"), 0);
    let load = site.send(
        "b.csv",
        "id,qty,name\n2,x,Quenington\n3,1,Ely\n",
        "published",
    );
    assert_eq!(counts(&load), [2, 1, 1, 0]);
    assert_is_gone(&site);
}

#[test]
fn an_erased_file_is_still_known_when_it_comes_again_packed_or_grown() {
    let site = Site::new();
    site.feed("append", &format!("files.pattern = 'a.*'\n{COLUMNS}"));
    site.send("a.csv.gz", gzipped(SECOND), "published");
    site.call(&format!("{ERASE} --yes"), 0);
    site.call("replay t", 0);
    site.send("a.csv", SECOND, "skipped");
    site.send("a.csv.gz", gzipped(format!("{SECOND}3,1,Ely\n")), "held");
    assert_eq!(site.table(), ["1|6"]);
    assert_is_gone(&site);
}

#[test]
fn an_erasure_outlives_a_rename_of_the_feed_and_the_loss_of_the_database() {
    let site = Site::new();
    let contract = format!("{COLUMNS}\ntable.name = 't'\nfiles.pattern = '*.csv'");
    site.named_feed("old", "append", &contract);
    site.send("a.csv", SECOND, "published");
    site.call("erase old --where name=Quorn --reason asked --yes", 0);
    fs_err::rename(site.path("feeds/old.toml"), site.path("feeds/new.toml")).unwrap();
    fs_err::remove_file(site.path("warehouse.db")).unwrap();
    site.call("run", 3);
    site.call("verify --repair", 0);
    site.send("b.csv", "id,qty,name\n3,1,Quorn\n4,1,Ely\n", "published");
    assert_eq!(site.table(), ["1|6", "4|1"]);
}

#[test]
fn a_file_that_was_read_without_the_column_is_named() {
    let site = Site::new();
    let without = "columns = { id = 'integer', qty = 'integer' }\nformat.extra_columns = 'ignore'";
    site.feed("append", without);
    site.send("a.csv", SECOND, "published");
    site.feed("append", COLUMNS);
    let erased = site.json(&format!("{ERASE} --yes"), 3);
    mentions(
        &erased["not_erased"],
        &["the table", "a.csv (load 1), which was read without name"],
    );
    site.call("replay t", 0);
    site.call(&format!("{ERASE} --yes"), 0);
    assert_is_gone(&site);
}

#[test]
fn a_request_that_cannot_be_met_says_why() {
    let site = Site::new();
    site.feed(
        "append",
        "[columns]\nid = 'integer'\nqty = { type = 'integer', mask = 'last4' }",
    );
    site.send("a.csv", A, "published");
    for (flags, words) in [
        ("--where id=2", "--reason"),
        ("--where di=2 --reason r", "did you mean `id`"),
        ("--where id=two --reason r", "id is integer"),
        ("--where id= --reason r", "a column and a value"),
        ("--where qty=5 --reason r", "another column"),
        (
            "--where id=12345 --reason customer-12345",
            "the ledger keeps it",
        ),
    ] {
        mentions(
            site.call(&format!("erase t --yes {flags}"), 2).stderr,
            &[words],
        );
    }
    site.send("b.csv", "other,columns\n2,7\n", "refused");
    let ran = site.call("erase t --yes --where id=2 --reason r", 3);
    mentions(ran.stderr, &["b.csv (load 2), which cannot be read"]);
    site.feed(
        "append",
        "columns.qty = { type = 'integer', mask = 'last4' }",
    );
    mentions(
        &site.send("c.csv", B, "refused")["reason"],
        &["an erasure selects rows by id"],
    );
}
