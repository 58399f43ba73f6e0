//! The statements that move staged rows into a table.
//!
//! They only delete, update and insert, so the table itself stays, with its views, grants, indexes
//! and triggers, and a reader's snapshot is either wholly before the commit or wholly after it.
//! In them `t` is the table and `s` the staged rows.

use std::ops::RangeInclusive;

use sha2::{Digest, Sha256};

use super::relational::{Clauses, Driver, LINE};
use super::{LOAD_ID, Plan, Planned, Referrer, Reshape, Scope};
use crate::model::wording::{count, list, quoted};
use crate::model::{Error, ErrorKind, LoadId, Position, Result, TableName};
use crate::sql::{Sql, quote};

pub struct Change<'a> {
    driver: &'a dyn Driver,
    sql: &'a dyn Sql,
    plan: &'a Plan,
    table: String,
    staged: String,
    stage: TableName,
}

fn joined(items: impl IntoIterator<Item = String>, separator: &str) -> String {
    items.into_iter().collect::<Vec<_>>().join(separator)
}

fn name(column: &Planned) -> String {
    quote(&column.stored.name)
}

impl<'a> Change<'a> {
    pub fn new(driver: &'a dyn Driver, plan: &'a Plan, stage: TableName) -> Self {
        let (table, staged) = (driver.table(&plan.table), driver.table(&stage));
        Self { driver, sql: driver.sql(), plan, table, staged, stage }
    }

    pub fn publish(&self, rows: u64) -> Result<()> {
        let Self { plan, staged, .. } = self;
        if plan.create {
            self.driver.adopt(&self.stage, plan)?;
            return self.index_key();
        }
        self.make_room()?;
        let written = match self.sql.transaction(|| self.write(None)) {
            Err(error) if error.kind() == ErrorKind::Held => return Err(self.blame_row(error)?),
            written => written?,
        };
        // This also finds a staged table that a server's crash has emptied.
        if written < rows {
            return Err(self.shortfall(written, rows)?);
        }
        self.index_key()?;
        self.sql.script(&format!("DROP TABLE {staged}"))
    }

    /// Gives the table its new shape, and removes the rows that give way.
    pub fn make_room(&self) -> Result<()> {
        self.drop_key_index()?;
        // Old values need no new type if they are about to go.
        let clears_first = self.plan.scope == Scope::All && !self.plan.merge;
        if !clears_first {
            self.reshape()?;
        }
        self.with_scope(|scope| self.clear(scope))?;
        if clears_first { self.reshape() } else { Ok(()) }
    }

    /// Why fewer rows were written than were read.
    fn shortfall(&self, written: u64, rows: u64) -> Result<Error> {
        let staged = self.sql.number(&format!("SELECT count(*) FROM {}", self.staged), &[])? as u64;
        Ok(match staged == rows {
            true => Error::held(format!(
                "the table took only {written} of {}: a trigger or rule on it skips the others",
                count(rows, "row")
            )),
            false => {
                Error::failed(format!("only {staged} of {} are still staged", count(rows, "row")))
            }
        })
    }

    pub fn displaced_loads(&self) -> Result<Vec<LoadId>> {
        self.with_scope(|scope| {
            let select =
                format!("SELECT DISTINCT t.{LOAD_ID} FROM {} AS t WHERE {scope}", self.table);
            Ok(self.sql.query(&select, &[])?.iter().filter_map(|row| row.integer(0)).collect())
        })
    }

    fn columns(&self, places: &'a [usize]) -> impl Iterator<Item = &'a Planned> + use<'a> {
        let plan = self.plan;
        places.iter().map(|&place| &plan.columns[place])
    }

    fn reshape(&self) -> Result<()> {
        let Plan { table, columns, reshapes, .. } = self.plan;
        reshapes.iter().try_for_each(|reshape| match *reshape {
            Reshape::Add(place) => {
                let (name, declared) = (name(&columns[place]), &columns[place].stored.declared);
                self.driver
                    .alter(&format!("ALTER TABLE {} ADD COLUMN {name} {declared}", self.table))
            }
            Reshape::Retype(place, from) => self.driver.retype(table, &columns[place], from),
        })
    }

    fn key_index(&self) -> String {
        format!("_loadgate_key_{}", &hex::encode(Sha256::digest(self.plan.table.to_string()))[..16])
    }

    fn drop_key_index(&self) -> Result<()> {
        if !self.plan.index_key {
            return Ok(());
        }
        let index = TableName { name: self.key_index(), ..self.plan.table.clone() };
        self.driver.alter(&format!("DROP INDEX IF EXISTS {}", self.driver.table(&index)))
    }

    fn index_key(&self) -> Result<()> {
        if !self.plan.index_key || self.plan.key.is_empty() {
            return Ok(());
        }
        // An index stays with a table that its owner has renamed, and would keep the name.
        self.drop_key_index()?;
        let columns = joined(self.columns(&self.plan.key).map(name), ", ");
        let create =
            format!("CREATE UNIQUE INDEX {} ON {} ({columns})", self.key_index(), self.table);
        self.sql.script(&create).map_err(|error| match error.kind() {
            ErrorKind::Held => error.at("the table's rows are not unique under the new `key`"),
            _ => error,
        })
    }

    /// A condition that `t` and `s` agree on these columns.
    fn matched(&self, places: &[usize], nulls_match: bool) -> String {
        let same = |&place: &usize| {
            let column = &self.plan.columns[place];
            let (stored, staged) =
                (format!("t.{}", name(column)), self.driver.staged_value(column));
            match nulls_match && !column.column.capacity.not_null {
                true => self.driver.same_or_null(column, &stored, &staged),
                false => format!("{stored} = {staged}"),
            }
        };
        joined(places.iter().map(same), " AND ")
    }

    fn same_key(&self) -> String {
        self.matched(&self.plan.key, self.plan.empty_keys_match)
    }

    /// Calls `work` with a condition on `t` that picks the rows in the plan's scope.
    fn with_scope<T>(&self, work: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        let by = match &self.plan.scope {
            Scope::Nothing => return work("1 = 0"),
            Scope::All => return work("1 = 1"),
            Scope::Loads(ids) => {
                return work(&format!(
                    "t.{LOAD_ID} IN ({})",
                    joined(ids.iter().map(i64::to_string), ", ")
                ));
            }
            Scope::By(by) => by,
        };
        let working = self.driver.working_table(&format!("_loadgate_by_{}", self.plan.load));
        let values = self.driver.table(&working);
        let columns = joined(self.columns(by).map(name), ", ");
        self.sql.script(&format!(
            "CREATE TABLE {values} AS SELECT DISTINCT {columns} FROM {}",
            self.staged
        ))?;
        let names: Vec<_> = self.columns(by).map(|column| column.stored.name.as_str()).collect();
        self.driver.prepare_join(&working, &names, true)?;
        let any_null =
            joined(self.columns(by).map(|column| format!("{} IS NULL", name(column))), " OR ");
        let has_nulls =
            self.sql.number(&format!("SELECT count(*) FROM {values} WHERE {any_null}"), &[])? > 0;
        // `IN` can use an index on the table, so that the cost follows the file.
        let result = work(&match has_nulls {
            true => {
                format!("EXISTS (SELECT 1 FROM {values} AS s WHERE {})", self.matched(by, true))
            }
            false => format!(
                "({}) IN (SELECT {} FROM {values} AS s)",
                joined(self.columns(by).map(|column| format!("t.{}", name(column))), ", "),
                joined(self.columns(by).map(|column| self.driver.staged_value(column)), ", "),
            ),
        })?;
        self.sql.script(&format!("DROP TABLE {values}"))?;
        Ok(result)
    }

    /// Deletes the rows in scope, but for those that a staged row will update.
    fn clear(&self, scope: &str) -> Result<()> {
        let Self { plan, table, staged, .. } = self;
        let mut doomed = scope.to_owned();
        if plan.merge {
            let key: Vec<_> =
                self.columns(&plan.key).map(|column| column.stored.name.as_str()).collect();
            let looked_up = plan.scope != Scope::Nothing;
            self.driver.prepare_join(&self.stage, &key, looked_up)?;
            doomed +=
                &format!(" AND NOT EXISTS (SELECT 1 FROM {staged} AS s WHERE {})", self.same_key());
        }
        let at_risk = plan.scope != Scope::Nothing && !plan.referrers.is_empty();
        if let Some(locking) = self.driver.clauses().locking.filter(|_| at_risk) {
            // Or a row could come to refer to one of them between the look and the delete.
            let lock = format!("SELECT 1 FROM {table} AS t WHERE {doomed} {locking}");
            self.sql.query(&format!("SELECT count(*) FROM ({lock}) AS locked"), &[])?;
        }
        plan.referrers.iter().try_for_each(|referrer| self.spare(referrer, &doomed))?;
        match plan.scope {
            Scope::Nothing => Ok(()),
            Scope::All if !plan.merge => self.sql.script(&format!("DELETE FROM {table}")),
            _ => self.sql.script(&format!("DELETE FROM {table} AS t WHERE {doomed}")),
        }
    }

    /// Fails if the load would delete a row that `referrer` refers to, or change what it refers by.
    fn spare(&self, referrer: &Referrer, doomed: &str) -> Result<()> {
        let Self { plan, table, staged, .. } = self;
        let refers =
            |(theirs, ours): &(String, String)| format!("r.{} = t.{}", quote(theirs), quote(ours));
        let shown = joined(
            referrer.columns.iter().map(|(_, ours)| format!("CAST(t.{} AS TEXT)", quote(ours))),
            ", ",
        );
        let referred = format!(
            "SELECT {shown} FROM {table} AS t JOIN {} AS r ON {}",
            self.driver.table(&referrer.table),
            joined(referrer.columns.iter().map(refers), " AND ")
        );
        let is_referred = |place: &usize| {
            let column = &plan.columns[*place];
            column.updated && referrer.columns.iter().any(|(_, ours)| *ours == column.stored.name)
        };
        let changeable =
            (0..plan.columns.len()).filter(is_referred).filter(|place| !plan.key.contains(place));
        let changeable: Vec<usize> = changeable.collect();
        let mut queries = Vec::new();
        if plan.scope != Scope::Nothing {
            queries.push(format!("{referred} WHERE {doomed} LIMIT 1"));
        }
        if plan.merge && !changeable.is_empty() {
            let (key, kept) = (self.same_key(), self.matched(&changeable, true));
            queries
                .push(format!("{referred} JOIN {staged} AS s ON {key} WHERE NOT ({kept}) LIMIT 1"));
        }
        for query in queries {
            let Some(row) = self.sql.first(&query, &[])? else { continue };
            let values = referrer.columns.iter().enumerate();
            let values =
                list(values.map(|(at, (_, ours))| format!("{ours} = {}", quoted(&row.text(at)))));
            let message = format!(
                "the table {} refers to the row with {values}, which this load would remove",
                referrer.table
            );
            return Err(match plan.merge {
                true => Error::held(message)
                    .with_hint("keep that row in the file, or remove what refers to it"),
                false => Error::refused(message)
                    .with_hint("set `key` under [table], so that rows are updated in place"),
            });
        }
        Ok(())
    }

    /// Writes the staged rows, or those at some positions, and says how many rows changed.
    fn write(&self, positions: Option<RangeInclusive<u64>>) -> Result<u64> {
        let Self { plan, table, staged, driver, .. } = self;
        let Clauses { conflicts, overriding, check_now, .. } = driver.clauses();
        let mut wanted = match positions {
            Some(range) => format!("s.{LINE} BETWEEN {} AND {}", range.start(), range.end()),
            None => "1 = 1".to_owned(),
        };
        let stamp = plan.stamped.then(|| (LOAD_ID.to_owned(), plan.load.to_string()));
        let pair = |column: &Planned| (name(column), driver.staged_value(column));
        let mut changed = 0;
        if plan.merge {
            let key = self.same_key();
            let others = plan
                .columns
                .iter()
                .enumerate()
                .filter(|(at, c)| c.updated && !plan.key.contains(at));
            let pairs = others.map(|(_, column)| pair(column)).chain(stamp.clone());
            let set = joined(pairs.map(|(name, value)| format!("{name} = {value}")), ", ");
            changed += match set.is_empty() {
                true => {
                    let count = format!("SELECT count(*) FROM {staged} AS s JOIN {table} AS t ON {key} WHERE {wanted}");
                    self.sql.number(&count, &[])? as u64
                }
                false => self.sql.execute(
                    &format!("UPDATE {conflicts} {table} AS t SET {set} FROM {staged} AS s WHERE {key} AND {wanted}"),
                    &[],
                )?,
            };
            wanted += &format!(" AND {}", driver.unmatched(staged, table, &key));
        }
        let inserted = plan.columns.iter().filter(|column| column.inserted);
        let (names, values): (Vec<_>, Vec<_>) = inserted.map(pair).chain(stamp).unzip();
        let insert = format!(
            "INSERT {conflicts} INTO {table} ({}) {overriding} SELECT {} FROM {staged} AS s WHERE {wanted}",
            names.join(", "),
            values.join(", "),
        );
        changed += self.sql.execute(&insert, &[])?;
        self.sql.script(check_now).map(|()| changed)
    }

    /// Finds the first row that the database will not take, by writing halves. What it writes is
    /// undone with the transaction.
    fn blame_row(&self, error: Error) -> Result<Error> {
        let staged = &self.staged;
        let bounds =
            self.sql.first(&format!("SELECT min({LINE}), max({LINE}) FROM {staged}"), &[])?;
        let (mut low, mut high) = bounds.map_or((0, 0), |row| (row.count(0), row.count(1)));
        let error = loop {
            let middle = low + (high - low) / 2;
            match self.sql.transaction(|| self.write(Some(low..=middle))) {
                // No one row is at fault.
                Ok(_) if middle == high => {
                    return Ok(error.at("the table does not take these rows"));
                }
                Ok(_) => low = middle + 1,
                Err(error) if error.kind() != ErrorKind::Held => return Err(error),
                Err(error) if low == middle => break error,
                Err(_) => high = middle,
            }
        };
        let shown: Vec<_> = match self.plan.key.is_empty() {
            true => self.plan.columns.iter().take(4).collect(),
            false => self.columns(&self.plan.key).collect(),
        };
        let values =
            joined(shown.iter().map(|column| format!("CAST({} AS TEXT)", name(column))), ", ");
        let row =
            self.sql.first(&format!("SELECT {values} FROM {staged} WHERE {LINE} = {low}"), &[])?;
        let value = |at| {
            row.as_ref()
                .and_then(|row| row.optional(at))
                .map_or("empty".to_owned(), |text| quoted(&text))
        };
        let values = list(
            shown.iter().enumerate().map(|(at, c)| format!("{} = {}", c.column.name, value(at))),
        );
        let position = Position(low);
        let error = error
            .at(format_args!("line {} ({values}) breaks a rule of the table", position.line()));
        Ok(match &self.plan.files[..] {
            [_] => error,
            files => error.at(files.get(position.file()).map_or("", String::as_str)),
        })
    }
}
