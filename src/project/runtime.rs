//! Holds what a running program needs besides a project's files: its clock, secrets and
//! connections.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use jiff::Timestamp;
use jiff::civil::Date;

use super::config::ProjectConfig;
use super::intake_in_progress::IntakeInProgress;
use super::progress::Progress;
use crate::config::{Contract, Interpolated, Settings, Vault};
use crate::destination::Address;
use crate::ledger::TraceListener;
use crate::model::{ColumnType, Error, Result};
use crate::net::Bucket;
use crate::read::MaskingKey;
use crate::read::container::{Keys, ReadContext};

/// An open project. All the threads of a program share one.
pub struct Runtime {
    pub config: ProjectConfig,
    pub vault: Arc<Vault>,
    pub read_context: ReadContext,
    pub progress: Progress,
    /// Is called with each event of the trace as it is written.
    pub trace_listener: Option<TraceListener>,
    pub intake_in_progress: IntakeInProgress,
    /// In a rehearsal, the destination that is used instead of the project's own.
    rehearsal: Option<Interpolated>,
    /// Is set while `test` plays a feed's files.
    pub trial: Option<TrialDatabase>,
    fixed_time: Option<Timestamp>,
    /// The destination. It is parsed when it is first needed, and then kept with its connections.
    address: OnceLock<Result<Address>>,
    /// The archive's bucket, which is also opened on first use and then kept.
    pub(super) archive_bucket: OnceLock<Result<Arc<Bucket>>>,
}

/// The database in which `test` plays a feed's files.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TrialDatabase {
    /// An empty SQLite file, which lacks the other tables that a contract may need.
    Temporary { has_other_dialect: bool },
    /// One that the user has prepared.
    Given,
}

impl Runtime {
    pub fn open(folder: &Path, environment: Option<&str>) -> Result<Self> {
        let folder =
            fs_err::canonicalize(folder).map_err(|error| Error::of_path(folder, &error))?;
        let settings = Settings::read(&folder, environment)?;
        Ok(Self::new(ProjectConfig::read(folder, settings)?))
    }

    pub fn new(config: ProjectConfig) -> Self {
        let settings = &config.settings;
        let vault = Arc::new(Vault::new(&config.state_folder, settings.variables.clone()));
        let keys = Keys::new(
            settings.decrypt.clone(),
            config.folder.clone(),
            vault.clone(),
        );
        let masking_key = MaskingKey::new(settings.masking.key.clone(), vault.clone());
        let mut runtime = Self {
            read_context: ReadContext::new(settings.limits, keys, masking_key),
            vault,
            config,
            progress: Progress::default(),
            trace_listener: None,
            intake_in_progress: IntakeInProgress::default(),
            rehearsal: None,
            trial: None,
            fixed_time: None,
            address: OnceLock::new(),
            archive_bucket: OnceLock::new(),
        };
        runtime.refuse_unsupported();
        runtime
    }

    /// Marks as broken each contract and process that the destination does not support. The address
    /// is parsed only if one of them is in doubt, because that can need secrets that the command
    /// would not need otherwise.
    fn refuse_unsupported(&mut self) {
        let mut feed_errors = Vec::new();
        for contract in self.config.feeds.values().flatten() {
            if let Err(error) = self.check_decimal_digits(contract) {
                feed_errors.push((contract.name().to_owned(), Err(error)));
            }
        }
        let mut process_errors = Vec::new();
        for process in self.config.processes.values().flatten() {
            if process.wants_transaction
                && let (Ok(address), Some(script)) = (self.address(), &process.spec.sql)
                && let Some(reason) = address.why_no_transaction(script)
                && let Some(error) = process.no_transaction_error(&reason)
            {
                process_errors.push((process.name.clone(), Err(error)));
            }
        }
        self.config.feeds.extend(feed_errors);
        self.config.processes.extend(process_errors);
    }

    fn check_decimal_digits(&self, contract: &Contract) -> Result<()> {
        /// Every destination takes decimals of this many digits.
        const PORTABLE_DIGITS: u16 = 38;
        for (name, column) in contract
            .spec
            .columns
            .iter()
            .filter(|(_, column)| !column.ignore)
        {
            if let ColumnType::Decimal(Some((digits, _))) = contract.spec.type_of(column)
                && digits > PORTABLE_DIGITS
                && let Ok(capabilities) = self.address().map(|address| address.capabilities())
                && let Some(max_digits) = capabilities
                    .max_decimal_digits
                    .filter(|max_digits| digits > *max_digits)
            {
                let database = capabilities.name;
                let message = format!(
                    "a decimal has at most {max_digits} digits in {database}; use fewer, or text"
                );
                return contract.fail_at(&["columns", name], message);
            }
        }
        Ok(())
    }

    /// Reads the project's files again, and keeps the last good version of each that is now broken.
    /// With `share_connections`, the new runtime shares this one's connections.
    pub fn reopen(&self, mut share_connections: bool) -> Result<Self> {
        let mut new = match self.with_edited_settings() {
            Ok(new) => new,
            Err(error) => {
                let config =
                    ProjectConfig::read(self.config.folder.clone(), self.config.settings.clone())?;
                let bad_edits = [(Settings::FILE.to_owned(), self.masked(error))].into();
                share_connections = true;
                Self::new(ProjectConfig {
                    bad_edits,
                    ..config
                })
            }
        };
        new.config.keep_last_good(&self.config);
        new.rehearsal = self.rehearsal.clone();
        new.fixed_time = self.fixed_time;
        new.progress = self.progress.clone();
        new.trace_listener = self.trace_listener.clone();
        new.intake_in_progress = self.intake_in_progress.clone();
        if share_connections {
            new.address = self.address.clone();
            new.archive_bucket = self.archive_bucket.clone();
        } else if new.rehearsal.is_some() {
            // It may have looked up the project's own destination already.
            new.address = OnceLock::new();
        }
        Ok(new)
    }

    fn with_edited_settings(&self) -> Result<Self> {
        let settings = Settings::read(
            &self.config.folder,
            self.config.settings.environment.as_deref(),
        )?;
        // A deployment may take the file away for a moment, and the defaults name another database.
        if self.config.settings.is_written && !settings.is_written {
            return Err(Error::config("loadgate.toml is gone or empty"));
        }
        let new = Self::new(ProjectConfig::read(self.config.folder.clone(), settings)?);
        new.home_address()?;
        Ok(new)
    }

    /// Loads into another database, as a rehearsal.
    pub fn with_destination(mut self, url: &str) -> Self {
        self.rehearsal = Some(url.to_owned().into());
        self.address = OnceLock::new();
        self.refuse_unsupported();
        self
    }

    /// Returns a runtime for `test`. It loads into the rehearsal's destination or else into a file in
    /// `scratch`, and runs no process. Unless it `reads_archive`, it has an archive there too.
    pub fn for_trial(&self, scratch: &Path, reads_archive: bool) -> Result<Self> {
        let in_scratch = |name: &str| scratch.join(name).display().to_string();
        let mut settings = self.config.settings.clone();
        // No hash is kept, so any key will do.
        settings.masking.key = Some("trial".to_owned().into());
        if !reads_archive {
            settings.archive = Default::default();
            settings.archive.url = Some(in_scratch("archive").into());
        }
        let (url, database) = match &self.rehearsal {
            Some(url) => (url.clone(), TrialDatabase::Given),
            None => {
                let real = settings
                    .destination
                    .url
                    .as_ref()
                    .map(|it| it.value(&self.vault));
                let has_other_dialect =
                    real.is_some_and(|it| !it.is_ok_and(|url| url.starts_with("sqlite:")));
                (settings.destination, settings.ledger) = Default::default();
                let url = format!("sqlite:{}", in_scratch("trial.db"));
                (url.into(), TrialDatabase::Temporary { has_other_dialect })
            }
        };
        let mut config = ProjectConfig::read(self.config.folder.clone(), settings)?;
        config.feeds.clone_from(&self.config.feeds);
        Ok(Self {
            rehearsal: Some(url),
            trial: Some(database),
            fixed_time: self.fixed_time,
            progress: self.progress.clone(),
            address: OnceLock::new(),
            ..Self::new(config)
        })
    }

    /// Adds a feed whose contract is not in `feeds/`.
    pub fn with_contract(mut self, contract: Contract) -> Result<Self> {
        self.check_decimal_digits(&contract)?;
        self.config.add_contract(contract)?;
        Ok(self)
    }

    pub fn with_now(self, now: Timestamp) -> Self {
        Self {
            fixed_time: Some(now),
            ..self
        }
    }

    /// Returns the time in whole seconds, so that the ledger's times sort as text.
    pub fn now(&self) -> Timestamp {
        let now = self.exact_now();
        Timestamp::from_second(now.as_second()).unwrap_or(now)
    }

    pub fn exact_now(&self) -> Timestamp {
        self.fixed_time.unwrap_or_else(Timestamp::now)
    }

    pub fn today(&self) -> Date {
        self.config.zone.to_datetime(self.now()).date()
    }

    pub fn is_rehearsal(&self) -> bool {
        self.rehearsal.is_some()
    }

    pub fn address(&self) -> Result<Address> {
        let parse = || match &self.rehearsal {
            Some(url) => self.parse_address(url),
            None => self.home_address(),
        };
        self.address.get_or_init(parse).clone()
    }

    /// Returns the project's own destination, even in a rehearsal.
    pub fn home_address(&self) -> Result<Address> {
        let default = Interpolated::from(Address::default_url(&self.config.settings));
        self.parse_address(
            self.config
                .settings
                .destination
                .url
                .as_ref()
                .unwrap_or(&default),
        )
    }

    fn parse_address(&self, url: &Interpolated) -> Result<Address> {
        Address::parse(url, &self.config.settings, &self.config.folder, &self.vault)
    }

    /// Returns `error` without the value of any variable or password in the settings.
    pub fn masked(&self, error: Error) -> Error {
        error.map_text(|text| self.vault.mask(text))
    }
}
