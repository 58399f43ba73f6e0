//! Working tables: staged rows, which are Hive tables over Parquet files, and a replay's draft.
//!
//! Each try has a name of its own, so a worker that has lost its lock cannot spoil another's rows.
//! The ledger lists a working table before it is made, and until it is gone.

use super::files::ParquetSink;
use super::iceberg::{Iceberg, is_plain, literal};
use super::types::{MAX_DIGITS, native};
use crate::destination::sql::Dialect;
use crate::destination::sql::text::is_deletion;
use crate::destination::sql::text::joined;
use crate::destination::{Access, Catalog, LINE, Plan, PlannedColumn, StageKind, Staging};
use crate::model::{ColumnType, Error, LoadId, Result, RowChanges, Sink, TableName};
use crate::sql::quote;
use crate::write::OutputColumn;

/// Returns a column as the Parquet files have it. A type that Hive lacks is written as text.
fn parquet_column(index: usize, planned: &PlannedColumn) -> OutputColumn {
    let kind = match (planned.column.kind, planned.stored.kind) {
        (_, None | Some(ColumnType::Text(_))) => ColumnType::TEXT,
        (ColumnType::Timestamptz, _) => ColumnType::Timestamp,
        (kind @ ColumnType::Decimal(Some((..=MAX_DIGITS, _))), _) => kind,
        (ColumnType::Decimal(_) | ColumnType::Time, _) => ColumnType::TEXT,
        (kind, _) => kind,
    };
    let mut name = planned.stored.name.to_lowercase();
    if !is_plain(&name) {
        name = format!("_loadgate_{index}");
    }
    OutputColumn {
        name,
        kind: Some(kind),
    }
}

fn parquet_columns(plan: &Plan) -> Vec<OutputColumn> {
    let position = OutputColumn {
        name: LINE.to_owned(),
        kind: Some(ColumnType::Integer),
    };
    let columns = plan.columns.iter().enumerate();
    columns
        .map(|(index, planned)| parquet_column(index, planned))
        .chain([position])
        .collect()
}

fn unique_name(prefix: &str, load: LoadId) -> String {
    format!("{prefix}_{load}_{:08x}", fastrand::u32(..))
}

fn folder_of(table: &str) -> &str {
    table.trim_start_matches('_')
}

impl Staging for Iceberg {
    fn stage<'a>(&'a self, plan: &'a Plan) -> Result<Box<dyn Sink + 'a>> {
        let cluster = &self.cluster;
        let kind = plan.stage_kind();
        self.release_staged(plan.load, kind)?;
        let mut names = plan.columns.iter().map(|column| &column.stored.name);
        if let Some(reserved) = names.find(|name| name.starts_with('$')) {
            return Err(Error::refused(format!(
                "Trino keeps a name like {reserved} for its own columns"
            )));
        }
        let name = unique_name(kind.table_prefix(), plan.load);
        let catalog = &cluster.staging_catalog;
        let schema = &cluster.staging_schema;
        let table = format!("{}.{}.{name}", quote(catalog), quote(schema));
        let folder = folder_of(&name).to_owned();
        self.list_working_table(&table, plan.load, kind == StageKind::Primary)?;
        self.staged
            .borrow_mut()
            .insert((plan.load, kind), table.clone());

        let columns = parquet_columns(plan);
        let definition = |column: &OutputColumn| {
            let declared = native(column.kind.unwrap_or(ColumnType::TEXT)).declared;
            format!("{} {declared}", quote(&column.name))
        };
        let create = format!(
            "CREATE TABLE {table} ({}) WITH (format = 'PARQUET', external_location = {})",
            joined(columns.iter().map(definition), ", "),
            literal(&cluster.location.url(&folder))
        );
        let create_table = move || {
            // If this worker was frozen meanwhile, another has taken the table off the list.
            self.list_working_table(&table, plan.load, false)?;
            if self.trino().try_query(&create)?.is_err() {
                self.check_connector(catalog, "hive")?;
                self.create_schema(catalog, schema)?;
                self.trino().query(&create)?;
            }
            Ok(())
        };
        let sink = ParquetSink::new(cluster.location.clone(), folder, columns, create_table);
        Ok(Box::new(sink))
    }

    fn staged_name(&self, load: LoadId) -> Result<Option<String>> {
        self.working_tables().staged_table_of(load)
    }

    fn staged_rows(&self, plan: &Plan) -> Result<String> {
        let rows = self.select_staged(
            plan,
            |planned| (native(planned.column.kind).declared, &planned.column.name),
            "",
        )?;
        Ok(format!("{rows} AS s WHERE NOT ({})", is_deletion(plan)))
    }

    fn unstage(&self, load: LoadId) -> Result<()> {
        self.release_staged(load, StageKind::Primary)?;
        self.release_staged(load, StageKind::Secondary)
    }

    fn unstage_secondary(&self, load: LoadId) -> Result<()> {
        self.release_staged(load, StageKind::Secondary)
    }

    fn drop_working_table(&self, name: &str) -> Result<bool> {
        self.drop_with_files(name).map(|()| true)
    }

    fn replaced_loads(&self, plan: &Plan) -> Result<Vec<LoadId>> {
        self.loads_in_scope(plan)
    }

    fn predict_changes(&self, plan: &Plan, rows: u64) -> Result<RowChanges> {
        self.count_changes(&self.staged_statements(plan, None)?, rows)
    }

    fn create_draft(&self, load: LoadId, table: &TableName, with_rows: bool) -> Result<TableName> {
        let draft = TableName {
            name: unique_name("_loadgate_draft", load),
            ..table.clone()
        };
        let copy = self.qualified_name(&draft);
        let original = self.qualified_name(table);
        self.list_working_table(&copy, load, false)?;
        if self.describe(table)?.is_some() {
            self.trino()
                .query(&format!("CREATE TABLE {copy} (LIKE {original})"))?;
            if with_rows {
                self.draft_snapshot.set(self.current_snapshot(table)?);
                self.trino()
                    .query(&format!("INSERT INTO {copy} SELECT * FROM {original}"))?;
            }
        }
        Ok(draft)
    }
}

/// Drops what a dry run has staged, since no ledger lists that.
impl Drop for Iceberg {
    fn drop(&mut self) {
        if self.access == Access::Load {
            return;
        }
        for table in self.staged.take().values() {
            let _ = self.drop_with_files(table);
        }
    }
}

impl Iceberg {
    fn list_working_table(&self, table: &str, load: LoadId, keep_while_held: bool) -> Result<()> {
        match self.access {
            Access::Load => self.working_tables().add(table, load, keep_while_held),
            _ => Ok(()),
        }
    }

    /// Stops using a staged table. A listed one stays until the engine drops it, because a
    /// statement may still read it.
    fn release_staged(&self, load: LoadId, kind: StageKind) -> Result<()> {
        let table = self.staged.borrow_mut().remove(&(load, kind));
        match (self.access, kind) {
            (Access::Load, StageKind::Primary) => self.working_tables().release(&[load]),
            (Access::Load, StageKind::Secondary) => Ok(()),
            _ => table.map_or(Ok(()), |table| self.drop_with_files(&table)),
        }
    }

    fn drop_with_files(&self, table: &str) -> Result<()> {
        self.trino()
            .query(&format!("DROP TABLE IF EXISTS {table}"))?;
        let name = table.rsplit('.').next().unwrap_or(table).trim_matches('"');
        self.cluster
            .location
            .clear(folder_of(name))
            .map_err(|error| error.at("staging_location"))
    }

    /// Returns a query of the staged rows. `extra_columns` follows its list of columns.
    pub fn select_staged(
        &self,
        plan: &Plan,
        type_and_name: impl Fn(&PlannedColumn) -> (String, &str),
        extra_columns: &str,
    ) -> Result<String> {
        let column = |(index, planned)| {
            let (declared, name) = type_and_name(planned);
            let staged = quote(&parquet_column(index, planned).name);
            format!("CAST({staged} AS {declared}) AS {}", quote(name))
        };
        let columns = joined(plan.columns.iter().enumerate().map(column), ", ");
        match self.staged.borrow().get(&(plan.load, plan.stage_kind())) {
            Some(table) => Ok(format!("SELECT {columns}{extra_columns} FROM {table}")),
            None => Err(Error::failed(format!(
                "the rows of load {} are not staged",
                plan.load
            ))),
        }
    }
}
