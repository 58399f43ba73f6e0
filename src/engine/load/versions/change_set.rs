//! The versions to write and to delete, and how they are staged.

use jiff::civil::Time;

use super::one_key::Version;
use super::spool::{Spooled, words};
use super::timeline::Moment;
use crate::destination::Plan;
use crate::model::{Batch, Cell, ColumnType, Error, Position, Result, Sink};
use crate::read::StoredValues;
use crate::read::partitions::Partitions;

/// A record's first byte says in which part of the spool its values are.
const RECORD_BYTES: usize = 1 + 4 * 8;
const BATCH_BYTES: usize = 1 << 18;

pub struct ChangeSet {
    records: Partitions,
    spool_size: u64,
    /// How many versions are written, and how many of those are new.
    pub written: u64,
    added: u64,
    pub deleted: u64,
}

impl ChangeSet {
    pub fn new(spooled: &Spooled) -> Self {
        Self {
            records: Partitions::new(RECORD_BYTES),
            spool_size: spooled.size,
            written: 0,
            added: 0,
            deleted: 0,
        }
    }

    /// Returns how many versions a table has after these changes.
    pub fn versions_after(&self, versions_before: u64) -> u64 {
        (versions_before + self.added).saturating_sub(self.deleted)
    }

    /// Adds what turns one key's `stored` versions into the `wanted` ones. Both are oldest first.
    pub fn add(&mut self, stored: &[Version], wanted: &[Version]) -> Result<()> {
        let starting_with = |all: &[Version], version: &Version| {
            let found = all.binary_search_by_key(&version.from, |it| it.from);
            found.ok().map(|index| all[index])
        };
        for version in stored {
            if starting_with(wanted, version).is_none() {
                self.deleted += 1;
                self.push(version, true)?;
            }
        }
        for version in wanted {
            let old = starting_with(stored, version);
            if old.is_none_or(|old| !old.is_same_as(version)) {
                self.written += 1;
                self.added += u64::from(old.is_none());
                self.push(version, false)?;
            }
        }
        Ok(())
    }

    fn push(&mut self, version: &Version, is_deletion: bool) -> Result<()> {
        let Version { from, to, row } = version;
        let mut record = [(row.offset * 256 / self.spool_size) as u8; RECORD_BYTES];
        let words = [row.offset, from.0 as u64, to.0 as u64, is_deletion.into()];
        record[1..].copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
        self.records.add(&record)
    }

    /// Sends the versions to a sink, in the order of their rows in the files.
    pub fn write(&mut self, spooled: Spooled, plan: &Plan, sink: &mut dyn Sink) -> Result<()> {
        let mut values = spooled.into_values()?;
        let mut parsers = StoredValues::new(plan.columns.iter().map(|it| it.column.kind));
        let width = plan.columns.len();
        let kind = plan.columns[width - 1].column.kind;
        let prepare = sink.preparation();
        let mut send = |batch: &mut Batch| {
            let mut batch = Batch {
                width,
                ..std::mem::take(batch)
            };
            batch.mark_deletions();
            prepare.iter().for_each(|prepare| prepare(&mut batch));
            sink.write(batch)
        };
        let (mut batch, mut line) = (Batch::default(), 0);
        for partition in 0..self.records.count() {
            let mut records: Vec<[u64; 4]> = Vec::new();
            self.records
                .read(partition, |it| records.push(words(&it[1..])))?;
            records.sort_unstable();
            for [offset, from, to, is_deletion] in records {
                for (index, value) in values.at(offset)?.take(width - 2).enumerate() {
                    let cell = parsers.parse(index, value, &mut batch);
                    let damaged = || Error::failed("a temporary file is damaged");
                    batch.cells.push(cell.ok_or_else(damaged)?);
                }
                batch
                    .cells
                    .extend([from, to].map(|it| cell_of(Moment(it as i64), kind)));
                if is_deletion != 0 {
                    batch.deletions.push(batch.positions.len());
                }
                line += 1;
                batch.positions.push(Position::new(0, line));
                if batch.made.len() + batch.cells.len() * 8 > BATCH_BYTES {
                    send(&mut batch)?;
                }
            }
        }
        send(&mut batch)?;
        sink.finish()
    }
}

fn cell_of(moment: Moment, kind: ColumnType) -> Cell {
    if moment == Moment::NEVER {
        return Cell::Null;
    }
    let time = moment.time();
    match kind {
        ColumnType::Date => Cell::Date(time.date()),
        _ => {
            let micros = time.time().duration_since(Time::midnight()).as_micros();
            Cell::Timestamp(time.date(), micros as i64)
        }
    }
}
