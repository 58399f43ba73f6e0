//! Applies a window's files to the table's versions, key by key, and collects the difference.

use super::change_set::ChangeSet;
use super::inputs::TextSpooler;
use super::one_key::{KeyCounts, Versions};
use super::spool::{Entry, Origin, Spool, Spooled};
use super::timeline::{Start, Window};
use super::{OWN_PASS, Rebuild};
use crate::destination::{Plan, Scope};
use crate::engine::load::context::LoadContext;
use crate::engine::load::past_load::PastLoad;
use crate::ledger::LoadRecord;
use crate::model::{Error, ErrorKind, LoadId, Result};

/// The difference between the table's versions and those that it is to have.
pub struct Rebuilt {
    pub(super) spooled: Spooled,
    pub changes: ChangeSet,
    pub keys: KeyCounts,
    /// The version of the same delivery and date whose place the load takes.
    pub replaces: Option<LoadRecord>,
}

impl Rebuilt {
    pub fn stage(mut self, context: LoadContext, plan: &Plan) -> Result<()> {
        let mut sink = context.destination.stage(plan)?;
        self.changes.write(self.spooled, plan, &mut *sink)
    }
}

impl Rebuild<'_> {
    /// Spools the window's other files. Returns, for each pass, the index of the file that it read,
    /// unless it was given up.
    fn add_files(
        &self,
        window: &Window,
        own: Option<LoadId>,
        rows: &mut TextSpooler,
    ) -> Result<Vec<Option<usize>>> {
        let mut file_of_pass = vec![None];
        for (index, (_, record)) in window.files.iter().enumerate() {
            if Some(record.id()) == own {
                file_of_pass[OWN_PASS] = Some(index);
                continue;
            }
            let load = self.context.history.past_load(record)?;
            let mut pass = file_of_pass.len() - 1;
            self.check_masks(&load)
                .and_then(|()| {
                    rows.add_file(
                        self.context,
                        (&load, self.open),
                        &self.made.renames,
                        &mut pass,
                    )
                })
                .map_err(|error| unreadable_neighbour(record, &error))?;
            file_of_pass.resize(pass, None);
            file_of_pass.push(Some(index));
        }
        Ok(file_of_pass)
    }

    /// A file is read under its own contract, which must not put clear values in a masked column.
    fn check_masks(&self, load: &PastLoad) -> Result<()> {
        let (spec, renames) = (&load.contract.spec, &self.made.renames);
        for name in self.made.masks.keys() {
            let names = renames.all_names(name);
            let mut columns = names.iter().filter_map(|name| spec.columns.get(name));
            if spec.columns.is_empty() || columns.any(|it| it.mask.is_none() && !it.ignore) {
                return Err(
                    Error::refused(format!("it was loaded before {name} had a mask")).with_hint(
                        "replay the feed; or, if that load has been replaced, roll it back first",
                    ),
                );
            }
        }
        Ok(())
    }

    /// `own` is the load whose rows are in `spool` already.
    pub(super) fn compare(
        &self,
        window: &Window,
        spool: &Spool,
        own: Option<LoadId>,
    ) -> Result<Rebuilt> {
        let mut rows = TextSpooler::new(spool, self.plan);
        let file_of_pass = self.add_files(window, own, &mut rows)?;
        if window.from != Start::Nothing && !self.plan.create && self.plan.scope != Scope::All {
            rows.add_table(self.context, window)?;
        }
        rows.flush();
        let own_file = file_of_pass[OWN_PASS];
        let mut spooled = spool.finish()?;
        let mut changes = ChangeSet::new(&spooled);
        let mut keys = KeyCounts::default();
        let (mut stored, mut states, mut versions) = (Vec::new(), Vec::new(), Versions::default());
        spooled.for_each_key(|entries| {
            stored.clear();
            stored.extend(entries.iter().filter_map(Entry::version));
            stored.sort_unstable_by_key(|version| version.from);
            // Each file that says something of the key, with its row, or `None` if it closes it.
            states.clear();
            states.extend(entries.iter().filter_map(|entry| match entry.origin {
                Origin::File { pass, is_deletion } => Some((
                    file_of_pass[pass]?,
                    Some(entry.row).filter(|_| !is_deletion),
                )),
                Origin::Table { .. } => None,
            }));
            if !self.rules.keeps_missing {
                states.extend((0..window.files.len()).map(|file| (file, None)));
            }
            states.sort_by_key(|(file, _)| *file);
            states.dedup_by_key(|(file, _)| *file);

            versions.start(&stored, window);
            let before_own = states.partition_point(|(file, _)| Some(*file) < own_file);
            let (before, after) = states.split_at(before_own);
            for &(file, row) in before {
                versions.set(window.files[file].0, row);
            }
            let own_state = after.first().filter(|(file, _)| Some(*file) == own_file);
            versions.count(own_state.map(|(_, row)| *row), &mut keys);
            for &(file, row) in after {
                versions.set(window.files[file].0, row);
            }
            versions.finish(&stored, window);
            if let Some(file) = own_file {
                versions.count_closed_in_table(&stored, window.files[file].0, &mut keys);
            }
            changes.add(&stored, &versions.0)
        })?;
        Ok(Rebuilt {
            spooled,
            changes,
            keys,
            replaces: None,
        })
    }
}

fn unreadable_neighbour(record: &LoadRecord, cause: &Error) -> Error {
    let (id, file) = (record.id(), &record.load.file);
    let place = format!("the history around it needs load {id} ({file})");
    match cause.kind() {
        ErrorKind::Failed => Error::failed(cause.message()).at(place).with_hint(
            "if that file was pruned, deliver it again, which puts it back in the archive",
        ),
        _ => cause.clone().at(place),
    }
}
