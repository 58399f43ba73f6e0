//! Clients for other machines and programs.
//!
//! Callers use them from ordinary threads. The async ones run on one shared runtime, through
//! [`block_on`], which the SFTP source and the server use too.

#[cfg_attr(not(feature = "s3"), path = "bucket/disabled.rs")]
mod bucket;
#[cfg(feature = "ftp")]
mod ftp;
mod http;
#[cfg(feature = "imap")]
mod imap;
mod mail;
#[cfg(feature = "server")]
pub mod oidc;
mod process_variables;
pub mod program;
mod retry;
mod runtime;
mod server_settings;
#[cfg(feature = "sftp")]
mod ssh;
mod tls;
#[cfg(feature = "trino")]
pub mod trino;
mod web;

pub use self::bucket::{Bucket, Object};
#[cfg(feature = "ftp")]
pub use self::ftp::{FtpConnection, FtpTarget};
pub use self::http::{http_client, post_json, read_ca_certificates, root_cause, tls_provider};
#[cfg(feature = "imap")]
pub use self::imap::{ImapTarget, MailEntry, Mailbox};
pub use self::mail::Mailer;
pub use self::process_variables::process_variables;
pub use self::retry::{RetryError, retry, retry_delay};
pub use self::runtime::{block_on, on_signal};
pub use self::server_settings::ServerSettings;
#[cfg(feature = "sftp")]
pub use self::ssh::{SshConnection, SshTarget};
pub use self::web::WebClient;
