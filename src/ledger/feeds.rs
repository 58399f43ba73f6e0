//! Each feed's last run, and the source files that it has seen.

use std::collections::HashMap;

use jiff::Timestamp;

use super::stored::{StoredColumns, to_word};
use super::{Ledger, Queue};
use crate::model::{FeedState, LoadId, Result, Status};
use crate::sql::params;

/// A source file as it was when it was archived.
#[derive(Clone, Debug)]
pub struct SeenFile {
    pub version: String,
    /// The part of the version that stays the same when the file's owner or permissions change.
    pub size_and_time: String,
    /// The version of its marker file, or an empty string if it needs no marker.
    pub marker: String,
    pub sha256: String,
    pub load_id: LoadId,
    pub status: Status,
    /// Whether its load is published or a duplicate, so the source need not keep it.
    pub done: bool,
    /// Whether its load is held as an upload in doubt, or was discarded and so may have been.
    pub may_be_in_doubt: bool,
}

#[derive(Clone, Debug, Default)]
pub struct FeedRecord {
    pub state: FeedState,
    pub reason: Option<String>,
    /// The load that needs attention.
    pub load_id: Option<LoadId>,
    /// When that load arrived.
    pub load_received_at: Option<Timestamp>,
    pub last_file: Option<String>,
    pub last_file_date: Option<String>,
    pub last_published_at: Option<Timestamp>,
    pub last_run_at: Option<Timestamp>,
    /// The error that kept the last run from looking at every file.
    pub error: Option<String>,
    /// The state `inconsistent` or `incomplete` and its reason, as of the last run.
    pub data_problem: Option<(FeedState, String)>,
}

impl Ledger {
    /// Returns the source files that a feed has archived, by path.
    pub fn seen_files(&self, feed: &str) -> Result<HashMap<String, SeenFile>> {
        let select = "SELECT path, version, size_and_time, marker, s.sha256 AS sha256, load_id,
                status, status = 'published' OR COALESCE(reason_code, '') = 'duplicate' AS done,
                COALESCE(reason_code, '') IN ('upload_in_doubt', 'discarded') AS may_be_in_doubt
            FROM _loadgate_seen s JOIN _loadgate_loads l ON l.id = s.load_id WHERE s.feed = $1";
        self.sql.query_map(select, params![feed], |row| {
            let seen = SeenFile {
                version: row.get("version")?,
                size_and_time: row.get("size_and_time")?,
                marker: row.get("marker")?,
                sha256: row.get("sha256")?,
                load_id: row.get("load_id")?,
                status: row.word("status")?,
                done: row.get("done")?,
                may_be_in_doubt: row.get("may_be_in_doubt")?,
            };
            Ok((row.get("path")?, seen))
        })
    }

    /// Stores the version of the file at each path.
    pub fn save_seen_files(&self, feed: &str, files: &HashMap<&str, SeenFile>) -> Result<()> {
        let row = |(&path, seen): (&&str, &SeenFile)| {
            let SeenFile {
                version,
                size_and_time,
                marker,
                sha256,
                load_id,
                ..
            } = seen;
            params![feed, path, version, size_and_time, marker, sha256, *load_id].to_vec()
        };
        let update = "ON CONFLICT (feed, path) DO UPDATE SET version = excluded.version,
            size_and_time = excluded.size_and_time, marker = excluded.marker,
            sha256 = excluded.sha256, load_id = excluded.load_id";
        let rows: Vec<_> = files.iter().map(row).collect();
        self.insert_rows("_loadgate_seen", &rows, update).map(drop)
    }

    pub fn delete_seen_file(&self, feed: &str, path: &str) -> Result<()> {
        let delete = "DELETE FROM _loadgate_seen WHERE feed = $1 AND path = $2";
        self.sql.execute(delete, params![feed, path]).map(drop)
    }

    /// Adds or updates a feed's row, so that the views show the feed.
    pub fn register_feed(&self, name: &str, enabled: bool) -> Result<()> {
        let upsert = "INSERT INTO _loadgate_feeds AS f (name, enabled) VALUES ($1, $2)
            ON CONFLICT (name) DO UPDATE
            SET enabled = $2, error = CASE WHEN $2 = 1 THEN f.error END";
        self.sql
            .execute(upsert, params![name, i64::from(enabled)])
            .map(drop)
    }

    /// Records a feed's run, and any error that kept it from looking at every file.
    pub fn record_feed_run(&self, name: &str, at: Timestamp, error: Option<String>) -> Result<()> {
        let upsert =
            "INSERT INTO _loadgate_feeds (name, enabled, last_run_at, error) VALUES ($1, 1, $2, $3)
            ON CONFLICT (name) DO UPDATE SET enabled = 1, last_run_at = $2, error = $3";
        self.sql
            .execute(upsert, params![name, at.to_string(), error])
            .map(drop)
    }

    pub fn set_deadline(
        &self,
        name: &str,
        late: Option<&str>,
        next: Option<Timestamp>,
    ) -> Result<()> {
        let update = "UPDATE _loadgate_feeds SET late = $2, next_due = $3 WHERE name = $1
            AND (COALESCE(late, '') <> $4 OR COALESCE(next_due, '') <> $5)";
        let next = next.map(|due| due.to_string());
        let late_text = late.unwrap_or("");
        let next_text = next.as_deref().unwrap_or("");
        self.sql
            .execute(
                update,
                params![name, late, next.as_ref(), late_text, next_text],
            )
            .map(drop)
    }

    pub fn set_data_problem(
        &self,
        name: &str,
        problem: Option<&(FeedState, String)>,
    ) -> Result<()> {
        let update = "UPDATE _loadgate_feeds SET data_state = $2, data_reason = $3 WHERE name = $1";
        let state = problem.map(|(state, _)| to_word(state)).transpose()?;
        let reason = problem.map(|(_, reason)| reason);
        self.sql
            .execute(update, params![name, state, reason])
            .map(drop)
    }

    /// Returns when the feed last delivered new data, up to `until`. A file is new only if the date
    /// in its name is later than that of every file published before it. With `duplicates`, a
    /// duplicate of the newest file also counts.
    pub fn last_delivery(
        &self,
        feed: &str,
        duplicates: bool,
        until: Timestamp,
    ) -> Result<Option<Timestamp>> {
        let select = "SELECT finished_at FROM _loadgate_loads l
            WHERE queue = $1 AND finished_at <= $2
            AND (status || '' = 'published' OR ($3 = 1 AND reason_code = 'duplicate'))
            AND NOT EXISTS (
                SELECT 1 FROM _loadgate_loads earlier
                WHERE queue = l.queue AND series = l.series AND status = 'published'
                    AND name_date IS NOT NULL AND name_date >= l.name_date
                    AND COALESCE(published_order < l.published_order,
                        name_date > l.name_date AND id < l.id))
            ORDER BY finished_at DESC LIMIT 1";
        let params = params![
            Queue::of_feed(feed).as_str(),
            until.to_string(),
            i64::from(duplicates)
        ];
        self.sql.query_value(select, params, "finished_at")
    }

    /// Returns whether a load that needed attention still does. A stale load stops being a problem
    /// once a later load is published.
    pub fn is_still_a_problem(&self, id: LoadId) -> Result<bool> {
        let select = "SELECT count(*) AS found FROM _loadgate_loads l
            WHERE id = $1 AND (status <> 'stale' OR NOT EXISTS (
                SELECT 1 FROM _loadgate_loads
                WHERE id > l.id AND queue = l.queue AND status = 'published'))";
        self.sql.query_one(select, params![id])?.get("found")
    }

    /// Returns the state of every feed, by name.
    pub fn feeds(&self) -> Result<HashMap<String, FeedRecord>> {
        let select = "SELECT name, state, reason, load_id, last_file, last_file_date,
                last_published_at, last_run_at, troubled_at, error, data_state, data_reason
            FROM _loadgate_feed_states";
        self.sql.query_map(select, &[], |row| {
            let record = FeedRecord {
                state: row.word("state")?,
                reason: row.get("reason")?,
                load_id: row.get("load_id")?,
                last_file: row.get("last_file")?,
                last_file_date: row.get("last_file_date")?,
                last_published_at: row.get("last_published_at")?,
                last_run_at: row.get("last_run_at")?,
                load_received_at: row.get("troubled_at")?,
                error: row.get("error")?,
                data_problem: Option::zip(row.word("data_state")?, row.get("data_reason")?),
            };
            Ok((row.get("name")?, record))
        })
    }

    pub fn feed_names(&self) -> Result<Vec<String>> {
        let select = "SELECT name FROM _loadgate_feeds ORDER BY name";
        self.sql.query_map(select, &[], |row| row.get("name"))
    }
}
