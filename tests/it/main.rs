//! Runs the built program as a user would. All the tests share one binary, since linking is slow.

// The tests use signals, a POSIX shell and Unix servers.
#![cfg(unix)]

#[macro_use]
mod support;

mod alerts;
mod archive;
mod backlogs;
mod change_feeds;
mod checks;
mod commands;
mod compatibility;
mod compressed;
mod config;
mod contract_tests;
mod control_totals;
mod crash;
mod deadlines;
mod decisions;
mod deliveries;
mod diff;
mod docs;
mod documents;
mod dry_runs;
mod duckdb;
mod encrypted;
mod environments;
mod erasure;
mod exact_values;
mod export;
mod expressions;
mod finding_tables;
mod first_steps;
mod fixed_width;
mod folders;
mod formats;
mod groups;
mod held;
mod history_tables;
mod identity;
mod inference;
mod library;
mod long_run;
mod masks;
mod mysql;
mod pages;
mod postgres;
mod processes;
mod references;
mod remote;
mod renames;
mod reshaping;
mod restores;
mod row_rules;
mod rows;
mod rules;
mod schema_files;
mod secrets;
mod serve;
mod sources;
mod sqlite;
mod standards;
mod table_changes;
mod tables;
mod trino;
mod undo;
mod usual;
mod wait;
mod workbooks;
