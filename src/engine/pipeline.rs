//! Takes one recorded load to its end: decide, read, stage, judge, publish.

use super::assess::{Job, objections};
use super::checks::Gate;
use super::publish::Findings;
use super::recall::Recalled;
use super::session::Session;
use super::study::{Aim, Outcome, Route, Study};
use crate::config::Contract;
use crate::destination::{Lease, Plan};
use crate::ledger::{Entry, Note, Reach};
use crate::model::decision::{Decision, Mode, Prior};
use crate::model::{Alert, Error, ErrorKind, LoadId, Result, Status, failpoint};

impl Session<'_> {
    /// Leaves what became of the load in `entry`, and gives the loads that it superseded.
    pub fn process(
        &self,
        entry: &mut Entry,
        contract: &Contract,
        queue: &dyn Lease,
    ) -> Vec<LoadId> {
        entry.load.reset();
        entry.contract.clone_from(&contract.hash);
        let open = self.project.archived(&self.archive);
        let job = Job { entry, contract, open: &open, at: self.project.now() };
        let mut found = Findings { load: entry.load.clone(), ..Findings::default() };
        if let Err(error) = self.attempt(job, queue, &mut found) {
            found.superseded.clear();
            found.load.end_with(&self.project.masked(error));
        }
        if matches!(found.load.status, Status::Held | Status::Refused)
            && contract.terms.table.restore_on_hold
        {
            match self.restore_previous(job, queue) {
                Ok(warning) => found.load.warnings.extend(warning),
                Err(error) => found.load.warnings.push(format!(
                    "the table could not be reset as restore_on_hold asks: {}",
                    self.project.masked(error)
                )),
            }
        }
        entry.load = std::mem::take(&mut found.load);
        if entry.load.status != Status::Published
            && let Err(error) = self.set_aside(entry, contract, &found, queue)
            && entry.load.status != Status::Failed
        {
            entry.load.end_with(&self.project.masked(Error::failed(error)));
        }
        let is_held = entry.load.status == Status::Held;
        entry.load.staged_table =
            is_held.then(|| self.destination.staged_name(entry.id())).flatten();
        found.superseded
    }

    fn attempt(&self, job: Job, queue: &dyn Lease, found: &mut Findings) -> Result<()> {
        let view = self.view();
        let decision = view.decide(job, None)?;
        if let Some((status, reason)) = view.turned_away(job, &decision) {
            let is_duplicate = reason.starts_with("duplicate");
            found.load.end(status, reason);
            return if is_duplicate { self.withdraw_versions(job, queue, found) } else { Ok(()) };
        }
        // For a small file the entry would cost more than the load, and come with its end.
        if job.entry.arrived.size() > 1 << 20 {
            let message = format!("{} is being read", found.load.file);
            self.ledger.trace(Note { message, ..Note::of_load(&found.load, job.at) })?;
        }
        let table = view.table(job)?;
        found.load.table = job.contract.table_for(&job.entry.arrived.facts)?.to_string();
        self.guard_series(job, &found.load.table)?;
        let custody = self.take_table(&job.entry.queue, queue, &table)?;
        failpoint("table.leased")?;
        let displaces = decision.displaces();
        let mut study = Study::open(view, job, Aim { displaces, ..Aim::default() })?;
        let gate = Gate::open(view, job)?;
        let judge = |mut outcome: Outcome, found: &mut Findings| {
            found.take_from(&mut outcome);
            failpoint("stage.finished")?;
            objections(job, &decision, &outcome).map(|()| outcome)
        };
        let confirm = |plan: &Plan| match view.decide(job, self.newer_displaced(job, plan)?)? {
            Decision::Hold { reason, .. } => Err(Error::held(reason)),
            again if again != decision => Err(Error::failed("another command got in first")),
            _ => Ok(()),
        };

        let plan = study.fit()?.plan;
        if matches!(decision, Decision::Load { .. })
            && !gate.has_queries()
            && self.destination.can_write_in_place(&plan)
        {
            let written = self.ledger.transaction(|| {
                let undoable = self.ready_undo(job, &plan, true)?;
                study.aim.keeps = undoable.as_ref().is_some_and(|it| it.undo.kept);
                let outcome = judge(gate.examine(&mut study, Route::Table)?, found)?;
                custody.confirm().and_then(|()| confirm(&outcome.fit.plan))?;
                let undoable = self.marked(&outcome.fit.plan, undoable, true)?;
                let receipt = self.receipt(job, &outcome, displaces, undoable, found)?;
                self.write(&receipt, None).map(|superseded| found.superseded = superseded)
            });
            // A file that is not fit to publish is undone, and staged so that it can be looked at.
            if !written.as_ref().is_err_and(|error| error.kind() == ErrorKind::Held) {
                return written.and_then(|()| failpoint("publish.committed"));
            }
        }
        let outcome = judge(gate.examine(&mut study, Route::Stage)?, found)?;
        self.publish(job, &custody, outcome, displaces, found, confirm)
    }

    /// A sender who sends the published version again has withdrawn those that came after it.
    fn withdraw_versions(&self, job: Job, queue: &dyn Lease, found: &mut Findings) -> Result<()> {
        let Entry { arrived, load, .. } = job.entry;
        let stands =
            |prior: &Prior| prior.stands_for(&arrived.delivery) && prior.sha256 == load.sha256;
        if job.contract.terms.versions_add_up()
            || !self.ledger.priors(job.entry)?.iter().any(stands)
        {
            return Ok(());
        }
        let supersede =
            || queue.confirm().and_then(|()| self.supersede(job.entry, Reach::Versions));
        self.ledger.transaction(supersede).map(|superseded| found.superseded = superseded)
    }

    /// Puts the series' last good load back in the table, and says so.
    fn restore_previous(&self, job: Job, queue: &dyn Lease) -> Result<Option<String>> {
        let was_whole = |it: &Recalled| it.contract.terms.table.mode == Mode::Replace;
        let Some(previous) = self.view().previous(job)?.filter(was_whole) else { return Ok(None) };
        let table = self.view().table(previous.job(job.open))?;
        self.commit(&self.take_table(&job.entry.queue, queue, &table)?, || {
            self.load_again(&previous)
        })?;
        Ok(Some(format!(
            "the table was reset to load {}, as restore_on_hold asks",
            previous.entry.id()
        )))
    }

    /// Parts such as `a-b` and `a_b` give one table's name, and must not erase each other.
    pub(super) fn guard_series(&self, job: Job, table: &str) -> Result<()> {
        let is_at_risk = job.contract.terms.table.mode == Mode::Replace
            && job.entry.queue.feed().is_some()
            && !job.entry.arrived.facts.parts.is_empty();
        match is_at_risk.then(|| self.ledger.rival_series(job.entry, table)).transpose()?.flatten()
        {
            Some(file) => Err(Error::refused(format!(
                "the table {table} holds {file}, whose name has other parts"
            ))
            .with_hint("rename one of the two")),
            None => Ok(()),
        }
    }

    /// Records a load that was not published. Only a held one keeps its staged rows.
    pub(super) fn set_aside(
        &self,
        entry: &mut Entry,
        contract: &Contract,
        found: &Findings,
        queue: &dyn Lease,
    ) -> Result<()> {
        self.ledger.transaction(|| {
            queue.confirm()?;
            self.ledger.keep_contract(contract)?;
            if self.ledger.settle(entry, self.project.now())? {
                if let Some(alert) = Alert::of_load(&entry.load, self.project.now()) {
                    self.raise(&format!("load:{}:{}", entry.id(), entry.load.status), &alert)?;
                }
                self.ledger.note_reading(entry, &found.rejects, found.as_read.as_ref())?;
            } else {
                // Its commit went through after all, and only the reply was lost.
                entry.load = self.ledger.account(self.ledger.entry(entry.id())?)?;
            }
            if entry.load.status != Status::Held {
                self.destination.unstage(entry.id())?;
            }
            failpoint("verdict.written")
        })
    }
}
