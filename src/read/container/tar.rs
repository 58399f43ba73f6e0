//! Reads the members of a tar archive.

use std::cell::Cell;
use std::io::{self, Read};
use std::rc::Rc;

use super::unpacker::{Entry, LimitedReader, Unpacker, damaged_archive, decoder_error};
use crate::model::Result;

const TAR_HEADER_BYTES: u64 = 1 << 20;

impl Unpacker<'_> {
    pub(super) fn tar(&mut self, bytes: &mut dyn Read, archive: &str, depth: u8) -> Result<()> {
        // The library would hold a header of any length in memory.
        let allowed = Rc::new(Cell::new(TAR_HEADER_BYTES));
        let mut tar = tar::Archive::new(LimitedReader {
            inner: bytes,
            allowed: allowed.clone(),
            refusal: damaged_archive(&"a member's header is too long"),
        });
        for entry in tar.entries().map_err(decoder_error)? {
            let mut entry = entry.map_err(decoder_error)?;
            allowed.set(entry.size().saturating_add(TAR_HEADER_BYTES));
            let kind = entry.header().entry_type();
            if kind.is_dir() || kind.is_pax_global_extensions() {
                continue;
            }
            let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            let kind = if kind.is_file() || kind.is_contiguous() {
                Entry::File
            } else {
                Entry::Link
            };
            // The oldest tars mark a folder only by the slash after its name.
            if !name.ends_with('/')
                && let Some(path) = self.admit(archive, &name, kind)?
            {
                self.member(&mut entry, &path, depth)?;
            }
        }
        // A whole one ends with two blocks of zeros. The library stops at the first, or at a cut.
        let mut end = Vec::new();
        let mut rest = tar.into_inner().inner;
        (&mut rest)
            .take(1 << 20)
            .read_to_end(&mut end)
            .and_then(|_| io::copy(&mut rest, &mut io::sink()))
            .map_err(decoder_error)?;
        if end.len() >= 512 && end.iter().all(|byte| *byte == 0) {
            Ok(())
        } else {
            Err(damaged_archive(&"it does not end as a tar does"))
        }
    }
}
