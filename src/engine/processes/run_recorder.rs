//! Records in the ledger that a process's run has started, and how each of its attempts ended.

use jiff::Timestamp;

use crate::config::Process;
use crate::engine::monitor::alert_log::AlertLog;
use crate::engine::session::Session;
use crate::ledger::{Inputs, Ledger, ProcessRan, Run, RunStatus, TraceEvent};
use crate::model::Result;
use crate::model::wording::{count, list};
use crate::project::Runtime;

/// Writes the runs of local and remote processes, with their trace events and alerts.
#[derive(Clone, Copy)]
pub struct RunRecorder<'a> {
    runtime: &'a Runtime,
    ledger: &'a Ledger,
    alert_log: AlertLog<'a>,
}

impl<'a> RunRecorder<'a> {
    pub fn new(session: &'a Session) -> Self {
        Self {
            runtime: session.runtime,
            ledger: &session.ledger,
            alert_log: AlertLog::new(session),
        }
    }

    /// Returns the process's run that has started and not ended, if there is one.
    pub fn unfinished_run(&self, process: &Process) -> Result<Option<Run>> {
        let last = self.ledger.last_run(&process.name)?;
        Ok(last.filter(|run| run.status == RunStatus::Running))
    }

    /// Asks for a run, whether the process is ready or not, unless one is in progress. `after` is
    /// the last run that the person knows of, so a request that is sent twice starts one run.
    /// Returns whether this is a new request.
    pub fn request_run(&self, process: &Process, after: Option<i64>) -> Result<bool> {
        let last = self.ledger.last_run(&process.name)?;
        let last_id = last.as_ref().map_or(0, |run| run.id);
        let is_running = last.is_some_and(|run| run.status == RunStatus::Running);
        if is_running || after.is_some_and(|after| after != last_id) {
            return Ok(false);
        }
        self.ledger.request_run(&process.name, last_id)
    }

    /// Starts a run, or resumes one that a dead worker left. A resumed run keeps its id and inputs,
    /// so that its command can tell that it is being repeated.
    pub fn start_run(
        &self,
        process: &Process,
        inputs: Inputs,
        claim: Option<(String, Timestamp)>,
    ) -> Result<Run> {
        let name = &process.name;
        let now = self.runtime.now();
        let mut run = Run {
            id: 0,
            process: name.clone(),
            recipe: process.hash.clone(),
            inputs,
            status: RunStatus::Running,
            reason: None,
            tries: 0,
            started_at: now,
            claim,
        };
        if let Some(unfinished) = self.unfinished_run(process)? {
            run.id = unfinished.id;
            run.tries = unfinished.tries;
            run.inputs = unfinished.inputs;
        }
        let message = match &run.inputs.load_ids[..] {
            [] => format!("{name} started"),
            [only] => format!("{name} started, for load {only}"),
            several => format!("{name} started, for loads {}", list(several)),
        };
        self.ledger.transaction(|| {
            self.ledger.save_process_run(&mut run, now)?;
            self.trace(&run, "info", "process", message)
        })?;
        Ok(run)
    }

    /// Records the result of an attempt. After a failure, the run stays running if it has retries
    /// left. Returns false, and writes nothing, if the run has already ended.
    pub fn end_attempt(
        &self,
        process: &Process,
        run: &mut Run,
        result: Result<()>,
        output: &str,
    ) -> Result<bool> {
        self.end(run, result, output, process.spec.retries.into())
    }

    /// Records that a run's SQL has committed. Returns false if the run has already ended.
    pub fn record_success(&self, ran: &ProcessRan) -> Result<bool> {
        let last = self.ledger.last_run(&ran.process)?;
        let Some(mut run) = last.filter(|run| run.id == ran.run) else {
            return Ok(false);
        };
        run.inputs.clone_from(&ran.inputs);
        self.end(&mut run, Ok(()), "", 0)
    }

    fn end(&self, run: &mut Run, result: Result<()>, output: &str, retries: u32) -> Result<bool> {
        let name = &run.process.clone();
        let runtime = self.runtime;
        run.tries += 1;
        run.reason = result.err().map(|error| runtime.masked(error).to_string());
        run.claim = None;
        run.status = match run.reason {
            None => RunStatus::Succeeded,
            Some(_) if run.tries <= retries => RunStatus::Running,
            Some(_) => RunStatus::Failed,
        };
        let now = runtime.now();
        if !self.ledger.save_process_run(run, now)? {
            return Ok(false);
        }
        if !output.is_empty() {
            self.trace(run, "info", TraceEvent::OUTPUT, runtime.vault.mask(output))?;
        }
        let (level, message) = match &run.reason {
            None => {
                let seconds = now.duration_since(run.started_at).as_secs().max(0);
                let duration = count(seconds as u64, "second");
                ("info", format!("{name} succeeded after {duration}"))
            }
            Some(reason) if run.status == RunStatus::Running => {
                ("warning", format!("{name} will be tried again: {reason}"))
            }
            Some(reason) => {
                self.alert_log.raise_process_alert(name, reason)?;
                ("error", format!("{name} failed: {reason}"))
            }
        };
        self.trace(run, level, "process", message)?;
        Ok(true)
    }

    fn trace(&self, run: &Run, level: &str, step: &str, message: String) -> Result<()> {
        self.ledger.trace(TraceEvent {
            process: Some(run.process.clone()),
            run_id: Some(run.id),
            ..TraceEvent::new(level, step, message, self.runtime.now())
        })
    }
}
