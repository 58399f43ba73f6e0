//! Answers for the ledger while a group of loads is evaluated, with few queries.
//!
//! A load that is unrelated to every other has no versions and no duplicates, and the rest of what
//! its evaluation asks is the same for its whole series. The queue and the table must be locked.

use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::Hash;

use jiff::civil::DateTime;

use super::history::History;
use super::past_load::PastLoad;
use crate::ledger::{Ledger, LoadRecord, MadeTable, Previous, Queue, RecentLoad};
use crate::model::{Erasures, LoadId, Result, TableName};

/// The answers to one question.
struct Answers<K, V>(RefCell<HashMap<K, V>>);

impl<K, V> Default for Answers<K, V> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<K: Eq + Hash, V: Clone> Answers<K, V> {
    fn get(&self, key: K, ask: impl FnOnce() -> Result<V>) -> Result<V> {
        if let Some(known) = self.0.borrow().get(&key) {
            return Ok(known.clone());
        }
        let answer = ask()?;
        self.0.borrow_mut().insert(key, answer.clone());
        Ok(answer)
    }
}

/// Every load that it is asked about must be among [`Ledger::unrelated_loads`].
pub struct UnrelatedHistory<'a> {
    ledger: &'a Ledger,
    priors: Answers<String, Vec<LoadRecord>>,
    previous: Answers<String, Option<PastLoad>>,
    has_loads: Answers<Queue, bool>,
    made: Answers<TableName, Option<MadeTable>>,
    erasures: Answers<Queue, Erasures>,
}

/// Whether the load's content is its bytes, and so is known to be in no other load.
fn is_plain(record: &LoadRecord) -> bool {
    let content = record.arrived.content_sha256();
    content.is_none_or(|content| content == record.load.sha256)
}

impl<'a> UnrelatedHistory<'a> {
    pub fn new(ledger: &'a Ledger) -> Self {
        Self {
            ledger,
            priors: Answers::default(),
            previous: Answers::default(),
            has_loads: Answers::default(),
            made: Answers::default(),
            erasures: Answers::default(),
        }
    }
}

impl History for UnrelatedHistory<'_> {
    fn priors(&self, record: &LoadRecord) -> Result<Vec<LoadRecord>> {
        let ask = || self.ledger.priors(record);
        if !is_plain(record) {
            return ask();
        }
        self.priors.get(record.arrived.facts.series_key(), ask)
    }

    fn other_versions(&self, _: &LoadRecord) -> Result<Vec<LoadRecord>> {
        Ok(Vec::new())
    }

    fn ended_at_path(&self, _: &Queue, _: &str) -> Result<Vec<LoadRecord>> {
        Ok(Vec::new())
    }

    fn ended_with_name(&self, queue: &Queue, name: &str) -> Result<Vec<LoadRecord>> {
        if !self
            .has_loads
            .get(queue.clone(), || self.ledger.has_loads(queue))?
        {
            return Ok(Vec::new());
        }
        self.ledger.ended_with_name(queue, name)
    }

    fn same_content_elsewhere(&self, record: &LoadRecord) -> Result<Vec<LoadRecord>> {
        if is_plain(record) {
            return Ok(Vec::new());
        }
        self.ledger.same_content_elsewhere(record)
    }

    fn previous(&self, record: &LoadRecord, which: Previous) -> Result<Option<PastLoad>> {
        let ask = || History::previous(self.ledger, record, which);
        self.previous.get(record.arrived.facts.series_key(), ask)
    }

    fn recent_loads(&self, record: &LoadRecord, limit: u64) -> Result<Vec<RecentLoad>> {
        self.ledger.recent_loads(record, limit)
    }

    fn last_of_unknown_series(&self, record: &LoadRecord) -> Result<Option<PastLoad>> {
        History::last_of_unknown_series(self.ledger, record)
    }

    fn last_published(&self, queue: &Queue) -> Result<Option<LoadRecord>> {
        self.ledger.last_published(queue)
    }

    fn last_in_table(&self, queue: &Queue, table: &str) -> Result<Option<LoadRecord>> {
        self.ledger.last_in_table(queue, table)
    }

    fn newer_than(&self, record: &LoadRecord) -> Result<Vec<LoadId>> {
        self.ledger.newer_than(record)
    }

    fn made_table(&self, table: &TableName) -> Result<Option<MadeTable>> {
        self.made
            .get(table.clone(), || self.ledger.made_table(table))
    }

    fn dated_from(&self, queue: &Queue, from: DateTime) -> Result<Vec<LoadRecord>> {
        self.ledger.dated_from(queue, from)
    }

    fn past_load(&self, record: &LoadRecord) -> Result<PastLoad> {
        self.ledger.past_load(record)
    }

    fn erasures(&self, queue: &Queue) -> Result<Erasures> {
        self.erasures
            .get(queue.clone(), || self.ledger.erasures(queue))
    }
}
