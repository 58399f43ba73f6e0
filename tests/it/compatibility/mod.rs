//! What an earlier release stored still opens, and what was written against it still works.

mod formats;
mod interface;
mod library;
