//! Drives the built program as a user would. One binary, since each costs a link.

#[macro_use]
mod support;

mod commands;
mod config;
mod deliveries;
mod docs;
mod formats;
mod inference;
mod library;
mod rows;
mod sources;
mod sqlite;
mod tables;
