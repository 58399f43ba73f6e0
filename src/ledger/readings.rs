//! What reading a load found: its counts, its rejects and the results of its checks.

use super::many_rows::{Assignments, placeholders};
use super::stored::{StoredColumns, to_json};
use super::{AsRead, Ledger, LoadRecord};
use crate::model::{CheckResult, Load, LoadId, Reject, Result};
use crate::sql::{Value, params};

/// Returns the columns of a load's row that reading it sets.
pub(super) fn read_columns(record: &LoadRecord, as_read: Option<&AsRead>) -> Result<Assignments> {
    let load = &record.load;
    Ok(vec![
        ("arrival", to_json(&record.arrived)?.into()),
        ("contract", (&record.contract).into()),
        ("table_name", (&load.table).into()),
        ("rows_read", load.rows_read.into()),
        ("rows_loaded", load.rows_loaded.into()),
        ("rows_dropped", load.rows_dropped.into()),
        ("rows_rejected", load.rows_rejected.into()),
        ("warnings", to_json(&load.warnings)?.into()),
        ("settled", to_json(&load.settled)?.into()),
        ("rules", to_json(&load.rules)?.into()),
        ("as_read", as_read.map(to_json).transpose()?.into()),
        ("members", to_json(&load.members)?.into()),
        (
            "effect",
            record.effect.as_ref().map(to_json).transpose()?.into(),
        ),
        ("content_sha256", record.arrived.content_sha256().into()),
        ("rows_written", record.rows_written.into()),
        (
            "erasures_applied",
            as_read.map_or(0, |it| it.erasures_applied).into(),
        ),
    ])
}

impl Ledger {
    pub fn save_read_result(
        &self,
        record: &LoadRecord,
        rejects: &[Reject],
        as_read: Option<&AsRead>,
    ) -> Result<()> {
        self.update_loads(&[(record.id(), read_columns(record, as_read)?)], "1 = 1")?;
        self.save_rejects_and_checks(&[(record, rejects)])
    }

    pub(super) fn save_rejects_and_checks(&self, loads: &[(&LoadRecord, &[Reject])]) -> Result<()> {
        let (mut rejects, mut checks) = (Vec::new(), Vec::new());
        for (record, rejected) in loads {
            let id = record.id();
            for (number, reject) in (0_i64..).zip(*rejected) {
                let Reject {
                    file,
                    line,
                    column,
                    value,
                    reason,
                    row,
                } = reject;
                let (column, value) = (column.as_ref(), value.as_ref());
                rejects.push(params![id, number, file, *line, column, value, reason, row].to_vec());
            }
            for (number, check) in (0_i64..).zip(&record.load.checks) {
                let CheckResult {
                    name,
                    passed,
                    detail,
                    figures,
                } = check;
                let (passed, figures) = (i64::from(*passed), to_json(figures)?);
                checks.push(params![id, number, name, passed, detail, figures].to_vec());
            }
        }
        let ids: Vec<Value> = loads.iter().map(|(record, _)| record.id().into()).collect();
        for (table, rows) in [("_loadgate_rejects", rejects), ("_loadgate_checks", checks)] {
            let delete = format!(
                "DELETE FROM {table} WHERE load_id IN ({})",
                placeholders(0, ids.len())
            );
            self.sql.execute(&delete, &ids)?;
            self.insert_rows(table, &rows, "")?;
        }
        Ok(())
    }

    /// Returns `None` for a load that was never read to its end.
    pub fn as_read(&self, id: LoadId) -> Result<Option<AsRead>> {
        let select = "SELECT as_read FROM _loadgate_loads WHERE id = $1";
        let row = self.sql.first(select, params![id])?;
        row.map_or(Ok(None), |row| row.json("as_read"))
    }

    /// Returns the record's load, with its checks and its first rejects.
    pub fn load_details(&self, record: LoadRecord) -> Result<Load> {
        let id = record.id();
        let mut load = record.load;
        load.replaced_by = load.replaced_by.filter(|by| *by != 0);
        if load.rows_rejected > 0 {
            load.rejects = self.rejects(id, Load::REJECTS_SHOWN as u64)?;
        }
        let select = "SELECT name, passed, detail, figures FROM _loadgate_checks
            WHERE load_id = $1 ORDER BY number";
        load.checks = self.sql.query_map(select, params![id], |row| {
            Ok(CheckResult {
                name: row.get("name")?,
                passed: row.get("passed")?,
                detail: row.get("detail")?,
                figures: row.json("figures")?,
            })
        })?;
        Ok(load)
    }

    pub fn rejects(&self, id: LoadId, limit: u64) -> Result<Vec<Reject>> {
        let select =
            "SELECT file, line, column_name, value, reason, row_text FROM _loadgate_rejects
            WHERE load_id = $1 ORDER BY number LIMIT $2";
        self.sql.query_map(select, params![id, limit], |row| {
            Ok(Reject {
                file: row.get("file")?,
                line: row.get("line")?,
                column: row.get("column_name")?,
                value: row.get("value")?,
                reason: row.get("reason")?,
                row: row.get("row_text")?,
            })
        })
    }
}
