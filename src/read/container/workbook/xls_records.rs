//! Reads the records of an xls workbook, as [MS-XLS] describes them.

use std::io::Read;

use crate::read::container::Stored;

pub const FORMULA: u16 = 0x0006;
const END: u16 = 0x000a;
const CONTINUE: u16 = 0x003c;
const SHEET: u16 = 0x0085;
pub const NUMBERS_IN_A_ROW: u16 = 0x00bd;
const RICH_TEXT: u16 = 0x00d6;
const SHARED_TEXTS: u16 = 0x00fc;
const SHARED_TEXT: u16 = 0x00fd;
pub const NUMBER: u16 = 0x0203;
const TEXT: u16 = 0x0204;
const BOOLEAN_OR_ERROR: u16 = 0x0205;
pub const SHORT_NUMBER: u16 = 0x027e;

/// The bytes that calamine needs for each cell of a sheet's used rectangle.
const CELL_BYTES: u64 = 32;

pub fn word(bytes: &[u8], at: usize) -> Option<u16> {
    Some(u16::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

/// The type and the data of each record, up to the end of a sheet or of the workbook's settings.
pub fn records(mut bytes: &[u8]) -> impl Iterator<Item = (u16, &[u8])> {
    let next = move || {
        let kind = word(bytes, 0).filter(|kind| *kind != END)?;
        let (data, rest) = bytes.get(4..)?.split_at_checked(word(bytes, 2)?.into())?;
        bytes = rest;
        Some((kind, data))
    };
    std::iter::from_fn(next)
}

/// Returns the number of cells that a record gives a value.
pub fn cell_count(kind: u16, data: &[u8]) -> usize {
    match kind {
        NUMBER | SHORT_NUMBER | FORMULA | TEXT | SHARED_TEXT | RICH_TEXT | BOOLEAN_OR_ERROR => 1,
        NUMBERS_IN_A_ROW => data.len().saturating_sub(6) / 6,
        _ => 0,
    }
}

/// Adds the bytes that each shared text takes as UTF-8, or a little more. `parts` are the data of
/// the record that lists them, and of the records that continue it.
fn read_text_sizes<'a>(
    mut parts: impl Iterator<Item = &'a [u8]>,
    sizes: &mut Vec<u32>,
) -> Option<()> {
    const IS_WIDE: u8 = 1;
    const HAS_PHONETICS: u8 = 4;
    const HAS_STYLES: u8 = 8;
    let mut data = parts.next()?.get(8..)?;
    loop {
        if data.is_empty() {
            data = parts.next()?;
        }
        let mut characters = usize::from(word(data.split_off(..2)?, 0)?);
        let mut flags = *data.split_off_first()?;
        let mut trailing = 0;
        if flags & HAS_STYLES != 0 {
            trailing += 4 * usize::from(word(data.split_off(..2)?, 0)?);
        }
        if flags & HAS_PHONETICS != 0 {
            trailing += u32::from_le_bytes(*data.split_off(..4)?.first_chunk()?) as usize;
        }
        let mut size = 0;
        loop {
            let (stored, in_memory) = if flags & IS_WIDE == 0 { (1, 1) } else { (2, 3) };
            let here = characters.min(data.len() / stored);
            data = &data[here * stored..];
            size += here * in_memory;
            characters -= here;
            if characters == 0 {
                break;
            }
            // The rest of the characters have flags of their own.
            data = parts.next()?;
            flags = *data.split_off_first()?;
        }
        sizes.push(size as u32);
        while trailing > data.len() {
            trailing -= data.len();
            data = parts.next()?;
        }
        data = &data[trailing..];
    }
}

/// All the records of a workbook.
pub struct XlsStream {
    pub bytes: Vec<u8>,
    pub is_excel_5: bool,
}

impl XlsStream {
    pub fn of(file: &Stored) -> Option<Self> {
        let mut compound = cfb::CompoundFile::open(file.at(0)).ok()?;
        let is_excel_5 = !compound.exists("Workbook");
        let name = if is_excel_5 { "Book" } else { "Workbook" };
        let mut bytes = Vec::new();
        let stream = compound.open_stream(name).ok()?;
        stream.take(file.size).read_to_end(&mut bytes).ok()?;
        Some(Self { bytes, is_excel_5 })
    }

    /// Returns the bytes from each sheet's first record on.
    pub fn sheets(&self) -> impl Iterator<Item = Option<&[u8]>> {
        let sheets = records(&self.bytes).filter(|(kind, _)| *kind == SHEET);
        sheets.map(|(_, data)| {
            self.bytes
                .get(u32::from_le_bytes(*data.first_chunk()?) as usize..)
        })
    }

    /// Estimates the memory that the workbook's cells need. Two cells far apart take as much as a
    /// full sheet, and each cell has its own copy of a shared text.
    pub fn cell_bytes(&self) -> u64 {
        let parts = records(&self.bytes)
            .skip_while(|(kind, _)| *kind != SHARED_TEXTS)
            .take_while(|(kind, _)| matches!(*kind, SHARED_TEXTS | CONTINUE));
        let mut text_sizes = Vec::new();
        read_text_sizes(parts.map(|(_, data)| data), &mut text_sizes);
        let text_size = |cell: &[u8]| {
            let index = u32::from_le_bytes(*cell.get(6..)?.first_chunk()?);
            text_sizes.get(index as usize).copied()
        };
        let sheet_bytes = |sheet| {
            let (mut height, mut width, mut text_bytes) = (0, 0, 0);
            for (kind, data) in records(sheet) {
                if kind == SHARED_TEXT {
                    text_bytes += u64::from(text_size(data).unwrap_or(0));
                }
                if let (count @ 1.., Some(row), Some(column)) =
                    (cell_count(kind, data), word(data, 0), word(data, 2))
                {
                    height = height.max(u64::from(row) + 1);
                    width = width.max(u64::from(column) + count as u64);
                }
            }
            height * width * CELL_BYTES + text_bytes
        };
        self.sheets().flatten().map(sheet_bytes).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(kind: u16, data: &[u8]) -> Vec<u8> {
        [
            &kind.to_le_bytes(),
            &(data.len() as u16).to_le_bytes(),
            data,
        ]
        .concat()
    }

    #[test]
    fn a_shared_text_counts_once_for_each_cell_that_uses_it() {
        // The first text has a style. The second goes on in another record, in wide characters.
        let texts = [
            &[0; 8][..],
            &[2, 0, 8, 1, 0],
            b"ab",
            &[0; 4],
            &[5, 0, 0],
            b"abc",
        ]
        .concat();
        let settings = [
            record(SHARED_TEXTS, &texts),
            record(CONTINUE, &[1, b'd', 0, b'e', 0]),
            record(END, &[]),
        ]
        .concat();
        let start = (settings.len() as u32 + 8).to_le_bytes();
        let cell = |row, text| record(SHARED_TEXT, &[row, 0, 0, 0, 0, 0, text, 0, 0, 0]);
        let bytes = [
            record(SHEET, &start),
            settings,
            cell(0, 0),
            cell(1, 1),
            cell(2, 1),
        ];
        let stream = XlsStream {
            bytes: bytes.concat(),
            is_excel_5: false,
        };
        assert_eq!(stream.cell_bytes(), 3 * CELL_BYTES + 2 + 2 * (3 + 2 * 3));
    }
}
