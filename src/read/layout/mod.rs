//! Text that holds a table, delimited, of fixed widths or made from a sheet: its header and its records.
//!
//! The usual CSV libraries accept any quoting without a word, so one stray quote swallows the
//! rows after it. This parser makes it cost one row, and knows each record's line.

mod blocks;
mod dialect;
mod fixed;
mod grid;
mod guess;
mod head;
mod records;
mod sample;
#[cfg(test)]
mod tests;
mod top;

pub use blocks::{Block, Blocks};
pub use dialect::{Cut, Dialect};
pub use fixed::Widths;
pub use grid::{Grid, GridWriter, Tag, put_text};
pub use head::{Guide, Head, Kind};
pub use records::{Flaw, Record, Records};
pub use top::what_is;
