//! Groups any number of small records by a hash, in bounded memory.
//!
//! The records are divided into partitions, which spill to a temporary file and are then read one at
//! a time. All records with the same hash are in one partition, in the order in which they came.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};

use crate::model::Result;

const BYTES_IN_MEMORY: usize = 2 << 20;

pub struct Partitions {
    /// The size of a record, whose first byte is part of its hash.
    width: usize,
    partitions: Vec<Partition>,
    in_memory: usize,
    spill: Option<File>,
}

#[derive(Default)]
struct Partition {
    /// The offset and the size of each piece in the temporary file.
    spilled: Vec<(u64, usize)>,
    records: Vec<u8>,
}

impl Partitions {
    pub fn new(width: usize) -> Self {
        Self {
            width,
            partitions: Vec::new(),
            in_memory: 0,
            spill: None,
        }
    }

    /// The number of partitions.
    pub fn count(&self) -> usize {
        self.partitions.len()
    }

    /// The number of records in one partition.
    pub fn len(&self, partition: usize) -> usize {
        let Partition { spilled, records } = &self.partitions[partition];
        (spilled.iter().map(|(_, size)| size).sum::<usize>() + records.len()) / self.width
    }

    pub fn add(&mut self, records: &[u8]) -> Result<()> {
        self.add_each(records.chunks_exact(self.width))
    }

    /// Adds records of any size. [`Self::read_whole`] gives them back.
    pub fn add_each<'a>(&mut self, records: impl Iterator<Item = &'a [u8]>) -> Result<()> {
        let mut records = records.peekable();
        if records.peek().is_some() {
            self.partitions.resize_with(256, Partition::default);
        }
        for record in records {
            let partition = &mut self.partitions[usize::from(record[0])];
            partition.records.extend_from_slice(record);
            self.in_memory += record.len();
        }
        if self.in_memory > BYTES_IN_MEMORY {
            self.spill()
        } else {
            Ok(())
        }
    }

    pub(super) fn spill(&mut self) -> Result<()> {
        let file = match &mut self.spill {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        for partition in &mut self.partitions {
            let piece = (file.stream_position()?, partition.records.len());
            partition.spilled.push(piece);
            file.write_all(&partition.records)?;
            partition.records.clear();
            partition.records.shrink_to(BYTES_IN_MEMORY / 256 * 2);
        }
        self.in_memory = 0;
        Ok(())
    }

    /// Moves every record to the temporary file, and frees the buffers.
    pub fn release_memory(&mut self) -> Result<()> {
        self.spill()?;
        for partition in &mut self.partitions {
            partition.records = Vec::new();
        }
        Ok(())
    }

    /// Replaces `bytes` with all the records of one partition.
    pub fn read_whole(&mut self, partition: usize, bytes: &mut Vec<u8>) -> Result<()> {
        let Partition { spilled, records } = &self.partitions[partition];
        bytes.clear();
        if let Some(file) = &mut self.spill {
            for &(offset, size) in spilled {
                file.seek(SeekFrom::Start(offset))?;
                file.take(size as u64).read_to_end(bytes)?;
            }
        }
        bytes.extend_from_slice(records);
        Ok(())
    }

    /// Calls `each` with the records of one partition. Call it only after the last [`Self::add`].
    pub fn read(&mut self, partition: usize, mut each: impl FnMut(&[u8])) -> Result<()> {
        let Partition { spilled, records } = &self.partitions[partition];
        let mut piece = Vec::new();
        if let Some(file) = &mut self.spill {
            for &(offset, size) in spilled {
                piece.resize(size, 0);
                file.seek(SeekFrom::Start(offset))?;
                file.read_exact(&mut piece)?;
                piece.chunks_exact(self.width).for_each(&mut each);
            }
        }
        records.chunks_exact(self.width).for_each(each);
        Ok(())
    }
}
