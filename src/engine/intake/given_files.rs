//! Picks the files on this machine that `load`, `validate` and `init` are given.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::candidates::{Candidate, folder_of, new_candidate, no_creation_time, with_markers};
use super::inferred_contracts::is_included_by_default;
use super::schema_ini::SchemaIniFiles;
use crate::config::layout_files::SchemaIni;
use crate::config::{Contract, Pattern, TotalsLocation};
use crate::engine::commands::load::{FileBatch, LoadOptions, STDIN, unmatched_name};
use crate::ledger::Queue;
use crate::model::{Error, Result};
use crate::project::Runtime;
use crate::project::storage::Storage;
use crate::read::container::without_compression;
use crate::source::{FolderSource, ListedFile, Scan, Source, UnreadableKind, path_to_text};

/// Returns the given files as deliveries of a feed.
pub fn feed_batch(
    runtime: &Runtime,
    contract: &Contract,
    paths: &[PathBuf],
    options: &LoadOptions,
) -> Result<FileBatch> {
    let files = &contract.spec.files;
    let source_folder = Storage::new(runtime)
        .source_folder(files.source.as_deref())
        .and_then(|folder| fs_err::canonicalize(folder).ok());
    let is_wanted = |path: &str| {
        runtime.config.may_be_data(files, path)
            && (files.pattern.iter().any(|pattern| pattern.matches(path))
                || is_included_by_default(path))
    };
    let mut schemas = SchemaIniFiles::default();
    let infers_columns = contract.spec.columns.is_empty();
    let selected = select_files(
        runtime,
        paths,
        options,
        &is_wanted,
        infers_columns.then_some(&mut schemas),
    )?;

    let mut paths_by_name = HashMap::<_, HashSet<_>>::new();
    for file in &selected {
        paths_by_name
            .entry(file.native_path.file_name())
            .or_default()
            .insert(&file.native_path);
    }
    let mut candidates = Vec::new();
    for mut file in selected.iter().cloned() {
        // The file gets the name that `run` would give it, so that both see one delivery.
        let path_in_source = source_folder
            .as_ref()
            .and_then(|folder| file.native_path.strip_prefix(folder).ok());
        let unique_name = file
            .native_path
            .file_name()
            .filter(|name| paths_by_name[&Some(*name)].len() == 1);
        let name = path_in_source
            .or(unique_name.map(Path::new))
            .unwrap_or(Path::new(&file.path));
        let name = options.name.clone().unwrap_or(path_to_text(name));
        let given_path = std::mem::replace(&mut file.path, name);
        let parsed_name = [&file.path, &given_path]
            .into_iter()
            .find_map(|name| files.parse_given_name(name));
        if let Some(name) = options.name.as_ref().filter(|_| parsed_name.is_none()) {
            return Err(unmatched_name(name, contract.name()));
        }
        candidates.push(new_candidate(
            runtime,
            files,
            file,
            parsed_name.unwrap_or_default(),
        )?);
    }

    // `load` does not wait for a marker, but it reads one that holds control totals.
    let totals_in_marker = contract.spec.control_pattern_at(TotalsLocation::Marker);
    let neighbours = if totals_in_marker.is_some() {
        files_beside(&candidates)?
    } else {
        Vec::new()
    };
    let mut candidates = with_markers(files, candidates, &neighbours);
    schemas.attach_sections(&mut candidates);
    Ok(FileBatch {
        queue: Queue::of_feed(contract.name()),
        contract: contract.clone(),
        candidates,
    })
}

/// Lists the folders that the candidates are in.
fn files_beside(candidates: &[Candidate]) -> Result<Vec<ListedFile>> {
    let folders: HashSet<_> = candidates
        .iter()
        .map(|candidate| &candidate.files[0].0)
        .filter(|file| !file.is_piped())
        .filter_map(|file| Some((file.native_path.parent()?, folder_of(&file.path))))
        .collect();
    let mut files = Vec::new();
    for (folder, shown_folder) in folders {
        for file in FolderSource::new(folder.to_owned()).list(Some(0))? {
            files.push(ListedFile {
                path: format!("{shown_folder}{}", file.path),
                native_path: folder.join(&file.native_path),
                ..file
            });
        }
    }
    Ok(files)
}

/// Returns the given files, and those that `is_wanted` picks in the given folders, each with an
/// absolute `native_path`. With `schemas`, a file that a `Schema.ini` names is picked too.
pub fn select_files(
    runtime: &Runtime,
    paths: &[PathBuf],
    options: &LoadOptions,
    is_wanted: &dyn Fn(&str) -> bool,
    mut schemas: Option<&mut SchemaIniFiles>,
) -> Result<Vec<ListedFile>> {
    if options.name.is_some() && paths != [Path::new(STDIN)] {
        return Err(Error::config(
            "--name is for standard input, which is the path -",
        ));
    }
    let mut selected = Vec::new();
    let mut has_schema = |file: &ListedFile| match &mut schemas {
        Some(schemas) => schemas
            .section_for_local_file(file)
            .map(|section| section.is_some()),
        None => Ok(false),
    };
    for path in paths {
        if path == Path::new(STDIN) {
            let mut file = ListedFile::piped(path.clone(), runtime.now());
            file.path = options.name.clone().unwrap_or(file.path);
            selected.push(file);
            continue;
        }
        let full_path = runtime.config.folder.join(path);
        let metadata =
            fs_err::metadata(&full_path).map_err(|error| Error::of_path(path, &error))?;
        if !metadata.is_dir() {
            // A link keeps its own name, under the real path of its folder.
            let folder = fs_err::canonicalize(full_path.parent().unwrap_or(&full_path))?;
            let native_path = folder.join(full_path.file_name().unwrap_or_default());
            let file = if metadata.is_file() {
                ListedFile {
                    path: path_to_text(path),
                    ..ListedFile::from_metadata(native_path, &metadata)
                }
            } else {
                ListedFile::piped(full_path, runtime.now())
            };
            has_schema(&file)?;
            selected.push(file);
            continue;
        }

        let folder = fs_err::canonicalize(full_path)?;
        let count_before = selected.len();
        let depth = if options.recursive { None } else { Some(0) };
        let Scan { files, unreadable } = FolderSource::new(folder.clone()).scan(depth)?;
        let may_be_wanted =
            |path: &str| is_wanted(path) || options.include.iter().any(|glob| glob.matches(path));
        if let Some(entry) = unreadable.into_iter().find(|entry| {
            matches!(entry.kind, UnreadableKind::Folder) || may_be_wanted(&entry.path)
        }) {
            return Err(entry.error);
        }
        for file in files {
            let matches = |globs: &[Pattern]| {
                globs.iter().any(|glob| {
                    glob.matches(&file.path) || glob.matches(without_compression(&file.path))
                })
            };
            let native_path = folder.join(&file.native_path);
            let is_in_schema_ini = has_schema(&ListedFile {
                native_path: native_path.clone(),
                ..file.clone()
            })?;
            let is_included = if options.include.is_empty() {
                is_wanted(&file.path) || is_in_schema_ini
            } else {
                matches(&options.include) && !SchemaIni::is_schema_ini(&file.path)
            };
            if !is_included || matches(&options.exclude) {
                continue;
            }
            let is_in_window = options
                .window
                .contains(file.modified, file.created, &runtime.config.zone)
                .ok_or_else(|| no_creation_time(&file))?;
            if is_in_window {
                let shown_path: PathBuf = path.join(&file.native_path).components().collect();
                selected.push(ListedFile {
                    path: path_to_text(&shown_path),
                    native_path,
                    ..file
                });
            }
        }
        if selected.len() == count_before && !options.window.is_bounded() {
            let message = format!("{} holds no file to load", path.display());
            return Err(Error::config(message).with_hint(
                "with `load`, --recursive looks in its folders, and --include takes other extensions",
            ));
        }
    }
    let mut seen = HashSet::new();
    selected.retain(|file| seen.insert(file.native_path.clone()));
    Ok(selected)
}
