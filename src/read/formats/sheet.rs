//! A sheet as text: a line for each row, so that lines are row numbers, and a mark between cells.
//!
//! A cell that is not text starts with a [`Tag`]. It is spelled plainly, whatever the contract says
//! of how the sender writes numbers and dates.

use std::io::{Read, Write};
use std::ops::RangeInclusive;

use crate::config::{CellRange, Limits, column_letters};
use crate::model::{Error, FormatKey, Result, Span};

pub const CELL_SEPARATOR: char = '\x1f';
/// Stands before a character of text that would be taken for a mark, which is moved up by 64.
const ESCAPE: char = '\x1b';

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tag {
    Value = 1,
    Error = 2,
}

/// What is known of a sheet once it has been written. Rows and columns count from 0.
#[derive(Debug, Default)]
pub struct Grid {
    /// The column of each line's first cell.
    pub left: usize,
    /// For each cell of a line, the last line that has a value there; 0 if none has.
    pub last_lines: Vec<u64>,
    /// The rows and columns of each merged cell, if they are known.
    pub merges: Option<Vec<Merge>>,
}

pub type Merge = (RangeInclusive<u32>, RangeInclusive<u32>);

/// Which of a line's cells are its fields.
#[derive(Clone, Debug)]
pub struct Cells {
    pub left: usize,
    pub kept: Vec<usize>,
}

/// Appends a cell's text. A cell with nothing but spaces is empty.
pub fn put_text(text: &str, out: &mut String) {
    if !text.trim().is_empty() {
        put_exact_text(text, out);
    }
}

pub fn put_exact_text(text: &str, out: &mut String) {
    if text.bytes().all(|byte| byte >= b' ') {
        return out.push_str(text);
    }
    for c in text.chars() {
        match c {
            '\x01' | '\x02' | '\n' | '\r' | '\x1a' | ESCAPE | CELL_SEPARATOR => {
                out.extend([ESCAPE, char::from(c as u8 + 64)])
            }
            plain => out.push(plain),
        }
    }
}

pub fn unescape(text: &str, out: &mut String) {
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        out.extend(if c == ESCAPE {
            chars.next().map(|c| char::from(c as u8 & 63))
        } else {
            Some(c)
        });
    }
}

pub struct GridWriter<'a> {
    out: &'a mut dyn Write,
    area: CellRange,
    limits: Limits,
    grid: Grid,
    /// The cells of the row `row`. Those past `used` are left from earlier rows, and empty.
    cells: Vec<String>,
    used: usize,
    row: u32,
    lines: u64,
    size: u64,
    spelled: String,
}

impl<'a> GridWriter<'a> {
    pub fn new(out: &'a mut dyn Write, area: CellRange, limits: Limits) -> Self {
        let grid = Grid {
            left: *area.columns.start() as usize,
            ..Grid::default()
        };
        let (cells, used, row, lines, size, spelled) = Default::default();
        Self {
            out,
            area,
            limits,
            grid,
            cells,
            used,
            row,
            lines,
            size,
            spelled,
        }
    }

    pub fn too_large(limits: Limits) -> Error {
        Error::refused(format!(
            "the workbook unpacks to more than the limit of {} bytes",
            limits.workbook_bytes
        ))
        .with_hint("raise workbook_bytes under [limits]")
    }

    pub fn cell(
        &mut self,
        (row, column): (u32, u32),
        spell: impl FnOnce(&mut String),
    ) -> Result<()> {
        self.spelled.clear();
        if self.area.rows.contains(&row) && self.area.columns.contains(&column) {
            spell(&mut self.spelled);
        }
        if self.spelled.is_empty() {
            return Ok(());
        }
        let place = column as usize - self.grid.left;
        let name = || format!("{}{}", column_letters(column as usize), u64::from(row) + 1);
        if place >= self.limits.columns.into() {
            return Err(Error::refused(format!(
                "cell {} is past the limit of {} columns",
                name(),
                self.limits.columns
            ))
            .with_format_key(FormatKey::Range)
            .with_hint("set range under [format], or raise columns under [limits]"));
        } else if row < self.row {
            return Err(Error::refused(format!(
                "the workbook is damaged: cell {} is out of order",
                name()
            )));
        } else if row > self.row {
            self.end_row()?;
            self.row = row;
        }
        if place >= self.cells.len() {
            self.cells.resize(place + 1, String::new());
            self.grid.last_lines.resize(place + 1, 0);
        }
        std::mem::swap(&mut self.cells[place], &mut self.spelled);
        (self.grid.last_lines[place], self.used) = (u64::from(row) + 1, self.used.max(place + 1));
        Ok(())
    }

    fn end_row(&mut self) -> Result<()> {
        if self.used == 0 {
            return Ok(());
        }
        let cells = &mut self.cells[..std::mem::take(&mut self.used)];
        let gap = u64::from(self.row) - self.lines;
        let line = cells.join(CELL_SEPARATOR.encode_utf8(&mut [0])) + "\n";
        for cell in cells {
            cell.clear();
        }
        (self.lines, self.size) = (u64::from(self.row) + 1, self.size + gap + line.len() as u64);
        if self.size > self.limits.workbook_bytes {
            return Err(Self::too_large(self.limits));
        }
        std::io::copy(
            &mut std::io::repeat(b'\n').take(gap).chain(line.as_bytes()),
            self.out,
        )?;
        Ok(())
    }

    /// Writes the last row, and returns the grid and the length of the text.
    pub fn finish(mut self) -> Result<(Grid, u64)> {
        self.end_row().map(|()| (self.grid, self.size))
    }
}

impl Cells {
    /// Cuts the `line` of `text` into exactly as many fields as there are cells to keep.
    pub fn cut(
        &self,
        text: &str,
        line: Span,
        trim: bool,
        fields: &mut Vec<Span>,
        made: &mut String,
    ) {
        let mut cells = text[line.range()].split(CELL_SEPARATOR);
        let mut start = line.range().start;
        let mut place = 0;
        for &kept in &self.kept {
            start += cells
                .by_ref()
                .take(kept - place)
                .map(|cell| cell.len() + 1)
                .sum::<usize>();
            let Some(cell) = cells.next() else { break };
            let body = cell.strip_prefix(['\x01', '\x02']).unwrap_or(cell);
            let body = if trim {
                body.trim_start_matches([' ', '\t'])
            } else {
                body
            };
            let from = start + cell.len() - body.len();
            let made_start = text.len() + made.len();
            let body = if trim {
                body.trim_end_matches([' ', '\t'])
            } else {
                body
            };
            fields.push(if body.contains(ESCAPE) {
                unescape(body, made);
                Span::new(made_start, text.len() + made.len())
            } else {
                Span::new(from, from + body.len())
            });
            (start, place) = (start + cell.len() + 1, kept + 1);
        }
        fields.resize(self.kept.len(), Span::default());
    }

    /// Returns a cell's name, such as `C7`.
    pub fn name(&self, field: usize, line: u64) -> Option<String> {
        Some(format!(
            "{}{line}",
            column_letters(self.left + self.kept.get(field)?)
        ))
    }
}
