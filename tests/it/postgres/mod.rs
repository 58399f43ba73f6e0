//! What is particular to PostgreSQL.

mod connecting;
mod sharing;
mod tables;
