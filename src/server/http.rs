//! Serves HTTP connections, from the TLS handshake to the close.

use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::http::{StatusCode, header};
use axum::routing::get;
use axum::{Extension, Router};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;
use tokio_io_timeout::TimeoutStream;

use super::auth::Peer;
use super::listener::{Slot, WhenFull};
use super::{Certificate, Listener, Server, api, web};
use crate::model::Error;

const BUSY_RESPONSE: &str = "HTTP/1.1 503 Service Unavailable\r\n\
    retry-after: 5\r\n\
    connection: close\r\n\
    content-length: 21\r\n\r\n\
    too many connections\n";
/// How many connections over the limit are still read, so that a health check gets its answer.
const SPARE_SLOTS: usize = 64;
/// How long one of those may last.
const SPARE_TIME: Duration = Duration::from_secs(5);
/// How long to keep reading after the last response. Closing a socket with unread bytes resets it,
/// and the client would then never see why its request was refused.
const LINGER: Duration = Duration::from_secs(3);

/// Starts serving the API and the pages.
pub fn start(server: &Arc<Server>, listener: Listener, certificate: Option<Certificate>) {
    let routes = api::router()
        .merge(web::router(server))
        .with_state(server.clone());
    let spare_routes = spare_routes().with_state(server.clone());
    let when_full = WhenFull {
        spare_slots: SPARE_SLOTS,
        // A TLS client could not read a response in plain text.
        message: if certificate.is_some() {
            ""
        } else {
            BUSY_RESPONSE
        },
    };
    let certificate = certificate.map(Arc::new);
    let shared = server.clone();
    listener.start(server, when_full, move |stream, peer, slot| {
        let server = shared.clone();
        let certificate = certificate.clone();
        let (routes, time_limit) = match slot {
            Slot::Regular => (routes.clone(), Duration::MAX),
            Slot::Spare => (spare_routes.clone(), SPARE_TIME),
        };
        let connection = async move {
            let Some(certificate) = certificate else {
                return serve_connection(&server, stream, routes, peer).await;
            };
            let tls = server.blocking(move |_| Ok::<_, Error>(certificate.acceptor()));
            if let Ok(tls) = tls.await
                && let Ok(Ok(stream)) =
                    timeout(server.handshake_timeout(), tls.accept(stream)).await
            {
                serve_connection(&server, stream, routes, peer).await;
            }
        };
        async move { timeout(time_limit, connection).await.unwrap_or(()) }
    });
}

/// Returns the routes for a connection that is over the limit. A busy server is still alive, and
/// must not be restarted for a failed health check.
fn spare_routes() -> Router<Arc<Server>> {
    const CLOSE: (header::HeaderName, &str) = (header::CONNECTION, "close");
    let health = |server| async { ([CLOSE], api::health(server).await) };
    let headers = [CLOSE, (header::RETRY_AFTER, "5")];
    let busy = (
        StatusCode::SERVICE_UNAVAILABLE,
        headers,
        "too many connections\n",
    );
    Router::new().route("/healthz", get(health)).fallback(busy)
}

async fn serve_connection(
    server: &Server,
    stream: impl AsyncRead + AsyncWrite + Unpin,
    routes: Router,
    peer: IpAddr,
) {
    // Reads are timed where they are awaited, since a client that waits for a load is not idle.
    let mut stream = TimeoutStream::new(stream);
    stream.set_write_timeout(Some(server.limits().idle_timeout.0));
    let mut stream = Box::pin(stream);
    let routes =
        TowerToHyperService::new(tower_layer::Layer::layer(&Extension(Peer(peer)), routes));
    let mut builder = hyper::server::conn::http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(server.handshake_timeout())
        .max_buf_size(64 << 10);
    {
        let mut connection = pin!(builder.serve_connection(TokioIo::new(&mut stream), routes));
        if server
            .stopping
            .run_until_cancelled(connection.as_mut())
            .await
            .is_none()
        {
            connection.as_mut().graceful_shutdown();
            return drop(connection.await);
        }
    }
    let _ = stream.shutdown().await;
    let _ = timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
}
