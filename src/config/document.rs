//! A TOML file, and errors that point at its lines.

use std::ops::Range;
use std::path::Path;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use serde::de::DeserializeOwned;
use toml::de::{DeTable, DeValue};

use crate::model::wording::suggestion;
use crate::model::{Error, Result};

#[derive(Clone, Debug)]
pub struct Document {
    /// The file's name in messages. It is empty for text that does not come from a file.
    pub name: String,
    pub text: String,
    /// The file may hold a password, so errors give a line's number and not its text.
    pub private: bool,
}

/// A configuration mistake that is found after parsing, such as two keys that conflict.
#[derive(Debug)]
pub struct LintError {
    /// The keys and array indexes that lead to the mistake.
    pub path: Vec<String>,
    pub message: String,
}

impl LintError {
    pub fn new(path: &[&str], message: impl Into<String>) -> Self {
        Self {
            path: path.iter().map(|&key| key.to_owned()).collect(),
            message: message.into(),
        }
    }
}

impl Document {
    pub fn read(path: &Path, name: &str) -> Result<Self> {
        let text = fs_err::read_to_string(path).map_err(Error::config)?;
        Ok(Self {
            name: name.to_owned(),
            text,
            private: false,
        })
    }

    /// Wraps text that does not come from a file.
    pub fn unnamed(text: String) -> Self {
        Self {
            name: String::new(),
            text,
            private: false,
        }
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        toml::from_str(&self.text).map_err(|error| self.syntax_error(&error))
    }

    pub fn syntax_error(&self, error: &toml::de::Error) -> Error {
        Error::config(self.show(&reword(error.message()), error.span()))
    }

    /// Fails with one error that lists all of `errors`, if there are any.
    pub fn fail_on(&self, errors: &[LintError]) -> Result<()> {
        if errors.is_empty() {
            return Ok(());
        }
        let shown = errors
            .iter()
            .map(|it| self.show(&it.message, self.find(&it.path)));
        let by_key = errors
            .iter()
            .map(|it| (it.path.clone(), it.message.clone()));
        Err(Error::config(Vec::from_iter(shown).join("\n")).with_key_errors(by_key.collect()))
    }

    /// Returns the position of the key `path`, or of its nearest parent that is in the file.
    fn find(&self, path: &[String]) -> Option<Range<usize>> {
        let root = DeValue::Table(DeTable::parse(&self.text).ok()?.into_inner());
        let mut value = &root;
        let mut span = None;
        for step in path {
            let found = match value {
                DeValue::Table(table) => table
                    .iter()
                    .find(|(key, _)| key.get_ref() == step)
                    .map(|(key, value)| (key.span(), value)),
                DeValue::Array(items) => {
                    let item = step.parse().ok().and_then(|index: usize| items.get(index));
                    item.map(|item| (item.span(), item))
                }
                _ => None,
            };
            let Some((at, inner)) = found else { break };
            value = inner.get_ref();
            span = Some(at);
        }
        span
    }

    /// Formats a message with the file's name and the line that `span` points at.
    fn show(&self, message: &str, span: Option<Range<usize>>) -> String {
        if self.name.is_empty() {
            return message.to_owned();
        }
        let Some(span) = span else {
            return format!("{}: {message}", self.name);
        };
        let before = &self.text[..self.text.floor_char_boundary(span.start)];
        let start = before.rfind('\n').map_or(0, |newline| newline + 1);
        let line = self.text[start..].lines().next().unwrap_or("");
        let number = before.matches('\n').count() + 1;
        let heading = format!("{}, line {number}: {message}", self.name);
        if self.private {
            // The parser's message quotes a value of the wrong type, so that part is left out.
            if may_hold_a_secret(line)
                && message.starts_with("invalid")
                && let Some((_, wanted)) = message.split_once(", expected ")
            {
                return format!("{}, line {number}: expected {wanted}", self.name);
            }
            return heading;
        }
        let marked = (span.start - start).min(line.len())..(span.end - start).min(line.len());
        let snippet = Snippet::source(line)
            .line_start(number)
            .annotation(AnnotationKind::Primary.span(marked));
        let report = [annotate_snippets::Group::with_level(Level::ERROR).element(snippet)];
        format!("{heading}\n{}", Renderer::plain().render(&report))
    }
}

fn may_hold_a_secret(line: &str) -> bool {
    let line = line.to_lowercase();
    [
        "@", "pass", "secret", "token", "webhook", "key", "header", "command",
    ]
    .iter()
    .any(|sign| line.contains(sign))
}

/// Rewrites serde's messages in terms of TOML, and suggests the nearest name for an unknown one.
fn reword(message: &str) -> String {
    let mut names = message.split('`').skip(1).step_by(2);
    let word = names.next().unwrap_or("");
    let known = names.collect::<Vec<_>>();
    if message.starts_with("unknown field") {
        format!(
            "unknown key `{word}`: {}",
            suggestion(word, known.iter().copied())
        )
    } else if message.starts_with("unknown variant") {
        format!(
            "unknown value `{word}`: {}",
            suggestion(word, known.iter().copied())
        )
    } else if message.contains("expected newtype variant") {
        "this takes a value of its own, as in { move = \"done\" } or { equals = \"x\" }".to_owned()
    } else if message.contains("map, expected a sequence") {
        "this is a list, so its heading has double brackets, as in [[checks]]".to_owned()
    } else if message.starts_with("missing escaped value") {
        "a backslash in double quotes starts an escape; put the text in single quotes".to_owned()
    } else if let Some((_, bits)) = message.split_once("expected u") {
        format!("expected a whole number, not negative and within {bits} bits")
    } else if message.starts_with("missing field") {
        format!("the key `{word}` is missing")
    } else {
        message.to_owned()
    }
}
