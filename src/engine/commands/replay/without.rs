//! `replay --without`: leaves some published loads out, and records them as rolled back.

use std::collections::BTreeSet;

use super::{Replay, ReplayOptions};
use crate::engine::commands::rollback::consumers_warning;
use crate::ledger::LoadRecord;
use crate::model::{Error, Load, Result, Status, TableName};

impl Replay<'_> {
    /// Marks the loads in `without` as rolled back, and returns the others.
    pub(super) fn withdraw(
        &mut self,
        published: &[LoadRecord],
        options: &ReplayOptions,
    ) -> Result<Vec<LoadRecord>> {
        let mut kept = published.to_vec();
        let Some((ids, decision)) = &options.without else {
            return Ok(kept);
        };
        for id in BTreeSet::from_iter(ids) {
            let Some(mut record) = kept.extract_if(.., |it| it.id() == *id).next() else {
                let message = format!(
                    "load {id} is not a published load of {}",
                    self.contract.name()
                );
                return Err(Error::config(message));
            };
            decision.apply(&mut record.load, Status::RolledBack, self.session.runtime);
            self.ledger_changes.withdrawn.push(record);
            // What it replaced is now replaced by whatever replaced it.
            let successor = self
                .displacements
                .iter()
                .find(|(old, _)| old == id)
                .map(|it| it.1);
            let replaced: Vec<_> = self
                .displacements
                .extract_if(.., |(_, by)| by == id)
                .collect();
            let inherited = replaced
                .iter()
                .filter_map(|(old, _)| Some((*old, successor?)));
            self.displacements.extend(inherited.clone());
            self.ledger_changes.displacements.extend(inherited);
        }
        self.ledger_changes
            .displacements
            .retain(|(_, by)| !ids.contains(by));
        Ok(kept)
    }

    /// Returns the loads that are left out, each with a warning if a process has used it.
    pub(super) fn withdrawn_loads(&self) -> Result<Vec<Load>> {
        let with_warning = |record: &LoadRecord| {
            Ok(Load {
                warnings: Vec::from_iter(consumers_warning(&self.session.ledger, record.id())?),
                ..record.load.clone()
            })
        };
        self.ledger_changes
            .withdrawn
            .iter()
            .map(with_warning)
            .collect()
    }

    /// Fails if a load that is left out has rows in a table that no other file rebuilds.
    pub(super) fn check_withdrawn_tables(&self) -> Result<()> {
        for LoadRecord { load, .. } in &self.ledger_changes.withdrawn {
            let table = self
                .session
                .destination
                .locate(&TableName::parse(&load.table))?;
            if self.steps.iter().all(|step| step.table != table) {
                let message = format!("no other file of this replay goes into {table}");
                return Err(Error::config(message)
                    .with_hint("`loadgate rollback` undoes a table's loads, the last one first"));
            }
        }
        Ok(())
    }

    /// Returns whether the replay takes loads out of the project's own tables.
    pub(super) fn leaves_loads_out(&self) -> bool {
        !self.session.runtime.is_rehearsal() && !self.ledger_changes.withdrawn.is_empty()
    }
}
