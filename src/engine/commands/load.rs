//! `load`: given files, now, under a feed's contract or under none.

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::path::PathBuf;

use crate::archive::Archive;
use crate::config::{Contract, Pattern, TimeFilter};
use crate::engine::intake::Intake;
use crate::engine::intake::archiving::archive_file;
use crate::engine::intake::candidates::{Candidate, new_candidate};
use crate::engine::intake::delivery_records::DeliveryRecords;
use crate::engine::intake::file_opener::open_piped;
use crate::engine::intake::given_files::feed_batch;
use crate::engine::intake::inferred_contracts::inferred_batches;
use crate::engine::load::plan::TargetTable;
use crate::engine::load::queue::QueueOptions;
use crate::engine::session::Session;
use crate::engine::worker::QueueWorker;
use crate::ledger::{Arrived, Ledger, Lock, Queue};
use crate::model::decision::Mode;
use crate::model::{ContentHash, Error, ReasonCode, Report, Result, Status};
use crate::project::Runtime;
use crate::source::{FolderSource, ListedFile, ReadOutcome, Source};

/// The path that stands for standard input or, where a command writes, for standard output.
pub const STDIN: &str = "-";

/// Options of [`Project::load`](crate::Project::load).
///
/// The default infers a table for each file. The table then mirrors its files: a new file adds
/// rows, a changed file replaces its own rows, and a duplicate is skipped.
///
/// ```
/// let mut options = loadgate::LoadOptions::default();
/// options.table = Some("stock".into());
/// options.key = vec!["sku".into()];
/// options.set("format.delimiter", ";");
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LoadOptions {
    /// Load under this feed's contract, whatever the files' names and ages. It excludes the
    /// options below `again`.
    pub feed: Option<String>,
    /// The name of the file on standard input, which gives its date and makes it a delivery that
    /// can be sent again.
    pub name: Option<String>,
    /// Look in the folders below a given folder too.
    pub recursive: bool,
    /// Load a file even if it is a duplicate.
    pub again: bool,
    /// Put all the files into this table, which may be written `schema.name`.
    pub table: Option<String>,
    /// Needed for a table that loadgate did not make. With a `key` it is upsert by default.
    pub mode: Option<Mode>,
    /// The columns that identify a row.
    pub key: Vec<String>,
    pub(crate) keys: toml::Table,
    pub(crate) include: Vec<Pattern>,
    pub(crate) exclude: Vec<Pattern>,
    pub(crate) window: TimeFilter,
    pub(crate) keep_extension: bool,
    /// The file whose columns the table is to have.
    pub(crate) like: Option<PathBuf>,
}

impl LoadOptions {
    /// Sets a key of the contract that is inferred, such as `format.delimiter` or `rejects.max`.
    /// The value is a string, an integer, a boolean or a `Vec` of strings. A wrong key or value
    /// is an error when the files are loaded.
    pub fn set(&mut self, key: &str, value: impl Into<serde_json::Value>) -> &mut Self {
        let (section, key) = key.split_once('.').unwrap_or((key, ""));
        let section = self
            .keys
            .entry(section)
            .or_insert(toml::Table::new().into());
        if let (Some(section), Ok(value)) =
            (section.as_table_mut(), toml::Value::try_from(value.into()))
        {
            section.insert(key.to_owned(), value);
        }
        self
    }

    fn shapes_the_table(&self) -> bool {
        self.table.is_some()
            || self.like.is_some()
            || self.mode.is_some()
            || !self.key.is_empty()
            || !self.keys.is_empty()
    }
}

/// The files archived so far, by path, so that a file whose parts go to several tables is copied
/// only once.
type ArchivedFiles = HashMap<PathBuf, ContentHash>;

/// Files that go through one queue under one contract.
pub struct FileBatch {
    pub queue: Queue,
    pub contract: Contract,
    pub candidates: Vec<Candidate>,
}

/// Loads the given files, and the files in the given folders.
pub fn load(runtime: &Runtime, paths: &[PathBuf], options: &LoadOptions) -> Result<Report> {
    let batches = match &options.feed {
        None => inferred_batches(runtime, paths, options)?,
        Some(_) if options.shapes_the_table() => {
            return Err(
                Error::config("with a feed, the contract alone says how files are loaded")
                    .with_hint("leave out --feed, or put the setting in the contract"),
            );
        }
        Some(feed) => vec![feed_batch(
            runtime,
            runtime.config.contract(feed)?,
            paths,
            options,
        )?],
    };
    for batch in &batches {
        require_enabled(&batch.contract)?;
    }
    let session = Session::open(runtime)?;
    for batch in &batches {
        prepare_target_table(&session, batch, options)?;
    }
    let mut report = load_batches(&session, &batches, options);
    report.errors.extend(session.lost_tables);
    Ok(report)
}

/// Archives, records and loads each batch. An error stops only its own batch.
pub(super) fn load_batches(
    session: &Session,
    batches: &[FileBatch],
    options: &LoadOptions,
) -> Report {
    let loader = FileLoader::new(session);
    let mut report = Report::default();
    let mut archived = ArchivedFiles::new();
    for batch in batches {
        if let Err(error) = loader.load_batch(batch, options, &mut archived, &mut report) {
            report.errors.push(session.runtime.masked(error));
        }
    }
    loader.finish(report)
}

/// Loads the bytes of `reader` as the feed's file `name`.
pub fn load_reader(
    runtime: &Runtime,
    feed: &str,
    name: &str,
    reader: &mut dyn Read,
) -> Result<Report> {
    let contract = runtime.config.contract(feed)?;
    require_enabled(contract)?;
    if contract.spec.needs_marker() {
        let message = format!("the feed {feed} needs a marker file, and a reader is only one file");
        return Err(Error::config(message).with_hint("write the files out, and load those"));
    }
    let files = &contract.spec.files;
    let parsed_name = files
        .pattern
        .iter()
        .find_map(|pattern| pattern.parse_path(name));
    let Some(parsed_name) = parsed_name else {
        return Err(unmatched_name(name, feed));
    };
    let file = ListedFile::piped(name.into(), runtime.now());
    let candidate = new_candidate(runtime, files, file.clone(), parsed_name)?;

    let session = Session::open(runtime)?;
    let queue = Queue::of_feed(contract.name());
    let lock = session.ledger.lock_queue(&queue)?;
    let content =
        archive_file(runtime, &session.archive, reader, &file).map_err(|error| error.at(name))?;
    let arrived = Arrived {
        any_age: true,
        ..candidate.arrived(vec![content])
    };
    let loader = FileLoader::new(&session);
    let mut report = Report::default();
    if let Err(error) = loader.record_and_load(&queue, &*lock, contract, vec![arrived], &mut report)
    {
        report.errors.push(runtime.masked(error));
    }
    drop(lock);
    Ok(loader.finish(report))
}

pub fn unmatched_name(name: &str, feed: &str) -> Error {
    Error::config(format!("`{name}` does not match the pattern of {feed}"))
        .with_hint("the name tells a new delivery from a correction, so it must match")
}

fn require_enabled(contract: &Contract) -> Result<()> {
    if contract.is_enabled() {
        return Ok(());
    }
    let feed = contract.name();
    Err(Error::config(format!(
        "the feed {feed} has enabled = false"
    )))
}

/// Archives, records and loads the files that `load` is given.
struct FileLoader<'a> {
    runtime: &'a Runtime,
    ledger: &'a Ledger,
    archive: &'a Archive,
    intake: Intake<'a>,
    delivery_records: DeliveryRecords<'a>,
    queue_worker: QueueWorker<'a>,
}

impl<'a> FileLoader<'a> {
    fn new(session: &'a Session) -> Self {
        Self {
            runtime: session.runtime,
            ledger: &session.ledger,
            archive: &session.archive,
            intake: Intake::new(session),
            delivery_records: DeliveryRecords::new(session),
            queue_worker: QueueWorker::new(session),
        }
    }

    fn load_batch(
        &self,
        batch: &FileBatch,
        options: &LoadOptions,
        archived: &mut ArchivedFiles,
        report: &mut Report,
    ) -> Result<()> {
        let lock = self.ledger.lock_queue(&batch.queue)?;
        let mut arrivals = Vec::new();
        for candidate in &batch.candidates {
            match self.archive_candidate(&batch.contract, candidate, archived) {
                Ok(arrived) => arrivals.push(Arrived {
                    again: options.again,
                    any_age: true,
                    ..arrived
                }),
                Err(error) => report
                    .errors
                    .push(self.runtime.masked(error.at(candidate.path()))),
            }
        }
        self.record_and_load(&batch.queue, &*lock, &batch.contract, arrivals, report)
    }

    /// Records archived files as pending loads, and then works through their queue.
    fn record_and_load(
        &self,
        queue: &Queue,
        lock: &dyn Lock,
        contract: &Contract,
        mut arrivals: Vec<Arrived>,
        report: &mut Report,
    ) -> Result<()> {
        // The same command after a crash finishes its own loads, and does not add to them.
        let unfinished: HashSet<_> = self
            .ledger
            .open_loads(queue)?
            .into_iter()
            .filter(|record| matches!(record.load.status, Status::Pending | Status::Failed))
            .filter(|record| record.contract == contract.hash)
            .map(|record| {
                (
                    record.load.sha256,
                    record.arrived.delivery,
                    record.arrived.again,
                )
            })
            .collect();
        let given: HashSet<_> = arrivals.iter().map(Arrived::sha256).collect();
        arrivals.retain(|arrived| {
            !unfinished.contains(&(arrived.sha256(), arrived.delivery.clone(), arrived.again))
        });
        self.intake.in_recording_transaction(contract, || {
            if let Some(feed) = queue.feed() {
                self.ledger.register_feed(feed, true)?;
            }
            for arrived in arrivals {
                self.intake.record(queue, contract, arrived)?;
            }
            Ok(())
        })?;
        let options = QueueOptions {
            contract: queue.feed().map(|_| contract),
            ..QueueOptions::default()
        };
        self.queue_worker.work(queue, lock, options, report)?;
        // Whoever names a file takes exit code 0 to mean that it is loaded.
        let waiting = self.ledger.open_loads(queue)?.into_iter().find(|record| {
            record.load.reason_code == Some(ReasonCode::WaitingForEarlierFile)
                && given.contains(&record.load.sha256)
        });
        report.errors.extend(waiting.map(|record| {
            let file = record.load.file;
            Error::held(format!(
                "{file} is not loaded yet: it waits behind an earlier file"
            ))
            .with_hint(
                "`loadgate status` names that file; once it is settled, `loadgate run` goes on",
            )
        }));
        Ok(())
    }

    fn archive_candidate(
        &self,
        contract: &Contract,
        candidate: &Candidate,
        archived: &mut ArchivedFiles,
    ) -> Result<Arrived> {
        let contents = candidate
            .files
            .iter()
            .map(|(file, _)| self.archive_once(file, archived))
            .collect::<Result<_>>()?;
        let mut arrived = candidate.arrived(contents);
        arrived.marker = candidate.marker_text(contract, &FolderSource::new(PathBuf::new()))?;
        if candidate.files[0].0.is_unnamed_pipe() {
            // With no name, it cannot be a new version of an earlier delivery.
            arrived.delivery = format!("pipe:{}", arrived.sha256());
        }
        Ok(arrived)
    }

    fn archive_once(&self, file: &ListedFile, archived: &mut ArchivedFiles) -> Result<ContentHash> {
        if file.is_piped() {
            return archive_file(self.runtime, self.archive, &mut open_piped(file)?, file);
        }
        if let Some(content) = archived.get(&file.native_path) {
            return Ok(content.clone());
        }
        let mut content = None;
        let outcome = FolderSource::new(PathBuf::new()).read(file, &mut |bytes| {
            content = Some(archive_file(self.runtime, self.archive, bytes, file)?);
            Ok(())
        })?;
        match content {
            Some(content) if outcome == ReadOutcome::Whole => {
                archived.insert(file.native_path.clone(), content.clone());
                Ok(content)
            }
            _ => Err(Error::failed("it changed while it was being read")
                .with_hint("try again when it is complete")),
        }
    }

    /// Brings the archive's records up to date, and puts the report's loads in order.
    fn finish(&self, mut report: Report) -> Report {
        let steps = [
            self.delivery_records.write_delivery_records(),
            self.delivery_records.read_delivery_records(),
            self.archive.remove_temporary_files(),
        ];
        for error in steps.into_iter().filter_map(Result::err) {
            report.errors.push(self.runtime.masked(error));
        }
        report.loads.sort_by_key(|load| load.id);
        report
    }
}

/// Stops a load with no contract from writing to a feed's table, or without `--mode` to a table
/// that loadgate did not make. If the table is gone, its earlier loads are marked as replaced.
fn prepare_target_table(session: &Session, batch: &FileBatch, options: &LoadOptions) -> Result<()> {
    if batch.queue.feed().is_some() {
        return Ok(());
    }
    let table = session
        .destination
        .locate(&batch.contract.table_template())?;
    let target = TargetTable::find(session.context(), table.clone()).map_err(Error::config)?;
    if let Some(name) = target.feed()? {
        return Err(
            Error::config(format!("the table {table} belongs to the feed {name}")).with_hint(
                format!("use --feed {name}, or name another table with --table"),
            ),
        );
    }
    match (target.exists(), &target.made, options.mode) {
        (true, None, None) => Err(Error::config(format!(
            "the table {table} exists, and loadgate did not make it"
        ))
        .with_hint("say what to do with its rows: --mode append, replace or upsert")),
        // If the table was dropped, its files' rows are gone, so those files are no longer
        // duplicates.
        (false, ..) => {
            let _lock = session.ledger.lock_queue(&batch.queue)?;
            match session.destination.describe(&table)? {
                None => session.ledger.mark_all_replaced(&batch.queue, 0),
                Some(_) => Ok(()),
            }
        }
        _ => Ok(()),
    }
}
