//! Qualifies the ledger's table names, in a database that has schemas.

use std::cell::Cell;
use std::rc::Rc;

use super::{Query, Row, RowSink, Sql, Value, quote};
use crate::model::Result;

/// A connection that finds loadgate's own tables in one schema. It leaves the search path alone,
/// because users' triggers and checks depend on it.
///
/// A table's name is qualified only where a space comes before it in the statement.
pub struct InSchema {
    sql: Rc<dyn Sql>,
    schema: String,
}

impl InSchema {
    pub fn new(sql: Rc<dyn Sql>, schema: &str) -> Self {
        Self {
            sql,
            schema: schema.to_owned(),
        }
    }

    fn qualified(&self, sql: &str) -> String {
        sql.replace(
            " _loadgate_",
            &format!(" {}._loadgate_", quote(&self.schema)),
        )
    }
}

impl Sql for InSchema {
    fn schema(&self) -> &str {
        &self.schema
    }

    fn execute(&self, sql: &str, params: &[Value]) -> Result<u64> {
        self.sql.execute(&self.qualified(sql), params)
    }

    fn query(&self, sql: &str, params: &[Value]) -> Result<Vec<Row>> {
        self.sql.query(&self.qualified(sql), params)
    }

    fn script(&self, sql: &str) -> Result<()> {
        self.sql.script(sql)
    }

    fn run_user_query(&self, query: &Query, rows: &mut dyn RowSink) -> Result<()> {
        self.sql.run_user_query(query, rows)
    }

    fn run_user_script(&self, script: &str, timeout: std::time::Duration) -> Result<()> {
        self.sql.run_user_script(script, timeout)
    }

    fn begin(&self) -> Result<()> {
        self.sql.begin()
    }

    fn depth(&self) -> &Cell<u32> {
        self.sql.depth()
    }
}
