//! The commands that load, change or write out data, or that say what they would do. Each has a
//! module.

pub mod add_to_trace;
pub mod approve;
pub mod contract_export;
pub mod decide_all;
pub mod diff;
pub mod dry_run;
pub mod erase;
pub mod export;
pub mod fetch;
pub mod init;
pub mod load;
pub mod replay;
pub mod retry;
pub mod rollback;
pub mod run;
pub mod test;
pub mod validate;
pub mod validate_project;

use crate::engine::commit::Committer;
use crate::engine::erasure::Eraser;
use crate::engine::intake::delivery_records::DeliveryRecords;
use crate::engine::session::Session;
use crate::engine::verify::Verifier;
use crate::ledger::{Lock, Queue};
use crate::model::{Load, Result};

/// Runs an operator's command under a queue's lock, after crash recovery. If recovery finds that an
/// earlier command's commit took effect, `work` is given that load.
fn with_queue_lock<T>(
    session: &Session,
    queue: &Queue,
    work: impl FnOnce(&dyn Lock, Option<Load>) -> Result<T>,
) -> Result<T> {
    let lock = session.ledger.lock_queue(queue)?;
    let recovered = Committer::new(session).recover(queue)?.pop();
    // After a restore, only the archive may know of an erasure. If it cannot be reached, the
    // command goes on, and the next run erases whatever it brought back.
    let _ = DeliveryRecords::new(session).read_delivery_records();
    Eraser::new(session).finish_interrupted(queue, &*lock)?;
    let result = work(&*lock, recovered);
    // If this cleanup or check fails, the working table or difference stays listed for the next
    // run.
    let _ = Committer::new(session).drop_working_tables(queue, &*lock);
    let _ = Verifier::new(session).recheck_open_differences(queue);
    result
}
