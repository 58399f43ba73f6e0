//! A folder on this machine.

use std::fs::Metadata;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::{Listed, Source, names_for};
use crate::model::{Error, Result};

pub struct Folder {
    root: PathBuf,
}

/// None if the file has gone, as a file in a busy folder may at any time.
fn unless_gone<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

impl Listed {
    pub fn of(native: PathBuf, metadata: &Metadata) -> Self {
        let time = |time: io::Result<std::time::SystemTime>| Timestamp::try_from(time.ok()?).ok();
        let modified = time(metadata.modified()).unwrap_or_default();
        #[cfg(unix)]
        let (changed, inode) = {
            use std::os::unix::fs::MetadataExt;
            (Timestamp::new(metadata.ctime(), metadata.ctime_nsec() as i32).ok(), metadata.ino())
        };
        #[cfg(not(unix))]
        let (changed, inode) = (time(metadata.created()).max(Some(modified)), 0);
        let changed = changed.unwrap_or(modified);
        let size = metadata.len();
        Self {
            path: native.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/"),
            native,
            size,
            modified,
            created: time(metadata.created()),
            changed,
            version: format!(
                "{size}:{}:{}:{inode}",
                modified.as_nanosecond(),
                changed.as_nanosecond()
            ),
        }
    }
}

impl Folder {
    pub fn new(root: PathBuf) -> Self {
        Self { root }
    }

    fn walk(&self, below: &Path, depth: Option<usize>, found: &mut Vec<Listed>) -> io::Result<()> {
        for entry in fs_err::read_dir(self.root.join(below))? {
            let entry = entry?;
            let native = below.join(entry.file_name());
            // A link to a file is followed. One to a folder is not: it could lead in a circle.
            if !entry.file_type()?.is_dir() {
                let metadata = unless_gone(fs_err::metadata(entry.path()))?;
                found.extend(metadata.filter(Metadata::is_file).map(|it| Listed::of(native, &it)));
            } else if depth != Some(0) && !entry.file_name().to_string_lossy().starts_with('.') {
                unless_gone(self.walk(&native, depth.map(|depth| depth - 1), found))?;
            }
        }
        Ok(())
    }

    fn is_current(&self, file: &Listed) -> io::Result<bool> {
        let metadata = unless_gone(fs_err::metadata(self.root.join(&file.native)))?;
        Ok(metadata
            .is_some_and(|now| Listed::of(file.native.clone(), &now).version == file.version))
    }
}

impl Source for Folder {
    fn list(&self, depth: Option<usize>) -> Result<Vec<Listed>> {
        let mut found = Vec::new();
        self.walk(Path::new(""), depth, &mut found).map_err(|error| match error.kind() {
            ErrorKind::NotFound => Error::failed(error).with_hint("create or mount the folder"),
            _ => error.into(),
        })?;
        found.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(found)
    }

    fn read(
        &self,
        file: &Listed,
        take: &mut dyn FnMut(&mut dyn Read) -> Result<()>,
    ) -> Result<bool> {
        match unless_gone(fs_err::File::open(self.root.join(&file.native)))? {
            Some(mut bytes) if self.is_current(file)? => take(&mut bytes)?,
            _ => return Ok(false),
        }
        Ok(self.is_current(file)?)
    }

    fn delete(&self, file: &Listed) -> Result<bool> {
        let path = self.root.join(&file.native);
        Ok(self.is_current(file)? && unless_gone(fs_err::remove_file(path))?.is_some())
    }

    fn move_into(&self, file: &Listed, folder: &str) -> Result<bool> {
        let wanted = self.root.join(folder).join(&file.native);
        fs_err::create_dir_all(wanted.parent().unwrap_or(&self.root))?;
        let free =
            names_for(&wanted).find(|name| name.symlink_metadata().is_err()).unwrap_or_default();
        let path = self.root.join(&file.native);
        Ok(self.is_current(file)? && unless_gone(fs_err::rename(path, free))?.is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What every source must do. `put` delivers a file to it.
    fn conforms(source: &dyn Source, put: &dyn Fn(&str, &str)) {
        let paths = |depth| {
            source.list(depth).unwrap().into_iter().map(|file| file.path).collect::<Vec<_>>()
        };
        let find =
            |path| source.list(None).unwrap().into_iter().find(|file| file.path == path).unwrap();
        let content = |file: &Listed| {
            let mut text = String::new();
            let current =
                source.read(file, &mut |bytes| Ok(bytes.read_to_string(&mut text).map(|_| ())?));
            current.unwrap().then_some(text)
        };
        put("a.csv", "one");
        put("old/b.csv", "two");
        put(".hidden/c.csv", "three");
        assert_eq!(paths(Some(0)), ["a.csv"]);
        assert_eq!(paths(None), ["a.csv", "old/b.csv"]);

        let first = find("a.csv");
        assert_eq!(content(&first).as_deref(), Some("one"));
        put("a.csv", "changed");
        assert_eq!(content(&first), None);
        assert!(!source.delete(&first).unwrap() && !source.move_into(&first, "done").unwrap());

        assert!(source.move_into(&find("a.csv"), "done").unwrap());
        put("a.csv", "again");
        assert!(source.move_into(&find("a.csv"), "done").unwrap());
        assert!(source.delete(&find("old/b.csv")).unwrap());
        assert_eq!(paths(None), ["done/a.2.csv", "done/a.csv"]);
        assert_eq!(content(&find("done/a.csv")).as_deref(), Some("changed"));
    }

    #[test]
    fn a_folder_conforms() {
        let root = tempfile::tempdir().unwrap();
        conforms(&Folder::new(root.path().to_owned()), &|path, text| {
            let path = root.path().join(path);
            fs_err::create_dir_all(path.parent().unwrap()).unwrap();
            fs_err::write(path, text).unwrap();
        });
    }
}
