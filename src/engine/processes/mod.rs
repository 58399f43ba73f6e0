//! Processes: the SQL scripts and commands that run after feeds have loaded.

mod on_demand;
mod placement;
pub mod readiness;
pub mod remote;
pub mod run_recorder;
mod runner;

pub use self::on_demand::{request_run, run_processes};
pub use self::placement::{local_processes_after, runs_here};
pub use self::runner::ProcessRunner;
use crate::ledger::{Run, RunStatus};
use crate::model::ProcessRun;

impl From<Run> for ProcessRun {
    fn from(run: Run) -> Self {
        let status = if run.status == RunStatus::Succeeded {
            "succeeded"
        } else {
            "failed"
        };
        Self {
            name: run.process,
            status: status.to_owned(),
            reason: run.reason,
            run_id: run.id,
            load_ids: run.inputs.load_ids,
        }
    }
}
