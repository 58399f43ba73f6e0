//! Processes see every file of a backlog in order, whether `run` or `serve` starts them.

use fastrand::Rng;

use crate::support::*;

on_every_destination!(
    a_held_file_is_not_overtaken_and_a_late_one_is_not_lost,
    a_replay_runs_the_consumers_after_each_file;
    with_transactions:
    a_run_by_hand_leaves_the_process_waiting_for_its_late_input,
    a_replay_that_stops_half_way_leaves_the_feed_inconsistent,
);

/// Writes the feed `t`, and a process `merge` that adds each of its files to the table `merged`.
fn set_up_merge(site: &Site) {
    site.feed("replace", &format!("{DATED}\ntable.consumed_by = 'merge'"));
    site.execute("create table merged (id integer, qty integer)");
    site.process(
        "merge",
        "after = 't'\nsql = 'insert into merged select id, qty from t'",
    );
}

fn deliver_day(site: &Site, day: usize, qty: &str) {
    site.deliver(
        &format!("t_202603{day:02}.csv"),
        format!("id,qty\n{day},{qty}\n"),
    );
}

fn merged_ids(site: &Site) -> String {
    site.rows("select id from merged order by id").join(" ")
}

fn a_held_file_is_not_overtaken_and_a_late_one_is_not_lost(site: &Site) {
    set_up_merge(site);
    for (day, qty) in [(1, "1"), (2, "x"), (4, "1")] {
        deliver_day(site, day, qty);
    }
    site.call("run", 3);
    assert_eq!(
        site.statuses("history", 0),
        ["published", "held", "pending"]
    );
    deliver_day(site, 2, "1");
    site.call("run", 0);
    assert_eq!(merged_ids(site), "1 2 4");

    let late = site.send("t_20260303.csv", "id,qty\n3,1\n", "held");
    assert_eq!(late["reason_code"], "out_of_order");
    site.call(&format!("approve {} --reason late", late["id"]), 0);
    site.call("run", 0);
    assert_eq!(merged_ids(site), "1 2 3 4");
    mentions(
        &site.loads("rollback t", 0)[0]["warnings"],
        &["not undone: merge"],
    );
}

fn a_replay_runs_the_consumers_after_each_file(site: &Site) {
    set_up_merge(site);
    for day in 1..=3 {
        deliver_day(site, day, "1");
    }
    site.call("run", 0);
    site.execute("delete from merged");
    assert_eq!(site.ran("replay t --processes", 0), "merge merge merge");
    assert_eq!(
        (merged_ids(site), site.ran("run", 0)),
        ("1 2 3".into(), String::new())
    );
}

fn a_replay_that_stops_half_way_leaves_the_feed_inconsistent(site: &Site) {
    set_up_merge(site);
    for day in 1..=3 {
        deliver_day(site, day, "1");
    }
    site.call("run", 0);
    site.execute("delete from merged where id <> 2; create unique index once on merged (id)");
    assert_eq!(site.ran("replay t --processes", 1), "merge merge!");
    assert_eq!(site.state(), "inconsistent");
    site.execute("delete from merged");
    site.call("replay t --processes", 0);
    assert_eq!(
        (merged_ids(site), site.state()),
        ("1 2 3".into(), "ok".into())
    );
}

fn a_run_by_hand_leaves_the_process_waiting_for_its_late_input(site: &Site) {
    for feed in ["a", "b"] {
        site.named_feed(feed, "replace", &format!("files.pattern = '{feed}*'"));
    }
    site.process("join", "after = ['a', 'b']\nsql = 'select 1'");
    site.send("a1", A, "published");
    assert_eq!(
        [site.ran("process run join", 0), site.ran("run", 0)],
        ["join", ""]
    );
    site.deliver("b1", B);
    assert_eq!([site.ran("run", 0), site.ran("run", 0)], ["join", ""]);
}

#[derive(Clone, Copy, Debug)]
enum Driver {
    Run,
    Serve,
    /// The first merge fails, and is retried from the page.
    Retry,
}

/// Loads a random backlog. Returns the merged ids in order, and the rows of the report.
fn results_of_backlog(seed: u64, driver: Driver) -> [Vec<String>; 2] {
    let site = Site::new();
    let mut rng = Rng::with_seed(seed);
    set_up_merge(&site);
    site.named_feed("c", "append", "files.pattern = 'c_*'");
    site.execute("create table report (merged integer, customers integer)");
    let sql = "insert into report select (select count(*) from merged), (select count(*) from c)";
    site.process("report", &format!("after = ['merge', 'c']\nsql = '{sql}'"));
    let days = rng.usize(2..8);
    let customers = rng.usize(1..5);
    let bad_day = rng.usize(2..=days * 2);
    for day in 1..=days {
        deliver_day(&site, day, if day == bad_day { "x" } else { "1" });
    }
    for n in 0..customers {
        site.deliver(&format!("c_{n}"), format!("id,qty\n{n},1\n"));
    }

    let states = || site.json("status", 0)["processes"].to_string();
    let wait_for_report = || {
        eventually(|| site.rows("select count(*) from report") != ["0"]);
        eventually(|| !states().contains("ready") && !states().contains("running"));
    };
    match driver {
        Driver::Run => drop(Ran::of(&mut site.command("run"))),
        Driver::Serve => {
            let _served = site.serve("");
            wait_for_report();
        }
        Driver::Retry => {
            site.execute("alter table merged rename to away");
            let token = site.token("ops --admin");
            let served = site.serve("");
            eventually(|| states().contains("failed"));
            site.execute("alter table away rename to merged");
            assert_eq!(
                answer(
                    served
                        .request("POST /processes/merge/run")
                        .bearer_auth(token)
                )
                .0,
                303
            );
            wait_for_report();
        }
    }
    let results = [
        site.rows("select id from merged order by rowid"),
        site.rows("select * from report"),
    ];
    assert_eq!(
        results[1],
        [format!("{}|{customers}", days.min(bad_day - 1))],
        "{driver:?}, seed {seed}"
    );
    results
}

#[test]
fn run_serve_and_retry_give_the_same_results_for_random_backlogs() {
    for seed in 0..6 {
        let [run, serve, retry] = [Driver::Run, Driver::Serve, Driver::Retry]
            .map(|driver| results_of_backlog(seed, driver));
        assert_eq!([&serve, &retry], [&run; 2], "seed {seed}");
    }
}

#[test]
fn a_file_with_a_fixed_name_waits_behind_a_held_one_of_a_consumed_feed() {
    let site = Site::new();
    set_up_merge(&site);
    site.feed("replace", "table.consumed_by = 'merge'");
    site.send("a.csv", "id,qty\n1,x\n", "held");
    site.deliver("b.csv", "id,qty\n2,1\n");
    site.command("run").output().unwrap();
    assert_eq!(site.statuses("history", 0), ["held", "pending"]);
    assert_eq!(merged_ids(&site), "");
}

#[test]
fn a_file_that_waits_for_a_failed_consumer_says_so() {
    let site = Site::new();
    set_up_merge(&site);
    site.execute("drop table merged");
    deliver_day(&site, 1, "1");
    site.call("run", 1);
    deliver_day(&site, 2, "1");
    for command in ["run --dry-run", "run"] {
        let ran = Ran::of(&mut site.command(command));
        mentions(ran.stdout + &ran.stderr, &["merge", "failed"]);
    }
    assert_eq!(site.statuses("history", 0), ["published", "pending"]);
}
