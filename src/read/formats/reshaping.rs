//! What a contract adds to a file's records: values from the lines above, and a row for each cell.
//!
//! Blocks are parsed side by side, so the values that reach from one block into the next are found
//! first, in order, and put before the next one's text.

use super::blocks::Block;
use super::header::Header;
use super::rows::Rows;
use super::sheet::Tag;
use crate::config::RecordTypes;
use crate::model::{Result, Span};
use crate::read::values::datetime::iso_date;

#[derive(Default)]
pub struct Reshaping {
    pub records: Option<RecordTypes>,
    /// The named groups of `[records]`, whose values are carried to the rows below.
    pub groups: Vec<String>,
    /// The fields that take the value above when they are empty.
    pub filled_down: Vec<usize>,
    /// With `[unpivot]`, the fields of which each gives a row.
    pub unpivoted: Option<Vec<usize>>,
    pub wants_line: bool,
}

/// A field that is added after a record's own.
#[derive(Clone, Copy)]
pub enum AddedField {
    Line,
    UnpivotedName,
    UnpivotedValue,
    Group(usize),
}

impl AddedField {
    pub fn index(self, head: &Header) -> usize {
        head.width
            + match self {
                Self::Line => 0,
                Self::UnpivotedName => 1,
                Self::UnpivotedValue => 2,
                Self::Group(place) => 3 + place,
            }
    }
}

/// A value that is put before a block, and its tag if it has one.
type Carried = (Option<Tag>, String);

impl Reshaping {
    /// Whether it leaves every record as it is.
    pub fn is_none(&self) -> bool {
        self.records.is_none()
            && self.filled_down.is_empty()
            && self.unpivoted.is_none()
            && !self.wants_line
    }

    /// The values of the groups that a line of another type gives, by their places.
    pub(super) fn captures<'l>(&self, line: &'l str) -> Vec<(usize, &'l str)> {
        let mut patterns = self.records.iter().flat_map(|records| records.other.iter());
        let found = patterns.find_map(|pattern| Some((&pattern.0, pattern.0.captures(line)?)));
        let Some((pattern, captures)) = found else {
            return Vec::new();
        };
        let value = |name| {
            let place = self.groups.iter().position(|group| group == name)?;
            Some((
                place,
                captures
                    .name(name)
                    .map_or("", |found| found.as_str().trim()),
            ))
        };
        pattern
            .capture_names()
            .flatten()
            .filter_map(value)
            .collect()
    }

    /// Gives each block its [`Block::prefix`]: the values of the groups, those to fill down, and
    /// the headers to unpivot.
    pub fn prefixed<'a>(
        &'a self,
        head: &'a Header,
        blocks: impl Iterator<Item = Result<Block>> + Send + 'a,
    ) -> impl Iterator<Item = Result<Block>> + Send + 'a {
        let changing = self.groups.len() + self.filled_down.len();
        let mut carried = vec![Carried::default(); changing];
        for (place, value) in head.preamble.lines().flat_map(|line| self.captures(line)) {
            value.clone_into(&mut carried[place].1);
        }
        carried.extend(self.unpivoted.iter().flatten().map(|&field| {
            let name = &head.headers[field];
            // A date in a sheet's header is spelled plainly, whatever its column's `format`.
            (iso_date(name.as_bytes()).map(|_| Tag::Value), name.clone())
        }));
        blocks.map(move |block| {
            let mut block = block?;
            if !carried.is_empty() {
                put_before(&mut block, &carried, head);
            }
            if changing > 0 {
                let (mut fields, mut made) = Default::default();
                let mut rows =
                    Rows::new(head, self, &block.text, block.place, block.prefix.clone());
                while rows.next(&mut fields, &mut made).is_some() {}
                for (carried, &span) in carried.iter_mut().zip(&rows.carried[..changing]) {
                    let text = span.text(&block.text, &made);
                    *carried = (head.dialect.tag(&block.text, span), text.to_owned());
                }
            }
            Ok(block)
        })
    }
}

fn put_before(block: &mut Block, carried: &[Carried], head: &Header) {
    let mut prefix = String::new();
    for (tag, value) in carried {
        prefix.push(head.dialect.mark_of(*tag));
        block
            .prefix
            .push(Span::new(prefix.len(), prefix.len() + value.len()));
        prefix.push_str(value);
    }
    prefix.push('\n');
    block.text.insert_str(0, &prefix);
}
