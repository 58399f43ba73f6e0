//! MySQL's column types: which one a contract's type becomes, and which values each holds.

use std::sync::LazyLock;

use regex::Regex;

use crate::destination::sql::text::joined;
use crate::destination::{PlannedColumn, StoredColumn};
use crate::model::{ColumnLimits, ColumnType};

pub const MAX_DIGITS: u16 = 65;
const MAX_SCALE: u16 = 30;
/// MySQL has no decimal without a scale. This is its largest.
const OPEN_DECIMAL: &str = "decimal(65,30)";
/// A `varchar` counts in full towards a row's 65,535 bytes, and a `longtext` hardly at all.
const MAX_VARCHAR: u32 = 255;
/// Follows `datetime` in a column of instants. `timestamp` would hold only 1970 to 2038.
pub const IN_UTC: &str = " COMMENT 'UTC'";

/// Returns the column that loadgate creates for a type.
pub fn native(kind: ColumnType) -> StoredColumn {
    let declared = match kind {
        ColumnType::Text(Some(length @ ..=MAX_VARCHAR)) => &format!("varchar({length})"),
        ColumnType::Text(_) => "longtext",
        // The type `json` would round long numbers.
        ColumnType::Json => return native(ColumnType::TEXT),
        ColumnType::Integer => "bigint",
        ColumnType::Boolean => "tinyint(1)",
        ColumnType::Decimal(None) => return stored(OPEN_DECIMAL),
        ColumnType::Decimal(Some((precision, scale))) => {
            let kept = scale.min(MAX_SCALE);
            return stored(&format!("decimal({},{kept})", precision - scale + kept));
        }
        ColumnType::Float => "double",
        ColumnType::Date => "date",
        ColumnType::Time => "time(6)",
        ColumnType::Timestamp => "datetime(6)",
        ColumnType::Timestamptz => &format!("datetime(6){IN_UTC}"),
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
    let base = declared.split(['(', ' ']).next().unwrap_or("");
    let size = declared.split(['(', ')']).nth(1).unwrap_or("");
    let is_unsigned = declared.contains(" unsigned");
    let mut declared = declared.to_owned();
    let mut capacity = ColumnLimits::default();
    let kind = match base {
        "tinyint" | "bit" if size == "1" => Some(ColumnType::Boolean),
        "bigint" if is_unsigned => Some(ColumnType::Decimal(Some((20, 0)))),
        "tinyint" | "smallint" | "mediumint" | "int" | "bigint" => {
            // MariaDB shows a width, which is no limit.
            declared = declared.replace(&format!("({size})"), "");
            let widths = [
                ("tinyint", 8),
                ("smallint", 16),
                ("mediumint", 24),
                ("int", 32),
            ];
            let width = widths
                .iter()
                .find(|(name, _)| *name == base && !is_unsigned);
            capacity.bits = width.map_or(64, |(_, bits)| *bits);
            Some(ColumnType::Integer)
        }
        "bit" | "year" => Some(ColumnType::Integer),
        "decimal" => format!("decimal({size})").parse().ok(),
        "float" | "double" => {
            capacity.bits = if base == "float" { 32 } else { 64 };
            Some(ColumnType::Float)
        }
        "char" | "varchar" => Some(ColumnType::Text(size.parse().ok())),
        "tinytext" | "text" | "mediumtext" | "longtext" => Some(ColumnType::TEXT),
        "date" => Some(ColumnType::Date),
        "time" | "datetime" | "timestamp" => {
            capacity.second_digits = size.parse().unwrap_or(0);
            Some(match base {
                "time" => ColumnType::Time,
                "datetime" if !declared.ends_with(IN_UTC) => ColumnType::Timestamp,
                _ => ColumnType::Timestamptz,
            })
        }
        _ => None,
    };
    StoredColumn {
        base: base.to_owned(),
        declared,
        kind,
        capacity,
        ..StoredColumn::default()
    }
}

/// Whether a column's values are staged as loadgate spells them, for the table to parse or keep.
pub fn is_staged_as_text(column: &PlannedColumn) -> bool {
    column.stored.kind.is_none_or(ColumnType::is_text)
}

/// Returns a type that holds every value that the reader gives for a column.
pub fn staged_type(column: &PlannedColumn) -> String {
    let kind = match (column.column.kind, column.stored.kind) {
        (ours @ ColumnType::Text(_), _) => ours,
        (_, None | Some(ColumnType::Text(_))) => ColumnType::TEXT,
        (_, Some(theirs)) => theirs,
    };
    native(kind).declared
}

/// Returns the name that a type has in a `CAST`.
pub fn cast_name(kind: Option<ColumnType>) -> String {
    match kind {
        None | Some(ColumnType::Text(_) | ColumnType::Json) => "CHAR".to_owned(),
        Some(ColumnType::Integer | ColumnType::Boolean) => "SIGNED".to_owned(),
        Some(kind) => native(kind).declared.replace(IN_UTC, ""),
    }
}

/// Returns an expression that respells `text`, which the server has made of a value of this type,
/// as loadgate would have. Returns `None` if the two are alike.
pub fn as_loadgate_spells(text: &str, kind: ColumnType) -> Option<String> {
    let trimmed = format!("TRIM(TRAILING '.' FROM TRIM(TRAILING '0' FROM {text}))");
    match kind {
        ColumnType::Boolean => Some(format!(
            "CASE {text} WHEN '1' THEN 'true' WHEN '0' THEN 'false' ELSE {text} END"
        )),
        ColumnType::Decimal(None) | ColumnType::Time | ColumnType::Timestamp => Some(trimmed),
        ColumnType::Timestamptz => Some(format!("CONCAT({trimmed}, 'Z')")),
        _ => None,
    }
}

/// The reverse of [`as_loadgate_spells`], where the server would not read that spelling.
pub fn as_server_spells(text: &str, kind: ColumnType) -> Option<String> {
    match kind {
        ColumnType::Boolean => Some(format!(
            "CASE {text} WHEN 'true' THEN '1' WHEN 'false' THEN '0' ELSE {text} END"
        )),
        ColumnType::Timestamptz => Some(format!("TRIM(TRAILING 'Z' FROM {text})")),
        _ => None,
    }
}

pub fn character_set(column: &StoredColumn) -> &str {
    let collation = column.inexact_collation.as_deref();
    collation
        .and_then(|it| it.split('_').next())
        .unwrap_or("utf8mb4")
}

/// Returns a condition that the column would store another value than `value`, with no warning.
pub fn changes_value(column: &StoredColumn, value: &str) -> Option<String> {
    static STRING: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("'(?:[^']|'')*'").expect("it is a regex"));
    let size = column.declared.split(['(', ')']).nth(1).unwrap_or("");
    let members = || STRING.find_iter(&column.declared).map(|it| it.as_str());
    let longer_than = |bytes: u32| {
        format!(
            "length(CONVERT({value} USING {})) > {bytes}",
            character_set(column)
        )
    };
    match column.base.as_str() {
        "char" => Some(format!("{value} LIKE '% '")),
        "binary" => Some(format!("length({value}) <> {size}")),
        // MariaDB cuts these without a word when they are copied from a longer one.
        "tinytext" | "tinyblob" => Some(longer_than(0xff)),
        "text" | "blob" => Some(longer_than(0xffff)),
        "mediumtext" | "mediumblob" => Some(longer_than(0xff_ffff)),
        "year" => Some(format!("{value} BETWEEN 1 AND 99")),
        "bit" => Some(format!("{value} < 0")),
        // A member in another letter case would be taken, and so would its number.
        "enum" => Some(format!(
            "{value} NOT IN ({})",
            joined(members().map(str::to_owned), ", ")
        )),
        "set" => {
            let if_listed = |member| format!("IF(FIND_IN_SET({member}, {value}), {member}, NULL)");
            Some(format!(
                "{value} <> CONCAT_WS(',', {})",
                joined(members().map(if_listed), ", ")
            ))
        }
        "float" | "double" => size
            .split_once(',')
            .map(|(_, scale)| format!("round({value}, {scale}) <> {value}")),
        // Outside the strings, a number with a fraction keeps 15 digits, and a whole one 18.
        "json" => Some(format!(
            r#"REGEXP_REPLACE({value}, '"(?:[^"\\\\]++|\\\\.)*+"', '') REGEXP '[0-9]{{19}}|(?=[0-9]*[.eE])[0-9.]{{17}}'"#
        )),
        _ => None,
    }
}
