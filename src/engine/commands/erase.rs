//! `erase`: removes a person's rows from all that loadgate keeps, and from every later file.

use std::collections::BTreeSet;

use super::with_queue_lock;
use crate::config::{ColumnSpec, Contract, Mask, random_bytes};
use crate::engine::erasure::{Eraser, TableEraser};
use crate::engine::intake::delivery_records::ledger_is_behind;
use crate::engine::intake::renamed_feed::FeedRenamer;
use crate::engine::load::plan::TargetTable;
use crate::engine::operator_decision::{OperatorDecision, queue_named};
use crate::engine::session::Session;
use crate::ledger::{Queue, TraceEvent};
use crate::model::decision::Mode;
use crate::model::wording::{list, quoted, suggestion};
use crate::model::{ColumnType, Erased, Erasure, Erasures, Error, Result, Selector, TableName};
use crate::project::Runtime;
use crate::read::StoredValues;

/// Options of [`Project::erase`](crate::Project::erase).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct EraseOptions {
    /// Columns and their values. A row is erased if it has them all.
    pub values: Vec<(String, String)>,
    /// Remove the rows. Without it, nothing is changed.
    pub apply: bool,
}

/// `name` is a feed, or a table that was loaded with no contract.
pub fn erase(
    runtime: &Runtime,
    name: &str,
    options: &EraseOptions,
    decision: &OperatorDecision,
) -> Result<Erased> {
    check_request(runtime, options, decision)?;
    let session = &Session::resume(runtime)?;
    FeedRenamer::new(session).follow_renames()?;
    let queue = &queue_named(session, name)?;
    with_queue_lock(session, queue, |lock, _| {
        let (ledger, eraser, tables) = (
            &session.ledger,
            Eraser::new(session),
            TableEraser::new(session),
        );
        // The files of the loads that the ledger has lost would keep the rows.
        let mut lost = ledger.unknown_deliveries()?;
        lost.retain(|it| it.queue == *queue);
        ledger_is_behind(&lost, &[]).pop().map_or(Ok(()), Err)?;
        let erasure = new_erasure(session, queue, &options.values)?;
        let erasures = Erasures::new(std::slice::from_ref(&erasure), &ledger.renames_of(queue)?);
        let mut erased = Erased {
            feed: name.to_owned(),
            applied: options.apply,
            not_erased: tables.unsearchable(queue, &erasures)?,
            out_of_reach: out_of_reach(session, queue)?,
            ..Erased::default()
        };
        if !options.apply {
            tables.preview(queue, &erasures, &mut erased)?;
            eraser.preview_files(queue, &erasures, &mut erased)?;
            return Ok(erased);
        }
        tables.erase(queue, lock, &mut erased, || {
            lock.confirm()?;
            ledger.add_erasure(queue, &erasure)?;
            let columns = list(&erasure.selectors[0].columns);
            let message = format!(
                "rows chosen by {columns} are {}",
                decision.describe("erased")
            );
            ledger.trace(TraceEvent {
                feed: queue.feed().map(str::to_owned),
                ..TraceEvent::new("info", "erase", message, runtime.now())
            })
        })?;
        eraser.finish(queue, lock, &mut erased)?;
        Ok(erased)
    })
}

fn repeated_column(options: &EraseOptions) -> Option<&str> {
    let mut seen = std::collections::HashSet::new();
    let mut columns = options.values.iter().map(|(column, _)| column.as_str());
    columns.find(|column| !seen.insert(*column))
}

fn check_request(
    runtime: &Runtime,
    options: &EraseOptions,
    decision: &OperatorDecision,
) -> Result<()> {
    let reason = decision.reason.as_deref().unwrap_or("");
    // A short value, such as a small number, may be in a reason by chance.
    let is_in_reason = |(_, value): &(String, String)| value.len() > 3 && reason.contains(value);
    if runtime.is_rehearsal() {
        Err(
            Error::config("an erasure changes the archive, so it cannot be rehearsed")
                .with_hint("without --yes it changes nothing"),
        )
    } else if options.values.is_empty() || options.values.iter().any(|it| it.1.trim().is_empty()) {
        Err(Error::config("an erasure needs a column and a value")
            .with_hint("--where COLUMN=VALUE"))
    } else if let Some(column) = repeated_column(options) {
        Err(Error::config(format!(
            "{column} is given twice, and a row must match every --where"
        ))
        .with_hint("erase one value at a time"))
    } else if options.values.iter().any(is_in_reason) {
        Err(
            Error::config("the reason has the value that is to be erased, and the ledger keeps it")
                .with_hint("name the request instead, such as by its ticket"),
        )
    } else {
        Ok(())
    }
}

fn contract_of(session: &Session, queue: &Queue) -> Result<Contract> {
    match (queue.feed(), session.ledger.last_published(queue)?) {
        (None, Some(last)) => session.ledger.contract_of(&last),
        (feed, _) => session.runtime.config.contract(feed.unwrap_or("")).cloned(),
    }
}

/// Hashes the values. Where a key names a person, the keys of the rows that have them count too.
fn new_erasure(session: &Session, queue: &Queue, values: &[(String, String)]) -> Result<Erasure> {
    let contract = contract_of(session, queue)?;
    let earlier = session.ledger.erasure_list(queue)?.pop();
    let mut erasure = Erasure {
        id: hex::encode(random_bytes::<8>()?),
        key: earlier.map_or(hex::encode(random_bytes::<32>()?), |it| it.0.key),
        selectors: Vec::new(),
    };
    let last = session.ledger.last_published(queue)?;
    let loaded_under = last.map(|it| session.ledger.contract_of(&it)).transpose()?;
    let stored_name = |name: &String| stored_name(name, &contract, loaded_under.as_ref());
    let (mut columns, mut spellings) = (Vec::new(), Vec::new());
    for (name, value) in values {
        let (name, spec, kind) = column_named(session, queue, &contract, name)?;
        spellings.push(spellings_of(session, (&name, &spec, kind), value.trim())?);
        columns.push(stored_name(&name));
    }
    let hash_of = |form: usize| erasure.hash(&Vec::from_iter(spellings.iter().map(|it| &it[form])));
    let hashes = (0..SPELLINGS).map(hash_of).collect();
    erasure.selectors.push(Selector { columns, hashes });

    let table = &contract.spec.table;
    let key: Vec<_> = table.key.iter().map(stored_name).collect();
    if matches!(table.mode, Mode::Upsert | Mode::History) && key != erasure.selectors[0].columns {
        let erasures = Erasures::new(&[erasure.clone()], &session.ledger.renames_of(queue)?);
        let mut hashes = BTreeSet::new();
        for values in Eraser::new(session).keys(queue, &erasures, &key)? {
            // A file has a hashed key in the clear, and the table has its hash.
            let specs = table.key.iter().map(|name| contract.spec.columns.get(name));
            let masked = specs
                .zip(&values)
                .map(|(spec, value)| masked(session, spec.and_then(|it| it.mask), value));
            hashes.insert(erasure.hash(&masked.collect::<Result<Vec<_>>>()?));
            hashes.insert(erasure.hash(&values));
        }
        if !hashes.is_empty() {
            erasure.selectors.push(Selector {
                columns: key,
                hashes,
            });
        }
    }
    Ok(erasure)
}

/// Returns a column's former name, if no load has yet carried out the rename in its `was`.
fn stored_name(name: &String, contract: &Contract, loaded_under: Option<&Contract>) -> String {
    let was = contract
        .spec
        .columns
        .get(name)
        .and_then(|it| it.was.as_ref());
    let was_loaded =
        |name: &String| loaded_under.is_some_and(|it| it.spec.columns.contains_key(name));
    was.filter(|was| was_loaded(was) && !was_loaded(name))
        .unwrap_or(name)
        .clone()
}

/// Returns a column by which rows can be erased: its name, its settings, and the type of its values.
fn column_named(
    session: &Session,
    queue: &Queue,
    contract: &Contract,
    name: &str,
) -> Result<(String, ColumnSpec, ColumnType)> {
    let spec = &contract.spec;
    let of_contract = spec
        .columns
        .iter()
        .map(|(name, it)| (name.clone(), it.clone(), spec.value_type(it)));
    let mut columns: Vec<_> = of_contract.collect();
    if let Some(last) = session
        .ledger
        .last_published(queue)?
        .filter(|_| columns.is_empty())
    {
        let table = session
            .destination
            .locate(&TableName::parse(&last.load.table))?;
        let known = TargetTable::find(session.context(), table)?.known();
        let known = known.into_iter().flat_map(|known| known.columns);
        columns.extend(known.map(|it| (it.name, ColumnSpec::default(), it.kind)));
    }
    let Some(column) = columns.iter().find(|it| it.0.eq_ignore_ascii_case(name)) else {
        let known = columns.iter().map(|it| it.0.as_str());
        return Err(
            Error::config(format!("{} has no column {name}", contract.name()))
                .with_hint(suggestion(name, known)),
        );
    };
    if column.1.ignore || matches!(column.1.mask, Some(Mask::Last4 | Mask::Redact)) {
        let message =
            format!("the table does not have the values of {name}, so it cannot find their rows");
        return Err(
            Error::config(message).with_hint("name the rows by another column, such as their key")
        );
    }
    Ok(column.clone())
}

const SPELLINGS: usize = 3;

/// Returns the plain spellings that a value may be stored in: as it was given, after the column's
/// `case`, and after its mask.
fn spellings_of(
    session: &Session,
    (name, spec, kind): (&str, &ColumnSpec, ColumnType),
    value: &str,
) -> Result<[String; SPELLINGS]> {
    let given = StoredValues::new([kind])
        .plain(0, Some(value))
        .ok_or_else(|| {
            Error::config(format!("{name} is {kind}, and {} is not", quoted(value)))
                .with_hint("spell it as the table does, such as 1234.5 or 2026-03-14")
        })?;
    let case = spec.case.filter(|_| spec.map.is_empty());
    let cased = case.map_or_else(|| given.clone(), |case| case.apply(&given));
    let masked = masked(session, spec.mask, &cased)?;
    Ok([given, cased, masked])
}

fn masked(session: &Session, mask: Option<Mask>, value: &str) -> Result<String> {
    match mask {
        Some(mask) => Ok(session
            .runtime
            .read_context
            .masking_key
            .masker(mask)?
            .mask(value)),
        None => Ok(value.to_owned()),
    }
}

fn out_of_reach(session: &Session, queue: &Queue) -> Result<Vec<String>> {
    let mut places = vec![
        "the delivered files in their source or their sender's inbox, and what the sender keeps"
            .to_owned(),
        "what the contract does not read of an archived file, such as its title or other sheets"
            .to_owned(),
        "backups of the database and of the archive, and a bucket's old versions".to_owned(),
        "exports, alerts that were sent, and the tables that processes and rehearsals wrote"
            .to_owned(),
    ];
    places.extend(
        session
            .destination
            .capabilities()
            .keeps_deleted_rows_in
            .map(str::to_owned),
    );
    let tables = TableEraser::new(session).tables(queue)?;
    let loads = tables.iter().flat_map(|table| &table.loads);
    let others = loads
        .filter(|record| record.queue != *queue)
        .map(|record| &record.load);
    let others: BTreeSet<_> = others
        .map(|load| load.feed.as_ref().unwrap_or(&load.table))
        .collect();
    places.extend(others.iter().map(|other| {
        format!("the files of {other}, which loads the same table; erase the rows there as well")
    }));
    Ok(places)
}
