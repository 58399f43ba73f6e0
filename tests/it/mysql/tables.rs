//! Tables and their definitions, where DDL commits and a rename leaves things behind.

use mysql::prelude::Queryable;

use crate::support::*;

on_mysql_servers!(
    triggers_and_foreign_keys_outlast_loads_and_replays,
    a_new_type_that_would_lose_a_trigger_is_refused,
    a_load_that_fails_after_its_ddl_changes_no_row,
    a_table_without_transactions_is_refused,
    the_limits_of_a_table_are_named,
    a_reader_keeps_its_snapshot_and_delays_no_load,
    a_rollback_brings_back_an_invisible_column,
    a_script_that_defines_tables_cannot_ask_for_a_transaction,
    a_replay_does_not_lose_a_write_that_came_meanwhile,
    two_projects_share_a_database,
    a_held_load_leaves_the_names_and_texts_of_columns_alone,
    a_key_that_old_rows_repeated_gets_its_unique_index_later,
    a_commit_whose_draft_was_dropped_counts_as_not_made,
);

fn triggers_and_foreign_keys_outlast_loads_and_replays(site: &Site) {
    site.feed("replace", "table.key = 'id'");
    site.send("a.csv", A, "published");
    site.refer_to_row("child", 2);
    site.execute(
        "create table seen (id bigint); \
        create trigger noted after insert on t for each row insert into seen values (new.id)",
    );
    site.send("b.csv", B, "published");
    mentions(site.call("replay t", 2).stderr, &["triggers", "run again"]);
    site.send("c.csv", "id,qty\n2,1\n4,1\n", "published");
    assert_eq!(site.rows("select id from seen order by 1"), ["3", "4"]);
    site.execute("drop trigger noted; update t set qty = 0; insert into t values (8, 8, 2)");
    site.call("replay t", 0);
    assert_eq!(site.table(), ["2|1", "4|1"]);
    assert_eq!(site.rows("select id from child"), ["2"]);
    site.send("d.csv", "id,qty\n4,2\n", "held");
}

fn a_new_type_that_would_lose_a_trigger_is_refused(site: &Site) {
    site.feed("replace", "columns = { id = 'integer', qty = 'text' }");
    site.send("a.csv", "id,qty\n1,many\n", "published");
    site.execute("create index by_id on t (id); create trigger noted before insert on t for each row set new.id = new.id");
    site.feed("replace", "");
    site.deliver("b.csv", B);
    let ran = Ran::of(&mut site.command("run"));
    assert_ne!(ran.code, Some(0));
    mentions(
        ran.stdout + &ran.stderr,
        &["rebuilds", "triggers would be lost"],
    );
    assert_eq!(site.table(), ["1|many"]);

    site.execute("drop trigger noted");
    site.one("retry 2", "b.csv", "published");
    assert_eq!(
        site.rows("select sum(qty) from t force index (by_id)"),
        ["17"]
    );
    site.call("rollback t", 0);
    assert_eq!(
        (site.table(), site.database.working_tables()),
        (vec!["1|many".into()], vec![])
    );
}

fn a_load_that_fails_after_its_ddl_changes_no_row(site: &Site) {
    site.feed("replace_by", "table.by = 'id'");
    site.send("a.csv", A, "published");
    site.execute("alter table t add check (qty < 9)");
    site.feed(
        "replace_by",
        "table.by = 'id'\ncolumns = { id = 'integer', qty = 'decimal(9,1)', sent = 'timestamptz' }",
    );
    let file = "id,qty,sent\n1,0.5,2026-03-01T00:00Z\n2,9,\n";
    mentions(&site.send("b.csv", file, "held")["reason"], &["line 3"]);
    assert_eq!(
        (site.table(), site.database.kept_tables()),
        (vec!["1|5".into(), "2|7".into()], vec![])
    );
    site.send("b.csv", file.replace('9', "8"), "published");
    assert_eq!(
        site.rows("select qty, sent from t order by id"),
        ["0.5|2026-03-01 00:00:00Z", "8|"]
    );
    site.call("rollback t", 0);
    assert_eq!(site.table(), ["1|5", "2|7"]);
}

fn a_table_without_transactions_is_refused(site: &Site) {
    site.execute(
        "create table t (id bigint, qty bigint) engine = MyISAM; insert into t values (7, 7)",
    );
    site.feed("replace", "");
    site.deliver("a.csv", A);
    let ran = Ran::of(&mut site.command("run"));
    assert_ne!(ran.code, Some(0));
    mentions(
        ran.stdout + &ran.stderr,
        &["no transactions", "ENGINE = InnoDB"],
    );
    assert_eq!(site.table(), ["7|7"]);
    site.call("export t --out out.csv", 0);
    site.execute("alter table t engine = InnoDB");
    site.one("retry 1", "a.csv", "published");
}

fn the_limits_of_a_table_are_named(site: &Site) {
    let wide = |columns: usize| {
        let line = |word: &str| {
            (0..columns)
                .map(|n| format!("{word}{n}"))
                .collect::<Vec<_>>()
                .join(",")
        };
        format!("{}\n{}\n", line("c"), line(&"v".repeat(39)))
    };
    site.load("a.csv", wide(190), "--table a", "published");
    let load = site.load("b.csv", wide(1100), "--table b", "refused");
    mentions(
        &load["reason"],
        &["more columns, or longer rows", "ignore = true"],
    );

    site.feed("replace", "columns = { 'id🙂' = { headers = 'id' } }");
    mentions(
        &site.send("c.csv", "id\n1\n", "refused")["reason"],
        &["emoji"],
    );

    // Its four texts could take 4,080 bytes, and an index has at most 3,072.
    let name = "n".repeat(63);
    let columns =
        "columns = { a = 'text(255)', b = 'text(255)', c = 'text(255)', d = 'text(255)' }";
    site.named_feed(
        &name,
        "append",
        &format!("files.pattern = 'k*'\ntable.key = ['a', 'b', 'c', 'd']\n{columns}"),
    );
    let row = |end| format!("a,b,c,d\n1,2,3,{}{end}\n", "🙂".repeat(254));
    let load = |file, content, status| site.load(file, content, &format!("--feed {name}"), status);
    load("k1.csv", row(1), "published");
    load("k2.csv", row(2), "published");
    mentions(
        &load("k3.csv", row(1) + "5,6,7,8\n", "held")["reason"],
        &["line 2", "already there"],
    );
}

fn a_reader_keeps_its_snapshot_and_delays_no_load(site: &Site) {
    site.settings("destination.lock_timeout = '1s'");
    site.feed("replace", "");
    site.send("a.csv", A, "published");
    let mut reader = site.mysql_database().client();
    reader.query_drop("start transaction").unwrap();
    let mut seen = || mysql_rows(&mut reader, "select id, qty from t order by 1");
    assert_eq!(seen(), ["1|5", "2|7"]);
    site.send("b.csv", B, "published");
    site.call("replay t", 0);
    assert_eq!(
        (seen(), site.table()),
        (
            vec!["1|5".into(), "2|7".into()],
            vec!["2|8".into(), "3|9".into()]
        )
    );

    // A new column needs the table to itself.
    site.feed(
        "replace",
        "columns = { id = 'integer', qty = 'integer', note = 'text' }",
    );
    let load = site.send("c.csv", "id,qty,note\n4,4,new\n", "failed");
    mentions(&load["reason"], &["another session", "lock_timeout"]);
    drop(reader);
    site.one("run", "c.csv", "published");
}

fn a_rollback_brings_back_an_invisible_column(site: &Site) {
    site.execute(
        "create table t (id bigint, qty bigint, secret bigint invisible); \
        insert into t (id, qty, secret) values (1, 1, 42)",
    );
    site.feed("replace", "");
    site.send("a.csv", A, "published");
    site.call("rollback t", 0);
    assert_eq!(site.rows("select id, qty, secret from t"), ["1|1|42"]);
}

fn a_script_that_defines_tables_cannot_ask_for_a_transaction(site: &Site) {
    let script = "set sql_mode = \"ANSI\"; create table total (n bigint primary key); insert into total select count(*) from t";
    site.feed("replace", "");
    site.process(
        "p",
        &format!("after = 't'\nsql = 'begin; {script}; commit'"),
    );
    mentions(
        site.call("validate", 2).stderr,
        &["CREATE commits the open transaction"],
    );
    site.process("p", &format!("after = 't'\nsql = '{script}'"));
    site.deliver("a.csv", A);
    assert_eq!(site.ran("run", 0), "p");
    assert_eq!(site.rows("select n from total"), ["2"]);
    site.process(
        "p",
        "after = 't'\nsql = 'delete from t; truncate total; select nope'",
    );
    mentions(site.call("process run p", 1).stderr, &["had committed"]);
}

fn a_replay_does_not_lose_a_write_that_came_meanwhile(site: &Site) {
    site.execute("create table t (id bigint primary key, qty bigint)");
    site.feed("upsert", "table.key = 'id'");
    site.send("a.csv", A, "published");
    let mut replay = site.start("replay t", "stage.written=1*return(wait)");
    wait_for_failpoint(&mut replay);
    site.execute("insert into t values (9, 9)");
    mentions(
        Ran::wait(replay).exits(1).stderr,
        &["something else has written"],
    );
    assert_eq!(site.table(), ["1|5", "2|7", "9|9"]);

    // This write commits only once the replay waits for it.
    let mut writer = site.mysql_database().client();
    writer
        .query_drop("start transaction; insert into t values (8, 8)")
        .unwrap();
    let replay = site.start("replay t", "");
    let waiting = "select 1 from information_schema.processlist where db = database() and user = 'loader' and info like '%FOR UPDATE'";
    eventually(|| !site.rows(waiting).is_empty());
    writer.query_drop("commit").unwrap();
    Ran::wait(replay).exits(1);
    assert_eq!(site.table().len(), 4);
}

/// Each ledger counts its loads from 1.
fn two_projects_share_a_database(site: &Site) {
    let other = Site::new();
    other.write("loadgate.toml", site.database.setting());
    for (project, table) in [(site, "t"), (&other, "u")] {
        project.feed("replace", &format!("table.name = '{table}'"));
        project.send(
            "a.csv",
            format!("id,qty\n{},1\n", table.as_bytes()[0]),
            "published",
        );
        project.send("b.csv", B, "published");
    }
    site.call("rollback t", 0);
    other.call("rollback t", 0);
    assert_eq!(
        site.rows("select id from t union all select id from u"),
        ["116", "117"]
    );
}

fn a_held_load_leaves_the_names_and_texts_of_columns_alone(site: &Site) {
    let contract = |column: &str| {
        site.feed(
            "replace_by",
            &format!("table.by = 'id'\ncolumns = {{ id = 'integer', {column} }}"),
        )
    };
    contract("qty = 'boolean'");
    site.send("a.csv", "id,qty\n1,yes\n", "published");
    site.send("b.csv", "id,qty\n1,no\n", "published");
    site.execute("alter table t add check (id < 9)");
    for (id, column) in [
        (
            3,
            "flag = { type = 'boolean', was = 'qty', headers = 'qty' }",
        ),
        (4, "qty = 'text'"),
    ] {
        contract(column);
        site.send(&format!("{id}.csv"), format!("id,qty\n1{id},no\n"), "held");
        site.call(&format!("discard {id}"), 0);
        assert_eq!(site.table(), ["1|0"]);
    }
    site.execute("alter table t rename column qty to flag");
    mentions(site.call("rollback t", 3).stderr, &["saved rows have qty"]);
    site.execute("alter table t rename column flag to qty");
    site.call("rollback t", 0);
    assert_eq!(site.table(), ["1|1"]);
}

fn a_key_that_old_rows_repeated_gets_its_unique_index_later(site: &Site) {
    site.feed("replace", "");
    site.send("a.csv", "id,qty\n1,1\n1,2\n", "published");
    site.feed("replace", "table.key = 'id'");
    site.send("b.csv", A, "published");
    site.send("c.csv", B, "published");
    let index = "select non_unique from information_schema.statistics where table_schema = database() and table_name = 't' and column_name = 'id'";
    assert_eq!(site.rows(index), ["0"]);
}

fn a_commit_whose_draft_was_dropped_counts_as_not_made(site: &Site) {
    site.feed("replace", "columns = { id = 'integer', qty = 'text' }");
    site.send("a.csv", "id,qty\n1,many\n", "published");
    site.feed("replace", "");
    site.deliver("b.csv", B);
    Ran::wait(site.start("run", "order.recorded=return(kill)"));
    site.execute(&format!(
        "drop table {}",
        site.database.working_table("_loadgate_draft_2")
    ));
    site.one("run", "b.csv", "published");
    assert_eq!(site.table(), ["2|8", "3|9"]);
}

#[test]
#[ignore = "needs MariaDB; scripts/test runs it"]
fn an_erasure_names_the_history_that_a_table_keeps() {
    let site = Site::mariadb();
    site.execute("create table t (id bigint, qty bigint) with system versioning");
    site.feed("append", "");
    site.send("a.csv", A, "published");
    let erased = site.json("erase t --where id=2 --reason asked --yes", 3);
    mentions(&erased["not_erased"], &["DELETE HISTORY"]);
}
