//! DuckDB's column types: which one a contract's type becomes, and which values each holds.

use crate::destination::{PlannedColumn, StoredColumn};
use crate::model::{ColumnLimits, ColumnType};

pub const MAX_DIGITS: u16 = 38;
/// DuckDB has no decimal without a scale. This one has room for any integer, and for 18 decimals.
const OPEN_DECIMAL: &str = "DECIMAL(38,18)";

/// Returns the column that loadgate creates for a type.
pub fn native(kind: ColumnType) -> StoredColumn {
    let declared = match kind {
        ColumnType::Text(_) => "VARCHAR",
        // The type `JSON` needs an extension, which not every build has.
        ColumnType::Json => return native(ColumnType::TEXT),
        ColumnType::Integer => "BIGINT",
        ColumnType::Decimal(None) => return stored(OPEN_DECIMAL),
        ColumnType::Float => "DOUBLE",
        ColumnType::Timestamptz => "TIMESTAMP WITH TIME ZONE",
        _ => &kind.to_string().to_uppercase(),
    };
    StoredColumn {
        kind: Some(kind),
        ..stored(declared)
    }
}

/// Returns the type of a query's column. A type that a contract does not have is text.
pub fn kind_of(declared: &str) -> ColumnType {
    match declared {
        OPEN_DECIMAL => ColumnType::Decimal(None),
        _ => stored(declared).kind.unwrap_or(ColumnType::TEXT),
    }
}

/// Parses a type as the catalog spells it.
pub fn stored(declared: &str) -> StoredColumn {
    let whole_digits = |digits| Some(ColumnType::Decimal(Some((digits, 0))));
    let kind = match declared {
        "VARCHAR" => Some(ColumnType::TEXT),
        "TINYINT" | "SMALLINT" | "INTEGER" | "BIGINT" | "UTINYINT" | "USMALLINT" | "UINTEGER" => {
            Some(ColumnType::Integer)
        }
        "UBIGINT" => whole_digits(20),
        "HUGEINT" | "UHUGEINT" | "BIGNUM" | "VARINT" => whole_digits(MAX_DIGITS),
        "FLOAT" | "DOUBLE" => Some(ColumnType::Float),
        "TIMESTAMP_S" | "TIMESTAMP_MS" | "TIMESTAMP_NS" => Some(ColumnType::Timestamp),
        "TIMESTAMP WITH TIME ZONE" => Some(ColumnType::Timestamptz),
        "JSON" => None,
        _ => declared.parse().ok(),
    };
    let capacity = ColumnLimits {
        bits: match declared {
            "TINYINT" => 8,
            "SMALLINT" => 16,
            "INTEGER" | "FLOAT" => 32,
            _ => 64,
        },
        second_digits: match declared {
            "TIMESTAMP_S" => 0,
            "TIMESTAMP_MS" => 3,
            _ => 6,
        },
        ..ColumnLimits::default()
    };
    StoredColumn {
        declared: declared.to_owned(),
        base: declared.split(['(', '[']).next().unwrap_or("").to_owned(),
        kind,
        capacity,
        ..StoredColumn::default()
    }
}

/// Returns the type in which a column is staged: the table's, or text for the table to parse.
pub fn staged_kind(column: &PlannedColumn) -> ColumnType {
    let kind = column.stored.kind.unwrap_or(ColumnType::TEXT);
    native(kind).kind.unwrap_or(kind)
}

/// Returns a condition that the column would store another value than the text `value`. DuckDB
/// rounds the members of a list or a struct without an error.
pub fn changes_value(column: &StoredColumn, value: &str) -> Option<String> {
    let declared = &column.declared;
    let has_more_digits = |digits: u8| {
        Some(format!(
            "regexp_matches({value}, '[.][0-9]{{{digits}}}0*[1-9]')"
        ))
    };
    match declared.as_str() {
        "INTERVAL" | "TIME WITH TIME ZONE" => return has_more_digits(6),
        "TIME_NS" => return has_more_digits(9),
        // It takes a backslash for the start of an escape.
        "BLOB" => return Some(format!(r"contains({value}, '\')")),
        _ => {}
    }
    let stored_value = format!("CAST({value} AS {declared})");
    let member = declared
        .strip_suffix("[]")
        .and_then(|member| stored(member).kind);
    let wider = match member {
        Some(ColumnType::Integer | ColumnType::Decimal(_)) => "DOUBLE[]",
        Some(ColumnType::Date | ColumnType::Timestamp) => "TIMESTAMP_NS[]",
        Some(_) => return None,
        None if declared.ends_with(']') || matches!(&*column.base, "STRUCT" | "MAP" | "UNION") => {
            let bare = |text: &str| format!(r#"regexp_replace({text}, '[\s"'']', '', 'g')"#);
            let spelled = format!("CAST({stored_value} AS VARCHAR)");
            return Some(format!("{} <> {}", bare(value), bare(&spelled)));
        }
        None => return None,
    };
    Some(format!(
        "TRY_CAST({value} AS {wider}) IS DISTINCT FROM TRY_CAST({stored_value} AS {wider})"
    ))
}
