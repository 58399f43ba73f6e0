//! Turns delivered files into typed batches of rows, and rejects. It uses no database or network.
//!
//! [`container`] finds the tables in a file, with `documents` for JSON, XML, HTML and Parquet.
//! `formats` splits their text into records, `infer` chooses the column types, and `convert` makes
//! typed rows, with [`values`] for each field. `reader` runs these steps for a load.

mod columns;
pub mod container;
mod convert;
mod documents;
mod formats;
mod infer;
pub mod keys;
mod lint;
mod lookups;
mod masks;
pub mod partitions;
mod reader;
mod stored_values;
pub mod values;

pub use self::columns::{Known, ROW_NUMBER};
pub use self::container::Open;
pub use self::convert::ErasedRow;
pub use self::infer::readings;
pub use self::lint::lint_values;
pub use self::lookups::{Lookups, ReferenceLookup, ReferredValues, value_hash};
pub use self::masks::MaskingKey;
pub use self::reader::{FileCopy, ReadSummary, Reader, Request};
pub use self::stored_values::StoredValues;
