//! Reads and writes the record of loads.

use jiff::Timestamp;
use jiff::civil::Date;

use super::stored::{to_json, to_word};
use super::{Ledger, LoadRecord, Queue, TraceEvent};
use crate::model::wording::count;
use crate::model::{Error, LoadId, Result, RowChanges, Status};
use crate::sql::{Value, params};

/// The condition for a load that may still be published.
pub(super) const OPEN: &str = "status IN ('pending', 'failed', 'held', 'refused', 'stale')";

impl Ledger {
    /// Records a new load as pending, and sets its id.
    pub fn insert_load(&self, record: &mut LoadRecord) -> Result<()> {
        self.insert_loads(std::slice::from_mut(record))
    }

    /// Records new loads as pending, and numbers them in this order.
    pub fn insert_loads(&self, records: &mut [LoadRecord]) -> Result<()> {
        let row = |record: &LoadRecord| {
            let LoadRecord {
                queue,
                arrived,
                contract,
                load,
                ..
            } = record;
            Ok(params![
                queue.as_str(),
                queue.feed(),
                arrived.facts.series_key(),
                &arrived.delivery,
                arrived.facts.date.map(|date| date.at.to_string()),
                &load.file,
                &load.file_date,
                arrived.file_date.at.to_string(),
                &load.sha256,
                arrived.size(),
                record.received_at().to_string(),
                to_json(arrived)?,
                contract,
                &load.table,
                load.sender.as_ref(),
                record.archived_at().as_microsecond(),
                record.record_key(),
                "pending",
            ]
            .to_vec())
        };
        let ids = self.insert_numbered(
            "_loadgate_loads (queue, feed, series, delivery, name_date, file, file_date, file_time,
                sha256, size, received_at, arrival, contract, table_name, sender, archived_at,
                record_key, status)",
            &records.iter().map(row).collect::<Result<Vec<_>>>()?,
        )?;
        let arrival = |(record, id): (&mut LoadRecord, LoadId)| {
            record.load.id = Some(id);
            let from = match &record.arrived.pushed {
                Some(pushed) => format!(" from {} by {}", pushed.sender, pushed.protocol),
                None => String::new(),
            };
            let size = count(record.arrived.size(), "byte");
            TraceEvent {
                step: "arrival".to_owned(),
                message: format!("{} arrived{from}: {size}", record.load.file),
                ..TraceEvent::of_load(&record.load, record.received_at())
            }
        };
        self.trace_all(records.iter_mut().zip(ids).map(arrival).collect())
    }

    pub(super) fn last_published_order(&self) -> Result<i64> {
        let select = "SELECT max(published_order) AS last_order FROM _loadgate_loads
            WHERE published_order IS NOT NULL";
        Ok(self
            .sql
            .query_value(select, &[], "last_order")?
            .unwrap_or(0))
    }

    /// Writes a load's status if the load is still open, and returns whether it did. A commit can
    /// succeed and its reply be lost, and that failure must not overwrite `published`.
    pub fn set_status(&self, record: &LoadRecord, at: Timestamp) -> Result<bool> {
        let id = record.id();
        let load = &record.load;
        let order = if load.status == Status::Published {
            Some(self.last_published_order()? + 1)
        } else {
            None
        };
        let finished_at = if load.status == Status::Pending {
            None
        } else {
            Some(at.to_string())
        };
        let update = format!(
            "UPDATE _loadgate_loads SET status = $2, reason = $3, finished_at = $4,
                published_at = $5, published_order = $6, decided_by = $7, decided_at = $8,
                reason_code = $10, objections = $11, displaced_by = $12,
                verdict_order = CASE
                    WHEN status <> $2 AND $2 IN ('published', 'held', 'refused', 'stale')
                    THEN (SELECT COALESCE(max(verdict_order), 0) + 1 FROM _loadgate_loads
                        WHERE queue = $9 AND verdict_order IS NOT NULL)
                    ELSE verdict_order END
            WHERE id = $1 AND {OPEN}"
        );
        let changed = self.sql.execute(
            &update,
            params![
                id,
                to_word(&load.status)?,
                load.reason.as_ref(),
                finished_at,
                load.published_at.map(|at| at.to_string()),
                order,
                load.decided_by.as_ref(),
                load.decided_at.map(|at| at.to_string()),
                record.queue.as_str(),
                load.reason_code.as_ref().map(to_word).transpose()?,
                to_json(&load.objections)?,
                load.replaced_by,
            ],
        )?;
        if changed > 0 {
            self.trace(TraceEvent::of_load(load, at))?;
        }
        Ok(changed > 0)
    }

    /// Makes a load pending again, so that it can be given a new status.
    pub fn reopen(&self, id: LoadId) -> Result<()> {
        self.sql
            .execute(
                "UPDATE _loadgate_loads SET status = 'pending' WHERE id = $1",
                params![id],
            )
            .map(drop)
    }

    /// Updates the prediction of what approving a held load would do.
    pub fn set_predicted_effect(&self, id: LoadId, effect: Option<&RowChanges>) -> Result<()> {
        let update = "UPDATE _loadgate_loads SET effect = $2 WHERE id = $1 AND status = 'held'";
        self.sql
            .execute(update, params![id, effect.map(to_json).transpose()?])
            .map(drop)
    }

    /// Returns the queue's published loads whose content has not been hashed, newest first.
    pub fn loads_without_content_hash(&self, queue: &Queue, limit: u64) -> Result<Vec<LoadRecord>> {
        let condition = "queue = $1 AND content_sha256 IS NULL
            AND status IN ('published', 'discarded', 'rolled_back')
            ORDER BY id DESC LIMIT $2";
        self.load_records(condition, params![queue.as_str(), limit])
    }

    /// Stores the hash of a load's unpacked content or, if it could not be unpacked, of its bytes.
    pub fn save_content_hash(&self, record: &LoadRecord) -> Result<()> {
        let update =
            "UPDATE _loadgate_loads SET arrival = $2, content_sha256 = COALESCE($3, sha256)
            WHERE id = $1";
        let params = params![
            record.id(),
            to_json(&record.arrived)?,
            record.arrived.content_sha256()
        ];
        self.sql.execute(update, params).map(drop)
    }

    /// Stores what a changed pattern reads from an open load's file name.
    pub fn save_name_facts(&self, record: &LoadRecord) -> Result<()> {
        let update = "UPDATE _loadgate_loads SET series = $2, delivery = $3, name_date = $4,
            file_date = $5, file_time = $6, arrival = $7 WHERE id = $1";
        let LoadRecord { arrived, load, .. } = record;
        let date = arrived.facts.date.map(|date| date.at.to_string());
        let params = params![
            record.id(),
            arrived.facts.series_key(),
            &arrived.delivery,
            date,
            &load.file_date,
            arrived.file_date.at.to_string(),
            to_json(arrived)?
        ];
        self.sql.execute(update, params).map(drop)
    }

    pub(super) fn load_records(
        &self,
        condition: &str,
        params: &[Value],
    ) -> Result<Vec<LoadRecord>> {
        let select = format!(
            "SELECT {} FROM _loadgate_loads WHERE {condition}",
            LoadRecord::COLUMNS
        );
        self.sql.query_map(&select, params, LoadRecord::from_row)
    }

    pub fn load_record(&self, id: LoadId) -> Result<LoadRecord> {
        self.load_records("id = $1", params![id])?
            .pop()
            .ok_or_else(|| Self::no_such_load(id))
    }

    pub fn last_id(&self) -> Result<LoadId> {
        let select = "SELECT max(id) AS last_id FROM _loadgate_loads";
        Ok(self.sql.query_value(select, &[], "last_id")?.unwrap_or(0))
    }

    pub fn no_such_load(id: LoadId) -> Error {
        Error::config(format!("there is no load {id}")).with_hint("`loadgate history` lists them")
    }

    /// Returns the queue's loads that may still be published.
    pub fn open_loads(&self, queue: &Queue) -> Result<Vec<LoadRecord>> {
        self.load_records(
            // Ordered by `id`, SQLite would read every load of the queue to spare itself a sort.
            &format!("queue = $1 AND {OPEN} ORDER BY id + 0"),
            params![queue.as_str()],
        )
    }

    /// Returns the queue's loads that were ever published or stopped, in the order of those verdicts.
    pub fn judged_loads(&self, queue: &Queue) -> Result<Vec<LoadRecord>> {
        let condition = "queue = $1 AND verdict_order IS NOT NULL ORDER BY verdict_order";
        self.load_records(condition, params![queue.as_str()])
    }

    /// Returns the queue's published load that has the latest file date.
    pub fn latest_dated_load(&self, queue: &Queue) -> Result<Option<LoadRecord>> {
        let condition =
            "queue = $1 AND status = 'published' ORDER BY file_time DESC, id DESC LIMIT 1";
        Ok(self.load_records(condition, params![queue.as_str()])?.pop())
    }

    /// Returns the queue's loads whose file date is on this day.
    pub fn loads_of_day(&self, queue: &Queue, day: Date) -> Result<Vec<LoadRecord>> {
        let condition = "queue = $1 AND substr(file_time, 1, 10) = $2 ORDER BY id";
        self.load_records(condition, params![queue.as_str(), day.to_string()])
    }

    /// Returns the queues with a load that is pending or has failed.
    pub fn unfinished_queues(&self) -> Result<Vec<Queue>> {
        let select = "SELECT queue FROM _loadgate_loads WHERE status IN ('pending', 'failed')
            GROUP BY queue ORDER BY min(id)";
        self.sql.query_map(select, &[], |row| row.get("queue"))
    }

    /// Returns every load of one queue, or of all queues, in order of arrival.
    pub fn all_loads(&self, queue: Option<&Queue>) -> Result<Vec<LoadRecord>> {
        match queue {
            Some(queue) => self.load_records("queue = $1 ORDER BY id", params![queue.as_str()]),
            None => self.load_records("1 = 1 ORDER BY id", &[]),
        }
    }

    /// Returns, for each feed and status, the numbers of loads, loaded rows and rejected rows. The
    /// feed's name is empty for the loads that have none.
    pub fn totals(&self) -> Result<Vec<(String, String, [u64; 3])>> {
        let select = "SELECT feed, status, count(*) AS loads,
                CAST(sum(rows_loaded) AS BIGINT) AS loaded,
                CAST(sum(rows_rejected) AS BIGINT) AS rejected
            FROM _loadgate_loads GROUP BY feed, status ORDER BY feed, status";
        self.sql.query_map(select, &[], |row| {
            let feed: Option<String> = row.get("feed")?;
            let counts = [row.get("loads")?, row.get("loaded")?, row.get("rejected")?];
            Ok((feed.unwrap_or_default(), row.get("status")?, counts))
        })
    }

    /// Returns the last `limit` loads, oldest first. `name` selects one feed or table, and
    /// `statuses` some of its loads.
    pub fn history(
        &self,
        name: Option<&str>,
        statuses: &[Status],
        limit: Option<u64>,
    ) -> Result<Vec<LoadRecord>> {
        let mut params = params![limit.unwrap_or(i64::MAX as u64)].to_vec();
        let mut condition = "1 = 1".to_owned();
        if let Some(name) = name {
            params.push(name.into());
            condition += " AND COALESCE(feed, table_name) = $2";
        }
        if !statuses.is_empty() {
            let words = statuses.iter().map(to_word).collect::<Result<Vec<_>>>()?;
            condition += &format!(" AND status IN ('{}')", words.join("', '"));
        }
        let mut records =
            self.load_records(&(condition + " ORDER BY id DESC LIMIT $1"), &params)?;
        records.reverse();
        Ok(records)
    }

    pub fn has_loads(&self, queue: &Queue) -> Result<bool> {
        let select = "SELECT 1 FROM _loadgate_loads WHERE queue = $1 LIMIT 1";
        Ok(self.sql.first(select, params![queue.as_str()])?.is_some())
    }

    pub fn last_load(&self, queue: &Queue) -> Result<Option<LoadRecord>> {
        Ok(self
            .load_records(
                "queue = $1 ORDER BY id DESC LIMIT 1",
                params![queue.as_str()],
            )?
            .pop())
    }
}
