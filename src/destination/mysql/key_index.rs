//! Indexes on keys, within InnoDB's limits.

use super::driver::MysqlDriver;
use crate::destination::sql::text::joined;
use crate::destination::sql::{Dialect, Driver};
use crate::model::{ColumnType, ErrorKind, Result, TableName};
use crate::sql::{Row, params};

/// The index on the key of a table that loadgate made.
pub const KEY_INDEX: &str = "_loadgate_key";
/// The index by which a working table is joined.
pub const JOIN_INDEX: &str = "_loadgate_join";

const MAX_COLUMNS: usize = 16;
const MAX_BYTES: u32 = 3072;
/// No column but text takes more.
const FIXED_BYTES: u32 = 32;
const BYTES_PER_CHARACTER: u32 = 4;

impl MysqlDriver {
    /// Gives a table the index `name` on these columns, or none if there are none.
    ///
    /// A long text is indexed by its start, and then the index is not unique, since two keys may
    /// start alike. Nor is it unique if rows that are yet to be replaced repeat the key.
    pub(super) fn index(&self, table: &TableName, name: &str, columns: &[&str]) -> Result<()> {
        let existing = self.describe(table)?.unwrap_or_default();
        let stored = columns.iter().filter_map(|name| existing.column(name));
        // These cannot be indexed as they are.
        let is_indexable =
            |base: &str| !matches!(base, "json" | "geometry") && !base.ends_with("blob");
        let stored: Vec<_> = stored
            .filter(|it| is_indexable(&it.base))
            .take(MAX_COLUMNS)
            .collect();
        let indexed = self.index_parts(table, name)?;
        let has_columns = indexed
            .iter()
            .map(|row| row.text(0))
            .eq(stored.iter().map(|it| it.name.clone()));
        let was_unique = indexed.first().is_some_and(|row| !row.flag(1));
        let drop_old = (!indexed.is_empty()).then(|| format!("DROP INDEX {name}"));
        let table = self.qualified_name(table);
        let alter = |add: Option<String>| {
            let steps = joined(drop_old.clone().into_iter().chain(add), ", ");
            self.alter(&format!("ALTER TABLE {table} {steps}"))
        };
        if stored.is_empty() {
            return if has_columns { Ok(()) } else { alter(None) };
        }
        let texts = stored
            .iter()
            .filter(|it| it.kind.is_some_and(ColumnType::is_text))
            .count() as u32;
        let for_texts = MAX_BYTES - FIXED_BYTES * (stored.len() as u32 - texts);
        let most = (for_texts / BYTES_PER_CHARACTER / texts.max(1)).min(255);
        let mut is_unique = name == KEY_INDEX && stored.len() == columns.len();
        let parts = stored.iter().map(|column| match column.kind {
            Some(ColumnType::Text(length)) if length.is_none_or(|length| length > most) => {
                is_unique = false;
                let most = if column.base == "tinytext" {
                    most.min(63)
                } else {
                    most
                };
                format!("{}({most})", self.quote(&column.name))
            }
            _ => self.quote(&column.name),
        });
        let parts = joined(parts, ", ");
        let create = |kind| alter(Some(format!("ADD {kind} {name} ({parts})")));
        if is_unique && !(has_columns && was_unique) {
            match create("UNIQUE INDEX") {
                Err(error) if error.kind() == ErrorKind::Held => {}
                created => return created,
            }
        }
        if has_columns { Ok(()) } else { create("INDEX") }
    }

    /// Returns each column of an index, with whether the index allows repeats.
    fn index_parts(&self, table: &TableName, index: &str) -> Result<Vec<Row>> {
        let select = "SELECT column_name, non_unique FROM information_schema.statistics \
            WHERE table_schema = $1 AND table_name = $2 AND index_name = $3 ORDER BY seq_in_index";
        self.sql()
            .query(select, params![self.schema_of(table), &table.name, index])
    }

    pub(super) fn indexed_columns(&self, table: &TableName, index: &str) -> Result<Vec<String>> {
        Ok(self
            .index_parts(table, index)?
            .iter()
            .map(|row| row.text(0))
            .collect())
    }
}
