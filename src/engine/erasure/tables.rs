//! Erases rows from a feed's tables and undo copies, and keeps the ledger's counts of them right.

use std::collections::{BTreeMap, BTreeSet};

use crate::destination::{Change, Destination, ExistingTable, LOAD_ID, RowValues, Transactions};
use crate::engine::commit::undo_retention::UndoRetention;
use crate::engine::commit::{Commit, Committer};
use crate::engine::load::context::LoadContext;
use crate::engine::loaded_tables::loaded_tables;
use crate::engine::session::Session;
use crate::ledger::{
    CommitRecord, ErasedRows, Ledger, LedgerChange, LoadRecord, Lock, Queue, UndoRecord,
};
use crate::model::{ColumnType, Erased, Erasures, LoadId, Result, RowChanges, TableName};
use crate::read::StoredValues;
use crate::sql::quote;

/// A table of a feed, with the published loads of every queue into it.
pub struct FeedTable {
    pub name: TableName,
    pub loads: Vec<LoadRecord>,
    /// The types of its columns as files are read, which the database's may not tell apart.
    kinds: Vec<(String, ColumnType)>,
}

/// The rows of one table that erasures select.
#[derive(Default)]
struct Scan {
    selected: Vec<RowValues>,
    rows: u64,
    /// `None` counts the rows that have no load's id.
    by_load: BTreeMap<Option<LoadId>, u64>,
    /// The plain values of their keys.
    keys: BTreeSet<Vec<String>>,
}

#[derive(Clone, Copy)]
pub struct TableEraser<'a> {
    context: LoadContext<'a>,
    destination: &'a dyn Destination,
    ledger: &'a Ledger,
    committer: Committer<'a>,
    undo_retention: UndoRetention<'a>,
}

impl<'a> TableEraser<'a> {
    pub fn new(session: &'a Session) -> Self {
        Self {
            context: session.context(),
            destination: &*session.destination,
            ledger: &session.ledger,
            committer: Committer::new(session),
            undo_retention: UndoRetention::new(session),
        }
    }

    /// Returns every table that the queue has published to, under any contract.
    pub fn tables(&self, queue: &Queue) -> Result<Vec<FeedTable>> {
        let mut last_loads = BTreeMap::new();
        for record in self.ledger.published_loads(queue)? {
            last_loads.insert(record.load.table.clone(), record);
        }
        let mut tables = Vec::new();
        for (name, names) in loaded_tables(self.ledger, self.destination)? {
            let Some(last) = names.iter().find_map(|it| last_loads.get(it)) else {
                continue;
            };
            let made = self.ledger.made_table(&name)?.unwrap_or_default();
            let mut kinds: Vec<_> = made
                .columns
                .into_iter()
                .map(|it| (it.name, it.kind))
                .collect();
            let spec = self.ledger.contract_of(last)?.spec;
            kinds.extend(
                spec.columns
                    .iter()
                    .map(|(name, it)| (name.clone(), spec.type_of(it))),
            );
            let loads = self.ledger.published_in(&names)?;
            tables.push(FeedTable { name, loads, kinds });
        }
        Ok(tables)
    }

    /// Finds the erased rows in `table`, which is the feed's table or an undo copy of it.
    fn scan(
        &self,
        of: &FeedTable,
        table: &TableName,
        erasures: &Erasures,
        key: &[String],
    ) -> Result<Scan> {
        let mut scan = Scan::default();
        let Some(existing) = self.destination.describe(table)? else {
            return Ok(scan);
        };
        // The query has each column twice: as a value, and as the text that selects it.
        let (mut names, mut kinds) = (Vec::new(), Vec::new());
        let mut place = |all_names: &[String]| {
            let stored = all_names.iter().find_map(|name| existing.column(name))?;
            let is_named = |name: &str| all_names.iter().any(|it| it.eq_ignore_ascii_case(name));
            let kind = of.kinds.iter().find(|(name, _)| is_named(name));
            kinds.push(
                kind.map(|it| it.1)
                    .or(stored.kind)
                    .unwrap_or(ColumnType::TEXT),
            );
            names.push(stored.name.clone());
            Some(names.len() - 1)
        };
        let mut selectors = Vec::new();
        for values in &erasures.values {
            let places: Option<Vec<_>> = values.columns.iter().map(|it| place(it)).collect();
            selectors.extend(places.map(|places| (values, places, BTreeSet::new())));
        }
        if selectors.is_empty() {
            return Ok(scan);
        }
        let key: Option<Vec<_>> = key
            .iter()
            .map(|it| place(std::slice::from_ref(it)))
            .collect();
        let load_id = place(&[LOAD_ID.to_owned()]);
        let item = |(at, name): (usize, &String)| {
            format!(
                "{} AS v{at}, {} AS t{at}",
                quote(name),
                RowValues::text_of(self.destination, name)
            )
        };
        let items: Vec<_> = names.iter().enumerate().map(item).collect();
        let all = self.destination.select(table, &[]);
        let mut parsers = StoredValues::new(kinds);
        let select = format!("SELECT {} FROM ({all}) AS t", items.join(", "));
        self.context.for_each_row(&select, |row| {
            let text = |at: usize| row[at * 2 + 1].unwrap_or("").to_owned();
            let mut plain = |places: &[usize]| -> Vec<String> {
                let value =
                    |&at: &usize| parsers.plain(at, row[at * 2]).unwrap_or_else(|| text(at));
                places.iter().map(value).collect()
            };
            let mut selectors = selectors.iter_mut();
            if let Some((_, places, found)) = selectors.find(|it| it.0.contains(&plain(&it.1))) {
                found.insert(places.iter().map(|&at| text(at)).collect());
                let load = load_id.and_then(|at| row[at * 2]?.parse().ok());
                *scan.by_load.entry(load).or_default() += 1;
                scan.keys.extend(key.as_deref().map(plain));
                scan.rows += 1;
            }
            Ok(())
        })?;
        for (_, places, values) in selectors.into_iter().filter(|it| !it.2.is_empty()) {
            let columns = places.iter().map(|&at| names[at].clone()).collect();
            scan.selected.push(RowValues { columns, values });
        }
        Ok(scan)
    }

    /// Returns the undo copies that have rows of a table.
    fn undo_copies(&self, table: &FeedTable) -> Result<Vec<TableName>> {
        let mut copies = Vec::new();
        for record in &table.loads {
            let undo = self.ledger.undo_record(record.id())?;
            let tables = undo.and_then(|it| self.destination.undo_tables(&it.undo));
            copies.extend(tables.map(|[saved, _]| saved));
        }
        Ok(copies)
    }

    /// Returns the values of `key` in the erased rows of the tables and their undo copies.
    pub fn keys(
        &self,
        queue: &Queue,
        erasures: &Erasures,
        key: &[String],
    ) -> Result<BTreeSet<Vec<String>>> {
        let mut keys = BTreeSet::new();
        for table in self.tables(queue)? {
            for name in self.undo_copies(&table)?.iter().chain([&table.name]) {
                keys.extend(self.scan(&table, name, erasures, key)?.keys);
            }
        }
        Ok(keys)
    }

    /// Describes each table in which `erasures` can find nothing, because it lacks their columns,
    /// and each that keeps the rows that are deleted from it.
    pub fn unsearchable(&self, queue: &Queue, erasures: &Erasures) -> Result<Vec<String>> {
        let mut found = Vec::new();
        for table in self.tables(queue)? {
            let Some(existing) = self.destination.describe(&table.name)? else {
                continue;
            };
            if existing.traits.keeps_deleted_rows {
                let name = &table.name;
                found.push(format!(
                    "the history of the table {name}; DELETE HISTORY FROM {name} removes it"
                ));
            }
            let has = |names: &Vec<String>| names.iter().any(|it| existing.column(it).is_some());
            if !erasures.values.iter().any(|it| it.columns.iter().all(has)) {
                let name = &table.name;
                found.push(format!("the table {name}, which lacks a column that selects the rows; erase them by another"));
            }
        }
        Ok(found)
    }

    /// Counts what `erasures` would remove from the tables.
    pub fn preview(&self, queue: &Queue, erasures: &Erasures, erased: &mut Erased) -> Result<()> {
        for table in self.tables(queue)? {
            erased.table_rows += self.scan(&table, &table.name, erasures, &[])?.rows;
            for copy in self.undo_copies(&table)? {
                erased.undo_rows += self.scan(&table, &copy, erasures, &[])?.rows;
            }
        }
        Ok(())
    }

    /// Calls `record`, and erases the rows of all the queue's erasures. Where the destination has
    /// transactions, a table that refuses leaves nothing changed or recorded.
    pub fn erase(
        &self,
        queue: &Queue,
        queue_lock: &dyn Lock,
        erased: &mut Erased,
        record: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let mut locks = Vec::new();
        for table in self.tables(queue)? {
            locks.push((
                self.committer.lock_table(queue, queue_lock, &table.name)?,
                table.name,
            ));
        }
        self.committer.together_if_possible(|| {
            self.ledger.transaction(|| {
                record()?;
                self.try_erasures(queue)
            })?;
            let erasures = self.ledger.erasures(queue)?;
            // The loads are read again, since others may have come before the locks were taken.
            for table in self.tables(queue)? {
                for (lock, _) in locks.iter().filter(|(_, name)| *name == table.name) {
                    let erase =
                        |commit: &mut Commit| self.erase_table(commit, &table, &erasures, erased);
                    self.committer.commit(lock, erase)?;
                }
            }
            Ok(())
        })
    }

    /// Fails if a table will refuse the erasures, where their record commits before they do.
    fn try_erasures(&self, queue: &Queue) -> Result<()> {
        if self.destination.capabilities().transactions != Transactions::Own {
            return Ok(());
        }
        let erasures = self.ledger.erasures(queue)?;
        for table in self.tables(queue)? {
            let existing = self.destination.describe(&table.name)?;
            if existing.is_none_or(|existing| existing.referrers.is_empty()) {
                continue;
            }
            let rows = &self.scan(&table, &table.name, &erasures, &[])?.selected;
            if !rows.is_empty() {
                self.destination.prepare(Change::Erase {
                    table: &table.name,
                    rows,
                })?;
                self.destination.abandon();
            }
        }
        Ok(())
    }

    fn erase_table(
        &self,
        commit: &mut Commit,
        table: &FeedTable,
        erasures: &Erasures,
        erased: &mut Erased,
    ) -> Result<CommitRecord> {
        let mut made = self.ledger.made_table(&table.name)?;
        let history = made.as_mut().and_then(|made| made.history.as_mut());
        let mut erase = |name: &TableName| {
            let scan = self.scan(table, name, erasures, &[])?;
            if scan.rows > 0 {
                commit.change(Change::Erase {
                    table: name,
                    rows: &scan.selected,
                })?;
            }
            Ok(scan)
        };
        let mut by_load = BTreeMap::new();
        let mut undo_copies = Vec::new();
        for record in &table.loads {
            let saved = self.erase_undo(record, history.is_some(), &mut erase, &mut undo_copies)?;
            erased.undo_rows += saved.rows;
            for (load, rows) in saved.by_load {
                *by_load.entry(load).or_default() += rows;
            }
        }
        let scan = erase(&table.name)?;
        erased.table_rows += scan.rows;
        if let Some(history) = history {
            history.versions = history.versions.saturating_sub(scan.rows);
        }
        let has_load_id = |it: ExistingTable| it.column(LOAD_ID).is_some();
        let is_stamped = self
            .destination
            .describe(&table.name)?
            .is_some_and(has_load_id);
        let rows_left = |record: &LoadRecord| {
            let id = Some(record.id());
            let of_load = |counts: &BTreeMap<_, u64>| counts.get(&id).copied().unwrap_or(0);
            // Where rows do not say whose they are, any of them may be this load's.
            let lost = if is_stamped {
                of_load(&by_load) + of_load(&scan.by_load)
            } else {
                scan.rows
            };
            (lost > 0).then(|| (record.id(), record.rows_in_table().saturating_sub(lost)))
        };
        Ok(CommitRecord {
            schema: made.map(|made| (table.name.clone(), made)),
            change: Some(LedgerChange::Erased(ErasedRows {
                rows_written: table.loads.iter().filter_map(rows_left).collect(),
                undo_copies,
            })),
        })
    }

    /// Erases from a load's undo data, or drops it. Returns the saved rows that were erased, and
    /// adds the load's new counts to `changed`.
    fn erase_undo(
        &self,
        record: &LoadRecord,
        is_history: bool,
        erase: &mut dyn FnMut(&TableName) -> Result<Scan>,
        changed: &mut Vec<(UndoRecord, Option<RowChanges>)>,
    ) -> Result<Scan> {
        let Some(mut undo_record) = self.ledger.undo_record(record.id())? else {
            return Ok(Scan::default());
        };
        let tables = self.destination.undo_tables(&undo_record.undo);
        let mut saved = Scan::default();
        if let Some([rows, values]) = &tables {
            erase(values)?;
            saved = erase(rows)?;
        }
        // A snapshot would bring the rows back. A history is rolled back from its files.
        if is_history || (tables.is_none() && undo_record.undo.kept) {
            self.undo_retention.drop_undo(&undo_record)?;
        } else if saved.rows > 0 {
            let kept_rows = &mut undo_record.undo.kept_rows;
            *kept_rows = kept_rows.map(|rows| rows.saturating_sub(saved.rows));
            let mut effect = record.effect.clone();
            for (load, rows) in effect.iter_mut().flat_map(|it| &mut it.overwritten) {
                *rows = rows.saturating_sub(*saved.by_load.get(&Some(*load)).unwrap_or(&0));
            }
            changed.push((undo_record, effect));
        }
        Ok(saved)
    }
}
