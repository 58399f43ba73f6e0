//! A prefix in an S3 bucket, as a source.

use std::io::Read;

use super::{Listed, Source, free_name};
use crate::model::Result;
use crate::net::{Bucket, Object};

fn tag_of(file: &Listed) -> &str {
    file.version.strip_prefix(&file.path).and_then(|rest| rest.splitn(4, ':').last()).unwrap_or("")
}

fn is_current(bucket: &Bucket, file: &Listed) -> Result<bool> {
    Ok(bucket
        .head(&file.path)?
        .is_some_and(|now| now.tag.trim_matches('"') == tag_of(file).trim_matches('"')))
}

impl Source for Bucket {
    fn list(&self, depth: Option<usize>) -> Result<Vec<Listed>> {
        let listed =
            |it: Object| Listed::remote(it.path, it.size, it.modified, it.modified, &it.tag);
        let mut found: Vec<_> = Bucket::list(self, depth)?.into_iter().map(listed).collect();
        found.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(found)
    }

    fn read(
        &self,
        file: &Listed,
        take: &mut dyn FnMut(&mut dyn Read) -> Result<()>,
    ) -> Result<bool> {
        let Some(mut bytes) = self.get(&file.path, Some(tag_of(file)))? else { return Ok(false) };
        match take(&mut bytes) {
            Err(_) if is_current(self, file) == Ok(false) => Ok(false),
            taken => taken.map(|()| true),
        }
    }

    fn delete(&self, file: &Listed) -> Result<bool> {
        Ok(is_current(self, file)? && Bucket::delete(self, &file.path).map(|()| true)?)
    }

    fn move_into(&self, file: &Listed, folder: &str) -> Result<bool> {
        if !is_current(self, file)? {
            return Ok(false);
        }
        let wanted = format!("{}/{}", folder.trim_end_matches('/'), file.path);
        self.copy(&file.path, &free_name(&wanted, |name| self.head(name).map(|it| it.is_some()))?)?;
        Source::delete(self, file)
    }
}
