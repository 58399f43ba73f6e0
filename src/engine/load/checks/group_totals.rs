//! Computes counts and sums by group, for this load's rows and for the previous load's.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::column_index;
use super::figures::{Figures, Sums};
use crate::config::{Check, CheckKind, ContractSpec};
use crate::engine::load::past_load::PastLoad;
use crate::ledger::AsRead;
use crate::model::{
    Batch, Cell, Column, ColumnType, Error, HookedSink, Result, Sum, locked, plain_digits,
};
use crate::read::Open;
use crate::read::container::ReadContext;

/// The ledger stores a load's figures for up to this many groups. Others are computed again.
const GROUPS_STORED: usize = 1000;

/// Separates the values of a group's columns. No text value contains it.
pub const GROUP_SEPARATOR: char = '\0';

/// What a check measures.
pub struct Measure {
    /// The column to sum, or `None` to count rows.
    column: Option<String>,
    by: Vec<String>,
    pub period: Option<Days>,
    zone: TimeZone,
}

#[derive(serde::Serialize)]
pub struct Days {
    pub column: String,
    pub first: Option<Date>,
    pub last: Option<Date>,
}

impl Measure {
    pub fn of(check: &Check, file_date: Date, zone: &TimeZone) -> Option<Self> {
        if !matches!(check.kind, CheckKind::Rows | CheckKind::Sum) {
            return None;
        }
        let period = check.period.as_ref().map(|period| Days {
            column: period.column.clone(),
            first: period.start.map(|start| start.resolve(file_date)),
            last: period.end.map(|end| end.resolve(file_date)),
        });
        Some(Self {
            column: check.column.clone(),
            by: check.by.to_vec(),
            period,
            zone: zone.clone(),
        })
    }

    /// Returns the same measure under an earlier contract, which may have other names for its columns.
    fn under(&self, earlier: &ContractSpec, today: &ContractSpec) -> Result<Self> {
        let name_then = |name: &String| today.name_in(earlier, name).clone();
        // Its groups would not match, and a message would show them in the clear.
        let is_masked =
            |spec: &ContractSpec, name: &String| spec.masked_columns().any(|it| it == name);
        if let Some(name) = self
            .by
            .iter()
            .find(|it| is_masked(today, it) && !is_masked(earlier, &name_then(it)))
        {
            return Err(Error::held(format!(
                "{name} had no mask, so its groups cannot be compared"
            )));
        }
        Ok(Self {
            column: self.column.as_ref().map(name_then),
            by: self.by.iter().map(name_then).collect(),
            period: self.period.as_ref().map(|days| Days {
                column: name_then(&days.column),
                ..*days
            }),
            zone: self.zone.clone(),
        })
    }

    /// Returns a key that is the same for two measures that give the same figures.
    fn signature(&self) -> String {
        let zone = self.period.as_ref().and(self.zone.iana_name());
        serde_json::json!([self.column, self.by, self.period, zone]).to_string()
    }

    fn only_counts(&self) -> bool {
        self.column.is_none() && self.by.is_empty() && self.period.is_none()
    }

    pub fn store(&self, figures: &Figures, as_read: &mut AsRead) {
        if let Some(sums) = figures.in_memory()
            && sums.len() <= GROUPS_STORED
            && !self.only_counts()
        {
            let text = sums
                .iter()
                .map(|(group, sum)| (group.to_string(), plain_digits(&sum.value())));
            as_read.figures.insert(self.signature(), text.collect());
        }
    }

    fn stored(&self, load: &PastLoad) -> Option<Figures> {
        if self.only_counts() {
            return Some(Figures::from_iter([(
                "",
                load.record.load.rows_loaded.into(),
            )]));
        }
        let text = load.as_read.figures.get(&self.signature())?;
        text.iter()
            .map(|(group, sum)| Some((group.clone(), sum.parse().ok()?)))
            .collect()
    }

    pub fn accumulator(&self, columns: &[Column]) -> Result<Accumulator> {
        let typed = |name: &str, is_allowed: fn(ColumnType) -> bool, need: &str| {
            let index = column_index(columns, name)?;
            let kind = columns[index].kind;
            if !is_allowed(kind) {
                return Err(Error::held(format!("{name} is {kind}, and {need}")));
            }
            Ok(index)
        };
        let summed = |name: &String| typed(name, ColumnType::is_number, "only numbers have a sum");
        let within = |days: &Days| {
            let index = typed(&days.column, ColumnType::has_date, "a period needs dates")?;
            // Instants are stored in UTC, but days are in the project's time zone.
            let zone = if columns[index].kind == ColumnType::Timestamptz {
                &self.zone
            } else {
                &TimeZone::UTC
            };
            let start = |day: Date| {
                let utc = TimeZone::UTC.to_datetime(zone.to_timestamp(day.into()).ok()?);
                Some((
                    utc.date(),
                    utc.duration_since(utc.start_of_day()).as_micros() as i64,
                ))
            };
            let end = days.last.and_then(|last| start(last.tomorrow().ok()?));
            let first = days.first.and_then(start).unwrap_or((Date::MIN, 0));
            Ok::<_, Error>((index, first..end.unwrap_or((Date::MAX, i64::MAX))))
        };
        Ok(Accumulator {
            column: self.column.as_ref().map(summed).transpose()?,
            by: self
                .by
                .iter()
                .map(|name| column_index(columns, name))
                .collect::<Result<_>>()?,
            period: self.period.as_ref().map(within).transpose()?,
            figures: Mutex::new(Ok(Figures::default())),
        })
    }
}

/// Adds up a measure over the batches of one pass, in any order.
pub struct Accumulator {
    column: Option<usize>,
    by: Vec<usize>,
    period: Option<(usize, Range<(Date, i64)>)>,
    figures: Mutex<Result<Figures>>,
}

impl Accumulator {
    pub fn add_batch(&self, batch: &Batch) {
        let mut groups = Sums::default();
        let mut text = String::new();
        let add = |sum: &mut Sum, cells: &[Cell]| match self.column {
            Some(column) => sum.add_cell(batch, cells[column]),
            None => sum.add_units(1, 0),
        };
        let rows = batch
            .rows()
            .map(|(cells, _)| cells)
            .filter(|cells| self.is_within(cells));
        if self.by.is_empty() {
            let sum = groups.entry("".into()).or_default();
            rows.for_each(|cells| add(sum, cells));
        } else {
            for cells in rows {
                let group = self.group(batch, cells, &mut text);
                match groups.get_mut(group) {
                    Some(sum) => add(sum, cells),
                    None => add(groups.entry(group.into()).or_default(), cells),
                }
            }
        }
        let mut all = locked(&self.figures);
        if let Ok(figures) = &mut *all
            && let Err(error) = figures.add(groups)
        {
            *all = Err(error);
        }
    }

    #[inline]
    fn is_within(&self, cells: &[Cell]) -> bool {
        self.period
            .as_ref()
            .is_none_or(|(index, period)| match cells[*index] {
                Cell::Date(day) => period.contains(&(day, 0)),
                Cell::Timestamp(day, micros) | Cell::Instant(day, micros) => {
                    period.contains(&(day, micros))
                }
                _ => false,
            })
    }

    /// Returns a row's group. Groups are compared as text, so that they still match after a column
    /// is widened.
    #[inline]
    fn group<'a>(&self, batch: &'a Batch, cells: &[Cell], text: &'a mut String) -> &'a str {
        if let ([_], Cell::Text(span)) = (&self.by[..], cells[self.by[0]]) {
            return batch.str(span);
        }
        text.clear();
        for &index in &self.by {
            batch.write_cell(cells[index].normalized(), text);
            text.push(GROUP_SEPARATOR);
        }
        &text[..text.len() - 1]
    }

    /// Takes the figures. A measure with no `by` always has one group.
    pub fn figures(&self) -> Result<Figures> {
        let mut figures = std::mem::replace(&mut *locked(&self.figures), Ok(Figures::default()))?;
        if self.by.is_empty() {
            figures.add(Sums::from_iter([("".into(), Sum::default())]))?;
        }
        figures.finish()?;
        Ok(figures)
    }
}

/// Returns the previous load's figures for each of `measures`. Its file is read once, and only if
/// the ledger lacks some of them.
pub fn of_previous_load(
    previous: &PastLoad,
    (measures, today): (&[Option<&Measure>], &ContractSpec),
    read_context: &ReadContext,
    open: &Open,
) -> Vec<Option<Result<Figures>>> {
    let mut all = Vec::new();
    // The measures that the ledger lacks, each with its index in `all`.
    let mut missing = Vec::new();
    for (index, measure) in measures.iter().enumerate() {
        all.push(
            match measure.map(|it| it.under(&previous.contract.spec, today)) {
                None => None,
                Some(Err(error)) => Some(Err(previous.unavailable(&error))),
                Some(Ok(measure)) => {
                    let figures = measure.stored(previous);
                    missing.extend(figures.is_none().then_some((index, measure)));
                    figures.map(Ok)
                }
            },
        );
    }
    if missing.is_empty() {
        return all;
    }

    let mut accumulators: Arc<Vec<Result<Accumulator>>> = Arc::default();
    let read = previous.read(read_context, open, |reader, columns| {
        accumulators = Arc::new(
            missing
                .iter()
                .map(|(_, measure)| measure.accumulator(columns))
                .collect(),
        );
        let accumulators = accumulators.clone();
        let hook = move |batch: &mut Batch| {
            for accumulator in accumulators.iter().flatten() {
                accumulator.add_batch(batch);
            }
        };
        let mut sink = HookedSink {
            tap: Some(Arc::new(hook)),
            sink: &mut (),
        };
        reader.pass(columns, &mut sink, &mut |_| Ok(()))
    });
    for (position, (index, _)) in missing.iter().enumerate() {
        let figures = read
            .as_ref()
            .and_then(|()| accumulators[position].as_ref())
            .map_err(|error| previous.unavailable(error));
        all[*index] = Some(figures.and_then(Accumulator::figures));
    }
    all
}
