//! What an operator does to a project from outside: backups, restores and copies.

use std::path::{Path, PathBuf};
use std::process::Command;

use sha2::{Digest, Sha256};

use super::server::search_path;
use super::{Database, Ran, Site, files_below};

/// Copies a folder. The copies get new time stamps.
pub fn copy_folder(from: &Path, to: &Path) {
    for file in files_below(from) {
        fs_err::create_dir_all(to.join(&file).parent().unwrap()).unwrap();
        fs_err::write(to.join(&file), fs_err::read(from.join(&file)).unwrap()).unwrap();
    }
}

impl Site {
    /// Returns a command that runs a script in the project's folder, with PostgreSQL's programs on
    /// the path and the destination in `$URL`.
    pub fn script(&self, script: &str) -> Command {
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(self.path(""));
        shell
            .env("PATH", search_path())
            .env("URL", self.database.url());
        shell
    }

    #[track_caller]
    pub fn shell(&self, script: &str) {
        Ran::of(&mut self.script(script)).exits(0);
    }

    pub fn back_up_database(&self) {
        self.shell(match self.database {
            Database::Postgres(_) => "pg_dump -Fc -f backup \"$URL\"",
            _ => "rm -f backup; sqlite3 warehouse.db '.backup backup'",
        });
    }

    pub fn restore_database(&self) {
        if self.is_postgres() {
            self.execute("drop schema public cascade; create schema public");
            self.shell("pg_restore -n public -d \"$URL\" backup");
        } else {
            self.shell("sqlite3 warehouse.db '.restore backup'");
        }
    }

    /// Returns the path at which the archive keeps a file with this content.
    pub fn copy_of(&self, content: impl AsRef<[u8]>) -> PathBuf {
        let hash = hex::encode(Sha256::digest(content));
        self.path(&format!(".loadgate/archive/{}/{hash}.zst", &hash[..2]))
    }

    /// Replaces the archive's copy of this content with a valid file that has other content.
    pub fn damage_copy(&self, content: impl AsRef<[u8]>) {
        let other = zstd::encode_all(&b"id,qty\n99,99\n"[..], 0).unwrap();
        fs_err::write(self.copy_of(content), other).unwrap();
    }

    /// Returns all that the database stores: SQLite's files with their free pages, or the rows of
    /// every table and of the ledger.
    pub fn stored_text(&self) -> String {
        let mut all = String::new();
        for file in self.files("").iter().filter(|name| name.contains(".db")) {
            all += &String::from_utf8_lossy(&fs_err::read(self.path(file)).unwrap());
        }
        if self.is_postgres() {
            all += &Ran::of(&mut self.script("pg_dump \"$URL\""))
                .exits(0)
                .stdout;
        } else if self.is_mysql() || self.is_duckdb() {
            for table in self
                .database
                .tables()
                .iter()
                .filter(|it| !it.ends_with("commits"))
            {
                let is_working = table.starts_with("_loadgate");
                let name = if is_working {
                    &self.database.working_table(table)
                } else {
                    table
                };
                all += &self.rows(&format!("select * from {name}")).join("\n");
            }
        } else if self.is_trino() {
            for table in self.database.tables() {
                if !table.starts_with("_loadgate") {
                    all += &self.rows(&format!("select * from {table}")).join("\n");
                }
            }
            for staged in self.rows("select name from _loadgate_working where kept = 1") {
                all += &self.rows(&format!("select * from {staged}")).join("\n");
            }
        }
        all
    }

    /// Returns the content of every file in the archive.
    pub fn archived_text(&self) -> String {
        let content = |name: &String| {
            let bytes = fs_err::read(self.path(".loadgate/archive").join(name)).unwrap();
            String::from_utf8_lossy(&zstd::decode_all(&bytes[..]).unwrap_or(bytes)).into_owned()
        };
        self.files(".loadgate/archive")
            .iter()
            .map(content)
            .collect()
    }

    /// Runs `verify`, and returns the `kind` of each difference that remains.
    #[track_caller]
    pub fn differences(&self, flags: &str) -> Vec<String> {
        let ran = Ran::of(&mut self.command(&format!("verify --json {flags}")));
        let found: serde_json::Value = serde_json::from_str(&ran.stdout).unwrap();
        let found = found["differences"].as_array().expect(&ran.stdout);
        ran.exits(if found.is_empty() { 0 } else { 3 });
        found
            .iter()
            .map(|difference| super::text(&difference["kind"]))
            .collect()
    }
}
