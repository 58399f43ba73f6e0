//! Tells a test how much work each statement took in one SQLite database.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rusqlite::{Statement, StatementStatus};

use crate::model::locked;

/// The most steps of SQLite's virtual machine that each statement has taken.
pub type Steps = BTreeMap<String, i32>;

static WATCHED: Mutex<BTreeMap<PathBuf, Steps>> = Mutex::new(BTreeMap::new());

pub fn during(database: &Path, work: impl FnOnce()) -> Steps {
    locked(&WATCHED).insert(database.to_owned(), Steps::new());
    work();
    locked(&WATCHED).remove(database).unwrap()
}

pub(super) fn record(database: &Path, sql: &str, statement: &Statement) {
    if let Some(steps) = locked(&WATCHED).get_mut(database) {
        let most = steps.entry(sql.to_owned()).or_default();
        *most = statement.reset_status(StatementStatus::VmStep).max(*most);
    }
}
