//! What `serve` does by itself, and which failures it survives.

use crate::support::*;

on_ledger_databases!(
    a_dropped_file_is_loaded_moved_and_followed_by_its_process,
    a_long_load_blocks_no_poll_request_or_command,
    an_acknowledged_file_loads_once_after_a_kill,
);

fn a_dropped_file_is_loaded_moved_and_followed_by_its_process(site: &Site) {
    site.feed("replace", "files.after_load = { move = 'done' }");
    site.execute("create table sums (qty bigint)");
    site.write(
        "processes/sum.toml",
        "after = 't'\nsql = 'insert into sums select sum(qty) from t'",
    );
    site.deliver("a.csv", A);
    site.deliver("b.csv", B);
    let mut served = site.serve("");
    eventually(|| {
        site.files("inbox") == ["done/a.csv", "done/b.csv"]
            && site.rows("select * from sums").len() == 2
    });
    assert_eq!(site.rows("select * from sums order by 1"), ["12", "17"]);
    assert_eq!(served.terminate(), Some(0));
    mentions(served.log(), &["no admin yet", "b.csv", "stopped"]);
}

fn a_long_load_blocks_no_poll_request_or_command(site: &Site) {
    site.feed("append", "");
    let mut served = site.serve("");
    served.restart("table.leased=return(wait)");
    assert_eq!(served.verdict("a.csv?wait=0", A), "202 pending");
    eventually(|| served.log().contains("waiting at"));
    site.deliver("b.csv", B);
    site.comes_to(&["pending", "pending"]);
    assert_eq!(answer(served.request("GET /healthz")).1["database"], "up");
    assert_eq!(
        answer(served.as_acme("GET /api/v1/status")).1["feeds"][0]["name"],
        "t"
    );
    site.load("other.txt", A, "", "published");
    served.release();
    site.comes_to(&["published"; 3]);
}

fn an_acknowledged_file_loads_once_after_a_kill(site: &Site) {
    site.feed("append", "");
    let mut served = site.serve("");
    for (n, failpoint) in [
        "table.leased",
        "stage.finished",
        "publish.receipted",
        "publish.committed",
    ]
    .iter()
    .enumerate()
    {
        served.restart(&format!("{failpoint}=return(wait)"));
        assert!(
            served
                .put(&format!("{n}.csv?wait=0"), &format!("id,qty\n{n},1\n"))
                .0
                < 300
        );
        eventually(|| served.log().contains("waiting at"));
        served.restart("");
        site.comes_to(&vec!["published"; n + 1]);
    }
    assert_eq!(site.table(), ["0|1", "1|1", "2|1", "3|1"]);
}

#[test]
fn an_edit_is_reloaded_and_a_broken_one_leaves_the_last_good_in_use() {
    let site = Site::new();
    site.feed("append", "");
    let served = site.serve("");
    assert_eq!(served.verdict("a.csv", "id,qty\n1,x\n"), "422 held");
    site.feed("append", "format.null = ['x']");
    site.comes_to(&["published"]);

    site.feed("append", "format.nul = ['x']");
    site.write("loadgate.toml", "[sendres");
    eventually(|| {
        ["feeds/t.toml", "loadgate.toml"]
            .iter()
            .all(|file| served.log().contains(&format!("last good {file}")))
    });
    assert_eq!(served.verdict("b.csv", "id,qty\n2,x\n"), "200 published");
    mentions(
        answer(served.as_acme("GET /metrics")).1,
        &["loadgate_broken_edits 2"],
    );
    fs_err::remove_file(site.path("loadgate.toml")).unwrap();
    eventually(|| served.log().contains("gone or empty"));
    assert_eq!(served.verdict("c.csv", "id,qty\n3,x\n"), "200 published");
}

#[test]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn the_server_survives_a_database_outage() {
    let server = Server::start("");
    let site = Site::on(&server);
    site.feed("append", "");
    let served = site.serve("");
    assert_eq!(served.verdict("a.csv", A), "200 published");
    server.run("pg_ctl -D data -m immediate -w stop");
    eventually(|| answer(served.request("GET /healthz")).1["database"] == "down");
    let (status, body) = served.put("b.csv", B);
    assert!(
        status == 503 && !body.to_string().contains("127.0.0.1"),
        "{status} {body}"
    );
    site.deliver("c.csv", "id,qty\n9,9\n");
    server.run("pg_ctl -D data -l log -w start");
    site.comes_to(&["published"; 2]);
    assert_eq!(served.verdict("b.csv", B), "200 published");
}

#[test]
fn a_failed_load_is_tried_again_and_a_missed_deadline_is_alerted() {
    let site = Site::new();
    site.feed("append", "");
    site.named_feed(
        "u",
        "append",
        "files.pattern = 'u.txt'\nschedule.due = '* * * * *'",
    );
    let mut served = site.serve("[[alerts]]\ncommand = ['sh', '-c', 'cat >> alerts']");
    // The feed's first scheduled run may try the load again before the request is answered.
    served.restart("stage.finished=2*return");
    let (status, body) = served.put("a.csv", A);
    assert!(
        status == 503 && !body.to_string().contains("injected"),
        "{status} {body}"
    );
    site.comes_to(&["published"]);
    eventually(|| {
        fs_err::read_to_string(site.path("alerts")).is_ok_and(|alerts| alerts.contains("late"))
    });
}

#[test]
fn a_port_that_is_in_use_is_named() {
    let site = Site::new();
    let _served = site.serve("");
    mentions(
        site.call("serve", 1).stderr,
        &["cannot listen on 127.0.0.1", "`listen`"],
    );
}

#[test]
fn a_rehearsal_keeps_its_destination_when_the_settings_are_edited() {
    let site = Site::new();
    site.feed("append", "");
    site.process("p", "after = 't'\nsql = 'BEGIN; select 1; COMMIT;'");
    let settings = format!(
        "server = {{ listen = '127.0.0.1:{}', poll_seconds = 0.1 }}",
        free_port()
    );
    site.settings(&settings);
    let mut server = site.start("serve -q --destination sqlite:rehearsal.db", "");
    let is_published = |file: &str| {
        let mut history = site.command("history --destination sqlite:rehearsal.db");
        Ran::of(&mut history).stdout.contains(file) || site.path("warehouse.db").exists()
    };
    site.deliver("a.csv", A);
    eventually(|| is_published("a.csv"));
    site.settings(&format!("{settings}\nexclude = 'x'"));
    site.feed("append", "files.pattern = ['*.csv', '*.txt']");
    site.deliver("b.txt", B);
    eventually(|| is_published("b.txt"));
    server.kill().unwrap();
    server.wait().unwrap();
    assert!(!site.path("warehouse.db").exists());
}
