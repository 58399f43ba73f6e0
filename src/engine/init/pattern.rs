//! Finds the date in a sample's name.

use std::path::{Path, PathBuf};

use regex::Regex;

use crate::config::Pattern;

/// A pattern for the sample's kind of file, which reads the date in its name if there is one.
pub fn pattern_for(sample: &Path) -> String {
    let text =
        |part: Option<&std::ffi::OsStr>| part.unwrap_or_default().to_string_lossy().into_owned();
    let (stem, name) = (text(sample.file_stem()), text(sample.file_name()));
    let extension = Pattern::escape(&name[stem.len()..]);
    let dates = Regex::new(concat!(
        r"(?i)(?<date>\d{4}[-_. ]\d\d[-_. ]\d\d|\d\d[-_. ]\d\d[-_. ]\d{4}|\d{8}|\d\d[-_. ]?(?<month>jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[-_. ]?\d{4}|(?:19|20)\d\d[-_.]?[01]\d)",
        r"(?:(?<gap>[-_T ]?)(?:[01]\d|2[0-3])(?<mark>[-_.:]?)[0-5]\d[-_.:]?[0-5]\d)?(?:\D|$)",
    ));
    let Some(found) = dates.ok().and_then(|dates| dates.captures(&stem)) else {
        let start = stem.trim_end_matches(|c: char| c.is_ascii_digit() || c == '-');
        return format!("{}*{extension}", Pattern::escape(start));
    };
    let start = Pattern::escape(&stem[..found.get_match().start()]);
    let mark =
        found["date"].chars().find(|c| !c.is_alphanumeric()).map(String::from).unwrap_or_default();
    let time = found
        .name("mark")
        .map(|mark| format!("{}{}", &found["gap"], ["%H", "%M", "%S"].join(mark.as_str())))
        .unwrap_or_default();
    let orders: &[&[&str]] = match found["date"].len() {
        _ if found.name("month").is_some() => &[&["%d", "%b", "%Y"]],
        ..8 => &[&["%Y", "%m"]],
        _ => &[&["%Y", "%m", "%d"], &["%d", "%m", "%Y"], &["%m", "%d", "%Y"]],
    };
    // The sample's neighbours often show which of day and month comes first.
    let folder = sample.parent().map(PathBuf::from).unwrap_or_default();
    let neighbours = fs_err::read_dir(folder).into_iter().flatten().flatten();
    let neighbours: Vec<_> = neighbours.map(|entry| text(Some(&entry.file_name()))).collect();
    let plausible = |pattern: &Pattern, name: &str| {
        pattern
            .read(name)
            .and_then(|facts| facts.date)
            .is_some_and(|date| (1900..2200).contains(&date.at.year()))
    };
    let mut fitting: Vec<(usize, String)> = orders
        .iter()
        .filter_map(|order| {
            format!("{start}{{{}{time}}}*{extension}", order.join(&mark)).parse::<Pattern>().ok()
        })
        .filter(|pattern| plausible(pattern, &name))
        .map(|pattern| {
            (neighbours.iter().filter(|it| plausible(&pattern, it)).count(), pattern.to_string())
        })
        .collect();
    fitting.sort();
    match &fitting[..] {
        [.., (fewer, _), (most, best)] if fewer < most => best.clone(),
        [(_, only)] => only.clone(),
        _ => format!("{start}*{extension}"),
    }
}
