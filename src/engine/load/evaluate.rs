//! The one evaluation of a load: decide, read, check, judge. It writes nothing to the ledger.
//!
//! `run`, `--dry-run`, `validate`, `approve` and `replay` all go through an [`Evaluator`]. They
//! differ only in their [`Purpose`], and in what they do with the result.

use super::checks::CheckRunner;
use super::context::LoadContext;
use super::decide::decide_on;
use super::job::Job;
use super::objections;
use super::objections::Purpose;
use super::plan::PlanOptions;
use super::read_and_stage::{LoadReader, ReadResult, RowTarget};
use super::unpack::{Unpacked, unpack};
use crate::config::Contract;
use crate::destination::{Plan, Scope};
use crate::ledger::LoadRecord;
use crate::model::decision::{Decision, Mode};
use crate::model::wording::count;
use crate::model::{Error, Load, LoadId, ReasonCode, Result, Status};
use crate::read::Open;
use crate::read::container::is_packed;

#[derive(Clone, Copy)]
pub struct Evaluator<'a> {
    context: LoadContext<'a>,
    purpose: Purpose<'a>,
}

/// Whether a load's rows are to be read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Admission {
    Read,
    /// The load is skipped or stale, and its rows are not read.
    Ended,
}

impl<'a> Evaluator<'a> {
    pub fn new(context: LoadContext<'a>, purpose: Purpose<'a>) -> Self {
        Self { context, purpose }
    }

    /// Step 1: hashes the content of the record's files, and decides whether to load, hold or skip.
    pub fn decide(
        &self,
        record: &mut LoadRecord,
        contract: &Contract,
        open: &Open,
    ) -> Result<(Decision, Unpacked)> {
        let runtime = self.context.runtime;
        let at = runtime.now();
        for file in &mut record.arrived.files {
            if file.rewritten.is_none() {
                file.parts.clear();
            }
        }
        // An archive that will not be read anyway is not unpacked.
        if record
            .arrived
            .files
            .iter()
            .any(|file| open(file).and_then(is_packed).unwrap_or(true))
        {
            let job = Job {
                record,
                contract,
                open,
                at,
            };
            let decision = decide_on(self.context, job, None)?;
            if self.end_unread(job, &decision, &mut record.load.clone()) == Admission::Ended {
                return Ok((decision, Unpacked::new()));
            }
        }
        let unpacked = unpack(
            &mut record.arrived.files,
            contract,
            &runtime.read_context,
            open,
        )?;
        let job = Job {
            record,
            contract,
            open,
            at,
        };
        Ok((decide_on(self.context, job, None)?, unpacked))
    }

    /// Step 2: ends `load` if it is not to be read, and otherwise names its table.
    pub fn admit(&self, job: Job, decision: &Decision, load: &mut Load) -> Result<Admission> {
        if self.end_unread(job, decision, load) == Admission::Ended {
            return Ok(Admission::Ended);
        }
        load.table = job
            .contract
            .table_for(&job.record.arrived.facts)?
            .to_string();
        self.check_table_is_not_another_series(job, &load.table)?;
        Ok(Admission::Read)
    }

    /// Step 3: reads the table's schema and the files' headers, ready to read the rows.
    pub fn open(&self, job: Job<'a>, options: PlanOptions<'a>) -> Result<Evaluation<'a>> {
        let reader = LoadReader::open(self.context, job, options)?;
        let checks = match self.purpose {
            Purpose::Load => Some(CheckRunner::open(self.context, job)?),
            Purpose::Approve { .. } => Some(CheckRunner::for_approval(self.context, job)),
            Purpose::Replay => None,
        };
        Ok(Evaluation { reader, checks })
    }

    /// Step 4: fails, with an error of kind `Held`, if there is any objection to the rows.
    pub fn judge(&self, job: Job, decision: &Decision, result: &ReadResult) -> Result<()> {
        Error::hold_if_any(objections::against(self.purpose, job, decision, result))
    }

    /// Step 5: decides again, now that the rows are staged. Inside the publishing transaction no
    /// other command can make this answer out of date.
    pub fn confirm(&self, job: Job, decision: &Decision, plan: &Plan) -> Result<()> {
        let again = decide_on(self.context, job, self.newer_displaced(job, plan)?)?;
        Error::hold_if_any(self.purpose.unapproved(again.objections().to_vec()))?;
        if matches!(self.purpose, Purpose::Load) && again != *decision {
            return Err(Error::failed("another command got in first"));
        }
        Ok(())
    }

    /// Step 3 for a prediction. The rows are staged, in a temporary table, only if a query needs
    /// them.
    pub fn read_for_prediction(&self, job: Job<'a>, displaces: &'a [LoadId]) -> Result<ReadResult> {
        let mut evaluation = self.open(
            job,
            PlanOptions {
                displaces,
                ..PlanOptions::default()
            },
        )?;
        if !evaluation.has_queries() && self.newer_loads(job, &evaluation.plan()?)?.is_empty() {
            return evaluation.read(RowTarget::Nowhere);
        }
        let mut result = evaluation.read(RowTarget::Stage)?;
        result.displaces_newer = self.newer_displaced(job, &result.planned.plan)?;
        self.context.destination.unstage(job.record.id())?;
        Ok(result)
    }

    /// Steps 2 to 5 for a prediction. Writes the predicted outcome to `load`, and returns the
    /// result of `read` if the load would be published.
    pub fn predict(
        &self,
        job: Job,
        decision: &Decision,
        read: impl FnOnce() -> Result<ReadResult>,
        load: &mut Load,
    ) -> Result<Option<ReadResult>> {
        if self.admit(job, decision, load)? == Admission::Ended {
            return Ok(None);
        }
        let mut result = read()?;
        result.copy_into(load);
        // `validate` reads the rows before it has the decision.
        if job.contract.spec.table.mode == Mode::Append && !decision.displaces().is_empty() {
            result.planned.plan.scope = Scope::Loads(decision.displaces().to_vec());
        }
        self.judge(job, decision, &result)?;
        if result.displaces_newer.is_some() {
            let again = decide_on(self.context, job, result.displaces_newer)?;
            Error::hold_if_any(again.objections().to_vec())?;
        }
        load.status = Status::Published;
        Ok(Some(result))
    }

    /// Marks `load` as skipped or stale if its rows are not to be read.
    fn end_unread(&self, job: Job, decision: &Decision, load: &mut Load) -> Admission {
        let config = &self.context.runtime.config;
        let files = &job.record.arrived.files;
        if let Some(reason) = files
            .iter()
            .find_map(|file| config.exclusion_reason(&file.path))
        {
            load.set_unpublished(Status::Skipped, ReasonCode::Excluded, reason);
        } else if let Decision::Duplicate { reason } = decision {
            load.set_unpublished(Status::Skipped, ReasonCode::Duplicate, reason);
        } else if let Decision::Superseded { by, reason } = decision {
            load.set_unpublished(Status::Skipped, ReasonCode::Superseded, reason);
            load.replaced_by = Some(*by);
        } else if let Some(reason) = self.why_stale(job) {
            load.set_unpublished(Status::Stale, ReasonCode::TooOld, reason);
        } else {
            return Admission::Read;
        }
        Admission::Ended
    }

    fn why_stale(&self, job: Job) -> Option<String> {
        let zone = &self.context.runtime.config.zone;
        let received = zone.to_datetime(job.record.received_at()).date();
        let dated = job.record.arrived.file_date.at.date();
        let max_age = job
            .contract
            .spec
            .files
            .max_age_days
            .as_ref()?
            .on(received.weekday())?;
        let age = received.duration_since(dated).as_hours() / 24;
        if age <= max_age.into() || job.record.arrived.any_age {
            return None;
        }
        Some(format!(
            "its date, {dated}, was {} old when it came, and max_age_days allows {max_age}; \
             `loadgate run --ignore-dates` loads it",
            count(age as u64, "day")
        ))
    }

    /// Parts such as `a-b` and `a_b` give one table's name, and must not erase each other's rows.
    fn check_table_is_not_another_series(&self, job: Job, table: &str) -> Result<()> {
        let LoadRecord { queue, arrived, .. } = job.record;
        let ours = &arrived.facts;
        if !job.contract.spec.table.is_whole_in_each_file()
            || queue.feed().is_none()
            || ours.parts.is_empty()
        {
            return Ok(());
        }
        if let Some(last) = self.context.history.last_in_table(queue, table)?
            && last.arrived.facts.series_key() != ours.series_key()
            && last.arrived.facts.parts.keys().eq(ours.parts.keys())
        {
            let file = last.load.file;
            let message = format!("the table {table} holds {file}, whose name has other parts");
            return Err(Error::refused(message).with_hint("rename one of the two"));
        }
        Ok(())
    }

    /// Returns the loads with a later name date whose rows a `replace_by` load could replace.
    fn newer_loads(&self, job: Job, plan: &Plan) -> Result<Vec<LoadId>> {
        if !matches!(plan.scope, Scope::By(_)) || plan.create {
            return Ok(Vec::new());
        }
        self.context.history.newer_than(job.record)
    }

    /// Returns the last of those whose rows the staged ones would replace.
    fn newer_displaced(&self, job: Job, plan: &Plan) -> Result<Option<LoadId>> {
        let mut newer = self.newer_loads(job, plan)?;
        // A table that does not say where its rows came from may hold any of theirs.
        if plan.has_load_id && !newer.is_empty() {
            let displaced = self.context.destination.replaced_loads(plan)?;
            newer.retain(|id| displaced.contains(id));
        }
        Ok(newer.into_iter().max())
    }
}

/// A load whose rows can be read, once or several times.
pub struct Evaluation<'a> {
    pub reader: LoadReader<'a>,
    checks: Option<CheckRunner<'a>>,
}

impl Evaluation<'_> {
    /// Returns the plan that follows from the files' first rows.
    pub fn plan(&self) -> Result<Plan> {
        Ok(self.reader.plan()?.plan)
    }

    /// Returns whether a check queries the rows, which must then be staged.
    pub fn has_queries(&self) -> bool {
        self.checks.as_ref().is_some_and(CheckRunner::has_queries)
    }

    /// Reads every row, and runs the checks.
    pub fn read(&mut self, row_target: RowTarget) -> Result<ReadResult> {
        match &self.checks {
            Some(checks) => checks.read_and_check(&mut self.reader, row_target),
            None => self.reader.read(row_target),
        }
    }
}
