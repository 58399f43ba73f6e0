//! The pipeline. Every way in archives a file, records it, and then works through its queue.
//!
//! ```text
//! run, load -> intake -> queue -> pipeline: decide, read, stage, judge, publish -> tidy
//! ```

mod adhoc;
mod arrivals;
mod assess;
mod checks;
mod dry_run;
mod export;
mod fetch;
mod fit;
mod growth;
mod init;
mod inspect;
mod intake;
mod keeping;
mod load;
mod pipeline;
mod progress;
mod project;
mod publish;
mod queue;
mod recall;
mod replay;
mod report;
mod rollback;
mod run;
mod schemas;
mod select;
mod session;
mod settle;
mod study;
mod tidy;
mod validate;

pub use export::ExportOptions;
pub use inspect::{FeedStatus, Overview};
pub use load::LoadOptions;
pub use progress::{Progress, Step};
pub use project::Project;
pub use report::{Report, Waiting};
pub use run::RunOptions;

pub use settle::Ruling;
