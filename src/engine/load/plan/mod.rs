//! Plans how a load goes into its table: how each column is stored, and what must be altered.

pub mod columns;
pub mod guards;
pub mod retype;
pub mod stored_form;

use std::cell::RefCell;
use std::collections::HashMap;

use super::versions::without_validity;
use crate::config::{Contract, ContractSpec, EmptyKeys};
use crate::destination::{ExistingTable, LOAD_ID, Plan, Scope, StoredColumn, Transactions};
use crate::engine::load::context::LoadContext;
use crate::engine::load::job::Job;
use crate::ledger::AsRead;
use crate::ledger::MadeTable;
use crate::model::decision::Mode;
use crate::model::{ColumnType, Error, KnownColumn, LoadId, Objection, Renames, Result, TableName};
use crate::read::{Known, Reader};

const LARGE_BYTES: u64 = 2 << 20;

/// A table as it is before a load.
pub struct TargetTable<'a> {
    context: LoadContext<'a>,
    table: TableName,
    existing: Option<ExistingTable>,
    /// The ledger's record of the table. It is `None` if loadgate did not make the table, and so
    /// may not alter it.
    pub made: Option<MadeTable>,
    /// The same record as the ledger has it, before any column is renamed.
    recorded: Option<MadeTable>,
    /// The columns that the load renames. `existing` and `made` have the new names already.
    renames: Renames,
    rows_before: u64,
    /// Caches, for each column and new type, a stored value that would change.
    changed_values: RefCell<HashMap<String, Option<String>>>,
}

pub struct PlanResult {
    pub plan: Plan,
    /// The ledger's new record of the table, if the load changes it.
    pub made: Option<MadeTable>,
    pub warnings: Vec<String>,
    /// The objections that come from the table's schema.
    pub objections: Vec<Objection>,
    /// Whether the table is to be made again, without the rows of the earlier loads.
    pub table_was_gone: bool,
    /// Whether the table's rows, and so its undo copies, were stored under other masks.
    pub masks_changed: bool,
}

impl PlanResult {
    /// Returns the plan under which the file's own rows are read and staged.
    pub fn file_plan(&self) -> Plan {
        match self.made.as_ref().and_then(|made| made.history.as_ref()) {
            Some(_) => without_validity(&self.plan),
            None => self.plan.clone(),
        }
    }
}

impl<'a> TargetTable<'a> {
    pub fn find(context: LoadContext<'a>, table: TableName) -> Result<Self> {
        let existing = context.describe(&table)?;
        // A table that someone has made again under the same name is theirs.
        let stamped = existing
            .as_ref()
            .is_some_and(|existing| existing.column(LOAD_ID).is_some());
        let made = if stamped {
            context.history.made_table(&table)?
        } else {
            None
        };
        Ok(Self {
            context,
            table,
            existing,
            recorded: made.clone(),
            made,
            renames: Renames::default(),
            rows_before: 0,
            changed_values: RefCell::default(),
        })
    }

    /// Makes row numbers continue from the table's highest, if they are its key and it keeps its
    /// rows.
    pub fn continue_row_numbers(
        &mut self,
        spec: &ContractSpec,
        options: PlanOptions,
    ) -> Result<()> {
        let keeps_rows =
            matches!(spec.table.mode, Mode::Append | Mode::ReplaceBy) && !options.replaces_all_rows;
        let is_key = |column: &&KnownColumn| {
            column.row_number
                && spec.columns.is_empty()
                && spec.table.key[..] == [column.name.as_str()]
        };
        if keeps_rows
            && let Some(made) = &self.made
            && let Some(column) = made.columns.iter().find(is_key)
        {
            self.rows_before =
                self.context
                    .destination
                    .max_value(&self.table, &column.name, options.displaces)?;
        }
        Ok(())
    }

    /// Returns the feed that the table belongs to, by the feed's contract or by the last load.
    pub fn feed(&self) -> Result<Option<&'a str>> {
        let last = self.made.as_ref().and_then(|made| made.feed.as_ref());
        for (name, contract) in &self.context.runtime.config.feeds {
            let template = contract.as_ref().ok().map(Contract::table_template);
            let theirs = template
                .map(|template| self.context.destination.locate(&template))
                .transpose()?;
            if last == Some(name)
                || theirs.is_some_and(|table| table.identity() == self.table.identity())
            {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }

    pub fn exists(&self) -> bool {
        self.existing.is_some()
    }

    pub fn is_referred_to(&self) -> bool {
        self.existing
            .as_ref()
            .is_some_and(|existing| !existing.referrers.is_empty())
    }

    /// Returns the columns to read if the contract lists none.
    pub fn known(&self) -> Option<Known> {
        let predicted = self.context.history.predicted_table(&self.table);
        if let Some(made) = predicted.or(self.made.as_ref()) {
            let mut columns = made.columns.clone();
            columns.retain(|it| made.history.is_none() || !stored_form::is_validity(&it.name));
            return Some(Known {
                columns,
                fixed: false,
                rows_before: self.rows_before,
            });
        }
        let fillable = self
            .existing
            .as_ref()?
            .columns
            .iter()
            .filter(|column| !column.generated && column.name != LOAD_ID);
        let known = |stored: &StoredColumn| KnownColumn {
            name: stored.name.clone(),
            kind: stored.kind.unwrap_or(ColumnType::TEXT),
            header: None,
            optional: stored.has_default || !stored.capacity.not_null,
            row_number: false,
        };
        Some(Known {
            columns: fillable.map(known).collect(),
            fixed: true,
            rows_before: self.rows_before,
        })
    }

    pub fn plan_load(&self, job: Job, reader: &Reader, options: PlanOptions) -> Result<PlanResult> {
        let table_spec = &job.contract.spec.table;
        let scope = match table_spec.mode {
            _ if options.replaces_all_rows => Scope::All,
            Mode::Replace => Scope::All,
            Mode::ReplaceBy => Scope::By(reader.column_indexes("by", &table_spec.by)?),
            Mode::Append if !options.displaces.is_empty() => {
                Scope::Loads(options.displaces.to_vec())
            }
            Mode::Append | Mode::Upsert | Mode::History => Scope::Nothing,
        };
        let mut referrers = self
            .existing
            .as_ref()
            .map(|existing| existing.referrers.clone())
            .unwrap_or_default();
        // Rows that refer to each other can all go together.
        referrers.retain(|referrer| scope != Scope::All || referrer.table != self.table);
        let mut key = reader.column_indexes("key", &table_spec.key)?;
        let (mut columns, mut known) = (reader.columns(), reader.known_columns());
        let is_history = table_spec.mode == Mode::History;
        if is_history {
            key.push(columns.len());
            self.add_validity(job, &scope, &mut columns, &mut known)?;
        }
        let merges = (is_history || table_spec.mode == Mode::Upsert) && scope == Scope::Nothing;
        let is_meta = |index: &usize| {
            let spec = job.contract.spec.columns.get(&known[*index].name);
            known[*index].row_number || spec.is_some_and(|spec| spec.meta.is_some())
        };
        let partitioned: Vec<_> = table_spec
            .partition_by
            .iter()
            .map(|partition| partition.column.clone())
            .collect();
        let of_file = |name: &String| !(is_history && stored_form::is_validity(name));
        let partitioned: Vec<_> = partitioned.into_iter().filter(of_file).collect();
        reader.column_indexes("partition_by", &partitioned)?;
        let transactions = self.context.destination.capabilities().transactions;
        let mut result = PlanResult {
            plan: Plan {
                load: job.record.id(),
                table: self.table.clone(),
                columns: Vec::new(),
                create: self.existing.is_none(),
                owned: self.existing.is_none() || self.made.is_some(),
                renames: self.renames.clone(),
                column_changes: Vec::new(),
                partition_by: if options.draft_table.is_none() {
                    table_spec.partition_by.to_vec()
                } else {
                    Vec::new()
                },
                has_load_id: self
                    .existing
                    .as_ref()
                    .is_none_or(|existing| existing.column(LOAD_ID).is_some()),
                deletes: merges && self.exists() && table_spec.delete_when.is_some(),
                meta_columns: (0..known.len()).filter(is_meta).collect(),
                merge: merges
                    || (scope != Scope::Nothing && !referrers.is_empty() && !key.is_empty()),
                scope,
                key,
                empty_keys_match: table_spec.empty_keys == EmptyKeys::Match,
                index_key: false,
                is_of_group: false,
                attempt: (transactions == Transactions::Own).then(|| fastrand::u32(..)),
                secondary_stage: options.secondary_stage,
                save_undo: options.save_undo,
                referrers,
                traits: self
                    .existing
                    .as_ref()
                    .map(|existing| existing.traits)
                    .unwrap_or_default(),
                large: reader.size() > LARGE_BYTES,
                files: reader.paths(),
            },
            made: None,
            warnings: self
                .renames
                .0
                .iter()
                .map(|(old, new)| format!("column {old} is renamed to {new}"))
                .collect(),
            objections: Vec::new(),
            table_was_gone: false,
            masks_changed: false,
        };
        let names = self.stored_names(&columns);
        for (column, name) in columns.into_iter().zip(&names) {
            let planned = self.plan_column(job, column, name, &mut result)?;
            result.plan.columns.push(planned);
        }
        for (name, from_all) in reader.absent().filter(|_| !is_history) {
            self.leave_out(job, name, from_all, &mut result.plan)?;
        }
        self.refuse_if_unsafe(job, &result.plan)?;
        result
            .objections
            .extend(self.unmatchable_rows(&result.plan)?);
        if options.draft_table.is_none() {
            result.warnings.extend(self.check_pushed_name(job)?);
            let warning = self.lost_rows_warning(job, &result.plan)?;
            result.table_was_gone = warning.is_some();
            result.warnings.extend(warning);
            result
                .warnings
                .extend(self.former_table_warning(job, &result.plan)?);
            result
                .objections
                .extend(self.respelled_key(job, &result.plan));
        }
        if self.made.is_some() || result.plan.create {
            let mut made = self.table_after_load(job, known, &names, &mut result.plan);
            self.record_stored_form(job, &names, &mut made, &mut result)?;
            result.made = Some(made).filter(|it| is_history || Some(it) != self.recorded.as_ref());
        }
        Ok(result)
    }

    fn refusal(&self, message: String, hint: &str) -> Error {
        Error::refused(format!("the table {} {message}", self.table)).with_hint(hint)
    }

    /// An optional column that the file lacks keeps its stored value, or takes the table's default.
    fn leave_out(&self, job: Job, name: &str, from_all: bool, plan: &mut Plan) -> Result<()> {
        let upsert = job.contract.spec.table.mode == Mode::Upsert;
        if upsert && !from_all {
            return Err(Error::refused(format!(
                "only some of the set's files have the column {name}"
            )));
        }
        if let Some(computed) = job.contract.spec.computed_from(name).filter(|_| upsert) {
            let message = format!(
                "the file lacks {name}, so the table would keep that, and compute {computed} without it"
            );
            return Err(Error::refused(message).with_hint("ask for a file that has the column"));
        }
        let has_default = job
            .contract
            .spec
            .columns
            .get(name)
            .is_some_and(|spec| spec.default.is_some());
        let index = plan
            .columns
            .iter()
            .position(|planned| planned.column.name == name);
        let Some(index) = index.filter(|index| from_all && !plan.key.contains(index)) else {
            return Ok(());
        };
        let planned = &mut plan.columns[index];
        planned.inserted = has_default || !planned.stored.has_default;
        planned.updated = planned.inserted && !upsert;
        // Whether the table takes an empty value then depends on whether the row is new.
        planned.column.capacity.not_null &= planned.updated;
        Ok(())
    }

    /// Returns the ledger's record of the table as it will be once the plan is carried out.
    fn table_after_load(
        &self,
        job: Job,
        known: Vec<KnownColumn>,
        names: &[String],
        plan: &mut Plan,
    ) -> MadeTable {
        let feed = job.record.queue.feed().map(str::to_owned);
        let mut made = MadeTable {
            feed,
            ..self.made.clone().unwrap_or_default()
        };
        for ((known, planned), name) in known.into_iter().zip(&plan.columns).zip(names) {
            let mut known = KnownColumn {
                name: name.clone(),
                ..known
            };
            known.kind = planned
                .stored
                .kind
                .filter(|kind| kind.unlimited() == known.kind.unlimited())
                .filter(|kind| Some(*kind) != self.context.address.native_column(known.kind).kind)
                .unwrap_or(known.kind);
            match made
                .columns
                .iter_mut()
                .find(|column| column.name.eq_ignore_ascii_case(&known.name))
            {
                Some(earlier) => *earlier = known,
                None => made.columns.push(known),
            }
        }
        // A load with no contract says nothing about the key unless it names one.
        let key: Vec<_> = plan.key.iter().map(|&index| names[index].clone()).collect();
        if key != made.key && (made.feed.is_some() || !key.is_empty()) {
            made.key = key;
            plan.index_key = true;
        }
        made
    }
}

/// What a load must do in addition to what its contract says.
#[derive(Clone, Copy, Default)]
pub struct PlanOptions<'a> {
    /// The versions whose rows it replaces.
    pub displaces: &'a [LoadId],
    /// Whether it replaces all the table's rows, whatever its mode.
    pub replaces_all_rows: bool,
    /// See [`Plan::secondary_stage`].
    pub secondary_stage: bool,
    /// See [`Plan::save_undo`].
    pub save_undo: bool,
    /// A draft table to load instead of the load's own table.
    pub draft_table: Option<&'a TableName>,
    /// How the load was read when it was published, if it is being applied again.
    pub earlier_reading: Option<&'a AsRead>,
    /// Whether it is part of a replay, which applies a history's files in the order of their dates.
    pub is_replay: bool,
}

#[cfg(test)]
mod tests;
