//! Reads the members of a 7z archive.

use std::io;

use sevenz_rust2::{ArchiveReader, Error as SevenZipError, Password};

use super::compression::DECODER_KIBIBYTES;
use super::keys::needs_key;
use super::spool::Stored;
use super::unpacker::{Entry, Unpacker, damaged_archive, decoder_error};
use crate::model::{Error, Result};

fn seven_zip_error(error: SevenZipError) -> Error {
    match error {
        SevenZipError::Io(error, _) => decoder_error(error),
        SevenZipError::UnsupportedCompressionMethod(_) | SevenZipError::MaxMemLimited { .. } => {
            Error::refused(format!("the archive cannot be read ({error})"))
                .with_hint("have it packed with 7-Zip's default settings")
        }
        other => damaged_archive(&other),
    }
}

impl Unpacker<'_> {
    pub(super) fn seven_zip(&mut self, bytes: &Stored, archive: &str, depth: u8) -> Result<()> {
        let mut reader = self.open_seven_zip(bytes)?;
        let mut outcome = Ok(());
        let read = reader.for_each_entries(|entry, bytes| {
            if !entry.is_directory() {
                outcome = self.seven_zip_member(archive, entry.name(), bytes, depth);
            }
            // Only an error stops the library. `false` would skip to the next block of members.
            match outcome {
                Ok(()) => Ok(true),
                Err(_) => Err(SevenZipError::Other("a member was refused".into())),
            }
        });
        outcome.and(read.map_err(seven_zip_error))
    }

    fn seven_zip_member(
        &mut self,
        archive: &str,
        name: &str,
        bytes: &mut dyn io::Read,
        depth: u8,
    ) -> Result<()> {
        let mut bytes = self.limited(bytes);
        if let Some(path) = self.admit(archive, name, Entry::File)? {
            self.member(&mut bytes, &path, depth)?;
        }
        // Members are compressed together, so the next one starts where this one ends.
        io::copy(&mut bytes, &mut io::sink()).map_err(decoder_error)?;
        Ok(())
    }

    /// Opens the archive with the password that it needs, if any. Only a checksum tells a wrong
    /// one, so the first member is read with each.
    fn open_seven_zip(&self, bytes: &Stored) -> Result<ArchiveReader<Stored>> {
        let open = |password| {
            ArchiveReader::new_with_memory_limit(bytes.at(0), password, DECODER_KIBIBYTES as usize)
        };
        let opened = open(Password::empty()).and_then(|mut reader| {
            reader.for_each_entries(|entry, _| Ok(!entry.has_stream()))?;
            open(Password::empty())
        });
        if !matches!(opened, Err(SevenZipError::PasswordRequired)) {
            return opened.map_err(seven_zip_error);
        }
        for password in self.keys.passwords()? {
            let Ok(mut reader) = open(password.as_str().into()) else {
                continue;
            };
            let sizes = reader.archive().files.iter().map(|entry| entry.size());
            self.check_size(sizes.fold(0, u64::saturating_add))?;
            let first =
                reader.for_each_entries(|_, bytes| Ok(io::copy(bytes, &mut io::sink())? == 0));
            if first.is_ok() {
                return open(password.as_str().into()).map_err(seven_zip_error);
            }
        }
        Err(needs_key("the archive", "password", "passwords"))
    }
}
