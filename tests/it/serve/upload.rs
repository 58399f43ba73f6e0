//! The `upload` command.

use std::io::{self, Read};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::support::*;

on_ledger_databases!(
    a_table_is_its_own_contract,
    a_purge_waits_for_the_whole_file_to_pass,
    a_retry_after_a_kill_of_the_server_loads_once,
);

const TABLE: &str =
    "create table stg_a (id integer not null, name varchar(5), note text default 'none')";

fn a_table_is_its_own_contract(site: &Site) {
    site.execute(TABLE);
    let served = site.serve("");
    for (content, flags) in [
        ("1|nut|a\n", ""),
        ("1|nut|a\n", "--no-compress"),
        ("Name|ID\nbolt|2\n", ""),
        ("3\tpin\tb", "--delimiter TAB"),
    ] {
        site.write("data/a.txt", content);
        served.call(&format!("upload stg_a=data/a.txt {flags}"), 0);
    }
    assert_eq!(
        site.rows("select * from stg_a order by 1"),
        ["1|nut|a", "1|nut|a", "2|bolt|none", "3|pin|b"]
    );
    assert_eq!(site.files("data"), ["Upload_stg_a.log", "a.txt"]);
    assert_eq!(
        fs_err::read_to_string(site.path("data/Upload_stg_a.log"))
            .unwrap()
            .matches("published")
            .count(),
        4
    );
}

fn a_purge_waits_for_the_whole_file_to_pass(site: &Site) {
    site.execute(&format!(
        "{TABLE}; insert into stg_a (id) values (9); create table stg_b (id integer); \
             create table pay (id integer)"
    ));
    let served = site.serve("[senders.meek]\ntables = 'stg_*'");
    site.write("bad.txt", "1|a|\n2|b|\nx|c|\n");
    site.write("good.txt", "1\n2\n");
    mentions(
        served
            .call(
                "upload stg_a=bad.txt stg_b=good.txt --purge --chunk-rows 1",
                3,
            )
            .stderr,
        &["line 3", "send it again"],
    );
    mentions(
        fs_err::read_to_string(site.path("Upload_stg_a.log")).unwrap(),
        &["held", "reject: line 3"],
    );
    mentions(
        served.call("upload pay=good.txt", 2).stderr,
        &["may not deliver"],
    );
    mentions(
        served.call("upload stg_c=good.txt", 2).stderr,
        &["no feed or table"],
    );
    let meek = Ran::of(
        served
            .client("upload stg_b=good.txt --purge")
            .env("LOADGATE_TOKEN", site.token("meek")),
    );
    mentions(meek.exits(2).stderr, &["may not purge"]);
    served.call("upload stg_b=good.txt --purge", 0);
    assert_eq!(
        site.rows("select id from stg_a union all select id from stg_b order by 1"),
        ["1", "2", "9"]
    );
}

fn a_retry_after_a_kill_of_the_server_loads_once(site: &Site) {
    site.execute(TABLE);
    site.write("a.txt", "1|nut|\n");
    let mut served = site.serve("");
    for (n, failpoint) in ["archive.synced", "arrival.recorded", "publish.committed"]
        .iter()
        .enumerate()
    {
        served.restart(&format!("{failpoint}=return(kill)"));
        let upload = served.client("upload stg_a=a.txt").spawn().unwrap();
        eventually(|| served.has_ended());
        served.restart("");
        Ran::wait(upload).exits(0);
        assert_eq!(
            site.rows("select id from stg_a").len(),
            n + 1,
            "{failpoint}"
        );
    }
}

/// Starts a proxy to `port` that cuts each connection after `max_bytes`. Returns the proxy's port,
/// and a counter of the bytes that clients have sent.
fn cutting_proxy(port: u16, max_bytes: u64) -> (u16, Arc<AtomicU64>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let sent = Arc::new(AtomicU64::new(0));
    let port_and_counter = (listener.local_addr().unwrap().port(), sent.clone());
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let server = TcpStream::connect(("127.0.0.1", port)).unwrap();
            let from = server.try_clone().unwrap();
            let to = client.try_clone().unwrap();
            std::thread::spawn(move || io::copy(&mut &from, &mut &to));
            sent.fetch_add(
                io::copy(&mut (&client).take(max_bytes), &mut &server).unwrap_or(0),
                Ordering::Relaxed,
            );
            let _ = (
                client.shutdown(Shutdown::Both),
                server.shutdown(Shutdown::Both),
            );
        }
    });
    port_and_counter
}

#[test]
fn an_interrupted_upload_resumes_where_it_stopped() {
    let site = Site::new();
    site.feed("append", "");
    site.write("a.csv", large(100, 1));
    site.execute(TABLE);
    site.write("a.txt", "1|nut|\n");
    let mut served = site.serve("");
    let (port, sent) = cutting_proxy(served.port, 3 << 20);
    let upload = format!(
        "upload stg_a=a.txt t=a.csv --chunk-rows 5 --no-compress --retries 0 --server \
         http://127.0.0.1:{port}"
    );
    mentions(
        served.call(&upload, 1).stderr,
        &["the same command goes on"],
    );
    assert_eq!(site.statuses("history", 0), ["published"]);
    served.restart("");
    served.call(&upload, 0);
    assert_eq!(
        (site.table().len(), site.rows("select id from stg_a").len()),
        (100, 1)
    );
    eventually(|| sent.load(Ordering::Relaxed) > 5 << 20);
    assert!(sent.load(Ordering::Relaxed) < 6 << 20);
}

#[test]
fn a_client_that_is_killed_as_it_waits_does_not_load_twice() {
    let site = Site::new();
    site.execute(TABLE);
    site.write("a.txt", "1|nut|\n");
    let mut served = site.serve("");
    served.restart("table.leased=return(wait)");
    let mut upload = served.client("upload stg_a=a.txt").spawn().unwrap();
    eventually(|| served.log().contains("waiting at"));
    upload.kill().and_then(|()| upload.wait()).unwrap();
    served.release();
    served.call("upload stg_a=a.txt", 0);
    site.comes_to(&["published"]);
}

#[test]
fn a_chunk_or_a_file_with_a_wrong_checksum_is_refused() {
    let site = Site::new();
    site.feed("append", "");
    let served = site.serve("");
    let upload = serde_json::json!({ "name": "t", "file": "a.csv", "size": A.len() });
    let begin =
        || answer(served.as_acme("PUT /api/v1/uploads/u").json(&upload)).1["received"].clone();
    let send = |line, of: &str| {
        answer(
            served
                .as_acme(line)
                .header(
                    "X-Checksum-CRC32",
                    format!("{:x}", crc32fast::hash(of.as_bytes())),
                )
                .body(A),
        )
        .0
    };
    assert_eq!(begin(), 0);
    let chunk = "PUT /api/v1/uploads/u/chunks/0";
    let finish = "POST /api/v1/uploads/u/finish";
    assert_eq!(
        [
            send(chunk, B),
            send(finish, A),
            send(chunk, A),
            send(chunk, A),
            send(finish, B)
        ],
        [400, 409, 200, 409, 400]
    );
    assert_eq!((begin(), site.statuses("history", 0).len()), (0.into(), 0));

    assert_eq!(
        ([send(chunk, A), send(finish, A)], begin()),
        ([200; 2], A.len().into())
    );
    let other = serde_json::json!({ "name": "t", "file": "b.csv", "size": B.len() });
    assert_eq!(
        answer(served.as_acme("PUT /api/v1/uploads/u").json(&other)).0,
        409
    );
}

#[test]
fn a_properties_file_is_the_job_and_flags_override_it() {
    let site = Site::new();
    site.execute(TABLE);
    let served = site.serve("");
    site.write("data/a.txt", "1\tnut\t\n");
    let job = "\u{feff}! old\r\nUPLOADTABLENAME : stg_a\r\nuploadFileName=data/\\\r\n  a.txt \r\n\
        purgeData=1\r\nim_delimiter=TAB\r\nim_logMerge=0\r\npassword=hunter2\r\n";
    site.write("job.properties", job);
    let ran = served.call("upload --properties job.properties", 0);
    assert!(
        ran.stderr.contains("not used: password") && !ran.stderr.contains("hunter2"),
        "{}",
        ran.stderr
    );
    for (flags, rows) in [("", 1), ("--no-purge", 2)] {
        served.call(&format!("upload --properties job.properties {flags}"), 0);
        assert_eq!(site.rows("select id from stg_a").len(), rows);
    }
    assert_eq!(
        site.files("data")
            .iter()
            .filter(|name| name.starts_with("Upload_stg_a__20"))
            .count(),
        3
    );
    site.write("job.properties", format!("{job}purgeData=maybe"));
    mentions(
        served.call("upload --properties job.properties", 2).stderr,
        &["purgeData", "maybe"],
    );
    mentions(
        served.call("upload stg_a=lost.txt", 2).stderr,
        &["lost.txt does not exist"],
    );
}

#[test]
fn a_job_that_is_run_again_after_a_bad_file_loads_its_good_ones_once() {
    let site = Site::new();
    site.execute(&format!("{TABLE}; create table stg_b (id integer)"));
    let served = site.serve("");
    site.write("a.txt", "1,nut,\n");
    site.write("b.txt", "1\n");
    let count = || site.rows("select id from stg_b").len();
    mentions(
        served.call("upload stg_b=b.txt stg_a=a.txt", 3).stderr,
        &["--delimiter"],
    );
    site.write("a.txt", "1|nut|\n");
    served.call("upload stg_b=b.txt stg_a=a.txt", 0);
    assert_eq!(count(), 1);

    served.call("upload stg_b=b.txt stg_typo=a.txt", 2);
    served.call("upload stg_b=b.txt", 0);
    assert_eq!(count(), 3);
}

#[test]
fn a_file_with_no_verdict_is_not_loaded_again_by_another_command() {
    let site = Site::new();
    site.execute(&format!("{TABLE}; create table stg_b (id integer)"));
    site.write("a.txt", "1|nut|\n");
    site.write("b.txt", "1\n");
    let mut served = site.serve("");
    served.restart("publish.committed=return(kill)");
    served.call("upload stg_a=a.txt stg_b=b.txt --retries 0", 1);
    served.restart("");
    Ran::of(
        served
            .client("upload stg_a=a.txt")
            .env("LOADGATE_TOKEN", "lg_old"),
    )
    .exits(2);
    served.call("upload stg_a=./a.txt", 0);
    assert_eq!(site.rows("select id from stg_a"), ["1"]);
}
