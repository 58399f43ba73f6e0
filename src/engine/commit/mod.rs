//! Changes a table and writes the ledger's record of that: both, or neither.
//!
//! Where the destination shares the ledger's transaction, the two commit together. Elsewhere the
//! record is first stored as an intent, with the statement's token, and only then is the statement
//! started. Whoever finds an intent resolves its statement, and writes the record or drops it.
//! Until then no one can touch the table or the queue.

mod in_step;
pub mod publish;
pub mod record;
pub mod undo_retention;

use self::in_step::Succession;
use self::record::RecordWriter;
use crate::destination::{Applied, Change, CommitToken, Destination, Pending, SeparateCommit};
use crate::engine::session::Session;
use crate::ledger::{CommitRecord, Intent, Ledger, Lock, Queue, TraceEvent};
use crate::model::{Error, Load, LoadId, ReasonCode, Result, RowChanges, TableName, failpoint};
use crate::project::Runtime;

/// The right to change one table, for the holder of a queue's lock.
pub struct TableLock<'a> {
    queue: Queue,
    queue_lock: &'a dyn Lock,
    name: String,
    /// It is `None` if the lock is for something else, such as the SQL of processes.
    table: Option<TableName>,
    lock: Box<dyn Lock + 'a>,
}

impl TableLock<'_> {
    pub fn confirm(&self) -> Result<()> {
        self.queue_lock.confirm()?;
        self.lock.confirm()
    }
}

fn table_lock_name(table: &TableName) -> String {
    format!("table:{}", table.identity())
}

/// Returns the name under which a commit is remembered as its table's last, or `None` if this kind
/// of commit is not remembered.
fn last_commit_name(lock_name: &str, record: &CommitRecord) -> Option<String> {
    (Succession::of(record) != Succession::Apart).then(|| lock_name.to_owned())
}

/// Takes the changes of a commit: any number if the database has transactions, and else one.
pub struct Commit<'a> {
    destination: &'a dyn Destination,
    separate: Option<SeparateCommit>,
}

impl Commit<'_> {
    /// Returns what the change does to the table's rows. It takes effect only with its record.
    pub fn change(&mut self, change: Change) -> Result<RowChanges> {
        match self.destination.prepare(change)? {
            Pending::Separate(separate) => Ok(self.separate.insert(separate).effect.clone()),
            pending => Ok(self.destination.apply(&pending)?.effect),
        }
    }
}

/// A commit that ends in any other way than by being applied leaves nothing prepared.
impl Drop for Commit<'_> {
    fn drop(&mut self) {
        self.destination.abandon();
    }
}

/// Owns the table locks, the intents and the commit record. It decides nothing.
#[derive(Clone, Copy)]
pub struct Committer<'a> {
    runtime: &'a Runtime,
    ledger: &'a Ledger,
    destination: &'a dyn Destination,
    record_writer: RecordWriter<'a>,
}

impl<'a> Committer<'a> {
    pub fn new(session: &'a Session) -> Self {
        Self {
            runtime: session.runtime,
            ledger: &session.ledger,
            destination: &*session.destination,
            record_writer: RecordWriter::new(session),
        }
    }

    /// Returns whether several commits can be made to take effect together.
    pub fn shares_transaction(&self) -> bool {
        self.destination.capabilities().shares_transaction()
    }

    /// Runs `work` in one transaction, if the destination shares the ledger's.
    pub fn together_if_possible<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.shares_transaction() {
            self.ledger.transaction(work)
        } else {
            work()
        }
    }

    pub fn lock_table(
        &self,
        queue: &Queue,
        queue_lock: &'a dyn Lock,
        table: &TableName,
    ) -> Result<TableLock<'a>> {
        let lock = self.lock_named(queue, queue_lock, table_lock_name(table))?;
        // The statement of a process whose worker died may still be at work on any table.
        let processes = Queue::of_processes();
        if !self.in_doubt(&processes)?.is_empty() {
            self.clean_up_if_free(&processes)?;
        }
        Ok(TableLock {
            table: Some(table.clone()),
            ..lock
        })
    }

    /// Takes a lock, and resolves any commit that its previous holder left in doubt.
    pub fn lock_named(
        &self,
        queue: &Queue,
        queue_lock: &'a dyn Lock,
        name: String,
    ) -> Result<TableLock<'a>> {
        let lock = self.ledger.lock(&name)?;
        self.resolve_intent(&name)?;
        Ok(TableLock {
            queue: queue.clone(),
            queue_lock,
            name,
            table: None,
            lock,
        })
    }

    /// Locks a table, so that neither it nor its ledger records change while they are compared.
    pub fn lock_for_comparison(&self, table: &TableName) -> Result<Box<dyn Lock + 'a>> {
        let name = table_lock_name(table);
        let lock = self.ledger.lock(&name)?;
        self.resolve_intent(&name)?;
        Ok(lock)
    }

    /// Commits the change that `work` makes together with the record that it returns. Returns the
    /// loads that the record superseded.
    pub fn commit(
        &self,
        lock: &TableLock,
        work: impl FnOnce(&mut Commit) -> Result<CommitRecord>,
    ) -> Result<Vec<LoadId>> {
        let mut commit = Commit {
            destination: self.destination,
            separate: None,
        };
        if self.shares_transaction() {
            return self.ledger.transaction(|| {
                lock.confirm()?;
                self.record_writer.write(&work(&mut commit)?, None)
            });
        }
        let out_of_step = lock
            .table
            .as_ref()
            .map(|table| self.out_of_step_error(table));
        let out_of_step = out_of_step.transpose()?.flatten();
        let record = work(&mut commit)?;
        if let Some(error) = out_of_step.filter(|_| Succession::of(&record) == Succession::BuildsOn)
        {
            return Err(error);
        }
        match commit.separate.take() {
            Some(separate) => self.commit_separately(lock, separate, record),
            None => self.ledger.transaction(|| {
                lock.confirm()?;
                self.record_writer.write(&record, None)
            }),
        }
    }

    fn commit_separately(
        &self,
        lock: &TableLock,
        mut separate: SeparateCommit,
        record: CommitRecord,
    ) -> Result<Vec<LoadId>> {
        separate.token.last_of = last_commit_name(&lock.name, &record);
        let token = separate.token.clone();
        let intent = Intent {
            token_details: token.details.clone(),
            record,
        };
        self.ledger.transaction(|| {
            lock.confirm()?;
            self.ledger
                .save_intent(&lock.name, &lock.queue, &token.id, &intent)
        })?;
        let applied = failpoint("order.recorded")
            .and_then(|()| self.destination.apply(&Pending::Separate(separate)));
        let outcome = match applied {
            Ok(applied) => Ok(applied),
            // Whoever took the load over has resolved the statement, and may have removed the evidence.
            Err(error) if self.is_closed(&lock.name, &token) => Err(error),
            // The statement may have committed, and only its reply been lost.
            Err(error) => match self.destination.resolve(&token) {
                Ok(applied) => applied.ok_or(error),
                Err(_) => {
                    let hint = format!(
                        "the next run finds out whether the query {} took effect",
                        token.id
                    );
                    return Err(Error::failed(error.message())
                        .with_hint(hint)
                        .with_code(ReasonCode::CommitInDoubt));
                }
            },
        };
        let superseded = self.close_intent(&token, &intent.record, outcome.as_ref().ok())?;
        let superseded = superseded.ok_or_else(|| Error::failed("another command got in first"))?;
        outcome.map(|_| superseded)
    }

    fn is_closed(&self, lock_name: &str, token: &CommitToken) -> bool {
        let open = self.ledger.intent(lock_name);
        open.is_ok_and(|open| open.is_none_or(|(id, _)| id != token.id))
    }

    /// Removes an intent, and writes its record if it was `applied`. Returns the loads that the
    /// record superseded; none if another worker has closed the intent.
    fn close_intent(
        &self,
        token: &CommitToken,
        record: &CommitRecord,
        applied: Option<&Applied>,
    ) -> Result<Option<Vec<LoadId>>> {
        self.ledger.transaction(|| {
            if !self.ledger.delete_intent(&token.id)? {
                return Ok(None);
            }
            if let (Some(table), Some(_)) = (&token.last_of, applied) {
                self.ledger.set_last_commit(table, &token.id)?;
            }
            match applied {
                Some(applied) => self
                    .record_writer
                    .write(record, applied.snapshots)
                    .map(Some),
                None => Ok(Some(Vec::new())),
            }
        })
    }

    /// Crash recovery: finds out whether the statement of a lock's previous holder committed, and
    /// records it if so. Returns the loads that this changed.
    fn resolve_intent(&self, lock_name: &str) -> Result<Vec<Load>> {
        if self.shares_transaction() {
            return Ok(Vec::new());
        }
        let Some((id, intent)) = self.ledger.intent(lock_name)? else {
            return Ok(Vec::new());
        };
        let record = intent.record;
        let token = CommitToken {
            id,
            details: intent.token_details,
            last_of: last_commit_name(lock_name, &record),
        };
        let id = &token.id;
        let applied = self
            .destination
            .resolve(&token)
            .map_err(|error| error.at(format_args!("the query {id} is in doubt")))?;

        let database = self.destination.capabilities().name;
        let found = if applied.is_some() {
            "had taken effect"
        } else {
            "was ended"
        };
        let message =
            format!("{database}'s query {id}, which an earlier command left in doubt, {found}");
        let loads = record.loads();
        let load = loads.first();
        self.ledger.trace(TraceEvent {
            feed: load.and_then(|load| load.feed.clone()),
            load_id: load.and_then(|load| load.id),
            ..TraceEvent::new("warning", "recovery", message, self.runtime.now())
        })?;
        let was_closed = self
            .close_intent(&token, &record, applied.as_ref())?
            .is_some();
        Ok(if was_closed && applied.is_some() {
            loads.into_iter().cloned().collect()
        } else {
            Vec::new()
        })
    }

    /// Resolves a queue's intents, for whoever has just taken its lock. Returns the loads that this
    /// changed.
    pub fn recover(&self, queue: &Queue) -> Result<Vec<Load>> {
        let mut changed = Vec::new();
        for name in self.in_doubt(queue)? {
            let _lock = self.ledger.lock(&name)?;
            changed.extend(self.resolve_intent(&name)?);
        }
        Ok(changed)
    }

    /// Returns the names of the locks under which the queue has an unresolved intent.
    pub fn in_doubt(&self, queue: &Queue) -> Result<Vec<String>> {
        if self.shares_transaction() {
            Ok(Vec::new())
        } else {
            self.ledger.locks_with_intents(queue)
        }
    }

    /// Drops the queue's unused working tables, unless a statement may still be reading one.
    pub fn drop_working_tables(&self, queue: &Queue, lock: &dyn Lock) -> Result<()> {
        let unused = self.ledger.unused_working_tables(queue)?;
        if unused.is_empty() || !self.ledger.locks_with_intents(queue)?.is_empty() {
            return Ok(());
        }
        lock.confirm()?;
        let drop_table = |name: &String| {
            if self.destination.drop_working_table(name)? {
                self.ledger.unregister_working_table(name)?;
            }
            Ok(())
        };
        // Every table is tried, even after one has failed.
        unused.iter().map(drop_table).fold(Ok(()), Result::and)
    }

    pub fn clean_up_if_free(&self, queue: &Queue) -> Result<()> {
        let Some(lock) = self.ledger.lock_queue_if_free(queue)? else {
            return Ok(());
        };
        self.recover(queue)?;
        self.drop_working_tables(queue, &*lock)
    }

    /// Resolves what dead workers left, and drops the tables that readers had kept locked, in every
    /// queue that no one is working on.
    pub fn clean_up_queues(&self) -> Result<()> {
        let queues = self.ledger.queues_to_clean_up()?;
        queues
            .iter()
            .map(|queue| self.clean_up_if_free(queue))
            .fold(Ok(()), Result::and)
    }
}
