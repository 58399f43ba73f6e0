//! A destination made of any SQL database that has transactions.

use super::change::Change;
use super::{Destination, Existing, Lease, Plan, Planned, Scope};
use crate::model::{ColumnType, LoadId, Result, Sink, TableName};
use crate::sql::{Engine, Sql, quote};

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

pub struct Relational<D>(pub D);

impl<D: Driver> Relational<D> {
    fn change<'a>(&'a self, plan: &'a Plan) -> Change<'a> {
        Change::new(&self.0, plan, self.staged(plan.load))
    }

    fn staged(&self, load: LoadId) -> TableName {
        self.0.working_table(&format!("_loadgate_stage_{load}"))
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
        self.unstage(plan.load)?;
        self.0.fill(&self.0.table(&self.staged(plan.load)), plan)
    }

    fn staged_name(&self, load: LoadId) -> String {
        let staged = self.staged(load);
        let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
        let needs_quotes = staged.schema.as_ref().is_some_and(|schema| !schema.chars().all(plain));
        if needs_quotes { self.0.table(&staged) } else { staged.to_string() }
    }

    fn unstage(&self, load: LoadId) -> Result<()> {
        let (sql, staged) = (self.0.sql(), self.0.table(&self.staged(load)));
        let drop = || sql.script(&format!("DROP TABLE IF EXISTS {staged}"));
        // Only a transaction has a limit on how long it waits for whoever is looking at the rows.
        let needs_limit = sql.engine() == Engine::Postgres && sql.depth().get() == 0;
        if needs_limit { sql.transaction(drop) } else { drop() }
    }

    fn displaced_loads(&self, plan: &Plan) -> Result<Vec<LoadId>> {
        self.change(plan).displaced_loads()
    }

    fn publish(&self, plan: &Plan, rows: u64) -> Result<()> {
        self.change(plan).publish(rows)
    }

    fn can_write_in_place(&self, plan: &Plan) -> bool {
        let needs_staged_rows = plan.merge || matches!(plan.scope, Scope::By(_));
        let changes_shape = plan.create || plan.index_key || !plan.reshapes.is_empty();
        plan.passive && !needs_staged_rows && !changes_shape && self.0.can_fill_in_place(plan)
    }

    fn write_in_place<'a>(&'a self, plan: &'a Plan) -> Result<Box<dyn Sink + 'a>> {
        self.unstage(plan.load)?;
        self.change(plan).make_room()?;
        self.0.fill_in_place(plan)
    }
}
