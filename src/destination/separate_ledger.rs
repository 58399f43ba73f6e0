//! Finds and opens the ledger of a destination that cannot hold it.

use std::path::Path;

use super::Address;
use super::backend::{Access, BackendConfig};
use crate::config::{DestinationSettings, Interpolated};
use crate::ledger::LedgerConnection;
use crate::model::Result;

impl Address {
    /// Returns where the ledger of `config`'s destination is. `identity_of` returns a text that is
    /// the same for all the URLs of one destination, and fails for another kind of database.
    pub(super) fn of_separate_ledger(
        config: BackendConfig,
        identity_of: impl Fn(&Interpolated) -> Result<String>,
    ) -> Result<Self> {
        let BackendConfig {
            url,
            keys,
            settings,
            project,
            ..
        } = config;
        let identity = identity_of(url)?;
        let is_same = |own| identity_of(own).is_ok_and(|own| own == identity);
        if !keys.url.as_ref().is_some_and(is_same) {
            // A rehearsal elsewhere has a ledger of its own.
            let name = format!("rehearsal-{:08x}.db", crc32fast::hash(identity.as_bytes()));
            return Ok(Self::local_file(settings.state_folder(project).join(name)));
        }
        let Some(url) = &settings.ledger.url else {
            let file = settings.default_database("ledger");
            return Ok(Self::local_file(project.join(file)));
        };
        let keys = &DestinationSettings {
            schema: settings.ledger.schema.clone(),
            staging_schema: None,
            ..keys.clone()
        };
        Self::parse_ledger(BackendConfig {
            url,
            keys,
            ..config
        })
    }

    /// Connects to a database that holds only a ledger.
    pub(super) fn connect_ledger(&self, access: Access) -> Result<LedgerConnection> {
        if access == Access::Load
            && let Some(folder) = self.ledger_file().and_then(Path::parent)
        {
            fs_err::create_dir_all(folder)?;
        }
        Ok(self.connect(access)?.1)
    }
}
