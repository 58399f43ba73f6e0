//! Decides whether a process is ready, and if not, what it waits for.
//!
//! `run`, `serve`, a retry and a remote worker all use this module, so the same files give the same
//! runs whichever of them loads the files.

use std::collections::BTreeSet;

use super::placement::runs_anywhere;
use crate::config::{Contract, Process, Readiness};
use crate::engine::load::queue::{QueueAction, QueueOptions};
use crate::ledger::{Inputs, Ledger, Queue, RunStatus};
use crate::model::{LoadId, Result, Status};
use crate::project::Runtime;

pub enum ProcessReadiness {
    Ready,
    /// A run is in progress, or its worker has died.
    Running,
    /// The process waits for these inputs to deliver, or to finish their backlog.
    Waiting(Vec<String>),
    /// The last run failed for this reason. The process runs again only when it has new input, its
    /// definition changes, or a person asks for it.
    Failed(String),
    /// This upstream process has failed.
    Blocked(String),
}

impl ProcessReadiness {
    fn is_due(&self) -> bool {
        matches!(self, Self::Ready | Self::Running)
    }
}

impl Process {
    /// Returns whether the process waits for all of several inputs.
    pub(super) fn joins_inputs(&self) -> bool {
        self.spec.after.len() > 1 && self.spec.wait != Readiness::Any
    }
}

/// Returns the reason to show if the feed's next load waits for a process that has failed, and
/// that will not run again by itself.
pub fn failed_consumer_reason(
    runtime: &Runtime,
    ledger: &Ledger,
    contract: &Contract,
) -> Result<Option<String>> {
    let checker = ReadinessChecker::new(runtime, ledger);
    for (name, load) in checker.pending_consumers(contract)? {
        if let Ok(process) = runtime.config.process(name)
            && let ProcessReadiness::Failed(_) = checker.state(process)?
        {
            return Ok(Some(format!(
                "waiting for the process {name} to consume load {load}; it has failed, and \
                `loadgate process run {name}` tries it again"
            )));
        }
    }
    Ok(None)
}

/// What has arrived since a process last succeeded.
struct NewInputs {
    inputs: Inputs,
    /// The inputs that have something new, or that still count from before a manual run.
    present: BTreeSet<String>,
    /// Whether enough has arrived for the process's `wait` setting.
    is_enough: bool,
}

/// Works out the state of processes from the ledger. It writes nothing.
#[derive(Clone, Copy)]
pub struct ReadinessChecker<'a> {
    runtime: &'a Runtime,
    ledger: &'a Ledger,
}

impl<'a> ReadinessChecker<'a> {
    pub fn new(runtime: &'a Runtime, ledger: &'a Ledger) -> Self {
        Self { runtime, ledger }
    }

    pub fn state(&self, process: &'a Process) -> Result<ProcessReadiness> {
        let (state, _) = self.state_and_inputs(process)?;
        Ok(state)
    }

    /// Returns the inputs that a run would have if it started now.
    pub fn next_inputs(&self, process: &'a Process) -> Result<Inputs> {
        let (_, inputs) = self.state_and_inputs(process)?;
        Ok(inputs)
    }

    /// Returns the inputs for a run, if the process is ready or has an unfinished run.
    pub fn inputs_if_due(&self, process: &'a Process) -> Result<Option<Inputs>> {
        let (state, inputs) = self.state_and_inputs(process)?;
        Ok(if state.is_due() { Some(inputs) } else { None })
    }

    /// Returns each process that has yet to consume the feed's last load, with that load.
    pub fn pending_consumers(&self, contract: &'a Contract) -> Result<Vec<(&'a str, LoadId)>> {
        let feed = contract.name();
        let mut pending = Vec::new();
        for name in contract.spec.table.consumed_by.iter() {
            let process = self.runtime.config.process(name);
            if process.is_ok_and(|process| !runs_anywhere(self.runtime, process)) {
                continue;
            }
            let seen = self.ledger.seen_by(name)?.get(feed).copied().unwrap_or(0);
            if let Some((_, load, _)) = self.ledger.verdicts(feed, seen, false)?.pop() {
                pending.push((name.as_str(), load));
            }
        }
        Ok(pending)
    }

    /// Returns the feeds whose next file waits for this process, or for a process downstream of it.
    pub fn consumed_feeds(&self, process: &'a Process) -> Vec<&'a str> {
        let config = &self.runtime.config;
        let upstream = process.upstream(&config.processes);
        let needs_process = |consumer: &String| self.is_or_depends_on(consumer, &process.name);
        config
            .enabled()
            .filter(|contract| contract.spec.table.consumed_by.iter().any(needs_process))
            .map(Contract::name)
            .filter(|feed| upstream.contains(feed))
            .collect()
    }

    /// Returns whether `name` is `other`, or is a process that has `other` upstream.
    fn is_or_depends_on(&self, name: &str, other: &str) -> bool {
        let config = &self.runtime.config;
        name == other
            || config
                .process(name)
                .is_ok_and(|process| process.upstream(&config.processes).contains(&other))
    }

    fn state_and_inputs(&self, process: &'a Process) -> Result<(ProcessReadiness, Inputs)> {
        let mut new = self.new_inputs(process)?;
        let mut unfinished = Vec::new();
        if new.is_enough && process.joins_inputs() {
            unfinished = self.unfinished_inputs(process)?;
            // An input may have finished while the others were being looked at.
            new = self.new_inputs(process)?;
        }
        let mut state = self.state_ignoring_backlog(process, &new)?;
        let mut inputs = new.inputs;
        if !new.is_enough || !unfinished.is_empty() {
            // After a manual run now, the present inputs would still count. Those that the run
            // consumes must not, or their rows would start the process again.
            let consumed = self.consumed_feeds(process);
            inputs.carried = new.present;
            inputs.carried.retain(|input| {
                !consumed
                    .iter()
                    .any(|feed| self.is_or_depends_on(input, feed))
            });
        }
        if matches!(state, ProcessReadiness::Ready)
            && !unfinished.is_empty()
            && !self.ledger.is_run_requested(&process.name)?
        {
            state = ProcessReadiness::Waiting(unfinished);
        }
        Ok((state, inputs))
    }

    fn new_inputs(&self, process: &Process) -> Result<NewInputs> {
        let spec = &process.spec;
        let last_success = self.ledger.last_success(&process.name)?;
        let before = last_success.map(|run| run.inputs).unwrap_or_default();
        let mut inputs = Inputs {
            seen: before.seen.clone(),
            ..Inputs::default()
        };
        let mut present = before.carried;
        let mut has_new_input = false;
        for name in spec.after.iter() {
            let seen = before.seen.get(name).copied().unwrap_or(0);
            let latest = if self.runtime.config.processes.contains_key(name) {
                self.add_new_runs(process, name, seen, &mut inputs)?
            } else {
                self.add_new_loads(process, name, seen, &mut inputs)?
            };
            if let Some(latest) = latest {
                inputs.seen.insert(name.clone(), latest);
                present.insert(name.clone());
                has_new_input = true;
            }
        }
        inputs.load_ids.sort_unstable();
        inputs.load_ids.dedup();
        let has_all = spec.after.iter().all(|name| present.contains(name));
        Ok(NewInputs {
            inputs,
            present,
            is_enough: has_new_input && (has_all || spec.wait == Readiness::Any),
        })
    }

    /// Adds an upstream process's successful runs after run `seen`, and returns the last one's id.
    fn add_new_runs(
        &self,
        process: &Process,
        upstream: &str,
        seen: i64,
        inputs: &mut Inputs,
    ) -> Result<Option<i64>> {
        let mut latest = None;
        for run in self.ledger.successful_runs(upstream, seen)? {
            // Whatever the upstream process has consumed, this one consumes through it.
            let mut indirect = run.inputs.seen;
            indirect.retain(|name, _| !process.spec.after.contains(name));
            inputs.seen.extend(indirect);
            inputs.load_ids.extend(run.inputs.load_ids);
            latest = Some(run.id);
        }
        Ok(latest)
    }

    /// Adds a feed's loads after verdict number `seen`, and returns the last verdict's number.
    fn add_new_loads(
        &self,
        process: &Process,
        feed: &str,
        seen: i64,
        inputs: &mut Inputs,
    ) -> Result<Option<i64>> {
        let counts_unpublished = process.spec.wait == Readiness::Settled;
        let mut latest = None;
        for (number, load, is_published) in self.ledger.verdicts(feed, seen, counts_unpublished)? {
            if is_published {
                inputs.load_ids.push(load);
            }
            latest = Some(number);
        }
        Ok(latest)
    }

    /// Returns the state that the process would have if none of its inputs had a backlog.
    fn state_ignoring_backlog(
        &self,
        process: &Process,
        new: &NewInputs,
    ) -> Result<ProcessReadiness> {
        if self.ledger.is_run_requested(&process.name)? {
            return Ok(ProcessReadiness::Ready);
        }
        let failed_upstream = self.first_failed_upstream(process)?;
        let is_time = self.is_due_by_the_clock(process)?;
        if let Some(run) = self.ledger.last_run(&process.name)? {
            let is_unchanged = run.inputs.seen == new.inputs.seen && run.recipe == process.hash;
            match run.status {
                RunStatus::Running => return Ok(ProcessReadiness::Running),
                RunStatus::Failed if !is_time && (!new.is_enough || is_unchanged) => {
                    return Ok(ProcessReadiness::Failed(run.reason.unwrap_or_default()));
                }
                _ => {}
            }
        }
        if let Some(name) = failed_upstream {
            return Ok(ProcessReadiness::Blocked(name));
        }
        if new.is_enough || is_time {
            return Ok(ProcessReadiness::Ready);
        }
        let mut missing = process.spec.after.to_vec();
        missing.retain(|name| !new.present.contains(name));
        if missing.is_empty() {
            missing = process.spec.after.to_vec();
        }
        Ok(ProcessReadiness::Waiting(missing))
    }

    fn is_due_by_the_clock(&self, process: &Process) -> Result<bool> {
        let Some(schedule) = &process.spec.schedule else {
            return Ok(false);
        };
        let since = match self.ledger.last_run(&process.name)? {
            Some(run) => Some(run.started_at),
            None => self.ledger.first_seen(&process.name)?,
        };
        let latest = schedule.latest(self.runtime.now(), &self.runtime.config.zone);
        Ok(since.is_some() && latest > since)
    }

    fn first_failed_upstream(&self, process: &Process) -> Result<Option<String>> {
        for upstream in self.upstream_processes(process) {
            if let Some(run) = self.ledger.last_run(&upstream.name)?
                && run.status == RunStatus::Failed
            {
                return Ok(Some(run.process));
            }
        }
        Ok(None)
    }

    fn is_due_ignoring_backlog(&self, process: &Process) -> Result<bool> {
        let new = self.new_inputs(process)?;
        Ok(runs_anywhere(self.runtime, process)
            && self.state_ignoring_backlog(process, &new)?.is_due())
    }

    fn upstream_processes(
        &self,
        process: &'a Process,
    ) -> impl Iterator<Item = &'a Process> + use<'a> {
        let all = &self.runtime.config.processes;
        process
            .upstream(all)
            .into_iter()
            .filter_map(|name| all.get(name)?.as_ref().ok())
    }

    /// Returns the upstream feeds and processes that have more to do now. If a process that joins
    /// them ran first, it would pair one input's new file with another's old file, and would stay
    /// one file behind from then on.
    fn unfinished_inputs(&self, process: &'a Process) -> Result<Vec<String>> {
        let config = &self.runtime.config;
        let is_consumer = !self.consumed_feeds(process).is_empty();
        // Other workers move work downstream meanwhile: a published file leaves its feed's backlog,
        // and makes a process due. Only a search in that same direction cannot miss it.
        let mut inputs = Vec::from_iter(process.upstream(&config.processes));
        inputs.sort_by_cached_key(|name| match config.processes.get(*name) {
            Some(Ok(upstream)) => 1 + upstream.upstream(&config.processes).len(),
            _ => 0,
        });
        let mut unfinished = Vec::new();
        for name in inputs {
            let is_unfinished = if let Some(Ok(upstream)) = config.processes.get(name) {
                self.is_due_ignoring_backlog(upstream)?
            } else if let Some(Ok(contract)) = config.feeds.get(name) {
                // A consumer cannot wait for a feed that itself waits for its consumers.
                !(is_consumer && contract.spec.is_consumed()) && self.has_backlog(contract)?
            } else {
                false
            };
            if is_unfinished {
                unfinished.push(name.to_owned());
            }
        }
        unfinished.sort();
        Ok(unfinished)
    }

    /// Returns whether the feed has a file that will load without a person's help.
    fn has_backlog(&self, contract: &'a Contract) -> Result<bool> {
        if !contract.is_enabled() {
            return Ok(false);
        }
        if self
            .runtime
            .intake_in_progress
            .duration(contract.name())
            .is_some()
        {
            return Ok(true);
        }
        Ok(self.has_loadable_file(contract)? && self.consumers_will_run(contract)?)
    }

    fn has_loadable_file(&self, contract: &Contract) -> Result<bool> {
        let records = self.ledger.open_loads(&Queue::of_feed(contract.name()))?;
        let options = QueueOptions {
            contract: Some(contract),
            retry: true,
            ..QueueOptions::default()
        };
        let mut found = false;
        options.for_each_open_load(self.runtime, records, |record, action| {
            found |=
                matches!(action, QueueAction::Process(_)) && record.load.status != Status::Failed;
            Ok(Vec::new())
        })?;
        Ok(found)
    }

    /// Returns whether each process that the feed waits for is due, or has a due process upstream.
    fn consumers_will_run(&self, contract: &'a Contract) -> Result<bool> {
        for (name, load) in self.pending_consumers(contract)? {
            let Ok(consumer) = self.runtime.config.process(name) else {
                return Ok(false);
            };
            let mut will_run = false;
            for process in self.upstream_processes(consumer).chain([consumer]) {
                will_run = will_run || self.is_due_ignoring_backlog(process)?;
            }
            // The consumer may have finished since it was found to be pending.
            if !will_run && self.pending_consumers(contract)?.contains(&(name, load)) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
