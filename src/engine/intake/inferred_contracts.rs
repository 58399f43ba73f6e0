//! `load` with no contract: generates a contract for each table, so that its files load like any
//! feed's.

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::candidates::{Candidate, new_candidate};
use super::given_files::select_files;
use super::schema_ini::SchemaIniFiles;
use crate::config::{Contract, LikeColumn, Pattern};
use crate::engine::commands::init::sample::read_sample;
use crate::engine::commands::load::{FileBatch, LoadOptions};
use crate::ledger::Queue;
use crate::model::decision::Mode;
use crate::model::{DeliveredFile, Error, KnownColumn, ParsedName, Result, TableName, snake_case};
use crate::project::Runtime;
use crate::read::ROW_NUMBER;
use crate::read::container::{is_archive_name, may_have_parts, without_compression};
use crate::source::{ListedFile, is_ignored_name, path_to_text};

/// The extensions of the files that are taken from a folder by default.
const DATA_EXTENSIONS: [&str; 12] = [
    "csv", "tsv", "tab", "txt", "xlsx", "xlsm", "xlsb", "xls", "ods", "jsonl", "ndjson", "parquet",
];

/// How many of those, from the first, are delimited text.
const TEXT_EXTENSIONS: usize = 4;

/// Returns whether a file in a folder is loaded when there is no `--include`.
pub fn is_included_by_default(path: &str) -> bool {
    let plain = without_compression(path);
    let extension = Path::new(plain).extension();
    let is_data = extension.map_or(plain != path, |extension| {
        DATA_EXTENSIONS
            .iter()
            .any(|known| extension.eq_ignore_ascii_case(known))
    });
    !is_ignored_name(path) && (is_data || is_archive_name(path))
}

impl LoadOptions {
    /// Returns the mode to load in. A key implies upsert, unless it is the row number, which does
    /// not identify a row across files.
    fn effective_mode(&self) -> Mode {
        let numbered = self.key == [ROW_NUMBER] && self.has_key("infer", "row_numbers");
        self.mode.unwrap_or(if self.key.is_empty() || numbered {
            Mode::Append
        } else {
            Mode::Upsert
        })
    }

    fn has_key(&self, section: &str, key: &str) -> bool {
        self.keys
            .get(section)
            .is_some_and(|keys| keys.get(key).is_some())
    }

    /// Generates the contract for files that have none.
    pub(crate) fn contract(&self, table: &str) -> Result<Contract> {
        let mut all = self.clone();
        let TableName { schema, name } = TableName::parse(table);
        all.set("files.pattern", "*")
            .set("table.name", name)
            .set("table.schema", schema);
        all.set("table.mode", self.effective_mode().as_str())
            .set("table.key", self.key.clone());
        all.set(
            "files.on_resend",
            if self.mode.is_some() {
                "append"
            } else {
                "replace"
            },
        );
        let globs = |globs: &[Pattern]| globs.iter().map(Pattern::to_string).collect::<Vec<_>>();
        let mut members = globs(&self.include);
        members.retain(|glob| !is_archive_name(glob));
        if members.is_empty() {
            members.push(format!("*.{{{}}}", DATA_EXTENSIONS.join(",")));
        }
        all.set("files.members", members)
            .set("files.exclude", globs(&self.exclude));
        if !self.has_key("format", "sheet") {
            all.set("format.sheet", "*");
        }
        Contract::generated(table, all.keys.to_string())
    }

    /// Returns the name of the table for a file, or for an archive's member.
    fn table_named(&self, path: &str) -> String {
        let name = if self.keep_extension {
            Path::new(path).file_name()
        } else {
            Path::new(without_compression(path)).file_stem()
        };
        snake_case(&name.unwrap_or_default().to_string_lossy())
    }
}

/// Returns whether a sheet has a default name such as `sheet2`, which many workbooks share.
fn is_default_name(sheet: &str) -> bool {
    let word = sheet.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_');
    [
        "sheet", "feuil", "feuille", "tabelle", "hoja", "foglio", "blad", "planilha", "лист",
    ]
    .contains(&word)
}

/// Returns the tables that a file goes to, each with its sheets or members. An empty list means the
/// whole file.
fn tables_of(
    runtime: &Runtime,
    file: &ListedFile,
    options: &LoadOptions,
) -> Result<IndexMap<String, Vec<String>>> {
    let whole = |table: String| Ok([(table, Vec::new())].into());
    let names_sheet = options.has_key("format", "sheet");
    if let Some(table) = &options.table
        && (file.is_piped() || !names_sheet)
    {
        return whole(table.clone());
    }
    let file_table = options
        .table
        .clone()
        .unwrap_or_else(|| options.table_named(&file.path));
    if file_table.is_empty() || file.is_unnamed_pipe() {
        return Err(
            Error::config(format!("{} has no name to give a table", file.path))
                .with_hint("name one with --table or --name, or use --feed"),
        );
    } else if file.is_piped() {
        return whole(file_table);
    }
    let open = |_: &DeliveredFile| -> Result<Box<dyn Read + Send>> {
        Ok(Box::new(fs_err::File::open(&file.native_path)?))
    };
    let contract = options.contract("parts")?;
    let unhashed = DeliveredFile {
        size: file.size,
        ..DeliveredFile::default()
    };
    let has_parts = open(&unhashed)
        .and_then(|bytes| may_have_parts(bytes, &contract.spec))
        .unwrap_or(false);
    if !has_parts {
        return whole(file_table);
    }
    // A file that cannot be unpacked still becomes a load, which is refused with the reason.
    let Ok(contents) = runtime
        .read_context
        .contents(&unhashed, &open, &contract.spec)
    else {
        return whole(file_table);
    };
    let mut tables = IndexMap::<_, Vec<_>>::new();
    for workbook in contents
        .parts
        .chunk_by(|a, b| a.sheet.is_some() && a.member == b.member)
    {
        let is_named_by_sheet = workbook.len() > 1 || names_sheet;
        for part in workbook {
            let mut member = options.table_named(&part.member);
            if member.is_empty() {
                member.clone_from(&file_table);
            }
            let sheet = match &part.sheet {
                Some((name, _)) if is_named_by_sheet => snake_case(name),
                _ => String::new(),
            };
            let table = if options.table.is_some() {
                file_table.clone()
            } else if sheet.is_empty() {
                member
            } else if is_default_name(&sheet) {
                snake_case(&format!("{member}_{sheet}"))
            } else {
                sheet
            };
            tables.entry(table).or_default().push(part.name());
        }
    }
    Ok(tables)
}

/// Refuses one table that is given in two formats, such as `t.csv` and `t.parquet`. As two loads
/// they would double its rows. A file and its compressed copy are duplicates by their content.
fn refuse_copies<'a>(paths: impl Iterator<Item = &'a str>) -> Result<()> {
    let mut seen = HashMap::new();
    for path in paths {
        let plain = without_compression(path).to_lowercase();
        let Some((stem, extension)) = plain.rsplit_once('.') else {
            continue;
        };
        let Some(place) = DATA_EXTENSIONS.iter().position(|known| *known == extension) else {
            continue;
        };
        let format = place.max(TEXT_EXTENSIONS - 1);
        let (first, first_format) = *seen.entry(stem.to_owned()).or_insert((path, format));
        if first_format != format {
            return Err(Error::config(format!(
                "{first} and {path} look like two copies of one table"
            ))
            .with_hint("leave one out with --exclude, or load them one at a time"));
        }
    }
    Ok(())
}

/// Groups the given files by table, and generates each table's contract.
pub fn inferred_batches(
    runtime: &Runtime,
    paths: &[PathBuf],
    options: &LoadOptions,
) -> Result<Vec<FileBatch>> {
    let options = &with_like(runtime, options)?;
    let mut tables = IndexMap::<_, Vec<_>>::new();
    let mut schemas = SchemaIniFiles::default();
    for file in select_files(
        runtime,
        paths,
        options,
        &is_included_by_default,
        Some(&mut schemas),
    )? {
        for (table, only) in tables_of(runtime, &file, options)? {
            tables.entry(table).or_default().push((file.clone(), only));
        }
    }
    let batch = |(table, files): (String, Vec<(ListedFile, Vec<String>)>)| {
        refuse_copies(files.iter().map(|(file, _)| file.path.as_str()))?;
        let contract = options.contract(&table)?;
        let mut candidates = Vec::<Candidate>::new();
        for (file, only) in files {
            // The same file is the same delivery however its path is typed.
            let known_as = file
                .native_path
                .strip_prefix(&runtime.config.folder)
                .unwrap_or(&file.native_path);
            let delivery = ParsedName::default().delivery_key(&path_to_text(known_as));
            // Two sheets of one workbook are not duplicates of each other.
            let mut facts = ParsedName::default();
            if options.has_key("format", "sheet") {
                facts.parts.insert("sheet".to_owned(), only.join(" "));
            }
            let only = [(file.path.clone(), only)].into();
            let candidate = new_candidate(runtime, &contract.spec.files, file, facts)?;
            match candidates.first_mut() {
                // The files form one load. As separate loads, each would replace the one before.
                Some(set) if options.mode == Some(Mode::Replace) => {
                    set.files.extend(candidate.files);
                    set.only.extend::<HashMap<_, _>>(only);
                }
                _ => candidates.push(Candidate {
                    delivery,
                    only,
                    ..candidate
                }),
            }
        }
        schemas.attach_sections(&mut candidates);
        Ok(FileBatch {
            queue: Queue::of_table(&contract.table_template()),
            contract,
            candidates,
        })
    };
    tables.into_iter().map(batch).collect()
}

/// Returns the options with the columns of the file that `--like` names.
fn with_like(runtime: &Runtime, options: &LoadOptions) -> Result<LoadOptions> {
    let mut options = options.clone();
    let Some(path) = options.like.take() else {
        return Ok(options);
    };
    let sample = read_sample(runtime, &path, &options).map_err(|error| error.at(path.display()))?;
    let like = |column: &KnownColumn| LikeColumn {
        name: column.name.clone(),
        header: column.header.clone(),
        kind: sample.has_values(&column.name).then_some(column.kind),
    };
    let like: Vec<_> = sample
        .columns
        .iter()
        .filter(|column| !column.row_number)
        .map(like)
        .collect();
    let infer = options
        .keys
        .entry("infer")
        .or_insert(toml::Table::new().into())
        .as_table_mut();
    if let Some(infer) = infer
        && let Ok(like) = toml::Value::try_from(like)
    {
        infer.insert("like".to_owned(), like);
    }
    Ok(options)
}
