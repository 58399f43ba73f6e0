//! Processes, and the trace.

use std::io::{BufRead, BufReader};

use crate::support::*;

on_every_destination!(
    a_process_waits_for_its_inputs_as_configured,
    a_join_sees_the_last_file_of_each_feed,
    a_backlog_is_consumed_load_by_load,
    a_process_run_records_the_loads_that_arrived_while_it_waited,
    the_trace_records_each_step_and_can_be_filtered;
    with_transactions:
    a_failure_changes_nothing_and_blocks_what_follows,
    sql_takes_effect_once_whatever_happens,
);

impl Site {
    fn process_state(&self, name: &str) -> String {
        let all = self.json("status", 0)["processes"]
            .as_array()
            .unwrap()
            .clone();
        all.iter()
            .find(|process| process["name"] == name)
            .map(|process| format!("{} {}", text(&process["state"]), process["waiting_for"]))
            .unwrap()
    }
}

fn a_process_waits_for_its_inputs_as_configured(site: &Site) {
    for feed in ["a", "b"] {
        site.named_feed(feed, "replace", &format!("files.pattern = '{feed}*'"));
    }
    for wait in ["all", "any", "settled"] {
        site.process(
            wait,
            &format!("after = ['a', 'b']\nwait = '{wait}'\nsql = 'select 1'"),
        );
    }
    site.process(
        "after_all",
        "after = 'all'\ncommand = ['sh', '-c', 'echo $LOADGATE_LOAD_IDS > ids']",
    );
    site.deliver("a1", A);
    assert_eq!(
        (site.ran("run", 0), site.process_state("all")),
        ("any".into(), "waiting [\"b\"]".into())
    );
    site.deliver("b1", "bad");
    assert_eq!(site.ran("run", 3), "settled");
    site.deliver("b2", B);
    assert_eq!(
        (
            site.ran("run --dry-run", 0),
            site.ran("run", 0),
            site.ran("run", 0)
        ),
        ("".into(), "any all after_all".into(), "".into())
    );
    assert_eq!(fs_err::read_to_string(site.path("ids")).unwrap(), "1,3\n");
    assert_eq!(
        (site.ran("replay a", 0), site.ran("run", 0)),
        ("".into(), "".into())
    );
    assert_eq!(
        site.ran("rollback a --processes", 0),
        "all any settled after_all"
    );
    assert_eq!(
        site.ran("run --destination sqlite:trial.db", 3),
        "any any all settled"
    );
}

fn a_join_sees_the_last_file_of_each_feed(site: &Site) {
    site.execute("create table pairs (a bigint, b bigint)");
    site.process(
        "join",
        "after = ['a', 'b']\nsql = 'insert into pairs select a.id, b.id from a, b'",
    );
    for days in [&[1, 2][..], &[3]] {
        for feed in ["a", "b"] {
            site.named_feed(feed, "replace", &format!("files.pattern = '{feed}*'"));
            for day in days {
                site.deliver(&format!("{feed}{day}"), format!("id,qty\n{day},1\n"));
            }
        }
        assert_eq!(site.ran("run", 0), "join");
    }
    assert_eq!(site.rows("select * from pairs order by 1"), ["2|2", "3|3"]);
}

fn set_up_merge(site: &Site) {
    site.feed("replace", &format!("{DATED}\ntable.consumed_by = 'merge'"));
    site.process("merge", "after = 't'\nsql_file = 'merge.sql'");
    let sql = if site.is_trino() {
        "insert into total select id from t; -- and then;\ndelete from t;"
    } else {
        "BEGIN; create temporary table x (id bigint primary key); insert into x select id from t; \
         insert into total select id from x; delete from t; COMMIT;"
    };
    site.write("processes/merge.sql", sql);
    site.deliver("t_20260301.csv", A);
    site.deliver("t_20260302.csv", B);
}

fn a_backlog_is_consumed_load_by_load(site: &Site) {
    set_up_merge(site);
    assert_eq!(site.statuses("run", 1), ["published", "pending"]);
    mentions(&site.loads("show 2", 0)[0]["reason"], &["merge", "load 1"]);
    site.execute("create table total (id bigint)");
    assert_eq!(
        (
            site.ran("run", 0),
            site.ran("process run merge", 0),
            site.ran("run", 0)
        ),
        ("".into(), "merge".into(), "merge".into())
    );
    assert_eq!(
        site.rows("select id from total order by 1"),
        ["1", "2", "2", "3"]
    );

    // Now the feed is consumed through another process, which waits for a later feed.
    site.named_feed("u", "replace", "files.pattern = 'u*'");
    site.process("join", "after = ['t', 'u']\nsql = 'select 1'");
    site.process("merge", "after = 'join'\nsql_file = 'merge.sql'");
    site.deliver("t_20260303.csv", A);
    site.deliver("t_20260304.csv", B);
    site.deliver("u1", A);
    assert_eq!(site.statuses("run", 0), ["published"; 3]);
    assert_eq!(site.rows("select count(*) from total"), ["6"]);
}

fn a_failure_changes_nothing_and_blocks_what_follows(site: &Site) {
    site.feed("replace", "");
    let endless = "delete from t; with recursive n(x) as (select 1 union all select x + 1 from n) \
        select count(*) from n";
    site.process(
        "first",
        &format!("after = 't'\ntimeout = 0.2\nsql = '{endless}'"),
    );
    site.process(
        "second",
        "after = ['t', 'first']\nwait = 'any'\nsql = 'select 1'",
    );
    site.deliver("a.csv", A);
    mentions(
        site.call("run", 1).stderr,
        &["first", "timeout", "process run first"],
    );
    assert_eq!(
        (site.table().len(), site.process_state("second")),
        (2, "blocked [\"first\"]".into())
    );
    site.call("status --check", 3);
    site.process("first", "after = 't'\nsql = 'select 1'");
    assert_eq!(
        (site.ran("run", 0), site.loads("history", 0).len()),
        ("first second".into(), 1)
    );
}

fn sql_takes_effect_once_whatever_happens(site: &Site) {
    site.execute("create table total (id bigint)");
    set_up_merge(site);
    let points = [
        "publish.committed",
        "process.started",
        "process.receipted",
        "process.committed",
    ];
    let apart = ["order.recorded", "order.started"];
    let points = [&points[..], if site.holds_ledger() { &[] } else { &apart }].concat();
    let faults = points
        .iter()
        .flat_map(|point| ["kill", "fail"].map(|how| format!("{point}=1*return({how})")));
    for (day, fault) in (3..).zip(faults) {
        site.deliver(
            &format!("t_202603{day:02}.csv"),
            format!("id,qty\n{day},1\n"),
        );
        Ran::wait(site.start("run", &fault));
        if site.process_state("merge").starts_with("failed") {
            site.call("process run merge", 0);
        }
        for run in [site.start("run", ""), site.start("run", "")] {
            Ran::wait(run).exits(0);
        }
        assert_eq!(
            site.rows("select count(*) from total"),
            [(day + 2).to_string()],
            "{fault}"
        );
    }
}

fn a_process_run_records_the_loads_that_arrived_while_it_waited(site: &Site) {
    site.feed("append", "");
    site.process("p", "after = 't'\nsql = 'select 1'");
    site.deliver("a.csv", A);
    Ran::wait(site.start("run", "process.started=return(kill)"));
    site.write("b.csv", B);
    site.call("load b.csv --feed t", 0);
    let runs = site.json("run", 0)["processes"].as_array().unwrap().clone();
    assert_eq!(
        runs.iter()
            .map(|run| run["load_ids"].to_string())
            .collect::<Vec<_>>(),
        ["[1,2]"]
    );
}

#[test]
#[ignore = "needs flock; scripts/test runs it"]
fn a_killed_loadgate_ends_its_command_and_the_commands_children() {
    let site = Site::new();
    let script = "exec 9> lock; flock 9; sleep 120 & sleep 0.2; touch started; wait";
    site.process("p", &format!("command = ['sh', '-c', '{script}']"));
    let mut run = site.start("process run p", "");
    eventually(|| site.path("started").exists());
    let lock = fs_err::File::open(site.path("lock")).unwrap();
    assert!(lock.try_lock().is_err());
    run.kill().and_then(|()| run.wait()).unwrap();
    eventually(|| lock.try_lock().is_ok());
}

#[test]
fn what_a_finished_command_left_running_is_not_killed() {
    let site = Site::new();
    let script = "(for n in $(seq 900); do test -e go && break; sleep 0.1; done; touch done) &";
    site.process("p", &format!("command = ['sh', '-c', '{script}']"));
    site.call("process run p", 0);
    site.write("go", "");
    eventually(|| site.path("done").exists());
}

#[test]
#[ignore = "needs setsid; scripts/test runs it"]
fn a_program_that_outlives_loadgate_is_waited_for() {
    let site = Site::new();
    site.write(
        "work.sh",
        "echo start >> log; test -e killed || { touch killed; kill -9 $1; sleep 1; }
        echo end >> log",
    );
    site.process(
        "p",
        "command = ['sh', '-c', 'setsid sh work.sh $PPID; true']",
    );
    Ran::wait(site.start("process run p", ""));
    assert_eq!(site.ran("run", 0), "p");
    assert_eq!(
        fs_err::read_to_string(site.path("log")).unwrap(),
        "start\nend\nstart\nend\n"
    );
}

fn the_trace_records_each_step_and_can_be_filtered(site: &Site) {
    site.feed("replace", "");
    let script = format!(
        "echo 100%; {} trace add halfway",
        env!("CARGO_BIN_EXE_loadgate")
    );
    site.process(
        "p",
        &format!("after = 't'\ncommand = ['sh', '-c', '{script}']"),
    );
    site.deliver("a.csv", A);
    site.deliver("b.csv", "bad");
    let logged = site.call("run --log json", 3).stderr;
    let logged: Vec<serde_json::Value> = logged
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    mentions(&logged[2]["message"], &["a.csv is published", "2 loaded"]);
    assert_eq!(
        site.rows("select step from loadgate_trace order by id"),
        [
            "arrival", "arrival", "load", "process", "note", "output", "process", "load"
        ]
    );
    let count_lines = |flags: &str| {
        site.call(&format!("trace {flags}"), 0)
            .stdout
            .lines()
            .count()
    };
    assert_eq!(
        [
            "--run 1",
            "--feed t --trouble",
            "--grep %",
            "--grep HALF",
            "--load 1",
            "--since 2999-01-01"
        ]
        .map(count_lines),
        [4, 1, 1, 1, 6, 0]
    );

    mentions(site.call("trace --feed tt", 2).stderr, &["tt"]);

    let mut following = site.start("trace --follow --last 1", "");
    let mut lines = BufReader::new(following.stdout.take().unwrap()).lines();
    mentions(lines.next().unwrap().unwrap(), &["b.csv is refused"]);
    site.call("trace add later", 0);
    mentions(lines.next().unwrap().unwrap(), &["later"]);
    following.kill().and_then(|()| following.wait()).unwrap();
    site.execute("update _loadgate_trace set written = 0 where step <> 'note'");
    site.call("run", 0);
    assert_eq!(count_lines(""), 2);
}

#[test]
#[ignore = "needs flock; scripts/test runs it"]
fn a_command_is_retried_and_a_timeout_kills_its_children_too() {
    let site = Site::new();
    site.process(
        "flaky",
        "retries = 2\ncommand = ['sh', '-c', 'echo $LOADGATE_RUN_ID >> tries; \
         test $(wc -l < tries) = 4']",
    );
    Ran::wait(site.start("process run flaky", "process.ran=return(kill)"));
    assert_eq!(site.ran("run", 0), "flaky");
    assert_eq!(
        fs_err::read_to_string(site.path("tries")).unwrap(),
        "1\n1\n1\n1\n"
    );

    site.process(
        "slow",
        "timeout = '2s'\ncommand = ['sh', '-c', 'flock lock sleep 600 & echo going; wait']",
    );
    mentions(
        site.call("process run slow", 1).stderr,
        &["timeout of 2s", "going"],
    );
    eventually(|| {
        fs_err::File::open(site.path("lock"))
            .unwrap()
            .try_lock()
            .is_ok()
    });
}

#[test]
fn a_wrong_process_is_a_configuration_error_that_stops_no_feed() {
    let site = Site::new();
    site.feed("replace", "");
    site.process("egg", "after = 'hen'\nsql = ''");
    let cases = [
        ("after = 'egg'\nsql = ''", "egg, hen"),
        ("after = 'tt'\nsql = ''", "did you mean `t`"),
        ("after = 't'", "one of"),
        ("sql_file = 'none.sql'", "none.sql"),
        ("sql = 'delete from t; commit; select 1'", "commit"),
    ];
    for (toml, word) in cases {
        site.process("hen", toml);
        mentions(
            site.call("validate", 2).stderr,
            &["processes/hen.toml", word],
        );
    }
    site.deliver("a.csv", A);
    assert_eq!(site.statuses("run", 2), ["published"]);
    site.feed("replace", "table.consumed_by = 'egg'");
    mentions(
        site.call("validate", 2).stderr,
        &["feeds/t.toml", "never consume"],
    );
}

#[test]
fn a_process_with_a_schedule_runs_once_after_each_time_has_passed() {
    let site = Site::new();
    site.feed("append", "");
    site.process(
        "nightly",
        "schedule = '0 2 * * *'\ncommand = ['sh', '-c', 'test ! -e broken']",
    );
    site.process("then", "after = 'nightly'\nsql = 'select 1'");
    let run = |now: &str, exit| site.ran(&format!("run --now 2026-03-{now}"), exit);
    let ran = ["01T12:00", "02T01:59", "02T02:00", "02T09:00", "05T09:00"].map(|now| run(now, 0));
    assert_eq!(ran, ["", "", "nightly then", "", "nightly then"]);
    site.write("broken", "");
    assert_eq!([run("06T03:00", 1), run("06T04:00", 0)], ["nightly!", ""]);
    fs_err::remove_file(site.path("broken")).unwrap();
    assert_eq!(run("07T03:00", 0), "nightly then");
}
