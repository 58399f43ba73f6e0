//! `status`: the state of each feed and process, and the files that wait or that nothing takes.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::intake::Listing;
use super::processes::{Standing, standing};
use super::run::Listings;
use super::session::Visit;
use super::{Project, Tray, Waiting};
use crate::config::{Contract, Process};
use crate::ledger::{FeedRecord, Ledger};
use crate::model::{LoadId, Result};
use crate::source::Listed;

#[derive(Debug, Serialize, JsonSchema)]
pub struct FeedStatus {
    pub name: String,
    /// `ok`, `waiting`, `late`, `held`, `refused`, `stale`, `failed` or `off`.
    pub state: String,
    pub reason: Option<String>,
    /// The load that needs attention.
    pub load_id: Option<LoadId>,
    pub last_file: Option<String>,
    pub last_file_date: Option<String>,
    #[schemars(with = "Option<String>")]
    pub last_published_at: Option<Timestamp>,
    #[schemars(with = "Option<String>")]
    pub last_run_at: Option<Timestamp>,
    #[schemars(with = "Option<String>")]
    pub next_due: Option<Timestamp>,
}

impl FeedStatus {
    pub fn needs_attention(&self) -> bool {
        !matches!(self.state.as_str(), "ok" | "waiting" | "off")
    }
}

#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct Overview {
    pub feeds: Vec<FeedStatus>,
    pub processes: Vec<ProcessStatus>,
    /// Files that wait for a marker.
    pub waiting: Vec<Waiting>,
    /// Files in a source that no feed takes.
    pub unmatched: Vec<Unmatched>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
pub struct Unmatched {
    pub source: String,
    pub file: String,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct ProcessStatus {
    pub name: String,
    /// `waiting`, `ready`, `running`, `blocked` or `failed`.
    pub state: &'static str,
    /// The inputs that it lacks, or the failed process that blocks it.
    pub waiting_for: Vec<String>,
    pub reason: Option<String>,
    #[schemars(with = "Option<String>")]
    pub last_run_at: Option<Timestamp>,
}

/// How far `status` looks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Ledger,
    /// And at the files that senders have pushed.
    Trays,
    /// And at every source, which may be slow.
    Sources,
}

impl Overview {
    pub fn needs_attention(&self) -> bool {
        self.feeds.iter().any(FeedStatus::needs_attention)
            || self.processes.iter().any(|it| it.state == "failed")
    }
}

impl Project {
    pub(crate) fn status(&self, reach: Reach) -> Result<Overview> {
        let visit = Visit::open(self)?;
        let (ledger, mut overview) = (visit.ledger.as_ref(), Overview::default());
        let mut records = ledger.map(Ledger::feeds).transpose()?.unwrap_or_default();
        for (name, contract) in &self.feeds {
            overview.feeds.push(self.feed_status(
                ledger,
                name,
                contract,
                records.remove(name).unwrap_or_default(),
            )?);
        }
        for (name, process) in &self.processes {
            overview.processes.push(self.process_status(ledger, name, process)?);
        }
        let sound: Vec<_> =
            self.feeds.values().flatten().filter(|_| reach == Reach::Sources).collect();
        let listings = Listings::take(self, &sound);
        for contract in sound.into_iter().filter(|it| self.lint_source(it).is_ok()) {
            listings.of(contract).map_or(Ok(()), |listing| {
                self.survey_source(ledger, contract, listing, &mut overview)
            })?;
        }
        for tray in Tray::all(self).iter().filter(|_| reach != Reach::Ledger) {
            let listing = tray.listing()?;
            for contract in tray.feeds(self) {
                self.survey_markers(ledger, contract, &listing, &mut overview)?;
            }
            let strays = listing.files.iter().filter(|it| tray.is_stray(self, &it.path));
            let stray =
                |it: &Listed| Unmatched { source: listing.name.clone(), file: it.path.clone() };
            overview.unmatched.extend(strays.map(stray));
        }
        Ok(overview)
    }

    fn feed_status(
        &self,
        ledger: Option<&Ledger>,
        name: &str,
        contract: &Result<Contract>,
        record: FeedRecord,
    ) -> Result<FeedStatus> {
        let deadlines =
            contract.as_ref().map_or(Ok(Default::default()), |it| self.deadlines(ledger, it))?;
        let (state, reason, load_id) = match (contract, deadlines.lateness(&record)) {
            (Err(error), _) => ("failed", Some(error.to_string()), None),
            (Ok(contract), _) if !contract.is_enabled() => ("off", None, None),
            (_, Some(late)) => ("late", Some(late.to_owned()), None),
            _ if record.state.is_empty() => ("waiting", None, None),
            _ => (
                record.state.as_str(),
                record.reason,
                record.load_id.filter(|_| record.error.is_none()),
            ),
        };
        let FeedRecord { last_file, last_file_date, last_published_at, last_run_at, .. } = record;
        Ok(FeedStatus {
            name: name.to_owned(),
            state: state.to_owned(),
            reason,
            load_id,
            last_file,
            last_file_date,
            last_published_at,
            last_run_at,
            next_due: deadlines.next,
        })
    }

    fn process_status(
        &self,
        ledger: Option<&Ledger>,
        name: &str,
        process: &Result<Process>,
    ) -> Result<ProcessStatus> {
        let standing = match (process, ledger) {
            (Err(error), _) => Standing::Failed(error.to_string()),
            (Ok(process), None) => Standing::Waiting(process.recipe.after.to_vec()),
            (Ok(process), Some(ledger)) => standing(self, ledger, process)?.0,
        };
        let (state, waiting_for, reason) = match standing {
            Standing::Ready => {
                ("ready", process.iter().filter_map(|it| it.recipe.remote.clone()).collect(), None)
            }
            Standing::Running => ("running", Vec::new(), None),
            Standing::Waiting(inputs) => ("waiting", inputs, None),
            Standing::Blocked(by) => ("blocked", vec![by], None),
            Standing::Failed(reason) => ("failed", Vec::new(), Some(reason)),
        };
        let last_run_at =
            ledger.map(|it| it.last_run(name)).transpose()?.flatten().map(|run| run.started_at);
        Ok(ProcessStatus { name: name.to_owned(), state, waiting_for, reason, last_run_at })
    }

    fn survey_markers(
        &self,
        ledger: Option<&Ledger>,
        contract: &Contract,
        listing: &Listing,
        overview: &mut Overview,
    ) -> Result<()> {
        let (name, files) = (contract.name(), &contract.terms.files);
        if files.marker.is_some() && contract.is_enabled() {
            let seen = ledger
                .map(|ledger| ledger.seen(&listing.watcher(contract)))
                .transpose()?
                .unwrap_or_default();
            for candidate in
                self.candidates(files, &listing.files)?.iter().filter(|it| it.is_new(&seen))
            {
                let waiting = |reason| Waiting {
                    feed: name.to_owned(),
                    file: candidate.path().to_owned(),
                    reason,
                };
                overview.waiting.extend(candidate.awaits(&seen).map(waiting));
            }
        }
        Ok(())
    }

    pub(super) fn survey_source(
        &self,
        ledger: Option<&Ledger>,
        contract: &Contract,
        listing: &Listing,
        overview: &mut Overview,
    ) -> Result<()> {
        let (name, files) = (contract.name(), &contract.terms.files);
        self.survey_markers(ledger, contract, listing, overview)?;
        if self.neighbours(files).next().is_some_and(|first| first.name() == name) {
            let named = |path: &str| self.neighbours(files).any(|it| it.terms.files.knows(path));
            let strays = listing
                .files
                .iter()
                .filter(|it| self.may_be_data(files, &it.path) && !named(&it.path));
            let source = files.source.as_deref().unwrap_or("inbox");
            overview.unmatched.extend(
                strays.map(|it| Unmatched { source: source.to_owned(), file: it.path.clone() }),
            );
        }
        Ok(())
    }
}
