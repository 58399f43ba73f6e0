//! Reads a sample file, and collects its columns, format and first values.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::{Arc, Mutex};

use xxhash_rust::xxh3::xxh3_64;

use super::pattern::pattern_for;
use crate::config::layout_files::{ImportedLayout, read_section};
use crate::engine::commands::load::LoadOptions;
use crate::engine::intake::file_opener::FileOpener;
use crate::engine::intake::inferred_contracts::inferred_batches;
use crate::engine::intake::readiness::new_record;
use crate::engine::load::job::Job;
use crate::engine::load::plan::PlanOptions;
use crate::engine::load::read_and_stage::{LoadReader, RowTarget};
use crate::engine::session::ReadOnlySession;
use crate::ledger::Queue;
use crate::model::{Batch, Error, KnownColumn, Result, distinct_names, locked};
use crate::project::Runtime;

/// How many of the sample's rows are used to propose checks.
const SAMPLED_ROWS: usize = 2000;
/// How many of a sample's values are hashed, to compare it with another sample.
const HASHED_VALUES: usize = 4_000_000;

#[derive(Default)]
pub struct Sample {
    /// The file's name.
    pub file: String,
    pub pattern: String,
    pub source: Option<String>,
    pub columns: Vec<KnownColumn>,
    /// The layout from a `Schema.ini` or a format file. Its columns are matched by position.
    pub layout: ImportedLayout,
    /// The format settings that were detected from the file.
    pub detected: BTreeMap<String, String>,
    pub rows: u64,
    /// Each column's first values.
    pub(super) values: BTreeMap<String, Vec<String>>,
    /// A hash of each column's values, for many more rows.
    pub(super) hashes: BTreeMap<String, Vec<u64>>,
    /// The keys of each column that another tool's schema gives, besides its type.
    pub column_keys: BTreeMap<String, toml::Table>,
    /// The columns that such a schema calls unique.
    pub unique: Vec<String>,
    pub warnings: Vec<String>,
}

/// What is kept of one column's values.
#[derive(Clone, Default)]
struct Seen {
    texts: Vec<String>,
    hashes: Vec<u64>,
}

impl Seen {
    fn add(&mut self, text: String) {
        let hash = if text.is_empty() {
            Sample::EMPTY
        } else {
            xxh3_64(text.as_bytes())
        };
        self.hashes.push(hash);
        if self.texts.len() < SAMPLED_ROWS {
            self.texts.push(text);
        }
    }
}

impl Sample {
    /// The hash of an empty value.
    pub(super) const EMPTY: u64 = 0;

    pub(super) fn from_layout(pattern: String, layout: ImportedLayout) -> Self {
        let headers: Vec<_> = layout
            .columns
            .values()
            .map(|(name, _)| name.clone())
            .collect();
        let kinds = layout
            .columns
            .values()
            .map(|(_, keys)| keys.get("type")?.as_str()?.parse().ok());
        let column = |(name, kind): (_, Option<_>)| KnownColumn {
            name,
            kind: kind.unwrap_or(crate::model::ColumnType::TEXT),
            header: None,
            optional: false,
            row_number: false,
        };
        let columns = distinct_names(&headers, [])
            .into_iter()
            .zip(kinds)
            .map(column)
            .collect();
        Self {
            pattern,
            columns,
            warnings: layout.warnings.clone(),
            layout,
            ..Self::default()
        }
    }

    /// Returns how many distinct values were seen in a column, and how many values in all.
    pub(super) fn value_counts(&self, column: &str) -> (usize, usize) {
        self.values
            .get(column)
            .map_or((0, 0), |seen| (BTreeSet::from_iter(seen).len(), seen.len()))
    }

    pub fn has_values(&self, column: &str) -> bool {
        self.values
            .get(column)
            .is_some_and(|seen| seen.iter().any(|value| !value.is_empty()))
    }
}

pub fn read_sample(runtime: &Runtime, path: &Path, options: &LoadOptions) -> Result<Sample> {
    if runtime.config.folder.join(path).is_dir() {
        return Err(Error::config("a sample is one file, not a folder"));
    }
    let options = LoadOptions {
        table: Some("sample".to_owned()),
        ..options.clone()
    };
    let mut batch = inferred_batches(runtime, &[path.to_owned()], &options)?.remove(0);
    let candidate = &mut batch.candidates[0];
    let pattern = pattern_for(&candidate.files[0].0.native_path);
    let layout = candidate
        .schemas
        .values()
        .next()
        .map(|section| read_section(section))
        .transpose()?
        .unwrap_or_default();
    let given = FileOpener::new(candidate)?;
    let contract = &mut batch.contract;
    // Read it as a feed would: one sheet, and any member of an archive.
    if options
        .keys
        .get("format")
        .is_none_or(|format| format.get("sheet").is_none())
    {
        contract.spec.format.sheet = None;
    }
    contract.spec.files.members.0.clear();
    let record = new_record(
        runtime,
        Queue::of_feed(contract.name()),
        contract,
        candidate.unhashed(),
    );
    let job = Job {
        record: &record,
        contract,
        open: &|file| given.open(file),
        at: runtime.now(),
    };
    let session = ReadOnlySession::offline(runtime)?;
    let values = Arc::new(Mutex::new(Vec::<Seen>::new()));
    let outcome = LoadReader::open(session.context(), job, PlanOptions::default())?
        .read_with_hook(RowTarget::Nowhere, |columns| {
            let values = values.clone();
            *values.lock().ok()? = vec![Seen::default(); columns.len()];
            Some(Arc::new(move |batch: &mut Batch| {
                let Ok(mut values) = values.lock() else {
                    return;
                };
                let room = (HASHED_VALUES / values.len()).saturating_sub(values[0].hashes.len());
                for (cells, _) in batch.rows().take(room) {
                    for (seen, cell) in values.iter_mut().zip(cells) {
                        seen.add(batch.cell_text(*cell));
                    }
                }
            }))
        })?;
    let mut warnings = outcome.warnings;
    let rejected = outcome.summary.rows_rejected;
    warnings.extend(outcome.summary.rejects.first().map(|first| {
        format!("{rejected} of the sample's rows would be rejected. The first: {first}")
    }));
    let columns = outcome
        .planned
        .made
        .map(|made| made.columns)
        .unwrap_or_default();
    let mut sample = Sample {
        file: path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned(),
        pattern,
        layout,
        detected: outcome.inferred_settings,
        rows: outcome.summary.rows_loaded,
        warnings,
        ..Sample::default()
    };
    for (column, seen) in columns.iter().zip(std::mem::take(&mut *locked(&values))) {
        sample.values.insert(column.name.clone(), seen.texts);
        sample.hashes.insert(column.name.clone(), seen.hashes);
    }
    let columns = columns.into_iter().map(|it| KnownColumn {
        optional: false,
        ..it
    });
    Ok(Sample {
        columns: columns.collect(),
        ..sample
    })
}
