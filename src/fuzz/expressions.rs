//! Compiles an expression, and evaluates it on ordinary, extreme and empty values.

use jiff::civil::date;

use crate::expr::{Expression, Row, Type, Value};
use crate::model::{Cell, ColumnType, Span};

const SCOPE: [(&str, ColumnType); 8] = [
    ("n", ColumnType::Integer),
    ("d", ColumnType::Decimal(None)),
    ("f", ColumnType::Float),
    ("s", ColumnType::TEXT),
    ("b", ColumnType::Boolean),
    ("day", ColumnType::Date),
    ("ts", ColumnType::Timestamp),
    ("tz", ColumnType::Timestamptz),
];
const TEXT: &str = " é日 12.5";

pub fn expressions(input: &[u8]) {
    let Ok(Ok(expression)) =
        str::from_utf8(input).map(|it| Expression::compile(it, &SCOPE, Type::Text))
    else {
        return;
    };
    let cells = |units, float, day, micros| {
        [
            Cell::Integer(units),
            Cell::Decimal { units, scale: 2 },
            Cell::Float(float),
            Cell::Text(Span::new(0, TEXT.len())),
            Cell::Boolean(units > 0),
            Cell::Date(day),
            Cell::Timestamp(day, micros),
            Cell::Instant(day, micros),
        ]
    };
    for cells in [
        cells(3, 0.5, date(2024, 2, 29), 1),
        cells(i64::MAX, f64::MAX, date(9999, 12, 31), 86_399_999_999),
        cells(i64::MIN, -f64::MIN_POSITIVE, date(1, 1, 1), 0),
        [Cell::Null; 8],
    ] {
        let row = Row {
            cells: &cells,
            text: TEXT,
            made: "",
        };
        let evaluate = || expression.evaluate(row).and_then(Value::into_text).ok();
        assert_eq!(evaluate(), evaluate());
    }
}
