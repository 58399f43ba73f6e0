//! Takes any load out of a history table, by rebuilding the neighbouring versions without its file.

use jiff::civil::DateTime;

use crate::archive::Archive;
use crate::destination::{Change, Plan, PlannedColumn, StoredColumn};
use crate::engine::commit::Commit;
use crate::engine::commit::undo_retention::UndoRetention;
use crate::engine::load::context::LoadContext;
use crate::engine::load::plan::stored_form::is_validity;
use crate::engine::load::versions::{Rebuild, published_from};
use crate::engine::session::Session;
use crate::ledger::{CommitRecord, LoadRecord, MadeTable};
use crate::model::{Error, Result, TableName};
use crate::project::storage::Storage;

#[derive(Clone, Copy)]
pub struct HistoryRollback<'a> {
    context: LoadContext<'a>,
    archive: &'a Archive,
    undo_retention: UndoRetention<'a>,
}

impl<'a> HistoryRollback<'a> {
    pub fn new(session: &'a Session) -> Self {
        Self {
            context: session.context(),
            archive: &session.archive,
            undo_retention: UndoRetention::new(session),
        }
    }

    /// Changes the table, as part of `commit`.
    pub fn undo(
        &self,
        commit: &mut Commit,
        record: &LoadRecord,
        table: &TableName,
        made: &MadeTable,
    ) -> Result<CommitRecord> {
        let mut rules = made.history.clone().unwrap_or_default();
        let mut plan = self.plan(record, table, made)?;
        let rebuild = Rebuild {
            context: self.context,
            open: &Storage::new(self.context.runtime).opener(self.archive),
            plan: &plan,
            rules: &rules,
            made,
        };
        let rebuilt = rebuild.remove(record)?;
        let changes = &rebuilt.changes;
        rules.versions = changes.versions_after(rules.versions);
        plan.deletes = changes.deleted > 0;
        let rows = changes.written;
        rebuilt.stage(self.context, &plan)?;
        // The other loads' undo data describes versions that are about to change.
        self.undo_retention.drop_all(&record.queue, table)?;
        commit.change(Change::Publish { plan: &plan, rows })?;
        let made = MadeTable {
            history: Some(rules),
            ..made.clone()
        };
        Ok(CommitRecord {
            schema: Some((table.clone(), made)),
            change: None,
        })
    }

    /// Plans an upsert of all the table's columns. Its rows get the id of the last other load.
    fn plan(&self, record: &LoadRecord, table: &TableName, made: &MadeTable) -> Result<Plan> {
        let gone = |what: String| Error::refused(format!("{what} no longer exists"));
        let existing = self.context.destination.describe(table)?;
        let existing = existing.ok_or_else(|| gone(format!("the table {table}")))?;
        let mut known = made.columns.clone();
        known.sort_by_key(|column| is_validity(&column.name));
        let mut columns = Vec::new();
        for column in &known {
            let stored = existing.column(&column.name);
            let stored = stored.ok_or_else(|| gone(format!("the column {}", column.name)))?;
            let mut planned = PlannedColumn::as_stored(StoredColumn::clone(stored));
            planned.column.kind = column.kind;
            columns.push(planned);
        }
        let mut others = published_from(self.context, (&record.queue, table), DateTime::ZERO)?;
        others.retain(|other| other.id() != record.id());
        Ok(Plan {
            load: others.last().unwrap_or(record).id(),
            table: table.clone(),
            key: (0..known.len())
                .filter(|&at| made.key.contains(&known[at].name))
                .collect(),
            columns,
            owned: true,
            has_load_id: true,
            empty_keys_match: true,
            merge: true,
            referrers: existing.referrers,
            traits: existing.traits,
            secondary_stage: true,
            ..Plan::default()
        })
    }
}
