//! Writes batches into a staged table: by `LOAD DATA LOCAL` from memory or, if the server has that
//! off, by `INSERT`.

use std::fmt::Write;
use std::sync::Arc;

use super::types::is_staged_as_text;
use crate::destination::Plan;
use crate::model::wording::grouped;
use crate::model::{Batch, BatchHook, Cell, Error, LoadId, Position, Result, Sink, failpoint};
use crate::sql::mysql::Mysql;
use crate::sql::{OpenTransaction, Sql};

/// How rows are written for one of the two statements. In both, a line break ends each row.
#[derive(Clone, Copy)]
struct RowSyntax {
    start: &'static str,
    separator: char,
    end: &'static str,
    null: &'static str,
    quote: &'static str,
}

const LOAD_DATA: RowSyntax = RowSyntax {
    start: "",
    separator: '\t',
    end: "\n",
    null: r"\N",
    quote: "",
};

const INSERT: RowSyntax = RowSyntax {
    start: "(",
    separator: ',',
    end: "),\n",
    null: "NULL",
    quote: "'",
};

/// All its rows are one transaction, so that no snapshot of a new table has only some of them.
pub struct LoadDataSink<'a> {
    database: &'a Mysql,
    plan: &'a Plan,
    takes_local_infile: bool,
    /// The whole `LOAD DATA`, or what comes before the rows of an `INSERT`.
    statement: String,
    /// The most bytes of rows that one packet can have.
    room: usize,
    /// It is `None` once the sink has finished.
    transaction: Option<OpenTransaction<'a>>,
}

impl<'a> LoadDataSink<'a> {
    pub fn start(database: &'a Mysql, plan: &'a Plan, table: &str, columns: &str) -> Result<Self> {
        let settings = database.settings()?;
        let statement = if settings.takes_local_infile {
            format!(
                "LOAD DATA LOCAL INFILE 'rows' INTO TABLE {table} CHARACTER SET utf8mb4 ({columns})"
            )
        } else {
            format!("INSERT INTO {table} ({columns}) VALUES ")
        };
        Ok(Self {
            database,
            plan,
            takes_local_infile: settings.takes_local_infile,
            room: settings
                .max_allowed_packet
                .saturating_sub(statement.len() + 16),
            statement,
            transaction: Some(OpenTransaction::begin(database)?),
        })
    }

    /// Splits rows into pieces that each fit a packet. A longer row could not be read back.
    fn pieces<'r>(&self, rows: &'r [u8], positions: &[Position]) -> Result<Vec<&'r [u8]>> {
        let mut pieces = Vec::new();
        let mut rest = rows;
        while rest.len() > self.room {
            let Some(end) = memchr::memrchr(b'\n', &rest[..self.room]) else {
                let row = memchr::memchr_iter(b'\n', &rows[..rows.len() - rest.len()]).count();
                return Err(self.too_long(positions[row]));
            };
            let (piece, after) = rest.split_at(end + 1);
            pieces.push(piece);
            rest = after;
        }
        pieces.push(rest);
        Ok(pieces)
    }

    fn too_long(&self, position: Position) -> Error {
        let room = grouped(self.room as u64);
        let message = format!(
            "line {} is longer than the {room} bytes that the server takes at once",
            position.line()
        );
        let error = Error::failed(message).with_hint("raise the server's max_allowed_packet");
        match &self.plan.files[..] {
            [_] => error,
            files => error.at(files.get(position.file()).map_or("", String::as_str)),
        }
    }
}

impl Sink for LoadDataSink<'_> {
    fn preparation(&self) -> Option<BatchHook> {
        let encoder = RowEncoder {
            syntax: if self.takes_local_infile {
                LOAD_DATA
            } else {
                INSERT
            },
            is_text: self.plan.columns.iter().map(is_staged_as_text).collect(),
            load: self.plan.create.then_some(self.plan.load),
        };
        Some(Arc::new(move |batch| {
            batch.wire = encoder.encode(batch).into_bytes()
        }))
    }

    fn write(&mut self, batch: Batch) -> Result<()> {
        let Batch {
            wire, positions, ..
        } = batch;
        if positions.is_empty() {
            return Ok(());
        }
        let pieces = self.pieces(&wire, &positions)?;
        let mut written = 0;
        if self.takes_local_infile {
            written = self.database.load_data(&self.statement, wire.into())?;
        } else {
            for piece in pieces {
                let rows = str::from_utf8(piece)
                    .map_err(Error::failed)?
                    .trim_end_matches(",\n");
                written += self
                    .database
                    .execute(&format!("{}{rows}", self.statement), &[])?;
            }
        }
        if written != positions.len() as u64 {
            let sent = positions.len();
            return Err(Error::failed(format!(
                "the server staged {written} of {sent} rows"
            )));
        }
        failpoint("stage.written")
    }

    fn finish(&mut self) -> Result<()> {
        self.transaction
            .take()
            .map_or(Ok(()), OpenTransaction::commit)
    }
}

struct RowEncoder {
    syntax: RowSyntax,
    /// Whether each column is staged as text.
    is_text: Vec<bool>,
    /// The last value of each row, if that is not its position.
    load: Option<LoadId>,
}

impl RowEncoder {
    fn encode(&self, batch: &Batch) -> String {
        let syntax = self.syntax;
        let mut out = String::with_capacity(batch.text.len() + batch.text.len() / 4);
        for (cells, position) in batch.rows() {
            out.push_str(syntax.start);
            for (&cell, &is_text) in cells.iter().zip(&self.is_text) {
                if cell == Cell::Null {
                    out.push_str(syntax.null);
                } else {
                    out.push_str(syntax.quote);
                    write_cell(batch, cell, is_text, &mut out);
                    out.push_str(syntax.quote);
                }
                out.push(syntax.separator);
            }
            out.push_str(itoa::Buffer::new().format(self.load.unwrap_or(position.0 as i64)));
            out.push_str(syntax.end);
        }
        out
    }
}

#[inline]
fn write_cell(batch: &Batch, cell: Cell, is_text: bool, out: &mut String) {
    match cell {
        Cell::Text(span) => write_escaped(batch.str(span), out),
        _ if is_text => batch.write_cell(cell, out),
        Cell::Boolean(value) => out.push(if value { '1' } else { '0' }),
        Cell::Float(value) => drop(write!(out, "{value:e}")),
        // The session's zone is UTC.
        Cell::Instant(date, micros) => Cell::Timestamp(date, micros).write_value(out),
        _ => batch.write_cell(cell, out),
    }
}

/// Both statements take these escapes.
#[inline]
fn write_escaped(text: &str, out: &mut String) {
    let mut start = 0;
    for (at, byte) in text.bytes().enumerate() {
        let escape = match byte {
            b'\\' => r"\\",
            b'\'' => r"\'",
            b'\t' => r"\t",
            b'\n' => r"\n",
            0 => r"\0",
            _ => continue,
        };
        out.extend([&text[start..at], escape]);
        start = at + 1;
    }
    out.push_str(&text[start..]);
}
