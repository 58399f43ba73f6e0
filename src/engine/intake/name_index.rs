//! Finds the files of a listing that a feed's patterns could match, without trying each file.

use crate::config::Files;
use crate::source::ListedFile;

pub struct NameIndex {
    /// Each file's path and name in lower case, sorted, with the file's place in the listing.
    names: Vec<(String, usize)>,
    /// The files whose paths are not ASCII, and so have spellings that start otherwise.
    others: Vec<usize>,
}

impl NameIndex {
    pub fn new(listing: &[ListedFile], may_be_data: impl Fn(&str) -> bool) -> Self {
        let (mut names, mut others) = (Vec::new(), Vec::new());
        let paths = listing.iter().map(|file| &file.path).enumerate();
        for (place, path) in paths.filter(|(_, path)| may_be_data(path)) {
            if path.is_ascii() {
                let name = path.rsplit_once('/').map(|(_, name)| name);
                let both = name.into_iter().chain([path.as_str()]);
                names.extend(both.map(|text| (text.to_ascii_lowercase(), place)));
            } else {
                others.push(place);
            }
        }
        names.sort_unstable();
        Self { names, others }
    }

    /// Returns, in order, the places of the files that may be data and start as a pattern does.
    pub fn places_for(&self, files: &Files) -> Vec<usize> {
        let mut places = self.others.clone();
        for pattern in files.pattern.iter() {
            let start = pattern.literal_start();
            let start = start.split(|c: char| !c.is_ascii()).next().unwrap_or("");
            let first = self
                .names
                .partition_point(|(name, _)| name.as_str() < start);
            let from_first = self.names[first..].iter();
            let found = from_first.take_while(|(name, _)| name.starts_with(start));
            places.extend(found.map(|(_, place)| place));
        }
        places.sort_unstable();
        places.dedup();
        places
    }
}
