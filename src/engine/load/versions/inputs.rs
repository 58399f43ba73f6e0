//! Adds to a spool the table's versions, and the rows of the files next to a changed one.

use jiff::civil::Time;

use super::spool::{Chunk, Origin, Spool};
use super::timeline::{Moment, Window};
use crate::destination::Plan;
use crate::engine::load::context::LoadContext;
use crate::engine::load::past_load::PastLoad;
use crate::model::wording::quoted;
use crate::model::{Batch, Cell, Error, Renames, Result, Sink};
use crate::read::{Open, StoredValues};
use crate::sql::quote;

/// Spools rows that are given as text, and may have been written under other types.
pub struct TextSpooler<'a> {
    spool: &'a Spool,
    plan: &'a Plan,
    parsers: StoredValues,
    batch: Batch,
    cells: Vec<Cell>,
    chunk: Chunk,
}

impl<'a> TextSpooler<'a> {
    pub fn new(spool: &'a Spool, plan: &'a Plan) -> Self {
        Self {
            spool,
            plan,
            parsers: StoredValues::new(plan.columns.iter().map(|it| it.column.kind)),
            batch: Batch::default(),
            cells: Vec::new(),
            chunk: Chunk::default(),
        }
    }

    fn parse(&mut self, index: usize, value: Option<&str>) -> Result<Cell> {
        let cell = self.parsers.parse(index, value, &mut self.batch);
        cell.ok_or_else(|| {
            let column = &self.plan.columns[index].column;
            let value = quoted(value.unwrap_or(""));
            let (name, kind) = (&column.name, column.kind);
            Error::refused(format!(
                "the history has {name} = {value}, which is no {kind}"
            ))
            .with_hint("`loadgate replay` makes it again under today's contract")
        })
    }

    fn add(&mut self, values: &[Option<&str>], origin: Origin) -> Result<()> {
        self.batch.made.clear();
        self.cells.clear();
        for (index, &value) in values.iter().enumerate() {
            let cell = self.parse(index, value)?;
            self.cells.push(cell);
        }
        let write = |index: usize, out: &mut String| out.push_str(values[index].unwrap_or(""));
        let row = (&self.cells[..], &self.batch);
        self.spool.encode(row, write, origin, &mut self.chunk);
        if self.chunk.is_full() {
            self.flush();
        }
        Ok(())
    }

    pub fn flush(&mut self) {
        self.spool.add(&mut self.chunk);
    }

    /// Adds the versions that are valid at some time in the window, or end or begin at its edge.
    pub fn add_table(&mut self, context: LoadContext, window: &Window) -> Result<()> {
        let plan = self.plan;
        let width = plan.columns.len() - 2;
        let value = |index| {
            let name = plan.present_name(index);
            name.map_or(context.destination.as_text("NULL"), quote)
        };
        let columns = (0..width + 2).map(|index| format!("{} AS c{index}", value(index)));
        // Every database spells a date or a time so that the texts sort as the values do.
        let select = format!(
            "SELECT {} FROM ({}) AS t WHERE {to} IS NULL OR {} >= '{}'",
            columns.collect::<Vec<_>>().join(", "),
            context.destination.select(&plan.table, &[]),
            context.destination.as_text(&value(width + 1)),
            window.start.time().date(),
            to = value(width + 1),
        );
        context.for_each_row(&select, |row| {
            let mut moment = |index| {
                Ok(match self.parse(index, row[index])? {
                    Cell::Date(date) => Moment::at(date.to_datetime(Time::midnight())),
                    Cell::Timestamp(date, micros) => {
                        Moment(Moment::at(date.to_datetime(Time::midnight())).0 + micros)
                    }
                    _ => Moment::NEVER,
                })
            };
            let [from, to]: [Result<_>; 2] = [moment(width), moment(width + 1)];
            let (from, to) = (from?, to?);
            if from == Moment::NEVER || !window.accounts_for(from) || !window.accounts_for(to) {
                let [from, to] = [width, width + 1].map(|at| row[at].unwrap_or("NULL"));
                let message = format!(
                    "the table {} has a version from {from} to {to}, which none of this feed's \
                     files accounts for",
                    plan.table
                );
                return Err(
                    Error::refused(message).with_hint("`loadgate replay` rebuilds the table")
                );
            } else if to < window.start || from > window.end {
                return Ok(());
            }
            self.add(&row[..width], Origin::Table { from, to })
        })
    }

    /// Adds a published file's rows. Each reading takes the next of `passes`, and the last counts.
    pub fn add_file(
        &mut self,
        context: LoadContext,
        (load, open): (&PastLoad, &Open),
        renames: &Renames,
        passes: &mut usize,
    ) -> Result<()> {
        let plan = self.plan;
        load.read(&context.runtime.read_context, open, |reader, columns| {
            let names = renames.apply(columns.iter().map(|it| it.name.as_str()));
            let place = |name: &str| names.iter().position(|it| it.eq_ignore_ascii_case(name));
            let wanted = &plan.columns[..plan.columns.len() - 2];
            *passes += 1;
            let mut sink = FileRows {
                places: wanted.iter().map(|it| place(&it.stored.name)).collect(),
                pass: *passes,
                rows: self,
            };
            reader.pass(columns, &mut sink, &mut |_| Ok(()))
        })
    }
}

/// Takes the rows of a file that was loaded with its own columns.
struct FileRows<'a, 'b> {
    rows: &'a mut TextSpooler<'b>,
    /// Where the file has each of the plan's columns.
    places: Vec<Option<usize>>,
    pass: usize,
}

impl Sink for FileRows<'_, '_> {
    fn write(&mut self, batch: Batch) -> Result<()> {
        for (row, (cells, _)) in batch.rows().enumerate() {
            let text = |place: &Option<usize>| {
                let cell = Some(cells[(*place)?]).filter(|cell| *cell != Cell::Null)?;
                Some(batch.cell_text(cell))
            };
            let texts: Vec<_> = self.places.iter().map(text).collect();
            let values: Vec<_> = texts.iter().map(Option::as_deref).collect();
            let origin = Origin::File {
                pass: self.pass,
                is_deletion: batch.deletions.binary_search(&row).is_ok(),
            };
            self.rows.add(&values, origin)?;
        }
        Ok(())
    }
}
