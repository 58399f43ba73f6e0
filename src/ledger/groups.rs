//! Finds the loads that can be published together as a group, and records them all at once.

use std::collections::{HashMap, HashSet};

use super::earlier_loads::paths_of_versions;
use super::loads::OPEN;
use super::many_rows::placeholders;
use super::readings::read_columns;
use super::stored::{to_json, to_word};
use super::{Ledger, LoadRecord, Queue, StoredReading, TraceEvent, UndoRecord};
use crate::model::{LoadId, Result};
use crate::sql::{Value, params};

type ValuesOf = fn(&LoadRecord) -> Vec<String>;

impl Ledger {
    /// Returns those of a queue's loads that share neither their bytes with any other load, nor
    /// their delivery or their path with another of the queue's.
    pub fn unrelated_loads(
        &self,
        queue: &Queue,
        records: &[&LoadRecord],
    ) -> Result<HashSet<LoadId>> {
        let hash = |record: &LoadRecord| vec![record.load.sha256.clone()];
        let delivery = |record: &LoadRecord| vec![record.arrived.delivery.clone()];
        let paths = |record: &LoadRecord| paths_of_versions(&record.load.file).to_vec();
        let shared: [(&str, ValuesOf); 4] = [
            ("sha256", hash),
            ("content_sha256", hash),
            ("delivery", delivery),
            ("file", paths),
        ];
        let mut unrelated: HashSet<_> = records.iter().map(|record| record.id()).collect();
        for (column, values_of) in shared {
            let mut owners = HashMap::<String, Vec<&LoadRecord>>::new();
            for record in records {
                for value in values_of(record) {
                    owners.entry(value).or_default().push(record);
                }
            }
            let values: Vec<Value> = owners.keys().map(Into::into).collect();
            let select = format!(
                "SELECT id, queue, series, {column} AS shared FROM _loadgate_loads WHERE {column} IN ({})",
                placeholders(0, values.len())
            );
            for row in self.sql.query(&select, &values)? {
                let (id, series): (LoadId, String) = (row.get("id")?, row.get("series")?);
                let is_of_queue = row.get::<Queue>("queue")? == *queue;
                let is_related = |record: &&&LoadRecord| match column {
                    _ if record.id() == id => false,
                    "delivery" => is_of_queue && record.arrived.facts.series_key() == series,
                    "file" => is_of_queue,
                    _ => true,
                };
                let owners = owners.get(&row.get::<String>("shared")?);
                for record in owners.into_iter().flatten().filter(is_related) {
                    unrelated.remove(&record.id());
                }
            }
        }
        Ok(unrelated)
    }

    /// Writes the status, the reading and the undo record of a queue's loads that are published,
    /// in this order. Returns false if one of them is no longer open.
    pub fn publish_group(
        &self,
        queue: &Queue,
        loads: &[(StoredReading, Option<&UndoRecord>)],
    ) -> Result<bool> {
        let select = "SELECT max(verdict_order) AS last_order FROM _loadgate_loads
            WHERE queue = $1 AND verdict_order IS NOT NULL";
        let last_verdict: Option<i64> =
            self.sql
                .query_value(select, params![queue.as_str()], "last_order")?;
        let (last_verdict, last_published) =
            (last_verdict.unwrap_or(0), self.last_published_order()?);
        let (mut rows, mut events, mut rejects) = (Vec::new(), Vec::new(), Vec::new());
        for (number, (reading, undo)) in (1..).zip(loads) {
            let load = &reading.record.load;
            let at = load.published_at.unwrap_or_default();
            let mut columns = read_columns(&reading.record, reading.as_read.as_ref())?;
            columns.extend([
                ("status", to_word(&load.status)?.into()),
                ("reason", Value::Null),
                ("reason_code", Value::Null),
                ("objections", to_json(&load.objections)?.into()),
                ("finished_at", at.to_string().into()),
                ("published_at", at.to_string().into()),
                ("published_order", (last_published + number).into()),
                ("verdict_order", (last_verdict + number).into()),
                ("undo", undo.map(to_json).transpose()?.into()),
            ]);
            rows.push((reading.record.id(), columns));
            events.push(TraceEvent::of_load(load, at));
            rejects.push((&reading.record, &reading.rejects[..]));
        }
        if self.update_loads(&rows, OPEN)? != rows.len() as u64 {
            return Ok(false);
        }
        self.save_rejects_and_checks(&rejects)?;
        self.trace_all(events).map(|()| true)
    }
}
