//! Commits that are apart from the ledger's, in a database that has transactions.

use std::sync::atomic::{AtomicBool, Ordering};

use super::scenario::Scenario;
use super::{Destination, in_every_mode};
use crate::support::*;

apart_from_the_ledger!(
    a_reader_sees_the_old_rows_or_the_new,
    a_ledger_that_is_restored_alone_doubles_no_row,
    a_database_that_is_restored_alone_takes_no_load_over_the_gap,
    a_replay_keeps_the_ids_and_columns_of_rows_that_others_refer_to,
    values_keep_their_spelling_when_they_become_text,
    a_command_that_had_taken_effect_is_finished_and_not_done_again,
    a_kill_during_a_change_of_type_leaves_the_old_table_or_the_new,
);

fn a_reader_sees_the_old_rows_or_the_new(destination: Destination) {
    let site = &destination.new_site();
    let sum = |qty: usize| format!("3000|{}", qty * 3000);
    for (mode, key) in [("replace", ""), ("upsert", "table.key = 'id'")] {
        let name = format!("t_{mode}");
        site.named_feed(&name, mode, &format!("files.pattern = '{mode}*'\n{key}"));
        site.send(&format!("{mode}1.csv"), large(3000, 1), "published");
        let is_done = AtomicBool::new(false);
        std::thread::scope(|scope| {
            let loads = scope.spawn(|| {
                site.deliver(&format!("{mode}2.csv"), large(3000, 2));
                let commands = [
                    "run".to_owned(),
                    format!("replay {name}"),
                    format!("rollback {name}"),
                ];
                let codes = commands.map(|command| Ran::of(&mut site.command(&command)).code);
                is_done.store(true, Ordering::SeqCst);
                codes
            });
            while !is_done.load(Ordering::SeqCst) {
                let seen = site
                    .rows(&format!("select count(*), sum(qty) from {name}"))
                    .concat();
                assert!(seen == sum(1) || seen == sum(2), "{mode}: {seen}");
                std::thread::sleep(std::time::Duration::from_millis(if site.is_duckdb() {
                    60
                } else {
                    1
                }));
            }
            assert_eq!(loads.join().unwrap(), [Some(0); 3]);
        });
    }
}

fn a_ledger_that_is_restored_alone_doubles_no_row(destination: Destination) {
    let site = &destination.new_site();
    site.feed("append", "");
    site.send("a.csv", A, "published");
    site.shell("sqlite3 ledger.db '.backup backup'");
    site.send("b.csv", B, "published");
    let rows = site.table();
    site.shell("sqlite3 ledger.db '.restore backup'");
    mentions(
        &site.one("run", "b.csv", "failed")["reason"],
        &["disagree", "loadgate replay"],
    );
    site.call("rollback t", 1);
    site.call("replay t", 0);
    site.one("run", "b.csv", "published");
    assert_eq!((site.table(), site.differences("")), (rows.clone(), vec![]));

    site.shell("rm ledger.db*");
    assert_eq!(site.statuses("run", 1), ["failed"; 2]);
    assert_eq!(site.table(), rows);
    site.execute("drop table t");
    assert_eq!(site.statuses("run", 0), ["published"; 2]);
    assert_eq!(site.table(), rows);
}

fn a_database_that_is_restored_alone_takes_no_load_over_the_gap(destination: Destination) {
    let site = &destination.new_site();
    let schema = if site.is_duckdb() {
        "\"_loadgate\"."
    } else {
        ""
    };
    let last_commits = format!("{schema}\"_loadgate_last_commits\"");
    site.execute("create table t (id bigint, qty bigint)");
    site.feed("append", "");
    site.send("a.csv", A, "published");
    let first = site
        .rows(&format!("select id from {last_commits}"))
        .concat();
    site.send("b.csv", B, "published");
    site.execute(&format!(
        "delete from t where qty > 7; update {last_commits} set id = '{first}'"
    ));
    site.send("c.csv", "id,qty\n4,4\n", "failed");
    assert_eq!(site.differences(""), ["table_rows"]);
    site.call("verify --accept --reason known", 0);
    site.one("run", "c.csv", "published");
    assert_eq!((site.table().len(), site.differences("")), (3, vec![]));
}

fn a_replay_keeps_the_ids_and_columns_of_rows_that_others_refer_to(destination: Destination) {
    let site = &destination.new_site();
    let serial = if site.is_duckdb() {
        site.execute("create sequence numbers");
        "default nextval('numbers')"
    } else {
        "auto_increment"
    };
    site.execute(&format!(
        "create table t (n bigint {serial} primary key, id bigint, qty bigint, note text)"
    ));
    site.feed("replace", "table.key = 'id'");
    site.send("a.csv", A, "published");
    site.execute("create table child (n bigint references t (n)); insert into child values (1); update t set note = 'mine'");
    site.send("b.csv", "id,qty\n2,8\n1,6\n", "published");
    site.call("replay t", 0);
    assert_eq!(
        site.rows("select * from t order by 1"),
        ["1|1|6|mine", "2|2|8|mine"]
    );
}

fn values_keep_their_spelling_when_they_become_text(destination: Destination) {
    let site = &destination.new_site();
    let all = || site.rows("select a, b, c, d from t order by id");
    site.feed(
        "append",
        "columns = { id = 'integer', a = 'boolean', b = 'decimal', c = 'timestamptz', d = 'time' }",
    );
    let file = |id| format!("id,a,b,c,d\n{id},true,10.5,2026-03-14 09:30:00Z,10:00:00\n");
    site.send("a.csv", file(1), "published");
    let typed = all();
    site.feed(
        "append",
        "columns = { id = 'integer', a = 'text', b = 'text', c = 'text', d = 'text' }",
    );
    site.deliver("b.csv", file(2));
    // DuckDB then has to replay the change from its log.
    assert_dies_at(site, "run", "publish.written");
    site.one("run", "b.csv", "published");
    assert_eq!(all(), ["true|10.5|2026-03-14 09:30:00Z|10:00:00"; 2]);
    site.call("rollback t", 0);
    assert_eq!(all(), typed);
}

fn assert_dies_at(site: &Site, args: &str, failpoint: &str) {
    let killed = Ran::wait(site.start(args, &format!("{failpoint}=return(kill)")));
    assert_eq!(killed.code, None, "{}", killed.stderr);
}

fn a_command_that_had_taken_effect_is_finished_and_not_done_again(destination: Destination) {
    let site = &destination.new_site();
    site.feed("append", "checks = [{ kind = 'rows', min = 2 }]");
    site.send("a.csv", A, "published");
    site.send("b.csv", "id,qty\n9,9\n", "held");
    assert_dies_at(site, "approve 2 --reason fine --by ops", "publish.written");
    mentions(
        site.call("discard 2", 2).stderr,
        &["published", "approved by ops"],
    );

    assert_dies_at(site, "rollback t", "rollback.written");
    site.one("rollback t", "b.csv", "rolled_back");
    assert_eq!(
        (site.table(), site.database.working_tables()),
        (vec!["1|5".into(), "2|7".into()], vec![])
    );
    mentions(
        site.call("trace", 0).stdout,
        &["left in doubt, had taken effect"],
    );
}

fn a_kill_during_a_change_of_type_leaves_the_old_table_or_the_new(destination: Destination) {
    for (failpoint, has_committed) in [
        ("order.recorded", false),
        ("order.started", false),
        ("publish.written", true),
    ] {
        let site = &destination.new_site();
        site.feed("replace", "columns = { id = 'integer', qty = 'text' }");
        site.send("a.csv", "id,qty\n1,many\n", "published");
        site.feed("replace", "");
        site.deliver("b.csv", B);
        assert_dies_at(site, "run", failpoint);
        assert_eq!(site.table().len(), 1 + usize::from(has_committed));
        site.one("run", "b.csv", "published");
        assert_eq!(site.rows("select sum(qty) from t"), ["17"]);
        assert_dies_at(
            site,
            "rollback t",
            &failpoint.replace("publish", "rollback"),
        );
        site.one("rollback t", "b.csv", "rolled_back");
        assert_eq!(site.table(), ["1|many"]);
        assert_eq!(
            site.database
                .tables()
                .iter()
                .filter(|it| !it.ends_with("commits"))
                .count(),
            1
        );
    }
}

#[test]
#[ignore = "needs MariaDB and PostgreSQL; scripts/test runs it"]
fn a_worker_that_wakes_after_its_load_was_taken_over_cannot_commit() {
    let (site, ledger) = (Site::mariadb(), Site::postgres());
    site.settings(&format!("ledger.url = '{}'", ledger.database.url()));
    site.feed("append", "");
    // The first load commits by a rename, and the second by a transaction.
    for (name, content) in [("a.csv", A), ("b.csv", B)] {
        site.deliver(name, content);
        let mut worker = site.start("run", "order.recorded=return(wait)");
        wait_for_failpoint(&mut worker);
        site.shell(&format!("kill -STOP {}", worker.id()));
        site.one("run", name, "published");
        site.shell(&format!("kill -CONT {}", worker.id()));
        Ran::wait(worker).exits(1);
    }
    assert_eq!(site.statuses("history", 0), ["published"; 2]);
    assert_eq!(site.table(), ["1|5", "2|7", "2|8", "3|9"]);
}

#[test]
#[ignore = "needs MariaDB; scripts/test runs it"]
fn a_connection_that_is_killed_at_any_step_loses_nothing() {
    in_every_mode(Destination::Mariadb, 9, |mut scenario: Scenario| {
        let site = scenario.site;
        for failpoint in [
            "stage.written",
            "order.recorded",
            "order.started",
            "stage.written",
            "order.started",
        ] {
            scenario.deliver(true);
            let mut run = site.start("run", &format!("{failpoint}=1*return(wait)"));
            wait_for_failpoint(&mut run);
            let sessions = "select id from information_schema.processlist where user = 'loader' and db = database()";
            for id in site.rows(sessions) {
                site.execute(&format!("kill {id}"));
            }
            assert!(matches!(Ran::wait(run).code, Some(0 | 1)));
            scenario.assert_recovers(failpoint);
        }
    });
}
