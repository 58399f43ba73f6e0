//! What the ledger knows of a load's forerunners.

use super::entry::status;
use super::{Entry, Ledger};
use crate::model::decision::Prior;
use crate::model::{LoadId, Result};
use crate::sql::{Row, params};

/// The names of a series' parts, without their values.
fn part_names(series: &str) -> Vec<&str> {
    series.split('/').filter_map(|part| Some(part.split_once('=')?.0)).collect()
}

impl Ledger {
    /// The part of the entry's series that the decision needs.
    pub fn priors(&self, entry: &Entry) -> Result<Vec<Prior>> {
        let series = entry.arrived.facts.series();
        let mut rows = self.sql.query(
            "SELECT id, status, sha256, size, delivery, name_date, rows_loaded, displaced_by, file,
                series
            FROM _loadgate_loads
            WHERE status IN ('published', 'discarded', 'rolled_back') AND id IN (
                SELECT id FROM _loadgate_loads WHERE sha256 = $3 AND queue = $1
                UNION SELECT id FROM _loadgate_loads WHERE delivery = $4 AND queue = $1 AND series = $2
                UNION SELECT id FROM (
                    SELECT id FROM _loadgate_loads
                    WHERE queue = $1 AND series = $2 AND status = 'published' AND name_date IS NOT NULL
                    ORDER BY name_date DESC, id DESC LIMIT 1) AS newest)",
params![entry.queue.as_str(), &series, &entry.load.sha256, &entry.arrived.delivery],
)?;
        // A name that was read by another pattern, or by none, could be of any series.
        rows.retain(|row| row.text(9) == series || part_names(&row.text(9)) != part_names(&series));
        let prior = |row: &Row| {
            Ok(Prior {
                id: row.integer(0).unwrap_or(0),
                status: status(&row.text(1))?,
                sha256: row.text(2),
                size: row.count(3),
                delivery: row.text(4),
                name_date: row.optional(5).and_then(|date| date.parse().ok()),
                rows: row.count(6),
                displaced: row.integer(7).is_some(),
                file: row.text(8),
            })
        };
        rows.iter().map(prior).collect()
    }

    /// The series' last published load; with `by_delivery`, the version of the entry's own delivery
    /// if one stands.
    pub fn previous(&self, entry: &Entry, by_delivery: bool) -> Result<Option<Entry>> {
        let standing =
            "queue = $1 AND series = $2 AND status = 'published' AND displaced_by IS NULL";
        let params =
            params![entry.queue.as_str(), entry.arrived.facts.series(), &entry.arrived.delivery];
        let version = match by_delivery {
            true => {
                self.entries(&format!("delivery = $3 AND {standing} ORDER BY id"), params)?.pop()
            }
            false => None,
        };
        if version.is_some() {
            return Ok(version);
        }
        Ok(self
            .entries(&format!("{standing} ORDER BY published_order DESC LIMIT 1"), &params[..2])?
            .pop())
    }

    /// The queue's last published load, if its name has other kinds of parts than the entry's.
    pub fn last_of_unknown_series(&self, entry: &Entry) -> Result<Option<Entry>> {
        let differs =
            |last: &Entry| !last.arrived.facts.parts.keys().eq(entry.arrived.facts.parts.keys());
        Ok(self.last_published(&entry.queue)?.filter(differs))
    }

    /// The published loads of the entry's series that are newer than it: by the dates in their
    /// names or, without one, by when they came.
    pub fn newer_than(&self, entry: &Entry) -> Result<Vec<LoadId>> {
        let (newer, than) = match entry.arrived.facts.date {
            Some(date) => ("name_date > $3", date.at.to_string().into()),
            None => ("id > $3", entry.id().into()),
        };
        let select = format!(
            "SELECT id FROM _loadgate_loads
            WHERE queue = $1 AND series = $2 AND status = 'published' AND {newer}"
        );
        let params = [entry.queue.as_str().into(), entry.arrived.facts.series().into(), than];
        Ok(self.sql.query(&select, &params)?.iter().filter_map(|row| row.integer(0)).collect())
    }

    /// A file of another series whose rows stand in the entry's table.
    pub fn rival_series(&self, entry: &Entry, table: &str) -> Result<Option<String>> {
        let series = entry.arrived.facts.series();
        let select = "SELECT series, file FROM _loadgate_loads
            WHERE queue = $1 AND table_name = $2 AND status = 'published'
            ORDER BY published_order DESC LIMIT 1";
        let last = self.sql.first(select, params![entry.queue.as_str(), table])?;
        let is_rival =
            |row: &Row| row.text(0) != series && part_names(&row.text(0)) == part_names(&series);
        Ok(last.filter(is_rival).map(|row| row.text(1)))
    }

    /// A file under another name that was skipped for having the bytes of this load.
    pub fn skipped_twin(&self, of: &Entry) -> Result<Option<String>> {
        let select = "SELECT file FROM _loadgate_loads
            WHERE sha256 = $1 AND queue = $2 AND delivery <> $3 AND reason LIKE 'duplicate%'";
        let params = params![&of.load.sha256, of.queue.as_str(), &of.arrived.delivery];
        Ok(self.sql.first(select, params)?.map(|row| row.text(0)))
    }
}
