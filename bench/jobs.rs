//! The benchmark's jobs, and the peer that each is compared with.

use std::path::Path;
use std::process::Command;

use crate::everyday::{self, UPSERT};
use crate::harness::Database::{self, Duckdb, Mariadb, Mysql, Postgres, Sqlite, Trino};
use crate::harness::{Harness, Measurement, measure, table_definition};
use crate::modelling;
use crate::sales::COLUMNS;
use crate::{floors, mysql, service, trino};

type JobFn = fn(&Harness) -> Measurement;

pub struct Job {
    pub name: &'static str,
    pub ours: JobFn,
    /// The name and the function of what the job is compared with, if anything.
    pub peer: Option<(&'static str, JobFn)>,
}

const REPLACE: &str = "mode = 'replace'";
const KEYED: &str = "mode = 'replace'\nkey = 'order_id'";
const CHECKED: &str = "mode = 'replace'
[[checks]]\nkind = 'rows'\nmax_change = '10%'
[[checks]]\nkind = 'sum'\ncolumn = 'amount'\nby = 'division'\nmax_change = '10%'";
const USUAL: &str = "mode = 'replace'\n[[checks]]\nkind = 'usual'";

pub fn all() -> Vec<Job> {
    let job = |name, ours: JobFn, peer| Job { name, ours, peer };
    let versus = |name, ours, against, peer: JobFn| job(name, ours, Some((against, peer)));
    vec![
        versus(
            "first-sqlite",
            |harness| first_load(harness, Sqlite, REPLACE),
            "sqlite3 .import",
            import,
        ),
        versus(
            "first-postgres",
            |harness| first_load(harness, Postgres, REPLACE),
            "psql \\copy",
            copy,
        ),
        versus(
            "first-mysql",
            |harness| first_load(harness, Mysql, REPLACE),
            "LOAD DATA LOCAL",
            |harness| mysql::load_data(harness, Mysql),
        ),
        versus(
            "first-mariadb",
            |harness| first_load(harness, Mariadb, REPLACE),
            "LOAD DATA LOCAL",
            |harness| mysql::load_data(harness, Mariadb),
        ),
        versus(
            "first-duckdb",
            |harness| first_load(harness, Duckdb, REPLACE),
            "DuckDB's COPY",
            duckdb_copy,
        ),
        job(
            "replace-mysql",
            |harness| second_load(harness, Mysql, REPLACE),
            None,
        ),
        job(
            "replace-mariadb",
            |harness| second_load(harness, Mariadb, REPLACE),
            None,
        ),
        job(
            "replace-duckdb",
            |harness| second_load(harness, Duckdb, REPLACE),
            None,
        ),
        job(
            "upsert-mysql",
            |harness| everyday::upsert(harness, Mysql, 100),
            None,
        ),
        job(
            "upsert-mariadb",
            |harness| everyday::upsert(harness, Mariadb, 100),
            None,
        ),
        job(
            "upsert-duckdb",
            |harness| everyday::upsert(harness, Duckdb, 100),
            None,
        ),
        versus(
            "replace-postgres",
            |harness| second_load(harness, Postgres, REPLACE),
            "\\copy, DELETE, INSERT",
            copy_over,
        ),
        versus("validate-csv", validate, "DuckDB's scan", duckdb_scan),
        versus(
            "validate-jsonl",
            |harness| validate_as(harness, "jsonl", 1),
            "DuckDB's scan",
            duckdb_json_scan,
        ),
        versus(
            "validate-parquet",
            |harness| validate_as(harness, "parquet", 1),
            "the same as CSV",
            validate,
        ),
        job(
            "validate-jsonl-tenfold",
            |harness| validate_as(harness, "jsonl", 10),
            None,
        ),
        job(
            "validate-parquet-tenfold",
            |harness| validate_as(harness, "parquet", 10),
            None,
        ),
        versus(
            "inferred-sqlite",
            |harness| inferred(harness, Sqlite),
            "with a contract",
            |harness| first_load(harness, Sqlite, REPLACE),
        ),
        versus(
            "inferred-postgres",
            |harness| inferred(harness, Postgres),
            "with a contract",
            |harness| first_load(harness, Postgres, REPLACE),
        ),
        versus(
            "checks-sqlite",
            |harness| second_load(harness, Sqlite, CHECKED),
            "with no checks",
            |harness| second_load(harness, Sqlite, REPLACE),
        ),
        versus(
            "checks-postgres",
            |harness| second_load(harness, Postgres, CHECKED),
            "with no checks",
            |harness| second_load(harness, Postgres, REPLACE),
        ),
        versus(
            "usual-sqlite",
            |harness| first_load(harness, Sqlite, USUAL),
            "with no checks",
            |harness| first_load(harness, Sqlite, REPLACE),
        ),
        versus(
            "usual-postgres",
            |harness| first_load(harness, Postgres, USUAL),
            "with no checks",
            |harness| first_load(harness, Postgres, REPLACE),
        ),
        versus(
            "diff-sqlite",
            |harness| diff(harness, Sqlite),
            "loading the file",
            |harness| second_load(harness, Sqlite, KEYED),
        ),
        versus(
            "diff-postgres",
            |harness| diff(harness, Postgres),
            "loading the file",
            |harness| second_load(harness, Postgres, KEYED),
        ),
        versus(
            "rules-sqlite",
            |harness| modelling::with_rules(harness, Sqlite, 1),
            "a plain load",
            |harness| first_load(harness, Sqlite, REPLACE),
        ),
        versus(
            "reference-sqlite",
            |harness| modelling::with_reference(harness, Sqlite, 1),
            "a plain load",
            |harness| first_load(harness, Sqlite, REPLACE),
        ),
        versus(
            "rules-postgres",
            |harness| modelling::with_rules(harness, Postgres, 1),
            "a plain load",
            |harness| first_load(harness, Postgres, REPLACE),
        ),
        versus(
            "reference-postgres",
            |harness| modelling::with_reference(harness, Postgres, 1),
            "a plain load",
            |harness| first_load(harness, Postgres, REPLACE),
        ),
        versus(
            "history-postgres",
            |harness| modelling::history(harness, Postgres, 1),
            "\\copy, UPDATE, INSERT",
            modelling::history_by_hand,
        ),
        job(
            "history-sqlite",
            |harness| modelling::history(harness, Sqlite, 1),
            None,
        ),
        job(
            "tenfold-rules",
            |harness| modelling::with_rules(harness, Sqlite, 10),
            None,
        ),
        job(
            "tenfold-reference",
            |harness| modelling::with_reference(harness, Sqlite, 10),
            None,
        ),
        job(
            "tenfold-history",
            |harness| modelling::history(harness, Sqlite, 10),
            None,
        ),
        versus(
            "small-files-sqlite",
            |harness| everyday::small_files(harness, Sqlite),
            "one session, .import for each",
            |harness| everyday::small_files_by_hand(harness, Sqlite),
        ),
        versus(
            "upsert-all-sqlite",
            |harness| everyday::upsert(harness, Sqlite, 1),
            ".import, ON CONFLICT",
            |harness| everyday::upsert_by_hand(harness, Sqlite, 1),
        ),
        versus(
            "upsert-some-sqlite",
            |harness| everyday::upsert(harness, Sqlite, 100),
            ".import, ON CONFLICT",
            |harness| everyday::upsert_by_hand(harness, Sqlite, 100),
        ),
        versus(
            "rollback-sqlite",
            |harness| everyday::rollback(harness, Sqlite, 1),
            "in a tenth of the table",
            |harness| everyday::rollback(harness, Sqlite, 10),
        ),
        job(
            "idle-sqlite",
            |harness| everyday::idle(harness, Sqlite),
            None,
        ),
        versus(
            "small-files-postgres",
            |harness| everyday::small_files(harness, Postgres),
            "one session, \\copy for each",
            |harness| everyday::small_files_by_hand(harness, Postgres),
        ),
        versus(
            "upsert-all-postgres",
            |harness| everyday::upsert(harness, Postgres, 1),
            "\\copy, ON CONFLICT",
            |harness| everyday::upsert_by_hand(harness, Postgres, 1),
        ),
        versus(
            "upsert-some-postgres",
            |harness| everyday::upsert(harness, Postgres, 100),
            "\\copy, ON CONFLICT",
            |harness| everyday::upsert_by_hand(harness, Postgres, 100),
        ),
        versus(
            "rollback-postgres",
            |harness| everyday::rollback(harness, Postgres, 1),
            "in a tenth of the table",
            |harness| everyday::rollback(harness, Postgres, 10),
        ),
        job(
            "idle-postgres",
            |harness| everyday::idle(harness, Postgres),
            None,
        ),
        versus(
            "idle-feeds",
            |harness| everyday::idle_feeds(harness, 1000),
            "with 100 feeds",
            |harness| everyday::idle_feeds(harness, 100),
        ),
        versus(
            "rollback-wide",
            |harness| everyday::wide_rollback(harness, 1499),
            "with 150 columns",
            |harness| everyday::wide_rollback(harness, 150),
        ),
        versus(
            "floor-first-postgres",
            floors::binary_copy,
            "psql \\copy",
            copy,
        ),
        versus(
            "floor-replace-postgres",
            floors::delete_and_binary_copy,
            "\\copy, DELETE, INSERT",
            copy_over,
        ),
        job("many-groups", everyday::many_groups, None),
        versus(
            "workbook",
            everyday::validate_workbook,
            "fastexcel",
            everyday::workbook_by_fastexcel,
        ),
        versus("fetch-sftp", sftp_fetch, "sftp get", sftp_get),
        job(
            "tenfold-sqlite",
            |harness| tenfold(harness, Sqlite, REPLACE),
            None,
        ),
        job(
            "tenfold-key-sqlite",
            |harness| tenfold(harness, Sqlite, UPSERT),
            None,
        ),
        job(
            "tenfold-postgres",
            |harness| tenfold(harness, Postgres, REPLACE),
            None,
        ),
        job(
            "tenfold-key-postgres",
            |harness| tenfold(harness, Postgres, UPSERT),
            None,
        ),
        versus("serve-upload", service::upload, "a local load", |harness| {
            first_load(harness, Sqlite, REPLACE)
        }),
        job("serve-senders", service::senders, None),
        job("serve-busy", service::busy, None),
        job("serve-idle", service::idle, None),
        job(
            "serve-pages-sqlite",
            |harness| service::pages(harness, Sqlite),
            None,
        ),
        job(
            "serve-pages-postgres",
            |harness| service::pages(harness, Postgres),
            None,
        ),
        versus(
            "trino-stage",
            |harness| trino::stage(harness, 1),
            "DuckDB's copy to Parquet",
            to_parquet,
        ),
        versus(
            "trino-stage-tenfold",
            |harness| trino::stage(harness, 10),
            "a tenth of the rows",
            |harness| trino::stage(harness, 1),
        ),
        versus(
            "trino-hold",
            |harness| trino::hold(harness, 1),
            "DuckDB's copy to Parquet",
            to_parquet,
        ),
        job(
            "trino-first",
            |harness| first_load(harness, Trino, REPLACE),
            None,
        ),
        job(
            "trino-replace",
            |harness| second_load(harness, Trino, REPLACE),
            None,
        ),
        job(
            "trino-upsert",
            |harness| everyday::upsert(harness, Trino, 100),
            None,
        ),
        job(
            "trino-small-files",
            |harness| everyday::small_files(harness, Trino),
            None,
        ),
    ]
}

/// Loads one file into an empty database.
fn load_into_empty(harness: &Harness, database: Database, table: &str, file: &str) -> Measurement {
    harness.reset(database, table);
    harness.load(file)
}

fn first_load(harness: &Harness, database: Database, table: &str) -> Measurement {
    load_into_empty(harness, database, table, &harness.sales(1))
}

fn tenfold(harness: &Harness, database: Database, table: &str) -> Measurement {
    load_into_empty(
        harness,
        database,
        table,
        &harness.sales_file(harness.rows * 10, 1, 1),
    )
}

const VIEW: &str = "create view totals as select division, sum(amount) from sales group by 1";

fn second_load(harness: &Harness, database: Database, table: &str) -> Measurement {
    let next = harness.sales(2);
    first_load(harness, database, table);
    if database == Postgres {
        harness.psql(&[VIEW]);
    }
    harness.flush(database);
    harness.load(&next)
}

fn diff(harness: &Harness, database: Database) -> Measurement {
    let next = harness.sales(2);
    first_load(harness, database, KEYED);
    harness.flush(database);
    harness.loadgate(&["diff", &next, "--feed", "sales"])
}

fn import(harness: &Harness) -> Measurement {
    let import = format!(".import --csv --skip 1 '{}' sales", harness.sales(1));
    harness.reset(Sqlite, REPLACE);
    measure(
        Command::new("sqlite3")
            .arg(harness.project().join("peer.db"))
            .args([table_definition(), import]),
    )
}

fn duckdb_copy(harness: &Harness) -> Measurement {
    let (create, file) = (table_definition(), harness.sales(1));
    let copy =
        format!("{create}; copy sales from '{file}' (header, auto_detect false, escape '\"')");
    harness.reset(Sqlite, REPLACE);
    measure(
        Command::new("duckdb")
            .arg(harness.project().join("peer.duckdb"))
            .args(["-c", &copy]),
    )
}

fn copy_into(table: &str, file: &str) -> String {
    format!("\\copy {table} from '{file}' csv header")
}

pub fn copy(harness: &Harness) -> Measurement {
    let copy = copy_into("sales", &harness.sales(1));
    harness.reset(Postgres, REPLACE);
    harness.psql(&[&table_definition(), &copy])
}

fn copy_over(harness: &Harness) -> Measurement {
    let next = copy_into("incoming", &harness.sales(2));
    copy(harness);
    harness.psql(&[VIEW]);
    harness.flush(Postgres);
    let stage = "create temp table incoming (like sales)";
    let insert = "insert into sales table incoming";
    harness.psql(&["begin", stage, &next, "delete from sales", insert, "commit"])
}

fn validate(harness: &Harness) -> Measurement {
    let file = harness.sales(1);
    harness.reset(Sqlite, REPLACE);
    harness.loadgate(&["validate", &file, "--feed", "sales"])
}

/// Returns the path of the sales rows, so many `times` over, as DuckDB writes them in another format.
fn sales_as(harness: &Harness, extension: &str, times: usize) -> String {
    let path = format!("{}.{times}.{extension}", harness.sales(1));
    if !Path::new(&path).exists() {
        let csv = typed_csv(harness);
        let copy = format!("copy (select sales.* from {csv} sales, range({times})) to '{path}'");
        measure(Command::new("duckdb").args(["-c", &copy]));
    }
    path
}

fn validate_as(harness: &Harness, extension: &str, times: usize) -> Measurement {
    let file = sales_as(harness, extension, times);
    harness.reset(Sqlite, REPLACE);
    harness.loadgate(&["validate", &file, "--feed", "sales"])
}

fn duckdb_columns() -> String {
    COLUMNS
        .map(|(name, _, kind)| format!("'{name}': '{kind}'"))
        .join(", ")
}

fn typed_csv(harness: &Harness) -> String {
    format!(
        "read_csv('{}', header = true, auto_detect = false, escape = '\"', columns = {{{}}})",
        harness.sales(1),
        duckdb_columns()
    )
}

fn duckdb_json_scan(harness: &Harness) -> Measurement {
    let (file, columns) = (sales_as(harness, "jsonl", 1), duckdb_columns());
    let query =
        format!("select count(columns(*)) from read_ndjson('{file}', columns = {{{columns}}})");
    measure(Command::new("duckdb").args(["-c", &query]))
}

fn duckdb_scan(harness: &Harness) -> Measurement {
    measure(Command::new("duckdb").args([
        "-c",
        &format!("select count(columns(*)) from {}", typed_csv(harness)),
    ]))
}

fn to_parquet(harness: &Harness) -> Measurement {
    let copy = format!(
        "copy (from {}) to 'peer.parquet' (compression snappy)",
        typed_csv(harness)
    );
    harness.reset(Sqlite, REPLACE);
    measure(
        Command::new("duckdb")
            .args(["-c", &copy])
            .current_dir(harness.project()),
    )
}

fn inferred(harness: &Harness, database: Database) -> Measurement {
    let file = harness.sales(1);
    harness.reset(database, REPLACE);
    harness.loadgate(&["load", &file, "--table", "inferred"])
}

/// Measures a download by SFTP. The file is excluded, so it is archived but not parsed.
fn sftp_fetch(harness: &Harness) -> Measurement {
    let file = harness.sales(1);
    harness.reset(Sqlite, REPLACE);
    let keys = harness.sshd_folder();
    let port = harness.sftp_port;
    let name = file.rsplit('/').next().unwrap();
    let host_key = fs_err::read_to_string(keys.join("host.pub")).unwrap();
    let source = format!(
        "url = 'sftp://loader@127.0.0.1:{port}{}'\nkey_file = '{}/user'\nhost_key = '{}'",
        harness.folder.display(),
        keys.display(),
        host_key.trim()
    );
    fs_err::write(
        harness.project().join("loadgate.toml"),
        format!("exclude = '*'\n[sources.far]\n{source}"),
    )
    .unwrap();
    let contract = format!(
        "files = {{ source = 'far', pattern = '{name}', quiet_seconds = 0 }}\ntable.{REPLACE}"
    );
    fs_err::write(harness.project().join("feeds/sales.toml"), contract).unwrap();
    harness.loadgate(&["run"])
}

fn sftp_get(harness: &Harness) -> Measurement {
    let file = format!("loader@127.0.0.1:{}", harness.sales(1));
    harness.reset(Sqlite, REPLACE);
    let mut sftp = Command::new("sftp");
    sftp.current_dir(harness.project()).args([
        "-qF",
        "/dev/null",
        "-oIdentitiesOnly=yes",
        "-oLogLevel=error",
        "-oStrictHostKeyChecking=accept-new",
        "-oUserKnownHostsFile=hosts",
    ]);
    measure(
        sftp.arg("-i")
            .arg(harness.sshd_folder().join("user"))
            .arg(format!("-P{}", harness.sftp_port))
            .arg(file),
    )
}
