//! Works through a queue's open loads, one at a time and in order.

use std::collections::{HashMap, HashSet};

use super::Report;
use super::session::Session;
use crate::config::Contract;
use crate::destination::Lease;
use crate::ledger::{Entry, Queue};
use crate::model::decision::{Mode, OnResend};
use crate::model::{Load, LoadId, Result, Status};

/// Which of a queue's open loads to work on, beside those that are pending or failed.
#[derive(Clone, Copy, Default)]
pub struct Turn<'a> {
    /// The feed's contract. With none, each load has the one that was recorded with it.
    pub contract: Option<&'a Contract>,
    /// Try held and refused loads again if the contract has changed.
    pub retry: bool,
    pub ignore_dates: bool,
}

fn delivery(entry: &Entry) -> (String, String) {
    (entry.arrived.facts.series(), entry.arrived.delivery.clone())
}

/// By file date and then name, but with a delivery's versions together and as they came.
fn sort(entries: &mut [Entry]) {
    let mut places = HashMap::new();
    for entry in entries.iter() {
        places
            .entry(delivery(entry))
            .or_insert((entry.arrived.file_date.at, entry.load.file.clone()));
    }
    entries.sort_by_cached_key(|entry| (places[&delivery(entry)].clone(), entry.id()));
}

impl Turn<'_> {
    fn wants(&self, entry: &Entry, is_last_version: bool) -> bool {
        let changed = |contract: &Contract| {
            let terms = &contract.terms;
            // An old version is only worth another try where versions add up.
            let adds =
                terms.table.mode == Mode::Append && terms.files.on_resend == OnResend::Append;
            contract.hash != entry.contract && (is_last_version || adds)
        };
        match entry.load.status {
            Status::Held | Status::Refused => self.retry && self.contract.is_some_and(changed),
            Status::Stale => self.ignore_dates && is_last_version,
            _ => true,
        }
    }
}

impl Session<'_> {
    /// The caller holds the queue's `lease`.
    pub fn work(
        &self,
        queue: &Queue,
        lease: &dyn Lease,
        turn: Turn,
        report: &mut Report,
    ) -> Result<()> {
        let mut entries = self.ledger.open_entries(queue)?;
        let last_versions: HashMap<_, _> =
            entries.iter().map(|entry| (delivery(entry), entry.id())).collect();
        if turn.contract.is_some() {
            sort(&mut entries);
        }
        let in_order = turn.contract.is_some_and(|contract| contract.terms.in_order());
        // For each table, the unsettled loads that later files wait behind.
        let mut blockers: HashMap<String, Vec<Entry>> = HashMap::new();
        let mut superseded = HashSet::<LoadId>::new();
        for mut entry in entries {
            if superseded.contains(&entry.id()) {
                continue;
            }
            let table =
                turn.contract.and_then(|contract| contract.table_for(&entry.arrived.facts).ok());
            let ahead = blockers
                .entry(table.map(|table| table.identity()).unwrap_or_default())
                .or_default();
            ahead.retain(|blocker| !superseded.contains(&blocker.id()));
            let blocker = ahead.iter().find(|blocker| {
                delivery(blocker) != delivery(&entry) || blocker.load.status == Status::Failed
            });
            let wanted = turn.wants(&entry, last_versions[&delivery(&entry)] == entry.id());
            let excluded = self.project.is_excluded(&entry.load.file).is_some();
            match blocker.filter(|_| !excluded) {
                _ if !wanted => {}
                Some(blocker) => report.loads.extend(self.keep_waiting(&mut entry, blocker)?),
                None => {
                    entry.arrived.any_age |= turn.ignore_dates;
                    let contract = match turn.contract {
                        Some(contract) => contract,
                        None => &self.ledger.contract_of(&entry)?,
                    };
                    superseded.extend(self.process(&mut entry, contract, lease));
                    report.loads.push(entry.load.clone());
                }
            }
            if in_order
                && matches!(entry.load.status, Status::Held | Status::Refused | Status::Failed)
            {
                ahead.push(entry);
            }
        }
        Ok(())
    }

    /// Notes what a pending load waits for, and gives it if that is news.
    fn keep_waiting(&self, entry: &mut Entry, blocker: &Entry) -> Result<Option<Load>> {
        let Load { file, status, .. } = &blocker.load;
        let reason =
            Some(format!("waiting behind load {} ({file}), which is {status}", blocker.id()));
        if entry.load.status != Status::Pending || entry.load.reason == reason {
            return Ok(None);
        }
        entry.load.reason = reason;
        self.ledger.transaction(|| self.ledger.settle(entry, &[], self.project.now()))?;
        Ok(Some(entry.load.clone()))
    }
}
