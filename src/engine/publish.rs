//! The steps of the transaction that publishes a load.

use super::assess::Job;
use super::recall::Recalled;
use super::session::Session;
use super::study::{Aim, Outcome, Route, Study};
use crate::destination::{Plan, Scope};
use crate::ledger::{AsRead, Entry, Reach};
use crate::model::decision::Mode;
use crate::model::{Error, Load, LoadId, Reject, Result, Status, failpoint};

/// What a try has found so far, kept for the record even if a later step fails.
#[derive(Default)]
pub struct Findings {
    pub load: Load,
    pub rejects: Vec<Reject>,
    pub as_read: Option<AsRead>,
    pub superseded: Vec<LoadId>,
}

impl Findings {
    pub fn take_from(&mut self, outcome: &mut Outcome) {
        self.load.account_for(outcome);
        self.rejects = std::mem::replace(&mut outcome.tally.rejects, self.load.rejects.clone());
        self.as_read = Some(outcome.as_read.clone());
    }
}

impl Session<'_> {
    /// Moves the staged rows into the table, and writes the receipt.
    pub fn publish(
        &self,
        job: Job,
        outcome: &mut Outcome,
        displaces: &[LoadId],
        found: &mut Findings,
    ) -> Result<()> {
        let undoable = self.ready_undo(job, &outcome.fit.plan, true)?;
        outcome.fit.plan.keeps = undoable.as_ref().is_some_and(|it| it.undo.kept);
        self.destination.publish(&outcome.fit.plan, outcome.tally.rows_loaded)?;
        self.receipt(job, outcome, displaces, found)?;
        self.keep_undo(job, &outcome.fit.plan, undoable, false)
    }

    /// Makes the table hold just the rows of a load that replaced all others when it was published.
    pub fn load_again(&self, load: &Recalled) -> Result<()> {
        let open = self.project.archived(&self.archive);
        let aim = Aim { spare: true, clears: true, ..Aim::default() };
        let outcome = Study::open(self.view(), load.job(&open), aim)?.read(Route::Stage)?;
        load.confirm(&outcome.tally)?;
        self.destination.publish(&outcome.fit.plan, outcome.tally.rows_loaded)?;
        self.note_shape(&outcome)
    }

    pub fn note_shape(&self, Outcome { fit, .. }: &Outcome) -> Result<()> {
        fit.made.iter().try_for_each(|made| self.ledger.note_made_table(&fit.plan.table, made))
    }

    pub fn receipt(
        &self,
        job: Job,
        outcome: &Outcome,
        displaces: &[LoadId],
        found: &mut Findings,
    ) -> Result<()> {
        failpoint("publish.written")?;
        let (ledger, now) = (&self.ledger, self.project.now());
        (found.load.status, found.load.published_at) = (Status::Published, Some(now));
        found.load.warnings.extend(self.displacement_warnings(job, displaces)?);
        let entry = Entry { load: found.load.clone(), ..job.entry.clone() };
        ledger.keep_contract(job.contract)?;
        if !ledger.settle(&entry, now)? {
            return Err(Error::failed("another command got in first"));
        }
        ledger.note_reading(&entry, &found.rejects, found.as_read.as_ref())?;
        ledger.displace(displaces, entry.id())?;
        let replaces = job.contract.terms.table.mode == Mode::Replace;
        if replaces && entry.queue.feed().is_none() {
            ledger.displace_all(&entry.queue, entry.id())?;
        }
        self.note_shape(outcome)?;
        let reach = match replaces {
            true => Reach::Earlier,
            false if job.contract.terms.versions_add_up() => Reach::TurnedAway,
            false => Reach::Versions,
        };
        self.supersede(job, reach, found)?;
        failpoint("publish.receipted")
    }

    pub fn supersede(&self, job: Job, reach: Reach, found: &mut Findings) -> Result<()> {
        found.superseded = self.ledger.supersede(job.entry, reach, self.project.now())?;
        found.superseded.iter().try_for_each(|&id| self.destination.unstage(id))
    }

    /// What a person might not expect of replacing these versions' rows.
    fn displacement_warnings(&self, job: Job, displaces: &[LoadId]) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        for &id in displaces.iter().filter(|_| job.contract.terms.table.mode == Mode::Append) {
            let earlier = self.ledger.entry(id)?;
            let replaced = format!("it replaced the rows of load {id} ({})", earlier.load.file);
            warnings.extend(match self.ledger.skipped_twin(&earlier)? {
Some(twin) => Some(format!("{replaced}; {twin} was skipped for having those, and `loadgate load --again` loads it")),
None => (job.entry.queue.feed().is_some() && earlier.load.file != job.entry.load.file).then_some(replaced),
});
        }
        Ok(warnings)
    }

    /// A load with a later name date whose rows this one would replace.
    pub fn newer_displaced(&self, job: Job, plan: &Plan) -> Result<Option<LoadId>> {
        if !matches!(plan.scope, Scope::By(_)) || plan.create {
            return Ok(None);
        }
        let mut newer = self.ledger.newer_than(job.entry)?;
        // A table that does not say where its rows came from may hold any of theirs.
        if plan.stamped && !newer.is_empty() {
            let displaced = self.destination.displaced_loads(plan)?;
            newer.retain(|id| displaced.contains(id));
        }
        Ok(newer.into_iter().max())
    }
}
