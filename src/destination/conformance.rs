//! The tests that every [`Destination`] must pass. Each runs on every kind of database.
//!
//! A row is written as its values with `|` between them, and nothing for a null. Tables are read
//! with a client that is independent of loadgate's.

use jiff::civil::{DateTime, Time};
use tempfile::TempDir;

use super::{
    Access, Address, Applied, Change, CommitToken, Destination, FormerSchema, Pending, Plan,
    PlannedColumn, Scope, StoredColumn,
};
use crate::config::{Interpolated, Settings, Vault};
use crate::ledger::Ledger;
use crate::model::{
    Batch, Cell, Column, ColumnLimits, ColumnType, Error, LoadId, Position, Renames, Result,
    RowChanges, TableName, Undo,
};
use crate::sql::quote;
use crate::test_servers::{
    Database, DuckdbFile, MARIADB, MYSQL, MysqlDatabase, MysqlServer, SHARED, TrinoSchema,
};

type Columns<'a> = &'a [(&'a str, ColumnType)];

const COLUMNS: Columns = &[
    ("id", ColumnType::Integer),
    ("region", ColumnType::TEXT),
    ("qty", ColumnType::Integer),
];
const FIRST_ROWS: &[&str] = &["1|north|5", "2|north|7", "3|south|9"];
const NEW_ROWS: &[&str] = &["3|south|10", "4|south|11"];
/// The table after the first load. The last value of a row is its `_load_id`.
const FIRST_TABLE: &[&str] = &["1|north|5|1", "2|north|7|1", "3|south|9|1"];
/// The table after the second load has replaced every row.
const REPLACED_TABLE: &[&str] = &["3|south|10|2", "4|south|11|2"];
/// The table after the second load has replaced or updated the southern row.
const MERGED_TABLE: &[&str] = &["1|north|5|1", "2|north|7|1", "3|south|10|2", "4|south|11|2"];

/// An empty destination with its ledger.
struct Fixture {
    address: Address,
    destination: Box<dyn Destination>,
    ledger: Ledger,
    database: Database,
    /// The SQL type of a column that rejects an integer of more than 32 bits.
    small_integer: &'static str,
    _project: TempDir,
}

impl Fixture {
    fn on_sqlite() -> Self {
        let project = tempfile::tempdir().unwrap();
        let database = Database::Sqlite(project.path().join("warehouse.db"));
        Self::new(project, database, "integer CHECK (qty < 2147483648)")
    }

    fn on_postgres() -> Self {
        let name = SHARED.database();
        let url = format!("postgres://loader@127.0.0.1:{}/{name}", SHARED.port);
        let project = tempfile::tempdir().unwrap();
        Self::new(project, Database::Postgres(url), "integer")
    }

    fn on_mysql() -> Self {
        Self::on_server(&MYSQL)
    }

    fn on_mariadb() -> Self {
        Self::on_server(&MARIADB)
    }

    fn on_server(server: &'static MysqlServer) -> Self {
        let project = tempfile::tempdir().unwrap();
        let database =
            Database::Mysql(MysqlDatabase::new(server), project.path().join("ledger.db"));
        Self::new(project, database, "integer")
    }

    fn on_duckdb() -> Self {
        let project = tempfile::tempdir().unwrap();
        let [file, ledger] = ["warehouse.duckdb", "ledger.db"].map(|it| project.path().join(it));
        Self::new(
            project,
            Database::Duckdb(DuckdbFile(file), ledger),
            "integer",
        )
    }

    fn on_trino() -> Self {
        let project = tempfile::tempdir().unwrap();
        let schema = TrinoSchema::new(Database::Sqlite(project.path().join("ledger.db")));
        Self::new(project, Database::Trino(Box::new(schema)), "integer")
    }

    fn new(project: TempDir, database: Database, small_integer: &'static str) -> Self {
        let settings: Settings = toml::from_str(&database.setting()).unwrap();
        let vault = Vault::new(project.path(), Vec::new());
        let url = Interpolated::from(database.url());
        let address = Address::parse(&url, &settings, project.path(), &vault).unwrap();
        let (destination, connection) = address.connect(Access::Load).unwrap();
        destination.check().unwrap();
        Self {
            address,
            destination,
            ledger: Ledger::find_or_create(connection).unwrap(),
            database,
            small_integer,
            _project: project,
        }
    }

    /// Plans a load that appends to a table, or creates it.
    fn plan(&self, load: LoadId, table: &str, columns: Columns) -> Plan {
        let table = TableName {
            schema: None,
            name: table.to_owned(),
        };
        let table = self.destination.locate(&table).unwrap();
        let existing = self.destination.describe(&table).unwrap();
        let column = |&(name, kind): &(&str, ColumnType)| PlannedColumn {
            column: Column {
                name: name.to_owned(),
                kind,
                capacity: ColumnLimits::default(),
            },
            stored: match &existing {
                Some(existing) => existing.column(name).unwrap().clone(),
                None => StoredColumn {
                    name: self.address.column_name(name),
                    ..self.address.native_column(kind)
                },
            },
            inserted: true,
            updated: true,
        };
        Plan {
            load,
            table,
            columns: columns.iter().map(column).collect(),
            create: existing.is_none(),
            owned: true,
            has_load_id: true,
            traits: existing.map(|existing| existing.traits).unwrap_or_default(),
            files: vec!["rows.csv".to_owned()],
            ..Plan::default()
        }
    }

    /// Publishes [`FIRST_ROWS`] as load 1 of a new table, and plans load 2 of it.
    fn plan_second_load(&self, table: &str) -> Plan {
        self.publish(&self.plan(1, table, COLUMNS), FIRST_ROWS);
        self.plan(2, table, COLUMNS)
    }

    /// Stages rows, and returns the change that publishes them.
    fn stage<'a>(&self, plan: &'a Plan, rows: &[&str]) -> Change<'a> {
        let mut batch = Batch {
            width: plan.columns.len(),
            ..Batch::default()
        };
        for (line, row) in (2..).zip(rows) {
            for (text, planned) in row.split('|').zip(&plan.columns) {
                let cell = parse_cell(text, planned.column.kind, &mut batch);
                batch.cells.push(cell);
            }
            batch.positions.push(Position::new(0, line));
        }
        let mut sink = self.destination.stage(plan).unwrap();
        if let Some(prepare) = sink.preparation() {
            prepare(&mut batch);
        }
        sink.write(batch).unwrap();
        sink.finish().unwrap();
        Change::Publish {
            plan,
            rows: rows.len() as u64,
        }
    }

    /// Runs `work` as the engine does: in the ledger's transaction, if the destination shares it.
    fn in_commit<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.destination.capabilities().shares_transaction() {
            self.ledger.transaction(work)
        } else {
            work()
        }
    }

    fn commit(&self, change: Change) -> Applied {
        let destination = &self.destination;
        self.in_commit(|| destination.apply(&destination.prepare(change)?))
            .unwrap()
    }

    fn publish(&self, plan: &Plan, rows: &[&str]) -> Applied {
        self.commit(self.stage(plan, rows))
    }

    fn publish_with_undo(&self, mut plan: Plan, rows: &[&str]) -> Undo {
        let undo = plan.undo().unwrap();
        plan.save_undo = undo.kept;
        let snapshots = self.publish(&plan, rows).snapshots;
        self.destination.keep_undo(&undo).unwrap();
        Undo { snapshots, ..undo }
    }

    fn roll_back(&self, undo: &Undo) {
        let former = &FormerSchema {
            owned: true,
            ..FormerSchema::default()
        };
        self.commit(Change::Restore { undo, former });
        self.destination.drop_undo(undo).unwrap();
        self.drop_listed_tables();
    }

    /// Drops the working tables that a destination apart from its ledger has only listed.
    fn drop_listed_tables(&self) {
        for name in self.database.rows("select name from _loadgate_working") {
            self.destination.drop_working_table(&name).unwrap();
            self.ledger.unregister_working_table(&name).unwrap();
        }
    }

    /// Returns the rows that another connection sees, in order.
    fn rows(&self, table: &str) -> Vec<String> {
        self.destination.release();
        let select = format!("select * from {}", quote(table));
        let mut rows = self.database.rows(&select);
        rows.sort();
        rows
    }

    fn has_table(&self, table: &str) -> bool {
        self.destination.release();
        self.database.tables().iter().any(|name| name == table)
    }
}

fn parse_cell(text: &str, kind: ColumnType, batch: &mut Batch) -> Cell {
    let micros = |time: Time| time.duration_since(Time::midnight()).as_micros() as i64;
    let date_time = || text.trim_end_matches('Z').parse::<DateTime>().unwrap();
    match kind {
        _ if text.is_empty() => Cell::Null,
        ColumnType::Text(_) => Cell::Text(batch.push_text(|out| out.push_str(text))),
        ColumnType::Integer => Cell::Integer(text.parse().unwrap()),
        ColumnType::Boolean => Cell::Boolean(text == "1"),
        ColumnType::Float => Cell::Float(text.parse().unwrap()),
        ColumnType::Decimal(_) => match text.replace('.', "").parse() {
            Ok(units) => {
                let (_, fraction) = text.split_once('.').unwrap_or_default();
                let scale = fraction.len() as u8;
                Cell::Decimal { units, scale }
            }
            Err(_) => Cell::LongDecimal(batch.push_text(|out| out.push_str(text))),
        },
        ColumnType::Date => Cell::Date(text.parse().unwrap()),
        ColumnType::Time => Cell::Time(micros(text.parse().unwrap())),
        ColumnType::Timestamp => Cell::Timestamp(date_time().date(), micros(date_time().time())),
        ColumnType::Timestamptz => Cell::Instant(date_time().date(), micros(date_time().time())),
        ColumnType::Json => unreachable!("JSON is staged as text"),
    }
}

fn token_of(pending: &Pending) -> Option<CommitToken> {
    match pending {
        Pending::Separate(separate) => Some(separate.token.clone()),
        Pending::InTransaction(_) | Pending::Nothing => None,
    }
}

fn snapshot_ids(applied: &Applied) -> Option<[Option<i64>; 2]> {
    let snapshots = applied.snapshots?;
    Some([snapshots.before, snapshots.after])
}

/// One way to write [`NEW_ROWS`] over [`FIRST_ROWS`], and its result.
struct Strategy {
    name: &'static str,
    set_up: fn(&mut Plan),
    table: &'static [&'static str],
    /// The numbers of rows inserted, updated and deleted.
    counts: [u64; 3],
    /// The number of load 1's rows that are reported as overwritten.
    overwritten: Option<u64>,
}

const STRATEGIES: &[Strategy] = &[
    Strategy {
        name: "appended",
        set_up: |_| {},
        table: &[
            "1|north|5|1",
            "2|north|7|1",
            "3|south|10|2",
            "3|south|9|1",
            "4|south|11|2",
        ],
        counts: [2, 0, 0],
        overwritten: None,
    },
    Strategy {
        name: "replaced",
        set_up: |plan| plan.scope = Scope::All,
        table: REPLACED_TABLE,
        counts: [2, 0, 3],
        overwritten: None,
    },
    Strategy {
        name: "replaced_by_load",
        set_up: |plan| plan.scope = Scope::Loads(vec![1]),
        table: REPLACED_TABLE,
        counts: [2, 0, 3],
        overwritten: Some(3),
    },
    Strategy {
        name: "replaced_by_region",
        set_up: |plan| plan.scope = Scope::By(vec![1]),
        table: MERGED_TABLE,
        counts: [2, 0, 1],
        overwritten: Some(1),
    },
    Strategy {
        name: "merged",
        set_up: merge_on_first_column,
        table: MERGED_TABLE,
        counts: [1, 1, 0],
        overwritten: Some(1),
    },
];

fn merge_on_first_column(plan: &mut Plan) {
    plan.merge = true;
    plan.key = vec![0];
}

fn staged_rows_are_invisible(fixture: &Fixture) {
    let first = fixture.plan(1, "sales", COLUMNS);
    let change = fixture.stage(&first, FIRST_ROWS);
    assert!(!fixture.has_table("sales"));
    fixture.commit(change);

    let second = fixture.plan(2, "sales", COLUMNS);
    fixture.stage(&second, NEW_ROWS);
    assert_eq!(fixture.rows("sales"), FIRST_TABLE);
    assert!(fixture.destination.staged_name(2).unwrap().is_some());

    fixture.destination.unstage(2).unwrap();
    assert_eq!(fixture.destination.staged_name(2).unwrap(), None);
    assert_eq!(fixture.rows("sales"), FIRST_TABLE);
}

fn prepare_alone_changes_no_rows(fixture: &Fixture) {
    let destination = &fixture.destination;
    let prepare_and_commit = |plan: &Plan| {
        let change = fixture.stage(plan, NEW_ROWS);
        fixture.in_commit(|| destination.prepare(change)).unwrap();
        // No other program can look while DuckDB has a transaction open.
        if matches!(fixture.database, Database::Duckdb(..)) {
            destination.abandon();
        }
    };
    let mut plan = fixture.plan_second_load("sales");
    plan.scope = Scope::All;
    prepare_and_commit(&plan);
    assert_eq!(fixture.rows("sales"), FIRST_TABLE);
    destination.abandon();

    prepare_and_commit(&fixture.plan(3, "returns", COLUMNS));
    assert!(!fixture.has_table("returns"));
}

fn each_strategy_gives_the_right_rows_and_counts(fixture: &Fixture) {
    for strategy in STRATEGIES {
        let name = strategy.name;
        let mut plan = fixture.plan_second_load(name);
        (strategy.set_up)(&mut plan);
        let [inserted, updated, deleted] = strategy.counts;
        let expected = RowChanges {
            inserted,
            updated,
            deleted,
            unchanged: 0,
            cleared: plan.scope == Scope::All,
            overwritten: strategy.overwritten.iter().map(|&rows| (1, rows)).collect(),
        };
        let change = fixture.stage(&plan, NEW_ROWS);
        let predicted = fixture.destination.predict_changes(&plan, 2).unwrap();
        assert_eq!(predicted, expected, "{name}");
        assert_eq!(fixture.commit(change).effect, expected, "{name}");
        assert_eq!(fixture.rows(name), strategy.table, "{name}");
    }
}

fn apply_is_all_or_nothing(fixture: &Fixture) {
    let destination = &fixture.destination;
    fixture.database.execute(&format!(
        "create table sales (id bigint, region text, qty {}, _load_id bigint)",
        fixture.small_integer
    ));
    let users_table = |load, scope| Plan {
        owned: false,
        scope,
        ..fixture.plan(load, "sales", COLUMNS)
    };
    fixture.publish(&users_table(1, Scope::Nothing), FIRST_ROWS);

    // The old rows are to be deleted and a good row inserted before the bad one is met.
    let plan = users_table(2, Scope::All);
    let change = fixture.stage(&plan, &["4|south|11", "5|south|9999999999"]);
    let mut token = None;
    let result = fixture.in_commit(|| {
        let pending = destination.prepare(change)?;
        token = token_of(&pending);
        destination.apply(&pending)
    });
    assert!(result.is_err());
    assert_eq!(fixture.rows("sales"), FIRST_TABLE);
    if let Some(token) = token {
        assert!(destination.resolve(&token).unwrap().is_none());
    }
}

/// Without a separate commit there is nothing to resolve, and the ledger's commit decides.
fn an_applied_change_is_found_to_be_committed(fixture: &Fixture) {
    let destination = &fixture.destination;
    let mut plan = fixture.plan_second_load("sales");
    plan.scope = Scope::All;
    let change = fixture.stage(&plan, NEW_ROWS);
    let result = fixture.in_commit(|| {
        let pending = destination.prepare(change)?;
        let applied = destination.apply(&pending)?;
        if destination.capabilities().shares_transaction() {
            assert!(token_of(&pending).is_none());
            assert_eq!(fixture.rows("sales"), FIRST_TABLE);
            return Ok(());
        }
        let token = token_of(&pending).unwrap();
        // A recovery that crashes is repeated, and must get the same answer.
        for _ in 0..2 {
            let resolved = destination.resolve(&token)?.unwrap();
            assert_eq!(snapshot_ids(&resolved), snapshot_ids(&applied));
        }
        Ok(())
    });
    result.unwrap();
    assert_eq!(fixture.rows("sales"), REPLACED_TABLE);
}

/// A separate commit is stopped by `resolve`, and any other by the ledger's rollback.
fn an_abandoned_change_never_takes_effect(fixture: &Fixture) {
    let destination = &fixture.destination;
    let mut plan = fixture.plan_second_load("sales");
    plan.scope = Scope::All;
    let change = fixture.stage(&plan, NEW_ROWS);
    if destination.capabilities().shares_transaction() {
        let result: Result<()> = fixture.in_commit(|| {
            destination.apply(&destination.prepare(change)?).unwrap();
            Err(Error::failed("the commit record cannot be written"))
        });
        assert!(result.is_err());
    } else {
        let pending = destination.prepare(change).unwrap();
        let token = token_of(&pending).unwrap();
        assert!(destination.resolve(&token).unwrap().is_none());
        assert!(destination.apply(&pending).is_err());
        assert!(destination.resolve(&token).unwrap().is_none());
    }
    assert_eq!(fixture.rows("sales"), FIRST_TABLE);
}

fn undo_restores_the_rows_after_each_strategy(fixture: &Fixture) {
    for strategy in STRATEGIES {
        let name = strategy.name;
        let mut plan = fixture.plan_second_load(name);
        (strategy.set_up)(&mut plan);
        let undo = fixture.publish_with_undo(plan, NEW_ROWS);
        let written = fixture
            .destination
            .count_written(&undo, 2, &Renames::default());
        assert_eq!(written.unwrap(), (2, 2), "{name}");
        fixture.roll_back(&undo);
        assert_eq!(fixture.rows(name), FIRST_TABLE, "{name}");
    }
    assert!(fixture.database.kept_tables().is_empty());
}

fn undo_keeps_the_rows_that_were_added_since(fixture: &Fixture) {
    let mut plan = fixture.plan_second_load("sales");
    merge_on_first_column(&mut plan);
    let undo = fixture.publish_with_undo(plan, NEW_ROWS);
    fixture.publish(&fixture.plan(3, "sales", COLUMNS), &["5|west|1"]);
    fixture.roll_back(&undo);
    assert_eq!(
        fixture.rows("sales"),
        [FIRST_TABLE, &["5|west|1|3"]].concat()
    );
}

fn values_of_each_type_come_back_unchanged(fixture: &Fixture) {
    let decimal = |precision, scale| ColumnType::Decimal(Some((precision, scale)));
    let long = "12345678901234567890123456.7891";
    let values = [
        ("words", ColumnType::TEXT, "it's \"Zürich\" \\ 東京", " "),
        ("whole", ColumnType::Integer, "9223372036854775807", "-1"),
        ("flag", ColumnType::Boolean, "1", "0"),
        ("price", decimal(9, 2), "1234567.89", "-0.01"),
        ("total", decimal(30, 4), long, "-0.0001"),
        ("unsized", ColumnType::Decimal(None), "12.125", "-3"),
        ("ratio", ColumnType::Float, "0.1", "-1234.5"),
        ("on_day", ColumnType::Date, "2024-02-29", "1899-12-31"),
        ("at_time", ColumnType::Time, "23:59:59.999999", "00:00:00"),
        (
            "local_time",
            ColumnType::Timestamp,
            "2026-03-29 02:30:00.000001",
            "1969-12-31 23:59:59",
        ),
        (
            "instant",
            ColumnType::Timestamptz,
            "2026-03-29 02:30:00.123456Z",
            "1969-12-31 23:59:59Z",
        ),
    ];
    let columns = values.map(|(name, kind, ..)| (name, kind));
    let high = values.map(|(_, _, high, _)| high).join("|");
    let low = values.map(|(.., low)| low).join("|");
    let nulls = values.map(|_| "").join("|");
    let rows = [high.as_str(), &low, &nulls];

    // The first load creates the table and the second adds to it, by different statements.
    let mut expected = Vec::new();
    for load in [1, 2] {
        fixture.publish(&fixture.plan(load, "kinds", &columns), &rows);
        expected.extend(rows.map(|row| format!("{row}|{load}")));
    }
    expected.sort();
    assert_eq!(fixture.rows("kinds"), expected);
    let count_nulls = "select count(*) from kinds where words is null";
    assert_eq!(fixture.database.rows(count_nulls), ["2"]);
}

fn names_that_look_like_sql_stay_names(fixture: &Fixture) {
    fixture.database.execute("create table other (id bigint)");
    let table = "x\"; drop table other; --";
    let columns: Columns = &[
        ("id\") or 1=1; --", ColumnType::Integer),
        ("it's $1 ? _loadgate_x", ColumnType::TEXT),
        ("select", ColumnType::Integer),
    ];
    let mut first = fixture.plan(1, table, columns);
    first.key = vec![0];
    first.index_key = true;
    fixture.publish(&first, FIRST_ROWS);

    let existing = fixture.destination.describe(&first.table).unwrap().unwrap();
    for (stored, (name, _)) in existing.columns.iter().zip(columns) {
        assert_eq!(stored.name, *name);
    }
    for strategy in STRATEGIES
        .iter()
        .filter(|strategy| strategy.table == MERGED_TABLE)
    {
        let mut second = fixture.plan(2, table, columns);
        (strategy.set_up)(&mut second);
        let undo = fixture.publish_with_undo(second, NEW_ROWS);
        assert_eq!(fixture.rows(table), strategy.table);
        fixture.roll_back(&undo);
        assert_eq!(fixture.rows(table), FIRST_TABLE);
    }
    assert!(fixture.has_table("other"));
}

macro_rules! test_on {
    ($fixture:ident, #[$attribute:meta], $($check:ident,)*) => {
        mod $fixture {
            $(#[test]
            #[$attribute]
            fn $check() {
                super::$check(&super::Fixture::$fixture());
            })*
        }
    };
}

macro_rules! test_every_destination {
    ($($check:ident,)*) => {
        test_on!(on_sqlite, #[doc = "It needs no server."], $($check,)*);
        test_on!(on_postgres, #[ignore = "needs a server; scripts/test runs it"], $($check,)*);
        test_on!(on_mysql, #[ignore = "needs MySQL; scripts/test runs it"], $($check,)*);
        test_on!(on_mariadb, #[ignore = "needs MariaDB; scripts/test runs it"], $($check,)*);
        test_on!(on_duckdb, #[ignore = "needs DuckDB; scripts/test runs it"], $($check,)*);
        test_on!(on_trino, #[ignore = "needs Trino; scripts/test runs it"], $($check,)*);
    };
}

test_every_destination! {
    staged_rows_are_invisible,
    prepare_alone_changes_no_rows,
    each_strategy_gives_the_right_rows_and_counts,
    apply_is_all_or_nothing,
    an_applied_change_is_found_to_be_committed,
    an_abandoned_change_never_takes_effect,
    undo_restores_the_rows_after_each_strategy,
    undo_keeps_the_rows_that_were_added_since,
    values_of_each_type_come_back_unchanged,
    names_that_look_like_sql_stay_names,
}
