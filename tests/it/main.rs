//! Drives the built program as a user would. One binary, since each costs a link.

#[macro_use]
mod support;

mod alerts;
mod archive;
mod checks;
mod commands;
mod config;
mod control;
mod crash;
mod deadlines;
mod deliveries;
mod docs;
mod export;
mod fixed;
mod folders;
mod foreign;
mod formats;
mod held;
mod inference;
mod library;
mod packed;
mod pages;
mod postgres;
mod processes;
mod remote;
mod rows;
mod rules;
mod secrets;
mod serve;
mod sources;
mod sqlite;
mod tables;
mod trino;
mod undo;
mod workbooks;
