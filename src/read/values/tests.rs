//! Tests how fields are parsed as values.

use proptest::prelude::*;

use super::*;
use crate::model::Batch;

fn parser(kind: &str, spec: &str, convention: ValueFormat) -> ValueParser {
    let column = Column {
        name: "c".into(),
        kind: kind.parse().unwrap(),
        capacity: ColumnLimits::default(),
    };
    ValueParser::new(&column, &toml::from_str(spec).unwrap(), convention)
}

fn read(parser: &ValueParser, text: &str) -> String {
    let mut scratch = Scratch::default();
    let batch = Batch {
        text: text.to_owned(),
        ..Batch::default()
    };
    match parser.parse(text, Span::new(0, text.len()), &mut scratch) {
        Ok(Cell::LongDecimal(_)) => scratch.digits,
        Ok(cell) => batch.cell_text(cell),
        Err(error) => format!("{error:?}"),
    }
}

fn check(spec: &str, convention: ValueFormat, cases: &[(&str, &str, &str)]) {
    for (kind, text, wanted) in cases {
        assert_eq!(
            read(&parser(kind, spec, convention), text),
            *wanted,
            "{text} as {kind}"
        );
    }
}

const POINT: ValueFormat = ValueFormat {
    marks: Marks::POINT,
    order: Some(DateOrder::Mdy),
};
const COMMA: ValueFormat = ValueFormat {
    marks: Marks::COMMA,
    order: Some(DateOrder::Dmy),
};

#[test]
fn numbers_are_exact_or_rejected() {
    #[rustfmt::skip]
    check("", POINT, &[
        ("integer", "12.0", "12"), ("integer", "1e3", "1000"), ("integer", "12-", "-12"),
        ("integer", "(1,200)", "-1200"), ("integer", "+7", "7"),
        ("integer", "12,34,567", "1234567"),
        ("integer", "1.5", "TooManyDecimals"), ("integer", "1,23", "Unreadable"),
        ("integer", "-9223372036854775808", "-9223372036854775808"),
        ("integer", "9223372036854775808", "OutOfRange"), ("integer", "1e999", "OutOfRange"),
        ("integer", "-", "Unreadable"), ("integer", "--1", "Unreadable"),
        ("integer", "0x1F", "Unreadable"),
        ("decimal(6,2)", "1.500", "1.50"), ("decimal(6,2)", "1.505", "TooManyDecimals"),
        ("decimal(6,2)", "10000", "OutOfRange"), ("decimal(6,2)", ".5", "0.5"),
        ("decimal", "1.24005E+04", "12400.5"), ("decimal", "-Infinity", "NotFinite"),
        ("decimal", "12345678901234567890.120", "12345678901234567890.12"),
        ("decimal", "-1e-20", "-0.00000000000000000001"),
        ("float", "NaN", "NotFinite"), ("float", "1e999", "OutOfRange"),
        ("float", "1e-999", "OutOfRange"),
        ("float", "30.295064899999996", "30.295064899999996"),
    ]);
    check(
        "",
        COMMA,
        &[
            ("decimal", "12\u{a0}400,5", "12400.5"),
            ("integer", "1.234", "1234"),
        ],
    );
}

#[test]
fn rounding_goes_half_away_from_zero_and_only_when_allowed() {
    #[rustfmt::skip]
    check("round = true", POINT, &[
        ("decimal(6,2)", "1.505", "1.51"), ("decimal(6,2)", "-0.995", "-1.00"),
        ("decimal(6,2)", "0.0004", "0.00"), ("decimal(6,2)", "0.005", "0.01"),
        ("decimal(4,2)", "99.999", "OutOfRange"), ("integer", "2.5", "3"),
        ("timestamp", "2026-03-14 23:59:59.9999999", "2026-03-15 00:00:00"),
    ]);
}

#[test]
fn dates_are_read_in_their_usual_spellings() {
    for text in [
        "4/6/2024",
        "04.06.2024",
        "2024/06/04",
        "4 Jun 2024",
        "Tue, June 4th, 2024",
        "20240604",
        "04JUN2024",
        "2024-06-04T00:00:00",
    ] {
        check("", COMMA, &[("date", text, "2024-06-04")]);
    }
    #[rustfmt::skip]
    check("", POINT, &[
        ("date", "2024-02-30", "Unreadable"), ("date", "25/06/2024", "DateOrder"),
        ("date", "6/4/24", "ShortYear"), ("date", "2024-06-04 10:00", "HasTime"),
        ("time", "9:05 PM", "21:05:00"), ("time", "12:00 am", "00:00:00"),
        ("time", "24:00", "Unreadable"),
        ("timestamp", "6/4/2024 9:05:07.25", "2024-06-04 09:05:07.25"),
        ("timestamp", "2024-06-04 09:05:07.1234567", "TooManyDecimals"),
        ("timestamp", "2024-06-04T09:05:07Z", "HasOffset"),
        ("timestamptz", "2024-06-04T01:00:00+02:00", "2024-06-03 23:00:00Z"),
        ("timestamptz", "2024-06-04 01:00", "NoOffset"),
    ]);
}

#[test]
fn a_declared_format_or_zone_binds() {
    #[rustfmt::skip]
    check(r#"format = ["%m/%d/%Y", "%m/%d/%y", "%Y%m%d"]"#, COMMA, &[
        ("date", "3/22/20", "2020-03-22"), ("date", "1/2/2020", "2020-01-02"),
        ("date", "2020111", "Unreadable"), ("date", "2020-03-22", "Unreadable"),
    ]);
    #[rustfmt::skip]
    check(r#"timezone = "Europe/Paris""#, POINT, &[
        ("timestamptz", "2026-07-01 12:00", "2026-07-01 10:00:00Z"),
        ("timestamptz", "2026-10-25 02:30", "ClockChange"),
    ]);
}

#[test]
fn text_is_limited_in_characters() {
    check(
        "",
        POINT,
        &[
            ("text(3)", "ééé", "ééé"),
            ("text(3)", "abcd", "TooLong"),
            ("text", "a\0", "Nul"),
        ],
    );
}

proptest! {
    #![proptest_config(crate::seeded_cases(4000))]

    #[test]
    fn the_fast_path_agrees_with_the_slow_path(
        kind in prop::sample::select(
            &["integer", "decimal", "decimal(5,2)", "float", "date", "time", "timestamp"][..]
        ),
        text in "[0-9.]{1,9}|-?[0-9]{0,19}[.,]?[0-9]{0,4}|\
            20[0-9]{2}-[01][0-9]-[0-3][0-9]( [0-2][0-9]:[0-6][0-9]:[0-6]0)?|\
            [0-9a-fEjun:./ +()é-]{0,20}",
    ) {
        let parser = parser(kind, "", POINT);
        let span = Span::default();
        let slow = parser.parse(&text, span, &mut Scratch::default());
        let onward = format!("{text},9.9é999");
        if let Some(fast) = parser.parse_fast(text.as_bytes(), onward.as_bytes(), span) {
            prop_assert_eq!(Ok(fast), slow);
        }
    }
}
