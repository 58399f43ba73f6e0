//! A project: a folder of settings and contracts.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::progress::Progress;
use crate::archive::Archive;
use crate::config::{Contract, Expanded, Settings, lint_project};
use crate::destination::Address;
use crate::model::wording::suggestion;
use crate::model::{Error, Result};
use crate::read::lint_values;
use crate::read::parts::Means;
use crate::source::{Folder, Source};

/// A folder with an optional `loadgate.toml`, and a contract in `feeds/` for each kind of file.
pub struct Project {
    pub(crate) folder: PathBuf,
    pub(crate) settings: Settings,
    /// A broken contract stops only its own feed.
    pub(crate) feeds: BTreeMap<String, Result<Contract>>,
    pub(crate) zone: TimeZone,
    pub(crate) means: Means,
    /// A destination in place of the project's own, for a rehearsal.
    rehearsal: Option<Expanded>,
    now: Option<Timestamp>,
    /// Made when first needed, and then kept with its connections.
    address: OnceLock<Result<Address>>,
    pub(crate) progress: Progress,
}

impl Project {
    /// Reads the project in `folder`, which may be empty. Nothing is written until a load.
    ///
    /// # Errors
    /// [`ErrorKind::Config`](crate::ErrorKind::Config), if the folder does not exist or
    /// `loadgate.toml` is wrong. A wrong contract is an error only when its feed is used.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        let folder = fs_err::canonicalize(folder.as_ref())
            .map_err(|error| Error::of_path(folder.as_ref(), &error))?;
        let settings = Settings::read(&folder)?;
        let feeds = read_feeds(&folder, &settings)?;
        let zone = settings.timezone.clone().map_or_else(TimeZone::system, |zone| zone.0);
        let (rehearsal, now, address, progress) = Default::default();
        Ok(Self {
            folder,
            means: Means::new(settings.limits),
            settings,
            feeds,
            zone,
            rehearsal,
            now,
            address,
            progress,
        })
    }

    /// Loads into another database, as a rehearsal: delivered files are not moved or deleted.
    #[must_use]
    pub fn with_destination(self, url: &str) -> Self {
        Self { rehearsal: Some(url.to_owned().into()), address: OnceLock::new(), ..self }
    }

    /// Acts and records as at this time. A file's quiet time still goes by the clock.
    #[must_use]
    pub fn with_now(self, now: Timestamp) -> Self {
        Self { now: Some(now), ..self }
    }

    /// The contract of a feed.
    ///
    /// # Errors
    /// [`ErrorKind::Config`](crate::ErrorKind::Config), if there is none or it is wrong.
    pub fn contract(&self, feed: &str) -> Result<&Contract> {
        let contract = self.feeds.get(feed).ok_or_else(|| {
            let hint = match self.feeds.is_empty() {
                true => "`loadgate init NAME SAMPLE` writes one".to_owned(),
                false => suggestion(feed, self.feeds.keys().map(String::as_str)),
            };
            Error::config(format!("there is no contract feeds/{feed}.toml")).with_hint(hint)
        })?;
        contract.as_ref().map_err(Clone::clone)
    }

    /// The sound contracts of the feeds that are switched on.
    pub(crate) fn enabled(&self) -> impl Iterator<Item = &Contract> {
        self.feeds.values().flatten().filter(|contract| contract.is_enabled())
    }

    /// In whole seconds, so that the ledger's times sort as text.
    pub(crate) fn now(&self) -> Timestamp {
        let now = self.exact_now();
        Timestamp::from_second(now.as_second()).unwrap_or(now)
    }

    pub(crate) fn exact_now(&self) -> Timestamp {
        self.now.unwrap_or_else(Timestamp::now)
    }

    pub(crate) fn today(&self) -> Date {
        self.zone.to_datetime(self.now()).date()
    }

    pub(crate) fn is_rehearsal(&self) -> bool {
        self.rehearsal.is_some()
    }

    pub(crate) fn address(&self) -> Result<Address> {
        let parse = || match &self.rehearsal {
            Some(url) => self.parse_address(url),
            None => self.home_address(),
        };
        self.address.get_or_init(parse).clone()
    }

    pub(crate) fn home_address(&self) -> Result<Address> {
        let default = Expanded::from("sqlite:warehouse.db".to_owned());
        self.parse_address(self.settings.destination.url.as_ref().unwrap_or(&default))
    }

    fn parse_address(&self, url: &Expanded) -> Result<Address> {
        Address::parse(url, &self.settings.destination, &self.folder)
    }

    pub(crate) fn archive(&self) -> Result<Archive> {
        Ok(Archive::new(self.local_path(self.settings.archive.url.as_ref(), ".loadgate/archive")?))
    }

    pub(crate) fn source_path(&self, name: Option<&str>) -> Result<PathBuf> {
        let url = name.and_then(|name| self.settings.sources.get(name)).map(|source| &source.url);
        self.local_path(url, "inbox")
    }

    pub(crate) fn source(&self, name: Option<&str>) -> Result<Box<dyn Source>> {
        Ok(Box::new(Folder::new(self.source_path(name)?)))
    }

    fn local_path(&self, url: Option<&Expanded>, default: &str) -> Result<PathBuf> {
        let Some(url) = url else { return Ok(self.folder.join(default)) };
        let value = url.value()?;
        match value.strip_prefix("file://").unwrap_or(&value) {
            path if path.contains("://") => Err(Error::config(format!(
                "loadgate.toml: `{url}` is not a folder on this machine"
            ))),
            path => Ok(self.folder.join(path)),
        }
    }

    /// `error`, without the value of any variable in the settings.
    pub(crate) fn masked(&self, error: Error) -> Error {
        let Settings { destination, archive, sources, .. } = &self.settings;
        let urls = sources.values().map(|source| &source.url);
        urls.chain(&destination.url)
            .chain(&archive.url)
            .chain(&self.rehearsal)
            .fold(error, |error, url| url.mask(error))
    }

    pub(crate) fn is_excluded(&self, path: &str) -> Option<String> {
        let glob = self.settings.exclude.iter().find(|glob| glob.matches(path))?;
        Some(format!("excluded by `{glob}` in loadgate.toml"))
    }
}

fn read_feeds(project: &Path, settings: &Settings) -> Result<BTreeMap<String, Result<Contract>>> {
    let mut feeds = BTreeMap::new();
    let folder = project.join("feeds");
    if !folder.is_dir() {
        return Ok(feeds);
    }
    for entry in fs_err::read_dir(folder)? {
        let path = entry?.path();
        let file = path.file_name().unwrap_or_default().to_string_lossy();
        if let Some(name) = file.strip_suffix(".toml").filter(|_| !file.starts_with('.')) {
            let contract = Contract::read_as(&path, &format!("feeds/{file}"));
            feeds.insert(name.to_owned(), contract.and_then(|it| lint_values(&it).map(|()| it)));
        }
    }
    let sound: Vec<&Contract> = feeds.values().flatten().collect();
    let fault = |contract: &&Contract| {
        let error = lint_project(contract, &sound, settings).err()?;
        Some((contract.name().to_owned(), Err(error)))
    };
    let faults: Vec<_> = sound.iter().filter_map(fault).collect();
    feeds.extend(faults);
    Ok(feeds)
}
