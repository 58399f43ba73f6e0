//! `rollback` and `replay`.

use crate::support::*;

on_every_destination!(
    a_rollback_is_exact_in_every_mode_and_any_table,
    undo_copies_are_kept_no_deeper_than_rollback_depth,
    an_earlier_load_can_be_undone_if_no_later_one_touched_it,
    a_rollback_takes_back_a_change_of_type_or_key,
    a_large_table_comes_back_whether_or_not_it_was_edited,
    a_replay_applies_the_current_contract_to_the_published_loads,
    a_replay_that_stops_changes_nothing,
    #[ignore = "needs PostgreSQL; scripts/test runs it"]
    a_replay_to_another_destination_leaves_the_configured_one_alone,
    a_replay_keeps_rows_that_the_feed_did_not_load,
    a_rollback_after_a_replay_harms_nothing,
    an_upsert_is_undone_in_place,
    a_widening_to_text_is_rolled_back;
    with_transactions:
    a_rollback_never_cascades,
);

const MODES: [(&str, &str); 4] = [
    ("replace", ""),
    ("append", "files.on_resend = 'replace'"),
    ("upsert", "table.key = 'id'"),
    ("replace_by", "table.by = 'id'"),
];

fn a_rollback_is_exact_in_every_mode_and_any_table(site: &Site) {
    for ((mode, keys), own) in MODES.iter().flat_map(|mode| [(mode, true), (mode, false)]) {
        let name = format!("{mode}_{own}");
        site.named_feed(
            &name,
            mode,
            &format!("files.pattern = '{name}.csv'\n{keys}"),
        );
        let file = format!("{name}.csv");
        if !own {
            let stamp = if *mode == "append" {
                ", _load_id bigint"
            } else {
                ""
            };
            let computed = if site.is_trino() {
                ""
            } else {
                "generated always as (qty * 2) stored"
            };
            site.execute(&format!(
                "create table {name} (id bigint, qty bigint, twice bigint {computed}{stamp})"
            ));
        }
        site.send(&file, A, "published");
        site.execute(&format!(
            "alter table {name} add column note text; update {name} set note = 'mine'; \
                 insert into {name} (id, qty) values (7, 7)"
        ));
        let all = || site.rows(&format!("select * from {name} order by 1, 2"));
        let before = all();
        site.send(&file, B, "published");
        assert_ne!(all(), before);
        site.one(
            &format!("rollback {name} --reason wrong"),
            &file,
            "rolled_back",
        );
        assert_eq!(all(), before, "{name}");
        assert!(site.loads("run", 0).is_empty());
        // The first version is current again, and the second loads only if asked.
        site.send(&file, A, "skipped");
        site.send(&file, B, "skipped");
    }
}

fn undo_copies_are_kept_no_deeper_than_rollback_depth(site: &Site) {
    site.feed("replace", "table.rollback_depth = 2");
    for n in 1..=4 {
        site.send(&format!("{n}.csv"), format!("id,qty\n{n},1\n"), "published");
    }
    let kept = if site.is_trino() {
        &[][..]
    } else {
        &["_loadgate_undo_3", "_loadgate_undo_4"]
    };
    assert_eq!(site.database.kept_tables(), kept);
    site.call("rollback t", 0);
    site.execute("delete from t");
    mentions(
        site.call("rollback t", 3).stderr,
        &["only 0 of the 1 row", "--force"],
    );
    site.call("rollback t --force", 0);
    assert_eq!(
        (site.table(), site.database.kept_tables()),
        (vec!["2|1".into()], vec![])
    );
    assert_eq!(site.json("status", 0)["feeds"][0]["last_file"], "2.csv");

    site.execute("create table bare (id integer, qty integer)");
    site.load("a.csv", A, "--table bare --mode append", "published");
    mentions(site.call("rollback bare", 3).stderr, &["_load_id"]);
    site.load("first.csv", A, "", "published");
    site.call("rollback first", 0);
    assert!(site.rows("select * from first").is_empty());
}

fn an_earlier_load_can_be_undone_if_no_later_one_touched_it(site: &Site) {
    site.feed("upsert", "table.key = 'id'");
    for (name, file) in [("a.csv", A), ("b.csv", B), ("c.csv", "id,qty\n1,6\n")] {
        site.send(name, file, "published");
    }
    mentions(
        site.call("rollback t --load 1 --force", 3).stderr,
        &["later loads", "load 3"],
    );
    site.call("rollback t --load 2", 0);
    assert_eq!(site.table(), ["1|6", "2|7"]);
    site.call("rollback t --load 2", 2);
    site.call("rollback t", 0);
    assert_eq!(site.table(), ["1|5", "2|7"]);
}

fn a_rollback_takes_back_a_change_of_type_or_key(site: &Site) {
    let all = |table| site.rows(&format!("select * from {table} order by 1"));
    site.load(
        "a.csv",
        "id,n,day,flag\n1,5,2026-03-01,true\n2,9,2026-03-01,false\n",
        "--table w --key id",
        "published",
    );
    let before = all("w");
    site.load(
        "b.csv",
        "id,n,day,flag\n1,1.5,2026-03-02 10:00,maybe\nx,2,,\n",
        "--table w --key id",
        "published",
    );
    site.call("rollback w", 0);
    assert_eq!(
        (all("w"), site.rows("select sum(id + n) from w")),
        (before, vec!["17".into()])
    );

    site.feed("replace", "columns = { id = 'text', qty = 'integer' }");
    site.send("a.csv", "id,qty\n007,1\nx,1\n", "published");
    site.feed("replace", "table.key = 'qty'");
    site.send("b.csv", B, "published");
    site.call("rollback t", 0);
    assert_eq!(site.table(), ["007|1", "x|1"]);
}

fn a_rollback_never_cascades(site: &Site) {
    site.feed("replace", "table.key = 'id'");
    site.send("a.csv", A, "published");
    site.refer_to_row("child", 2);
    site.send("b.csv", B, "published");
    site.execute("insert into child values (3)");
    mentions(
        site.call("rollback t", 3).stderr,
        &["child refers to the row with id = \"3\""],
    );
    site.execute("delete from child where id = 3");
    site.call("rollback t", 0);
    assert_eq!(
        [site.table(), site.rows("select * from child")].concat(),
        ["1|5", "2|7", "2"]
    );
}

fn a_large_table_comes_back_whether_or_not_it_was_edited(site: &Site) {
    site.feed(
        "replace",
        "columns = { id = 'integer', qty = 'integer', at = { meta = 'loaded_at' } }",
    );
    let all = || site.rows("select * from t order by 1");
    let mut states = Vec::new();
    for n in 1..=4 {
        site.deliver(&format!("{n}.csv"), large(50, n));
        site.call(&format!("run --now 2026-03-0{n}"), 0);
        if n == 3 {
            site.execute("update t set qty = 0 where id = 7");
        }
        states.push(all());
    }
    if site.is_postgres() {
        assert_eq!(site.database.kept_tables(), ["_loadgate_undo_4"]);
    }
    for state in states[..3].iter().rev() {
        site.call("rollback t", 0);
        assert_eq!(all(), *state);
    }
}

fn a_replay_applies_the_current_contract_to_the_published_loads(site: &Site) {
    let expected = [
        &["03|9|2026-03-02"][..],
        &["01|5|2026-03-01", "03|7|2026-03-01", "03|9|2026-03-02"],
        &["01|5|2026-03-01", "03|9|2026-03-02"],
    ];
    for (index, (mode, keys)) in MODES.iter().enumerate() {
        let contract = |columns| {
            site.named_feed(
                mode,
                mode,
                &format!("files.pattern = '{mode}.*.csv'\n{keys}\n{columns}"),
            )
        };
        contract("columns = { id = 'integer' }");
        for (n, rows) in [(1, "01,5\n03,7"), (2, "03,9"), (3, "04,1")] {
            site.deliver(&format!("{mode}.{n}.csv"), format!("id,qty\n{rows}\n"));
            site.call(&format!("run --now 2026-03-0{n}"), 0);
        }
        site.call(&format!("rollback {mode}"), 0);
        contract(
            "columns = { id = 'text', qty = 'integer', on = { type = 'date', \
             meta = 'loaded_at' } }\nchecks = [{ kind = 'rows', min = 9 }]",
        );
        site.call(&format!("replay {mode}"), 0);
        let all = || {
            site.rows(&format!(
                "select id, qty, \"on\" from \"{mode}\" order by 1, 2"
            ))
        };
        assert_eq!(all(), expected[index.min(2)], "{mode}");
        if site.is_trino() && index >= 2 {
            mentions(
                site.call(&format!("rollback {mode}"), 3).stderr,
                &["a replay"],
            );
            continue;
        }
        site.call(&format!("rollback {mode}"), 0);
        assert_eq!(
            all(),
            if index == 0 {
                ["1||", "3||"]
            } else {
                ["01|5|2026-03-01", "03|7|2026-03-01"]
            },
            "{mode}"
        );
    }
}

fn a_replay_that_stops_changes_nothing(site: &Site) {
    site.feed("append", "");
    site.call("replay t", 2);
    site.send("a.csv", A, "published");
    let sha256 = text(&site.send("b.csv", "id,qty\n3,\n", "published")["sha256"]);
    site.feed(
        "append",
        "columns = { id = 'text', qty = { type = 'integer', not_null = true } }",
    );
    mentions(
        site.call("replay t", 3).stderr,
        &["changed nothing", "b.csv", "line 2, column qty"],
    );
    site.feed("append", "");
    fs_err::remove_file(site.path(&format!(".loadgate/archive/{}/{sha256}.zst", &sha256[..2])))
        .unwrap();
    mentions(
        site.call("replay t", 1).stderr,
        &["b.csv", "not in the archive"],
    );
    assert_eq!(site.rows("select sum(id), count(*) from t"), ["6|3"]);
    assert!(site.database.working_tables().is_empty());
}

fn a_replay_to_another_destination_leaves_the_configured_one_alone(site: &Site) {
    let trial = if site.is_postgres() {
        Site::new()
    } else {
        Site::postgres()
    };
    let there = format!("--destination {}", trial.database.url());
    site.feed("append", "columns = { id = 'integer' }");
    site.send("0.csv", "id,qty\nx,1\n", "held");
    site.send("a.csv", A, "published");
    site.send("b.csv", B, "published");
    site.feed("append", "");
    for _ in 0..2 {
        assert_eq!(
            site.statuses(&format!("replay t {there}"), 0),
            ["published"; 2]
        );
        assert_eq!(trial.table(), ["1|5", "2|7", "2|8", "3|9"]);
    }
    assert_eq!(
        site.rows("select * from t order by 1, 2"),
        ["1|2", "2|2", "2|3", "3|3"]
    );
    assert_eq!(
        site.statuses(&format!("run {there}"), 3),
        ["held", "skipped", "skipped"]
    );
    site.call("rollback t", 0);
    site.call(&format!("replay t {there}"), 0);
    assert_eq!(trial.table(), ["1|5", "2|7"]);
    site.call(
        &format!("replay t --destination {}", site.database.url()),
        0,
    );
    assert_eq!(
        site.statuses("history", 0),
        ["held", "published", "rolled_back"]
    );
}

fn a_replay_keeps_rows_that_the_feed_did_not_load(site: &Site) {
    for name in ["a", "b"] {
        site.named_feed(
            name,
            "append",
            &format!("files.pattern = '{name}.csv'\ntable.name = 't'"),
        );
    }
    site.send("a.csv", A, "published");
    site.send("b.csv", B, "published");
    site.execute("update t set qty = 0");
    site.call("replay a", 0);
    assert_eq!(site.table(), ["1|5", "2|0", "2|7", "3|0"]);

    site.execute("create table mine (id integer, qty integer); insert into mine values (9, 9)");
    site.named_feed(
        "mine",
        "upsert",
        "files.pattern = 'a.csv'\ntable.key = 'id'",
    );
    site.call("run", 0);
    site.execute("update mine set qty = 0");
    site.call("replay mine", 0);
    assert_eq!(
        site.rows("select * from mine order by 1"),
        ["1|5", "2|7", "9|0"]
    );
}

fn a_rollback_after_a_replay_harms_nothing(site: &Site) {
    site.feed("replace", "");
    site.send("a.csv", A, "published");
    site.send("b.csv", B, "published");
    site.feed("replace", "table.name = 'renamed'");
    site.call("replay t", 0);
    site.call("rollback t", 3);
    assert_eq!(site.table(), ["2|8", "3|9"]);

    site.execute("create table u (id bigint not null, qty bigint, _load_id bigint)");
    let contract = "files.pattern = '*.txt'\ntable.key = 'id'\nrejects.max = 1";
    site.named_feed("u", "upsert", contract);
    site.send("a.txt", "id,qty\n9,100\n", "published");
    site.send("b.txt", "id,qty\n1,1\n9,inf\n", "published");
    site.named_feed(
        "u",
        "upsert",
        &format!("{contract}\nrules = [{{ when = 'infinite', set = 0 }}]"),
    );
    site.call("replay u", 0);
    mentions(site.call("rollback u", 3).stderr, &["replay"]);
    assert_eq!(
        site.rows("select id, qty from u order by 1"),
        ["1|1", "9|0"]
    );
}

fn an_upsert_is_undone_in_place(site: &Site) {
    site.feed("upsert", "table.key = 'id'");
    site.send("a.csv", A, "published");
    site.send("b.csv", B, "published");
    site.execute("alter table t add column note text; update t set note = 'mine'");
    site.call("rollback t", 0);
    assert_eq!(
        site.rows("select id, qty, note from t order by 1"),
        ["1|5|mine", "2|7|mine"]
    );
}

fn a_widening_to_text_is_rolled_back(site: &Site) {
    site.load("a.csv", "kg\n5.5\n20.25\n", "--table t", "published");
    site.load("b.csv", "kg\nn/a\n", "--table t", "published");
    site.call("rollback t", 0);
    assert_eq!(site.rows("select max(kg) from t"), ["20.25"]);
}

#[test]
fn two_rollbacks_that_start_together_undo_one_load() {
    let site = Site::new();
    site.feed("append", "");
    site.send("a.csv", A, "published");
    site.send("b.csv", B, "published");
    let mut second = site.start("rollback t", "rollback.started=return(wait)");
    wait_for_failpoint(&mut second);
    site.call("rollback t", 0);
    mentions(
        Ran::wait(second).exits(3).stderr,
        &["nothing was rolled back", "--load 1"],
    );
    assert_eq!(site.table(), ["1|5", "2|7"]);
}
