//! Alerts: when they are sent, and through which channels.

use std::net::TcpListener;

use serde_json::{Value, json};

use crate::support::*;

on_ledger_databases!(
    each_problem_and_each_recovery_is_alerted_once,
    an_alert_survives_a_crash_and_a_channel_that_is_down
);

const COMMAND: &str = "[[alerts]]\ncommand = ['sh', '-c', 'test ! -e down && cat >> told']";
const BAD: &str = "id,qty\n1,x\n";

/// Returns the alerts that were sent since the last call.
fn take_alerts(site: &Site) -> Vec<Value> {
    let lines = fs_err::read_to_string(site.path("told")).unwrap_or_default();
    site.write("told", "");
    lines
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

fn events(site: &Site, args: &str) -> String {
    Ran::of(&mut site.command(args));
    take_alerts(site)
        .iter()
        .map(|alert| text(&alert["event"]))
        .collect::<Vec<_>>()
        .join(" ")
}

fn each_problem_and_each_recovery_is_alerted_once(site: &Site) {
    site.settings(COMMAND);
    site.feed(
        "replace",
        &format!("{DATED}\nfiles.max_age_days = 3\nschedule.due = '0 6 * * *'"),
    );
    let run = |now: &str| events(site, &format!("run --now 2026-03-{now}"));
    assert_eq!(
        [run("01T07:00"), run("01T08:00"), run("02T07:00")],
        ["late", "", "late"]
    );
    site.deliver("t_20260302.csv", BAD);
    assert_eq!(
        events(
            site,
            "run --now 2026-03-02T08:00 --destination sqlite:trial.db"
        ),
        ""
    );
    site.call("run --now 2026-03-02T08:00", 3);
    mentions(
        &take_alerts(site)[0]["text"],
        &[
            "t: t_20260302.csv is held",
            "not an integer",
            "loadgate show 1",
        ],
    );
    site.deliver("t_20260201.csv", B);
    site.deliver("t_20260301.csv", "");
    site.deliver("t_20260302.csv", A);
    assert_eq!(
        [run("02T09:00"), run("02T10:00")],
        ["stale refused recovered", ""]
    );

    fs_err::rename(site.path("inbox"), site.path("away")).unwrap();
    assert_eq!([run("02T11:00"), run("02T12:00")], ["failed", ""]);
    fs_err::rename(site.path("away"), site.path("inbox")).unwrap();
    site.process("p", "after = 't'\nsql = 'select nope'");
    assert_eq!(run("02T13:00"), "failed recovered");
    site.process("p", "after = 't'\nsql = 'select 1'");
    assert_eq!(
        (
            run("02T14:00"),
            site.rows("select count(*) from _loadgate_alerts")
        ),
        ("recovered".into(), vec!["0".into()])
    );
}

fn an_alert_survives_a_crash_and_a_channel_that_is_down(site: &Site) {
    site.settings(
        &format!("{COMMAND}\nrepeat = '2h'\n{COMMAND}\nfeeds = 'other'").replacen(
            "told'",
            "told', 'first'",
            1,
        ),
    );
    site.feed("append", "");
    site.deliver("a.csv", BAD);
    Ran::wait(site.start("run", "alert.raised=return(kill)"));
    site.write("down", "");
    mentions(site.call("run", 1).stderr, &["alert channel 1 (command)"]);
    fs_err::remove_file(site.path("down")).unwrap();
    let run = |now: &str| events(site, &format!("run --now 2026-03-01T{now}"));
    assert_eq!(
        [run("06:00"), run("07:59"), run("08:00")],
        ["held", "", "held"]
    );
    site.call("discard 1", 0);
    assert_eq!([run("11:00"), run("23:00")], ["recovered", ""]);
}

/// Answers one request, and returns its first line and its body.
fn answer_webhook(listener: &TcpListener, status: &str) -> (String, Value) {
    let (line, body) = answer_request(listener, status);
    (line, serde_json::from_slice(&body).unwrap())
}

#[test]
fn each_chat_service_gets_its_own_body_in_which_a_file_name_is_only_text() {
    let site = Site::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let channel = |name| format!("[[alerts]]\nwebhook = 'http://{address}/{name}'\n");
    let chats = ["slack", "teams", "discord", "google_chat"]
        .map(|format| format!("{}format = '{format}'\n", channel(format)));
    site.settings(&(channel("plain") + &chats.concat()));
    site.feed("append", "");
    site.deliver("<!here> @everyone ```*a*&.csv", BAD);
    let run = site.start("run", "");
    let [plain, slack, teams, discord, google] =
        [(); 5].map(|()| answer_webhook(&listener, "200 OK"));
    Ran::wait(run).exits(3);

    let fields = |body: &Value| {
        let mut names: Vec<_> = body.as_object().unwrap().keys().cloned().collect();
        names.sort();
        names.join(" ")
    };
    assert_eq!(
        fields(&plain.1),
        "at cause event feed file id load_id load_ids next process text"
    );
    mentions(
        text(&plain.1["text"]),
        &["t: ‹!here> @\u{200b}everyone ```*a*&.csv is held"],
    );

    mentions(
        text(&slack.1["text"]),
        &["t: &lt;!here&gt; @\u{200b}everyone ```*a*&amp;.csv"],
    );
    assert_eq!(slack.1["mrkdwn"], false);

    let card = &teams.1["attachments"][0]["content"];
    assert_eq!(
        (&teams.1["type"], &card["type"]),
        (&json!("message"), &json!("AdaptiveCard"))
    );
    mentions(
        &card["body"][0]["inlines"][0],
        &["TextRun", "t: <!here> @everyone ```*a*&.csv"],
    );
    assert_eq!(
        card["body"][1]["inlines"][0]["text"],
        "Next: loadgate show 1"
    );

    mentions(&discord.0, &["/discord?wait=true"]);
    mentions(
        text(&discord.1["content"]),
        &["```\nt: <!here> @everyone '''*a*&.csv", "1\n```"],
    );
    assert_eq!(discord.1["allowed_mentions"], json!({ "parse": [] }));

    assert_eq!(fields(&google.1), "text");
    mentions(
        text(&google.1["text"]),
        &["```\nt: ‹!here> @everyone '''*a*&.csv"],
    );

    site.settings(&format!("{COMMAND}\nformat = 'slack'"));
    mentions(
        site.call("validate", 2).stderr,
        &["only for an alert by `webhook`"],
    );
}

#[test]
fn a_webhook_is_tried_again_and_its_address_never_shown() {
    let site = Site::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    site.settings(&format!(
        "[[alerts]]\nwebhook = 'http://{}/hooks/wintergreen'\non = 'held'",
        listener.local_addr().unwrap()
    ));
    site.feed("append", "");
    let answer = |status| answer_webhook(&listener, status).1;
    site.deliver("<!channel>.csv", BAD);
    site.deliver("empty.csv", "");
    let run = site.start("run", "");
    assert_eq!(answer("503 Busy"), answer("200 OK"));
    Ran::wait(run).exits(3);

    let test = site.start("alert test", "");
    mentions(&answer("404 Not Found")["text"], &["testing"]);
    let stderr = Ran::wait(test).exits(1).stderr;
    assert!(
        stderr.contains("404") && !stderr.contains("wintergreen"),
        "{stderr}"
    );
}

#[test]
#[ignore = "needs aiosmtpd; scripts/test runs it"]
fn an_alert_can_be_a_mail() {
    let site = Site::new();
    let port = free_port();
    site.settings(&format!(
        "network.retries = 0\nsmtp = {{ host = '127.0.0.1', port = {port}, \
             from = 'loadgate@example.com' }}\n[[alerts]]\nemail = ['ops@example.com']"
    ));
    site.feed("append", "");
    site.send("a\nBcc: x.csv", BAD, "held");
    mentions(site.call("validate --connect", 1).stderr, &["SMTP"]);
    let server = Daemon::start(
        port,
        "aiosmtpd -n -l 127.0.0.1:$PORT -c aiosmtpd.handlers.Mailbox box",
    );
    site.call("run", 0);
    let [file] = &files_below(&server.folder.join("box/new"))[..] else {
        panic!("not one mail")
    };
    let mail = server.read(&format!("box/new/{file}"));
    mentions(
        &mail,
        &[
            "X-RcptTo: ops@example.com\n",
            "Subject: [loadgate] t: a",
            "loadgate show 1",
        ],
    );
    assert!(!mail.split("\n\n").next().unwrap().contains("\nBcc"));
}

#[test]
fn a_process_that_fails_again_is_alerted_again() {
    let site = Site::new();
    site.settings(COMMAND);
    site.process("p", "command = ['test', '-e', 'mended']");
    site.call("process run p", 1);
    assert_eq!(events(&site, "run"), "failed");
    site.write("mended", "");
    site.call("process run p", 0);
    fs_err::remove_file(site.path("mended")).unwrap();
    site.call("process run p", 1);
    assert_eq!(events(&site, "run"), "failed");
}

#[test]
fn a_rejected_alert_does_not_block_the_alerts_of_other_feeds() {
    let site = Site::new();
    site.settings("[[alerts]]\ncommand = ['sh', '-c', 'grep -v awkward >> told']");
    for name in ["awkward", "b"] {
        site.named_feed(name, "append", "");
    }
    site.deliver("a.csv", BAD);
    assert_eq!([events(&site, "run"), events(&site, "run")], ["held", ""]);
    site.call("run", 1);
}

#[test]
fn a_missing_date_and_missing_rows_are_alerted() {
    let site = Site::new();
    site.settings(COMMAND);
    site.feed("append", &format!("{DATED}\nfiles.expect = 'daily'"));
    site.deliver("t_20260301.csv", A);
    site.deliver("t_20260303.csv", B);
    assert_eq!(
        [events(&site, "run"), events(&site, "run")],
        ["incomplete", ""]
    );
    site.deliver("t_20260302.csv", "id,qty\n9,9\n");
    assert_eq!(events(&site, "run"), "recovered");
    site.execute("delete from t where id = 9");
    site.call("verify", 3);
    assert_eq!(
        [events(&site, "run"), events(&site, "run")],
        ["inconsistent", ""]
    );
    site.call("replay t", 0);
    assert_eq!(events(&site, "run"), "recovered");
}

const STOP: &str = "pg_ctl -D data -m immediate -w stop";
const START: &str = "pg_ctl -D data -l log -w start";

#[test]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn a_database_outage_and_its_end_are_each_alerted_once() {
    let server = Server::start("");
    let site = Site::on(&server);
    site.settings(&format!("network.retries = 0\n{COMMAND}"));
    site.feed("append", "");
    site.send("a.csv", A, "published");
    server.run(STOP);
    assert_eq!([events(&site, "run"), events(&site, "run")], ["failed", ""]);
    server.run(START);
    assert_eq!(
        [events(&site, "run"), events(&site, "run")],
        ["recovered", ""]
    );

    let served = site.serve(&format!("[network]\nretries = 0\n{COMMAND}"));
    let status = |path: &str| answer(served.request(&format!("GET {path}"))).0;
    let wait_for_alert = |readiness, event: &str| {
        eventually(|| status("/readyz") == readiness);
        eventually(|| {
            fs_err::read_to_string(site.path("told"))
                .unwrap()
                .contains(event)
        });
        assert_eq!((status("/healthz"), take_alerts(&site).len()), (200, 1));
    };
    eventually(|| status("/readyz") == 200);
    server.run(STOP);
    wait_for_alert(503, "failed");
    server.run(START);
    wait_for_alert(200, "recovered");
}

#[test]
fn a_new_warning_is_told_once_and_only_to_a_channel_that_asks() {
    let site = Site::new();
    site.settings(COMMAND);
    site.feed("append", "");
    site.deliver("a.csv", "id,qty,old\n1,1,x\n");
    assert_eq!(events(&site, "run"), "");
    site.settings(&format!("{COMMAND}\non = ['held', 'warning']"));
    site.send("b.csv", "id,qty,new\n2,1,x\n", "published");
    mentions(
        &take_alerts(&site)[0]["text"],
        &["b.csv was published with a warning", "new"],
    );
    site.deliver("c.csv", "id,qty,new\n3,1,x\n");
    assert_eq!(events(&site, "run"), "");
    site.send("d.csv", "id,qty\n4,1\n5,x\n", "held");
    mentions(
        &take_alerts(&site)[0]["text"],
        &["An approval adds 1 row", "loadgate diff 4"],
    );
}
