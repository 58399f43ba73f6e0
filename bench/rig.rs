//! Sets up a job, and measures one whole process.

use std::fmt::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Instant;

use wait4::Wait4;

use crate::sales::{self, COLUMNS};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Database {
    Sqlite,
    Postgres,
}

#[derive(Clone, Copy)]
pub struct Measure {
    pub seconds: f64,
    pub peak_bytes: u64,
}

pub struct Rig {
    pub binary: PathBuf,
    /// A database whose schema `public` is dropped again and again.
    pub postgres: String,
    pub folder: PathBuf,
    pub rows: usize,
    pub sftp_port: u16,
}

/// Panics unless it succeeds: a fast failure is no result.
pub fn measure(command: &mut Command) -> Measure {
    let began = Instant::now();
    let child = command.stdout(Stdio::null()).spawn();
    let ended =
        child.and_then(|child| child.wait4()).unwrap_or_else(|e| panic!("{command:?}: {e}"));
    assert!(ended.status.success(), "{command:?} ended with {}", ended.status);
    Measure { seconds: began.elapsed().as_secs_f64(), peak_bytes: ended.rusage.maxrss }
}

pub fn table_definition() -> String {
    let columns = COLUMNS.map(|(name, _, kind)| format!("{name} {kind}"));
    format!("create table sales ({})", columns.join(", "))
}

impl Rig {
    pub fn project(&self) -> PathBuf {
        self.folder.join("project")
    }

    /// The folder that `scripts/sshd` was started in.
    pub fn sshd(&self) -> PathBuf {
        self.folder.join("sshd")
    }

    /// The path of a sales file, which is written the first time that it is asked for.
    pub fn file(&self, rows: usize, step: usize, seed: u64) -> String {
        let path = self.folder.join(format!("sales_{rows}_{step}_{seed}.csv"));
        if !path.exists() {
            sales::write(&path, rows, step, seed).unwrap();
        }
        path.display().to_string()
    }

    pub fn sales(&self, seed: u64) -> String {
        self.file(self.rows, 1, seed)
    }

    /// An empty project and database, with a contract that ends in these lines of `[table]`.
    pub fn reset(&self, database: Database, table: &str) {
        let _ = fs_err::remove_dir_all(self.project());
        fs_err::create_dir_all(self.project().join("feeds")).unwrap();
        let mut contract = "[files]\npattern = '*.csv'\nquiet_seconds = 0\n[columns]\n".to_owned();
        COLUMNS.iter().for_each(|(name, kind, _)| writeln!(contract, "{name} = '{kind}'").unwrap());
        let contract = format!("{contract}[table]\n{table}");
        fs_err::write(self.project().join("feeds/sales.toml"), contract).unwrap();
        if database == Database::Postgres {
            let settings = format!("destination.url = '{}'", self.postgres);
            fs_err::write(self.project().join("loadgate.toml"), settings).unwrap();
            self.psql(&["drop schema public cascade", "create schema public"]);
        }
        self.settle(database);
    }

    /// Writes out what earlier steps left in memory, so that the next does not pay for it.
    pub fn settle(&self, database: Database) {
        if database == Database::Postgres {
            self.psql(&["vacuum", "checkpoint"]);
        }
        measure(&mut Command::new("sync"));
    }

    pub fn loadgate(&self, args: &[&str]) -> Measure {
        measure(Command::new(&self.binary).arg("-q").args(args).current_dir(self.project()))
    }

    pub fn load(&self, file: &str) -> Measure {
        self.loadgate(&["load", file, "--feed", "sales"])
    }

    pub fn psql(&self, commands: &[&str]) -> Measure {
        let mut psql = Command::new("psql");
        psql.args(["-Xq", "-v", "ON_ERROR_STOP=1", &self.postgres]);
        psql.env("PGOPTIONS", "-c client_min_messages=error");
        measure(psql.args(commands.iter().flat_map(|command| ["-c", command])))
    }
}
