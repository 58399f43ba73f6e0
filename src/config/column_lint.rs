//! Finds the mistakes in `[columns]`: in names, widths, date formats, and keys that do not suit a
//! column's type.

use std::collections::HashMap;

use super::columns::{ColumnSpec, Meta};
use super::contract::ContractSpec;
use super::document::LintError;
use super::lint::in_every_pattern;
use super::pattern::Pattern;
use crate::model::wording::suggestion;
use crate::model::{ColumnType, TableName};

pub(super) fn lint_columns(spec: &ContractSpec, errors: &mut Vec<LintError>) {
    let mut seen = HashMap::new();
    for (name, column) in &spec.columns {
        let mut report = |message| errors.push(LintError::new(&["columns", name], message));
        if let Some(message) = TableName::name_error(name) {
            report(message);
        }
        if let Some(other) = seen.insert(name.to_lowercase(), name) {
            report(format!(
                "`{name}` and `{other}` are the same column to a database"
            ));
        }
        if let Some(message) = column_error(spec, column) {
            report(message);
        }
        if let Some(was) = &column.was {
            if let Some(message) = TableName::name_error(was) {
                report(message);
            }
            let uses_old_name = |(other, spec): (&String, &ColumnSpec)| {
                other.eq_ignore_ascii_case(was) || (other != name && spec.was.as_ref() == Some(was))
            };
            if spec.columns.iter().any(uses_old_name) {
                report(format!(
                    "`was` names `{was}`, which this contract uses for another column too"
                ));
            }
        }
    }
    lint_fixed_width(spec, errors);
    let columns = || spec.columns.values();
    if !spec.columns.is_empty() && !columns().any(ColumnSpec::is_in_file) {
        errors.push(LintError::new(
            &["columns"],
            "no column comes from the file's rows",
        ));
    } else if !spec.columns.is_empty() && columns().all(|column| column.ignore) {
        errors.push(LintError::new(&["columns"], "every column is ignored"));
    }
}

/// Checks each column's `width` and `terminator`.
fn lint_fixed_width(spec: &ContractSpec, errors: &mut Vec<LintError>) {
    let last = spec.columns.values().rposition(ColumnSpec::is_in_file);
    let is_bad_terminator = |text: &str| text.is_empty() || text.contains(['\n', '\r']);
    for (index, (name, column)) in spec.columns.iter().enumerate() {
        let is_fixed = spec.format.is_fixed() && column.is_in_file();
        let has_end = column.width.is_some() || column.terminator.is_some();
        let message = if has_end && !is_fixed {
            "`width` and `terminator` are for the columns of a file with type = \"fixed\" \
             under [format]"
        } else if is_fixed && !has_end && Some(index) != last {
            "a column of a fixed-width file needs a `width`"
        } else if column.width.is_some() && column.terminator.is_some() {
            "a column has a `width` or a `terminator`, not both"
        } else if column.terminator.as_deref().is_some_and(is_bad_terminator) {
            "a terminator cannot be empty or contain a line end"
        } else {
            continue;
        };
        errors.push(LintError::new(&["columns", name], message));
    }
}

fn column_error(spec: &ContractSpec, column: &ColumnSpec) -> Option<String> {
    let kind = spec.value_type(column);
    if let Some(meta @ Meta::Named(name)) = &column.meta
        && spec.line_meta(meta).is_none()
        && (name.is_empty() || !in_every_pattern(spec, name))
    {
        let named = spec
            .files
            .pattern
            .first()
            .into_iter()
            .flat_map(Pattern::names);
        let known: Vec<_> = Meta::BUILT_IN.into_iter().chain(named).collect();
        return Some(format!(
            "`{name}` is not in every pattern: {}",
            suggestion(name, known)
        ));
    }
    let is_date_or_time = kind.has_date() || kind == ColumnType::Time;
    let message = if column.meta.is_some() && !column.headers.is_empty() {
        "a `meta` column is not in the file, so it takes no `headers`"
    } else if column.meta.is_some() && (column.path.is_some() || column.fill_down) {
        "a `meta` column is not in the rows, so it takes neither `path` nor `fill_down`"
    } else if column.overpunch && !kind.is_number() && !column.ignore {
        "only a number has `overpunch`"
    } else if column.implied_decimals.is_some()
        && (!kind.is_number() || kind == ColumnType::Integer)
        && !column.ignore
    {
        "only a decimal or a float has `implied_decimals`"
    } else if kind != ColumnType::Timestamptz
        && column.format.iter().any(|format| format.contains("%Z"))
    {
        "only a timestamptz has %Z in its format"
    } else if column.meta == Some(Meta::RowNumber) && kind != ColumnType::Integer {
        "a row number is an integer"
    } else if !column.format.is_empty() && !is_date_or_time {
        "only dates and times have a `format`"
    } else if column.timezone.is_some() && kind != ColumnType::Timestamptz {
        "only a timestamptz has a `timezone`"
    } else if column.optional && column.not_null && column.default.is_none() {
        "a column that is `optional` and `not_null` needs a `default`"
    } else {
        return column
            .format
            .iter()
            .find_map(|format| format_error(format, kind));
    };
    Some(message.to_owned())
}

/// Checks a date format by writing a known time in it and parsing that back.
fn format_error(format: &str, kind: ColumnType) -> Option<String> {
    use jiff::fmt::strtime;
    let known = jiff::civil::date(2026, 3, 14).at(15, 30, 45, 0);
    let known = jiff::tz::TimeZone::UTC.to_zoned_datetime(known).ok()?;
    // The library writes %Z, but does not read it.
    let parse = |text| strtime::parse(format.replace("%Z", "UTC"), text);
    let read = match strtime::format(format, &known).and_then(parse) {
        Ok(read) => read,
        Err(error) => return Some(format!("`{format}` is not a strftime format: {error}")),
    };
    let lacks = if read.timestamp().is_some() {
        return None;
    } else if format.contains(":%m")
        || ["-%M-", "/%M/", "%M/%"]
            .iter()
            .any(|typo| format.contains(typo))
            && !format.contains("%H-%M")
    {
        "%m for the month and %M for the minute"
    } else if kind.has_date() && read.to_date().is_err() {
        "a year, month and day, as in \"%d/%m/%Y\""
    } else if read.hour().is_some_and(|hour| hour != 15) {
        "%p beside %I, to tell morning from afternoon"
    } else if kind == ColumnType::Time && read.hour().is_none() {
        "an hour, as in \"%H:%M\""
    } else {
        return None;
    };
    Some(format!("the format `{format}` needs {lacks}"))
}
