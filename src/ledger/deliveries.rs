//! What the ledger knows about the archive: which delivery records it has written there, which
//! records there have no load, and which archived files were pruned.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use sha2::{Digest, Sha256};

use super::many_rows::placeholders;
use super::stored::{StoredColumns, damaged, to_json};
use super::{Arrived, Ledger, LoadRecord, Queue};
use crate::model::{LoadId, Result};
use crate::sql::params;

/// Everything that is needed to record a delivery again, after the ledger has lost it.
#[derive(Clone, Debug)]
pub struct DeliveryRecord {
    pub key: String,
    /// The id of the ledger that wrote the record. Several ledgers may share an archive.
    pub ledger: String,
    /// A hash of that ledger's location.
    pub place: String,
    pub queue: Queue,
    pub table: String,
    pub received_at: Timestamp,
    pub arrived: Arrived,
    /// For a load with no feed, the contract that was inferred for it.
    pub contract: Option<String>,
}

impl DeliveryRecord {
    pub fn archived_at(&self) -> Timestamp {
        self.arrived.archived_at.unwrap_or(self.received_at)
    }

    pub fn file(&self) -> &str {
        self.arrived.files.first().map_or("", |file| &file.path)
    }
}

pub struct RecordsState {
    pub ledger_id: String,
    /// The time from which every delivery has a record.
    pub since: Timestamp,
    /// The last file of records that has been compared with the ledger.
    pub read_to: String,
}

impl LoadRecord {
    /// Returns the key of the load's delivery record. It is the same if the same files are taken
    /// in again, as they are after the database is restored.
    pub fn record_key(&self) -> String {
        let mut text = self.queue.as_str().to_owned();
        for file in &self.arrived.files {
            let modified = file
                .modified
                .map(Timestamp::as_nanosecond)
                .unwrap_or_default();
            text += &format!("\n{}\n{}\n{modified}", file.path, file.delivered_sha256());
        }
        if self.arrived.again {
            text += &format!("\n{}", self.archived_at());
        }
        hex::encode(&Sha256::digest(text)[..16])
    }

    /// Gives a new load the arrival times that its delivery had before the ledger lost it.
    pub fn recover_from(&mut self, record: &DeliveryRecord) {
        self.arrived.recovered = true;
        self.arrived.listing_id = record.arrived.listing_id;
        self.arrived.archived_at = Some(record.archived_at());
        self.load.received_at = Some(record.received_at);
    }
}

impl Ledger {
    pub fn records_state(&self) -> Result<RecordsState> {
        let select = "SELECT ledger_id, records_since, records_read_to FROM _loadgate_archive";
        let Some(row) = self.sql.first(select, &[])? else {
            return Err(damaged("_loadgate_archive is empty"));
        };
        Ok(RecordsState {
            ledger_id: row.get("ledger_id")?,
            since: row.get("records_since")?,
            read_to: row.get("records_read_to")?,
        })
    }

    /// Returns the environment that loads into this ledger.
    pub fn environment(&self) -> Result<Option<String>> {
        let select = "SELECT environment FROM _loadgate_archive";
        self.sql.query_value(select, &[], "environment")
    }

    pub fn set_environment(&self, name: Option<&str>) -> Result<()> {
        let update = "UPDATE _loadgate_archive SET environment = $1";
        self.sql.execute(update, params![name]).map(drop)
    }

    pub fn mark_records_read(&self, to: &str) -> Result<()> {
        let update = "UPDATE _loadgate_archive SET records_read_to = $1 WHERE records_read_to < $1";
        self.sql.execute(update, params![to]).map(drop)
    }

    /// Returns the oldest records that the archive does not have yet, each with its load's id.
    /// Their `ledger` and `place` are left empty.
    pub fn unwritten_records(&self, limit: u64) -> Result<Vec<(LoadId, DeliveryRecord)>> {
        // A run of the previous release that was under way during the upgrade gave its loads no
        // key.
        self.sql.execute(
            "UPDATE _loadgate_loads SET record_key = CAST(id AS TEXT) || ':' || sha256
            WHERE record_written = 0 AND record_key IS NULL",
            &[],
        )?;
        let select = format!(
            "SELECT {}, record_key FROM _loadgate_loads WHERE record_written = 0
            ORDER BY id LIMIT $1",
            LoadRecord::COLUMNS
        );
        self.sql.query_map(&select, params![limit], |row| {
            let record = LoadRecord::from_row(row)?;
            let contract = if record.queue.feed().is_none() {
                Some(self.contract_text(&record)?)
            } else {
                None
            };
            let id = record.id();
            let delivery = DeliveryRecord {
                key: row.get("record_key")?,
                ledger: String::new(),
                place: String::new(),
                received_at: record.received_at(),
                queue: record.queue,
                table: record.load.table,
                arrived: record.arrived,
                contract,
            };
            Ok((id, delivery))
        })
    }

    pub fn mark_records_written(&self, ids: impl Iterator<Item = LoadId>) -> Result<()> {
        let ids: Vec<_> = ids.map(|id| id.to_string()).collect();
        let update = format!(
            "UPDATE _loadgate_loads SET record_written = 1 WHERE id IN ({})",
            ids.join(", ")
        );
        self.sql.execute(&update, &[]).map(drop)
    }

    /// Returns the records that have no load and are not yet listed as unknown deliveries.
    pub fn keep_new_records(
        &self,
        mut records: Vec<DeliveryRecord>,
    ) -> Result<Vec<DeliveryRecord>> {
        let mut known = HashSet::new();
        for chunk in records.chunks(200) {
            let select = format!(
                "SELECT record_key FROM _loadgate_loads WHERE record_key IN ({0})
                UNION
                SELECT record_key FROM _loadgate_unknown_deliveries WHERE record_key IN ({0})",
                placeholders(0, chunk.len())
            );
            let keys: Vec<_> = chunk.iter().map(|record| (&record.key).into()).collect();
            for row in self.sql.query(&select, &keys)? {
                known.insert(row.get::<String>("record_key")?);
            }
        }
        records.retain(|record| known.insert(record.key.clone()));
        Ok(records)
    }

    pub fn add_unknown_delivery(&self, record: &DeliveryRecord) -> Result<()> {
        let insert = "INSERT INTO _loadgate_unknown_deliveries VALUES ($1, $2, $3, NULL)
            ON CONFLICT DO NOTHING";
        self.sql
            .execute(
                insert,
                params![&record.key, record.queue.as_str(), to_json(record)?],
            )
            .map(drop)
    }

    /// Returns the deliveries that the archive has and the ledger still lacks, oldest first.
    pub fn unknown_deliveries(&self) -> Result<Vec<DeliveryRecord>> {
        let select =
            "SELECT record, queue FROM _loadgate_unknown_deliveries u WHERE load_id IS NULL
            AND NOT EXISTS (SELECT 1 FROM _loadgate_loads WHERE record_key = u.record_key)";
        let mut records: Vec<_> = self.sql.query_map(select, &[], |row| {
            Ok(DeliveryRecord {
                queue: row.get("queue")?,
                ..row.json("record")?
            })
        })?;
        for DeliveryRecord { queue, arrived, .. } in &mut records {
            for file in &mut arrived.files {
                while let Some(by) = self.replacement(queue, &file.sha256)? {
                    by.apply_to(file);
                }
            }
        }
        records.sort_by_key(DeliveryRecord::archived_at);
        Ok(records)
    }

    /// Returns the queue's deliveries that the ledger lost, by key, each with its new load if any.
    pub fn lost_deliveries(
        &self,
        queue: &Queue,
    ) -> Result<HashMap<String, (DeliveryRecord, Option<LoadId>)>> {
        let select = "SELECT record_key, record, load_id FROM _loadgate_unknown_deliveries
            WHERE queue = $1 AND COALESCE(load_id, 1) <> 0";
        self.sql.query_map(select, params![queue.as_str()], |row| {
            let lost = (row.json("record")?, row.get("load_id")?);
            Ok((row.get("record_key")?, lost))
        })
    }

    /// Links an unknown delivery to its new load or, with `None`, records that it needs no load.
    /// Returns false if another command has already done either.
    pub fn resolve_unknown_delivery(&self, key: &str, load: Option<LoadId>) -> Result<bool> {
        let update = "UPDATE _loadgate_unknown_deliveries SET load_id = $2
            WHERE record_key = $1 AND load_id IS NULL";
        Ok(self.sql.execute(update, params![key, load.unwrap_or(0)])? > 0)
    }

    /// Counts each queue's recovered loads that have not been tried yet.
    pub fn recovered_and_pending(&self) -> Result<HashMap<Queue, u64>> {
        let select = "SELECT queue, count(*) AS loads FROM _loadgate_loads
            WHERE status IN ('pending', 'failed') AND reason_code = 'recovered' GROUP BY queue";
        self.sql.query_map(select, &[], |row| {
            Ok((row.get("queue")?, row.get("loads")?))
        })
    }

    /// Returns the hashes of the files that were removed from the archive on purpose.
    pub fn pruned_hashes(&self) -> Result<HashSet<String>> {
        let select = "SELECT sha256 FROM _loadgate_pruned";
        self.sql.query_map(select, &[], |row| row.get("sha256"))
    }

    pub fn mark_pruned(&self, sha256: &str) -> Result<()> {
        self.sql
            .execute(
                "INSERT INTO _loadgate_pruned VALUES ($1) ON CONFLICT DO NOTHING",
                params![sha256],
            )
            .map(drop)
    }
}
