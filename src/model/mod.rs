//! Values, loads, statuses, and the decision of what becomes of a file. No I/O.

mod batch;
mod column;
pub mod decision;
mod delivery;
mod error;
mod load;
mod name;
pub mod wording;

pub use batch::{Batch, Cell, Position, Prepare, Sink, Span, quotient};
pub use column::{Capacity, Column, ColumnType, KnownColumn};
pub use delivery::{Delivered, Moment, NameFacts};
pub(crate) use error::failpoint;
pub use error::{Error, ErrorKind, Result};
pub use load::{CheckResult, Load, LoadId, Reject, Status};
pub use name::{TableName, distinct_names, match_key, snake_case};
