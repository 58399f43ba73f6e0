//! The statements that every SQL database with transactions shares.
//!
//! A database implements [`Dialect`], for the SQL text that it spells in its own way, and
//! [`Driver`], for the steps that it does in its own way. [`SqlDestination`] makes a
//! [`Destination`](super::Destination) of the two. Nothing here tests which database it is on.
//!
//! A database that does not hold the ledger also implements [`OwnTransactions`].
//!
//! In every statement, `t` is the table and `s` is the staged rows.

mod destination;
mod dialect;
mod draft;
mod driver;
mod foreign_keys;
mod key_index;
mod merge;
mod predict;
mod publish;
mod schema_changes;
mod separate_commit;
pub mod text;
mod undo;
mod working_tables;
mod write_checks;

pub use self::destination::SqlDestination;
pub use self::dialect::{Clauses, Dialect, RowVersions};
pub use self::driver::{Driver, JoinKind, OwnTransactions};
pub use self::predict::Prediction;
pub use self::working_tables::WorkingTableList;
pub use self::write_checks::rejected_row_error;
