//! What Trino says of a table: its columns, its properties and its snapshots.

use super::iceberg::{Iceberg, is_plain, literal};
use super::types::stored;
use crate::config::Partition;
use crate::destination::TableTraits;
use crate::destination::sql::{Dialect, text};
use crate::destination::{Catalog, ExistingTable, StoredColumn};
use crate::model::{Error, LoadId, Result, TableName};
use crate::sql::quote;

/// Returns a column's name as it is written in a partition field.
fn partition_column(name: &str) -> String {
    if is_plain(name) {
        name.to_owned()
    } else {
        quote(name)
    }
}

/// Returns the `partitioning` property, as Trino spells it.
pub fn partitioning(parts: &[Partition]) -> Option<String> {
    let field = |part: &Partition| {
        let column = partition_column(&part.column.to_lowercase());
        literal(&match (&part.transform, part.size) {
            (None, _) => column,
            (Some(name), None) => format!("{name}({column})"),
            (Some(name), Some(size)) => format!("{name}({column}, {size})"),
        })
    };
    let fields: Vec<_> = parts.iter().map(field).collect();
    if fields.is_empty() {
        return None;
    }
    Some(format!("partitioning = ARRAY[{}]", fields.join(",")))
}

/// A table's comment and properties. `CREATE OR REPLACE` loses them unless it repeats them.
#[derive(Default)]
pub struct Definition {
    /// Its `COMMENT` clause.
    comment: String,
    pub partitioning: Option<String>,
    properties: Vec<String>,
    /// A column has a comment or a constraint, which such a statement cannot give it.
    pub has_column_options: bool,
}

impl Definition {
    /// Parses the output of `SHOW CREATE TABLE`, which has one line per column and per property.
    fn parse(text: &str) -> Self {
        let (head, properties) = text.rsplit_once("\nWITH (\n").unwrap_or((text, ""));
        let (columns, comment) = head.split_once("\n)").unwrap_or((head, ""));
        let properties = properties
            .lines()
            .map(|line| line.trim().trim_end_matches(',').to_owned())
            .filter(|line| line != ")");
        let (mut partitioning, properties): (Vec<_>, _) =
            properties.partition(|line| line.starts_with("partitioning ="));
        let has_column_options = columns.contains(" COMMENT '") || columns.contains(" NOT NULL");
        Self {
            comment: comment.to_owned(),
            partitioning: partitioning.pop(),
            properties,
            has_column_options,
        }
    }

    pub fn partitioned(partitioning: Option<String>) -> Self {
        Self {
            partitioning,
            ..Self::default()
        }
    }

    pub fn is_partitioned_by(&self, column: &str) -> bool {
        let name = partition_column(column);
        let mut words = self
            .partitioning
            .iter()
            .flat_map(|fields| fields.split(['\'', '(', ')', ',']));
        words.any(|word| word == name)
    }

    pub fn clauses(&self) -> String {
        let properties: Vec<_> = self
            .properties
            .iter()
            .chain(&self.partitioning)
            .map(String::as_str)
            .collect();
        if properties.is_empty() {
            self.comment.clone()
        } else {
            format!("{} WITH ({})", self.comment, properties.join(", "))
        }
    }
}

impl Catalog for Iceberg {
    fn check(&self) -> Result<()> {
        self.check_connector(&self.cluster.staging_catalog, "hive")?;
        self.check_connector(&self.trino().target.catalog, "iceberg")?;
        self.cluster
            .location
            .clear("loadgate_none")
            .map_err(|error| error.at("staging_location"))
    }

    fn locate(&self, table: &TableName) -> Result<TableName> {
        if table.name.contains('$') {
            return Err(Error::refused(format!(
                "Trino could not read the table {table}, since its name holds a $"
            )));
        }
        Ok(TableName {
            schema: Some(self.schema_of(table).to_lowercase()),
            name: table.name.to_lowercase(),
        })
    }

    fn describe(&self, table: &TableName) -> Result<Option<ExistingTable>> {
        let select = format!(
            "SELECT column_name, data_type, is_nullable FROM {}.information_schema.columns
            WHERE table_schema = {} AND table_name = {} ORDER BY ordinal_position",
            quote(&self.trino().target.catalog),
            literal(self.schema_of(table)),
            literal(&table.name)
        );
        let column = |row: Vec<Option<String>>| {
            let [name, declared, nullable] =
                [0, 1, 2].map(|at| row.get(at).cloned().flatten().unwrap_or_default());
            let mut column = StoredColumn {
                name,
                ..stored(&declared)
            };
            column.capacity.not_null = nullable == "NO";
            column
        };
        let rows = self.trino().query(&select)?;
        if rows.is_empty() {
            return Ok(None);
        }
        Ok(Some(ExistingTable {
            columns: rows.into_iter().map(column).collect(),
            traits: TableTraits {
                no_side_effects: true,
                ..TableTraits::default()
            },
            ..ExistingTable::default()
        }))
    }

    fn select(&self, table: &TableName, columns: &[&str]) -> String {
        text::select(self, table, columns)
    }

    fn as_text(&self, value: &str) -> String {
        self.cast_to_text(value)
    }

    fn max_value(&self, table: &TableName, column: &str, except: &[LoadId]) -> Result<u64> {
        let select = text::select_max(self, table, column, except);
        let [max] = self.trino().query_integers(&select)?;
        Ok(max.unwrap_or(0).max(0) as u64)
    }
}

impl Iceberg {
    pub fn columns(&self, table: &TableName) -> Result<Vec<StoredColumn>> {
        let gone = || Error::refused(format!("the table {table} no longer exists"));
        Ok(self.describe(table)?.ok_or_else(gone)?.columns)
    }

    pub fn definition(&self, table: &TableName) -> Result<Definition> {
        let show = format!("SHOW CREATE TABLE {}", self.qualified_name(table));
        Ok(Definition::parse(
            &self.query_values::<String>(&show)?.concat(),
        ))
    }

    /// Names one of the tables in which Iceberg describes a table, such as its `snapshots`.
    pub fn metadata(&self, table: &TableName, kind: &str) -> String {
        self.qualified_name(&TableName {
            name: format!("{}${kind}", table.name),
            ..table.clone()
        })
    }

    pub fn has_snapshot(&self, table: &TableName, id: i64) -> Result<bool> {
        let snapshots = self.metadata(table, "snapshots");
        self.has_rows(&format!(
            "SELECT 1 FROM {snapshots} WHERE snapshot_id = {id}"
        ))
    }

    /// Returns `None` for a table that was never written.
    pub fn current_snapshot(&self, table: &TableName) -> Result<Option<i64>> {
        let select = format!(
            "SELECT snapshot_id FROM {} WHERE name = 'main'",
            self.metadata(table, "refs")
        );
        match self.trino().try_query(&select)? {
            Err(error) if error.is_not_found() => {
                Err(Error::refused(format!("{table} is not an Iceberg table")))
            }
            rows => Ok(rows?
                .into_iter()
                .flatten()
                .flatten()
                .find_map(|id| id.parse().ok())),
        }
    }

    /// Fails unless the catalog has this connector.
    pub fn check_connector(&self, catalog: &str, connector: &str) -> Result<()> {
        let select = format!(
            "SELECT connector_name FROM system.metadata.catalogs WHERE catalog_name = {}",
            literal(catalog)
        );
        let found = self.query_values::<String>(&select)?.concat();
        if found == connector {
            return Ok(());
        }
        let message = if found.is_empty() {
            format!("Trino's catalog {catalog} does not exist")
        } else {
            format!("Trino's catalog {catalog} has the {found} connector")
        };
        Err(Error::config(message).with_hint(
            "tables need a catalog with the iceberg connector, and staging_catalog one with hive",
        ))
    }

    /// Checks first, since `IF NOT EXISTS` needs the right to create a schema even if it exists.
    pub fn create_schema(&self, catalog: &str, schema: &str) -> Result<()> {
        let catalog = quote(catalog);
        let name = literal(schema);
        let select = format!(
            "SELECT 1 FROM {catalog}.information_schema.schemata WHERE schema_name = {name}"
        );
        if self.has_rows(&select)? {
            return Ok(());
        }
        match self
            .trino()
            .try_query(&format!("CREATE SCHEMA {catalog}.{}", quote(schema)))?
        {
            // Another worker may have made it meanwhile.
            Err(error)
                if error.error_name != "SCHEMA_ALREADY_EXISTS" && !self.has_rows(&select)? =>
            {
                Err(Error::from(error).at(format_args!("cannot make the schema {schema}")))
            }
            _ => Ok(()),
        }
    }
}
