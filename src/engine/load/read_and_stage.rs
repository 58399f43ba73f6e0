//! Reads one load's rows with its table's column types, and stages or discards them.

use std::collections::BTreeMap;

use super::context::LoadContext;
use super::job::Job;
use super::objections::against_versions;
use super::plan::{PlanOptions, PlanResult, TargetTable};
use super::references::References;
use super::versions::{OWN_PASS, Rebuild, Spool};
use crate::destination::Plan;
use crate::ledger::AsRead;
use crate::model::wording::list;
use crate::model::{
    Batch, BatchHook, CheckResult, Column, Error, HookedSink, Load, LoadId, Objection, Reject,
    Result, RowChanges, RuleCount, Sink,
};
use crate::read::Lookups;
use crate::read::{ReadSummary, Reader};
use std::sync::Arc;

/// Where the rows go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RowTarget {
    Nowhere,
    /// The rows stay in [`ReadResult::batches`].
    Memory,
    Stage,
    /// The rows go straight into the table, inside a transaction. Reading stops, with an error of
    /// kind `Held`, as soon as the rows are known to need staging.
    Table,
}

/// A load whose rows have all been read.
pub struct ReadResult {
    pub planned: PlanResult,
    pub summary: ReadSummary,
    /// The rows, if their target was memory.
    pub batches: Vec<Batch>,
    pub as_read: AsRead,
    pub inferred_settings: BTreeMap<String, String>,
    pub warnings: Vec<String>,
    pub rules: Vec<RuleCount>,
    pub checks: Vec<CheckResult>,
    /// The objections that failed checks raised.
    pub failures: Vec<Objection>,
    /// How many of the staged rows are to be written.
    pub rows_to_write: u64,
    /// What the load does to the keys of a history table, whose rows are versions.
    pub key_changes: Option<RowChanges>,
    /// What the load did to the table, if its rows went straight there.
    pub effect: Option<RowChanges>,
    /// A load with a later name date whose rows this one would replace. Only a dry run sets it.
    pub displaces_newer: Option<LoadId>,
}

/// A load whose table's schema and whose files' headers have been read.
pub struct LoadReader<'a> {
    context: LoadContext<'a>,
    job: Job<'a>,
    pub options: PlanOptions<'a>,
    target: TargetTable<'a>,
    pub reader: Reader<'a>,
    references: References,
    erasure_count: u64,
    /// A check queries the file's own rows, which a history's load does not otherwise stage.
    pub stages_file_rows: bool,
    /// The rows of a history's load, from their reading until [`Self::finish`].
    spool: Option<Arc<Spool>>,
}

impl<'a> LoadReader<'a> {
    pub fn open(context: LoadContext<'a>, job: Job<'a>, options: PlanOptions<'a>) -> Result<Self> {
        let table = match options.draft_table {
            Some(draft) => draft.clone(),
            None => context.table(job)?,
        };
        let mut target = TargetTable::find(context, table)?;
        target.rename_columns(&job.contract.spec);
        target.continue_row_numbers(&job.contract.spec, options)?;
        let request = job.request(&context.runtime.read_context);
        let mut references = References::of(context, job, options.earlier_reading)?;
        let erasures = context.history.erasures(&job.record.queue)?;
        let erasure_count = erasures.count;
        let lookups = Lookups {
            references: std::mem::take(&mut references.lookups),
            erasures,
            is_offline: context.offline,
        };
        let reader = Reader::open(request, target.known().as_ref(), lookups)?;
        if let Some(columns) = reader.unmatched_erasure().filter(|_| !options.is_replay) {
            let message = format!(
                "an erasure selects rows by {}, and the contract no longer has that column",
                list(columns)
            );
            return Err(Error::refused(message).with_hint(
                "keep that column in the contract, with `was` if it is renamed, or `ignore = true`",
            ));
        }
        Ok(Self {
            context,
            job,
            options,
            target,
            reader,
            references,
            erasure_count,
            stages_file_rows: false,
            spool: None,
        })
    }

    pub fn plan(&self) -> Result<PlanResult> {
        self.target.plan_load(self.job, &self.reader, self.options)
    }

    pub fn read(&mut self, row_target: RowTarget) -> Result<ReadResult> {
        let result = self.read_with_hook(row_target, |_| None)?;
        self.finish(result, row_target)
    }

    /// Follows [`Self::read_with_hook`]. For a history it works out the versions, and stages them.
    pub fn finish(&mut self, mut result: ReadResult, row_target: RowTarget) -> Result<ReadResult> {
        let PlanResult {
            plan,
            made,
            objections,
            ..
        } = &mut result.planned;
        let (Some(spool), Some(made)) = (self.spool.take(), made) else {
            return Ok(result);
        };
        let mut rules = made.history.clone().unwrap_or_default();
        let rebuild = Rebuild {
            context: self.context,
            open: self.job.open,
            plan,
            made,
            rules: &rules,
        };
        let rebuilt = if self.options.is_replay {
            rebuild.append(self.job.record, &spool)?
        } else {
            rebuild.insert(self.job, &spool)?
        };
        let (changes, keys) = (&rebuilt.changes, &rebuilt.keys);
        plan.deletes = changes.deleted > 0;
        objections.extend(against_versions(self.job, &rebuilt));
        if keys.changes.deleted > 0 && result.summary.rows_rejected > 0 && !rules.keeps_missing {
            let warning = "a key whose row was rejected counts as missing, and is closed";
            result.warnings.push(warning.to_owned());
        }
        let table = &self.job.contract.spec.table;
        let is_closed_by_absence = keys.changes.deleted > result.summary.deletions;
        if is_closed_by_absence && table.delete_when.is_some() && table.missing.is_none() {
            let warning = "keys that the file lacks are closed too; under [table], set missing = \
                           \"keep\" if it has only changes, or \"close\" if it has every key";
            result.warnings.push(warning.to_owned());
        }
        rules.versions = changes.versions_after(rules.versions);
        made.history = Some(rules);
        result.rows_to_write = changes.written;
        result.key_changes = Some(keys.changes.clone());
        if row_target == RowTarget::Stage {
            rebuilt.stage(self.context, plan)?;
        }
        Ok(result)
    }

    /// Returns the hook that keeps a history's rows, and marks or removes the deletions.
    fn row_hook(&mut self, planned: &PlanResult, file_plan: &Plan) -> Result<Option<BatchHook>> {
        let rules = planned.made.as_ref().and_then(|it| it.history.as_ref());
        let rules = rules.filter(|_| !self.context.offline);
        let spool = rules
            .map(|rules| Spool::new(file_plan, rules))
            .transpose()?;
        self.spool = spool.map(Arc::new);
        let (spool, deletes) = (self.spool.clone(), file_plan.deletes);
        if spool.is_none() && self.job.contract.spec.table.delete_when.is_none() {
            return Ok(None);
        }
        Ok(Some(Arc::new(move |batch| {
            spool.iter().for_each(|it| it.add_batch(batch, OWN_PASS));
            if deletes {
                batch.mark_deletions();
            } else {
                batch.remove_deletions();
            }
        })))
    }

    /// Reads the rows in as many passes as needed. Before each pass, `make_hook` returns the hook
    /// that is to see its batches.
    pub fn read_with_hook(
        &mut self,
        row_target: RowTarget,
        mut make_hook: impl FnMut(&[Column]) -> Option<BatchHook>,
    ) -> Result<ReadResult> {
        let destination = self.context.destination;
        let spec = &self.job.contract.spec;
        let give_up = || Error::held("the rows must be staged");
        loop {
            let mut planned = self.plan()?;
            let file_plan = planned.file_plan();
            let row_hook = self.row_hook(&planned, &file_plan)?;
            let offered = self.reader.columns();
            let columns = file_plan.read_columns();
            let mut batches = Vec::new();
            let (mut sink, effect): (Box<dyn Sink>, _) = match row_target {
                RowTarget::Nowhere => (Box::new(()), None),
                RowTarget::Memory => (Box::new(&mut batches), None),
                RowTarget::Stage if self.spool.is_some() && !self.stages_file_rows => {
                    (Box::new(()), None)
                }
                RowTarget::Stage => (destination.stage(&file_plan)?, None),
                RowTarget::Table => destination
                    .write_in_place(&file_plan)
                    .map(|(sink, effect)| (sink, Some(effect)))?,
            };
            let mut rejected = 0;
            let mut on_reject = |_: &Reject| {
                rejected += 1;
                if row_target == RowTarget::Table && !spec.rejects.max.allows(rejected, u64::MAX) {
                    return Err(give_up());
                }
                Ok(())
            };
            let mut hooked = HookedSink {
                tap: make_hook(&columns),
                sink: &mut HookedSink {
                    tap: row_hook,
                    sink: &mut *sink,
                },
            };
            let passed = self.reader.pass(&columns, &mut hooked, &mut on_reject)?;
            drop(sink);
            let summary = match passed {
                Some(summary) => summary,
                None if row_target == RowTarget::Table => return Err(give_up()),
                None => continue,
            };
            planned.plan.deletes &= summary.deletions > 0;
            planned
                .objections
                .extend_from_slice(&self.references.objections);
            let mut references = self.references.outcomes.clone();
            for (outcome, not_found) in references.values_mut().zip(&summary.not_found) {
                outcome.not_found.clone_from(not_found);
            }
            let as_read = AsRead {
                references,
                erasures_applied: if summary.erased.is_empty() {
                    self.erasure_count
                } else {
                    0
                },
                at: self.job.at,
                known: if spec.columns.is_empty() {
                    self.target.known()
                } else {
                    None
                },
                narrowed: offered
                    .into_iter()
                    .zip(columns)
                    .filter(|(offered, read)| offered != read)
                    .collect(),
                figures: BTreeMap::new(),
                profile: self
                    .options
                    .earlier_reading
                    .and_then(|it| it.profile.clone()),
            };
            let fired = spec.rules.iter().zip(&summary.fired);
            return Ok(ReadResult {
                inferred_settings: self.reader.inferred_settings(),
                warnings: [
                    &self.reader.warnings()[..],
                    &planned.warnings,
                    &self.references.warnings,
                    &summary.warnings,
                ]
                .concat(),
                rules: fired
                    .map(|(rule, &fired)| RuleCount {
                        name: rule.to_string(),
                        fired,
                    })
                    .collect(),
                checks: Vec::new(),
                failures: Vec::new(),
                effect: effect.map(|effect| RowChanges {
                    inserted: summary.rows_loaded - summary.deletions,
                    ..effect
                }),
                displaces_newer: None,
                rows_to_write: summary.rows_loaded - summary.deletions,
                key_changes: None,
                as_read,
                planned,
                summary,
                batches,
            });
        }
    }
}

impl ReadResult {
    /// Copies the counts, first rejects, warnings and check results to `load`.
    pub fn copy_into(&self, load: &mut Load) {
        let summary = &self.summary;
        load.rows_read = summary.rows_read;
        load.rows_loaded = summary.rows_loaded;
        load.rows_dropped = summary.rows_dropped;
        load.rows_rejected = summary.rows_rejected;
        load.rejects = summary
            .rejects
            .iter()
            .take(Load::REJECTS_SHOWN)
            .cloned()
            .collect();
        load.members = summary.members.clone();
        load.settled = self.inferred_settings.clone();
        load.warnings = self.warnings.clone();
        load.rules = self.rules.clone();
        load.checks = self.checks.clone();
    }
}
