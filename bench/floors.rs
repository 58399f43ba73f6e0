//! What PostgreSQL alone takes for a job, given rows that are already in its binary format. No
//! loader on one connection can be faster.

use crate::harness::Database::Postgres;
use crate::harness::{Harness, Measurement};
use crate::jobs::copy;

/// Fills the table, and returns a command that copies the same rows into it from a binary file.
fn prepare(harness: &Harness, options: &str) -> String {
    copy(harness);
    let file = harness.project().join("sales.bin");
    let file = file.display();
    harness.psql(&[&format!("\\copy sales to '{file}' binary")]);
    format!("\\copy sales from '{file}' (format binary{options})")
}

pub fn binary_copy(harness: &Harness) -> Measurement {
    let copy = prepare(harness, ", freeze");
    harness.psql(&["truncate sales"]);
    harness.flush(Postgres);
    harness.psql(&["begin", "truncate sales", &copy, "commit"])
}

pub fn delete_and_binary_copy(harness: &Harness) -> Measurement {
    let copy = prepare(harness, "");
    harness.flush(Postgres);
    harness.psql(&["begin", "delete from sales", &copy, "commit"])
}
