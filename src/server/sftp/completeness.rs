//! Judges whether a file that a client has closed is whole.
//!
//! SFTP has no request that says so, and `sftp`, curl, lftp and Paramiko all close a file that they
//! have stopped sending. How soon they then disconnect says nothing: it is the same for a whole
//! file. What is left is the size and attributes that a client sets, the lengths of its writes, and
//! a rename.

use std::collections::BTreeMap;

use crate::ledger::Doubt;

/// The length of a write that the server asks for. It is a prime, so that a whole file of
/// fixed-length records is no more likely than any other to end with a full write.
pub const WRITE_BYTES: u64 = 65_521;
/// A client that writes less than this at a time is writing lines, and not a buffer.
const MIN_BUFFER_BYTES: u64 = 1 << 10;
/// The smallest buffer that a client has by default.
const MIN_DEFAULT_BUFFER_BYTES: u64 = 16 << 10;
/// A client splits its buffers into writes of only a few lengths.
const MAX_LENGTHS: usize = 16;

/// What a client's requests show about the end of one file.
#[derive(Default)]
pub struct Evidence {
    size_at_open: Option<u64>,
    /// The size that the client set last, as scp and lftp do after their last write.
    size_set: Option<u64>,
    /// Whether the client sets a whole file's attributes before it closes it, and has yet to.
    awaits_attributes: bool,
    /// The doubt about the earlier file that this one starts as a copy of.
    inherited: Option<Doubt>,
    bytes_written: u64,
    /// The number of writes of each length.
    lengths: BTreeMap<u64, u64>,
    /// The end and the length of the write that reaches furthest.
    last_write: (u64, u64),
}

impl Evidence {
    pub fn new(client: Client, size_at_open: Option<u64>, inherited: Option<Doubt>) -> Self {
        Self {
            // Some clients give 0 for a size that they do not know.
            size_at_open: size_at_open.filter(|size| *size > 0),
            awaits_attributes: client == Client::Lftp,
            inherited,
            ..Self::default()
        }
    }

    /// Records that the client has set attributes, which may include the size.
    pub fn add_attributes(&mut self, size: Option<u64>) {
        self.awaits_attributes = false;
        self.size_set = size.or(self.size_set);
    }

    /// Records a write that ends at byte `end` of the file.
    pub fn add_write(&mut self, end: u64, length: u64) {
        self.bytes_written += length;
        self.last_write = self.last_write.max((end, length));
        if self.lengths.len() < MAX_LENGTHS || self.lengths.contains_key(&length) {
            *self.lengths.entry(length).or_default() += 1;
        }
    }

    /// Records that the client resumes the earlier file, whose end then no longer matters.
    pub fn add_resume(&mut self) {
        self.inherited = None;
    }

    /// Returns the reason to doubt that a file of this size is whole, if there is one.
    pub fn doubt(&self, size: u64) -> Option<Doubt> {
        if self.size_at_open.is_some_and(|declared| size < declared) {
            Some(Doubt::ShorterThanDeclared)
        } else if [self.size_at_open, self.size_set].contains(&Some(size)) {
            None
        } else if self.awaits_attributes {
            Some(Doubt::NotFinished)
        } else if self.ends_with_full_buffer() {
            Some(Doubt::EndsWithFullBuffer)
        } else {
            self.inherited
        }
    }

    /// A client stops between two buffers. A whole file almost always ends with a part of a
    /// buffer, and so with a write whose length no other write had.
    fn ends_with_full_buffer(&self) -> bool {
        let (_, length) = self.last_write;
        let is_repeated = self.lengths.get(&length).is_some_and(|writes| *writes > 1);
        let total = self.bytes_written;
        let is_one_buffer =
            total == WRITE_BYTES || total >= MIN_DEFAULT_BUFFER_BYTES && total.is_power_of_two();
        is_repeated && length >= MIN_BUFFER_BYTES || is_one_buffer
    }
}

/// The kind of client, as far as it matters to what its requests show.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Client {
    /// After Ctrl-C, `sftp` goes on with the next command of its batch, which may be the rename.
    OpenSsh,
    /// It sets the attributes of each file that it has sent in full. With a low rate limit, its
    /// writes have no regular length.
    Lftp,
    Other,
}

impl Client {
    pub fn of(ssh_id: &[u8]) -> Self {
        if ssh_id.starts_with(b"SSH-2.0-OpenSSH") {
            Self::OpenSsh
        } else {
            Self::Other
        }
    }

    /// lftp connects with OpenSSH's `ssh`. Unlike `sftp`, it asks for a version of SFTP after 3.
    pub fn with_sftp_version(self, version: u32) -> Self {
        if self == Self::OpenSsh && version > 3 {
            Self::Lftp
        } else {
            self
        }
    }

    /// Returns whether a rename by this client shows that a file with this doubt is whole.
    pub fn resolves_by_renaming(self, doubt: Doubt) -> bool {
        match doubt {
            Doubt::NotRenamed => true,
            Doubt::EndsWithFullBuffer => self == Self::Other,
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the doubt about a file that was sent in buffers, each split into writes.
    fn doubt_after(
        mut evidence: Evidence,
        size: u64,
        (buffer, write): (u64, u64),
    ) -> Option<Doubt> {
        let mut end = 0;
        while end < size {
            let length = write.min(buffer - end % buffer).min(size - end);
            end += length;
            evidence.add_write(end, length);
        }
        evidence.doubt(size)
    }

    const CURL: (u64, u64) = (65_536, 30_000);
    const CLIENTS: [(u64, u64); 4] = [
        CURL,
        (32_768, 32_768),
        (131_072, 131_072),
        (WRITE_BYTES, WRITE_BYTES),
    ];

    #[test]
    fn a_file_that_stops_after_any_number_of_buffers_is_doubted() {
        for client @ (buffer, _) in CLIENTS {
            for buffers in 1..40 {
                let doubt = doubt_after(Evidence::default(), buffers * buffer, client);
                assert_eq!(doubt, Some(Doubt::EndsWithFullBuffer), "{client:?}");
            }
        }
        assert!(doubt_after(Evidence::default(), 10_000, (5000, 5000)).is_some());
        assert!(doubt_after(Evidence::default(), 65_536 + 30_000, CURL).is_some());
    }

    #[test]
    fn few_whole_files_are_doubted() {
        let doubted = |client @ (buffer, _): (u64, u64)| {
            (5 * buffer..6 * buffer)
                .filter(|size| doubt_after(Evidence::default(), *size, client).is_some())
                .count()
        };
        assert_eq!(CLIENTS.map(doubted), [5, 1, 1, 1]);
        assert_eq!(doubt_after(Evidence::default(), 8000, (80, 80)), None);
    }

    #[test]
    fn a_declared_size_decides() {
        let declared =
            |size| doubt_after(Evidence::new(Client::Other, Some(size), None), 65_536, CURL);
        assert_eq!(declared(65_536), None);
        assert_eq!(declared(65_537), Some(Doubt::ShorterThanDeclared));
        assert_eq!(declared(0), Some(Doubt::EndsWithFullBuffer));

        let mut truncated = Evidence::new(Client::Other, Some(100), None);
        truncated.add_write(50, 50);
        truncated.add_attributes(Some(50));
        assert_eq!(truncated.doubt(50), Some(Doubt::ShorterThanDeclared));
    }
}
