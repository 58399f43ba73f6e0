//! `validate`: says what a load would do. It writes nothing.

use std::io::Read;
use std::path::{Path, PathBuf};

use super::load::{FileBatch, LoadOptions};
use crate::config::Contract;
use crate::engine::intake::candidates::Candidate;
use crate::engine::intake::file_opener::FileOpener;
use crate::engine::intake::given_files::feed_batch;
use crate::engine::intake::inferred_contracts::inferred_batches;
use crate::engine::intake::readiness::new_record;
use crate::engine::intake::renamed_feed::queue_of;
use crate::engine::load::context::LoadContext;
use crate::engine::load::decide::decide_on;
use crate::engine::load::evaluate::Evaluator;
use crate::engine::load::job::Job;
use crate::engine::load::objections::Purpose;
use crate::engine::session::ReadOnlySession;
use crate::ledger::{Arrived, LoadRecord, Queue};
use crate::model::{ContentHash, DeliveredFile, Load, Report, Result};
use crate::project::Runtime;
use crate::project::storage::Storage;
use crate::read::{Open, lint_values};
use crate::source::FolderSource;

/// Reads files as `load` would. The feed may be the path of a contract, and then no
/// database is opened.
pub fn validate(runtime: &Runtime, paths: &[PathBuf], options: &LoadOptions) -> Result<Report> {
    let (batches, session) = match &options.feed {
        Some(path) if is_contract_path(runtime, path) => {
            let contract = Contract::read_as(&runtime.config.folder.join(Path::new(path)), path)?;
            lint_values(&contract)?;
            let batch = feed_batch(runtime, &contract, paths, options)?;
            (vec![batch], ReadOnlySession::offline(runtime))
        }
        Some(feed) => {
            let batch = feed_batch(runtime, runtime.config.contract(feed)?, paths, options)?;
            (vec![batch], ReadOnlySession::rehearsal(runtime))
        }
        None => (
            inferred_batches(runtime, paths, options)?,
            ReadOnlySession::rehearsal(runtime),
        ),
    };
    let session = session.map_err(|error| runtime.masked(error))?;
    let mut report = Report::default();
    let archive = Storage::new(runtime).archive()?;
    for FileBatch {
        mut queue,
        contract,
        candidates,
    } in batches
    {
        if queue.feed().is_some() {
            queue = queue_of(runtime, &contract, session.ledger.as_ref(), &archive)?;
        }
        for candidate in candidates {
            let prepare =
                |arrived: &mut Arrived| (arrived.again, arrived.any_age) = (options.again, true);
            let mut load = predict_candidate(&session, (&queue, &contract), candidate, prepare)?;
            if options.feed.is_none()
                && let Some(feed) = feed_matching(runtime, &load.file)
            {
                load.warnings.push(format!(
                    "no contract was used; --feed {feed} checks it against that feed's contract"
                ));
            }
            report.loads.push(load);
        }
    }
    Ok(report)
}

/// Returns what would become of a delivery whose files are on this machine. `prepare` completes
/// what is known of its arrival.
pub fn predict_candidate(
    session: &ReadOnlySession,
    (queue, contract): (&Queue, &Contract),
    mut candidate: Candidate,
    prepare: impl FnOnce(&mut Arrived),
) -> Result<Load> {
    let archive = Storage::new(session.runtime).archive()?;
    let given = FileOpener::new(&mut candidate)?;
    let mut arrived = Arrived {
        marker: candidate.marker_text(contract, &FolderSource::new(PathBuf::new()))?,
        ..candidate.unhashed()
    };
    prepare(&mut arrived);
    let record = new_record(session.runtime, queue.clone(), contract, arrived);
    let open = |file: &DeliveredFile| given.open_or_archived(file, &archive);
    let has_ledger = session.ledger.is_some();
    Ok(predict_given(
        &session.context(),
        record,
        contract,
        &open,
        has_ledger,
    ))
}

/// Returns whether the value of `--feed` is the path of a contract, and not a feed's name.
fn is_contract_path(runtime: &Runtime, feed: &str) -> bool {
    !runtime.config.feeds.contains_key(feed) && (feed.ends_with(".toml") || feed.contains('/'))
}

/// Returns the first enabled feed that has a pattern for this file.
fn feed_matching<'a>(runtime: &'a Runtime, file: &str) -> Option<&'a str> {
    let matches = |contract: &&Contract| {
        contract
            .spec
            .files
            .pattern
            .iter()
            .any(|pattern| pattern.matches(file))
    };
    runtime.config.enabled().find(matches).map(Contract::name)
}

/// Returns what would become of a load whose files are not hashed yet. They are hashed on another
/// thread while they are read.
fn predict_given(
    context: &LoadContext,
    mut record: LoadRecord,
    contract: &Contract,
    open: &Open,
    has_ledger: bool,
) -> Load {
    let evaluator = Evaluator::new(*context, Purpose::Load);
    let progress = &context.runtime.progress;
    let metered = |file: &DeliveredFile| -> Result<Box<dyn Read + Send>> {
        Ok(Box::new(progress.track(
            open(file)?,
            "reading",
            &file.path,
            file.size,
        )))
    };
    let at = context.runtime.now();
    let (hashes, reading) = std::thread::scope(|scope| {
        let hash = |file| Ok(ContentHash::of(&mut open(file)?, &mut std::io::sink())?.sha256);
        let files = &record.arrived.files;
        let hashing = scope.spawn(move || files.iter().map(hash).collect::<Result<Vec<_>>>());
        let job = Job {
            record: &record,
            contract,
            open: &metered,
            at,
        };
        let reading = evaluator.read_for_prediction(job, &[]);
        (
            hashing
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            reading,
        )
    });
    let mut load = record.load.clone();
    let predicted = hashes.and_then(|hashes| {
        for (file, hash) in record.arrived.files.iter_mut().zip(hashes) {
            file.sha256 = hash;
        }
        record.load.sha256 = record.arrived.sha256();
        load.sha256.clone_from(&record.load.sha256);
        let given: Vec<_> = record
            .arrived
            .files
            .iter()
            .map(|file| file.sha256.clone())
            .collect();
        // `open` knows a given file by its empty hash.
        let open = |file: &DeliveredFile| {
            let sha256 = if given.contains(&file.sha256) {
                String::new()
            } else {
                file.sha256.clone()
            };
            open(&DeliveredFile {
                sha256,
                ..file.clone()
            })
        };
        if let Ok(result) = &reading {
            result.copy_into(&mut load);
        }
        // With no ledger there is nothing to compare its content with.
        let decision = if has_ledger {
            evaluator.decide(&mut record, contract, &open)?.0
        } else {
            decide_on(
                *context,
                Job {
                    record: &record,
                    contract,
                    open: &open,
                    at,
                },
                None,
            )?
        };
        let job = Job {
            record: &record,
            contract,
            open: &open,
            at,
        };
        evaluator
            .predict(job, &decision, || reading, &mut load)
            .map(drop)
    });
    if let Err(error) = predicted {
        load.set_error(&context.runtime.masked(error));
    }
    Load {
        received_at: None,
        ..load
    }
}
