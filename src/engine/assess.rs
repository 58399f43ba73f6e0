//! Judges a load without writing anything: the half of the pipeline that `validate` shares.

use jiff::Timestamp;

use super::session::View;
use super::study::Outcome;

use crate::config::Contract;
use crate::destination::Scope;
use crate::ledger::Entry;
use crate::model::decision::{Arrival, Decision, Mode, OnResend, Policy, decide};
use crate::model::wording::count;
use crate::model::{Error, ErrorKind, Load, LoadId, Result, Status, TableName};
use crate::read::parts::Means;
use crate::read::{Open, Request, Tally};

/// One load, and what it is read with.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub entry: &'a Entry,
    pub contract: &'a Contract,
    pub open: &'a Open<'a>,
    pub at: Timestamp,
}

impl Load {
    /// Forgets what an earlier try found.
    pub(super) fn reset(&mut self) {
        let Self { id, feed, table, file, file_date, sha256, sender, received_at, .. } =
            std::mem::take(self);
        *self = Self {
            id,
            feed,
            table,
            file,
            file_date,
            sha256,
            sender,
            received_at,
            ..Self::default()
        };
    }

    pub(super) fn end(&mut self, status: Status, reason: impl ToString) {
        (self.status, self.reason, self.published_at) = (status, Some(reason.to_string()), None);
    }

    pub(super) fn end_with(&mut self, error: &Error) {
        match error.kind() {
            ErrorKind::Held => self.end(Status::Held, error),
            ErrorKind::Refused => self.end(Status::Refused, error),
            _ => self.end(Status::Failed, error),
        }
    }

    pub(super) fn account_for(&mut self, outcome: &Outcome) {
        let Tally { rows_read, rows_loaded, rows_dropped, rows_rejected, rejects, .. } =
            &outcome.tally;
        (self.rows_read, self.rows_loaded) = (*rows_read, *rows_loaded);
        (self.rows_dropped, self.rows_rejected) = (*rows_dropped, *rows_rejected);
        self.rejects = rejects.iter().take(Self::REJECTS_SHOWN).cloned().collect();
        (self.settled, self.warnings) = (outcome.settled.clone(), outcome.warnings.clone());
        self.members.clone_from(&outcome.tally.members);
        (self.rules, self.checks) = (outcome.rules.clone(), outcome.checks.clone());
    }
}

impl View<'_> {
    pub fn table(&self, job: Job) -> Result<TableName> {
        let table = job.contract.table_for(&job.entry.arrived.facts)?;
        self.destination.locate(&table)
    }

    /// The status and reason of a load that is not to be read at all.
    pub fn turned_away(&self, job: Job, decision: &Decision) -> Option<(Status, String)> {
        let Entry { arrived, .. } = job.entry;
        let mut files = arrived.files.iter();
        if let Some(reason) = files.find_map(|file| self.project.is_excluded(&file.path)) {
            return Some((Status::Skipped, reason));
        }
        if let Decision::Skip { reason } = decision {
            return Some((Status::Skipped, reason.clone()));
        }
        let (seen, dated) = (
            self.project.zone.to_datetime(job.entry.received_at()).date(),
            arrived.file_date.at.date(),
        );
        let most = job.contract.terms.files.max_age_days.as_ref()?.on(seen.weekday())?;
        let age = seen.duration_since(dated).as_hours() / 24;
        (age > most.into() && !arrived.any_age).then(|| {
            let reason = format!(
                "its date, {dated}, was {} old when it came, and max_age_days allows {most}; \
                 `loadgate run --ignore-dates` loads it",
                count(age as u64, "day")
            );
            (Status::Stale, reason)
        })
    }

    /// Gathers the facts for [`decide`].
    pub fn decide(&self, job: Job, displaces_newer: Option<LoadId>) -> Result<Decision> {
        let Job { entry, contract, .. } = job;
        let (mode, on_resend) = (contract.terms.table.mode, contract.terms.files.on_resend);
        let mut history = self.ledger.map_or(Ok(Vec::new()), |ledger| ledger.priors(entry))?;
        history.extend(self.foreseen_in_series(entry).map(|it| it.entry.as_prior()));
        if entry.queue.feed().is_none() {
            // A table that mirrors its files remembers only those whose rows it has.
            history.retain(|prior| !prior.displaced);
        }
        let may_grow =
            mode == Mode::Append && on_resend != OnResend::Replace && !entry.is_upload_to_table();
        let arrival = Arrival {
            sha256: entry.load.sha256.clone(),
            delivery: entry.arrived.delivery.clone(),
            name_date: entry.arrived.facts.date.map(|date| date.at),
            again: entry.arrived.again,
            grown_from: if may_grow { self.grown_from(job, &history)? } else { None },
            displaces_newer,
        };
        Ok(decide(&arrival, &Policy { mode, on_resend, today: self.project.today() }, &history))
    }
}

impl<'a> Job<'a> {
    pub fn request(self, means: &'a Means) -> Request<'a> {
        Request {
            terms: &self.contract.terms,
            means,
            files: &self.entry.arrived.files,
            open: self.open,
            file_date: self.entry.arrived.file_date,
            loaded_at: self.at,
        }
    }
}

/// Why a load has too many rejects, if it has.
pub fn too_many_rejects(job: Job, tally: &Tally) -> Option<String> {
    let most = job.contract.terms.rejects.max;
    let first =
        tally.rejects.first().filter(|_| !most.allows(tally.rows_rejected, tally.rows_read))?;
    if job.entry.is_upload_to_table() {
        // Its sender has no contract to change, so the usual advice would mislead.
        let (cause, rows) =
            (first.reason.split("; ").next().unwrap_or(""), count(tally.rows_read, "row"));
        let advice = if first.column.is_none() {
            "; --delimiter says what parts the fields (| by default)"
        } else {
            ""
        };
        let first = crate::model::Reject { reason: format!("{cause}{advice}"), ..first.clone() };
        return Some(format!("{} of {rows} rejected. The first: {first}", tally.rows_rejected));
    }
    let key = if job.entry.queue.feed().is_some() { "[rejects] max" } else { "--max-rejects" };
    let file =
        if first.file == job.entry.load.file { String::new() } else { format!("{}, ", first.file) };
    Some(format!(
        "{} of {} rejected, and {key} allows {most}. The first: {file}{first}",
        tally.rows_rejected,
        count(tally.rows_read, "row")
    ))
}

/// Every reason why the rows that were read may not be published, as one error.
pub fn objections(job: Job, decision: &Decision, outcome: &Outcome) -> Result<()> {
    let mut reasons = Vec::new();
    if let Decision::Hold { reason, .. } = decision {
        reasons.push(reason.clone());
    }
    let empties = outcome.tally.rows_loaded == 0
        && matches!(outcome.fit.plan.scope, Scope::All | Scope::Loads(_))
        && !job.contract.terms.table.allow_empty;
    reasons.extend(too_many_rejects(job, &outcome.tally));
    reasons.extend(empties.then(|| {
        "it leaves no rows to take the place of those that it would remove; allow_empty = true \
         under [table] (--allow-empty) lets it"
            .to_owned()
    }));
    reasons.extend(outcome.failures.iter().cloned());
    if reasons.is_empty() { Ok(()) } else { Err(Error::held(reasons.join(ALSO))) }
}

/// What stands between two reasons.
pub const ALSO: &str = ". Also, ";
