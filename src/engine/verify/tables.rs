//! Counts each table's rows by `_load_id`, and compares the counts with what its loads did.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::expected_rows::{Expected, expected_rows};
use super::findings::Findings;
use crate::config::Contract;
use crate::destination::{Destination, LOAD_ID};
use crate::engine::commit::Committer;
use crate::engine::load::context::LoadContext;
use crate::engine::loaded_tables::loaded_tables;
use crate::engine::session::Session;
use crate::ledger::{Ledger, LoadRecord, Queue};
use crate::model::decision::Mode;
use crate::model::wording::{count, grouped};
use crate::model::{Difference, DifferenceKind, LoadId, LoadRows, Result, TableName, Undo};
use crate::project::Runtime;

/// Returns whether a process, or `restore_on_hold`, is meant to change the table's rows.
fn is_staging_table(contract: &Contract) -> bool {
    contract.spec.is_consumed() || contract.spec.table.restore_on_hold
}

/// Compares the tables and the undo copies with the ledger.
#[derive(Clone, Copy)]
pub struct TableChecker<'a> {
    runtime: &'a Runtime,
    destination: &'a dyn Destination,
    ledger: &'a Ledger,
    context: LoadContext<'a>,
    committer: Committer<'a>,
}

impl<'a> TableChecker<'a> {
    pub fn new(session: &'a Session) -> Self {
        Self {
            runtime: session.runtime,
            destination: &*session.destination,
            ledger: &session.ledger,
            context: session.context(),
            committer: Committer::new(session),
        }
    }

    /// Checks every table that a queue has loaded into, or every loaded table if `queue` is `None`.
    pub(super) fn check_tables(
        &self,
        queue: Option<&Queue>,
        findings: &mut Findings,
    ) -> Result<()> {
        let mut tables = loaded_tables(self.ledger, self.destination)?;
        if let Some(queue) = queue {
            let records = self.ledger.published_loads(queue)?;
            let wanted: BTreeSet<_> = records
                .into_iter()
                .map(|record| record.load.table)
                .collect();
            tables.retain(|(_, names)| names.iter().any(|name| wanted.contains(name)));
        }
        for (table, names) in &tables {
            let _lock = self.committer.lock_for_comparison(table)?;
            let records = self.ledger.published_in(names)?;
            if let (Some(last), Some(found)) = (records.last(), self.committer.out_of_step(table)?)
            {
                let difference = Difference::of_load(
                    DifferenceKind::TableRows,
                    last,
                    found.identity,
                    found.message,
                );
                findings.add(&last.queue, difference);
            }
            self.check_rows(table, &records, findings)?;
            self.check_undo_copies(&records, findings)?;
        }
        Ok(())
    }

    /// Compares a table's rows with its published loads, or notes why that cannot be done.
    fn check_rows(
        &self,
        table: &TableName,
        records: &[LoadRecord],
        findings: &mut Findings,
    ) -> Result<()> {
        let Some(last) = records.last() else {
            return Ok(());
        };
        let mut contracts = HashMap::new();
        for record in records {
            if !contracts.contains_key(&record.contract) {
                contracts.insert(&record.contract, self.ledger.contract_of(record)?);
            }
        }
        let current_contract = last
            .queue
            .feed()
            .and_then(|feed| self.runtime.config.contract(feed).ok());
        let mut skip = |cause: &str| {
            findings.note(format!("the table {table} is not checked: {cause}"));
            Ok(())
        };
        if is_staging_table(current_contract.unwrap_or(&contracts[&last.contract])) {
            return skip("a process is meant to change it");
        }
        let loads: Vec<_> = records
            .iter()
            .map(|record| (record, contracts[&record.contract].spec.table.mode))
            .collect();
        let expected = expected_rows(&loads);
        let Some(existing) = self.destination.describe(table)? else {
            if let Some(difference) = missing_table(table, last, &loads, &expected) {
                findings.add(&last.queue, difference);
            }
            return Ok(());
        };
        if existing.column(LOAD_ID).is_none() {
            return skip(&format!("it has no {LOAD_ID}"));
        }
        if existing.traits.hides_rows {
            return skip("a row-security policy may hide rows");
        }

        findings.result.tables_checked += 1;
        let found = self.count_rows_by_load(table)?;
        if let Some(history) = self.ledger.made_table(table)?.and_then(|made| made.history) {
            // A late file or a rollback rewrites other loads' versions, so only the sum is known.
            let (found, expected) = (found.values().sum::<u64>(), history.versions);
            if found != expected {
                let gap = i128::from(found) - i128::from(expected);
                let (found, expected) = (count(found, "version"), grouped(expected));
                let difference = Difference::of_load(
                    DifferenceKind::TableRows,
                    last,
                    format!("versions:{table}:{gap}"),
                    format!("the table {table} has {found} and should have {expected}"),
                );
                findings.add(&last.queue, difference);
            }
            return Ok(());
        }
        let by_id: HashMap<_, _> = records.iter().map(|record| (record.id(), record)).collect();
        let ids: BTreeSet<_> = expected.keys().chain(found.keys()).copied().collect();
        for id in ids {
            let expected = expected.get(&id).copied().unwrap_or(Expected::Exactly(0));
            let found = found.get(&id).copied().unwrap_or(0);
            if expected.allows(found) {
                continue;
            }
            let record = by_id.get(&id).copied();
            let file = record.map(|record| record.load.file.clone());
            let (identity, message) =
                describe_row_count(table, id, file.as_deref(), found, expected);
            let owner = record.unwrap_or(last);
            let difference = Difference {
                load_id: Some(id),
                file,
                ..Difference::of_load(DifferenceKind::TableRows, owner, identity, message)
            };
            findings.add(&owner.queue, difference);
        }
        Ok(())
    }

    /// Counts each load's rows. Rows with no `_load_id` are not loadgate's, and are left out.
    fn count_rows_by_load(&self, table: &TableName) -> Result<BTreeMap<LoadId, u64>> {
        let ids = self.destination.select(table, &[LOAD_ID]);
        let sql = format!("SELECT {LOAD_ID}, count(*) FROM ({ids}) AS t GROUP BY {LOAD_ID}");
        let parse_row = |row: &Vec<Option<String>>| {
            let id = row[0].as_ref()?.parse().ok()?;
            let rows = row[1].as_ref()?.parse().ok()?;
            Some((id, rows))
        };
        Ok(self
            .context
            .query(&sql)?
            .rows
            .iter()
            .filter_map(parse_row)
            .collect())
    }

    fn check_undo_copies(&self, records: &[LoadRecord], findings: &mut Findings) -> Result<()> {
        let queues: BTreeSet<_> = records.iter().map(|record| &record.queue).collect();
        for queue in queues {
            for stored in self.ledger.undo_records_of_queue(queue)? {
                let undo = &stored.undo;
                if let Some(record) = records.iter().rfind(|record| record.id() == undo.load)
                    && let Some(message) = self.undo_copy_problem(record, undo)?
                {
                    let identity = format!("undo:{}", record.id());
                    let difference =
                        Difference::of_load(DifferenceKind::UndoCopy, record, identity, message);
                    findings.add(&record.queue, difference);
                }
            }
        }
        Ok(())
    }

    /// Returns what is wrong with the rows that were kept for a load's rollback, if anything is.
    pub fn undo_copy_problem(&self, record: &LoadRecord, undo: &Undo) -> Result<Option<String>> {
        let Some(found) = self.destination.count_saved_rows(undo)? else {
            return Ok(None);
        };
        let expected = match undo.kept_rows {
            Some(rows) if rows != found => grouped(rows),
            None if found == 0 && self.replaced_any_rows(record, undo)? => "some".to_owned(),
            _ => return Ok(None),
        };
        Ok(Some(format!(
            "the undo copy of load {} ({}) has {}, and should have {expected}",
            record.id(),
            record.load.file,
            count(found, "row")
        )))
    }

    /// Returns whether a load replaced any rows. It is for loads of ledger format 1, which did not
    /// count the rows in their undo copies.
    fn replaced_any_rows(&self, record: &LoadRecord, undo: &Undo) -> Result<bool> {
        let contract = self.ledger.contract_of(record)?;
        if is_staging_table(&contract) {
            return Ok(false);
        }
        let table = std::slice::from_ref(&record.load.table);
        let published = self.ledger.published_in(table)?;
        let mut earlier = published
            .iter()
            .take_while(|other| other.id() != record.id());
        let has_rows = |other: &LoadRecord| other.load.rows_loaded > 0;
        Ok(match (&undo.written, contract.spec.table.mode) {
            (LoadRows::All, _) => earlier.last().is_some_and(has_rows),
            (_, Mode::Append) => {
                earlier.any(|other| other.load.replaced_by == Some(record.id()) && has_rows(other))
            }
            _ => false,
        })
    }
}

/// Returns the difference for a table that no longer exists, unless it should have no rows.
fn missing_table(
    table: &TableName,
    last: &LoadRecord,
    loads: &[(&LoadRecord, Mode)],
    expected: &BTreeMap<LoadId, Expected>,
) -> Option<Difference> {
    // After a table is renamed, a correction in the new table replaces a load of the old one.
    let is_replaced = |id: LoadId| {
        loads.iter().any(|(record, mode)| {
            record.id() == id && *mode == Mode::Append && record.load.replaced_by.is_some()
        })
    };
    if expected
        .iter()
        .all(|(id, expected)| expected.rows() == 0 || is_replaced(*id))
    {
        return None;
    }
    let load_count = count(expected.len() as u64, "load");
    Some(Difference::of_load(
        DifferenceKind::TableRows,
        last,
        format!("table:{table}"),
        format!("the table {table} is gone, with the rows of {load_count}"),
    ))
}

/// Returns the identity and the message of a wrong row count. `file` is `None` if the load is not
/// published in this table.
fn describe_row_count(
    table: &TableName,
    id: LoadId,
    file: Option<&str>,
    found: u64,
    expected: Expected,
) -> (String, String) {
    // The identity has the gap and not the counts, because a later load that overwrites some of
    // the rows changes both counts and leaves the gap as it is.
    let gap = i128::from(found) - i128::from(expected.rows());
    let load = match file {
        Some(file) => format!("load {id} ({file})"),
        None => format!("load {id}, which is not published there,"),
    };
    let message = format!(
        "the table {table} has {} of {load} and should have {}",
        count(found, "row"),
        grouped(expected.rows())
    );
    (format!("rows:{table}:{id}:{gap}"), message)
}
