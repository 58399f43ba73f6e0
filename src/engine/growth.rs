//! Tells a file that has grown, and so repeats rows, from one that has only new ones.

use std::io::Read;

use sha2::{Digest, Sha256};

use super::assess::Job;
use super::session::View;
use crate::config::Marker;
use crate::model::decision::Prior;
use crate::model::{Delivered, LoadId, Result};

/// Bytes that were published: a version, or one file of a set's.
struct Earlier {
    load: LoadId,
    size: u64,
    sha256: String,
}

impl View<'_> {
    /// The standing version that the load holds and goes on from.
    pub fn grown_from(&self, job: Job, history: &[Prior]) -> Result<Option<LoadId>> {
        let arrived = &job.entry.arrived;
        // Every file begins with an earlier one's bare header, and that repeats no row.
        let versions = history.iter().filter(|prior| {
            prior.stands_for(&arrived.delivery)
                && prior.rows > 0
                && prior.sha256 != job.entry.load.sha256
        });
        let in_sets = matches!(job.contract.terms.files.marker, Some(Marker::Set(_)));
        for file in &arrived.files {
            let mut earlier = Vec::new();
            for Prior { id: load, size, sha256, .. } in versions.clone().cloned() {
                match self.ledger.filter(|_| in_sets) {
                    None => earlier.push(Earlier { load, size, sha256 }),
                    Some(ledger) => {
                        let members = ledger.entry(load)?.arrived.files.into_iter();
                        let alike =
                            members.filter(|it| it.path == file.path || it.sha256 == file.sha256);
                        earlier.extend(alike.map(|it| Earlier {
                            load,
                            size: it.size,
                            sha256: it.sha256,
                        }));
                    }
                }
            }
            if let Some(load) = begins_with(job, file, earlier)? {
                return Ok(Some(load));
            }
        }
        Ok(None)
    }
}

/// Reads the file once, however many there are to compare it with.
fn begins_with(job: Job, file: &Delivered, mut earlier: Vec<Earlier>) -> Result<Option<LoadId>> {
    earlier.retain(|it| it.size <= file.size);
    if earlier.is_empty() {
        return Ok(None);
    }
    earlier.sort_by_key(|it| it.size);
    let (mut bytes, mut hash, mut chunk) = ((job.open)(file)?, Sha256::new(), Vec::new());
    let (mut done, mut found) = (0, None);
    for Earlier { load, size, sha256 } in earlier {
        while bytes.by_ref().take((size - done).min(1 << 18)).read_to_end(&mut chunk)? > 0 {
            hash.update(&chunk);
            done += chunk.len() as u64;
            chunk.clear();
        }
        if hex::encode(hash.clone().finalize()) == sha256 {
            found = Some(load);
        }
    }
    Ok(found)
}
