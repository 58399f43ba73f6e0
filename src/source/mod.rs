//! The places that files come from: a folder, a bucket, a file server, a web server or a mailbox.
//!
//! A source lists, reads and removes files. The engine decides what to do with them.

mod bucket;
#[cfg(all(
    test,
    feature = "ftp",
    feature = "imap",
    feature = "s3",
    feature = "sftp"
))]
mod conformance;
#[cfg(any(feature = "ftp", feature = "sftp"))]
mod download;
mod folder;
#[cfg(feature = "ftp")]
mod ftp;
mod https;
mod ignored_names;
#[cfg(feature = "imap")]
mod imap;
#[cfg(any(feature = "ftp", feature = "sftp"))]
mod kept_copies;
mod listing;
mod names;
mod outbox;
mod removal;
mod scan_cache;
mod scanned_bytes;
#[cfg(feature = "sftp")]
mod sftp;
mod url_template;

use std::io::Read;

pub use self::folder::{FolderSource, partial_file};
#[cfg(feature = "ftp")]
pub use self::ftp::FtpSource;
pub use self::https::HttpsSource;
pub use self::ignored_names::is_ignored_name;
#[cfg(feature = "imap")]
pub use self::imap::ImapSource;
#[cfg(any(feature = "ftp", feature = "sftp"))]
pub use self::kept_copies::WithKeptCopies;
pub use self::listing::{ListedFile, ListedMail, Scan, Unreadable, UnreadableKind};
pub use self::names::path_to_text;
pub use self::outbox::Outbox;
pub use self::removal::interrupted_removal;
pub use self::scan_cache::ScanCache;
#[cfg(feature = "sftp")]
pub use self::sftp::SftpSource;
pub use self::url_template::UrlTemplate;
use crate::model::Result;

/// Reads a file's bytes. After an interrupted transfer it is called again, and starts over.
pub type Consumer<'a> = &'a mut dyn FnMut(&mut dyn Read) -> Result<()>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadOutcome {
    /// The bytes were those of the listed version, from start to end.
    Whole,
    /// The bytes were whole, and the server no longer shows the file. Some banks' servers remove a
    /// file once it is read.
    #[cfg_attr(
        not(any(feature = "ftp", feature = "sftp")),
        allow(dead_code, reason = "only a file server does that")
    )]
    WholeAndRemoved,
    /// The source no longer has the listed version. Any bytes that came must not be used.
    Changed,
}

impl ReadOutcome {
    fn whole_if(is_unchanged: bool) -> Self {
        if is_unchanged {
            Self::Whole
        } else {
            Self::Changed
        }
    }
}

#[derive(Clone, Copy)]
pub enum Removal<'a> {
    Delete,
    /// Moves the file below this folder of the source. It gets a new name if its own is taken.
    MoveInto(&'a str),
}

/// Every implementation must pass the tests in `conformance`.
pub trait Source: Send + Sync {
    /// Lists the files down to `depth` folders, or at any depth. Hidden folders are left out.
    fn scan(&self, depth: Option<usize>) -> Result<Scan>;

    /// Lists the same files as [`Source::scan`], and ignores the entries that cannot be read.
    fn list(&self, depth: Option<usize>) -> Result<Vec<ListedFile>> {
        Ok(self.scan(depth)?.files)
    }

    fn read(&self, file: &ListedFile, consume: Consumer) -> Result<ReadOutcome>;

    /// Returns whether the file's server has removed it, so that only a copy on this machine is
    /// left. Removing the file then removes that copy.
    fn is_kept_copy(&self, _file: &ListedFile) -> bool {
        false
    }

    /// Removes the file if it is still the listed version, and returns whether it was. Given the
    /// temporary file of an [`interrupted_removal`], this finishes that removal.
    fn remove(&self, file: &ListedFile, removal: Removal) -> Result<bool>;
}
