//! Queues a change's statement and runs it, or cancels it and finds out whether it took effect.

use std::time::{Duration, Instant};

use super::iceberg::{Iceberg, literal};
use super::token::{CommitEvidence, PendingStatement};
use super::user_sql::user_sql_error;
use crate::destination::RowValues;
use crate::destination::sql::Dialect;
use crate::destination::{
    Applied, Capabilities, Catalog, Change, CommitToken, Destination, LOAD_ID, Pending,
    SeparateCommit,
};
use crate::model::{Error, LoadId, Result, RowChanges, Snapshots, TableName, failpoint};

/// How long a cancelled statement may take to stop, before it is left to the next run.
const STOP_TIMEOUT: Duration = Duration::from_secs(60);

impl Destination for Iceberg {
    fn capabilities(&self) -> Capabilities {
        super::CAPABILITIES
    }

    fn prepare<'a>(&self, change: Change<'a>) -> Result<Pending<'a>> {
        let mut effect = RowChanges::default();
        let statement = match change {
            Change::Publish { plan, rows } => {
                let (statement, predicted) = self.queue_publish(plan, rows)?;
                effect = predicted;
                statement
            }
            Change::Restore { undo, former } => match self.queue_restore(undo, former)? {
                Some(statement) => statement,
                None => return Ok(Pending::Nothing),
            },
            Change::SwapDraft { draft, plan, .. } => self.queue_swap(draft, plan)?,
            Change::Erase { table, rows } => {
                let condition = RowValues::condition(self, rows, "");
                let delete = format!(
                    "DELETE FROM {} WHERE {condition}",
                    self.qualified_name(table)
                );
                PendingStatement {
                    evidence: CommitEvidence::NewSnapshot {
                        table: table.clone(),
                        before: self.current_snapshot(table)?,
                        load_id: None,
                    },
                    query: self.trino().post(&delete, None)?,
                }
            }
            Change::RunSql { sql, timeout } => PendingStatement {
                query: self.trino().post(sql, Some(timeout))?,
                evidence: CommitEvidence::Unknown,
            },
        };
        Ok(Pending::Separate(SeparateCommit {
            token: statement.to_token()?,
            effect,
        }))
    }

    fn apply(&self, pending: &Pending) -> Result<Applied> {
        match pending {
            Pending::Separate(SeparateCommit { token, effect }) => Ok(Applied {
                effect: effect.clone(),
                snapshots: Some(self.run(&PendingStatement::from_token(token)?)?),
            }),
            Pending::Nothing => Ok(Applied::default()),
            Pending::InTransaction(_) => {
                Err(Error::failed("Trino shares no transaction with the ledger"))
            }
        }
    }

    fn resolve(&self, token: &CommitToken) -> Result<Option<Applied>> {
        let statement = PendingStatement::from_token(token)?;
        self.trino().cancel(&statement.query)?;
        self.wait_until_stopped(&statement.query.id)?;
        Ok(self.find_commit(&statement)?.map(|snapshots| Applied {
            snapshots: Some(snapshots),
            ..Applied::default()
        }))
    }
}

/// Returns the snapshots around a statement that left no snapshot of its own.
fn unchanged(before: Option<i64>) -> Snapshots {
    Snapshots {
        before,
        after: before,
    }
}

impl Iceberg {
    fn run(&self, statement: &PendingStatement) -> Result<Snapshots> {
        let PendingStatement { query, evidence } = statement;
        let result = self
            .trino()
            .run_queued(query, &mut |_, _| failpoint("order.started"))?;
        match (result, evidence) {
            (Err(error), CommitEvidence::Unknown) => Err(user_sql_error(error)),
            (Err(error), _) => Err(error.into()),
            (Ok(()), CommitEvidence::NewSnapshot { table, before, .. }) => {
                let snapshots = self.snapshot_made_by(table, &query.id, *before)?;
                Ok(snapshots.unwrap_or(unchanged(*before)))
            }
            (Ok(()), _) => Ok(Snapshots::default()),
        }
    }

    /// A query counts as failed before its tasks have stopped, and one of them may be committing.
    fn wait_until_stopped(&self, query: &str) -> Result<()> {
        let id = literal(query);
        let began = Instant::now();
        let select = format!(
            "SELECT 1 FROM system.runtime.queries WHERE query_id = {id} \
                AND state NOT IN ('FINISHED', 'FAILED') UNION ALL
            SELECT 1 FROM system.runtime.tasks WHERE query_id = {id} \
                AND state NOT IN ('FINISHED', 'FAILED', 'CANCELED', 'ABORTED')"
        );
        while self.has_rows(&select)? {
            if began.elapsed() > STOP_TIMEOUT {
                return Err(Error::failed(format!(
                    "Trino's query {query} was cancelled, and has not stopped"
                )));
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        Ok(())
    }

    /// Returns the snapshots around a statement that has stopped, if it took effect.
    fn find_commit(&self, statement: &PendingStatement) -> Result<Option<Snapshots>> {
        match &statement.evidence {
            CommitEvidence::NewSnapshot {
                table,
                before,
                load_id,
            } => {
                let snapshots = self.snapshot_made_by(table, &statement.query.id, *before)?;
                if snapshots.is_none()
                    && let Some(load) = *load_id
                    && self.has_rows_of_expired_snapshot(table, *before, load)?
                {
                    return Ok(Some(unchanged(*before)));
                }
                Ok(snapshots)
            }
            CommitEvidence::RolledBack { table, from } => {
                let select = format!(
                    "SELECT 1 FROM {} WHERE snapshot_id = {from} AND NOT is_current_ancestor",
                    self.metadata(table, "history")
                );
                match self.trino().try_query(&select)? {
                    Err(error) if error.is_not_found() => Ok(None),
                    rows => Ok(rows?.first().map(|_| Snapshots::default())),
                }
            }
            CommitEvidence::Unknown => Ok(None),
        }
    }

    /// Returns the snapshot that a query made, and its parent.
    fn snapshot_made_by(
        &self,
        table: &TableName,
        query: &str,
        before: Option<i64>,
    ) -> Result<Option<Snapshots>> {
        let select = format!(
            "SELECT parent_id, snapshot_id FROM {} \
            WHERE element_at(summary, 'trino_query_id') = {}",
            self.metadata(table, "snapshots"),
            literal(query)
        );
        let rows = match self.trino().try_query(&select)? {
            Err(error) if error.is_not_found() => return Ok(None),
            rows => rows?,
        };
        let id = |row: &[Option<String>], at: usize| row.get(at)?.as_ref()?.parse().ok();
        // The snapshot of a table that was replaced has no parent.
        Ok(rows.first().map(|row| Snapshots {
            before: id(row, 0).or(before),
            after: id(row, 1),
        }))
    }

    /// Whether the table has a load's rows, where the load's snapshot may have expired.
    fn has_rows_of_expired_snapshot(
        &self,
        table: &TableName,
        before: Option<i64>,
        load: LoadId,
    ) -> Result<bool> {
        let existing = self.describe(table)?;
        if existing.is_none_or(|existing| existing.column(LOAD_ID).is_none()) {
            return Ok(false);
        }
        // Snapshots expire oldest first, so none has expired that came after one that is there.
        if let Some(before) = before
            && self.has_snapshot(table, before)?
        {
            return Ok(false);
        }
        let table = self.qualified_name(table);
        self.has_rows(&format!(
            "SELECT 1 FROM {table} WHERE {LOAD_ID} = {load} LIMIT 1"
        ))
    }
}
