//! Finds the fields of JSON Lines, which stand for its header.

use std::sync::Arc;

use super::fields::{JsonFields, Node};
use super::members::for_each_member;
use crate::config::ExtraColumns;
use crate::model::{ColumnType, Error, Result};
use crate::read::formats::{Blocks, Dialect, Header, HeaderOptions, Matcher, Split, TextDecoder};

/// An object that lies deeper than this is one field, of JSON text.
const MAX_DEPTH: usize = 16;

/// The paths that the rows so far have.
struct Survey<'a> {
    matcher: Option<&'a Matcher<'a>>,
    /// The lines came from JSON. In those made from XML, every value is a string that holds text.
    has_types: bool,
    /// The paths that have a value other than an object, or that a column names.
    paths: Vec<String>,
    nodes: usize,
    most_nodes: usize,
}

impl Survey<'_> {
    fn add_field(&mut self, node: &mut Node) {
        if node.field.is_none() {
            node.field = Some(self.paths.len());
            self.paths.push(node.path.clone());
        }
    }

    /// Notes the members of `object`. Of one that a column takes whole, only those count that other
    /// columns name.
    fn look_at(&mut self, parent: &mut Node, object: &str, depth: usize, is_taken: bool) -> bool {
        for_each_member(object, |name, value| {
            let column = |path: &str| self.matcher?.column_of(path);
            let is_object = value.starts_with('{') && depth < MAX_DEPTH;
            if !parent.children.contains_key(name) {
                let path = parent.path_of(name);
                let column = column(&path);
                let may_add = self.nodes < self.most_nodes && (!is_taken || is_object);
                if column.is_none() && !may_add {
                    return;
                }
                self.nodes += 1;
                let mut node = Node {
                    path,
                    is_json: self.has_types
                        && column.is_some_and(|spec| spec.kind == Some(ColumnType::Json)),
                    ..Node::default()
                };
                if column.is_some() {
                    self.add_field(&mut node);
                }
                parent.children.insert(name.to_owned(), node);
            }
            let node = &mut parent.children[name];
            if is_object {
                let is_named = self.matcher.is_some() && node.field.is_some();
                self.look_at(node, value, depth + 1, is_taken || is_named);
            } else if value != "null" && !is_taken {
                self.add_field(node);
            }
        })
    }

    /// Adds the paths that were only ever null, and puts all the fields in the order of the rows.
    fn number(&mut self, parent: &mut Node, is_taken: bool) {
        for node in parent.children.values_mut() {
            let is_field = node.field.take().is_some();
            if is_field || (node.children.is_empty() && !is_taken) {
                self.add_field(node);
            }
            self.number(node, is_taken || is_field);
        }
    }
}

impl Header {
    /// Reads all the rows, unless a contract's columns are found sooner and others do not matter.
    pub(in crate::read::formats) fn of_json(
        source: TextDecoder,
        has_types: bool,
        options: HeaderOptions,
    ) -> Result<Self> {
        let HeaderOptions {
            format,
            matcher,
            limits,
            ..
        } = options;
        let most_columns = usize::from(limits.columns);
        let mut survey = Survey {
            matcher,
            has_types,
            paths: Vec::new(),
            nodes: 0,
            most_nodes: most_columns * 2,
        };
        let may_stop = options.has_contract
            && !options.is_unpivoted
            && matches!(
                format.extra_columns,
                ExtraColumns::Warn | ExtraColumns::Ignore
            );
        let dialect = Dialect::of_lines(format, Split::Delimiter);
        let mut root = Node::default();
        let mut is_empty = true;
        for block in Blocks::of_whole(source, &dialect, limits) {
            for line in block?.text.lines().filter(|line| !line.trim().is_empty()) {
                is_empty = false;
                // What a damaged line has before the damage is no field of the file.
                if for_each_member(line, |_, _| {}) {
                    survey.look_at(&mut root, line, 1, false);
                }
            }
            if !options.has_contract
                && (survey.paths.len() > most_columns || survey.nodes >= survey.most_nodes)
            {
                return Err(Error::refused(format!(
                    "its fields are past the limit of {most_columns} columns"
                ))
                .with_hint("name those to read in a contract, or raise columns under [limits]"));
            }
            if may_stop && matcher.is_some_and(|matcher| matcher.is_complete(&survey.paths)) {
                break;
            }
        }
        survey.paths.clear();
        survey.number(&mut root, false);
        let headers = match matcher {
            // A file with no rows lacks no column.
            Some(matcher) if is_empty && options.is_whole_document => matcher.usual_headers(),
            _ => survey.paths,
        };
        if headers.is_empty() {
            return Err(Error::refused("the file has no rows with fields")
                .with_hint("check `rows` under [format], or ask its sender for it again"));
        }
        let fields = Arc::new(JsonFields::new(root, headers.len()));
        Ok(Self::of_names(
            Dialect::of_lines(format, Split::Json(fields)),
            headers,
        ))
    }
}
