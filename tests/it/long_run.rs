//! A day of a large site, compressed: two servers load many feeds into one PostgreSQL, through bad
//! files, an upgrade and kills.
//!
//! `scripts/long-run` runs it with 500 feeds, starting from the release that wrote format 1.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::Value;

use crate::support::*;

const MODES: [(&str, &str); 4] = [
    ("append", ""),
    ("replace", ""),
    ("upsert", "table.key = 'id'"),
    ("replace_by", "table.by = 'id'"),
];
const ROWS: usize = 20;
/// A feed gets a file every so many hours.
const INTERVAL: usize = 4;
const UPGRADE_HOUR: usize = 4;
/// The other feeds are added at the upgrade, since the release before it is too slow with many.
const FEEDS_AT_FIRST: usize = 24;
const KILL_HOURS: [usize; 4] = [7, 12, 17, 22];

struct Day<'a> {
    site: &'a Site,
    rng: Rng,
    /// For each feed, the hours of its good files.
    good: Vec<Vec<usize>>,
    bad_files: BTreeSet<String>,
}

impl Day<'_> {
    fn add_feeds_up_to(&mut self, feeds: usize) {
        for feed in self.good.len()..feeds {
            let (mode, key) = MODES[feed / INTERVAL % MODES.len()];
            let files = "files.after_load = 'delete'\nfiles.in_order = false";
            let contract = format!("files.pattern = 'f{feed}_{{%Y%m%d%H}}.csv'\n{files}\n{key}");
            self.site.named_feed(&format!("f{feed}"), mode, &contract);
            self.good.push(Vec::new());
        }
    }

    fn published(&self) -> usize {
        self.good.iter().map(Vec::len).sum()
    }

    fn deliver(&mut self, hour: usize, may_be_bad: bool) {
        for feed in (hour % INTERVAL..self.good.len()).step_by(INTERVAL) {
            let name = format!("f{feed}_20260301{hour:02}.csv");
            let mut file = generated("id,qty", ROWS, |id| format!("{id},{}", feed * 100 + hour));
            if may_be_bad && (self.rng.u8(..25) == 0 || feed == hour) {
                file += ["1,many\n", "1,2,3\n"][self.rng.usize(..2)];
                self.bad_files.insert(name.clone());
            } else {
                self.good[feed].push(hour);
            }
            self.site.write("partial", file);
            fs_err::rename(
                self.site.path("partial"),
                self.site.path("inbox").join(name),
            )
            .unwrap();
        }
    }

    fn count(&self, from: &str) -> usize {
        self.site.rows(&format!("select count(*) from {from}"))[0]
            .parse()
            .unwrap()
    }

    /// Returns the file of each load that an alert has said is held, as often as that was said.
    fn alerted_files(&self) -> Vec<String> {
        let alerts = fs_err::read_to_string(self.site.path("alerts.jsonl")).unwrap_or_default();
        let alerts = serde_json::Deserializer::from_str(&alerts).into_iter::<Value>();
        let mut files = Vec::new();
        for alert in alerts.map_while(Result::ok) {
            match text(&alert["event"]).as_str() {
                "held" => files.push(text(&alert["file"])),
                event => assert_eq!(event, "recovered", "{alert}"),
            }
        }
        files.sort();
        files
    }

    /// Waits until every file is dealt with, and every bad one has been alerted.
    fn settle(&self) {
        let began = Instant::now();
        while self.count("loadgate_loads where status = 'published'") < self.published()
            || self
                .site
                .files("inbox")
                .iter()
                .any(|it| !self.bad_files.contains(it))
            || self.alerted_files().len() < self.bad_files.len()
        {
            assert!(began.elapsed().as_secs() < 600, "the servers have stalled");
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    fn assert_tables_are_right(&self) {
        for (feed, good) in self.good.iter().enumerate() {
            let is_append = MODES[feed / INTERVAL % MODES.len()].0 == "append";
            let hours = if is_append {
                good
            } else {
                &good[good.len() - 1..]
            };
            let expected = hours
                .iter()
                .map(|hour| format!("{}|{ROWS}", feed * 100 + hour));
            let select = format!("select qty, count(*) from f{feed} group by 1 order by 1");
            assert_eq!(self.site.rows(&select), Vec::from_iter(expected));
        }
    }
}

/// Returns the megabytes that a process has allocated and touched, where the system says so.
fn memory_of(served: &Served) -> Option<u64> {
    let status = fs_err::read_to_string(format!("/proc/{}/status", served.process_id())).ok()?;
    let line = status.lines().find(|line| line.starts_with("RssAnon:"))?;
    Some(line.split_whitespace().nth(1)?.parse::<u64>().ok()? / 1000)
}

#[test]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn after_a_busy_day_every_table_is_right_and_each_problem_was_alerted_once() {
    let feeds = setting("LONG_RUN_FEEDS", 16) as usize;
    let site = Site::postgres();
    let mut other = Site::new();
    other.database = Database::Postgres(site.database.url());
    let upgraded = site.program.lock().unwrap().clone();
    let use_program = |program: &Path| {
        for site in [&site, &other] {
            *site.program.lock().unwrap() = program.to_owned();
        }
    };
    let mut day = Day {
        site: &site,
        rng: Rng::with_seed(21),
        good: Vec::new(),
        bad_files: BTreeSet::new(),
    };
    day.add_feeds_up_to(feeds.min(FEEDS_AT_FIRST));
    fs_err::remove_dir(other.path("inbox")).unwrap();
    fs_err::create_dir(site.path(".loadgate")).unwrap();
    for shared in ["feeds", "inbox", ".loadgate", "alerts.jsonl"] {
        fs_err::os::unix::fs::symlink(site.path(shared), other.path(shared)).unwrap();
    }

    if let Some(released) = std::env::var_os("LOADGATE_BEFORE_UPGRADE") {
        use_program(released.as_ref());
    }
    let alerts = "[[alerts]]\ncommand = ['sh', '-c', 'cat >> alerts.jsonl']";
    let mut servers = [site.serve(alerts), other.serve(alerts)];
    let mut memory = Vec::new();
    for hour in 0..24 {
        if hour == UPGRADE_HOUR {
            assert_eq!(servers.each_mut().map(Served::terminate), [Some(0); 2]);
            println!(
                "format {:?}",
                site.rows("select version from _loadgate_format")
            );
            use_program(&upgraded);
            day.add_feeds_up_to(feeds);
            for site in [&site, &other] {
                let settings = fs_err::read_to_string(site.path("loadgate.toml")).unwrap();
                let poll = format!("poll_seconds = {}", 0.2 + feeds as f64 / 250.0);
                site.write(
                    "loadgate.toml",
                    settings.replace("poll_seconds = 0.2", &poll),
                );
            }
            servers.iter_mut().for_each(|server| server.start(""));
        }
        // An alert is sent again if its server is killed before it has recorded the sending. So no
        // file is bad just before a kill.
        let is_near_kill = KILL_HOURS.contains(&hour) || KILL_HOURS.contains(&(hour + 1));
        let before = day.count("loadgate_loads");
        day.deliver(hour, !is_near_kill);
        if KILL_HOURS.contains(&hour) {
            eventually(|| day.count("loadgate_loads") > before + feeds / INTERVAL / 3);
            servers[1].restart("");
        }
        day.settle();
        memory.extend(memory_of(&servers[0]).filter(|_| hour >= UPGRADE_HOUR));
    }
    assert_eq!(servers.each_mut().map(Served::terminate), [Some(0); 2]);

    day.assert_tables_are_right();
    assert_eq!(day.alerted_files(), Vec::from_iter(day.bad_files.clone()));
    assert_eq!(
        day.count("loadgate_loads"),
        day.published() + day.bad_files.len()
    );
    assert_eq!(site.differences("--deep"), [""; 0]);
    println!(
        "{} good files, {} bad ones; the first server's MB in each hour: {memory:?}",
        day.published(),
        day.bad_files.len()
    );
}
