//! `processes/NAME.toml`: SQL or a command to run after loads.

use std::collections::BTreeMap;
use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::document::{Document, LintError};
use super::process_sql::strip_transaction;
use super::scalars::{OneOrMore, TimeSpan};
use super::schedule::Due;
use crate::model::wording::suggestion;
use crate::model::{Error, Result};

/// A process, `processes/NAME.toml`, with one of `sql`, `sql_file`, `command` and `remote`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "loadgate process")]
pub struct ProcessSpec {
    /// The feeds and processes that it follows. With none, only `schedule` or `process run` starts it.
    #[serde(default)]
    pub after: OneOrMore<String>,
    /// It is ready when all of them have succeeded since it last did, or any; with `"settled"`, a
    /// held, refused or stale file counts too. Default: all.
    #[serde(default)]
    pub wait: Readiness,
    /// A cron expression in the project's time zone, such as `"0 2 * * *"`. It then also runs once
    /// one of those times has passed since it last ran, however many were missed.
    pub schedule: Option<Due>,
    /// Statements to run in the destination: as one transaction, where it can have one.
    pub sql: Option<String>,
    /// A file of them, beside this one or in the project's folder.
    pub sql_file: Option<String>,
    /// A program and its arguments, run in the project's folder with no shell.
    #[serde(default)]
    pub command: Vec<String>,
    /// The sender whose `process work` runs it, on another machine.
    pub remote: Option<String>,
    /// How often to try again at once. Default: 0.
    #[serde(default)]
    pub retries: u8,
    /// How long one try may take. Default: `"30m"`.
    #[serde(default = "half_an_hour")]
    pub timeout: TimeSpan,
}

impl ProcessSpec {
    /// Returns the key at which an error in the SQL points.
    fn sql_key(&self) -> &'static str {
        if self.sql_file.is_some() {
            "sql_file"
        } else {
            "sql"
        }
    }
}

fn half_an_hour() -> TimeSpan {
    TimeSpan::seconds(1800)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Readiness {
    #[default]
    All,
    Any,
    Settled,
}

#[derive(Clone, Debug)]
pub struct Process {
    pub name: String,
    /// The definition. If it has a `sql_file`, `sql` holds that file's text.
    pub spec: ProcessSpec,
    /// A hash of the SQL, the command, the remote sender and the timeout.
    pub hash: String,
    /// Whether the SQL was written between `BEGIN` and `COMMIT`.
    pub wants_transaction: bool,
    document: Document,
}

pub type Processes = BTreeMap<String, Result<Process>>;

impl Process {
    pub fn read(project: &Path, name: &str) -> Result<Self> {
        let shown = format!("processes/{name}.toml");
        let document = Document::read(&project.join(&shown), &shown)?;
        let mut spec: ProcessSpec = document.parse()?;
        let report = |key, message: String| document.fail_on(&[LintError::new(&[key], message)]);
        let actions = [
            spec.sql.is_some(),
            spec.sql_file.is_some(),
            !spec.command.is_empty(),
            spec.remote.is_some(),
        ];
        if actions.iter().filter(|is_set| **is_set).count() != 1 {
            report(
                "",
                "a process has one of `sql`, `sql_file`, `command` and `remote`".to_owned(),
            )?;
        }
        if let Some(file) = &spec.sql_file {
            let mut path = project.join("processes").join(file);
            if !path.exists() {
                path = project.join(file);
            }
            match fs_err::read_to_string(path) {
                Ok(text) => spec.sql = Some(text.trim_start_matches('\u{feff}').to_owned()),
                Err(error) => report("sql_file", error.to_string())?,
            }
        }
        let sql_key = spec.sql_key();
        let mut wants_transaction = false;
        if let Some(sql) = &mut spec.sql {
            match strip_transaction(sql) {
                Ok(bare) => {
                    wants_transaction = bare != *sql;
                    *sql = bare;
                }
                Err(error) => report(sql_key, error.to_string())?,
            }
        }
        let hash = hex::encode(Sha256::digest(format!(
            "{:?}",
            (&spec.sql, &spec.command, &spec.remote, spec.timeout.0)
        )));
        Ok(Self {
            name: name.to_owned(),
            spec,
            hash,
            wants_transaction,
            document,
        })
    }

    /// Returns the error for a process that asks for a transaction, and for this `reason` cannot
    /// have one.
    pub fn no_transaction_error(&self, reason: &str) -> Option<Error> {
        let key = self.spec.sql_key();
        let message = format!("{reason}, so there is no BEGIN and COMMIT");
        self.document
            .fail_on(&[LintError::new(&[key], message)])
            .err()
    }

    /// Returns the feeds and processes that this one follows, directly or indirectly.
    pub fn upstream<'a>(&'a self, all: &'a Processes) -> Vec<&'a str> {
        let mut found: Vec<&str> = Vec::new();
        let mut next = vec![self];
        while let Some(process) = next.pop() {
            for name in process.spec.after.iter() {
                if !found.contains(&name.as_str()) {
                    found.push(name);
                    next.extend(all.get(name).into_iter().flatten());
                }
            }
        }
        found
    }

    /// Checks `after` for unknown names and cycles, and that no feed has this process's name.
    pub fn lint(&self, all: &Processes, feeds: &[&str]) -> Result<()> {
        let known: Vec<_> = all
            .keys()
            .map(String::as_str)
            .chain(feeds.iter().copied())
            .collect();
        let follows = |process: &&Process| process.upstream(all).contains(&self.name.as_str());
        let upstream = self
            .upstream(all)
            .into_iter()
            .filter_map(|name| all.get(name)?.as_ref().ok());
        let cycle: Vec<_> = upstream
            .filter(follows)
            .map(|process| process.name.as_str())
            .collect();
        let message = match self
            .spec
            .after
            .iter()
            .find(|name| !known.contains(&name.as_str()))
        {
            Some(name) => {
                format!(
                    "there is no feed or process `{name}`: {}",
                    suggestion(name, known)
                )
            }
            None if feeds.contains(&self.name.as_str()) => {
                format!("a feed is named {} too", self.name)
            }
            None if cycle.is_empty() => return Ok(()),
            None => format!(
                "these processes wait for each other in a cycle: {}",
                cycle.join(", ")
            ),
        };
        self.document
            .fail_on(&[LintError::new(&["after"], message)])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The ledger stores this hash. If it changed, every process would look edited.
    #[test]
    fn the_hash_is_that_of_format_1() {
        let folder = tempfile::tempdir().unwrap();
        fs_err::create_dir(folder.path().join("processes")).unwrap();
        fs_err::write(folder.path().join("processes/p.toml"), "sql = 'select 1'").unwrap();
        let hashed = r#"(Some("select 1"), [], None, 1800s)"#;
        assert_eq!(
            Process::read(folder.path(), "p").unwrap().hash,
            hex::encode(Sha256::digest(hashed))
        );
    }
}
