//! Writes batches into a staged table.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rusqlite::ToSql;
use rusqlite::types::Assign;

use super::types::{has_text_affinity, may_make_numbers};
use crate::destination::sql::Dialect;
use crate::destination::sql::text::column_definitions;
use crate::destination::{LINE, LOAD_ID, Plan, PlannedColumn};
use crate::model::{Batch, BatchHook, Cell, ColumnType, Result, Sink, decimal_to_f64, failpoint};
use crate::sql::Sql;
use crate::sql::sqlite::Sqlite;

/// SQLite has one writer, so a long load commits this often and then pauses for the others.
const COMMIT_INTERVAL: Duration = Duration::from_millis(250);
const PAUSE: Duration = Duration::from_millis(2);
/// One statement for many rows spreads its cost, up to about this many values.
const VALUES_PER_STATEMENT: usize = 1000;

pub struct InsertSink<'a> {
    database: &'a Sqlite,
    plan: &'a Plan,
    /// Statements that insert `rows_at_once` rows, and one row.
    inserts: [String; 2],
    rows_at_once: usize,
    /// When the sink's own transaction began. It is `None` inside the caller's transaction.
    transaction_began: Option<Instant>,
}

impl<'a> InsertSink<'a> {
    pub fn new(
        database: &'a Sqlite,
        dialect: &dyn Dialect,
        staged: &str,
        plan: &'a Plan,
    ) -> Result<Self> {
        let last = if plan.create {
            plan.load.to_string()
        } else {
            "?".to_owned()
        };
        let tuple = format!("({}{last})", "?,".repeat(plan.columns.len()));
        let rows_at_once = (VALUES_PER_STATEMENT / (plan.columns.len() + 1)).max(1);
        let insert = |rows| {
            format!(
                "INSERT INTO {staged} VALUES {}",
                vec![tuple.as_str(); rows].join(",")
            )
        };
        let inserts = [insert(rows_at_once), insert(1)];
        let transaction_began = match database.depth().get() {
            0 => Some(Instant::now()),
            _ => None,
        };
        let sink = Self {
            database,
            plan,
            inserts,
            rows_at_once,
            transaction_began,
        };
        if transaction_began.is_some() {
            // Staged rows need not survive a power cut: the publishing commit syncs them too.
            database.script("PRAGMA synchronous = NORMAL")?;
            database.begin()?;
        }
        // Text is staged as it came, so that it can be compared with what its column makes of it.
        let declared = |column: &PlannedColumn| {
            if may_make_numbers(column) {
                "TEXT".to_owned()
            } else {
                column.stored.declared.clone()
            }
        };
        let columns = column_definitions(dialect, plan, declared);
        let last = if plan.create { LOAD_ID } else { LINE };
        database.script(&format!(
            "CREATE TABLE {staged} ({columns}, {last} INTEGER)"
        ))?;
        Ok(sink)
    }

    #[expect(unsafe_code)]
    fn insert(&self, batch: &Batch) -> rusqlite::Result<()> {
        let mut rows = batch.rows();
        let mut left = batch.positions.len();
        for (sql, at_once) in self.inserts.iter().zip([self.rows_at_once, 1]) {
            if left < at_once {
                continue;
            }
            let mut statement = self.database.connection.prepare_cached(sql)?;
            while left >= at_once {
                let mut index = 0;
                for (cells, position) in rows.by_ref().take(at_once) {
                    for cell in cells {
                        index += 1;
                        // SAFETY: the batch outlives `statement`, which clears its parameters
                        // when it is dropped.
                        let value = unsafe { UncopiedCell::new(batch, cell) };
                        statement.raw_bind_parameter(index, value)?;
                    }
                    if !self.plan.create {
                        index += 1;
                        statement.raw_bind_parameter(index, position.0 as i64)?;
                    }
                }
                statement.raw_execute()?;
                left -= at_once;
            }
        }
        Ok(())
    }
}

impl Sink for InsertSink<'_> {
    fn preparation(&self) -> Option<BatchHook> {
        let storages: Vec<NumberStorage> =
            self.plan.columns.iter().map(NumberStorage::of).collect();
        Some(Arc::new(move |batch| to_storage(batch, &storages)))
    }

    fn write(&mut self, batch: Batch) -> Result<()> {
        self.insert(&batch)
            .map_err(|error| self.database.error(error))?;
        if self
            .transaction_began
            .is_some_and(|began| began.elapsed() > COMMIT_INTERVAL)
        {
            self.database.script("COMMIT")?;
            std::thread::sleep(PAUSE);
            self.database.begin()?;
            self.transaction_began = Some(Instant::now());
        }
        failpoint("stage.written")
    }

    fn finish(&mut self) -> Result<()> {
        if self.transaction_began.is_some() {
            self.database.script("COMMIT")?;
        }
        Ok(())
    }
}

impl Drop for InsertSink<'_> {
    fn drop(&mut self) {
        if self.transaction_began.is_none() {
            return;
        }
        if !self.database.connection.is_autocommit() {
            let _ = self.database.script("ROLLBACK");
        }
        let _ = self.database.script("PRAGMA synchronous = FULL");
    }
}

/// A parameter whose text SQLite reads where it is. Copying it costs a fifth of an insert.
struct UncopiedCell<'a> {
    batch: &'a Batch,
    cell: &'a Cell,
}

#[expect(unsafe_code)]
impl<'a> UncopiedCell<'a> {
    /// # Safety
    ///
    /// The batch must not change or be dropped while the value is bound to a statement.
    unsafe fn new(batch: &'a Batch, cell: &'a Cell) -> Self {
        Self { batch, cell }
    }
}

#[expect(unsafe_code)]
impl ToSql for UncopiedCell<'_> {
    #[inline]
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        match *self.cell {
            Cell::Integer(value) => parameter.assign_int(value),
            Cell::Float(value) => parameter.assign_real(value),
            // SAFETY: the caller of `new` keeps the text in place.
            Cell::Text(span) => unsafe {
                parameter.assign_text(self.batch.str(span), rusqlite::ffi::SQLITE_STATIC())
            },
            _ => parameter.assign_null(),
        }
    }
}

/// How a column's numbers are stored.
#[derive(Clone, Copy)]
enum NumberStorage {
    Number,
    /// As text, with at least this many decimals so that equal values are equal text.
    Text(usize),
}

impl NumberStorage {
    fn of(column: &PlannedColumn) -> Self {
        match (
            has_text_affinity(&column.stored.declared),
            column.column.kind,
        ) {
            (false, _) => Self::Number,
            (true, ColumnType::Decimal(Some((_, scale)))) => Self::Text(scale.into()),
            (true, _) => Self::Text(0),
        }
    }
}

/// Converts the cells to nulls, integers, floats and text, which is all that SQLite has.
fn to_storage(batch: &mut Batch, storages: &[NumberStorage]) {
    let mut cells = std::mem::take(&mut batch.cells);
    for row in cells.chunks_exact_mut(storages.len()) {
        for (cell, storage) in row.iter_mut().zip(storages) {
            *cell = match (*cell, *storage) {
                (Cell::Null | Cell::Text(_) | Cell::Integer(_), _)
                | (Cell::Float(_), NumberStorage::Number) => continue,
                (Cell::Boolean(value), NumberStorage::Number) => Cell::Integer(value.into()),
                (Cell::Decimal { units, scale }, NumberStorage::Number)
                    if units.unsigned_abs() < 1 << 53 =>
                {
                    Cell::Float(decimal_to_f64(units, scale))
                }
                (long @ (Cell::Decimal { .. } | Cell::LongDecimal(_)), NumberStorage::Number) => {
                    batch
                        .cell_text(long)
                        .parse()
                        .map_or(Cell::Null, Cell::Float)
                }
                (
                    decimal @ (Cell::Decimal { .. } | Cell::LongDecimal(_)),
                    NumberStorage::Text(scale),
                ) => {
                    let text = batch.cell_text(decimal);
                    let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
                    let point = if scale + fraction.len() > 0 { "." } else { "" };
                    Cell::Text(batch.push_text(|out| {
                        out.push_str(&format!("{whole}{point}{fraction:0<scale$}"))
                    }))
                }
                (other, _) => Cell::Text(batch.push_text(|out| other.write_value(out))),
            };
        }
    }
    batch.cells = cells;
}
