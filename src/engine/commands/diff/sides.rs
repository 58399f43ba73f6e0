//! Adds a file's rows, or those of a table, to a diff's spool.

use std::sync::Arc;

use foldhash::HashSet;

use super::spool::{Chunk, Layout, Side, Spool};
use crate::engine::load::context::LoadContext;
use crate::engine::load::past_load::PastLoad;
use crate::model::{Batch, BatchHook, Column, HookedSink, Renames, Result, TableName};
use crate::read::{Open, StoredValues};
use crate::sql::quote;

/// One diff's rows so far.
#[derive(Clone)]
pub struct Sides {
    pub layout: Arc<Layout>,
    pub spool: Arc<Spool>,
    renames: Renames,
    /// With `by`: the groups that the load replaces, and whose old rows have not been found yet.
    wanted: Arc<HashSet<u128>>,
    /// How many sources of old rows have been added.
    sources: u32,
}

impl Sides {
    pub fn new(layout: Layout, renames: Renames) -> Self {
        Self {
            layout: Arc::new(layout),
            spool: Arc::default(),
            renames,
            wanted: Arc::default(),
            sources: 0,
        }
    }

    /// Returns the hook that adds the batches of a file that has these columns.
    pub fn hook(&self, columns: &[Column], side: Side) -> BatchHook {
        let place = |wanted: &Column| {
            let names = self.renames.all_names(&wanted.name);
            names.iter().find_map(|name| {
                columns
                    .iter()
                    .position(|it| it.name.eq_ignore_ascii_case(name))
            })
        };
        let places: Vec<_> = self.layout.columns.iter().map(place).collect();
        let Self {
            layout,
            spool,
            wanted,
            ..
        } = self.clone();
        Arc::new(move |batch: &mut Batch| {
            let mut chunk = Chunk::default();
            for (row, (cells, _)) in batch.rows().enumerate() {
                let side = match (batch.deletions.binary_search(&row), side) {
                    (Err(_), _) => side,
                    (Ok(_), Side::New) => Side::Deletion,
                    (Ok(_), _) => continue,
                };
                chunk.put_cells(&layout, &places, cells, batch);
                chunk.end_row(&layout, side, |group| {
                    side == Side::New || wanted.contains(&group)
                });
            }
            spool.add(&mut chunk);
        })
    }

    /// Starts a source of old rows. It is to give those of the groups that no earlier source had.
    fn next_source(&mut self) -> Side {
        let groups = self.spool.take_groups();
        self.wanted = Arc::new(match self.sources {
            0 => groups,
            _ => self.wanted.difference(&groups).copied().collect(),
        });
        self.sources += 1;
        Side::Old(self.sources)
    }

    /// Adds the rows of a published load's file as old ones.
    pub fn add_old_file(
        &mut self,
        context: LoadContext,
        load: &PastLoad,
        open: &Open,
    ) -> Result<()> {
        let side = self.next_source();
        load.read(&context.runtime.read_context, open, |reader, columns| {
            // Rows cannot be taken out of the spool, so they go in only once no pass can restart.
            let Some(_) = reader.pass(columns, &mut (), &mut |_| Ok(()))? else {
                return Ok(None);
            };
            let mut sink = HookedSink {
                tap: Some(self.hook(columns, side)),
                sink: &mut (),
            };
            reader.pass(columns, &mut sink, &mut |_| Ok(()))
        })
    }

    /// Adds the rows of a table that meet an SQL condition as old ones.
    pub fn add_old_table(
        &mut self,
        context: LoadContext,
        table: &TableName,
        condition: &str,
    ) -> Result<()> {
        let Some(existing) = context.destination.describe(table)? else {
            return Ok(());
        };
        let side = self.next_source();
        let layout = &*self.layout;
        let item = |(index, column): (usize, &Column)| {
            let names = self.renames.all_names(&column.name);
            let stored = names.iter().find_map(|name| existing.column(name));
            let value = stored.map_or(context.destination.as_text("NULL"), |it| quote(&it.name));
            format!("{value} AS c{index}")
        };
        let items: Vec<_> = layout.columns.iter().enumerate().map(item).collect();
        let all = context.destination.select(table, &[]);
        let select = format!(
            "SELECT {} FROM ({all}) AS t WHERE {condition}",
            items.join(", ")
        );
        // The rows are parsed on another thread, while this one fetches them.
        let (sender, receiver) = crossbeam_channel::bounded::<FetchedRows>(4);
        let (spool, wanted) = (&self.spool, &self.wanted);
        std::thread::scope(|scope| {
            scope.spawn(move || {
                let mut parsers = StoredValues::new(layout.columns.iter().map(|it| it.kind));
                let (mut chunk, mut batch) = (Chunk::default(), Batch::default());
                for rows in receiver {
                    for row in rows.values().chunks(layout.columns.len()) {
                        chunk.put_texts(layout, row, (&mut parsers, &mut batch));
                        chunk.end_row(layout, side, |group| wanted.contains(&group));
                    }
                    spool.add(&mut chunk);
                }
            });
            let mut rows = FetchedRows::default();
            let fetched = context.for_each_row(&select, |row| {
                rows.add(row);
                if rows.text.len() + rows.values.len() > 1 << 18 {
                    let _ = sender.send(std::mem::take(&mut rows));
                }
                Ok(())
            });
            let _ = sender.send(rows);
            drop(sender);
            fetched
        })
    }
}

/// Some rows of a query, in one text.
#[derive(Default)]
struct FetchedRows {
    text: String,
    /// The size of each value, or `None` for a null.
    values: Vec<Option<u32>>,
}

impl FetchedRows {
    fn add(&mut self, row: &[Option<&str>]) {
        self.text.extend(row.iter().flatten().copied());
        self.values
            .extend(row.iter().map(|it| it.map(|text| text.len() as u32)));
    }

    fn values(&self) -> Vec<Option<&str>> {
        let mut rest = self.text.as_str();
        let next = |size: &Option<u32>| {
            let value;
            (value, rest) = rest.split_at((*size)? as usize);
            Some(value)
        };
        self.values.iter().map(next).collect()
    }
}
