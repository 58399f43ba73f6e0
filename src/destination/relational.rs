//! A destination made of any SQL database that has transactions.

use super::change::Change;
use super::{Destination, Existing, LOAD_ID, Lease, Plan, Planned};
use crate::model::{ColumnType, LoadId, Result, Sink, TableName};
use crate::sql::{Sql, quote};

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

    /// The name in SQL of one of loadgate's working tables.
    fn working_table(&self, name: &str) -> String;

    /// Makes the empty table `staged`, with the columns of [`staged_columns`], and fills it.
    fn fill<'a>(&'a self, staged: &str, plan: &'a Plan) -> Result<Box<dyn Sink + 'a>>;

    /// Makes the staged table the plan's table.
    fn adopt(&self, staged: &str, plan: &Plan) -> Result<()>;

    fn add_column(&self, table: &TableName, column: &Planned) -> Result<()>;

    fn retype(&self, table: &TableName, column: &Planned, from: ColumnType) -> Result<()>;

    /// Readies the staged table to be joined on `columns`.
    fn prepare_join(&self, staged: &str, columns: &[&str]) -> Result<()>;

    /// The staged value `s.column` in the type of the table's column.
    fn staged_value(&self, column: &Planned) -> String;

    /// A condition that is true if both values are equal, or both null.
    fn same_or_null(&self, left: &str, right: &str) -> String;

    /// A condition on `s` that no row of `table` meets `matched`, in a form that is not quadratic.
    fn unmatched(&self, staged: &str, table: &str, matched: &str) -> String;

    /// What follows `INSERT` and `UPDATE`, and what follows an insert's columns.
    fn write_clauses(&self) -> (&'static str, &'static str);
}

/// The staged table's columns in SQL, given each one's type. The last is the load's id if the
/// table is to be adopted, and else the row's position.
pub fn staged_columns(plan: &Plan, integer: &str, kind: impl Fn(&Planned) -> String) -> String {
    let column = |planned: &Planned| format!("{} {}", quote(&planned.stored.name), kind(planned));
    let last = format!("{} {integer}", quote(if plan.create { LOAD_ID } else { LINE }));
    plan.columns.iter().map(column).chain([last]).collect::<Vec<_>>().join(", ")
}

pub struct Relational<D>(pub D);

impl<D: Driver> Relational<D> {
    fn change<'a>(&'a self, plan: &'a Plan) -> Change<'a> {
        Change::new(&self.0, plan, self.staged_name(plan.load))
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
        self.0.fill(&self.staged_name(plan.load), plan)
    }

    fn staged_name(&self, load: LoadId) -> String {
        self.0.working_table(&format!("_loadgate_stage_{load}"))
    }

    fn unstage(&self, load: LoadId) -> Result<()> {
        self.0.sql().script(&format!("DROP TABLE IF EXISTS {}", self.staged_name(load)))
    }

    fn displaced_loads(&self, plan: &Plan) -> Result<Vec<LoadId>> {
        self.change(plan).displaced_loads()
    }

    fn publish(&self, plan: &Plan, rows: u64) -> Result<()> {
        self.change(plan).publish(rows)
    }
}
