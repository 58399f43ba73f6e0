//! Keeps the rows that a history is made from: their values in a temporary file, and a small entry
//! for each that is grouped by its key. So memory does not grow with the table.

use std::fs::File;
use std::io::{BufReader, Read, Seek, Write};
use std::sync::Mutex;

use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::one_key::{Row, Version};
use super::timeline::Moment;
use crate::destination::Plan;
use crate::engine::json_text::normalized_json;
use crate::ledger::HistoryTable;
use crate::model::{Batch, Cell, ColumnType, Error, Result, locked};
use crate::read::partitions::Partitions;

/// Where a row comes from.
#[derive(Clone, Copy)]
pub enum Origin {
    Table {
        from: Moment,
        to: Moment,
    },
    /// `pass` counts the readings of files, since a reading may have to start again.
    File {
        pass: usize,
        is_deletion: bool,
    },
}

#[derive(Clone, Copy)]
pub struct Entry {
    pub key: u128,
    pub row: Row,
    pub origin: Origin,
}

impl Entry {
    const WORDS: usize = 8;
    /// In the place of `from`, these mark a file's row.
    const ROW: u64 = i64::MIN as u64;
    const DELETION: u64 = Self::ROW + 1;

    fn write(&self, out: &mut Vec<u8>) {
        let (from, to) = match self.origin {
            Origin::Table { from, to } => (from.0 as u64, to.0 as u64),
            Origin::File { pass, is_deletion } => (Self::ROW + u64::from(is_deletion), pass as u64),
        };
        let Row {
            tracked,
            untracked,
            meta,
            offset,
        } = self.row;
        out.extend(self.key.to_le_bytes());
        for word in [tracked, untracked, meta, offset, from, to] {
            out.extend(word.to_le_bytes());
        }
    }

    fn read(bytes: &[u8]) -> Self {
        let [low, high, tracked, untracked, meta, offset, from, to] = words(bytes);
        Self {
            key: u128::from(high) << 64 | u128::from(low),
            row: Row {
                tracked,
                untracked,
                meta,
                offset,
            },
            origin: match from {
                Self::ROW | Self::DELETION => Origin::File {
                    pass: to as usize,
                    is_deletion: from == Self::DELETION,
                },
                _ => Origin::Table {
                    from: Moment(from as i64),
                    to: Moment(to as i64),
                },
            },
        }
    }

    pub fn version(&self) -> Option<Version> {
        match self.origin {
            Origin::Table { from, to } => Some(Version {
                from,
                to,
                row: self.row,
            }),
            Origin::File { .. } => None,
        }
    }
}

pub fn words<const N: usize>(bytes: &[u8]) -> [u64; N] {
    let (words, _) = bytes.as_chunks();
    std::array::from_fn(|at| u64::from_le_bytes(words[at]))
}

/// Which of a row's hashes a column is part of.
#[derive(Clone, Copy)]
enum Role {
    Key,
    Tracked,
    Untracked,
    Meta,
}

/// Rows that are ready to be added to a spool.
#[derive(Default)]
pub struct Chunk {
    /// For each row its length, and then its values. A NUL ends each, and `=` starts all but nulls.
    bytes: Vec<u8>,
    entries: Vec<Entry>,
    line: String,
    hashed: [Vec<u8>; 4],
}

impl Chunk {
    pub fn is_full(&self) -> bool {
        self.bytes.len() > 1 << 18
    }
}

pub struct Spool {
    columns: Vec<(Role, ColumnType)>,
    /// After an error it holds that, since the parsing threads cannot report one.
    state: Mutex<Result<Spooled>>,
}

pub struct Spooled {
    file: File,
    pub size: u64,
    entries: Partitions,
}

impl Spool {
    /// `plan` has the columns of the files' rows, without `valid_from` and `valid_to`.
    pub fn new(plan: &Plan, rules: &HistoryTable) -> Result<Self> {
        let role = |index: usize| {
            let name = &plan.columns[index].stored.name;
            let is_tracked = !rules
                .untracked
                .iter()
                .any(|it| it.eq_ignore_ascii_case(name));
            match (plan.key.contains(&index), is_tracked) {
                (true, _) => Role::Key,
                (false, true) => Role::Tracked,
                (false, false) if plan.meta_columns.contains(&index) => Role::Meta,
                (false, false) => Role::Untracked,
            }
        };
        let columns = plan.columns.iter().enumerate();
        Ok(Self {
            columns: columns.map(|(at, it)| (role(at), it.column.kind)).collect(),
            state: Mutex::new(Ok(Spooled {
                file: tempfile::tempfile()?,
                size: 0,
                entries: Partitions::new(Entry::WORDS * 8),
            })),
        })
    }

    /// Adds a row to a chunk. `write` appends the text of the column with the given index.
    pub fn encode(
        &self,
        (cells, batch): (&[Cell], &Batch),
        write: impl Fn(usize, &mut String),
        origin: Origin,
        chunk: &mut Chunk,
    ) {
        chunk.line.clear();
        chunk.hashed.iter_mut().for_each(Vec::clear);
        for (index, (&cell, &(role, kind))) in cells.iter().zip(&self.columns).enumerate() {
            let hashed = &mut chunk.hashed[role as usize];
            match cell {
                Cell::Text(span) if kind == ColumnType::Json => {
                    hashed.extend_from_slice(normalized_json(batch.str(span)).as_bytes());
                    hashed.push(0);
                }
                _ => batch.write_key(cell, hashed),
            }
            if cell != Cell::Null {
                chunk.line.push('=');
                write(index, &mut chunk.line);
            }
            chunk.line.push('\0');
        }
        let [key, tracked, untracked, meta] = &chunk.hashed;
        let row = Row {
            tracked: xxh3_64(tracked),
            untracked: xxh3_64(untracked),
            meta: xxh3_64(meta),
            offset: chunk.bytes.len() as u64,
        };
        let key = xxh3_128(key);
        chunk.entries.push(Entry { key, row, origin });
        chunk.bytes.extend((chunk.line.len() as u32).to_le_bytes());
        chunk.bytes.extend_from_slice(chunk.line.as_bytes());
    }

    /// Adds the rows of a batch that has the plan's columns.
    pub fn add_batch(&self, batch: &Batch, pass: usize) {
        let mut chunk = Chunk::default();
        for (row, (cells, _)) in batch.rows().enumerate() {
            let is_deletion = batch.deletions.binary_search(&row).is_ok();
            let write = |index: usize, out: &mut String| batch.write_cell(cells[index], out);
            let origin = Origin::File { pass, is_deletion };
            self.encode((cells, batch), write, origin, &mut chunk);
        }
        self.add(&mut chunk);
    }

    /// Adds a chunk's rows, and leaves it empty.
    pub fn add(&self, chunk: &mut Chunk) {
        let mut state = locked(&self.state);
        if let Ok(spooled) = &mut *state
            && let Err(error) = spooled.add(chunk)
        {
            *state = Err(error.at("cannot write a temporary file"));
        }
        chunk.bytes.clear();
        chunk.entries.clear();
    }

    /// Takes all that was added.
    pub fn finish(&self) -> Result<Spooled> {
        let taken = Err(Error::failed("the rows have been taken"));
        std::mem::replace(&mut locked(&self.state), taken)
    }
}

impl Spooled {
    fn add(&mut self, chunk: &mut Chunk) -> Result<()> {
        let mut records = Vec::with_capacity(chunk.entries.len() * Entry::WORDS * 8);
        for entry in &mut chunk.entries {
            entry.row.offset += self.size;
            entry.write(&mut records);
        }
        self.file.write_all(&chunk.bytes)?;
        self.size += chunk.bytes.len() as u64;
        self.entries.add(&records)
    }

    /// Calls `each` with all the entries of each key.
    pub fn for_each_key(&mut self, mut each: impl FnMut(&[Entry]) -> Result<()>) -> Result<()> {
        let mut partitions = std::mem::replace(&mut self.entries, Partitions::new(1));
        let mut entries = Vec::new();
        for partition in 0..partitions.count() {
            entries.clear();
            partitions.read(partition, |bytes| entries.push(Entry::read(bytes)))?;
            entries.sort_unstable_by_key(|entry| entry.key);
            entries
                .chunk_by(|a, b| a.key == b.key)
                .try_for_each(&mut each)?;
        }
        Ok(())
    }

    pub fn into_values(mut self) -> Result<SpooledValues> {
        self.file.rewind()?;
        Ok(SpooledValues {
            file: BufReader::new(self.file),
            position: 0,
            line: Vec::new(),
        })
    }
}

/// Reads the values of spooled rows. It is fastest in the order of their offsets.
pub struct SpooledValues {
    file: BufReader<File>,
    position: u64,
    line: Vec<u8>,
}

impl SpooledValues {
    pub fn at(&mut self, offset: u64) -> Result<impl Iterator<Item = Option<&str>>> {
        self.file
            .seek_relative(offset as i64 - self.position as i64)?;
        let mut length = [0; 4];
        self.file.read_exact(&mut length)?;
        self.line.resize(u32::from_le_bytes(length) as usize, 0);
        self.file.read_exact(&mut self.line)?;
        self.position = offset + 4 + self.line.len() as u64;
        let line = str::from_utf8(&self.line).map_err(Error::failed)?;
        Ok(line.split_terminator('\0').map(|it| it.strip_prefix('=')))
    }
}
