//! The steps of a load that PostgreSQL does in its own way.

use std::rc::Rc;
use std::time::{Duration, Instant};

use postgres::error::SqlState;

use super::CAPABILITIES;
use super::binary::ExtraColumn;
use super::catalog;
use super::copy::{CopyJob, CopySink};
use super::types::{self, sent_as};
use crate::destination::sql::text::{column_definitions, joined, name_list};
use crate::destination::sql::{Clauses, Dialect, Driver, JoinKind, RowVersions, WorkingTableList};
use crate::destination::{Capabilities, ExistingTable, LINE, LOAD_ID, Plan, PlannedColumn};
use crate::model::{ColumnType, Error, Result, Sink, TableName};
use crate::sql::postgres::Postgres;
use crate::sql::{Sql, params, quote};

/// The schema of the session's temporary tables.
pub const TEMPORARY_SCHEMA: &str = "pg_temp";

/// A schema change needs an exclusive lock, and readers queue behind whoever waits for one. So it
/// waits only this long at a time, and then lets the readers pass for twice as long.
const SHORT_WAIT: Duration = Duration::from_millis(100);

/// Autovacuum gives way to a lock that has waited for `deadlock_timeout`, a second by default.
const WAIT_FOR_AUTOVACUUM: Duration = Duration::from_millis(1500);

pub struct PostgresDriver {
    pub database: Rc<Postgres>,
    /// The value of `schema` under `[destination]`.
    pub configured_schema: Option<String>,
    /// It is also the schema of a new table whose name has none.
    pub ledger_schema: String,
    pub staging_schema: String,
    pub lock_timeout_millis: u128,
}

impl PostgresDriver {
    /// Checks first, since `IF NOT EXISTS` needs the right to create a schema even if it exists.
    pub fn create_schema(&self, schema: &str) -> Result<()> {
        let sql = self.sql();
        let select = "SELECT count(*) FROM pg_namespace WHERE nspname = $1";
        let exists = || sql.number(select, params![schema]).map(|found| found > 0);
        if exists()? {
            return Ok(());
        }
        match sql.transaction(|| sql.script(&format!("CREATE SCHEMA {}", quote(schema)))) {
            Err(error) if !exists()? => {
                Err(error.at(format_args!("cannot make the schema {schema}")))
            }
            _ => Ok(()),
        }
    }

    fn copy<'a>(&'a self, job: CopyJob) -> Result<Box<dyn Sink + 'a>> {
        Ok(Box::new(CopySink::start(&self.database, job)?))
    }

    /// Runs a statement that waits no longer than `wait` for a lock.
    fn run_with_wait(&self, statement: &str, wait: Duration) -> Result<()> {
        let short = wait.as_millis();
        let usual = self.lock_timeout_millis;
        let script = format!(
            "SET LOCAL lock_timeout = {short}; {statement}; SET LOCAL lock_timeout = {usual}"
        );
        self.sql().transaction(|| self.sql().script(&script))
    }
}

impl Dialect for PostgresDriver {
    fn qualified_name(&self, table: &TableName) -> String {
        let schema = table.schema.as_ref().unwrap_or(&self.ledger_schema);
        format!("{}.{}", quote(schema), quote(&table.name))
    }

    fn staged_value(&self, column: &PlannedColumn) -> String {
        let name = self.column_name(column);
        let through = match (column.column.kind, column.stored.kind) {
            (_, None) => "::text",
            (ColumnType::Boolean, Some(ColumnType::Integer)) => "::integer",
            _ => "",
        };
        // With a length or a scale, the cast would cut or round a value that a write rejects.
        format!("s.{name}{through}::{}", column.stored.base)
    }

    fn null_safe_equals(&self, column: &PlannedColumn, left: &str, right: &str) -> String {
        // Unlike IS NOT DISTINCT FROM, this can be joined by hash.
        format!("ARRAY[{left}::{}] = ARRAY[{right}]", column.stored.base)
    }

    fn changes_value(&self, column: &PlannedColumn) -> Option<String> {
        let value = format!("s.{}::text", self.column_name(column));
        types::changes_value(&column.stored, &value)
    }

    fn clauses(&self) -> Clauses {
        Clauses {
            on_conflict: "",
            table_options: "",
            override_identity: "OVERRIDING SYSTEM VALUE",
            lock_rows: Some("FOR UPDATE OF t"),
            check_constraints: "SET CONSTRAINTS ALL IMMEDIATE",
        }
    }

    fn row_versions(&self) -> Option<RowVersions> {
        Some(RowVersions {
            of_row: "xmin",
            of_transaction: "pg_current_xact_id()::xid",
        })
    }
}

impl Driver for PostgresDriver {
    fn capabilities(&self) -> Capabilities {
        CAPABILITIES
    }

    fn sql(&self) -> &dyn Sql {
        &*self.database
    }

    fn locate(&self, table: &TableName) -> Result<TableName> {
        let schema = table.schema.as_ref().or(self.configured_schema.as_ref());
        // A name that was not quoted when it was made is in lower case.
        let select = "SELECT nspname, relname
            FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
            WHERE relname IN ($1::name, lower($1)::name)
                AND COALESCE(nspname IN ($2::text, lower($2)), \
                    nspname = ANY (current_schemas(false)))
            ORDER BY relname = $1 DESC, nspname = $2 DESC,
                array_position(current_schemas(false), nspname)";
        Ok(
            match self.sql().first(select, params![&table.name, schema])? {
                Some(row) => TableName {
                    schema: row.optional(0),
                    name: row.text(1),
                },
                None => {
                    let schema = schema.unwrap_or(&self.ledger_schema);
                    TableName {
                        schema: Some(schema.to_owned()),
                        name: table.name.clone(),
                    }
                }
            },
        )
    }

    fn describe(&self, table: &TableName) -> Result<Option<ExistingTable>> {
        catalog::describe(self.sql(), &self.qualified_name(table))
    }

    fn any_may_exist(&self, tables: &[TableName]) -> Result<bool> {
        let names = joined(tables.iter().map(|table| self.literal(&table.name)), ", ");
        let select = format!("SELECT count(*) FROM pg_class WHERE relname IN ({names})");
        Ok(self.sql().number(&select, &[])? > 0)
    }

    fn working_table(&self, name: &str) -> TableName {
        let mut name = name.to_owned();
        if self.ledger_schema != self.staging_schema {
            // Ledgers that share a staging schema each count their loads from 1.
            name += &format!("_{:08x}", crc32fast::hash(self.ledger_schema.as_bytes()));
        }
        TableName {
            schema: Some(self.staging_schema.clone()),
            name,
        }
    }

    fn working_table_list(&self) -> Option<WorkingTableList<'_>> {
        if self.staging_schema == TEMPORARY_SCHEMA {
            return None;
        }
        let schema = quote(&self.ledger_schema);
        Some(WorkingTableList {
            sql: self.sql(),
            table: format!("{schema}.{}", WorkingTableList::TABLE),
        })
    }

    fn create_staged<'a>(
        &'a self,
        staged: &TableName,
        plan: &'a Plan,
    ) -> Result<Box<dyn Sink + 'a>> {
        let staged = &self.qualified_name(staged);
        let statement = |options| format!("COPY {staged} FROM STDIN (FORMAT binary{options})");
        if plan.create {
            // Frozen rows are there for every snapshot, even one that is older than the table, and
            // no vacuum has to write them again. That takes one transaction, so one connection.
            let columns = column_definitions(self, plan, |column| column.stored.declared.clone());
            let is_jsonb = |index: &usize| plan.columns[*index].stored.base == "jsonb";
            return self.copy(CopyJob {
                before: format!("CREATE TABLE {staged} ({columns})"),
                statement: statement(", FREEZE"),
                extra: ExtraColumn::Nothing,
                jsonb: (0..plan.columns.len()).filter(is_jsonb).collect(),
                parallel: false,
            });
        }
        let sql = self.sql();
        let columns = column_definitions(self, plan, |column| sent_as(column.column.kind));
        let is_temporary = self.staging_schema == TEMPORARY_SCHEMA;
        let unlogged = if is_temporary { "" } else { "UNLOGGED" };
        let create = format!(
            "CREATE {unlogged} TABLE {staged} ({columns}, {LINE} bigint) \
            WITH (autovacuum_enabled = false)"
        );
        let parallel = !is_temporary && plan.large && sql.depth().get() == 0;
        if parallel {
            sql.script(&create)?;
        }
        self.copy(CopyJob {
            before: if parallel { String::new() } else { create },
            statement: statement(""),
            extra: ExtraColumn::Position,
            jsonb: Vec::new(),
            parallel,
        })
    }

    fn can_insert_in_place(&self, plan: &Plan) -> bool {
        let needs_no_cast = |column: &PlannedColumn| {
            let sent = sent_as(column.column.kind);
            let stored = &column.stored;
            column.inserted && (stored.base == sent || (sent == "text" && stored.kind.is_some()))
        };
        plan.has_load_id && plan.columns.iter().all(needs_no_cast)
    }

    fn insert_in_place<'a>(&'a self, plan: &'a Plan) -> Result<Box<dyn Sink + 'a>> {
        let table = self.qualified_name(&plan.table);
        let names = plan.columns.iter().map(|column| self.column_name(column));
        let names = joined(names, ", ");
        self.copy(CopyJob {
            before: String::new(),
            statement: format!("COPY {table} ({names}, {LOAD_ID}) FROM STDIN (FORMAT binary)"),
            extra: if plan.is_of_group {
                ExtraColumn::Position
            } else {
                ExtraColumn::Load(plan.load)
            },
            jsonb: Vec::new(),
            parallel: false,
        })
    }

    fn promote_staged(&self, staged: &TableName, plan: &Plan) -> Result<()> {
        let sql = self.sql();
        let table = self.qualified_name(&plan.table);
        let schema = plan.table.schema.as_deref().unwrap_or(&self.staging_schema);
        let moved = self.qualified_name(&TableName {
            name: staged.name.clone(),
            ..plan.table.clone()
        });
        let mut grants = Vec::new();
        if schema != self.staging_schema {
            self.create_schema(schema)?;
            sql.script(&format!(
                "ALTER TABLE {} SET SCHEMA {}",
                self.qualified_name(staged),
                quote(schema)
            ))?;
            grants = catalog::default_grants(sql, schema, &table)?;
        }
        let name = quote(&plan.table.name);
        // A column that is added with a constant is not written into the rows that are there.
        sql.script(&format!(
            "ALTER TABLE {moved} ADD {LOAD_ID} bigint DEFAULT {};
            ALTER TABLE {moved} ALTER {LOAD_ID} DROP DEFAULT;
            ALTER TABLE {moved} RENAME TO {name}; {}",
            plan.load,
            grants.join(";")
        ))?;
        if plan.indexes_load_id() {
            // A large first load is most of the table, so the index is quicker to make without it.
            let later = format!("WHERE {LOAD_ID} <> {}", plan.load);
            let rows = if plan.large { &later } else { "" };
            sql.script(&format!("CREATE INDEX ON {table} ({LOAD_ID}) {rows}"))?;
        }
        // This is done now, while no reader can have a lock on the table.
        if self
            .describe(&plan.table)?
            .is_some_and(|made| made.traits.lacks_replica_identity)
        {
            sql.script(&format!("ALTER TABLE {table} REPLICA IDENTITY FULL"))?;
        }
        Ok(())
    }

    fn try_drop(&self, table: &str) -> Result<bool> {
        let in_use = [
            SqlState::LOCK_NOT_AVAILABLE,
            SqlState::DEPENDENT_OBJECTS_STILL_EXIST,
        ];
        match self.run_with_wait(&format!("DROP TABLE IF EXISTS {table}"), SHORT_WAIT) {
            Err(_) if in_use.iter().any(|state| self.database.failed_with(state)) => Ok(false),
            dropped => dropped.map(|()| true),
        }
    }

    fn add_replica_identity(&self, table: &TableName) -> Result<()> {
        let table = self.qualified_name(table);
        self.alter(&format!("ALTER TABLE {table} REPLICA IDENTITY FULL"))
    }

    fn alter(&self, statement: &str) -> Result<()> {
        let began = Instant::now();
        loop {
            match self.run_with_wait(statement, SHORT_WAIT) {
                Err(_)
                    if self.database.failed_with(&SqlState::LOCK_NOT_AVAILABLE)
                        && began.elapsed().as_millis() < self.lock_timeout_millis =>
                {
                    std::thread::sleep(SHORT_WAIT * 2);
                }
                Err(error) if self.database.failed_with(&SqlState::FEATURE_NOT_SUPPORTED) => {
                    return Err(Error::refused(error.message()).with_hint(
                        "drop what depends on the column, and make it again afterwards",
                    ));
                }
                result => return result,
            }
        }
    }

    fn retype(&self, table: &TableName, column: &PlannedColumn, from: ColumnType) -> Result<()> {
        let name = self.column_name(column);
        let declared = &column.stored.declared;
        // A longer limit needs no rewrite. Any other cast goes through text, as every type can.
        let using = match column.column.kind {
            to if to.unlimited() == from.unlimited() => String::new(),
            to if to.is_number() => format!("USING {name}::text::numeric::{declared}"),
            _ => format!("USING {name}::text::{declared}"),
        };
        self.alter(&format!(
            "ALTER TABLE {} ALTER {name} TYPE {declared} {using}",
            self.qualified_name(table)
        ))
    }

    fn prepare_queries(&self, table: &TableName) -> Result<()> {
        self.sql()
            .script(&format!("ANALYZE {}", self.qualified_name(table)))
    }

    /// A hash join that outgrows `work_mem` visits each of the table's pages once for each of its
    /// batches. Lookups follow the file's order, which is usually the table's too.
    fn begin_large_merge(&self, plan: &Plan) -> Result<bool> {
        let table = self.qualified_name(&plan.table);
        let key: Vec<_> = plan
            .columns_at(&plan.key)
            .map(|it| &it.stored.name)
            .collect();
        if !catalog::has_unique_index(self.sql(), &table, &key)? {
            return Ok(false);
        }
        self.sql()
            .script("SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off")?;
        Ok(true)
    }

    fn end_large_merge(&self) -> Result<()> {
        self.sql()
            .script("SET LOCAL enable_hashjoin TO DEFAULT; SET LOCAL enable_mergejoin TO DEFAULT")
    }

    fn try_lock(&self, table: &str) -> Result<bool> {
        let lock = format!("LOCK TABLE {table} IN SHARE ROW EXCLUSIVE MODE");
        match self.run_with_wait(&lock, WAIT_FOR_AUTOVACUUM) {
            Err(_) if self.database.failed_with(&SqlState::LOCK_NOT_AVAILABLE) => Ok(false),
            locked => locked.map(|()| true),
        }
    }

    fn prepare_join(&self, table: &TableName, columns: &[&str], _: JoinKind) -> Result<()> {
        let table = self.qualified_name(table);
        let columns = name_list(self, columns);
        // By default the planner would rather read a whole table than look up 1% of it.
        self.sql().script(&format!(
            "ANALYZE {table} ({columns}); SET LOCAL random_page_cost = 1"
        ))
    }
}
