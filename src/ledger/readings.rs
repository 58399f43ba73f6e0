//! Writes what reading a load found: its counts, its rejects and the results of its checks.

use super::many_rows::{Assignments, placeholders};
use super::stored::to_json;
use super::{AsRead, Ledger, LoadRecord};
use crate::model::{CheckResult, Reject, Result};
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
}
