//! Reaching Trino, and setting it up wrongly.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use crate::support::*;

fn token(key: &str) -> String {
    let claims = [r#"{"alg":"HS256"}"#, r#"{"sub":"loader"}"#]
        .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part))
        .join(".");
    let key = ring::hmac::Key::new(ring::hmac::HMAC_SHA256, key.as_bytes());
    format!(
        "{claims}.{}",
        BASE64_URL_SAFE_NO_PAD.encode(ring::hmac::sign(&key, claims.as_bytes()))
    )
}

#[test]
#[ignore = "needs Trino; scripts/test runs it"]
fn a_password_or_a_token_goes_by_tls_and_is_never_shown() {
    let site = Site::trino();
    site.feed("append", "");
    let lake = site.lake();
    let trusted = format!(
        "destination.ca_cert = '{}/cert.pem'",
        TRINO.coordinator.folder.display()
    );
    let run = |user: &str, keys: &str, secret: &str, exit| {
        let url = format!(
            "trino://{user}@127.0.0.1:{}/lake/{}",
            TRINO.tls_port, lake.staging.name
        );
        site.write(
            "loadgate.toml",
            format!("destination.url = '{url}'\n{}{keys}", lake.staging_keys()),
        );
        let ran = Ran::of(site.command("run").env("SECRET", secret)).exits(exit);
        assert!(
            !(ran.stdout + &ran.stderr + &site.rows("select reason from loadgate_loads").concat())
                .contains(secret)
        );
        ran.stderr
    };
    site.deliver("a.csv", A);
    mentions(
        run("loader:${SECRET}", "", "open/sesame", 1),
        &["certificate"],
    );
    mentions(
        run("loader:${SECRET}", &trusted, "open/barley", 1),
        &["401", "password"],
    );
    mentions(
        run(
            "loader:${SECRET}",
            "destination.tls = false",
            "open/sesame",
            2,
        ),
        &["only by TLS"],
    );
    run("loader:${SECRET}", &trusted, "open/sesame", 0);

    site.deliver("b.csv", B);
    let keys = format!("{trusted}\ndestination.token = '${{SECRET}}'");
    mentions(
        run(
            "loader",
            &keys,
            &token("another key, which signs no good token at all"),
            1,
        ),
        &["401"],
    );
    run(
        "loader",
        &keys,
        &token("the key that signs the tokens of the tests"),
        0,
    );
    assert_eq!(site.table().len(), 4);
}

#[test]
#[ignore = "needs Trino; scripts/test runs it"]
fn a_file_is_kept_and_its_failure_recorded_while_trino_is_down() {
    let site = Site::trino();
    site.feed("append", "");
    let elsewhere = site.lake().settings().replacen(
        &TRINO.coordinator.port.to_string(),
        &free_port().to_string(),
        1,
    );
    site.write("loadgate.toml", format!("{elsewhere}\nnetwork.retries = 0"));
    mentions(
        &site.send("a.csv", A, "failed")["reason"],
        &["Trino at 127.0.0.1"],
    );
    assert_eq!(site.state(), "failed");
    site.settings("");
    site.one("run", "a.csv", "published");
}

#[test]
#[ignore = "needs Trino; scripts/test runs it"]
fn what_trino_cannot_do_is_a_configuration_error() {
    let site = Site::trino();
    let good = site.lake().settings();
    for (settings, cause) in [
        (
            good.replace("destination.staging_catalog = 'stage'", ""),
            "needs `staging_catalog`",
        ),
        (good.replace("'stage'", "'lake'"), "with the hive connector"),
        (good.replace("/lake/", "/stage/"), "has the hive connector"),
        (good.replace("/lake/", "/"), "one catalog and one schema"),
        (
            format!("{good}\nledger.url = 'trino://x@y/z/w'"),
            "the ledger cannot be in",
        ),
        (
            "ledger.url = 'sqlite:other.db'".to_owned(),
            "only for MySQL, DuckDB or Trino",
        ),
    ] {
        site.write("loadgate.toml", settings);
        mentions(site.call("validate --connect", 2).stderr, &[cause]);
    }
    site.settings("");
    site.feed("append", "columns = { id = 'decimal(40,2)' }");
    mentions(
        site.call("run", 2).stderr,
        &["feeds/t.toml", "at most 38 digits"],
    );
    site.feed("append", "table.partition_by = 'month(id)'");
    mentions(
        site.call("run", 2).stderr,
        &["`id` is integer, which has no month"],
    );

    site.feed(
        "append",
        "files.pattern = '{name}.csv'\ntable.name = '{name}'",
    );
    site.process(
        "p",
        "after = 't'\nsql = 'start transaction; delete from a; commit'",
    );
    site.deliver("a.csv", A);
    site.deliver("b.csv", B);
    mentions(
        site.call("run", 2).stderr,
        &["processes/p.toml", "commits by itself"],
    );
    site.process("p", "after = 't'\nsql = 'delete from a; use other'");
    mentions(site.call("run", 1).stderr, &["USE would have no effect"]);
    mentions(site.call("replay t", 2).stderr, &["2 tables", "--table"]);
    site.execute("drop table a");
    site.call("replay t --table a", 0);
    assert_eq!(site.rows("select count(*) from a"), ["2"]);
}

#[test]
#[ignore = "needs Trino; scripts/test runs it"]
fn rows_can_be_staged_in_a_folder() {
    let site = Site::trino();
    let keys = "destination.staging_catalog = 'local'\ndestination.staging_location = 'staged'";
    site.write(
        "loadgate.toml",
        format!("destination.url = '{}'\n{keys}", site.lake().url()),
    );
    site.feed(
        "replace",
        "checks = [{ kind = 'sql', query = 'select id from {new} where qty > 8' }]",
    );
    site.write("b.csv", B);
    site.call("validate b.csv --feed t", 3);
    site.send("a.csv", A, "published");
    assert_eq!((site.table().len(), site.files("staged")), (2, vec![]));
}

#[test]
#[ignore = "needs Trino; scripts/test runs it"]
fn a_project_moves_to_trino_with_its_history() {
    let site = Site::new();
    let lake = Site::trino();
    site.feed("upsert", "table.key = 'id'");
    site.send("a.csv", A, "published");
    site.send("b.csv", B, "published");
    site.write("loadgate.toml", lake.lake().staging_keys());
    site.call(
        &format!("replay t --destination {}", lake.database.url()),
        0,
    );
    assert_eq!(lake.table(), site.table());
    lake.execute("drop table t");

    site.write(
        "loadgate.toml",
        format!(
            "{}\nledger.url = 'sqlite:warehouse.db'",
            lake.lake().settings()
        ),
    );
    mentions(
        &site.send("early.csv", "id,qty\n1,5\n", "published")["warnings"],
        &["`loadgate replay t`"],
    );
    site.call("replay t", 0);
    site.send("again.csv", B, "skipped");
    site.send("c.csv", "id,qty\n3,0\n", "published");
    site.call("rollback t", 0);
    assert_eq!(lake.table(), ["1|5", "2|8", "3|9"]);
}

#[test]
fn a_busy_gateway_is_asked_again_only_when_it_says() {
    let site = Site::new();
    let gateway = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    site.settings(&format!(
        "[destination]\nurl = 'trino://loader@{}/lake/s'\n\
         staging_catalog = 'stage'\nstaging_location = 'staged'",
        gateway.local_addr().unwrap()
    ));
    let began = std::time::Instant::now();
    let validate = site.start("validate --connect", "");
    answer_request(&gateway, "429 Too Many Requests\r\nretry-after: 2");
    answer_request(&gateway, "503 Busy\r\nretry-after: 3600");
    assert!(began.elapsed().as_secs() >= 2);
    mentions(Ran::wait(validate).exits(1).stderr, &["503", "3600s"]);
}
