//! `load` with no contract: writes one for each table, which then goes the way of any other.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::arrivals::Candidate;
use super::fit::Target;
use super::load::Batch;
use super::session::Session;
use super::{LoadOptions, Project};
use crate::config::Contract;
use crate::ledger::Queue;
use crate::model::decision::Mode;
use crate::model::{Error, NameFacts, Result, TableName, snake_case};
use crate::source::{Listed, is_never_data};

/// Whether a file in a folder is taken without being asked for.
pub fn is_usual(path: &str) -> bool {
    let extension = Path::new(path).extension().unwrap_or_default();
    !is_never_data(path)
        && ["csv", "tsv", "tab", "txt"].iter().any(|usual| extension.eq_ignore_ascii_case(usual))
}

impl LoadOptions {
    fn effective_mode(&self) -> Mode {
        self.mode.unwrap_or(if self.key.is_empty() { Mode::Append } else { Mode::Upsert })
    }

    /// The contract of files that have none.
    pub(super) fn contract(&self, table: &str) -> Result<Contract> {
        let mut all = self.clone();
        let TableName { schema, name } = TableName::parse(table);
        all.set("files.pattern", "*").set("table.name", name).set("table.schema", schema);
        all.set("table.mode", self.effective_mode().as_str()).set("table.key", self.key.clone());
        all.set("files.on_resend", if self.mode.is_some() { "append" } else { "replace" });
        Contract::generated(table, all.keys.to_string())
    }

    pub(super) fn table_of(&self, file: &Listed) -> Result<String> {
        if let Some(table) = &self.table {
            return Ok(table.clone());
        }
        let name =
            if self.keep_extension { file.native.file_name() } else { file.native.file_stem() };
        let name = snake_case(&name.unwrap_or_default().to_string_lossy());
        if name.is_empty() || file.is_piped() {
            return Err(Error::config(format!("{} has no name to give a table", file.path))
                .with_hint("name one with --table, or use --feed"));
        }
        Ok(name)
    }
}

impl Project {
    pub(super) fn inferred_batches(
        &self,
        paths: &[PathBuf],
        options: &LoadOptions,
    ) -> Result<Vec<Batch>> {
        let mut tables: IndexMap<String, Vec<Listed>> = IndexMap::new();
        for file in self.select(paths, options, &is_usual)? {
            tables.entry(options.table_of(&file)?).or_default().push(file);
        }
        let batch = |(table, files): (String, Vec<Listed>)| {
            let contract = options.contract(&table)?;
            let mut candidates = Vec::<Candidate>::new();
            for file in files {
                // The same file is the same delivery however its path is typed.
                let known_as = file.native.strip_prefix(&self.folder).unwrap_or(&file.native);
                let delivery = NameFacts::default().delivery(&known_as.to_string_lossy());
                let candidate =
                    self.candidate(&contract.terms.files, file, NameFacts::default())?;
                match candidates.first_mut() {
                    // One after another, each file would replace the one before.
                    Some(set) if options.mode == Some(Mode::Replace) => {
                        set.files.extend(candidate.files)
                    }
                    _ => candidates.push(Candidate { delivery, ..candidate }),
                }
            }
            Ok(Batch { queue: Queue::of_table(&contract.table_template()), contract, candidates })
        };
        tables.into_iter().map(batch).collect()
    }
}

impl Session<'_> {
    /// Keeps a load with no contract away from the tables that are somebody else's.
    pub fn admit(&self, batch: &Batch, options: &LoadOptions) -> Result<()> {
        if batch.queue.feed().is_some() {
            return Ok(());
        }
        let table = self.destination.locate(&batch.contract.table_template())?;
        let target = Target::find(self.view(), table.clone()).map_err(Error::config)?;
        let last_feed = target.made.as_ref().and_then(|made| made.feed.as_deref());
        for (name, contract) in &self.project.feeds {
            let theirs = contract
                .as_ref()
                .ok()
                .map(|it| self.destination.locate(&it.table_template()))
                .transpose()?;
            if last_feed == Some(name)
                || theirs.is_some_and(|theirs| theirs.identity() == table.identity())
            {
                return Err(Error::config(format!("the table {table} is the feed {name}'s"))
                    .with_hint(format!("use --feed {name}, or name another table with --table")));
            }
        }
        match (target.exists(), &target.made, options.mode) {
            (true, None, None) => Err(Error::config(format!(
                "the table {table} exists, and loadgate did not make it"
            ))
            .with_hint("say what to do with its rows: --mode append, replace or upsert")),
            // Its files' rows went with it, so they are no longer duplicates.
            (false, ..) => {
                let _lease = self.lease_queue(&batch.queue)?;
                match self.destination.describe(&table)? {
                    None => self.ledger.displace_all(&batch.queue, 0),
                    Some(_) => Ok(()),
                }
            }
            _ => Ok(()),
        }
    }
}
