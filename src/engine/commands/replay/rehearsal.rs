//! A replay into another destination: matches the project's loads to those of that ledger.

use std::collections::HashMap;

use super::{Replay, ReplayStep};
use crate::engine::operator_decision::OperatorDecision;
use crate::engine::session::Session;
use crate::ledger::LoadRecord;
use crate::model::{ReasonCode, Result, Status};

impl Replay<'_> {
    /// Gives each load an id in this destination's ledger, which may differ from its original id.
    /// `own` is what this ledger has published, and `published` what the project's has.
    pub(super) fn assign_ids(
        &mut self,
        own: &[LoadRecord],
        published: &[LoadRecord],
    ) -> Result<()> {
        let Session {
            ledger, runtime, ..
        } = self.session;
        let identity = |record: &LoadRecord| {
            (
                record.load.sha256.clone(),
                record.load.file.clone(),
                record.received_at(),
            )
        };
        let mut unmatched = HashMap::<_, Vec<&LoadRecord>>::new();
        for record in own.iter().rev() {
            unmatched.entry(identity(record)).or_default().push(record);
        }
        // Maps each load's original id to its id in this ledger.
        let mut ids = HashMap::new();
        for record in published {
            if let Some(same) = unmatched.get_mut(&identity(record)).and_then(Vec::pop) {
                ids.insert(record.id(), same.id());
            }
        }
        for mut extra in unmatched.into_values().flatten().cloned() {
            let decision = OperatorDecision::by("a replay");
            decision.apply(&mut extra.load, Status::RolledBack, runtime);
            self.ledger_changes.withdrawn.push(extra);
        }
        for ReplayStep {
            record,
            original_id,
            ..
        } in &mut self.steps
        {
            record.contract.clone_from(&self.contract.hash);
            match ids.get(original_id) {
                Some(&id) => record.load.id = Some(id),
                None => {
                    // The id of the load that replaced it belongs to another ledger.
                    record.load.replaced_by = None;
                    ledger.insert_load(record)?;
                    self.ledger_changes.adopted.push(record.clone());
                    // The load needs its id now, but must not count as published unless the replay
                    // commits.
                    if !self.session.destination.capabilities().shares_transaction() {
                        let mut waiting = record.clone();
                        waiting.load.set_unpublished(
                            Status::Skipped,
                            ReasonCode::Superseded,
                            "superseded: its replay has not ended",
                        );
                        ledger.set_status(&waiting, runtime.now())?;
                    }
                    ids.insert(*original_id, record.id());
                }
            }
        }
        for (old, new) in &self.displacements {
            if let (Some(&old), Some(&new)) = (ids.get(old), ids.get(new)) {
                self.ledger_changes.displacements.push((old, new));
            }
        }
        Ok(())
    }
}
