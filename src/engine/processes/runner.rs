//! Runs processes on this machine. A lock lets only one run at a time, across all workers.

use std::time::Instant;

use super::placement::{local_processes_after, runs_here};
use super::readiness::{ReadinessChecker, failed_consumer_reason};
use super::run_recorder::RunRecorder;
use crate::config::{Contract, Process};
use crate::destination::{Change, Destination};
use crate::engine::commit::Committer;
use crate::engine::session::Session;
use crate::ledger::{CommitRecord, Inputs, Ledger, Lock, Queue, Run, RunStatus};
use crate::ledger::{LedgerChange, ProcessRan};
use crate::model::ReasonCode;
use crate::model::{LoadId, ProcessRun, Report, Result, TableName, failpoint};
use crate::net::program::{ProgramCall, ProgramInput};
use crate::net::{process_variables, retry_delay};
use crate::project::Runtime;

/// Runs the processes of this machine, and retries them when they fail.
#[derive(Clone, Copy)]
pub struct ProcessRunner<'a> {
    runtime: &'a Runtime,
    destination: &'a dyn Destination,
    ledger: &'a Ledger,
    committer: Committer<'a>,
    readiness: ReadinessChecker<'a>,
    recorder: RunRecorder<'a>,
}

impl<'a> ProcessRunner<'a> {
    pub fn new(session: &'a Session) -> Self {
        Self {
            runtime: session.runtime,
            destination: &*session.destination,
            ledger: &session.ledger,
            committer: Committer::new(session),
            readiness: ReadinessChecker::new(session.runtime, &session.ledger),
            recorder: RunRecorder::new(session),
        }
    }

    /// Runs every process that is ready. Call it when no more loads are waiting.
    pub fn run_ready(&self, report: &mut Report) -> Result<()> {
        let all = self.runtime.config.processes.values().flatten();
        for process in all.filter(|it| it.spec.schedule.is_some()) {
            if self.ledger.first_seen(&process.name)?.is_none() {
                self.ledger
                    .set_first_seen(&process.name, self.runtime.now())?;
            }
        }
        self.run_ready_where(|_| true, report)
    }

    /// Runs the processes that are ready and that need not wait for the last load.
    pub fn run_between_loads(&self, report: &mut Report) -> Result<()> {
        self.run_ready_where(|process| self.runs_between_loads(process), report)
    }

    /// A process that joins several inputs, or that has none and goes by the clock, waits for the
    /// last load. One that a feed waits for does not.
    fn runs_between_loads(&self, process: &Process) -> bool {
        let waits = process.joins_inputs() || process.spec.after.is_empty();
        !waits || !self.readiness.consumed_feeds(process).is_empty()
    }

    /// Runs a process whether it is ready or not. `for_load` repeats it for a load that it has
    /// already run for.
    pub fn run_now(&self, process: &Process, for_load: Option<LoadId>) -> Result<ProcessRun> {
        let lock = self.ledger.lock_queue(&Queue::of_processes())?;
        let mut inputs = self.readiness.next_inputs(process)?;
        if let Some(load) = for_load {
            inputs.load_ids = vec![load];
        }
        Ok(self.run_with_retries(process, inputs, &*lock)?.into())
    }

    /// Returns whether a process is about to use the feed's last load, and so must see that load
    /// before the next one is published.
    pub fn must_run_before_next_load(&self, feed: &str) -> Result<bool> {
        for name in local_processes_after(self.runtime, feed) {
            let process = self.runtime.config.process(name)?;
            if self.runs_between_loads(process)
                && let Some(inputs) = self.readiness.inputs_if_due(process)?
                && inputs.seen.get(feed) != self.ledger.seen_by(name)?.get(feed)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns why the feed's next load must wait, if a process has yet to consume its last load.
    pub fn reason_to_wait_for_consumer(&self, contract: &Contract) -> Result<Option<String>> {
        if let Some(reason) = failed_consumer_reason(self.runtime, self.ledger, contract)? {
            return Ok(Some(reason));
        }
        let pending = self.readiness.pending_consumers(contract)?;
        Ok(pending
            .first()
            .map(|(name, load)| format!("waiting for the process {name} to consume load {load}")))
    }

    /// Runs the chosen processes that are ready, each after the processes that it depends on.
    fn run_ready_where(
        &self,
        is_chosen: impl Fn(&Process) -> bool,
        report: &mut Report,
    ) -> Result<()> {
        let all = &self.runtime.config.processes;
        let mut chosen: Vec<_> = all.values().flatten().collect();
        chosen.retain(|process| runs_here(self.runtime, process) && is_chosen(process));
        chosen.sort_by_cached_key(|process| process.upstream(all).len());
        for process in chosen {
            if self.readiness.inputs_if_due(process)?.is_none() {
                continue;
            }
            // Check again under the lock, since another worker may have run the process meanwhile.
            let lock = self.ledger.lock_queue(&Queue::of_processes())?;
            if let Some(inputs) = self.readiness.inputs_if_due(process)?
                && !self.is_requested_in_another_version(process)?
            {
                let run = self.run_with_retries(process, inputs, &*lock)?;
                report.processes.push(run.into());
            }
        }
        Ok(())
    }

    /// A person who edits a process and then asks for a run means the new version. This program
    /// may have read the old one, and then leaves the run to one that has read the new.
    fn is_requested_in_another_version(&self, process: &Process) -> Result<bool> {
        let config = &self.runtime.config;
        let on_disk = || Process::read(&config.folder, &process.name);
        Ok(self.ledger.is_run_requested(&process.name)?
            && config.bad_process_edit(&process.name).is_none()
            && on_disk().is_ok_and(|it| it.hash != process.hash))
    }

    fn run_with_retries(&self, process: &Process, inputs: Inputs, lock: &dyn Lock) -> Result<Run> {
        let mut run = self.recorder.start_run(process, inputs, None)?;
        failpoint("process.started")?;
        loop {
            let mut output = String::new();
            let result = match &process.spec.sql {
                Some(script) => self.run_sql(process, script, &mut run, lock),
                None => self.run_command(process, &run, &mut output),
            };
            // The run stays open until it is known whether its SQL took effect.
            if result
                .as_ref()
                .is_err_and(|it| it.code() == ReasonCode::CommitInDoubt)
            {
                return result.map(|()| run);
            }
            // This writes nothing if the SQL committed its own record, even if the reply was lost.
            self.ledger.transaction(|| {
                self.recorder
                    .end_attempt(process, &mut run, result, &output)
            })?;
            failpoint("process.committed")?;
            match self.ledger.last_run(&process.name)? {
                Some(last) if last.status != RunStatus::Running => return Ok(last),
                _ => std::thread::sleep(retry_delay(run.tries)),
            }
        }
    }

    fn run_command(&self, process: &Process, run: &Run, output: &mut String) -> Result<()> {
        let folder = &self.runtime.config.folder;
        let mut variables = process_variables(&run.process, run.id, &run.inputs.load_ids).to_vec();
        let environment = self.runtime.config.settings.environment.clone();
        variables.extend(environment.map(|name| ("LOADGATE_ENV", name)));
        let lock_file = self
            .runtime
            .config
            .state_folder
            .join("running")
            .join(&process.name);
        let call = ProgramCall {
            command: &process.spec.command,
            folder,
            variables: &variables,
            input: ProgramInput::Lock(&lock_file),
            timeout: process.spec.timeout.0,
        };
        self.destination.release();
        let result = call.run(output, &mut || true);
        failpoint("process.ran")?;
        result
    }

    /// Runs a SQL script and records its success. The tables of its feeds are locked meanwhile, so
    /// that no load changes them.
    fn run_sql(
        &self,
        process: &Process,
        script: &str,
        run: &mut Run,
        queue_lock: &dyn Lock,
    ) -> Result<()> {
        let tables = self.input_tables(process)?;
        let queue = Queue::of_processes();
        let sql_lock = self
            .committer
            .lock_named(&queue, queue_lock, "processes:sql".to_owned())?;
        // Taking that lock may have found that an earlier try had committed.
        let unfinished = self.recorder.unfinished_run(process)?;
        if unfinished.is_none_or(|unfinished| unfinished.id != run.id) {
            return Ok(());
        }
        let _table_locks = tables
            .iter()
            .map(|table| self.committer.lock_table(&queue, queue_lock, table))
            .collect::<Result<Vec<_>>>()?;
        // The SQL will see the loads that were published while it waited for the locks, so the
        // run's record must name those too.
        let mut inputs = self.readiness.next_inputs(process)?;
        inputs.load_ids.append(&mut run.inputs.load_ids);
        inputs.load_ids.sort_unstable();
        inputs.load_ids.dedup();
        run.inputs = inputs;
        let ran = LedgerChange::ProcessRan(ProcessRan {
            process: run.process.clone(),
            run: run.id,
            inputs: run.inputs.clone(),
        });
        let mut timeout = process.spec.timeout.0;
        let mut commit_piece = |sql: Option<&String>, change| {
            let started = Instant::now();
            self.committer.commit(&sql_lock, |commit| {
                if let Some(sql) = sql {
                    commit.change(Change::RunSql { sql, timeout })?;
                }
                Ok(CommitRecord {
                    schema: None,
                    change,
                })
            })?;
            timeout = timeout.saturating_sub(started.elapsed());
            Ok(())
        };
        let mut pieces = self.destination.split_script(script)?;
        let last = pieces.pop();
        pieces
            .iter()
            .try_for_each(|sql| commit_piece(Some(sql), None))?;
        commit_piece(last.as_ref(), Some(ran))
    }

    /// Returns the tables of the feeds that a process runs after, in the order in which to lock.
    fn input_tables(&self, process: &Process) -> Result<Vec<TableName>> {
        let mut tables = Vec::new();
        for name in process.spec.after.iter() {
            if let Ok(contract) = self.runtime.config.contract(name) {
                tables.push(self.destination.locate(&contract.table_template())?);
            }
        }
        tables.sort_by_key(TableName::identity);
        tables.dedup_by_key(|table| table.identity());
        Ok(tables)
    }
}
