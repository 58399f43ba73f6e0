//! Turns a URL into a destination. This is the one place where a database is registered.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::backend::{Access, Backend, BackendConfig, Connected};
use super::{Capabilities, sqlite};
use crate::config::{Interpolated, Settings, Vault};
use crate::model::{Error, Result};

/// One kind of database.
struct Registration {
    /// Whether a URL names a database of this kind.
    accepts: fn(&str) -> bool,
    /// The form of such a URL, for hints.
    url_form: &'static str,
    capabilities: Capabilities,
    /// Reads the configuration. It makes no connection.
    configure: fn(BackendConfig) -> Result<Arc<dyn Backend>>,
}

static DATABASES: &[Registration] = &[
    Registration {
        accepts: |url| file_in(url, "sqlite:").is_some(),
        url_form: "sqlite:PATH",
        capabilities: sqlite::CAPABILITIES,
        configure: sqlite::configure,
    },
    #[cfg(feature = "postgres")]
    Registration {
        accepts: |url| url.starts_with("postgres://") || url.starts_with("postgresql://"),
        url_form: "postgres://USER@HOST/DATABASE",
        capabilities: super::postgres::CAPABILITIES,
        configure: super::postgres::configure,
    },
    #[cfg(feature = "mysql")]
    Registration {
        accepts: |url| url.starts_with("mysql://"),
        url_form: "mysql://USER@HOST/DATABASE",
        capabilities: super::mysql::CAPABILITIES,
        configure: super::mysql::configure,
    },
    #[cfg(feature = "duckdb")]
    Registration {
        accepts: |url| file_in(url, "duckdb:").is_some(),
        url_form: "duckdb:PATH",
        capabilities: super::duckdb::CAPABILITIES,
        configure: super::duckdb::configure,
    },
    #[cfg(feature = "trino")]
    Registration {
        accepts: |url| url.starts_with("trino://"),
        url_form: "trino://USER@HOST/CATALOG/SCHEMA",
        capabilities: super::trino::CAPABILITIES,
        configure: super::trino::configure,
    },
];

impl Registration {
    fn find(url: &Interpolated, vault: &Vault) -> Result<Option<&'static Self>> {
        let url = url.value(vault)?;
        #[cfg(not(feature = "postgres"))]
        if url.starts_with("postgres") {
            return Err(Error::missing_feature("postgres"));
        }
        #[cfg(not(feature = "mysql"))]
        if url.starts_with("mysql:") {
            return Err(Error::missing_feature("mysql"));
        }
        #[cfg(not(feature = "duckdb"))]
        if url.starts_with("duckdb:") {
            return Err(Error::missing_feature("duckdb"));
        }
        #[cfg(not(feature = "trino"))]
        if url.starts_with("trino:") {
            return Err(Error::missing_feature("trino"));
        }
        Ok(DATABASES.iter().find(|database| (database.accepts)(&url)))
    }

    /// A database shares the ledger's transaction by holding the ledger itself.
    fn holds_ledger(&self) -> bool {
        self.capabilities.shares_transaction()
    }
}

/// Returns the path in a URL that has this scheme, and names a database file.
pub(super) fn file_in<'a>(url: &'a str, scheme: &str) -> Option<&'a str> {
    match url.strip_prefix(scheme)? {
        "" | "//" | ":memory:" => None,
        path => Some(path.strip_prefix("//").unwrap_or(path)),
    }
}

/// Where the destination is. It has the methods of its [`Backend`].
#[derive(Clone)]
pub struct Address(Arc<dyn Backend>);

impl Deref for Address {
    type Target = dyn Backend;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

impl Address {
    /// Returns the destination of a project that names none.
    pub fn default_url(settings: &Settings) -> String {
        format!("sqlite:{}", settings.default_database("warehouse"))
    }

    /// Parses a destination's URL. A relative path starts at `project`.
    pub fn parse(
        url: &Interpolated,
        settings: &Settings,
        project: &Path,
        vault: &Vault,
    ) -> Result<Self> {
        check_ledger_url_is_used(settings, vault)?;
        let Some(database) = Registration::find(url, vault)? else {
            let forms = alternatives(DATABASES.iter().map(|database| database.url_form));
            return Err(Error::config(format!("`{url}` is not a destination"))
                .with_hint(format!("write {forms}")));
        };
        let config = BackendConfig {
            url,
            keys: &settings.destination,
            settings,
            project,
            vault,
        };
        (database.configure)(config).map(Self)
    }

    /// Parses the URL of a ledger that is apart from its destination.
    #[cfg(any(feature = "duckdb", feature = "mysql", feature = "trino"))]
    pub(super) fn parse_ledger(config: BackendConfig) -> Result<Self> {
        match Registration::find(config.url, config.vault)? {
            Some(database) if database.holds_ledger() => (database.configure)(config).map(Self),
            _ => {
                let usable = DATABASES.iter().filter(|database| database.holds_ledger());
                let forms = alternatives(usable.map(|database| database.url_form));
                let message = format!("the ledger cannot be in `{}`", config.url);
                Err(Error::config(message).with_hint(format!("write {forms}")))
            }
        }
    }

    /// Returns a database in a local file.
    pub(super) fn local_file(path: PathBuf) -> Self {
        Self(Arc::new(sqlite::DatabaseFile(path)))
    }

    /// Returns an empty database that needs no server, and is gone when its connection closes.
    pub fn scratch() -> Self {
        Self::local_file(PathBuf::new())
    }

    pub fn connect(&self, access: Access) -> Result<Connected> {
        self.0.clone().connect(access)
    }
}

/// Fails if `[ledger]` has a URL although the project's own destination holds the ledger.
fn check_ledger_url_is_used(settings: &Settings, vault: &Vault) -> Result<()> {
    if settings.ledger.url.is_none() {
        return Ok(());
    }
    if let Some(url) = &settings.destination.url
        && Registration::find(url, vault)?.is_some_and(|database| !database.holds_ledger())
    {
        return Ok(());
    }
    let users = DATABASES.iter().filter(|database| !database.holds_ledger());
    let names = alternatives(users.map(|database| database.capabilities.name));
    let message = format!("loadgate.toml has a [ledger] url, which is only for {names}");
    let hint =
        "another database keeps the ledger itself, so that a load is recorded as its rows commit";
    Err(Error::config(message).with_hint(hint))
}

/// Joins words as in "a, b or c".
fn alternatives<'a>(words: impl Iterator<Item = &'a str>) -> String {
    match &words.collect::<Vec<_>>()[..] {
        [first @ .., last] if !first.is_empty() => format!("{} or {last}", first.join(", ")),
        only => only.concat(),
    }
}
