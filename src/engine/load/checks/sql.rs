//! Runs `sql` checks: a user's queries over the staged rows and the previous load's rows.

use std::time::Duration;

use super::{CheckOutcome, CheckRunner, FAILURES_SHOWN, NO_PREVIOUS_LOAD, list_failures};
use crate::config::{Check, Contract};
use crate::destination::{Plan, PlannedColumn, StoredColumn};
use crate::engine::load::context::LoadContext;
use crate::engine::load::past_load::PastLoad;
use crate::model::wording::{count, list, quoted};
use crate::model::{Batch, HookedSink};
use crate::model::{Cause, Column, ErrorKind, LoadId, Result};
use crate::sql::{Query, RowSink, quote};
use std::sync::Arc;

const TIMEOUT: Duration = Duration::from_secs(600);

pub struct QueryChecks<'a> {
    runner: &'a CheckRunner<'a>,
    /// The queries that select this load's rows and the previous load's, once they are needed.
    new: Option<String>,
    previous: Option<Result<String>>,
}

impl<'a> QueryChecks<'a> {
    pub fn new(runner: &'a CheckRunner<'a>) -> Self {
        Self {
            runner,
            new: None,
            previous: None,
        }
    }

    pub fn outcome(&mut self, check: &Check, plan: &Plan) -> CheckOutcome {
        let destination = self.runner.context.destination;
        let new = match &self.new {
            Some(new) => new.clone(),
            None => self.new.insert(destination.staged_rows(plan)?).clone(),
        };
        let previous = match &self.runner.previous {
            Some(load) if check.needs_previous_load() => self
                .previous
                .get_or_insert_with(|| stage(self.runner, load, plan.load))
                .clone()?,
            // The query is still run, so that a mistake in it shows on the first day.
            _ => format!("SELECT * FROM ({new}) AS n WHERE 1 = 0"),
        };
        let query = Query {
            with: &both_sides(&new, &previous),
            text: &check.query_text(),
            timeout: Some(check.timeout.map_or(TIMEOUT, |limit| limit.0)),
        };
        let mut failures = Failures::default();
        destination.run_query(&query, &mut failures)?;
        Ok(match failures.count {
            _ if check.needs_previous_load() && self.runner.previous.is_none() => {
                (true, NO_PREVIOUS_LOAD.to_owned())
            }
            0 => (true, "the query returned no rows".to_owned()),
            all => (
                false,
                format!(
                    "the query returned {}: {}",
                    count(all, "row"),
                    list_failures(failures.first, all)
                ),
            ),
        })
    }

    pub fn finish(self) -> Result<()> {
        let CheckRunner { context, job, .. } = self.runner;
        if self.previous.is_some() {
            context.destination.unstage_secondary(job.record.id())?;
        }
        Ok(())
    }
}

fn both_sides<'a>(new: &'a str, previous: &'a str) -> [(&'a str, &'a str); 2] {
    [("new_rows", new), ("previous_rows", previous)]
}

/// Asks the database to validate the contract's queries, by running them on no rows.
pub fn lint_queries(context: LoadContext, contract: &Contract) -> Result<()> {
    let spec = &contract.spec;
    let columns = spec
        .columns
        .iter()
        .filter(|(_, column)| !column.ignore)
        .map(|(name, column)| {
            format!(
                "{} AS {}",
                context.address.null_of(spec.type_of(column)),
                quote(name)
            )
        });
    let empty = format!(
        "SELECT {} WHERE 1 = 0",
        columns.collect::<Vec<_>>().join(", ")
    );
    for (index, check) in spec
        .checks
        .iter()
        .enumerate()
        .filter(|(_, check)| check.is_enabled() && check.query.is_some())
    {
        let text = format!(
            "SELECT * FROM (\n{}\n) AS tried LIMIT 0",
            check.query_text().trim_end().trim_end_matches(';')
        );
        let query = Query {
            with: &both_sides(&empty, &empty),
            text: &text,
            timeout: Some(TIMEOUT),
        };
        match context
            .destination
            .run_query(&query, &mut Failures::default())
        {
            // Another feed may not have made the table yet.
            Err(error) if error.has_cause(Cause::MissingTable) => {}
            Err(error) if error.kind() == ErrorKind::Held => {
                return contract.fail_at(
                    &["checks", &index.to_string(), "query"],
                    format!("the query cannot be run: {error}"),
                );
            }
            tried => tried?,
        }
    }
    Ok(())
}

/// Stages the previous load's rows beside those of `load`, and returns a query that selects them.
fn stage(runner: &CheckRunner, previous: &PastLoad, load: LoadId) -> Result<String> {
    let context = runner.context;
    let mut plan = Plan {
        load,
        secondary_stage: true,
        ..Plan::default()
    };
    let today = &runner.job.contract.spec;
    let planned = |column: &Column| {
        let is_same = |name: &&String| *today.name_in(&previous.contract.spec, name) == column.name;
        PlannedColumn::as_stored(StoredColumn {
            name: today
                .columns
                .keys()
                .find(is_same)
                .unwrap_or(&column.name)
                .clone(),
            ..context.address.native_column(column.kind)
        })
    };
    // A pruned file holds the load instead of failing it, since a retry would not help.
    for file in &previous.record.arrived.files {
        (runner.job.open)(file).map_err(|error| previous.unavailable(&error))?;
    }
    let staged = previous.read(
        &context.runtime.read_context,
        runner.job.open,
        |reader, columns| {
            plan.columns = columns.iter().map(planned).collect();
            let mut sink = HookedSink {
                tap: Some(Arc::new(Batch::remove_deletions)),
                sink: &mut *context.destination.stage(&plan)?,
            };
            reader.pass(columns, &mut sink, &mut |_| Ok(()))
        },
    );
    match staged {
        Err(error) if error.kind() != ErrorKind::Failed => Err(previous.unavailable(&error)),
        staged => staged.and_then(|()| context.destination.staged_rows(&plan)),
    }
}

#[derive(Default)]
struct Failures {
    columns: Vec<String>,
    first: Vec<String>,
    count: u64,
}

impl RowSink for Failures {
    fn start(&mut self, columns: Vec<(String, String)>) -> Result<()> {
        self.columns = columns.into_iter().map(|(name, _)| name).collect();
        Ok(())
    }

    fn row(&mut self, values: &[Option<&str>]) -> Result<()> {
        let value = |(name, value): (&String, &Option<&str>)| {
            format!("{name} {}", value.map_or("empty".to_owned(), quoted))
        };
        if self.first.len() < FAILURES_SHOWN {
            self.first
                .push(list(self.columns.iter().zip(values).map(value)));
        }
        self.count += 1;
        Ok(())
    }
}
