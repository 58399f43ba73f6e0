//! Whatever happens to a run, the next one finishes the job, and no row is lost or doubled.

/// Runs each test on SQLite and on PostgreSQL. It differs from `on_ledger_databases!` in that a
/// test gets a [`Destination`], and so can make as many projects as it needs.
macro_rules! on_sqlite_and_postgres {
    ($($(#[$on_sqlite:meta])* $name:ident),* $(,)?) => {
        mod on_sqlite {
            $(
                #[test]
                $(#[$on_sqlite])*
                fn $name() { super::$name($crate::crash::Destination::Sqlite) }
            )*
        }
        tests_on!(on_postgres, "needs PostgreSQL; scripts/test runs it",
            $crate::crash::Destination::Postgres; $($name),*);
    };
}

/// Likewise on the databases that have transactions, but not the ledger.
macro_rules! apart_from_the_ledger {
    ($($name:ident),* $(,)?) => {
        tests_on!(on_mysql, "needs MySQL; scripts/test runs it", $crate::crash::Destination::Mysql; $($name),*);
        tests_on!(on_mariadb, "needs MariaDB; scripts/test runs it",
            $crate::crash::Destination::Mariadb; $($name),*);
        tests_on!(on_duckdb, "needs DuckDB; scripts/test runs it",
            $crate::crash::Destination::Duckdb; $($name),*);
    };
}

/// Likewise on every database that has transactions.
macro_rules! with_transactions {
    ($($(#[$on_sqlite:meta])* $name:ident),* $(,)?) => {
        on_sqlite_and_postgres!($($(#[$on_sqlite])* $name),*);
        apart_from_the_ledger!($($name),*);
    };
}

mod faults;
mod history;
mod operators;
mod scenario;
mod separate;
mod trino;
mod versions;
mod writes;

use std::os::unix::process::ExitStatusExt;
use std::time::Instant;

use self::scenario::{MODES, Scenario};
use crate::support::*;

/// The failpoints between the steps of a load, in the order in which a good file reaches them.
const FAILPOINTS: [&str; 14] = [
    "archive.written",
    "archive.synced",
    "arrival.recorded",
    "table.leased",
    "stage.written",
    "stage.finished",
    "publish.written",
    "publish.receipted",
    "publish.committed",
    "records.written",
    "after_load.checked",
    "after_load.set_aside",
    "after_load.marker_removed",
    "after_load.file_removed",
];
/// The failpoints before and during a commit that is apart from the ledger's.
const SEPARATE_FAILPOINTS: [&str; 2] = ["order.recorded", "order.started"];
const BAD_FILES_FAILPOINT: &str = "verdict.written";

with_transactions!(
    a_kill_at_any_failpoint_loses_and_doubles_nothing,
    a_first_load_that_is_killed_makes_its_table_once,
    racing_runs_load_each_file_once,
    random_kills_lose_and_double_nothing,
);

#[derive(Clone, Copy)]
enum Destination {
    Sqlite,
    Postgres,
    Mysql,
    Mariadb,
    Duckdb,
    Trino,
}

impl Destination {
    fn new_site(self) -> Site {
        match self {
            Self::Sqlite => Site::new(),
            Self::Postgres => Site::postgres(),
            Self::Mysql => Site::mysql(),
            Self::Mariadb => Site::mariadb(),
            Self::Duckdb => Site::duckdb(),
            Self::Trino => Site::trino(),
        }
    }

    /// Makes the destinations play different histories from one seed.
    fn seed_offset(self) -> u64 {
        match self {
            Self::Sqlite | Self::Trino => 0,
            Self::Postgres => 4,
            Self::Mysql => 100,
            Self::Mariadb => 200,
            Self::Duckdb => 300,
        }
    }
}

/// Returns these failpoints, and those that a commit apart from the ledger has, if the site's are.
fn with_commit_failpoints<'a>(site: &Site, failpoints: &[&'a str]) -> Vec<&'a str> {
    let separate = if site.holds_ledger() {
        &[][..]
    } else {
        &SEPARATE_FAILPOINTS
    };
    [failpoints, separate].concat()
}

fn kills_and_seed(kills: u64, seed: u64) -> (u64, u64) {
    let kills = setting("CRASH_KILLS", kills);
    let seed = setting("CRASH_SEED", seed);
    println!("seed {seed}");
    (kills, seed)
}

/// Calls `test` with a scenario in each table mode, in parallel.
fn in_every_mode(destination: Destination, seed: u64, test: impl Fn(Scenario) + Sync) {
    std::thread::scope(|scope| {
        for (index, mode) in MODES.into_iter().enumerate() {
            let test = &test;
            let seed = seed * 8 + destination.seed_offset() + index as u64;
            scope.spawn(move || test(Scenario::new(&destination.new_site(), mode, seed)));
        }
    });
}

#[test]
fn the_list_has_every_failpoint() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let source: String = files_below(&root)
        .iter()
        .map(|file| fs_err::read_to_string(root.join(file)).unwrap())
        .collect();
    let named = source
        .split("failpoint(\"")
        .skip(1)
        .filter_map(|rest| rest.split('"').next());
    let decisions = ["discard.written", "rollback.written", "replay.written"];
    // The tests of migrations, processes, alerts, exports and rollbacks stop at these failpoints.
    let tested_elsewhere = [
        "ledger.migrated",
        "process.started",
        "process.ran",
        "process.receipted",
        "process.committed",
        "alert.raised",
        "export.sent",
        "rollback.started",
    ];
    let listed = FAILPOINTS
        .into_iter()
        .chain([BAD_FILES_FAILPOINT])
        .chain(decisions)
        .chain(crate::erasure::FAILPOINTS)
        .chain(tested_elsewhere)
        .chain(trino::FAILPOINTS);
    assert_eq!(
        std::collections::BTreeSet::from_iter(named),
        listed.collect()
    );
}

fn a_kill_at_any_failpoint_loses_and_doubles_nothing(destination: Destination) {
    in_every_mode(destination, 1, |mut scenario| {
        // Apart from the ledger, the steps before and after the load are no different.
        let own = if scenario.site.holds_ledger() {
            &FAILPOINTS[..]
        } else {
            &FAILPOINTS[4..9]
        };
        let points = with_commit_failpoints(scenario.site, own)
            .into_iter()
            .chain([BAD_FILES_FAILPOINT])
            .map(|failpoint| (failpoint, false));
        let with_large_files = FAILPOINTS[4..9].iter().map(|failpoint| (*failpoint, true));
        for (failpoint, large) in points.chain(with_large_files) {
            scenario.large = large;
            scenario.deliver(failpoint != BAD_FILES_FAILPOINT);
            assert!(
                scenario.dies_at("run", failpoint),
                "{failpoint} was not reached"
            );
            scenario.assert_recovers(failpoint);
        }
    });
}

fn a_first_load_that_is_killed_makes_its_table_once(destination: Destination) {
    for failpoint in with_commit_failpoints(&destination.new_site(), &FAILPOINTS[4..9]) {
        let site = destination.new_site();
        let mut scenario = Scenario::new(&site, "upsert", 2);
        scenario.deliver(true);
        assert!(scenario.dies_at("run", failpoint));
        scenario.assert_recovers(failpoint);
    }
}

fn racing_runs_load_each_file_once(destination: Destination) {
    in_every_mode(destination, 3, |mut scenario| {
        for _ in 0..3 {
            scenario.deliver(true);
            for run in [(); 2].map(|()| scenario.site.start("run", "")) {
                Ran::wait(run).exits(0);
            }
            scenario.assert_recovers("a race");
        }
    });
}

/// `scripts/crash-test` runs this with many more kills.
fn random_kills_lose_and_double_nothing(destination: Destination) {
    /// The checks read a feed's whole history, so many short ones are quicker than a long one.
    const KILLS_IN_A_ROUND: u64 = 300;
    let (kills, seed) = kills_and_seed(48, 4);
    let rounds = kills.div_ceil(KILLS_IN_A_ROUND);
    for round in 0..rounds {
        in_every_mode(destination, seed + round, |scenario| {
            let failpoints = with_commit_failpoints(scenario.site, &FAILPOINTS);
            kill_at_random(
                scenario,
                kills.div_ceil(rounds * MODES.len() as u64),
                &failpoints,
            )
        });
    }
}

fn kill_at_random(mut scenario: Scenario, mut kills_left: u64, failpoints: &[&str]) {
    let mut usual_duration = std::time::Duration::ZERO;
    while kills_left > 0 {
        scenario.large = scenario.rng.u8(..8) == 0;
        let good = scenario.rng.u8(..6) > 0;
        scenario.deliver(good);
        // The run that recovers from one kill may be killed too.
        for _ in 0..scenario.rng.u8(1..4) {
            let died = if scenario.rng.bool() {
                let failpoint = failpoints[scenario.rng.usize(..failpoints.len())];
                let began = Instant::now();
                let died = scenario.dies_at("run", failpoint);
                usual_duration = (usual_duration + began.elapsed()) / 2;
                died
            } else {
                let mut run = scenario.site.start("run", "");
                std::thread::sleep(usual_duration.mul_f64(scenario.rng.f64() * 1.5));
                run.kill().unwrap();
                run.wait().unwrap().signal().is_some()
            };
            kills_left = kills_left.saturating_sub(died.into());
            scenario.assert_table_is_old_or_new();
        }
        scenario.assert_recovers("random kills");
    }
}
