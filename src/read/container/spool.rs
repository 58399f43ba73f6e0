//! One nameless temporary file for all that a delivery unpacks to.
//!
//! It is encrypted with a key that exists only in memory, so that what was delivered encrypted
//! never reaches the disk in the clear.

use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, Read, Seek, SeekFrom, Write};
use std::sync::{Arc, Mutex};

use ring::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};

use crate::config::secrets::random_bytes;
use crate::config::{CellRange, Limits};
use crate::model::{Error, Result, locked};
use crate::read::formats::{Grid, GridWriter};

/// The bytes that are encrypted together.
const PAGE_BYTES: u64 = 32 << 10;
const TAG_BYTES: u64 = 16;

pub struct Spool(Arc<EncryptedFile>);

struct EncryptedFile {
    file: Mutex<File>,
    key: LessSafeKey,
}

/// Bytes in the spool, which can be read in any order.
#[derive(Clone)]
pub struct Stored {
    spool: Arc<EncryptedFile>,
    /// Where its first page is in the file.
    start: u64,
    pub size: u64,
    position: u64,
    /// The number and the content of the page that was read last.
    page: Option<(u64, Vec<u8>)>,
}

/// Text in the spool, lightly compressed.
#[derive(Clone)]
pub struct Segment {
    compressed: Stored,
    /// The size of the text before compression.
    pub size: u64,
}

/// Marks I/O errors as local failures, so that they are not taken for a damaged archive.
pub struct LocalIo<T>(pub T);

fn local<T>(result: io::Result<T>) -> io::Result<T> {
    result.map_err(|error| io::Error::other(Error::from(error)))
}

impl<T: Read> Read for LocalIo<T> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        local(self.0.read(buffer))
    }
}

/// Each page has a place of its own in the file, so no nonce is used twice.
fn nonce(offset: u64) -> Nonce {
    let mut bytes = [0; 12];
    bytes[..8].copy_from_slice(&offset.to_le_bytes());
    Nonce::assume_unique_for_key(bytes)
}

impl EncryptedFile {
    fn append(&self, page: &mut Vec<u8>) -> io::Result<()> {
        let mut file = locked(&self.file);
        let offset = file.seek(SeekFrom::End(0))?;
        self.key
            .seal_in_place_append_tag(nonce(offset), Aad::empty(), page)
            .map_err(|_| io::Error::other("a temporary file cannot be encrypted"))?;
        file.write_all(page)
    }

    fn read(&self, offset: u64, size: u64, page: &mut Vec<u8>) -> io::Result<()> {
        page.resize((size + TAG_BYTES) as usize, 0);
        let mut file = locked(&self.file);
        file.seek(SeekFrom::Start(offset))?;
        file.read_exact(page)?;
        drop(file);
        self.key
            .open_in_place(nonce(offset), Aad::empty(), page)
            .map_err(|_| io::Error::other("a temporary file has changed"))?;
        page.truncate(size as usize);
        Ok(())
    }
}

struct PageWriter<'a> {
    spool: &'a EncryptedFile,
    page: Vec<u8>,
    size: u64,
}

impl Write for PageWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.page.len() == PAGE_BYTES as usize {
            local(self.spool.append(&mut self.page))?;
            self.page.clear();
        }
        let taken = bytes.len().min(PAGE_BYTES as usize - self.page.len());
        self.page.extend_from_slice(&bytes[..taken]);
        self.size += taken as u64;
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Spool {
    pub fn new() -> Result<Self> {
        let key = UnboundKey::new(&AES_256_GCM, &random_bytes::<32>()?)
            .map_err(|_| Error::failed("no key can be made for a temporary file"))?;
        Ok(Self(Arc::new(EncryptedFile {
            file: Mutex::new(tempfile::tempfile()?),
            key: LessSafeKey::new(key),
        })))
    }

    /// Stores what `write` writes, as it is.
    pub fn store(&mut self, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<Stored> {
        let start = locked(&self.0.file).seek(SeekFrom::End(0))?;
        let mut writer = PageWriter {
            spool: &self.0,
            page: Vec::new(),
            size: 0,
        };
        write(&mut writer)?;
        self.0.append(&mut writer.page)?;
        Ok(Stored {
            spool: self.0.clone(),
            start,
            size: writer.size,
            position: 0,
            page: None,
        })
    }

    /// Stores the text that `write` writes. `write` must return the number of bytes.
    pub fn add(&mut self, write: impl FnOnce(&mut dyn Write) -> Result<u64>) -> Result<Segment> {
        let mut size = 0;
        let compressed = self.store(|out| {
            let mut encoder = zstd::Encoder::new(out, -1)?;
            size = write(&mut encoder)?;
            encoder.finish()?;
            Ok(())
        })?;
        Ok(Segment { compressed, size })
    }

    /// Stores the cells that `write` gives as the text of a sheet, without those outside `area`.
    pub fn store_sheet(
        &mut self,
        area: CellRange,
        limits: Limits,
        write: impl FnOnce(&mut GridWriter) -> Result<()>,
    ) -> Result<(Grid, Segment)> {
        let mut grid = Grid::default();
        let text = self.add(|out| {
            let mut writer = GridWriter::new(out, area, limits);
            write(&mut writer)?;
            let size;
            (grid, size) = writer.finish()?;
            Ok(size)
        })?;
        Ok((grid, text))
    }
}

impl Segment {
    pub fn open(self) -> Result<Box<dyn Read + Send>> {
        Ok(Box::new(zstd::Decoder::with_buffer(self.compressed)?))
    }
}

impl Stored {
    /// Returns another reader of the same bytes, which starts at `position`.
    pub fn at(&self, position: u64) -> Self {
        Self {
            spool: self.spool.clone(),
            position,
            page: None,
            ..*self
        }
    }
}

impl BufRead for Stored {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.position >= self.size {
            return Ok(&[]);
        }
        let number = self.position / PAGE_BYTES;
        let page = match self.page.take() {
            Some((known, page)) if known == number => page,
            other => {
                let mut page = other.unwrap_or_default().1;
                let offset = self.start + number * (PAGE_BYTES + TAG_BYTES);
                let size = PAGE_BYTES.min(self.size - number * PAGE_BYTES);
                local(self.spool.read(offset, size, &mut page))?;
                page
            }
        };
        Ok(&self.page.insert((number, page)).1[(self.position % PAGE_BYTES) as usize..])
    }

    fn consume(&mut self, bytes: usize) {
        self.position += bytes as u64;
    }
}

impl Read for Stored {
    /// Fills the buffer if it can, since not every library expects a short read.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        while let read @ 1.. = self.fill_buf()?.read(&mut buffer[filled..])? {
            self.consume(read);
            filled += read;
        }
        Ok(filled)
    }
}

impl Seek for Stored {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.size.checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

impl fmt::Debug for Stored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} stored bytes", self.size)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_read_back_from_any_place_and_are_not_on_the_disk_in_the_clear() {
        let mut spool = Spool::new().unwrap();
        for size in [0, 1, PAGE_BYTES, PAGE_BYTES + 1, 3 * PAGE_BYTES] {
            let text = b"salary,".repeat(20_000)[..size as usize].to_vec();
            let stored = spool.store(|out| Ok(out.write_all(&text)?)).unwrap();
            let mut rest = Vec::new();
            stored.at(size / 2).read_to_end(&mut rest).unwrap();
            assert_eq!(rest, text[size as usize / 2..]);
        }
        let mut on_disk = Vec::new();
        let mut file = locked(&spool.0.file);
        file.rewind().unwrap();
        file.read_to_end(&mut on_disk).unwrap();
        assert!(memchr::memmem::find(&on_disk, b"salary").is_none());
    }
}
