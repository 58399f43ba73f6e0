//! Moves everything that the ledger knows about a feed or a process to its new name.

use super::stored::to_json;
use super::text_search::containing;
use super::{Ledger, Queue};
use crate::model::Result;
use crate::sql::params;

impl Ledger {
    /// Renames a feed to a name that has no loads. Call it in a transaction.
    pub fn rename_feed(&self, old: &str, new: &str) -> Result<()> {
        let old_queue = Queue::of_feed(old);
        let new_queue = Queue::of_feed(new);
        let queues = params![old_queue.as_str(), new_queue.as_str()];
        let loads = "UPDATE _loadgate_loads SET queue = $2, feed = $3 WHERE queue = $1";
        self.sql
            .execute(loads, params![old_queue.as_str(), new_queue.as_str(), new])?;
        for table in [
            "intents",
            "unknown_deliveries",
            "differences",
            "erasures",
            "replaced_copies",
        ] {
            self.sql.execute(
                &format!("UPDATE _loadgate_{table} SET queue = $2 WHERE queue = $1"),
                queues,
            )?;
        }
        for table in ["waived_dates", "trace"] {
            self.sql.execute(
                &format!("UPDATE _loadgate_{table} SET feed = $2 WHERE feed = $1"),
                params![old, new],
            )?;
        }
        // The files in a sender's inbox are recorded under `FEED/SENDER/INBOX`.
        let seen = "UPDATE _loadgate_seen SET feed = $2 || substr(feed, length($1) + 1)
            WHERE feed = $1 OR substr(feed, 1, length($1) + 1) = $1 || '/'";
        self.sql.execute(seen, params![old, new])?;
        self.sql
            .execute("DELETE FROM _loadgate_feeds WHERE name = $1", params![old])?;
        self.register_feed(new, true)?;

        self.rename_input(old, new)
    }

    /// Returns the name and the hash of each process, as of its last run.
    pub fn last_process_hashes(&self) -> Result<Vec<(String, String)>> {
        let select = "SELECT process, recipe FROM _loadgate_runs
            WHERE id IN (SELECT max(id) FROM _loadgate_runs GROUP BY process)";
        self.sql.query_map(select, &[], |row| {
            Ok((row.get("process")?, row.get("recipe")?))
        })
    }

    /// Renames a process to a name that has no runs. Call it in a transaction.
    pub fn rename_process(&self, old: &str, new: &str) -> Result<()> {
        for table in ["runs", "trace"] {
            let update = format!("UPDATE _loadgate_{table} SET process = $2 WHERE process = $1");
            self.sql.execute(&update, params![old, new])?;
        }
        self.rename_input(old, new)
    }

    /// Keeps processes from mistaking the input that they have already had for new input.
    fn rename_input(&self, old: &str, new: &str) -> Result<()> {
        for mut run in self.runs(
            "inputs LIKE $1 ESCAPE '!'",
            params![containing(&to_json(&old.to_owned())?)],
        )? {
            let inputs = &mut run.inputs;
            if let Some(seen) = inputs.seen.remove(old) {
                inputs.seen.insert(new.to_owned(), seen);
            }
            if inputs.carried.remove(old) {
                inputs.carried.insert(new.to_owned());
            }
            self.sql.execute(
                "UPDATE _loadgate_runs SET inputs = $2 WHERE id = $1",
                params![run.id, to_json(inputs)?],
            )?;
        }
        Ok(())
    }
}
