//! `export`: streams a table or a query into files, which appear only when all are complete.

mod files;
mod sending;

use std::num::NonZeroU64;
use std::path::PathBuf;

use self::files::OutputFiles;
pub use self::files::WrittenFile;
pub use self::sending::{Recipient, send};
use crate::config::BucketKind;
use crate::destination::{Address, LOAD_ID};
use crate::engine::commands::load::LoadOptions;
use crate::engine::load::context::LoadContext;
use crate::engine::load::plan::TargetTable;
use crate::engine::session::ReadOnlySession;
use crate::model::{Cause, Error, ErrorKind, KnownColumn, Result, TableName};
use crate::net::Bucket;
use crate::project::Runtime;
use crate::project::storage::Storage;
use crate::sql::RowSink;
use crate::write::{FileType, OutputColumn, OutputStyle, TypeScanner};

pub struct ExportOptions {
    /// The table to export. With a query, it only names the files.
    pub table: Option<String>,
    pub query: Option<String>,
    pub out: PathBuf,
    pub file_type: Option<FileType>,
    pub append: bool,
    pub batch_rows: Option<NonZeroU64>,
    pub names_by_time: bool,
    pub batch_folder: bool,
    /// How to write the values. Its `format` is filled in from `format_options`.
    pub style: OutputStyle,
    pub format_options: LoadOptions,
}

/// Gives a query's columns their types, and passes its rows on.
struct TypedSink<'a, T> {
    address: &'a Address,
    /// The columns of a table that loadgate made. SQLite's own types do not tell their types apart.
    known: &'a [KnownColumn],
    start: &'a mut dyn FnMut(Vec<OutputColumn>) -> Result<T>,
    row: fn(&mut T, &[Option<&str>]) -> Result<()>,
    consumer: Option<T>,
}

impl<T> RowSink for TypedSink<'_, T> {
    fn start(&mut self, columns: Vec<(String, String)>) -> Result<()> {
        let typed_column = |(name, declared): (String, String)| {
            let known = self
                .known
                .iter()
                .find(|column| column.name == name)
                .map(|column| column.kind);
            OutputColumn {
                kind: known.or_else(|| self.address.parse_type(&declared)),
                name,
            }
        };
        self.consumer = Some((self.start)(
            columns.into_iter().map(typed_column).collect(),
        )?);
        Ok(())
    }

    fn row(&mut self, values: &[Option<&str>]) -> Result<()> {
        self.consumer
            .as_mut()
            .map_or(Ok(()), |consumer| (self.row)(consumer, values))
    }
}

/// A query, and what is known of its columns.
struct ExportQuery<'a> {
    context: LoadContext<'a>,
    text: String,
    known: Vec<KnownColumn>,
}

impl<'a> ExportQuery<'a> {
    /// Returns the user's query, or one that selects all the table's columns but `_load_id`.
    fn of(context: LoadContext<'a>, options: &ExportOptions) -> Result<Self> {
        if let Some(text) = options.query.clone() {
            return Ok(Self {
                context,
                text,
                known: Vec::new(),
            });
        }
        let table = context
            .destination
            .locate(&TableName::parse(options.table.as_deref().unwrap_or("")))?;
        // A view cannot be described, but it can still be queried.
        let (existing, made) = match TargetTable::find(context, table.clone()) {
            Ok(target) if !target.exists() => {
                return Err(Error::config(format!("there is no table {table}")));
            }
            Ok(target) => (context.destination.describe(&table)?, target.made),
            Err(error) if error.kind() == ErrorKind::Refused => (None, None),
            Err(error) => return Err(error),
        };
        let columns = existing
            .iter()
            .flat_map(|table| &table.columns)
            .map(|column| column.name.as_str());
        let text = context.destination.select(
            &table,
            &columns.filter(|name| *name != LOAD_ID).collect::<Vec<_>>(),
        );
        Ok(Self {
            context,
            text,
            known: made.map(|made| made.columns).unwrap_or_default(),
        })
    }

    /// Runs the query. `start` makes a consumer from its columns, and `row` passes it each row.
    fn stream<T>(
        &self,
        start: &mut dyn FnMut(Vec<OutputColumn>) -> Result<T>,
        row: fn(&mut T, &[Option<&str>]) -> Result<()>,
    ) -> Result<T> {
        let mut sink = TypedSink {
            address: self.context.address,
            known: &self.known,
            start,
            row,
            consumer: None,
        };
        let read = self.context.stream(&self.text, &mut sink);
        read.map_err(|error| match error.kind() {
            ErrorKind::Held => Error::config(error)
                .at("the query cannot be run")
                .with_hint("it must be one SELECT, and can change nothing"),
            ErrorKind::Refused => Error::config(error),
            _ => error,
        })?;
        sink.consumer
            .ok_or_else(|| Error::config("the query has no columns"))
    }
}

/// Writes the files, and returns their paths and row counts.
pub fn export(runtime: &Runtime, options: ExportOptions) -> Result<Vec<WrittenFile>> {
    let url = options.out.to_string_lossy().into_owned();
    match BucketKind::of_url(&url) {
        Some(_) if options.append => {
            Err(Error::config("an object in a bucket cannot be appended to"))
        }
        Some(_) => export_to_bucket(runtime, &url, options),
        None if url.contains("://") => Err(Error::config(
            "--out is a path, or s3://, az:// or gs:// and then bucket/key",
        )),
        None => export_to_disk(runtime, options),
    }
}

/// Writes the files to a temporary folder, and then uploads them.
fn export_to_bucket(
    runtime: &Runtime,
    url: &str,
    options: ExportOptions,
) -> Result<Vec<WrittenFile>> {
    let (folder, name) = match url.rsplit_once('/') {
        Some(parts) if url.matches('/').count() > 2 => parts,
        _ => (url, ""),
    };
    let bucket = Storage::new(runtime).bucket_at(folder)?;
    let scratch = tempfile::tempdir()?;
    let has_batch_folder = options.batch_rows.is_some() && options.batch_folder;
    let mut last_key = String::new();
    let mut files = export_to_disk(
        runtime,
        ExportOptions {
            out: scratch.path().join(name),
            ..options
        },
    )?;
    for file in &mut files {
        let key = file
            .path
            .strip_prefix(&scratch)
            .unwrap_or(&file.path)
            .to_string_lossy()
            .replace(std::path::MAIN_SEPARATOR, "/");
        bucket
            .put(&key, &mut fs_err::File::open(&file.path)?)
            .map_err(|error| error.at(url))?;
        file.path = format!("{folder}/{key}").into();
        last_key = key;
    }
    if has_batch_folder {
        remove_later_batches(&bucket, &last_key, files.len()).map_err(|error| {
            error
                .at("cannot remove an earlier export's batches")
                .at(url)
        })?;
    }
    Ok(files)
}

/// Removes the last batches of an earlier, longer export, which would look like part of this one.
fn remove_later_batches(bucket: &Bucket, last_key: &str, last_number: usize) -> Result<()> {
    let Some((stem, extension)) = last_key.rsplit_once(&format!("_{last_number}.")) else {
        return Ok(());
    };
    let mut keys = Vec::new();
    for number in last_number + 1.. {
        let key = format!("{stem}_{number}.{extension}");
        match bucket.head(&key) {
            Ok(Some(_)) => keys.push(key),
            Ok(None) => break,
            // S3 answers so for a missing object, if the user may not list the bucket.
            Err(error) if error.has_cause(Cause::FileUnavailable) => break,
            Err(error) => return Err(error),
        }
    }
    // The highest goes first, so that the next export finds any that an error leaves.
    keys.iter().rev().try_for_each(|key| bucket.delete(key))
}

fn export_to_disk(runtime: &Runtime, mut options: ExportOptions) -> Result<Vec<WrittenFile>> {
    let extension = options
        .out
        .extension()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    let by_extension = [FileType::Parquet, FileType::Xlsx]
        .into_iter()
        .find(|file_type| file_type.extension() == extension);
    if options.file_type.is_none()
        && ["gz", "zst", "zip", "xls", "xlsb", "ods", "json"].contains(&extension.as_str())
    {
        return Err(
            Error::config(format!("a {extension} file cannot be written"))
                .with_hint("export writes csv, parquet and xlsx"),
        );
    }
    let file_type = options.file_type.or(by_extension).unwrap_or(FileType::Csv);
    options.style.format = options.format_options.contract("export")?.spec.format;
    if matches!(extension.as_str(), "tsv" | "tab") {
        options
            .style
            .format
            .delimiter
            .get_or_insert("tab".to_owned());
    }
    if options.append && file_type != FileType::Csv {
        return Err(Error::config("only a CSV file can be appended to")
            .with_hint("--batch-rows writes a file for each batch"));
    }
    let session = ReadOnlySession::open(runtime)?;
    let query = ExportQuery::of(session.context(), &options)?;
    // Parquet needs each column's type before the first row, so the rows are read twice.
    let mut scanned_columns = None;
    if file_type == FileType::Parquet {
        let scanner = query.stream(
            &mut |columns| Ok(TypeScanner::new(columns)),
            |scanner, values| {
                scanner.row(values);
                Ok(())
            },
        )?;
        scanned_columns = Some(scanner.finish());
    }
    let mut start = |columns| {
        OutputFiles::start(
            runtime,
            &options,
            file_type,
            scanned_columns.take().unwrap_or(columns),
        )
    };
    query.stream(&mut start, OutputFiles::row)?.finish()
}
