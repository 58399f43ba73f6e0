//! `verify`, and what happens when the database, the archive or a table is changed from outside.

use crate::support::*;

on_every_destination!(
    verify_counts_the_rows_of_each_load;
    with_transactions:
    a_damaged_copy_is_never_replayed_and_is_copied_again,
    rollback_refuses_an_undo_copy_that_was_emptied;
    with_ledger:
    #[ignore = "needs sqlite3; scripts/test runs it"]
    a_restored_database_gets_its_later_files_back,
    #[ignore = "needs sqlite3; scripts/test runs it"]
    an_upsert_waits_for_the_repair_and_then_loads_in_order,
);

const C: &str = "id,qty\n3,1\n4,1\n";

fn age_the_archive(site: &Site) {
    for copy in site.files(".loadgate/archive") {
        site.set_modified(&format!(".loadgate/archive/{copy}"), "2020-01-01T00:00Z");
    }
}

fn a_restored_database_gets_its_later_files_back(site: &Site) {
    site.feed("append", "files.after_load = 'delete'");
    site.settings("archive.keep_days = 1");
    site.send("a.csv", A, "published");
    site.back_up_database();
    site.send("b.csv", B, "published");
    site.restore_database();
    age_the_archive(site);

    assert_eq!(
        site.json("status --check", 3)["feeds"][0]["state"],
        "inconsistent"
    );
    for command in ["run --dry-run", "run", "run"] {
        mentions(
            site.call(command, 3).stderr,
            &["behind the archive", "b.csv", "verify --repair"],
        );
    }
    assert_eq!(site.differences(""), ["unknown_delivery"]);
    assert_eq!(
        [site.differences("--repair"), site.differences("--repair")],
        [[""; 0]; 2]
    );
    site.call("status --check", 3);
    assert_eq!(site.statuses("run", 0), ["published"]);
    assert_eq!(site.table(), ["1|5", "2|7", "2|8", "3|9"]);
    site.call("status --check", 0);

    // The same backup again: the delivery comes back once, though it has been recorded twice.
    site.restore_database();
    site.call("verify --repair", 0);
    assert_eq!(site.statuses("run", 0), ["published"]);
}

fn an_upsert_waits_for_the_repair_and_then_loads_in_order(site: &Site) {
    site.feed("upsert", "table.key = 'id'\nfiles.after_load = 'delete'");
    site.send("a.csv", A, "published");
    site.back_up_database();
    site.send("b.csv", B, "published");
    site.restore_database();
    site.deliver("c.csv", C);
    assert_eq!(site.loads("run", 3)[0]["reason_code"], "waiting_for_repair");
    site.call("verify --repair", 0);
    site.call("run", 0);
    assert_eq!(site.table(), ["1|5", "2|8", "3|1", "4|1"]);
}

fn verify_counts_the_rows_of_each_load(site: &Site) {
    site.feed("upsert", "table.key = 'id'");
    site.send("a.csv", A, "published");
    site.send("b.csv", B, "published");
    site.execute("insert into t (id, qty) values (8, 8)");
    assert_eq!(site.differences(""), [""; 0]);
    site.execute("delete from t where id = 1; insert into t values (9, 9, 2)");
    mentions(
        site.call("verify", 3).stdout,
        &["0 rows of load 1 (a.csv)", "3 rows of load 2 (b.csv)"],
    );
    assert_eq!(site.state(), "inconsistent");
    site.call("replay t", 0);
    assert_eq!(site.state(), "ok");

    site.execute("delete from t where id = 1");
    assert_eq!(site.differences("--accept --reason meant"), [""; 0]);
    site.call("status --check", 0);
    site.execute("drop table t");
    assert_eq!(site.differences(""), ["table_rows"]);
}

fn a_damaged_copy_is_never_replayed_and_is_copied_again(site: &Site) {
    site.feed("append", "");
    site.send("a.csv", A, "published");
    site.send("b.csv", B, "published");
    let table = site.table();
    site.damage_copy(A);
    mentions(
        site.call("replay t", 1).stderr,
        &["does not match its hash", "verify --deep --repair"],
    );
    assert_eq!(site.table(), table);
    fs_err::remove_file(site.copy_of(B)).unwrap();
    assert_eq!(site.differences("--deep"), ["missing_copy", "damaged_copy"]);

    fs_err::remove_file(site.path("inbox/b.csv")).unwrap();
    assert_eq!(site.differences("--repair"), ["missing_copy"]);
    site.write("found/again.csv", B);
    assert_eq!(site.differences("--repair --from found"), [""; 0]);
    assert_eq!(site.differences("--deep"), [""; 0]);
    site.call("replay t", 0);
    assert_eq!(site.table(), table);
}

#[test]
fn a_pending_load_takes_its_file_from_the_source_again() {
    let site = Site::new();
    site.feed("append", "");
    site.deliver("a.csv", A);
    Ran::wait(site.start("run", "arrival.recorded=return(kill)"));
    assert_eq!(site.statuses("history", 0), ["pending"]);
    site.damage_copy(A);
    site.one("run", "a.csv", "published");
    assert_eq!(site.table(), ["1|5", "2|7"]);
}

#[test]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn a_large_replace_keeps_an_undo_copy_if_the_archived_file_is_damaged() {
    let site = Site::postgres();
    site.feed("replace", "files.after_load = 'delete'");
    site.send("a.csv", large(3, 1), "published");
    site.damage_copy(large(3, 1));
    site.send("b.csv", large(2, 2), "published");
    site.call("rollback t", 0);
    assert_eq!(site.table(), ["0|1", "1|1", "2|1"]);
}

fn rollback_refuses_an_undo_copy_that_was_emptied(site: &Site) {
    site.feed("replace", "");
    site.send("a.csv", A, "published");
    site.send("b.csv", B, "published");
    site.execute(&format!(
        "delete from {}",
        site.database.working_table("_loadgate_undo_2")
    ));
    mentions(
        site.call("rollback t", 3).stderr,
        &["undo copy of load 2", "should have 2"],
    );
    assert_eq!(site.table(), ["2|8", "3|9"]);
    assert_eq!(site.differences(""), ["undo_copy"]);
}

#[test]
fn pruning_says_what_it_removes() {
    let site = Site::new();
    site.feed("replace", "table.rollback_depth = 0");
    site.settings("archive.keep_days = 1");
    site.send("a.csv", A, "published");
    site.send("b.csv", B, "published");
    age_the_archive(&site);
    assert_eq!(site.json("run --dry-run", 0)["pruned"][0]["file"], "a.csv");
    assert!(site.copy_of(A).exists());
    let ran = site.call("run -v", 0);
    mentions(ran.stdout + &ran.stderr, &["a.csv"]);
    mentions(
        site.call("trace", 0).stdout,
        &["pruned 1 file past keep_days: a.csv"],
    );
    assert_eq!(site.differences(""), [""; 0]);
}

#[test]
#[ignore = "needs MinIO; scripts/test runs it"]
fn an_archive_that_cannot_be_reached_is_not_taken_for_an_empty_one() {
    let site = Site::new();
    let bucket = Prefix::new();
    let archive_at = |port| {
        site.settings(&format!(
            "network.retries = 0\n[archive]\n{}",
            bucket.keys(port)
        ))
    };
    site.feed("append", "");
    archive_at(MINIO.port);
    site.send("a.csv", A, "published");
    site.feed("append", "files.after_load = 'delete'");
    archive_at(free_port());
    for command in ["run", "verify", "fetch 1"] {
        assert!(
            !site.call(command, 1).stderr.contains("keep_days"),
            "{command}"
        );
    }
    assert_eq!(site.files("inbox"), ["a.csv"]);
    archive_at(MINIO.port);
    assert_eq!(site.differences("--deep"), [""; 0]);
}
