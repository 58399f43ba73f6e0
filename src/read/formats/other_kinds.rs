//! Recognises text that is not lines of a table: a web page, XML, JSON or binary data.

use super::encoding::TextDecoder;
use super::file_start::SAMPLE_BYTES;
use crate::model::Result;

/// Says what a file is, for a message: "text", "JSON", "a web page" and so on.
pub fn describe_kind(mut source: TextDecoder) -> Result<&'static str> {
    let mut text = String::new();
    source
        .read(&mut text, SAMPLE_BYTES)
        .map(|_| non_table_kind(&text, false).unwrap_or("text"))
}

/// The tags that a web page, or a server's error message, may start with. Not every tag counts, since
/// some files have a header like `<DATE>,<CLOSE>`.
const PAGE_TAGS: [&str; 15] = [
    "html", "head", "body", "meta", "link", "script", "style", "table", "div", "center", "h1",
    "h2", "h3", "br", "pre",
];

/// A kind of text that is not lines of a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OtherKind {
    WebPage,
    Xml,
    Json,
}

/// What a file is, if its start shows that it is not delimited text.
pub fn non_table_kind(text: &str, allows_nul: bool) -> Option<&'static str> {
    let first_line = text
        .trim_start()
        .chars()
        .take(16)
        .take_while(|c| !matches!(c, '\n' | '\r'));
    Some(match other_kind(text) {
        Some(OtherKind::WebPage) => "a web page",
        Some(OtherKind::Xml) => "an XML document",
        Some(OtherKind::Json) => "JSON",
        None if !allows_nul && first_line.into_iter().any(|c| c == '\0') => {
            "binary data, or UTF-16 without a byte-order mark (set encoding = \"utf-16le\"), \
             or bcp output with an empty string (set null = \"\\u0000\")"
        }
        None => return None,
    })
}

pub fn other_kind(text: &str) -> Option<OtherKind> {
    let start: String = text
        .trim_start()
        .chars()
        .take(16)
        .flat_map(char::to_lowercase)
        .collect();
    let any = |signs: &[&str]| signs.iter().any(|sign| start.starts_with(sign));
    let first_tag = start
        .strip_prefix('<')
        .and_then(|rest| rest.split([' ', '\r', '\n', '/', '>']).next());
    let bare: String = text
        .chars()
        .filter(|c| !c.is_whitespace())
        .take(3)
        .collect();
    // A header such as `<DATE>,<CLOSE>` closes no tag.
    let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    let has_rows = !lines.next().is_some_and(|line| line.ends_with('>'))
        && lines.next().is_some_and(|line| !line.contains(['<', '>']));
    let is_markup =
        || first_tag.is_some() && !has_rows && (text.contains("</") || text.contains("/>"));
    let is_page = || {
        ["<html", "<td", "<body", "<div"]
            .iter()
            .any(|tag| text.to_lowercase().contains(tag))
    };
    Some(match () {
        _ if any(&["<!--"]) && is_markup() && !is_page() => OtherKind::Xml,
        _ if any(&["<!--", "<!doctype html", "mime-version:"])
            || first_tag.is_some_and(|tag| PAGE_TAGS.contains(&tag)) =>
        {
            OtherKind::WebPage
        }
        _ if any(&["<?xml", "<error>"]) => OtherKind::Xml,
        _ if is_markup() && text.to_lowercase().contains("<td") => OtherKind::WebPage,
        _ if is_markup() => OtherKind::Xml,
        _ if bare.starts_with("{\"") || bare.starts_with("[{") || bare == "[]" => OtherKind::Json,
        _ => return None,
    })
}
