//! `serve`, and each way of pushing a file to it.

mod http;
mod mail;
mod service;
mod sftp;
mod upload;
mod work;
