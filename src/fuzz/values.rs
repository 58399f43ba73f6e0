//! Parses a field as each type. The fast path must agree with the slow one, and a value's plain
//! spelling must give that value again.

use std::sync::LazyLock;

use crate::config::DateOrder;
use crate::model::{Cell, Column, ColumnLimits, Span};
use crate::read::values::number::Marks;
use crate::read::values::{Scratch, ValueFormat, ValueParser};

/// Each is a type, and the other keys of a column.
const COLUMNS: [(&str, &str); 15] = [
    ("integer", ""),
    ("integer", "round = true"),
    ("decimal", ""),
    ("decimal(5,2)", "round = true"),
    ("decimal(38,10)", ""),
    ("decimal(9,2)", "implied_decimals = 2\noverpunch = true"),
    ("float", ""),
    ("boolean", ""),
    ("date", ""),
    ("date", "format = ['%d %b %y', '%Y%j']"),
    ("time", "round = true"),
    ("timestamp", "round = true"),
    ("timestamptz", "timezone = 'Europe/Paris'"),
    ("timestamptz", "format = ['%d/%m/%Y %I:%M %p %Z', '%s']"),
    ("text(3)", ""),
];

static PARSERS: LazyLock<Vec<ValueParser>> = LazyLock::new(|| {
    let mut parsers = Vec::new();
    for (marks, order) in [(Marks::POINT, None), (Marks::COMMA, Some(DateOrder::Dmy))] {
        for (kind, keys) in COLUMNS {
            let column = Column {
                name: "c".into(),
                kind: kind.parse().unwrap(),
                capacity: ColumnLimits::default(),
            };
            let spec = toml::from_str(keys).unwrap();
            parsers.push(ValueParser::new(
                &column,
                &spec,
                ValueFormat { marks, order },
            ));
        }
    }
    parsers
});

/// Returns the field's value in its plain spelling.
fn plain_spelling(parser: &ValueParser, text: &str) -> Option<String> {
    let mut scratch = Scratch::default();
    let mut plain = String::new();
    match parser
        .parse(text, Span::new(0, text.len()), &mut scratch)
        .ok()?
    {
        Cell::LongDecimal(_) => plain = scratch.digits,
        cell => cell.normalized().write(text, "", &mut plain),
    }
    Some(plain)
}

pub fn values(input: &[u8]) {
    // The reader keeps empty fields, and blocks with a NUL, from the fast path.
    let text = match str::from_utf8(input) {
        Ok(text) if !text.is_empty() && !text.contains('\0') => text,
        _ => return,
    };
    let (span, onward) = (Span::new(0, text.len()), format!("{text},9.9é999"));
    for parser in PARSERS.iter() {
        let kind = parser.kind;
        if let Some(fast) = parser.parse_fast(input, onward.as_bytes(), span) {
            let slow = parser.parse(text, span, &mut Scratch::default());
            assert_eq!(Ok(fast), slow, "{kind}: {text:?}");
        }
        if let Some(plain) = plain_spelling(parser, text) {
            let again = plain_spelling(&parser.literal(), &plain);
            assert_eq!(again.as_ref(), Some(&plain), "{kind}: {text:?}");
        }
    }
}
