//! `status`, `history`, `show` and `rejects`: what happened, and why. They change nothing.

use jiff::Timestamp;
use serde::Serialize;

use super::recall::Recalled;
use super::run::Listings;
use super::session::Visit;
use super::{Project, Waiting};
use crate::ledger::{Entry, Ledger};
use crate::model::{Load, LoadId, Reject, Result, Status};

#[derive(Debug, Serialize)]
pub struct FeedStatus {
    pub name: String,
    /// `ok`, `waiting`, `held`, `refused`, `stale`, `failed` or `off`.
    pub state: String,
    pub reason: Option<String>,
    /// The load that needs attention.
    pub load_id: Option<LoadId>,
    pub last_file: Option<String>,
    pub last_file_date: Option<String>,
    pub last_published_at: Option<Timestamp>,
    pub last_run_at: Option<Timestamp>,
    pub next_due: Option<Timestamp>,
}

impl FeedStatus {
    pub fn needs_attention(&self) -> bool {
        !matches!(self.state.as_str(), "ok" | "waiting" | "off")
    }
}

#[derive(Debug, Default, Serialize)]
pub struct Overview {
    pub feeds: Vec<FeedStatus>,
    /// Files that wait for a marker.
    pub waiting: Vec<Waiting>,
    /// Files in a source that no feed takes.
    pub unmatched: Vec<Unmatched>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Unmatched {
    pub source: String,
    pub file: String,
}

impl Visit<'_> {
    pub(super) fn entry(&self, id: LoadId) -> Result<(&Ledger, Entry)> {
        let ledger = self.ledger.as_ref().ok_or_else(|| Ledger::no_such_load(id))?;
        Ok((ledger, ledger.entry(id)?))
    }
}

impl Project {
    pub(crate) fn status(&self) -> Result<Overview> {
        let visit = Visit::open(self)?;
        let mut records = visit.ledger.as_ref().map(Ledger::feeds).transpose()?.unwrap_or_default();
        let sound: Vec<_> = self.feeds.values().flatten().collect();
        let listings = Listings::take(self, &sound);
        let mut overview = Overview::default();
        for (name, contract) in &self.feeds {
            let record = records.remove(name).unwrap_or_default();
            let looked = contract
                .as_ref()
                .map_err(Clone::clone)
                .and_then(|it| listings.of(it).map(|listing| (it, listing)));
            let (state, reason) = match &looked {
                _ if contract.as_ref().is_ok_and(|contract| !contract.is_enabled()) => {
                    ("off".to_owned(), None)
                }
                Err(error) if contract.is_err() => ("failed".to_owned(), Some(error.to_string())),
                _ if record.state.is_empty() => ("waiting".to_owned(), None),
                _ => (record.state, record.reason),
            };
            overview.feeds.push(FeedStatus {
                name: name.clone(),
                load_id: record.load_id.filter(|_| reason.is_some()),
                state,
                reason,
                last_file: record.last_file,
                last_file_date: record.last_file_date,
                last_published_at: record.last_published_at,
                last_run_at: record.last_run_at,
                next_due: None,
            });
            let Ok((contract, listing)) = looked else { continue };
            let files = &contract.terms.files;
            if files.marker.is_some() && contract.is_enabled() {
                let seen = visit
                    .ledger
                    .as_ref()
                    .map(|ledger| ledger.seen(name))
                    .transpose()?
                    .unwrap_or_default();
                for candidate in
                    self.candidates(files, &listing.files)?.iter().filter(|it| it.is_new(&seen))
                {
                    let waiting = |reason| Waiting {
                        feed: name.clone(),
                        file: candidate.path().to_owned(),
                        reason,
                    };
                    overview.waiting.extend(candidate.awaits(&seen).map(waiting));
                }
            }
            if self.neighbours(files).next().is_some_and(|first| first.name() == name) {
                let named =
                    |path: &str| self.neighbours(files).any(|it| it.terms.files.knows(path));
                let strays = listing
                    .files
                    .iter()
                    .filter(|it| self.may_be_data(files, &it.path) && !named(&it.path));
                let source = files.source.as_deref().unwrap_or("inbox");
                overview.unmatched.extend(
                    strays.map(|it| Unmatched { source: source.to_owned(), file: it.path.clone() }),
                );
            }
        }
        Ok(overview)
    }

    /// The last `limit` loads of a feed, or of a table with none, or of all.
    pub(crate) fn history(&self, name: Option<&str>, limit: Option<u64>) -> Result<Vec<Load>> {
        let visit = Visit::open(self)?;
        let entries = visit
            .ledger
            .as_ref()
            .map(|ledger| ledger.history(name, limit))
            .transpose()?
            .unwrap_or_default();
        if let Some(name) =
            name.filter(|name| entries.is_empty() && !self.feeds.contains_key(*name))
        {
            self.contract(name)?;
        }
        visit.ledger.map_or(Ok(Vec::new()), |ledger| {
            entries.into_iter().map(|it| ledger.account(it)).collect()
        })
    }

    pub(crate) fn show(&self, id: LoadId) -> Result<Load> {
        let visit = Visit::open(self)?;
        let (ledger, entry) = visit.entry(id)?;
        let mut load = ledger.account(entry)?;
        load.staged_table =
            (load.status == Status::Held).then(|| visit.view().destination.staged_name(id));
        Ok(load)
    }

    /// Shows `each` all of a load's rejects. Where the ledger has only some, or only the start of
    /// one, the archived file is read again under the contract that it was loaded with.
    pub(crate) fn rejects(
        &self,
        id: LoadId,
        each: &mut dyn FnMut(&Reject) -> Result<()>,
    ) -> Result<()> {
        let visit = Visit::open(self)?;
        let (ledger, entry) = visit.entry(id)?;
        let stored = ledger.rejects(id, entry.load.rows_rejected)?;
        let whole = stored.len() as u64 == entry.load.rows_rejected
            && stored.iter().all(|reject| !reject.row.ends_with('…') && !reject.row.contains('␀'));
        if whole {
            return stored.iter().try_for_each(each);
        }
        let archive = self.archive()?;
        Recalled::of(ledger, entry)?.read(
            &self.means,
            &self.archived(&archive),
            |reading, columns| {
                // Only a pass that needs no other is sure of its rejects.
                match reading.pass(columns, &mut (), &mut |_| Ok(()))? {
                    Some(_) => reading.pass(columns, &mut (), each),
                    None => Ok(None),
                }
            },
        )
    }
}
