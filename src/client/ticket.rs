//! What tells a retry from a new upload: a hidden file beside the data, which holds the upload's id
//! from before its first request until the run has ended.

use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::journal::file_safe;
use crate::config::vault::random;
use crate::model::Result;

pub struct Ticket {
    pub id: String,
    /// Locked, so that a second run at the same time is an upload of its own.
    kept: Option<(PathBuf, fs_err::File)>,
}

impl Ticket {
    /// The ticket that an unfinished run left for these `terms`, or else a new one.
    pub fn take(name: &str, data: &Path, terms: &str) -> Result<Self> {
        let digest = |bytes: &[u8]| hex::encode(&Sha256::digest(bytes)[..8]);
        let of_file = digest(data.file_name().unwrap_or_default().as_encoded_bytes());
        let path = data.with_file_name(format!(".Upload_{}.{of_file}.resume", file_safe(name)));
        let (terms, mut id) = (digest(terms.as_bytes()), hex::encode(random::<16>()?));
        let mut keep = || -> Option<fs_err::File> {
            let mut file = fs_err::File::options()
                .read(true)
                .write(true)
                .create(true)
                .truncate(false)
                .open(&path)
                .ok()?;
            let mut text = String::new();
            file.try_lock().ok().and_then(|()| file.read_to_string(&mut text).ok())?;
            match text.strip_prefix(&terms).filter(|it| it.len() == id.len()) {
                Some(earlier) => earlier.clone_into(&mut id),
                None => {
                    file.set_len(0).and_then(|()| file.rewind()).ok()?;
                    file.write_all(format!("{terms}{id}").as_bytes())
                        .and_then(|()| file.sync_all())
                        .ok()?;
                }
            }
            Some(file)
        };
        Ok(Self { kept: keep().map(|file| (path, file)), id })
    }

    pub fn is_kept(&self) -> bool {
        self.kept.is_some()
    }

    /// The next run is a new upload. Emptied first, in case it cannot be removed.
    pub fn cancel(self) {
        if let Some((path, file)) = self.kept {
            let _ = (file.set_len(0), fs_err::remove_file(path));
        }
    }
}
