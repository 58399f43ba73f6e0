//! The jobs of an ordinary day: backlogs of small files, upserts, rollbacks, workbooks and idle runs.

use std::fmt::Write;
use std::path::Path;
use std::process::Command;

use crate::harness::Database::{self, Postgres, Sqlite, Trino};
use crate::harness::{Harness, Measurement, measure, table_definition};
use crate::sales::COLUMNS;

pub const UPSERT: &str = "mode = 'upsert'\nkey = 'order_id'";
const APPEND: &str = "mode = 'append'";
const SMALL_FILES: usize = 4_000;

/// Runs a script in one session of the database's own client.
fn by_hand(harness: &Harness, database: Database, script: &str) -> Measurement {
    let path = harness.project().join("peer.sql");
    fs_err::write(&path, script).unwrap();
    if database == Postgres {
        return harness.psql(&[&format!("\\i {}", path.display())]);
    }
    let mut sqlite = Command::new("sqlite3");
    sqlite.arg("-bail").arg(harness.project().join("peer.db"));
    measure(sqlite.arg(format!(".read {}", path.display())))
}

fn import(database: Database, table: &str, file: &str) -> String {
    match database {
        Postgres => format!("\\copy {table} from '{file}' csv header\n"),
        _ => format!(".import --csv --skip 1 '{file}' {table}\n"),
    }
}

pub fn small_files(harness: &Harness, database: Database) -> Measurement {
    harness.reset(database, APPEND);
    harness.deliver_small(if database == Trino { 200 } else { SMALL_FILES });
    harness.flush(database);
    harness.loadgate(&["run"])
}

pub fn small_files_by_hand(harness: &Harness, database: Database) -> Measurement {
    harness.reset(database, APPEND);
    harness.deliver_small(SMALL_FILES);
    harness.flush(database);
    let inbox = harness.project().join("inbox");
    let file = |number| format!("{}/{number}.csv", inbox.display());
    let imports: String = (0..SMALL_FILES)
        .map(|number| import(database, "sales", &file(number)))
        .collect();
    by_hand(
        harness,
        database,
        &format!("{};\n{imports}", table_definition()),
    )
}

/// Measures a run that finds nothing new among the small files.
pub fn idle(harness: &Harness, database: Database) -> Measurement {
    small_files(harness, database);
    harness.loadgate(&["run"])
}

/// Measures a run that finds nothing new, with feeds that have each moved a file away.
pub fn idle_feeds(harness: &Harness, feeds: usize) -> Measurement {
    harness.reset(Sqlite, APPEND);
    let project = harness.project();
    fs_err::remove_file(project.join("feeds/sales.toml")).unwrap();
    fs_err::create_dir(project.join("inbox")).unwrap();
    for number in 0..feeds {
        let mut contract = format!("table.{APPEND}\n[files]\npattern = 'f{number}_*.csv'\n");
        write!(
            contract,
            "quiet_seconds = 0\nafter_load = {{ move = 'done' }}"
        )
        .unwrap();
        fs_err::write(project.join(format!("feeds/f{number}.toml")), contract).unwrap();
        fs_err::write(
            project.join(format!("inbox/f{number}_1.csv")),
            "id,qty\n1,2\n",
        )
        .unwrap();
    }
    harness.loadgate(&["run"]);
    harness.loadgate(&["run"])
}

/// Returns a file with new values for every `step`th row.
fn changes(harness: &Harness, step: usize) -> String {
    harness.sales_file(harness.rows / step, step, 2)
}

pub fn upsert(harness: &Harness, database: Database, step: usize) -> Measurement {
    let changes = changes(harness, step);
    harness.reset(database, UPSERT);
    harness.load(&harness.sales(1));
    harness.flush(database);
    harness.load(&changes)
}

pub fn upsert_by_hand(harness: &Harness, database: Database, step: usize) -> Measurement {
    let incoming = import(database, "incoming", &changes(harness, step));
    let (create, first) = (
        table_definition(),
        import(database, "sales", &harness.sales(1)),
    );
    harness.reset(database, UPSERT);
    let index = "create unique index by_id on sales (order_id);";
    by_hand(harness, database, &format!("{create};\n{first}{index}"));
    harness.flush(database);
    let set = COLUMNS.map(|(name, ..)| format!("{name} = excluded.{name}"))[1..].join(", ");
    let script = format!(
        "begin; create temp table incoming as select * from sales limit 0;\n{incoming}\
        insert into sales select * from incoming where true on conflict (order_id) do update set {set};
        commit;"
    );
    by_hand(harness, database, &script)
}

/// Rolls back 100 rows, in a table that is `divisor` times smaller than the full one.
pub fn rollback(harness: &Harness, database: Database, divisor: usize) -> Measurement {
    let table = harness.sales_file(harness.rows / divisor, 1, 1);
    harness.reset(database, UPSERT);
    harness.load(&table);
    harness.load(&harness.sales_file(100, 1000, 2));
    harness.flush(database);
    harness.loadgate(&["rollback", "sales"])
}

/// Rolls back an upsert of 100 rows on PostgreSQL, in a table with this many columns.
pub fn wide_rollback(harness: &Harness, columns: usize) -> Measurement {
    harness.reset(Postgres, UPSERT);
    let contract = "files.pattern = '*.csv'\ntable = { mode = 'upsert', key = 'c0' }";
    fs_err::write(harness.project().join("feeds/sales.toml"), contract).unwrap();
    for letter in ["a", "b"] {
        let header: Vec<_> = (0..columns).map(|number| format!("c{number}")).collect();
        let values = format!(",{letter}").repeat(columns - 1);
        let rows: String = (0..100).map(|id| format!("{id}{values}\n")).collect();
        let file = format!("{letter}.csv");
        let text = format!("{}\n{rows}", header.join(","));
        fs_err::write(harness.project().join(&file), text).unwrap();
        harness.load(&file);
    }
    harness.flush(Postgres);
    harness.loadgate(&["rollback", "sales"])
}

/// Replaces a table, with a check that compares as many groups as there are rows.
pub fn many_groups(harness: &Harness) -> Measurement {
    let check = "[[checks]]\nkind = 'rows'\nby = 'order_id'\nmax_change = '10%'";
    harness.reset(Sqlite, &format!("mode = 'replace'\n{check}"));
    harness.load(&harness.sales(1));
    harness.load(&harness.sales(2))
}

/// Returns the path of a workbook with half of the sales rows.
fn workbook(harness: &Harness) -> String {
    let csv = harness.sales_file(harness.rows / 2, 1, 1);
    let path = format!("{csv}.xlsx");
    if !Path::new(&path).exists() {
        harness.reset(Sqlite, APPEND);
        harness.load(&csv);
        let query = format!(
            "select {} from sales",
            COLUMNS.map(|column| column.0).join(", ")
        );
        harness.loadgate(&["export", "--query", &query, "--out", &path]);
    }
    path
}

pub fn validate_workbook(harness: &Harness) -> Measurement {
    let file = workbook(harness);
    harness.reset(Sqlite, APPEND);
    harness.loadgate(&["validate", &file, "--feed", "sales"])
}

pub fn workbook_by_fastexcel(harness: &Harness) -> Measurement {
    let python = concat!(env!("CARGO_MANIFEST_DIR"), "/target/fastexcel/bin/python");
    let read = "import fastexcel, sys; fastexcel.read_excel(sys.argv[1]).load_sheet(0).__arrow_c_array__()";
    measure(Command::new(python).args(["-c", read, &workbook(harness)]))
}
