//! What a table is like, and what one load is to do to it.

use crate::model::{Capacity, Column, ColumnType, LoadId, TableName};

/// The column that says which load a row came from.
pub const LOAD_ID: &str = "_load_id";

#[derive(Clone, Debug, Default)]
pub struct Existing {
    pub columns: Vec<StoredColumn>,
    pub referrers: Vec<Referrer>,
    /// Writing to it sets off nothing else: it has no trigger, rule, foreign key or partition.
    pub passive: bool,
}

impl Existing {
    /// The column with this name or, failing that, with this name in another letter case.
    pub fn column(&self, name: &str) -> Option<&StoredColumn> {
        let exact = self.columns.iter().find(|column| column.name == name);
        exact.or_else(|| self.columns.iter().find(|c| c.name.to_lowercase() == name.to_lowercase()))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StoredColumn {
    pub name: String,
    /// Its type, as the database spells it.
    pub declared: String,
    /// That without its length or scale, and not a domain.
    pub base: String,
    /// None for a type that loadgate does not know, such as `uuid`. The database reads those.
    pub kind: Option<ColumnType>,
    pub capacity: Capacity,
    pub has_default: bool,
    /// The database computes it, so no load may fill it.
    pub generated: bool,
    /// A new row may be given a value, but no row's may be changed.
    pub fixed: bool,
}

/// A foreign key that points at the table.
#[derive(Clone, Debug)]
pub struct Referrer {
    pub table: TableName,
    /// Each of its columns, with the table's column that it refers to.
    pub columns: Vec<(String, String)>,
}

#[derive(Clone, Debug)]
pub struct Planned {
    /// How its values are read.
    pub column: Column,
    /// Where they go, once the table has its new shape.
    pub stored: StoredColumn,
    /// Whether a new row is given its value, and whether a matched row is.
    pub inserted: bool,
    pub updated: bool,
}

/// A change to a table that loadgate made. Each holds a place in the plan's columns.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reshape {
    Add(usize),
    /// From the type that it has. Its values are kept, unless the load replaces them all.
    Retype(usize, ColumnType),
}

/// The rows that give way to a load's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scope {
    Nothing,
    All,
    Loads(Vec<LoadId>),
    /// Those whose values in these columns occur in the load.
    By(Vec<usize>),
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub load: LoadId,
    pub table: TableName,
    pub columns: Vec<Planned>,
    /// There is no table yet, so the staged rows become it and are written only once.
    pub create: bool,
    pub reshapes: Vec<Reshape>,
    /// The table has a [`LOAD_ID`].
    pub stamped: bool,
    pub scope: Scope,
    pub key: Vec<usize>,
    pub empty_keys_match: bool,
    /// A row whose key is already in the table is updated, not added.
    pub merge: bool,
    /// The table's unique index is to be made anew, on `key`.
    pub index_key: bool,
    pub referrers: Vec<Referrer>,
    /// See [`Existing::passive`].
    pub passive: bool,
    /// Its files are large enough to be worth a faster way.
    pub large: bool,
    /// The names of the load's files, for errors that name a row.
    pub files: Vec<String>,
}

impl Plan {
    /// The columns as the reader is to fill them.
    pub fn read_columns(&self) -> Vec<Column> {
        self.columns.iter().map(|planned| planned.column.clone()).collect()
    }
}
