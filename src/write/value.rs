//! Parses values from the text form in which a database returns them.

use jiff::civil::{Date, DateTime, Time};

use crate::model::ColumnType;

/// A parsed value. One that does not fit its column's type, such as infinity or a stray word in
/// SQLite, is `Text`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Text(&'a str),
    Boolean(bool),
    /// An exact number: the sign and digits before the point, and the digits after it.
    Exact(&'a str, &'a str),
    Float(f64),
    Date(Date),
    Time(Time),
    Timestamp(DateTime),
    /// A timestamp in UTC.
    Instant(DateTime),
}

impl<'a> Value<'a> {
    pub fn read(text: &'a str, kind: Option<ColumnType>) -> Self {
        if !text.is_ascii() {
            return Self::Text(text);
        }
        // The date and time parsers accept more than the type can hold, and drop the rest. The
        // guards keep such a value as text.
        let value = match kind {
            Some(ColumnType::Text(_) | ColumnType::Json) => None,
            None | Some(ColumnType::Integer | ColumnType::Decimal(_)) => exact(text),
            Some(ColumnType::Float) => text
                .parse()
                .ok()
                .filter(|number: &f64| number.is_finite())
                .map(Self::Float),
            Some(ColumnType::Boolean) => match text {
                "t" | "1" => Some(Self::Boolean(true)),
                "f" | "0" => Some(Self::Boolean(false)),
                _ => None,
            },
            Some(ColumnType::Date) if text.len() == 10 => text.parse().ok().map(Self::Date),
            Some(ColumnType::Time) if is_plain_time(text) => text.parse().ok().map(Self::Time),
            Some(ColumnType::Date | ColumnType::Time) => None,
            Some(ColumnType::Timestamp) => parse_timestamp(text).map(Self::Timestamp),
            // MySQL holds an instant in UTC, with no offset.
            Some(ColumnType::Timestamptz) => {
                let in_utc = text.strip_suffix("+00").or(text.strip_suffix('Z'));
                parse_timestamp(in_utc.unwrap_or(text)).map(Self::Instant)
            }
        };
        value.unwrap_or(Self::Text(text))
    }
}

/// Returns whether the text is shaped like a time with no offset and at most six decimals.
fn is_plain_time(text: &str) -> bool {
    text.len() <= 15 && text.find(':') == Some(2) && !text.contains(['+', '-'])
}

/// Parses an ASCII timestamp with no offset, no leap second and at most six decimals.
fn parse_timestamp(text: &str) -> Option<DateTime> {
    let is_plain = matches!(text.len(), 19..=26)
        && !text[10..].contains(['+', '-', 'Z', '['])
        && !text.contains(":60");
    if is_plain { text.parse().ok() } else { None }
}

fn exact(text: &str) -> Option<Value<'_>> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let bare = whole.strip_prefix('-').unwrap_or(whole);
    let is_number = !bare.is_empty()
        && (bare == "0" || !bare.starts_with('0'))
        && !text.ends_with('.')
        && bare
            .bytes()
            .chain(fraction.bytes())
            .all(|byte| byte.is_ascii_digit());
    is_number.then_some(Value::Exact(whole, fraction))
}
