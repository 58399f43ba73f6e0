//! The conformance suite of destinations: every mode, on loadgate's tables and on other people's.

use crate::support::*;

on_every_destination!(
    an_empty_file_empties_the_table_only_when_allowed,
    upsert_updates_inserts_and_keeps_what_the_file_lacks,
    empty_keys_are_rejected_or_match,
    each_region_replaces_only_its_own_rows,
    replace_by_matches_empty_values,
    a_part_of_the_file_name_can_name_the_table,
    a_key_is_unique_across_files,
    a_table_that_loadgate_made_follows_the_contract,
    a_type_changes_only_if_no_value_is_lost,
    another_owners_table_is_filled_but_never_altered,
    a_value_that_the_table_would_change_is_a_reject,
    names_and_values_are_never_run_as_sql,
    the_ledger_can_be_queried,
    feeds_load_in_parallel;
    with_transactions:
    replace_keeps_views_and_indexes,
    a_broken_constraint_holds_the_load_and_names_the_row,
    a_load_never_cascades,
    a_large_file_that_turns_out_bad_is_staged_and_leaves_the_table_alone,
);

fn replace_keeps_views_and_indexes(site: &Site) {
    site.feed("replace", "");
    site.send("a.csv", A, "published");
    site.execute("create view v as select id from t; create unique index by_qty on t (qty)");
    site.send("b.csv", B, "published");
    assert_eq!(site.rows("select id from v order by 1"), ["2", "3"]);
    site.send("c.csv", "id,qty\n1,1\n2,1\n", "held");
    assert_eq!(site.table(), ["2|8", "3|9"]);
}

fn an_empty_file_empties_the_table_only_when_allowed(site: &Site) {
    site.feed("replace", "table.allow_empty = true");
    site.send("a.csv", A, "published");
    site.send("b.csv", "id,qty\n", "published");
    assert!(site.table().is_empty());
}

fn upsert_updates_inserts_and_keeps_what_the_file_lacks(site: &Site) {
    let columns = "columns = { id = 'integer', qty = 'integer', note = { optional = true, \
        default = 'new' } }";
    site.feed("upsert", &format!("table.key = ['id']\n{columns}"));
    site.send("a.csv", "id,qty,note\n1,5,one\n2,7,two\n", "published");
    site.send("b.csv", B, "published");
    assert_eq!(
        site.rows("select id, qty, note, _load_id from t order by 1"),
        ["1|5|one|1", "2|8|two|2", "3|9|new|2"]
    );
}

fn empty_keys_are_rejected_or_match(site: &Site) {
    let contract =
        "columns = { shop = 'text', till = 'text', qty = 'integer' }\ntable.key = ['shop', 'till']";
    site.feed("upsert", contract);
    mentions(
        &site.send("a.csv", "shop,till,qty\nS1,,10\n", "held")["reason"],
        &["till", "empty_keys"],
    );
    site.feed("upsert", &format!("{contract}\ntable.empty_keys = 'match'"));
    site.send("b.csv", "shop,till,qty\nS1,,20\nS1,2,5\n", "published");
    assert_eq!(site.rows("select qty from t order by 1"), ["5", "20"]);
}

fn each_region_replaces_only_its_own_rows(site: &Site) {
    site.feed(
        "replace_by",
        "files.pattern = 't_{region}_{%Y%m%d}.csv'\ntable.by = ['region']\n\
         columns = { id = 'integer', region = { meta = 'region' } }",
    );
    site.send("t_eu_20260302.csv", "id\n1\n", "published");
    site.send("t_us_20260301.csv", "id\n1\n", "published");
    site.send("t_eu_20260303.csv", "id\n2\n", "published");
    assert_eq!(
        site.rows("select region, id from t order by 1"),
        ["eu|2", "us|1"]
    );
}

fn replace_by_matches_empty_values(site: &Site) {
    site.feed("replace_by", "table.by = 'id'");
    site.send("a.csv", "id,qty\n1,1\n,2\n,3\n", "published");
    site.send("b.csv", "id,qty\n,4\n", "published");
    assert_eq!(site.rows("select qty from t order by 1"), ["1", "4"]);
}

fn a_part_of_the_file_name_can_name_the_table(site: &Site) {
    site.feed(
        "replace",
        "files.pattern = '{entity}.csv'\ntable.name = '{entity}'",
    );
    site.named_feed("payroll", "append", "files.pattern = 'payroll.txt'");
    assert_eq!(
        site.send("Open Orders.csv", A, "published")["table"],
        "open_orders"
    );
    site.send("stock.csv", A, "published");
    assert_eq!(site.rows("select count(*) from open_orders, stock"), ["4"]);
    site.send("payroll.csv", A, "refused");
    site.send("loadgate_loads.csv", A, "refused");
}

fn a_key_is_unique_across_files(site: &Site) {
    site.feed("append", "table.key = 'id'");
    site.send("a.csv", A, "published");
    mentions(
        text(&site.send("b.csv", "id,qty\n3,9\n2,8\n4,1\n", "held")["reason"]),
        &["line 3", "id = \"2\""],
    );
    assert_eq!(site.table(), ["1|5", "2|7"]);
}

fn a_table_that_loadgate_made_follows_the_contract(site: &Site) {
    site.feed("append", "columns = { id = 'integer' }");
    mentions(
        &site.send("a.csv", A, "published")["warnings"],
        &["qty", "extra_columns"],
    );
    site.feed("append", "format.extra_columns = 'add'");
    site.send("b.csv", "id,qty,Bin No\n3,9,007\n", "published");
    assert_eq!(
        site.rows("select id, qty, bin_no from t order by 1"),
        ["1||", "2||", "3|9|007"]
    );
    site.feed("append", "format.extra_columns = 'refuse'");
    site.send("c.csv", "id,qty,x\n4,1,1\n", "refused");
}

fn a_type_changes_only_if_no_value_is_lost(site: &Site) {
    site.feed("append", "");
    site.send("a.csv", A, "published");
    site.feed("append", "columns = { id = 'text', qty = 'decimal' }");
    mentions(
        &site.send("b.csv", "id,qty\n007,1.5\n", "published")["warnings"],
        &["id is widened"],
    );
    assert_eq!(site.table(), ["007|1.5", "1|5", "2|7"]);
    site.feed("append", "");
    mentions(&site.send("c.csv", B, "refused")["reason"], &["id as text"]);
    site.feed("replace", "");
    site.call("run", 0);
    site.send("d.csv", "id,qty\n10,1\n9,1\n", "published");
    assert_eq!(site.table(), ["9|1", "10|1"]);
}

fn another_owners_table_is_filled_but_never_altered(site: &Site) {
    let (definition, origin) = if site.is_trino() {
        ("id integer not null, qty decimal(8,2), origin text", "")
    } else {
        (
            "id integer primary key, qty numeric(8,2), origin text default 'feed'",
            "feed",
        )
    };
    site.execute(&format!("create table t ({definition})"));
    site.feed("upsert", "table.key = 'id'");
    site.send("a.csv", A, "published");
    site.send("b.csv", B, "published");
    assert_eq!(
        site.rows("select * from t order by 1"),
        ["1|5|", "2|8|", "3|9|"].map(|row| row.to_owned() + origin)
    );
    site.feed("append", "columns = { id = 'integer', amount = 'integer' }");
    mentions(
        &site.send("c.csv", "id,amount\n4,1\n", "refused")["reason"],
        &["no column amount"],
    );
    site.feed(
        "append",
        "files.pattern = 'b.csv'\nfiles.on_resend = 'replace'",
    );
    mentions(
        &site.send("b.csv", "id,qty\n7,7\n", "refused")["reason"],
        &["_load_id"],
    );
}

fn a_value_that_the_table_would_change_is_a_reject(site: &Site) {
    site.execute("create table t (id integer not null, qty integer)");
    site.feed("append", "columns = { id = 'integer', qty = 'decimal' }");
    assert_eq!(
        reject_lines(&site.send("a.csv", "id,qty\n1,2.5\n,3\n4,5.0\n", "held")),
        [2, 3]
    );
    site.feed("append", "columns = { id = 'text', qty = 'integer' }");
    mentions(
        &site.send("b.csv", "id,qty\n007,1\n", "refused")["reason"],
        &["id", "text"],
    );
}

fn a_broken_constraint_holds_the_load_and_names_the_row(site: &Site) {
    site.execute(
        "create table t (id integer, qty integer check (qty >= 0)); insert into t values (1, 1)",
    );
    site.feed("replace", "");
    let file = generated("id,qty", 900, |n| {
        format!("{n},{}", if n == 700 || n == 800 { -4 } else { 1 })
    });
    let held = site.send("a.csv", file, "held");
    mentions(text(&held["reason"]), &["line 702", "qty = \"-4\""]);
    assert_eq!(
        site.rows(&format!(
            "select count(*) from {}",
            text(&held["staged_table"])
        )),
        ["900"]
    );
    assert_eq!(
        (site.table(), site.loads("run", 0)),
        (vec!["1|1".to_owned()], vec![])
    );
}

fn a_load_never_cascades(site: &Site) {
    site.execute(
        "create table t (id integer primary key, qty integer); \
         insert into t values (1, 1), (2, 1);
        create table line (item integer references t (id) on delete cascade); \
        insert into line values (2)",
    );
    site.feed("replace", "");
    mentions(
        &site.send("a.csv", B, "refused")["reason"],
        &["line", "`key`"],
    );
    site.feed("replace", "table.key = 'id'");
    site.one("run", "a.csv", "published");
    mentions(
        text(&site.send("b.csv", "id,qty\n3,1\n", "held")["reason"]),
        &["id = \"2\""],
    );
    assert_eq!(
        (site.table(), site.rows("select * from line")),
        (vec!["2|8".into(), "3|9".into()], vec!["2".into()])
    );
}

fn names_and_values_are_never_run_as_sql(site: &Site) {
    let dollar = if site.is_trino() { "" } else { "$" };
    site.feed(
        "upsert",
        &format!(
            r#"table.name = 'a"; drop {dollar}1 ?'
        table.key = "select"
        columns = {{ select = "text", "it's \"x\" $2" = "text", file = {{ meta = "file_name" }} }}"#
        ),
    );
    site.send(
        "it's.csv",
        "select,it's x 2\n'); drop table t; --,\\N\n",
        "published",
    );
    site.send("b.csv", "select,it's x 2\n$1,%\n", "published");
    let rows = site.rows(&format!(
        r#"select * from "a""; drop {dollar}1 ?" order by _load_id"#
    ));
    assert_eq!(
        rows,
        ["'); drop table t; --|\\N|it's.csv|1", "$1|%|b.csv|2"]
    );
}

fn the_ledger_can_be_queried(site: &Site) {
    site.feed("replace", DATED);
    site.send("t_20260301.csv", "abc", "refused");
    site.send("t_20260228.csv", A, "published");
    site.send("t_20260302.csv", "id,qty\n1,x\n", "held");
    assert_eq!(
        site.rows(
            "select feed, \"table\", file_date, status, substr(sha256, 1, \
             8) from loadgate_loads where id = 1"
        ),
        ["t|t|2026-03-01|refused|ba7816bf"]
    );
    assert_eq!(
        site.rows("select load_id, line, \"column\", value, \"row\" from loadgate_rejects"),
        ["3|2|qty|x|1,x"]
    );
    assert_eq!(
        site.rows("select name, state, last_file_date from loadgate_feeds"),
        ["t|held|2026-02-28"]
    );
}

fn a_large_file_that_turns_out_bad_is_staged_and_leaves_the_table_alone(site: &Site) {
    site.feed("replace", "table.key = 'id'");
    site.send("a.csv", large(3000, 1), "published");
    site.send("b.csv", large(3000, 2), "published");
    site.execute(match site.database {
        Database::Mysql(..) => {
            "alter table t add odd bigint as (if(qty > 100, qty, null)), add unique (odd)"
        }
        Database::Duckdb(..) => "create unique index odd on t ((case when qty > 100 then qty end))",
        _ => "create unique index odd on t (qty) where qty > 100",
    });
    for (name, end, staged) in [
        ("c.csv", "3000,x\n", "3000"),
        ("d.csv", "7,1\n", "2999"),
        ("e.csv", "3000,200\n3001,200\n", "3002"),
    ] {
        let held = site.send(name, large(3000, 3) + end, "held");
        assert_eq!(
            site.rows(&format!(
                "select count(*) from {}",
                text(&held["staged_table"])
            )),
            [staged]
        );
        assert_eq!(site.rows("select count(*), sum(qty) from t"), ["3000|6000"]);
    }
}

fn feeds_load_in_parallel(site: &Site) {
    site.named_feed(
        "a",
        "append",
        "table.name = 'shared'\nfiles.pattern = 'a*.csv'",
    );
    site.named_feed(
        "b",
        "append",
        "table.name = 'shared'\nfiles.pattern = 'b*.csv'",
    );
    site.named_feed("c", "replace", "files.pattern = 'a*.csv'");
    for n in 0..8 {
        site.deliver(&format!("a{n}.csv"), format!("id,qty\n{n},1\n"));
        site.deliver(&format!("b{n}.csv"), format!("id,qty\n{n},2\n"));
    }
    assert_eq!(site.statuses("run --jobs 3", 0), ["published"; 24]);
    assert_eq!(
        site.rows("select count(*), max(c.id) from shared, c"),
        ["16|7"]
    );
}

#[test]
fn a_dry_run_refuses_two_series_that_name_one_table_as_the_run_does() {
    let site = Site::new();
    site.feed(
        "replace",
        "files.pattern = 'x_{part}.csv'\ntable.name = '{part}'",
    );
    site.deliver("x_a-b.csv", A);
    site.deliver("x_a_b.csv", B);
    assert_eq!(
        [site.statuses("run --dry-run", 3), site.statuses("run", 3)],
        [["published", "refused"]; 2]
    );
}

#[test]
fn a_table_that_a_files_name_chooses_is_not_replaced_by_another_feed_or_schema() {
    let site = Site::new();
    for feed in ["a", "b"] {
        let contract = format!("files.pattern = '{feed}_{{e}}.csv'\ntable.name = '{{e}}'");
        site.named_feed(feed, "replace", &contract);
    }
    site.send("a_t.csv", A, "published");
    mentions(
        &site.send("b_t.csv", B, "refused")["reason"],
        &["the feed a's"],
    );
    assert_eq!(site.table(), ["1|5", "2|7"]);

    let contract = "files.pattern = 's_{region}.csv'\ntable.schema = '{region}'";
    site.named_feed("s", "replace", contract);
    mentions(
        &site.send("s_eu.csv", A, "refused")["reason"],
        &["no schemas"],
    );
}
