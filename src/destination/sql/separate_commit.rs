//! Commits a change in the database's own transaction, and finds out later whether it did.
//!
//! Preparing makes the change and leaves its transaction open. Applying adds a row with the
//! commit's id to a table of commits, and commits. Resolving adds a row with the same id that says
//! "cancelled". The id is the primary key, so only one of the two is ever there.
//!
//! Where no transaction can hold a new table, the commit is one `RENAME TABLE` of a working table.
//! Resolving renames that working table too, and again only one of the two can succeed.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::destination::SqlDestination;
use super::driver::Driver;
use super::working_tables::{list_before_creating, unique_table};
use crate::destination::{Change, CommitToken, SeparateCommit};
use crate::model::{Error, ErrorKind, LoadId, Result, RowChanges, TableName, failpoint};

/// One of the two tables that record commits: its name, and its columns.
type Definition = (&'static str, &'static str);

const COMMITS: Definition = (
    "_loadgate_commits",
    "id char(32) PRIMARY KEY, committed bigint NOT NULL",
);
/// For the hash of each table's name, its last commit. A ledger that has another is out of step.
const LAST_COMMITS: Definition = (
    "_loadgate_last_commits",
    "subject char(64) PRIMARY KEY, id char(32) NOT NULL",
);

/// A token's details. The ledger stores them, so these names are part of its format.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum CommitKind {
    Transaction { commits: TableName },
    Rename(Rename),
}

#[derive(Serialize, Deserialize)]
struct Rename {
    source: TableName,
    table: TableName,
    /// The name that the table gets, if there is one to replace.
    replaced: Option<TableName>,
    /// The name that the source gets if the commit is cancelled.
    cancelled: TableName,
}

fn subject(table: &str) -> String {
    hex::encode(Sha256::digest(table))
}

fn new_id() -> String {
    format!("{:032x}", fastrand::u128(..))
}

impl CommitKind {
    fn token(&self, id: String) -> Result<CommitToken> {
        let details = serde_json::to_value(self).map_err(Error::failed)?;
        Ok(CommitToken {
            id,
            details,
            last_of: None,
        })
    }

    fn of(token: &CommitToken) -> Result<Self> {
        serde_json::from_value(token.details.clone())
            .map_err(|_| Error::failed(format!("the query {} was another destination's", token.id)))
    }
}

impl<D: Driver> SqlDestination<D> {
    pub(super) fn prepare_separately(&self, change: Change) -> Result<SeparateCommit> {
        let own = self.own_transactions()?;
        match change {
            Change::Publish { plan, rows } if plan.create && own.ddl_commits() => {
                let runner = self.runner(plan);
                runner.index_key_early(&runner.staged_table)?;
                Ok(SeparateCommit {
                    token: self.prepare_rename(
                        plan.load,
                        &runner.staged_table,
                        &plan.table,
                        false,
                    )?,
                    effect: runner.effect_of_creating(rows),
                })
            }
            Change::Publish { plan, rows } if !plan.create && self.runner(plan).needs_draft() => {
                self.publish_on_draft(plan, rows)
            }
            Change::Restore { undo, former }
                if former
                    .retypes
                    .iter()
                    .any(|(column, from)| !own.is_stored_alike(column, *from)) =>
            {
                self.restore_on_draft(undo, former)
            }
            Change::SwapDraft { draft, plan, key } => self.prepare_swap(draft, plan, key),
            _ => {
                let prepared = self.in_open_commit(|| {
                    self.prepare_schema(change)?;
                    self.run(change)
                });
                if let (Err(_), Change::Publish { plan, .. }, true) =
                    (&prepared, change, own.ddl_commits())
                {
                    // The ledger learns of the new names only from a load that is published.
                    let _ = self.runner(plan).undo_renames();
                }
                prepared
            }
        }
    }

    /// Runs `work` in the open commit's transaction, which it starts if need be.
    pub(super) fn in_open_commit(
        &self,
        work: impl FnOnce() -> Result<RowChanges>,
    ) -> Result<SeparateCommit> {
        let (sql, commits) = (self.driver.sql(), self.driver.working_table(COMMITS.0));
        let open = self.open_commit.borrow().clone();
        let id = match open {
            Some(id) => id,
            None => {
                self.create_if_missing(&commits, COMMITS)?;
                self.last_commits()?;
                sql.begin()?;
                sql.depth().set(1);
                self.open_commit.borrow_mut().insert(new_id()).clone()
            }
        };
        let effect = work().inspect_err(|_| self.roll_back_open_commit())?;
        let token = CommitKind::Transaction { commits }.token(id)?;
        Ok(SeparateCommit { token, effect })
    }

    fn create_if_missing(&self, commits: &TableName, (_, columns): Definition) -> Result<()> {
        let driver = &self.driver;
        if driver.describe(commits)?.is_some() {
            return Ok(());
        }
        self.own_transactions()?.create_schema_of(commits)?;
        let created = driver.sql().script(&format!(
            "CREATE TABLE {} ({columns}) {}",
            driver.qualified_name(commits),
            driver.clauses().table_options
        ));
        // Another session may have made it at the same moment.
        created.or_else(|error| driver.describe(commits)?.map(drop).ok_or(error))
    }

    /// Returns the qualified name of the table of last commits, which it creates if need be.
    fn last_commits(&self) -> Result<String> {
        let table = self.driver.working_table(LAST_COMMITS.0);
        self.create_if_missing(&table, LAST_COMMITS)?;
        Ok(self.driver.qualified_name(&table))
    }

    fn remember_as_last(&self, token: &CommitToken) -> Result<()> {
        let Some(subject) = token.last_of.as_deref().map(subject) else {
            return Ok(());
        };
        let (sql, table, id) = (
            self.driver.sql(),
            self.last_commits()?,
            self.driver.literal(&token.id),
        );
        if sql.execute(
            &format!("UPDATE {table} SET id = {id} WHERE subject = '{subject}'"),
            &[],
        )? == 0
        {
            sql.execute(
                &format!("INSERT INTO {table} (subject, id) VALUES ('{subject}', {id})"),
                &[],
            )?;
        }
        Ok(())
    }

    pub(super) fn find_last_commit(&self, of: &str) -> Result<Option<String>> {
        let table = self.driver.working_table(LAST_COMMITS.0);
        if self.driver.describe(&table)?.is_none() {
            return Ok(None);
        }
        let table = self.driver.qualified_name(&table);
        let select = format!("SELECT id FROM {table} WHERE subject = '{}'", subject(of));
        Ok(self
            .driver
            .sql()
            .first(&select, &[])?
            .map(|row| row.text(0)))
    }

    pub(super) fn roll_back_open_commit(&self) {
        if self.open_commit.take().is_some() {
            // If this fails, the connection is lost, and its transaction with it.
            let _ = self.driver.sql().roll_back();
            self.driver.sql().depth().set(0);
        }
    }

    /// Prepares for the working table `source` to become `table`.
    pub(super) fn prepare_rename(
        &self,
        load: LoadId,
        source: &TableName,
        table: &TableName,
        replaces: bool,
    ) -> Result<CommitToken> {
        let new_name = || {
            let name = TableName {
                schema: source.schema.clone(),
                ..unique_table(&self.driver, "_loadgate_spare", load)
            };
            list_before_creating(&self.driver, &name, load).map(|()| name)
        };
        let rename = Rename {
            source: source.clone(),
            table: table.clone(),
            replaced: replaces.then(new_name).transpose()?,
            cancelled: new_name()?,
        };
        CommitKind::Rename(rename).token(new_id())
    }

    pub(super) fn commit_separately(&self, token: &CommitToken) -> Result<()> {
        let sql = self.driver.sql();
        match CommitKind::of(token)? {
            CommitKind::Rename(Rename {
                source,
                table,
                replaced,
                ..
            }) => {
                failpoint("order.started")?;
                let away = replaced.as_ref().map(|replaced| (&table, replaced));
                self.rename_tables(away.into_iter().chain([(&source, &table)]))?;
                // If this is not reached, resolving does it.
                self.remember_as_last(token)
            }
            CommitKind::Transaction { commits } => {
                if self.open_commit.borrow().as_ref() != Some(&token.id) {
                    return Err(Error::failed("the commit was cancelled"));
                }
                let committed = self
                    .add_commit(&commits, token, true)
                    .map_err(|error| match error.kind() {
                        ErrorKind::Held => {
                            Error::failed("another command has cancelled the commit")
                        }
                        _ => error,
                    })
                    .and_then(|()| self.remember_as_last(token))
                    .and_then(|()| failpoint("order.started"))
                    .and_then(|()| sql.commit());
                committed.inspect_err(|_| self.roll_back_open_commit())?;
                self.open_commit.take();
                sql.depth().set(0);
                Ok(())
            }
        }
    }

    /// Cancels a commit, unless it has taken effect, and returns whether it has.
    pub(super) fn has_committed(&self, token: &CommitToken) -> Result<bool> {
        self.roll_back_open_commit();
        let driver = &self.driver;
        let exists = |table| Ok::<_, Error>(driver.describe(table)?.is_some());
        match &CommitKind::of(token)? {
            CommitKind::Rename(Rename {
                source,
                table,
                cancelled,
                replaced,
            }) => {
                if let Err(error) = self.rename_tables([(source, cancelled)].into_iter())
                    && exists(source)?
                {
                    return Err(error);
                }
                // The source may be gone because someone has dropped it.
                let has_committed =
                    !exists(cancelled)? && exists(replaced.as_ref().unwrap_or(table))?;
                if has_committed {
                    self.remember_as_last(token)?;
                }
                Ok(has_committed)
            }
            CommitKind::Transaction { commits } => {
                // The database may have been restored from a time before its first commit.
                self.create_if_missing(commits, COMMITS)?;
                match self.add_commit(commits, token, false) {
                    Err(error) if error.kind() == ErrorKind::Held => {}
                    added => added?,
                }
                let select = format!(
                    "SELECT committed FROM {} WHERE id = {}",
                    driver.qualified_name(commits),
                    driver.literal(&token.id)
                );
                Ok(driver.sql().query_one(&select, &[])?.flag(0))
            }
        }
    }

    /// Fails with an error of kind `Held` if the table of commits has this id already.
    fn add_commit(&self, commits: &TableName, token: &CommitToken, committed: bool) -> Result<()> {
        let driver = &self.driver;
        driver.sql().script(&format!(
            "INSERT INTO {} (id, committed) VALUES ({}, {})",
            driver.qualified_name(commits),
            driver.literal(&token.id),
            u8::from(committed)
        ))
    }

    fn rename_tables<'a>(
        &self,
        renames: impl Iterator<Item = (&'a TableName, &'a TableName)>,
    ) -> Result<()> {
        let name = |table| self.driver.qualified_name(table);
        let renames: Vec<_> = renames
            .map(|(old, new)| format!("{} TO {}", name(old), name(new)))
            .collect();
        self.driver
            .alter(&format!("RENAME TABLE {}", renames.join(", ")))
    }
}
