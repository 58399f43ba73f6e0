//! The steps of a load that SQLite does in its own way.

use std::rc::Rc;

use super::{CAPABILITIES, catalog, insert, retype, types};
use crate::destination::sql::text::joined;
use crate::destination::sql::text::name_list;
use crate::destination::sql::{Clauses, Dialect, Driver, JoinKind};
use crate::destination::{Access, Capabilities, ExistingTable, LOAD_ID, Plan, PlannedColumn};
use crate::model::{ColumnType, Result, Sink, TableName};
use crate::sql::sqlite::Sqlite;
use crate::sql::{Sql, params};

pub struct SqliteDriver {
    pub database: Rc<Sqlite>,
    pub access: Access,
}

impl Dialect for SqliteDriver {
    fn qualified_name(&self, table: &TableName) -> String {
        let name = self.quote(&table.name);
        match table.schema.as_deref() {
            Some("temp") => format!("temp.{name}"),
            _ => name,
        }
    }

    /// SQLite holds long decimals as text, and would compare them as text.
    fn comparable_value(&self, column: &PlannedColumn) -> String {
        let name = self.column_name(column);
        if column.column.kind.is_number() && column.stored.declared == "TEXT" {
            format!("CAST({name} AS NUMERIC)")
        } else {
            name
        }
    }

    fn null_safe_equals(&self, _: &PlannedColumn, left: &str, right: &str) -> String {
        format!("{left} IS {right}")
    }

    fn has_no_match(&self, staged: &str, table: &str, matched: &str) -> String {
        // A join gets an automatic index where the table has none; a subquery may not.
        format!(
            "s._rowid_ NOT IN (SELECT s._rowid_ FROM {staged} AS s JOIN {table} AS t ON {matched})"
        )
    }

    /// A column whose type SQLite does not know, such as `UUID`, stores text as a number if it can.
    fn changes_value(&self, column: &PlannedColumn) -> Option<String> {
        if !types::may_make_numbers(column) {
            return None;
        }
        let value = self.staged_value(column);
        let number = format!("CAST({value} AS NUMERIC)");
        Some(format!(
            "{number} = {value} AND CAST({number} AS TEXT) <> {value}"
        ))
    }

    fn clauses(&self) -> Clauses {
        Clauses {
            // A table's own ON CONFLICT IGNORE or REPLACE would lose rows silently.
            on_conflict: "OR ABORT",
            ..Clauses::default()
        }
    }
}

/// SQLite never inserts in place, since that would hold its only write lock while a file is read.
impl Driver for SqliteDriver {
    fn capabilities(&self) -> Capabilities {
        CAPABILITIES
    }

    fn sql(&self) -> &dyn Sql {
        &*self.database
    }

    fn locate(&self, table: &TableName) -> Result<TableName> {
        let select = "SELECT name FROM sqlite_schema WHERE name = $1 COLLATE NOCASE";
        let stored = self
            .sql()
            .first(select, params![&table.name])?
            .map(|row| row.text(0));
        Ok(TableName {
            schema: None,
            name: stored.unwrap_or_else(|| table.name.clone()),
        })
    }

    fn describe(&self, table: &TableName) -> Result<Option<ExistingTable>> {
        catalog::describe(self.sql(), &table.name)
    }

    fn any_may_exist(&self, tables: &[TableName]) -> Result<bool> {
        let names = joined(tables.iter().map(|table| self.literal(&table.name)), ", ");
        let select = format!("SELECT count(*) FROM sqlite_schema WHERE name IN ({names})");
        Ok(self.sql().number(&select, &[])? > 0)
    }

    fn working_table(&self, name: &str) -> TableName {
        let schema = match self.access {
            Access::DryRun => Some("temp".to_owned()),
            Access::Load | Access::ReadOnly => None,
        };
        TableName {
            schema,
            name: name.to_owned(),
        }
    }

    fn create_staged<'a>(
        &'a self,
        staged: &TableName,
        plan: &'a Plan,
    ) -> Result<Box<dyn Sink + 'a>> {
        let staged = &self.qualified_name(staged);
        let sink = insert::InsertSink::new(&self.database, self, staged, plan)?;
        Ok(Box::new(sink))
    }

    fn promote_staged(&self, staged: &TableName, plan: &Plan) -> Result<()> {
        let sql = self.sql();
        let staged = self.qualified_name(staged);
        let table = self.qualified_name(&plan.table);
        // The modern rename checks every view, and fails on one that waits for this very table.
        sql.script("PRAGMA legacy_alter_table = ON")?;
        let renamed = sql.script(&format!("ALTER TABLE {staged} RENAME TO {table}"));
        sql.script("PRAGMA legacy_alter_table = OFF").and(renamed)?;
        if !plan.indexes_load_id() {
            return Ok(());
        }
        // An index keeps its name when its table is renamed, so the name cannot be the table's.
        let index = format!("_loadgate_load_id_{:016x}", fastrand::u64(..));
        sql.script(&format!("CREATE INDEX {index} ON {table} ({LOAD_ID})"))
    }

    fn alter(&self, statement: &str) -> Result<()> {
        self.sql().script(statement)
    }

    fn retype(&self, table: &TableName, column: &PlannedColumn, from: ColumnType) -> Result<()> {
        retype::retype(self, table, column, from)
    }

    fn try_drop(&self, table: &str) -> Result<bool> {
        self.sql()
            .script(&format!("DROP TABLE IF EXISTS {table}"))?;
        Ok(true)
    }

    fn prepare_join(&self, table: &TableName, columns: &[&str], kind: JoinKind) -> Result<()> {
        if kind == JoinKind::Scan {
            return Ok(());
        }
        self.sql().script(&format!(
            "CREATE INDEX IF NOT EXISTS {0}_join ON {0} ({1})",
            table.name,
            name_list(self, columns)
        ))
    }
}
