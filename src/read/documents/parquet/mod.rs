//! Reads the rows of a Parquet file, a few thousand at a time, with the types that it declares.
//!
//! The fields of a struct are columns of their own. A list or a map is one column of JSON text.

mod columns;
mod nested;
mod values;

use std::io::Read;
use std::panic::{AssertUnwindSafe, catch_unwind};

use bytes::Bytes;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, FileReader, Length, SerializedFileReader};

use self::columns::{FileColumn, SpelledCells};
use self::values::ValueKind;
use super::Document;
use crate::model::wording::count;
use crate::model::{Error, Result};
use crate::read::container::{Form, Stored};
use crate::read::formats::CELL_SEPARATOR;

const ROWS_AT_A_TIME: usize = 2048;
const FLOAT_DIGITS: usize = 15;

impl Length for Stored {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for Stored {
    type T = Self;

    fn get_read(&self, start: u64) -> Result<Self, ParquetError> {
        Ok(self.at(start))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        if start.saturating_add(length as u64) > self.size {
            return Err(ParquetError::EOF("a page lies past the end".to_owned()));
        }
        let mut bytes = vec![0; length];
        self.at(start).read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::refused(format!(
        "the Parquet file is truncated or damaged ({cause})"
    ))
    .with_hint("ask its sender for it again")
}

pub fn read(document: &mut Document) -> Result<()> {
    // The library panics on some damaged files.
    catch_unwind(AssertUnwindSafe(|| read_rows(document)))
        .unwrap_or_else(|_| Err(damaged("its structure is broken")))
}

fn read_rows(document: &mut Document) -> Result<()> {
    let file = SerializedFileReader::new(document.bytes.at(0)).map_err(damaged)?;
    let columns = FileColumn::all(file.metadata().file_metadata().schema_descr())?;
    let most = document.limits.columns;
    if columns.is_empty() || columns.len() > most.into() {
        let columns = count(columns.len() as u64, "column");
        return Err(
            Error::refused(format!("it has {columns}, and may have 1 to {most}"))
                .with_hint("the limit is columns under [limits]"),
        );
    }
    let leaves = file.metadata().file_metadata().schema_descr().columns();
    let mut in_lists = leaves.iter().filter(|leaf| leaf.max_rep_level() > 0);
    if let Some(leaf) = in_lists.find(|leaf| !ValueKind::of(leaf).is_kept_in_lists()) {
        document.contents.warnings.push(format!(
            "the values of {} are in a list or a map, where times and ids are not spelled as in a \
             column; check them",
            leaf.path()
        ));
    }
    document.add_table(|lines| {
        let mut has_long_value = vec![false; columns.len()];
        let mut cells = vec![SpelledCells::default(); columns.len()];
        let mut text = String::new();
        for index in 0..file.num_row_groups() {
            let group = file.get_row_group(index).map_err(damaged)?;
            let readers = columns.iter().map(|column| column.reader(&*group));
            let mut readers = readers.collect::<Result<Vec<_>>>()?;
            let mut left = usize::try_from(group.metadata().num_rows()).map_err(damaged)?;
            while left > 0 {
                let rows = left.min(ROWS_AT_A_TIME);
                left -= rows;
                for (read, cells) in readers.iter_mut().zip(&mut cells) {
                    cells.clear();
                    read(rows, cells)?;
                    if cells.len() != rows {
                        return Err(damaged("a column has too few values"));
                    }
                }
                for ((column, cells), has_long) in
                    columns.iter().zip(&cells).zip(&mut has_long_value)
                {
                    *has_long |=
                        column.is_widest_decimal() && cells.has_more_digits_than(FLOAT_DIGITS);
                }
                text.clear();
                for row in 0..rows {
                    for cells in &cells {
                        text.push_str(cells.get(row));
                        text.push(CELL_SEPARATOR);
                    }
                    text.push('\n');
                }
                lines.append(&text)?;
            }
        }
        // Programs give 38 digits to a decimal that has no stated size. SQLite would store such a
        // column as text, so it gets no size unless its values need one.
        let typed = columns
            .iter()
            .zip(has_long_value)
            .map(|(column, has_long)| {
                let is_open = column.is_widest_decimal() && !has_long;
                (
                    column.name.clone(),
                    if is_open {
                        column.kind.unlimited()
                    } else {
                        column.kind
                    },
                )
            });
        Ok(Form::Parquet(typed.collect()))
    })
}
