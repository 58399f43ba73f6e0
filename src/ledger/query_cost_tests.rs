//! Tests that no statement of the everyday commands reads a long history, or a large table, whole.
//!
//! A query plan would not show it, since one that reads all of a feed's loads still uses an index.
//! So this counts the steps that each statement takes.

use std::fmt::Write;
use std::path::Path;

use crate::sql::sqlite::Sqlite;
use crate::sql::{Sql, steps};
use crate::{OperatorDecision, Project, RollbackOptions, Status};

/// Each feed has this many loads, and each table this many rows. Reading one takes several steps.
const HISTORY: i32 = 5_000;

const FEEDS: [(&str, &str); 3] = [
    (
        "append",
        "files.on_resend = 'replace'\ntable.mode = 'append'",
    ),
    ("replace", "table.mode = 'replace'"),
    ("upsert", "table = { mode = 'upsert', key = 'id' }"),
];

fn deliver(folder: &Path, name: &str, rows: &str) {
    for (feed, _) in FEEDS {
        let path = folder.join(format!("inbox/{feed}_{name}.csv"));
        fs_err::write(path, format!("id,qty\n{rows}")).unwrap();
    }
}

/// Puts copies of each feed's first load before it in the ledger.
fn lengthen_history(database: &Sqlite) {
    let script = format!(
        "CREATE TEMP TABLE copies AS
        WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers LIMIT {HISTORY})
        SELECT * FROM _loadgate_loads, numbers WHERE id <= 3;
        UPDATE copies SET id = -3 * n - id, published_order = -3 * n - id, verdict_order = -n,
            sha256 = hex(randomblob(32)), content_sha256 = hex(randomblob(32)), undo = NULL,
            record_key = n || record_key, delivery = n || delivery, file = n || file,
            name_date = date(name_date, -n || ' days') || substr(name_date, 11),
            file_time = date(file_time, -n || ' days') || substr(file_time, 11),
            file_date = date(file_date, -n || ' days'),
            finished_at = date(finished_at, -n || ' days') || substr(finished_at, 11);
        ALTER TABLE copies DROP n;
        INSERT INTO _loadgate_loads SELECT * FROM copies;"
    );
    database.script(&script).unwrap();
}

#[test]
fn no_statement_of_the_everyday_commands_grows_with_the_history() {
    let folder = tempfile::tempdir().unwrap();
    let folder = &folder.path().canonicalize().unwrap();
    for name in ["feeds", "inbox"] {
        fs_err::create_dir(folder.join(name)).unwrap();
    }
    for (feed, lines) in FEEDS {
        let contract = format!(
            "files.pattern = '{feed}_{{%Y%m%d}}*.csv'\nfiles.quiet_seconds = 0\n{lines}
            columns = {{ id = 'integer', qty = 'integer' }}
            checks = [{{ kind = 'sum', column = 'qty', max_change = '50%' }}]"
        );
        fs_err::write(folder.join(format!("feeds/{feed}.toml")), contract).unwrap();
    }
    let project = Project::open(folder).unwrap();
    let run = |status| {
        let report = project.run(&Default::default()).unwrap();
        assert!(
            report.loads.iter().all(|load| load.status == status),
            "{report:?}"
        );
        Vec::from_iter(report.loads.iter().filter_map(|load| load.id))
    };
    let mut large = "0,100\n".to_owned();
    (1..HISTORY).for_each(|id| writeln!(large, "{id},0").unwrap());
    deliver(folder, "20260301", &large);
    run(Status::Published);
    for day in 2..6 {
        deliver(folder, &format!("2026030{day}"), &format!("{day},100\n"));
        run(Status::Published);
    }
    let path = folder.join("warehouse.db");
    lengthen_history(&Sqlite::open(&path).unwrap());

    let decision = OperatorDecision::by("test");
    let steps = steps::during(&path, || {
        deliver(folder, "20260310", "1,101\n");
        deliver(folder, "20260311", "1,102\n");
        assert_eq!(run(Status::Published).len(), 6);
        deliver(folder, "20260311_corrected", "1,103\n");
        run(Status::Published);
        deliver(folder, "20260311_again", "1,103\n");
        run(Status::Skipped);
        deliver(folder, "20260312", "1,900\n");
        let held = run(Status::Held);
        project.status().unwrap();
        project.approve(held[0], &decision).unwrap();
        project.retry(held[1], &decision).unwrap();
        project.discard_all("replace", &decision).unwrap();
        project.discard(held[2], &decision).unwrap();
        project.show(held[0]).unwrap();
        for (feed, _) in FEEDS {
            project.history(Some(feed), Some(20)).unwrap();
            project
                .rollback(feed, &RollbackOptions::default(), &decision)
                .unwrap();
        }
        assert_eq!(run(Status::Published), [0; 0]);
    });
    assert!(steps.len() > 100, "{steps:?}");
    let costly = Vec::from_iter(steps.iter().filter(|(_, steps)| **steps > HISTORY));
    assert!(costly.is_empty(), "{costly:#?}");
}
