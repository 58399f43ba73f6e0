//! The webhooks for mail.

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::blocking::RequestBuilder;
use serde_json::json;

use crate::support::*;

const MAIL: &str = "[mail]\npassword = 'sesame'\n";
const ERP: &str = "ERP <erp@acme.example>";

fn mime(from: &str, headers: &str, name: &str, content: impl AsRef<[u8]>) -> String {
    format!(
        "{headers}From: {from}\r\nTo: in@loader.example\r\nSubject: stock\r\n\
         Content-Type: multipart/mixed; boundary=b\r\n\r\n\
        --b\r\n\r\nattached\r\n--b\r\nContent-Type: text/csv; charset=iso-8859-1\r\n\
        Content-Transfer-Encoding: base64\r\n\
        Content-Disposition: attachment; filename=\"{name}\"\r\n\r\n{}\r\n--b--\r\n",
        BASE64_STANDARD.encode(content)
    )
}

fn post(served: &Served, provider: &str) -> RequestBuilder {
    served
        .request(&format!("POST /api/v1/mail/{provider}"))
        .basic_auth("any", Some("sesame"))
}

/// A field whose name starts with `attachment` is the file `NAME.csv`.
fn post_form(request: RequestBuilder, fields: &[(&str, &str)]) -> u16 {
    let part = |(name, value): &(&str, &str)| {
        let file = if name.starts_with("attachment") {
            format!("; filename=\"{name}.csv\"")
        } else {
            String::new()
        };
        format!(
            "--edge\r\nContent-Disposition: form-data; name=\"{name}\"{file}\r\n\r\n{value}\r\n"
        )
    };
    let body = fields.iter().map(part).collect::<String>() + "--edge--\r\n";
    answer(
        request
            .header("content-type", "multipart/form-data; boundary=edge")
            .body(body),
    )
    .0
}

fn postmark(from: &str, id: &str, content: &str) -> serde_json::Value {
    json!({
        "From": from,
        "MessageID": id,
        "Subject": "stock",
        "Attachments": [{ "Name": "p.csv", "Content": BASE64_STANDARD.encode(content) }]
    })
}

on_ledger_databases!(each_provider_delivers_and_a_repeat_loads_once);

fn each_provider_delivers_and_a_repeat_loads_once(site: &Site) {
    site.feed("append", "");
    let served = site.serve(MAIL);
    let row = |id: u8| format!("id,qty\n{id},1\n");
    let whole = |id: u8| {
        mime(
            ERP,
            &format!("Message-ID: <{id}@acme>\r\n"),
            &format!("../{id}.csv"),
            row(id),
        )
    };
    for _ in 0..2 {
        let statuses = [
            answer(post(&served, "raw").body(whole(1))).0,
            post_form(
                post(&served, "mailgun"),
                &[
                    ("from", ERP),
                    ("message-headers", "[[\"Message-Id\", \"<2@acme>\"]]"),
                    ("attachment-1", &row(2)),
                ],
            ),
            answer(post(&served, "mailgun/mime").body(format!(
                "body-mime={}",
                url::form_urlencoded::byte_serialize(whole(3).as_bytes()).collect::<String>()
            )))
            .0,
            post_form(
                post(&served, "sendgrid"),
                &[
                    ("from", ERP),
                    ("headers", "Message-ID:\n <4@acme>\n"),
                    ("attachment1", &row(4)),
                ],
            ),
            post_form(post(&served, "sendgrid"), &[("email", &whole(5))]),
            answer(post(&served, "postmark").json(&postmark("erp@acme.example", "6", &row(6)))).0,
        ];
        assert_eq!(statuses, [200; 6]);
    }
    site.comes_to(&["published"; 6]);
    assert_eq!(site.rows("select count(*), sum(id) from t"), ["6|21"]);
}

#[test]
fn each_provider_is_told_to_stop_only_when_another_try_cannot_help() {
    let site = Site::new();
    site.feed("append", "");
    let mut served = site.serve(&format!("{MAIL}[limits]\nmail_bytes = 999"));
    let providers = ["raw", "mailgun", "sendgrid", "postmark"];
    assert_eq!(
        providers.map(|provider| answer(post(&served, provider).body("junk")).0),
        [400, 406, 200, 403]
    );
    assert_eq!(
        providers.map(|provider| answer(post(&served, provider).body("x".repeat(1000))).0),
        [413, 406, 200, 403]
    );
    let wrong = |provider| {
        answer(
            served
                .request(&format!("POST /api/v1/mail/{provider}"))
                .basic_auth("any", Some("open")),
        )
        .0
    };
    assert_eq!(providers.map(wrong), [401; 4]);
    let cut = mime(ERP, "", "a.csv", A);
    assert_eq!(
        answer(post(&served, "raw").body(cut[..cut.len() - 13].to_owned())).0,
        400
    );
    mentions(site.call("trace", 0).stdout, &["mail_bytes", "cut short"]);
    served.restart("archive.synced=return");
    assert_eq!(
        answer(post(&served, "postmark").json(&postmark(ERP, "1", A))).0,
        503
    );
    site.comes_to(&[]);
}

#[test]
fn only_a_senders_own_mail_reaches_its_matching_feeds_with_its_bytes_unchanged() {
    let site = Site::new();
    site.feed(
        "append",
        "files.mail_subject = 'STO*'\nformat.encoding = 'latin1'\ncolumns.name = 'text'",
    );
    site.named_feed("t2", "append", "files.mail_to = 'other@*'");
    let served = site.serve(&format!("{MAIL}require = 'dkim'"));
    let signed =
        |domain: &str| format!("Authentication-Results: mx; dkim=pass header.d={domain}\r\n");
    for (from, headers, name) in [
        (
            "\"erp@acme.example\" <x@elsewhere.example>",
            signed("elsewhere.example"),
            "a.csv",
        ),
        (
            ERP,
            signed("notacme.example") + &signed("acme.example"),
            "b.csv",
        ),
        (ERP, signed("acme.example"), "c.pdf"),
        (ERP, signed("acme.example"), "d.csv"),
    ] {
        assert_eq!(
            answer(post(&served, "raw").body(mime(from, &headers, name, b"name\nZo\xeb\n"))).0,
            200
        );
    }
    eventually(|| {
        site.statuses("history", 0)
            .contains(&"published".to_owned())
    });
    assert_eq!(
        site.rows("select name, file from t, loadgate_loads where status = 'published'"),
        ["Zoë|d.csv"]
    );
    mentions(
        site.call("trace", 0).stdout,
        &[
            "x@elsewhere.example",
            "no sender has",
            "did not pass DKIM",
            "c.pdf",
        ],
    );
}

#[test]
fn a_mailgun_signature_is_valid_for_one_mail() {
    let site = Site::new();
    site.feed("append", "");
    let served = site.serve("[mail]\nmailgun_signing_key = 'key'");
    let good = hex::encode(ring::hmac::sign(
        &ring::hmac::Key::new(ring::hmac::HMAC_SHA256, b"key"),
        b"1700000000abc",
    ));
    let send = |signature: &str, content| {
        let fields = [
            ("timestamp", "1700000000"),
            ("token", "abc"),
            ("signature", signature),
            ("from", ERP),
            ("Message-Id", "<1@a>"),
            ("attachment-1", content),
        ];
        post_form(served.request("POST /api/v1/mail/mailgun"), &fields)
    };
    assert_eq!(
        [
            send("00", A),
            send(&good, A),
            send(&good, A),
            send(&good, B)
        ],
        [401, 200, 200, 406]
    );
    site.comes_to(&["published"]);
}

#[test]
fn a_forwarded_attachment_is_read_whole_and_a_mail_waits_for_a_feed_that_is_off() {
    let site = Site::new();
    site.feed("append", "enabled = false");
    let served = site.serve(MAIL);
    let mail = format!(
        "From: {ERP}\r\nMessage-ID: <1@x>\r\nContent-Type: multipart/mixed; boundary=out\r\n\r\n\
         --out\r\n\r\nsee below\r\n\
        --out\r\nContent-Type: message/rfc822\r\n\r\nFrom: a@b.example\r\n\
        Content-Type: multipart/mixed; boundary=in\r\n\r\n\
        --in\r\nContent-Type: text/csv; name=a.csv\r\n\r\n{A}\r\n--in--\r\n--out--\r\n"
    );
    let send = |mail: &str| answer(post(&served, "raw").body(mail.to_owned())).0;
    assert_eq!(send(&mail), 503);
    site.feed("append", "");
    eventually(|| send(&mail) == 200);
    site.comes_to(&["published"]);
    assert_eq!(site.table(), ["1|5", "2|7"]);

    let nested = "Content-Type: message/rfc822\r\n\r\n".repeat(20_000);
    assert_eq!(
        [ERP, "x@evil.example"].map(|from| send(&format!("From: {from}\r\n{nested}"))),
        [413, 200]
    );
}

#[test]
fn a_senders_mail_that_fails_the_check_is_held_until_a_person_approves_it() {
    for (marker, attachments) in [
        ("", &[("a.csv", A)][..]),
        (
            "files.marker = 'set.done'",
            &[("a.csv", A), ("set.done", "")],
        ),
    ] {
        let site = Site::new();
        site.feed("append", marker);
        let alerts = "[[alerts]]\ncommand = ['sh', '-c', 'cat >> alerts']";
        let served = site.serve(&format!("{MAIL}require = 'dkim'\n{alerts}"));
        let mail = mail_with(Mailbox::FROM_ACME, attachments);
        assert_eq!(answer(post(&served, "raw").body(mail)).0, 200);
        site.comes_to(&["held"]);
        assert_eq!(
            site.loads("history", 0)[0]["reason_code"],
            "sender_not_verified"
        );
        mentions(
            site.call("status --check", 3).stdout,
            &["did not pass DKIM"],
        );
        eventually(|| {
            fs_err::read_to_string(site.path("alerts")).is_ok_and(|text| text.contains("DKIM"))
        });
        site.call("approve 1 --reason confirmed", 0);
        assert_eq!(site.table(), ["1|5", "2|7"]);
    }
}

/// Serves the feed with `require = "dkim"`, and returns a function that posts a signed or an
/// unsigned mail.
fn with_dkim(site: &Site) -> impl Fn(bool, &str, &str) {
    let served = site.serve(&format!("{MAIL}require = 'dkim'"));
    move |is_signed, name, content| {
        let results = "Authentication-Results: mx; dkim=pass header.d=acme.example\r\n";
        let headers = results.repeat(is_signed.into()) + Mailbox::FROM_ACME;
        let mail = mail_with(&headers, &[(name, content)]);
        assert_eq!(answer(post(&served, "raw").body(mail)).0, 200);
    }
}

#[test]
fn a_forged_mail_neither_overwrites_nor_releases_a_genuine_file() {
    let site = Site::new();
    site.feed("append", "files.marker = 'set.done'");
    let send = with_dkim(&site);
    send(true, "a.csv", A);
    send(false, "a.csv", B);
    send(false, "set.done", "");
    site.comes_to(&["held"]);
    send(true, "set.done", "");
    eventually(|| {
        site.statuses("history", 0)
            .contains(&"published".to_owned())
    });
    assert_eq!(site.table(), ["1|5", "2|7"]);
}

#[test]
fn a_forged_mail_withdraws_no_held_version() {
    let site = Site::new();
    site.feed("append", "");
    let send = with_dkim(&site);
    send(true, "a.csv", A);
    send(true, "a.csv", B);
    send(false, "a.csv", A);
    site.comes_to(&["published", "held", "skipped"]);
}

#[test]
fn an_unverified_mail_outlasts_the_next_and_loads_if_it_comes_again_signed() {
    let site = Site::new();
    site.feed("append", "files.on_resend = 'append'");
    let send = with_dkim(&site);
    send(false, "a.csv", A);
    send(true, "a.csv", B);
    site.comes_to(&["held", "published"]);
    site.call("discard 1 --reason unsure", 0);
    send(true, "a.csv", A);
    site.comes_to(&["discarded", "published", "published"]);
}

#[test]
fn genuine_mail_passes_with_a_second_signature_a_sibling_domain_or_several_results() {
    let site = Site::new();
    site.feed("append", "");
    let served = site.serve(&format!("{MAIL}require = 'dkim'"));
    let verdict =
        "X-Mailgun-Dkim-Check-Result: Pass\r\nDKIM-Signature: v=1; d=mail.acme.example\r\n";
    let results = |text: &str| format!("Authentication-Results: {text}\r\n");
    let cases = [
        (
            "mailgun/mime",
            format!("{verdict}DKIM-Signature: d=amazonses.com\r\n"),
            "published",
        ),
        (
            "mailgun/mime",
            format!("{verdict}DKIM-Signature: d=evil.example\r\n"),
            "held",
        ),
        (
            "mailgun/mime",
            results(
                "mxa.mailgun.org; dkim=pass header.d=relay.example; dkim=pass header.d=acme.example",
            ) + verdict
                + "DKIM-Signature: d=relay.example\r\n",
            "published",
        ),
        (
            "mailgun/mime",
            results("mx.mailgun.org; dkim=pass header.d=acme.example"),
            "held",
        ),
        (
            "raw",
            results("mx; dmarc=pass") + &results("mx; dkim=pass header.d=bounce.acme.example"),
            "published",
        ),
    ];
    let mut expected = Vec::new();
    for (n, (provider, headers, status)) in cases.into_iter().enumerate() {
        let mail = mime(
            ERP,
            &headers,
            &format!("{n}.csv"),
            format!("id,qty\n{n},1\n"),
        );
        let code = match provider {
            "raw" => answer(post(&served, provider).body(mail)).0,
            _ => post_form(post(&served, provider), &[("body-mime", &mail)]),
        };
        assert_eq!(code, 200);
        expected.push(status);
    }
    site.comes_to(&expected);
}

#[test]
fn a_passing_failure_while_the_mail_is_received_gets_503_and_is_traced() {
    use std::io::{Read, Write};

    let site = Site::new();
    site.feed("append", "");
    let served = site.serve(&format!("{MAIL}[limits]\nidle_timeout = 1"));
    let password = BASE64_STANDARD.encode("any:sesame");
    let stalled = ["raw", "mailgun", "sendgrid", "postmark"].map(|provider| {
        let mut stream = std::net::TcpStream::connect(("127.0.0.1", served.port)).unwrap();
        let head = format!(
            "POST /api/v1/mail/{provider} HTTP/1.1\r\nHost: x\r\nAuthorization: Basic {password}\r\n\
             Content-Length: 99\r\n\r\nFrom"
        );
        stream.write_all(head.as_bytes()).unwrap();
        stream
    });
    for mut stream in stalled {
        let mut status_line = [0; 12];
        stream.read_exact(&mut status_line).unwrap();
        assert_eq!(&status_line, b"HTTP/1.1 503");
    }
    assert_eq!(
        site.call("trace", 0)
            .stdout
            .matches("a mail must come again")
            .count(),
        4
    );
}

#[test]
fn postmarks_own_check_succeeds() {
    let site = Site::new();
    site.feed("append", "");
    let served = site.serve(MAIL);
    for from in ["support@postmarkapp.com", ERP] {
        let check =
            json!({ "From": from, "Attachments": [{ "Name": "test.txt", "Data": "dGVzdA==" }] });
        assert_eq!(answer(post(&served, "postmark").json(&check)).0, 200);
    }
}

#[test]
fn a_file_name_matches_however_its_accents_are_written() {
    let site = Site::new();
    site.feed("append", "files.pattern = 'café_?.csv'");
    let served = site.serve(MAIL);
    let names = [
        "filename*=UTF-8''caf%C3%A9_0.csv",
        "filename=\"cafe_1.csv\"; filename*=iso-8859-1''caf%E9_1.csv",
        "filename=\"=?utf-8?Q?caf=C3=A9=5F2.csv?=\"",
        "filename=\"cafe\u{301}_3.csv\"",
        "filename=\"café_4.csv\"",
    ];
    let mut body = format!("--b\r\nContent-Disposition: form-data; name=\"from\"\r\n\r\n{ERP}\r\n");
    for (n, name) in names.iter().enumerate() {
        body += &format!(
            "--b\r\nContent-Disposition: form-data; name=\"attachment-{n}\"; {name}\r\n\r\nid,qty\n{n},1\n\r\n"
        );
    }
    let request =
        post(&served, "mailgun").header("content-type", "multipart/form-data; boundary=b");
    assert_eq!(answer(request.body(body + "--b--\r\n")).0, 200);
    site.comes_to(&["published"; 5]);
}

#[test]
#[ignore = "needs nginx; scripts/test runs it"]
fn an_attachment_that_mailgun_has_stored_is_fetched_or_must_come_again() {
    let credentials = BASE64_STANDARD.encode("api:wintergreen");
    let storage = nginx(
        false,
        &format!(
            "if ($http_authorization != 'Basic {credentials}') {{ return 401; }}
            location = /v3/m/0 {{ return 200 'id,qty\\n1,5\\n'; }}"
        ),
    );
    let notify = |key: &str, url: &str| {
        let site = Site::new();
        site.feed("append", "");
        let served = site.serve(&format!(
            "{MAIL}mailgun_storage_url = 'http://127.0.0.1:{}'\n{key}",
            storage.port
        ));
        let stored = json!([{ "name": "a.csv", "url": url, "size": 11 }]).to_string();
        let fields = [("from", ERP), ("attachments", &stored)];
        let form = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs(fields)
            .finish();
        let status = answer(post(&served, "mailgun").body(form)).0;
        site.comes_to(if status == 200 { &["published"] } else { &[] });
        format!("{status} {}", site.call("trace", 0).stdout)
    };
    let (key, url) = (
        "mailgun_api_key = 'wintergreen'",
        "https://storage.api.mailgun.net/v3/m/0",
    );
    mentions(notify(key, url), &["200 "]);
    mentions(notify("", url), &["503 ", "mailgun_api_key", "forward()"]);
    mentions(
        notify("mailgun_api_key = 'spearmint'", url),
        &["503 ", "answered 401"],
    );
    mentions(
        notify(key, "https://mailgun.net.example/v3/m/0"),
        &["503 ", "is not at"],
    );
}

#[test]
fn a_mail_that_is_posted_after_a_newer_one_is_held() {
    let site = Site::new();
    site.feed("replace", "");
    let served = site.serve(MAIL);
    let post_dated = |date: &str, content: &str| {
        let mail = mime(
            ERP,
            &format!("Date: {date} 06:00:00 +0000\r\n"),
            "s.csv",
            content,
        );
        assert_eq!(answer(post(&served, "raw").body(mail)).0, 200);
    };
    post_dated("4 Mar 2020", A);
    eventually(|| site.statuses("history", 0) == ["published"]);
    post_dated("3 Mar 2020", B);
    eventually(|| site.statuses("history", 0).contains(&"held".to_owned()));
    let mut older = postmark("erp@acme.example", "1", "id,qty\n9,9\n");
    older["Date"] = "Mon, 2 Mar 2020 06:00:00 -04:00".into();
    older["Attachments"][0]["Name"] = "s.csv".into();
    assert_eq!(answer(post(&served, "postmark").json(&older)).0, 200);
    let count = "select count(*) from loadgate_loads where status = 'held'";
    eventually(|| site.rows(count) == ["2"]);
    assert_eq!(site.table(), ["1|5", "2|7"]);
}

#[test]
fn a_second_attachment_of_one_name_does_not_overwrite_one_that_waits_for_its_marker() {
    let site = Site::new();
    let control = "control = { location = 'marker', pattern = '(?<rows>\\d+)' }";
    site.feed(
        "replace",
        &format!("files.marker = '{{stem}}.ctl'\n{control}"),
    );
    let served = site.serve(MAIL);
    let attachments = [("s.csv", A), ("s.csv", B), ("s.ctl", "2")];
    let mail = mail_with(Mailbox::FROM_ACME, &attachments);
    assert_eq!(answer(post(&served, "raw").body(mail)).0, 200);
    site.comes_to(&["published"]);
    assert_eq!(site.table(), ["1|5", "2|7"]);
    mentions(&site.json("status", 0)["unmatched"], &["s.csv"]);
}
