//! Loads on PostgreSQL alongside readers, other writers and other workers.

use std::process::Command;

use crate::support::*;

const SUM: &str = "select count(*), sum(qty) from v";

#[test]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn every_reader_sees_the_old_rows_or_the_new_in_every_mode() {
    for (mode, keys) in [
        ("replace", ""),
        ("upsert", "table.key = 'id'"),
        ("replace_by", "table.by = 'id'"),
    ] {
        let site = Site::postgres();
        site.feed(mode, keys);
        let mut early = site.database.client();
        early
            .batch_execute("begin isolation level repeatable read; select 1")
            .unwrap();
        site.send("1.csv", large(9000, 1), "published");
        assert_eq!(
            postgres_rows(&mut early, "select count(*) from t"),
            ["9000"]
        );
        early.batch_execute("commit").unwrap();
        site.execute("create view v as select * from t; grant select on t to reader");

        // This reader's snapshot is older than the load, and it has not touched the table yet.
        early
            .batch_execute("begin isolation level repeatable read; select 1")
            .unwrap();
        site.deliver("2.csv", large(9000, 2));
        let mut run = site.start("run", "");
        let mut reader = site.database.client();
        while run.try_wait().unwrap().is_none() {
            let seen = postgres_rows(&mut reader, SUM).remove(0);
            assert!(
                ["9000|9000", "9000|18000"].contains(&seen.as_str()),
                "{mode}: {seen}"
            );
        }
        Ran::wait(run).exits(0);
        assert_eq!(postgres_rows(&mut early, SUM), ["9000|9000"]);
        assert_eq!(site.rows(SUM), ["9000|18000"]);
        assert_eq!(
            site.rows("select has_table_privilege('reader', 't', 'select')"),
            ["1"]
        );
    }
}

#[test]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn a_publish_times_out_on_a_lock_and_blocks_no_reader_while_it_waits() {
    let site = Site::postgres();
    site.settings("destination.lock_timeout = '200ms'");
    site.feed("replace", "format.extra_columns = 'add'");
    site.send("a.csv", A, "published");
    let mut other = site.database.client();
    other.batch_execute("begin; update t set qty = 0").unwrap();
    mentions(
        &site.send("b.csv", B, "failed")["reason"],
        &["lock_timeout"],
    );

    // Adding a column needs an exclusive lock, which this reader blocks.
    other
        .batch_execute("rollback; begin; select from t")
        .unwrap();
    site.settings("destination.lock_timeout = '5m'");
    site.deliver("c.csv", "id,qty,note\n4,1,x\n");
    let run = site.start("run", "");
    for _ in 0..3 {
        eventually(|| {
            site.rows(
                "select count(*) from pg_locks where relation = 't'::regclass and not granted and \
                 pid in (select pid from pg_stat_activity where datname = current_database())",
            ) == ["1"]
        });
        assert_eq!(site.table(), ["2|8", "3|9"]);
    }
    other.batch_execute("commit").unwrap();
    Ran::wait(run).exits(0);
    assert_eq!(site.table(), ["4|1"]);
}

#[test]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn a_frozen_worker_is_taken_over_and_cannot_publish_when_it_wakes() {
    let site = Site::postgres();
    site.feed("append", "");
    site.send("a.csv", A, "published");
    site.deliver("b.csv", B);
    let frozen = site.start("run", "publish.written=return(wait)");
    let inside = "select count(*) from pg_locks join pg_stat_activity using (pid)
        where relation = 't'::regclass and mode = 'RowExclusiveLock' and datname = \
        current_database()";
    eventually(|| site.rows(inside) == ["1"]);
    let signal = |name| {
        Ran::of(Command::new("sh").args(["-c", &format!("kill -{name} {}", frozen.id())])).exits(0)
    };
    signal("STOP");
    let second = Ran::of(&mut site.command("run"));
    signal("CONT");
    second.exits(0);
    let woken = Ran::wait(frozen);
    assert!(
        !woken.stderr.contains("not in the table"),
        "{}",
        woken.stderr
    );
    mentions(woken.stdout, &["published"]);
    assert_eq!(site.table(), ["1|5", "2|7", "2|8", "3|9"]);
    assert_eq!(site.statuses("history", 0), ["published", "published"]);
}

#[test]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn two_ledgers_can_share_a_staging_schema() {
    let site = Site::postgres();
    site.feed("replace", "");
    site.deliver("a.csv", A);
    site.deliver("b.csv", B);
    for schema in ["one", "two"] {
        site.settings(&format!(
            "destination.schema = '{schema}'\ndestination.staging_schema = 'staging'"
        ));
        assert_eq!(site.statuses("run", 0), ["published"; 2]);
    }
    assert_eq!(site.database.kept_tables().len(), 2);
}

#[test]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn many_senders_can_push_at_once_to_a_new_service_with_two_connections() {
    const SENDERS: usize = 16;
    let site = Site::postgres();
    site.feed("append", "");
    let served = site.serve("[destination.pool]\nmax = 2");
    let start = std::sync::Barrier::new(SENDERS);
    std::thread::scope(|scope| {
        for id in 0..SENDERS {
            let request = served
                .as_acme(&format!("PUT /api/v1/feeds/t/files/{id}.csv"))
                .body(format!("id,qty\n{id},1\n"));
            let start = &start;
            scope.spawn(move || {
                start.wait();
                let (status, body) = answer(request);
                assert!(matches!(status, 200 | 202), "{status} {body}");
            });
        }
    });
    site.comes_to(&["published"; SENDERS]);
    assert_eq!(site.table().len(), SENDERS);
    assert!(!served.log().contains("stayed in use"), "{}", served.log());
}

#[test]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn a_large_upsert_adds_its_new_rows_even_if_the_tables_keys_repeat() {
    const ROWS: usize = 101_000;
    let site = Site::postgres();
    site.feed(
        "upsert",
        "table.key = 'id'\ncolumns = { id = 'integer', note = 'text' }",
    );
    let file = |first: usize, letter: &str| {
        generated("id,note", ROWS, |n| {
            format!("{},{}", first + n, letter.repeat(20))
        })
    };
    let counts = || site.rows("select left(note, 1), count(*) from t group by 1 order by 1");
    site.send("a.csv", file(0, "a"), "published");
    assert_eq!(
        site.send("b.csv", file(0, "b"), "published")["rows_updated"],
        ROWS
    );
    assert_eq!(
        site.send("c.csv", file(1, "c"), "published")["rows_inserted"],
        1
    );
    site.call("rollback t", 0);
    assert_eq!(counts(), [format!("b|{ROWS}")]);
    let overlapping = site.send(
        "b2.csv",
        file(0, "b").replacen("bb\n", "x\n", 7) + "-1,b\n",
        "published",
    );
    let figures = ["rows_inserted", "rows_updated", "rows_unchanged"].map(|key| &overlapping[key]);
    assert_eq!(figures, [1, 7, ROWS - 7]);
    site.call("rollback t", 0);

    // A column that the file lacks keeps its values.
    site.execute("alter table t add mine int; update t set mine = 1 where id = 9");
    site.send("b3.csv", file(0, "e"), "published");
    assert_eq!(site.rows("select id from t where mine = 1"), ["9"]);
    site.call("rollback t", 0);

    // As many rows are updated as the file has, and yet one of the file's is new.
    let index = site.rows("select indexrelid::regclass::text from pg_index where indrelid = 't'::regclass and indisunique");
    site.execute(&format!(
        "drop index {}; insert into t select * from t where id = 5",
        index[0]
    ));
    site.send("d.csv", file(1, "d"), "published");
    assert_eq!(counts(), ["b|1".to_owned(), format!("d|{}", ROWS + 1)]);
}
