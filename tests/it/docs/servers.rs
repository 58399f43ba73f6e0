//! Runs the pages whose examples need a server. Each test sets the variables that its page asks for.

use std::os::unix::fs::PermissionsExt;

use super::examples::{empty_folder, run_commands};
use super::page::Page;
use crate::support::*;

const SALES: &str = "id,amount\n1,10\n";

/// Defines a test for each page, and lists the pages so that `examples.rs` leaves them out.
macro_rules! pages_with_servers {
    ($($path:literal => $name:ident, $why:literal;)*) => {
        pub const PAGES_WITH_SERVERS: &[&str] = &[$($path),*];

        mod the_example_runs {
            $(
                #[test]
                #[ignore = $why]
                fn $name() { super::$name(&super::Page::parse($path)) }
            )*
        }
    };
}

pages_with_servers! {
    "docs/postgres.md" => on_postgres, "needs PostgreSQL; scripts/test runs it";
    "docs/mysql.md" => on_mysql, "needs MySQL; scripts/test runs it";
    "docs/duckdb.md" => on_duckdb, "needs DuckDB; scripts/test runs it";
    "docs/trino.md" => on_trino, "needs Trino; scripts/test runs it";
    "docs/buckets.md" => with_a_bucket, "needs MinIO; scripts/test runs it";
    "docs/sources.md" => with_an_sftp_source, "needs OpenSSH; scripts/test runs it";
    "docs/mail.md" => with_a_mailbox, "needs Dovecot; scripts/test runs it";
    "docs/sending.md" => as_a_sender, "needs curl and OpenSSH; scripts/test runs it";
}

#[track_caller]
fn run_in(site: &Site, page: &Page, variables: &[(&str, &str)]) {
    if let Err(fault) = run_commands(page, site, variables) {
        panic!("{fault}");
    }
}

/// Runs a page that has no SQL, in an empty folder.
#[track_caller]
fn run(page: &Page, variables: &[(&str, &str)]) {
    assert_eq!(page.runnable("sql").count(), 0, "nothing runs this SQL");
    run_in(&empty_folder(), page, variables);
}

/// Returns one of the settings with which a source reaches its test server.
fn setting(remote: &impl Remote, key: &str) -> String {
    let settings: toml::Table = remote.keys(remote.port()).parse().unwrap();
    settings[key].as_str().unwrap().to_owned()
}

/// Runs a page with the AWS variables that lead to this prefix's server.
#[track_caller]
fn run_with_s3(page: &Page, prefix: &Prefix, variables: &[(&str, &str)]) {
    let [endpoint, key, secret] =
        ["endpoint", "access_key_id", "secret_access_key"].map(|key| setting(prefix, key));
    let aws = [
        ("AWS_ENDPOINT_URL", endpoint.as_str()),
        ("AWS_ACCESS_KEY_ID", &key),
        ("AWS_SECRET_ACCESS_KEY", &secret),
    ];
    run(page, &[&aws, variables].concat());
}

fn on_postgres(page: &Page) {
    let url = Site::postgres().database.url();
    run_in(&empty_folder(), page, &[("DATABASE_URL", &url)]);

    SHARED
        .admin("postgres")
        .batch_execute("CREATE DATABASE warehouse")
        .unwrap();
    let mut admin = SHARED.admin("warehouse");
    let granted_objects = "CREATE SCHEMA imports; CREATE SCHEMA sales;
        CREATE TABLE sales.orders (id serial); CREATE TABLE sales.order_lines (id int)";
    admin.batch_execute(granted_objects).unwrap();
    for block in page.runnable("sql") {
        admin.batch_execute(&block.text).unwrap();
    }
}

fn on_mysql(page: &Page) {
    let site = Site::mysql();
    let url = site.database.url();
    run_in(&empty_folder(), page, &[("DATABASE_URL", &url)]);
    for block in page.runnable("sql") {
        site.execute(&block.text);
    }
}

fn on_duckdb(page: &Page) {
    run(page, &[("LOADGATE_DUCKDB_LIBRARY", &DuckdbFile::library())]);
}

fn on_trino(page: &Page) {
    let site = Site::trino();
    let lake = site.lake();
    let (url, staging) = (lake.url(), setting(&lake.staging, "url"));
    let variables = [("TRINO_URL", url.as_str()), ("STAGING_URL", &staging)];
    run_with_s3(page, &lake.staging, &variables);
}

fn with_a_bucket(page: &Page) {
    let prefix = Prefix::new();
    run_with_s3(page, &prefix, &[("BUCKET_URL", &setting(&prefix, "url"))]);
}

fn with_an_sftp_source(page: &Page) {
    let server = Sftp::new();
    server.put("sales_20260314.csv", SALES);
    run(
        page,
        &[
            ("SFTP_URL", &setting(&server, "url")),
            ("SFTP_PASSWORD", &setting(&server, "password")),
            ("SFTP_HOST_KEY", &setting(&server, "host_key")),
        ],
    );
}

fn with_a_mailbox(page: &Page) {
    let mailbox = Mailbox::new();
    let headers = format!(
        "Authentication-Results: mx.example; dkim=pass header.d=acme.example\r\n{}",
        Mailbox::FROM_ACME
    );
    mailbox.deliver(&mail_with(&headers, &[("sales_20260314.csv", SALES)]));
    run(
        page,
        &[
            ("IMAP_URL", &setting(&mailbox, "url")),
            ("IMAP_PASSWORD", &setting(&mailbox, "password")),
            ("SSL_CERT_FILE", &setting(&mailbox, "ca_cert")),
        ],
    );
}

fn as_a_sender(page: &Page) {
    let sender = empty_folder();
    let keygen = ["-q", "-t", "ed25519", "-N", "", "-f", "key"];
    let mut command = std::process::Command::new("ssh-keygen");
    Ran::of(command.args(keygen).current_dir(sender.path(""))).exits(0);
    // OpenSSH ignores $HOME, so a wrapper keeps it away from this machine's own keys and hosts.
    let wrapper = "#!/bin/sh\nPATH=${PATH#*:} exec sftp -F none -i key -o IdentitiesOnly=yes \
        -o BatchMode=yes -o UserKnownHostsFile=known_hosts -o StrictHostKeyChecking=accept-new \"$@\"\n";
    sender.write(".home/bin/sftp", wrapper);
    let executable = PermissionsExt::from_mode(0o755);
    fs_err::set_permissions(sender.path(".home/bin/sftp"), executable).unwrap();

    let site = Site::new();
    let contract = "files.pattern = 'sales_{%Y%m%d}.csv'\n\
        columns = { id = 'integer', amount = 'integer' }";
    site.named_feed("sales", "append", contract);
    let key = fs_err::read_to_string(sender.path("key.pub")).unwrap();
    let served = site.serve_with_sftp(&format!(
        "[senders.shop]\nfeeds = 'sales'\nrequire_rename = true\nssh_keys = '{}'",
        key.trim()
    ));
    let sftp_url = format!("sftp://shop@127.0.0.1:{}", served.sftp_port);
    run_in(
        &sender,
        page,
        &[
            ("LOADGATE_SERVER", &served.url()),
            ("LOADGATE_TOKEN", &site.token("shop")),
            ("SFTP_URL", &sftp_url),
        ],
    );
    site.comes_to(&["published"; 3]);
}
