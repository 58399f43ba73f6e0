//! Reads the rows of an XML document. A row's attributes and the elements inside it are its fields.

mod events;
mod spreadsheet;
mod survey;

use std::collections::BTreeSet;
use std::fmt::Write;

use indexmap::IndexMap;
use serde_json::Value;

use self::events::{Element, Event, Events};
pub use self::spreadsheet::read as read_spreadsheet;
use super::{Document, is_error_name};
use crate::model::wording::{list, quoted};
use crate::model::{Error, FormatKey, Result};
use crate::read::container::Form;

/// How many names a warning can give.
const MAX_NAMED: usize = 20;

/// The values of a row by path, such as `address.city` or `price.@currency`.
type Fields = IndexMap<String, Vec<String>>;

pub fn read(document: &mut Document) -> Result<()> {
    let name = match document.rows() {
        Some(name) => name.rsplit(':').next().unwrap_or(name).to_owned(),
        None => survey::find_rows(document)?,
    };
    let mut events = Events::of(document)?;
    let mut repeated = BTreeSet::new();
    // The elements outside the rows that have text or attributes, but for the root's attributes.
    let mut unread = BTreeSet::new();
    document.add_table(|lines| {
        let (mut rows, mut others, mut last) = (0, 0, String::new());
        while let Some(event) = events.next()? {
            events.progress.start_record();
            match event {
                Event::Open(element) if element.name == name => {
                    let line = element.line;
                    let mut fields = Fields::new();
                    collect(&mut events, element, "", &mut fields)?;
                    lines.put(line, &as_json(fields, &mut repeated))?;
                    rows += 1;
                }
                Event::Open(element) => {
                    if !element.attributes.is_empty() && events.depth > 1 {
                        unread.insert(element.name.clone());
                    }
                    (others, last) = (others + 1, element.name);
                }
                Event::Text(text) if !text.trim().is_empty() => drop(unread.insert(last.clone())),
                _ => {}
            }
            if unread.len() > MAX_NAMED {
                unread.pop_last();
            }
        }
        // A root with nothing in it is a day with no rows. Anything more is some other document.
        if rows == 0 && (others != 1 || !unread.is_empty() || is_error_name(&last)) {
            let message = format!("the XML document has no element {}", quoted(&name));
            return Err(Error::refused(message)
                .with_format_key(FormatKey::Rows)
                .with_hint("check `rows` under [format]"));
        }
        Ok(Form::Xml)
    })?;
    if document.rows().is_none() && !unread.is_empty() {
        document.contents.warnings.push(format!(
            "the rows were taken to be {}, so the values in {} were not loaded; `rows` under \
             [format] (--rows) says which element they are",
            quoted(&name),
            list(&unread)
        ));
    }
    if !repeated.is_empty() {
        document.contents.warnings.push(format!(
            "a row has several values for {}, which are read as one JSON array; \
             `rows` under [format] can make each a row",
            list(&repeated)
        ));
    }
    Ok(())
}

/// Reads the rest of an `element` at `path`, which is empty for the row itself.
fn collect(events: &mut Events, element: Element, path: &str, fields: &mut Fields) -> Result<()> {
    let below = |name: &str| match path {
        "" => name.to_owned(),
        path => format!("{path}.{name}"),
    };
    let mut is_leaf = element.attributes.is_empty();
    for (name, value) in element.attributes {
        fields
            .entry(below(&format!("@{name}")))
            .or_default()
            .push(value);
    }
    let mut text = String::new();
    while let Some(event) = events.next()? {
        match event {
            Event::Open(child) => {
                is_leaf = false;
                let path = below(&child.name);
                collect(events, child, &path, fields)?;
            }
            Event::Text(more) => text.push_str(&more),
            Event::Close => break,
        }
    }
    let text = text.trim_ascii();
    if !text.is_empty() || (is_leaf && !path.is_empty()) {
        let name = if path.is_empty() {
            element.name
        } else {
            path.to_owned()
        };
        fields.entry(name).or_default().push(text.to_owned());
    }
    Ok(())
}

fn as_json(fields: Fields, repeated: &mut BTreeSet<String>) -> String {
    let mut members = String::new();
    for (path, mut values) in fields {
        let value = if values.len() == 1 {
            Value::from(values.pop())
        } else {
            repeated.extend((repeated.len() < MAX_NAMED).then(|| path.clone()));
            Value::from(values)
        };
        let _ = write!(members, "{}:{value},", Value::from(path));
    }
    format!("{{{}}}", members.trim_end_matches(','))
}
