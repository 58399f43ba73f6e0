//! Writes batches into a staged table.

use std::sync::Arc;

use jiff::civil::{Date, date};

use super::types::staged_kind;
use crate::destination::Plan;
use crate::model::{Batch, BatchHook, Cell, ColumnType, Error, Result, Sink, failpoint};
use crate::sql::OpenTransaction;
use crate::sql::duckdb::{Appender, Duckdb, Stored};

const MICROS_PER_DAY: i64 = 86_400_000_000;

/// All its rows are one transaction, which DuckDB writes straight to the file and not to its log.
pub struct AppendSink<'a> {
    database: &'a Duckdb,
    plan: &'a Plan,
    kinds: Vec<ColumnType>,
    /// It is `None` once the sink has finished. The appender is dropped before the transaction.
    open: Option<(Appender, OpenTransaction<'a>)>,
}

impl<'a> AppendSink<'a> {
    pub fn start(database: &'a Duckdb, plan: &'a Plan, schema: &str, table: &str) -> Result<Self> {
        let transaction = OpenTransaction::begin(database)?;
        Ok(Self {
            database,
            plan,
            kinds: plan.columns.iter().map(staged_kind).collect(),
            open: Some((database.appender(schema, table)?, transaction)),
        })
    }
}

impl Sink for AppendSink<'_> {
    fn preparation(&self) -> Option<BatchHook> {
        let kinds = self.kinds.clone();
        Some(Arc::new(move |batch| convert_cells(batch, &kinds)))
    }

    fn write(&mut self, batch: Batch) -> Result<()> {
        let Some((appender, _)) = &mut self.open else {
            return Err(Error::failed("the rows have ended"));
        };
        let (plan, kinds) = (self.plan, &self.kinds);
        self.database
            .append(appender, batch.positions.len(), |row, column| {
                let Some(kind) = kinds.get(column) else {
                    let last = if plan.create {
                        plan.load
                    } else {
                        batch.positions[row].0 as i64
                    };
                    return Stored::Integer(last.into());
                };
                stored(batch.cells[row * batch.width + column], *kind, &batch)
            })?;
        failpoint("stage.written")
    }

    fn finish(&mut self) -> Result<()> {
        let Some((appender, transaction)) = self.open.take() else {
            return Ok(());
        };
        self.database.flush(appender)?;
        transaction.commit()
    }
}

fn days(day: Date) -> i64 {
    day.duration_since(date(1970, 1, 1)).as_secs() / 86_400
}

/// Does the part of the conversion that takes time, on the parsing threads. Afterwards a date or a
/// time is the integer that DuckDB stores, and a text or a float is one whatever it was read as.
fn convert_cells(batch: &mut Batch, kinds: &[ColumnType]) {
    let mut cells = std::mem::take(&mut batch.cells);
    for row in cells.chunks_exact_mut(kinds.len()) {
        for (cell, kind) in row.iter_mut().zip(kinds) {
            *cell = match (*cell, kind) {
                (Cell::Null | Cell::Text(_), _) => continue,
                (Cell::LongDecimal(span), ColumnType::Text(_)) => Cell::Text(span),
                (other, ColumnType::Text(_)) => {
                    Cell::Text(batch.push_text(|out| other.write_value(out)))
                }
                (
                    exact @ (Cell::Integer(_) | Cell::Decimal { .. } | Cell::LongDecimal(_)),
                    ColumnType::Float,
                ) => batch.cell_text(exact).parse().map_or(exact, Cell::Float),
                (Cell::Date(day), ColumnType::Date) => Cell::Integer(days(day)),
                (Cell::Date(day), _) => Cell::Integer(days(day) * MICROS_PER_DAY),
                (Cell::Timestamp(day, micros) | Cell::Instant(day, micros), _) => {
                    Cell::Integer(days(day) * MICROS_PER_DAY + micros)
                }
                _ => continue,
            };
        }
    }
    batch.cells = cells;
}

/// Returns a converted cell as its column stores it. A number that would change is given as its
/// text, which the column refuses.
#[inline]
fn stored(cell: Cell, kind: ColumnType, batch: &Batch) -> Stored<'_> {
    let in_units = |units: i128, scale: usize| {
        let wanted = match kind {
            ColumnType::Decimal(Some((_, scale))) => u32::from(scale),
            _ => 0,
        };
        let units = match wanted.checked_sub(scale as u32) {
            Some(0) => Some(units),
            Some(more) => 10_i128
                .checked_pow(more)
                .and_then(|power| units.checked_mul(power)),
            None => 10_i128
                .checked_pow(scale as u32 - wanted)
                .filter(|power| units % power == 0)
                .map(|power| units / power),
        };
        units.map_or(Stored::Text(""), Stored::Integer)
    };
    match cell {
        Cell::Null => Stored::Null,
        Cell::Text(span) => Stored::Text(batch.str(span)),
        Cell::Float(value) => Stored::Float(value),
        Cell::Boolean(value) => Stored::Integer(value.into()),
        Cell::Integer(value) | Cell::Time(value) => in_units(value.into(), 0),
        Cell::Decimal { units, scale } => in_units(units.into(), scale.into()),
        Cell::LongDecimal(span) => {
            let text = batch.str(span);
            let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
            let fraction = fraction.trim_end_matches('0');
            let units = format!("{whole}{fraction}").parse();
            units.map_or(Stored::Text(text), |units| in_units(units, fraction.len()))
        }
        Cell::Date(_) | Cell::Timestamp(..) | Cell::Instant(..) => Stored::Text(""),
    }
}
