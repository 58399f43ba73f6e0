//! The delimiter, quote and escape of a file, and the rule for where a quoted field ends.

use std::sync::Arc;

use super::fixed_width::Widths;
use super::json::JsonFields;
use super::sheet::{self, CELL_SEPARATOR, Cells, Tag};
use crate::config::Format;
use crate::model::Span;

#[derive(Clone, Debug)]
pub struct Dialect {
    pub delimiter: String,
    /// Like `escape` and `comment`, empty if there is none.
    pub quote: String,
    pub escape: String,
    pub comment: String,
    pub trim: bool,
    /// Each line starts with a `|` that is not a delimiter, as in the lists of SAP.
    pub is_framed: bool,
    /// Only text is in quotes. Any other field is a plainly spelled value, or an error like `#N/A`.
    pub has_types: bool,
    pub cut: Split,
}

/// What tells a line's fields apart.
#[derive(Clone, Debug)]
pub enum Split {
    Delimiter,
    Widths(Widths),
    Cells(Cells),
    /// Cells whose columns have types, in which every line is a row.
    Columns(Cells),
    Json(Arc<JsonFields>),
}

/// How a quoted field ends.
#[derive(Debug, PartialEq, Eq)]
pub enum QuoteEnd {
    /// With a quote at `quote`, and then a delimiter or the line's end at `after`.
    At {
        quote: usize,
        after: usize,
        escapes: bool,
    },
    /// With a quote that other text follows. The opening quote cannot be trusted either, so the
    /// record is damaged and ends with the line that the field starts on.
    Stray,
    /// Not within the text.
    Open,
}

impl Dialect {
    pub fn new(format: &Format, delimiter: &str) -> Self {
        let quote = format.quote().to_owned();
        Self {
            delimiter: delimiter.to_owned(),
            escape: format
                .escape
                .clone()
                .filter(|escape| *escape != quote)
                .unwrap_or_default(),
            quote,
            comment: format.comment.clone().unwrap_or_default(),
            trim: format.trim.unwrap_or(true),
            is_framed: false,
            has_types: false,
            cut: Split::Delimiter,
        }
    }

    /// For text in which each line is a record, and quotes mean nothing.
    pub fn of_lines(format: &Format, cut: Split) -> Self {
        Self {
            quote: String::new(),
            escape: String::new(),
            cut,
            ..Self::new(format, &CELL_SEPARATOR.to_string())
        }
    }

    /// Whether single bytes tell the fields apart, which the fast paths rely on.
    pub fn is_simple(&self) -> bool {
        self.delimiter.len() == 1 && self.quote.len() <= 1 && self.escape.is_empty()
    }

    #[inline]
    pub fn is_padding(&self, byte: u8) -> bool {
        self.trim && matches!(byte, b' ' | b'\t') && byte != self.delimiter.as_bytes()[0]
    }

    #[inline]
    pub fn skip_padding(&self, text: &[u8], mut at: usize) -> usize {
        while text.get(at).is_some_and(|&byte| self.is_padding(byte)) {
            at += 1;
        }
        at
    }

    #[inline]
    pub fn ends_field(&self, text: &[u8], at: usize) -> bool {
        matches!(text.get(at), None | Some(b'\n' | b'\r')) || starts(text, at, &self.delimiter)
    }

    /// Whether a line holds nothing but spaces and delimiters.
    pub fn is_blank(&self, line: &str) -> bool {
        line.split(&self.delimiter)
            .all(|field| field.trim().is_empty())
    }

    /// Finds the end of the quoted field whose content starts at `at`.
    #[inline]
    pub fn close(&self, text: &[u8], mut at: usize) -> QuoteEnd {
        let quote = self.quote.as_bytes()[0];
        let escape = self.escape.as_bytes().first().copied().unwrap_or(quote);
        let mut escapes = false;
        while let Some(found) = text
            .get(at..)
            .and_then(|rest| memchr::memchr2(quote, escape, rest))
        {
            at += found;
            if starts(text, at, &self.escape) {
                escapes = true;
                at += self.escape.len() + 1;
            } else if !starts(text, at, &self.quote) {
                at += 1;
            } else if starts(text, at + self.quote.len(), &self.quote) {
                escapes = true;
                at += self.quote.len() * 2;
            } else {
                let after = self.skip_padding(text, at + self.quote.len());
                if !self.ends_field(text, after) {
                    return QuoteEnd::Stray;
                }
                return QuoteEnd::At {
                    quote: at,
                    after,
                    escapes,
                };
            }
        }
        QuoteEnd::Open
    }

    /// The character that a backslash and the first letter of `rest` stand for, as the dumps of
    /// MySQL and PostgreSQL write them.
    fn control_character(&self, rest: &str) -> Option<char> {
        let is_mark = rest.starts_with(&self.delimiter);
        match rest
            .bytes()
            .next()
            .filter(|_| self.escape == "\\" && !is_mark)?
        {
            b'n' => Some('\n'),
            b'r' => Some('\r'),
            b't' => Some('\t'),
            _ => None,
        }
    }

    /// Appends `content` without its escapes and, in a `quoted` field, its doubled quotes.
    pub fn unescape(&self, mut content: &str, quoted: bool, out: &mut String) {
        while let Some(first) = content.chars().next() {
            let mut kept = first.len_utf8();
            if starts(content.as_bytes(), 0, &self.escape) {
                let rest = &content[self.escape.len()..];
                if let Some(control) = self.control_character(rest) {
                    out.push(control);
                    content = &rest[1..];
                    continue;
                }
                // Before anything else but a mark the escape is data, as in `\N`.
                let marks = [&self.escape, &self.quote, &self.delimiter];
                let mark = marks.iter().find(|mark| starts(rest.as_bytes(), 0, mark));
                let line_end = rest.starts_with(['\n', '\r']).then_some(1);
                if let Some(length) = mark.map(|mark| mark.len()).or(line_end) {
                    (content, kept) = (rest, length);
                }
            } else if quoted
                && let Some(rest) = content.strip_prefix(&self.quote)
                && rest.starts_with(&self.quote)
            {
                (content, kept) = (rest, self.quote.len());
            }
            out.push_str(&content[..kept]);
            content = &content[kept..];
        }
    }
}

/// Whether `mark`, if there is one, stands at `at`.
#[inline]
pub fn starts(text: &[u8], at: usize, mark: &str) -> bool {
    match mark.as_bytes() {
        [] => false,
        [byte] => text.get(at) == Some(byte),
        mark => text.get(at..).is_some_and(|rest| rest.starts_with(mark)),
    }
}

impl Dialect {
    /// The tag of a field of `text`, if it is a cell or a JSON value that is not text.
    #[inline]
    pub fn tag(&self, text: &str, field: Span) -> Option<Tag> {
        let start = field.range().start;
        let before = || {
            text.as_bytes()
                .get(start.checked_sub(1)?)
                .filter(|_| start < text.len())
        };
        match self.cut {
            Split::Delimiter if self.has_types => match text.as_bytes().get(start)? {
                _ if before() == Some(&b'"') => None,
                b'#' => Some(Tag::Error),
                _ => Some(Tag::Value),
            },
            Split::Delimiter | Split::Widths(_) => None,
            Split::Json(_) => (*before()? != b'"').then_some(Tag::Value),
            Split::Cells(_) | Split::Columns(_) => match before()? {
                1 => Some(Tag::Value),
                2 => Some(Tag::Error),
                _ => None,
            },
        }
    }

    /// The character before a field that gives it this tag.
    pub fn mark_of(&self, tag: Option<Tag>) -> char {
        tag.map_or('"', |tag| tag as u8 as char)
    }

    /// Lines as a person would write them: a sheet's cells have commas between them.
    pub fn shown(&self, lines: &str) -> String {
        let (Split::Cells(_) | Split::Columns(_)) = self.cut else {
            return lines.to_owned();
        };
        let mut shown = String::new();
        sheet::unescape(
            &lines
                .replace(['\x01', '\x02'], "")
                .replace(CELL_SEPARATOR, ","),
            &mut shown,
        );
        shown
    }
}
