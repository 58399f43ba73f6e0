//! Parses a file name pattern, and matches a path against it. The shortcuts that spare a listing
//! must never rule out a path that matches.

use jiff::civil::date;

use crate::config::{CellRange, Pattern};

/// The first line is the pattern, and the rest is the path.
pub fn patterns(input: &[u8]) {
    let Some((text, path)) = str::from_utf8(input)
        .ok()
        .and_then(|it| it.split_once('\n'))
    else {
        return;
    };
    let _ = CellRange::try_from(text.to_owned());
    // A pattern may start with `./`, but no listed path does.
    if let Ok(escaped) = Pattern::escape(path).parse::<Pattern>()
        && path != Pattern::NO_EXTENSION
        && !path.starts_with("./")
    {
        assert!(escaped.matches(path), "{path:?}");
    }
    let Ok(pattern) = text.parse::<Pattern>() else {
        return;
    };
    let example = pattern.example(date(2026, 3, 14));
    for path in example.as_deref().into_iter().chain([path]) {
        if let Some((folder, _)) = path.rsplit_once('/')
            && text.contains('/')
            && pattern.matches(path)
        {
            assert!(pattern.may_match_below(folder), "{text:?}: {path:?}");
        }
        let _ = pattern.parse_path(path);
    }
}
