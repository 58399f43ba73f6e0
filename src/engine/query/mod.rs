//! Answers the commands' and pages' questions about what has happened. It never writes or locks.

mod browse;
pub mod calendar;
pub mod rejects_csv;
pub mod source_counts;
pub mod status;
pub mod unloaded_files;
pub mod wait;

use std::io::Read;
use std::time::Duration;

pub use self::browse::ClearValues;
use crate::archive::Archive;
use crate::destination::LOAD_ID;
use crate::engine::load::context::TextRows;
use crate::engine::load::past_load::PastLoad;
use crate::engine::session::ReadOnlySession;
use crate::ledger::{Ledger, LoadRecord, TraceEvent, TraceFilter};
use crate::model::{DeliveredFile, Error, Load, LoadId, Reject, Result, Status};
use crate::project::Runtime;
use crate::project::storage::Storage;
use crate::sql::Query;

const STAGED_ROWS_TIMEOUT: Duration = Duration::from_secs(10);

/// Answers questions from the ledger. While there is no ledger, every list is empty.
pub struct Queries<'a> {
    session: ReadOnlySession<'a>,
}

impl<'a> Queries<'a> {
    pub fn open(runtime: &'a Runtime) -> Result<Self> {
        Ok(Self {
            session: ReadOnlySession::open(runtime)?,
        })
    }

    /// Runs a query on the ledger, or returns an empty result if there is no ledger yet.
    fn read<T: Default>(&self, query: impl FnOnce(&Ledger) -> Result<T>) -> Result<T> {
        self.session.ledger.as_ref().map_or(Ok(T::default()), query)
    }

    fn record(&self, id: LoadId) -> Result<(&Ledger, LoadRecord)> {
        let ledger = self
            .session
            .ledger
            .as_ref()
            .ok_or_else(|| Ledger::no_such_load(id))?;
        Ok((ledger, ledger.load_record(id)?))
    }

    /// Returns the last `limit` loads of a feed, of a table that has no feed, or of everything.
    /// With `statuses`, only the loads that have one of them count.
    pub fn history(
        &self,
        name: Option<&str>,
        statuses: &[Status],
        limit: Option<u64>,
    ) -> Result<Vec<Load>> {
        let loads: Vec<_> = self.read(|ledger| {
            let records = ledger.history(name, statuses, limit)?;
            records
                .into_iter()
                .map(|record| ledger.load_details(record))
                .collect()
        })?;
        let config = &self.session.runtime.config;
        if let Some(name) = name
            && loads.is_empty()
            && !config.feeds.contains_key(name)
            && self
                .read(|ledger| ledger.history(Some(name), &[], Some(1)))?
                .is_empty()
        {
            config.contract(name)?;
        }
        Ok(loads)
    }

    /// Returns one load, with its checks and its first rejects.
    pub fn show(&self, id: LoadId) -> Result<Load> {
        let (ledger, record) = self.record(id)?;
        let mut load = ledger.load_details(record)?;
        if load.status == Status::Held {
            load.staged_table = self.session.destination.staged_name(id)?;
        }
        Ok(load)
    }

    /// Calls `each` with all of a load's rejects. If the ledger has only some, or only the start of
    /// one, the archived file is read again under the contract that it was loaded with.
    pub fn rejects(&self, id: LoadId, each: &mut dyn FnMut(&Reject) -> Result<()>) -> Result<()> {
        let runtime = self.session.runtime;
        let (ledger, record) = self.record(id)?;
        let stored = ledger.rejects(id, record.load.rows_rejected)?;
        let storage = Storage::new(runtime);
        let archive = storage.archive()?;
        let is_truncated = |reject: &Reject| reject.row.ends_with('…') || reject.row.contains('␀');
        let is_complete =
            stored.len() as u64 == record.load.rows_rejected && !stored.iter().any(is_truncated);
        if is_complete
            && (stored.is_empty() || !can_read_hidden_columns(ledger, &archive, &record)?)
        {
            return stored.iter().try_for_each(each);
        }
        let open = storage.opener(&archive);
        PastLoad::of(ledger, record)?.read(&runtime.read_context, &open, |reader, columns| {
            reader.shows_hidden = true;
            // A pass's rejects are final only if no further pass is needed, so check that first.
            match reader.pass(columns, &mut (), &mut |_| Ok(()))? {
                Some(_) => reader.pass(columns, &mut (), each),
                None => Ok(None),
            }
        })
    }

    /// Returns the first rows of a held load, without loadgate's own columns.
    pub fn staged_rows(&self, id: LoadId, limit: usize) -> Result<TextRows> {
        let destination = &self.session.destination;
        let mut grid = TextRows::default();
        let Some(staged) = destination.staged_name(id)? else {
            return Ok(grid);
        };
        let text = format!("SELECT * FROM {staged} LIMIT {limit}");
        destination.run_query(
            &Query {
                with: &[],
                text: &text,
                timeout: Some(STAGED_ROWS_TIMEOUT),
            },
            &mut grid,
        )?;
        // loadgate's own columns come last.
        let width = grid
            .columns
            .iter()
            .take_while(|name| !matches!(name.as_str(), "_line" | LOAD_ID))
            .count();
        grid.columns.truncate(width);
        for row in &mut grid.rows {
            row.truncate(width);
        }
        Ok(grid)
    }

    pub fn files_of(&self, id: LoadId) -> Result<Vec<DeliveredFile>> {
        let (_, record) = self.record(id)?;
        Ok(record.arrived.files)
    }

    /// Returns the name and the bytes of one of a load's files.
    pub fn open_delivered_file(
        &self,
        id: LoadId,
        index: usize,
    ) -> Result<(String, Box<dyn Read + Send>)> {
        let files = self.files_of(id)?;
        let file = files
            .get(index)
            .ok_or_else(|| Error::config(format!("load {id} has no such file")))?;
        let archive = Storage::new(self.session.runtime).archive()?;
        Ok((file.file_name().to_owned(), archive.open(&file.sha256)?))
    }

    /// Returns, for each feed and status, the number of loads, rows loaded and rows rejected.
    pub fn totals(&self) -> Result<Vec<(String, String, [u64; 3])>> {
        self.read(Ledger::totals)
    }

    pub fn trace(&self, filter: &TraceFilter) -> Result<Vec<TraceEvent>> {
        self.read(|ledger| ledger.trace_events(filter))
    }
}

/// Returns whether a load has ignored or masked columns, whose values the ledger's rejects lack, and the
/// archive still has its files.
fn can_read_hidden_columns(
    ledger: &Ledger,
    archive: &Archive,
    record: &LoadRecord,
) -> Result<bool> {
    let contract = ledger.contract_of(record)?;
    Ok(contract.spec.has_hidden_columns()
        && archive.first_missing(&record.arrived.files)?.is_none())
}
