//! `run`: makes one pass over the feeds and processes, and then cleans up and sends alerts.

mod feed_runner;

use self::feed_runner::FeedRunner;
use super::dry_run::dry_run;
use crate::config::Contract;
use crate::engine::commit::Committer;
use crate::engine::intake::after_load::SourceCleaner;
use crate::engine::intake::delivery_records::{DeliveryRecords, ledger_is_behind};
use crate::engine::intake::listing::Listings;
use crate::engine::intake::pruning::Pruner;
use crate::engine::intake::renamed_feed::FeedRenamer;
use crate::engine::load::queue::QueueOptions;
use crate::engine::load::references::in_reference_order;
use crate::engine::monitor::alerts::Monitor;
use crate::engine::monitor::feed_runs::FeedRuns;
use crate::engine::monitor::outage::watch_database;
use crate::engine::processes::ProcessRunner;
use crate::engine::session::{ReadOnlySession, Session};
use crate::model::{Error, ErrorKind, Report, Result};
use crate::project::Runtime;

/// What [`Project::run`](crate::Project::run) is to do. The default runs every feed.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RunOptions {
    /// The feeds to run; all of them if empty.
    pub feeds: Vec<String>,
    /// Load stale files too.
    pub ignore_dates: bool,
    /// How many feeds to load side by side. 0 means 1.
    pub jobs: usize,
    /// Say what would become of each file, and write nothing.
    pub dry_run: bool,
}

impl RunOptions {
    fn queue_options<'a>(&self, contract: &'a Contract) -> QueueOptions<'a> {
        QueueOptions {
            contract: Some(contract),
            retry: true,
            ignore_dates: self.ignore_dates,
            run_processes: true,
            ..QueueOptions::default()
        }
    }
}

/// Returns the named feeds that can run, and a report with the errors of those that cannot.
/// With no names, every feed is chosen.
pub fn chosen_feeds<'a>(
    runtime: &'a Runtime,
    names: &[String],
) -> Result<(Vec<&'a Contract>, Report)> {
    let config = &runtime.config;
    if let Some(unknown) = names.iter().find(|name| !config.feeds.contains_key(*name)) {
        config.contract(unknown)?;
    }
    let mut feeds = Vec::new();
    let mut report = Report::default();
    for (name, contract) in &config.feeds {
        if !names.is_empty() && !names.contains(name) {
            continue;
        }
        match contract {
            Ok(contract) if contract.is_enabled() => feeds.push(contract),
            Ok(_) => {}
            Err(error) => report.errors.push(error.clone()),
        }
    }
    Ok((feeds, report))
}

/// Loads the new files of the chosen feeds. A feed's error goes into the report and stops no other.
pub fn run(runtime: &Runtime, options: &RunOptions) -> Result<Report> {
    let config = &runtime.config;
    let (feeds, mut report) = chosen_feeds(runtime, &options.feeds)?;
    let process_errors = config
        .processes
        .values()
        .filter_map(|process| process.as_ref().err());
    report.errors.extend(process_errors.cloned());
    if config.feeds.is_empty()
        && config.processes.is_empty()
        && ReadOnlySession::open(runtime)?.ledger.is_none()
    {
        return Err(Error::config("there is no contract in feeds/").with_hint(
            "`loadgate init NAME SAMPLE` writes one, and -C names the project's folder",
        ));
    }
    if options.dry_run {
        return dry_run(runtime, &feeds, options, &mut report).map(|()| report);
    }
    for contract in &feeds {
        runtime.intake_in_progress.begin(contract.name());
    }
    let ran = Session::open(runtime)
        .and_then(|session| run_in_session(runtime, &session, &feeds, options, &mut report));
    for contract in &feeds {
        runtime.intake_in_progress.end(contract.name());
    }
    // An outage of the database cannot be recorded in the ledger, so it is checked separately.
    let may_be_down = ran.is_err()
        || report
            .errors
            .iter()
            .any(|error| error.kind() == ErrorKind::Failed);
    let outage = if may_be_down {
        Session::open(runtime).err()
    } else {
        None
    };
    report
        .unsent
        .extend(watch_database(runtime, outage.as_ref()));
    ran.map(|()| report)
}

fn run_in_session(
    runtime: &Runtime,
    session: &Session,
    feeds: &[&Contract],
    options: &RunOptions,
    report: &mut Report,
) -> Result<()> {
    // The database is up. Say so first, since the recipients of this run's alerts may think not.
    watch_database(runtime, None);
    FeedRenamer::new(session).follow_renames()?;
    report.errors.extend(session.lost_tables.iter().cloned());
    let read = DeliveryRecords::new(session).read_delivery_records();
    let resumed = ProcessRunner::new(session).run_between_loads(report);
    add_errors(runtime, report, [read, resumed]);
    let listings = Listings::take(runtime, feeds);
    FeedRuns::new(session).register_feeds()?;

    let runner = FeedRunner::new(session);
    for group in in_reference_order(feeds) {
        report.absorb(runner.run_all(&group, &listings, options));
    }
    let ran = runner.run_processes_and_waiting_feeds(feeds, options, report);
    add_errors(runtime, report, [ran]);
    clean_sources(session, feeds, &listings, report);
    if options.feeds.is_empty() {
        let resumed = runner.resume_table_queues(report);
        add_errors(runtime, report, [resumed]);
    }
    finish_run(session, options, report);
    report.loads.sort_by_key(|load| load.id);
    Ok(())
}

/// Applies each feed's `after_load`. This follows all the loads, because feeds may share a file.
fn clean_sources(session: &Session, feeds: &[&Contract], listings: &Listings, report: &mut Report) {
    let runtime = session.runtime;
    // A broken contract cannot say which files it still needs.
    if runtime.is_rehearsal() || runtime.config.feeds.values().any(Result::is_err) {
        return;
    }
    for contract in feeds {
        if let Ok(listing) = listings.of(contract)
            && let Err(error) = SourceCleaner::new(session).apply_after_load(contract, listing)
        {
            report.errors.push(feed_error(runtime, contract, error));
        }
    }
}

/// Writes the delivery records, sends alerts, and cleans up. A step that fails stops no other.
fn finish_run(session: &Session, options: &RunOptions, report: &mut Report) {
    let unknown = session.ledger.unknown_deliveries();
    let results = [
        DeliveryRecords::new(session).write_delivery_records(),
        unknown.map(|unknown| {
            report
                .errors
                .extend(ledger_is_behind(&unknown, &options.feeds))
        }),
        Monitor::new(session).review_and_alert(report),
        session.archive.remove_temporary_files(),
        Pruner::new(session)
            .prune()
            .map(|pruned| report.pruned = pruned),
        Committer::new(session).clean_up_queues(),
    ];
    add_errors(session.runtime, report, results);
}

/// Adds the error of each step that failed to the report, with secrets masked.
fn add_errors(
    runtime: &Runtime,
    report: &mut Report,
    results: impl IntoIterator<Item = Result<()>>,
) {
    for error in results.into_iter().filter_map(Result::err) {
        report.errors.push(runtime.masked(error));
    }
}

/// Returns the error with its secrets masked, and the feed's name in front.
pub fn feed_error(runtime: &Runtime, contract: &Contract, error: Error) -> Error {
    runtime
        .masked(error)
        .at(format_args!("feed {}", contract.name()))
}
