//! `replay`: rebuilds a feed's tables from the archive under today's contract, in one transaction.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::Project;
use super::assess::{Job, too_many_rejects};
use super::fit::Target;
use super::publish::Findings;
use super::session::{Session, Visit};
use super::settle::Ruling;
use super::study::{Aim, Outcome, Route, Study};
use crate::config::Contract;
use crate::ledger::{Entry, Ledger, Queue, Undoable};
use crate::model::decision::Mode;
use crate::model::{Error, ErrorKind, Load, LoadId, Result, Status, TableName, Written, failpoint};

/// A load that is to be applied again.
struct Step {
    entry: Entry,
    /// Its own `loaded_at`.
    at: jiff::Timestamp,
    table: TableName,
    /// Its number in the ledger that it was published in.
    first_id: LoadId,
}

/// What the first load into a table does about the rows that are there.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Start {
    Cleared,
    /// Only the feed's own go.
    OwnRows,
    /// They stay, and the loads are applied over them.
    AsItIs,
}

struct Replay<'a> {
    session: &'a Session<'a>,
    contract: &'a Contract,
    queue: Queue,
    steps: Vec<Step>,
    displacements: Vec<(LoadId, LoadId)>,
    /// Some of the loads were published under another contract.
    changed: bool,
}

impl Project {
    pub(crate) fn replay(&self, feed: &str) -> Result<Vec<Load>> {
        let (contract, queue) = (self.contract(feed)?, Queue::of_feed(feed));
        let nothing = || Error::config(format!("{feed} has no published load to replay"));
        let home = Visit::home(self)?.ledger.ok_or_else(nothing)?;
        let session = Session::open(self)?;
        let lease = session.lease_queue(&queue)?;
        let (published, displacements) = (home.published(&queue)?, home.displacements(&queue)?);
        let changed = published.iter().any(|entry| entry.contract != contract.hash);
        let mut replay = Replay {
            session: &session,
            contract,
            queue,
            steps: Vec::new(),
            displacements,
            changed,
        };
        replay.choose(&home, &published)?;
        drop(home);
        if replay.steps.is_empty() {
            return Err(nothing());
        }
        let tables: BTreeMap<_, _> =
            replay.steps.iter().map(|it| (it.table.identity(), &it.table)).collect();
        let leases =
            tables.values().map(|table| session.lease_table(table)).collect::<Result<Vec<_>>>()?;
        let replayed = session.ledger.transaction(|| {
            session.ledger.keep_contract(contract)?;
            let own = session.ledger.published(&replay.queue)?;
            replay.adopt(&own, &published)?;
            let loads = replay.apply(&own.iter().map(Entry::id).collect::<Vec<_>>())?;
            leases.iter().chain([&lease]).try_for_each(|lease| lease.confirm())?;
            failpoint("replay.written").map(|()| loads)
        });
        replayed.map_err(|error| error.at("the replay stopped, and changed nothing"))
    }
}

impl Replay<'_> {
    fn mode(&self) -> Mode {
        self.contract.terms.table.mode
    }

    /// Picks the loads that make a difference.
    fn choose(&mut self, home: &Ledger, published: &[Entry]) -> Result<()> {
        let Session { project, destination, archive, .. } = self.session;
        let displaced: HashSet<_> = self.displacements.iter().map(|it| it.0).collect();
        let mut later_tables = HashSet::new();
        for entry in published.iter().rev() {
            let mut entry = entry.clone();
            if entry.arrived.read_again(&self.contract.terms.files) {
                entry.load.file_date = entry.arrived.file_date.to_string();
            }
            let named = self
                .contract
                .table_for(&entry.arrived.facts)
                .map_err(|error| blame(&entry, error))?;
            let is_last = later_tables.insert(named.identity());
            let is_kept = || entry.arrived.files.iter().all(|file| archive.has(&file.sha256));
            let counts = match self.mode() {
                // A rehearsal is there to try the contract on the earlier files too.
                Mode::Replace => is_last || (project.is_rehearsal() && is_kept()),
                Mode::Append => !displaced.contains(&entry.id()),
                Mode::Upsert | Mode::ReplaceBy => true,
            };
            if counts {
                let at = home.as_read(entry.id())?.map_or(entry.received_at(), |it| it.at);
                entry.load = Load { table: named.to_string(), ..home.account(entry.clone())? };
                self.steps.push(Step {
                    first_id: entry.id(),
                    table: destination.locate(&named)?,
                    entry,
                    at,
                });
            }
        }
        self.steps.reverse();
        Ok(())
    }

    /// Gives each load its number in this destination's ledger, which may be another than its first.
    fn adopt(&mut self, own: &[Entry], published: &[Entry]) -> Result<()> {
        let Session { ledger, project, .. } = self.session;
        let identity =
            |it: &Entry| (it.load.sha256.clone(), it.load.file.clone(), it.received_at());
        let mut unmatched = HashMap::<_, Vec<&Entry>>::new();
        own.iter()
            .rev()
            .for_each(|entry| unmatched.entry(identity(entry)).or_default().push(entry));
        let twin = |it: &Entry| Some((it.id(), unmatched.get_mut(&identity(it))?.pop()?.id()));
        let mut ids: HashMap<_, _> = published.iter().filter_map(twin).collect();
        for mut stray in unmatched.into_values().flatten().cloned() {
            let ruling = Ruling { by: "a replay".to_owned(), reason: None };
            ruling.apply(&mut stray.load, Status::RolledBack, "rolled back", project);
            ledger.undoable(stray.id())?.iter().try_for_each(|it| self.session.let_go(it))?;
            ledger.withdraw(&stray)?;
        }
        for Step { entry, first_id, .. } in &mut self.steps {
            entry.contract.clone_from(&self.contract.hash);
            match ids.get(first_id) {
                Some(&id) => entry.load.id = Some(id),
                None => {
                    ledger.record(entry)?;
                    ledger.settle(entry, project.now())?;
                    ids.insert(*first_id, entry.id());
                }
            }
        }
        let known =
            self.displacements.iter().filter_map(|(old, new)| ids.get(old).zip(ids.get(new)));
        known
            .filter(|_| project.is_rehearsal())
            .try_for_each(|(old, new)| ledger.displace(&[*old], *new))
    }

    fn start(&self, step: &Step) -> Result<Start> {
        let target = Target::find(self.session.view(), step.table.clone())?;
        let Session { ledger, project, destination, .. } = self.session;
        let named = project
            .enabled()
            .filter(|it| it.name() != self.contract.name())
            .map(Contract::table_template);
        let mut shared = false;
        for other in
            ledger.tables_of_others(&self.queue)?.iter().map(|it| TableName::parse(it)).chain(named)
        {
            shared |= target.exists()
                && other.name.eq_ignore_ascii_case(&step.table.name)
                && destination.locate(&other)? == step.table;
        }
        let own =
            !target.exists() || (target.made.is_some() && !shared && !target.is_referred_to());
        Ok(match self.mode() {
            Mode::Replace => Start::Cleared,
            _ if own => Start::Cleared,
            Mode::Append => Start::OwnRows,
            _ if shared => {
                let message = format!(
                    "other feeds load {} too, and this one's old rows would overwrite theirs",
                    step.table
                );
                return Err(Error::refused(message));
            }
            _ => Start::AsItIs,
        })
    }

    /// `own` is the feed's loads whose rows may be in the tables.
    fn apply(&self, own: &[LoadId]) -> Result<Vec<Load>> {
        let mut left = HashMap::<_, usize>::new();
        self.steps
            .iter()
            .for_each(|it| *left.entry(it.entry.arrived.facts.series()).or_default() += 1);
        let (mut starts, mut loads) = (HashMap::new(), Vec::new());
        for step in &self.steps {
            let is_first = !starts.contains_key(&step.table);
            if is_first {
                starts.insert(&step.table, self.start(step)?);
            }
            let (start, left) =
                (starts[&step.table], left.entry(step.entry.arrived.facts.series()).or_default());
            *left -= 1;
            let aim = Aim {
                displaces: if is_first && start == Start::OwnRows { own } else { &[] },
                clears: is_first && start == Start::Cleared,
                spare: true,
                keeps: false,
            };
            let in_depth = *left < self.contract.terms.table.rollback_depth.into();
            let undo = match (start, self.mode()) {
                // It may now overwrite rows that were not kept.
                (Start::AsItIs, _) if self.changed => Undoing::Never,
                (Start::AsItIs, _) => Undoing::AsBefore,
                (_, Mode::Replace) if !self.session.project.is_rehearsal() => Undoing::AsBefore,
                // The rows that it took the place of were not read again.
                (_, Mode::Append) if self.displacements.iter().any(|it| it.1 == step.first_id) => {
                    Undoing::Never
                }
                _ if !in_depth => Undoing::Never,
                _ => Undoing::Anew { is_first },
            };
            loads.push(self.apply_one(step, aim, undo).map_err(|error| blame(&step.entry, error))?);
        }
        Ok(loads)
    }

    fn apply_one(&self, step: &Step, aim: Aim, undoing: Undoing) -> Result<Load> {
        let (session, entry) = (self.session, &step.entry);
        let open = session.project.archived(&session.archive);
        let job = Job { entry, contract: self.contract, open: &open, at: step.at };
        let outdated = |it: &Undoable| {
            undoing != Undoing::AsBefore
                || it.undo.table != step.table
                || (it.undo.written == Written::All) != (self.mode() == Mode::Replace)
        };
        session
            .ledger
            .undoable(entry.id())?
            .filter(outdated)
            .iter()
            .try_for_each(|it| session.let_go(it))?;
        let mut study = Study::open(session.view(), job, aim)?;
        let judge = |outcome: Outcome| {
            let approved = entry.load.decided_by.is_some()
                && outcome.tally.rows_rejected <= entry.load.rows_rejected;
            too_many_rejects(job, &outcome.tally)
                .filter(|_| !approved)
                .map_or(Ok(outcome), |it| Err(Error::held(it)))
        };
        // Each staged table would keep its locks until the end, and a server has only so many.
        let is_plain = !matches!(undoing, Undoing::Anew { .. })
            && session.destination.can_write_in_place(&study.fit()?.plan);
        let mut outcome = match is_plain
            .then(|| session.ledger.transaction(|| judge(study.read(Route::Table)?)))
        {
            Some(Ok(outcome)) => outcome,
            Some(Err(error)) if error.kind() != ErrorKind::Held => return Err(error),
            _ => {
                let mut outcome = judge(study.read(Route::Stage)?)?;
                let plan = &mut outcome.fit.plan;
                if let Undoing::Anew { is_first } = undoing
                    && let Some(mut undoable) = session.ready_undo(job, plan, false)?
                {
                    // Before the first there was nothing.
                    if is_first {
                        (undoable.undo.kept, undoable.made) = (false, None);
                        if plan.stamped && self.mode() != Mode::Replace {
                            undoable.undo.written = Written::Stamped;
                        }
                    }
                    plan.keeps = undoable.undo.kept;
                    session.ledger.note_undoable(entry.id(), Some(&undoable))?;
                }
                session.destination.publish(plan, outcome.tally.rows_loaded)?;
                outcome
            }
        };
        session.note_shape(&outcome)?;
        outcome.checks.clone_from(&entry.load.checks);
        let mut found = Findings { load: entry.load.clone(), ..Findings::default() };
        found.take_from(&mut outcome);
        let entry = Entry { load: found.load, ..entry.clone() };
        session.ledger.rename(&entry)?;
        session.ledger.note_reading(&entry, &found.rejects, found.as_read.as_ref())?;
        Ok(entry.load)
    }
}

/// What becomes of a load's way back.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Undoing {
    AsBefore,
    Never,
    Anew { is_first: bool },
}

fn blame(entry: &Entry, error: Error) -> Error {
    error.at(&entry.load.file)
}
