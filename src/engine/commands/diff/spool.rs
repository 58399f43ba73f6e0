//! Keeps both sides of a diff as text, grouped by key, in temporary files. So memory holds only a
//! small part of them at a time.

use std::sync::Mutex;

use foldhash::HashSet;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use crate::engine::json_text::normalized_json;
use crate::model::{Batch, Cell, Column, ColumnType, Error, Result, locked};
use crate::read::StoredValues;
use crate::read::partitions::Partitions;

/// The columns that are compared. Those of the key come first.
#[derive(Clone)]
pub struct Layout {
    pub columns: Vec<Column>,
    /// How many of them are the key. With 0, whole rows are compared.
    pub key: usize,
    /// The places of the columns whose values say which rows the load replaces.
    pub by: Vec<usize>,
}

/// Where a row comes from.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    New,
    /// A row of the file that deletes its key.
    Deletion,
    /// The number counts the sources of old rows. Of a key's rows, those of the first source count.
    Old(u32),
}

impl Side {
    fn code(self) -> u32 {
        match self {
            Self::New => 0,
            Self::Deletion => 1,
            Self::Old(source) => source + 2,
        }
    }

    fn of_code(code: u32) -> Self {
        match code {
            0 => Self::New,
            1 => Self::Deletion,
            _ => Self::Old(code - 2),
        }
    }
}

/// A row's values in plain spelling. A NUL ends each, and `=` starts all but nulls.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row<'a> {
    hash: u64,
    pub key: &'a [u8],
    pub side: Side,
    pub text: &'a [u8],
}

pub fn values(text: &[u8]) -> impl Iterator<Item = Option<&[u8]>> {
    let values = text
        .strip_suffix(&[0])
        .into_iter()
        .flat_map(|it| it.split(|byte| *byte == 0));
    values.map(|value| value.strip_prefix(b"="))
}

/// A record starts with its key's hash, its side, and the sizes of its key and its text.
const HEAD: usize = 20;

/// Rows that are ready to be added to a spool.
#[derive(Default)]
pub struct Chunk {
    bytes: Vec<u8>,
    ends: Vec<usize>,
    line: String,
    /// Where each value of the line ends.
    value_ends: Vec<usize>,
    /// The hashes of the rows' values in the `by` columns.
    pub groups: HashSet<u128>,
}

impl Chunk {
    #[inline]
    fn put_cell(&mut self, cell: Cell, kind: ColumnType, batch: &Batch) {
        if cell != Cell::Null {
            self.line.push('=');
        }
        match cell {
            Cell::Text(span) if kind == ColumnType::Json => {
                self.line.push_str(&normalized_json(batch.str(span)))
            }
            _ => batch.write_cell(cell.normalized(), &mut self.line),
        }
        self.end_value();
    }

    #[inline]
    fn end_value(&mut self) {
        self.line.push('\0');
        self.value_ends.push(self.line.len());
    }

    /// Puts the cells of a file's row. `places` says where it has each of the layout's columns.
    pub fn put_cells(
        &mut self,
        layout: &Layout,
        places: &[Option<usize>],
        cells: &[Cell],
        batch: &Batch,
    ) {
        for (column, place) in layout.columns.iter().zip(places) {
            self.put_cell(place.map_or(Cell::Null, |at| cells[at]), column.kind, batch);
        }
    }

    /// Puts a row as a query gave it. A value that is not of its column's type stays as it is.
    pub fn put_texts(
        &mut self,
        layout: &Layout,
        texts: &[Option<&str>],
        (parsers, batch): (&mut StoredValues, &mut Batch),
    ) {
        batch.made.clear();
        for (index, (column, &text)) in layout.columns.iter().zip(texts).enumerate() {
            let is_plain = matches!(column.kind, ColumnType::Text(_));
            match (
                text,
                (!is_plain)
                    .then(|| parsers.parse(index, text, batch))
                    .flatten(),
            ) {
                (_, Some(cell)) => self.put_cell(cell, column.kind, batch),
                (text, None) => {
                    self.line
                        .extend(text.into_iter().flat_map(|text| ["=", text]));
                    self.end_value();
                }
            }
        }
    }

    /// Ends the row that was put. With `by`, it is left out unless its group `is_wanted`.
    pub fn end_row(&mut self, layout: &Layout, side: Side, is_wanted: impl Fn(u128) -> bool) {
        let line = self.line.as_bytes();
        let end_of = |count: usize| count.checked_sub(1).map_or(0, |at| self.value_ends[at]);
        let hash_with = |hash: u128, &at: &usize| {
            hash.rotate_left(1) ^ xxh3_128(&line[end_of(at)..end_of(at + 1)])
        };
        let group = (!layout.by.is_empty()).then(|| layout.by.iter().fold(0, hash_with));
        if group.is_none_or(is_wanted) {
            let key = if layout.key == 0 {
                line.len()
            } else {
                end_of(layout.key)
            };
            self.groups.extend(group);
            self.bytes.extend(xxh3_64(&line[..key]).to_le_bytes());
            for word in [side.code(), key as u32, line.len() as u32] {
                self.bytes.extend(word.to_le_bytes());
            }
            self.bytes.extend_from_slice(line);
            self.ends.push(self.bytes.len());
        }
        self.line.clear();
        self.value_ends.clear();
    }
}

struct Spooled {
    rows: Partitions,
    groups: HashSet<u128>,
}

/// After an error it holds that, since the parsing threads cannot report one.
pub struct Spool(Mutex<Result<Spooled>>);

impl Default for Spool {
    fn default() -> Self {
        Self(Mutex::new(Ok(Spooled {
            rows: Partitions::new(1),
            groups: HashSet::default(),
        })))
    }
}

impl Spool {
    /// Adds a chunk's rows, and leaves it empty.
    pub fn add(&self, chunk: &mut Chunk) {
        let starts = [0].iter().chain(&chunk.ends);
        let records = starts
            .zip(&chunk.ends)
            .map(|(&start, &end)| &chunk.bytes[start..end]);
        let mut state = locked(&self.0);
        if let Ok(spooled) = &mut *state {
            spooled.groups.extend(chunk.groups.drain());
            if let Err(error) = spooled.rows.add_each(records) {
                *state = Err(error.at("cannot write a temporary file"));
            }
        }
        chunk.bytes.clear();
        chunk.ends.clear();
    }

    /// Takes the groups of the rows that were added since the last call.
    pub fn take_groups(&self) -> HashSet<u128> {
        let mut state = locked(&self.0);
        state
            .as_mut()
            .map(|it| std::mem::take(&mut it.groups))
            .unwrap_or_default()
    }

    /// Calls `each` with all the rows of each key, in the order of their sides.
    pub fn for_each_key(&self, mut each: impl FnMut(&[Row]) -> Result<()>) -> Result<()> {
        let taken = Err(Error::failed("the rows have been taken"));
        let mut partitions = std::mem::replace(&mut *locked(&self.0), taken)?.rows;
        let mut bytes = Vec::new();
        for partition in 0..partitions.count() {
            partitions.read_whole(partition, &mut bytes)?;
            let (mut rest, mut rows) = (&bytes[..], Vec::new());
            while let Some((head, after)) = rest.split_first_chunk::<HEAD>() {
                let (words, _) = head.as_chunks();
                let [low, high, side, key, size] =
                    std::array::from_fn(|at| u32::from_le_bytes(words[at]));
                let text;
                (text, rest) = after.split_at(size as usize);
                rows.push(Row {
                    hash: u64::from(high) << 32 | u64::from(low),
                    key: &text[..key as usize],
                    side: Side::of_code(side),
                    text,
                });
            }
            rows.sort_unstable();
            rows.chunk_by(|a, b| a.key == b.key)
                .try_for_each(&mut each)?;
        }
        Ok(())
    }
}
