//! One load as the ledger keeps it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::from_json;
use crate::config::{DateFrom, Files, Marker};
use crate::model::decision::Prior;
use crate::model::{
    Column, Delivered, Error, Load, LoadId, Moment, NameFacts, Result, Status, TableName,
};
use crate::read::Known;
use crate::sql::Row;

/// The loads that take turns: a feed's, or those with no contract into one table.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Queue(pub(super) String);

impl Queue {
    pub fn of_feed(name: &str) -> Self {
        Self(format!("feed:{name}"))
    }

    pub fn of_table(table: &TableName) -> Self {
        Self(format!("load:{}", table.identity()))
    }

    /// It has no loads, but processes take turns as loads do.
    pub fn of_processes() -> Self {
        Self("processes".to_owned())
    }

    pub fn feed(&self) -> Option<&str> {
        self.0.strip_prefix("feed:")
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// What was known of a load when it arrived.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Arrived {
    /// One, or a set's.
    pub files: Vec<Delivered>,
    /// What the name says; for a set, what its marker's does.
    pub facts: NameFacts,
    pub delivery: String,
    pub file_date: Moment,
    /// Load it even if it is a duplicate.
    pub again: bool,
    /// Load it even if it is stale.
    pub any_age: bool,
    /// The text of its marker, where that holds the sender's totals.
    pub marker: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pushed: Option<Pushed>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pushed {
    pub sender: String,
    /// Such as `SFTP` or `mail`.
    pub way: String,
}

impl Arrived {
    pub fn size(&self) -> u64 {
        self.files.iter().map(|file| file.size).sum()
    }

    /// Reads a single file's name by today's pattern, and says whether that changed anything.
    pub fn read_again(&mut self, files: &Files) -> bool {
        let ([file], false) = (&mut self.files[..], matches!(files.marker, Some(Marker::Set(_))))
        else {
            return false;
        };
        let Some(facts) = files.read_name(&file.path).filter(|facts| *facts != file.facts) else {
            return false;
        };
        if let (None | Some(DateFrom::Name), Some(date)) = (files.date_from, facts.date) {
            self.file_date = date;
        }
        (self.delivery, file.facts, self.facts) =
            (facts.delivery(&file.path), facts.clone(), facts);
        true
    }

    /// A set's hash is that of its files' hashes, sorted, so their names make no difference.
    pub fn sha256(&self) -> String {
        let mut hashes: Vec<&str> = self.files.iter().map(|file| file.sha256.as_str()).collect();
        hashes.sort_unstable();
        match hashes[..] {
            [only] => only.to_owned(),
            _ => hex::encode(Sha256::digest(hashes.join("\n"))),
        }
    }
}

/// What a load was read with beside its contract, so that its rows can be had again as they were.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AsRead {
    pub at: Timestamp,
    /// The table's columns at the time, for a contract that has none.
    pub known: Option<Known>,
    /// The columns that the table made narrower: as the reading offered them, and as they were read.
    pub narrowed: Vec<(Column, Column)>,
    /// What its checks measured, by what was measured and then by group, where the groups are few.
    pub figures: BTreeMap<String, Vec<(String, String)>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub queue: Queue,
    pub arrived: Arrived,
    /// The hash of the contract that it was last judged under.
    pub contract: String,
    /// Its rejects and checks are filled in only by [`Ledger::account`](super::Ledger::account).
    pub load: Load,
}

impl Entry {
    pub(super) const COLUMNS: &str = "id, queue, arrival, contract, table_name, status, reason, \
        rows_read, rows_loaded, rows_dropped, rows_rejected, warnings, settled, received_at, \
        published_at, rules, decided_by, decided_at, members";

    pub fn new(
        queue: Queue,
        arrived: Arrived,
        contract: &str,
        table: String,
        at: Timestamp,
    ) -> Self {
        let load = Load {
            feed: queue.feed().map(str::to_owned),
            table,
            file: arrived.files.first().map(|file| file.path.clone()).unwrap_or_default(),
            file_date: arrived.file_date.to_string(),
            sha256: arrived.sha256(),
            sender: arrived.pushed.as_ref().map(|it| it.sender.clone()),
            received_at: Some(at),
            ..Load::default()
        };
        Self { queue, arrived, contract: contract.to_owned(), load }
    }

    /// 0 for one that is not recorded.
    pub fn id(&self) -> LoadId {
        self.load.id.unwrap_or(0)
    }

    pub fn is_upload_to_table(&self) -> bool {
        self.queue.feed().is_none() && self.arrived.pushed.is_some()
    }

    /// As the decision would see it once published.
    pub fn as_prior(&self) -> Prior {
        Prior {
            id: self.id(),
            file: self.load.file.clone(),
            status: Status::Published,
            sha256: self.load.sha256.clone(),
            size: self.arrived.size(),
            delivery: self.arrived.delivery.clone(),
            name_date: self.arrived.facts.date.map(|date| date.at),
            rows: self.load.rows_loaded,
            displaced: false,
        }
    }

    pub fn received_at(&self) -> Timestamp {
        self.load.received_at.unwrap_or_default()
    }

    pub(super) fn from_row(row: &Row) -> Result<Self> {
        let (queue, arrived) = (Queue(row.text(1)), from_json(&row.text(2))?);
        let received_at = time(row, 13).unwrap_or_default();
        let mut entry = Self::new(queue, arrived, &row.text(3), row.text(4), received_at);
        entry.load = Load {
            id: row.integer(0),
            status: status(&row.text(5))?,
            reason: row.optional(6),
            rows_read: row.count(7),
            rows_loaded: row.count(8),
            rows_dropped: row.count(9),
            rows_rejected: row.count(10),
            warnings: from_json(&row.text(11))?,
            settled: from_json(&row.text(12))?,
            published_at: time(row, 14),
            rules: from_json(&row.text(15))?,
            decided_by: row.optional(16),
            decided_at: time(row, 17),
            members: from_json(&row.text(18))?,
            ..entry.load
        };
        Ok(entry)
    }
}

pub(super) fn time(row: &Row, column: usize) -> Option<Timestamp> {
    row.optional(column)?.parse().ok()
}

pub(super) fn status(word: &str) -> Result<Status> {
    serde_json::from_value(word.into())
        .map_err(|error| Error::failed(error).at("the ledger is damaged"))
}
