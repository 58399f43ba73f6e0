//! Describes what one load is to do to its table.

use super::table::{ExistingTable, Referrer, StoredColumn, TableTraits};
use crate::config::Partition;
use crate::model::{Column, ColumnType, LoadId, LoadRows, Renames, TableName, Undo};

/// The column that says which load a row came from.
pub const LOAD_ID: &str = "_load_id";

/// The staged column that holds each row's [`Position`](crate::model::Position) in its file.
pub const LINE: &str = "_line";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlannedColumn {
    /// The column as the reader fills it.
    pub column: Column,
    /// The table's column, after the plan's renames and column changes.
    pub stored: StoredColumn,
    /// Whether a new row is given the file's value.
    pub inserted: bool,
    /// Whether a row that is matched by its key is given the file's value.
    pub updated: bool,
}

/// A change to a table that loadgate made. Each holds an index into the plan's columns.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ColumnChange {
    Add(usize),
    /// Holds the column's present type. Its values are kept, unless the load replaces them all.
    Retype(usize, ColumnType),
}

impl ColumnChange {
    pub fn index(&self) -> usize {
        let (Self::Add(index) | Self::Retype(index, _)) = self;
        *index
    }
}

/// The schema that a rollback gives back to a table that loadgate made.
#[derive(Clone, Debug, Default)]
pub struct FormerSchema {
    /// Each column as it was, with the type that it has now.
    pub retypes: Vec<(PlannedColumn, ColumnType)>,
    /// The former columns of the unique index, if they have changed.
    pub key: Option<Vec<String>>,
    /// Renames are not undone, so the restored rows need the new names.
    pub renames: Renames,
    /// loadgate made the table.
    pub owned: bool,
}

impl PlannedColumn {
    /// Returns a column whose values are already in the form that the database stores.
    pub fn as_stored(stored: StoredColumn) -> Self {
        let kind = stored.kind.unwrap_or(ColumnType::TEXT);
        let column = Column {
            name: stored.name.clone(),
            kind,
            capacity: stored.capacity,
        };
        Self {
            column,
            inserted: !stored.generated,
            updated: !stored.generated && !stored.insert_only,
            stored,
        }
    }
}

/// Which of a load's two staged tables holds a plan's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StageKind {
    /// Holds the load's own rows, and stays for as long as the load is held.
    Primary,
    /// Holds rows that are read again, such as for a replay.
    Secondary,
}

impl StageKind {
    pub fn table_prefix(self) -> &'static str {
        match self {
            Self::Primary => "_loadgate_stage",
            Self::Secondary => "_loadgate_spare",
        }
    }
}

/// The rows of the table that a load replaces.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Scope {
    #[default]
    Nothing,
    All,
    Loads(Vec<LoadId>),
    /// The rows whose values in these columns occur in the load.
    By(Vec<usize>),
}

#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub load: LoadId,
    pub table: TableName,
    pub columns: Vec<PlannedColumn>,
    /// There is no table yet, so the staged rows become it and are written only once.
    pub create: bool,
    /// loadgate made the table, or is about to, and so may alter it.
    pub owned: bool,
    /// Columns get these names before anything else is done.
    pub renames: Renames,
    pub column_changes: Vec<ColumnChange>,
    pub partition_by: Vec<Partition>,
    /// The table has a [`LOAD_ID`].
    pub has_load_id: bool,
    pub scope: Scope,
    pub key: Vec<usize>,
    pub empty_keys_match: bool,
    /// A row whose key is already in the table is updated, not added.
    pub merge: bool,
    /// In a merge, a staged row whose position is marked as a deletion deletes the row with its key.
    pub deletes: bool,
    /// The columns that describe the file. A row in which only they differ counts as unchanged.
    pub meta_columns: Vec<usize>,
    /// The table's unique index is to be created again, on `key`.
    pub index_key: bool,
    pub referrers: Vec<Referrer>,
    pub traits: TableTraits,
    /// The load's files are large enough to be worth the setup cost of a faster path.
    pub large: bool,
    /// The names of the load's files, for errors that name a row.
    pub files: Vec<String>,
    /// The rows go to the load's secondary staged table, so that the primary one stays as it is.
    pub secondary_stage: bool,
    /// The rows that a rollback will need are to be saved.
    pub save_undo: bool,
    /// The rows are those of several loads that append, of which `load` is the first. Each row's
    /// position is the id of its load.
    pub is_of_group: bool,
    /// See [`Undo::attempt`].
    pub attempt: Option<u32>,
}

impl Plan {
    /// Whether it removes or changes rows that are in the table.
    pub fn overwrites(&self) -> bool {
        !self.create && (self.merge || self.scope != Scope::Nothing)
    }

    /// Returns an expression for the [`LOAD_ID`] of the staged row `s`.
    pub(super) fn load_id_value(&self) -> String {
        if self.is_of_group {
            format!("s.{LINE}")
        } else {
            self.load.to_string()
        }
    }

    pub(super) fn removes_rows(&self) -> bool {
        self.deletes || self.scope != Scope::Nothing
    }

    /// Whether it upserts a large file into a table that is loadgate's alone.
    pub(super) fn is_large_merge(&self) -> bool {
        let is_plain_upsert = self.merge && self.scope == Scope::Nothing && !self.empty_keys_match;
        is_plain_upsert && self.large && self.owned && self.traits.no_side_effects
    }

    /// Whether it makes a table in which rollbacks and resends find rows by their [`LOAD_ID`].
    pub(super) fn indexes_load_id(&self) -> bool {
        self.create && self.scope != Scope::All
    }

    /// Whether it deletes every row of the table before it writes any.
    pub(super) fn empties_table(&self) -> bool {
        self.scope == Scope::All && !self.merge
    }

    pub(super) fn stage_kind(&self) -> StageKind {
        if self.secondary_stage {
            StageKind::Secondary
        } else {
            StageKind::Primary
        }
    }

    pub(super) fn columns_at(&self, indexes: &[usize]) -> impl Iterator<Item = &PlannedColumn> {
        indexes.iter().map(|&index| &self.columns[index])
    }

    /// Returns the columns that a merge sets in a matched row.
    pub(super) fn updated_columns(&self) -> impl Iterator<Item = &PlannedColumn> {
        let columns = self.columns.iter().enumerate();
        columns
            .filter(|(index, column)| column.updated && !self.key.contains(index))
            .map(|(_, column)| column)
    }

    /// Returns the updated columns in which a new value changes a row.
    pub(super) fn data_columns(&self) -> Vec<usize> {
        let is_data = |index: &usize| {
            self.columns[*index].updated
                && !self.key.contains(index)
                && !self.meta_columns.contains(index)
        };
        (0..self.columns.len()).filter(is_data).collect()
    }

    /// Returns the name that a column has until the plan is carried out, or `None` if it is added.
    pub fn present_name(&self, index: usize) -> Option<&str> {
        if self.column_changes.contains(&ColumnChange::Add(index)) {
            return None;
        }
        let name = &self.columns[index].stored.name;
        let rename = self.renames.0.iter().find(|(_, new)| new == name);
        Some(rename.map_or(name, |(old, _)| old))
    }

    /// Returns the columns of a [`Scope::By`], or none for any other scope.
    pub(super) fn scope_columns(&self) -> &[usize] {
        match &self.scope {
            Scope::By(by) => by,
            _ => &[],
        }
    }

    pub fn changes_columns(&self) -> bool {
        !self.column_changes.is_empty() || !self.renames.is_empty()
    }

    /// Returns the columns by which the load's rows are compared with the table's.
    pub fn compared_columns(&self) -> Vec<usize> {
        [self.scope_columns(), &self.key].concat()
    }

    /// Returns the columns whose values identify the load's rows, in a table with no [`LOAD_ID`].
    pub(super) fn identifying_columns(&self) -> Option<&[usize]> {
        match &self.scope {
            _ if self.has_load_id => None,
            Scope::By(by) => Some(by),
            Scope::Nothing if self.merge => Some(&self.key),
            _ => None,
        }
    }

    /// Returns how to undo the load, or `None` if its rows cannot be identified afterwards.
    pub fn undo(&self) -> Option<Undo> {
        let names = |indexes: &[usize]| {
            let columns = self.columns_at(indexes);
            columns.map(|column| column.stored.name.clone()).collect()
        };
        let written = match self.scope {
            Scope::All => LoadRows::All,
            _ if self.has_load_id => LoadRows::Stamped,
            _ => LoadRows::Values(names(self.identifying_columns()?)),
        };
        Some(Undo {
            load: self.load,
            table: self.table.clone(),
            written,
            kept: self.overwrites(),
            merged: self.merge,
            key: names(&self.key),
            empty_keys_match: self.empty_keys_match,
            snapshots: None,
            kept_rows: None,
            attempt: self.attempt,
        })
    }

    /// Plans to replace all the rows of the `existing` table, and its columns, by those of a draft.
    pub(super) fn for_draft(
        &self,
        mut existing: Option<ExistingTable>,
        columns: Vec<StoredColumn>,
    ) -> Self {
        let mut renames = Vec::new();
        if let Some(existing) = &mut existing {
            let old_names = existing.columns.iter().map(|column| column.name.as_str());
            let new_names = self.renames.apply(old_names);
            for (column, name) in existing.columns.iter_mut().zip(new_names) {
                if column.name != name {
                    renames.push((std::mem::replace(&mut column.name, name.clone()), name));
                }
            }
        }
        let change_to = |(index, column): (usize, &StoredColumn)| {
            let Some(old) = existing.as_ref()?.column(&column.name) else {
                return Some(ColumnChange::Add(index));
            };
            let from = old.kind.filter(|_| old.declared != column.declared)?;
            Some(ColumnChange::Retype(index, from))
        };
        Self {
            create: existing.is_none(),
            scope: Scope::All,
            renames: Renames(renames),
            column_changes: columns.iter().enumerate().filter_map(change_to).collect(),
            columns: columns.into_iter().map(PlannedColumn::as_stored).collect(),
            ..self.clone()
        }
    }

    /// Returns the columns as the reader is to fill them.
    pub fn read_columns(&self) -> Vec<Column> {
        self.columns
            .iter()
            .map(|planned| planned.column.clone())
            .collect()
    }
}
