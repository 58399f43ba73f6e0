//! Delimited text: its dialect, its header, and its records.
//!
//! The usual CSV libraries accept any quoting without a word, so one stray quote swallows the
//! rows after it. This parser makes it cost one row, and knows each record's line.

mod blocks;
mod dialect;
mod guess;
mod head;
mod records;
#[cfg(test)]
mod tests;

pub use blocks::{Block, Blocks};
pub use head::Head;
pub use records::{Flaw, Record, Records};
