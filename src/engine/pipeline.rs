//! Takes one recorded load to its end: decide, read, stage, judge, publish.

use super::assess::{Job, Outcome, Study, objections};
use super::session::Session;
use crate::config::Contract;
use crate::destination::{Lease, Plan, Scope};
use crate::ledger::{Entry, Reach};
use crate::model::decision::{Decision, Mode, Prior};
use crate::model::{Error, ErrorKind, Load, LoadId, Reject, Result, Status, failpoint};

/// What a try has found so far, kept for the record even if a later step fails.
#[derive(Default)]
struct Findings {
    load: Load,
    rejects: Vec<Reject>,
    superseded: Vec<LoadId>,
}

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
        entry.load = found.load;
        if entry.load.status != Status::Published
            && let Err(error) = self.set_aside(entry, contract, &found.rejects, queue)
            && entry.load.status != Status::Failed
        {
            entry.load.end_with(&self.project.masked(Error::failed(error)));
        }
        let is_held = entry.load.status == Status::Held;
        entry.load.staged_table = is_held.then(|| self.destination.staged_name(entry.id()));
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
        let table = view.table(job)?;
        found.load.table = job.contract.table_for(&job.entry.arrived.facts)?.to_string();
        self.guard_series(job, &found.load.table)?;
        let lease = self.lease_table(&table)?;
        failpoint("table.leased")?;
        let displaces = match &decision {
            Decision::Load { displaces } => &displaces[..],
            _ => &[],
        };
        let mut study = Study::open(view, job, displaces)?;
        let judge = |mut outcome: Outcome, found: &mut Findings| {
            found.load.account_for(&outcome);
            found.rejects = std::mem::take(&mut outcome.tally.rejects);
            outcome.tally.rejects.clone_from(&found.load.rejects);
            failpoint("stage.finished")?;
            objections(job, &decision, &outcome.fit.plan, &outcome.tally).map(|()| outcome)
        };
        let confirm = |plan: &Plan| {
            queue.confirm()?;
            lease.confirm()?;
            match view.decide(job, self.newer_displaced(job, plan)?)? {
                Decision::Hold { reason, .. } => Err(Error::held(reason)),
                again if again != decision => Err(Error::failed("another command got in first")),
                _ => Ok(()),
            }
        };

        if matches!(decision, Decision::Load { .. })
            && self.destination.can_write_in_place(&study.fit()?.plan)
        {
            let written = self.ledger.transaction(|| {
                let outcome = judge(self.write_in_place(job, &mut study)?, found)?;
                confirm(&outcome.fit.plan)?;
                self.receipt(job, &outcome, displaces, found)
            });
            // A file that is not fit to publish is undone, and staged so that it can be looked at.
            if !written.as_ref().is_err_and(|error| error.kind() == ErrorKind::Held) {
                return written.and_then(|()| failpoint("publish.committed"));
            }
        }
        let staged = study.read(|reading, plan| {
            let mut sink = self.destination.stage(plan)?;
            reading.pass(&plan.read_columns(), &mut *sink, &mut |_| Ok(()))
        });
        let outcome = judge(staged?, found)?;
        self.ledger.transaction(|| {
            confirm(&outcome.fit.plan)?;
            self.destination.publish(&outcome.fit.plan, outcome.tally.rows_loaded)?;
            self.receipt(job, &outcome, displaces, found)
        })?;
        failpoint("publish.committed")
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
        self.ledger.transaction(|| {
            queue.confirm().and_then(|()| self.supersede(job, Reach::Versions, found))
        })
    }

    fn supersede(&self, job: Job, reach: Reach, found: &mut Findings) -> Result<()> {
        found.superseded = self.ledger.supersede(job.entry, reach, self.project.now())?;
        found.superseded.iter().try_for_each(|&id| self.destination.unstage(id))
    }

    /// Parts such as `a-b` and `a_b` give one table's name, and must not erase each other.
    fn guard_series(&self, job: Job, table: &str) -> Result<()> {
        let is_at_risk = job.contract.terms.table.mode == Mode::Replace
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

    /// Gives up, with an error of kind `Held`, as soon as the rows are known to need staging.
    fn write_in_place(&self, job: Job, study: &mut Study) -> Result<Outcome> {
        let (give_up, mut rejected) = (|| Error::held("the rows must be staged"), 0);
        study.read(|reading, plan| {
            let mut sink = self.destination.write_in_place(plan)?;
            let tally = reading.pass(&plan.read_columns(), &mut *sink, &mut |_| {
                rejected += 1;
                job.contract
                    .terms
                    .rejects
                    .max
                    .allows(rejected, u64::MAX)
                    .then_some(())
                    .ok_or_else(give_up)
            })?;
            tally.map(Some).ok_or_else(give_up)
        })
    }

    /// A load with a later name date whose rows this one would replace.
    fn newer_displaced(&self, job: Job, plan: &Plan) -> Result<Option<LoadId>> {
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

    fn receipt(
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
        if !ledger.settle(&entry, &found.rejects, now)? {
            return Err(Error::failed("another command got in first"));
        }
        ledger.displace(displaces, entry.id())?;
        let replaces = job.contract.terms.table.mode == Mode::Replace;
        if replaces && entry.queue.feed().is_none() {
            ledger.displace_all(&entry.queue, entry.id())?;
        }
        if let Some(made) = &outcome.fit.made {
            ledger.note_made_table(&outcome.fit.plan.table, made)?;
        }
        let reach = match replaces {
            true => Reach::Earlier,
            false if job.contract.terms.versions_add_up() => Reach::TurnedAway,
            false => Reach::Versions,
        };
        self.supersede(job, reach, found)?;
        failpoint("publish.receipted")
    }

    /// Records a load that was not published. Only a held one keeps its staged rows.
    fn set_aside(
        &self,
        entry: &mut Entry,
        contract: &Contract,
        rejects: &[Reject],
        queue: &dyn Lease,
    ) -> Result<()> {
        self.ledger.transaction(|| {
            queue.confirm()?;
            self.ledger.keep_contract(contract)?;
            if !self.ledger.settle(entry, rejects, self.project.now())? {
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
