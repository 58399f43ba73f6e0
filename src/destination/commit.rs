//! The steps of one change to a table: asked for, prepared, applied.

use std::time::Duration;

use super::RowValues;
use super::plan::{FormerSchema, Plan};
use crate::model::{RowChanges, Snapshots, TableName, Undo};

#[derive(Clone, Copy)]
pub enum Change<'a> {
    /// Moves the staged rows into the table. `rows` is how many of them are not deletions.
    Publish { plan: &'a Plan, rows: u64 },
    /// Removes a load's rows, and puts back those that it replaced.
    Restore {
        undo: &'a Undo,
        former: &'a FormerSchema,
    },
    /// Replaces the rows and the columns of the plan's table with those of its draft.
    SwapDraft {
        draft: &'a TableName,
        plan: &'a Plan,
        /// The columns of the draft's key, if loadgate made the table.
        key: &'a [String],
    },
    /// Deletes the rows that have any of these values, and saves no copy of them.
    Erase {
        table: &'a TableName,
        rows: &'a [RowValues],
    },
    /// Runs a process's SQL.
    RunSql { sql: &'a str, timeout: Duration },
}

/// A change that is prepared, and that no other connection sees yet.
pub enum Pending<'a> {
    /// It is to be applied inside the ledger's transaction.
    InTransaction(Change<'a>),
    Separate(SeparateCommit),
    /// No row needs to change.
    Nothing,
}

/// A change that commits by itself. The engine stores its token before it is applied, so that
/// whoever finds the token after a crash can learn whether it took effect.
pub struct SeparateCommit {
    pub token: CommitToken,
    /// What it will do to the table's rows.
    pub effect: RowChanges,
}

#[derive(Clone)]
pub struct CommitToken {
    /// The database's name for the statement, which messages show.
    pub id: String,
    /// Whatever else the destination needs to resolve it. The ledger stores it as it is.
    pub details: serde_json::Value,
    /// The table for which the database is to remember this commit as the last, if any. The engine
    /// sets it.
    pub last_of: Option<String>,
}

#[derive(Default)]
pub struct Applied {
    pub effect: RowChanges,
    /// The table's versions before and after, in a database that keeps versions.
    pub snapshots: Option<Snapshots>,
}
