//! A running `loadgate serve`, and short ways to call it.

use std::process::{Child, Command, Stdio};

use reqwest::blocking::{Client, RequestBuilder};
use serde_json::Value;

use super::{Ran, Site, eventually, free_port, text};

pub const ACME: &str =
    "[senders.acme]\nfeeds = 't*'\ntables = 'stg_*'\npurge = true\nemails = '*@acme.example'\n";

pub struct Served<'a> {
    pub site: &'a Site,
    pub port: u16,
    /// It is 0 unless the server was started by [`Site::serve_with_sftp`].
    pub sftp_port: u16,
    /// The token of the sender `acme`.
    pub token: String,
    /// Variables that the server gets when it is next started.
    pub variables: Vec<(&'static str, String)>,
    child: Option<Child>,
}

impl Site {
    /// Starts the server. `toml` follows the keys of the sender `acme` in `loadgate.toml`, so it
    /// may start with more keys for that sender.
    pub fn serve(&self, toml: &str) -> Served<'_> {
        self.start_server(toml, 0)
    }

    /// Starts the server as [`Site::serve`] does, with SFTP too. That takes seconds if it has to
    /// create its RSA key.
    pub fn serve_with_sftp(&self, toml: &str) -> Served<'_> {
        self.start_server(toml, free_port())
    }

    fn start_server(&self, toml: &str, sftp_port: u16) -> Served<'_> {
        let mut served = Served {
            site: self,
            port: free_port(),
            sftp_port,
            token: String::new(),
            variables: Vec::new(),
            child: None,
        };
        served.configure(toml);
        served.token = self.token("acme");
        served.start("");
        served
    }

    pub fn token(&self, args: &str) -> String {
        self.call(&format!("token add {args}"), 0)
            .stdout
            .trim()
            .to_owned()
    }

    /// Waits until the ledger's loads have these statuses.
    #[track_caller]
    pub fn comes_to(&self, statuses: &[&str]) {
        let began = std::time::Instant::now();
        let mut found = Vec::new();
        eventually(|| {
            found = self.statuses("history", 0);
            found == statuses || began.elapsed().as_secs() > 40
        });
        assert_eq!(found, statuses, "{}", self.call("trace", 0).stdout);
    }
}

/// Returns an HTTP client that uses no proxy and follows no redirect.
pub fn http() -> Client {
    #[allow(deprecated, reason = "the program uses it")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let client = Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .redirect(reqwest::redirect::Policy::none());
    client.timeout(None).build().unwrap()
}

/// Sends a request. Returns the status, and the body as JSON or else as a string.
pub fn answer(request: RequestBuilder) -> (u16, Value) {
    let reply = request.send().unwrap();
    let status = reply.status().as_u16();
    let body = reply.text().unwrap();
    (status, serde_json::from_str(&body).unwrap_or(body.into()))
}

impl Served<'_> {
    pub fn configure(&self, toml: &str) {
        let Self {
            port, sftp_port, ..
        } = self;
        let sftp = match sftp_port {
            0 => String::new(),
            _ => format!("sftp_listen = '127.0.0.1:{sftp_port}'\n"),
        };
        let server = format!("[server]\nlisten = '127.0.0.1:{port}'\n{sftp}poll_seconds = 0.2");
        self.site.settings(&format!("{ACME}{toml}\n{server}"));
    }

    pub fn start(&mut self, failpoints: &str) {
        let log = fs_err::File::create(self.site.path("serve.log"))
            .unwrap()
            .into_parts()
            .0;
        let mut command = self.site.command("serve");
        command
            .env("FAILPOINTS", failpoints)
            .envs(self.variables.clone())
            .stdin(Stdio::piped())
            .stdout(log.try_clone().unwrap())
            .stderr(log);
        self.child = Some(command.spawn().unwrap());
        eventually(|| self.log().contains("Serving") || self.has_ended());
        assert!(self.log().contains("Serving"), "{}", self.log());
    }

    pub fn log(&self) -> String {
        fs_err::read_to_string(self.site.path("serve.log")).unwrap()
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.as_mut().unwrap().try_wait().unwrap().is_some()
    }

    /// Lets the server continue from every failpoint at which it waits.
    pub fn release(&mut self) {
        self.child.as_mut().unwrap().stdin.take();
    }

    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = (child.kill(), child.wait());
        }
    }

    pub fn restart(&mut self, failpoints: &str) {
        self.kill();
        self.start(failpoints);
    }

    /// Sends SIGTERM, and returns the exit code.
    pub fn terminate(&mut self) -> Option<i32> {
        self.signal("TERM");
        self.child.take().unwrap().wait().unwrap().code()
    }

    pub fn process_id(&self) -> u32 {
        self.child.as_ref().unwrap().id()
    }

    pub fn signal(&self, name: &str) {
        let id = self.process_id();
        Ran::of(Command::new("sh").args(["-c", &format!("kill -{name} {id}")])).exits(0);
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// Returns a request with no token. `line` is like `GET /healthz`.
    pub fn request(&self, line: &str) -> RequestBuilder {
        let (method, path) = line.split_once(' ').unwrap();
        http().request(method.parse().unwrap(), self.url() + path)
    }

    pub fn as_acme(&self, line: &str) -> RequestBuilder {
        self.request(line).bearer_auth(&self.token)
    }

    /// Delivers a file to the feed `t`.
    pub fn put(&self, name: &str, content: &str) -> (u16, Value) {
        answer(
            self.as_acme(&format!("PUT /api/v1/feeds/t/files/{name}"))
                .body(content.to_owned()),
        )
    }

    /// Delivers a file, and returns the HTTP status and the load's status, like `200 published`.
    pub fn verdict(&self, name: &str, content: &str) -> String {
        let (status, body) = self.put(name, content);
        format!("{status} {}", text(&body["loads"][0]["status"]))
    }

    /// Returns a loadgate command that calls this server as the sender `acme`.
    pub fn client(&self, args: &str) -> Command {
        let mut command = self.site.command(args);
        command
            .env("LOADGATE_SERVER", self.url())
            .env("LOADGATE_TOKEN", &self.token)
            .env("NO_PROXY", "*");
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    #[track_caller]
    pub fn call(&self, args: &str, exit: i32) -> Ran {
        Ran::of(&mut self.client(args)).exits(exit)
    }

    /// Runs a script in the project's folder, with `$TOKEN`, `$PORT` and `$SFTP_PORT`.
    pub fn shell(&self, script: &str) -> Ran {
        let mut shell = Command::new("sh");
        shell
            .args(["-ec", script])
            .current_dir(self.site.path(""))
            .env("HOME", self.site.path("home"))
            .env("NO_PROXY", "*");
        Ran::of(
            shell
                .env("TOKEN", &self.token)
                .env("PORT", self.port.to_string())
                .env("SFTP_PORT", self.sftp_port.to_string()),
        )
    }
}

impl Drop for Served<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.log());
        }
        self.kill();
    }
}
