//! Writes an export's rows to standard output, to one file, or to a file for each batch.

use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use serde::Serialize;
use tempfile::{NamedTempFile, TempPath};

use super::ExportOptions;
use crate::engine::commands::load::STDIN;
use crate::model::{Error, Result, TableName};
use crate::project::Runtime;
use crate::source::partial_file;
use crate::write::{Csv, FileType, OutputColumn, Writer};

#[derive(Serialize)]
pub struct WrittenFile {
    pub path: PathBuf,
    pub rows: u64,
}

/// An unfinished file under a hidden name, and its final path.
type PartialFile = (NamedTempFile, PathBuf);

pub struct OutputFiles<'a> {
    runtime: &'a Runtime,
    options: &'a ExportOptions,
    file_type: FileType,
    columns: Vec<OutputColumn>,
    /// The start of each file's name.
    stem: String,
    /// The current writer, with its file unless it writes to standard output.
    current: Option<(Box<dyn Writer>, Option<PartialFile>)>,
    written: Vec<WrittenFile>,
    /// The finished files, still under hidden names, each with its final path.
    complete: Vec<(TempPath, PathBuf)>,
    /// Keeps other appends to the folder waiting.
    lock: Option<fs_err::File>,
}

impl<'a> OutputFiles<'a> {
    pub fn start(
        runtime: &'a Runtime,
        options: &'a ExportOptions,
        file_type: FileType,
        columns: Vec<OutputColumn>,
    ) -> Result<Self> {
        let table = TableName::parse(options.table.as_deref().unwrap_or("query")).name;
        let stem = if options.names_by_time {
            let now = runtime.config.zone.to_datetime(runtime.exact_now());
            now.strftime("%Y%m%d%H%M%S%3f").to_string()
        } else {
            table.replace(|c: char| !c.is_alphanumeric() && !"-_ ".contains(c), "_")
        };
        let mut files = Self {
            runtime,
            options,
            file_type,
            columns,
            stem,
            current: None,
            written: Vec::new(),
            complete: Vec::new(),
            lock: None,
        };
        files.next_file()?;
        Ok(files)
    }

    /// Returns the path of the file with this number. The first is 1.
    fn path(&self, number: usize) -> PathBuf {
        let Self { options, stem, .. } = self;
        let extension = self.file_type.extension();
        let is_folder = self.runtime.config.folder.join(&options.out).is_dir()
            || options.out.to_string_lossy().ends_with('/');
        match options.batch_rows {
            None if is_folder => options.out.join(format!("{stem}.{extension}")),
            None => options.out.clone(),
            Some(_) if options.batch_folder => options
                .out
                .join(stem)
                .join(format!("{stem}_{number}.{extension}")),
            Some(_) => options.out.join(format!("{stem}_{number}.{extension}")),
        }
    }

    fn next_file(&mut self) -> Result<()> {
        self.end_file()?;
        let shown = self.path(self.written.len() + 1);
        let style = &self.options.style;
        let path = self.runtime.config.folder.join(&shown);
        let path = fs_err::canonicalize(&path).unwrap_or(path);
        let is_part_of = |database: &Path| {
            let database = fs_err::canonicalize(database).unwrap_or_else(|_| database.to_owned());
            ["", "-wal", "-shm", "-journal", ".wal"]
                .iter()
                .any(|end| path == Path::new(&format!("{}{end}", database.display())))
        };
        let address = self.runtime.address()?;
        let mut databases = address
            .ledger_file()
            .into_iter()
            .chain(address.tables_file());
        self.current = Some(if self.options.out == Path::new(STDIN) {
            if self.options.batch_rows.is_some() {
                return Err(Error::config("batches need a folder, not standard output"));
            }
            (
                self.file_type
                    .start(Box::new(std::io::stdout()), &self.columns, style)?,
                None,
            )
        } else if databases.any(is_part_of) {
            return Err(Error::config(format!(
                "{} is the database",
                shown.display()
            )));
        } else {
            let folder = path.parent().unwrap_or(&self.runtime.config.folder);
            fs_err::create_dir_all(folder)?;
            self.lock = fs_err::File::open(folder)
                .ok()
                .filter(|folder| self.options.append && folder.lock().is_ok());
            let mut partial = partial_file(folder)?;
            if let Ok(earlier) = path.metadata() {
                partial.as_file().set_permissions(earlier.permissions())?;
            }
            let out = Box::new(partial.as_file().try_clone()?);
            let appends = self.options.append && path.metadata().is_ok_and(|file| file.len() > 0);
            let writer = if appends {
                let [start, end] = copy_for_append(&path, &mut partial)?;
                let csv = Csv::append(out, &self.columns, style, [&start, &end]);
                Box::new(csv.map_err(|error| error.at(shown.display()))?)
            } else {
                self.file_type.start(out, &self.columns, style)?
            };
            (writer, Some((partial, path)))
        });
        self.written.push(WrittenFile {
            path: shown,
            rows: 0,
        });
        Ok(())
    }

    fn end_file(&mut self) -> Result<()> {
        let Some((writer, partial)) = self.current.take() else {
            return Ok(());
        };
        writer.finish()?;
        if let Some((partial, path)) = partial {
            partial.as_file().sync_all()?;
            self.complete.push((partial.into_temp_path(), path));
        }
        Ok(())
    }

    pub fn row(&mut self, values: &[Option<&str>]) -> Result<()> {
        if self.written.last().map(|file| file.rows) == self.options.batch_rows.map(u64::from) {
            self.next_file()?;
        }
        let (Some((writer, _)), Some(file)) = (&mut self.current, self.written.last_mut()) else {
            return Ok(());
        };
        file.rows += 1;
        writer
            .row(values)
            .map_err(|error| error.at(format_args!("{}, row {}", file.path.display(), file.rows)))
    }

    /// Renames the files to their final paths, and returns them. Standard output is not listed.
    pub fn finish(mut self) -> Result<Vec<WrittenFile>> {
        self.end_file()?;
        self.written.truncate(self.complete.len());
        for (partial, path) in self.complete.drain(..) {
            partial.persist(path).map_err(|error| error.error)?;
        }
        // Remove the last batches of an earlier, longer export, which would look like part of this
        // one.
        if self.options.batch_rows.is_some() && self.options.batch_folder {
            (self.written.len() + 1..)
                .map(|number| self.runtime.config.folder.join(self.path(number)))
                .take_while(|path| path.exists())
                .try_for_each(fs_err::remove_file)?;
        }
        Ok(self.written)
    }
}

/// Copies a file that is to be appended to, and returns its first bytes and its last.
fn copy_for_append(path: &Path, partial: &mut NamedTempFile) -> Result<[Vec<u8>; 2]> {
    let mut file = fs_err::File::open(path)?.into_parts().0;
    let mut start = Vec::new();
    let mut end = Vec::new();

    let length = std::io::copy(&mut file, partial.as_file_mut())?;
    file.seek(SeekFrom::Start(length.saturating_sub(2)))
        .and_then(|_| file.read_to_end(&mut end))?;
    file.rewind()
        .and_then(|()| file.take(1 << 20).read_to_end(&mut start))?;
    Ok([start, end])
}
