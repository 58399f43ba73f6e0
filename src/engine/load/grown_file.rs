//! Detects a file that is an earlier version with more rows at the end.

use std::io::Read;

use sha2::{Digest, Sha256};

use super::context::LoadContext;
use super::job::Job;
use super::unpack::unpack_published;
use crate::model::decision::Prior;
use crate::model::{ContentHash, DeliveredFile, LoadId, Result};

/// A file, an archive member or a sheet of a published load.
struct PublishedPart {
    load: LoadId,
    /// The name is `None` if the load has only this part.
    name: Option<String>,
    content: ContentHash,
}

fn part_name(file: &DeliveredFile, name: &str) -> String {
    if name.is_empty() {
        file.path.clone()
    } else {
        name.to_owned()
    }
}

/// Lists the parts of a published load's files. A file that could not be unpacked is one part.
fn published_parts(load: LoadId, files: &[DeliveredFile]) -> Vec<PublishedPart> {
    let has_one_part = files.len() == 1 && files[0].parts.len() <= 1;
    let mut parts = Vec::new();
    for file in files {
        let mut add = |name: &str, content| {
            let name = if has_one_part {
                None
            } else {
                Some(part_name(file, name))
            };
            parts.push(PublishedPart {
                load,
                name,
                content,
            });
        };
        for part in &file.parts {
            add(&part.name, part.content.clone());
        }
        if file.parts.is_empty() {
            add("", file.delivered());
        }
    }
    parts
}

/// Returns the published version of the same delivery whose bytes are a prefix of this load's.
/// Appending both would repeat rows. The load's own files must have been unpacked.
pub fn grown_from(context: &LoadContext, job: Job, history: &[Prior]) -> Result<Option<LoadId>> {
    let identity = job.record.identity();
    let read_context = &context.runtime.read_context;
    if identity.content_sha256.is_none() {
        return Ok(None);
    }
    // Every file begins with an earlier one's bare header, and that repeats no row.
    let is_version = |prior: &&Prior| {
        prior.is_current_version_of(&identity.delivery)
            && prior.rows > 0
            && !prior.identity.has_content_of(&identity)
    };
    let mut published = Vec::new();
    for version in history.iter().filter(is_version) {
        let mut files = version.identity.files.clone();
        unpack_published(&mut files, job.contract, read_context, job.open)?;
        published.extend(published_parts(version.id, &files));
    }
    if published.is_empty() {
        return Ok(None);
    }
    for file in &identity.files {
        let contents = read_context.contents(file, job.open, &job.contract.spec)?;
        for part in &contents.parts {
            let Some(own) = file.parts.iter().find(|own| own.name == part.name()) else {
                continue;
            };
            let may_be_its_start = |earlier: &&PublishedPart| {
                let is_alike = earlier
                    .name
                    .as_ref()
                    .is_none_or(|name| *name == part_name(file, &own.name));
                (is_alike && earlier.content.size <= own.content.size)
                    || earlier.content == own.content
            };
            let earlier: Vec<_> = published.iter().filter(may_be_its_start).collect();
            if !earlier.is_empty()
                && let Some(load) = begins_with(&mut part.open(file, job.open)?, earlier)?
            {
                return Ok(Some(load));
            }
        }
    }
    Ok(None)
}

/// Returns the load with the longest part that is a prefix of `bytes`. The bytes are read only
/// once.
fn begins_with(bytes: &mut dyn Read, mut earlier: Vec<&PublishedPart>) -> Result<Option<LoadId>> {
    earlier.sort_by_key(|part| part.content.size);
    let mut hash = Sha256::new();
    let mut chunk = Vec::new();
    let mut done = 0;
    let mut found = None;
    for PublishedPart { load, content, .. } in earlier {
        while bytes
            .take((content.size - done).min(1 << 18))
            .read_to_end(&mut chunk)?
            > 0
        {
            hash.update(&chunk);
            done += chunk.len() as u64;
            chunk.clear();
        }
        if hex::encode(hash.clone().finalize()) == content.sha256 {
            found = Some(*load);
        }
    }
    Ok(found)
}
