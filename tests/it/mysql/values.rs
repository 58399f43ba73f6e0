//! No value changes on its way into a table, whatever the server's defaults.

use crate::support::*;

on_mysql_servers!(
    a_value_that_a_column_would_change_never_gets_in,
    values_that_fit_odd_columns_are_loaded,
    keys_that_differ_in_case_accents_or_spaces_stay_apart,
    an_owners_collation_never_merges_two_keys,
    instants_keep_their_meaning_in_any_zone_and_year,
    a_check_sees_every_row_and_exact_texts,
    a_query_whose_value_the_server_changes_is_an_error,
    a_short_float_matches_as_a_key,
);

/// Makes a feed for a table of an owner's, whose column `v` has this type.
fn feed_for(site: &Site, name: &str, declared: &str, kind: &str) {
    site.execute(&format!(
        "create table {name} (id bigint primary key, v {declared})"
    ));
    let columns = format!("format.trim = false\ncolumns = {{ id = 'integer', v = '{kind}' }}");
    site.named_feed(
        name,
        "append",
        &format!("files.pattern = '{name}.csv'\n{columns}"),
    );
}

fn a_value_that_a_column_would_change_never_gets_in(site: &Site) {
    let long = "x".repeat(256);
    let longer = "é".repeat(1 << 15);
    let mut cases = vec![
        ("varchar(3)", "text", "abc", "abcd"),
        ("varchar(3)", "text", "abc", "abc "),
        ("varchar(3)", "integer", "123", "1234"),
        ("char(5)", "text", "a", "a "),
        ("tinytext", "text", &long[1..], &long),
        ("tinyblob", "text", "a", &long),
        ("text(100)", "text", &long[1..], &longer),
        ("blob", "text", &longer[2..], &longer),
        ("varbinary(255)", "text", "a", &long),
        ("varchar(9) character set utf8mb3", "text", "é", "🙂"),
        ("varchar(9) character set latin1", "text", "é", "東"),
        ("binary(2)", "text", "ab", "a"),
        ("enum('a', 'it''s')", "text", "it's", "A"),
        ("enum('a', 'b')", "text", "a", "2"),
        ("enum('a', 'b')", "text", "a", "c"),
        ("set('a', 'b')", "text", "\"a,b\"", "\"b,a\""),
        ("tinyint", "integer", "127", "128"),
        ("mediumint", "integer", "1", "8388608"),
        ("int unsigned", "integer", "4294967295", "-1"),
        ("bit(4)", "integer", "15", "16"),
        ("year", "integer", "2026", "26"),
        ("int", "decimal", "2.0", "2.5"),
        ("decimal(5,2)", "decimal", "1.25", "1.255"),
        ("decimal(5,2)", "decimal", "999", "1000"),
        ("double(5,2)", "float", "1.25", "1.255"),
        ("float", "decimal", "1.5", "1.2345678"),
        ("date", "timestamp", "2026-03-01 00:00", "2026-03-01 00:01"),
        (
            "datetime",
            "timestamp",
            "2026-03-01 00:00:01",
            "2026-03-01 00:00:01.5",
        ),
        ("time(3)", "time", "10:00:00.123", "10:00:00.1234"),
        (
            "timestamp null",
            "timestamptz",
            "2038-01-01T00:00Z",
            "1969-12-31T00:00Z",
        ),
        (
            "timestamp null",
            "timestamptz",
            "1971-01-01T00:00Z",
            "2999-01-01T00:00Z",
        ),
    ];
    if !site.mysql_database().server.is_mariadb {
        cases.push((
            "json",
            "json",
            "\"[0.5, 123456789012345678]\"",
            "[0.12345678901234567891]",
        ));
    }
    for (index, (declared, kind, good, bad)) in cases.into_iter().enumerate() {
        let name = format!("t{index}");
        feed_for(site, &name, declared, kind);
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

fn values_that_fit_odd_columns_are_loaded(site: &Site) {
    let cases = [
        (
            "bigint unsigned",
            "decimal",
            "18446744073709551615",
            "18446744073709551615",
        ),
        ("bit(1)", "boolean", "yes", "true"),
        ("bit(9)", "integer", "300", "300"),
        ("set('a', 'b')", "text", "\"a,b\"", "\"a,b\""),
        (
            "varchar(30)",
            "timestamptz",
            "2026-03-01T10:00+01:00",
            "2026-03-01 09:00:00Z",
        ),
        ("varchar(9)", "boolean", "no", "false"),
        (
            "longtext",
            "text",
            "\"\\N\t\\\r\n'\"\"\\\"",
            "\"\\N\t\\\r\n'\"\"\\\"",
        ),
        (
            "double",
            "float",
            "1.7976931348623157e308",
            "1.7976931348623157e308",
        ),
        ("float", "decimal", "0.1", "0.1"),
        ("bigint auto_increment unique", "integer", "0", "0"),
    ];
    for (index, (declared, kind, value, exported)) in cases.into_iter().enumerate() {
        let name = format!("t{index}");
        feed_for(site, &name, declared, kind);
        site.load(
            &format!("{name}.csv"),
            format!("id,v\n1,{value}\n"),
            &format!("--feed {name}"),
            "published",
        );
        site.call(&format!("export {name} --out {name}.out.csv"), 0);
        let file = fs_err::read_to_string(site.path(&format!("{name}.out.csv"))).unwrap();
        let found = file.split_once("1,").unwrap().1.trim_end();
        match (kind, declared) {
            ("boolean", "bit(1)") => assert_eq!(found, "1"),
            ("float", _) => assert_eq!(found.parse::<f64>(), exported.parse()),
            _ => assert_eq!(found, exported, "{declared}"),
        }
    }
}

const ALIKE: &str = "id,qty\na,1\nA,2\ná,3\na ,4\n";
const TEXT_KEY: &str = "format.trim = false\ncolumns = { id = 'text', qty = 'integer' }";

fn by_qty(site: &Site, table: &str) -> Vec<String> {
    site.rows(&format!("select id, qty from {table} order by qty"))
}

fn keys_that_differ_in_case_accents_or_spaces_stay_apart(site: &Site) {
    // An index has only the start of a long text.
    let long = "k".repeat(3000);
    site.feed("upsert", &format!("table.key = 'id'\n{TEXT_KEY}"));
    site.send("a.csv", format!("{ALIKE}{long}1,8\n"), "published");
    let load = site.send("b.csv", format!("id,qty\nA,5\n{long}2,9\n"), "published");
    assert_eq!(changes(&load), [1, 1, 0, 0]);
    assert_eq!(by_qty(site, "t")[..4], ["a|1", "á|3", "a |4", "A|5"]);
    site.call("erase t --where id=A --reason asked --yes", 0);
    assert_eq!(by_qty(site, "t")[..3], ["a|1", "á|3", "a |4"]);
}

fn an_owners_collation_never_merges_two_keys(site: &Site) {
    for (mode, key) in [("upsert", "key"), ("replace_by", "by")] {
        let table = format!("t_{mode}");
        site.execute(&format!(
            "create table {table} (id varchar(9) character set utf8mb3, qty bigint)"
        ));
        let toml = format!("files.pattern = '{mode}*'\ntable.{key} = 'id'\n{TEXT_KEY}");
        site.named_feed(&table, mode, &toml);
        site.send(&format!("{mode}1.csv"), ALIKE, "published");
        site.send(&format!("{mode}2.csv"), "id,qty\nA,5\n", "published");
        assert_eq!(
            by_qty(site, &table),
            ["a|1", "á|3", "a |4", "A|5"],
            "{mode}"
        );
        site.call(&format!("rollback {table}"), 0);
        assert_eq!(
            by_qty(site, &table),
            ["a|1", "A|2", "á|3", "a |4"],
            "{mode}"
        );
    }

    site.execute("create table t (id varchar(9) primary key, qty bigint, note varchar(9))");
    site.feed("upsert", "files.pattern = 't*'\ntable.key = 'id'\ncolumns = { id = 'text', qty = 'integer', note = 'text' }");
    site.send("t1.csv", "id,qty,note\na,1,x\n", "published");
    let load = site.send("t2.csv", "id,qty,note\na,1,X\n", "published");
    assert_eq!(changes(&load), [0, 1, 0, 0]);
    let load = site.send("t3.csv", "id,qty,note\nb,2,x\nA,3,x\n", "held");
    mentions(&load["reason"], &["line 3", "Duplicate entry"]);
    assert_eq!(by_qty(site, "t"), ["a|1"]);
}

fn instants_keep_their_meaning_in_any_zone_and_year(site: &Site) {
    feed_for(site, "theirs", "timestamp(6) null", "timestamptz");
    site.send(
        "theirs.csv",
        "id,v\n1,2026-03-29T02:30:00+02:00\n",
        "published",
    );
    assert_eq!(
        site.rows("select unix_timestamp(v) from theirs"),
        ["1774744200.000000"]
    );

    site.feed(
        "upsert",
        "files.pattern = 'a*'\ntable.key = 'id'\ncolumns = { id = 'integer', qty = 'timestamptz' }",
    );
    let file = "id,qty\n1,1901-01-01T01:00:00+01:00\n2,9999-01-01T00:00:00Z\n";
    site.send("a.csv", file, "published");
    assert_eq!(
        site.table(),
        ["1|1901-01-01 00:00:00Z", "2|9999-01-01 00:00:00Z"]
    );
    site.call("export t --out a_out.csv", 0);
    let load = site.one("load a_out.csv --feed t", "a_out.csv", "published");
    assert_eq!(changes(&load), [0, 0, 0, 2]);
}

fn a_check_sees_every_row_and_exact_texts(site: &Site) {
    let checks = [
        "with recursive n (i) as (select 1 union all select i + 1 from n where i < 2000) select * from n where i = 2000",
        "select 1 from {new} having length(group_concat(repeat(id, 2000))) > 4000",
        r#"select 1 from {new} where "qty" = 1 and id || id = 'aa' and id <> upper(id)"#,
    ];
    for (index, query) in checks.into_iter().enumerate() {
        let name = format!("t{index}");
        let toml = format!(
            "files.pattern = '{name}.csv'\n{TEXT_KEY}\nchecks = [{{ kind = 'sql', query = '''{query}''' }}]"
        );
        site.named_feed(&name, "replace", &toml);
        let load = site.load(
            &format!("{name}.csv"),
            ALIKE,
            &format!("--feed {name}"),
            "held",
        );
        mentions(&load["reason"], &["returned 1 row"]);
    }
}

fn a_query_whose_value_the_server_changes_is_an_error(site: &Site) {
    site.feed("append", "columns = { id = 'integer', qty = 'text' }\nchecks = [{ kind = 'sql', query = 'select id from {new} where cast(qty as signed) < 0' }]");
    site.send("a.csv", A, "published");
    mentions(
        &site.send("b.csv", "id,qty\n1,minus 3\n", "held")["reason"],
        &["could not be run", "minus 3"],
    );
}

fn a_short_float_matches_as_a_key(site: &Site) {
    site.execute("create table t (id float(7,2) unsigned, qty bigint)");
    site.feed(
        "upsert",
        "table.key = 'id'\ncolumns = { id = 'float', qty = 'integer' }",
    );
    site.send("a.csv", "id,qty\n1.1,1\n", "published");
    site.send("b.csv", "id,qty\n1.1,2\n", "published");
    assert_eq!(site.rows("select qty from t"), ["2"]);
}
