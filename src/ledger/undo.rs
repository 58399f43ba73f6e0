//! What is needed to roll a load back, and the record of a rollback.

use std::collections::HashSet;

use super::loads::OPEN;
use super::stored::{StoredColumns, to_json, to_word};
use super::{Arrived, Ledger, LoadRecord, MadeTable, Queue, TraceEvent};
use crate::model::{LoadId, Result, Undo};
use crate::sql::params;

#[derive(Clone, Debug)]
pub struct UndoRecord {
    pub undo: Undo,
    /// The load whose rows were the table's only rows. They were not copied, because a rollback
    /// can read them again from the archive.
    pub reload: Option<LoadId>,
    /// The table's definition before the load, if loadgate made the table.
    pub made: Option<MadeTable>,
    /// The row version that the load's rows have until they are changed, such as PostgreSQL's
    /// `xmin`, and the columns that they fill.
    pub mark: Option<(String, Vec<String>)>,
}

impl Ledger {
    pub fn undo_record(&self, id: LoadId) -> Result<Option<UndoRecord>> {
        let select = "SELECT undo FROM _loadgate_loads WHERE id = $1";
        let row = self.sql.first(select, params![id])?;
        row.map_or(Ok(None), |row| row.json("undo"))
    }

    pub fn set_undo_record(&self, id: LoadId, record: Option<&UndoRecord>) -> Result<()> {
        let update = "UPDATE _loadgate_loads SET undo = $2 WHERE id = $1";
        self.sql
            .execute(update, params![id, record.map(to_json).transpose()?])?;
        Ok(())
    }

    /// Returns the undo records of the load's series, newest first.
    pub fn undo_records_of_series(&self, record: &LoadRecord) -> Result<Vec<UndoRecord>> {
        let select = "SELECT undo FROM _loadgate_loads
            WHERE queue = $1 AND series = $2 AND undo IS NOT NULL
            ORDER BY published_order + 0 DESC";
        let params = params![record.queue.as_str(), record.arrived.facts.series_key()];
        self.sql.query_map(select, params, |row| row.json("undo"))
    }

    /// Returns the queue's undo records, in any order.
    pub fn undo_records_of_queue(&self, queue: &Queue) -> Result<Vec<UndoRecord>> {
        let select = "SELECT undo FROM _loadgate_loads WHERE queue = $1 AND undo IS NOT NULL";
        self.sql
            .query_map(select, params![queue.as_str()], |row| row.json("undo"))
    }

    /// Records a rollback. The loads that this one replaced no longer count as replaced.
    pub fn mark_rolled_back(&self, record: &LoadRecord) -> Result<()> {
        let id = record.id();
        let load = &record.load;
        self.sql.execute(
            "UPDATE _loadgate_loads SET status = $2, reason = $3, decided_by = $4, decided_at = $5,
                undo = NULL, reason_code = 'rolled_back'
            WHERE id = $1",
            params![
                id,
                to_word(&load.status)?,
                load.reason.as_ref(),
                load.decided_by.as_ref(),
                load.decided_at.map(|at| at.to_string())
            ],
        )?;
        self.trace(TraceEvent::of_load(
            load,
            load.decided_at.unwrap_or_default(),
        ))?;
        let update = "UPDATE _loadgate_loads SET displaced_by = NULL
            WHERE displaced_by = $1 AND status = 'published'";
        self.sql.execute(update, params![id])?;
        Ok(())
    }

    /// Returns the hashes of the files that may still be published, compared with, or restored by
    /// a rollback.
    pub fn needed_files(&self) -> Result<HashSet<String>> {
        let select = format!(
            "SELECT arrival FROM _loadgate_loads WHERE {OPEN}
                OR displaced_by IN (SELECT id FROM _loadgate_loads WHERE undo IS NOT NULL)
            UNION SELECT arrival FROM (
                SELECT arrival, undo, row_number() OVER series AS place,
                    lag(undo) OVER series AS next
                FROM _loadgate_loads WHERE status = 'published'
                WINDOW series AS (PARTITION BY queue, series ORDER BY published_order DESC)
            ) AS loads
            WHERE place = 1 OR undo IS NOT NULL OR next IS NOT NULL"
        );
        let mut needed = HashSet::new();
        for row in self.sql.query(&select, &[])? {
            let arrived: Arrived = row.json("arrival")?;
            needed.extend(arrived.files.into_iter().map(|file| file.sha256));
        }
        Ok(needed)
    }
}
