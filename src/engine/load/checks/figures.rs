//! Holds a count or a sum for each of any number of groups, in bounded memory.

use bigdecimal::BigDecimal;
use foldhash::HashMap;

use crate::model::{Error, Result, Sum};
use crate::read::partitions::Partitions;

/// Past this, the groups move to a temporary file.
const BYTES_IN_MEMORY: usize = 512 << 10;
/// What a group takes in a map, apart from its name.
const GROUP_BYTES: usize = 64;

pub type Sums = HashMap<Box<str>, Sum>;

pub struct Figures {
    sums: Sums,
    bytes: usize,
    /// Partial sums. A record has a byte of its name's hash, and then the name and the sum, each
    /// after its length.
    spilled: Partitions,
}

/// One group's figure in the previous load and in this one. A figure is `None` if that load does
/// not have the group.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Group {
    pub name: Box<str>,
    pub before: Option<BigDecimal>,
    pub now: Option<BigDecimal>,
}

impl Default for Figures {
    fn default() -> Self {
        Self {
            sums: Sums::default(),
            bytes: 0,
            spilled: Partitions::new(1),
        }
    }
}

impl<Name: Into<Box<str>>> FromIterator<(Name, BigDecimal)> for Figures {
    fn from_iter<I: IntoIterator<Item = (Name, BigDecimal)>>(groups: I) -> Self {
        let mut figures = Self::default();
        for (name, figure) in groups {
            figures.sums.entry(name.into()).or_default().add(figure);
        }
        figures
    }
}

impl Figures {
    pub fn add(&mut self, sums: Sums) -> Result<()> {
        for (name, sum) in sums {
            let bytes = name.len() + GROUP_BYTES;
            let total = self.sums.entry(name).or_insert_with(|| {
                self.bytes += bytes;
                Sum::default()
            });
            total.merge(sum);
        }
        if self.bytes > BYTES_IN_MEMORY {
            self.spill()?;
        }
        Ok(())
    }

    /// Call it after the last [`Self::add`]. Groups that do not fit in memory then take none.
    pub fn finish(&mut self) -> Result<()> {
        if self.in_memory().is_some() {
            return Ok(());
        }
        self.spill()?;
        self.sums = Sums::default();
        self.spilled.release_memory()
    }

    /// Returns every group, unless there are too many to hold.
    pub fn in_memory(&self) -> Option<&Sums> {
        (self.spilled.count() == 0).then_some(&self.sums)
    }

    fn spill(&mut self) -> Result<()> {
        self.bytes = 0;
        let mut record = Vec::new();
        for (name, sum) in self.sums.drain() {
            record.clear();
            record.push(xxhash_rust::xxh3::xxh3_64(name.as_bytes()) as u8);
            for field in [name.as_bytes(), &sum.to_bytes()] {
                record.extend_from_slice(&(field.len() as u32).to_le_bytes());
                record.extend_from_slice(field);
            }
            self.spilled.add_each(std::iter::once(&record[..]))?;
        }
        Ok(())
    }

    /// Returns the whole sums of the groups in one partition.
    fn read(&mut self, partition: usize) -> Result<Sums> {
        let (mut sums, mut records) = (Sums::default(), Vec::new());
        if partition < self.spilled.count() {
            self.spilled.read_whole(partition, &mut records)?;
        }
        let mut rest = &records[..];
        while !rest.is_empty() {
            let damaged = || Error::failed("a temporary file is damaged");
            let (name, sum) = take_record(&mut rest).ok_or_else(damaged)?;
            sums.entry(name.into()).or_default().merge(sum);
        }
        Ok(sums)
    }

    /// Calls `each` with every group of either load, in no particular order.
    pub fn pair_with(mut self, mut before: Self, mut each: impl FnMut(Group)) -> Result<()> {
        let mut pair = |now: Sums, mut before: Sums| {
            for (name, sum) in now {
                let before = before.remove(&name).map(|sum| sum.value());
                let now = Some(sum.value());
                each(Group { name, before, now });
            }
            for (name, sum) in before {
                let (before, now) = (Some(sum.value()), None);
                each(Group { name, before, now });
            }
        };
        if self.in_memory().and(before.in_memory()).is_some() {
            pair(self.sums, before.sums);
            return Ok(());
        }
        self.spill()?;
        before.spill()?;
        for partition in 0..self.spilled.count().max(before.spilled.count()) {
            pair(self.read(partition)?, before.read(partition)?);
        }
        Ok(())
    }
}

fn take_record<'a>(records: &mut &'a [u8]) -> Option<(&'a str, Sum)> {
    records.split_off_first()?;
    let mut field = || {
        let length = u32::from_le_bytes(*records.split_off(..4)?.first_chunk()?);
        records.split_off(..length as usize)
    };
    Some((str::from_utf8(field()?).ok()?, Sum::from_bytes(field()?)?))
}
