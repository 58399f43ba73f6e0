//! The steps of a load that MySQL does in its own way.

use std::rc::Rc;

use super::key_index::{JOIN_INDEX, KEY_INDEX};
use super::load_data::LoadDataSink;
use super::{CAPABILITIES, catalog, types};
use crate::destination::sql::text::{column_definitions, joined};
use crate::destination::sql::{Dialect, Driver, JoinKind, OwnTransactions, WorkingTableList};
use crate::destination::{
    Capabilities, ExistingTable, LINE, LOAD_ID, Plan, PlannedColumn, StoredColumn,
};
use crate::model::wording::quoted;
use crate::model::{ColumnType, Error, Result, Sink, TableName};
use crate::sql::mysql::{LockWait, Mysql};
use crate::sql::{Sql, params};

/// The primary key of each working table, and of a new table on a server that demands one.
/// `SELECT *` does not show it.
pub const ROW_ID: &str = "_loadgate_row";

pub struct MysqlDriver {
    pub database: Mysql,
    pub ledger: Rc<dyn Sql>,
    /// Whether the session may write to the ledger.
    pub writes: bool,
    /// The database of a table whose name has none.
    pub schema: String,
    pub staging_schema: String,
}

fn row_id_definition() -> String {
    format!("{ROW_ID} bigint unsigned NOT NULL AUTO_INCREMENT INVISIBLE PRIMARY KEY")
}

/// MySQL would put a `?` in the place of a character that takes four bytes.
fn check_names(plan: &Plan) -> Result<()> {
    let columns = plan.columns.iter().map(|column| &column.stored.name);
    let is_unusable =
        |name: &&String| name.ends_with(' ') || name.chars().any(|c| c.len_utf8() > 3);
    match columns.chain([&plan.table.name]).find(is_unusable) {
        Some(name) => Err(
            Error::refused(format!("MySQL cannot have the name {}", quoted(name))).with_hint(
                "a name cannot end in a space, or have an emoji or another character past U+FFFF",
            ),
        ),
        None => Ok(()),
    }
}

impl MysqlDriver {
    pub(super) fn schema_of<'a>(&'a self, table: &'a TableName) -> &'a str {
        table.schema.as_ref().unwrap_or(&self.schema)
    }

    /// Creates a table whose texts compare exactly. `rows` follows its options.
    fn create_table(&self, table: &str, columns: &str, rows: &str) -> Result<()> {
        let collation = self.database.settings()?.exact_collation;
        self.alter(&format!(
            "CREATE TABLE {table} ({columns}) ENGINE = InnoDB ROW_FORMAT = DYNAMIC \
            CHARACTER SET utf8mb4 COLLATE {collation} {rows}"
        ))
    }
}

impl Driver for MysqlDriver {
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
        catalog::describe(&self.database, self.schema_of(table), &table.name)
    }

    /// Even a dry run's are not temporary, since a query can name a temporary table only once.
    fn working_table(&self, name: &str) -> TableName {
        TableName {
            schema: Some(self.staging_schema.clone()),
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

    /// The rows are copied in the transaction that goes on, so that their locks last. They go
    /// by `script`, since a later definition may commit them without harm.
    fn create_table_as(&self, table: &str, select: &str, lock_rows: &str) -> Result<()> {
        let no_rows = format!("AS SELECT * FROM ({select}) AS r LIMIT 0");
        self.create_table(table, &row_id_definition(), &no_rows)?;
        self.sql()
            .script(&format!("INSERT INTO {table} {select} {lock_rows}"))
    }

    /// `t.*` would leave out an owner's invisible columns, and keep their collations.
    fn all_columns(&self, table: &TableName) -> Result<String> {
        let value = |column: &StoredColumn| {
            let name = self.quote(&column.name);
            match column.inexact_collation {
                Some(_) => format!("{} AS {name}", self.cast_to_text(&format!("t.{name}"))),
                None => format!("t.{name}"),
            }
        };
        let columns = self.describe(table)?.unwrap_or_default().columns;
        Ok(joined(columns.iter().map(value), ", "))
    }

    fn create_staged<'a>(
        &'a self,
        staged: &TableName,
        plan: &'a Plan,
    ) -> Result<Box<dyn Sink + 'a>> {
        check_names(plan)?;
        let staged = &self.qualified_name(staged);
        let last = if plan.create { LOAD_ID } else { LINE };
        let mut columns = column_definitions(self, plan, |column| match plan.create {
            true => column.stored.declared.clone(),
            false => types::staged_type(column),
        });
        columns += &format!(", {last} bigint");
        if !plan.create || self.database.settings()?.needs_primary_keys {
            columns += &format!(", {}", row_id_definition());
        }
        if plan.indexes_load_id() {
            columns += &format!(", INDEX ({LOAD_ID})");
        }
        self.create_table(staged, &columns, "")?;
        let names = joined(plan.columns.iter().map(|it| self.column_name(it)), ", ");
        let sink = LoadDataSink::start(&self.database, plan, staged, &format!("{names}, {last}"))?;
        Ok(Box::new(sink))
    }

    fn promote_staged(&self, staged: &TableName, plan: &Plan) -> Result<()> {
        let [staged, table] = [staged, &plan.table].map(|name| self.qualified_name(name));
        self.alter(&format!("RENAME TABLE {staged} TO {table}"))
    }

    fn alter(&self, statement: &str) -> Result<()> {
        if self.database.define(statement, LockWait::UntilTimeout)? {
            return Ok(());
        }
        Err(Error::failed(
            "the table's definition must change, and another session keeps it in use",
        )
        .with_hint("end that session's transaction, or raise lock_timeout"))
    }

    /// One statement, since a second might never come.
    fn rename_columns(&self, table: &str, renames: &[(&str, &str)]) -> Result<()> {
        let rename = |(old, new): &(&str, &str)| {
            format!("RENAME COLUMN {} TO {}", self.quote(old), self.quote(new))
        };
        self.alter(&format!(
            "ALTER TABLE {table} {}",
            joined(renames.iter().map(rename), ", ")
        ))
    }

    fn retype(&self, table: &TableName, column: &PlannedColumn, from: ColumnType) -> Result<()> {
        if self.is_stored_alike(column, from) {
            return Ok(());
        }
        let (name, to) = (self.column_name(column), column.column.kind);
        let respell = |value: Option<String>| match value {
            Some(value) => self.sql().script(&format!(
                "UPDATE {} SET {name} = {value}",
                self.qualified_name(table)
            )),
            None => Ok(()),
        };
        respell(types::as_server_spells(&name, to).filter(|_| from.is_text()))?;
        // The index may not suit the new type, so it is made again.
        let key = self.indexed_columns(table, KEY_INDEX)?;
        let is_in_key = key.contains(&column.stored.name);
        let drop_index = if is_in_key {
            format!("DROP INDEX {KEY_INDEX},")
        } else {
            String::new()
        };
        self.alter(&format!(
            "ALTER TABLE {} {drop_index} MODIFY {} {}",
            self.qualified_name(table),
            self.column_name(column),
            column.stored.declared
        ))?;
        respell(types::as_loadgate_spells(&name, from).filter(|_| to.is_text()))?;
        self.index_key(table, &key.iter().map(String::as_str).collect::<Vec<_>>())
    }

    fn try_drop(&self, table: &str) -> Result<bool> {
        self.database
            .define(&format!("DROP TABLE IF EXISTS {table}"), LockWait::Short)
    }

    /// Without an index on one side, MariaDB compares every pair of rows.
    fn prepare_join(&self, table: &TableName, columns: &[&str], _: JoinKind) -> Result<()> {
        self.index(table, JOIN_INDEX, columns)
    }
}

impl OwnTransactions for MysqlDriver {
    fn ledger(&self) -> &dyn Sql {
        &*self.ledger
    }

    fn ddl_commits(&self) -> bool {
        true
    }

    /// Checks first, since `IF NOT EXISTS` needs the right to create a database even if it exists.
    fn create_schema_of(&self, table: &TableName) -> Result<()> {
        let schema = self.schema_of(table);
        let select = "SELECT count(*) FROM information_schema.schemata WHERE schema_name = $1";
        if schema == self.database.target.database
            || self.sql().number(select, params![schema])? > 0
        {
            return Ok(());
        }
        self.alter(&format!(
            "CREATE DATABASE IF NOT EXISTS {}",
            self.quote(schema)
        ))
    }

    fn copy_definition(&self, table: &TableName, copy: &TableName) -> Result<()> {
        let lacks_key = self.database.settings()?.needs_primary_keys
            && self.indexed_columns(table, "PRIMARY")?.is_empty();
        let [original, copy] = [table, copy].map(|name| self.qualified_name(name));
        if !lacks_key {
            return self.alter(&format!("CREATE TABLE {copy} LIKE {original}"));
        }
        // The table is older than the server's rule, which its exact copy would break.
        let columns = self.describe(table)?.unwrap_or_default().columns;
        let stored = columns.iter().filter(|column| !column.generated);
        let names = joined(stored.map(|column| self.quote(&column.name)), ", ");
        self.create_table_as(
            &copy,
            &format!("(SELECT {names} FROM {original} LIMIT 0)"),
            "",
        )
    }

    fn checksum(&self, table: &TableName) -> Result<String> {
        let checksum = format!("CHECKSUM TABLE {}", self.qualified_name(table));
        Ok(self.sql().query_one(&checksum, &[])?.text(1))
    }

    fn is_stored_alike(&self, column: &PlannedColumn, from: ColumnType) -> bool {
        types::native(from).declared == column.stored.declared
    }

    fn index_key(&self, table: &TableName, key: &[&str]) -> Result<()> {
        self.index(table, KEY_INDEX, key)
    }
}
