//! The SFTP server: signs a sender in, and gives it its own folder and nothing else.

mod completeness;
mod folder;
mod greeting;
mod host_keys;
mod partial_file;
mod path;
mod requests;
mod ssh_handler;
mod user;

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use russh::server::Config;
use russh::{Disconnect, kex};
use tokio::net::TcpStream;

pub use self::host_keys::HostKey;
use self::host_keys::HostKeys;
use self::ssh_handler::{METHODS, SshHandler};
use crate::model::Result;
use crate::server::listener::WhenFull;
use crate::server::{Listener, Server};

/// Starts serving SFTP, and returns the host keys, the main one first.
pub fn start(server: &Arc<Server>, listener: Listener) -> Result<Vec<HostKey>> {
    let keys = Arc::new(HostKeys::of(&server.service.runtime().config.state_folder)?);
    let described = keys.describe();
    let shared = server.clone();
    let when_full = WhenFull {
        spare_slots: 0,
        message: "too many connections\r\n",
    };
    listener.start(server, when_full, move |stream, peer, _| {
        serve_connection(shared.clone(), keys.clone(), stream, peer)
    });
    Ok(described)
}

async fn serve_connection(
    server: Arc<Server>,
    keys: Arc<HostKeys>,
    stream: TcpStream,
    peer: IpAddr,
) {
    let mut config = Config::default();
    config.server_id = greeting::server_id();
    // A client that lacks Ed25519 often lacks Curve25519 too.
    let nist_curves = [
        kex::ECDH_SHA2_NISTP256,
        kex::ECDH_SHA2_NISTP384,
        kex::ECDH_SHA2_NISTP521,
    ];
    config.preferred.kex.to_mut().extend(nist_curves);
    config.methods = METHODS.into();
    config.auth_rejection_time = Duration::from_millis(300);
    config.auth_rejection_time_initial = Some(Duration::ZERO);
    config.inactivity_timeout = Some(server.limits().idle_timeout.0);
    // These two limit how much a fast sender can queue in memory.
    config.max_channels = 8;
    config.channel_buffer_size = 16;
    // The session runs on its own task, and only closing its socket is sure to end it.
    let Ok((socket, stream)) = stream
        .into_std()
        .and_then(|socket| Ok((socket.try_clone()?, TcpStream::from_std(socket)?)))
    else {
        return;
    };
    let signed_in = Arc::new(AtomicBool::new(false));
    let handler = SshHandler::new(server.clone(), peer, signed_in.clone());
    let mut session_handle = None;
    let session = async {
        let (accepted, stream) = greeting::greet(stream).await?;
        config.keys = keys.for_client(&accepted);
        let session = russh::server::run_stream(Arc::new(config), stream, handler).await?;
        session_handle = Some(session.handle());
        session.await
    };
    let sign_in_timeout = async {
        tokio::time::sleep(server.handshake_timeout()).await;
        if signed_in.load(Ordering::Relaxed) {
            std::future::pending::<()>().await;
        }
    };
    tokio::select! {
        _ = session => {}
        () = sign_in_timeout => {}
        () = server.stopping.cancelled() => {}
    }
    if let Some(session) = session_handle {
        let disconnected =
            session.disconnect(Disconnect::ByApplication, String::new(), String::new());
        let _ = tokio::time::timeout(Duration::from_secs(1), disconnected).await;
    }
    let _ = socket.shutdown(std::net::Shutdown::Both);
}
