//! The jobs of `loadgate serve`. Their peak memory is the server's.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::harness::{Background, Database, Harness, Measurement, fetch, measure, wait_for};

const SENDERS: usize = 1000;

struct Service<'a> {
    harness: &'a Harness,
    server: Background,
    url: String,
    /// An admin token.
    token: String,
}

impl<'a> Service<'a> {
    fn start(harness: &'a Harness) -> Self {
        let settings = harness.project().join("loadgate.toml");
        let address = format!("127.0.0.1:{}", harness.sftp_port + 1);
        let existing = fs_err::read_to_string(&settings).unwrap_or_default();
        fs_err::write(settings, format!("{existing}\nserver.listen = '{address}'")).unwrap();
        fs_err::create_dir_all(harness.project().join("inbox")).unwrap();
        let token = harness
            .command(&["token", "add", "bench", "--admin"])
            .output()
            .unwrap()
            .stdout;
        let server = Background(
            harness
                .command(&["serve"])
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        );
        let url = format!("http://{address}");
        let token = String::from_utf8(token).unwrap().trim().to_owned();
        wait_for(&format!("{url}/healthz"), "up");
        Self {
            harness,
            server,
            url,
            token,
        }
    }

    fn upload(&self, file: &str) -> Command {
        let mut command =
            self.harness
                .command(&["upload", &format!("sales={file}"), "--server", &self.url]);
        command.env("LOADGATE_TOKEN", &self.token);
        command
    }

    fn time_request(&self, path: &str) -> f64 {
        fetch(&format!("{}{path}", self.url), &self.token)
            .unwrap_or_else(|| panic!("{path} failed"))
            .1
    }

    fn read_proc_file(&self, file: &str) -> String {
        fs_err::read_to_string(format!("/proc/{}/{file}", self.server.0.id())).unwrap()
    }

    fn measure(&self, seconds: f64) -> Measurement {
        let status = self.read_proc_file("status");
        let peak = status
            .split_whitespace()
            .skip_while(|word| *word != "VmHWM:")
            .nth(1)
            .unwrap();
        Measurement {
            seconds,
            peak_bytes: peak.parse::<u64>().unwrap() * 1024,
        }
    }
}

pub fn upload(harness: &Harness) -> Measurement {
    let file = harness.sales(1);
    harness.reset(Database::Sqlite, "mode = 'replace'");
    let service = Service::start(harness);
    service.measure(measure(&mut service.upload(&file)).seconds)
}

/// Measures many senders at once, each with a share of the rows. A tenth use `upload`, the rest curl.
pub fn senders(harness: &Harness) -> Measurement {
    let files: Vec<_> = (0..SENDERS)
        .map(|number| harness.sales_file(harness.rows / SENDERS, 1, 100 + number as u64))
        .collect();
    harness.reset(Database::Sqlite, "mode = 'append'");
    let service = Service::start(harness);
    let started = Instant::now();
    let start = std::sync::Barrier::new(SENDERS);
    std::thread::scope(|scope| {
        let mut senders = Vec::new();
        for (number, file) in files.iter().enumerate() {
            let mut curl = Command::new("curl");
            curl.args([
                "-sf",
                "--noproxy",
                "*",
                "-T",
                file,
                "-H",
                &format!("Authorization: Bearer {}", service.token),
            ]);
            curl.arg(format!("{}/api/v1/feeds/sales/files/", service.url));
            let mut command = if number % 10 == 0 {
                service.upload(file)
            } else {
                curl
            };
            let start = &start;
            senders.push(scope.spawn(move || {
                start.wait();
                measure(&mut command)
            }));
        }
        let mut slowest = 0.0_f64;
        while !senders.iter().all(|sender| sender.is_finished()) {
            slowest = slowest
                .max(service.time_request("/healthz"))
                .max(service.time_request("/"));
            std::thread::sleep(Duration::from_millis(200));
        }
        eprintln!("the slowest answer of /healthz or the overview page took {slowest:.2} s");
    });
    let measure = service.measure(started.elapsed().as_secs_f64());
    let mut count = Command::new("sqlite3");
    count
        .arg(harness.project().join("warehouse.db"))
        .arg("select count(*) from sales");
    assert_eq!(
        count.output().unwrap().stdout,
        format!("{}\n", harness.rows / SENDERS * SENDERS).as_bytes()
    );
    measure
}

/// Measures the slowest reply of `/healthz`, the status route and `status` during a load.
pub fn busy(harness: &Harness) -> Measurement {
    let file = harness.sales(1);
    harness.reset(Database::Sqlite, "mode = 'replace'");
    let service = Service::start(harness);
    let mut slowest = 0.0_f64;
    let mut upload = Background(service.upload(&file).stdout(Stdio::null()).spawn().unwrap());
    while upload.0.try_wait().unwrap().is_none() {
        let times = [
            service.time_request("/healthz"),
            service.time_request("/api/v1/status"),
            harness.loadgate(&["status"]).seconds,
        ];
        slowest = times.into_iter().fold(slowest, f64::max);
    }
    assert!(upload.0.wait().unwrap().success());
    service.measure(slowest)
}

/// Measures the CPU seconds that an idle server uses in a minute.
pub fn idle(harness: &Harness) -> Measurement {
    harness.reset(Database::Sqlite, "mode = 'append'");
    harness.deliver_small(100);
    harness.loadgate(&["run"]);
    let service = Service::start(harness);
    let ticks = || {
        service
            .read_proc_file("stat")
            .split(' ')
            .skip(13)
            .take(2)
            .map(|field| field.parse::<f64>().unwrap())
            .sum::<f64>()
    };
    let before = ticks();
    std::thread::sleep(Duration::from_secs(60));
    service.measure((ticks() - before) / 100.0)
}

/// Measures the slowest page with 102,400 loads in the ledger, which are copies of 800 real ones.
pub fn pages(harness: &Harness, database: Database) -> Measurement {
    harness.reset(
        database,
        "mode = 'append'\n[[checks]]\nkind = 'sum'\ncolumn = 'amount'\nmin = 0",
    );
    harness.deliver_small(800);
    harness.loadgate(&["run"]);
    let overriding = if database == Database::Postgres {
        "overriding system value"
    } else {
        ""
    };
    let double = |(table, changes): (&str, &str), loads: usize| {
        let table = format!("_loadgate_{table}");
        let changes = changes.replace('N', &loads.to_string());
        format!(
            "create temp table x as select * from {table}; update x set {changes}; \
             insert into {table} {overriding} select * from x; drop table x;"
        )
    };
    let tables = [
        (
            "loads",
            "id = id + N, published_order = published_order + N, \
             verdict_order = verdict_order + N",
        ),
        ("checks", "load_id = load_id + N"),
        ("trace", "id = id + 4 * N, load_id = load_id + N"),
    ];
    let script: String = (0..7)
        .flat_map(|round| tables.map(|table| double(table, 800 << round)))
        .collect();
    match database {
        Database::Postgres => harness.psql(&[&script, "analyze"]),
        _ => measure(
            Command::new("sqlite3")
                .arg(harness.project().join("warehouse.db"))
                .arg(script),
        ),
    };
    harness.flush(database);

    let service = Service::start(harness);
    let paths = "/ /feeds/sales /feeds/sales?status=held /feeds/sales?file=nowhere \
        /feeds/sales?before=50000 /feeds/sales/edit /loads/102400 /processes /trace \
        /trace?text=nowhere /trace?load=7 /trace?trouble=on /new";
    std::thread::sleep(Duration::from_secs(1));
    let (path, slowest) = paths
        .split_whitespace()
        .map(|path| (path, service.time_request(path)))
        .max_by(|a, b| a.1.total_cmp(&b.1))
        .unwrap();
    eprintln!("the slowest page was {path}");
    service.measure(slowest)
}
