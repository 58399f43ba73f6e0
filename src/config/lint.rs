//! Finds the keys of a contract that conflict. It checks `[files]` and the table's name and mode
//! itself, and calls the checks of the other sections.

use std::path::{Component, Path};

use super::column_lint::lint_columns;
use super::contract::{Contract, ContractSpec};
use super::document::LintError;
use super::files::{AfterLoad, DateFrom, Marker};
use crate::model::decision::Mode;
use crate::model::wording::suggestion;

pub(super) fn lint_contract(contract: &Contract) -> Vec<LintError> {
    let mut errors = Vec::new();
    lint_files(&contract.spec, &mut errors);
    let ContractSpec {
        schedule, files, ..
    } = &contract.spec;
    if schedule
        .as_ref()
        .is_some_and(|schedule| schedule.due.is_none())
        && files.expect.is_none()
    {
        errors.push(LintError::new(
            &["schedule"],
            "a schedule needs `due`, unless it only gives `expect` its holidays",
        ));
    }
    contract.spec.format.lint(&mut errors);
    lint_columns(&contract.spec, &mut errors);
    lint_table(contract, &mut errors);
    super::reshaping::lint(&contract.spec, &mut errors);
    super::rules::lint(&contract.spec, &mut errors);
    super::row_rules::lint(contract, &mut errors);
    super::expressions::lint(&contract.spec, &mut errors);
    super::table::lint(&contract.spec, &mut errors);
    super::checks::lint(&contract.spec, &mut errors);
    if let Some(control) = &contract.spec.control {
        control.lint(&contract.spec, &mut errors);
    }
    errors
}

/// Returns whether every file pattern has this part or date. An empty name means the name date.
pub(super) fn in_every_pattern(spec: &ContractSpec, name: &str) -> bool {
    spec.files
        .pattern
        .iter()
        .all(|pattern| pattern.type_of(name).is_some())
}

fn lint_files(spec: &ContractSpec, errors: &mut Vec<LintError>) {
    let files = &spec.files;
    let mut report = |key, message: &str| errors.push(LintError::new(&["files", key], message));
    if files.pattern.is_empty() {
        report("pattern", "a feed needs at least one pattern");
    }
    for pattern in files.pattern.iter() {
        let has_year_outside_braces = |piece: &str| {
            piece
                .split('{')
                .next()
                .is_some_and(|text| text.contains("%Y") || text.contains("%y"))
        };
        let spelled_out = pattern
            .parts()
            .any(|part| part.to_lowercase().contains("yymm"));
        if spelled_out || pattern.to_string().split('}').any(has_year_outside_braces) {
            report("pattern", "a date in a name is written like {%Y%m%d}");
        }
    }
    if files.date_from == Some(DateFrom::Name) && !in_every_pattern(spec, "") {
        report("date_from", "the pattern has no name date such as {%Y%m%d}");
    }
    if files.expect.is_some() && !in_every_pattern(spec, "") {
        report("expect", "the pattern has no name date such as {%Y%m%d}");
    }
    if let AfterLoad::Move(folder) = &files.after_load {
        let mut steps = Path::new(folder).components().peekable();
        if steps.peek().is_none() || !steps.all(|step| matches!(step, Component::Normal(_))) {
            report(
                "after_load",
                "`move` names a folder below the source, such as \"done\"",
            );
        }
    }
    if let Some(Marker::Set(marker)) = &files.marker {
        let dated = marker.type_of("").map(|_| "");
        if marker
            .names()
            .chain(dated)
            .any(|name| !in_every_pattern(spec, name))
        {
            report(
                "marker",
                "the marker has a date or part that the pattern does not",
            );
        }
    }
}

/// Returns an error message if the table has no such column. Any name passes if columns are
/// inferred, since they are not known yet.
pub(super) fn unknown_column(spec: &ContractSpec, name: &str) -> Option<String> {
    if spec.columns.get(name).is_some_and(|column| column.ignore) {
        return Some(format!(
            "`{name}` has ignore = true, so it is not in the table"
        ));
    }
    let stored = || {
        spec.columns
            .iter()
            .filter(|(_, column)| !column.ignore)
            .map(|(name, _)| name.as_str())
    };
    (!spec.columns.is_empty() && !spec.columns.contains_key(name)).then(|| {
        format!(
            "there is no column `{name}`: {}",
            suggestion(name, stored())
        )
    })
}

/// Returns an error message if the file has no such column. An ignored column is in the file.
pub(super) fn not_in_file(spec: &ContractSpec, name: &str) -> Option<String> {
    match spec.columns.get(name) {
        Some(column) if column.is_in_file() => None,
        Some(_) => Some(format!("`{name}` is not read from the file")),
        None => unknown_column(spec, name),
    }
}

fn lint_table(contract: &Contract, errors: &mut Vec<LintError>) {
    let spec = &contract.spec;
    let table = &spec.table;
    let mut report = |key, message: String| errors.push(LintError::new(&["table", key], message));
    for (key, columns) in [("key", &table.key), ("by", &table.by)] {
        for (index, name) in columns.iter().enumerate() {
            if let Some(message) = unknown_column(spec, name) {
                report(key, message);
            }
            if columns[..index].contains(name) {
                report(key, format!("`{name}` is named twice"));
            }
        }
    }
    for part in table.partition_by.iter() {
        let kind = spec
            .columns
            .get(&part.column)
            .map(|column| spec.type_of(column));
        if let Some(message) = unknown_column(spec, &part.column) {
            report("partition_by", message);
        } else if let (Some(kind), Some(transform)) = (kind, &part.transform)
            && !part.supports(kind)
        {
            let message = format!("`{}` is {kind}, which has no {transform}", part.column);
            report("partition_by", message);
        }
    }
    match table.mode {
        Mode::Upsert | Mode::History if table.key.is_empty() => {
            report("mode", format!("{} needs a `key`", table.mode.as_str()));
        }
        Mode::ReplaceBy if table.by.is_empty() => report("mode", "replace_by needs `by`".into()),
        Mode::ReplaceBy => {}
        _ if !table.by.is_empty() => report("by", "`by` is for mode = \"replace_by\"".into()),
        _ => {}
    }

    if table.restore_on_hold && table.mode != Mode::Replace {
        report(
            "restore_on_hold",
            "`restore_on_hold` is for mode = \"replace\"".into(),
        );
    }
    let template = contract.table_template();
    let parts = spec.files.series_parts();
    let written = template.to_string();
    let is_in_name = |part: &str| written.contains(&format!("{{{part}}}"));
    let filled = parts.iter().fold(written.clone(), |name, part| {
        name.replace(&format!("{{{part}}}"), "")
    });
    if filled.contains(['{', '}']) {
        report(
            "name",
            format!("`{written}` has a {{placeholder}} that is not a part of the pattern"),
        );
    } else if let Some(message) = template.table_name_error() {
        report("name", message);
    }
    if table.is_whole_in_each_file()
        && let Some(part) = parts.iter().find(|part| !is_in_name(part))
    {
        let harm = match table.mode {
            Mode::History => "close the others' rows: use missing = \"keep\"".to_owned(),
            _ => format!(
                "erase the others' rows: use mode = \"replace_by\" with a column \
                 {{ meta = \"{part}\" }}"
            ),
        };
        report(
            "mode",
            format!("each {part}'s file would {harm}, or put {{{part}}} in the table's name"),
        );
    }
}
