//! Unpacks the sheets of a workbook that the contract asks for, each as one part.

use calamine::{Reader, SheetType, SheetVisible, Sheets};

use super::{Book, WorkbookFormat, catch_panic, cell, cells, unreadable};
use crate::config::{CellRange, Format, column_letters};
use crate::model::wording::{list, quoted};
use crate::model::{Error, FormatKey, Result};
use crate::read::container::unpacker::Unpacker;
use crate::read::container::{Part, Stored, path_of};
use crate::read::formats::GridWriter;

impl Unpacker<'_> {
    pub fn workbook(
        &mut self,
        member: &str,
        workbook_format: WorkbookFormat,
        size: u64,
        file: &Stored,
    ) -> Result<()> {
        let most = self.limits.workbook_bytes;
        if size > most || workbook_format.bytes_in_memory(file)? > most {
            return Err(GridWriter::too_large(self.limits));
        }
        let mut book = catch_panic(|| workbook_format.open(file))?;
        let sheets = book.sheets_metadata().to_vec();
        let names: Vec<_> = sheets.iter().map(|sheet| sheet.name.as_str()).collect();
        let named = sheet_named(&self.contract.format, &names)?.map(|index| &sheets[index]);
        let mut parts = Vec::new();
        for sheet in sheets
            .iter()
            .filter(|sheet| sheet.typ == SheetType::WorkSheet)
        {
            if named.map_or(sheet.visible != SheetVisible::Visible, |named| {
                named.name != sheet.name
            }) {
                self.contents
                    .skipped
                    .push(path_of(member, &format!("[{}]", sheet.name)));
                continue;
            }
            parts.extend(catch_panic(|| {
                self.sheet(&mut book, file, member, &sheet.name)
            })?);
        }
        if parts.is_empty() {
            let what = named.map_or("the workbook".to_owned(), |sheet| {
                format!("the sheet {}", quoted(&sheet.name))
            });
            return Err(Error::refused(format!("{what} is empty"))
                .with_hint("check `sheet` and `range`, or ask for it again"));
        }
        self.contents.parts.extend(parts);
        Ok(())
    }

    /// Unpacks one sheet. Returns None if it has no cells.
    fn sheet(
        &mut self,
        book: &mut Book,
        file: &Stored,
        member: &str,
        name: &str,
    ) -> Result<Option<Part>> {
        let format = &self.contract.format;
        let area = format.range.clone().unwrap_or(CellRange::WHOLE);
        let mut uncached_formula = None;
        let (mut grid, text) = self
            .spool
            .store_sheet(area.clone(), self.limits, |writer| {
                uncached_formula = cells(book, file, name, &area, &mut |at, value, shown| {
                    writer.cell(at, |out| cell::spell(value, shown, out))
                })?;
                Ok(())
            })?;
        // Merged ranges are listed at the end of a sheet, so finding them costs another reading.
        let merges = match book {
            _ if format.header_rows() < 2 => None,
            Sheets::Xlsx(book) => Some(book.merge_cells_by_sheet_name(name).map_err(unreadable)?),
            Sheets::Xlsb(book) => Some(book.merge_cells_by_sheet_name(name).map_err(unreadable)?),
            Sheets::Xls(book) => Some(book.merge_cells_by_sheet_name(name).map_err(unreadable)?),
            Sheets::Ods(_) => None,
        };
        grid.merges = merges.map(|all| {
            all.iter()
                .map(|merge| (merge.start.0..=merge.end.0, merge.start.1..=merge.end.1))
                .collect()
        });
        self.contents
            .warnings
            .extend(uncached_formula.map(|(row, column)| {
                format!(
                    "the formula in {}{} of the sheet {} has no stored result, so it is empty; \
                 opening and saving the workbook stores them",
                    column_letters(column as usize),
                    row + 1,
                    quoted(name)
                )
            }));
        Ok((text.size > 0).then(|| Part::of_sheet(member, name, grid, text)))
    }
}

/// Returns the place among `names` of the one sheet that the format asks for, if it asks for one.
pub fn sheet_named(format: &Format, names: &[&str]) -> Result<Option<usize>> {
    let name = format.sheet.as_ref().map(|sheet| sheet.0.trim());
    let Some(name) = name.filter(|name| *name != "*") else {
        return Ok(None);
    };
    let by_name = names
        .iter()
        .position(|other| other.trim().to_lowercase() == name.to_lowercase());
    let by_number = || name.parse::<usize>().ok()?.checked_sub(1);
    let found = by_name.or_else(by_number).filter(|at| *at < names.len());
    found.map(Some).ok_or_else(|| {
        let all = list(names.iter().map(|name| quoted(name)));
        Error::refused(format!(
            "the workbook has no sheet {} (it has {all})",
            quoted(name)
        ))
        .with_format_key(FormatKey::Sheet)
        .with_hint("set sheet under [format], or use --sheet")
    })
}
