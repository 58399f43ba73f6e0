//! `approve`, `discard` and `retry` with `--all`: one decision on all of a feed's open loads, or
//! on those that a person has chosen.

use std::collections::HashSet;

use super::approve::{discard_open_load, try_approving};
use super::retry::judge_again;
use super::with_queue_lock;
use crate::config::Contract;
use crate::engine::intake::renamed_feed::FeedRenamer;
use crate::engine::load::queue::{QueueOptions, current_versions};
use crate::engine::operator_decision::OperatorDecision;
use crate::engine::processes::ProcessRunner;
use crate::engine::session::Session;
use crate::engine::worker::QueueWorker;
use crate::ledger::{LoadRecord, Lock, Queue};
use crate::model::{LoadId, Objection, Report, Result, Status};
use crate::project::Runtime;

/// A feed whose queue is locked.
struct LockedFeed<'a> {
    session: &'a Session<'a>,
    contract: &'a Contract,
    queue: &'a Queue,
    lock: &'a dyn Lock,
}

fn with_feed(
    runtime: &Runtime,
    feed: &str,
    work: impl FnOnce(LockedFeed) -> Result<Report>,
) -> Result<Report> {
    let contract = runtime.config.contract(feed)?;
    let session = &Session::resume(runtime)?;
    FeedRenamer::new(session).follow_rename(contract)?;
    let queue = &Queue::of_feed(feed);
    with_queue_lock(session, queue, |lock, _| {
        work(LockedFeed {
            session,
            contract,
            queue,
            lock,
        })
    })
}

pub fn discard_all(runtime: &Runtime, feed: &str, decision: &OperatorDecision) -> Result<Report> {
    with_feed(runtime, feed, |feed| {
        feed.discard_each(&feed.session.ledger.open_loads(feed.queue)?, decision)
    })
}

pub fn retry_all(runtime: &Runtime, feed: &str, decision: &OperatorDecision) -> Result<Report> {
    with_feed(runtime, feed, |feed| {
        let mut stopped = feed.open_loads()?;
        stopped.retain(|it| matches!(it.load.status, Status::Held | Status::Refused));
        judge_again(
            feed.session,
            feed.queue,
            feed.lock,
            Some(feed.contract),
            &stopped,
            decision,
        )
    })
}

/// What a person can do with an open load.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Approve,
    Discard,
    Retry,
}

/// Takes one decision on the chosen loads, in the order of loading. One that is no longer open is
/// left as it is, so a request that is sent twice does no more.
pub fn decide_chosen(
    runtime: &Runtime,
    (feed, chosen): (&str, &[LoadId]),
    action: Action,
    decision: &OperatorDecision,
) -> Result<Report> {
    with_feed(runtime, feed, |feed| {
        let LockedFeed { session, lock, .. } = feed;
        let mut records = match action {
            Action::Discard => session.ledger.open_loads(feed.queue)?,
            _ => feed.open_loads()?,
        };
        records.retain(|it| chosen.contains(&it.id()));
        match action {
            Action::Approve => feed.approve_each(&records, decision),
            Action::Discard => feed.discard_each(&records, decision),
            Action::Retry => {
                records.retain(|it| it.load.status != Status::Stale);
                judge_again(
                    session,
                    feed.queue,
                    lock,
                    Some(feed.contract),
                    &records,
                    decision,
                )
            }
        }
    })
}

/// Approves the held loads in order. A file that was waiting behind them is then judged, and
/// approved too if it is held only for the kinds of cause that they were.
pub fn approve_all(runtime: &Runtime, feed: &str, decision: &OperatorDecision) -> Result<Report> {
    with_feed(runtime, feed, |feed| {
        let ledger = &feed.session.ledger;
        let open = ledger.open_loads(feed.queue)?;
        let mut report = Report::default();
        if let Err(error) = feed.approve_in_order(&open, decision, &mut report) {
            report.errors.push(runtime.masked(error));
        }
        let loads = open
            .iter()
            .map(|it| ledger.load_details(ledger.load_record(it.id())?));
        report.loads = loads.collect::<Result<_>>()?;
        Ok(report)
    })
}

impl LockedFeed<'_> {
    fn open_loads(&self) -> Result<Vec<LoadRecord>> {
        let open = self.session.ledger.open_loads(self.queue)?;
        Ok(current_versions(open, self.contract))
    }

    fn discard_each(&self, records: &[LoadRecord], decision: &OperatorDecision) -> Result<Report> {
        let discard =
            |it: &LoadRecord| discard_open_load(self.session, it.id(), decision, self.lock);
        let loads: Result<Vec<_>> = records.iter().map(discard).collect();
        Ok(loads?.into())
    }

    /// Approves those that are held. In a feed that loads in order, one that stays held ends it.
    fn approve_each(&self, records: &[LoadRecord], decision: &OperatorDecision) -> Result<Report> {
        let mut report = Report::default();
        for id in records.iter().map(LoadRecord::id) {
            // An earlier approval may have superseded it.
            if self.session.ledger.load_record(id)?.load.status == Status::Held
                && self.approve(id, decision, &mut report)?.is_open()
                && self.contract.spec.in_order()
            {
                break;
            }
        }
        Ok(report)
    }

    /// Approves one load, lets its consumers run, and returns its new status.
    fn approve(
        &self,
        id: LoadId,
        decision: &OperatorDecision,
        report: &mut Report,
    ) -> Result<Status> {
        let status = try_approving(self.session, id, decision, self.lock)?.status;
        if self.contract.spec.is_consumed() {
            ProcessRunner::new(self.session).run_between_loads(report)?;
        }
        Ok(status)
    }

    fn approve_in_order(
        &self,
        seen: &[LoadRecord],
        decision: &OperatorDecision,
        report: &mut Report,
    ) -> Result<()> {
        let accepted: HashSet<_> = seen
            .iter()
            .flat_map(|it| &it.load.objections)
            .map(Objection::kind)
            .collect();
        // A file that may be forged or cut short needs a look of its own.
        let is_accepted = |LoadRecord { load, arrived, .. }: &LoadRecord| {
            load.can_be_approved()
                && !arrived.is_in_doubt()
                && load
                    .objections
                    .iter()
                    .all(|it| accepted.contains(&it.kind()))
        };
        let (spec, mut tried) = (&self.contract.spec, HashSet::new());
        loop {
            let tried_before = tried.len();
            for record in self.open_loads()? {
                let mut status = record.load.status;
                if is_accepted(&record) && tried.insert(record.id()) {
                    status = self.approve(record.id(), decision, report)?;
                }
                if spec.in_order() && status.is_open() && status != Status::Stale {
                    break;
                }
            }
            if tried.is_empty() {
                return Ok(());
            }
            let is_followed = tried.len() > tried_before;
            let options = QueueOptions {
                contract: Some(self.contract),
                run_processes: spec.is_consumed(),
                is_followed,
                ..QueueOptions::default()
            };
            report.waiting.clear();
            QueueWorker::new(self.session).work(self.queue, self.lock, options, report)?;
            if !is_followed {
                return Ok(());
            }
        }
    }
}
