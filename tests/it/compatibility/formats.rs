//! A project that an earlier release stored opens with nothing lost, and its work continues.

use std::path::{Path, PathBuf};

use crate::support::*;

on_ledger_databases!(
    the_history_is_kept_and_gains_reason_codes,
    open_loads_can_be_approved_and_published_ones_undone,
    old_files_are_duplicates_and_replay_reads_them,
    alerts_processes_secrets_and_tokens_still_work,
    a_history_keeps_its_masks_and_its_erasures,
    a_kill_leaves_the_old_format_and_two_programs_migrate_once,
    a_newer_ledger_is_refused_untouched,
);

const NOW: &str = "--now 2026-03-10T07:00";

fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/fixtures")
        .join(path)
}

/// Copies a fixture's files into the project, and returns its SQL dump.
fn copy_fixture(site: &Site, name: &str) -> String {
    copy_folder(&fixture(name), &site.path(""));
    fs_err::rename(site.path("state"), site.path(".loadgate")).unwrap();
    site.write(
        "home/.config/loadgate/key",
        fs_err::read(fixture("key")).unwrap(),
    );
    fs_err::read_to_string(site.path("dump.sql")).unwrap()
}

fn open_format(site: &Site, format: u8) {
    let database = if site.is_postgres() {
        "postgres"
    } else {
        "sqlite"
    };
    site.execute(&copy_fixture(site, &format!("format-{format}/{database}")));
    configure(site, "exclude = ['*_secret*']");
}

/// Writes the settings, with the masks' key if the fixture has masks.
fn configure(site: &Site, toml: &str) {
    let has_masks = site.path("feeds/people.toml").exists();
    let key = if has_masks {
        "masking.key = '${MASK_KEY}'"
    } else {
        ""
    };
    site.settings(&format!("{key}\n{toml}"));
}

/// Calls `test` with a project from each format's fixture, in the kind of database that `site` has.
fn in_every_format(site: &Site, test: fn(&Site)) {
    for format in 1..=2 {
        let site = if site.is_postgres() {
            Site::postgres()
        } else {
            Site::new()
        };
        open_format(&site, format);
        test(&site);
    }
}

fn format(site: &Site) -> Vec<String> {
    site.rows("select version from _loadgate_format")
}

fn rows_of(site: &Site, table: &str) -> String {
    site.rows(&format!("select id, qty from {table} order by 1, 2"))
        .join(" ")
}

fn the_history_is_kept_and_gains_reason_codes(site: &Site) {
    open_format(site, 1);
    let loads =
        "select id, feed, file, status, reason, rows_read, rows_loaded, published_at, decided_by
        from loadgate_loads order by id";
    let queries = [
        loads,
        "select * from loadgate_rejects",
        "select * from loadgate_checks",
    ];
    let before = queries.map(|query| site.rows(query));
    assert_eq!(site.loads("history", 0).len(), 24);
    assert_eq!(
        (format(site), queries.map(|query| site.rows(query))),
        (vec!["2".into()], before)
    );
    let codes = site.rows(
        "select id, reason_code from loadgate_loads where reason_code is not null order by id",
    );
    assert_eq!(
        codes.join(" "),
        "2|superseded 4|rolled_back 5|superseded 7|duplicate 8|new_version 10|check_failed \
         11|discarded \
         12|contract_mismatch 13|excluded 16|too_many_rejects 17|waiting_for_earlier_file \
         19|approved \
         20|too_old 23|system_error"
    );
    assert_eq!(site.differences("--deep"), [""; 0]);
}

fn open_loads_can_be_approved_and_published_ones_undone(site: &Site) {
    in_every_format(site, |site| {
        for id in [8, 10, 16] {
            assert_eq!(
                site.statuses(&format!("approve {id} --reason fine {NOW}"), 0),
                ["published"]
            );
        }
        assert_eq!(rows_of(site, "events"), "1|2 2|2 3|2 4|3 5|3 6|3");
        site.call(&format!("run stock regions {NOW}"), 0);
        assert_eq!(
            [rows_of(site, "stock"), rows_of(site, "regions")],
            ["1|1 2|2 3|3 4|4", "1|3 2|5"]
        );

        for (feed, times, rows) in [
            ("snapshot", 1, "1|1 2|1"),
            ("stock", 2, "1|1 2|2 3|2"),
            ("regions", 2, "1|1 1|2 2|1"),
        ] {
            for _ in 0..times {
                site.call(&format!("rollback {feed}"), 0);
            }
            assert_eq!(rows_of(site, feed), rows);
        }
        assert_eq!(site.loads("show 2", 0)[0]["status"], "held");
        assert_eq!(site.differences(""), [""; 0]);
    });
}

fn old_files_are_duplicates_and_replay_reads_them(site: &Site) {
    in_every_format(site, |site| {
        site.deliver(
            "events_20260301_again.csv",
            site.call("fetch 6 --out -", 0).stdout,
        );
        let gzip = site.loads("show 9", 0).remove(0);
        site.deliver(&text(&gzip["file"]).replace(".gz", ""), "id,qty\n3,2\n");
        let loads = site.loads(&format!("run events {NOW}"), 0);
        assert_eq!(
            loads
                .iter()
                .map(|load| &load["reason_code"])
                .collect::<Vec<_>>(),
            ["duplicate"; 2]
        );

        for feed in ["snapshot", "events", "stock", "regions"] {
            let rows = rows_of(site, feed);
            site.execute(&format!("delete from {feed} where id = 1"));
            site.call(&format!("replay {feed}"), 0);
            assert_eq!(rows_of(site, feed), rows);
        }
        assert_eq!(site.differences(""), [""; 0]);
    });
}

fn alerts_processes_secrets_and_tokens_still_work(site: &Site) {
    in_every_format(site, |site| {
        configure(
            site,
            "alerts = [{ command = ['sh', '-c', 'cat >> $0', '${CHANNEL}'] }]",
        );
        site.execute("create table summary (n integer)");
        assert_eq!(site.ran("process run report", 0), "report");
        site.call(&format!("run changes {NOW}"), 0);
        assert_eq!(site.rows("select id from merged order by id"), ["1", "2"]);
        let alerts = fs_err::read_to_string(site.path("alerts.jsonl")).unwrap();
        assert_eq!(
            alerts
                .lines()
                .filter(|line| line.contains("2026-03-10T06:00:00Z"))
                .count(),
            10,
            "twelve alerts, three of which are sent as one"
        );

        let token = fs_err::read_to_string(site.path("token")).unwrap();
        site.feed("append", "files.pattern = 'a.csv'");
        let _ = fs_err::remove_file(site.path("feeds/people.toml"));
        let served = site.serve("");
        let request = served
            .request("PUT /api/v1/feeds/t/files/a.csv")
            .bearer_auth(token.trim());
        let (status, body) = answer(request.body(A));
        assert_eq!(
            (status, &body["loads"][0]["sender"]),
            (200, &"acme".into()),
            "{body}"
        );
    });
}

fn a_history_keeps_its_masks_and_its_erasures(site: &Site) {
    open_format(site, 2);
    site.deliver("people_20260303.csv", "id,qty\n1,2\n2,2\n3,3\n");
    site.call(&format!("run people {NOW}"), 0);
    let versions = "select id, count(*) from people group by 1 order by 1";
    assert_eq!(site.rows(versions), ["1|2", "3|1"]);
    site.call("replay people", 0);
    assert_eq!(site.rows(versions), ["1|2", "3|1"]);
    assert_eq!(site.differences("--deep"), [""; 0]);
}

fn a_kill_leaves_the_old_format_and_two_programs_migrate_once(site: &Site) {
    open_format(site, 1);
    assert_eq!(
        Ran::wait(site.start("history", "ledger.migrated=return(kill)")).code,
        None
    );
    assert_eq!(format(site), ["1"]);
    let programs: Vec<_> = (0..4)
        .map(|_| site.start("history", "ledger.migrated=sleep(300)"))
        .collect();
    for program in programs {
        mentions(
            Ran::wait(program).exits(0).stdout,
            &["snapshot_20260301.csv"],
        );
    }
    assert_eq!(
        [
            format(site),
            site.rows("select count(*) from _loadgate_archive")
        ],
        [["2"], ["1"]]
    );
}

fn a_newer_ledger_is_refused_untouched(site: &Site) {
    site.feed("append", "");
    site.send("a.csv", A, "published");
    site.execute("update _loadgate_format set version = 99");
    site.deliver("b.csv", B);
    for command in ["run", "status", "verify", "rollback t"] {
        mentions(
            site.call(command, 2).stderr,
            &["format 99", "upgrade loadgate"],
        );
    }
    assert_eq!(site.table(), ["1|5", "2|7"]);
}

#[test]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn a_ledger_that_is_published_for_replication_migrates() {
    let site = Site::postgres();
    open_format(&site, 1);
    site.execute_as_admin(
        "set client_min_messages = error; create publication everything for all tables",
    );
    site.call("approve 16 --reason fine", 0);
    site.call("rollback snapshot", 0);
}

#[test]
#[ignore = "needs Trino; scripts/test runs it"]
fn a_commit_that_was_unresolved_on_trino_is_resolved_either_way() {
    for has_committed in [true, false] {
        let site = Site::trino();
        let dump =
            copy_fixture(&site, "format-1/trino").replace("fixture", &site.lake().staging.name);
        site.lake().ledger.execute(&dump);
        site.execute("create table events (id bigint, qty bigint, _load_id bigint)");
        site.execute("insert into events values (1, 1, 1), (2, 1, 1)");
        if has_committed {
            site.execute("insert into events values (3, 2, 2)");
        }
        site.call("run", 0);
        let status = if has_committed { "published" } else { "held" };
        assert_eq!(site.statuses("history", 0), ["published", status]);
        if !has_committed {
            site.call("approve 2 --reason fine", 0);
        }
        assert_eq!(rows_of(&site, "events"), "1|1 2|1 3|2");
        assert_eq!(site.loads("show 2", 0)[0]["reason_code"], "approved");
        assert_eq!(site.differences("--deep"), [""; 0]);
    }
}
