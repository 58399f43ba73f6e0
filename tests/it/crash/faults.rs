//! Failures that do not kill loadgate: a lost reply, a crash of the database, a full disk.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use super::scenario::{MODES, Scenario};
use super::{Destination, in_every_mode};
use crate::support::*;

with_transactions!(
    a_commit_whose_reply_is_lost_is_found_and_reported_as_published,
    a_disk_that_fills_at_any_point_loses_nothing,
);

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Before,
    Recorded,
    Committing,
}

/// How a proxy knows the reply to the commit that publishes a load.
#[derive(Clone, Copy)]
struct PublishingCommit {
    port: u16,
    /// Returns the stage that a request leads to.
    next_stage: fn(&str, Stage) -> Stage,
    /// What the reply has in it.
    reply: &'static str,
}

impl PublishingCommit {
    fn of(site: &Site) -> Option<Self> {
        match &site.database {
            Database::Postgres(_) => Some(Self {
                port: SHARED.port,
                next_stage: |request, stage| match request.contains("published_order = ") {
                    true => Stage::Committing,
                    false => stage,
                },
                reply: "COMMIT",
            }),
            Database::Mysql(database, _) => Some(Self {
                port: database.server.daemon.port,
                next_stage: |request, stage| match stage {
                    Stage::Recorded if request.ends_with("COMMIT") => Stage::Committing,
                    Stage::Recorded => Stage::Recorded,
                    _ if request.contains("RENAME TABLE") => Stage::Committing,
                    _ if request.contains("(id, committed) VALUES") => Stage::Recorded,
                    _ => Stage::Before,
                },
                reply: "",
            }),
            _ => None,
        }
    }
}

/// Starts a proxy to a server, and returns its port. While `armed` is set, the proxy drops the
/// reply to the commit that publishes a load, and closes the connection.
fn relay(commit: PublishingCommit, armed: Arc<AtomicBool>) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let pump = |mut from: TcpStream,
                mut to: TcpStream,
                mut passes: Box<dyn FnMut(&str) -> bool + Send>| {
        std::thread::spawn(move || {
            let mut buffer = [0; 1 << 16];
            while let Ok(read @ 1..) = from.read(&mut buffer)
                && passes(&String::from_utf8_lossy(&buffer[..read]))
                && to.write_all(&buffer[..read]).is_ok()
            {}
            let _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
        })
    };
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let server = TcpStream::connect(("127.0.0.1", commit.port)).unwrap();
            let stage = Arc::new(Mutex::new(Stage::Before));
            let (armed, seen) = (armed.clone(), stage.clone());
            let pass_request = move |text: &str| {
                let mut stage = seen.lock().unwrap();
                *stage = (commit.next_stage)(text, *stage);
                true
            };
            let pass_reply = move |text: &str| {
                !(text.contains(commit.reply)
                    && *stage.lock().unwrap() == Stage::Committing
                    && armed.swap(false, Ordering::SeqCst))
            };
            pump(
                client.try_clone().unwrap(),
                server.try_clone().unwrap(),
                Box::new(pass_request),
            );
            pump(server, client, Box::new(pass_reply));
        }
    });
    port
}

fn a_commit_whose_reply_is_lost_is_found_and_reported_as_published(destination: Destination) {
    in_every_mode(destination, 5, |mut scenario| {
        let site = scenario.site;
        let armed = Arc::new(AtomicBool::new(false));
        let commit = PublishingCommit::of(site);
        if let Some(commit) = commit {
            let proxy = relay(commit, armed.clone());
            let plain = if site.is_mysql() {
                "?ssl-mode=DISABLED"
            } else {
                ""
            };
            let url = site
                .database
                .url()
                .replace(&commit.port.to_string(), &proxy.to_string());
            site.write("loadgate.toml", format!("destination.url = '{url}{plain}'"));
        }
        let failpoints = commit.map_or("publish.committed=return", |_| "");
        for _ in 0..2 {
            scenario.deliver(true);
            armed.store(commit.is_some(), Ordering::SeqCst);
            mentions(
                Ran::wait(site.start("run", failpoints)).exits(0).stdout,
                &["published"],
            );
            assert!(!armed.load(Ordering::SeqCst), "no reply was lost");
            scenario.assert_recovers("a lost reply");
        }
    });
}

#[test]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn a_server_that_crashes_or_runs_out_of_disk_loses_nothing() {
    let server = Server::start("");
    let sites = MODES.map(|_| Site::on(&server));
    let mut scenarios: Vec<_> = sites
        .iter()
        .zip(MODES)
        .map(|(site, mode)| Scenario::new(site, mode, 6))
        .collect();
    for scenario in &mut scenarios {
        scenario.deliver(true);
        scenario.assert_recovers("a first load");
    }
    // The first crash empties the unlogged staging table, and nothing tells loadgate so.
    for (failpoint, large) in [
        ("stage.finished", false),
        ("stage.written", true),
        ("publish.receipted", false),
    ] {
        let pause = |scenario: &mut Scenario| {
            scenario.large = large;
            scenario.deliver(true);
            let mut run = scenario
                .site
                .start("run", &format!("{failpoint}=1*return(wait)"));
            run.stderr.as_mut().unwrap().read_exact(&mut [0]).unwrap();
            run
        };
        let runs: Vec<_> = scenarios.iter_mut().map(pause).collect();
        server.crash("");
        for (run, scenario) in runs.into_iter().zip(&scenarios) {
            Ran::wait(run).exits(1);
            scenario.assert_recovers(failpoint);
        }
    }

    let site = Site::on(&server);
    site.feed("replace", "columns = { id = 'integer', qty = 'text' }");
    site.send("a.csv", A, "published");
    server.crash(&format!("ulimit -f {}", (2 << 20) / 512));
    let wide = generated("id,qty", 3000, |n| format!("{n},{}", "x".repeat(1000)));
    mentions(
        &site.send("b.csv", wide, "failed")["reason"],
        &["could not extend file"],
    );
    assert_eq!(site.table(), ["1|5", "2|7"]);
    server.crash("");
    site.one("run", "b.csv", "published");
    assert_eq!(
        (site.table().len(), site.database.working_tables()),
        (3000, vec![])
    );
}

/// A limit on the size of files fails a write just as a full disk does, and needs no privilege.
fn a_disk_that_fills_at_any_point_loses_nothing(destination: Destination) {
    in_every_mode(destination, 7, |mut scenario| {
        let mut failures = 0;
        for blocks in [100_000, 0, 70, 130, 260, 390, 520, 780, 1040] {
            scenario.deliver(true);
            let script = format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$0\" run");
            let mut command = Command::new("sh");
            command.args(["-c", &script, env!("CARGO_BIN_EXE_loadgate")]);
            let ran = Ran::of(command.current_dir(scenario.site.path("")));
            assert!(matches!(ran.code, Some(0 | 1)), "{}", ran.stderr);
            failures += ran.code.unwrap();
            scenario.assert_recovers("a full disk");
        }
        assert!(
            failures
                >= if scenario.site.is_postgres() || scenario.site.is_mysql() {
                    1
                } else {
                    3
                }
        );
    });
}
