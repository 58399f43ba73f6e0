//! Text that holds a table, delimited, of fixed widths, JSON Lines or made from a sheet: its header
//! and its rows.
//!
//! The usual CSV libraries accept any quoting without a word, so one stray quote swallows the
//! rows after it. This parser makes it cost one row, and knows each record's line.

mod advice;
mod blocks;
mod defect;
mod detect;
mod dialect;
mod encoding;
mod file_start;
mod fixed_width;
mod header;
mod header_matcher;
mod json;
mod non_data;
mod other_kinds;
mod records;
mod reshaping;
mod rewritten;
mod rows;
mod sample;
mod sheet;
#[cfg(test)]
mod tests;

pub use blocks::{Block, Blocks};
pub use defect::Defect;
pub use dialect::{Dialect, Split};
pub use encoding::{State, TextDecoder, count_lines};
pub use fixed_width::Widths;
pub use header::{Header, HeaderOptions, TableFormat};
pub use header_matcher::{Fields, Matcher};
pub use json::syntax_error;
pub use other_kinds::{OtherKind, describe_kind, other_kind};
pub use records::{Record, Records};
pub use reshaping::{AddedField, Reshaping};
pub use rewritten::put_rewritten_field;
pub use rows::Rows;
pub use sheet::{CELL_SEPARATOR, Grid, GridWriter, Merge, Tag, put_exact_text, put_text};
