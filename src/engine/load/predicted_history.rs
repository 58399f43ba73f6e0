//! Adds loads that exist only in memory to a [`History`]: those of a dry run, of a group that is
//! not yet committed, or of a unit test.

use std::collections::HashMap;

use jiff::civil::DateTime;

use super::history::History;
use super::past_load::PastLoad;
use crate::ledger::{Ledger, LoadRecord, MadeTable, Previous, Queue, RecentLoad};
use crate::model::{Erasures, LoadId, Result, TableName};
use crate::read::container::without_compression;

/// The recorded history, if there is any, followed by loads that are assumed to be published.
pub struct PredictedHistory<'a> {
    recorded: Option<&'a dyn History>,
    /// The new files of the feed that is being predicted.
    pub arrivals: Vec<LoadRecord>,
    /// The predicted loads, in the order of publishing.
    published: Vec<PastLoad>,
    /// Each load whose rows would be replaced, with the load that would replace them.
    replacements: HashMap<LoadId, LoadId>,
    /// The tables that the predicted loads would make or change.
    pub tables: HashMap<TableName, MadeTable>,
}

impl<'a> PredictedHistory<'a> {
    pub fn after(recorded: Option<&'a dyn History>) -> Self {
        Self {
            recorded,
            arrivals: Vec::new(),
            published: Vec::new(),
            replacements: HashMap::new(),
            tables: HashMap::new(),
        }
    }

    /// Assumes that a load is published, and that it replaces the versions in `displaces`.
    pub fn publish(&mut self, load: PastLoad, displaces: &[LoadId]) {
        for &earlier in displaces {
            self.replacements.insert(earlier, load.record.id());
        }
        self.published.push(load);
    }

    fn ask_recorded<T: Default>(
        &self,
        question: impl FnOnce(&dyn History) -> Result<T>,
    ) -> Result<T> {
        self.recorded.map_or(Ok(T::default()), question)
    }

    fn published_records(&self) -> impl DoubleEndedIterator<Item = &LoadRecord> {
        self.published.iter().map(|load| &load.record)
    }

    fn published_in_series(
        &self,
        record: &LoadRecord,
    ) -> impl DoubleEndedIterator<Item = &PastLoad> {
        let series = record.arrived.facts.series_key();
        self.published.iter().filter(move |load| {
            load.record.queue == record.queue && load.record.arrived.facts.series_key() == series
        })
    }

    fn with_replacements(&self, mut records: Vec<LoadRecord>) -> Vec<LoadRecord> {
        for record in &mut records {
            let predicted = self.replacements.get(&record.id()).copied();
            record.load.replaced_by = record.load.replaced_by.or(predicted);
        }
        records
    }
}

impl History for PredictedHistory<'_> {
    fn priors(&self, record: &LoadRecord) -> Result<Vec<LoadRecord>> {
        let mut priors = self.ask_recorded(|recorded| recorded.priors(record))?;
        // This selects the same loads as the ledger does, so that a long backlog is not copied for
        // each file.
        let series: Vec<_> = self
            .published_in_series(record)
            .map(|load| &load.record)
            .collect();
        let newest = series
            .iter()
            .max_by_key(|other| other.arrived.facts.date.map(|date| date.at));
        let last_ids = [newest, series.last()].map(|other| other.map(|other| other.id()));
        let content = record.arrived.content_sha256();
        let has_same_content = |other: &LoadRecord| {
            other.load.sha256 == record.load.sha256
                || (content.is_some() && other.arrived.content_sha256() == content)
        };
        for other in series {
            if last_ids.contains(&Some(other.id()))
                || other.arrived.delivery == record.arrived.delivery
                || has_same_content(other)
            {
                priors.push(other.clone());
            }
        }
        let is_copy_in_unknown_series = |other: &&LoadRecord| {
            has_same_content(other)
                && other.queue == record.queue
                && other.arrived.facts.has_other_parts(&record.arrived.facts)
        };
        priors.extend(
            self.published_records()
                .filter(is_copy_in_unknown_series)
                .cloned(),
        );
        Ok(self.with_replacements(priors))
    }

    fn other_versions(&self, record: &LoadRecord) -> Result<Vec<LoadRecord>> {
        let mut versions = self.ask_recorded(|recorded| recorded.other_versions(record))?;
        let is_other_version = |other: &&LoadRecord| {
            other.id() != record.id()
                && other.arrived.delivery == record.arrived.delivery
                && other.arrived.facts.series_key() == record.arrived.facts.series_key()
        };
        versions.extend(self.arrivals.iter().filter(is_other_version).cloned());
        Ok(versions)
    }

    fn ended_at_path(&self, queue: &Queue, path: &str) -> Result<Vec<LoadRecord>> {
        let mut ended = self.ask_recorded(|recorded| recorded.ended_at_path(queue, path))?;
        let plain = without_compression(path);
        let is_at_path = |other: &&LoadRecord| {
            other.queue == *queue && without_compression(&other.load.file) == plain
        };
        ended.extend(self.published_records().filter(is_at_path).cloned());
        Ok(self.with_replacements(ended))
    }

    fn ended_with_name(&self, queue: &Queue, name: &str) -> Result<Vec<LoadRecord>> {
        // This is asked only of queues that a run does not load, so none of them is predicted.
        let ended = self.ask_recorded(|recorded| recorded.ended_with_name(queue, name))?;
        Ok(self.with_replacements(ended))
    }

    fn same_content_elsewhere(&self, record: &LoadRecord) -> Result<Vec<LoadRecord>> {
        let mut same = self.ask_recorded(|recorded| recorded.same_content_elsewhere(record))?;
        let identity = record.identity();
        let has_same_rows = |other: &&LoadRecord| {
            other.queue != record.queue
                && other.load.rows_loaded > 0
                && other.identity().has_content_of(&identity)
        };
        same.extend(self.published_records().filter(has_same_rows).cloned());
        same.retain(|other| !self.replacements.contains_key(&other.id()));
        Ok(same)
    }

    fn previous(&self, record: &LoadRecord, which: Previous) -> Result<Option<PastLoad>> {
        let is_version = |load: &PastLoad| {
            which == Previous::OfDelivery && load.record.arrived.delivery == record.arrived.delivery
        };
        if let Some(version) = self
            .published_in_series(record)
            .rfind(|load| is_version(load))
        {
            return Ok(Some(version.clone()));
        }
        let recorded = self.ask_recorded(|recorded| recorded.previous(record, which))?;
        if recorded.as_ref().is_some_and(is_version) {
            return Ok(recorded);
        }
        Ok(self
            .published_in_series(record)
            .next_back()
            .cloned()
            .or(recorded))
    }

    fn last_of_unknown_series(&self, record: &LoadRecord) -> Result<Option<PastLoad>> {
        match self
            .published
            .iter()
            .rfind(|it| it.record.queue == record.queue)
        {
            Some(last)
                if last
                    .record
                    .arrived
                    .facts
                    .has_other_parts(&record.arrived.facts) =>
            {
                Ok(Some(last.clone()))
            }
            Some(_) => Ok(None),
            None => self.ask_recorded(|recorded| recorded.last_of_unknown_series(record)),
        }
    }

    fn recent_loads(&self, record: &LoadRecord, limit: u64) -> Result<Vec<RecentLoad>> {
        let mut loads = self.ask_recorded(|recorded| recorded.recent_loads(record, limit))?;
        let predicted = self.published_in_series(record).rev();
        let predicted =
            predicted.filter(|it| it.record.arrived.file_date.at <= record.arrived.file_date.at);
        let predicted: Vec<_> = predicted.take(limit as usize).collect();
        loads.extend(
            predicted
                .iter()
                .rev()
                .map(|it| RecentLoad::of(&it.record, it.as_read.profile.clone())),
        );
        loads.sort_by_key(|it| it.date);
        Ok(loads.split_off(loads.len().saturating_sub(limit as usize)))
    }

    /// Leaves out predicted loads. They have made no table, so theirs would seem to be dropped.
    fn last_published(&self, queue: &Queue) -> Result<Option<LoadRecord>> {
        self.ask_recorded(|recorded| recorded.last_published(queue))
    }

    fn last_in_table(&self, queue: &Queue, table: &str) -> Result<Option<LoadRecord>> {
        match self
            .published_records()
            .rfind(|last| last.queue == *queue && last.load.table == table)
        {
            Some(last) => Ok(Some(last.clone())),
            None => self.ask_recorded(|recorded| recorded.last_in_table(queue, table)),
        }
    }

    /// Files are predicted in the order of their dates, so no predicted load is newer.
    fn newer_than(&self, record: &LoadRecord) -> Result<Vec<LoadId>> {
        self.ask_recorded(|recorded| recorded.newer_than(record))
    }

    fn made_table(&self, table: &TableName) -> Result<Option<MadeTable>> {
        self.ask_recorded(|recorded| recorded.made_table(table))
    }

    fn dated_from(&self, queue: &Queue, from: DateTime) -> Result<Vec<LoadRecord>> {
        let mut loads = self.ask_recorded(|recorded| recorded.dated_from(queue, from))?;
        let is_wanted = |it: &&LoadRecord| it.queue == *queue && it.arrived.file_date.at >= from;
        loads.extend(self.published_records().filter(is_wanted).cloned());
        Ok(loads)
    }

    fn past_load(&self, record: &LoadRecord) -> Result<PastLoad> {
        let predicted = self
            .published
            .iter()
            .find(|it| it.record.id() == record.id());
        match (predicted, self.recorded) {
            (Some(load), _) => Ok(load.clone()),
            (None, Some(recorded)) => recorded.past_load(record),
            (None, None) => Err(Ledger::no_such_load(record.id())),
        }
    }

    fn erasures(&self, queue: &Queue) -> Result<Erasures> {
        self.ask_recorded(|recorded| recorded.erasures(queue))
    }

    fn predicted(&self) -> &[PastLoad] {
        &self.published
    }

    fn predicted_table(&self, table: &TableName) -> Option<&MadeTable> {
        self.tables.get(table)
    }
}
