//! The record of what happened: loads, rejects, the files seen, the tables made.
//!
//! Its tables are private and carry a format version. Its views are public.

mod alerts;
mod arrival;
mod browse;
mod commit_record;
mod contracts;
mod dates;
mod deliveries;
mod differences;
mod earlier_loads;
mod erasures;
mod feeds;
mod groups;
mod intents;
mod load_record;
mod loads;
mod locks;
mod many_rows;
mod migrations;
mod published;
mod pushes;
mod queue;
mod readings;
mod renaming;
mod runs;
mod sender_files;
pub mod stored;
mod superseding;
mod tables;
mod text_search;
mod trace;
mod undo;

use std::rc::Rc;

pub use self::alerts::StoredAlert;
pub use self::arrival::{Arrived, Doubt, Pushed};
pub use self::browse::{LoadFilter, Slice, Window};
pub use self::commit_record::{
    CommitRecord, ErasedRows, LedgerChange, ProcessRan, PublishedLoad, Replayed, StoredReading,
};
pub use self::deliveries::DeliveryRecord;
pub use self::differences::StoredDifference;
pub use self::earlier_loads::{Previous, RecentLoad};
pub use self::erasures::{ErasureRecord, Replacement};
pub use self::feeds::{FeedRecord, SeenFile};
pub use self::intents::Intent;
pub use self::load_record::{AsRead, LoadRecord, ReferenceOutcome};
#[cfg(feature = "postgres")]
pub use self::locks::Worker;
pub use self::locks::{FileLocks, IfTaken, Lock, Locks};
pub use self::queue::Queue;
pub use self::runs::{Inputs, Run, RunStatus};
pub use self::superseding::SupersedeScope;
pub use self::tables::{HistoryTable, MadeTable};
pub use self::trace::{TraceEvent, TraceFilter, TraceListener};
pub use self::undo::UndoRecord;
use crate::model::{Error, Result};
use crate::sql::Sql;

/// The kinds of database that can hold a ledger.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Sqlite,
    Postgres,
}

/// A connection to the database that holds a ledger, or will.
pub struct LedgerConnection {
    pub engine: Engine,
    pub sql: Rc<dyn Sql>,
    pub locks: Box<dyn Locks>,
}

pub struct Ledger {
    engine: Engine,
    sql: Rc<dyn Sql>,
    locks: Box<dyn Locks>,
    /// Is called with each trace event as it is written.
    pub watcher: Option<TraceListener>,
}

impl Ledger {
    /// Returns the ledger in this database, if it has one.
    pub fn find(connection: LedgerConnection) -> Result<Option<Self>> {
        let exists = migrations::upgrade(&*connection.sql, connection.engine)?;
        Ok(exists.then(|| Self::on(connection)))
    }

    pub fn find_or_create(connection: LedgerConnection) -> Result<Self> {
        if !migrations::upgrade(&*connection.sql, connection.engine)? {
            migrations::migrate(&*connection.sql, connection.engine)?;
        }
        Ok(Self::on(connection))
    }

    fn on(LedgerConnection { engine, sql, locks }: LedgerConnection) -> Self {
        Self {
            engine,
            sql,
            locks,
            watcher: None,
        }
    }

    /// Takes the lock `name`, and waits for it if need be.
    pub fn lock(&self, name: &str) -> Result<Box<dyn Lock + '_>> {
        let lock = self.locks.take(name, IfTaken::Wait)?;
        lock.ok_or_else(|| Error::failed(format!("{name} is busy")))
    }

    /// Takes the right to work on a queue. It is taken before any table's lock.
    pub fn lock_queue(&self, queue: &Queue) -> Result<Box<dyn Lock + '_>> {
        self.lock(queue.as_str())
    }

    pub fn lock_queue_if_free(&self, queue: &Queue) -> Result<Option<Box<dyn Lock + '_>>> {
        self.locks.take(queue.as_str(), IfTaken::GiveUp)
    }

    /// Takes the right to take in a feed's files, or to remove them. A load does not hold it.
    /// `seen_key` is the name under which those files are recorded as seen.
    pub fn lock_intake(&self, seen_key: &str) -> Result<Box<dyn Lock + '_>> {
        self.lock(&format!("intake:{seen_key}"))
    }

    /// Keeps all of what `work` does, in the ledger and in a destination that shares its
    /// connection, or none of it.
    pub fn transaction<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.sql.transaction(work)
    }
}

#[cfg(test)]
mod query_cost_tests;
