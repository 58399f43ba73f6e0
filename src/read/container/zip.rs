//! Reads the members of a zip archive.

use std::io;

use zip::ZipArchive;
use zip::result::ZipError;

use super::keys::needs_key;
use super::spool::Stored;
use super::unpacker::{Entry, Unpacker, damaged_archive, decoder_error};
use crate::config::layout_files::SchemaIni;
use crate::model::{Error, Result};

/// A zip that was to be split, and fitted in one file, starts with a marker of this size.
pub(super) const SPLIT_MARKER_BYTES: u64 = 4;

pub(super) fn zip_error(error: ZipError) -> Error {
    match error {
        ZipError::Io(error) if !error.to_string().contains("not supported") => decoder_error(error),
        ZipError::Io(_)
        | ZipError::UnsupportedArchive(_)
        | ZipError::CompressionMethodNotSupported(_) => {
            Error::refused(error).with_hint("have it zipped with Deflate, as one file")
        }
        other => damaged_archive(&other),
    }
}

/// Calls `read`, while another thread checks each member against its checksum. The library that
/// reads workbooks stops before a member's end, and so would take damaged cells for good ones.
pub(super) fn while_checking_members(
    mut zip: ZipArchive<Stored>,
    read: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let check = move || {
        for index in 0..zip.len() {
            let entry = zip.by_index(index).map_err(zip_error)?;
            let size = entry.size();
            let mut bytes = io::Read::take(entry, size.saturating_add(1));
            if io::copy(&mut bytes, &mut io::sink()).map_err(decoder_error)? != size {
                return Err(damaged_archive(&"a member has the wrong size"));
            }
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let checker = scope.spawn(check);
        let result = read();
        let checked = checker.join();
        checked
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            .and(result)
    })
}

impl Unpacker<'_> {
    pub(super) fn zip(
        &mut self,
        mut zip: ZipArchive<Stored>,
        archive: &str,
        depth: u8,
    ) -> Result<()> {
        if zip.has_duplicate_names() {
            return Err(Error::refused(
                "two of the archive's members have the same name",
            ));
        }
        // A Schema.ini goes first, since the files that it names are read too.
        let mut order: Vec<_> = (0..zip.len()).collect();
        order.sort_by_cached_key(|&index| {
            !zip.name_for_index(index)
                .is_some_and(|name| name.is_ok_and(|name| SchemaIni::is_schema_ini(&name)))
        });
        for index in order {
            let entry = zip.by_index_raw(index).map_err(zip_error)?;
            let name = entry.name().map_err(zip_error)?.into_owned();
            let size = entry.size();
            let is_dir = entry.is_dir();
            let kind = if entry.is_file() {
                Entry::File
            } else {
                Entry::Link
            };
            let encrypted = entry.encrypted();
            drop(entry);
            if is_dir {
                continue;
            }
            let Some(path) = self.admit(archive, &name, kind)? else {
                continue;
            };
            self.check_size(size)?;
            let entry = if encrypted {
                let password = self.password_of(&mut zip, index, size, &path)?;
                zip.by_index_decrypt(index, password.as_bytes())
            } else {
                zip.by_index(index)
            };
            let mut bytes = self.limited(entry.map_err(zip_error)?);
            self.member(&mut bytes, &path, depth)?;
        }
        Ok(())
    }

    /// Finds the password of a member. The classic encryption lets one wrong password in 256 past
    /// its first check, so the member is read to its checksum.
    fn password_of(
        &self,
        zip: &mut ZipArchive<Stored>,
        index: usize,
        size: u64,
        path: &str,
    ) -> Result<String> {
        for password in self.keys.passwords()? {
            match zip.by_index_decrypt(index, password.as_bytes()) {
                Err(ZipError::InvalidPassword) => {}
                Err(other) => return Err(zip_error(other)),
                Ok(entry) => {
                    let mut bytes = io::Read::take(entry, size.saturating_add(1));
                    if io::copy(&mut bytes, &mut io::sink()).is_ok_and(|read| read == size) {
                        return Ok(password);
                    }
                }
            }
        }
        Err(needs_key(path, "password", "passwords"))
    }
}
