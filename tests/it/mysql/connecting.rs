//! Servers with other settings: TLS, small packets, and one that asks for a file.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::LazyLock;

use crate::support::*;

/// The authority `ca.crt` has signed `server.crt`, for 127.0.0.1, and `client.crt`.
static CERTIFICATES: LazyLock<Daemon> = LazyLock::new(|| {
    let request = "openssl req -x509 -newkey rsa:2048 -nodes -days 9";
    let issue = format!("{request} -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE");
    Daemon::folder_with(&format!(
        "{request} -subj /CN=ca -keyout ca.key -out ca.crt
        {request} -subj /CN=other -keyout other.key -out other.crt
        {issue} -subj /CN=server -addext subjectAltName=IP:127.0.0.1 -keyout server.key -out server.crt
        {issue} -subj /CN=client -keyout client.key -out client.crt"
    ))
});

/// Both take only TLS and packets of 1 MiB, and have `local_infile` unlike the shared servers.
static STRICT_MYSQL: LazyLock<MysqlServer> =
    LazyLock::new(|| MysqlServer::mysql(&strict_options("ON")));
static STRICT_MARIADB: LazyLock<MysqlServer> =
    LazyLock::new(|| MysqlServer::mariadb(&strict_options("OFF")));

fn strict_options(local_infile: &str) -> String {
    let folder = CERTIFICATES.folder.display();
    format!(
        "--ssl-ca={folder}/ca.crt --ssl-cert={folder}/server.crt --ssl-key={folder}/server.key \
        --require-secure-transport=ON --max-allowed-packet=1M --local-infile={local_infile}"
    )
}

tests_on!(on_mysql, "needs MySQL; scripts/test runs it", &super::Site::on_mysql(&super::STRICT_MYSQL);
    each_ssl_mode_does_what_it_says, rows_are_sent_in_packets_that_the_server_takes);
tests_on!(on_mariadb, "needs MariaDB; scripts/test runs it", &super::Site::on_mysql(&super::STRICT_MARIADB);
    each_ssl_mode_does_what_it_says, rows_are_sent_in_packets_that_the_server_takes);

/// Returns what `validate` says of a URL, which is nothing if it can connect.
fn problem_with(site: &Site, url: &str, keys: &str) -> String {
    site.write(
        "loadgate.toml",
        format!("[destination]\nurl = '{url}'\n{keys}"),
    );
    let ran = Ran::of(&mut site.command("validate --connect"));
    assert!(!ran.stderr.contains("winter"), "{}", ran.stderr);
    assert_eq!(ran.code == Some(0), ran.stderr.is_empty(), "{}", ran.stderr);
    ran.stderr
}

fn each_ssl_mode_does_what_it_says(site: &Site) {
    site.feed("append", "");
    copy_folder(&CERTIFICATES.folder, &site.path(""));
    let url = site.database.url();
    let with = |options: &str| problem_with(site, &format!("{url}{options}"), "");
    assert_eq!(with(""), "");
    assert_eq!(with("?ssl-mode=required"), "");
    assert_eq!(with("?ssl-mode=VERIFY_IDENTITY&ssl-ca=ca.crt"), "");
    assert_eq!(problem_with(site, &url, "ca_cert = 'ca.crt'"), "");
    mentions(with("?ssl-mode=DISABLED"), &["cannot connect"]);
    mentions(with("?ssl-ca=other.crt"), &["certificate"]);
    mentions(problem_with(site, &url, "tls = true"), &["certificate"]);
    mentions(
        problem_with(
            site,
            &url.replace("127.0.0.1", "localhost"),
            "ca_cert = 'ca.crt'",
        ),
        &["not valid for name"],
    );
    mentions(with("?ssl-mode=VERIFY_CA"), &["VERIFY_IDENTITY"]);
    mentions(with("?sslmode=require"), &["ssl-mode"]);
    mentions(with("?ssl-ca=absent.crt"), &["absent.crt does not exist"]);
    mentions(
        problem_with(site, &url.replace("green", "blue"), ""),
        &["Access denied"],
    );

    site.execute("create user certified identified by 'winter green' require x509; grant all on `site%`.* to certified");
    let url = url.replace("loader", "certified");
    mentions(problem_with(site, &url, ""), &["Access denied"]);
    assert_eq!(
        problem_with(
            site,
            &format!("{url}?ssl-cert=client.crt&ssl-key=client.key"),
            ""
        ),
        ""
    );
}

fn rows_are_sent_in_packets_that_the_server_takes(site: &Site) {
    site.feed("replace", "columns = { id = 'integer', qty = 'text' }");
    // Each of these characters takes two bytes on its way.
    let awkward = "\\'\t\n".repeat(250);
    let file = generated("id,qty", 3000, |n| format!("{n},\"x{awkward}x\""));
    site.send("a.csv", &file, "published");
    assert_eq!(
        site.rows("select count(*), max(qty), min(length(qty)) from t"),
        [format!("3000|x{awkward}x|1002")]
    );

    let long = format!("id,qty\n1,a\n2,{}\n", "\\".repeat(600_000));
    mentions(
        &site.send("b.csv", long, "failed")["reason"],
        &["line 3", "max_allowed_packet"],
    );
    assert_eq!(site.rows("select count(*) from t"), ["3000"]);
}

#[test]
#[ignore = "needs MariaDB; scripts/test runs it"]
fn tls_that_is_required_is_never_done_without() {
    let site = Site::mariadb();
    site.feed("append", "");
    let url = format!("{}?ssl-mode=REQUIRED", site.database.url());
    mentions(
        problem_with(&site, &url, ""),
        &["cannot connect", "secure connection"],
    );
}

#[test]
#[ignore = "needs MariaDB; scripts/test runs it"]
fn a_query_that_names_a_local_file_gets_none_of_it() {
    let site = Site::mariadb();
    site.execute("create table taken (line longtext)");
    site.write("private.txt", "wintergreen\n");
    site.feed("replace", "");
    let file = site.path("private.txt");
    let load_data = format!(
        "load data local infile '{}' into table taken",
        file.display()
    );
    site.process("p", &format!("after = 't'\nsql = \"{load_data}\""));
    site.deliver("a.csv", A);
    assert_eq!(site.ran("run", 0), "p");
    assert_eq!(site.rows("select count(*) from taken"), ["0"]);
}

/// Copies packets from `from` to `to`, each after `change` has seen its body.
fn relay_packets(mut from: TcpStream, mut to: TcpStream, mut change: impl FnMut(&mut Vec<u8>)) {
    let mut header = [0; 4];
    while from.read_exact(&mut header).is_ok() {
        let mut body = vec![0; u32::from_le_bytes(header) as usize & 0xff_ffff];
        from.read_exact(&mut body).unwrap();
        change(&mut body);
        header[..3].copy_from_slice(&body.len().to_le_bytes()[..3]);
        if to.write_all(&[&header[..], &body].concat()).is_err() {
            break;
        }
    }
    let _ = to.shutdown(std::net::Shutdown::Both);
}

#[test]
#[ignore = "needs MariaDB; scripts/test runs it"]
fn a_server_that_asks_for_another_file_gets_only_the_rows() {
    const ASKS_FOR_FILE: u8 = 0xfb;
    let site = Site::mariadb();
    site.write("private.txt", "8\t8\t8\n");
    let asked_for = site.path("private.txt").display().to_string();
    let (port, listener) = (
        MARIADB.daemon.port,
        TcpListener::bind("127.0.0.1:0").unwrap(),
    );
    let own_port = listener.local_addr().unwrap().port();
    let (sender, requests) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let server = TcpStream::connect(("127.0.0.1", port)).unwrap();
            let (from, to) = (client.try_clone().unwrap(), server.try_clone().unwrap());
            std::thread::spawn(move || relay_packets(from, to, |_| {}));
            let (asked_for, sender) = (asked_for.clone(), sender.clone());
            let ask = move |body: &mut Vec<u8>| {
                if *body == [&[ASKS_FOR_FILE][..], b"rows"].concat() {
                    *body = [&[ASKS_FOR_FILE], asked_for.as_bytes()].concat();
                    sender.send(()).unwrap();
                }
            };
            std::thread::spawn(move || relay_packets(server, client, ask));
        }
    });
    let setting = site.database.setting();
    site.write(
        "loadgate.toml",
        setting.replace(&port.to_string(), &own_port.to_string()),
    );
    site.feed("append", "");
    site.send("a.csv", A, "published");
    assert_eq!(
        (requests.try_iter().count(), site.table()),
        (1, vec!["1|5".into(), "2|7".into()])
    );
}

#[test]
fn a_url_that_cannot_work_is_explained_without_its_password() {
    let site = Site::new();
    site.feed("append", "");
    let port = free_port();
    for (url, words) in [
        (
            format!("mysql://u:winter@127.0.0.1:{port}/d"),
            "cannot connect",
        ),
        (
            format!("mysql://u:winter@127.0.0.1:{port}"),
            "a user and a database",
        ),
        (
            format!("mysql://u:winter@127.0.0.1:{port}/d?ssl-cert=loadgate.toml"),
            "ssl-key",
        ),
    ] {
        mentions(problem_with(&site, &url, ""), &[words]);
    }
}
