//! Publishes a load whose rows have been read.

use super::assess::Job;
use super::commit::Custody;
use super::recall::Recalled;
use super::receipt::{Deed, Publication, Reading, Receipt};
use super::session::Session;
use super::study::{Aim, Outcome, Route, Study};
use crate::destination::{Order, Plan, Scope};
use crate::ledger::{AsRead, MadeTable, Reach, Undoable};
use crate::model::decision::Mode;
use crate::model::{Load, LoadId, Reject, Result, Status, TableName, failpoint};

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

impl Outcome {
    pub fn shape(&self) -> Option<(TableName, MadeTable)> {
        self.fit.made.clone().map(|made| (self.fit.plan.table.clone(), made))
    }
}

impl Session<'_> {
    /// Moves the staged rows into the table, unless `confirm` objects, and writes the receipt.
    pub fn publish(
        &self,
        job: Job,
        custody: &Custody,
        mut outcome: Outcome,
        displaces: &[LoadId],
        found: &mut Findings,
        confirm: impl FnOnce(&Plan) -> Result<()>,
    ) -> Result<()> {
        found.superseded = self.commit(custody, || {
            confirm(&outcome.fit.plan)?;
            let undoable = self.ready_undo(job, &outcome.fit.plan, true)?;
            outcome.fit.plan.keeps = undoable.as_ref().is_some_and(|it| it.undo.kept);
            let order = self.destination.publish(&outcome.fit.plan, outcome.tally.rows_loaded)?;
            let undoable = self.marked(&outcome.fit.plan, undoable, false)?;
            Ok((order, self.receipt(job, &outcome, displaces, undoable, found)?))
        })?;
        failpoint("publish.committed")
    }

    /// Makes the table hold just the rows of a load that replaced all others when it was published.
    pub fn load_again(&self, load: &Recalled) -> Result<(Option<Order>, Receipt)> {
        let open = self.project.archived(&self.archive);
        let aim = Aim { spare: true, clears: true, ..Aim::default() };
        let outcome = Study::open(self.view(), load.job(&open), aim)?.read(Route::Stage)?;
        load.confirm(&outcome.tally)?;
        self.put(&outcome)
    }

    /// Moves staged rows into the table, for a load that the ledger already has as published.
    pub fn put(&self, outcome: &Outcome) -> Result<(Option<Order>, Receipt)> {
        let order = self.destination.publish(&outcome.fit.plan, outcome.tally.rows_loaded)?;
        Ok((order, Receipt { shape: outcome.shape(), deed: None }))
    }

    pub fn receipt(
        &self,
        job: Job,
        outcome: &Outcome,
        displaces: &[LoadId],
        undoable: Option<Undoable>,
        found: &mut Findings,
    ) -> Result<Receipt> {
        let terms = &job.contract.terms;
        (found.load.status, found.load.published_at) =
            (Status::Published, Some(self.project.now()));
        found.load.warnings.extend(self.displacement_warnings(job, displaces)?);
        self.ledger.keep_contract(job.contract)?;
        let publication = Publication {
            reading: Reading::new(job.entry, found),
            displaces: displaces.to_vec(),
            supersedes: match terms.table.mode {
                Mode::Replace => Reach::Earlier,
                _ if terms.versions_add_up() => Reach::TurnedAway,
                _ => Reach::Versions,
            },
            undoable,
            rollback_depth: terms.table.rollback_depth,
        };
        Ok(Receipt { shape: outcome.shape(), deed: Some(Deed::Published(Box::new(publication))) })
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
