//! Sets up a job, and measures one whole process.

use std::cell::OnceCell;
use std::fmt::Write;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use wait4::Wait4;

use crate::mysql::MysqlServer;
use crate::sales::{self, COLUMNS};
use crate::trino::TrinoServers;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Database {
    Sqlite,
    Postgres,
    Mysql,
    Mariadb,
    Duckdb,
    /// Trino, with staging files on S3.
    Trino,
    /// Trino, with staging files in a local folder.
    TrinoFolder,
}

#[derive(Clone, Copy)]
pub struct Measurement {
    pub seconds: f64,
    pub peak_bytes: u64,
}

pub struct Harness {
    pub binary: PathBuf,
    /// The URL of a database whose schema `public` is dropped before each run.
    pub postgres: String,
    pub folder: PathBuf,
    pub rows: usize,
    /// The other servers use the ports that follow this one.
    pub sftp_port: u16,
    /// These start on first use, so that they do not slow the other jobs.
    pub trino: OnceCell<TrinoServers>,
    pub mysql: OnceCell<MysqlServer>,
    pub mariadb: OnceCell<MysqlServer>,
}

/// Runs a command and measures it. Panics if it fails, because a fast failure is not a result.
pub fn measure(command: &mut Command) -> Measurement {
    measure_with_exit_code(command, 0)
}

pub fn measure_with_exit_code(command: &mut Command, exit: i32) -> Measurement {
    let started = Instant::now();
    let child = command.stdout(Stdio::null()).spawn();
    let ended = child
        .and_then(|child| child.wait4())
        .unwrap_or_else(|e| panic!("{command:?}: {e}"));
    assert!(
        ended.status.code() == Some(exit),
        "{command:?} ended with {}",
        ended.status
    );
    Measurement {
        seconds: started.elapsed().as_secs_f64(),
        peak_bytes: ended.rusage.maxrss,
    }
}

/// A server, which is stopped when this is dropped.
pub struct Background(pub Child);

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Returns the body of a reply and the seconds that it took, or `None` if the request failed.
pub fn fetch(url: &str, token: &str) -> Option<(String, f64)> {
    let mut curl = Command::new("curl");
    curl.args([
        "-sf",
        "--noproxy",
        "*",
        "-w",
        "\n%{time_total}",
        "-H",
        &format!("Authorization: Bearer {token}"),
        url,
    ]);
    let output = curl
        .output()
        .ok()
        .filter(|output| output.status.success())?;
    let (body, seconds) = str::from_utf8(&output.stdout).ok()?.rsplit_once('\n')?;
    Some((body.to_owned(), seconds.parse().ok()?))
}

/// Waits up to three minutes for the reply from `url` to contain `words`.
pub fn wait_for(url: &str, words: &str) {
    for _ in 0..1800 {
        std::thread::sleep(std::time::Duration::from_millis(100));
        if fetch(url, "").is_some_and(|(body, _)| body.contains(words)) {
            return;
        }
    }
    panic!("{url} never answered");
}

pub fn table_definition() -> String {
    let columns = COLUMNS.map(|(name, _, kind)| format!("{name} {kind}"));
    format!("create table sales ({})", columns.join(", "))
}

impl Harness {
    pub fn project(&self) -> PathBuf {
        self.folder.join("project")
    }

    /// Returns the folder that `scripts/sshd` was started in.
    pub fn sshd_folder(&self) -> PathBuf {
        self.folder.join("sshd")
    }

    /// Returns the path of a sales file, and writes the file if it does not exist yet.
    pub fn sales_file(&self, rows: usize, step: usize, seed: u64) -> String {
        let path = self.folder.join(format!("sales_{rows}_{step}_{seed}.csv"));
        if !path.exists() {
            sales::write(&path, rows, step, seed).unwrap();
        }
        path.display().to_string()
    }

    pub fn sales(&self, seed: u64) -> String {
        self.sales_file(self.rows, 1, seed)
    }

    /// Empties the project and the database, and writes a contract with these lines in `[table]`.
    pub fn reset(&self, database: Database, table: &str) {
        let _ = fs_err::remove_dir_all(self.project());
        fs_err::create_dir_all(self.project().join("feeds")).unwrap();
        let mut contract = "[files]\npattern = '*.csv'\nquiet_seconds = 0\n[columns]\n".to_owned();
        for (name, kind, _) in COLUMNS {
            writeln!(contract, "{name} = '{kind}'").unwrap();
        }
        let contract = format!("{contract}[table]\n{table}");
        fs_err::write(self.project().join("feeds/sales.toml"), contract).unwrap();
        let settings = match database {
            Database::Sqlite => String::new(),
            Database::Postgres => {
                self.psql(&["drop schema public cascade", "create schema public"]);
                format!("destination.url = '{}'", self.postgres)
            }
            Database::Mysql | Database::Mariadb => MysqlServer::of(self, database).reset(),
            Database::Duckdb => format!(
                "[destination]\nurl = 'duckdb:warehouse.duckdb'\nlibrary = '{}/target/duckdb/lib/libduckdb.so'",
                env!("CARGO_MANIFEST_DIR")
            ),
            Database::Trino | Database::TrinoFolder => self
                .trino
                .get_or_init(|| TrinoServers::start(self))
                .settings(database),
        };
        fs_err::write(self.project().join("loadgate.toml"), settings).unwrap();
        self.flush(database);
    }

    /// Writes out what earlier steps left in memory, so that the next step does not pay for it.
    pub fn flush(&self, database: Database) {
        if database == Database::Postgres {
            self.psql(&["vacuum", "checkpoint"]);
        }
        measure(&mut Command::new("sync"));
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        command
            .arg("-q")
            .args(args)
            .current_dir(self.project())
            .env("NO_PROXY", "*");
        command
    }

    pub fn loadgate(&self, args: &[&str]) -> Measurement {
        measure(&mut self.command(args))
    }

    /// Fills the inbox with files of 19 rows.
    pub fn deliver_small(&self, files: usize) {
        let inbox = self.project().join("inbox");
        fs_err::create_dir_all(&inbox).unwrap();
        for number in 0..files {
            sales::write(&inbox.join(format!("{number}.csv")), 19, 1, number as u64).unwrap();
        }
    }

    pub fn load(&self, file: &str) -> Measurement {
        self.loadgate(&["load", file, "--feed", "sales"])
    }

    pub fn psql(&self, commands: &[&str]) -> Measurement {
        let mut psql = Command::new("psql");
        psql.args(["-Xq", "-v", "ON_ERROR_STOP=1", &self.postgres]);
        psql.env("PGOPTIONS", "-c client_min_messages=error");
        measure(psql.args(commands.iter().flat_map(|command| ["-c", command])))
    }
}
