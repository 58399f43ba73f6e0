//! `after_load`: moves or deletes the source files that are done with.
//!
//! It goes by the ledger and not by what this run loaded, so a run finishes what a killed one left.

use std::collections::HashMap;

use super::intake::Listing;
use super::session::Session;
use crate::config::{AfterLoad, Contract};
use crate::model::{Result, failpoint};
use crate::source::Listed;

impl Session<'_> {
    pub fn tidy(&self, contract: &Contract, listing: &Listing) -> Result<()> {
        let (feed, files) = (contract.name(), &contract.terms.files);
        if files.after_load == AfterLoad::Keep {
            return Ok(());
        }
        let remove = |file: &Listed| match &files.after_load {
            AfterLoad::Move(folder) => listing.source.move_into(file, folder),
            _ => listing.source.delete(file),
        };
        let _lease = self.lease_intake(feed)?;
        let seen = self.ledger.seen(feed)?;
        let others = self
            .project
            .neighbours(files)
            .filter(|other| other.name() != feed && other.is_enabled());
        let others = others
            .map(|other| Ok((other, self.ledger.seen(other.name())?)))
            .collect::<Result<Vec<_>>>()?;
        let by_version: HashMap<&str, &Listed> =
            listing.files.iter().map(|it| (it.version.as_str(), it)).collect();

        let mut removed = Vec::new();
        for file in &listing.files {
            let Some(known) =
                seen.get(&file.path).filter(|it| it.done && it.version == file.version)
            else {
                continue;
            };
            let still_wanted = others.iter().any(|(other, seen)| {
                other.terms.files.read_name(&file.path).is_some()
                    && seen.get(&file.path).is_none_or(|it| it.version != file.version)
            });
            if still_wanted {
                continue;
            }
            // The marker goes first: left behind, it would release the next file half written.
            if let Some(marker) = by_version.get(known.marker.as_str()) {
                remove(marker)?;
                failpoint("after_load.marker_removed")?;
            }
            removed.extend(remove(file)?.then_some(&file.path));
            failpoint("after_load.file_removed")?;
        }
        if removed.is_empty() {
            return Ok(());
        }
        self.ledger
            .transaction(|| removed.iter().try_for_each(|path| self.ledger.forget_seen(feed, path)))
    }
}
