//! A sender's `disk_bytes`, for each way of pushing.

use std::io::Write;
use std::net::TcpStream;

use super::sftp::{serve_with, sftp};
use crate::support::*;

const LIMIT: &str = "disk_bytes = 10_000";

/// Returns a file of one row, with a little more than this many bytes.
fn file(id: u8, bytes: usize) -> String {
    format!("id,qty\n{id},1{}\n", " ".repeat(bytes))
}

on_ledger_databases!(archived_files_count_and_a_push_past_the_limit_is_refused);

fn archived_files_count_and_a_push_past_the_limit_is_refused(site: &Site) {
    site.feed("append", "");
    let served = site.serve(&format!("{LIMIT}\n[mail]\npassword = 'sesame'"));
    site.write("a.csv", file(1, 6000));
    served.call("upload t=a.csv", 0);
    assert_eq!(served.verdict("b.csv", &file(2, 1000)), "200 published");

    let too_much = file(3, 4000);
    let (status, body) = served.put("c.csv", &too_much);
    assert_eq!(status, 507);
    mentions(body, &["disk_bytes"]);
    let of_unknown_size = reqwest::blocking::Body::new(std::io::Cursor::new(too_much.clone()));
    let put = served.as_acme("PUT /api/v1/feeds/t/files/c.csv");
    assert_eq!(answer(put.body(of_unknown_size)).0, 507);
    site.write("c.csv", &too_much);
    mentions(
        served.call("upload t=c.csv --retries 0", 1).stderr,
        &["disk_bytes"],
    );
    for name in ["c.csv", "unmatched.txt"] {
        let mail = format!(
            "From: erp@acme.example\r\nContent-Type: text/csv\r\n\
             Content-Disposition: attachment; filename={name}\r\n\r\n{too_much}"
        );
        let post = served.request("POST /api/v1/mail/raw");
        assert_eq!(
            answer(post.basic_auth("any", Some("sesame")).body(mail)).0,
            503
        );
    }
    mentions(site.call("trace", 0).stdout, &["a file was refused"]);

    assert_eq!(served.verdict("d.csv", &file(4, 2000)), "200 published");
    assert_eq!(site.table(), ["1|1", "2|1", "4|1"]);
}

#[test]
fn a_push_in_progress_counts_until_it_is_given_up() {
    let site = Site::new();
    site.feed("append", "");
    let served = site.serve(LIMIT);
    let mut first = TcpStream::connect(("127.0.0.1", served.port)).unwrap();
    let request = format!(
        "PUT /api/v1/feeds/t/files/a.csv HTTP/1.1\r\nauthorization: Bearer {}\r\n\
         expect: 100-continue\r\ncontent-length: 6000\r\n\r\n",
        served.token
    );
    first.write_all(request.as_bytes()).unwrap();
    // The server asks for the body once it has reserved room for it.
    first.peek(&mut [0]).unwrap();
    assert_eq!(served.put("b.csv", &file(2, 6000)).0, 507);
    drop(first);
    eventually(|| served.put("b.csv", &file(2, 6000)).0 == 200);
}

#[test]
#[ignore = "needs OpenSSH; scripts/test runs it"]
fn files_in_the_sftp_folder_count_until_the_sender_removes_them() {
    let site = Site::new();
    site.feed("append", "");
    let served = serve_with(&site, LIMIT);
    site.write("big", file(1, 6000));
    sftp(&served, "mkdir .hidden\nput big .hidden/big").exits(0);
    sftp(&served, "put big a.csv").exits(1);
    assert_eq!(served.put("a.csv", &file(1, 6000)).0, 507);
    sftp(&served, "rm .hidden/big\nput big a.csv").exits(0);
    site.comes_to(&["published"]);
}
