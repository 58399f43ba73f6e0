//! Opens the files that a command is given, where they are, without archiving them.

use std::collections::HashMap;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};

use super::candidates::Candidate;
use crate::archive::Archive;
use crate::engine::commands::load::STDIN;
use crate::ledger::Arrived;
use crate::model::{ContentHash, DeliveredFile, Result};
use crate::source::ListedFile;

/// Opens the files that the user named, as often as a reading needs. A pipe can be read only once,
/// so it is copied to a temporary file first.
pub struct FileOpener {
    paths: HashMap<String, PathBuf>,
    _copies: Vec<tempfile::TempPath>,
}

impl FileOpener {
    pub fn new(candidate: &mut Candidate) -> Result<Self> {
        let mut paths = HashMap::new();
        let mut copies = Vec::new();
        for (file, _) in &mut candidate.files {
            if file.is_piped() {
                let mut copy = tempfile::NamedTempFile::new()?;
                std::io::copy(&mut open_piped(file)?, &mut copy)?;
                file.size = copy.stream_position()?;
                file.native_path = copy.path().to_owned();
                copies.push(copy.into_temp_path());
            }
            paths.insert(file.path.clone(), file.native_path.clone());
        }
        Ok(Self {
            paths,
            _copies: copies,
        })
    }

    pub fn open(&self, file: &DeliveredFile) -> Result<Box<dyn Read + Send>> {
        Ok(Box::new(fs_err::File::open(&self.paths[&file.path])?))
    }

    /// A given file has no hash yet. The earlier ones that it is compared with have one, and are in
    /// the archive.
    pub fn open_or_archived(
        &self,
        file: &DeliveredFile,
        archive: &Archive,
    ) -> Result<Box<dyn Read + Send>> {
        if file.sha256.is_empty() {
            self.open(file)
        } else {
            archive.open(&file.sha256)
        }
    }
}

impl Candidate {
    /// Returns the delivery as it would be recorded, but with empty hashes.
    pub fn unhashed(&self) -> Arrived {
        let empty_hash = |(file, _): &(ListedFile, _)| ContentHash {
            sha256: String::new(),
            size: file.size,
        };
        self.arrived(self.files.iter().map(empty_hash).collect())
    }
}

/// Opens standard input or a named pipe.
pub fn open_piped(file: &ListedFile) -> Result<Box<dyn Read>> {
    if file.native_path == Path::new(STDIN) {
        Ok(Box::new(std::io::stdin()))
    } else {
        Ok(Box::new(fs_err::File::open(&file.native_path)?))
    }
}
