//! What is particular to MySQL and MariaDB.

mod connecting;
mod tables;
mod values;
