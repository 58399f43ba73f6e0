//! Finds the cells of an xls sheet whose format gives them leading zeros.
//!
//! The workbook library does not give formats for xls.

use std::collections::HashMap;

use super::xls_records::{FORMULA, NUMBER, NUMBERS_IN_A_ROW, SHORT_NUMBER};
use super::xls_records::{XlsStream, cell_count, records, word};
use super::{PaddedCells, padded_digits};
use crate::read::container::Stored;

const CELL_STYLE: u16 = 0x00e0;
const NUMBER_FORMAT: u16 = 0x041e;

/// The characters that matter in a format are ASCII, whether it has one byte for each or two.
fn format_digits(code: &[u8]) -> usize {
    let characters = code.iter().filter(|byte| **byte >= b' ');
    padded_digits(&characters.map(|byte| char::from(*byte)).collect::<String>())
}

/// `sheet` is the sheet's place in the workbook. Returns None if the records cannot be followed.
pub fn padded_cells(file: &Stored, sheet: usize) -> Option<PaddedCells> {
    let stream = XlsStream::of(file)?;
    // Excel 5 has a shorter length before a format.
    let code_start = if stream.is_excel_5 { 3 } else { 5 };
    let mut formats = HashMap::new();
    let mut styles = Vec::new();
    for (kind, data) in records(&stream.bytes) {
        match kind {
            NUMBER_FORMAT => {
                formats.insert(word(data, 0)?, format_digits(data.get(code_start..)?));
            }
            CELL_STYLE => styles.push(word(data, 2)?),
            _ => {}
        }
    }
    let mut cells = PaddedCells::new();
    let is_number = |kind| matches!(kind, NUMBER | SHORT_NUMBER | FORMULA | NUMBERS_IN_A_ROW);
    for (kind, data) in records(stream.sheets().nth(sheet)??).filter(|(kind, _)| is_number(*kind)) {
        for place in 0..cell_count(kind, data) {
            let style = styles.get(usize::from(word(data, 4 + place * 6)?));
            if let Some(&digits @ 2..) = style.and_then(|format| formats.get(format)) {
                let column = u32::from(word(data, 2)?) + place as u32;
                cells.insert((word(data, 0)?.into(), column), digits);
            }
        }
    }
    Some(cells)
}
