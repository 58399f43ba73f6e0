//! What each kind of database provides before there is a connection.

use std::path::Path;
use std::sync::Arc;

use super::{Address, Capabilities, Destination, StoredColumn};
use crate::config::{DestinationSettings, Interpolated, Settings, Vault};
use crate::ledger::LedgerConnection;
use crate::model::{ColumnType, Result};

/// What a connection may create.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Creates the database, or its schemas, if they are missing.
    Load,
    /// Creates nothing.
    ReadOnly,
    /// Creates nothing that lasts: rows are staged in temporary tables.
    DryRun,
}

/// A destination, and the connection to its ledger's database.
pub type Connected = (Box<dyn Destination>, LedgerConnection);

/// The configuration from which a [`Backend`] is made.
#[derive(Clone, Copy)]
pub struct BackendConfig<'a> {
    pub url: &'a Interpolated,
    /// The keys that go with `url`.
    pub keys: &'a DestinationSettings,
    pub settings: &'a Settings,
    /// The folder at which a relative path starts.
    pub project: &'a Path,
    pub vault: &'a Vault,
}

/// One configured database, which all the threads of a worker share.
pub trait Backend: Send + Sync {
    fn capabilities(&self) -> Capabilities;

    fn connect(self: Arc<Self>, access: Access) -> Result<Connected>;

    /// Returns the database that holds the ledger, if this one does not.
    fn separate_ledger(&self) -> Option<&Address> {
        None
    }

    /// Returns how many threads can be connected at once.
    fn max_sessions(&self) -> usize {
        self.separate_ledger()
            .map_or(usize::MAX, |ledger| ledger.max_sessions())
    }

    /// Returns the file that holds the ledger, if the ledger is in a file.
    fn ledger_file(&self) -> Option<&Path> {
        self.separate_ledger()?.ledger_file()
    }

    /// Returns the file that holds the tables, if that is not the ledger's.
    fn tables_file(&self) -> Option<&Path> {
        None
    }

    /// Says where the ledger is, in words that hold no secret.
    fn ledger_location(&self) -> String {
        let ledger = self.separate_ledger();
        ledger.map_or_else(String::new, |ledger| ledger.ledger_location())
    }

    /// Says why a process's script cannot be one transaction, if it cannot.
    fn why_no_transaction(&self, _script: &str) -> Option<String> {
        None
    }

    /// Returns an expression for a null of a type.
    fn null_of(&self, kind: ColumnType) -> String {
        format!("CAST(NULL AS {})", self.native_column(kind).declared)
    }

    /// Returns the column that loadgate would create for a type.
    fn native_column(&self, kind: ColumnType) -> StoredColumn;

    /// Returns the name that a new column gets.
    fn column_name(&self, name: &str) -> String {
        name.to_owned()
    }

    /// Returns the type of a query's column, given the database's name for that type.
    fn parse_type(&self, declared: &str) -> Option<ColumnType>;
}
