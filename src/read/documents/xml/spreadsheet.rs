//! Reads the sheets of an XML Spreadsheet 2003 file, which is often named `.xls`.

use super::events::{Element, Event, Events};
use crate::model::{Error, Result};
use crate::read::container::{Part, number_text, path_of, sheet_named};
use crate::read::documents::Document;
use crate::read::formats::{GridWriter, Merge, Tag, put_text};

pub fn read(document: &mut Document) -> Result<()> {
    let mut events = Events::of(document)?;
    let mut sheets = Vec::new();
    while let Some(event) = events.next()? {
        events.progress.start_record();
        let Event::Open(element) = event else {
            continue;
        };
        if element.name != "Worksheet" {
            continue;
        }
        let mut sheet = SheetReader::default();
        let (mut grid, text) = document.store_sheet(|writer| sheet.read(&mut events, writer))?;
        grid.merges = Some(sheet.merges);
        let name = element.attribute("Name").unwrap_or("Sheet").to_owned();
        let is_empty = text.size == 0;
        let part = Part::of_sheet(document.member, &name, grid, text);
        sheets.push((name, sheet.is_hidden, (!is_empty).then_some(part)));
    }
    let names: Vec<_> = sheets.iter().map(|(name, ..)| name.as_str()).collect();
    let named = sheet_named(&document.contract.format, &names)?;
    let contents = &mut *document.contents;
    let before = contents.parts.len();
    for (index, (name, is_hidden, part)) in sheets.into_iter().enumerate() {
        if named.map_or(is_hidden, |named| named != index) {
            contents
                .skipped
                .push(path_of(document.member, &format!("[{name}]")));
        } else {
            contents.parts.extend(part);
        }
    }
    if contents.parts.len() == before {
        return Err(Error::refused("the workbook is empty")
            .with_hint("check `sheet` and `range`, or ask for it again"));
    }
    Ok(())
}

#[derive(Default)]
struct SheetReader {
    /// The row and the column of the cell that is being read, from 0, and those of the next.
    at: (u32, u32),
    next: (u32, u32),
    merges: Vec<Merge>,
    is_hidden: bool,
}

fn number(element: &Element, attribute: &str) -> Option<u32> {
    element.attribute(attribute)?.parse().ok()
}

/// Returns the place from 0 that a row or a cell gives itself, if it gives one.
fn index(element: &Element) -> Option<u32> {
    number(element, "Index")?.checked_sub(1)
}

/// Reads to the end of the element that was opened last, and returns all the text in it.
fn text(events: &mut Events) -> Result<String> {
    let depth = events.depth;
    let mut text = String::new();
    while events.depth >= depth
        && let Some(event) = events.next()?
    {
        if let Event::Text(more) = event {
            text.push_str(&more);
        }
    }
    Ok(text)
}

impl SheetReader {
    fn read(&mut self, events: &mut Events, writer: &mut GridWriter) -> Result<()> {
        let depth = events.depth;
        while events.depth >= depth
            && let Some(event) = events.next()?
        {
            events.progress.start_record();
            let Event::Open(element) = event else {
                continue;
            };
            let after =
                |first: u32, more| first.saturating_add(number(&element, more).unwrap_or(0));
            match element.name.as_str() {
                "Row" => {
                    self.at.0 = index(&element).unwrap_or(self.next.0);
                    self.next = (after(self.at.0, "Span").saturating_add(1), 0);
                }
                "Cell" => {
                    self.at.1 = index(&element).unwrap_or(self.next.1);
                    let (row, column) = self.at;
                    let last = after(column, "MergeAcross");
                    self.next.1 = last.saturating_add(1);
                    if last > column {
                        self.merges
                            .push((row..=after(row, "MergeDown"), column..=last));
                    }
                }
                "Data" => {
                    let text = text(events)?;
                    writer.cell(self.at, |out| spell(element.attribute("Type"), &text, out))?;
                }
                "Comment" => drop(text(events)?),
                "Visible" => self.is_hidden = text(events)?.contains("Hidden"),
                _ => {}
            }
        }
        Ok(())
    }
}

fn spell(kind: Option<&str>, text: &str, out: &mut String) {
    let bare = text.trim();
    let significant = bare.trim_start_matches(['-', '0', '.']).bytes();
    let digits = significant
        .take_while(|byte| *byte != b'E')
        .filter(u8::is_ascii_digit)
        .count();
    let (tag, value) = match kind {
        _ if bare.is_empty() => return,
        // Other programs than Excel write whole numbers and amounts with all their digits.
        Some("Number") => match (bare.parse(), bare.split_once('.')) {
            (Ok(value), Some((_, decimals))) if decimals.len() > 2 && digits <= 17 => {
                (Tag::Value, number_text(value))
            }
            _ => (Tag::Value, bare.to_owned()),
        },
        Some("Boolean") if bare == "0" => (Tag::Value, "FALSE".to_owned()),
        Some("Boolean") if bare == "1" => (Tag::Value, "TRUE".to_owned()),
        Some("DateTime") => {
            let moment = bare.trim_end_matches(".000");
            // A time of day is written on the day before Excel's first.
            let time = moment.strip_prefix("1899-12-31T");
            let shown = time.unwrap_or(moment.trim_end_matches("T00:00:00"));
            (Tag::Value, shown.replace('T', " "))
        }
        Some("Error") => (Tag::Error, bare.to_owned()),
        _ => return put_text(text, out),
    };
    out.push(tag as u8 as char);
    put_text(&value, out);
}
