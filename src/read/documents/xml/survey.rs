//! Looks through an XML document for the element that is its row.

use std::collections::{BTreeSet, HashSet};

use indexmap::IndexMap;

use super::events::{Event, Events};
use crate::model::{Error, FormatKey, Result};
use crate::read::documents::{Document, several_places};

/// How many names of elements, and of fields in each, are noted.
const MAX_NOTED: usize = 2000;

/// What the elements of one name are like.
#[derive(Default)]
struct Seen {
    /// The names of their attributes and children.
    fields: BTreeSet<String>,
    /// One element has several of them.
    repeats: bool,
    depth: usize,
}

fn survey(document: &Document) -> Result<IndexMap<String, Seen>> {
    let mut events = Events::of(document)?;
    let mut all = IndexMap::<String, Seen>::new();
    // For each open element, its place in `all` and those of its children so far.
    let mut open = Vec::<(usize, HashSet<usize>)>::new();
    while let Some(event) = events.next()? {
        events.progress.start_record();
        match event {
            Event::Open(element) => {
                let entry = all.entry(element.name.clone());
                let place = entry.index();
                let seen = entry.or_default();
                seen.depth = open.len();
                let names = element.attributes.into_iter().map(|(name, _)| name);
                seen.fields
                    .extend(names.take(MAX_NOTED.saturating_sub(seen.fields.len())));
                if let Some((parent, children)) = open.last_mut() {
                    seen.repeats |= !children.insert(place);
                    all[*parent].fields.insert(element.name);
                }
                open.push((place, HashSet::new()));
            }
            Event::Close => drop(open.pop()),
            Event::Text(_) => {}
        }
        if all.len() > MAX_NOTED {
            return Err(no_rows());
        }
    }
    Ok(all)
}

fn no_rows() -> Error {
    Error::refused("this is an XML document in which no element is clearly a row")
        .with_format_key(FormatKey::Rows)
        .with_hint("if it is data, set rows under [format] (--rows) to the name of that element")
}

/// Returns the name of the one element that has the contract's columns; else of the one that
/// repeats and has fields; else of the root's only child.
pub fn find_rows(document: &Document) -> Result<String> {
    let all = survey(document)?;
    let names = |is_wanted: &dyn Fn(&Seen) -> bool| {
        let with_fields = all.iter().filter(|(_, seen)| !seen.fields.is_empty());
        let wanted = with_fields.filter(|(_, seen)| is_wanted(seen));
        wanted.map(|(name, _)| name.as_str()).collect::<Vec<_>>()
    };
    let has_one_child = all.values().filter(|seen| seen.depth == 1).count() == 1;
    let candidates = [
        names(&|seen| document.has_columns(seen.fields.iter().map(String::as_str))),
        names(&|seen| seen.repeats),
        names(&|seen| has_one_child && seen.depth == 1),
    ];
    match candidates
        .iter()
        .find(|names| !names.is_empty())
        .map(Vec::as_slice)
    {
        Some([name]) => {
            let row = &all[*name];
            let alike = names(&|seen| seen.depth == row.depth && seen.fields == row.fields);
            if alike.len() > 1 {
                return Err(several_places(alike));
            }
            Ok((*name).to_owned())
        }
        Some(names) => Err(several_places(names.iter().copied())),
        None => Err(no_rows()),
    }
}
