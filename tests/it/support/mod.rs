//! A scratch project, and short ways to look at what a command did.

mod backup;
mod basics;
mod browser;
mod daemons;
mod database;
mod duckdb;
mod file_builders;
mod mysql;
mod one_request;
mod remotes;
mod served;
mod server;
mod trino;

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::time::SystemTime;

use serde_json::Value;

pub use self::backup::copy_folder;
pub use self::basics::*;
pub use self::browser::Browser;
pub use self::daemons::*;
pub use self::database::{Database, postgres_rows};
pub use self::duckdb::DuckdbFile;
pub use self::file_builders::*;
pub use self::mysql::{MARIADB, MYSQL, MysqlDatabase, MysqlServer, mysql_rows};
pub use self::one_request::answer_request;
pub use self::remotes::*;
pub use self::served::*;
pub use self::server::{SHARED, Server, free_port};
pub use self::trino::*;

pub const A: &str = "id,qty\n1,5\n2,7\n";
pub const B: &str = "id,qty\n2,8\n3,9\n";
pub const DATED: &str = "files.pattern = 't_{%Y%m%d}*.csv'";

/// Makes a module in which each test is given what `$site` makes. The tests are ignored for `$why`.
macro_rules! tests_on {
    ($module:ident, $why:literal, $site:expr; $($name:ident),* $(,)?) => {
        mod $module {
            $(
                #[test]
                #[ignore = $why]
                fn $name() { super::$name($site) }
            )*
        }
    };
}

/// Runs each test on SQLite and on PostgreSQL, the destinations that hold the ledger.
///
/// An `#[ignore = "..."]` before a name applies to its SQLite test. The others are always ignored.
macro_rules! on_ledger_databases {
    ($($(#[$on_sqlite:meta])* $name:ident),* $(,)?) => {
        mod on_sqlite {
            $(
                #[test]
                $(#[$on_sqlite])*
                fn $name() { super::$name(&$crate::support::Site::new()) }
            )*
        }
        tests_on!(on_postgres, "needs PostgreSQL; scripts/test runs it",
            &$crate::support::Site::postgres(); $($name),*);
    };
}

/// Runs each test on MySQL and on MariaDB.
macro_rules! on_mysql_servers {
    ($($name:ident),* $(,)?) => {
        tests_on!(on_mysql, "needs MySQL; scripts/test runs it", &$crate::support::Site::mysql(); $($name),*);
        tests_on!(on_mariadb, "needs MariaDB; scripts/test runs it",
            &$crate::support::Site::mariadb(); $($name),*);
    };
}

/// Runs each test on every destination. Those after `with_transactions:` need something that
/// Iceberg lacks, and those after `with_ledger:` run only where the ledger is.
macro_rules! on_every_destination {
    (
        $($(#[$all_meta:meta])* $all:ident),* $(,)?
        $(; with_transactions: $($(#[$most_meta:meta])* $most:ident),* $(,)?)?
        $(; with_ledger: $($(#[$few_meta:meta])* $few:ident),* $(,)?)?
    ) => {
        on_ledger_databases!(
            $($(#[$all_meta])* $all,)*
            $($($(#[$most_meta])* $most,)*)?
            $($($(#[$few_meta])* $few,)*)?
        );
        on_mysql_servers!($($all,)* $($($most,)*)?);
        tests_on!(on_duckdb, "needs DuckDB; scripts/test runs it",
            &$crate::support::Site::duckdb(); $($all,)* $($($most,)*)?);
        tests_on!(on_trino, "needs Trino; scripts/test runs it", &$crate::support::Site::trino(); $($all),*);
    };
}

pub struct Site {
    folder: tempfile::TempDir,
    pub database: Database,
    /// The loadgate that its commands run.
    pub program: Mutex<PathBuf>,
}

impl Site {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs_err::create_dir(folder.path().join("inbox")).unwrap();
        // The long runs test an optimised build.
        let program = std::env::var_os("TESTED_LOADGATE");
        let program = program.map_or(env!("CARGO_BIN_EXE_loadgate").into(), PathBuf::from);
        Self {
            database: Database::Sqlite(folder.path().join("warehouse.db")),
            folder,
            program: Mutex::new(program),
        }
    }

    pub fn postgres() -> Self {
        Self::on(&SHARED)
    }

    pub fn on(server: &Server) -> Self {
        let url = format!(
            "postgres://loader@127.0.0.1:{}/{}",
            server.port,
            server.database()
        );
        let site = Self {
            database: Database::Postgres(url),
            ..Self::new()
        };
        site.settings("");
        site
    }

    pub fn trino() -> Self {
        Self::new().in_lake(None)
    }

    /// Moves the project to Trino. Its ledger is at this PostgreSQL URL, or else in the default
    /// file.
    pub fn in_lake(self, ledger: Option<String>) -> Self {
        let ledger = ledger.map_or(Database::Sqlite(self.path("ledger.db")), Database::Postgres);
        let site = Self {
            database: Database::Trino(Box::new(TrinoSchema::new(ledger))),
            ..self
        };
        site.settings("");
        site
    }

    pub fn mysql() -> Self {
        Self::on_mysql(&MYSQL)
    }

    pub fn mariadb() -> Self {
        Self::on_mysql(&MARIADB)
    }

    pub fn on_mysql(server: &'static MysqlServer) -> Self {
        Self::with(|site| Database::Mysql(MysqlDatabase::new(server), site.path("ledger.db")))
    }

    pub fn duckdb() -> Self {
        Self::with(|site| {
            Database::Duckdb(
                DuckdbFile(site.path("warehouse.duckdb")),
                site.path("ledger.db"),
            )
        })
    }

    fn with(database: impl FnOnce(&Self) -> Database) -> Self {
        let mut site = Self::new();
        site.database = database(&site);
        site.settings("");
        site
    }

    pub fn mysql_database(&self) -> &MysqlDatabase {
        let Database::Mysql(database, _) = &self.database else {
            panic!("this site is not in MySQL")
        };
        database
    }

    pub fn is_mysql(&self) -> bool {
        matches!(self.database, Database::Mysql(..))
    }

    pub fn is_duckdb(&self) -> bool {
        matches!(self.database, Database::Duckdb(..))
    }

    /// Whether the destination holds the ledger, so that rows and their record commit together.
    pub fn holds_ledger(&self) -> bool {
        matches!(self.database, Database::Sqlite(_) | Database::Postgres(_))
    }

    /// Gives the table `t`, which loadgate has made with the key `id`, a table that refers to one
    /// of its rows.
    pub fn refer_to_row(&self, referrer: &str, id: u32) {
        if self.is_duckdb() {
            self.execute("alter table t add primary key (id)");
        }
        self.execute(&format!(
            "create table {referrer} (id bigint references t (id) on delete cascade); \
            insert into {referrer} values ({id})"
        ));
    }

    pub fn lake(&self) -> &TrinoSchema {
        let Database::Trino(lake) = &self.database else {
            panic!("this site is not in a lake")
        };
        lake
    }

    pub fn is_trino(&self) -> bool {
        matches!(self.database, Database::Trino(_))
    }

    pub fn is_postgres(&self) -> bool {
        matches!(self.database, Database::Postgres(_))
    }

    /// Starts a command that stops at these failpoints, if any.
    pub fn start(&self, args: &str, failpoints: &str) -> Child {
        let mut command = self.command(args);
        command
            .env("FAILPOINTS", failpoints)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command.spawn().unwrap()
    }

    pub fn path(&self, below: &str) -> PathBuf {
        self.folder.path().join(below)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.path(path);
        fs_err::create_dir_all(path.parent().unwrap()).unwrap();
        fs_err::write(path, content).unwrap();
    }

    pub fn settings(&self, toml: &str) {
        self.write(
            "loadgate.toml",
            format!("{}\n{toml}", self.database.setting()),
        );
    }

    /// Writes the feed `t`. Unless `toml` says otherwise, it takes `*.csv` files with the integer
    /// columns `id` and `qty`.
    pub fn feed(&self, mode: &str, toml: &str) {
        self.named_feed("t", mode, toml);
    }

    pub fn named_feed(&self, name: &str, mode: &str, toml: &str) {
        let defaults = [
            ("files.pattern", "files.pattern = '*.csv'"),
            ("files.quiet_seconds", "files.quiet_seconds = 0"),
            ("columns", "columns = { id = 'integer', qty = 'integer' }"),
        ];
        let is_set = |key: &str| {
            toml.lines()
                .any(|line| line.trim().trim_start_matches('[').starts_with(key))
        };
        let unset: Vec<_> = defaults
            .iter()
            .filter(|(key, _)| !is_set(key))
            .map(|(_, line)| *line)
            .collect();
        self.write(
            &format!("feeds/{name}.toml"),
            format!("table.mode = '{mode}'\n{}\n{toml}", unset.join("\n")),
        );
    }

    pub fn process(&self, name: &str, toml: &str) {
        self.write(&format!("processes/{name}.toml"), toml);
    }

    /// Runs a command, and returns the processes that it ran, with `!` after those that failed.
    #[track_caller]
    pub fn ran(&self, args: &str, exit: i32) -> String {
        let runs = self.json(args, exit)["processes"]
            .as_array()
            .unwrap()
            .clone();
        runs.iter()
            .map(|run| text(&run["name"]) + if run["status"] == "failed" { "!" } else { "" })
            .collect::<Vec<_>>()
            .join(" ")
    }

    pub fn deliver(&self, name: &str, content: impl AsRef<[u8]>) {
        self.write(&format!("inbox/{name}"), content);
    }

    pub fn set_modified(&self, path: &str, time: &str) {
        let time = SystemTime::try_from(time.parse::<jiff::Timestamp>().unwrap()).unwrap();
        fs_err::File::options()
            .append(true)
            .open(self.path(path))
            .unwrap()
            .set_modified(time)
            .unwrap();
    }

    /// Runs another program in the project's folder, and returns what it prints.
    #[track_caller]
    pub fn tool(&self, command: &str) -> Vec<u8> {
        let mut words = command.split(' ');
        let mut program = Command::new(words.next().unwrap());
        let output = program
            .args(words)
            .current_dir(self.path(""))
            .output()
            .unwrap();
        assert!(output.status.success(), "{command}: {output:?}");
        output.stdout
    }

    /// Returns a loadgate command that runs in the project's folder. `args` is split at spaces.
    pub fn command(&self, args: &str) -> Command {
        let mut command = Command::new(&*self.program.lock().unwrap());
        command
            .args(args.split_whitespace())
            .current_dir(self.folder.path())
            .env("TZ", "UTC")
            .env("HOME", self.path("home"))
            .env_remove("XDG_CONFIG_HOME")
            .stdin(Stdio::null());
        command
    }

    #[track_caller]
    pub fn call(&self, args: &str, exit: i32) -> Ran {
        Ran::of(&mut self.command(args)).exits(exit)
    }

    #[track_caller]
    pub fn json(&self, args: &str, exit: i32) -> Value {
        serde_json::from_str(&self.call(&format!("{args} --json"), exit).stdout).unwrap()
    }

    /// Runs a command and returns its loads, each of which must account for every row.
    #[track_caller]
    pub fn loads(&self, args: &str, exit: i32) -> Vec<Value> {
        let loads = self.json(args, exit)["loads"].as_array().unwrap().clone();
        for load in &loads {
            let [read, rest @ ..] = counts(load);
            assert_eq!(read, rest.iter().sum::<u64>(), "{load}");
        }
        loads
    }

    #[track_caller]
    pub fn statuses(&self, args: &str, exit: i32) -> Vec<String> {
        self.loads(args, exit)
            .iter()
            .map(|load| text(&load["status"]))
            .collect()
    }

    /// Delivers a file and runs. Its load must end as `status`, with that status's exit code.
    #[track_caller]
    pub fn send(&self, name: &str, content: impl AsRef<[u8]>, status: &str) -> Value {
        self.deliver(name, content);
        self.one("run", name, status)
    }

    /// Writes a file and loads it with these flags.
    #[track_caller]
    pub fn load(&self, name: &str, content: impl AsRef<[u8]>, flags: &str, status: &str) -> Value {
        self.write(name, content);
        self.one(&format!("load {name} {flags}"), name, status)
    }

    #[track_caller]
    pub fn one(&self, args: &str, name: &str, status: &str) -> Value {
        let exit = match status {
            "held" | "refused" | "stale" => 3,
            "failed" => 1,
            _ => 0,
        };
        let load = self
            .loads(args, exit)
            .into_iter()
            .rfind(|load| load["file"] == name)
            .expect("no such load");
        assert_eq!(load["status"], status, "{load}");
        load
    }

    #[track_caller]
    pub fn state(&self) -> String {
        text(&self.json("status", 0)["feeds"][0]["state"])
    }

    /// Returns each row of a query as `a|b`, with nothing for a null.
    #[track_caller]
    pub fn rows(&self, query: &str) -> Vec<String> {
        self.database.rows(query)
    }

    #[track_caller]
    pub fn table(&self) -> Vec<String> {
        self.rows("select id, qty from t order by id, qty")
    }

    #[track_caller]
    pub fn execute(&self, statements: &str) {
        self.database.execute(statements);
    }

    /// Executes statements as a superuser of the shared PostgreSQL server.
    #[track_caller]
    pub fn execute_as_admin(&self, statements: &str) {
        let url = self.database.url();
        SHARED
            .admin(url.rsplit('/').next().unwrap())
            .batch_execute(statements)
            .unwrap();
    }

    /// Returns the paths of the files below a folder, sorted.
    pub fn files(&self, folder: &str) -> Vec<String> {
        files_below(&self.path(folder))
    }
}

/// Returns once the command has stopped at a failpoint whose action is `return(wait)`.
pub fn wait_for_failpoint(command: &mut Child) {
    let mut line = String::new();
    BufReader::new(command.stderr.as_mut().unwrap())
        .read_line(&mut line)
        .unwrap();
    mentions(line, &["waiting at"]);
}

/// Returns the numbers of rows read, loaded, dropped and rejected.
pub fn counts(load: &Value) -> [u64; 4] {
    ["rows_read", "rows_loaded", "rows_dropped", "rows_rejected"]
        .map(|key| load[key].as_u64().unwrap())
}

pub fn reject_lines(load: &Value) -> Vec<u64> {
    load["rejects"]
        .as_array()
        .unwrap()
        .iter()
        .map(|reject| reject["line"].as_u64().unwrap())
        .collect()
}

#[track_caller]
pub fn mentions(thing: impl ToString, words: &[&str]) {
    let text = thing.to_string();
    for word in words {
        assert!(text.contains(word), "`{word}` is not in: {text}");
    }
}

/// Returns a file with this header, and then the line `row(n)` for each n below `rows`.
pub fn generated(header: &str, rows: usize, row: impl Fn(usize) -> String) -> String {
    std::iter::once(header.to_owned())
        .chain((0..rows).map(row))
        .map(|line| line + "\n")
        .collect()
}

/// Returns a file with the ids below `rows` and this `qty`. It is padded to 5 MiB, so that it takes
/// the code paths for large files.
pub fn large(rows: usize, qty: usize) -> String {
    let padding = " ".repeat((5 << 20) / rows);
    generated("id,qty", rows, |n| format!("{n},{qty}{padding}"))
}

/// Returns the detail of a load's check.
#[track_caller]
pub fn detail(load: &Value, check: usize) -> String {
    text(&load["checks"][check]["detail"])
}

/// Returns the numbers of rows inserted, updated, deleted and unchanged.
#[track_caller]
pub fn changes(load: &Value) -> [u64; 4] {
    ["inserted", "updated", "deleted", "unchanged"]
        .map(|key| load[format!("rows_{key}")].as_u64().unwrap())
}
