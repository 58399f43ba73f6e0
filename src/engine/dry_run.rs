//! `run --dry-run`: says what a run would do, and writes nothing to the project or its database.

use std::collections::BTreeMap;

use super::assess::Job;
use super::queue::{Step, Turn, delivery};
use super::recall::Recalled;
use super::run::Listings;
use super::session::{View, Visit};
use super::{Project, Report, RunOptions};
use crate::archive::Archive;
use crate::config::Contract;
use crate::ledger::{Ledger, Queue};
use crate::model::decision::Mode;
use crate::model::{Delivered, Load, LoadId, Result, Status};

impl Project {
    pub(super) fn dry_run(
        &self,
        feeds: &[&Contract],
        options: &RunOptions,
        report: &mut Report,
    ) -> Result<()> {
        let (visit, listings) = (Visit::rehearsal(self)?, Listings::take(self, feeds));
        // New loads are given the numbers that a run would give them, for one to speak of another.
        let mut last_id = visit.ledger.as_ref().map_or(Ok(0), Ledger::last_id)?;
        for &contract in feeds {
            let turn = Turn {
                usher: None,
                contract: Some(contract),
                retry: true,
                ignore_dates: options.ignore_dates,
                processes: false,
            };
            let foreseen =
                visit.view().foresee_feed(contract, &listings, turn, &mut last_id, report);
            report.errors.extend(foreseen.err().map(|error| self.feed_error(contract, error)));
        }
        Ok(())
    }
}

impl View<'_> {
    fn foresee_feed(
        &self,
        contract: &Contract,
        listings: &Listings,
        turn: Turn,
        last_id: &mut LoadId,
        report: &mut Report,
    ) -> Result<()> {
        let (project, queue, listing) =
            (self.project, Queue::of_feed(contract.name()), listings.of(contract)?);
        let seen = self.ledger.map(|it| it.seen(contract.name())).transpose()?.unwrap_or_default();
        let mut entries = self.ledger.map_or(Ok(Vec::new()), |it| it.open_entries(&queue))?;
        for entry in entries.iter_mut().filter(|entry| entry.contract != contract.hash) {
            entry.arrived.read_again(&contract.terms.files);
        }
        let (scratch, first_new) = (tempfile::tempdir()?, *last_id + 1);
        let (copies, archive) = (Archive::new(scratch.path().to_owned()), project.archive()?);
        for candidate in project.ready(contract, listing, &seen, report)? {
            match project.take_in(&copies, contract, &*listing.source, &candidate)? {
                None => report.wait(contract, &candidate, "still being written".to_owned()),
                Some(arrived) if candidate.same_as(contract, &arrived, &seen).is_some() => {}
                Some(arrived) => {
                    *last_id += 1;
                    let mut entry = project.entry(queue.clone(), contract, arrived);
                    entry.load.id = Some(*last_id);
                    entries.push(entry);
                }
            }
        }
        let open = |file: &Delivered| {
            project.archived(if copies.has(&file.sha256) { &copies } else { &archive })(file)
        };
        let (mut foreseen, mut passed_over) = (Vec::new(), Vec::new());
        let mut loads = BTreeMap::new();
        let gone_through = turn.go_through(project, entries, |entry, step| {
            let mut load = entry.load.clone();
            match step {
                Step::Wait(reason) if entry.id() >= first_new => {
                    load.reason = Some(reason.to_owned())
                }
                Step::Leave | Step::Wait(_) => {
                    passed_over.push((entry.id(), delivery(entry)));
                    return Ok(Vec::new());
                }
                Step::Process => {
                    load.reset();
                    let view = View { foreseen: &foreseen, ..*self };
                    let job = Job { entry, contract, open: &open, at: project.now() };
                    let outcome = view.decide(job, None).and_then(|decision| {
                        view.foresee(
                            job,
                            &decision,
                            || view.try_reading(job, decision.displaces()),
                            &mut load,
                        )
                    });
                    let outcome = outcome.map_err(|error| load.end_with(&project.masked(error)));
                    entry.load = load.clone();
                    foreseen.extend(outcome.ok().flatten().map(|it| Recalled {
                        entry: entry.clone(),
                        contract: contract.clone(),
                        as_read: it.as_read,
                    }));
                }
            }
            let (published, own) = (load.status == Status::Published, delivery(entry));
            let id = load.id.filter(|id| *id < first_new);
            loads.insert(entry.id(), Load { id, received_at: id.and(load.received_at), ..load });
            let replaces = contract.terms.table.mode == Mode::Replace;
            let superseded = passed_over
                .iter()
                .filter(|(_, it)| published && (*it == own || (replaces && it.0 == own.0)));
            let superseded = superseded.map(|(id, _)| *id).collect();
            passed_over.push((entry.id(), own));
            Ok(superseded)
        });
        report.loads.extend(loads.into_values());
        gone_through
    }
}
