//! Runs a load's checks, and compares its control totals.
//!
//! Counts, sums and keys are taken from the batches while they are parsed, so they are exact, are
//! the same on every destination, and need no second pass. Only queries need a database.

mod bounds;
mod control_totals;
mod figures;
mod group_totals;
pub mod sql;
mod unique;
mod usual;

use std::sync::Arc;

use self::bounds::ComparedGroups;
use self::group_totals::{Accumulator, Measure};
use self::unique::UniqueCheck;
use self::usual::{Comparison, Profiler};
use crate::config::{Check, CheckKind, Severity};
use crate::engine::load::context::LoadContext;
use crate::engine::load::job::Job;
use crate::engine::load::past_load::PastLoad;
use crate::engine::load::read_and_stage::{LoadReader, ReadResult, RowTarget};
use crate::model::wording::{shortened, suggestion};
use crate::model::{
    Batch, BatchHook, CheckResult, Column, Error, ErrorKind, Objection, ReasonCode, Result,
};

/// Whether a check passed, and its figures in words. An error means that it could not be run.
type CheckOutcome = Result<(bool, String)>;

const NO_PREVIOUS_LOAD: &str = "nothing to compare with, as no earlier load stands";

/// Collects what one check needs from the batches of one pass.
enum Collector {
    Accumulator(Accumulator),
    Unique(UniqueCheck),
    Profiler(Profiler),
    Nothing,
}

pub struct CheckRunner<'a> {
    context: LoadContext<'a>,
    job: Job<'a>,
    checks: Vec<(&'a Check, Option<Measure>)>,
    previous: Option<PastLoad>,
}

impl<'a> CheckRunner<'a> {
    pub fn open(context: LoadContext<'a>, job: Job<'a>) -> Result<Self> {
        let spec = &job.contract.spec;
        let file_date = job.record.arrived.file_date.at.date();
        let measured = |check| {
            (
                check,
                Measure::of(check, file_date, &context.runtime.config.zone),
            )
        };
        let compares = spec.enabled_checks().any(Check::needs_previous_load);
        let previous = if compares {
            comparable_load(context, job)?
        } else {
            None
        };
        Ok(Self {
            context,
            job,
            checks: spec.enabled_checks().map(measured).collect(),
            previous,
        })
    }

    /// Runs only the queries that may read other tables, since their results can change while a
    /// load is held.
    pub fn for_approval(context: LoadContext<'a>, job: Job<'a>) -> Self {
        let lookups = job
            .contract
            .spec
            .enabled_checks()
            .filter(|check| check.query.is_some() && !check.needs_previous_load());
        Self {
            context,
            job,
            checks: lookups.map(|check| (check, None)).collect(),
            previous: None,
        }
    }

    /// Returns whether a check queries the rows, which must then be staged.
    pub fn has_queries(&self) -> bool {
        !self.context.offline
            && self
                .checks
                .iter()
                .any(|(check, _)| check.kind == CheckKind::Sql)
    }

    /// Reads the rows, and runs every check on them.
    pub fn read_and_check(
        &self,
        load_reader: &mut LoadReader,
        row_target: RowTarget,
    ) -> Result<ReadResult> {
        let mut collectors = Arc::default();
        load_reader.stages_file_rows = self.has_queries();
        let mut before = self.previous.as_ref().map(|previous| {
            let measures = (&self.compared_measures()[..], &self.job.contract.spec);
            let read_context = &self.context.runtime.read_context;
            group_totals::of_previous_load(previous, measures, read_context, self.job.open)
        });
        let mut result = load_reader.read_with_hook(row_target, |columns| {
            collectors = Arc::new(self.collectors(columns));
            batch_hook(collectors.clone())
        })?;
        for (name, outcome) in
            control_totals::outcomes(self.job, &load_reader.reader, &result.summary)
        {
            result.add_check(name, Severity::Hold, outcome)?;
        }
        let mut queries = sql::QueryChecks::new(self);
        for (index, ((check, measure), collector)) in
            self.checks.iter().zip(collectors.iter()).enumerate()
        {
            let mut figures = Vec::new();
            let outcome = match (collector, measure) {
                (Err(error), _) => Err(error.clone()),
                (Ok(Collector::Accumulator(accumulator)), Some(measure)) => {
                    let now = accumulator.figures()?;
                    measure.store(&now, &mut result.as_read);
                    let before = before.as_mut().and_then(|all| all[index].take());
                    before.transpose().and_then(|before| {
                        let groups = ComparedGroups::of(check, now, before)?;
                        figures = groups.table();
                        Ok(groups.outcome(measure))
                    })
                }
                (Ok(Collector::Unique(unique)), _) => {
                    unique.outcome(&mut load_reader.reader, &result)
                }
                (Ok(Collector::Profiler(profiler)), _) => {
                    let now = profiler.finish();
                    let comparison = Comparison {
                        check,
                        earlier: &usual::earlier_loads(self.context, self.job)?,
                        date: self.job.record.arrived.file_date.at,
                        rows: result.summary.rows_loaded,
                        now: &now,
                    };
                    let outcome = comparison.outcome();
                    result.as_read.profile = Some(now.profile);
                    outcome
                }
                _ if self.context.offline => {
                    result.warnings.push(format!(
                        "the check \"{check}\" was not run: it needs the database"
                    ));
                    continue;
                }
                _ => match queries.outcome(check, &result.planned.file_plan()) {
                    Err(error) if self.context.may_explain(&error) => {
                        result.warnings.push(format!(
                            "the check \"{check}\" was not run: {}; --destination names a database for it",
                            error.message()
                        ));
                        continue;
                    }
                    outcome => outcome,
                },
            };
            result.add_check(check.to_string(), check.severity, outcome)?;
            if let Some(added) = result.checks.last_mut() {
                added.figures = figures;
            }
        }
        queries.finish()?;
        load_reader.finish(result, row_target)
    }

    /// Returns, for each check, its measure if it compares with the previous load.
    fn compared_measures(&self) -> Vec<Option<&Measure>> {
        self.checks
            .iter()
            .map(|(check, measure)| {
                if check.needs_previous_load() {
                    measure.as_ref()
                } else {
                    None
                }
            })
            .collect()
    }

    /// Returns a new collector for each check, or the reason why the check cannot be run.
    fn collectors(&self, columns: &[Column]) -> Vec<Result<Collector>> {
        let collector = |(check, measure): &(&Check, Option<Measure>)| match (measure, check.kind) {
            (Some(measure), _) => measure.accumulator(columns).map(Collector::Accumulator),
            (_, CheckKind::Unique) => {
                UniqueCheck::new(&check.columns, columns).map(Collector::Unique)
            }
            (_, CheckKind::Usual) => {
                let spec = &self.job.contract.spec;
                let usual = spec
                    .enabled_checks()
                    .filter(|it| it.kind == CheckKind::Usual);
                let named: Vec<_> = usual.flat_map(|it| it.columns.iter()).collect();
                for name in &named {
                    column_index(columns, name)?;
                }
                Ok(Collector::Profiler(Profiler::new(columns, spec, &named)))
            }
            _ => Ok(Collector::Nothing),
        };
        self.checks.iter().map(collector).collect()
    }
}

/// Returns the load that checks compare with. A name that was read by another pattern could be of
/// any series, so that load is used while the series has none of its own.
fn comparable_load(context: LoadContext, job: Job) -> Result<Option<PastLoad>> {
    match context.previous_load(job)? {
        None => context.history.last_of_unknown_series(job.record),
        previous => Ok(previous),
    }
}

/// Returns a hook that gives each batch to the collectors, or `None` if there are none.
fn batch_hook(collectors: Arc<Vec<Result<Collector>>>) -> Option<BatchHook> {
    if collectors.is_empty() {
        return None;
    }
    Some(Arc::new(move |batch: &mut Batch| {
        for collector in collectors.iter().flatten() {
            match collector {
                Collector::Accumulator(accumulator) => accumulator.add_batch(batch),
                Collector::Unique(unique) => unique.add_batch(batch),
                Collector::Profiler(profiler) => profiler.add_batch(batch),
                Collector::Nothing => {}
            }
        }
    }))
}

impl ReadResult {
    /// Adds a check's outcome. A check that could not be run holds the load whatever its severity.
    /// If a database or a disk was at fault, the load fails instead and is tried again.
    fn add_check(&mut self, name: String, severity: Severity, outcome: CheckOutcome) -> Result<()> {
        let objection = |message| Objection::new(ReasonCode::CheckFailed, message).about(&name);
        let (passed, detail) = match outcome {
            Err(error) if error.kind() == ErrorKind::Failed => return Err(error),
            Err(error) => {
                self.failures.push(objection(format!(
                    "the check \"{name}\" could not be run: {error}"
                )));
                (false, format!("could not be run: {error}"))
            }
            Ok((true, detail)) => (true, detail),
            Ok((false, detail)) => {
                let message = format!("the check \"{name}\" failed: {}", shortened(&detail, 500));
                match severity {
                    Severity::Warn => self.warnings.push(message),
                    Severity::Hold => self.failures.push(objection(message)),
                }
                (false, detail)
            }
        };
        self.checks.push(CheckResult {
            name,
            passed,
            detail,
            figures: Vec::new(),
        });
        Ok(())
    }
}

/// Returns the index of a column that a check names.
fn column_index(columns: &[Column], name: &str) -> Result<usize> {
    columns
        .iter()
        .position(|column| column.name == name)
        .ok_or_else(|| {
            let known = columns.iter().map(|column| column.name.as_str());
            Error::held(format!("there is no column {name}")).with_hint(suggestion(name, known))
        })
}

/// Lists the first of `all` failures, and says how many more there are.
fn list_failures(first: impl IntoIterator<Item = String>, all: u64) -> String {
    let shown: Vec<_> = first.into_iter().take(FAILURES_SHOWN).collect();
    match all - shown.len() as u64 {
        0 => shown.join("; "),
        more => format!("{}; and {more} more", shown.join("; ")),
    }
}

const FAILURES_SHOWN: usize = 20;

#[cfg(test)]
mod tests;
