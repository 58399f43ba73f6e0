//! Erasures, the archived copies that they replaced, and the changes that they make to the records.

use std::collections::HashSet;

use super::stored::{StoredColumns, to_json};
use super::{Engine, Ledger, LoadRecord, MadeTable, Queue};
use crate::model::{
    ContentHash, DeliveredFile, Erasure, Erasures, LoadId, Objection, Renames, Result, Rewritten,
    RowChanges,
};
use crate::sql::params;

/// The copy that replaces a file from which rows were erased.
#[derive(Clone)]
pub struct Replacement {
    pub content: ContentHash,
    pub rewritten: Rewritten,
}

impl Replacement {
    pub fn apply_to(&self, file: &mut DeliveredFile) {
        (file.sha256, file.size) = (self.content.sha256.clone(), self.content.size);
        file.rewritten = Some(self.rewritten.clone());
    }
}

/// What the archive keeps of erasures, so that restoring the database does not undo them.
pub struct ErasureRecord {
    /// As in a [`DeliveryRecord`](super::DeliveryRecord).
    pub ledger: String,
    pub place: String,
    pub queue: Queue,
    /// The file and the table of one of its loads, by which a renamed feed is recognised.
    pub file: String,
    pub table: String,
    pub erasures: Vec<Erasure>,
    /// The hash of each copy that was replaced, with its replacement.
    pub replacements: Vec<(String, Replacement)>,
}

impl Ledger {
    /// Adds an erasure as unfinished, unless the ledger has it.
    pub fn add_erasure(&self, queue: &Queue, erasure: &Erasure) -> Result<()> {
        let insert = "INSERT INTO _loadgate_erasures VALUES ($1, $2, $3, 0) ON CONFLICT DO NOTHING";
        let params = params![&erasure.id, queue.as_str(), to_json(erasure)?];
        self.sql.execute(insert, params).map(drop)
    }

    /// Returns each of a queue's erasures, with whether it is finished.
    pub fn erasure_list(&self, queue: &Queue) -> Result<Vec<(Erasure, bool)>> {
        let select =
            "SELECT erasure, finished FROM _loadgate_erasures WHERE queue = $1 ORDER BY id";
        self.sql.query_map(select, params![queue.as_str()], |row| {
            Ok((row.json("erasure")?, row.get("finished")?))
        })
    }

    pub fn finish_erasure(&self, erasure: &Erasure) -> Result<()> {
        let update = "UPDATE _loadgate_erasures SET finished = 1 WHERE id = $1";
        self.sql.execute(update, params![&erasure.id]).map(drop)
    }

    /// Returns a queue's erasures, ready for matching.
    pub fn erasures(&self, queue: &Queue) -> Result<Erasures> {
        let all: Vec<_> = self
            .erasure_list(queue)?
            .into_iter()
            .map(|it| it.0)
            .collect();
        if all.is_empty() {
            return Ok(Erasures::default());
        }
        Ok(Erasures::new(&all, &self.renames_of(queue)?))
    }

    /// Returns the renames in all the tables that loadgate made for a queue's feed.
    pub fn renames_of(&self, queue: &Queue) -> Result<Renames> {
        let select = "SELECT made FROM _loadgate_tables ORDER BY identity";
        let mut tables: Vec<MadeTable> = self.sql.query_map(select, &[], |row| row.json("made"))?;
        tables.retain(|made| made.feed.as_deref() == queue.feed());
        let pairs = tables.into_iter().flat_map(|made| made.renames.0);
        Ok(Renames(pairs.collect()))
    }

    /// Returns the loads whose files or records may have rows of the queue's `count` erasures.
    pub fn loads_to_erase_from(&self, queue: &Queue, count: u64) -> Result<Vec<LoadRecord>> {
        let condition = "queue = $1 AND erasures_applied < $2 ORDER BY id";
        self.load_records(condition, params![queue.as_str(), count])
    }

    pub fn set_erasures_applied(&self, id: LoadId, count: u64) -> Result<()> {
        let update = "UPDATE _loadgate_loads SET erasures_applied = $2 WHERE id = $1";
        self.sql.execute(update, params![id, count]).map(drop)
    }

    pub fn set_rows_written(&self, id: LoadId, rows: u64) -> Result<()> {
        let update = "UPDATE _loadgate_loads SET rows_written = $2 WHERE id = $1";
        self.sql.execute(update, params![id, rows]).map(drop)
    }

    pub fn set_effect(&self, id: LoadId, effect: &RowChanges) -> Result<()> {
        let update = "UPDATE _loadgate_loads SET effect = $2 WHERE id = $1";
        self.sql
            .execute(update, params![id, to_json(effect)?])
            .map(drop)
    }

    pub fn add_replacement(&self, queue: &Queue, sha256: &str, by: &Replacement) -> Result<()> {
        let upsert = "INSERT INTO _loadgate_replaced_copies VALUES ($1, $2, $3)
            ON CONFLICT (sha256, queue) DO UPDATE SET replacement = $3";
        let params = params![sha256, queue.as_str(), to_json(by)?];
        self.sql.execute(upsert, params).map(drop)
    }

    pub fn replacement(&self, queue: &Queue, sha256: &str) -> Result<Option<Replacement>> {
        let select =
            "SELECT replacement FROM _loadgate_replaced_copies WHERE sha256 = $1 AND queue = $2";
        let row = self.sql.first(select, params![sha256, queue.as_str()])?;
        let by: Option<Replacement> = row.map(|row| row.json("replacement")).transpose()?;
        Ok(by.filter(|by| by.content.sha256 != sha256))
    }

    /// Returns the hashes of the copies that have erased rows, and so are not to be in the archive.
    pub fn replaced_copies(&self) -> Result<HashSet<String>> {
        let select = "SELECT sha256 FROM _loadgate_replaced_copies";
        self.sql.query_map(select, &[], |row| row.get("sha256"))
    }

    /// Edits a load's reasons, and the trace events and alerts that repeat them.
    pub fn edit_reasons(&self, id: LoadId, edit: &dyn Fn(&str) -> String) -> Result<()> {
        let select = "SELECT reason, earlier_reason, objections FROM _loadgate_loads WHERE id = $1";
        let row = self.sql.query_one(select, params![id])?;
        let edited = |column| Ok(row.get::<Option<String>>(column)?.map(|text| edit(&text)));
        let [reason, earlier_reason]: [Result<_>; 2] = ["reason", "earlier_reason"].map(edited);
        let mut objections: Vec<Objection> = row.json("objections")?;
        for objection in &mut objections {
            objection.message = edit(&objection.message);
        }
        self.sql.execute(
            "UPDATE _loadgate_loads SET reason = $2, earlier_reason = $3, objections = $4
            WHERE id = $1",
            params![id, reason?, earlier_reason?, to_json(&objections)?],
        )?;
        let select = "SELECT id, message FROM _loadgate_trace WHERE load_id = $1";
        for row in self.sql.query(select, params![id])? {
            let message: String = row.get("message")?;
            if edit(&message) != message {
                let update = "UPDATE _loadgate_trace SET message = $2 WHERE id = $1";
                let params = params![row.get::<i64>("id")?, edit(&message)];
                self.sql.execute(update, params)?;
            }
        }
        for mut alert in self.alerts()?.into_iter().map(|stored| stored.alert) {
            if alert.load_id == Some(id) {
                (alert.text, alert.cause) = (edit(&alert.text), edit(&alert.cause));
                let update = "UPDATE _loadgate_alerts SET alert = $2 WHERE id = $1";
                self.sql
                    .execute(update, params![alert.id, to_json(&alert)?])?;
            }
        }
        Ok(())
    }

    /// Rewrites an SQLite file, whose free pages and log keep the bytes of deleted rows. Returns
    /// false if a reader has kept the log from being emptied.
    pub fn remove_deleted_bytes(&self) -> Result<bool> {
        if self.engine != Engine::Sqlite {
            return Ok(true);
        }
        self.sql.script("VACUUM")?;
        let checkpoint = self.sql.query_one("PRAGMA wal_checkpoint(TRUNCATE)", &[])?;
        checkpoint.get("busy").map(|is_busy: bool| !is_busy)
    }
}
