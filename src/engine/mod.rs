//! The pipeline. Every way in archives a file, records it, and then works through its queue.
//!
//! ```text
//! commands, push, service -> intake -> worker -> load: decide, read, check
//!                                             -> commit: publish and record
//!                                             -> processes -> monitor
//! ```

pub mod commands;
pub mod commit;
#[cfg(feature = "server")]
pub mod contract_form;
mod environment;
pub mod erasure;
pub mod intake;
mod json_text;
pub mod load;
mod loaded_tables;
pub mod monitor;
pub mod operator_decision;
pub mod processes;
pub mod push;
pub mod query;
#[cfg(feature = "server")]
pub mod service;
pub mod session;
#[cfg(feature = "server")]
pub mod source_form;
pub mod verify;
pub mod worker;
