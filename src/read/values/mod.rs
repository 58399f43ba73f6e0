//! Turns one field into a value of its column's type, exactly or not at all.

pub mod datetime;
mod digits;
mod error;
mod locale;
pub mod number;
#[cfg(test)]
mod tests;

use jiff::SignedDuration;
use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;

use self::datetime::{DateTimeParts, Day};
pub use self::digits::DigitCoding;
pub use self::error::ValueError;
pub use self::locale::Localizer;
use self::number::{Marks, Number};
use crate::config::{ColumnSpec, DateOrder};
use crate::model::{Cell, Column, ColumnLimits, ColumnType, Span, decimal_to_f64};

/// How a column's numbers and dates are spelled in one load.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ValueFormat {
    pub marks: Marks,
    pub order: Option<DateOrder>,
}

impl ValueFormat {
    /// Only what every convention reads alike, and the decimal point.
    pub const PLAIN: Self = Self {
        marks: Marks::PLAIN,
        order: None,
    };
}

/// Reused between values, so that none of them allocates.
#[derive(Default)]
pub struct Scratch {
    pub number: Number,
    /// The digits of the last [`Cell::LongDecimal`].
    pub digits: String,
    /// The bytes that a value is hashed by.
    pub key: Vec<u8>,
}

#[derive(Clone, Debug)]
pub struct ValueParser {
    pub kind: ColumnType,
    pub capacity: ColumnLimits,
    pub convention: ValueFormat,
    pub local: Localizer,
    formats: Vec<String>,
    zone: Option<TimeZone>,
    round: bool,
    coding: DigitCoding,
    /// For each scale, the least units that the fast path must leave to the slow path.
    bounds: [u64; 19],
}

impl ValueParser {
    pub fn new(column: &Column, spec: &ColumnSpec, convention: ValueFormat) -> Self {
        let kind = column.kind;
        let capacity = column.capacity;
        let power = |digits: usize| 10_u64.pow(digits.min(19) as u32);
        let exact = power(capacity.significant_digits.map_or(19, usize::from));
        let coding = DigitCoding::of(spec);
        let bounds = std::array::from_fn(|scale| match kind {
            _ if !coding.is_plain() => 0,
            ColumnType::Integer if scale == 0 => 1 << (capacity.bits - 1),
            ColumnType::Decimal(None) => exact,
            ColumnType::Decimal(Some((p, s))) if scale <= s.into() => {
                power(usize::from(p - s) + scale).min(exact)
            }
            // Both terms of the division are then exact, so it rounds as parsing would.
            ColumnType::Float => 1 << 53,
            _ => 0,
        });
        Self {
            kind,
            capacity,
            local: Localizer::default(),
            convention,
            formats: spec.format.to_vec(),
            zone: spec.timezone.clone().map(|zone| zone.0),
            round: spec.round,
            coding,
            bounds,
        }
    }

    pub fn has_formats(&self) -> bool {
        !self.formats.is_empty()
    }

    /// The value of a field that is spelled in the commonest way. `span` is where it lies,
    /// and `onward` the bytes from there on, if they are at hand.
    #[inline(always)]
    pub fn parse_fast(&self, text: &[u8], onward: &[u8], span: Span) -> Option<Cell> {
        let mut cell = Cell::Null;
        self.write_fast(text, onward, span, &mut cell)?;
        Some(cell)
    }

    /// Like `parse_fast`, but writes the value where it is to stay. A cell that is put together
    /// in one place and then copied stalls the processor, for longer than parsing takes.
    #[inline(always)]
    pub fn write_fast(&self, text: &[u8], onward: &[u8], span: Span, to: &mut Cell) -> Option<()> {
        match self.kind {
            ColumnType::Text(Some(most)) if text.len() > most as usize => return None,
            ColumnType::Text(_) => *to = Cell::Text(span),
            ColumnType::Integer => *to = Cell::Integer(self.fast_number(text, onward)?.0),
            ColumnType::Decimal(_) => {
                let (units, scale) = self.fast_number(text, onward)?;
                *to = Cell::Decimal { units, scale };
            }
            ColumnType::Float => {
                let (units, scale) = self.fast_number(text, onward)?;
                *to = Cell::Float(decimal_to_f64(units, scale));
            }
            ColumnType::Boolean => match text {
                b"true" => *to = Cell::Boolean(true),
                b"false" => *to = Cell::Boolean(false),
                _ => return None,
            },
            _ if self.has_formats() => return None,
            ColumnType::Date => *to = Cell::Date(datetime::iso_date(text)?),
            ColumnType::Time => *to = Cell::Time(datetime::iso_time(text)?),
            ColumnType::Timestamp => {
                let (date, [b' ' | b'T', time @ ..]) = text.split_at_checked(10)? else {
                    return None;
                };
                *to = Cell::Timestamp(datetime::iso_date(date)?, datetime::iso_time(time)?);
            }
            ColumnType::Timestamptz | ColumnType::Json => return None,
        }
        Some(())
    }

    /// Returns the units and the scale of a plainly spelled number that the column holds as it is.
    #[inline(always)]
    fn fast_number(&self, text: &[u8], onward: &[u8]) -> Option<(i64, u8)> {
        let decimal = self.convention.marks.decimal;
        let short = match onward.first_chunk() {
            Some(word) if (1..=8).contains(&text.len()) => {
                number::short(u64::from_le_bytes(*word), text.len(), decimal)
            }
            _ => None,
        };
        let (units, scale) = match short {
            Some(number) => number,
            None => number::plain(text, decimal)?,
        };
        (units.unsigned_abs() < self.bounds[usize::from(scale)]).then_some((units, scale))
    }

    /// The value of any field. A long decimal's digits are left in `scratch`.
    pub fn parse(&self, text: &str, span: Span, scratch: &mut Scratch) -> Result<Cell, ValueError> {
        if text.contains('\0') {
            return Err(ValueError::Nul);
        }
        let bare = text.trim();
        match self.kind {
            ColumnType::Text(most) => match most {
                Some(most) if text.chars().count() > most as usize => Err(ValueError::TooLong),
                _ => Ok(Cell::Text(span)),
            },
            _ if bare.is_empty() => Ok(Cell::Null),
            // No database's JSON can hold a NUL.
            ColumnType::Json if bare.replace("\\\\", "").contains("\\u0000") => {
                Err(ValueError::Nul)
            }
            ColumnType::Json => serde_json::from_str::<serde_json::Value>(bare)
                .map(|_| Cell::Text(span))
                .map_err(|_| ValueError::Unreadable),
            ColumnType::Boolean => boolean(bare)
                .or_else(|| self.local.boolean(bare))
                .map(Cell::Boolean)
                .ok_or(ValueError::Unreadable),
            ColumnType::Integer | ColumnType::Decimal(_) | ColumnType::Float => {
                self.number(&self.coding.signed(&self.local.number(bare)), scratch)
            }
            _ if self.has_formats() => {
                let mut readings = self.formats.iter().filter_map(|format| {
                    if format.contains("%b") || format.contains("%B") {
                        self.formatted(&self.local.named(bare, format), format)
                    } else {
                        self.formatted(bare, format)
                    }
                });
                self.date_or_time(readings.next().ok_or(ValueError::Unreadable)?)
            }
            _ => self.date_or_time(
                datetime::usual(&self.local.date(bare)).ok_or(ValueError::Unreadable)?,
            ),
        }
    }

    /// Like `parse`, for a value that a contract or a file's name gives in its plain spelling.
    pub fn parse_plain(
        &self,
        text: &str,
        span: Span,
        scratch: &mut Scratch,
    ) -> Result<Cell, ValueError> {
        self.literal()
            .parse(text, span, scratch)
            .or_else(|_| self.parse(text, span, scratch))
    }

    /// The parser of values that are not from a file, and so have no implied decimals either.
    pub fn literal(&self) -> Self {
        Self {
            coding: DigitCoding::default(),
            ..self.plain()
        }
    }

    /// Returns the cell for `units / 10^scale`, if the column plainly holds that as it is.
    #[inline]
    pub fn exact_number(&self, units: i64, scale: u32) -> Option<Cell> {
        let scale = u8::try_from(scale).ok()?;
        let fits = units.unsigned_abs() < *self.bounds.get(usize::from(scale))?;
        match self.kind {
            ColumnType::Integer if fits => Some(Cell::Integer(units)),
            ColumnType::Decimal(_) if fits => Some(Cell::Decimal { units, scale }),
            _ => None,
        }
    }

    /// The decimals to round to, if the column rounds its numbers.
    pub fn rounds_to(&self) -> Option<u16> {
        match self.kind {
            ColumnType::Integer if self.round => Some(0),
            ColumnType::Decimal(Some((_, scale))) if self.round => Some(scale),
            _ => None,
        }
    }

    /// The parser of plain spellings, whatever the file's are.
    pub fn plain(&self) -> Self {
        Self {
            convention: ValueFormat::PLAIN,
            formats: Vec::new(),
            local: Localizer::default(),
            ..self.clone()
        }
    }

    fn number(&self, text: &str, scratch: &mut Scratch) -> Result<Cell, ValueError> {
        let Scratch { number, digits, .. } = scratch;
        if !number.read(text, self.convention.marks) {
            let special = number::is_infinite(text) || text.eq_ignore_ascii_case("nan");
            let priced = text.contains(number::CURRENCY_SYMBOLS)
                && text.contains(|c: char| c.is_ascii_digit());
            return Err(match (special, priced) {
                (true, _) => ValueError::NotFinite,
                (_, true) => ValueError::HasCurrency,
                _ => ValueError::Unreadable,
            });
        }
        if !text.contains(char::from(self.convention.marks.decimal)) {
            number.scale += i32::from(self.coding.implied_decimals);
        }
        let scale = match self.kind {
            ColumnType::Integer => Some(0),
            ColumnType::Decimal(Some((_, scale))) => Some(i32::from(scale)),
            _ => None,
        };
        if let Some(scale) = scale {
            number.trim_to(scale);
            if number.scale > scale && !self.round {
                return Err(ValueError::TooManyDecimals);
            }
            number.round_to(scale);
        }
        digits.clear();
        match self.kind {
            ColumnType::Integer => {
                let bound = 1_i128 << (self.capacity.bits - 1);
                let fitting = number
                    .small()
                    .filter(|small| (-bound..bound).contains(&small.0.into()));
                fitting
                    .map(|(units, _)| Cell::Integer(units))
                    .ok_or(ValueError::OutOfRange)
            }
            ColumnType::Decimal(Some((p, s))) if number.magnitude() > i32::from(p - s) => {
                Err(ValueError::OutOfRange)
            }
            ColumnType::Decimal(_) => {
                if self.capacity.significant_digits.is_some_and(|most| {
                    number.significant_digits() > most.into() || number.magnitude().abs() > 300
                }) {
                    return Err(ValueError::TooManyDigits);
                }
                // Equal values must take the same form, or keys would not match.
                if number.small().is_none() {
                    number.trim_to(0);
                }
                Ok(match number.small() {
                    Some((units, scale)) => Cell::Decimal { units, scale },
                    None => {
                        number.spell(digits);
                        Cell::LongDecimal(Span::default())
                    }
                })
            }
            _ => {
                number.spell(digits);
                let value: f64 = digits.parse().map_err(|_| ValueError::Unreadable)?;
                let stored = if self.capacity.bits == 32 {
                    f64::from(value as f32)
                } else {
                    value
                };
                let vanished = stored == 0.0 && number.significant_digits() > 0;
                if stored.is_finite() && !vanished {
                    Ok(Cell::Float(value))
                } else {
                    Err(ValueError::OutOfRange)
                }
            }
        }
    }

    /// Reads `text` in a declared format. The date library does not read `%Z`, so each word of the
    /// text is tried in its place.
    fn formatted(&self, text: &str, format: &str) -> Option<DateTimeParts> {
        if !format.contains("%Z") {
            return datetime::formatted(text, format);
        }
        let mut words = text
            .split(|c: char| !c.is_ascii_alphabetic())
            .filter(|word| !word.is_empty());
        words.find_map(|word| {
            let parts = datetime::formatted(text, &format.replace("%Z", word))?;
            let offset = parts
                .offset
                .or_else(|| datetime::offset_named(word, parts, self.zone.as_ref()))?;
            Some(DateTimeParts {
                offset: Some(offset),
                ..parts
            })
        })
    }

    fn date_or_time(&self, parts: DateTimeParts) -> Result<Cell, ValueError> {
        let unit = 10_i64.pow(9 - u32::from(self.capacity.second_digits));
        let nanos = parts.time.unwrap_or(0);
        if nanos % unit != 0 && !self.round {
            return Err(ValueError::TooManyDecimals);
        }
        let since_midnight = SignedDuration::from_nanos((nanos + unit / 2) / unit * unit);
        let micros = |time: Time| time.duration_since(Time::midnight()).as_micros() as i64;
        let date = match (parts.day, self.kind) {
            (None, ColumnType::Time) if parts.offset.is_none() => {
                let time = Time::midnight().checked_add(since_midnight);
                return time
                    .map(|time| Cell::Time(micros(time)))
                    .map_err(|_| ValueError::OutOfRange);
            }
            (None, _) | (_, ColumnType::Time) => return Err(ValueError::Unreadable),
            (Some(day), _) => self.date(day)?,
        };
        let local = date
            .at(0, 0, 0, 0)
            .checked_add(since_midnight)
            .map_err(|_| ValueError::OutOfRange)?;
        let offset = match (self.kind, parts.offset, &self.zone) {
            (ColumnType::Date, ..) if nanos != 0 => return Err(ValueError::HasTime),
            (ColumnType::Date, None | Some(0), _) => return Ok(Cell::Date(date)),
            (ColumnType::Timestamp, None, _) => {
                return Ok(Cell::Timestamp(local.date(), micros(local.time())));
            }
            (ColumnType::Timestamptz, Some(offset), _) => offset,
            (_, Some(_), _) => return Err(ValueError::HasOffset),
            (_, None, None) => return Err(ValueError::NoOffset),
            (_, None, Some(zone)) => match zone.to_ambiguous_timestamp(local).offset() {
                jiff::tz::AmbiguousOffset::Unambiguous { offset } => offset.seconds(),
                _ => return Err(ValueError::ClockChange),
            },
        };
        let utc = local
            .checked_sub(SignedDuration::from_secs(offset.into()))
            .ok();
        let utc = utc
            .filter(|utc| utc.year() > 0)
            .ok_or(ValueError::OutOfRange)?;
        Ok(Cell::Instant(utc.date(), micros(utc.time())))
    }

    fn date(&self, day: Day) -> Result<Date, ValueError> {
        match (day, self.convention.order) {
            (Day::Known(date), _)
            | (Day::Either(Some(date), _), Some(DateOrder::Dmy))
            | (Day::Either(_, Some(date)), Some(DateOrder::Mdy)) => Ok(date),
            (Day::Either(..), _) => Err(ValueError::DateOrder),
            (Day::ShortYear, _) => Err(ValueError::ShortYear),
        }
    }
}

/// Parses a boolean, including the words that spreadsheets save in the commonest languages.
fn boolean(text: &str) -> Option<bool> {
    let among = |words: &str| words.split(' ').any(|word| word.eq_ignore_ascii_case(text));
    let truth = among("true t yes y 1 on vrai wahr verdadero verdadeiro vero waar");
    (truth || among("false f no n 0 off faux falsch falso onwaar")).then_some(truth)
}

/// The only booleans that inference takes for one: `no` is also Norway.
pub fn is_true_or_false(text: &str) -> bool {
    text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false")
}

pub fn is_any_number(text: &str, number: &mut Number) -> bool {
    number.read(text, Marks::POINT) || number.read(text, Marks::COMMA)
}

/// Whether `text` is a number or a date, as a column's name seldom is.
pub fn looks_like_a_value(text: &str) -> bool {
    is_any_number(text, &mut Number::default())
        || (!text.is_empty() && datetime::usual(text).is_some())
}
