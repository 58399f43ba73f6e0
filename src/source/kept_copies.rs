//! Keeps each file that its server removes once it is read, as some banks' servers do.
//!
//! Such a file stays in the listing, from a folder on this machine, until every feed has archived
//! it. So no dry run, second feed, kill or error in the rest of its set can lose it.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::{
    Consumer, FolderSource, ListedFile, ReadOutcome, Removal, Scan, Source, Unreadable,
    UnreadableKind,
};
use crate::model::{Error, Result};

pub struct WithKeptCopies<S> {
    server: S,
    folder: PathBuf,
}

/// Writes what it reads to a file too.
struct Tee<'a>(&'a mut dyn Read, &'a std::fs::File);

impl Read for Tee<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1.write_all(&buffer[..count]).map(|()| count)
    }
}

/// Describes a copy just as its server listed the original.
fn as_listed(copy: &ListedFile) -> ListedFile {
    ListedFile {
        changed: copy.changed,
        ..ListedFile::on_file_server(&copy.path, copy.size, copy.modified)
    }
}

impl<S: Source> WithKeptCopies<S> {
    pub fn new(server: S, folder: PathBuf) -> Self {
        Self { server, folder }
    }

    /// Returns the path of the copy of this version of a file, if there is one.
    fn copy_of(&self, file: &ListedFile) -> Option<PathBuf> {
        let path = self.folder.join(&file.path);
        let copy =
            ListedFile::from_metadata(file.path.clone().into(), &fs_err::metadata(&path).ok()?);
        (as_listed(&copy).version == file.version).then_some(path)
    }

    fn keep(&self, bytes: &mut std::fs::File, file: &ListedFile) -> Result<()> {
        let path = self.folder.join(&file.path);
        let folder = path.parent().unwrap_or(&self.folder);
        fs_err::create_dir_all(folder)?;
        let mut copy = super::partial_file(folder)?;
        io::Seek::rewind(bytes)?;
        io::copy(bytes, &mut copy)?;
        copy.as_file()
            .set_modified(SystemTime::try_from(file.modified).map_err(Error::failed)?)?;
        copy.as_file().sync_all()?;
        copy.persist(&path).map_err(|failure| failure.error)?;
        // The copy's name is durable only once its folders are synced. Windows cannot open a folder,
        // and needs no such step.
        if cfg!(unix) {
            let may_have_changed =
                |folder: &&Path| folder.starts_with(self.folder.parent().unwrap_or(folder));
            for folder in folder.ancestors().take_while(may_have_changed) {
                fs_err::File::open(folder)?.sync_all()?;
            }
        }
        Ok(())
    }
}

impl<S: Source> Source for WithKeptCopies<S> {
    fn scan(&self, depth: Option<usize>) -> Result<Scan> {
        let mut scan = self.server.scan(depth)?;
        if !self.folder.exists() {
            return Ok(scan);
        }
        for copy in FolderSource::new(self.folder.clone()).list(depth)? {
            let copy = as_listed(&copy);
            let on_server = scan
                .files
                .extract_if(.., |file| file.path == copy.path)
                .next();
            if on_server.is_some_and(|file| file.version != copy.version) {
                let error = Error::failed(format!(
                    "a newer {} waits until every feed has archived the one that its server removed",
                    copy.path
                ));
                scan.unreadable.push(Unreadable {
                    path: copy.path.clone(),
                    kind: UnreadableKind::File,
                    error: error.with_hint("run all the feeds of this source, and then run again"),
                });
            }
            scan.files.push(copy);
        }
        Ok(scan.sorted())
    }

    fn read(&self, file: &ListedFile, consume: Consumer) -> Result<ReadOutcome> {
        if let Some(path) = self.copy_of(file) {
            consume(&mut fs_err::File::open(path)?)?;
            return Ok(ReadOutcome::Whole);
        }
        // Whether the server removes the file shows only once it has been read.
        let project_state = self.folder.ancestors().find(|folder| folder.exists());
        let mut written = None;
        let outcome = self.server.read(file, &mut |bytes| {
            let copy = written.insert(tempfile::tempfile_in(
                project_state.unwrap_or(&self.folder),
            )?);
            consume(&mut Tee(bytes, copy))
        })?;
        if let (ReadOutcome::WholeAndRemoved, Some(bytes)) = (outcome, &mut written) {
            self.keep(bytes, file)?;
        }
        Ok(outcome)
    }

    fn is_kept_copy(&self, file: &ListedFile) -> bool {
        self.copy_of(file).is_some()
    }

    /// Deletes a kept copy, which the archive has by now, even if the removal is a move.
    fn remove(&self, file: &ListedFile, removal: Removal) -> Result<bool> {
        match self.copy_of(file) {
            Some(path) => Ok(fs_err::remove_file(path).map(|()| true)?),
            None => self.server.remove(file, removal),
        }
    }
}
