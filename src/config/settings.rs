//! `loadgate.toml`: what all of a project's feeds share.

use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::alerts::{AlertChannel, Smtp};
use super::archive::ArchiveSettings;
use super::destination::{DestinationSettings, LedgerSettings};
use super::document::Document;
use super::document::LintError;
use super::environment::settings_of;
use super::interpolated::Interpolated;
use super::pattern::Pattern;
use super::scalars::{OneOrMore, TimeSpan, Zone};
use super::senders::{MailSettings, Sender};
use super::server::ServerSettings;
use super::sources::SourceSettings;
use crate::model::Result;

/// The project's settings, `loadgate.toml`. The file and every key in it are optional.
/// `${NAME}` in an address, a name or a password is an environment variable, else a secret
/// (`loadgate secret set NAME`). No output shows its value. `${NAME:-text}` has a default.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "loadgate project")]
pub struct Settings {
    /// The time zone of file dates, such as `"Europe/Paris"`. Default: the system's.
    pub timezone: Option<Zone>,
    /// Globs for files that no feed and no flag may load. They are recorded as `skipped`.
    pub exclude: OneOrMore<Pattern>,
    pub destination: DestinationSettings,
    pub ledger: LedgerSettings,
    pub archive: ArchiveSettings,
    /// The folder of the feeds that name no source. Default: `inbox`.
    pub inbox: Option<PathBuf>,
    /// The places that files come from, by name.
    pub sources: IndexMap<String, SourceSettings>,
    pub server: ServerSettings,
    pub senders: IndexMap<String, Sender>,
    pub mail: MailSettings,
    pub decrypt: DecryptSettings,
    pub masking: MaskingSettings,
    pub limits: Limits,
    pub network: Network,
    pub trace: TraceSettings,
    pub alerts: Vec<AlertChannel>,
    pub smtp: Option<Smtp>,
    /// By name: the keys that an environment overrides, such as `[env.prod.destination]`.
    /// `--env NAME` or `LOADGATE_ENV` chooses one.
    #[schemars(with = "IndexMap<String, serde_json::Map<String, serde_json::Value>>")]
    pub env: IndexMap<String, toml::Table>,
    /// The environment whose settings these are.
    #[serde(skip)]
    pub environment: Option<String>,
    /// Whether that environment names no archive of its own.
    #[serde(skip)]
    pub inherits_archive: bool,
    /// The names of all `${NAME}` variables in the file.
    #[serde(skip)]
    pub variables: Vec<String>,
    /// Whether the file exists and is not empty.
    #[serde(skip)]
    pub is_written: bool,
}

/// What opens encrypted files. The archive keeps them as they were delivered, so old keys and
/// passwords must stay here for `replay` and `verify`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DecryptSettings {
    /// Files with OpenPGP secret keys, armoured or binary.
    pub key_files: OneOrMore<Interpolated>,
    /// The passphrases of those keys, such as `"${PGP_PASSPHRASE}"`.
    pub passphrase: OneOrMore<Interpolated>,
    /// The passwords of zip and 7z archives, and of OpenPGP files that have one.
    pub passwords: OneOrMore<Interpolated>,
}

/// For columns with `mask = "hash"`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MaskingSettings {
    /// A long random text, such as `"${MASKING_KEY}"`. Whoever has it can test a guess against a
    /// hash. Another key gives other hashes, so its feeds then need a replay.
    pub key: Option<Interpolated>,
}

/// How patient to be with a source, an archive in a bucket or an alert's channel.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Network {
    /// How long to wait for a connection, or for the next bytes. Default: `"30s"`.
    pub timeout: TimeSpan,
    /// How often to try again, after a quarter of a second and then twice as long each time. A
    /// refusal, such as of a password, is not tried again. Default: 3.
    pub retries: u8,
}

impl Default for Network {
    fn default() -> Self {
        Self {
            timeout: TimeSpan::seconds(30),
            retries: 3,
        }
    }
}

/// The log in the ledger.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TraceSettings {
    /// A run removes older entries. Default: 90.
    pub keep_days: u16,
}

impl Default for TraceSettings {
    fn default() -> Self {
        Self { keep_days: 90 }
    }
}

/// A file that goes past a limit is refused.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// The most bytes in one record, up to 512 MiB. Default: 16 MiB.
    pub record_bytes: u32,
    /// The most columns in a file. Default: 1500.
    pub columns: u16,
    /// How deep archives may lie inside each other. Default: 3.
    pub archive_depth: u8,
    /// The most files in an archive. Default: 100,000.
    pub archive_members: u32,
    /// How many times its own size a file may unpack to, beyond `unpacked_bytes`. Default: 1000.
    pub expansion: u32,
    /// What any file may unpack to. Default: 1 GiB.
    pub unpacked_bytes: u64,
    /// The most bytes in a workbook, unpacked; for xls and ods, also the most that their cells may take in memory. Default: 1 GiB.
    pub workbook_bytes: u64,
    /// The most bytes in a mail, as it is posted or fetched. Default: 50 MiB.
    pub mail_bytes: u64,
    /// The most bytes in a file that is pushed by HTTP or SFTP, or fetched by HTTPS. Default: 100 GiB.
    pub upload_bytes: u64,
    /// The most connections at once, to each of the HTTP and SFTP servers. Default: 2000.
    pub connections: NonZeroU16,
    /// A connection that is silent this long is closed. Default: `"2m"`.
    pub idle_timeout: TimeSpan,
    /// The most failed sign-ins from one address in a minute. Default: 10.
    pub failed_sign_ins: NonZeroU16,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            record_bytes: 16 << 20,
            columns: 1500,
            archive_depth: 3,
            archive_members: 100_000,
            expansion: 1000,
            unpacked_bytes: 1 << 30,
            workbook_bytes: 1 << 30,
            mail_bytes: 50 << 20,
            upload_bytes: 100 << 30,
            connections: NonZeroU16::MIN.saturating_add(1999),
            idle_timeout: TimeSpan::seconds(120),
            failed_sign_ins: NonZeroU16::MIN.saturating_add(9),
        }
    }
}

impl Settings {
    pub const FILE: &str = "loadgate.toml";

    pub fn read(project: &Path, environment: Option<&str>) -> Result<Self> {
        let path = project.join(Self::FILE);
        let document = if path.exists() || path.is_symlink() {
            Document::read(&path, Self::FILE)?
        } else {
            Document::unnamed(String::new())
        };
        Self::from_document(document, environment)
    }

    /// Parses a text that is not saved yet.
    #[cfg(feature = "server")]
    pub fn parse(text: String, environment: Option<&str>) -> Result<Self> {
        Self::from_document(Document::unnamed(text), environment)
    }

    fn from_document(document: Document, environment: Option<&str>) -> Result<Self> {
        let document = Document {
            private: true,
            ..document
        };
        let variables = Interpolated::from(document.text.clone())
            .variables()
            .map(str::to_owned)
            .collect();
        let settings = Self {
            variables,
            is_written: !document.text.is_empty(),
            ..settings_of(&document, environment)?
        };
        document.fail_on(&settings.lint())?;
        Ok(settings)
    }

    pub(super) fn lint(&self) -> Vec<LintError> {
        let mut errors = Vec::new();
        super::alerts::lint(self, &mut errors);
        super::senders::lint(self, &mut errors);
        super::server::lint(self, &mut errors);
        errors
    }

    /// Returns the folder for loadgate's own files. Each environment has one.
    pub fn state_folder(&self, project: &Path) -> PathBuf {
        match &self.environment {
            Some(name) => project.join(".loadgate/env").join(name),
            None => project.join(".loadgate"),
        }
    }

    /// Returns the name of a database file that no setting names: `STEM.db`, or `STEM.NAME.db`.
    pub fn default_database(&self, stem: &str) -> String {
        match &self.environment {
            Some(name) => format!("{stem}.{name}.db"),
            None => format!("{stem}.db"),
        }
    }
}
