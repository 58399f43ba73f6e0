//! Works out how to undo a load that has no undo data, where the archive gives an exact result.

use crate::archive::Archive;
use crate::destination::Transactions;
use crate::destination::{Destination, LOAD_ID};
use crate::engine::session::Session;
use crate::ledger::{Ledger, LoadRecord, UndoRecord};
use crate::model::decision::Mode;
use crate::model::{Error, LoadRows, Result, RowChanges, TableName, Undo};

#[derive(Clone, Copy)]
pub struct ArchiveUndo<'a> {
    destination: &'a dyn Destination,
    ledger: &'a Ledger,
    archive: &'a Archive,
}

/// Returns the hint that names the command which takes any load out, by rebuilding its table.
pub fn rebuild_hint(record: &LoadRecord) -> String {
    match record.queue.feed() {
        Some(feed) => format!(
            "`loadgate replay {feed} --without {}` rebuilds the table from the other files",
            record.id()
        ),
        None => "`loadgate load --again` loads an earlier file".to_owned(),
    }
}

fn refusal(record: &LoadRecord, cause: impl std::fmt::Display) -> Error {
    Error::refused(format!(
        "load {} cannot be rolled back: {cause}",
        record.id()
    ))
}

impl<'a> ArchiveUndo<'a> {
    pub fn new(session: &'a Session) -> Self {
        Self {
            destination: &*session.destination,
            ledger: &session.ledger,
            archive: &session.archive,
        }
    }

    /// Returns undo data that removes the load's rows, and loads again the file that it replaced.
    pub fn plan(&self, record: &LoadRecord, table: &TableName) -> Result<UndoRecord> {
        let mode = self.ledger.contract_of(record)?.spec.table.mode;
        let existing = self.destination.describe(table)?;
        let is_stamped = existing.is_some_and(|it| it.column(LOAD_ID).is_some());
        let overwrote = |it: &RowChanges| it.updated + it.unchanged + it.deleted > 0;
        let no_undo_data = |cause: &str| {
            let cause = format!(
                "it is past `rollback_depth` or a replay has rewritten it, so it has no undo data; and {cause}"
            );
            refusal(record, cause).with_hint(rebuild_hint(record))
        };
        let (written, replaced) = match mode {
            Mode::Replace => (LoadRows::All, self.replaced_snapshot(record)?),
            Mode::Append if !is_stamped => {
                let cause = "it was appended to a table that has no _load_id column, so its rows \
                             cannot be told from the others";
                return Err(refusal(record, cause));
            }
            Mode::Append => {
                let mut versions = self.ledger.replacements(&record.queue)?;
                versions.retain(|(_, by)| *by == record.id());
                if versions.len() > 1 {
                    return Err(no_undo_data("it replaced several files"));
                }
                let version = versions.pop().map(|(id, _)| self.ledger.load_record(id));
                (LoadRows::Stamped, version.transpose()?)
            }
            _ if is_stamped && record.effect.as_ref().is_some_and(|it| !overwrote(it)) => {
                (LoadRows::Stamped, None)
            }
            _ => return Err(no_undo_data("it changed rows of earlier loads")),
        };
        if let Some(replaced) = &replaced {
            if self.destination.capabilities().transactions == Transactions::None {
                let cause =
                    "this database cannot remove its rows and load an earlier file in one step";
                return Err(no_undo_data(cause));
            }
            self.check_can_load_again(record, replaced, table)?;
        }
        Ok(UndoRecord {
            undo: Undo {
                load: record.id(),
                table: table.clone(),
                written,
                kept: false,
                merged: false,
                key: Vec::new(),
                empty_keys_match: false,
                snapshots: None,
                kept_rows: None,
                attempt: None,
            },
            reload: replaced.map(|it| it.id()),
            made: None,
            mark: None,
        })
    }

    /// Returns the load whose rows were the table's only ones before this one, if it had any rows.
    fn replaced_snapshot(&self, record: &LoadRecord) -> Result<Option<LoadRecord>> {
        if let Some(later) = self.ledger.later_in_table(record)? {
            return Err(refusal(
                record,
                format!("its rows are no longer in the table, which now has those of load {later}"),
            )
            .with_hint(format!(
                "to go back past it, roll back each load in turn; or {}",
                rebuild_hint(record)
            )));
        }
        let mut earlier = self
            .ledger
            .published_in(std::slice::from_ref(&record.load.table))?;
        earlier.retain(|it| it.id() != record.id());
        let before = earlier.pop();
        let was_snapshot = |it: &LoadRecord| {
            Ok::<_, Error>(self.ledger.contract_of(it)?.spec.table.mode == Mode::Replace)
        };
        let rows_before = before.as_ref().map_or(0, LoadRecord::rows_in_table);
        let removed = record
            .effect
            .as_ref()
            .map(|it| it.deleted + it.updated + it.unchanged);
        let is_exact = match &before {
            Some(before) => was_snapshot(before)? && removed.is_none_or(|rows| rows == rows_before),
            None => removed == Some(0) && !self.has_earlier_load(record)?,
        };
        if is_exact {
            return Ok(before);
        }
        Err(refusal(
            record,
            "it has no undo data, and the rows that it replaced were not exactly one file's",
        )
        .with_hint(rebuild_hint(record)))
    }

    /// Whether its series has another published load, as in a table that the feed no longer loads.
    fn has_earlier_load(&self, record: &LoadRecord) -> Result<bool> {
        let series = record.arrived.facts.series_key();
        let is_earlier =
            |it: &LoadRecord| it.id() != record.id() && it.arrived.facts.series_key() == series;
        Ok(self
            .ledger
            .published_loads(&record.queue)?
            .iter()
            .any(is_earlier))
    }

    fn check_can_load_again(
        &self,
        record: &LoadRecord,
        replaced: &LoadRecord,
        table: &TableName,
    ) -> Result<()> {
        let file = format!(
            "load {} ({}), which it replaced,",
            replaced.id(),
            replaced.load.file
        );
        if self
            .archive
            .first_missing(&replaced.arrived.files)?
            .is_some()
        {
            return Err(
                refusal(record, format!("{file} is no longer in the archive"))
                    .with_hint("deliver that file again, which puts it back there"),
            );
        }
        let masks = self.ledger.made_table(table)?.unwrap_or_default().masks;
        match self
            .ledger
            .contract_of(replaced)?
            .spec
            .unmasked(masks.keys())
        {
            Some(name) => Err(refusal(
                record,
                format!("{file} was loaded before {name} had a mask"),
            )
            .with_hint(rebuild_hint(record))),
            None => Ok(()),
        }
    }
}
