//! Notices that a table does not match its ledger, where the ledger is in another database.
//!
//! Both remember the table's last commit. They disagree after one of them is restored without the
//! other, or after another ledger has loaded the table. Rows would then be doubled or missed.

use super::Committer;
use crate::destination::Transactions;
use crate::ledger::{CommitRecord, LedgerChange};
use crate::model::{Error, Result, TableName};

pub struct OutOfStep {
    /// It stays the same until either side commits again.
    pub identity: String,
    pub message: String,
}

/// What a commit has to do with its table's last one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Succession {
    /// It does not count as the table's last commit.
    Apart,
    /// It is right only if the table is as the ledger says.
    BuildsOn,
    /// It makes the table anew, whatever was there.
    StartsOver,
}

impl Succession {
    pub(super) fn of(record: &CommitRecord) -> Self {
        match &record.change {
            Some(LedgerChange::Published(load)) => {
                let effect = &load.reading.record.effect;
                match effect.as_ref().is_some_and(|effect| effect.cleared) {
                    true => Self::StartsOver,
                    false => Self::BuildsOn,
                }
            }
            Some(LedgerChange::PublishedGroup(_) | LedgerChange::RolledBack(_)) => Self::BuildsOn,
            Some(LedgerChange::Replayed(_)) => Self::StartsOver,
            Some(LedgerChange::Erased(_) | LedgerChange::ProcessRan(_)) | None => Self::Apart,
        }
    }
}

impl Committer<'_> {
    /// Compares the last commits of a table that is locked. A table that is gone is never out of step.
    pub fn out_of_step(&self, table: &TableName) -> Result<Option<OutOfStep>> {
        let capabilities = self.destination.capabilities();
        if capabilities.transactions != Transactions::Own {
            return Ok(None);
        }
        let name = super::table_lock_name(table);
        let (ours, theirs) = (
            self.ledger.last_commit(&name)?,
            self.destination.last_commit(&name)?,
        );
        if ours == theirs || self.destination.describe(table)?.is_none() {
            return Ok(None);
        }
        let database = capabilities.name;
        Ok(Some(OutOfStep {
            identity: format!("commit:{table}:{ours:?}:{theirs:?}"),
            message: format!(
                "{database} and the ledger disagree on the last load of {table}, as when one is restored \
                without the other, or another ledger loads the table"
            ),
        }))
    }

    /// Returns the error for a commit that builds on a table that is out of step, unless a person
    /// has accepted that.
    pub(super) fn out_of_step_error(&self, table: &TableName) -> Result<Option<Error>> {
        let Some(OutOfStep { identity, message }) = self.out_of_step(table)? else {
            return Ok(None);
        };
        let mut known = self.ledger.differences()?.into_iter();
        let is_accepted = known.any(|it| it.accepted && it.difference.identity == identity);
        Ok((!is_accepted).then(|| {
            Error::failed(message).with_hint(
                "`loadgate replay` rebuilds the table from the ledger's loads, and if it has none, drop the \
                table; `loadgate verify --accept` takes the table as it is",
            )
        }))
    }
}
