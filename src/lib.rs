//! Loads the files that other systems deliver into database tables: under a contract, atomically
//! and once, with every row accounted for.
//!
//! A [`Project`] is a folder with contracts in `feeds/`. [`Project::run`] loads what has arrived
//! for them, and [`Project::load`] loads given files, with a contract or with none.
//!
//! ```
//! use loadgate::{LoadOptions, Project, Status};
//!
//! # let folder = tempfile::tempdir()?;
//! # let folder = folder.path();
//! std::fs::write(folder.join("stock.csv"), "Item,Quantity\nbolt,40\nnut,75\n")?;
//! let project = Project::open(folder)?;
//!
//! let report = project.load(&["stock.csv"], &LoadOptions::default())?;
//! assert_eq!(report.loads[0].status, Status::Published);
//! assert_eq!(report.loads[0].rows_loaded, 2);
//!
//! let again = project.load(&["stock.csv"], &LoadOptions::default())?;
//! assert_eq!(again.loads[0].status, Status::Skipped);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A bad file is not an [`Error`]. It is a [`Load`] whose [`Status`] is held or refused, with the
//! reason, and its table is untouched. [`Project::approve`] and [`Project::discard`] decide on it.
//!
//! # From async code
//!
//! Every method blocks, and the network clients run on a Tokio runtime of their own. So call the
//! library on a thread that may block, and never directly in a task:
//!
//! ```
//! use std::sync::Arc;
//!
//! async fn run(project: Arc<loadgate::Project>) -> loadgate::Result<loadgate::Report> {
//!     tokio::task::spawn_blocking(move || project.run(&Default::default()))
//!         .await
//!         .expect("the run panicked")
//! }
//! ```
//!
//! Drop the [`Project`] on such a thread too, since that closes its connections. The library sets
//! no panic hook, signal handler or allocator.

// A build that leaves out a feature has no use for some of the code that the features share.
#![cfg_attr(
    not(all(
        feature = "duckdb",
        feature = "mysql",
        feature = "postgres",
        feature = "server",
        feature = "sftp",
        feature = "trino"
    )),
    allow(dead_code, unused_imports)
)]

mod archive;
#[doc(hidden)]
pub mod cli;
mod client;
mod config;
mod destination;
mod engine;
mod expr;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzz;
mod ledger;
mod library;
mod mail;
mod model;
mod net;
mod project;
mod read;
#[cfg(feature = "server")]
mod server;
mod source;
mod sql;
#[cfg(test)]
mod test_servers;
mod write;

pub use config::Contract;
pub use config::standards::{ExportedContract, Standard};
pub use engine::commands::diff::DiffOptions;
pub use engine::commands::erase::EraseOptions;
pub use engine::commands::load::LoadOptions;
pub use engine::commands::replay::ReplayOptions;
pub use engine::commands::rollback::RollbackOptions;
pub use engine::commands::run::RunOptions;
pub use engine::commands::test::TestOptions;
pub use engine::operator_decision::OperatorDecision;
pub use engine::query::wait::WaitOptions;
pub use library::Project;
pub use model::decision::Mode;
pub use model::{
    ChangedRow, ChangedVerdict, CheckResult, Diff, Difference, DifferenceKind, Erased, ErasedFile,
    Error, ErrorKind, FeedState, FeedStatus, Late, Load, Member, Objection, Overview, ProcessRun,
    ProcessState, ProcessStatus, Pruned, ReasonCode, Reject, Report, Result, RowChange, RuleCount,
    Status, TestReport, Unmatched, Waiting,
};

/// Property tests draw the same cases on every run.
#[cfg(test)]
fn seeded_cases(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(20_260_314);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
