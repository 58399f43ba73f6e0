//! Cuts a file into blocks of whole records, which threads can then parse side by side.

use regex::Regex;

use super::defect::Defect;
use super::dialect::{Dialect, QuoteEnd, starts};
use super::encoding::{State, TextDecoder, count_lines, last_line_start, line_end};
use super::records::{BlockPosition, Records};
use crate::config::Limits;
use crate::model::{Error, Result, Span};

pub struct Block {
    pub text: String,
    pub place: BlockPosition,
    /// In the last block, the lines below the data.
    pub footer: Option<String>,
    /// The values that stand before its records in `text`, which come from the lines above it.
    pub prefix: Vec<Span>,
}

pub struct Blocks<'a> {
    pub source: TextDecoder,
    pub dialect: &'a Dialect,
    /// Text that is read, but in no block yet.
    pub rest: String,
    /// The line that `rest` starts on.
    pub line: u64,
    /// Bytes of text above the data that are yet to be passed.
    pub skip: usize,
    pub footer_lines: usize,
    /// With no `footer_lines`, a last line like this is the footer. Any other is data.
    pub trailer: Option<&'a Regex>,
    pub block_bytes: usize,
    pub record_bytes: usize,
    pub done: bool,
}

impl Iterator for Blocks<'_> {
    type Item = Result<Block>;

    fn next(&mut self) -> Option<Result<Block>> {
        if self.done {
            return None;
        }
        let block = self.cut();
        self.done |= block.is_err();
        Some(block)
    }
}

impl<'a> Blocks<'a> {
    /// The blocks of a text with nothing above or below its data.
    pub fn of_whole(source: TextDecoder, dialect: &'a Dialect, limits: Limits) -> Self {
        Self {
            source,
            dialect,
            rest: String::new(),
            line: 1,
            skip: 0,
            footer_lines: 0,
            trailer: None,
            block_bytes: Self::USUAL_BYTES,
            record_bytes: Self::max_record_bytes(limits),
            done: false,
        }
    }

    /// Spans are 32 bits wide, and a block may be twice its longest record.
    pub fn max_record_bytes(limits: Limits) -> usize {
        limits.record_bytes.min(1 << 29) as usize
    }

    /// Small enough that a block and its cells stay in a core's cache.
    pub const USUAL_BYTES: usize = 128 << 10;

    fn cut(&mut self) -> Result<Block> {
        let mut text = std::mem::take(&mut self.rest);
        loop {
            // Doubling keeps the search for the end of a long record linear.
            let wanted = self.block_bytes.max(text.len());
            let state = self.source.read(&mut text, wanted)?;
            let skipped = self.skip.min(text.len());
            text.drain(..skipped);
            self.skip -= skipped;
            let (end, footer) = match state {
                State::Malformed(byte) => {
                    return Err(self.source.malformed(byte, &text, self.line));
                }
                State::Ended => {
                    self.done = true;
                    strip_final_ctrl_z(&mut text);
                    let end = data_end(self.dialect, &text, self.footer_lines, self.trailer);
                    (end, Some(self.dialect.shown(text[end..].trim())))
                }
                State::More => {
                    // A final CR may be half of a line end.
                    let lines = text.strip_suffix('\r').unwrap_or(&text);
                    let lines = &text[..last_line_start(lines.as_bytes())];
                    let footer = self.footer_lines.max(self.trailer.is_some().into());
                    (
                        whole_records(
                            self.dialect,
                            &text[..footer_start(self.dialect, lines, footer)],
                        ),
                        None,
                    )
                }
            };
            if end > 0 || self.done {
                self.rest = text.split_off(end);
                let first_line = self.line;
                let lines = count_lines(text.as_bytes());
                self.line += lines;
                let place = BlockPosition {
                    first_line,
                    lines,
                    last: self.done,
                };
                return Ok(Block {
                    text,
                    place,
                    footer,
                    prefix: Vec::new(),
                });
            }
            if text.len() > self.record_bytes {
                return Err(Self::too_long(self.line, self.record_bytes));
            }
        }
    }

    pub fn too_long(line: u64, limit: usize) -> Error {
        Error::refused(format!(
            "line {line}: a record goes past the limit of {limit} bytes"
        ))
        .with_hint("look for a quote that is never closed, or raise record_bytes under [limits]")
    }
}

/// Where the data ends in `text`, which is the end of a file.
pub fn data_end(
    dialect: &Dialect,
    text: &str,
    footer_lines: usize,
    trailer: Option<&Regex>,
) -> usize {
    let last = footer_start(dialect, text, 1);
    let has_trailer =
        trailer.is_some_and(|pattern| pattern.is_match(&dialect.shown(text[last..].trim())));
    footer_start(dialect, text, footer_lines.max(has_trailer.into()))
}

/// Where the last `wanted` lines start that are not blank.
fn footer_start(dialect: &Dialect, text: &str, mut wanted: usize) -> usize {
    let mut start = text.len();
    while wanted > 0 && start > 0 {
        let above = text[..start].trim_end_matches(['\n', '\r']);
        start = last_line_start(above.as_bytes());
        wanted -= usize::from(!dialect.is_blank(&above[start..]));
    }
    start
}

pub fn strip_final_ctrl_z(text: &mut String) {
    let body = text.trim_end_matches(['\n', '\r']);
    if body.ends_with('\u{1a}') {
        text.truncate(body.trim_end_matches('\u{1a}').len());
    }
}

/// How much of `lines`, which starts at a record and ends with a line end, is whole records.
fn whole_records(dialect: &Dialect, lines: &str) -> usize {
    if !dialect.is_simple() {
        let mut records = Records::new(dialect, lines, 1, 0);
        let open = std::iter::from_fn(|| records.next(&mut Vec::new(), &mut String::new()))
            .find(|record| record.defect == Some(Defect::Unclosed));
        return open.map_or(lines.len(), |record| record.span.range().start);
    }
    // Only a quote can hide a line end, so it is enough to go from quote to quote.
    let text = lines.as_bytes();
    let Some(quote) = dialect.quote.bytes().next() else {
        return text.len();
    };
    let mut at = 0;
    let mut record = 0;
    while let Some(gap) = memchr::memchr(quote, &text[at..]) {
        let found = at + gap;
        if gap > 1 || text[at] <= b'\r' {
            record = match last_line_start(&text[at..found]) {
                0 => record,
                start => at + start,
            };
        }
        let before = text[record..found]
            .iter()
            .rev()
            .find(|&&byte| !dialect.is_padding(byte));
        at = if starts(text, record, &dialect.comment) {
            line_end(text, found).0
        } else if before.is_some_and(|byte| *byte != dialect.delimiter.as_bytes()[0]) {
            found + 1
        } else {
            match dialect.close(text, found + 1) {
                QuoteEnd::At { after, .. } => after,
                QuoteEnd::Stray => line_end(text, found).0,
                QuoteEnd::Open => return record,
            }
        };
    }
    text.len()
}
