//! Fits a load to its table: how each column is stored, and what must change to take it.

mod guards;

use super::assess::Job;
use super::session::View;
use super::study::Aim;
use crate::config::Terms;
use crate::destination::{Existing, LOAD_ID, Plan, Planned, Reshape, Scope, StoredColumn};
use crate::ledger::MadeTable;
use crate::model::decision::Mode;
use crate::model::wording::suggestion;
use crate::model::{Capacity, Column, ColumnType, Error, KnownColumn, Result, TableName};
use crate::read::{Known, Reading};

const LARGE_BYTES: u64 = 2 << 20;

/// A table as it is before a load.
pub struct Target<'a> {
    view: View<'a>,
    table: TableName,
    existing: Option<Existing>,
    /// None if loadgate did not make it, and so may not alter it.
    pub made: Option<MadeTable>,
    rows_before: u64,
}

pub struct Fit {
    pub plan: Plan,
    /// What the ledger is to know of the table afterwards, if that is news.
    pub made: Option<MadeTable>,
    pub warnings: Vec<String>,
}

impl<'a> Target<'a> {
    pub fn find(view: View<'a>, table: TableName) -> Result<Self> {
        let existing = view.destination.describe(&table)?;
        // A table that someone has made again under the same name is theirs.
        let stamped = existing.as_ref().is_some_and(|existing| existing.column(LOAD_ID).is_some());
        let made =
            view.ledger.filter(|_| stamped).map_or(Ok(None), |ledger| ledger.made_table(&table))?;
        Ok(Self { view, table, existing, made, rows_before: 0 })
    }

    /// Row numbers that are the key of a table which keeps its rows go on from the highest there.
    pub fn number_on(&mut self, terms: &Terms, aim: Aim) -> Result<()> {
        let keeps_rows = matches!(terms.table.mode, Mode::Append | Mode::ReplaceBy) && !aim.clears;
        let is_key = |it: &&KnownColumn| {
            it.row_number && terms.columns.is_empty() && terms.table.key[..] == [it.name.as_str()]
        };
        if let Some(column) =
            self.made.iter().flat_map(|made| &made.columns).find(is_key).filter(|_| keeps_rows)
        {
            self.rows_before =
                self.view.destination.highest(&self.table, &column.name, aim.displaces)?;
        }
        Ok(())
    }

    /// The feed whose table it is, by its contract or by its last load.
    pub fn feed(&self) -> Result<Option<&'a str>> {
        let last = self.made.as_ref().and_then(|made| made.feed.as_ref());
        for (name, contract) in &self.view.project.feeds {
            let template = contract.as_ref().ok().map(|it| it.table_template());
            let theirs = template.map(|it| self.view.destination.locate(&it)).transpose()?;
            if last == Some(name) || theirs.is_some_and(|it| it.identity() == self.table.identity())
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
        self.existing.as_ref().is_some_and(|it| !it.referrers.is_empty())
    }

    /// The columns that a contract with none is to read.
    pub fn known(&self) -> Option<Known> {
        if let Some(made) = &self.made {
            return Some(Known {
                columns: made.columns.clone(),
                fixed: false,
                rows_before: self.rows_before,
            });
        }
        let fillable =
            self.existing.as_ref()?.columns.iter().filter(|it| !it.generated && it.name != LOAD_ID);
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

    pub fn fit(&self, job: Job, reading: &Reading, aim: Aim) -> Result<Fit> {
        let terms = &job.contract.terms.table;
        let scope = match terms.mode {
            _ if aim.clears => Scope::All,
            Mode::Replace => Scope::All,
            Mode::ReplaceBy => Scope::By(reading.places("by", &terms.by)?),
            Mode::Append if !aim.displaces.is_empty() => Scope::Loads(aim.displaces.to_vec()),
            Mode::Append | Mode::Upsert => Scope::Nothing,
        };
        let mut referrers =
            self.existing.as_ref().map(|it| it.referrers.clone()).unwrap_or_default();
        // Rows that refer to each other can all go together.
        referrers.retain(|referrer| scope != Scope::All || referrer.table != self.table);
        let key = reading.places("key", &terms.key)?;
        let partitioned: Vec<_> = terms.partition_by.iter().map(|it| it.column.clone()).collect();
        reading.places("partition_by", &partitioned)?;
        let mut fit = Fit {
            plan: Plan {
                load: job.entry.id(),
                table: self.table.clone(),
                columns: Vec::new(),
                create: self.existing.is_none(),
                owned: self.existing.is_none() || self.made.is_some(),
                reshapes: Vec::new(),
                partition_by: terms
                    .partition_by
                    .iter()
                    .filter(|_| aim.into.is_none())
                    .cloned()
                    .collect(),
                stamped: self.existing.as_ref().is_none_or(|it| it.column(LOAD_ID).is_some()),
                merge: (terms.mode == Mode::Upsert && !aim.clears)
                    || (scope != Scope::Nothing && !referrers.is_empty() && !key.is_empty()),
                scope,
                key,
                empty_keys_match: terms.empty_keys == crate::config::EmptyKeys::Match,
                index_key: false,
                spare: aim.spare,
                keeps: aim.keeps,
                referrers,
                passive: self.existing.as_ref().is_some_and(|it| it.passive),
                large: reading.size() > LARGE_BYTES,
                files: reading.paths(),
            },
            made: None,
            warnings: Vec::new(),
        };
        for column in reading.columns() {
            let planned = self.fit_column(job, column, &mut fit)?;
            fit.plan.columns.push(planned);
        }
        for (name, from_all) in reading.absent() {
            self.leave_out(job, name, from_all, &mut fit.plan)?;
        }
        self.guard(job, &fit.plan)?;
        if aim.into.is_none() {
            fit.warnings.extend(self.guard_pushed(job)?);
            fit.warnings.extend(self.lost_rows(job, &fit.plan)?);
        }
        if self.made.is_some() || fit.plan.create {
            fit.made = Some(self.remade(job, reading, &mut fit.plan))
                .filter(|made| Some(made) != self.made.as_ref());
        }
        Ok(fit)
    }

    fn refusal(&self, message: String, hint: &str) -> Error {
        Error::refused(format!("the table {} {message}", self.table)).with_hint(hint)
    }

    fn fit_column(&self, job: Job, column: Column, fit: &mut Fit) -> Result<Planned> {
        let native = |kind| StoredColumn {
            name: self.view.address.column_name(&column.name),
            ..self.view.address.native(kind)
        };
        let (plan, name, kind) = (&mut fit.plan, &column.name, column.kind);
        let found = self.existing.as_ref().map(|existing| existing.column(name));
        let stored = match (found, &self.made) {
            (None, _) => native(kind),
            (Some(None), Some(_)) => {
                plan.reshapes.push(Reshape::Add(plan.columns.len()));
                native(kind)
            }
            (Some(None), None) => {
                let columns =
                    self.existing.iter().flat_map(|it| &it.columns).map(|it| it.name.as_str());
                let message = format!("has no column {name}, and is not loadgate's to alter");
                return Err(self.refusal(message, &suggestion(name, columns)));
            }
            (Some(Some(stored)), _) if stored.generated => {
                return Err(
                    self.refusal(format!("computes its column {name}"), "set ignore = true on it")
                );
            }
            (Some(Some(stored)), _)
                if stored.fixed && plan.merge && !plan.key.contains(&plan.columns.len()) =>
            {
                let message = format!("lets no update change its column {name}");
                return Err(self.refusal(message, "make it the key, or set ignore = true on it"));
            }
            (Some(Some(stored)), made) => {
                let recorded = made
                    .iter()
                    .flat_map(|made| &made.columns)
                    .find(|it| it.name.eq_ignore_ascii_case(name));
                // A column that its owner has altered since is taken as it is.
                let was = recorded
                    .map(|it| it.kind)
                    .filter(|was| native(*was).declared.eq_ignore_ascii_case(&stored.declared));
                let narrower =
                    |was: ColumnType| was.unlimited() == kind.unlimited() && kind.widens_to(was);
                match was {
                    None => stored.clone(),
                    Some(was) if narrower(was) => {
                        StoredColumn { kind: native(was).kind, ..stored.clone() }
                    }
                    Some(was)
                        if was.widens_to(kind) || (plan.scope == Scope::All && !plan.merge) =>
                    {
                        plan.reshapes.push(Reshape::Retype(plan.columns.len(), was));
                        let verb = if was.widens_to(kind) { "widened" } else { "changed" };
                        let spelled = if kind.is_text()
                            && !was.is_text()
                            && plan.scope != Scope::All
                        {
                            "; earlier values are spelled as they were stored, not as they were delivered"
                        } else {
                            ""
                        };
                        fit.warnings
                            .push(format!("column {name} is {verb} from {was} to {kind}{spelled}"));
                        StoredColumn { name: stored.name.clone(), ..native(kind) }
                    }
                    Some(was) => {
                        let hint = format!(
                            "`loadgate replay {}` rebuilds it under the new type",
                            job.contract.name()
                        );
                        return Err(
                            self.refusal(format!("holds {name} as {was}, not {kind}"), &hint)
                        );
                    }
                }
            }
        };
        let column = read_for(&column, &stored).ok_or_else(|| {
            let message =
                format!("holds {name} as {}, which cannot keep a {kind} as it is", stored.declared);
            self.refusal(message, "give the column the table's type in the contract")
        })?;
        Ok(Planned { column, stored, inserted: true, updated: true })
    }

    /// An optional column that the file lacks keeps its stored value, or takes the table's default.
    fn leave_out(&self, job: Job, name: &str, from_all: bool, plan: &mut Plan) -> Result<()> {
        let upsert = job.contract.terms.table.mode == Mode::Upsert;
        if upsert && !from_all {
            return Err(Error::refused(format!(
                "only some of the set's files have the column {name}"
            )));
        }
        let has_default =
            job.contract.terms.columns.get(name).is_some_and(|spec| spec.default.is_some());
        let place = plan.columns.iter().position(|it| it.column.name == name);
        let Some(place) = place.filter(|place| from_all && !plan.key.contains(place)) else {
            return Ok(());
        };
        let planned = &mut plan.columns[place];
        planned.inserted = has_default || !planned.stored.has_default;
        planned.updated = planned.inserted && !upsert;
        // Whether the table takes an empty value then depends on whether the row is new.
        planned.column.capacity.not_null &= planned.updated;
        Ok(())
    }

    /// What loadgate's own table will be like once the plan is carried out.
    fn remade(&self, job: Job, reading: &Reading, plan: &mut Plan) -> MadeTable {
        let feed = job.entry.queue.feed().map(str::to_owned);
        let blank = MadeTable { feed: None, columns: Vec::new(), key: Vec::new() };
        let mut made = MadeTable { feed, ..self.made.clone().unwrap_or(blank) };
        for (mut known, planned) in reading.known_columns().into_iter().zip(&plan.columns) {
            known.kind = planned
                .stored
                .kind
                .filter(|kind| kind.unlimited() == known.kind.unlimited())
                .filter(|kind| Some(*kind) != self.view.address.native(known.kind).kind)
                .unwrap_or(known.kind);
            match made.columns.iter_mut().find(|it| it.name.eq_ignore_ascii_case(&known.name)) {
                Some(earlier) => *earlier = known,
                None => made.columns.push(known),
            }
        }
        // A load with no contract says nothing about the key unless it names one.
        let key = job.contract.terms.table.key.to_vec();
        if key != made.key && (made.feed.is_some() || !key.is_empty()) {
            (made.key, plan.index_key) = (key, true);
        }
        made
    }
}

/// How to read a column so that `stored` holds each value exactly; none if it cannot.
fn read_for(column: &Column, stored: &StoredColumn) -> Option<Column> {
    use ColumnType::{Boolean, Date, Decimal, Float, Integer, Text, Timestamp};
    let mut capacity = Capacity {
        not_null: column.capacity.not_null || stored.capacity.not_null,
        ..stored.capacity
    };
    let kind = match (column.kind, stored.kind) {
        (Text(ours), Some(Text(theirs))) => Text(ours.into_iter().chain(theirs).min()),
        (Decimal(Some((p, s))), Some(Decimal(Some((q, t))))) => {
            Decimal(Some(((p - s).min(q - t) + s.min(t), s.min(t))))
        }
        (Integer, Some(Decimal(Some((p, s))))) => Decimal(Some(((p - s).max(1), 0))),
        (Decimal(None) | Float, Some(limited @ Decimal(_))) => limited,
        (exact @ (Integer | Decimal(_)), Some(Float)) => {
            capacity.significant_digits = Some(if capacity.bits == 32 { 6 } else { 15 });
            capacity.bits = 64;
            if exact == Integer { Decimal(Some((19, 0))) } else { exact }
        }
        (Decimal(_) | Float, Some(Integer)) => Integer,
        (Timestamp, Some(Date)) => Date,
        (ours @ Boolean, Some(Integer))
        | (ours @ Date, Some(Timestamp))
        | (ours @ (Integer | Decimal(_)), Some(Decimal(None)))
        | (ours, None | Some(Text(_))) => ours,
        (ours, Some(theirs)) => (ours == theirs).then_some(ours)?,
    };
    Some(Column { name: column.name.clone(), kind, capacity })
}
