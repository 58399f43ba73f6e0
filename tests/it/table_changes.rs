//! No stored value changes, and no row is doubled, when a contract or a table does.

use std::io::Read;
use std::process::Stdio;

use crate::support::*;

on_every_destination!(
    a_number_takes_a_new_type_only_if_every_stored_value_fits,
    a_renamed_key_is_held_until_was_names_it,
    a_column_that_was_renamed_in_the_database_is_not_added_again;
    with_transactions:
    the_value_of_an_ignored_column_is_in_no_reject;
    with_ledger:
    a_replace_whose_delete_is_skipped_is_held,
);

fn with_amount(site: &Site, kind: &str) {
    site.feed("append", &format!("columns = {{ amount = '{kind}' }}"));
}

fn a_number_takes_a_new_type_only_if_every_stored_value_fits(site: &Site) {
    with_amount(site, "integer");
    site.send("a.csv", "amount\n7\n", "published");
    with_amount(site, "decimal(14,2)");
    site.send("b.csv", "amount\n1.25\n", "published");
    with_amount(site, "decimal(20,2)");
    site.send("c.csv", "amount\n123456789012345678.91\n", "published");
    with_amount(site, "float");
    mentions(
        &site.send("d.csv", "amount\n1.5\n", "refused")["reason"],
        &["123456789012345678.91"],
    );
    let mut amounts = site.rows("select amount from t");
    amounts.sort();
    assert_eq!(amounts[..2], ["1.25", "123456789012345678.91"]);
    assert_eq!(amounts[2].parse(), Ok(7.0));
}

fn a_renamed_key_is_held_until_was_names_it(site: &Site) {
    let keyed_by = |column: &str| {
        site.feed(
            "upsert",
            &format!(
                "table.key = 'order_id'\n[columns]\norder_id = {{ type = 'integer', {column} }}\n\
                 qty = 'integer'"
            ),
        );
    };
    site.feed("upsert", "table.key = 'id'");
    site.send("a.csv", A, "published");
    keyed_by("headers = 'id'");
    let held = site.send("b.csv", B, "held");
    assert_eq!(held["reason_code"], "key_not_stored");
    mentions(&held["reason"], &["was ="]);
    keyed_by("was = 'id'");
    site.one("run", "b.csv", "published");
    let table = || site.rows("select order_id, qty from t order by 1");
    assert_eq!(table(), ["1|5", "2|8", "3|9"]);
    site.call("rollback t", 0);
    assert_eq!(table(), ["1|5", "2|7"]);
    site.call("replay t", 0);
    assert_eq!(table(), ["1|5", "2|7"]);
}

fn a_column_that_was_renamed_in_the_database_is_not_added_again(site: &Site) {
    site.feed("append", "");
    site.send("a.csv", A, "published");
    site.execute("alter table t rename column qty to units");
    assert_eq!(
        site.send("b.csv", B, "held")["reason_code"],
        "column_missing"
    );
    site.feed(
        "append",
        "columns = { id = 'integer', units = { type = 'integer', was = 'qty' } }",
    );
    site.one("run", "b.csv", "published");
    assert_eq!(
        site.rows("select units from t order by 1"),
        ["5", "7", "8", "9"]
    );
}

fn a_replace_whose_delete_is_skipped_is_held(site: &Site) {
    site.feed("replace", "");
    site.send("a.csv", A, "published");
    site.execute(if site.is_postgres() {
        "create function skip() returns trigger language plpgsql as 'begin return null; end';
        create trigger keep before delete on t for each row when (old.id = 1) execute function \
        skip()"
    } else {
        "create trigger keep before delete on t when old.id = 1 begin select raise(ignore); end"
    });
    assert_eq!(
        site.send("b.csv", B, "held")["reason_code"],
        "table_constraint"
    );
    site.call("approve 2 --reason anyway", 3);
    assert_eq!(site.table(), ["1|5", "2|7"]);
}

#[test]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn a_row_security_policy_hides_nothing_from_a_replace() {
    let site = Site::postgres();
    site.execute_as_admin(
        "create table t (id bigint, qty bigint); insert into t values (7, 7);
        alter table t enable row level security; grant all on t to loader;
        create policy sees on t for select using (true); \
        create policy adds on t for insert with check (true)",
    );
    site.feed("replace", "");
    assert_eq!(
        site.send("a.csv", A, "held")["reason_code"],
        "table_constraint"
    );
    site.execute_as_admin("drop policy sees on t; create policy few on t using (id < 5)");
    assert_eq!(
        site.send("b.csv", B, "held")["reason_code"],
        "table_constraint"
    );
    site.execute_as_admin("create policy every on t using (true)");
    site.send("c.csv", "id,qty\n1,1\n", "published");
    assert_eq!(site.table(), ["1|1"]);
}

#[test]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn a_load_does_not_cascade_into_rows_that_a_policy_hides() {
    let site = Site::postgres();
    site.execute_as_admin(
        "create table t (id bigint primary key, qty bigint); insert into t values (1, 1), (2, 2);
        create table lines (id bigint references t on delete cascade); insert into lines values (1);
        alter table lines enable row level security; grant all on t, lines to loader",
    );
    site.feed("replace", "table.key = 'id'");
    site.send("a.csv", A, "published");
    mentions(
        &site.send("b.csv", B, "held")["reason"],
        &["cascade", "row-security"],
    );
    assert_eq!(site.table(), ["1|5", "2|7"]);
}

/// Asserts that, in a column of this type, the first value loads unchanged and the second does not
/// load.
fn assert_only_the_first_loads(site: &Site, declared: &str, [kept, changed]: [&str; 2]) {
    site.execute(&format!("create table t (v {declared})"));
    site.feed("append", "columns = { v = 'text' }");
    site.send("a.csv", format!("v\n\"{kept}\"\n"), "published");
    let held = site.send("b.csv", format!("v\n\"{changed}\"\n"), "held");
    mentions(&held["reason"], &["line 2"]);
    Ran::of(&mut site.command("approve 2 --reason anyway"));
    assert_eq!(
        site.rows("select cast(v as text) from t"),
        [kept],
        "{declared}"
    );
}

#[test]
fn a_column_of_sqlite_does_not_turn_text_into_a_number() {
    for declared in ["STRING", "UUID", "JSON", "ANY"] {
        assert_only_the_first_loads(&Site::new(), declared, ["A0501", "00501"]);
    }
    let site = Site::new();
    site.execute("create table t (v ANY) strict");
    site.feed("replace", "columns = { v = 'text' }");
    site.send("a.csv", "v\n00501\n", "published");
    site.send("b.csv", "v\n1e3\n", "published");
    site.call("rollback t", 0);
    assert_eq!(site.rows("select v from t"), ["00501"]);
}

#[test]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn a_column_of_postgres_neither_rounds_nor_cuts() {
    let long = "n".repeat(64);
    let cases = [
        ("numeric(5,2)[]", ["{1.25}", "{1.255}"]),
        ("real[]", ["{1.5}", "{1.23456789}"]),
        ("interval(0)", ["00:00:01", "00:00:01.6"]),
        ("timetz(0)", ["09:30:01+00", "09:30:01.6+00"]),
        ("name", [&long[1..], &long]),
    ];
    for (declared, values) in cases {
        assert_only_the_first_loads(&Site::postgres(), declared, values);
    }
}

fn the_value_of_an_ignored_column_is_in_no_reject(site: &Site) {
    site.feed(
        "append",
        "columns = { id = 'integer', card = { ignore = true } }",
    );
    let held = site.send(
        "a.csv",
        "id,card\nx,4000123\n1,4000123,extra\n4000123\n",
        "held",
    );
    let stored = site.rows("select * from loadgate_rejects").join("\n");
    assert_eq!(stored.lines().count(), 3);
    assert!(
        !format!("{stored}{held}").contains("4000123"),
        "{stored}{held}"
    );
    mentions(site.call("rejects 1", 0).stdout, &["4000123"]);
}

#[test]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn readers_of_undo_copies_and_staged_tables_stop_no_load() {
    let site = Site::postgres();
    site.settings("destination.lock_timeout = '1s'");
    site.feed("replace", "table.rollback_depth = 1");
    site.send("a.csv", A, "published");
    site.send("b.csv", B, "published");
    site.send("c.csv", "id,qty\n1,x\n", "held");
    site.execute("create table big as select generate_series(1, 200000)");
    let mut dump = site
        .script("exec pg_dump \"$URL\"")
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    dump.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    site.send("d.csv", "id,qty\n4,4\n", "published");
    site.send("e.csv", large(2, 5), "published");
    assert!(dump.wait_with_output().unwrap().status.success());
    site.call("run", 0);
    assert_eq!(
        (
            site.database.working_tables().len(),
            site.database.kept_tables().len()
        ),
        (0, 1)
    );
}

#[test]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn every_mode_works_under_a_publication_of_all_tables() {
    let modes = [
        ("replace", ""),
        ("append", "files.on_resend = 'replace'"),
        ("upsert", "table.key = 'id'"),
        ("replace_by", "table.by = 'id'"),
    ];
    for (mode, keys) in modes {
        let site = Site::postgres();
        site.execute_as_admin(
            "set client_min_messages = error; create publication everything for all tables",
        );
        site.feed(mode, keys);
        site.send("a.csv", A, "published");
        site.send("a.csv", B, "published");
        site.send("a.csv", large(2, 1), "published");
        for command in ["rollback t", "rollback t", "replay t", "verify"] {
            site.call(command, 0);
        }
        assert_eq!(site.table(), ["1|5", "2|7"], "{mode}");
    }
}

#[test]
fn a_key_column_does_not_become_text_since_its_values_would_no_longer_match() {
    let site = Site::new();
    site.feed("upsert", "table.key = 'id'");
    site.send("a.csv", "id,qty\n007,1\n", "published");
    site.feed(
        "upsert",
        "table.key = 'id'\ncolumns = { id = 'text', qty = 'integer' }",
    );
    site.send("b.csv", "id,qty\n007,2\n", "held");
    assert_eq!(site.table(), ["7|1"]);
}
