//! Finds the mistakes in a contract that only the rest of the project shows.

use super::document::LintError;
use super::{Contract, Mask, Processes, Settings};
use crate::model::Result;
use crate::model::decision::Mode;
use crate::model::wording::suggestion;

/// Checks one contract against the project's settings, its processes and its other contracts.
pub fn lint_project(
    contract: &Contract,
    all: &[&Contract],
    settings: &Settings,
    processes: &Processes,
) -> Result<()> {
    let mut errors = Vec::new();
    for name in contract.spec.table.consumed_by.iter() {
        let message = match processes.get(name) {
            None => format!(
                "there is no process `{name}`: {}",
                suggestion(name, processes.keys().map(String::as_str))
            ),
            Some(Ok(process)) if !process.upstream(processes).contains(&contract.name()) => {
                format!(
                    "the process {name} is not `after` this feed, so it would never consume a load"
                )
            }
            _ => continue,
        };
        errors.push(LintError::new(&["table", "consumed_by"], message));
    }
    if let Some(source) = &contract.spec.files.source
        && !settings.sources.contains_key(source)
    {
        let hint = suggestion(source, settings.sources.keys().map(String::as_str));
        let message = format!("loadgate.toml has no [sources.{source}]: {hint}");
        errors.push(LintError::new(&["files", "source"], message));
    }
    let table = contract.table_template();
    let conflicting = all.iter().find(|other| {
        other.name() != contract.name()
            && other.is_enabled()
            && other.table_template().identity() == table.identity()
            && !table.name.contains('{')
            && [other, &contract]
                .iter()
                .any(|feed| matches!(feed.spec.table.mode, Mode::Replace | Mode::History))
    });
    if contract.is_enabled()
        && let Some(other) = conflicting
    {
        let harm = if [other.spec.table.mode, contract.spec.table.mode].contains(&Mode::History) {
            "a history table belongs to one feed"
        } else {
            "replace mode would erase the other's rows: use \"replace_by\" or \"append\" in both"
        };
        let other = other.name();
        let message = format!("the feed `{other}` loads the table `{table}` too, and {harm}");
        errors.push(LintError::new(&["table", "mode"], message));
    }
    for (name, column) in &contract.spec.columns {
        if column.mask == Some(Mask::Hash) && settings.masking.key.is_none() {
            let message = "mask = \"hash\" needs a `key` under [masking] in loadgate.toml";
            errors.push(LintError::new(&["columns", name, "mask"], message));
        }
    }
    super::expressions::lint_zones(&contract.spec, settings.timezone.as_ref(), &mut errors);
    contract.fail_on(&errors)
}
