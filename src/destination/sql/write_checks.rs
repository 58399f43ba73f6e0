//! Checks that a table took a load's rows unchanged, and finds the row at fault if it did not.

use std::ops::RangeInclusive;

use super::publish::PlanRunner;
use super::text::is_deletion;
use super::text::joined;
use crate::destination::{LINE, Plan, PlannedColumn};
use crate::model::wording::{NOT_APPROVABLE, count, list, quoted};
use crate::model::{Error, ErrorKind, Position, Result};

impl PlanRunner<'_> {
    /// Fails if the change could not be atomic, or would miss rows that loadgate cannot see.
    pub fn check_table_can_be_changed(&self) -> Result<()> {
        if self.plan.traits.lacks_transactions {
            let table = &self.plan.table;
            let message = format!(
                "the table {table} has no transactions, so a load that failed would leave it half changed"
            );
            return Err(Error::config(message)
                .with_hint(format!("run ALTER TABLE {table} ENGINE = InnoDB")));
        }
        if !(self.plan.traits.hides_rows && self.plan.overwrites()) {
            return Ok(());
        }
        let message = format!(
            "a row-security policy may hide rows of {} that are to give way",
            self.plan.table
        );
        Err(Error::held(message).with_hint(format!(
            "give loadgate's role a policy with USING (true); {NOT_APPROVABLE}"
        )))
    }

    /// A trigger, a rule or a policy can skip a delete without an error.
    pub fn check_rows_are_gone(&self, to_delete: &str) -> Result<()> {
        if self.plan.traits.no_side_effects {
            return Ok(());
        }
        let select = format!("SELECT count(*) FROM {} AS t WHERE {to_delete}", self.table);
        let left = self.sql.number(&select, &[])? as u64;
        if left == 0 {
            return Ok(());
        }
        let message = format!(
            "the table kept {} that were to be deleted: a trigger, rule or policy on it skips them",
            count(left, "row")
        );
        Err(Error::held(message).with_hint(NOT_APPROVABLE))
    }

    /// Some types round, cut or retype a value without an error.
    pub fn check_values_are_kept(&self) -> Result<()> {
        for column in self.plan.columns.iter().filter(|column| column.inserted) {
            let Some(changes) = self.driver.changes_value(column) else {
                continue;
            };
            let value = format!("s.{}", self.driver.column_name(column));
            let select = format!(
                "SELECT {LINE}, {} FROM {} AS s WHERE {changes} ORDER BY {LINE} LIMIT 1",
                self.driver.cast_to_text(&value),
                self.staged
            );
            if let Some(row) = self.sql.first(&select, &[])? {
                let cause = Error::held(format!(
                    "a column of type {} would change the value",
                    column.stored.declared
                ));
                let shown = std::iter::once((column, row.optional(1)));
                return Err(rejected_row_error(
                    self.plan,
                    Position(row.count(0)),
                    shown,
                    cause,
                ));
            }
        }
        Ok(())
    }

    /// Returns an error that says why fewer rows were written than were read.
    pub fn missing_rows_error(&self, written: u64, rows: u64) -> Result<Error> {
        let is_deletion = is_deletion(self.plan);
        let select = format!(
            "SELECT count(*) FROM {} AS s WHERE NOT ({is_deletion})",
            self.staged
        );
        let staged = self.sql.number(&select, &[])? as u64;
        let all = count(rows, "row");
        Ok(if staged == rows {
            Error::held(format!(
                "the table took only {written} of {all}: a trigger or rule on it skips the others"
            ))
        } else {
            Error::failed(format!("only {staged} of {all} are still staged"))
        })
    }

    /// Starts the transaction anew if an error may have ended it. Returns whether it did.
    fn restart_if_aborted(&self) -> Result<bool> {
        let is_aborted = !self.sql.has_savepoints() && self.sql.depth().get() > 0;
        if is_aborted {
            self.sql.roll_back()?;
            self.sql.begin()?;
        }
        Ok(is_aborted)
    }

    /// Writes the rows at some positions, once those before them are written.
    fn try_rows(&self, positions: RangeInclusive<u64>) -> Result<()> {
        if !self.restart_if_aborted()? {
            return self
                .sql
                .transaction(|| self.write(Some(positions)).map(drop));
        }
        let plan = Plan {
            save_undo: false,
            ..self.plan.clone()
        };
        let runner = PlanRunner::new(self.driver, &plan, self.staged_table.clone());
        runner.prepare_schema()?;
        runner.remove_replaced_rows()?;
        runner.write(Some(0..=*positions.end())).map(drop)
    }

    /// Returns an error that names the first row that the database rejects, which it finds by
    /// bisection. The rows that it writes are rolled back with the transaction.
    pub fn find_rejected_row(&self, error: Error) -> Result<Error> {
        let staged = &self.staged;
        self.restart_if_aborted()?;
        let bounds = self.sql.first(
            &format!("SELECT min({LINE}), max({LINE}) FROM {staged}"),
            &[],
        )?;
        let (mut low, mut high) = bounds.map_or((0, 0), |row| (row.count(0), row.count(1)));
        let error = loop {
            let middle = low + (high - low) / 2;
            match self.try_rows(low..=middle) {
                // No single row is at fault.
                Ok(()) if middle == high => {
                    return Ok(error.at("the table does not take these rows"));
                }
                Ok(()) => low = middle + 1,
                Err(error) if error.kind() != ErrorKind::Held => return Err(error),
                Err(error) if low == middle => break error,
                Err(_) => high = middle,
            }
        };
        self.restart_if_aborted()?;
        let shown: Vec<_> = if self.plan.key.is_empty() {
            self.plan.columns.iter().take(4).collect()
        } else {
            self.plan.columns_at(&self.plan.key).collect()
        };
        let as_text = |column| self.driver.cast_to_text(&self.driver.column_name(column));
        let values = joined(shown.iter().copied().map(as_text), ", ");
        let row = self.sql.first(
            &format!("SELECT {values} FROM {staged} WHERE {LINE} = {low}"),
            &[],
        )?;
        let values = (0..shown.len()).map(|at| row.as_ref().and_then(|row| row.optional(at)));
        Ok(rejected_row_error(
            self.plan,
            Position(low),
            shown.iter().copied().zip(values),
            error,
        ))
    }
}

/// Adds to `error` the line of the row that a table rejects, and some of the row's values.
pub fn rejected_row_error<'a>(
    plan: &Plan,
    position: Position,
    shown: impl Iterator<Item = (&'a PlannedColumn, Option<String>)>,
    error: Error,
) -> Error {
    let value = |(planned, value): (&PlannedColumn, Option<String>)| {
        format!(
            "{} = {}",
            planned.column.name,
            value.map_or("empty".to_owned(), |text| quoted(&text))
        )
    };
    let error = error
        .at(format_args!(
            "line {} ({}) breaks a rule of the table",
            position.line(),
            list(shown.map(value))
        ))
        .with_hint(NOT_APPROVABLE);
    match &plan.files[..] {
        [_] => error,
        files => error.at(files.get(position.file()).map_or("", String::as_str)),
    }
}
