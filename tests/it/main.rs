//! Drives the built program as a user would. One binary, since each costs a link.

#[macro_use]
mod support;

mod commands;
mod config;
mod crash;
mod deliveries;
mod docs;
mod formats;
mod inference;
mod library;
mod postgres;
mod rows;
mod sources;
mod sqlite;
mod tables;
