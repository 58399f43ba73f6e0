//! Queries about the loads that came before a given one.

use super::stored::{StoredColumns, damaged};
use super::text_search::containing;
use super::{AsRead, Ledger, LoadRecord, Queue};
use crate::model::{LoadId, Profile, Result};
use crate::read::container::without_compression;
use crate::sql::params;
use jiff::civil::DateTime;

/// Selects the loads that can affect the decision about a later file.
const ENDED: &str =
    "(status IN ('published', 'discarded', 'rolled_back') OR reason_code = 'superseded')";

/// Which published load counts as the previous one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Previous {
    /// The series' last published load.
    OfSeries,
    /// The current version of the same delivery or, if there is none, the series' last load.
    OfDelivery,
}

/// What the `usual` check needs of a published load.
#[derive(Clone, Debug)]
pub struct RecentLoad {
    pub date: DateTime,
    /// Its delivery, if its name has a date. A later load of that delivery is then a correction.
    pub dated_delivery: Option<String>,
    pub rows: u64,
    pub was_approved: bool,
    pub profile: Option<Profile>,
}

impl RecentLoad {
    pub fn of(record: &LoadRecord, profile: Option<Profile>) -> Self {
        let arrived = &record.arrived;
        Self {
            date: arrived.file_date.at,
            dated_delivery: arrived.facts.date.map(|_| arrived.delivery.clone()),
            rows: record.load.rows_loaded,
            was_approved: false,
            profile,
        }
    }
}

/// Returns the paths at which another version of a file would be: as it is, plain, and gzipped.
pub(super) fn paths_of_versions(path: &str) -> [String; 3] {
    let plain = without_compression(path);
    [path.to_owned(), plain.to_owned(), format!("{plain}.gz")]
}

impl Ledger {
    /// Returns the loads of the record's series that its decision needs.
    pub fn priors(&self, record: &LoadRecord) -> Result<Vec<LoadRecord>> {
        let series = record.arrived.facts.series_key();
        // `UNION ALL` lets SQLite use the index of hashes. A plain `UNION` needs its rows sorted by
        // id, and SQLite gets that order by reading every load of the queue.
        let condition = format!(
            "{ENDED} AND id IN (
                SELECT id FROM _loadgate_loads WHERE sha256 IN ($3, $5) AND queue = $1
                UNION ALL SELECT id FROM _loadgate_loads
                    WHERE content_sha256 = $5 AND queue || '' = $1
                UNION ALL SELECT id FROM _loadgate_loads
                    WHERE delivery = $4 AND queue = $1 AND series = $2
                UNION ALL SELECT id FROM (
                    SELECT id FROM _loadgate_loads
                    WHERE queue = $1 AND series = $2 AND status = 'published'
                        AND name_date IS NOT NULL
                    ORDER BY name_date DESC, id DESC LIMIT 1) AS newest
                UNION ALL SELECT id FROM (
                    SELECT id FROM _loadgate_loads
                    WHERE queue = $1 AND series = $2 AND status = 'published'
                    ORDER BY published_order DESC LIMIT 1) AS latest)"
        );
        let LoadRecord {
            queue,
            arrived,
            load,
            ..
        } = record;
        let params = params![
            queue.as_str(),
            &series,
            &load.sha256,
            &arrived.delivery,
            arrived.content_sha256()
        ];
        let mut priors = self.load_records(&condition, params)?;
        priors.retain(|prior| {
            let theirs = &prior.arrived.facts;
            theirs.series_key() == series || theirs.has_other_parts(&arrived.facts)
        });
        Ok(priors)
    }

    /// Returns the loads of other queues, in any table, that have the record's content and are
    /// published and not replaced.
    pub fn same_content_elsewhere(&self, record: &LoadRecord) -> Result<Vec<LoadRecord>> {
        let condition = "id IN (SELECT id FROM _loadgate_loads WHERE sha256 = $2
                UNION ALL SELECT id FROM _loadgate_loads WHERE content_sha256 = $3)
            AND queue <> $1 AND status || '' = 'published' AND displaced_by IS NULL
            AND rows_loaded > 0
            ORDER BY id";
        self.load_records(
            condition,
            params![
                record.queue.as_str(),
                &record.load.sha256,
                record.arrived.content_sha256()
            ],
        )
    }

    /// Returns a queue's ended loads whose paths contain this text.
    pub fn ended_with_name(&self, queue: &Queue, name: &str) -> Result<Vec<LoadRecord>> {
        let condition = format!("queue = $1 AND {ENDED} AND file LIKE $2 ESCAPE '!' ORDER BY id");
        self.load_records(&condition, params![queue.as_str(), containing(name)])
    }

    /// Returns a queue's ended loads of the file at this path, whether compressed or not.
    pub fn ended_at_path(&self, queue: &Queue, path: &str) -> Result<Vec<LoadRecord>> {
        let [path, plain, gzipped] = paths_of_versions(path);
        let condition = format!("file IN ($2, $3, $4) AND queue || '' = $1 AND {ENDED}");
        self.load_records(&condition, params![queue.as_str(), path, plain, gzipped])
    }

    /// Returns the other versions of the record's delivery that may still be published.
    pub fn open_versions(&self, record: &LoadRecord) -> Result<Vec<LoadRecord>> {
        let condition = format!(
            "delivery = $3 AND queue = $1 AND series = $2 AND id <> $4 AND {}",
            super::loads::OPEN
        );
        let LoadRecord { queue, arrived, .. } = record;
        self.load_records(
            &condition,
            params![
                queue.as_str(),
                arrived.facts.series_key(),
                &arrived.delivery,
                record.id()
            ],
        )
    }

    /// Returns the other versions of the record's delivery, whatever became of them.
    pub fn other_versions(&self, record: &LoadRecord) -> Result<Vec<LoadRecord>> {
        let LoadRecord { queue, arrived, .. } = record;
        let condition = "delivery = $3 AND queue = $1 AND series = $2 AND id <> $4";
        self.load_records(
            condition,
            params![
                queue.as_str(),
                arrived.facts.series_key(),
                &arrived.delivery,
                record.id()
            ],
        )
    }

    /// Returns the published load that counts as the previous one.
    pub fn previous(&self, record: &LoadRecord, which: Previous) -> Result<Option<LoadRecord>> {
        let current =
            "queue = $1 AND series = $2 AND status = 'published' AND displaced_by IS NULL";
        let params = params![
            record.queue.as_str(),
            record.arrived.facts.series_key(),
            &record.arrived.delivery
        ];
        if which == Previous::OfDelivery {
            let condition = format!("delivery = $3 AND {current} ORDER BY id");
            if let Some(version) = self.load_records(&condition, params)?.pop() {
                return Ok(Some(version));
            }
        }
        let condition = format!("{current} ORDER BY published_order DESC LIMIT 1");
        Ok(self.load_records(&condition, &params[..2])?.pop())
    }

    /// Returns the series' published loads with the latest file dates up to the record's, oldest
    /// first.
    pub fn recent_loads(&self, record: &LoadRecord, limit: u64) -> Result<Vec<RecentLoad>> {
        let select = "SELECT file_time, name_date IS NOT NULL AS is_dated, delivery, rows_loaded,
                COALESCE(reason_code, '') = 'approved' AS was_approved, as_read
            FROM _loadgate_loads
            WHERE queue = $1 AND series = $2 AND status = 'published' AND file_time <= $3
            ORDER BY file_time DESC, published_order DESC LIMIT $4";
        let LoadRecord { queue, arrived, .. } = record;
        let params = params![
            queue.as_str(),
            arrived.facts.series_key(),
            arrived.file_date.at.to_string(),
            limit
        ];
        let mut loads: Vec<_> = self.sql.query_map(select, params, |row| {
            let as_read: Option<AsRead> = row.json("as_read")?;
            let is_dated: bool = row.get("is_dated")?;
            Ok(RecentLoad {
                date: row.get::<String>("file_time")?.parse().map_err(damaged)?,
                dated_delivery: Some(row.get("delivery")?).filter(|_| is_dated),
                rows: row.get("rows_loaded")?,
                was_approved: row.get("was_approved")?,
                profile: as_read.and_then(|it| it.profile),
            })
        })?;
        loads.reverse();
        Ok(loads)
    }

    /// Returns the queue's last published load, if its name has other kinds of parts than the
    /// record's.
    pub fn last_of_unknown_series(&self, record: &LoadRecord) -> Result<Option<LoadRecord>> {
        let differs = |last: &LoadRecord| last.arrived.facts.has_other_parts(&record.arrived.facts);
        Ok(self.last_published(&record.queue)?.filter(differs))
    }

    /// Returns the published loads of the record's series that are newer than it. They are compared
    /// by the dates in their names or, if the record has none, by arrival.
    pub fn newer_than(&self, record: &LoadRecord) -> Result<Vec<LoadId>> {
        let (newer, than) = match record.arrived.facts.date {
            Some(date) => ("name_date > $3", date.at.to_string().into()),
            None => ("id > $3", record.id().into()),
        };
        let select = format!(
            "SELECT id FROM _loadgate_loads
            WHERE queue = $1 AND series = $2 AND status = 'published' AND {newer}"
        );
        let params = [
            record.queue.as_str().into(),
            record.arrived.facts.series_key().into(),
            than,
        ];
        self.sql.query_map(&select, &params, |row| row.get("id"))
    }

    /// Returns the queue's last published load into a table, by the name that its contract gave.
    pub fn last_in_table(&self, queue: &Queue, table: &str) -> Result<Option<LoadRecord>> {
        let condition = "queue = $1 AND table_name = $2 AND status = 'published'
            ORDER BY published_order DESC LIMIT 1";
        Ok(self
            .load_records(condition, params![queue.as_str(), table])?
            .pop())
    }

    /// Returns the queue's published loads whose file date is `from` or later, in the
    /// order of publishing.
    pub fn dated_from(&self, queue: &Queue, from: DateTime) -> Result<Vec<LoadRecord>> {
        let condition = "queue = $1 AND status = 'published' AND file_time >= $2
            ORDER BY published_order + 0";
        self.load_records(condition, params![queue.as_str(), from.to_string()])
    }

    /// Returns a file of another delivery that was skipped for having the bytes of this load.
    pub fn skipped_duplicate(&self, of: &LoadRecord) -> Result<Option<String>> {
        let select = "SELECT file FROM _loadgate_loads
            WHERE sha256 = $1 AND queue = $2 AND delivery <> $3 AND reason_code = 'duplicate'";
        let params = params![&of.load.sha256, of.queue.as_str(), &of.arrived.delivery];
        self.sql.query_value(select, params, "file")
    }
}
