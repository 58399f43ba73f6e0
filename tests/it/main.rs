//! Drives the built program as a user would. One binary, since each costs a link.

#[macro_use]
mod support;

mod archive;
mod checks;
mod commands;
mod config;
mod control;
mod crash;
mod deliveries;
mod docs;
mod formats;
mod held;
mod inference;
mod library;
mod postgres;
mod rows;
mod rules;
mod sources;
mod sqlite;
mod tables;
mod undo;
