//! A durable, compressed copy of each delivered file, named by its SHA-256.
//!
//! A copy is stored as `ab/abcd….zst`, which `zstd -d` can read. If the archive is in a bucket, the local
//! folder caches new copies until the command ends, so that they need not be downloaded again.

mod cleanup;
mod reading;
mod records;

use std::collections::{BTreeSet, HashSet};
use std::io::{self, Read};
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::thread::ScopedJoinHandle;

use fs_err::File;

pub use self::reading::CopyState;
use crate::model::{ContentHash, Error, Result, failpoint, locked};
use crate::net::Bucket;

/// Compression is the slowest step of a load, and higher levels save little on delimited text.
const ZSTD_LEVEL: i32 = 1;
/// A file larger than this is compressed on other threads while this one hashes it.
const MULTITHREAD_BYTES: u64 = 4 << 20;

const SYNC_THREADS: usize = 16;

pub struct Archive {
    root: PathBuf,
    bucket: Option<Arc<Bucket>>,
    /// The new copies, and the folders with new entries, that a power cut could still lose.
    unsynced: Mutex<BTreeSet<PathBuf>>,
    /// The shared lock, which is held from the first copy until the ledger has recorded them all.
    write_lock: Mutex<Option<File>>,
    /// The copies that this command has written or verified, which need not be hashed again.
    known_intact: Mutex<HashSet<String>>,
}

impl Archive {
    pub fn new(root: PathBuf) -> Self {
        Self {
            root,
            bucket: None,
            unsynced: Mutex::default(),
            write_lock: Mutex::default(),
            known_intact: Mutex::default(),
        }
    }

    pub fn in_bucket(bucket: Arc<Bucket>, cache: PathBuf) -> Self {
        Self {
            bucket: Some(bucket),
            ..Self::new(cache)
        }
    }

    fn key(sha256: &str) -> String {
        format!("{}/{sha256}.zst", sha256.get(..2).unwrap_or(""))
    }

    /// Fails if the archive is in a bucket that cannot be listed.
    pub fn check_access(&self) -> Result<()> {
        if let Some(bucket) = &self.bucket {
            Bucket::list(bucket, Some(0))?;
        }
        Ok(())
    }

    fn path(&self, sha256: &str) -> PathBuf {
        self.root.join(Self::key(sha256))
    }

    /// Returns the folder where a file is written before it is renamed into place.
    fn incoming_folder(&self) -> PathBuf {
        self.root.join("incoming")
    }

    /// Writers share this lock, so that cleanup cannot remove a copy before it is recorded.
    fn open_lock_file(&self) -> io::Result<File> {
        File::options()
            .create(true)
            .append(true)
            .open(self.root.join("incoming.lock"))
    }

    /// Copies a file into the archive. The copy is durable after the next [`Archive::sync`].
    pub fn store(&self, bytes: &mut dyn Read, expected_size: u64) -> Result<ContentHash> {
        self.make_folder(&self.incoming_folder())?;
        if let unlocked @ None = &mut *locked(&self.write_lock) {
            unlocked.insert(self.open_lock_file()?).lock_shared()?;
        }
        let write_error = |error| Error::failed(error).at("cannot write to the archive");
        let partial =
            tempfile::NamedTempFile::new_in(self.incoming_folder()).map_err(write_error)?;
        let mut encoder = zstd::Encoder::new(partial, ZSTD_LEVEL)?;
        encoder.include_checksum(true)?;
        if expected_size > MULTITHREAD_BYTES {
            let threads = std::thread::available_parallelism().map_or(1, usize::from);
            encoder.multithread(threads.min(4) as u32)?;
        }
        let content = ContentHash::of(bytes, &mut encoder)?;
        failpoint("archive.written")?;
        let compressed = encoder.finish().map_err(write_error)?;
        if let Some(bucket) = &self.bucket {
            bucket
                .put(&Self::key(&content.sha256), &mut compressed.reopen()?)
                .map_err(|error| error.at("cannot write to the archive"))?;
        }

        let path = self.path(&content.sha256);
        let folder = path.parent().unwrap_or(&self.root);
        self.make_folder(folder)?;
        match compressed.persist_noclobber(&path) {
            Ok(_) if self.bucket.is_some() => {}
            Ok(_) => self.mark_unsynced(&path),
            // An earlier copy is replaced, which repairs it if it was damaged. It may be the only
            // one of a recorded file, so the new one must be durable first.
            Err(taken) => {
                taken.file.as_file().sync_all().map_err(write_error)?;
                taken
                    .file
                    .persist(&path)
                    .map_err(|error| write_error(error.error))?;
            }
        }
        self.mark_unsynced(folder);
        self.mark_unsynced(&self.root);
        locked(&self.known_intact).insert(content.sha256.clone());
        Ok(content)
    }

    /// Releases the shared lock. Call this once the ledger has recorded every stored copy.
    pub fn release_write_lock(&self) {
        locked(&self.write_lock).take();
    }

    fn make_folder(&self, folder: &Path) -> Result<()> {
        let missing = folder.ancestors().take_while(|folder| !folder.exists());
        for parent in missing.filter_map(Path::parent) {
            self.mark_unsynced(parent);
        }
        Ok(fs_err::create_dir_all(folder)?)
    }

    fn mark_unsynced(&self, path: &Path) {
        locked(&self.unsynced).insert(path.to_owned());
    }

    /// Makes every stored file durable.
    pub fn sync(&self) -> Result<()> {
        let mut unsynced = locked(&self.unsynced);
        let paths: Vec<_> = unsynced.iter().collect();
        let sync_each = |paths: &[&PathBuf]| paths.iter().try_for_each(|path| sync_path(path));
        // A file system commits the syncs that wait at the same time together.
        let mut shares = paths.chunks(paths.len().div_ceil(SYNC_THREADS).max(8));
        let own_share = shares.next().unwrap_or_default();
        std::thread::scope(|scope| {
            let threads: Vec<_> = shares
                .map(|share| scope.spawn(|| sync_each(share)))
                .collect();
            let join = |thread: ScopedJoinHandle<_>| {
                thread.join().unwrap_or_else(|panic| resume_unwind(panic))
            };
            sync_each(own_share).and(threads.into_iter().try_for_each(join))
        })
        .map_err(|error| Error::failed(error).at("cannot write to the archive"))?;
        unsynced.clear();
        Ok(())
    }
}

fn sync_path(path: &Path) -> io::Result<()> {
    match path.is_dir() {
        // Windows cannot open a folder, and needs no such step.
        true if cfg!(windows) => Ok(()),
        is_folder => File::options()
            .read(true)
            .write(!is_folder)
            .open(path)?
            .sync_all(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_back(archive: &Archive, sha256: &str) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        archive.open(sha256)?.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    #[test]
    fn a_copy_is_named_by_its_hash_and_reads_back_whole_or_not_at_all() {
        let folder = tempfile::tempdir().unwrap();
        let archive = Archive::new(folder.path().join("a/b"));
        let content = archive.store(&mut &b"abc"[..], 3).unwrap();
        archive.sync().unwrap();
        assert!(content.sha256.starts_with("ba7816bf8f01cfea"));
        assert_eq!(read_back(&archive, &content.sha256).unwrap(), b"abc");

        let mut stored = fs_err::read(archive.path(&content.sha256)).unwrap();
        let last_of_text = stored.len() - 5;
        stored[last_of_text] ^= 1;
        fs_err::write(archive.path(&content.sha256), stored).unwrap();
        assert!(
            read_back(&archive, &content.sha256)
                .unwrap_err()
                .message()
                .contains("damaged")
        );
    }
}
