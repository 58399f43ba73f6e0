//! Typed rows, as they travel from the reader to a destination.

use std::fmt::Write;

use jiff::civil::Date;

/// A byte range in a batch's text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    #[inline]
    pub fn new(start: usize, end: usize) -> Self {
        Self {
            start: start as u32,
            end: end as u32,
        }
    }

    #[inline]
    pub fn range(self) -> std::ops::Range<usize> {
        self.start as usize..self.end as usize
    }

    /// Returns the span's text. Offsets past the end of `block` continue into `made`.
    #[inline]
    pub fn text<'a>(self, block: &'a str, made: &'a str) -> &'a str {
        match self.range().start.checked_sub(block.len()) {
            None => &block[self.range()],
            Some(start) => &made[start..self.range().end - block.len()],
        }
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.start == self.end
    }
}

/// One value. It owns no memory, so a field costs no allocation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell {
    Null,
    Boolean(bool),
    Integer(i64),
    Float(f64),
    /// The number `units / 10^scale`.
    Decimal {
        units: i64,
        scale: u8,
    },
    /// A decimal too long for `Decimal`, as plain digits with a sign and a point.
    LongDecimal(Span),
    Text(Span),
    Date(Date),
    /// Microseconds since midnight.
    Time(i64),
    Timestamp(Date, i64),
    /// A date and time of day in UTC.
    Instant(Date, i64),
}

/// Where a row starts: its line, and which file it is in when a load has several.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position(pub u64);

impl Position {
    const LINE_BITS: u32 = 40;
    const CELL_BITS: u32 = 12;
    const IS_CELL: u64 = 1 << (Self::LINE_BITS - 1);
    /// This bit is set in the staged position of a row that deletes its key.
    pub const DELETION: u64 = 1 << 62;

    pub fn new(file: usize, line: u64) -> Self {
        Self((file as u64) << Self::LINE_BITS | line)
    }

    /// The position of one of the rows that a line's cells give, or None if there is no room for
    /// it. Such a position has its highest bit of the line set, and the cell in its lowest ones.
    pub fn of_cell(file: usize, line: u64, cell: u16) -> Option<Self> {
        let fits = line < Self::IS_CELL >> Self::CELL_BITS && cell < 1 << Self::CELL_BITS;
        fits.then(|| {
            Self::new(
                file,
                Self::IS_CELL | line << Self::CELL_BITS | u64::from(cell),
            )
        })
    }

    pub fn file(self) -> usize {
        ((self.0 & !Self::DELETION) >> Self::LINE_BITS) as usize
    }

    /// The same place in another file.
    pub fn in_file(self, file: usize) -> Self {
        Self::new(file, self.0 & ((1 << Self::LINE_BITS) - 1))
    }

    pub fn line(self) -> u64 {
        let line = self.0 & (Self::IS_CELL - 1);
        if self.0 & Self::IS_CELL == 0 {
            line
        } else {
            line >> Self::CELL_BITS
        }
    }
}

/// The good rows of one block of a file.
#[derive(Debug, Default)]
pub struct Batch {
    /// The number of cells in a row.
    pub width: usize,
    /// The cells, row by row.
    pub cells: Vec<Cell>,
    /// The position of each row.
    pub positions: Vec<Position>,
    /// The indexes of the rows that delete their key, in order. They have no other values.
    pub deletions: Vec<usize>,
    /// The block as it was delivered. Most text cells point straight into it.
    pub text: String,
    /// Text that is not in the block as it is, such as unescaped fields. Its spans start where
    /// `text` ends.
    pub made: String,
    /// The rows in the destination's wire format, if the sink's `BatchHook` encodes them.
    pub wire: Vec<u8>,
}

impl Batch {
    pub fn rows(&self) -> impl Iterator<Item = (&[Cell], Position)> {
        self.cells
            .chunks_exact(self.width)
            .zip(self.positions.iter().copied())
    }

    /// Marks the positions of the rows that delete their key, for a staged table.
    pub fn mark_deletions(&mut self) {
        for &row in &self.deletions {
            self.positions[row].0 |= Position::DELETION;
        }
    }

    pub fn remove_deletions(&mut self) {
        let mut deletions = std::mem::take(&mut self.deletions).into_iter().peekable();
        let mut kept = 0;
        for row in 0..self.positions.len() {
            if deletions.next_if_eq(&row).is_none() {
                let start = row * self.width;
                self.cells
                    .copy_within(start..start + self.width, kept * self.width);
                self.positions[kept] = self.positions[row];
                kept += 1;
            }
        }
        self.cells.truncate(kept * self.width);
        self.positions.truncate(kept);
    }

    #[inline]
    pub fn str(&self, span: Span) -> &str {
        span.text(&self.text, &self.made)
    }

    /// Adds another batch's rows, all at one position.
    pub fn append(&mut self, other: &Self, position: Position) {
        self.width = other.width;
        for &cell in &other.cells {
            let mut copy = |span| self.push_text(|made| made.push_str(other.str(span)));
            let cell = match cell {
                Cell::Text(span) => Cell::Text(copy(span)),
                Cell::LongDecimal(span) => Cell::LongDecimal(copy(span)),
                cell => cell,
            };
            self.cells.push(cell);
        }
        let rows = self.positions.len() + other.positions.len();
        self.positions.resize(rows, position);
    }

    /// Adds the text that `write` appends, and returns its span.
    #[inline]
    pub fn push_text(&mut self, write: impl FnOnce(&mut String)) -> Span {
        let start = self.text.len() + self.made.len();
        write(&mut self.made);
        Span::new(start, self.text.len() + self.made.len())
    }

    /// Appends a cell as plain text: ISO dates, a decimal point, and nothing for null.
    pub fn write_cell(&self, cell: Cell, out: &mut String) {
        cell.write(&self.text, &self.made, out);
    }

    pub fn cell_text(&self, cell: Cell) -> String {
        let mut out = String::new();
        self.write_cell(cell, &mut out);
        out
    }

    #[inline]
    pub fn write_key(&self, cell: Cell, out: &mut Vec<u8>) {
        cell.write_key(&self.text, &self.made, out);
    }
}

/// The methods that take `text` and `made` take the two texts of the cell's batch.
impl Cell {
    /// Appends the value as plain text.
    pub fn write(self, text: &str, made: &str, out: &mut String) {
        match self {
            Self::Text(span) | Self::LongDecimal(span) => out.push_str(span.text(text, made)),
            other => other.write_value(out),
        }
    }

    /// Returns a decimal without the zeros at the end of its fraction, and any other cell as it is.
    #[inline]
    pub fn normalized(self) -> Self {
        let Self::Decimal {
            mut units,
            mut scale,
        } = self
        else {
            return self;
        };
        while scale > 0 && units % 10 == 0 {
            units /= 10;
            scale -= 1;
        }
        Self::Decimal { units, scale }
    }

    /// Appends a key for the cell: bytes that are the same for equal values and differ otherwise.
    #[inline]
    pub fn write_key(self, text: &str, made: &str, out: &mut Vec<u8>) {
        let day = |date: Date| {
            i64::from(date.year()) << 16 | i64::from(date.month()) << 8 | i64::from(date.day())
        };
        let mut put = |tag: u8, value: i64| {
            out.push(tag);
            out.extend_from_slice(&value.to_le_bytes());
        };
        match self.normalized() {
            Cell::Null => put(u8::MAX, 0),
            Cell::Boolean(value) => put(0, value.into()),
            Cell::Integer(value) | Cell::Time(value) => put(0, value),
            // Adding zero turns -0.0 into 0.0.
            Cell::Float(value) => put(0, (value + 0.0).to_bits() as i64),
            Cell::Decimal { units, scale } => put(scale, units),
            Cell::Date(date) => put(0, day(date)),
            Cell::Timestamp(date, micros) | Cell::Instant(date, micros) => {
                put(0, day(date));
                put(0, micros);
            }
            Cell::Text(span) | Cell::LongDecimal(span) => {
                put(u8::MAX - 1, span.range().len() as i64);
                out.extend_from_slice(span.text(text, made).as_bytes());
            }
        }
    }

    /// Appends the value as plain text. For a cell that points into a batch it appends nothing, so
    /// use the batch's method for those.
    #[inline]
    pub fn write_value(self, out: &mut String) {
        match self {
            Self::Null | Self::Text(_) | Self::LongDecimal(_) => {}
            Self::Boolean(value) => out.push_str(if value { "true" } else { "false" }),
            Self::Integer(value) => out.push_str(itoa::Buffer::new().format(value)),
            Self::Float(value) => drop(write!(out, "{value}")),
            Self::Decimal { units, scale } => write_decimal(units, scale.into(), out),
            Self::Date(date) => write_date(date, out),
            Self::Time(micros) => write_time(micros, out),
            Self::Timestamp(date, micros) | Self::Instant(date, micros) => {
                write_date(date, out);
                out.push(' ');
                write_time(micros, out);
                if matches!(self, Self::Instant(..)) {
                    out.push('Z');
                }
            }
        }
    }
}

/// Returns `units / 10^scale`, which is correctly rounded while `units` is below 2^53.
#[inline]
pub fn decimal_to_f64(units: i64, scale: u8) -> f64 {
    const POWERS: [f64; 19] = [
        1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16,
        1e17, 1e18,
    ];
    units as f64 / POWERS[usize::from(scale)]
}

fn write_decimal(units: i64, scale: usize, out: &mut String) {
    let sign = if units < 0 { "-" } else { "" };
    let digits = format!("{:0width$}", units.unsigned_abs(), width = scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    out.extend([sign, whole, if scale > 0 { "." } else { "" }, fraction]);
}

#[inline]
fn write_pair(value: u8, out: &mut String) {
    out.push((b'0' + value / 10 % 10) as char);
    out.push((b'0' + value % 10) as char);
}

#[inline]
fn write_date(date: Date, out: &mut String) {
    write_pair((date.year() / 100) as u8, out);
    write_pair((date.year() % 100) as u8, out);
    out.push('-');
    write_pair(date.month() as u8, out);
    out.push('-');
    write_pair(date.day() as u8, out);
}

#[inline]
fn write_time(micros: i64, out: &mut String) {
    let seconds = (micros / 1_000_000) as u32;
    let fraction = micros % 1_000_000;
    write_pair((seconds / 3600) as u8, out);
    out.push(':');
    write_pair((seconds / 60 % 60) as u8, out);
    out.push(':');
    write_pair((seconds % 60) as u8, out);
    if fraction != 0 {
        out.push_str(format!(".{fraction:06}").trim_end_matches('0'));
    }
}
