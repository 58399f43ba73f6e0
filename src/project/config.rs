//! Reads a project's settings, contracts and processes from its files.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use jiff::tz::TimeZone;

use crate::config::{
    AfterLoad, Contract, Files, Principal, Process, Processes, Role, Settings, lint_project,
};
use crate::model::wording::suggestion;
use crate::model::{Error, Result};
use crate::read::lint_values;
use crate::source::is_ignored_name;

/// Everything that is read from a project's folder. It does not change once a command has started.
pub struct ProjectConfig {
    pub folder: PathBuf,
    /// Where loadgate keeps its own files, such as the archive.
    pub state_folder: PathBuf,
    pub settings: Settings,
    /// A broken contract stops only its own feed.
    pub feeds: BTreeMap<String, Result<Contract>>,
    pub processes: Processes,
    pub zone: TimeZone,
    /// By path: the errors of edited files whose last good version stays in use.
    pub bad_edits: BTreeMap<String, Error>,
}

impl ProjectConfig {
    /// Reads the contracts and processes in `folder`.
    pub fn read(folder: PathBuf, settings: Settings) -> Result<Self> {
        let processes = read_processes(&folder)?;
        let feeds = read_feeds(&folder, &settings, &processes)?;
        let zone = settings
            .timezone
            .clone()
            .map_or_else(TimeZone::system, |zone| zone.0);
        Ok(Self {
            state_folder: settings.state_folder(&folder),
            folder,
            settings,
            feeds,
            processes,
            zone,
            bad_edits: BTreeMap::new(),
        })
    }

    /// Keeps `old`'s version of each contract and process that an edit has broken.
    pub fn keep_last_good(&mut self, old: &Self) {
        self.bad_edits
            .extend(keep_good("feeds", &mut self.feeds, &old.feeds));
        self.bad_edits
            .extend(keep_good("processes", &mut self.processes, &old.processes));
    }

    /// Returns the contract of a feed.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Config`](crate::ErrorKind::Config), if there is none or it is broken.
    pub fn contract(&self, feed: &str) -> Result<&Contract> {
        let contract = self.feeds.get(feed).ok_or_else(|| {
            let hint = if self.feeds.is_empty() {
                "`loadgate init NAME SAMPLE` writes one".to_owned()
            } else {
                suggestion(feed, self.feeds.keys().map(String::as_str))
            };
            Error::config(format!("there is no contract feeds/{feed}.toml")).with_hint(hint)
        })?;
        contract.as_ref().map_err(Clone::clone)
    }

    /// Returns a feed's contract as it is on disk, even if it is wrong.
    pub fn contract_text(&self, feed: &str) -> Result<String> {
        if !self.feeds.contains_key(feed) {
            self.contract(feed)?;
        }
        Ok(fs_err::read_to_string(
            self.folder.join(format!("feeds/{feed}.toml")),
        )?)
    }

    /// Returns the valid contracts of the enabled feeds.
    pub fn enabled(&self) -> impl Iterator<Item = &Contract> {
        self.feeds
            .values()
            .flatten()
            .filter(|contract| contract.is_enabled())
    }

    /// Adds a feed whose contract is not in `feeds/`, unless it conflicts with the project.
    pub fn add_contract(&mut self, contract: Contract) -> Result<()> {
        let name = contract.name().to_owned();
        if self.feeds.contains_key(&name) {
            return Err(Error::config(format!(
                "the project already has a feed {name}"
            )));
        }
        lint_values(&contract)?;
        let table = contract.table_template().identity();
        let sharing_table: Vec<_> = self
            .feeds
            .values()
            .flatten()
            .filter(|other| other.table_template().identity() == table)
            .chain([&contract])
            .collect();
        for contract in &sharing_table {
            lint_project(contract, &sharing_table, &self.settings, &self.processes)?;
        }
        self.feeds.insert(name, Ok(contract));
        Ok(())
    }

    pub fn process(&self, name: &str) -> Result<&Process> {
        let hint = || suggestion(name, self.processes.keys().map(String::as_str));
        let process = self.processes.get(name).ok_or_else(|| {
            Error::config(format!("there is no process processes/{name}.toml")).with_hint(hint())
        })?;
        process.as_ref().map_err(Clone::clone)
    }

    /// Returns what is wrong with a contract's file, if its last good version is in use.
    pub fn bad_contract_edit(&self, feed: &str) -> Option<&Error> {
        self.bad_edits.get(&format!("feeds/{feed}.toml"))
    }

    /// Returns what is wrong with a process's file, if its last good version is in use.
    pub fn bad_process_edit(&self, name: &str) -> Option<&Error> {
        self.bad_edits.get(&format!("processes/{name}.toml"))
    }

    /// Returns the reason to skip a file, if the project's `exclude` matches it.
    pub fn exclusion_reason(&self, path: &str) -> Option<String> {
        let glob = self
            .settings
            .exclude
            .iter()
            .find(|glob| glob.matches(path))?;
        Some(format!("excluded by `{glob}` in loadgate.toml"))
    }

    /// Returns the feeds that take files from the same source as `files` does.
    pub fn feeds_sharing_source<'a>(
        &'a self,
        files: &'a Files,
    ) -> impl Iterator<Item = &'a Contract> {
        self.feeds
            .values()
            .flatten()
            .filter(|other| other.spec.files.source == files.source)
    }

    /// Returns whether a listed file could be data: it is not a temporary file or a marker, and
    /// `after_load` has not moved it there.
    pub fn may_be_data(&self, files: &Files, path: &str) -> bool {
        self.data_filter(files)(path)
    }

    /// Returns [`Self::may_be_data`] for many paths of one source.
    pub fn data_filter<'a>(&'a self, files: &'a Files) -> impl Fn(&str) -> bool {
        let (mut markers, mut moved_into) = (Vec::new(), HashSet::new());
        for other in self.feeds_sharing_source(files) {
            markers.extend(&other.spec.files.marker);
            if let AfterLoad::Move(folder) = &other.spec.files.after_load {
                moved_into.insert(Path::new(folder));
            }
        }
        move |path| {
            let is_moved = || {
                Path::new(path)
                    .ancestors()
                    .any(|it| moved_into.contains(it))
            };
            !(is_ignored_name(path) || markers.iter().any(|it| it.is_marker(path)) || is_moved())
        }
    }

    /// Returns the folder of the feeds that name no source.
    pub fn inbox(&self) -> PathBuf {
        self.folder
            .join(self.settings.inbox.as_deref().unwrap_or("inbox".as_ref()))
    }

    /// Returns whether a token's owner may deliver files to this feed.
    pub fn may_deliver(&self, principal: &Principal, feed: &str) -> bool {
        let sender = self.settings.senders.get(&principal.name);
        match principal.role {
            Role::Sender => sender.is_some_and(|sender| sender.has_feed(feed)),
            role => role >= Role::Operator,
        }
    }

    pub fn may_see(&self, principal: &Principal, feed: &str) -> bool {
        principal.sees_everything() || self.may_deliver(principal, feed)
    }
}

/// Replaces each broken item with its old version. Returns the path and error of each.
fn keep_good<T: Clone>(
    folder: &str,
    new: &mut BTreeMap<String, Result<T>>,
    old: &BTreeMap<String, Result<T>>,
) -> Vec<(String, Error)> {
    let mut errors = Vec::new();
    for (name, edited) in new {
        if let Err(error) = edited
            && let Some(Ok(good)) = old.get(name)
        {
            errors.push((format!("{folder}/{name}.toml"), error.clone()));
            *edited = Ok(good.clone());
        }
    }
    errors
}

/// Returns the names of the TOML files in a folder, without the extension. The folder may be
/// missing.
pub fn toml_names_in(folder: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    // A link that leads nowhere is an error, and not an empty project.
    if !folder.is_dir() && !folder.is_symlink() {
        return Ok(names);
    }
    for entry in fs_err::read_dir(folder)? {
        let file = entry?.file_name().to_string_lossy().into_owned();
        if let Some(name) = file.strip_suffix(".toml")
            && !file.starts_with('.')
        {
            names.push(name.to_owned());
        }
    }
    Ok(names)
}

fn read_processes(project: &Path) -> Result<Processes> {
    let read = |name: String| (name.clone(), Process::read(project, &name));
    let mut all: Processes = toml_names_in(&project.join("processes"))?
        .into_iter()
        .map(read)
        .collect();
    let feeds = toml_names_in(&project.join("feeds"))?;
    let feeds: Vec<_> = feeds.iter().map(String::as_str).collect();
    let errors: Vec<_> = all
        .values()
        .flatten()
        .filter_map(|process| Some((process.name.clone(), Err(process.lint(&all, &feeds).err()?))))
        .collect();
    all.extend(errors);
    Ok(all)
}

fn read_feeds(
    project: &Path,
    settings: &Settings,
    processes: &Processes,
) -> Result<BTreeMap<String, Result<Contract>>> {
    let mut feeds = BTreeMap::new();
    for name in toml_names_in(&project.join("feeds"))? {
        let shown = format!("feeds/{name}.toml");
        let contract = Contract::read_as(&project.join(&shown), &shown);
        feeds.insert(
            name,
            contract.and_then(|contract| lint_values(&contract).map(|()| contract)),
        );
    }
    let valid: Vec<&Contract> = feeds.values().flatten().collect();
    // Only contracts that share a table can conflict, and there may be thousands of others.
    let table = |contract: &Contract| contract.table_template().identity();
    let mut by_table = BTreeMap::<_, Vec<_>>::new();
    for &contract in &valid {
        by_table.entry(table(contract)).or_default().push(contract);
    }
    let lint = |contract: &&Contract| {
        let error =
            lint_project(contract, &by_table[&table(contract)], settings, processes).err()?;
        Some((contract.name().to_owned(), Err(error)))
    };
    let errors: Vec<_> = valid.iter().filter_map(lint).collect();
    feeds.extend(errors);
    Ok(feeds)
}
