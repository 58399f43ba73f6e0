//! A destination made of any SQL database that has transactions.

use super::change::{Change, joined};
use super::undo::Rollback;
use super::{Destination, Existing, Former, LOAD_ID, Lease, Order, Plan, Planned, Scope};
use crate::model::{ColumnType, LoadId, Result, Sink, TableName, Undo};
use crate::sql::{Engine, Query, Rows, Sql, quote};

/// The staged column that says where each row came from.
pub const LINE: &str = "_line";

/// What one database does in its own way.
pub trait Driver {
    fn sql(&self) -> &dyn Sql;

    fn lease(&self, name: &str, wait: bool) -> Result<Option<Box<dyn Lease + '_>>>;

    fn locate(&self, table: &TableName) -> Result<TableName>;

    fn describe(&self, table: &TableName) -> Result<Option<Existing>>;

    /// A table's name in SQL.
    fn table(&self, table: &TableName) -> String;

    /// Where one of loadgate's working tables is.
    fn working_table(&self, name: &str) -> TableName;

    /// Makes the empty table `staged`, and fills it. Unless it is to be adopted, it has a [`LINE`].
    fn fill<'a>(&'a self, staged: &str, plan: &'a Plan) -> Result<Box<dyn Sink + 'a>>;

    /// Whether [`Driver::fill_in_place`] can write the plan's columns.
    fn can_fill_in_place(&self, plan: &Plan) -> bool;

    /// Adds rows to the plan's table, inside a transaction.
    fn fill_in_place<'a>(&'a self, plan: &'a Plan) -> Result<Box<dyn Sink + 'a>>;

    /// Makes the staged table the plan's table.
    fn adopt(&self, staged: &TableName, plan: &Plan) -> Result<()>;

    /// Runs a statement that needs a table to itself.
    fn alter(&self, statement: &str) -> Result<()>;

    fn retype(&self, table: &TableName, column: &Planned, from: ColumnType) -> Result<()>;

    /// Readies a working table to be joined on `columns`, and perhaps to be `looked_up` by them.
    fn prepare_join(&self, table: &TableName, columns: &[&str], looked_up: bool) -> Result<()>;

    /// The staged value `s.column` in the type of the table's column.
    fn staged_value(&self, column: &Planned) -> String;

    /// A condition that is true if both values are equal, or both null.
    fn same_or_null(&self, column: &Planned, left: &str, right: &str) -> String;

    /// A condition on `s` that no row of `table` meets `matched`, in a form that is not quadratic.
    fn unmatched(&self, staged: &str, table: &str, matched: &str) -> String;

    fn clauses(&self) -> Clauses;

    /// Expressions for the mark that a row bears until it is changed, and for the one that this
    /// transaction gives, if the database has such marks.
    fn marks(&self) -> Option<[&'static str; 2]> {
        None
    }
}

/// The words that one database needs in a statement.
#[derive(Clone, Copy)]
pub struct Clauses {
    /// After `INSERT` and `UPDATE`.
    pub conflicts: &'static str,
    /// After an insert's columns.
    pub overriding: &'static str,
    /// After a query of `t`, to keep other writers off its rows. None where there are no others.
    pub locking: Option<&'static str>,
    /// A statement that checks the deferred constraints.
    pub check_now: &'static str,
}

/// The plan's columns as a table's definition has them, given each one's type.
pub fn column_definitions(plan: &Plan, kind: impl Fn(&Planned) -> String) -> String {
    let column = |planned: &Planned| format!("{} {}", quote(&planned.stored.name), kind(planned));
    plan.columns.iter().map(column).collect::<Vec<_>>().join(", ")
}

/// The query of [`Destination::highest`].
pub fn highest(table: &str, column: &str, except: &[LoadId]) -> String {
    let except = joined(except.iter().chain(&[0]).map(i64::to_string), ", ");
    format!(
        "SELECT max({}) FROM {table} WHERE COALESCE({LOAD_ID}, -1) NOT IN ({except})",
        quote(column)
    )
}

pub fn select(table: &str, columns: &[&str]) -> String {
    let columns = joined(columns.iter().map(|it| quote(it)), ", ");
    format!("SELECT {} FROM {table}", if columns.is_empty() { "*" } else { &columns })
}

pub struct Relational<D>(pub D);

impl<D: Driver> Relational<D> {
    fn change<'a>(&'a self, plan: &'a Plan) -> Change<'a> {
        Change::new(&self.0, plan, self.staged(plan.load, plan.spare))
    }

    fn staged(&self, load: LoadId, spare: bool) -> TableName {
        self.0.working_table(&format!("_loadgate_{}_{load}", if spare { "spare" } else { "stage" }))
    }

    fn drop_staged(&self, load: LoadId, spares: &[bool]) -> Result<()> {
        let drop =
            |&spare| format!("DROP TABLE IF EXISTS {};", self.0.table(&self.staged(load, spare)));
        let (sql, script) = (self.0.sql(), spares.iter().map(drop).collect::<String>());
        // Only a transaction has a limit on how long it waits for whoever is looking at the rows.
        let needs_limit = sql.engine() == Engine::Postgres && sql.depth().get() == 0;
        if needs_limit { sql.transaction(|| sql.script(&script)) } else { sql.script(&script) }
    }

    fn rollback<'a>(&'a self, undo: &'a Undo) -> Rollback<'a> {
        Rollback { driver: &self.0, undo }
    }
}

impl<D: Driver> Destination for Relational<D> {
    fn lease(&self, name: &str, wait: bool) -> Result<Option<Box<dyn Lease + '_>>> {
        self.0.lease(name, wait)
    }

    fn locate(&self, table: &TableName) -> Result<TableName> {
        self.0.locate(table)
    }

    fn describe(&self, table: &TableName) -> Result<Option<Existing>> {
        self.0.describe(table)
    }

    fn stage<'a>(&'a self, plan: &'a Plan) -> Result<Box<dyn Sink + 'a>> {
        self.drop_staged(plan.load, &[plan.spare])?;
        self.0.fill(&self.0.table(&self.staged(plan.load, plan.spare)), plan)
    }

    fn staged_name(&self, load: LoadId) -> Option<String> {
        let staged = self.staged(load, false);
        let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
        let needs_quotes = staged.schema.as_ref().is_some_and(|schema| !schema.chars().all(plain));
        Some(if needs_quotes { self.0.table(&staged) } else { staged.to_string() })
    }

    fn unstage(&self, load: LoadId) -> Result<()> {
        self.drop_staged(load, &[false, true])
    }

    fn unstage_spare(&self, load: LoadId) -> Result<()> {
        self.drop_staged(load, &[true])
    }

    fn staged_rows(&self, plan: &Plan) -> Result<String> {
        let staged = self.0.table(&self.staged(plan.load, plan.spare));
        if self.0.sql().engine() == Engine::Postgres {
            self.0.sql().script(&format!("ANALYZE {staged}"))?;
        }
        let column = |it: &Planned| {
            let (stored, name) = (quote(&it.stored.name), quote(&it.column.name));
            // SQLite holds long decimals as text, and would compare them as text.
            match it.column.kind.is_number() && it.stored.declared == "TEXT" {
                true => format!("CAST({stored} AS NUMERIC) AS {name}"),
                false => format!("{stored} AS {name}"),
            }
        };
        Ok(format!("SELECT {} FROM {staged}", joined(plan.columns.iter().map(column), ", ")))
    }

    fn read(&self, query: &Query, rows: &mut dyn Rows) -> Result<()> {
        self.0.sql().read(query, rows)
    }

    fn perform(&self, script: &str, timeout: std::time::Duration) -> Result<Option<Order>> {
        self.0.sql().perform(script, timeout).map(|()| None)
    }

    fn highest(&self, table: &TableName, column: &str, except: &[LoadId]) -> Result<u64> {
        Ok(self.0.sql().number(&highest(&self.0.table(table), column, except), &[])?.max(0) as u64)
    }

    fn select(&self, table: &TableName, columns: &[&str]) -> String {
        select(&self.0.table(table), columns)
    }

    fn displaced_loads(&self, plan: &Plan) -> Result<Vec<LoadId>> {
        self.change(plan).displaced_loads()
    }

    fn publish(&self, plan: &Plan, rows: u64) -> Result<Option<Order>> {
        self.change(plan).publish(rows).map(|()| None)
    }

    fn can_write_in_place(&self, plan: &Plan) -> bool {
        let needs_staged_rows = plan.merge || matches!(plan.scope, Scope::By(_));
        let changes_shape = plan.create || plan.index_key || !plan.reshapes.is_empty();
        plan.passive && !needs_staged_rows && !changes_shape && self.0.can_fill_in_place(plan)
    }

    fn write_in_place<'a>(&'a self, plan: &'a Plan) -> Result<Box<dyn Sink + 'a>> {
        self.drop_staged(plan.load, &[plan.spare])?;
        self.change(plan).make_room()?;
        self.0.fill_in_place(plan)
    }

    fn mark(&self, table: &TableName, in_place: bool) -> Result<Option<String>> {
        let select = match self.0.marks() {
            None => return Ok(None),
            Some([_, own]) if in_place => format!("SELECT CAST({own} AS TEXT)"),
            Some([mark, _]) => {
                format!("SELECT CAST({mark} AS TEXT) FROM {} LIMIT 1", self.0.table(table))
            }
        };
        Ok(self.0.sql().first(&select, &[])?.and_then(|row| row.optional(0)))
    }

    fn bears(&self, table: &TableName, mark: &str, rows: u64) -> Result<bool> {
        let (Some([borne, _]), Ok(mark)) = (self.0.marks(), mark.parse::<u64>()) else {
            return Ok(false);
        };
        let select = format!(
            "SELECT count(*), count(*) FILTER (WHERE {borne} = '{mark}') FROM {}",
            self.0.table(table)
        );
        Ok(self
            .0
            .sql()
            .first(&select, &[])?
            .is_some_and(|row| [row.count(0), row.count(1)] == [rows; 2]))
    }

    fn count_written(&self, undo: &Undo, _: u64) -> Result<(u64, u64)> {
        self.rollback(undo).count_written()
    }

    fn restore(&self, undo: &Undo, former: &Former) -> Result<Option<Order>> {
        self.rollback(undo).restore(former).map(|()| None)
    }

    fn forget(&self, undo: &Undo) -> Result<()> {
        self.rollback(undo).forget()
    }
}
