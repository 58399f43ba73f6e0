//! What is particular to Trino. The tests that every destination passes are elsewhere.

mod connecting;
mod tables;
mod workers;
