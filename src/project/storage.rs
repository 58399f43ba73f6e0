//! Opens a project's archive, and any bucket that a command names.

use std::io::Read;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use bytes::{Buf, Bytes};

use super::Runtime;
use crate::archive::Archive;
use crate::config::{BucketKeys, Interpolated, SourceKind};
use crate::model::{DeliveredFile, Error, Result, locked};
use crate::net::Bucket;

const SMALL_FILE_BYTES: u64 = 256 << 10;

/// Opens sources, the archive and buckets with the project's settings and secrets.
#[derive(Clone, Copy)]
pub struct Storage<'a> {
    pub(super) runtime: &'a Runtime,
}

impl<'a> Storage<'a> {
    pub fn new(runtime: &'a Runtime) -> Self {
        Self { runtime }
    }

    /// Returns the folder that a path or a `file://` URL names.
    pub(super) fn folder(&self, url: &str) -> PathBuf {
        let path = url.strip_prefix("file://").unwrap_or(url);
        self.runtime.config.folder.join(path)
    }

    /// Returns one of the folders for loadgate's own files.
    pub(super) fn own_folder(&self, name: &str) -> PathBuf {
        self.runtime.config.state_folder.join(name)
    }

    pub(super) fn bucket(&self, url: &str, keys: BucketKeys) -> Result<Bucket> {
        let Runtime { config, vault, .. } = self.runtime;
        Bucket::new(url, keys, &config.folder, config.settings.network, vault)
    }

    /// Opens a bucket's URL. It uses the keys of a source or of the archive in the same bucket, if
    /// there is one.
    pub fn bucket_at(&self, url: &str) -> Result<Bucket> {
        let Runtime { config, vault, .. } = self.runtime;
        let is_same_bucket = |other: &Interpolated| {
            let other = other.value(vault).unwrap_or_default();
            other.split('/').take(3).eq(url.split('/').take(3))
        };
        let archive = &config.settings.archive;
        let sources = config.settings.sources.values();
        let known = sources
            .map(|source| (&source.url, source.bucket_keys()))
            .chain(archive.url.iter().map(|url| (url, archive.bucket_keys())))
            .find(|(url, _)| is_same_bucket(url));
        self.bucket(url, known.map(|(_, keys)| keys).unwrap_or_default())
    }

    pub fn archive(&self) -> Result<Archive> {
        self.open_archive().map_err(|error| error.at("the archive"))
    }

    fn open_archive(&self) -> Result<Archive> {
        let settings = &self.runtime.config.settings.archive;
        let Some(written) = &settings.url else {
            return Ok(Archive::new(self.own_folder("archive")));
        };
        let mut url = written.value(&self.runtime.vault)?;
        let project = &self.runtime.config.settings;
        if let Some(name) = project
            .environment
            .as_ref()
            .filter(|_| project.inherits_archive)
        {
            url = format!("{}/env/{name}", url.trim_end_matches('/'));
        }
        match SourceKind::of_url(&url) {
            Some(SourceKind::Folder) => Ok(Archive::new(self.folder(&url))),
            Some(SourceKind::Bucket(_)) => {
                let open = || self.bucket(&url, settings.bucket_keys()).map(Arc::new);
                let bucket = self.runtime.archive_bucket.get_or_init(open).clone()?;
                Ok(Archive::in_bucket(bucket, self.own_folder("cache")))
            }
            _ => Err(Error::config(format!(
                "`{written}` is not a folder, or a URL that starts with s3://, az:// or gs://"
            ))),
        }
    }

    /// Returns a function that opens archived files, and reports progress as they are read.
    pub fn opener(
        &self,
        archive: &'a Archive,
    ) -> impl Fn(&DeliveredFile) -> Result<Box<dyn Read + Send>> + Sync + use<'a> {
        let progress = &self.runtime.progress;
        // A reading opens its file several times, which for a small one is most of the work.
        let last_small = Mutex::new((String::new(), Bytes::new()));
        let open = move |file: &DeliveredFile| -> Result<Box<dyn Read + Send>> {
            if file.size > SMALL_FILE_BYTES {
                return archive.open(&file.sha256);
            }
            let (sha256, bytes) = &mut *locked(&last_small);
            if *sha256 != file.sha256 {
                let mut whole = Vec::new();
                archive.open(&file.sha256)?.read_to_end(&mut whole)?;
                (*sha256, *bytes) = (file.sha256.clone(), whole.into());
            }
            Ok(Box::new(bytes.clone().reader()))
        };
        move |file| {
            let bytes = open(file)?;
            Ok(Box::new(
                progress.track(bytes, "reading", &file.path, file.size),
            ))
        }
    }

    /// Opens a file from a temporary archive if that has it, and otherwise from the project's.
    pub fn opener_with_scratch(
        &self,
        scratch: &'a Archive,
        archive: &'a Archive,
    ) -> impl Fn(&DeliveredFile) -> Result<Box<dyn Read + Send>> + Sync + use<'a> {
        let (from_scratch, from_archive) = (self.opener(scratch), self.opener(archive));
        move |file| {
            if scratch.contains(&file.sha256)? {
                from_scratch(file)
            } else {
                from_archive(file)
            }
        }
    }
}
