//! Delivery by HTTP `PUT`, its permissions and its limits.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::support::*;

on_ledger_databases!(
    #[ignore = "needs curl; scripts/test runs it"]
    a_put_is_answered_with_the_status_of_its_load,
    many_senders_at_once_lose_nothing
);

fn a_put_is_answered_with_the_status_of_its_load(site: &Site) {
    site.feed("append", DATED);
    let served = site.serve("");
    site.write("t_20260301.csv", A);
    let curl = "curl -sSf -T t_20260301.csv -H \"Authorization: Bearer $TOKEN\" \
        http://127.0.0.1:$PORT/api/v1/feeds/t/files/";
    mentions(
        served.shell(curl).exits(0).stdout,
        &["\"published\"", "\"2026-03-01\""],
    );
    assert_eq!(served.verdict("t_20260301.csv", A), "200 skipped");
    assert_eq!(served.verdict("t_20260302.csv", "id\n1\n"), "422 refused");
    assert_eq!(
        reject_lines(&served.put("t_20260303.csv", "id,qty\n1,x\n").1["loads"][0]),
        [2]
    );
    assert_eq!(site.table(), ["1|5", "2|7"]);
    assert_eq!(
        site.rows("select distinct sender from loadgate_loads"),
        ["acme"]
    );
}

fn many_senders_at_once_lose_nothing(site: &Site) {
    site.feed("append", "");
    let served = site.serve("");
    std::thread::scope(|scope| {
        for n in 0..30 {
            let served = &served;
            scope.spawn(move || {
                assert_eq!(
                    served.verdict(&format!("{n}.csv"), &format!("id,qty\n{n},1\n")),
                    "200 published"
                )
            });
        }
    });
    assert_eq!(
        site.rows("select count(distinct id), count(*) from t"),
        ["30|30"]
    );
}

#[test]
fn a_sender_reaches_only_what_is_its_own() {
    let site = Site::new();
    site.feed("append", "");
    site.named_feed("payroll", "append", "files.pattern = 'pay*.txt'");
    site.load("pay.txt", A, "--feed payroll", "published");
    let served = site.serve("[senders.rival]\nfeeds = 't'");
    let rival = site.token("rival");
    let admin = site.token("ops --admin");
    served.put("a.csv", A);
    let status = |token: &str, line| answer(served.request(line).bearer_auth(token)).0;
    for (line, expected) in [
        ("GET /api/v1/loads/1", [403, 403, 200, 401]),
        ("GET /api/v1/loads/2", [200, 403, 200, 401]),
        ("GET /api/v1/loads/9", [404, 404, 404, 401]),
        ("PUT /api/v1/feeds/payroll/files/x", [403, 403, 422, 401]),
        ("PUT /api/v1/feeds/none/files/x", [403, 403, 404, 401]),
        ("PUT /api/v1/feeds/t/files/..%2Fx.csv", [400, 400, 400, 401]),
    ] {
        assert_eq!(
            [&served.token, &rival, &admin, "lg_0"].map(|token| status(token, line)),
            expected,
            "{line}"
        );
    }
    for line in ["GET /api/v1/status", "GET /metrics"] {
        let seen = |token| {
            answer(served.request(line).bearer_auth(token))
                .1
                .to_string()
                .contains("payroll")
        };
        assert_eq!(
            ([&rival, &admin].map(seen), answer(served.request(line)).0),
            ([false, true], 401)
        );
    }
    mentions(
        text(&answer(served.as_acme("GET /metrics")).1),
        &["loadgate_rows_loaded{feed=\"t\",status=\"published\"} 2\n"],
    );

    let stored = |file: &String| {
        String::from_utf8_lossy(&fs_err::read(site.path(file)).unwrap_or_default()).contains(&rival)
    };
    assert!(!site.files("").iter().any(stored));
    site.call("token revoke rival", 0);
    assert_eq!(status(&rival, "GET /api/v1/status"), 401);
    assert!(!site.call("token list", 0).stdout.contains("rival"));
}

fn send_raw(served: &Served, request: &str) -> TcpStream {
    let mut stream = TcpStream::connect(("127.0.0.1", served.port)).unwrap();
    stream
        .write_all(request.replace("TOKEN", &served.token).as_bytes())
        .unwrap();
    stream
}

fn read_reply(mut stream: TcpStream) -> String {
    let mut text = String::new();
    let _ = stream.read_to_string(&mut text);
    text
}

const TRUNCATED_PUT: &str = "PUT /api/v1/feeds/t/files/a.csv HTTP/1.1\r\nhost: x\r\n\
    authorization: Bearer TOKEN\r\ncontent-length: 99\r\n\r\nid,qty\n1,1\n";

#[test]
fn damaged_cut_and_oversized_files_are_not_kept() {
    let site = Site::new();
    site.feed("append", "");
    let served = site.serve("[limits]\nupload_bytes = 100\nidle_timeout = '1s'");
    let put = |crc: u32| {
        answer(
            served
                .as_acme("PUT /api/v1/feeds/t/files/a.csv")
                .header("X-Checksum-CRC32", format!("{crc:X}"))
                .body(A),
        )
        .0
    };
    assert_eq!(put(7), 400);
    mentions(
        read_reply(send_raw(&served, TRUNCATED_PUT)),
        &["400", "idle_timeout"],
    );
    drop(send_raw(&served, TRUNCATED_PUT));
    assert_eq!(read_reply(send_raw(&served, "GET /hea")).len(), 0);
    mentions(served.put("a.csv", &large(10, 1)).1, &["upload_bytes"]);
    let unsized_body = reqwest::blocking::Body::new(std::io::repeat(b'1').take(101));
    assert_eq!(
        answer(
            served
                .as_acme("PUT /api/v1/feeds/t/files/a.csv")
                .body(unsized_body)
        )
        .0,
        413
    );
    assert_eq!(put(crc32fast::hash(A.as_bytes())), 200);
    site.comes_to(&["published"]);
}

#[test]
fn hundreds_of_senders_are_all_taken_while_slow_ones_go_on() {
    let site = Site::new();
    site.feed("append", "");
    let served = site.serve("");
    let send = |id: usize, missing: usize| {
        let rows = format!("id,qty\n{id},1\n");
        let request = format!(
            "PUT /api/v1/feeds/t/files/{id}.csv HTTP/1.1\r\nhost: x\r\nconnection: close\r\n\
            authorization: Bearer TOKEN\r\ncontent-length: {}\r\n\r\n{rows}",
            rows.len() + missing
        );
        send_raw(&served, &request)
    };
    let _unfinished: Vec<_> = (1000..1010).map(|id| send(id, 1)).collect();
    let senders: Vec<_> = (0..300).map(|id| send(id, 0)).collect();
    assert_eq!(answer(served.request("GET /readyz")).0, 200);
    for sender in senders {
        mentions(read_reply(sender), &["200 OK", "published"]);
    }
    assert_eq!(
        site.rows("select count(*), count(distinct id) from t"),
        ["300|300"]
    );
}

#[test]
fn connections_and_failed_sign_ins_are_limited() {
    let site = Site::new();
    let served = site.serve("[limits]\nconnections = 8\nfailed_sign_ins = 2");
    let wrong = || answer(served.request("GET /api/v1/status").bearer_auth("wrong")).0;
    assert_eq!(
        [
            wrong(),
            wrong(),
            wrong(),
            answer(served.as_acme("GET /api/v1/status")).0
        ],
        [401, 401, 429, 200]
    );
    let _idle = [(); 8].map(|()| send_raw(&served, ""));
    let get = |path: &str| {
        read_reply(send_raw(
            &served,
            &format!("GET {path} HTTP/1.1\r\nhost: x\r\n\r\n"),
        ))
    };
    mentions(get("/readyz"), &["503", "too many connections"]);
    mentions(get("/healthz"), &["200 OK", "\"ok\""]);
}

#[cfg(unix)]
#[test]
fn token_files_that_are_slow_to_read_hold_up_no_other_request() {
    use sha2::{Digest, Sha256};

    let site = Site::new();
    let served = site.serve("");
    // The server has two async threads. Each of these reads lasts until its pipe is closed.
    let _reads = ["one", "two"].map(|token| {
        let pipe = format!(".loadgate/tokens/{}", hex::encode(Sha256::digest(token)));
        served.shell(&format!("mkfifo {pipe}")).exits(0);
        let request =
            format!("GET /api/v1/status HTTP/1.1\r\nauthorization: Bearer {token}\r\n\r\n");
        let connection = send_raw(&served, &request);
        (connection, fs_err::File::create(site.path(&pipe)).unwrap())
    });
    let status = served.as_acme("GET /api/v1/status");
    assert_eq!(
        answer(status.timeout(std::time::Duration::from_secs(60))).0,
        200
    );
}

#[test]
fn a_pushed_set_waits_for_its_marker() {
    let site = Site::new();
    site.feed(
        "append",
        &format!("{DATED}\nfiles.marker = 't_{{%Y%m%d}}.done'"),
    );
    let served = site.serve("");
    let (status, body) = served.put("t_20260301.csv", A);
    assert_eq!(
        (status, text(&body["waiting"][0]["reason"])),
        (202, "waiting for its marker t_{%Y%m%d}.done".into())
    );
    assert_eq!(served.verdict("t_20260301.done", ""), "200 published");
}

#[test]
fn every_documented_route_answers_and_every_schema_is_there() {
    let site = Site::new();
    let served = site.serve("");
    let document = answer(served.as_acme("GET /api/v1/openapi.json")).1;
    for (path, methods) in document["paths"].as_object().unwrap() {
        for method in methods.as_object().unwrap().keys() {
            let status = answer(served.request(&format!("{} {path}", method.to_uppercase()))).0;
            let is_open = ["/healthz", "/readyz"].contains(&path.as_str());
            assert_eq!(status, if is_open { 200 } else { 401 }, "{path}");
        }
    }
    let text = document.to_string();
    let references: Vec<_> = text
        .split("\"#")
        .skip(1)
        .map(|tail| tail.split('"').next().unwrap())
        .collect();
    assert!(
        references.len() > 20
            && references
                .iter()
                .all(|pointer| document.pointer(pointer).is_some())
    );
}

#[test]
#[ignore = "needs openssl; scripts/test runs it"]
fn the_server_uses_tls_with_a_certificate_and_picks_up_a_renewal() {
    let site = Site::new();
    site.feed("append", "");
    site.write("a.csv", A);
    let mut served = site.serve("");
    let renew = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout \
        key.pem -out cert.pem -subj /CN=t \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    served
        .shell(&format!(
            "{renew}; printf '\\ntls_cert = \"cert.pem\"\\ntls_key = \"key.pem\"' >> loadgate.toml"
        ))
        .exits(0);
    served.restart("");
    let upload = format!("upload t=a.csv --server https://127.0.0.1:{}", served.port);
    mentions(served.call(&upload, 2).stderr, &["--ca-cert"]);
    served.shell(renew).exits(0);
    served.call(&format!("{upload} --ca-cert cert.pem"), 0);
    assert_eq!(site.table().len(), 2);
}

#[test]
fn a_name_cannot_choose_someone_elses_table_and_is_warned_of_if_it_lacks_its_date() {
    let site = Site::new();
    site.execute(
        "create table payroll (id integer, qty integer); insert into payroll values (9, 9)",
    );
    site.feed(
        "replace",
        "files.pattern = 'e-{entity}.csv'\ntable.name = '{entity}'",
    );
    site.named_feed("t2", "append", DATED);
    let served = site.serve("");
    assert_eq!(
        ["e-payroll.csv", "e-own.csv"].map(|name| served.verdict(name, A)),
        ["422 refused", "200 published"]
    );
    assert_eq!(
        (
            served.verdict("e-own.csv", B),
            site.rows("select id from payroll")
        ),
        ("200 published".into(), vec!["9".into()])
    );
    let undated = answer(
        served
            .as_acme("PUT /api/v1/feeds/t2/files/t_2026-03-01.csv")
            .body(A),
    )
    .1;
    mentions(
        &undated["loads"][0]["warnings"],
        &["not like t_{%Y%m%d}*.csv"],
    );
}

#[test]
fn a_token_whose_file_is_damaged_is_not_taken_for_revoked() {
    let site = Site::new();
    site.feed("append", "");
    let served = site.serve("");
    let path = format!(".loadgate/tokens/{}", site.files(".loadgate/tokens")[0]);
    let original = fs_err::read(site.path(&path)).unwrap();
    site.write(&path, "{");
    assert_eq!(served.put("a.csv", A).0, 503);
    mentions(served.log(), &["token file", "is damaged"]);
    site.write(&path, original);
    assert_eq!(served.verdict("a.csv", A), "200 published");
}

#[test]
fn a_correction_whose_name_nearly_fits_the_pattern_does_not_double_its_day() {
    let site = Site::new();
    site.feed("append", "files.pattern = 't_{%Y%m%d}.csv'");
    let served = site.serve("");
    assert_eq!(served.verdict("t_20260302.csv", A), "200 published");
    for name in ["t_20260302%20(1).csv", "t_20260302_v2.csv"] {
        let (status, body) = served.put(name, B);
        assert_eq!(status, 400);
        mentions(body, &["rename the file"]);
    }
    assert_eq!(site.table(), ["1|5", "2|7"]);
}
