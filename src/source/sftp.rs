//! A folder on an SFTP server, as a source.

use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::{Arc, Mutex};

use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use russh_sftp::client::SftpSession;
use russh_sftp::client::error::Error as SftpError;
use russh_sftp::client::fs::{File, Metadata};
use russh_sftp::protocol::StatusCode;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::download::{self, FileServer, pass_on};
use super::removal::{self, FileSystem, RenameOutcome};
use super::{
    Consumer, ListedFile, Outbox, ReadOutcome, Removal, Scan, Source, Unreadable, UnreadableKind,
    path_to_text,
};
use crate::model::{Cause, Error, Result, locked};
use crate::net::{RetryError, SshConnection, SshTarget, block_on, retry};

pub struct SftpSource {
    target: SshTarget,
    /// The connection is opened on first use, and again after it breaks.
    connection: Mutex<Option<Arc<SshConnection>>>,
}

impl From<SftpError> for RetryError {
    fn from(error: SftpError) -> Self {
        match error {
            SftpError::Status(status) => {
                let error = Error::failed(format!("SFTP: {}", status.status_code));
                Self::Permanent(error.with_cause(Cause::FileUnavailable))
            }
            SftpError::Timeout => Self::Transient(Error::failed(
                "SFTP: the server did not answer within the timeout",
            )),
            other => Self::Transient(Error::failed(format!(
                "SFTP: the connection was lost ({other})"
            ))),
        }
    }
}

fn none_if_missing<T>(result: Result<T, SftpError>) -> Result<Option<T>, SftpError> {
    match result {
        Err(SftpError::Status(status)) if status.status_code == StatusCode::NoSuchFile => Ok(None),
        other => other.map(Some),
    }
}

fn listed_file(path: &str, metadata: &Metadata) -> ListedFile {
    let modified = Timestamp::from_second(metadata.mtime.unwrap_or(0).into()).unwrap_or_default();
    ListedFile::on_file_server(path, metadata.len(), modified)
}

impl SftpSource {
    pub fn new(target: SshTarget) -> Self {
        Self {
            target,
            connection: Mutex::default(),
        }
    }

    /// Runs `work` once. After a transient error, the connection is not used again.
    fn try_with_session<T>(
        &self,
        work: impl FnOnce(&SftpSession) -> Result<T, RetryError>,
    ) -> Result<T, RetryError> {
        let connection = match &mut *locked(&self.connection) {
            Some(connection) => connection.clone(),
            empty => empty.insert(Arc::new(self.target.connect()?)).clone(),
        };
        let result = work(&connection.sftp);
        if result.as_ref().is_err_and(RetryError::is_transient) {
            *locked(&self.connection) = None;
        }
        result
    }

    fn with_session<T>(
        &self,
        mut work: impl FnMut(&SftpSession) -> Result<T, RetryError>,
    ) -> Result<T> {
        retry(self.target.network.retries, || {
            self.try_with_session(&mut work)
        })
    }

    fn full_path(&self, path: &str) -> String {
        format!("{}/{path}", self.target.root.trim_end_matches('/'))
    }

    /// Returns the files and the subfolders of `folder`, which is empty or ends with a slash.
    async fn list_folder(
        &self,
        sftp: &SftpSession,
        folder: String,
    ) -> Result<(Scan, Vec<String>), SftpError> {
        let mut scan = Scan::default();
        let mut subfolders = Vec::new();
        let entries = match sftp.read_dir(self.full_path(&folder)).await {
            entries if folder.is_empty() => Some(entries?),
            Err(SftpError::Status(status)) if status.status_code != StatusCode::NoSuchFile => {
                let error = Error::failed(format!("{folder}: SFTP: {}", status.status_code));
                scan.unreadable.push(Unreadable {
                    path: folder.trim_end_matches('/').to_owned(),
                    kind: UnreadableKind::Folder,
                    error,
                });
                None
            }
            entries => none_if_missing(entries)?,
        };
        for entry in entries.into_iter().flatten() {
            let name = entry.file_name();
            if name.contains('/') {
                continue;
            }
            let path = format!("{folder}{name}");
            let kind = entry.file_type();
            // A link to a file is followed. A link to a folder is not, because it could loop.
            let metadata = if kind.is_symlink() {
                match sftp.metadata(self.full_path(&path)).await {
                    Err(SftpError::Status(it)) if it.status_code != StatusCode::NoSuchFile => {
                        scan.unreadable.push(Unreadable {
                            error: Error::failed(format!("{path}: SFTP: {}", it.status_code)),
                            kind: UnreadableKind::Unknown,
                            path,
                        });
                        continue;
                    }
                    metadata => none_if_missing(metadata)?,
                }
            } else {
                Some(entry.metadata())
            };
            if kind.is_dir() && !name.starts_with('.') {
                subfolders.push(path + "/");
            } else if let Some(metadata) = metadata
                && (metadata.file_type().is_file() || metadata.permissions.is_none())
            {
                scan.files.push(listed_file(&path, &metadata));
            }
        }
        Ok((scan, subfolders))
    }
}

impl FileSystem for SftpSource {
    fn stat(&self, path: &Path) -> Result<Option<ListedFile>> {
        let path = path_to_text(path);
        let metadata = self.with_session(|sftp| {
            let metadata = block_on(sftp.metadata(self.full_path(&path)));
            Ok(none_if_missing(metadata)?)
        })?;
        Ok(metadata.map(|metadata| listed_file(&path, &metadata)))
    }

    fn rename(&self, from: &Path, to: &Path) -> Result<RenameOutcome> {
        let needs_folders = from.parent() != to.parent();
        let from = path_to_text(from);
        let to = path_to_text(to);
        self.with_session(|sftp| {
            let exists = |path: &str| block_on(sftp.try_exists(self.full_path(path)));
            if needs_folders {
                for (end, _) in to.match_indices('/') {
                    // This also fails if the folder exists. A real failure shows in the rename.
                    let _ = block_on(sftp.create_dir(self.full_path(&to[..end])));
                }
            }
            if exists(&to)? {
                return Ok(RenameOutcome::NameTaken);
            }
            match block_on(sftp.rename(self.full_path(&from), self.full_path(&to))) {
                Ok(()) => Ok(RenameOutcome::Renamed),
                Err(_) if !exists(&from)? => Ok(RenameOutcome::FileMissing),
                Err(error) => Err(error.into()),
            }
        })
    }

    fn delete(&self, path: &Path) -> Result<bool> {
        self.with_session(|sftp| {
            let removed = block_on(sftp.remove_file(self.full_path(&path_to_text(path))));
            Ok(none_if_missing(removed)?.is_some())
        })
    }
}

impl Source for SftpSource {
    fn scan(&self, depth: Option<usize>) -> Result<Scan> {
        self.with_session(|sftp| {
            let mut folders = vec![String::new()];
            let mut all = Scan::default();
            let mut levels_left = depth.map(|depth| depth + 1);
            while !folders.is_empty() && levels_left != Some(0) {
                let requests = stream::iter(std::mem::take(&mut folders))
                    .map(|folder| self.list_folder(sftp, folder))
                    .buffered(8);
                let listings = block_on(requests.try_collect::<Vec<_>>());
                let Some(listings) = none_if_missing(listings)? else {
                    let message = format!("SFTP: there is no folder {}", self.target.root);
                    return Err(RetryError::Permanent(Error::failed(message)));
                };
                for (scan, subfolders) in listings {
                    all.files.extend(scan.files);
                    all.unreadable.extend(scan.unreadable);
                    folders.extend(subfolders);
                }
                levels_left = levels_left.map(|levels| levels - 1);
            }
            Ok(all.sorted())
        })
    }

    fn read(&self, file: &ListedFile, consume: Consumer) -> Result<ReadOutcome> {
        download::read(self, self.target.network.retries, file, consume)
    }

    fn remove(&self, file: &ListedFile, removal: Removal) -> Result<bool> {
        removal::remove(self, file, removal)
    }
}

impl Outbox for SftpSource {
    fn put(&self, local: &Path, path: &str) -> Result<()> {
        let partial = format!("{}.{:08x}.part", path.replace('/', "_"), fastrand::u32(..));
        self.with_session(|sftp| {
            let mut local =
                fs_err::File::open(local).map_err(|it| RetryError::Permanent(it.into()))?;
            let mut remote = block_on(sftp.create(self.full_path(&partial)))?;
            let copied = io::copy(
                &mut io::BufReader::with_capacity(1 << 18, &mut local),
                &mut BlockingWriter(&mut remote),
            );
            let closed = copied.and_then(|_| block_on(remote.shutdown()));
            closed.map_err(|error| RetryError::Transient(Error::failed(format!("SFTP: {error}"))))
        })?;
        // In SFTP 3 a rename replaces no file.
        self.delete_file(path)?;
        match self.rename(Path::new(&partial), Path::new(path))? {
            RenameOutcome::Renamed => Ok(()),
            _ => Err(Error::failed(format!(
                "SFTP: {partial} could not be renamed to {path}"
            ))),
        }
    }

    fn delete_file(&self, path: &str) -> Result<()> {
        // A server that takes files and shows none may refuse to delete one.
        let existing = self.stat(Path::new(path))?;
        existing.map_or(Ok(()), |_| self.delete(Path::new(path)).map(drop))
    }
}

impl FileServer for SftpSource {
    fn download(&self, file: &ListedFile, consume: Consumer) -> Result<Option<u64>, RetryError> {
        self.try_with_session(|sftp| {
            let opened = block_on(sftp.open(self.full_path(&file.path)));
            let Some(mut opened) = none_if_missing(opened)? else {
                return Ok(None);
            };
            let bytes_read = pass_on(BlockingReader(&mut opened), file, consume)?;
            let _ = block_on(opened.shutdown());
            Ok(Some(bytes_read))
        })
    }
}

/// Reads a remote file. `russh_sftp` reads ahead, with many requests in flight.
struct BlockingReader<'a>(&'a mut File);

impl Read for BlockingReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        block_on(self.0.read(buffer))
    }
}

struct BlockingWriter<'a>(&'a mut File);

impl Write for BlockingWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        block_on(self.0.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        block_on(self.0.flush())
    }
}
