//! A project's connections, for as long as one command needs them.

use super::environment::claim_ledger;
use super::load::context::LoadContext;
use super::load::history::History;
use super::load::predicted_history::PredictedHistory;
use super::verify::Verifier;
use crate::archive::Archive;
use crate::destination::{Access, Address, Destination};
use crate::ledger::Ledger;
use crate::model::{Error, Result};
use crate::project::Runtime;
use crate::project::storage::Storage;

/// The connections of a command that writes. It has no logic: each part of the engine borrows what
/// it needs from it.
pub struct Session<'a> {
    pub runtime: &'a Runtime,
    pub address: Address,
    pub destination: Box<dyn Destination>,
    pub ledger: Ledger,
    pub archive: Archive,
    /// An error for each table that was in a database whose file is gone.
    pub lost_tables: Vec<Error>,
}

impl<'a> Session<'a> {
    /// Makes the database and the ledger if they do not exist.
    pub fn open(runtime: &'a Runtime) -> Result<Self> {
        let address = runtime.address()?;
        let archive = Storage::new(runtime).archive()?;
        let (destination, connection) = address.connect(Access::Load)?;
        let mut ledger = Ledger::find_or_create(connection)?;
        claim_ledger(runtime, &ledger, &archive)?;
        ledger.watcher.clone_from(&runtime.trace_listener);
        let mut session = Self {
            runtime,
            address,
            destination,
            ledger,
            archive,
            lost_tables: Vec::new(),
        };
        // This comes before anything makes the file again.
        session.lost_tables = Verifier::new(&session).tables_lost_with_database()?;
        Ok(session)
    }

    /// Opens a session for a command that changes earlier loads, and so should make no ledger.
    pub fn resume(runtime: &'a Runtime) -> Result<Self> {
        if ReadOnlySession::open(runtime)?.ledger.is_none() {
            return Err(
                Error::config("nothing has been loaded into this destination")
                    .with_hint("-C names the project's folder"),
            );
        }
        Self::open(runtime)
    }

    pub fn context(&self) -> LoadContext<'_> {
        LoadContext {
            runtime: self.runtime,
            address: &self.address,
            destination: &*self.destination,
            history: &self.ledger,
            offline: false,
            known_table: None,
        }
    }
}

/// The connections of a command that only reads: the destination, and its ledger if it has one.
pub struct ReadOnlySession<'a> {
    pub runtime: &'a Runtime,
    address: Address,
    pub destination: Box<dyn Destination>,
    pub ledger: Option<Ledger>,
    /// What a load is compared with while there is no ledger.
    empty_history: PredictedHistory<'static>,
    offline: bool,
}

impl<'a> ReadOnlySession<'a> {
    pub fn open(runtime: &'a Runtime) -> Result<Self> {
        Self::connect(runtime, runtime.address()?, Access::ReadOnly)
    }

    /// Opens the project's own destination, even in a rehearsal elsewhere.
    pub fn home(runtime: &'a Runtime) -> Result<Self> {
        Self::connect(runtime, runtime.home_address()?, Access::ReadOnly)
    }

    /// Opens a session that can stage rows in temporary tables.
    pub fn rehearsal(runtime: &'a Runtime) -> Result<Self> {
        Self::connect(runtime, runtime.address()?, Access::DryRun)
    }

    /// Reaches no database, and acts as if the destination were empty.
    pub fn offline(runtime: &'a Runtime) -> Result<Self> {
        let scratch = Self::connect(runtime, Address::scratch(), Access::DryRun)?;
        Ok(Self {
            address: runtime.address()?,
            offline: true,
            ..scratch
        })
    }

    fn connect(runtime: &'a Runtime, address: Address, access: Access) -> Result<Self> {
        let (destination, connection) = address.connect(access)?;
        Ok(Self {
            runtime,
            address,
            destination,
            ledger: Ledger::find(connection)?,
            empty_history: PredictedHistory::after(None),
            offline: false,
        })
    }

    pub fn context(&self) -> LoadContext<'_> {
        let history: &dyn History = match &self.ledger {
            Some(ledger) => ledger,
            None => &self.empty_history,
        };
        LoadContext {
            runtime: self.runtime,
            address: &self.address,
            destination: &*self.destination,
            history,
            offline: self.offline,
            known_table: None,
        }
    }
}
