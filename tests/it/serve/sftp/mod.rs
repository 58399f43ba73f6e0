//! The SFTP server, with real clients.

mod host_keys;
mod interrupted;
mod writing;

use std::process::Command;

use russh_sftp::client::RawSftpSession;
use russh_sftp::protocol::{FileAttributes, OpenFlags};

use crate::support::*;

const OPTIONS: &str = "-F /dev/null -i key -oIdentitiesOnly=yes -oIdentityAgent=none \
    -oBatchMode=yes \
    -oStrictHostKeyChecking=accept-new -oUserKnownHostsFile=hosts -oPort=$SFTP_PORT";
/// A file's name may follow directly.
const CURL: &str = "curl -sSk -u acme:$TOKEN sftp://127.0.0.1:$SFTP_PORT/";
const RCLONE: &str = "rclone --config /dev/null --retries 1 --sftp-host 127.0.0.1 \
    --sftp-port $SFTP_PORT --sftp-user acme --sftp-key-file key";

fn create_key(site: &Site, path: &str, kind: &str) {
    let mut command = Command::new("ssh-keygen");
    command.args(["-q", "-N", "", "-t"]).args(kind.split(' '));
    Ran::of(command.arg("-f").arg(site.path(path))).exits(0);
}

/// Writes the sender's key and two files, and returns the line that lets the key sign in.
fn prepare_sender(site: &Site) -> String {
    create_key(site, "key", "ed25519");
    site.write("a.csv", A);
    site.write("b.csv", B);
    let key = fs_err::read_to_string(site.path("key.pub")).unwrap();
    format!("ssh_keys = '{}'", key.trim())
}

fn serve(site: &Site) -> Served<'_> {
    serve_with(site, "")
}

/// Starts the server. `toml` follows the keys of the sender `acme`.
pub(super) fn serve_with<'a>(site: &'a Site, toml: &str) -> Served<'a> {
    // A debug build is slow to create this key.
    fs_err::create_dir_all(site.path(".loadgate")).unwrap();
    create_key(site, ".loadgate/host_key_rsa", "rsa -b 2048");
    site.serve_with_sftp(&format!(
        "{}\n{toml}\n[senders.rival]",
        prepare_sender(site)
    ))
}

/// Returns a command that runs Python with a Paramiko client named `sftp`.
fn paramiko(code: &str) -> String {
    format!(
        "/usr/bin/python3 -c \"import os, paramiko; \
         link = paramiko.Transport(('127.0.0.1', int(os.environ['SFTP_PORT']))); \
         link.connect(username='acme', password=os.environ['TOKEN']); \
         sftp = link.open_sftp_client(); {code}\""
    )
}

fn lftp(commands: &str) -> String {
    format!(
        "lftp -c \"set sftp:connect-program 'ssh {OPTIONS}'; set net:max-retries 1; \
         open -u acme, sftp://127.0.0.1; {commands}\""
    )
}

pub(super) fn sftp(served: &Served, commands: &str) -> Ran {
    served.shell(&format!(
        "echo '{commands}' | sftp -b - {OPTIONS} acme@127.0.0.1"
    ))
}

on_ledger_databases!(
    #[ignore = "needs OpenSSH, curl, lftp, Paramiko and rclone; scripts/test runs it"]
    each_client_delivers
);

fn each_client_delivers(site: &Site) {
    site.feed("append", "");
    let served = serve(site);
    for n in 1..=7 {
        site.write(&format!("{n}.csv"), large(50, n));
    }
    sftp(
        &served,
        "put -p 1.csv\nput 2.csv 2.csv.filepart\nrename 2.csv.filepart 2.csv\nget 2.csv back\n\
         rm 1.csv",
    )
    .exits(0);
    assert_eq!(
        fs_err::read_to_string(site.path("back")).unwrap(),
        large(50, 2)
    );
    assert_eq!(
        served
            .shell(&format!("scp -q {OPTIONS} 3.csv acme@127.0.0.1:"))
            .exits(0)
            .stderr,
        ""
    );
    served
        .shell(&paramiko("sftp.put('4.csv', '/4.csv')"))
        .exits(0);
    mentions(
        served.shell(&lftp("put 5.csv; cls")).exits(0).stdout,
        &["3.csv", "5.csv"],
    );
    served.shell(&format!("{CURL} -T 6.csv")).exits(0);
    served
        .shell(&format!("{RCLONE} copy 7.csv :sftp:"))
        .exits(0);
    site.comes_to(&["published"; 7]);
    assert_eq!(site.rows("select count(*), sum(qty) from t"), ["350|1400"]);
}

#[test]
#[ignore = "needs OpenSSH; scripts/test runs it"]
fn a_sender_sees_only_its_own_folder_and_the_host_key_stays() {
    let site = Site::new();
    site.feed("replace", "");
    let mut served = serve(&site);
    sftp(&served, "put a.csv ../../../a.csv\nput a.csv stray.txt").exits(0);
    served.restart("");
    site.write("short.csv", "id,qty\n4,4\n");
    served
        .shell(&format!("scp {OPTIONS} short.csv acme@127.0.0.1:a.csv"))
        .exits(0);
    site.comes_to(&["published"; 2]);
    assert_eq!(site.table(), ["4|4"]);
    assert_eq!(site.json("status", 0)["unmatched"][0]["file"], "stray.txt");
    for refused in ["get /../../../../loadgate.toml", "ln -s /etc x", "rmdir /"] {
        sftp(&served, refused).exits(1);
    }
    mentions(
        served
            .shell(&format!("ssh {OPTIONS} acme@127.0.0.1 id"))
            .exits(1)
            .stderr,
        &["only SFTP"],
    );
    mentions(
        served
            .shell(&format!("ssh {OPTIONS} rival@127.0.0.1 id"))
            .exits(255)
            .stderr,
        &["Permission denied"],
    );
}

struct AcceptAnyHostKey;

impl russh::client::Handler for AcceptAnyHostKey {
    type Error = russh::Error;

    async fn check_server_key(
        &mut self,
        _: &russh::keys::PublicKeyOrCertificate,
    ) -> Result<bool, Self::Error> {
        Ok(true)
    }
}

/// Signs in, runs `work`, and drops the connection. Returns false if the sign-in fails.
fn session(served: &Served, user: &str, work: impl AsyncFnOnce(&RawSftpSession)) -> bool {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap()
        .block_on(async {
            let mut connection = russh::client::connect(
                Default::default(),
                ("127.0.0.1", served.sftp_port),
                AcceptAnyHostKey,
            )
            .await
            .unwrap();
            if !connection
                .authenticate_password(user, &served.token)
                .await
                .unwrap()
                .success()
            {
                return false;
            }
            let channel = connection.channel_open_session().await.unwrap();
            channel.request_subsystem(true, "sftp").await.unwrap();
            let sftp = RawSftpSession::new(channel.into_stream());
            sftp.init().await.unwrap();
            work(&sftp).await;
            true
        })
}

async fn write(sftp: &RawSftpSession, name: &str, pieces: &[std::ops::Range<usize>]) -> String {
    let handle = sftp
        .open(
            name,
            OpenFlags::WRITE | OpenFlags::CREATE,
            FileAttributes::empty(),
        )
        .await
        .unwrap()
        .handle;
    for piece in pieces {
        sftp.write(&handle, piece.start as u64, A[piece.clone()].into())
            .await
            .unwrap();
    }
    handle
}

#[test]
#[ignore = "needs OpenSSH; scripts/test runs it"]
fn a_file_counts_only_when_it_is_closed_whole_by_a_sender_with_a_valid_token() {
    let site = Site::new();
    site.feed("append", "");
    let served = serve(&site);
    assert!(!session(&served, "rival", async |_| ()));
    assert!(session(&served, "acme", async |sftp| drop(
        write(sftp, "cut.csv", &[0..7, 7..11]).await
    )));
    session(&served, "acme", async |sftp| {
        assert!(sftp.stat("cut.csv").await.is_err());
        assert!(
            sftp.close(write(sftp, "gap.csv", &[0..7, 11..15]).await)
                .await
                .is_err()
        );
        sftp.close(write(sftp, "a.csv", &[11..15, 0..7, 7..11]).await)
            .await
            .unwrap();
        let late = write(sftp, "late.csv", &[0..7, 7..11]).await;
        site.call("token revoke acme", 0);
        assert!(sftp.close(late).await.is_err());
    });
    site.comes_to(&["published"]);
    assert_eq!(site.table(), ["1|5", "2|7"]);
}

#[test]
#[ignore = "needs PostgreSQL and OpenSSH; scripts/test runs it"]
fn a_file_that_came_while_the_database_was_down_loads_after_a_kill() {
    let server = Server::start("");
    let site = Site::on(&server);
    site.feed("append", "");
    let mut served = serve(&site);
    server.run("pg_ctl -D data -m immediate -w stop");
    sftp(&served, "put a.csv").exits(0);
    sftp(&served, "put b.csv a.csv").exits(1);
    served.restart("");
    server.run("pg_ctl -D data -l log -w start");
    site.comes_to(&["published"]);
    assert_eq!(site.table(), ["1|5", "2|7"]);
}

#[test]
#[ignore = "needs OpenSSH; scripts/test runs it"]
fn a_file_that_waits_for_its_feed_is_not_replaced() {
    let site = Site::new();
    site.feed("append", "enabled = false");
    let served = serve(&site);
    sftp(&served, "put a.csv").exits(0);
    sftp(&served, "put b.csv a.csv").exits(1);
    site.feed("append", "");
    site.comes_to(&["published"]);
    assert_eq!(site.table(), ["1|5", "2|7"]);
}
