//! Which loads are published, into which tables, and which of them have been replaced.

use super::many_rows::placeholders;
use super::{Ledger, LoadRecord, Queue};
use crate::model::{LoadId, Result};
use crate::sql::params;

impl Ledger {
    /// Returns the queue's published loads, in the order in which they were published.
    pub fn published_loads(&self, queue: &Queue) -> Result<Vec<LoadRecord>> {
        self.load_records(
            "queue = $1 AND status = 'published' ORDER BY published_order",
            params![queue.as_str()],
        )
    }

    pub fn last_published(&self, queue: &Queue) -> Result<Option<LoadRecord>> {
        let condition = "queue = $1 AND published_order IS NOT NULL AND status || '' = 'published'
            ORDER BY published_order DESC LIMIT 1";
        Ok(self.load_records(condition, params![queue.as_str()])?.pop())
    }

    /// Returns the tables that have published loads, as the contracts named them.
    pub fn loaded_tables(&self) -> Result<Vec<String>> {
        let select =
            "SELECT DISTINCT table_name FROM _loadgate_loads WHERE status = 'published' ORDER BY 1";
        self.sql.query_map(select, &[], |row| row.get("table_name"))
    }

    /// Returns the published loads of any queue into a table with one of these names, in the order
    /// in which they were published.
    pub fn published_in(&self, names: &[String]) -> Result<Vec<LoadRecord>> {
        let condition = format!(
            "status = 'published' AND table_name IN ({}) ORDER BY published_order",
            placeholders(0, names.len())
        );
        let params: Vec<_> = names.iter().map(Into::into).collect();
        self.load_records(&condition, &params)
    }

    /// Returns the last load of any queue that was published in this load's table after it, and is
    /// still published.
    pub fn later_in_table(&self, record: &LoadRecord) -> Result<Option<LoadId>> {
        // With `max(id)`, SQLite would read every load, from the last one back.
        let select = "SELECT max(id + 0) AS last_id FROM _loadgate_loads
            WHERE published_order > (SELECT published_order FROM _loadgate_loads WHERE id = $1)
            AND lower(table_name) = lower($2) AND status = 'published'";
        self.sql
            .query_value(select, params![record.id(), &record.load.table], "last_id")
    }

    /// Returns the tables that hold rows of another queue's loads, as the contracts named them.
    pub fn tables_of_other_queues(&self, queue: &Queue) -> Result<Vec<String>> {
        let select = "SELECT DISTINCT table_name FROM _loadgate_loads
            WHERE queue <> $1 AND status = 'published' AND displaced_by IS NULL";
        self.sql
            .query_map(select, params![queue.as_str()], |row| row.get("table_name"))
    }

    /// Returns each replaced load with the load that replaced it, if either is in the queue.
    pub fn replacements(&self, queue: &Queue) -> Result<Vec<(LoadId, LoadId)>> {
        let select = "SELECT id, displaced_by FROM _loadgate_loads
            WHERE status = 'published' AND displaced_by IS NOT NULL AND (queue = $1
                OR displaced_by IN (SELECT id FROM _loadgate_loads WHERE queue = $1))";
        self.sql.query_map(select, params![queue.as_str()], |row| {
            Ok((row.get("id")?, row.get("displaced_by")?))
        })
    }

    /// Records that the rows of the load `by` have replaced the rows of these loads.
    pub fn mark_replaced(&self, ids: &[LoadId], by: LoadId) -> Result<()> {
        let update = "UPDATE _loadgate_loads SET displaced_by = $2 WHERE id = $1";
        for &id in ids {
            self.sql.execute(update, params![id, by])?;
        }
        Ok(())
    }

    /// Records that the load `by` has replaced every other published load of a queue. `by` is 0 if
    /// their table was dropped.
    pub fn mark_all_replaced(&self, queue: &Queue, by: LoadId) -> Result<()> {
        let update = "UPDATE _loadgate_loads SET displaced_by = $2
            WHERE queue = $1 AND status = 'published' AND displaced_by IS NULL AND id <> $2";
        self.sql
            .execute(update, params![queue.as_str(), by])
            .map(drop)
    }
}
