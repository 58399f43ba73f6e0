//! Puts a queue's open loads in order, and decides which to process and which must wait.

use std::collections::{HashMap, HashSet};

use crate::config::{Contract, Pattern};
use crate::ledger::LoadRecord;
use crate::model::{Load, LoadId, ReasonCode, Result, Status};
use crate::project::Runtime;

const WAITING_FOR_REPAIR: &str =
    "waiting for `loadgate verify --repair`, since the ledger has lost earlier files";

/// Says which of a queue's open loads to process, besides those that are pending or failed.
#[derive(Clone, Copy, Default)]
pub struct QueueOptions<'a> {
    /// The feed's contract. If it is `None`, each load uses the contract that was recorded with it.
    pub contract: Option<&'a Contract>,
    /// Whether to try held and refused loads again if the contract has changed.
    pub retry: bool,
    /// The held loads to try again because a table that they refer to has changed.
    pub changed_references: &'a [LoadId],
    /// The held or refused loads that a person has asked to have judged again.
    pub retried: &'a [LoadId],
    pub ignore_dates: bool,
    /// Whether to run the processes that become ready, between loads.
    pub run_processes: bool,
    /// Files load in order, and the archive has some that the ledger has lost.
    pub awaits_repair: bool,
    /// Another pass follows, so this one need not record what each load waits for.
    pub is_followed: bool,
    pub observer: Option<&'a dyn QueueObserver>,
}

/// Is told about each load while a queue is processed, and may stop the processing early.
pub trait QueueObserver {
    fn allows_next_load(&self) -> Result<bool>;

    /// Is called once the ledger has the load's outcome, or what the load waits for.
    fn load_updated(&self, load: &Load);
}

/// Returns whether a process consumes each file, and all the files have the same name. The next
/// day's file cannot then be told from a correction, so it waits until a person has dealt with the
/// held one.
fn reuses_one_name(contract: &Contract) -> bool {
    let is_literal = |pattern: &Pattern| !pattern.to_string().contains(['*', '?', '{', '[']);
    contract.spec.is_consumed() && contract.spec.files.pattern.iter().all(is_literal)
}

/// Returns a key that is the same for all versions of one delivery.
fn delivery(record: &LoadRecord) -> (String, String) {
    (
        record.arrived.facts.series_key(),
        record.arrived.delivery.clone(),
    )
}

fn waiting_behind(blocker: &LoadRecord) -> String {
    let id = blocker.id();
    let Load { file, status, .. } = &blocker.load;
    format!("waiting behind load {id} ({file}), which is {status}")
}

/// Sorts by file date and then by name, but keeps a delivery's versions together and in order of
/// arrival. If files load `in_order` the versions take the first one's position, and otherwise the
/// last one's.
fn sort(records: &mut [LoadRecord], in_order: bool) {
    // A recovered load has a new number, which says nothing of when it came.
    if records.iter().any(|record| record.arrived.recovered) {
        records.sort_by_key(LoadRecord::archived_at);
    }
    let mut positions = HashMap::new();
    for record in records.iter() {
        // Mails have an order of their own, in which a correction comes after its original.
        let mail_order = record.arrived.came_from_mailbox().then(|| record.id());
        let position = (
            record.arrived.file_date.at,
            mail_order,
            record.load.file.clone(),
        );
        if !(in_order && positions.contains_key(&delivery(record))) {
            positions.insert(delivery(record), position);
        }
    }
    records.sort_by_cached_key(|record| positions[&delivery(record)].clone());
}

/// Puts open loads in the order of loading, and leaves out each version that a later one corrects.
pub fn current_versions(mut records: Vec<LoadRecord>, contract: &Contract) -> Vec<LoadRecord> {
    let last: HashMap<_, _> = records.iter().map(|it| (delivery(it), it.id())).collect();
    if !contract.spec.appends_resends() && !reuses_one_name(contract) {
        records.retain(|it| last[&delivery(it)] == it.id());
    }
    sort(&mut records, contract.spec.in_order());
    records
}

impl QueueOptions<'_> {
    fn wants(&self, runtime: &Runtime, record: &LoadRecord, is_last_version: bool) -> bool {
        let changed = |contract: &Contract| {
            // An old version is only worth another try where versions add up.
            (contract.hash != record.contract || self.changed_references.contains(&record.id()))
                && (is_last_version || contract.spec.appends_resends() || reuses_one_name(contract))
        };
        let may_decrypt = || {
            let mut files = record.arrived.files.iter();
            record.load.reason_code == Some(ReasonCode::Encrypted)
                && files.all(|file| runtime.read_context.may_decrypt(file))
        };
        match record.load.status {
            _ if self.retried.contains(&record.id()) => true,
            Status::Refused if may_decrypt() => self.retry,
            Status::Held | Status::Refused => self.retry && self.contract.is_some_and(changed),
            Status::Stale => self.ignore_dates && is_last_version,
            _ => true,
        }
    }
}

/// What to do with an open load.
pub enum QueueAction<'a> {
    /// Process the load, and return the later loads that this has ended, by superseding them or by
    /// publishing them with it. It holds all the later loads, in order.
    Process(&'a [LoadRecord]),
    /// The load must wait, for this reason.
    Wait(ReasonCode, &'a str),
    /// Leave the load as it is.
    Leave,
}

impl QueueOptions<'_> {
    /// Calls `act` for each of a queue's open loads. `records` must be in order of arrival. `act`
    /// returns the other loads that it has ended.
    pub fn for_each_open_load(
        &self,
        runtime: &Runtime,
        mut records: Vec<LoadRecord>,
        mut act: impl FnMut(&mut LoadRecord, QueueAction) -> Result<Vec<LoadId>>,
    ) -> Result<()> {
        let last_versions: HashMap<_, _> = records
            .iter()
            .map(|record| (delivery(record), record.id()))
            .collect();
        let in_order = self
            .contract
            .is_some_and(|contract| contract.spec.in_order());
        if self.contract.is_some() {
            sort(&mut records, in_order);
        }
        // For each table, these are the unpublished loads that later files wait behind.
        let mut blockers: HashMap<String, Vec<LoadRecord>> = HashMap::new();
        let mut superseded = HashSet::<LoadId>::new();
        let mut later = records.into_iter();
        while let Some(mut record) = later.next() {
            if superseded.contains(&record.id()) {
                continue;
            }
            let table = self
                .contract
                .and_then(|contract| contract.table_for(&record.arrived.facts).ok());
            let ahead = blockers
                .entry(table.map(|table| table.identity()).unwrap_or_default())
                .or_default();
            ahead.retain(|blocker| !superseded.contains(&blocker.id()));
            let blocker = ahead.iter().find(|blocker| {
                delivery(blocker) != delivery(&record)
                    || blocker.load.status == Status::Failed
                    || self.contract.is_some_and(reuses_one_name)
            });
            let is_excluded = || runtime.config.exclusion_reason(&record.load.file).is_some();
            let reason = match blocker {
                Some(blocker) if !is_excluded() => Some(waiting_behind(blocker)),
                _ => None,
            };
            let is_last_version = last_versions[&delivery(&record)] == record.id();
            let action = match &reason {
                _ if !self.wants(runtime, &record, is_last_version) => QueueAction::Leave,
                _ if self.awaits_repair => {
                    QueueAction::Wait(ReasonCode::WaitingForRepair, WAITING_FOR_REPAIR)
                }
                Some(reason) => QueueAction::Wait(ReasonCode::WaitingForEarlierFile, reason),
                None => {
                    record.arrived.any_age |= self.ignore_dates;
                    QueueAction::Process(later.as_slice())
                }
            };
            superseded.extend(act(&mut record, action)?);
            // An upload that purges must not be tried again over the rows of a later one.
            let blocks = match record.load.status {
                Status::Failed => in_order || record.is_upload_to_table(),
                Status::Stale => {
                    in_order
                        && self
                            .contract
                            .is_some_and(|contract| contract.spec.is_consumed())
                }
                status => in_order && matches!(status, Status::Held | Status::Refused),
            };
            if blocks {
                ahead.push(record);
            }
        }
        Ok(())
    }
}
