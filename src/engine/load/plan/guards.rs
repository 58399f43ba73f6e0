//! Refuses a plan, or warns about it, because of its effect on the rows of other loads.

use super::TargetTable;
use crate::config::{Contract, Pattern};
use crate::destination::{ColumnChange, LOAD_ID, Plan, Scope};
use crate::engine::load::job::Job;
use crate::model::decision::Mode;
use crate::model::{Objection, ReasonCode, Result};

impl TargetTable<'_> {
    /// Returns a warning if the table is gone, as after a move, and had rows that this load does
    /// not replace.
    pub(super) fn lost_rows_warning(&self, job: Job, plan: &Plan) -> Result<Option<String>> {
        let Some(feed) = job.record.queue.feed() else {
            return Ok(None);
        };
        if !plan.create || plan.scope == Scope::All {
            return Ok(None);
        }
        let last = self.context.history.last_published(&job.record.queue)?;
        if last.is_none_or(|last| last.load.table != job.record.load.table) {
            return Ok(None);
        }
        let table = &self.table;
        Ok(Some(format!(
            "the table {table} was not there, so it lacks the earlier loads' rows; \
            `loadgate replay {feed}` brings them back"
        )))
    }

    /// Returns a warning if the contract now names a new table, which lacks the earlier loads'
    /// rows.
    pub(super) fn former_table_warning(&self, job: Job, plan: &Plan) -> Result<Option<String>> {
        let named = job.contract.table_for(&job.record.arrived.facts)?;
        let has_one_table = named == job.contract.table_template();
        let Some(feed) = job.record.queue.feed() else {
            return Ok(None);
        };
        if !plan.create || plan.scope == Scope::All || !has_one_table {
            return Ok(None);
        }
        let last = self.context.history.last_published(&job.record.queue)?;
        let former = last
            .map(|last| last.load.table)
            .filter(|table| *table != named.to_string());
        Ok(former.map(|former| {
            format!(
                "the earlier loads' rows are in the table {former}; \
            `loadgate replay {feed}` loads them into {named}"
            )
        }))
    }

    /// Objects if a key column becomes text. Stored values keep their spelling, so `007` would not
    /// match `7`.
    pub(super) fn respelled_key(&self, job: Job, plan: &Plan) -> Option<Objection> {
        let feed = job.record.queue.feed()?;
        let matched = match &plan.scope {
            Scope::By(by) => by,
            Scope::Nothing if plan.merge => &plan.key,
            _ => return None,
        };
        let column = plan.column_changes.iter().find_map(|change| match change {
            ColumnChange::Retype(index, was) if matched.contains(index) && !was.is_text() => {
                Some(&plan.columns[*index].column).filter(|column| column.kind.is_text())
            }
            _ => None,
        })?;
        let name = &column.name;
        let message = format!(
            "{name} is now text, and its stored values may be spelled differently from the \
            files', so that rows would be doubled; \
            `loadgate replay {feed}` reads them again as text"
        );
        Some(Objection::new(ReasonCode::TableChanged, message).about(name))
    }

    /// Checks a pushed file's name, which its sender chose. It is refused if it selects someone
    /// else's table, and gets a warning if it does not match the dated pattern.
    pub(super) fn check_pushed_name(&self, job: Job) -> Result<Option<String>> {
        let (Some(pushed), Some(feed)) = (&job.record.arrived.pushed, job.record.queue.feed())
        else {
            return Ok(None);
        };
        let named = job.contract.table_for(&job.record.arrived.facts)?;
        let is_own = self
            .made
            .as_ref()
            .is_some_and(|made| made.feed.as_deref() == Some(feed));
        let sender = self
            .context
            .runtime
            .config
            .settings
            .senders
            .get(&pushed.sender);
        if named != job.contract.table_template()
            && self.exists()
            && !is_own
            && sender.is_some_and(|sender| !sender.has_table(&named.to_string()))
        {
            return Err(self.refusal(
                "is not this feed's, nor one of its sender's".to_owned(),
                "check the file's name",
            ));
        }
        let files = &job.contract.spec.files;
        let is_dated = |pattern: &&Pattern| pattern.type_of("").is_some();
        if let Some(pattern) = files.pattern.iter().find(is_dated)
            && files.parse_name(&job.record.load.file).is_none()
        {
            return Ok(Some(format!(
                "its name is not like {pattern}, so it is dated by when it came, \
                and is no other file's new version"
            )));
        }
        Ok(None)
    }

    /// A database with no schemas has one table for all the schemas that the files' names choose.
    fn refuse_if_series_share_the_table(&self, job: Job) -> Result<()> {
        let template = job.contract.table_template();
        let differs_only_by_schema = (template.schema.as_ref())
            .is_some_and(|schema| schema.contains('{') && !template.name.contains(schema));
        if differs_only_by_schema
            && self.table.schema.is_none()
            && job.contract.spec.table.is_whole_in_each_file()
            && !self.context.lacks_other_tables()
        {
            return Err(self.refusal(
                "would be one table for every schema, since this database has no schemas"
                    .to_owned(),
                "put the part of the file's name in `name` under [table], and not in `schema`",
            ));
        }
        Ok(())
    }

    /// Refuses a plan that the table could not carry out, or that would harm another feed.
    pub(super) fn refuse_if_unsafe(&self, job: Job, plan: &Plan) -> Result<()> {
        if matches!(plan.scope, Scope::Loads(_)) && !plan.has_load_id {
            let message = format!(
                "has no column {LOAD_ID}, so an earlier version's rows cannot be told apart"
            );
            return Err(self.refusal(
                message,
                "add that column as a bigint, or use replace_by or upsert",
            ));
        }
        self.refuse_if_series_share_the_table(job)?;
        // Where a file's name chooses the table, only the table's record says whose it is.
        let last_feed = self.made.as_ref().and_then(|made| made.feed.as_deref());
        let has_chosen_it = |other: &Contract| {
            other.table_template().name.contains('{') && last_feed == Some(other.name())
        };
        let owns = |other: &&Contract| {
            let table = other.table_template();
            let located = self.context.destination.locate(&table);
            Some(other.name()) != job.record.queue.feed()
                && (plan.scope == Scope::All
                    || matches!(other.spec.table.mode, Mode::Replace | Mode::History))
                && (has_chosen_it(other) || located.is_ok_and(|table| table == self.table))
        };
        let similar = |other: &&Contract| {
            other
                .table_template()
                .name
                .eq_ignore_ascii_case(&self.table.name)
                || has_chosen_it(other)
        };
        match self
            .context
            .runtime
            .config
            .enabled()
            .filter(similar)
            .find(|other| other.hash != job.contract.hash && owns(other))
        {
            Some(other) => Err(self.refusal(
                format!("is the feed {}'s", other.name()),
                "replace mode would erase its rows",
            )),
            None => Ok(()),
        }
    }
}
