//! The trace: one log of arrivals, loads, processes and alerts.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use super::Ledger;
use super::text_search::contains_text;
use crate::model::{Load, LoadId, Result, Status};
use crate::sql::params;

pub type TraceListener = Arc<dyn Fn(&TraceEvent) + Send + Sync>;

#[derive(Clone, Debug, Default, Serialize)]
pub struct TraceEvent {
    pub id: i64,
    pub at: Timestamp,
    /// `info`, `warning` or `error`.
    pub level: String,
    /// `arrival`, `archive`, `load`, `rollback`, `source`, `process`, `output`, `alert`, `mail`,
    /// `service`, `page` or `note`.
    pub step: String,
    pub feed: Option<String>,
    pub process: Option<String>,
    pub load_id: Option<LoadId>,
    pub run_id: Option<i64>,
    pub message: String,
}

#[derive(Clone, Debug, Default)]
pub struct TraceFilter {
    /// The name of a feed or a process.
    pub name: Option<String>,
    /// A load, with the runs of the processes that used it.
    pub load_id: Option<LoadId>,
    pub run_id: Option<i64>,
    pub since: Option<Timestamp>,
    /// Part of the message, in any letter case.
    pub text: Option<String>,
    pub only_problems: bool,
    pub after_id: i64,
    pub before_id: Option<i64>,
    pub last: u64,
}

impl TraceEvent {
    /// The step of a process's output.
    pub const OUTPUT: &str = "output";
    /// The step of a rollback's warnings.
    pub const ROLLBACK: &str = "rollback";

    pub fn new(level: &str, step: &str, message: impl ToString, at: Timestamp) -> Self {
        Self {
            at,
            level: level.to_owned(),
            step: step.to_owned(),
            message: message.to_string(),
            ..Self::default()
        }
    }

    /// Returns the event that reports a load's status.
    pub fn of_load(load: &Load, at: Timestamp) -> Self {
        let Load {
            file,
            status,
            rows_read,
            rows_loaded,
            rows_dropped,
            rows_rejected,
            ..
        } = load;
        let level = match status {
            Status::Failed => "error",
            _ if status.needs_attention() => "warning",
            _ => "info",
        };
        let counts = format!(
            " ({rows_read} read, {rows_loaded} loaded, {rows_dropped} dropped, \
             {rows_rejected} rejected)"
        );
        let reason = load
            .reason
            .as_ref()
            .map(|reason| format!(": {reason}"))
            .unwrap_or_default();
        let verb = if *status == Status::Failed {
            "has"
        } else {
            "is"
        };
        let message = format!(
            "{file} {verb} {status}{}{reason}",
            if *rows_read > 0 { &counts } else { "" }
        );
        Self {
            feed: load.feed.clone(),
            load_id: load.id,
            ..Self::new(level, "load", message, at)
        }
    }
}

impl Ledger {
    pub fn trace(&self, event: TraceEvent) -> Result<()> {
        self.trace_all(vec![event])
    }

    pub(super) fn trace_all(&self, events: Vec<TraceEvent>) -> Result<()> {
        let row = |event: &TraceEvent| {
            params![
                event.at.to_string(),
                Timestamp::now().as_second(),
                &event.level,
                &event.step,
                event.feed.as_ref(),
                event.process.as_ref(),
                event.load_id,
                event.run_id,
                &event.message
            ]
            .to_vec()
        };
        let target =
            "_loadgate_trace (at, written, level, step, feed, process, load_id, run_id, message)";
        let ids = self.insert_numbered(target, &events.iter().map(row).collect::<Vec<_>>())?;
        if let Some(watcher) = &self.watcher {
            for (event, id) in events.into_iter().zip(ids) {
                watcher(&TraceEvent { id, ..event });
            }
        }
        Ok(())
    }

    /// Returns the last events that match the filter, oldest first.
    pub fn trace_events(&self, filter: &TraceFilter) -> Result<Vec<TraceEvent>> {
        let mut params = params![
            filter.after_id,
            filter.before_id.unwrap_or(i64::MAX),
            filter.name.as_deref().unwrap_or(""),
            filter.run_id.unwrap_or(0),
            filter.since.map(|at| at.to_string()).unwrap_or_default(),
            i64::from(filter.only_problems),
            filter.last
        ]
        .to_vec();
        let has_text = contains_text("message", filter.text.as_deref().unwrap_or(""), &mut params);
        let is_of_load = match filter.load_id {
            Some(load) => {
                let runs = self.runs_with_input(load)?;
                let runs: String = runs.iter().map(|run| format!(", {}", run.id)).collect();
                format!("(load_id = {load} OR run_id IN (0{runs}))")
            }
            None => "1 = 1".to_owned(),
        };
        let select = format!(
            "SELECT id, at, level, step, feed, process, load_id, run_id, message
            FROM _loadgate_trace
            WHERE id > $1 AND id < $2 AND ($3 = '' OR $3 IN (feed, process))
                AND ($4 = 0 OR run_id = $4) AND at >= $5 AND ($6 = 0 OR level <> 'info')
                AND {is_of_load} AND {has_text}
            ORDER BY id DESC LIMIT $7"
        );
        let mut events: Vec<_> = self.sql.query_map(&select, &params, |row| {
            Ok(TraceEvent {
                id: row.get("id")?,
                at: row.get("at")?,
                level: row.get("level")?,
                step: row.get("step")?,
                feed: row.get("feed")?,
                process: row.get("process")?,
                load_id: row.get("load_id")?,
                run_id: row.get("run_id")?,
                message: row.get("message")?,
            })
        })?;
        events.reverse();
        Ok(events)
    }

    pub fn prune_trace(&self, days: u16) -> Result<()> {
        let oldest = Timestamp::now().as_second() - i64::from(days) * 86_400;
        self.sql
            .execute(
                "DELETE FROM _loadgate_trace WHERE written < $1",
                params![oldest],
            )
            .map(drop)
    }
}
