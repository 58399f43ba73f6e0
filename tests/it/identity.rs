//! A file is identified by its content, even if its name, its compression or its feed changes.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::support::*;

on_every_destination!(
    a_renamed_feed_keeps_its_history,
    content_that_is_in_the_table_is_not_appended_through_another_feed;
    with_transactions:
    a_restored_or_copied_inbox_undoes_no_correction,
    compression_hides_neither_a_duplicate_nor_a_grown_file,
);

const FIXED: &str = "id,qty\n1,50\n2,70\n";

fn a_renamed_feed_keeps_its_history(site: &Site) {
    site.named_feed("old", "append", "table.name = 't'");
    site.send("a.csv", A, "published");
    site.send("b.csv", B, "published");
    site.send("c.csv", "id,qty\n9,9\n", "published");
    fs_err::rename(site.path("feeds/old.toml"), site.path("feeds/new.toml")).unwrap();
    assert_eq!(
        [site.statuses("run --dry-run", 0), site.statuses("run", 0)],
        [[""; 0]; 2]
    );
    site.one("rollback new --load 2", "b.csv", "rolled_back");
    assert_eq!(site.table(), ["1|5", "2|7", "9|9"]);
    assert_eq!(
        site.rows("select distinct feed from loadgate_loads"),
        ["new"]
    );
    assert_eq!(site.differences(""), [""; 0]);
}

fn content_that_is_in_the_table_is_not_appended_through_another_feed(site: &Site) {
    site.load("first.csv", A, "--table t", "published");
    site.feed("append", "files.pattern = '{shop}.*'");
    let held = site.send("north.csv.gz", gzipped(A), "held");
    assert_eq!(
        (&held["reason_code"], site.table().len()),
        (&"repeated_content".into(), 2)
    );
    site.call("approve 2 --reason meant", 0);
    site.send("east.csv", B, "published");
    site.send("west.csv", B, "published");
    assert_eq!(site.table().len(), 8);
}

fn a_restored_or_copied_inbox_undoes_no_correction(site: &Site) {
    site.feed("replace", DATED);
    site.deliver("t_20260301.csv", A);
    site.set_modified("inbox/t_20260301.csv", "2026-03-01T06:00Z");
    site.call("run", 0);
    site.shell("cp -a inbox yesterday");
    site.send("t_20260301.csv", FIXED, "published");
    site.shell("rm -r inbox; cp -a yesterday inbox");
    site.call("run", 0);
    assert_eq!(site.table(), ["1|50", "2|70"]);

    site.send("t_20260302_v1.csv", B, "published");
    site.send("t_20260302_fixed.csv", FIXED, "published");
    site.shell("cp -r inbox copy; rm -r inbox; mv copy inbox");
    site.call("run", 0);
    assert_eq!(site.table(), ["1|50", "2|70"]);
    site.send("t_20260302_v3.csv", B, "published");
}

fn compression_hides_neither_a_duplicate_nor_a_grown_file(site: &Site) {
    site.feed(
        "append",
        "files.pattern = 'log*'\nfiles.on_resend = 'append'",
    );
    site.send("log.gz", gzipped(A), "published");
    let again = [
        ("log.csv", A.as_bytes().to_vec()),
        ("log.zst", zstd::encode_all(A.as_bytes(), 0).unwrap()),
        ("log.zip", zipped(&[("log.csv", A.as_bytes())])),
        ("log.gz", [gzipped(&A[..5]), gzipped(&A[5..])].concat()),
    ];
    for (name, bytes) in again {
        assert_eq!(
            site.send(name, bytes, "skipped")["reason_code"],
            "duplicate"
        );
    }
    let grown = site.send("log.gz", gzipped(format!("{A}3,1\n")), "held");
    assert_eq!(grown["reason_code"], "grown_file");
    site.call(&format!("approve {} --reason grown", grown["id"]), 0);
    assert_eq!(site.table(), ["1|5", "2|7", "3|1"]);
}

#[test]
fn a_snapshot_whose_members_have_new_names_loads_since_a_column_may_hold_them() {
    let site = Site::new();
    site.feed("replace", "files.pattern = '*.zip'");
    site.send("a.zip", zipped(&[("north.csv", A.as_bytes())]), "published");
    site.send("b.zip", zipped(&[("south.csv", A.as_bytes())]), "published");
}

#[test]
fn names_that_are_not_utf8_stay_apart() {
    let site = Site::new();
    site.feed("append", "files.on_resend = 'replace'");
    for (name, content) in [(b"caf\xe8.csv", A), (b"caf\xe9.csv", B)] {
        fs_err::write(site.path("inbox").join(OsStr::from_bytes(name)), content).unwrap();
    }
    let files: Vec<_> = site
        .loads("run", 0)
        .iter()
        .map(|load| text(&load["file"]))
        .collect();
    assert_eq!(files, ["caf%E8.csv", "caf%E9.csv"]);
    assert_eq!((site.loads("run", 0).len(), site.table().len()), (0, 4));
}

#[test]
fn a_broken_link_is_an_error_only_for_the_feed_that_matches_it() {
    let site = Site::new();
    site.feed("append", "files.subfolders = true");
    site.shell("ln -s loop.txt inbox/loop.txt; ln -s . inbox/here");
    site.send("a.csv", A, "published");
    site.shell("ln -s loop.csv inbox/loop.csv");
    site.deliver("b.csv", B);
    mentions(site.call("run", 1).stderr, &["loop.csv"]);
    assert_eq!(site.table().len(), 4);
}

#[test]
fn a_compressed_correction_replaces_the_plain_file_of_that_name() {
    let site = Site::new();
    site.feed(
        "append",
        "files.pattern = 'a*'\nfiles.on_resend = 'replace'",
    );
    site.send("a.csv", A, "published");
    site.send("a.csv.gz", gzipped(FIXED), "published");
    assert_eq!(site.table(), ["1|50", "2|70"]);
}

#[test]
fn compressing_the_old_files_of_an_inbox_undoes_no_correction() {
    let site = Site::new();
    site.feed("replace", "files.pattern = 't_{%Y%m%d}*'");
    site.deliver("t_20260301_v1.csv", A);
    site.set_modified("inbox/t_20260301_v1.csv", "2026-03-01T06:00Z");
    site.call("run", 0);
    site.send("t_20260301_v2.csv", FIXED, "published");

    // As gzip does, this keeps the time stamp.
    fs_err::remove_file(site.path("inbox/t_20260301_v1.csv")).unwrap();
    site.deliver("t_20260301_v1.csv.gz", gzipped(A));
    site.set_modified("inbox/t_20260301_v1.csv.gz", "2026-03-01T06:00Z");
    site.one("run", "t_20260301_v1.csv.gz", "skipped");
    assert_eq!(site.table(), ["1|50", "2|70"]);
}

#[test]
fn members_with_new_names_are_not_skipped_when_a_column_holds_the_name() {
    let site = Site::new();
    site.feed(
        "append",
        "files.pattern = '*.zip'\ncolumns = { id = 'integer', qty = 'integer', \
         shop = { meta = 'file_name' } }",
    );
    site.send("a.zip", zipped(&[("north.csv", A.as_bytes())]), "published");
    let held = site.send("b.zip", zipped(&[("south.csv", A.as_bytes())]), "held");
    assert_eq!(held["reason_code"], "repeated_content");
    site.call("approve 2 --reason meant", 0);
    assert_eq!(site.table().len(), 4);
}

#[test]
fn touching_the_published_file_does_not_withdraw_a_held_correction() {
    let site = Site::new();
    site.feed("append", DATED);
    site.send("t_20260301.csv", A, "published");
    site.send("t_20260301_v2.csv", FIXED, "held");
    site.set_modified("inbox/t_20260301.csv", "2026-03-05T06:00Z");
    site.command("run").output().unwrap();
    assert_eq!(site.statuses("history", 0)[1], "held");
    assert_eq!(site.state(), "held");
}
