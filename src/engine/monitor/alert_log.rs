//! Stores alerts in the ledger, in the transaction that records their cause.

use super::problem_key::ProblemKey;
use crate::engine::session::Session;
use crate::ledger::{Ledger, LoadRecord};
use crate::model::{Alert, AlertEvent, AlertSubject, Load, Result};
use crate::project::Runtime;

/// Adds alerts to the ledger, where they wait to be sent.
#[derive(Clone, Copy)]
pub struct AlertLog<'a> {
    runtime: &'a Runtime,
    ledger: &'a Ledger,
}

impl<'a> AlertLog<'a> {
    pub fn new(session: &'a Session) -> Self {
        Self {
            runtime: session.runtime,
            ledger: &session.ledger,
        }
    }

    /// Adds an alert, unless its problem already has one or this is a rehearsal.
    pub(super) fn raise(&self, key: &ProblemKey, alert: &Alert) -> Result<()> {
        if self.runtime.is_rehearsal() {
            return Ok(());
        }
        self.ledger.add_alert(Some(&key.to_string()), alert)
    }

    /// Adds an alert if the load needs a person's attention, or has failed.
    pub fn raise_load_alert(&self, load: &Load) -> Result<()> {
        let Some(alert) = Alert::of_load(load, self.runtime.now()) else {
            return Ok(());
        };
        let key = ProblemKey::Load {
            id: load.id.unwrap_or(0),
            status: load.status,
        };
        self.raise(&key, &alert)
    }

    /// Adds an alert for the warnings of a load that is about to be recorded as published. A warning
    /// that the last load had too is not repeated.
    /// `unrecorded` is the load before it, if the ledger does not have that as published yet.
    pub fn raise_warning_alert(
        &self,
        record: &LoadRecord,
        unrecorded: Option<&Load>,
    ) -> Result<()> {
        let mut channels = self.runtime.config.settings.alerts.iter();
        let mut warnings = record.load.warnings.clone();
        if warnings.is_empty()
            || self.runtime.is_rehearsal()
            || !channels.any(|it| it.is_on(AlertEvent::Warning))
        {
            return Ok(());
        }
        let recorded = self.ledger.last_published(&record.queue)?;
        if let Some(last) = unrecorded.or(recorded.as_ref().map(|it| &it.load)) {
            warnings.retain(|it| !last.warnings.contains(it));
        }
        let cause = warnings.join(". Also, ");
        match Alert::about(
            &record.load,
            AlertEvent::Warning,
            &cause,
            self.runtime.now(),
        ) {
            Some(alert) if !warnings.is_empty() => self.ledger.add_alert(None, &alert),
            _ => Ok(()),
        }
    }

    /// Adds an alert for a process whose run has failed.
    pub fn raise_process_alert(&self, process: &str, reason: &str) -> Result<()> {
        let alert = Alert::new(
            AlertSubject::Process(process),
            AlertEvent::Failed,
            reason,
            format!("loadgate process run {process}"),
            self.runtime.now(),
        );
        self.raise(&self.failed_run_key(process)?, &alert)
    }

    /// Returns the key that a failed run of this process would have now.
    pub(super) fn failed_run_key<'p>(&self, process: &'p str) -> Result<ProblemKey<'p>> {
        let last_success = self.ledger.last_success(process)?.map_or(0, |run| run.id);
        Ok(ProblemKey::FailedRun {
            process,
            last_success,
        })
    }
}
