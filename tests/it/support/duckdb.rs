//! A DuckDB file, which is read and changed with DuckDB's own command.

use std::path::PathBuf;
use std::process::Command;

use super::{Ran, eventually};

const INSTALLED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/duckdb");

pub struct DuckdbFile(pub PathBuf);

impl DuckdbFile {
    pub fn url(&self) -> String {
        format!("duckdb:{}", self.0.display())
    }

    pub fn library() -> String {
        format!("{INSTALLED}/lib/libduckdb.so")
    }

    pub fn program() -> String {
        format!("{INSTALLED}/bin/duckdb")
    }

    /// Runs DuckDB's command, again for as long as another program holds the file.
    #[track_caller]
    fn run(&self, flags: &[&str], statements: &str) -> String {
        let mut command = Command::new(Self::program());
        command
            .args(["-no-init", "-bail"])
            .args(flags)
            .arg(&self.0)
            .args(["-c", statements]);
        let mut ran = None;
        eventually(|| {
            !ran.insert(Ran::of(command.env("TZ", "UTC")))
                .stderr
                .contains("Conflicting lock")
        });
        ran.unwrap().exits(0).stdout
    }

    #[track_caller]
    pub fn execute(&self, statements: &str) {
        self.run(
            &[],
            &statements
                .replace(" on delete cascade", "")
                .replace(") stored", ")"),
        );
    }

    /// Returns a query's rows, with values formatted as for SQLite, so that one test serves both.
    #[track_caller]
    pub fn rows(&self, query: &str) -> Vec<String> {
        let types = format!("select string_agg(column_type, ';') from (describe {query})");
        let flags = [
            "-readonly",
            "-list",
            "-separator",
            "\x1f",
            "-newline",
            "\x1e",
            "-noheader",
            "-nullvalue",
            "",
        ];
        let printed = self.run(&flags, &format!("{types}; {query}"));
        let mut rows = printed.split_terminator('\x1e');
        let types: Vec<_> = rows.next().unwrap().split(';').collect();
        let value = |(text, declared): (&str, &&str)| {
            let is_short_decimal = declared.starts_with("DECIMAL") && text.len() < 17;
            match *declared {
                "BOOLEAN" => text.replace("true", "1").replace("false", "0"),
                "TIMESTAMP WITH TIME ZONE" => text.replace("+00", "Z"),
                "DOUBLE" | "FLOAT" => text.trim_end_matches(".0").to_owned(),
                _ if text.contains('.') && (is_short_decimal || *declared == "DECIMAL(38,18)") => {
                    text.trim_end_matches('0').trim_end_matches('.').to_owned()
                }
                _ => text.to_owned(),
            }
        };
        let row = |row: &str| {
            row.split('\x1f')
                .zip(&types)
                .map(value)
                .collect::<Vec<_>>()
                .join("|")
        };
        rows.map(row).collect()
    }

    pub fn tables(&self) -> Vec<String> {
        if !self.0.exists() {
            return Vec::new();
        }
        self.rows("select table_name from duckdb_tables()")
    }
}
