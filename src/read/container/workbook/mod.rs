//! Opens xlsx, xlsb, xls and ods workbooks, and reads their cells.

mod cell;
mod ods_zeros;
mod sheets;
mod xls_records;
mod xls_zeros;
mod xlsx_digits;

use std::collections::HashMap;
use std::io::BufReader;
use std::panic::{AssertUnwindSafe, catch_unwind};

use calamine::{DataRef, Ods, Reader, Sheets, Style, Xls, Xlsb, Xlsx};
use quick_xml::events::Event;
use zip::ZipArchive;

use self::cell::Shown;
pub use self::cell::number_text;
pub use self::sheets::sheet_named;
use self::xls_records::XlsStream;
use self::xlsx_digits::StoredDigits;
use super::Stored;
use crate::config::CellRange;
use crate::model::{Error, Result};

/// The bytes that calamine needs for each cell of an ods: a value and a formula.
const ODS_CELL_BYTES: u128 = 56;

pub type Book = Sheets<Stored>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WorkbookFormat {
    Xlsx,
    Xlsb,
    Xls,
    Ods,
}

impl WorkbookFormat {
    /// Returns the kind of workbook that `zip` is, or None for an ordinary archive.
    pub fn of(zip: &ZipArchive<Stored>) -> Result<Option<Self>> {
        let has = |name| zip.index_for_name(name).is_some();
        if has("xl/workbook.bin") {
            Ok(Some(Self::Xlsb))
        } else if has("word/document.xml") {
            Err(Error::refused(
                "this is a Word document, which cannot be loaded",
            ))
        } else if has("xl/workbook.xml") || has("[Content_Types].xml") {
            Ok(Some(Self::Xlsx))
        } else if has("content.xml") && has("mimetype") {
            Ok(Some(Self::Ods))
        } else {
            Ok(None)
        }
    }

    /// Estimates the memory for the cells of a format that the library reads whole.
    pub fn bytes_in_memory(self, file: &Stored) -> Result<u64> {
        match self {
            Self::Xlsx | Self::Xlsb => Ok(0),
            // If it has no stream, the library will say what is wrong with it.
            Self::Xls => Ok(XlsStream::of(file).map_or(0, |stream| stream.cell_bytes())),
            Self::Ods => ods_bytes(file),
        }
    }

    pub fn open(self, file: &Stored) -> Result<Book> {
        let bytes = file.at(0);
        match self {
            Self::Xlsx => Xlsx::new(bytes).map(Sheets::Xlsx).map_err(unreadable),
            Self::Xlsb => Xlsb::new(bytes).map(Sheets::Xlsb).map_err(unreadable),
            Self::Ods => Ods::new(bytes).map(Sheets::Ods).map_err(unreadable),
            // Only the xlsx reader knows an encrypted xlsx, which has an xls's wrapping.
            Self::Xls => {
                Xls::new(bytes)
                    .map(Sheets::Xls)
                    .map_err(|error| match Xlsx::new(file.at(0)) {
                        Err(locked @ calamine::XlsxError::Password) => unreadable(locked),
                        _ => unreadable(error),
                    })
            }
        }
    }
}

pub fn unreadable(cause: impl std::fmt::Display) -> Error {
    match cause.to_string() {
        cause if cause.contains("password") => {
            Error::refused("the workbook needs a password").with_hint("have it saved without one")
        }
        cause => Error::refused(format!(
            "the workbook is damaged, or is some other kind of document ({cause})"
        ))
        .with_hint("ask its sender for it again"),
    }
}

/// Estimates the memory that an ods workbook needs. Rows and cells can be repeated, so a tiny file
/// can need any amount.
fn ods_bytes(file: &Stored) -> Result<u64> {
    let mut zip = ZipArchive::new(file.at(0)).map_err(unreadable)?;
    let mut xml = quick_xml::Reader::from_reader(BufReader::new(
        zip.by_name("content.xml").map_err(unreadable)?,
    ));
    let mut buffer = Vec::new();
    let mut bytes = 0_u128;
    let mut row_copies = 1;
    let mut copies = 0;
    let mut rows = 0;
    let mut columns = 0;
    let mut height = 0;
    let mut width = 0;
    loop {
        buffer.clear();
        let element = match xml.read_event_into(&mut buffer) {
            Ok(Event::Start(element) | Event::Empty(element)) => element,
            Ok(Event::Text(text)) => {
                bytes += text.len() as u128 * copies;
                continue;
            }
            // The library will say what is wrong with it.
            Ok(Event::Eof) | Err(_) => {
                return Ok((bytes + height * width * ODS_CELL_BYTES)
                    .try_into()
                    .unwrap_or(u64::MAX));
            }
            Ok(_) => continue,
        };
        let attributes = || element.attributes().flatten();
        let count = |key: &str| {
            attributes()
                .find(|attribute| attribute.key.as_ref().ends_with(key))
                .and_then(|attribute| attribute.value.parse::<u32>().ok())
                .map_or(1, u128::from)
        };
        match element.local_name().as_ref() {
            "table" => {
                (bytes, rows, height, width) = (bytes + height * width * ODS_CELL_BYTES, 0, 0, 0)
            }
            "table-row" => {
                (row_copies, rows, columns, copies) =
                    (count("-repeated"), rows + count("-repeated"), 0, 0)
            }
            "table-cell" | "covered-table-cell" => {
                (columns, copies) = (columns + count("-repeated"), 0);
                for value in attributes().filter(|attribute| {
                    attribute.key.as_ref().contains("value")
                        || attribute.key.as_ref().ends_with("formula")
                }) {
                    (height, width, copies) =
                        (rows, width.max(columns), row_copies * count("-repeated"));
                    bytes += value.value.len() as u128 * copies;
                }
            }
            "s" => bytes += count(":c") * copies,
            _ => {}
        }
    }
}

/// Reports a panic in `read` as a damaged workbook, because calamine panics on some damaged files.
pub fn catch_panic<T>(read: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(read))
        .unwrap_or_else(|_| Err(unreadable("its structure is broken")))
}

/// Takes a cell's row and column, its value, and how its number is shown.
pub type Each<'a> = dyn FnMut((u32, u32), &DataRef, Shown) -> Result<()> + 'a;

/// Gives the cells row by row, and then the place of the first formula that has no result.
pub fn cells(
    book: &mut Book,
    file: &Stored,
    sheet: &str,
    area: &CellRange,
    each: &mut Each,
) -> Result<Option<(u32, u32)>> {
    match book {
        Sheets::Xlsx(book) => {
            let mut stored = StoredDigits::new(file, sheet);
            let mut each = |at, value: &DataRef, least_digits| {
                let digits = stored.of(at, value)?;
                each(
                    at,
                    value,
                    digits.map_or(Shown::Padded(least_digits), Shown::Digits),
                )
            };
            let mut cells = book.worksheet_cells_reader(sheet).map_err(unreadable)?;
            let digits: Vec<_> = cells.styles().iter().map(style_digits).collect();
            // The library gives a cell with its style or with its formula, so both take two
            // readings.
            let is_padded = digits.iter().any(|digits| *digits > 1);
            if is_padded {
                while let Some((cell, style)) =
                    cells.next_cell_with_style_id().map_err(unreadable)?
                {
                    each(
                        cell.get_position(),
                        cell.get_value(),
                        digits.get(style).copied().unwrap_or(0),
                    )?;
                }
                drop(cells);
                cells = book.worksheet_cells_reader(sheet).map_err(unreadable)?;
            }
            let mut uncached_formula = None;
            while let Some(cell) = cells
                .next_cell_with_formula_metadata()
                .map_err(unreadable)?
            {
                let counts = area.rows.contains(&cell.pos.0) && area.columns.contains(&cell.pos.1);
                uncached_formula = uncached_formula.or((counts
                    && cell.formula.is_some()
                    && cell.value == DataRef::Empty)
                    .then_some(cell.pos));
                if !is_padded {
                    each(cell.pos, &cell.value, 0)?;
                }
            }
            return Ok(uncached_formula);
        }
        Sheets::Xlsb(book) => {
            let mut cells = book.worksheet_cells_reader(sheet).map_err(unreadable)?;
            while let Some(cell) = cells.next_cell().map_err(unreadable)? {
                each(cell.get_position(), cell.get_value(), Shown::Padded(0))?;
            }
        }
        whole => {
            let zeros: PaddedCells = match whole {
                Sheets::Ods(_) => ods_zeros::padded_cells(file, sheet)?,
                _ => {
                    let place = whole.sheet_names().iter().position(|name| name == sheet);
                    xls_zeros::padded_cells(file, place.unwrap_or(0)).unwrap_or_default()
                }
            };
            let range = whole.worksheet_range(sheet).map_err(unreadable)?;
            let (top, left) = range.start().unwrap_or_default();
            for (row, column, value) in range.used_cells() {
                let at = (top + row as u32, left + column as u32);
                let least_digits = zeros.get(&at).copied().unwrap_or(0);
                each(at, &cell::borrowed(value), Shown::Padded(least_digits))?;
            }
        }
    }
    Ok(None)
}

/// The least digits of each cell whose format gives its number leading zeros, by row and column.
type PaddedCells = HashMap<(u32, u32), usize>;

fn style_digits(style: &Style) -> usize {
    let format = style.number_format.as_ref();
    format.map_or(0, |format| padded_digits(&format.format_code))
}

/// 5 for the format `00000` or `000-00`, in which postal codes and the like are kept as numbers.
fn padded_digits(code: &str) -> usize {
    let mask = code
        .split(';')
        .next()
        .and_then(|first| first.rsplit(']').next())
        .unwrap_or("");
    let is_code = mask
        .bytes()
        .all(|byte| matches!(byte, b'0' | b'-' | b' ' | b'\\' | b'"'));
    if is_code {
        mask.matches('0').count().min(40)
    } else {
        0
    }
}
