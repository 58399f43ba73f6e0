//! Runs a user's own SQL: a query, which can write nothing, or a process's statements.

use std::time::Duration;

use postgres::SimpleQueryMessage;
use postgres::types::Type;

use super::Postgres;
use crate::model::{Error, Result};
use crate::sql::{Query, RowSink, Sql, params};

const ROWS_PER_FETCH: usize = 2000;

impl Postgres {
    pub(super) fn stream_user_query(&self, query: &Query, rows: &mut dyn RowSink) -> Result<()> {
        let sql: &dyn Sql = self;
        sql.transaction(|| {
            // With the default memory, `NOT IN` over a large load takes quadratic time.
            sql.script(&format!(
                "SAVEPOINT reading; SET LOCAL transaction_read_only = on; SET LOCAL TimeZone = UTC;
                SET LOCAL extra_float_digits = 3; SET LOCAL cursor_tuple_fraction = 1;
                SET LOCAL statement_timeout = {};
                SELECT set_config('work_mem', '128MB', true)
                WHERE pg_size_bytes(current_setting('work_mem')) < 128 << 20",
                query
                    .timeout
                    .map_or(0, |limit| limit.as_millis().clamp(1, i32::MAX as u128)),
            ))?;
            self.prepend_schema_to_search_path()?;
            self.last_error_code.take();
            self.stream(&query.as_subquery("NOT MATERIALIZED"), rows)
                .map_err(|error| self.user_sql_error(error))?;
            sql.script("ROLLBACK TO reading; RELEASE reading")
        })
    }

    pub(super) fn run_script(&self, script: &str, timeout: Duration) -> Result<()> {
        self.prepend_schema_to_search_path()?;
        // The script may wait for a lock for as long as it may run.
        self.script(&format!(
            "SET LOCAL lock_timeout = 0; SET LOCAL statement_timeout = {}",
            timeout.as_millis().clamp(1, i32::MAX as u128)
        ))?;
        self.last_error_code.take();
        self.script(script)
            .map_err(|error| self.user_sql_error(error))?;
        self.script(
            "SET CONSTRAINTS ALL IMMEDIATE; RESET ROLE; RESET search_path; \
             RESET statement_timeout; DISCARD TEMP",
        )
    }

    fn prepend_schema_to_search_path(&self) -> Result<()> {
        let prepend = "SELECT set_config('search_path',
            concat_ws(',', quote_ident($1), NULLIF(current_setting('search_path'), '')), true)";
        if let Some(schema) = &self.schema {
            self.query(prepend, params![schema])?;
        }
        Ok(())
    }

    fn stream(&self, select: &str, rows: &mut dyn RowSink) -> Result<()> {
        self.execute(
            &format!("DECLARE reading NO SCROLL CURSOR FOR {select}"),
            &[],
        )?;
        let names = self.cursor_column_names()?;
        let types = self.column_types(select, names.len())?;
        rows.start(names.into_iter().zip(types).collect())?;
        loop {
            let fetch = format!("FETCH {ROWS_PER_FETCH} FROM reading");
            for message in self.call(|client| client.simple_query(&fetch))? {
                match message {
                    SimpleQueryMessage::Row(row) => {
                        rows.row(&(0..row.len()).map(|at| row.get(at)).collect::<Vec<_>>())?;
                    }
                    SimpleQueryMessage::CommandComplete(count) if count < ROWS_PER_FETCH as u64 => {
                        return Ok(());
                    }
                    _ => {}
                }
            }
        }
    }

    fn cursor_column_names(&self) -> Result<Vec<String>> {
        let reply = self.call(|client| client.simple_query("FETCH 0 FROM reading"))?;
        let columns = reply.iter().flat_map(|message| match message {
            SimpleQueryMessage::RowDescription(columns) => &columns[..],
            _ => &[],
        });
        Ok(columns.map(|column| column.name().to_owned()).collect())
    }

    /// Returns the type of each of a query's columns, without running it.
    ///
    /// The client library must never see a type that is not built in, such as an enum. It would
    /// look that up with prepared statements, which outlast the transaction.
    fn column_types(&self, select: &str, count: usize) -> Result<Vec<String>> {
        if count == 0 {
            return Ok(Vec::new());
        }
        let list =
            |item: &dyn Fn(usize) -> String| (0..count).map(item).collect::<Vec<_>>().join(", ");
        let no_rows = format!(
            "({select} LIMIT 0) AS query ({})",
            list(&|at| format!("c{at}"))
        );
        // `COALESCE` turns a domain into its base type.
        let oids = list(&|at| format!("pg_typeof(COALESCE(c{at}, NULL))::oid::bigint"));
        let oids = <dyn Sql>::query_one(
            self,
            &format!("SELECT {oids} FROM (SELECT) AS one LEFT JOIN {no_rows} ON true"),
            &[],
        )?;
        // Only a statement's description has the modifiers, such as the scale of a decimal.
        let built_in = list(&|at| match Type::from_oid(oids.count(at) as u32) {
            Some(_) => format!("c{at}"),
            None => "NULL".to_owned(),
        });
        let described = format!("SELECT {built_in} FROM {no_rows}");
        let statement = self.call(|client| client.prepare(&described))?;
        let names = list(&|at| {
            let modifier = statement.columns()[at].type_modifier();
            format!("format_type({}::oid, {modifier})", oids.count(at))
        });
        drop(statement);
        let names = <dyn Sql>::query_one(self, &format!("SELECT {names}"), &[])?;
        Ok((0..count).map(|at| names.text(at)).collect())
    }

    /// Makes the error of a user's statement `Held`, unless its cause is the connection, a lock or
    /// the server's resources.
    fn user_sql_error(&self, error: Error) -> Error {
        match self
            .last_error_code
            .borrow()
            .as_ref()
            .map(|state| state.code())
        {
            Some("57014") => Error::held("it ran past its timeout"),
            Some("42P01") => {
                Error::missing_table(error.message().trim_start_matches("PostgreSQL: "))
            }
            Some(code) if !matches!(&code[..2], "08" | "40" | "53" | "55" | "57" | "58" | "XX") => {
                Error::held(error.message().trim_start_matches("PostgreSQL: "))
            }
            _ => error,
        }
    }
}
