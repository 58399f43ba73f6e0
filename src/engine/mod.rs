//! The pipeline. Every way in archives a file, records it, and then works through its queue.
//!
//! ```text
//! run, load -> intake -> queue -> pipeline: decide, read, stage, judge, publish
//!                                -> processes -> tidy -> deadlines, alerts
//! ```

mod adhoc;
mod alerts;
mod arrivals;
mod assess;
mod checks;
mod deadlines;
mod dry_run;
mod export;
mod faults;
mod fetch;
mod fit;
mod growth;
mod init;
mod inspect;
mod intake;
mod keeping;
mod load;
mod pipeline;
mod places;
mod processes;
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
mod status;
mod study;
mod tidy;
mod trace;
mod validate;

pub use export::ExportOptions;
pub use load::LoadOptions;
pub use processes::ProcessRun;
pub use progress::{Progress, Step};
pub use project::Project;
pub use report::{Late, Report, Waiting};
pub use run::RunOptions;
pub use status::{FeedStatus, Overview, ProcessStatus};

pub use settle::Ruling;
