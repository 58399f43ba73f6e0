//! Reads the tables of a web page, or of the HTML that many programs export as `.xls`.

mod table;

use std::collections::BTreeMap;

use html5gum::{DefaultEmitter, IoReader, Token, Tokenizer};

use self::table::TableWriter;
use super::text::own_error;
use super::{Document, several_places};
use crate::model::{Error, FormatKey, Result};
use crate::read::container::Part;

/// How a table's own rows end.
#[derive(Clone, Copy, PartialEq, Eq)]
enum End {
    Closed,
    /// Another table starts inside it, so it is most likely the page's layout.
    InnerTable,
}

pub fn read(document: &mut Document) -> Result<()> {
    let text = document.text()?;
    let progress = text.progress.clone();
    let mut emitter = DefaultEmitter::default();
    emitter.naively_switch_states(true);
    let mut tokens = Tokenizer::new_with_emitter(IoReader::new(text), emitter).map(|token| {
        progress.start_record();
        token.map_err(|error| own_error(&error).unwrap_or_else(|| error.into()))
    });
    let mut tables = Vec::new();
    // For each width, how many tables have it and whether one of those is data.
    let mut widths = BTreeMap::<usize, (usize, bool)>::new();
    let mut number = 0;
    let mut last = End::Closed;
    while last == End::InnerTable || skip_to_table(&mut tokens)? {
        number += 1;
        let mut table = TableWriter::new(document.limits);
        let (mut grid, text) = document.store_sheet(|writer| {
            last = table.read(&mut tokens, writer)?;
            Ok(())
        })?;
        let name = number.to_string();
        let is_wanted = document.rows().map_or(table.is_data(), |rows| rows == name);
        if last == End::Closed {
            let (count, has_data) = widths.entry(table.width()).or_default();
            (*count, *has_data) = (*count + 1, *has_data || is_wanted);
        }
        match last {
            End::Closed if is_wanted => {
                grid.merges = Some(table.merges);
                tables.push((Part::of_sheet(document.member, &name, grid, text), name));
            }
            End::InnerTable if is_wanted => document.contents.warnings.push(format!(
                "table {name} of the page was not read, because it has another table inside it"
            )),
            _ => {}
        }
    }
    if document.rows().is_none()
        && widths
            .values()
            .any(|&(count, has_data)| count > 1 && has_data)
    {
        document.contents.warnings.push(
            "the page has several tables of one width, and only one was read; if the rows go on in \
             the others, have them sent as one table, and if not, set rows under [format]"
                .to_owned(),
        );
    }
    match (&tables[..], document.rows()) {
        ([], None) => Err(Error::refused("this is a web page with no table of data")
            .with_hint("it may be a server's message; ask for the file again")),
        ([], Some(rows)) => Err(Error::refused(format!(
            "this is a web page with no table {rows} to read"
        ))
        .with_format_key(FormatKey::Rows)
        .with_hint("`rows` under [format] is a table's number, from 1")),
        // With a contract, the table that has its columns is chosen later.
        ([_, _, ..], _) if document.contract.columns.is_empty() => {
            Err(several_places(tables.iter().map(|(_, name)| name.as_str())))
        }
        _ => {
            document
                .contents
                .parts
                .extend(tables.into_iter().map(|(part, _)| part));
            Ok(())
        }
    }
}

/// Reads past the start of the next table, and returns whether there is one.
fn skip_to_table(tokens: &mut impl Iterator<Item = Result<Token>>) -> Result<bool> {
    for token in tokens {
        if matches!(token?, Token::StartTag(tag) if *tag.name == b"table") {
            return Ok(true);
        }
    }
    Ok(false)
}
