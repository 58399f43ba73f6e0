//! Turns the text of a query's values back into cells, so that they can be compared with a file's.

use super::values::{Scratch, ValueFormat, ValueParser};
use crate::config::ColumnSpec;
use crate::config::Zone;
use crate::model::{Batch, Cell, Column, ColumnLimits, ColumnType, Span};
use jiff::tz::TimeZone;

pub struct StoredValues {
    parsers: Vec<ValueParser>,
    scratch: Scratch,
}

impl StoredValues {
    pub fn new(kinds: impl IntoIterator<Item = ColumnType>) -> Self {
        let parser = |kind: ColumnType| {
            let column = Column {
                name: String::new(),
                kind: match kind {
                    ColumnType::Json => ColumnType::TEXT,
                    kind => kind.unlimited(),
                },
                capacity: ColumnLimits::default(),
            };
            // MySQL holds an instant in UTC, with no offset.
            let spec = ColumnSpec {
                timezone: (kind == ColumnType::Timestamptz).then_some(Zone(TimeZone::UTC)),
                ..ColumnSpec::default()
            };
            ValueParser::new(&column, &spec, ValueFormat::PLAIN)
        };
        Self {
            parsers: kinds.into_iter().map(parser).collect(),
            scratch: Scratch::default(),
        }
    }

    /// Returns the cell for a value of a column, whose text goes into `batch`. Returns `None` if
    /// the value is not of the column's type.
    #[inline]
    pub fn parse(&mut self, column: usize, value: Option<&str>, batch: &mut Batch) -> Option<Cell> {
        let parser = &self.parsers[column];
        let Some(text) = value else {
            return Some(Cell::Null);
        };
        if parser.kind.is_text() {
            return Some(Cell::Text(batch.push_text(|made| made.push_str(text))));
        }
        let fast = parser.parse_fast(text.as_bytes(), &[], Span::default());
        match fast.or_else(|| parser.parse(text, Span::default(), &mut self.scratch).ok())? {
            Cell::LongDecimal(_) => {
                let digits = batch.push_text(|made| made.push_str(&self.scratch.digits));
                Some(Cell::LongDecimal(digits))
            }
            cell => Some(cell),
        }
    }

    /// Returns the plain spelling of a value, which is the same for all values that are equal.
    pub fn plain(&mut self, column: usize, value: Option<&str>) -> Option<String> {
        let mut batch = Batch::default();
        let cell = self.parse(column, value, &mut batch)?;
        Some(batch.cell_text(cell.normalized()))
    }
}
