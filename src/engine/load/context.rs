//! The project, destination and history that a load is evaluated against.

use super::history::History;
use super::job::Job;
use super::past_load::PastLoad;
use crate::destination::{Address, Destination, ExistingTable};
use crate::ledger::Previous;
use crate::model::Cause;
use crate::model::ErrorKind;
use crate::model::decision::Mode;
use crate::model::{Error, Result, TableName};
use crate::project::{Runtime, TrialDatabase};
use crate::sql::{Query, RowSink};

#[derive(Clone, Copy)]
pub struct LoadContext<'a> {
    pub runtime: &'a Runtime,
    pub address: &'a Address,
    pub destination: &'a dyn Destination,
    pub history: &'a dyn History,
    /// Whether the destination is an empty substitute for one that must not be connected to.
    pub offline: bool,
    /// A table that is locked, and so need not be looked up again.
    pub known_table: Option<&'a KnownTable>,
}

pub struct KnownTable {
    /// Its name as the contract gives it.
    pub named: TableName,
    pub located: TableName,
    pub existing: ExistingTable,
}

impl LoadContext<'_> {
    /// Returns whether the destination is a substitute, which has only what loadgate loads into it.
    pub fn lacks_other_tables(&self) -> bool {
        self.offline || matches!(self.runtime.trial, Some(TrialDatabase::Temporary { .. }))
    }

    /// Returns whether a user's query may have failed only because the destination is a substitute.
    pub fn may_explain(&self, error: &Error) -> bool {
        match self.runtime.trial {
            Some(TrialDatabase::Temporary { has_other_dialect }) => {
                has_other_dialect || error.has_cause(Cause::MissingTable)
            }
            _ => false,
        }
    }

    /// Returns the job's table, as the destination spells it.
    pub fn table(&self, job: Job) -> Result<TableName> {
        let named = job.contract.table_for(&job.record.arrived.facts)?;
        match self.known_table.filter(|known| known.named == named) {
            Some(known) => Ok(known.located.clone()),
            None => self.destination.locate(&named),
        }
    }

    pub fn describe(&self, table: &TableName) -> Result<Option<ExistingTable>> {
        match self.known_table.filter(|known| known.located == *table) {
            Some(known) => Ok(Some(known.existing.clone())),
            None => self.destination.describe(table),
        }
    }

    /// Returns the series' last published load; for a resend, the version that it replaces.
    pub fn previous_load(&self, job: Job) -> Result<Option<PastLoad>> {
        let spec = &job.contract.spec;
        let which = if spec.table.mode == Mode::Replace || spec.appends_resends() {
            Previous::OfSeries
        } else {
            Previous::OfDelivery
        };
        self.history.previous(job.record, which)
    }

    /// Runs one of loadgate's own queries, which must return few rows.
    pub fn query(&self, text: &str) -> Result<TextRows> {
        let mut grid = TextRows::default();
        self.stream(text, &mut grid).map_err(Error::failed)?;
        Ok(grid)
    }

    /// Runs one of loadgate's own queries, and calls `each` with every row.
    pub fn for_each_row(
        &self,
        text: &str,
        each: impl FnMut(&[Option<&str>]) -> Result<()>,
    ) -> Result<()> {
        self.stream(text, &mut EachRow(each))
            .map_err(|error| match error.kind() {
                ErrorKind::Held => Error::failed(error),
                _ => error,
            })
    }

    /// Runs a query with no time limit.
    pub fn stream(&self, text: &str, rows: &mut dyn RowSink) -> Result<()> {
        let query = Query {
            with: &[],
            text,
            timeout: None,
        };
        self.destination.run_query(&query, rows)
    }
}

struct EachRow<F>(F);

impl<F: FnMut(&[Option<&str>]) -> Result<()>> RowSink for EachRow<F> {
    fn start(&mut self, _: Vec<(String, String)>) -> Result<()> {
        Ok(())
    }

    fn row(&mut self, values: &[Option<&str>]) -> Result<()> {
        self.0(values)
    }
}

/// A few rows, as text.
#[derive(Default)]
pub struct TextRows {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Option<String>>>,
}

impl RowSink for TextRows {
    fn start(&mut self, columns: Vec<(String, String)>) -> Result<()> {
        self.columns = columns.into_iter().map(|(name, _)| name).collect();
        Ok(())
    }

    fn row(&mut self, values: &[Option<&str>]) -> Result<()> {
        self.rows.push(
            values
                .iter()
                .map(|value| value.map(str::to_owned))
                .collect(),
        );
        Ok(())
    }
}
