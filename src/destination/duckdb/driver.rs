//! The steps of a load that DuckDB does in its own way.

use std::rc::Rc;

use super::append::AppendSink;
use super::{CAPABILITIES, catalog, types};
use crate::destination::sql::text::{column_definitions, joined};
use crate::destination::sql::{Dialect, Driver, JoinKind, OwnTransactions, WorkingTableList};
use crate::destination::{
    Capabilities, ExistingTable, LINE, LOAD_ID, Plan, PlannedColumn, StoredColumn,
};
use crate::model::{ColumnType, Result, Sink, TableName};
use crate::sql::duckdb::{Duckdb, literal};
use crate::sql::{Sql, params, quote};

/// The schema of the connection's temporary tables.
const TEMPORARY_SCHEMA: &str = "temp";
/// How the names start of the working tables that a session that only reads may make.
const TEMPORARY: [&str; 3] = ["_loadgate_stage", "_loadgate_spare", "_loadgate_by"];

/// loadgate makes no index in DuckDB. One would slow a load, live in memory, and forbid any change
/// to the table's columns.
pub struct DuckdbDriver {
    pub database: Duckdb,
    pub ledger: Rc<dyn Sql>,
    /// Whether the session may write to the ledger, and to the file.
    pub writes: bool,
    /// The schema of a table whose name has none.
    pub schema: String,
    pub staging_schema: String,
}

impl DuckdbDriver {
    fn schema_of<'a>(&'a self, table: &'a TableName) -> &'a str {
        table.schema.as_ref().unwrap_or(&self.schema)
    }

    /// Returns the start of a statement that creates a working table.
    fn create_table(&self, table: &str) -> Result<String> {
        if self.writes {
            return Ok(format!("CREATE TABLE {table}"));
        }
        self.database.prepare_temporary_tables()?;
        Ok(format!("CREATE TEMPORARY TABLE {table}"))
    }
}

impl Dialect for DuckdbDriver {
    fn qualified_name(&self, table: &TableName) -> String {
        format!("{}.{}", quote(self.schema_of(table)), quote(&table.name))
    }

    fn literal(&self, text: &str) -> String {
        literal(text)
    }

    /// The detour through bytes drops the column's collation.
    fn cast_to_text(&self, value: &str) -> String {
        format!("decode(encode(CAST({value} AS VARCHAR)))")
    }

    fn staged_value(&self, column: &PlannedColumn) -> String {
        self.cast_to_column(&format!("s.{}", self.column_name(column)), &column.stored)
    }

    fn comparable_value(&self, column: &PlannedColumn) -> String {
        let name = self.column_name(column);
        if types::staged_kind(column).is_text() {
            self.cast_to_column(&name, &types::native(column.column.kind))
        } else {
            name
        }
    }

    fn exact_value(&self, column: &PlannedColumn, value: &str) -> String {
        match column.stored.inexact_collation {
            Some(_) => format!("encode({value})"),
            None => value.to_owned(),
        }
    }

    fn changes_value(&self, column: &PlannedColumn) -> Option<String> {
        types::changes_value(&column.stored, &format!("s.{}", self.column_name(column)))
    }
}

impl Driver for DuckdbDriver {
    fn capabilities(&self) -> Capabilities {
        CAPABILITIES
    }

    fn sql(&self) -> &dyn Sql {
        &self.database
    }

    fn locate(&self, table: &TableName) -> Result<TableName> {
        catalog::locate(self.sql(), self.schema_of(table), &table.name)
    }

    fn describe(&self, table: &TableName) -> Result<Option<ExistingTable>> {
        catalog::describe(self.sql(), self.schema_of(table), &table.name)
    }

    /// A session that only reads still finds the saved rows of loads.
    fn working_table(&self, name: &str) -> TableName {
        let is_lasting = self.writes || !TEMPORARY.iter().any(|prefix| name.starts_with(prefix));
        let schema = if is_lasting {
            &self.staging_schema
        } else {
            TEMPORARY_SCHEMA
        };
        TableName {
            schema: Some(schema.to_owned()),
            name: name.to_owned(),
        }
    }

    fn working_table_list(&self) -> Option<WorkingTableList<'_>> {
        self.writes
            .then(|| WorkingTableList::in_ledger(self.ledger()))
    }

    fn own_transactions(&self) -> Option<&dyn OwnTransactions> {
        Some(self)
    }

    fn create_table_as(&self, table: &str, select: &str, _: &str) -> Result<()> {
        self.sql()
            .script(&format!("{} AS {select}", self.create_table(table)?))
    }

    fn create_staged<'a>(
        &'a self,
        staged: &TableName,
        plan: &'a Plan,
    ) -> Result<Box<dyn Sink + 'a>> {
        let columns = column_definitions(self, plan, |it| {
            types::native(types::staged_kind(it)).declared
        });
        let last = if plan.create { LOAD_ID } else { LINE };
        let create = self.create_table(&self.qualified_name(staged))?;
        self.sql()
            .script(&format!("{create} ({columns}, {last} BIGINT)"))?;
        let sink = AppendSink::start(&self.database, plan, self.schema_of(staged), &staged.name)?;
        Ok(Box::new(sink))
    }

    fn promote_staged(&self, staged: &TableName, plan: &Plan) -> Result<()> {
        let (staged, name) = (self.qualified_name(staged), quote(&plan.table.name));
        self.alter(&format!("ALTER TABLE {staged} RENAME TO {name}"))
    }

    fn alter(&self, statement: &str) -> Result<()> {
        self.sql().script(statement)
    }

    /// The `ALTER` may call no function: DuckDB could not replay that from its log after a crash,
    /// and would then not open the file. So values are spelled anew by an update, on a draft.
    fn retype(&self, table: &TableName, column: &PlannedColumn, from: ColumnType) -> Result<()> {
        if self.is_stored_alike(column, from) {
            return Ok(());
        }
        let (table, name) = (self.qualified_name(table), self.column_name(column));
        let to = column.column.kind;
        // A direct cast to or from a float may change a number's last digit.
        let value = if to.is_number() {
            format!("CAST({name} AS VARCHAR)")
        } else {
            name.clone()
        };
        // The change is made to deleted rows too, so only this query may fail on a value.
        let cast = self.cast_to_column(&value, &column.stored);
        self.sql()
            .query(&format!("SELECT count({cast}) FROM {table}"), &[])?;
        let declared = &column.stored.declared;
        self.alter(&format!(
            "ALTER TABLE {table} ALTER {name} TYPE {declared} USING TRY_CAST({value} AS {declared})"
        ))?;
        let respelled = match from {
            ColumnType::Decimal(None) if to.is_text() => format!("rtrim(rtrim({name}, '0'), '.')"),
            ColumnType::Timestamptz if to.is_text() => format!("replace({name}, '+00', 'Z')"),
            _ => return Ok(()),
        };
        self.sql()
            .script(&format!("UPDATE {table} SET {name} = {respelled}"))
    }

    fn try_drop(&self, table: &str) -> Result<bool> {
        self.sql()
            .script(&format!("DROP TABLE IF EXISTS {table}"))?;
        Ok(true)
    }

    fn is_missing(&self) -> bool {
        !self.database.path().exists()
    }

    fn release(&self) {
        self.database.release();
    }

    fn prepare_join(&self, _: &TableName, _: &[&str], _: JoinKind) -> Result<()> {
        Ok(())
    }
}

impl OwnTransactions for DuckdbDriver {
    fn ledger(&self) -> &dyn Sql {
        &*self.ledger
    }

    fn ddl_commits(&self) -> bool {
        false
    }

    fn create_schema_of(&self, table: &TableName) -> Result<()> {
        let schema = self.schema_of(table);
        let exists = || {
            let select = "SELECT count(*) FROM duckdb_schemas() \
                WHERE database_name = current_database() AND lower(schema_name) = lower($1)";
            self.sql()
                .number(select, params![schema])
                .map(|found| found > 0)
        };
        if exists()? {
            return Ok(());
        }
        // Another session may make it at the same moment.
        match self
            .sql()
            .script(&format!("CREATE SCHEMA {}", quote(schema)))
        {
            Err(error) if !exists().unwrap_or(false) => Err(error),
            _ => Ok(()),
        }
    }

    /// The table's constraints are checked when the copy's rows go back into it.
    fn copy_definition(&self, table: &TableName, copy: &TableName) -> Result<()> {
        let definition = |(column, default): (StoredColumn, Option<String>)| {
            let not_null = if column.capacity.not_null {
                " NOT NULL"
            } else {
                ""
            };
            let default = default.map_or(String::new(), |value| format!(" DEFAULT ({value})"));
            format!(
                "{} {}{not_null}{default}",
                quote(&column.name),
                column.declared
            )
        };
        let mut columns = catalog::columns(self.sql(), self.schema_of(table), &table.name)?;
        columns.retain(|(column, _)| !column.generated);
        let columns = joined(columns.into_iter().map(definition), ", ");
        self.sql().script(&format!(
            "CREATE TABLE {} ({columns})",
            self.qualified_name(copy)
        ))
    }

    fn checksum(&self, table: &TableName) -> Result<String> {
        let select = format!(
            "SELECT concat(count(*), ' ', sum(hash(_loadgate_row))) FROM {} AS _loadgate_row",
            self.qualified_name(table)
        );
        Ok(self.sql().query_one(&select, &[])?.text(0))
    }

    fn is_stored_alike(&self, column: &PlannedColumn, from: ColumnType) -> bool {
        types::native(from).declared == column.stored.declared
    }
}
