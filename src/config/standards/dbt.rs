//! A dbt source, with freshness and tests, for dbt 1.10 and later.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::Surroundings;
use super::description::without_defaults;
use crate::config::{ColumnSpec, Contract, ContractSpec, EmptyKeys, Expect, Meta};
use crate::model::decision::Mode;
use crate::model::{Error, Result};

/// dbt runs what a text has between these marks.
fn has_jinja(text: &str) -> bool {
    ["{{", "{%", "{#"].iter().any(|mark| text.contains(mark))
}

/// Returns the longest time between two of a feed's files, over a year of its deadlines.
fn longest_gap(spec: &ContractSpec, around: &Surroundings) -> Option<SignedDuration> {
    let of_schedule = || {
        let schedule = spec.schedule.as_ref()?;
        let next = |after: &Timestamp| schedule.next_deadline(*after, schedule.zone(around.zone));
        let deadlines: Vec<_> = std::iter::successors(next(&Timestamp::now()), next)
            .take(400)
            .collect();
        deadlines
            .windows(2)
            .map(|pair| pair[1].duration_since(pair[0]))
            .max()
    };
    let days = spec.files.expect.map(|expect| match expect {
        Expect::Daily => 1,
        Expect::Weekdays => 3,
        Expect::Weekly => 7,
        Expect::Monthly => 31,
    });
    of_schedule().or(days.map(|days| SignedDuration::from_hours(24 * days)))
}

fn freshness(contract: &Contract, around: &Surroundings, left_out: &mut Vec<String>) -> Value {
    let spec = &contract.spec;
    let field = spec
        .columns
        .iter()
        .find(|(_, it)| it.meta == Some(Meta::LoadedAt) && !it.ignore);
    let query = format!(
        "select max(published_at) from loadgate_loads where feed = '{}' and status = 'published'",
        contract.name().replace('\'', "''")
    );
    if field.is_none() && !around.has_ledger_views {
        left_out.push("freshness, which here needs a column with meta = \"loaded_at\"".to_owned());
        return Value::Null;
    }
    let gap = longest_gap(spec, around).unwrap_or_else(|| {
        left_out.push(
            "how often files come, so freshness assumes daily; [schedule] says it".to_owned(),
        );
        SignedDuration::from_hours(24)
    });
    let hours =
        |times: i64| json!({ "count": gap.as_hours().max(1) * times + 1, "period": "hour" });
    without_defaults(json!({
        "loaded_at_field": field.map(|(name, _)| crate::sql::quote(name)),
        "loaded_at_query": field.is_none().then_some(query),
        "freshness": { "warn_after": hours(1), "error_after": hours(2) },
    }))
}

fn tests(
    contract: &Contract,
    name: &String,
    column: &ColumnSpec,
    left_out: &mut Vec<String>,
) -> Vec<Value> {
    let (spec, table) = (&contract.spec, &contract.spec.table);
    let mut tests = Vec::new();
    if column.not_null || (table.key.contains(name) && table.empty_keys != EmptyKeys::Match) {
        tests.push(json!("not_null"));
    }
    match table.mode {
        _ if table.key[..] != [name.as_str()] => {}
        Mode::History => {
            tests.push(json!({ "unique": { "config": { "where": "valid_to is null" } } }))
        }
        _ => tests.push(json!("unique")),
    }
    let listed = column.listed_values();
    let untested = spec.untested_values(column);
    let untested = untested.filter(|_| spec.type_of(column).is_text());
    if listed.iter().any(|it| has_jinja(&it.0)) {
        left_out.push(format!(
            "the allowed values of {name}, which dbt would run as Jinja"
        ));
    } else if !listed.is_empty() && column.mask.is_none() {
        let values = listed
            .into_iter()
            .chain(untested)
            .filter(|it| !it.0.is_empty() && !has_jinja(&it.0));
        let values: indexmap::IndexSet<_> = values.map(|it| it.0.replace('\'', "''")).collect();
        tests.push(
            json!({ "accepted_values": { "arguments": { "values": Vec::from_iter(values) } } }),
        );
    }
    if let Some(target) = column
        .references
        .as_ref()
        .filter(|it| !has_jinja(&it.to_string()))
    {
        let to = format!(
            "source({}, {})",
            json!(contract.name()),
            json!(target.table.name)
        );
        tests.push(
            json!({ "relationships": { "arguments": { "to": to, "field": target.column } } }),
        );
    }
    tests
}

pub fn write(
    contract: &Contract,
    around: &Surroundings,
    left_out: &mut Vec<String>,
) -> Result<Value> {
    let (spec, table) = (&contract.spec, contract.table_template());
    if table.name.contains('{') || spec.columns.keys().any(|name| has_jinja(name)) {
        return Err(Error::config(format!(
            "{} has a table or a column with {{ in its name",
            contract.name()
        ))
        .with_hint("a dbt source needs fixed names"));
    }
    let mut columns = Vec::new();
    for (name, column) in spec.columns.iter().filter(|(_, it)| !it.ignore) {
        columns.push(without_defaults(json!({
            "name": name,
            "quote": true,
            "data_tests": tests(contract, name, column, left_out),
        })));
    }
    if spec.table.key.len() > 1 {
        left_out.push("a test of the key, which dbt has only for one column".to_owned());
    }
    let mut tables = vec![without_defaults(json!({
        "name": table.name,
        "description": format!("Loaded by loadgate's feed {}, in {} mode.", contract.name(), spec.table.mode.as_str()),
        "config": freshness(contract, around, left_out),
        "columns": columns,
    }))];
    // A test can refer only to a table that is declared.
    for (_, target) in spec.references() {
        let declared = json!({ "name": target.table.name });
        if !tables.contains(&declared) {
            tables.push(declared);
        }
    }
    let source = json!({
        "name": contract.name(),
        "schema": table.schema.as_deref().unwrap_or("{{ var('loadgate_schema', 'public') }}"),
        "loader": "loadgate",
        "tables": tables,
    });
    Ok(json!({ "version": 2, "sources": [source] }))
}
