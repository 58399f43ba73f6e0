//! Decides what happens to a recorded load: the order of a queue, and the evaluation of each load.
//! Nothing here writes to the ledger.

pub mod checks;
pub mod context;
pub mod decide;
pub mod evaluate;
pub mod grown_file;
pub mod history;
pub mod job;
pub mod objections;
pub mod past_load;
pub mod plan;
pub mod predicted_history;
pub mod queue;
pub mod read_and_stage;
pub mod references;
pub mod unpack;
pub mod unrelated_history;
pub mod versions;

#[cfg(test)]
mod tests;
