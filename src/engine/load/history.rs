//! The questions that an evaluation may ask about earlier loads.
//!
//! The ledger answers them in a run. [`super::predicted_history`] and
//! [`super::unrelated_history`] have the other implementations.

use jiff::civil::DateTime;

use super::past_load::PastLoad;
use crate::ledger::{Ledger, LoadRecord, MadeTable, Previous, Queue, RecentLoad};
use crate::model::{Erasures, LoadId, Result, TableName};

pub trait History {
    /// Returns the ended loads of the record's series that its decision needs.
    fn priors(&self, record: &LoadRecord) -> Result<Vec<LoadRecord>>;

    /// Returns the other versions of the record's delivery, whatever became of them.
    fn other_versions(&self, record: &LoadRecord) -> Result<Vec<LoadRecord>>;

    /// Returns a queue's ended loads of the file at this path, whether compressed or not.
    fn ended_at_path(&self, queue: &Queue, path: &str) -> Result<Vec<LoadRecord>>;

    /// Returns a queue's ended loads whose paths contain this text.
    fn ended_with_name(&self, queue: &Queue, name: &str) -> Result<Vec<LoadRecord>>;

    /// Returns the loads of other queues that have the record's content, and that are published and
    /// not replaced.
    fn same_content_elsewhere(&self, record: &LoadRecord) -> Result<Vec<LoadRecord>>;

    /// Returns the published load that counts as the previous one.
    fn previous(&self, record: &LoadRecord, which: Previous) -> Result<Option<PastLoad>>;

    /// Returns the series' last published loads that are not dated after the record, oldest first.
    fn recent_loads(&self, record: &LoadRecord, limit: u64) -> Result<Vec<RecentLoad>>;

    /// Returns the queue's last published load, if its name was read by another pattern.
    fn last_of_unknown_series(&self, record: &LoadRecord) -> Result<Option<PastLoad>>;

    fn last_published(&self, queue: &Queue) -> Result<Option<LoadRecord>>;

    fn last_in_table(&self, queue: &Queue, table: &str) -> Result<Option<LoadRecord>>;

    /// Returns the published loads of the record's series that are newer than it.
    fn newer_than(&self, record: &LoadRecord) -> Result<Vec<LoadId>>;

    /// Returns what is known of a table that loadgate made.
    fn made_table(&self, table: &TableName) -> Result<Option<MadeTable>>;

    /// Returns the queue's published loads whose file date is `from` or later, in the
    /// order of publishing.
    fn dated_from(&self, queue: &Queue, from: DateTime) -> Result<Vec<LoadRecord>>;

    /// Returns what is needed to read a published load again.
    fn past_load(&self, record: &LoadRecord) -> Result<PastLoad>;

    fn erasures(&self, queue: &Queue) -> Result<Erasures>;

    /// Returns the loads that are only predicted, and whose rows no table has, in order.
    fn predicted(&self) -> &[PastLoad] {
        &[]
    }

    /// Returns a table's definition as the predicted loads would leave it, if they change it.
    fn predicted_table(&self, _: &TableName) -> Option<&MadeTable> {
        None
    }

    /// Returns whether the load is only predicted, so that its table may not exist yet.
    fn is_predicted(&self, id: LoadId) -> bool {
        self.predicted().iter().any(|load| load.record.id() == id)
    }
}

impl History for Ledger {
    fn priors(&self, record: &LoadRecord) -> Result<Vec<LoadRecord>> {
        Ledger::priors(self, record)
    }

    fn other_versions(&self, record: &LoadRecord) -> Result<Vec<LoadRecord>> {
        Ledger::other_versions(self, record)
    }

    fn ended_at_path(&self, queue: &Queue, path: &str) -> Result<Vec<LoadRecord>> {
        Ledger::ended_at_path(self, queue, path)
    }

    fn ended_with_name(&self, queue: &Queue, name: &str) -> Result<Vec<LoadRecord>> {
        Ledger::ended_with_name(self, queue, name)
    }

    fn same_content_elsewhere(&self, record: &LoadRecord) -> Result<Vec<LoadRecord>> {
        Ledger::same_content_elsewhere(self, record)
    }

    fn previous(&self, record: &LoadRecord, which: Previous) -> Result<Option<PastLoad>> {
        let previous = Ledger::previous(self, record, which)?;
        previous
            .map(|previous| PastLoad::of(self, previous))
            .transpose()
    }

    fn last_of_unknown_series(&self, record: &LoadRecord) -> Result<Option<PastLoad>> {
        let last = Ledger::last_of_unknown_series(self, record)?;
        last.map(|last| PastLoad::of(self, last)).transpose()
    }

    fn recent_loads(&self, record: &LoadRecord, limit: u64) -> Result<Vec<RecentLoad>> {
        Ledger::recent_loads(self, record, limit)
    }

    fn last_published(&self, queue: &Queue) -> Result<Option<LoadRecord>> {
        Ledger::last_published(self, queue)
    }

    fn last_in_table(&self, queue: &Queue, table: &str) -> Result<Option<LoadRecord>> {
        Ledger::last_in_table(self, queue, table)
    }

    fn newer_than(&self, record: &LoadRecord) -> Result<Vec<LoadId>> {
        Ledger::newer_than(self, record)
    }

    fn made_table(&self, table: &TableName) -> Result<Option<MadeTable>> {
        Ledger::made_table(self, table)
    }

    fn dated_from(&self, queue: &Queue, from: DateTime) -> Result<Vec<LoadRecord>> {
        Ledger::dated_from(self, queue, from)
    }

    fn past_load(&self, record: &LoadRecord) -> Result<PastLoad> {
        PastLoad::of(self, record.clone())
    }

    fn erasures(&self, queue: &Queue) -> Result<Erasures> {
        Ledger::erasures(self, queue)
    }
}
