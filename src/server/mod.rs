//! `serve`: runs the service, and the HTTP and SFTP listeners that receive pushed files.
//!
//! Async code only moves bytes. Everything that calls the engine runs on blocking threads.

mod api;
mod auth;
mod body;
mod http;
mod listener;
mod mail;
mod response;
mod sftp;
mod tls;
mod turns;
mod web;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::broadcast;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::auth::FailedSignIns;
use self::listener::Listener;
use self::tls::Certificate;
use self::turns::Turns;
use crate::config::{Limits, Tokens};
use crate::engine::push::RequestError;
use crate::engine::service::Service;
use crate::model::{Error, LoadId, Result};
use crate::net::{block_on, on_signal};
use crate::project::Runtime;

/// How long requests and loads may take to finish after a signal to stop. The next server restarts
/// a load that is cut off.
const GRACE_PERIOD: Duration = Duration::from_secs(10);

pub struct Server {
    service: Arc<Service>,
    tokens: Tokens,
    failed_sign_ins: FailedSignIns,
    /// Announces each load once its outcome is in the ledger.
    finished_loads: broadcast::Sender<LoadId>,
    stopping: CancellationToken,
    connections: TaskTracker,
    /// Limits how many files are received, or have their outcomes read, at once.
    turns: Turns,
    pages: web::PageState,
}

/// Where a server can be reached.
#[derive(serde::Serialize)]
pub struct Addresses {
    pub url: String,
    pub sftp: Option<SocketAddr>,
    /// The fingerprint of the SFTP server's main key.
    pub host_key: Option<String>,
    /// All the SFTP server's keys, the main one first.
    pub host_keys: Vec<sftp::HostKey>,
    /// Whether tokens would cross a network unencrypted.
    #[serde(skip)]
    pub is_exposed: bool,
}

/// Serves until Ctrl-C or SIGTERM.
pub fn serve(mut runtime: Runtime, ready: impl FnOnce(&Addresses)) -> Result<()> {
    // Each connection is an open file, and the usual limit is 1,024. The system may allow no more.
    let _ = rlimit::increase_nofile_limit(16_384);
    let finished_loads = broadcast::Sender::new(1024);
    let tokens = Tokens::of(&runtime.config.state_folder);
    let pages = web::PageState::new(&mut runtime);
    let sender = finished_loads.clone();
    let service = Service::new(runtime, move |id| drop(sender.send(id)))?;
    let server = Arc::new(Server {
        service,
        tokens,
        failed_sign_ins: FailedSignIns::default(),
        finished_loads,
        stopping: CancellationToken::new(),
        connections: TaskTracker::new(),
        turns: Turns::default(),
        pages,
    });
    let addresses = server
        .start_listeners()
        .map_err(|error| server.service.runtime().masked(error))?;

    let service = server.service.clone();
    let stopping = server.stopping.clone();
    on_signal(move || {
        stopping.cancel();
        service.stop();
    })?;
    ready(&addresses);
    std::thread::scope(|scope| {
        scope.spawn(|| server.service.run(GRACE_PERIOD));
        block_on(async {
            server.stopping.cancelled().await;
            server.connections.close();
            let _ = tokio::time::timeout(GRACE_PERIOD, server.connections.wait()).await;
        });
    });
    server.service.log("info", "stopped");
    Ok(())
}

impl Server {
    fn start_listeners(self: &Arc<Self>) -> Result<Addresses> {
        let runtime = self.service.runtime();
        let settings = &runtime.config.settings.server;
        let certificate = Certificate::of(&runtime)?;
        let web = Listener::bind(&settings.listen.value(&runtime.vault)?, "listen")?;
        let scheme = if certificate.is_some() {
            "https"
        } else {
            "http"
        };
        let mut addresses = Addresses {
            url: format!("{scheme}://{}", web.address),
            sftp: None,
            host_key: None,
            host_keys: Vec::new(),
            is_exposed: certificate.is_none() && !web.address.ip().is_loopback(),
        };
        if let Some(address) = &settings.sftp_listen {
            let listener = Listener::bind(&address.value(&runtime.vault)?, "sftp_listen")?;
            addresses.sftp = Some(listener.address);
            addresses.host_keys = sftp::start(self, listener)?;
            addresses.host_key = addresses
                .host_keys
                .first()
                .map(|key| key.fingerprint.clone());
        }
        http::start(self, web, certificate);
        Ok(addresses)
    }

    fn limits(&self) -> Limits {
        self.service.runtime().config.settings.limits
    }

    /// Runs `work` on a blocking thread, where it finishes even if the client disconnects.
    async fn blocking<T: Send + 'static, E: From<Error> + Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T, E> + Send + 'static,
    ) -> Result<T, E> {
        let server = self.clone();
        self.connections
            .spawn_blocking(move || work(&server))
            .await
            .unwrap_or_else(|error| Err(Error::failed(error).into()))
    }

    /// Runs `work` as [`Self::blocking`] does. Logs a failure of the server's own, because the
    /// client is not told its cause.
    async fn engine<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self, &Runtime) -> Result<T, RequestError> + Send + 'static,
    ) -> Result<T, RequestError> {
        let result = self
            .blocking(move |server| work(server, &server.service.runtime()))
            .await;
        if let Err(RequestError { kind: None, error }) = &result {
            self.service.log("error", error);
        }
        result
    }

    /// Runs `work` as [`Self::engine`] does, once a turn is free. Turns go by request, not by sender.
    async fn in_turn<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self, &Runtime) -> Result<T, RequestError> + Send + 'static,
    ) -> Result<T, RequestError> {
        self.turns.run(self.engine(work)).await
    }

    /// Runs `work` as [`Self::engine`] does, and responds with its result as JSON.
    async fn json<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self, &Runtime) -> Result<T, RequestError> + Send + 'static,
    ) -> Result<axum::Json<T>, RequestError> {
        self.engine(work).await.map(axum::Json)
    }
}
