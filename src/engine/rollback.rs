//! `rollback`: puts a table back as it was before a load.

use super::Project;
use super::recall::Recalled;
use super::session::Session;
use super::settle::{Ruling, wrong_status};
use crate::destination::{Existing, Former, LOAD_ID, Planned, StoredColumn};
use crate::ledger::{Entry, MadeTable, Queue, Undoable};
use crate::model::decision::Mode;
use crate::model::wording::count;
use crate::model::{Error, Load, LoadId, Result, Status, TableName, Written, failpoint};

impl Project {
    /// Undoes the last published load of a feed, or of a table that has none; or the load `id`.
    pub(crate) fn rollback(
        &self,
        name: &str,
        id: Option<LoadId>,
        force: bool,
        ruling: &Ruling,
    ) -> Result<Load> {
        let session = Session::resume(self)?;
        let queue = session.queue_named(name)?;
        let lease = session.lease_queue(&queue)?;
        let nothing = || Error::config(format!("{name} has no published load to roll back"));
        let mut entry = match id {
            Some(id) => session.ledger.entry(id)?,
            None => session.ledger.last_published(&queue)?.ok_or_else(nothing)?,
        };
        if entry.queue != queue {
            return Err(Error::config(format!("load {} is not one of {name}'s", entry.id())));
        } else if entry.load.status != Status::Published {
            return Err(wrong_status(&entry.load, "only a published load can be rolled back"));
        }
        let Some(undoable) = session.ledger.undoable(entry.id())? else {
            let stamped = |it: Existing| it.column(LOAD_ID).is_some();
            let table = session.destination.locate(&TableName::parse(&entry.load.table))?;
            let appended = session.ledger.contract_of(&entry)?.terms.table.mode == Mode::Append;
            let cause = match appended && !session.destination.describe(&table)?.is_none_or(stamped)
            {
                true => "it was appended to a table that has no _load_id",
                false => {
                    "it is past rollback_depth, or a replay has since rebuilt what it replaced"
                }
            };
            return Err(Error::refused(format!("load {} cannot be undone: {cause}", entry.id())));
        };
        let table_lease = session.lease_table(&undoable.undo.table)?;
        ruling.apply(&mut entry.load, Status::RolledBack, "rolled back", self);
        let undone = session.ledger.transaction(|| {
            lease.confirm()?;
            table_lease.confirm()?;
            let warning = session.undo(&entry, &undoable, force)?;
            session.let_go(&undoable)?;
            session.ledger.withdraw(&entry)?;
            failpoint("rollback.written").map(|()| warning)
        });
        // A commit can succeed and its reply be lost, and a second try would undo another load.
        let went_through = || {
            session.ledger.entry(entry.id()).is_ok_and(|it| it.load.status == Status::RolledBack)
        };
        let warning = undone.or_else(|error| if went_through() { Ok(None) } else { Err(error) })?;
        Ok(Load { warnings: warning.into_iter().collect(), ..session.ledger.account(entry)? })
    }
}

impl Session<'_> {
    fn queue_named(&self, name: &str) -> Result<Queue> {
        let of_table = Queue::of_table(&TableName::parse(name));
        if !self.project.feeds.contains_key(name)
            && self.ledger.last_published(&of_table)?.is_some()
        {
            return Ok(of_table);
        } else if !self.project.feeds.contains_key(name) {
            self.project.contract(name)?;
        }
        Ok(Queue::of_feed(name))
    }

    /// Changes the table, and gives a warning if other rows than the load's went too.
    fn undo(&self, entry: &Entry, undoable: &Undoable, force: bool) -> Result<Option<String>> {
        let (id, undo, rows) = (entry.id(), &undoable.undo, entry.load.rows_loaded);
        let (own, all) = self.destination.count_written(undo)?;
        let later = self.ledger.later_in_table(entry)?;
        let displaced =
            || self.ledger.displacements(&entry.queue).map(|all| all.iter().any(|it| it.0 == id));
        let now = self.ledger.made_table(&undo.table)?.map(|made| made.columns).unwrap_or_default();
        let mut before = undoable.made.iter().flat_map(|made| &made.columns);
        let retyped = undo.kept
            && before.any(|was| now.iter().any(|it| it.name == was.name && it.kind != was.kind));
        if let Some(later) = later
            && (own < rows || retyped || undo.written != Written::Stamped || displaced()?)
        {
            return Err(Error::refused(format!(
                "later loads may have changed the rows of load {id}"
            ))
            .with_hint(format!("roll those back first, starting with load {later}")));
        } else if own < rows && !force {
            let message = format!(
                "only {own} of the {} of load {id} are still in {}",
                count(rows, "row"),
                undo.table
            );
            return Err(Error::refused(message).with_hint("--force rolls it back all the same"));
        }
        match undoable.reload {
            Some(before) => {
                self.load_again(&Recalled::of(&self.ledger, self.ledger.entry(before)?)?)?
            }
            None => {
                // Later loads may need the types that this one brought.
                let before = undoable.made.as_ref().filter(|_| later.is_none());
                let former =
                    before.map(|before| self.take_back_shape(&undo.table, before)).transpose()?;
                self.destination.restore(undo, &former.unwrap_or_default())?;
            }
        }
        let others = all.saturating_sub(own.min(rows));
        Ok((others > 0)
            .then(|| format!("{} that had been added since went too", count(others, "row"))))
    }

    /// Records the table's earlier types and key, and says how to get there. Added columns stay.
    fn take_back_shape(&self, table: &TableName, before: &MadeTable) -> Result<Former> {
        let Some(mut made) = self.ledger.made_table(table)? else { return Ok(Former::default()) };
        let existing = self.destination.describe(table)?.unwrap_or_default();
        let mut former = Former {
            key: (made.key != before.key).then(|| before.key.clone()),
            ..Former::default()
        };
        for now in &mut made.columns {
            let was =
                before.columns.iter().find(|was| was.name == now.name && was.kind != now.kind);
            if let Some((was, stored)) = was.zip(existing.column(&now.name)) {
                let stored =
                    StoredColumn { name: stored.name.clone(), ..self.address.native(was.kind) };
                former
                    .retypes
                    .push((Planned::as_stored(stored), std::mem::replace(&mut now.kind, was.kind)));
            }
        }
        made.key.clone_from(&before.key);
        self.ledger.note_made_table(table, &made).map(|()| former)
    }
}
