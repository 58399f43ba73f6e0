//! `[format]`: how a file is written.

use encoding_rs::Encoding;
use schemars::JsonSchema;
use serde::Deserialize;

use super::document::Fault;
use super::scalars::{OneOrMore, literal_schema};

/// How the files are written. What is declared binds. What is not is settled for each file as a
/// whole, and a file that could be read in two ways is refused.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Format {
    /// A WHATWG label such as `"windows-1252"`. A byte-order mark wins. Default: UTF-8.
    pub encoding: Option<TextEncoding>,
    /// Any string, or `"tab"`. Default: that of a `sep=` line, else one of `,` `;` tab `|`.
    pub delimiter: Option<String>,
    /// What encloses a field; `""` for nothing. Default: `"`.
    pub quote: Option<String>,
    /// What makes the next character plain data, such as `"\\"`. Default: quotes are doubled.
    pub escape: Option<String>,
    /// Lines that start with this are not data. Default: none.
    pub comment: Option<String>,
    /// How many rows the header has; 0 takes columns by position. Default: 1.
    pub header: Option<u8>,
    /// Lines above the header. Default: found by the column names.
    pub skip: Option<u32>,
    /// Lines below the data, not counting blank ones. Default: 0.
    pub skip_footer: Option<u16>,
    /// The decimal mark, `"."` or `","`. Default: a point, unless the numbers show otherwise.
    pub decimal: Option<char>,
    /// The mark between thousands; `""` for none. Default: whichever the numbers use.
    pub thousands: Option<String>,
    /// Whether day or month comes first in dates like `01/02/2026`, for columns with no `format`.
    /// Default: what the column's other dates show.
    pub date_order: Option<DateOrder>,
    /// More spellings of "no value", such as `["NULL", "n/a"]`. Default: only an empty field.
    #[serde(default)]
    pub null: OneOrMore<String>,
    /// Drop spaces around a field, outside any quotes. Default: true.
    pub trim: Option<bool>,
    /// What to do about columns that the contract does not name; `"add"` adds them to the table
    /// as text. Default: warn.
    #[serde(default)]
    pub extra_columns: ExtraColumns,
}

impl Format {
    pub fn delimiter(&self) -> Option<&str> {
        self.delimiter.as_deref().map(|delimiter| {
            if delimiter.eq_ignore_ascii_case("tab") || delimiter == "\\t" {
                "\t"
            } else {
                delimiter
            }
        })
    }

    pub fn quote(&self) -> &str {
        self.quote.as_deref().unwrap_or("\"")
    }

    pub fn header_rows(&self) -> usize {
        self.header.unwrap_or(1).into()
    }

    pub(super) fn lint(&self, faults: &mut Vec<Fault>) {
        let mut fault = |key, message: &str| faults.push(Fault::new(&["format", key], message));
        let marks = [
            ("delimiter", self.delimiter()),
            ("quote", Some(self.quote())),
            ("escape", self.escape.as_deref()),
            ("comment", self.comment.as_deref()),
        ];
        for (key, mark) in marks {
            if mark.is_some_and(|mark| mark.contains(['\n', '\r']) || mark.len() > 16) {
                fault(key, &format!("`{key}` is at most 16 bytes, and holds no line end"));
            }
        }
        match self.delimiter() {
            Some("") => fault("delimiter", "the delimiter cannot be empty"),
            Some(delimiter) if !self.quote().is_empty() && delimiter.contains(self.quote()) => {
                fault(
                    "delimiter",
                    "the delimiter holds the quote; set quote = \"\" if none is used",
                );
            }
            Some(delimiter) if self.escape.as_deref() == Some(delimiter) => {
                fault("escape", "the escape and the delimiter must differ");
            }
            _ => {}
        }
        if self.decimal.is_some_and(|mark| !matches!(mark, '.' | ',')) {
            fault("decimal", "the decimal mark is \".\" or \",\"");
        }
        if let Some(mark) = &self.thousands {
            if mark.chars().count() > 1 || mark.chars().any(|c| c.is_alphanumeric() || c == '-') {
                fault("thousands", "the thousands mark is one character, such as \",\" or \" \"");
            } else if self.decimal.is_some() && mark.chars().next() == self.decimal {
                fault("thousands", "the thousands mark and the decimal mark must differ");
            }
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct TextEncoding(pub &'static Encoding);

literal_schema!(TextEncoding, { "type": "string" });

impl TryFrom<String> for TextEncoding {
    type Error = String;

    fn try_from(label: String) -> Result<Self, String> {
        Encoding::for_label_no_replacement(label.as_bytes()).map(Self).ok_or_else(|| {
            format!("`{label}` is not a WHATWG encoding like utf-8, windows-1252 or utf-16le")
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DateOrder {
    Dmy,
    Mdy,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ExtraColumns {
    #[default]
    Warn,
    Ignore,
    Refuse,
    Add,
}
