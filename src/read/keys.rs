//! Finds the rows of a load that share a key, in bounded memory.
//!
//! Each key is reduced to 128 bits, so that a false match is less likely than a hardware fault.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use roaring::RoaringTreemap;

use super::partitions::Partitions;
use crate::config::Duplicates;
use crate::model::{Batch, Cell, Position, Result};

/// A row's record has its key's hash and its position, and then its [`Rank`] if it has one.
const RECORD_BYTES: usize = 24;

/// Past this many repeats, a reject no longer names the other line.
const PARTNERS_KEPT: usize = 200_000;

/// Bytes that sort as the values of `order_by` do.
pub type Rank = [u8; 40];

/// Returns `None` for a text or a number that is too long to be ranked.
pub fn rank(cell: Cell, text: &str, made: &str) -> Option<Rank> {
    let bytes = match cell {
        Cell::Text(span) => span.text(text, made).as_bytes().to_vec(),
        Cell::Integer(value) => (value ^ i64::MIN).to_be_bytes().to_vec(),
        Cell::Decimal { .. } | Cell::LongDecimal(_) | Cell::Float(_) => {
            let mut digits = String::new();
            cell.write(text, made, &mut digits);
            return rank_of_digits(&digits);
        }
        // Dates, times and booleans sort as their plain spellings do, but for the `Z` of UTC.
        _ => {
            let mut plain = String::new();
            cell.write_value(&mut plain);
            plain.trim_end_matches('Z').into()
        }
    };
    padded(&bytes)
}

fn padded(bytes: &[u8]) -> Option<Rank> {
    let mut rank = [0; size_of::<Rank>()];
    rank.get_mut(..bytes.len())?.copy_from_slice(bytes);
    Some(rank)
}

/// Ranks a number by its sign, the place of its first digit, and its digits.
fn rank_of_digits(number: &str) -> Option<Rank> {
    let unsigned = number.trim_start_matches('-');
    let point = unsigned.find('.').unwrap_or(unsigned.len());
    let digits = unsigned.replace('.', "");
    let Some(first) = digits.find(|digit| digit != '0') else {
        return padded(&[0x80]);
    };
    let place = i16::try_from(point as i64 - first as i64).ok()? ^ i16::MIN;
    let significant = digits.trim_matches('0').as_bytes();
    let rank = padded(&[&[0xff], &place.to_be_bytes()[..], significant].concat())?;
    let is_negative = unsigned.len() < number.len();
    Some(if is_negative {
        rank.map(|byte| !byte)
    } else {
        rank
    })
}

/// Returns the records of those rows of a batch that are `wanted`. `ranks` is empty, or has one for
/// each row.
pub fn key_records(
    batch: &Batch,
    key: &[usize],
    ranks: &[Rank],
    wanted: impl Fn(&[Cell]) -> bool,
) -> Vec<u8> {
    let mut records = Vec::with_capacity(batch.positions.len() * RECORD_BYTES + size_of_val(ranks));
    let mut bytes = Vec::new();
    for (row, (cells, position)) in batch.rows().enumerate() {
        if !wanted(cells) {
            continue;
        }
        bytes.clear();
        for &column in key {
            batch.write_key(cells[column], &mut bytes);
        }
        records.extend_from_slice(&xxhash_rust::xxh3::xxh3_128(&bytes).to_le_bytes());
        records.extend_from_slice(&position.0.to_le_bytes());
        if let Some(rank) = ranks.get(row) {
            records.extend_from_slice(rank);
        }
    }
    records
}

pub struct KeyIndex {
    partitions: Partitions,
    is_ranked: bool,
    /// With more rows than this, each partition is read in several shares.
    rows_per_share: usize,
}

/// The rows that may not load because of their key.
#[derive(Debug, Default)]
pub struct Repeats {
    pub rows: RoaringTreemap,
    /// Those of them that are dropped because another row has a higher rank.
    pub outranked: RoaringTreemap,
    /// Another row with the same key.
    pub partners: HashMap<Position, Position>,
}

/// Returns a record's hash and its position.
fn parts(record: &[u8]) -> ([u64; 2], Position) {
    let word = |index: usize| u64::from_le_bytes(record.as_chunks().0[index]);
    ([word(0), word(1)], Position(word(2)))
}

impl KeyIndex {
    pub fn new(is_ranked: bool) -> Self {
        let rank_bytes = if is_ranked { size_of::<Rank>() } else { 0 };
        Self {
            partitions: Partitions::new(RECORD_BYTES + rank_bytes),
            is_ranked,
            rows_per_share: 25_000_000,
        }
    }

    /// Takes what [`key_records`] returns, in the order of the file.
    pub fn add(&mut self, records: &[u8]) -> Result<()> {
        self.partitions.add(records)
    }

    pub fn repeats(mut self, policy: Duplicates) -> Result<Repeats> {
        let mut repeats = Repeats::default();
        let mut kept = HashMap::default();
        let mut highest = HashMap::<_, Rank>::default();
        // Distinct keys are spread evenly, so the total says whether a partition's fit in one map.
        // If they do not, a second byte of the hash divides them.
        let partitions = 0..self.partitions.count();
        let rows: usize = partitions.clone().map(|it| self.partitions.len(it)).sum();
        let shares = rows.div_ceil(self.rows_per_share);
        for partition in partitions {
            for share in 0..shares.min(256) {
                let is_in_share = |record: &[u8]| usize::from(record[1]) % shares == share;
                kept.clear();
                highest.clear();
                if self.is_ranked {
                    self.partitions.read(partition, |record| {
                        if is_in_share(record) {
                            let highest = highest.entry(parts(record).0).or_insert([0; _]);
                            if highest[..] < record[RECORD_BYTES..] {
                                highest.copy_from_slice(&record[RECORD_BYTES..]);
                            }
                        }
                    })?;
                }
                self.partitions.read(partition, |record| {
                    if !is_in_share(record) {
                        return;
                    }
                    let (key, position) = parts(record);
                    if self.is_ranked && highest[&key] != record[RECORD_BYTES..] {
                        repeats.outranked.insert(position.0);
                    } else {
                        repeats.note(kept.entry(key), position, policy);
                    }
                })?;
            }
        }
        repeats.rows |= &repeats.outranked;
        Ok(repeats)
    }
}

impl Repeats {
    fn note(&mut self, kept: Entry<[u64; 2], Position>, this: Position, policy: Duplicates) {
        let mut earlier = match kept {
            Entry::Occupied(earlier) => earlier,
            Entry::Vacant(first) => {
                first.insert(this);
                return;
            }
        };
        let other = *earlier.get();
        match policy {
            Duplicates::First => self.rows.extend([this.0]),
            Duplicates::Last => self.rows.extend([earlier.insert(this).0]),
            Duplicates::Reject => {
                self.rows.extend([other.0, this.0]);
                if self.partners.len() < PARTNERS_KEPT {
                    self.partners.entry(other).or_insert(this);
                    self.partners.insert(this, other);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_are_found_across_a_spill() {
        let rows = |keys: &[i64], first_line: u64| {
            let batch = Batch {
                width: 1,
                cells: keys.iter().map(|&key| Cell::Integer(key)).collect(),
                positions: (first_line..).map(Position).take(keys.len()).collect(),
                ..Batch::default()
            };
            key_records(&batch, &[0], &[], |_| true)
        };
        let cases = [
            (Duplicates::Reject, vec![1, 4, 6]),
            (Duplicates::First, vec![4, 6]),
            (Duplicates::Last, vec![1, 4]),
        ];
        for (policy, wanted) in cases {
            let mut index = KeyIndex {
                rows_per_share: 1,
                ..KeyIndex::new(false)
            };
            index.add(&rows(&[7, 8, 9], 1)).unwrap();
            index.partitions.spill().unwrap();
            index.add(&rows(&[7, 10, 7], 4)).unwrap();
            let repeats = index.repeats(policy).unwrap();
            assert_eq!(Vec::from_iter(repeats.rows), wanted);
        }
    }

    #[test]
    fn ranks_sort_as_their_numbers_do() {
        let numbers = "-100 -20.5 -20 -0.01 0 0.009 0.01 1 1.5 9.99 10 100000000000000000000";
        let ranks = numbers.split(' ').map(|it| rank_of_digits(it).unwrap());
        assert!(Vec::from_iter(ranks).is_sorted_by(|low, high| low < high));
        assert_eq!(rank_of_digits("1.50"), rank_of_digits("1.5"));
    }
}
