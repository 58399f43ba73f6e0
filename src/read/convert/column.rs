//! Converts one column's fields to cells, and notices values that contradict the sample.

use super::constraints::{Constraints, Violation};
use crate::expr::EvalError;
use crate::model::wording::quoted;
use crate::model::{Cell, ColumnType, Error, Result, Span};
use crate::read::formats::{Dialect, Tag};
use crate::read::infer::is_short_clock;
use crate::read::values::datetime::{self, Day};
use crate::read::values::{
    Scratch, ValueError, ValueParser, is_any_number, is_true_or_false, number,
};

/// How one column of one file is filled.
pub struct ColumnConverter {
    pub name: String,
    /// The field's index, which is past the row's end if the column is not in the file.
    pub field: usize,
    pub parser: ValueParser,
    /// The parser for the cells of a sheet that are not text.
    pub plain: ValueParser,
    /// The parser for the results of `map` and `expr`.
    pub literal: ValueParser,
    pub constraints: Option<Constraints>,
    /// No reject may show its values.
    pub is_hidden: bool,
    /// The text of its meta value or default.
    pub fallback: Option<String>,
    /// The error for an empty value, if the column must have one.
    pub required: Option<ValueError>,
    pub confidence: Confidence,
}

/// How far the column's type and spelling, inferred from a sample, can be relied on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Confidence {
    Certain,
    /// A value in another convention calls for a full scan.
    Spelling,
    /// A full scan is also needed for a value that inference would have given another type.
    Type,
    /// The type was inferred from the rows that were asked for, so a code among its numbers is a
    /// reject.
    Scanned,
    /// The sample had no value, so any value calls for a full scan.
    Nothing,
}

/// Why a column has no value for a row.
#[derive(Clone, Copy)]
pub enum CellError {
    Value(ValueError),
    Violation(Violation),
    Expression(EvalError),
    NeedsFullScan,
}

impl From<ValueError> for CellError {
    fn from(error: ValueError) -> Self {
        Self::Value(error)
    }
}

impl From<Violation> for CellError {
    fn from(violation: Violation) -> Self {
        Self::Violation(violation)
    }
}

impl From<EvalError> for CellError {
    fn from(error: EvalError) -> Self {
        Self::Expression(error)
    }
}

impl ColumnConverter {
    /// The value of a text that the contract or the file's name gives.
    pub fn plain(&self, text: &str, row: &mut RowText) -> Result<Cell> {
        if text.is_empty() {
            return Ok(Cell::Null);
        }
        let span = row.make(text);
        let cell = self
            .parser
            .parse_plain(text, span, &mut row.scratch)
            .map_err(|error| {
                let value = quoted(text);
                let reason = self.parser.explain(error);
                Error::refused(format!("column {}, value {value}: {reason}", self.name))
            })?;
        Ok(row.keep(cell))
    }

    pub(super) fn literal_cell(&self, text: &str, row: &mut RowText) -> Result<Cell, CellError> {
        if text.is_empty() {
            return Ok(Cell::Null);
        }
        let span = row.make(text);
        let cell = self.literal.parse(text, span, &mut row.scratch)?;
        Ok(row.keep(cell))
    }

    pub(super) fn explain(&self, error: CellError) -> String {
        match (error, &self.constraints) {
            (CellError::Value(error), _) => self.parser.explain(error),
            (CellError::Violation(violation), Some(constraints)) => constraints.explain(violation),
            (CellError::Expression(error), _) => error.to_string(),
            _ => String::new(),
        }
    }

    /// Returns the value of a field that is not empty. `is_plain` allows the fast path.
    #[inline(always)]
    pub fn cell(&self, span: Span, is_plain: bool, row: &mut RowText) -> Result<Cell, CellError> {
        match &self.constraints {
            None => self.parse(span, is_plain, row),
            Some(constraints) => {
                constraints.apply(span, self, row, |span, row| self.parse(span, is_plain, row))
            }
        }
    }

    /// Whether the fast path may parse these bytes, since they cannot contradict the sample.
    #[inline(always)]
    pub fn trusts(&self, bytes: &[u8]) -> bool {
        match self.confidence {
            Confidence::Certain | Confidence::Spelling => true,
            Confidence::Type | Confidence::Scanned => !number::is_code(bytes),
            Confidence::Nothing => false,
        }
    }

    #[inline(always)]
    fn parse(&self, span: Span, is_plain: bool, row: &mut RowText) -> Result<Cell, CellError> {
        let bytes = row.bytes(span);
        if is_plain
            && self.trusts(bytes)
            && let Some(cell) = self.parser.parse_fast(bytes, row.onward(span), span)
        {
            return Ok(cell);
        }
        self.parse_slow(span, row)
    }

    #[inline(never)]
    fn parse_slow(&self, span: Span, row: &mut RowText) -> Result<Cell, CellError> {
        let mut scratch = std::mem::take(&mut row.scratch);
        let text = row.str(span);
        let tag = row.dialect.tag(row.text, span);
        let parsed = match tag {
            _ if self.confidence == Confidence::Scanned && number::is_code(text.as_bytes()) => {
                Err(ValueError::Code)
            }
            None => self.parser.parse(text, span, &mut scratch),
            Some(Tag::Error) => Err(ValueError::ErrorCell),
            // A number such as 14032026 can be a date in a declared format.
            Some(Tag::Value) => self.plain.parse(text, span, &mut scratch).or_else(|error| {
                if self.parser.has_formats() {
                    self.parser
                        .parse(text, span, &mut scratch)
                        .map_err(|_| error)
                } else {
                    Err(error)
                }
            }),
        };
        let needs_full_scan = tag != Some(Tag::Error)
            && (self.has_doubtful_point(text, row.dialect)
                || self.contradicts_sample(
                    &self.parser.local.number(text.trim()),
                    parsed,
                    &mut scratch,
                ));
        row.scratch = scratch;
        match parsed {
            _ if needs_full_scan => Err(CellError::NeedsFullScan),
            Ok(cell) => Ok(row.keep(cell)),
            Err(error) => Err(error.into()),
        }
    }

    /// Where commas part the fields, a few decimal commas in the sample are too little to take the
    /// point in `3.125` for a mark of thousands.
    fn has_doubtful_point(&self, text: &str, dialect: &Dialect) -> bool {
        matches!(self.confidence, Confidence::Spelling | Confidence::Type)
            && self.parser.kind.is_number()
            && self.parser.convention.marks.decimal == b','
            && dialect.delimiter == ","
            && text.contains('.')
            && !text.contains(',')
    }

    /// Whether a full scan that had seen this value might have inferred something else.
    fn contradicts_sample(
        &self,
        text: &str,
        parsed: Result<Cell, ValueError>,
        scratch: &mut Scratch,
    ) -> bool {
        let kind = self.parser.kind;
        match (self.confidence, parsed) {
            (Confidence::Certain | Confidence::Scanned, _)
            | (Confidence::Spelling, Ok(_))
            | (_, Ok(Cell::Null)) => false,
            (Confidence::Nothing, _) | (Confidence::Type, Err(_)) => true,
            (Confidence::Spelling, Err(error)) if kind.is_number() => {
                error == ValueError::Unreadable && is_any_number(text, &mut scratch.number)
            }
            (Confidence::Spelling, Err(_)) => datetime::usual(text).is_some_and(|spelled| {
                matches!(spelled.day, Some(Day::Either(..) | Day::ShortYear))
            }),
            (Confidence::Type, Ok(_)) => {
                let decimal = self.parser.convention.marks.decimal as char;
                let digits = || text.bytes().all(|byte| byte.is_ascii_digit());
                match kind {
                    _ if kind.is_number() && number::is_code(text.as_bytes()) => true,
                    _ if kind.is_number() && text.starts_with('(') => true,
                    ColumnType::Time => is_short_clock(text),
                    ColumnType::Integer => text.contains([decimal, 'e', 'E']),
                    ColumnType::Decimal(_) => scratch.number.significant_digits() > 15,
                    ColumnType::Float => {
                        scratch.number.significant_digits() > 15 && !scratch.number.fits_a_float()
                    }
                    ColumnType::Boolean => !is_true_or_false(text),
                    ColumnType::Date => text.contains(':') || digits(),
                    _ => kind.has_date() && digits(),
                }
            }
        }
    }
}

/// The text that a row's spans point into.
pub struct RowText<'a> {
    pub text: &'a str,
    pub made: &'a mut String,
    pub dialect: &'a Dialect,
    pub scratch: Scratch,
}

impl RowText<'_> {
    #[inline(always)]
    pub fn bytes(&self, span: Span) -> &[u8] {
        match self.text.as_bytes().get(span.range()) {
            Some(bytes) => bytes,
            None => self.str(span).as_bytes(),
        }
    }

    #[inline(always)]
    pub fn onward(&self, span: Span) -> &[u8] {
        self.text
            .as_bytes()
            .get(span.range().start..)
            .unwrap_or_default()
    }

    pub fn str(&self, span: Span) -> &str {
        span.text(self.text, self.made)
    }

    pub fn make(&mut self, text: &str) -> Span {
        let start = self.text.len() + self.made.len();
        self.made.push_str(text);
        Span::new(start, start + text.len())
    }

    /// Returns a cell's plain spelling, which is the same for all values that are equal.
    pub fn plain_text(&self, cell: Cell) -> String {
        let mut text = String::new();
        cell.normalized().write(self.text, self.made, &mut text);
        text
    }

    /// Moves a long decimal's digits out of the scratch space.
    pub fn keep(&mut self, cell: Cell) -> Cell {
        let Cell::LongDecimal(_) = cell else {
            return cell;
        };
        let digits = std::mem::take(&mut self.scratch.digits);
        let span = self.make(&digits);
        self.scratch.digits = digits;
        Cell::LongDecimal(span)
    }
}
