//! Upserts that also delete: `delete_when` and `order_by`.

use crate::support::*;

on_every_destination!(
    a_change_feed_counts_what_it_does_and_can_be_undone,
    a_deletion_may_come_with_a_new_type_and_an_empty_key;
    with_transactions:
    a_deletion_never_cascades,
    a_table_with_no_load_id_gets_its_deleted_rows_back,
);

const CHANGES: &str = "table.key = 'id'
    table.delete_when = \"op = 'D'\"
    table.order_by = 'seq'
    columns.id = 'integer'
    columns.qty = { type = 'integer', not_null = true }
    columns.op = { type = 'text', ignore = true }
    columns.seq = { type = 'integer', ignore = true }";

fn a_change_feed_counts_what_it_does_and_can_be_undone(site: &Site) {
    let check =
        "checks = [{ kind = 'sql', query = 'select id from {new} where qty is null or qty = 8' }]";
    site.feed(
        "upsert",
        &format!("{CHANGES}\n{check}\ncolumns.file.meta = 'file_name'"),
    );
    let first = "op,seq,id,qty\nI,1,1,1\nI,2,2,2\nI,3,3,3\nI,4,4,4\nD,5,9,\n";
    assert_eq!(
        changes(&site.send("a.csv", first, "published")),
        [4, 0, 0, 0]
    );
    let second =
        "op,seq,id,qty\nU,12,1,8\nD,11,1,\nU,13,2,5\nD,14,2,\nU,15,3,3\nI,16,5,5\nD,17,9,\n";
    let held = site.send("b.csv", second, "held");
    assert_eq!(
        (counts(&held), changes(&held)),
        ([7, 5, 2, 0], [1, 1, 1, 1])
    );
    let load = site.one("approve 2 --reason fine", "b.csv", "published");
    assert_eq!(changes(&load), [1, 1, 1, 1]);
    let after = ["1|8|2", "3|3|2", "4|4|1", "5|5|2"];
    assert_eq!(
        site.rows("select id, qty, _load_id from t order by 1"),
        after
    );
    assert_eq!(site.differences(""), [""; 0]);

    site.send("c.csv", "op,seq,id,qty\nI,20,2,6\n", "published");
    mentions(site.call("rollback t --load 2", 3).stderr, &["later loads"]);
    site.call("rollback t", 0);
    site.call("rollback t", 0);
    assert_eq!(site.table(), ["1|1", "2|2", "3|3", "4|4"]);

    site.send("d.csv", "op,seq,id,qty\nD,21,4,\n", "published");
    site.call("replay t", 0);
    assert_eq!(site.table(), ["1|1", "2|2", "3|3"]);
    assert_eq!(site.differences(""), [""; 0]);
}

fn a_deletion_may_come_with_a_new_type_and_an_empty_key(site: &Site) {
    let contract = format!("{CHANGES}\ntable.empty_keys = 'match'");
    site.feed("upsert", &contract);
    site.send(
        "a.csv",
        "op,seq,id,qty\nI,1,1,1\nI,2,,2\nI,3,3,3\n",
        "published",
    );
    site.feed(
        "upsert",
        &contract.replace("'integer', not_null", "'text', not_null"),
    );
    let load = site.send(
        "b.csv",
        "op,seq,id,qty\nD,4,,\nU,5,1,x\nD,6,7,\n",
        "published",
    );
    assert_eq!(changes(&load), [0, 1, 1, 0]);
    assert_eq!(site.table(), ["1|x", "3|3"]);
}

fn a_deletion_never_cascades(site: &Site) {
    site.feed("upsert", CHANGES);
    site.send("a.csv", "op,seq,id,qty\nI,1,1,1\nI,2,2,2\n", "published");
    site.refer_to_row("notes", 2);
    site.send("b.csv", "op,seq,id,qty\nD,3,1,\n", "published");
    let load = site.send("c.csv", "op,seq,id,qty\nD,4,2,\n", "held");
    mentions(
        text(&load["reason"]),
        &["notes refers to the row with id = \"2\""],
    );
    assert_eq!(site.table(), ["2|2"]);
}

fn a_table_with_no_load_id_gets_its_deleted_rows_back(site: &Site) {
    site.execute("create table t (id bigint primary key, qty bigint not null); insert into t values (1, 1), (2, 2)");
    site.feed("upsert", CHANGES);
    let load = site.send(
        "a.csv",
        "op,seq,id,qty\nD,1,1,\nI,2,3,3\nU,3,2,2\n",
        "published",
    );
    assert_eq!(
        (changes(&load), site.table()),
        ([1, 0, 1, 1], vec!["2|2".into(), "3|3".into()])
    );
    site.call("rollback t", 0);
    assert_eq!(site.table(), ["1|1", "2|2"]);
}

#[test]
fn rows_that_tie_in_order_by_are_duplicates() {
    let site = Site::new();
    site.feed("upsert", &format!("{CHANGES}\nrejects.max = 3"));
    let file = "op,seq,id,qty\nU,9,1,1\nU,10,1,2\nU,10,1,3\nU,-1,2,4\nU,,2,5\n";
    let load = site.send("a.csv", file, "published");
    assert_eq!(
        (counts(&load), reject_lines(&load)),
        ([5, 1, 1, 3], vec![3, 4, 6])
    );
    assert_eq!(site.table(), ["2|4"]);
}

#[test]
fn a_deletion_is_not_dropped_for_the_values_that_it_lacks() {
    let rules = [
        "{ columns = 'qty', when = 'empty', drop = true }",
        "{ when = { expr = 'qty IS NULL' }, drop = true }",
    ];
    for rule in rules {
        let site = Site::new();
        let columns = CHANGES.replace(", not_null = true", "");
        site.feed("upsert", &format!("{columns}\nrules = [{rule}]"));
        site.send("a.csv", "op,seq,id,qty\nI,1,1,1\nI,2,2,2\n", "published");
        let load = site.send("b.csv", "op,seq,id,qty\nU,3,1,\nD,4,2,\n", "published");
        assert_eq!(
            (counts(&load), site.table()),
            ([2, 1, 1, 0], vec!["1|1".into()])
        );
        mentions(
            site.call("show 2", 0).stdout,
            &["0 inserted, 0 updated, 1 deleted"],
        );
    }
}

#[test]
fn order_by_compares_text_only_if_the_contract_asks_for_that() {
    let site = Site::new();
    let table = "table.key = 'id'\ntable.order_by = 'seq'";
    site.feed(
        "upsert",
        &format!("{table}\ncolumns = {{ id = 'integer', seq = {{}} }}"),
    );
    mentions(site.call("validate", 2).stderr, &["10 comes before 9"]);
    site.feed("upsert", &format!("{table}\ncolumns = {{}}"));
    let load = site.send("a.csv", "id,seq\n1,9\n1,10\n2,x\n", "refused");
    mentions(&load["reason"], &["10 comes before 9"]);
}

#[test]
fn a_file_may_not_lack_a_column_that_another_is_computed_from() {
    let site = Site::new();
    site.feed(
        "upsert",
        "table.key = 'id'
        columns.id = 'integer'
        columns.qty = { type = 'integer', optional = true }
        columns.twice = { type = 'integer', expr = 'qty * 2' }",
    );
    site.send("a.csv", "id,qty\n1,4\n", "published");
    let load = site.send("b.csv", "id\n1\n", "refused");
    mentions(&load["reason"], &["lacks qty", "twice"]);
}

#[test]
fn a_history_of_changes_warns_if_it_closes_the_keys_that_a_file_lacks() {
    let site = Site::new();
    site.feed("history", &format!("{DATED}\n{CHANGES}"));
    let first = "op,seq,id,qty\nI,1,1,1\nI,2,2,2\n";
    site.send("t_20260301.csv", first, "published");
    let load = site.send("t_20260302.csv", "op,seq,id,qty\nU,3,1,5\n", "published");
    mentions(
        &load["warnings"],
        &["keys that the file lacks are closed too"],
    );
}
