//! Finds the tables in a delivered file: the file itself, an archive's members, a workbook's
//! sheets, a document's rows.
//!
//! Plain text is read where it is. Anything else is unpacked once into a nameless temporary file,
//! so a cut archive is refused before any row is staged, and no member's name is ever a path.

mod compression;
mod context;
mod keys;
mod openpgp;
mod seven_zip;
mod signature;
mod spool;
mod tar;
mod unpacker;
mod workbook;
mod zip;

use std::io::{self, Read};
use std::sync::Arc;

pub use self::context::ReadContext;
pub use self::keys::Keys;
use self::signature::{FileSignature, FileStart};
pub use self::signature::{is_archive_name, without_compression};
pub(super) use self::spool::{Segment, Spool, Stored};
pub(super) use self::unpacker::too_large;
pub(super) use self::workbook::{number_text, sheet_named};
use crate::config::ContractSpec;
use crate::model::{ColumnType, ContentHash, DeliveredFile, PartHash, Result};
use crate::read::documents::TextKind;
use crate::read::formats::Grid;

/// Opens a file's bytes from their start. A reading may do so several times.
pub type Open<'a> = dyn Fn(&DeliveredFile) -> Result<Box<dyn Read + Send>> + Sync + 'a;

/// How a part's text holds its table.
#[derive(Clone)]
pub enum Form {
    /// Delimited or of fixed widths, as it was delivered; or a sheet's cells.
    Text,
    /// As it was delivered.
    JsonLines,
    /// The rows of a JSON document, written as JSON Lines.
    Json,
    /// The rows of an XML document, written as JSON Lines whose values are all text.
    Xml,
    /// The rows of a Parquet file, written as cells, and the name and type of each column.
    Parquet(Arc<[(String, ColumnType)]>),
    /// The CSV that an erasure has put in the place of another kind of file.
    Rewritten,
}

/// Text that holds one table.
#[derive(Clone)]
pub struct Part {
    /// Its path inside the file; empty for the file itself.
    pub member: String,
    /// The name of its sheet, and what is known of its cells.
    pub sheet: Option<(String, Arc<Grid>)>,
    pub form: Form,
    /// Its section of a `Schema.ini`.
    pub schema: Option<String>,
    /// None for the delivered bytes. An error counts only if the part is read.
    content: Option<Result<Segment>>,
}

#[derive(Default)]
pub struct Contents {
    pub parts: Vec<Part>,
    /// The members and sheets that are hidden, or not asked for.
    pub skipped: Vec<String>,
    pub warnings: Vec<String>,
}

impl Part {
    pub(super) fn new(member: &str, form: Form, content: Option<Result<Segment>>) -> Self {
        Self {
            member: member.to_owned(),
            sheet: None,
            form,
            schema: None,
            content,
        }
    }

    pub(super) fn of_sheet(member: &str, name: &str, grid: Grid, text: Segment) -> Self {
        Self {
            sheet: Some((name.to_owned(), Arc::new(grid))),
            ..Self::new(member, Form::Text, Some(Ok(text)))
        }
    }

    /// Whether its bytes are the sender's. Any others are UTF-8.
    pub fn is_as_delivered(&self) -> bool {
        self.sheet.is_none() && matches!(self.form, Form::Text | Form::JsonLines)
    }

    /// Whether it is all of the delivered bytes, so that nothing was unpacked.
    pub fn is_whole_file(&self) -> bool {
        self.content.is_none()
    }

    /// Returns a name that is unique among the file's parts.
    pub fn name(&self) -> String {
        self.sheet
            .as_ref()
            .map_or(self.member.clone(), |(sheet, _)| {
                format!("{}[{sheet}]", self.member)
            })
    }

    pub fn size(&self, file: &DeliveredFile) -> u64 {
        self.content.as_ref().map_or(file.size, |content| {
            content.as_ref().map_or(0, |segment| segment.size)
        })
    }

    pub fn open(&self, file: &DeliveredFile, open: &Open) -> Result<Box<dyn Read + Send>> {
        self.content
            .clone()
            .map_or_else(|| open(file), |content| content?.open())
    }
}

impl Contents {
    /// The hash of each part that is the file's own. None if one of them cannot be read.
    pub fn hash(&self, file: &DeliveredFile) -> Result<Option<Vec<PartHash>>> {
        let mut hashes = Vec::new();
        for part in self
            .parts
            .iter()
            .filter(|part| file.only.is_empty() || file.only.contains(&part.name()))
        {
            let content = match part.content.clone() {
                None => file.delivered(),
                Some(Ok(text)) => ContentHash::of(&mut text.open()?, &mut std::io::sink())?,
                Some(Err(_)) => return Ok(None),
            };
            hashes.push(PartHash {
                name: part.name(),
                content,
            });
        }
        Ok(Some(hashes))
    }
}

/// The path of what is `inside` the file at `path`.
pub fn path_of(path: &str, inside: &str) -> String {
    let needs_slash = !path.is_empty() && !inside.is_empty() && !inside.starts_with('[');
    format!("{path}{}{inside}", if needs_slash { "/" } else { "" })
}

/// Tells what a text is. JSON needs more of it than other kinds, since its lines can be long.
fn text_kind(start: &mut FileStart<impl Read>, contract: &ContractSpec) -> io::Result<TextKind> {
    if TextKind::of(&start.bytes, &contract.format) != TextKind::Table {
        start.extend_to(1 << 20)?;
    }
    Ok(TextKind::of(&start.bytes, &contract.format))
}

/// Whether these bytes are anything but plain text.
pub fn is_packed(bytes: impl Read) -> Result<bool> {
    Ok(FileStart::read(bytes)?.signature != FileSignature::Text)
}

/// Whether these bytes could hold several tables, each with a name.
pub fn may_have_parts(bytes: impl Read, contract: &ContractSpec) -> Result<bool> {
    let start = FileStart::read(bytes)?;
    let has_parts = |signature, start: &[u8]| match signature {
        FileSignature::Text => TextKind::of(start, &contract.format).is_workbook(),
        signature => signature != FileSignature::Parquet,
    };
    let FileSignature::Compressed(compression) = start.signature else {
        return Ok(has_parts(start.signature, &start.bytes));
    };
    let inner = FileStart::read(compression.decoder(start.whole())?)?;
    Ok(has_parts(inner.signature, &inner.bytes))
}
