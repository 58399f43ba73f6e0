//! Reads the records of an xls workbook, as [MS-XLS] describes them.

use std::io::Read;

use crate::read::container::Stored;

pub const FORMULA: u16 = 0x0006;
const END: u16 = 0x000a;
const SHEET: u16 = 0x0085;
pub const NUMBERS_IN_A_ROW: u16 = 0x00bd;
const RICH_TEXT: u16 = 0x00d6;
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
    /// full sheet.
    pub fn cell_bytes(&self) -> u64 {
        let rectangle = |sheet| {
            let (mut height, mut width) = (0, 0);
            for (kind, data) in records(sheet) {
                if let (count @ 1.., Some(row), Some(column)) =
                    (cell_count(kind, data), word(data, 0), word(data, 2))
                {
                    height = height.max(u64::from(row) + 1);
                    width = width.max(u64::from(column) + count as u64);
                }
            }
            height * width * CELL_BYTES
        };
        self.sheets().flatten().map(rectangle).sum()
    }
}
