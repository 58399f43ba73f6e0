//! Reads the kinds of file that are not lines of a table: JSON, XML, HTML and Parquet.
//!
//! Each reader is given a [`Document`], and writes each table in it as lines, in one of the forms
//! that [`Form`] names. From there on, rows are converted, checked and rejected as any others are.

mod html;
mod json;
mod kind;
mod parquet;
mod text;
mod xml;

use std::cell::Cell;
use std::io::{self, Read, Write};

pub use self::kind::{DocumentKind, TextKind};
use self::text::TextReader;
use crate::config::{CellRange, ColumnSpec, ContractSpec, Limits};
use crate::model::wording::{list, quoted};
use crate::model::{Error, FormatKey, Result, match_key};
use crate::read::container::{Contents, Form, Part, Segment, Spool, Stored, too_large};
use crate::read::formats::{Grid, GridWriter};

/// How deep elements and objects may lie inside each other. The JSON library has the same limit.
const MAX_DEPTH: usize = 128;

/// A file or a member to read, and where its tables go.
pub struct Document<'a> {
    pub bytes: Stored,
    pub member: &'a str,
    pub contract: &'a ContractSpec,
    pub limits: Limits,
    /// The bytes that unpacking may still give.
    pub allowed: &'a Cell<u64>,
    pub spool: &'a mut Spool,
    pub contents: &'a mut Contents,
}

impl DocumentKind {
    /// Adds the document's tables to its `contents`.
    pub fn read(self, document: &mut Document) -> Result<()> {
        match self {
            Self::Json => json::read(document),
            Self::Xml => xml::read(document),
            Self::XmlSpreadsheet => xml::read_spreadsheet(document),
            Self::Html => html::read(document),
            Self::Parquet => parquet::read(document),
        }
    }
}

impl Document<'_> {
    /// Returns a reader of its text, from the start.
    fn text(&self) -> Result<TextReader> {
        TextReader::new(self.bytes.at(0), self.contract.format.encoding, self.limits)
    }

    /// What `rows` under `[format]` says.
    fn rows(&self) -> Option<&str> {
        self.contract
            .format
            .rows
            .as_ref()
            .map(|rows| rows.0.as_str())
    }

    /// Whether a record with these fields has every column that the contract needs.
    fn has_columns<'f>(&self, fields: impl Iterator<Item = &'f str>) -> bool {
        let keys: Vec<_> = fields
            .map(match_key)
            .filter(|key| !key.is_empty())
            .collect();
        // A nested field's name starts with that of the field that holds it.
        let has = |name: &str| {
            let first = |marks: &[char]| match_key(name.split(marks).next().unwrap_or(name));
            keys.contains(&first(&['.'])) || keys.contains(&first(&['.', '_']))
        };
        let is_found = |(name, spec): (&String, &ColumnSpec)| match &spec.path {
            Some(path) => has(path),
            None => has(name) || spec.headers.iter().any(|header| has(header)),
        };
        let columns = self.contract.columns.iter();
        let mut needed = columns
            .filter(|(_, spec)| spec.is_in_file() && !spec.optional)
            .peekable();
        needed.peek().is_some() && needed.all(is_found)
    }

    /// Stores the cells of one of its sheets or tables, as far as `range` under `[format]` has them.
    fn store_sheet(
        &mut self,
        write: impl FnOnce(&mut GridWriter) -> Result<()>,
    ) -> Result<(Grid, Segment)> {
        let area = self
            .contract
            .format
            .range
            .clone()
            .unwrap_or(CellRange::WHOLE);
        self.spool.store_sheet(area, self.limits, write)
    }

    /// Adds the document's one table. `write` gives its lines, and returns their form.
    fn add_table(&mut self, write: impl FnOnce(&mut Lines) -> Result<Form>) -> Result<()> {
        let mut form = Form::Text;
        let text = self.spool.add(|out| {
            let mut lines = Lines {
                out,
                written: 0,
                size: 0,
                allowed: self.allowed,
                limits: self.limits,
            };
            form = write(&mut lines)?;
            Ok(lines.size)
        })?;
        let part = Part::new(self.member, form, Some(Ok(text)));
        self.contents.parts.push(part);
        Ok(())
    }
}

/// Whether a field or an element is named as those of a server's error message are.
fn is_error_name(name: &str) -> bool {
    ["error", "errors", "fault", "message"].contains(&&*name.to_lowercase())
}

/// The refusal of a document that has rows in several places.
fn several_places<'p>(places: impl IntoIterator<Item = &'p str>) -> Error {
    let places = list(places.into_iter().map(quoted));
    Error::refused(format!("the rows could be any of {places}"))
        .with_format_key(FormatKey::Rows)
        .with_hint("set rows under [format] (--rows) to one of them")
}

/// Writes the lines of a table.
struct Lines<'a> {
    out: &'a mut dyn Write,
    written: u64,
    size: u64,
    allowed: &'a Cell<u64>,
    limits: Limits,
}

impl Lines<'_> {
    /// Writes a record on the `line` on which it starts in its document, so that a reject can name
    /// that line. If an earlier record has it, the record takes the next one.
    fn put(&mut self, line: u64, record: &str) -> Result<()> {
        let gap = line.saturating_sub(self.written + 1);
        self.written += gap + 1;
        self.count(gap + 1)?;
        io::copy(&mut io::repeat(b'\n').take(gap), self.out)?;
        self.append(record)?;
        Ok(self.out.write_all(b"\n")?)
    }

    fn append(&mut self, text: &str) -> Result<()> {
        self.count(text.len() as u64)?;
        Ok(self.out.write_all(text.as_bytes())?)
    }

    fn count(&mut self, bytes: u64) -> Result<()> {
        self.size += bytes;
        let left = self.allowed.get().checked_sub(bytes);
        self.allowed
            .set(left.ok_or_else(|| too_large(self.limits))?);
        Ok(())
    }
}
