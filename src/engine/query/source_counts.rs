//! Counts a source's files, and those that match each of its feeds.

use std::fmt;

use crate::config::Contract;
use crate::model::Result;
use crate::model::wording::count;
use crate::project::Runtime;
use crate::source::{ListedFile, Source};

pub struct SourceCounts {
    source: String,
    files: usize,
    /// Each enabled feed of the source, with the number of files that match it.
    feeds: Vec<(String, usize)>,
}

impl SourceCounts {
    /// Lists the source as deep as its feeds' patterns need.
    pub fn of(runtime: &Runtime, name: Option<&str>, source: &dyn Source) -> Result<Self> {
        let config = &runtime.config;
        let feeds: Vec<_> = config
            .enabled()
            .filter(|feed| feed.spec.files.source.as_deref() == name)
            .collect();
        let depth = feeds.iter().try_fold(0, |deepest, feed| {
            Some(feed.spec.files.depth()?.max(deepest))
        });
        let name = name.unwrap_or("inbox");
        let listed = source
            .list(depth)
            .map_err(|error| error.at(format_args!("source {name}")))?;
        let matching = |feed: &Contract| {
            let files = &feed.spec.files;
            let may_be_data = config.data_filter(files);
            let matches = |file: &&ListedFile| {
                file.is_for(feed, &config.settings)
                    && files.parse_name(&file.path).is_some()
                    && may_be_data(&file.path)
            };
            (
                feed.name().to_owned(),
                listed.iter().filter(matches).count(),
            )
        };
        Ok(Self {
            source: name.to_owned(),
            files: listed.len(),
            feeds: feeds.into_iter().map(matching).collect(),
        })
    }
}

impl fmt::Display for SourceCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let files = count(self.files as u64, "file");
        write!(f, "Source {} has {files}", self.source)?;
        if self.feeds.is_empty() {
            write!(f, ", and no feed reads it")?;
        }
        for (feed, matching) in &self.feeds {
            write!(f, "; {matching} for the feed {feed}")?;
        }
        write!(f, ".")
    }
}
