//! `status`.

use jiff::tz::TimeZone;

use super::output::{Output, local_time, table};
use crate::engine::{FeedStatus, Overview};
use crate::model::wording::list;

pub fn print(overview: &Overview, zone: &TimeZone, out: &Output) {
    if out.json {
        return out.document(overview);
    }
    if overview.feeds.is_empty() {
        return out.note("No feeds yet. `loadgate init NAME SAMPLE` writes a contract, and `loadgate history` lists loads.");
    }
    let row = |feed: &FeedStatus| {
        let or_none = |text: &Option<String>| text.clone().unwrap_or_else(|| "-".to_owned());
        let times = [feed.last_published_at, feed.last_run_at].map(|time| local_time(time, zone));
        let names = [
            feed.name.clone(),
            feed.state.clone(),
            or_none(&feed.last_file),
            or_none(&feed.last_file_date),
        ];
        names.into_iter().chain(times).collect()
    };
    let headings = ["feed", "state", "last file", "file date", "published", "last run"];
    out.note(&table(&headings, overview.feeds.iter().map(row)));
    for feed in overview.feeds.iter().filter(|feed| feed.needs_attention()) {
        let show = feed.load_id.map(|id| format!(" (`loadgate show {id}`)")).unwrap_or_default();
        out.result(&format!(
            "\n{} is {}{show}: {}",
            feed.name,
            feed.state,
            feed.reason.as_deref().unwrap_or("")
        ));
    }
    for waiting in &overview.waiting {
        out.note(&format!("\n{}: {}", waiting.file, waiting.reason));
    }
    if !overview.unmatched.is_empty() {
        let files = overview.unmatched.iter().map(|it| format!("{}/{}", it.source, it.file));
        let files = if out.verbose { files.collect::<Vec<_>>().join(", ") } else { list(files) };
        out.note(&format!("\nFiles that match no feed: {files}"));
    }
}
