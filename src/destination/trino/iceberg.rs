//! One session with Trino, and the way it spells names. The other files add its methods.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::str::FromStr;
use std::sync::Arc;

use super::files::Location;
use crate::destination::sql::{Dialect, WorkingTableList};
use crate::destination::{Access, StageKind};
use crate::model::{LoadId, Result, TableName};
use crate::net::trino::TrinoClient;
use crate::sql::{Sql, quote};

/// What all the sessions of one worker share.
pub struct Cluster {
    pub trino: TrinoClient,
    pub staging_catalog: String,
    pub staging_schema: String,
    pub location: Arc<Location>,
}

/// The Iceberg tables of one catalog, as a destination.
pub struct Iceberg {
    pub cluster: Arc<Cluster>,
    ledger: Rc<dyn Sql>,
    pub access: Access,
    /// The qualified names of the tables that this session has staged.
    pub staged: RefCell<HashMap<(LoadId, StageKind), String>>,
    /// The snapshot whose rows a draft started with.
    pub draft_snapshot: Cell<Option<i64>>,
}

impl Iceberg {
    pub fn new(cluster: Arc<Cluster>, ledger: Rc<dyn Sql>, access: Access) -> Self {
        Self {
            cluster,
            ledger,
            access,
            staged: RefCell::default(),
            draft_snapshot: Cell::default(),
        }
    }

    pub fn trino(&self) -> &TrinoClient {
        &self.cluster.trino
    }

    pub fn working_tables(&self) -> WorkingTableList<'_> {
        WorkingTableList::in_ledger(&*self.ledger)
    }

    pub fn schema_of<'a>(&'a self, table: &'a TableName) -> &'a str {
        table.schema.as_ref().unwrap_or(&self.trino().target.schema)
    }

    pub fn has_rows(&self, query: &str) -> Result<bool> {
        Ok(!self.trino().query(query)?.is_empty())
    }

    /// Returns all the values of a query's result, row by row, without the nulls.
    pub fn query_values<T: FromStr>(&self, query: &str) -> Result<Vec<T>> {
        let values = self.trino().query(query)?.into_iter().flatten().flatten();
        Ok(values.filter_map(|value| value.parse().ok()).collect())
    }
}

impl Dialect for Iceberg {
    fn qualified_name(&self, table: &TableName) -> String {
        let catalog = self.trino().target.catalog.as_str();
        let parts = [catalog, self.schema_of(table), &table.name];
        parts.map(quote).join(".")
    }

    fn cast_to_text(&self, value: &str) -> String {
        format!("CAST({value} AS varchar)")
    }
}

/// Quotes text as a string literal.
pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// Whether a name has only the characters that need no quotes.
pub fn is_plain(name: &str) -> bool {
    !name.starts_with(|c: char| c.is_ascii_digit())
        && name
            .chars()
            .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_')
}
