//! Reads a JSON document: an array of rows, an object with such an array inside it, or several
//! objects one after another. JSON Lines needs no rewriting, and is read in `formats`.

mod rows;
mod survey;

use std::io::{self, BufRead};

use serde::de::DeserializeSeed;
use serde_json::Deserializer;
use serde_json::de::IoRead;

use self::rows::RowWriter;
use self::survey::Survey;
use super::text::{TextReader, own_error};
use super::{Document, is_error_name, several_places};
use crate::model::wording::{list, quoted};
use crate::model::{Error, FormatKey, Result};
use crate::read::container::Form;

pub fn read(document: &mut Document) -> Result<()> {
    let path: Vec<String> = match document.rows() {
        Some(rows) => rows
            .split('.')
            .filter(|step| !step.is_empty())
            .map(str::to_owned)
            .collect(),
        None => find_rows(document)?,
    };
    let text = document.text()?;
    let progress = text.progress.clone();
    document.add_table(|lines| {
        let mut writer = RowWriter::new(lines, &progress);
        let read = for_each_value(text, |json| {
            if writer.at(&path).deserialize(json).map_err(invalid)? {
                return Ok(());
            }
            let message = format!("the JSON has no rows at {}", quoted(&path.join(".")));
            Err(Error::refused(message)
                .with_format_key(FormatKey::Rows)
                .with_hint("check `rows` under [format]"))
        });
        writer.failure.map_or(read, Err).map(|()| Form::Json)
    })
}

fn invalid(error: serde_json::Error) -> Error {
    let message = format!("this is not valid JSON: {error}");
    own_error(&io::Error::from(error)).unwrap_or_else(|| {
        Error::refused(message).with_hint("it may have been cut; ask its sender for it again")
    })
}

fn for_each_value(
    text: TextReader,
    mut read: impl FnMut(&mut Deserializer<IoRead<TextReader>>) -> Result<()>,
) -> Result<()> {
    let mut json = Deserializer::from_reader(text);
    loop {
        read(&mut json)?;
        match json.end() {
            Err(error) if error.is_syntax() => {}
            ended => return ended.map_err(invalid),
        }
    }
}

/// Returns the path of the rows. It is empty if the document's own values are the rows.
fn find_rows(document: &mut Document) -> Result<Vec<String>> {
    let mut text = document.text()?;
    if text
        .fill_buf()
        .is_ok_and(|start| start.trim_ascii_start().starts_with(b"["))
    {
        return Ok(Vec::new());
    }
    let progress = text.progress.clone();
    let mut survey = Survey::default();
    let mut values = 0;
    for_each_value(text, |json| {
        values += 1;
        survey.of(&progress).deserialize(json).map_err(invalid)
    })?;
    let fields = || survey.fields.iter().map(String::as_str);
    if values > 1 || document.has_columns(fields()) {
        return Ok(Vec::new());
    }
    let is_usual = |path: &&Vec<String>| {
        let name = path
            .last()
            .map_or(String::new(), |name| name.to_lowercase());
        ["data", "items", "records", "results", "rows", "value"].contains(&&*name)
            || (survey.fields.len() == 1 && path.len() == 1)
    };
    let has_error = fields().any(is_error_name);
    // An empty array is a day with no rows only if nothing else about the object is in doubt.
    let empty = survey.empty_arrays.iter().filter(is_usual);
    let empty = empty.filter(|_| !has_error || !survey.filled_arrays.is_empty());
    let arrays: Vec<_> = survey.filled_arrays.iter().chain(empty).collect();
    match arrays[..] {
        [path] if !path.iter().any(|step| is_error_name(step)) => {
            let others =
                list(fields().filter(|field| Some(*field) != path.first().map(String::as_str)));
            if document.contract.columns.is_empty() && !others.is_empty() {
                document.contents.warnings.push(format!(
                    "the rows were found at {}, so what is beside them was not loaded: {others}; \
                     `rows` under [format] (--rows) says where they are",
                    quoted(&path.join("."))
                ));
            }
            Ok(path.clone())
        }
        [_, _, ..] => {
            let paths: Vec<_> = arrays.iter().map(|path| path.join(".")).collect();
            Err(several_places(paths.iter().map(String::as_str)))
        }
        _ if has_error || !arrays.is_empty() => Err(Error::refused(
            "this is JSON that looks like a server's message, not rows",
        )
        .with_format_key(FormatKey::Rows)
        .with_hint("if it is data, set rows under [format] (--rows) to its path, or to \".\"")),
        _ => Ok(Vec::new()),
    }
}
