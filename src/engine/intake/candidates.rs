//! Finds a feed's deliveries in a source's listing, and pairs them with their markers.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use jiff::{Timestamp, ToSpan};

use super::listing::Listing;
use crate::config::{Contract, DateFrom, Files, Marker};
use crate::model::{Error, FileDate, ParsedName, Result};
use crate::project::Runtime;
use crate::source::ListedFile;

/// The files of one possible load, while they are still in their source.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub files: Vec<(ListedFile, ParsedName)>,
    /// The date and parts read from the file's name. For a set of files, those of the marker's
    /// name.
    pub facts: ParsedName,
    /// The key that all versions of one delivery share.
    pub delivery: String,
    pub file_date: FileDate,
    /// The marker that releases it, or the name of the one that it waits for.
    pub marker: Option<Result<ListedFile, String>>,
    /// By path: the sheets or members that belong to this load, if others go to other tables.
    pub only: HashMap<String, Vec<String>>,
    /// By path: a file's section of the `Schema.ini` beside it.
    pub schemas: HashMap<String, String>,
}

impl Candidate {
    pub fn path(&self) -> &str {
        &self.files[0].0.path
    }

    /// Returns its first file's [`ListedFile::key`], by which mails sort in their order of arrival.
    pub fn key(&self) -> &str {
        self.files[0].0.key()
    }

    /// Returns a key that identifies the delivery among all the feed's series.
    pub fn delivery_in_series(&self) -> (String, String) {
        (self.facts.series_key(), self.delivery.clone())
    }

    pub fn marker_version(&self) -> &str {
        self.marker
            .iter()
            .flatten()
            .next()
            .map_or("", |marker| &marker.version)
    }
}

/// Returns the path up to and including its last slash.
pub fn folder_of(path: &str) -> &str {
    &path[..path.rfind('/').map_or(0, |slash| slash + 1)]
}

/// Returns the feed's deliveries in `listing`, in the order in which they load.
pub fn find_candidates(
    runtime: &Runtime,
    contract: &Contract,
    listing: &Listing,
) -> Result<Vec<Candidate>> {
    let files = &contract.spec.files;
    let oldest = files
        .lookback_days
        .and_then(|days| runtime.today().checked_sub(i32::from(days).days()).ok());
    let mut found = Vec::new();
    for file in listing.likely_files_for(runtime, contract) {
        let Some(facts) = files.parse_name(&file.path) else {
            continue;
        };
        let within =
            files
                .time_filter()
                .contains(file.modified, file.created, &runtime.config.zone);
        if within.ok_or_else(|| no_creation_time(file))? {
            let candidate = new_candidate(runtime, files, file.clone(), facts)?;
            if oldest.is_none_or(|oldest| candidate.file_date.at.date() >= oldest) {
                found.push(candidate);
            }
        }
    }
    // Markers are looked for among all the files, which is worth it only if one is needed.
    let possible_markers = if files.marker.is_some() && !found.is_empty() {
        listing.files_for(runtime, contract)
    } else {
        Cow::default()
    };
    Ok(with_markers(files, found, &possible_markers))
}

pub fn new_candidate(
    runtime: &Runtime,
    files: &Files,
    file: ListedFile,
    facts: ParsedName,
) -> Result<Candidate> {
    let local = |time: Timestamp| FileDate {
        at: runtime.config.zone.to_datetime(time),
        timed: false,
    };
    let file_date = match (files.date_from, facts.date) {
        (None | Some(DateFrom::Name), Some(date)) => date,
        (Some(DateFrom::Received), _) => local(runtime.now()),
        (Some(DateFrom::Created), _) => local(file.created.ok_or_else(|| no_creation_time(&file))?),
        _ => local(file.modified),
    };
    let delivery = facts.delivery_key(&file.path);
    Ok(Candidate {
        files: vec![(file, facts.clone())],
        facts,
        delivery,
        file_date,
        marker: None,
        only: HashMap::new(),
        schemas: HashMap::new(),
    })
}

pub fn no_creation_time(file: &ListedFile) -> Error {
    Error::config(format!(
        "{}: its file system does not keep creation times",
        file.path
    ))
    .with_hint("use the modification time instead")
}

/// Finds each delivery's marker in `listing`, and puts them in the order in which they load.
pub fn with_markers(
    files: &Files,
    mut found: Vec<Candidate>,
    listing: &[ListedFile],
) -> Vec<Candidate> {
    match &files.marker {
        None => {}
        Some(Marker::Each { template, .. }) => {
            let by_path: HashMap<_, _> = listing
                .iter()
                .map(|file| (file.key().to_lowercase(), file))
                .collect();
            for candidate in &mut found {
                let name = Marker::path_for(template, candidate.path());
                let key = Marker::path_for(template, candidate.key());
                candidate.marker = Some(
                    by_path
                        .get(&key.to_lowercase())
                        .copied()
                        .cloned()
                        .ok_or(name),
                );
            }
        }
        Some(Marker::Set(marker)) => found = into_sets(found, marker, listing),
    }
    let date_and_mail_time = |candidate: &Candidate| {
        let file = &candidate.files[0].0;
        (
            candidate.file_date.at,
            file.mail.as_ref().map(|_| file.modified),
        )
    };
    found.sort_by(|a, b| (date_and_mail_time(a), a.key()).cmp(&(date_and_mail_time(b), b.key())));
    found
}

/// Joins the files that share a folder or a mail, a name date, and the parts that the marker has.
fn into_sets(
    found: Vec<Candidate>,
    pattern: &crate::config::Pattern,
    listing: &[ListedFile],
) -> Vec<Candidate> {
    let dated = pattern.type_of("").is_some();
    let key = |path: &str, facts: &ParsedName| {
        let date = if dated { facts.date } else { None };
        (
            folder_of(path).to_owned(),
            facts.series_key(),
            date.map(|date| date.at),
        )
    };
    let markers = listing
        .iter()
        .filter_map(|file| Some((key(file.key(), &pattern.parse_path(&file.path)?), file)));
    let markers: HashMap<_, _> = markers.collect();
    let timed = pattern.type_of("") == Some(crate::model::ColumnType::Timestamp);
    let mut sets: BTreeMap<_, Candidate> = BTreeMap::new();
    for mut file in found {
        let facts = &mut file.facts;
        facts
            .parts
            .retain(|name, _| pattern.names().any(|known| known == name));
        facts.dates.clear();
        if dated && !timed {
            facts.date = facts.date.map(|date| FileDate {
                at: date.at.start_of_day(),
                timed,
            });
        }
        let folder = folder_of(file.path()).to_owned();
        file.delivery = file.facts.delivery_key(&format!("{folder}{pattern}"));
        let place = folder_of(file.key()).to_owned();
        let marker = markers.get(&key(&place, &file.facts)).copied().cloned();
        file.marker = Some(marker.ok_or_else(|| pattern.to_string()));
        sets.entry((place, file.facts.series_key(), file.delivery.clone()))
            .and_modify(|set| {
                set.file_date = set.file_date.max(file.file_date);
                set.files.extend(file.files.iter().cloned());
            })
            .or_insert(file);
    }
    sets.into_values().collect()
}
