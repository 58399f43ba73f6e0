//! Notices that the file of a contract or of a process has been renamed, so that it keeps its
//! history and nothing is loaded or consumed twice.

use crate::archive::Archive;
use crate::config::Contract;
use crate::engine::session::Session;
use crate::ledger::{Ledger, Queue, TraceEvent};
use crate::model::Result;
use crate::project::Runtime;

/// Returns whether a contract has the same source as an `earlier` one, and has its patterns or
/// matches the last file that it loaded.
fn takes_same_files(contract: &Contract, earlier: &Contract, last_file: &str) -> bool {
    let patterns = |contract: &Contract| -> Vec<_> {
        contract
            .spec
            .files
            .pattern
            .iter()
            .map(ToString::to_string)
            .collect()
    };
    let files = &contract.spec.files;
    files.source == earlier.spec.files.source
        && (patterns(contract) == patterns(earlier) || files.parse_name(last_file).is_some())
}

/// Returns the former name of a feed that has no loads. That is the only feed that has no contract
/// now, and that loaded the same files into the same table.
fn former_name(
    runtime: &Runtime,
    contract: &Contract,
    ledger: &Ledger,
    archive: &Archive,
) -> Result<Option<String>> {
    if !runtime.config.feeds.contains_key(contract.name())
        || ledger
            .last_load(&Queue::of_feed(contract.name()))?
            .is_some()
    {
        return Ok(None);
    }
    let mut candidates = Vec::new();
    for name in ledger
        .feed_names()?
        .into_iter()
        .filter(|name| !runtime.config.feeds.contains_key(name))
    {
        let Some(last) = ledger.last_published(&Queue::of_feed(&name))? else {
            continue;
        };
        let table = contract.table_for(&last.arrived.facts);
        // Another project may share the ledger. It has an archive of its own.
        if table.is_ok_and(|table| table.to_string().eq_ignore_ascii_case(&last.load.table))
            && takes_same_files(contract, &ledger.contract_of(&last)?, &last.load.file)
            && archive.contains(&last.arrived.files[0].sha256)?
        {
            candidates.push(name);
        }
    }
    if candidates.len() > 1 {
        return Ok(None);
    }
    Ok(candidates.pop())
}

/// Returns the queue that has the feed's loads, which may still be under its former name. This is
/// for a command that cannot write to the ledger.
pub fn queue_of(
    runtime: &Runtime,
    contract: &Contract,
    ledger: Option<&Ledger>,
    archive: &Archive,
) -> Result<Queue> {
    let former = ledger.map_or(Ok(None), |ledger| {
        former_name(runtime, contract, ledger, archive)
    })?;
    Ok(Queue::of_feed(former.as_deref().unwrap_or(contract.name())))
}

/// Moves the history of a renamed feed or process to its new name.
#[derive(Clone, Copy)]
pub struct FeedRenamer<'a> {
    runtime: &'a Runtime,
    ledger: &'a Ledger,
    archive: &'a Archive,
}

impl<'a> FeedRenamer<'a> {
    pub fn new(session: &'a Session) -> Self {
        Self {
            runtime: session.runtime,
            ledger: &session.ledger,
            archive: &session.archive,
        }
    }

    /// A process with no runs takes over those of the one process that has no file now, and that
    /// last ran the same SQL or command. Otherwise it would consume the last load a second time.
    fn follow_renamed_processes(&self) -> Result<()> {
        let processes = &self.runtime.config.processes;
        for process in processes.values().flatten() {
            if self.ledger.last_run(&process.name)?.is_some() {
                continue;
            }
            let mut former = self.ledger.last_process_hashes()?;
            former.retain(|(name, hash)| *hash == process.hash && !processes.contains_key(name));
            if let [(name, _)] = &former[..] {
                self.ledger
                    .transaction(|| self.ledger.rename_process(name, &process.name))?;
            }
        }
        Ok(())
    }

    /// Updates the ledger for every feed and process that has been renamed.
    pub fn follow_renames(&self) -> Result<()> {
        self.follow_renamed_processes()?;
        if self
            .ledger
            .feed_names()?
            .iter()
            .all(|name| self.runtime.config.feeds.contains_key(name))
        {
            return Ok(());
        }
        self.runtime
            .config
            .feeds
            .values()
            .flatten()
            .try_for_each(|contract| self.follow_rename(contract))
    }

    /// Moves a renamed feed's loads to its new name, under the lock of its former queue.
    pub fn follow_rename(&self, contract: &Contract) -> Result<()> {
        let former_name = || former_name(self.runtime, contract, self.ledger, self.archive);
        let Some(former) = former_name()? else {
            return Ok(());
        };
        let lock = self.ledger.lock_queue(&Queue::of_feed(&former))?;
        if former_name()?.as_ref() != Some(&former) {
            return Ok(());
        }
        let name = contract.name();
        let now = self.runtime.now();
        let message = format!(
            "{name} has taken over the loads of {former}, which had the same files and table"
        );
        self.ledger.transaction(|| {
            lock.confirm()?;
            self.ledger.rename_feed(&former, name)?;
            self.ledger.trace(TraceEvent {
                feed: Some(name.to_owned()),
                ..TraceEvent::new("info", "load", message, now)
            })
        })
    }
}

/// Returns the one feed that now takes a recorded delivery's file into its table, if the feed that
/// it came to has no contract any more.
pub fn successor_of<'a>(
    runtime: &'a Runtime,
    queue: &Queue,
    file: &str,
    loaded_table: &str,
) -> Option<&'a Contract> {
    if runtime.config.feeds.contains_key(queue.feed()?) {
        return None;
    }
    let takes_it = |contract: &&Contract| {
        let facts = contract.spec.files.parse_name(file);
        let table = facts.and_then(|facts| contract.table_for(&facts).ok());
        table.is_some_and(|table| table.to_string() == loaded_table)
    };
    match runtime
        .config
        .enabled()
        .filter(takes_it)
        .collect::<Vec<_>>()[..]
    {
        [successor] => Some(successor),
        _ => None,
    }
}
