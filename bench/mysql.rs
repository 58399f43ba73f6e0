//! Starts MySQL and MariaDB with their default settings, and runs their own loader.

use std::process::{Command, Stdio};

use crate::harness::{Background, Database, Harness, Measurement, measure, table_definition};

pub struct MysqlServer {
    port: u16,
    _server: Background,
}

impl MysqlServer {
    pub fn of(harness: &Harness, database: Database) -> &Self {
        let mysqld = "\"$ROOT/target/mysql/bin/mysqld\" --no-defaults";
        let (server, offset, create, start) = match database {
            Database::Mysql => (
                &harness.mysql,
                4,
                format!("{mysqld} --initialize-insecure"),
                format!("{mysqld} --mysqlx=OFF"),
            ),
            _ => (
                &harness.mariadb,
                5,
                "mariadb-install-db --no-defaults --auth-root-authentication-method=normal"
                    .to_owned(),
                "/usr/sbin/mariadbd --no-defaults".to_owned(),
            ),
        };
        server.get_or_init(|| Self::start(harness, harness.sftp_port + offset, &create, &start))
    }

    fn start(harness: &Harness, port: u16, create: &str, start: &str) -> Self {
        let folder = harness.folder.join(format!("mysql-{port}"));
        let _ = fs_err::remove_dir_all(&folder);
        fs_err::create_dir_all(&folder).unwrap();
        let place = "--user=$(id -un) --datadir=\"$PWD/data\"";
        let script = format!(
            "{create} {place}; exec {start} {place} --bind-address=127.0.0.1 --port={port} \
            --socket=\"$PWD/socket\" --local-infile=ON"
        );
        let mut shell = Command::new("sh");
        shell
            .args(["-ec", &script])
            .current_dir(folder)
            .env("ROOT", env!("CARGO_MANIFEST_DIR"));
        let server = Self {
            port,
            _server: Background(
                shell
                    .stdout(Stdio::null())
                    .stderr(Stdio::null())
                    .spawn()
                    .unwrap(),
            ),
        };
        let is_up = |_: &u32| {
            std::thread::sleep(std::time::Duration::from_millis(200));
            server.client("select 1").output().unwrap().status.success()
        };
        (0..900).find(is_up).expect("the server never answered");
        server
    }

    /// Neither it nor loadgate uses TLS.
    fn client(&self, statements: &str) -> Command {
        let mut client = Command::new("mariadb");
        client.args([
            "--no-defaults",
            "--skip-ssl",
            "--local-infile",
            "-uroot",
            "-h127.0.0.1",
        ]);
        client
            .arg(format!("-P{}", self.port))
            .args(["-e", statements]);
        client
    }

    /// Empties the database, and returns the settings that name it.
    pub fn reset(&self) -> String {
        measure(&mut self.client(
            "drop database if exists bench; create database bench character set utf8mb4; \
            flush logs; purge binary logs before now()",
        ));
        format!(
            "destination.url = 'mysql://root@127.0.0.1:{}/bench?ssl-mode=DISABLED'",
            self.port
        )
    }
}

/// The server has no word for a boolean, so the statement converts that column.
pub fn load_data(harness: &Harness, database: Database) -> Measurement {
    let file = harness.sales(1);
    harness.reset(database, "mode = 'replace'");
    let create = table_definition().replace("timestamp", "datetime");
    let columns = crate::sales::COLUMNS
        .map(|it| it.0)
        .join(", ")
        .replace("rush", "@rush");
    measure(&mut MysqlServer::of(harness, database).client(&format!(
        "use bench; {create}; load data local infile '{file}' into table sales \
        character set utf8mb4 fields terminated by ',' optionally enclosed by '\"' escaped by '' \
        ignore 1 lines ({columns}) set rush = @rush = 'true'"
    )))
}
