//! What is particular to DuckDB.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use crate::support::*;

tests_on!(on_duckdb, "needs DuckDB; scripts/test runs it", &super::Site::duckdb();
    a_file_that_another_program_holds_is_waited_for_and_then_named,
    commands_that_only_read_share_the_file_with_a_reader,
    a_process_can_open_the_file,
    a_service_holds_the_file_only_while_it_loads,
    a_deleted_file_is_noticed_and_a_replay_brings_it_back,
    a_value_that_a_column_would_change_never_gets_in,
    an_owners_collation_never_merges_two_keys,
    a_replay_keeps_an_owners_defaults_and_computed_columns,
    the_widest_values_of_each_decimal_are_exact,
    a_file_that_is_no_database_is_left_alone,
);

/// Starts DuckDB's command, which has the file open until its input is closed.
fn hold_file(site: &Site, flags: &[&str]) -> Child {
    let mut command = Command::new(DuckdbFile::program());
    command
        .args(["-no-init", "-csv"])
        .args(flags)
        .arg(site.path("warehouse.duckdb"));
    let mut holder = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    writeln!(holder.stdin.as_ref().unwrap(), "select 1;").unwrap();
    BufReader::new(holder.stdout.as_mut().unwrap())
        .read_line(&mut String::new())
        .unwrap();
    holder
}

fn a_file_that_another_program_holds_is_waited_for_and_then_named(site: &Site) {
    site.feed("append", "");
    site.send("a.csv", A, "published");
    let mut holder = hold_file(site, &[]);
    site.settings("destination.lock_timeout = 0.2");
    let reason = &site.send("b.csv", B, "failed")["reason"];
    mentions(
        reason,
        &[
            "another program holds",
            "warehouse.duckdb",
            &holder.id().to_string(),
            "lock_timeout",
        ],
    );
    assert_eq!(site.statuses("history", 0), ["published", "failed"]);

    site.settings("");
    let mut run = site.start("run", "");
    std::thread::sleep(std::time::Duration::from_millis(500));
    assert!(run.try_wait().unwrap().is_none());
    holder.wait().unwrap();
    Ran::wait(run).exits(0);
    assert_eq!(site.table().len(), 4);
}

fn commands_that_only_read_share_the_file_with_a_reader(site: &Site) {
    site.settings("destination.lock_timeout = 0.2");
    site.feed("replace_by", "table.by = 'id'");
    site.send("a.csv", A, "published");
    let mut holder = hold_file(site, &["-readonly"]);
    site.call("run", 0);
    site.deliver("b.csv", B);
    assert_eq!(site.statuses("run --dry-run", 0), ["published"]);
    for command in [
        "status",
        "validate --connect",
        "export t --out out.csv",
        "diff inbox/b.csv --feed t",
    ] {
        site.call(command, 0);
    }
    holder.wait().unwrap();
}

fn a_process_can_open_the_file(site: &Site) {
    site.feed("append", "");
    let program = DuckdbFile::program();
    let command = format!(
        "['{program}', 'warehouse.duckdb', '-c', 'create table total as select sum(qty) from t']"
    );
    site.process("p", &format!("after = 't'\ncommand = {command}"));
    site.deliver("a.csv", A);
    assert_eq!(site.ran("run", 0), "p");
    assert_eq!(site.rows("select * from total"), ["12"]);
}

fn a_service_holds_the_file_only_while_it_loads(site: &Site) {
    site.feed("append", "");
    site.send("a.csv", A, "published");
    let _service = site.serve("");
    for (qty, rows) in [(1, 3), (2, 5)] {
        site.deliver(&format!("{qty}.csv"), format!("id,qty\n9,{qty}\n"));
        eventually(|| site.table().len() == rows);
        site.execute("insert into t (id) values (0)");
    }
}

fn a_deleted_file_is_noticed_and_a_replay_brings_it_back(site: &Site) {
    site.feed("append", "");
    site.send("a.csv", A, "published");
    fs_err::remove_file(site.path("warehouse.duckdb")).unwrap();
    mentions(
        site.call("run", 3).stderr,
        &["deleted or moved", "loadgate replay"],
    );
    site.call("status --check", 3);
    site.call("replay t", 0);
    assert_eq!(site.table(), ["1|5", "2|7"]);
    site.call("run", 0);

    fs_err::remove_file(site.path("warehouse.duckdb")).unwrap();
    site.call("rollback t", 3);
    site.call("status --check", 3);
}

fn a_value_that_a_column_would_change_never_gets_in(site: &Site) {
    let cases = [
        ("tinyint", "integer", "127", "128"),
        ("uinteger", "integer", "4294967295", "-1"),
        (
            "ubigint",
            "decimal",
            "18446744073709551615",
            "18446744073709551616",
        ),
        ("integer", "decimal", "2.0", "2.5"),
        ("decimal(5,2)", "decimal", "1.25", "1.255"),
        ("float", "decimal", "1.5", "1.2345678"),
        (
            "timestamp_s",
            "timestamp",
            "2026-03-01 00:00:01",
            "2026-03-01 00:00:01.5",
        ),
        (
            "timestamp_ns",
            "timestamp",
            "2026-03-01 00:00",
            "2999-01-01 00:00",
        ),
        ("enum('a', 'b')", "text", "a", "A"),
        (
            "uuid",
            "text",
            "6ba7b810-9dad-11d1-80b4-00c04fd430c8",
            "6ba7",
        ),
        ("json", "text", "[1]", "[1"),
        ("bignum", "decimal", "1", "1.5"),
        ("interval", "text", "1.000001 seconds", "1.0000005 seconds"),
        ("blob", "text", "a", r"a\x41"),
        ("integer[]", "text", "\"[1,2]\"", "[1.5]"),
        ("date[]", "text", "[2026-03-01]", "[2026-03-01 10:00:00]"),
        ("struct(n integer)", "text", "{n: 1}", "{n: 1.5}"),
    ];
    for (index, (declared, kind, good, bad)) in cases.into_iter().enumerate() {
        let name = format!("t{index}");
        site.execute(&format!("create table {name} (id bigint, v {declared})"));
        site.named_feed(
            &name,
            "append",
            &format!("columns = {{ id = 'integer', v = '{kind}' }}"),
        );
        let file = format!("id,v\n1,{good}\n2,{bad}\n3,{good}\n");
        let load = site.load(
            &format!("{name}.csv"),
            file,
            &format!("--feed {name}"),
            "held",
        );
        mentions(format!("{declared}: {}", load["reason"]), &["line 3"]);
        assert_eq!(site.rows(&format!("select count(*) from {name}")), ["0"]);
    }
}

fn an_owners_collation_never_merges_two_keys(site: &Site) {
    site.execute("create table t (id varchar collate nocase, qty bigint)");
    site.feed(
        "upsert",
        "table.key = 'id'\ncolumns = { id = 'text', qty = 'integer' }",
    );
    site.send("a.csv", "id,qty\na,1\nA,2\n", "published");
    site.send("b.csv", "id,qty\nA,3\n", "published");
    assert_eq!(site.table(), ["a|1", "A|3"]);
    site.call("rollback t", 0);
    assert_eq!(site.table(), ["a|1", "A|2"]);
    site.call("erase t --where id=A --reason asked --yes", 0);
    assert_eq!(site.table(), ["a|1"]);
}

fn a_replay_keeps_an_owners_defaults_and_computed_columns(site: &Site) {
    site.execute(
        r#"create table t (id bigint primary key, qty bigint, "2x" bigint as (qty * 2), origin varchar default 'file')"#,
    );
    site.feed("upsert", "table.key = 'id'");
    site.send("a.csv", A, "published");
    site.execute("delete from t where id = 1; update t set qty = 0, origin = 'hand'");
    site.call("replay t", 0);
    assert_eq!(
        site.rows("select * from t order by 1"),
        ["1|5|10|file", "2|7|14|hand"]
    );
}

/// DuckDB stores a decimal in 2, 4, 8 or 16 bytes.
fn the_widest_values_of_each_decimal_are_exact(site: &Site) {
    let digits = [4, 5, 9, 10, 18, 19, 38];
    let columns = digits
        .map(|it| format!("d{it} = 'decimal({it},3)'"))
        .join(", ");
    site.feed("replace", &format!("columns = {{ {columns} }}"));
    let row = |sign: &str| digits.map(|it| format!("{sign}{}.999", "9".repeat(it - 3)));
    let header = digits.map(|it| format!("d{it}")).join(",");
    site.send(
        "a.csv",
        format!("{header}\n{}\n{}\n", row("").join(","), row("-").join(",")),
        "published",
    );
    assert_eq!(
        site.rows("select * exclude (_load_id) from t"),
        [row("").join("|"), row("-").join("|")]
    );
}

fn a_file_that_is_no_database_is_left_alone(site: &Site) {
    site.write("warehouse.duckdb", A);
    site.feed("append", "");
    mentions(
        &site.send("a.csv", A, "failed")["reason"],
        &["not a valid DuckDB database"],
    );
    assert_eq!(
        fs_err::read_to_string(site.path("warehouse.duckdb")).unwrap(),
        A
    );
}

#[test]
fn without_the_library_the_error_says_what_to_install() {
    let site = Site::new();
    site.write(
        "loadgate.toml",
        "[destination]\nurl = 'duckdb:a.duckdb'\nlibrary = 'absent.so'",
    );
    site.feed("append", "");
    mentions(
        site.call("validate --connect", 2).stderr,
        &["absent.so", "install libduckdb", "LOADGATE_DUCKDB_LIBRARY"],
    );
    site.deliver("a.csv", A);
    assert_ne!(Ran::of(&mut site.command("run")).code, Some(0));
    assert!(!site.path("a.duckdb").exists());
}

#[test]
#[ignore = "needs DuckDB; scripts/test runs it"]
fn an_export_never_overwrites_the_database() {
    let site = Site::duckdb();
    site.load("t.csv", A, "", "published");
    let ran = site.call("export t --out warehouse.duckdb", 2);
    mentions(ran.stderr, &["is the database"]);
    assert_eq!(site.table(), ["1|5", "2|7"]);
}
