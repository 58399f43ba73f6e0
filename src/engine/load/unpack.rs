//! Unpacks a delivery's files and hashes their content, by which a file that was packed in another
//! way is still known as a duplicate.

use std::sync::Arc;

use crate::config::Contract;
use crate::model::{DeliveredFile, ErrorKind, ReasonCode, Result};
use crate::read::Open;
use crate::read::container::{Contents, ReadContext};

/// While this value is alive, reading the same files does not unpack them again.
pub type Unpacked = Vec<Arc<Contents>>;

/// Unpacks the files, and stores the hashes of its parts in each.
pub fn unpack(
    files: &mut [DeliveredFile],
    contract: &Contract,
    read_context: &ReadContext,
    open: &Open,
) -> Result<Unpacked> {
    let is_set = files.len() > 1;
    let unpack_one = |file: &mut DeliveredFile| {
        let contents = read_context.contents(file, open, &contract.spec);
        let contents =
            contents.map_err(|error| if is_set { error.at(&file.path) } else { error })?;
        // The hashes are of what was delivered, which an erasure's copy no longer gives.
        if file.rewritten.is_none() || file.parts.is_empty() {
            file.parts = contents.hash(file)?.unwrap_or_default();
        }
        Ok(contents)
    };
    files.iter_mut().map(unpack_one).collect()
}

/// Unpacks a published load's files, unless they have their hashes. A file that is gone from the
/// archive gets none.
pub fn unpack_published(
    files: &mut [DeliveredFile],
    contract: &Contract,
    read_context: &ReadContext,
    open: &Open,
) -> Result<()> {
    if files.iter().all(|file| !file.parts.is_empty()) {
        return Ok(());
    }
    match unpack(files, contract, read_context, open) {
        // Another try may succeed, so this failure must not be taken for a missing file.
        Err(error) if error.kind() == ErrorKind::Failed && error.code() != ReasonCode::CopyLost => {
            Err(error)
        }
        _ => Ok(()),
    }
}
