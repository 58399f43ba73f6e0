//! `diff`: what publishing a load or a file would do to its table's rows, or what a published load
//! did. It writes nothing to the database.

mod compare;
mod published;
mod sides;
mod spool;

use std::path::{Path, PathBuf};

use self::compare::{Comparer, output_columns};
use self::sides::Sides;
use self::spool::{Layout, Side};
use super::load::LoadOptions;
use crate::config::{Contract, ContractSpec, VALID_FROM, VALID_TO};
use crate::destination::{LOAD_ID, Scope};
use crate::engine::intake::candidates::Candidate;
use crate::engine::intake::file_opener::FileOpener;
use crate::engine::intake::given_files::feed_batch;
use crate::engine::intake::readiness::new_record;
use crate::engine::intake::renamed_feed::queue_of;
use crate::engine::load::context::LoadContext;
use crate::engine::load::decide::decide_on;
use crate::engine::load::job::Job;
use crate::engine::load::plan::PlanOptions;
use crate::engine::load::read_and_stage::{LoadReader, RowTarget};
use crate::engine::session::ReadOnlySession;
use crate::ledger::{Arrived, Ledger, LoadRecord};
use crate::model::decision::{Decision, Mode};
use crate::model::wording::{count, list, suggestion};
use crate::model::{Column, ColumnType, DeliveredFile, Diff, Error, LoadId, Result, Status};
use crate::project::Runtime;
use crate::project::storage::Storage;
use crate::source::partial_file;
use crate::write::{FileType, OutputStyle};

/// Options of [`Project::diff`](crate::Project::diff).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DiffOptions {
    /// Match rows by these columns. Default: the contract's key.
    pub key: Vec<String>,
    /// Write every added, changed and removed row to this CSV file, in no particular order.
    pub out: Option<PathBuf>,
}

/// Both sides of a diff, ready to be compared.
struct Collected {
    sides: Sides,
    /// Whether an old row whose key the file lacks leaves the table.
    removes_missing: bool,
    warnings: Vec<String>,
}

pub fn diff_load(runtime: &Runtime, id: LoadId, options: &DiffOptions) -> Result<Diff> {
    let session = ReadOnlySession::open(runtime)?;
    let ledger = session
        .ledger
        .as_ref()
        .ok_or_else(|| Ledger::no_such_load(id))?;
    let mut record = ledger.load_record(id)?;
    let archive = Storage::new(runtime).archive()?;
    let open = Storage::new(runtime).opener(&archive);
    if record.load.status == Status::Published {
        let collected = published::collect(session.context(), ledger, &record, &open, options)?;
        return compare(runtime, &record, collected, options);
    }
    // An approval goes by the contract that held the load, and a retry by today's.
    let contract = match record
        .queue
        .feed()
        .map(|feed| runtime.config.contract(feed))
    {
        Some(Ok(today)) if record.load.status != Status::Held => today.clone(),
        _ => ledger.contract_of(&record)?,
    };
    check_masks(runtime, &record, &contract)?;
    record.arrived.again = true;
    let job = Job {
        record: &record,
        contract: &contract,
        open: &open,
        at: runtime.now(),
    };
    let rehearsal = ReadOnlySession::rehearsal(runtime)?;
    let collected = collect(rehearsal.context(), job, options)?;
    compare(runtime, &record, collected, options)
}

/// A load's file is read under its own contract, which must not show what the feed now masks.
fn check_masks(runtime: &Runtime, record: &LoadRecord, own: &Contract) -> Result<()> {
    let today = record
        .queue
        .feed()
        .and_then(|feed| runtime.config.feeds.get(feed));
    let today = today
        .map(Result::as_ref)
        .transpose()
        .map_err(Error::clone)?;
    match today.and_then(|it| own.spec.unmasked(it.spec.masked_columns())) {
        Some(name) => Err(Error::refused(format!(
            "load {} was read before {name} had a mask",
            record.id()
        ))),
        None => Ok(()),
    }
}

pub fn diff_file(
    runtime: &Runtime,
    path: &Path,
    feed: &str,
    options: &DiffOptions,
) -> Result<Diff> {
    let contract: &Contract = runtime.config.contract(feed)?;
    let batch = feed_batch(
        runtime,
        contract,
        &[path.to_owned()],
        &LoadOptions::default(),
    )?;
    let Ok([candidate]) = <[_; 1]>::try_from(batch.candidates) else {
        return Err(Error::config("a diff is of one file, not of a folder"));
    };
    diff_candidate(runtime, contract, candidate, options)
}

/// Compares a delivery whose files are on this machine.
pub fn diff_candidate(
    runtime: &Runtime,
    contract: &Contract,
    mut candidate: Candidate,
    options: &DiffOptions,
) -> Result<Diff> {
    let session = ReadOnlySession::rehearsal(runtime)?;
    let archive = Storage::new(runtime).archive()?;
    let queue = queue_of(runtime, contract, session.ledger.as_ref(), &archive)?;
    let given = FileOpener::new(&mut candidate)?;
    let arrived = Arrived {
        again: true,
        ..candidate.unhashed()
    };
    let record = new_record(runtime, queue, contract, arrived);
    let open = |file: &DeliveredFile| given.open_or_archived(file, &archive);
    let job = Job {
        record: &record,
        contract,
        open: &open,
        at: runtime.now(),
    };
    compare(
        runtime,
        &record,
        collect(session.context(), job, options)?,
        options,
    )
}

/// Chooses the columns to compare. `is_kept` says which of a stored row's a load leaves as they are.
fn layout_of(
    columns: &[Column],
    spec: &ContractSpec,
    options: &DiffOptions,
    is_kept: impl Fn(&Column) -> bool,
) -> Result<Layout> {
    let key: &[_] = if options.key.is_empty() {
        &spec.table.key
    } else {
        &options.key
    };
    let merges = matches!(spec.table.mode, Mode::Upsert | Mode::History);
    if merges && key != &spec.table.key[..] {
        let message = format!(
            "this feed's loads match rows by {}",
            list(spec.table.key.iter())
        );
        return Err(Error::config(message).with_hint("leave out --key"));
    }
    let by: &[_] = if spec.table.mode == Mode::ReplaceBy {
        &spec.table.by
    } else {
        &[]
    };
    let place = |columns: &[Column], name: &String| {
        columns
            .iter()
            .position(|it| it.name == *name)
            .ok_or_else(|| {
                let hint = suggestion(name, columns.iter().map(|it| it.name.as_str()));
                Error::config(format!("there is no column {name}")).with_hint(hint)
            })
    };
    let of_key = key
        .iter()
        .map(|name| Ok(columns[place(columns, name)?].clone()));
    let mut chosen = of_key.collect::<Result<Vec<_>>>()?;
    // A column such as the file's date differs in every row, and says nothing of the data.
    let is_meta = |it: &Column| {
        spec.columns
            .get(&it.name)
            .is_some_and(|it| it.meta.is_some())
    };
    let is_compared = |it: &&Column| {
        !key.contains(&it.name) && (by.contains(&it.name) || !(is_meta(it) || is_kept(it)))
    };
    chosen.extend(columns.iter().filter(is_compared).cloned());
    if chosen.is_empty() {
        return Err(Error::config(
            "the contract has no column of data to compare",
        ));
    }
    Ok(Layout {
        by: by
            .iter()
            .map(|name| place(&chosen, name))
            .collect::<Result<_>>()?,
        key: key.len(),
        columns: chosen,
    })
}

/// Returns the condition for a history's versions that were valid just before a file's date or,
/// with `inclusive`, on it.
fn valid_around(context: LoadContext, job: Job, inclusive: bool) -> String {
    let at = job.record.arrived.file_date.at;
    // Every database spells a date or a time so that the texts sort as the values do.
    let (moment, size) = match job.contract.spec.validity_type() {
        ColumnType::Date => (at.date().to_string(), 10),
        _ => (at.strftime("%F %T").to_string(), 19),
    };
    let [from, to] = [VALID_FROM, VALID_TO]
        .map(|name| format!("substr({}, 1, {size})", context.destination.as_text(name)));
    let (starts, ends) = if inclusive { ("<=", ">") } else { ("<", ">=") };
    format!("{from} {starts} '{moment}' AND ({VALID_TO} IS NULL OR {to} {ends} '{moment}')")
}

/// Collects the rows of a load that is not published, and those of the table that it would meet.
fn collect(context: LoadContext, job: Job, options: &DiffOptions) -> Result<Collected> {
    let spec = &job.contract.spec;
    let decision = decide_on(context, job, None)?;
    let plan_options = PlanOptions {
        displaces: decision.displaces(),
        ..PlanOptions::default()
    };
    let mut reader = LoadReader::open(context, job, plan_options)?;
    let plan = reader.plan()?.file_plan();
    let is_kept = |column: &Column| {
        let mut planned = plan.columns.iter();
        spec.table.mode == Mode::Upsert
            && planned.any(|it| it.column.name == column.name && !it.updated)
    };
    let mut sides = Err(Error::failed("no row was read"));
    let result = reader.read_with_hook(RowTarget::Nowhere, |columns| {
        let layout = layout_of(columns, spec, options, is_kept);
        sides = layout.map(|layout| Sides::new(layout, plan.renames.clone()));
        Some(sides.as_ref().ok()?.hook(columns, Side::New))
    })?;
    let mut sides = sides?;
    let condition = match (&plan.scope, spec.table.mode) {
        (_, Mode::History) => Some(valid_around(context, job, true)),
        (Scope::Loads(ids), _) => {
            let ids: Vec<_> = ids.iter().map(ToString::to_string).collect();
            Some(format!("{LOAD_ID} IN ({})", ids.join(", ")))
        }
        (Scope::Nothing, Mode::Append) => None,
        _ => Some("1 = 1".to_owned()),
    };
    if let Some(condition) = condition {
        sides.add_old_table(context, &plan.table, &condition)?;
    }
    let mut warnings = Vec::new();
    if let Decision::Superseded { reason, .. } = &decision {
        warnings.push(format!("it would not be loaded, being {reason}"));
    }
    if result.summary.rows_rejected > 0 {
        let rows = count(result.summary.rows_rejected, "rejected row");
        warnings.push(format!("the file is compared without its {rows}"));
    }
    Ok(Collected {
        sides,
        removes_missing: removes_missing(spec),
        warnings,
    })
}

fn removes_missing(spec: &ContractSpec) -> bool {
    let table = &spec.table;
    table.is_whole_in_each_file() || matches!(table.mode, Mode::Append | Mode::ReplaceBy)
}

fn compare(
    runtime: &Runtime,
    record: &LoadRecord,
    collected: Collected,
    options: &DiffOptions,
) -> Result<Diff> {
    let Sides { layout, spool, .. } = &collected.sides;
    let mut diff = Diff {
        load_id: record.load.id,
        file: record.load.file.clone(),
        table: record.load.table.clone(),
        published: record.load.status == Status::Published,
        key: layout.columns[..layout.key]
            .iter()
            .map(|it| it.name.clone())
            .collect(),
        warnings: collected.warnings,
        ..Diff::default()
    };
    let Some(out) = &options.out else {
        Comparer::new(layout, collected.removes_missing, &mut diff, None).compare(spool)?;
        return Ok(diff);
    };
    let path = runtime.config.folder.join(out);
    if !path
        .extension()
        .is_some_and(|it| it.eq_ignore_ascii_case("csv"))
    {
        return Err(Error::config("--out writes CSV, so its name ends in .csv"));
    }
    let partial = partial_file(path.parent().unwrap_or(&path))?;
    let style = OutputStyle {
        spreadsheet: true,
        ..OutputStyle::default()
    };
    let writer = FileType::Csv.start(
        Box::new(partial.as_file().try_clone()?),
        &output_columns(layout),
        &style,
    )?;
    Comparer::new(layout, collected.removes_missing, &mut diff, Some(writer)).compare(spool)?;
    partial.persist(path).map_err(|error| error.error)?;
    Ok(diff)
}
