//! The project's settings and its contracts.
//!
//! These types are the one source of the parser, the JSON Schemas and the reference page, so
//! their doc comments are written for the person who edits the files.

mod columns;
mod contract;
mod document;
mod files;
mod format;
mod lint;
mod pattern;
pub mod reference;
mod scalars;
mod settings;
mod table;

pub use columns::{ColumnSpec, Meta};
pub use contract::{Contract, Terms};
pub use files::{AfterLoad, DateFrom, Files, Marker, Window};
pub use format::{DateOrder, ExtraColumns, Format};
pub use lint::lint_project;
pub use pattern::Pattern;
pub use scalars::{Expanded, When};
pub use settings::{DestinationSettings, Limits, PoolSettings, Settings};
pub use table::{Duplicates, EmptyKeys};
