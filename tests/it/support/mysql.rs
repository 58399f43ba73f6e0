//! Real MySQL and MariaDB servers on loopback, and a database on one of them.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use mysql::consts::ColumnType;
use mysql::prelude::Queryable;
use mysql::{Conn, OptsBuilder, Value};
use regex::Regex;

use super::{Daemon, eventually, free_port};

/// Defaults under which a careless client would change values, or fail.
const HOSTILE: &str = "--sql-mode= --default-time-zone=+05:30 --transaction-isolation=SERIALIZABLE";

/// It has `local_infile` off, and demands a primary key in every table.
pub static MYSQL: LazyLock<MysqlServer> =
    LazyLock::new(|| MysqlServer::mysql(&format!("{HOSTILE} --sql-require-primary-key=ON")));
/// It has `local_infile` on, and latin1 as its character set.
pub static MARIADB: LazyLock<MysqlServer> = LazyLock::new(|| MysqlServer::mariadb(HOSTILE));

pub struct MysqlServer {
    pub daemon: Daemon,
    pub is_mariadb: bool,
}

impl MysqlServer {
    pub fn mysql(options: &str) -> Self {
        let program = "\"$ROOT/target/mysql/bin/mysqld\"";
        let create = format!("{program} --no-defaults --initialize-insecure");
        let options = format!("--mysqlx=OFF --skip-log-bin --performance-schema=OFF {options}");
        Self::start(&create, program, &options)
    }

    pub fn mariadb(options: &str) -> Self {
        let create = "mariadb-install-db --no-defaults --auth-root-authentication-method=normal \
            --skip-test-db";
        Self::start(create, "mariadbd", options)
    }

    /// The user `loader` has the password `winter green`, and every right in the tests' databases.
    fn start(create: &str, program: &str, options: &str) -> Self {
        let place = "--user=$(id -un) --datadir=\"$PWD/data\" --tmpdir=\"$PWD\"";
        let script = format!(
            "{create} {place}; {program} --no-defaults {place} --bind-address=127.0.0.1 \
            --port=$PORT --socket=\"$PWD/socket\" --pid-file=\"$PWD/pid\" --max-connections=300 \
            --innodb-flush-log-at-trx-commit=2 --innodb-doublewrite=0 --innodb-file-per-table=0 \
            {options}"
        );
        let server = Self {
            daemon: Daemon::start(free_port(), &script),
            is_mariadb: program == "mariadbd",
        };
        eventually(|| server.try_admin(None).is_ok());
        let set_up =
            "CREATE USER loader IDENTIFIED BY 'winter green'; GRANT ALL ON `site%`.* TO loader";
        run(&mut server.try_admin(None).unwrap(), set_up);
        server
    }

    fn try_admin(&self, database: Option<&str>) -> mysql::Result<Conn> {
        let socket = self.daemon.folder.join("socket");
        Conn::new(
            OptsBuilder::new()
                .socket(socket.to_str())
                .user(Some("root"))
                .db_name(database),
        )
    }
}

#[track_caller]
fn run(connection: &mut Conn, statements: &str) {
    let mut results = connection.query_iter(statements).unwrap();
    while let Some(rows) = results.iter() {
        rows.for_each(|row| drop(row.expect(statements)));
    }
}

pub struct MysqlDatabase {
    pub server: &'static MysqlServer,
    pub name: String,
}

impl MysqlDatabase {
    /// Its default collation ignores letter case and accents, as most do.
    pub fn new(server: &'static MysqlServer) -> Self {
        static CREATED: AtomicU32 = AtomicU32::new(0);
        let name = format!("site_{}", CREATED.fetch_add(1, Ordering::Relaxed));
        let create = format!("CREATE DATABASE {name} CHARACTER SET utf8mb4");
        run(&mut server.try_admin(None).unwrap(), &create);
        Self { server, name }
    }

    pub fn url(&self) -> String {
        let port = self.server.daemon.port;
        format!(
            "mysql://loader:winter%20green@127.0.0.1:{port}/{}",
            self.name
        )
    }

    /// Connects as the server's administrator, with settings under which SQL is as in the others.
    pub fn client(&self) -> Conn {
        let mut connection = self.server.try_admin(Some(&self.name)).unwrap();
        let any_table = if self.server.is_mariadb {
            ""
        } else {
            ", sql_require_primary_key = OFF"
        };
        let set_up = format!(
            "SET NAMES utf8mb4, sql_mode = 'ANSI_QUOTES,PIPES_AS_CONCAT,STRICT_ALL_TABLES', \
            time_zone = '+00:00'{any_table}; SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ"
        );
        run(&mut connection, &set_up);
        connection
    }

    #[track_caller]
    pub fn execute(&self, statements: &str) {
        // A key cannot be of the type `text`, and MySQL ignores a foreign key on a column.
        let on_column = Regex::new(r"(\w+) (\w+) references").unwrap();
        let statements = Regex::new(r" text\b([^(]|$)")
            .unwrap()
            .replace_all(statements, " varchar(190)$1");
        run(
            &mut self.client(),
            &on_column.replace_all(&statements, "$1 $2, foreign key ($1) references"),
        );
    }

    #[track_caller]
    pub fn rows(&self, query: &str) -> Vec<String> {
        mysql_rows(&mut self.client(), query)
    }

    pub fn tables(&self) -> Vec<String> {
        self.rows(
            "select table_name from information_schema.tables \
            where table_schema = database() and table_type = 'BASE TABLE'",
        )
    }
}

/// MariaDB reads every database to find a table's foreign keys.
impl Drop for MysqlDatabase {
    fn drop(&mut self) {
        if let Ok(mut admin) = self.server.try_admin(None) {
            let _ = admin.query_drop(format!(
                "SET lock_wait_timeout = 1; DROP DATABASE {}",
                self.name
            ));
        }
    }
}

/// Returns a query's rows, with values formatted as for SQLite, so that one test serves both.
#[track_caller]
pub fn mysql_rows(connection: &mut Conn, query: &str) -> Vec<String> {
    let in_utc: Vec<(String, String)> = connection
        .query(
            "select table_name, column_name from information_schema.columns \
            where table_schema = database() and column_comment = 'UTC'",
        )
        .unwrap();
    let value = |(value, column): (Value, &mysql::Column)| {
        let Value::Bytes(bytes) = value else {
            return String::new();
        };
        let text = String::from_utf8_lossy(&bytes);
        let trimmed = match text.contains('.') {
            true => text.trim_end_matches('0').trim_end_matches('.'),
            false => &text,
        };
        let source = (column.org_table_str().into(), column.org_name_str().into());
        match column.column_type() {
            ColumnType::MYSQL_TYPE_DATETIME if in_utc.contains(&source) => format!("{trimmed}Z"),
            ColumnType::MYSQL_TYPE_TIMESTAMP => format!("{trimmed}Z"),
            ColumnType::MYSQL_TYPE_DATETIME | ColumnType::MYSQL_TYPE_TIME => trimmed.to_owned(),
            ColumnType::MYSQL_TYPE_NEWDECIMAL if text.len() < 17 || column.decimals() == 30 => {
                trimmed.to_owned()
            }
            _ => text.into_owned(),
        }
    };
    let row = |row: mysql::Row| {
        let columns = row.columns();
        let values = row.unwrap().into_iter().zip(columns.iter());
        values.map(value).collect::<Vec<_>>().join("|")
    };
    connection.query_map(query, row).expect(query)
}
