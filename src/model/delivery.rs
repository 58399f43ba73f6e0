//! The metadata of a delivered file: its path, and the dates and parts in its name.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use jiff::civil::DateTime;
use serde::{Deserialize, Serialize};

use super::ContentHash;
use super::PartHash;

/// A date that may carry a time of day.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FileDate {
    pub at: DateTime,
    /// Whether the time of day is part of the value. If not, it only orders files.
    pub timed: bool,
}

impl fmt::Display for FileDate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let format = if self.timed {
            "%Y-%m-%d %H:%M:%S"
        } else {
            "%Y-%m-%d"
        };
        self.at.strftime(format).fmt(f)
    }
}

/// The dates and parts that a pattern reads from a file's name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ParsedName {
    pub date: Option<FileDate>,
    pub parts: BTreeMap<String, String>,
    /// The dates from named placeholders, such as `{to:%Y%m%d}`.
    pub dates: BTreeMap<String, FileDate>,
}

impl ParsedName {
    /// Returns a key that is the same for all files with the same parts, in any letter case.
    pub fn series_key(&self) -> String {
        let parts = self
            .parts
            .iter()
            .map(|(name, value)| format!("{name}={value}"));
        parts.collect::<Vec<_>>().join("/").to_lowercase()
    }

    /// Whether the names were read by patterns with other parts. Then either could be of any series.
    pub fn has_other_parts(&self, other: &Self) -> bool {
        !self.parts.keys().eq(other.parts.keys())
    }

    /// Returns a key that is the same for all versions of one delivery in a series.
    pub fn delivery_key(&self, path: &str) -> String {
        let dates: Vec<_> = self
            .date
            .iter()
            .chain(self.dates.values())
            .map(|date| date.at.to_string())
            .collect();
        if dates.is_empty() {
            format!("path:{path}")
        } else {
            format!("date:{}", dates.join("/"))
        }
    }
}

/// One archived file of a load.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeliveredFile {
    /// The path below the source, or as it was given to `load`.
    pub path: String,
    pub sha256: String,
    pub size: u64,
    pub facts: ParsedName,
    /// The members and sheets that belong to this load, if others go to other tables.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub only: Vec<String>,
    /// The file's section of the `Schema.ini` in its folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema: Option<String>,
    /// The modification time in the source. Ledger format 1 did not record it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub modified: Option<Timestamp>,
    /// The hashes of the unpacked content. The list is empty until the file has been unpacked.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<PartHash>,
    /// Set if an erasure has replaced the archived copy. `sha256` and `size` are then the new one's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rewritten: Option<Rewritten>,
}

/// How an archived copy differs from the delivered file, after rows were erased from it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rewritten {
    pub delivered_sha256: String,
    pub delivered_size: u64,
    pub rows_erased: u64,
    /// Whether it is now CSV under the contract's column names, and not the same kind of file.
    pub is_csv: bool,
    /// The decimal marks and date orders that the whole file showed, such as `price.decimal`. The
    /// remaining rows may not show them.
    pub conventions: BTreeMap<String, String>,
}

impl DeliveredFile {
    pub fn delivered_sha256(&self) -> &str {
        let rewritten = self.rewritten.as_ref();
        rewritten.map_or(&self.sha256, |rewritten| &rewritten.delivered_sha256)
    }

    /// The hash and the size of the bytes that were delivered.
    pub fn delivered(&self) -> ContentHash {
        ContentHash {
            sha256: self.delivered_sha256().to_owned(),
            size: self
                .rewritten
                .as_ref()
                .map_or(self.size, |it| it.delivered_size),
        }
    }

    pub fn is_rewritten_as_csv(&self) -> bool {
        self.rewritten.as_ref().is_some_and(|copy| copy.is_csv)
    }

    pub fn file_name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or(&self.path)
    }
}
