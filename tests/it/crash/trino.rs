//! Crash recovery on Trino, where the ledger's record does not commit together with the rows.

use std::io::{BufRead, BufReader};
use std::process::Command;

use super::{Destination, history, in_every_mode, kill_at_random, kills_and_seed};
use crate::support::*;

/// The failpoints before, during and after the statement that publishes a load.
pub const FAILPOINTS: [&str; 5] = [
    "order.recorded",
    "order.started",
    "publish.written",
    "stage.written",
    "publish.committed",
];

#[test]
#[ignore = "needs Trino; scripts/test runs it"]
fn a_kill_at_any_failpoint_loses_and_doubles_nothing() {
    in_every_mode(Destination::Trino, 1, |mut scenario| {
        // The first load creates the table, so each mode starts at a different failpoint.
        let first = super::MODES
            .iter()
            .position(|mode| *mode == scenario.mode)
            .unwrap();
        for failpoint in FAILPOINTS.iter().cycle().skip(first).take(FAILPOINTS.len()) {
            scenario.deliver(true);
            assert!(
                scenario.dies_at("run", failpoint),
                "{failpoint} was not reached"
            );
            scenario.assert_recovers(failpoint);
        }
    });
}

/// `scripts/crash-test` runs this with more kills.
#[test]
#[ignore = "needs Trino; scripts/test runs it"]
fn random_kills_lose_and_double_nothing() {
    let (kills, seed) = kills_and_seed(18, 4);
    in_every_mode(Destination::Trino, seed, |scenario| {
        kill_at_random(scenario, kills.div_ceil(6), &FAILPOINTS)
    });
}

#[test]
#[ignore = "needs Trino; scripts/test runs it"]
fn random_histories_match_the_model() {
    let (kills, seed) = kills_and_seed(100, 8);
    for round in 0..kills.div_ceil(250) {
        in_every_mode(Destination::Trino, seed + round, |scenario| {
            history::play_history(scenario, 10)
        });
    }
}

fn assert_dies_at(site: &Site, args: &str, failpoint: &str) {
    assert_eq!(
        Ran::wait(site.start(args, &format!("{failpoint}=return(kill)"))).code,
        None
    );
}

#[test]
#[ignore = "needs Trino; scripts/test runs it"]
fn a_command_that_had_taken_effect_is_finished_and_not_done_again() {
    let site = Site::trino();
    site.feed("append", "checks = [{ kind = 'rows', min = 2 }]");
    site.send("a.csv", A, "published");
    site.send("b.csv", "id,qty\n9,9\n", "held");
    assert_dies_at(&site, "approve 2 --reason fine --by ops", "publish.written");
    mentions(
        site.call("discard 2", 2).stderr,
        &["published", "approved by ops"],
    );
    assert_eq!(
        site.rows("select passed from loadgate_checks where load_id = 2"),
        ["0"]
    );

    assert_dies_at(&site, "rollback t", "rollback.written");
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

#[test]
#[ignore = "needs Trino; scripts/test runs it"]
fn an_unresolved_commit_blocks_its_feed_and_is_found_even_after_its_snapshot_expires() {
    let site = Site::trino();
    site.feed("append", "");
    site.send("a.csv", A, "published");
    site.deliver("b.csv", B);
    site.deliver("c.csv", B);
    Ran::wait(site.start("run", "publish.written=return")).exits(1);
    assert_eq!(
        site.statuses("history", 0),
        ["published", "failed", "pending"]
    );
    site.execute(
        "insert into t (id, qty) values (7, 7); \
         alter table t execute expire_snapshots(retention_threshold => '0s')",
    );
    assert_eq!(site.statuses("run", 0), ["published", "skipped"]);
    assert_eq!(site.table(), ["1|5", "2|7", "2|8", "3|9", "7|7"]);
}

#[test]
#[ignore = "needs Trino; scripts/test runs it"]
fn a_worker_that_wakes_after_its_load_was_taken_over_cannot_start_its_statement() {
    let site = Site::new().in_lake(Some(Site::postgres().database.url()));
    site.feed("append", "");
    site.send("a.csv", A, "published");
    site.deliver("b.csv", B);
    let mut worker = site.start("run", "order.recorded=return(wait)");
    BufReader::new(worker.stderr.as_mut().unwrap())
        .read_line(&mut String::new())
        .unwrap();
    let signal = |name: &str| {
        Ran::of(Command::new("sh").args(["-c", &format!("kill -{name} {}", worker.id())])).exits(0)
    };
    signal("STOP");
    site.one("run", "b.csv", "published");
    signal("CONT");
    Ran::wait(worker).exits(1);
    assert_eq!(site.statuses("history", 0), ["published"; 2]);
    assert_eq!(site.table(), ["1|5", "2|7", "2|8", "3|9"]);
}

#[test]
#[ignore = "needs Trino; scripts/test runs it"]
fn a_dead_process_has_its_statement_ended_before_it_runs_again() {
    let site = Site::trino();
    site.feed("replace", "");
    site.send("a.csv", A, "published");
    let endless = "select count(*) from table(sequence(start => 0, \
        stop => 900000000000)) where sequential_number % 7 = 9";
    site.process(
        "p",
        &format!("after = 't'\ntimeout = '2m'\nsql = '{endless}'"),
    );
    assert_dies_at(&site, "run", "order.started");
    let query = &site.rows("select query from _loadgate_intents")[0];
    let state = || {
        site.rows(&format!(
            "select state from system.runtime.queries where query_id = '{query}'"
        ))
    };
    assert_ne!(state(), ["FAILED"]);
    site.process("p", "after = 't'\nsql = 'select 1'");
    site.call("run", 0);
    assert_eq!(state(), ["FAILED"]);
}
