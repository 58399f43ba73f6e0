//! Writes many rows with one statement, since each statement costs far more than a row.

use super::Ledger;
use crate::model::{LoadId, Result};
use crate::sql::{Row, Value};

/// Both databases take several times as many parameters.
const VALUES_PER_STATEMENT: usize = 8000;

/// The columns of one load that are to be set, each with its value.
pub(super) type Assignments = Vec<(&'static str, Value)>;

/// Returns `$1, $2, ...` for `count` parameters that follow `before` others.
pub(super) fn placeholders(before: usize, count: usize) -> String {
    let numbers = before + 1..=before + count;
    let all: Vec<_> = numbers.map(|number| format!("${number}")).collect();
    all.join(", ")
}

/// Returns `($1, $2), ($3, $4), ...`.
fn tuples(before: usize, width: usize, rows: usize) -> String {
    let tuple = |row| format!("({})", placeholders(before + row * width, width));
    (0..rows).map(tuple).collect::<Vec<_>>().join(", ")
}

impl Ledger {
    /// Inserts rows, and returns what `ending` has the statements return. `target` is the table,
    /// with its columns if need be.
    pub(super) fn insert_rows(
        &self,
        target: &str,
        rows: &[Vec<Value>],
        ending: &str,
    ) -> Result<Vec<Row>> {
        let width = rows.first().map_or(1, Vec::len);
        let mut returned = Vec::new();
        for chunk in rows.chunks(VALUES_PER_STATEMENT / width) {
            let values = tuples(0, width, chunk.len());
            let insert = format!("INSERT INTO {target} VALUES {values} {ending}");
            returned.extend(self.sql.query(&insert, &chunk.concat())?);
        }
        Ok(returned)
    }

    /// Inserts rows into a table that numbers them, and returns their ids in the same order.
    pub(super) fn insert_numbered(&self, target: &str, rows: &[Vec<Value>]) -> Result<Vec<i64>> {
        let returned = self.insert_rows(target, rows, "RETURNING id")?;
        let mut ids: Vec<i64> = returned
            .iter()
            .map(|row| row.get("id"))
            .collect::<Result<_>>()?;
        // The rows are numbered in order, but may be returned in any.
        ids.sort_unstable();
        Ok(ids)
    }

    /// Sets the same columns in each of these loads that meets `condition`, and returns their number.
    pub(super) fn update_loads(
        &self,
        loads: &[(LoadId, Assignments)],
        condition: &str,
    ) -> Result<u64> {
        let width = loads.first().map_or(0, |(_, columns)| columns.len()) + 1;
        let mut chunks = loads.chunks(VALUES_PER_STATEMENT / width);
        chunks.try_fold(0, |changed, chunk| {
            Ok(changed + self.update_chunk(chunk, condition)?)
        })
    }

    /// A value that all the loads have is sent once. That also gives a column of nulls its type.
    fn update_chunk(&self, loads: &[(LoadId, Assignments)], condition: &str) -> Result<u64> {
        let (mut set, mut params, mut differing) = (Vec::new(), Vec::new(), Vec::new());
        for (index, (name, value)) in loads[0].1.iter().enumerate() {
            if loads.iter().all(|(_, other)| other[index].1 == *value) {
                params.push(value.clone());
                set.push(format!("{name} = ${}", params.len()));
            } else {
                differing.push(index);
                set.push(format!("{name} = v.column{}", differing.len() + 1));
            }
        }
        let rows = tuples(params.len(), differing.len() + 1, loads.len());
        let chosen = match loads {
            [_] => format!("WHERE id = {rows}"),
            _ => format!("FROM (VALUES {rows}) AS v WHERE id = v.column1"),
        };
        for (id, columns) in loads {
            params.push((*id).into());
            params.extend(differing.iter().map(|&index| columns[index].1.clone()));
        }
        let update = format!(
            "UPDATE _loadgate_loads SET {} {chosen} AND {condition}",
            set.join(", ")
        );
        self.sql.execute(&update, &params)
    }
}
