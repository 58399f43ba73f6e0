//! Crash recovery for a destination that cannot join the ledger's transaction: the statements that
//! may be running there, and the working tables that may be left behind.

use super::CommitRecord;
use super::stored::{StoredColumns, to_json};
use super::{Ledger, Queue};
use crate::model::Result;
use crate::sql::params;

/// Selects every working table except the staged rows of a held load.
const UNUSED_WORKING_TABLES: &str =
    "FROM _loadgate_working w JOIN _loadgate_loads l ON l.id = w.load_id
    WHERE (kept = 0 OR status <> 'held')";

/// A commit outside the ledger's transaction that may have started, and what the ledger is to say
/// if it took effect.
pub struct Intent {
    /// What the destination needs to find that out.
    pub token_details: serde_json::Value,
    pub record: CommitRecord,
}

impl Ledger {
    /// Records a query that is about to change what `lock` protects. Fails if an earlier intent
    /// for that lock is still unresolved.
    pub fn save_intent(
        &self,
        lock: &str,
        queue: &Queue,
        query: &str,
        intent: &Intent,
    ) -> Result<()> {
        let insert = "INSERT INTO _loadgate_intents VALUES ($1, $2, $3, $4)";
        let json = to_json(intent)?;
        self.sql
            .execute(insert, params![lock, queue.as_str(), query, json])?;
        Ok(())
    }

    /// Returns the intent under a lock, with the id of its statement.
    pub fn intent(&self, lock: &str) -> Result<Option<(String, Intent)>> {
        let select = "SELECT query, intent FROM _loadgate_intents WHERE lease = $1";
        let mut intents: Vec<_> = self.sql.query_map(select, params![lock], |row| {
            Ok((row.get("query")?, row.json("intent")?))
        })?;
        Ok(intents.pop())
    }

    /// Deletes a query's intent. If several workers try, it returns true for only one of them.
    pub fn delete_intent(&self, query: &str) -> Result<bool> {
        let delete = "DELETE FROM _loadgate_intents WHERE query = $1";
        Ok(self.sql.execute(delete, params![query])? > 0)
    }

    /// Returns the name of the lock of each of a queue's intents.
    pub fn locks_with_intents(&self, queue: &Queue) -> Result<Vec<String>> {
        let select = "SELECT lease FROM _loadgate_intents WHERE queue = $1";
        self.sql
            .query_map(select, params![queue.as_str()], |row| row.get("lease"))
    }

    /// Returns the queue's working tables that can be dropped once no load of it is running.
    pub fn unused_working_tables(&self, queue: &Queue) -> Result<Vec<String>> {
        let select = format!("SELECT name {UNUSED_WORKING_TABLES} AND queue = $1");
        self.sql
            .query_map(&select, params![queue.as_str()], |row| row.get("name"))
    }

    pub fn last_commit(&self, table: &str) -> Result<Option<String>> {
        let select = "SELECT commit_id FROM _loadgate_last_commits WHERE identity = $1";
        self.sql.query_value(select, params![table], "commit_id")
    }

    pub fn set_last_commit(&self, table: &str, id: &str) -> Result<()> {
        let upsert = "INSERT INTO _loadgate_last_commits VALUES ($1, $2)
            ON CONFLICT (identity) DO UPDATE SET commit_id = $2";
        self.sql.execute(upsert, params![table, id]).map(drop)
    }

    /// Removes a working table from the ledger. `name` is qualified and quoted, as in SQL.
    pub fn unregister_working_table(&self, name: &str) -> Result<()> {
        let unqualified = name
            .rsplit('.')
            .next()
            .unwrap_or(name)
            .trim_matches(['"', '`']);
        // A draft table is also listed among the tables that loadgate made.
        if unqualified.starts_with("_loadgate_draft") {
            self.sql.execute(
                "DELETE FROM _loadgate_tables WHERE identity LIKE $1",
                params![format!("%.{unqualified}")],
            )?;
        }
        let delete = "DELETE FROM _loadgate_working WHERE name = $1";
        self.sql.execute(delete, params![name])?;
        Ok(())
    }

    /// Returns the queues that have an intent or an unused working table.
    pub fn queues_to_clean_up(&self) -> Result<Vec<Queue>> {
        let select = format!(
            "SELECT queue FROM _loadgate_intents UNION SELECT queue {UNUSED_WORKING_TABLES}"
        );
        self.sql.query_map(&select, &[], |row| row.get("queue"))
    }
}
