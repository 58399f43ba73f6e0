//! Describes a table as the database has it.

use crate::model::{ColumnLimits, ColumnType, TableName};
use crate::sql::Row;

#[derive(Clone, Debug, Default)]
pub struct ExistingTable {
    pub columns: Vec<StoredColumn>,
    pub referrers: Vec<Referrer>,
    pub traits: TableTraits,
}

impl ExistingTable {
    /// Returns the column with this name or, failing that, with this name in another letter case.
    pub fn column(&self, name: &str) -> Option<&StoredColumn> {
        let exact = self.columns.iter().find(|column| column.name == name);
        exact.or_else(|| {
            self.columns
                .iter()
                .find(|column| column.name.to_lowercase() == name.to_lowercase())
        })
    }

    /// Adds one column of a foreign key that points at the table. The row has the schema and the
    /// name of the key's table, the column's number in the key from 1, its name, and the name of
    /// the column that it refers to. A key's columns must come together, and in order.
    pub(super) fn add_referring_column(&mut self, row: &Row) {
        if row.count(2) == 1 {
            self.referrers.push(Referrer {
                table: TableName {
                    schema: row.optional(0),
                    name: row.text(1),
                },
                columns: Vec::new(),
                may_cascade_to_hidden_rows: false,
            });
        }
        let named = row.text(4);
        let ours = self
            .column(&named)
            .map_or(named.clone(), |it| it.name.clone());
        if let Some(referrer) = self.referrers.last_mut() {
            referrer.columns.push((row.text(3), ours));
        }
    }
}

/// What a table does, or needs, when its rows are changed.
#[derive(Clone, Copy, Debug, Default)]
pub struct TableTraits {
    /// Writing to the table sets off nothing else, such as a trigger or a rule.
    pub no_side_effects: bool,
    /// A row-security policy may hide some rows from loadgate's role.
    pub hides_rows: bool,
    /// The table is published for logical replication, and allows no update or delete until it has
    /// a replica identity.
    pub lacks_replica_identity: bool,
    /// A write to the table cannot be rolled back, as in MySQL's MyISAM.
    pub lacks_transactions: bool,
    /// The table has a history of its rows, as one of MariaDB's with system versioning does.
    pub keeps_deleted_rows: bool,
    /// The table has foreign keys of its own. It is known only where a rename would lose them.
    pub has_foreign_keys: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StoredColumn {
    pub name: String,
    /// The column's type, as the database spells it.
    pub declared: String,
    /// The same type without its length or scale. For a domain, it is the underlying type.
    pub base: String,
    /// It is `None` for a type that loadgate does not know, such as `uuid`. The database parses
    /// those values.
    pub kind: Option<ColumnType>,
    pub capacity: ColumnLimits,
    /// The column's collation, if that may find texts equal that differ, as in letter case. It is
    /// empty if the database does not name it.
    pub inexact_collation: Option<String>,
    pub has_default: bool,
    /// The database computes the column, so no load may write it.
    pub generated: bool,
    /// A new row may be given a value, but no row's value may be changed.
    pub insert_only: bool,
}

/// A foreign key that points at the table.
#[derive(Clone, Debug)]
pub struct Referrer {
    /// The table that has the foreign key.
    pub table: TableName,
    /// Each column of the foreign key, with the column that it refers to.
    pub columns: Vec<(String, String)>,
    /// A change cascades into that table, where a row-security policy may hide the affected rows.
    pub may_cascade_to_hidden_rows: bool,
}
