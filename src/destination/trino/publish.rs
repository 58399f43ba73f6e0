//! Checks a plan against its table, prepares the table, and queues the statement that changes it.

use super::catalog::{Definition, partitioning};
use super::iceberg::Iceberg;
use super::statements::{Statements, recast, renamed};
use super::token::{CommitEvidence, PendingStatement};
use super::types::native;
use crate::destination::sql::text::is_deletion;
use crate::destination::sql::text::{add_column, joined, rename_column};
use crate::destination::sql::{Dialect, Prediction, rejected_row_error};
use crate::destination::{
    Catalog, ColumnChange, LINE, LOAD_ID, Plan, PlannedColumn, Scope, StoredColumn,
};
use crate::model::wording::{NOT_APPROVABLE, count};
use crate::model::{ColumnType, Error, LoadId, Position, Result, RowChanges, TableName};

/// Returns each column that gets another type, with its present one. In Iceberg, a text's length
/// is no part of its type.
fn retyped(plan: &Plan) -> impl Iterator<Item = (&StoredColumn, ColumnType)> {
    plan.column_changes
        .iter()
        .filter_map(|change| match *change {
            ColumnChange::Retype(index, from) => Some((&plan.columns[index].stored, from)),
            ColumnChange::Add(_) => None,
        })
        .filter(|(to, from)| native(*from).declared != to.declared)
}

/// Returns the columns that a table with the `current` ones has after the plan.
fn columns_after(current: &[StoredColumn], plan: &Plan) -> Vec<StoredColumn> {
    let mut columns = current.to_vec();
    for PlannedColumn { stored, .. } in &plan.columns {
        let name = stored.name.to_lowercase();
        match columns.iter_mut().find(|column| column.name == name) {
            Some(column) => column.clone_from(stored),
            None => columns.push(stored.clone()),
        }
    }
    if plan.create && plan.has_load_id {
        columns.push(StoredColumn {
            name: LOAD_ID.to_owned(),
            ..native(ColumnType::Integer)
        });
    }
    columns
}

/// Refuses a new type under which Trino would spell the stored values differently: 1.5 as 1.5E0.
fn check_new_types(plan: &Plan) -> Result<()> {
    let changes_values = |(to, from): &(&StoredColumn, ColumnType)| {
        matches!(from, ColumnType::Float | ColumnType::Timestamptz)
            && matches!(to.kind, Some(ColumnType::Text(_)))
    };
    if plan.scope != Scope::All
        && let Some((to, from)) = retyped(plan).find(changes_values)
    {
        let message = format!(
            "the table holds {} as {from}, and Trino would change its values as {}",
            to.name, to.declared
        );
        return Err(Error::refused(message)
            .with_hint("`loadgate replay` rebuilds a feed's table under the new type"));
    }
    Ok(())
}

impl Iceberg {
    /// Returns the statements over the plan's staged rows. Fails if their number is not
    /// `expected_rows`, since a replace would then empty the table.
    pub fn staged_statements<'a>(
        &self,
        plan: &'a Plan,
        expected_rows: Option<u64>,
    ) -> Result<Statements<'a>> {
        let staged = self.select_staged(
            plan,
            |column| (column.stored.declared.clone(), &column.stored.name),
            &format!(", {LINE}"),
        )?;
        let mut nullable = plan.scope_columns().to_vec();
        if plan.empty_keys_match {
            nullable.extend(&plan.key);
        }
        let count_values = |column| format!(", count({})", self.column_name(column));
        let counts = joined(plan.columns_at(&nullable).map(count_values), "");
        let deletions = format!("count_if({})", is_deletion(plan));
        let select = format!("SELECT count(*), {deletions}{counts} FROM ({staged}) AS s");
        let mut counts = self.query_values::<u64>(&select)?.into_iter();
        let all = counts.next().unwrap_or(0);
        let found = all - counts.next().unwrap_or(0);
        if let Some(expected) = expected_rows
            && expected != found
        {
            let expected = count(expected, "row");
            let message = format!("Trino finds {found} of the {expected} that were staged");
            return Err(Error::failed(message)
                .with_hint("staging_location must be the same place for Trino as for loadgate"));
        }
        nullable.retain(|_| counts.next() != Some(all));
        Ok(Statements {
            plan,
            table: self.qualified_name(&plan.table),
            rows: staged,
            nullable,
        })
    }

    /// Returns the table's columns after the plan, and statements that read the table as if it had
    /// those columns already.
    fn with_new_columns<'a>(
        &self,
        statements: &Statements<'a>,
    ) -> Result<(Vec<StoredColumn>, Statements<'a>)> {
        let plan = statements.plan;
        let mut statements = statements.clone();
        let (current, table) = renamed(self.columns(&plan.table)?, statements.table, &plan.renames);
        let wanted = columns_after(&current, plan);
        statements.table = format!("({})", recast(&current, &wanted, &table));
        Ok((wanted, statements))
    }

    /// Returns statements with which to query the table before its columns are changed.
    fn for_queries<'a>(&self, statements: &Statements<'a>) -> Result<Statements<'a>> {
        if statements.plan.changes_columns() {
            Ok(self.with_new_columns(statements)?.1)
        } else {
            Ok(statements.clone())
        }
    }

    pub fn loads_in_scope(&self, plan: &Plan) -> Result<Vec<LoadId>> {
        let queries = self.for_queries(&self.staged_statements(plan, None)?)?;
        self.query_values(&format!(
            "SELECT DISTINCT t.{LOAD_ID} FROM {} AS t WHERE {}",
            queries.table,
            queries.in_scope()
        ))
    }

    pub fn count_changes(&self, statements: &Statements, rows: u64) -> Result<RowChanges> {
        let plan = statements.plan;
        let queries = self.for_queries(statements)?;
        let prediction = Prediction {
            dialect: self,
            plan,
            // Where all rows are deleted, their values need not fit the new types.
            table: if plan.empties_table() {
                &statements.table
            } else {
                &queries.table
            },
            new_rows: &format!("({})", queries.rows),
            in_scope: &queries.in_scope(),
            same_key: &queries.same_key(),
        };
        let integers =
            |row: &Vec<Option<String>>| [0, 1, 2].map(|at| row.get(at)?.as_ref()?.parse().ok());
        prediction.count(rows, |query| {
            Ok(self.trino().query(query)?.iter().map(integers).collect())
        })
    }

    /// Does what a unique index would. The table's lock keeps other loads out meanwhile.
    fn check_unique_key(&self, statements: &Statements) -> Result<()> {
        let plan = statements.plan;
        if !plan.owned || plan.create || plan.key.is_empty() || plan.scope == Scope::All {
            return Ok(());
        }
        let queries = self.for_queries(statements)?;
        if plan.index_key && self.has_rows(&queries.select_repeated_key())? {
            return Err(Error::held(
                "the table's rows are not unique under the new `key`",
            ));
        }
        if plan.merge {
            return Ok(());
        }
        let conflict = self.trino().query(&queries.select_key_conflict())?.pop();
        let Some((position, key)) = conflict.as_ref().and_then(|row| row.split_first()) else {
            return Ok(());
        };
        let position = position.as_ref().and_then(|text| text.parse().ok());
        Err(rejected_row_error(
            plan,
            Position(position.unwrap_or(0)),
            plan.columns_at(&plan.key).zip(key.iter().cloned()),
            Error::held("a row with this key is already there"),
        ))
    }

    /// Trino's `MERGE` writes a null into a column that forbids it, and the reader checks only the
    /// load's own columns.
    fn check_not_null(&self, statements: &Statements) -> Result<()> {
        let plan = statements.plan;
        if plan.owned {
            return Ok(());
        }
        let is_filled = |name: &str| {
            let mut columns = plan.columns.iter();
            name == LOAD_ID
                || columns.any(|own| own.stored.name == name && own.column.capacity.not_null)
        };
        let mut columns = self.columns(&plan.table)?.into_iter();
        let unfilled = columns.find(|column| column.capacity.not_null && !is_filled(&column.name));
        if let Some(StoredColumn { name, .. }) = unfilled
            && self.has_rows(&statements.select_any_new())?
        {
            let message = format!("the table needs a value in {name} for each new row");
            return Err(Error::held(message).with_hint(NOT_APPROVABLE));
        }
        Ok(())
    }

    /// Queues the statement that publishes the staged rows, and counts what it will do.
    pub fn queue_publish(&self, plan: &Plan, rows: u64) -> Result<(PendingStatement, RowChanges)> {
        check_new_types(plan)?;
        let statements = self.staged_statements(plan, Some(rows))?;
        self.check_unique_key(&statements)?;
        self.check_not_null(&statements)?;
        let effect = self.count_changes(&statements, rows)?;
        Ok((self.queue_change(&statements)?, effect))
    }

    /// Queues the statement that gives the plan's table the rows and the columns of its draft.
    pub fn queue_swap(&self, draft: &TableName, plan: &Plan) -> Result<PendingStatement> {
        if let Some(copied) = self.draft_snapshot.take()
            && self.current_snapshot(&plan.table)? != Some(copied)
        {
            return Err(Error::failed(format!(
                "something else has written to {} meanwhile",
                plan.table
            )));
        }
        let plan = plan.for_draft(self.describe(&plan.table)?, self.columns(draft)?);
        let draft = self.qualified_name(draft);
        self.queue_rows(&plan, format!("SELECT * FROM {draft}"))
    }

    /// Queues a plan whose new rows come from the query `rows`, and already have their load ids.
    pub fn queue_rows(&self, plan: &Plan, rows: String) -> Result<PendingStatement> {
        self.queue_change(&Statements {
            plan,
            table: self.qualified_name(&plan.table),
            rows,
            nullable: Vec::new(),
        })
    }

    fn queue_change(&self, statements: &Statements) -> Result<PendingStatement> {
        let plan = statements.plan;
        let mut before = None;
        let statement = if plan.create {
            self.prepare_new_table(statements)?
        } else {
            before = self.current_snapshot(&plan.table)?;
            self.prepare_existing_table(statements)?
        };
        Ok(PendingStatement {
            query: self.trino().post(&statement, None)?,
            evidence: CommitEvidence::NewSnapshot {
                table: plan.table.clone(),
                before,
                load_id: plan.has_load_id.then_some(plan.load),
            },
        })
    }

    /// Creates the table's schema if need be, and returns the statement that creates the table.
    fn prepare_new_table(&self, statements: &Statements) -> Result<String> {
        let plan = statements.plan;
        let catalog = &self.trino().target.catalog;
        self.check_connector(catalog, "iceberg")?;
        self.create_schema(catalog, self.schema_of(&plan.table))?;
        let definition = Definition::partitioned(partitioning(&plan.partition_by));
        Ok(format!(
            "CREATE TABLE {} {} AS {}",
            statements.table,
            definition.clauses(),
            statements.select_all_after(&columns_after(&[], plan))
        ))
    }

    /// Alters the table, and returns the statement that changes its rows. The whole table is
    /// replaced if a type changes, or if that avoids deleting every row.
    fn prepare_existing_table(&self, statements: &Statements) -> Result<String> {
        let Statements { plan, table, .. } = statements;
        // A rename changes no row. If the rows then fail to come, the next try finds the new name.
        for (old, new) in &plan.renames.0 {
            self.trino().query(&rename_column(self, table, old, new))?;
        }
        let retyped = retyped(plan).next();
        let wanted = partitioning(&plan.partition_by);
        let replaces_table = retyped.is_some() || (plan.owned && plan.scope == Scope::All);
        let mut definition = if replaces_table || wanted.is_some() {
            self.definition(&plan.table)?
        } else {
            Definition::default()
        };
        let repartition = wanted.filter(|wanted| Some(wanted) != definition.partitioning.as_ref());
        if repartition.is_some() && !plan.owned {
            let current = definition.partitioning.as_deref();
            return Err(Error::refused(format!(
                "the table {} has {}, and is not loadgate's to alter",
                plan.table,
                current.unwrap_or("no partitioning")
            ))
            .with_hint("remove `partition_by`, or make it the same"));
        }
        if replaces_table && !definition.has_column_options {
            definition.partitioning = repartition.or(definition.partitioning);
            let (columns, statements) = self.with_new_columns(statements)?;
            return Ok(format!(
                "CREATE OR REPLACE TABLE {table} {} AS {}",
                definition.clauses(),
                statements.select_all_after(&columns)
            ));
        }
        if let Some((column, _)) = retyped {
            let message = format!(
                "a new type for {} means writing the table anew, which would lose its columns' \
                comments and constraints",
                column.name
            );
            return Err(Error::refused(message).with_hint("remove those for one load"));
        }
        // These change no row, so they do no harm if the rows then fail to come.
        for change in &plan.column_changes {
            if let ColumnChange::Add(index) = *change {
                self.trino()
                    .query(&add_column(self, table, &plan.columns[index]))?;
            }
        }
        if let Some(partitioning) = repartition {
            self.trino().query(&format!(
                "ALTER TABLE {table} SET PROPERTIES {partitioning}"
            ))?;
        }
        Ok(statements.change_in_place())
    }
}
