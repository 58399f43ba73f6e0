//! The result of one load, as commands print it and the library returns it.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::wording::{count, quoted};
use super::{Error, ErrorKind, Objection, ReasonCode, RowChanges};

pub type LoadId = i64;

/// What became of a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// Waiting its turn.
    #[default]
    Pending,
    /// In the table.
    Published,
    /// Read, but not fit to publish. The table is untouched.
    Held,
    /// Not readable under the contract. The table is untouched.
    Refused,
    /// Older than the contract allows.
    Stale,
    /// Excluded, a duplicate, or superseded.
    Skipped,
    /// Not loaded, through no fault of the file's. The next run tries again.
    Failed,
    /// Dropped by a person.
    Discarded,
    /// Published, and then undone by a person.
    RolledBack,
}

impl Status {
    /// Returns the status as it is written in JSON and in the ledger.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Published => "published",
            Self::Held => "held",
            Self::Refused => "refused",
            Self::Stale => "stale",
            Self::Skipped => "skipped",
            Self::Failed => "failed",
            Self::Discarded => "discarded",
            Self::RolledBack => "rolled_back",
        }
    }

    /// Returns whether the load waits for a person: it is held, refused or stale.
    pub fn needs_attention(self) -> bool {
        matches!(self, Self::Held | Self::Refused | Self::Stale)
    }

    /// Returns whether the load may still be published.
    pub(crate) fn is_open(self) -> bool {
        self.needs_attention() || matches!(self, Self::Pending | Self::Failed)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// One file, or one set of files, and what became of each of its rows.
///
/// `rows_read` is always `rows_loaded + rows_dropped + rows_rejected`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Load {
    /// Its number in the ledger; none if nothing was recorded, as in a validation.
    pub id: Option<i64>,
    /// The feed's name, or none for a load with no contract.
    pub feed: Option<String>,
    /// The table that it is for.
    pub table: String,
    /// The file's path below its source; for a set, the first file's.
    pub file: String,
    /// `2026-03-14`, or `2026-03-14 09:30:00` if the file's name has a time.
    pub file_date: String,
    /// The hash of the delivered bytes. For a set, it is the hash of its files' hashes.
    pub sha256: String,
    /// What became of it.
    pub status: Status,
    /// Why it has that status, unless it was simply published.
    pub reason: Option<String>,
    /// The reason as a code. For a held load, it is the code of the first objection.
    pub reason_code: Option<ReasonCode>,
    /// Each reason for which it is held, or was held before a person decided.
    pub objections: Vec<Objection>,
    /// The load that took its place: a later version of its delivery, or one that superseded it.
    pub replaced_by: Option<i64>,
    /// Data rows in the file.
    pub rows_read: u64,
    /// Good rows: in the table if the load is published, staged if it is held.
    pub rows_loaded: u64,
    /// Rows left out because the contract says so.
    pub rows_dropped: u64,
    /// Rows that could not be loaded.
    pub rows_rejected: u64,
    /// Rows that it added to the table; for a held load, that an approval would add. In a history
    /// table, this and the next three count keys: opened, changed, closed and unchanged.
    pub rows_inserted: Option<u64>,
    /// Rows that it updated by their key; for a held load, that an approval would update.
    pub rows_updated: Option<u64>,
    /// Rows that it removed from the table; for a held load, that an approval would remove.
    pub rows_deleted: Option<u64>,
    /// Rows whose key was in the table with the same values. They do not count as updated.
    pub rows_unchanged: Option<u64>,
    /// What a person should know, though it stopped nothing.
    pub warnings: Vec<String>,
    /// Every check that ran, passed or not.
    pub checks: Vec<CheckResult>,
    /// How often each rule fired.
    pub rules: Vec<RuleCount>,
    /// For an archive or a workbook, what became of each of its files and sheets.
    pub members: Vec<Member>,
    /// The first 20 rejects.
    pub rejects: Vec<Reject>,
    /// The options that were detected from the file because the contract does not set them, such as
    /// the delimiter.
    pub settled: BTreeMap<String, String>,
    /// The table in which a held load's rows can be queried.
    pub staged_table: Option<String>,
    /// Who pushed it, unless it was fetched from a source or given to `load`.
    pub sender: Option<String>,
    /// When the file was recorded.
    #[schemars(with = "Option<String>")]
    pub received_at: Option<Timestamp>,
    /// When its rows reached the table.
    #[schemars(with = "Option<String>")]
    pub published_at: Option<Timestamp>,
    /// Who approved it, discarded it or rolled it back. `reason` says why.
    pub decided_by: Option<String>,
    /// When it was approved, discarded or rolled back.
    #[schemars(with = "Option<String>")]
    pub decided_at: Option<Timestamp>,
}

impl Load {
    pub(crate) const REJECTS_SHOWN: usize = 20;

    /// Clears the results of an earlier attempt.
    pub(crate) fn reset(&mut self) {
        let Self {
            id,
            feed,
            table,
            file,
            file_date,
            sha256,
            sender,
            received_at,
            ..
        } = std::mem::take(self);
        *self = Self {
            id,
            feed,
            table,
            file,
            file_date,
            sha256,
            sender,
            received_at,
            ..Self::default()
        };
    }

    /// Sets a status other than published, with its reason.
    pub(crate) fn set_unpublished(
        &mut self,
        status: Status,
        code: ReasonCode,
        reason: impl ToString,
    ) {
        self.status = status;
        self.reason_code = Some(code);
        self.reason = Some(reason.to_string());
        self.published_at = None;
        self.set_row_changes(None);
    }

    /// Sets the status and the reason that follow from an error.
    pub(crate) fn set_error(&mut self, error: &Error) {
        let status = match error.kind() {
            ErrorKind::Held => Status::Held,
            ErrorKind::Refused => Status::Refused,
            ErrorKind::Failed | ErrorKind::Config => Status::Failed,
        };
        self.set_unpublished(status, error.code(), error);
        self.objections = error.objections();
    }

    pub(crate) fn set_row_changes(&mut self, effect: Option<&RowChanges>) {
        self.rows_inserted = effect.map(|effect| effect.inserted);
        self.rows_updated = effect.map(|effect| effect.updated);
        self.rows_deleted = effect.map(|effect| effect.deleted);
        self.rows_unchanged = effect.map(|effect| effect.unchanged);
    }

    pub(crate) fn has_objection(&self, code: ReasonCode) -> bool {
        self.objections
            .iter()
            .any(|objection| objection.code == code)
    }

    /// Returns whether the load is held for reasons that a person can override.
    pub(crate) fn can_be_approved(&self) -> bool {
        self.status == Status::Held && !self.has_objection(ReasonCode::TableConstraint)
    }

    /// Describes what an approval does to the table, such as `adds 3 rows to sales and removes 2`.
    pub(crate) fn describe_approval(&self) -> String {
        let done = self.status == Status::Published;
        let [add, update, remove] = if done {
            ["added", "updated", "removed"]
        } else {
            ["adds", "updates", "removes"]
        };
        let table = &self.table;
        let text = match (self.rows_inserted, self.rows_updated, self.rows_deleted) {
            (Some(inserted), Some(updated), Some(deleted)) => {
                let [inserted, removed] = [inserted, deleted].map(|rows| count(rows, "row"));
                let updates = if updated > 0 {
                    format!(", {update} {},", count(updated, "row"))
                } else {
                    String::new()
                };
                let removed = if deleted > 0 { &removed } else { "none" };
                format!("{add} {inserted} to {table}{updates} and {remove} {removed}")
            }
            _ => format!("publishes {} in {table}", count(self.rows_loaded, "row")),
        };
        text + &self.describe_what_is_left_out()
    }

    /// Returns the sentences, each after a full stop, that say which rows an approval leaves out.
    pub(crate) fn describe_what_is_left_out(&self) -> String {
        let mut text = String::new();
        if self.has_objection(ReasonCode::CheckFailed) {
            text += ". It loads the rows although a check failed";
        }
        if self.rows_rejected > 0 {
            text += &format!(
                ". It leaves out {}",
                count(self.rows_rejected, "rejected row")
            );
        }
        text
    }
}

/// A row that could not be loaded.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Reject {
    /// The file that it is in.
    pub file: String,
    /// The line that the row starts on, from 1.
    pub line: u64,
    /// The column at fault, unless the fault is the whole row's.
    pub column: Option<String>,
    /// The value at fault.
    pub value: Option<String>,
    /// What is wrong with it.
    pub reason: String,
    /// The row as it was delivered.
    pub row: String,
}

impl fmt::Display for Reject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}", self.line)?;
        if let Some(column) = &self.column {
            write!(f, ", column {column}")?;
        }
        match self.value.as_deref().filter(|value| !value.is_empty()) {
            Some(value) => write!(f, ", value {}: {}", quoted(value), self.reason),
            None => write!(f, ": {}", self.reason),
        }
    }
}

/// The outcome of one check on one load.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct CheckResult {
    /// The check's `name`, or a description of it.
    pub name: String,
    /// Whether the load met it.
    pub passed: bool,
    /// The figures that it was judged on.
    pub detail: String,
    /// For a count or a sum, the figures of the whole load and then of its most notable groups.
    #[serde(skip)]
    pub(crate) figures: Vec<CheckFigure>,
}

/// One line of a check's figures, formatted for a person.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckFigure {
    /// The group's values. It is empty for the whole load.
    pub group: String,
    pub before: Option<String>,
    pub now: Option<String>,
    pub change: Option<String>,
    /// The limit, or `None` on the whole load's line if the limits apply to the groups.
    pub limit: Option<String>,
    pub passed: bool,
    /// On the whole load's line: how many groups there are, and how many of them fail.
    pub groups: Option<(u64, u64)>,
}

/// How often one rule fired on one load.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct RuleCount {
    /// The rule's `name`, or a description of it.
    pub name: String,
    /// The fields that it set, or the rows that it dropped.
    pub fired: u64,
}

/// A file inside an archive, or a sheet.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Member {
    /// Such as `north.csv`, or `book.xlsx[Sales]`.
    pub name: String,
    /// It is hidden or was not asked for, and so was not read.
    pub skipped: bool,
    /// Its data rows. Those that are not loaded or dropped are rejects.
    pub rows_read: u64,
    /// Its good rows.
    pub rows_loaded: u64,
    /// Its rows that were left out because the contract says so.
    pub rows_dropped: u64,
}
