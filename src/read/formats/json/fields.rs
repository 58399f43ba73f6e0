//! Cuts a line of JSON into the fields at known paths.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Mutex, OnceLock};

use indexmap::IndexMap;

use super::members::for_each_member;
use crate::model::{Span, locked, match_key};
use crate::read::formats::Defect;

/// How many unknown fields a warning can name.
const MAX_UNKNOWN: usize = 20;

#[derive(Debug, Default)]
pub struct JsonFields {
    pub(super) root: Node,
    pub(super) width: usize,
    /// The paths that have a value in some row, and were not in the rows that gave the header.
    unknown: Mutex<BTreeSet<String>>,
}

/// A path into the objects.
#[derive(Debug, Default)]
pub(super) struct Node {
    pub path: String,
    /// The field that gets the value at this path.
    pub field: Option<usize>,
    /// That field is JSON, so a string keeps its quotes.
    pub is_json: bool,
    pub children: IndexMap<String, Node, foldhash::fast::RandomState>,
    /// The place of each child, by its name in the form that ignores case and punctuation.
    pub by_match_key: OnceLock<HashMap<String, usize>>,
}

impl Node {
    pub fn path_of(&self, name: &str) -> String {
        match self.path.as_str() {
            "" => name.to_owned(),
            path => format!("{path}.{name}"),
        }
    }

    /// Members usually come in the same order in each row, so the `expected` one is tried first.
    #[inline]
    fn child(&self, name: &str, expected: usize) -> Option<(usize, &Self)> {
        let place = match self.children.get_index(expected) {
            Some((known, _)) if known == name => Some(expected),
            _ => self.children.get_index_of(name),
        };
        let loosely = || {
            let places = self.by_match_key.get_or_init(|| {
                let names = self.children.keys().enumerate().rev();
                names
                    .map(|(place, known)| (match_key(known), place))
                    .collect()
            });
            places.get(&match_key(name)).copied()
        };
        place
            .or_else(loosely)
            .map(|place| (place, &self.children[place]))
    }
}

struct Row<'a> {
    text: &'a str,
    fields: &'a mut [Span],
    made: &'a mut String,
    defect: Option<Defect>,
}

impl JsonFields {
    pub(super) fn new(root: Node, width: usize) -> Self {
        Self {
            root,
            width,
            ..Self::default()
        }
    }

    pub fn unknown(&self) -> BTreeSet<String> {
        locked(&self.unknown).clone()
    }

    /// Cuts the `line` of `text` into one field for each path.
    pub fn cut(
        &self,
        text: &str,
        line: Span,
        fields: &mut Vec<Span>,
        made: &mut String,
    ) -> Option<Defect> {
        fields.resize(self.width, Span::default());
        let object = &text[line.range()];
        let mut row = Row {
            text,
            fields,
            made,
            defect: None,
        };
        if !self.cut_object(&self.root, object, &mut row) && !object.trim().is_empty() {
            return Some(Defect::NotJson);
        }
        row.defect
    }

    fn cut_object(&self, parent: &Node, object: &str, row: &mut Row) -> bool {
        let mut expected = 0;
        for_each_member(object, |name, value| {
            let found = parent.child(name, expected);
            expected = found.map_or(expected, |(place, _)| place + 1);
            match found {
                _ if value == "null" => {}
                Some((_, node)) => self.take(node, value, row),
                None if parent.field.is_none() => self.note_unknown(parent.path_of(name)),
                None => {}
            }
        })
    }

    #[inline]
    fn take(&self, node: &Node, value: &str, row: &mut Row) {
        if let Some(field) = node.field {
            if !row.fields[field].is_empty() {
                row.defect = Some(Defect::RepeatedField);
            }
            row.fields[field] = row.span_of(value, node.is_json);
        }
        if node.children.is_empty() {
            return;
        }
        if value.starts_with('{') {
            self.cut_object(node, value, row);
        } else if node.field.is_none() && !matches!(value, "[]" | "\"\"") {
            row.defect = Some(Defect::NotNested);
        }
    }

    #[cold]
    fn note_unknown(&self, path: String) {
        let mut unknown = locked(&self.unknown);
        unknown.insert(path);
        if unknown.len() > MAX_UNKNOWN {
            unknown.pop_last();
        }
    }
}

impl Row<'_> {
    /// `value` is a part of the row's text.
    #[inline]
    fn span_of(&mut self, value: &str, is_json: bool) -> Span {
        let start = value.as_ptr().addr() - self.text.as_ptr().addr();
        if is_json || !value.starts_with('"') {
            return Span::new(start, start + value.len());
        }
        if !value.as_bytes().contains(&b'\\') {
            return Span::new(start + 1, start + value.len() - 1);
        }
        let start = self.text.len() + self.made.len();
        match serde_json::from_str::<String>(value) {
            Ok(unescaped) => self.made.push_str(&unescaped),
            Err(_) => self.defect = Some(Defect::NotJson),
        }
        Span::new(start, self.text.len() + self.made.len())
    }
}
