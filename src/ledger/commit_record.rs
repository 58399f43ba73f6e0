//! What the ledger is to say once a table has changed.
//!
//! It is plain data, so that it can be stored before the change and written by another worker.

use jiff::Timestamp;

use super::{AsRead, Inputs, LoadRecord, MadeTable, SupersedeScope, UndoRecord};
use crate::model::{CheckFigure, Load, LoadId, Reject, RowChanges, TableName};

#[derive(Default)]
pub struct CommitRecord {
    /// What one of loadgate's own tables is now like, if that is news.
    pub schema: Option<(TableName, MadeTable)>,
    pub change: Option<LedgerChange>,
}

pub enum LedgerChange {
    Published(Box<PublishedLoad>),
    /// Loads that only append, and that neither displace nor supersede any other.
    PublishedGroup(Vec<PublishedLoad>),
    RolledBack(Box<LoadRecord>),
    Replayed(Replayed),
    Erased(ErasedRows),
    ProcessRan(ProcessRan),
}

pub struct ErasedRows {
    /// How many rows the table now has of each load that the erasure took rows from.
    pub rows_written: Vec<(LoadId, u64)>,
    /// Each undo copy that lost rows, with its load's effect as that is now counted.
    pub undo_copies: Vec<(UndoRecord, Option<RowChanges>)>,
}

/// A process's SQL has succeeded.
pub struct ProcessRan {
    pub process: String,
    pub run: i64,
    pub inputs: Inputs,
}

/// A load, with all that reading it found.
#[derive(Clone)]
pub struct StoredReading {
    pub record: LoadRecord,
    /// Of each check. A load's own JSON leaves them out.
    pub figures: Vec<Vec<CheckFigure>>,
    pub rejects: Vec<Reject>,
    pub as_read: Option<AsRead>,
}

impl StoredReading {
    /// Returns a copy in which the load's checks have their figures again.
    pub fn with_figures(&self) -> Self {
        let mut copy = self.clone();
        for (check, figures) in copy.record.load.checks.iter_mut().zip(&self.figures) {
            check.figures.clone_from(figures);
        }
        copy
    }
}

pub struct PublishedLoad {
    pub reading: StoredReading,
    pub displaces: Vec<LoadId>,
    pub supersedes: SupersedeScope,
    pub undo: Option<UndoRecord>,
    pub rollback_depth: u16,
}

#[derive(Default)]
pub struct Replayed {
    pub at: Timestamp,
    pub readings: Vec<StoredReading>,
    pub undo_records: Vec<(LoadId, Option<UndoRecord>)>,
    /// In a rehearsal: the loads that are new to its ledger, those that the project's own ledger
    /// lacks, and which have given way to which.
    pub adopted: Vec<LoadRecord>,
    pub withdrawn: Vec<LoadRecord>,
    pub displacements: Vec<(LoadId, LoadId)>,
}

impl CommitRecord {
    /// Returns the loads whose status it sets.
    pub fn loads(&self) -> Vec<&Load> {
        match &self.change {
            Some(LedgerChange::Published(one)) => vec![&one.reading.record.load],
            Some(LedgerChange::PublishedGroup(all)) => {
                all.iter().map(|it| &it.reading.record.load).collect()
            }
            Some(LedgerChange::RolledBack(record)) => vec![&record.load],
            _ => Vec::new(),
        }
    }
}
