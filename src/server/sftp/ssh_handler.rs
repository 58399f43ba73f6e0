//! Answers one SSH connection's requests: signs a sender in, starts SFTP, and refuses all else.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use russh::server::{
    Auth, ChannelOpenHandle, Handler, Msg, PublicKeyOffer, Session, VerifiedPublicKey,
};
use russh::{Channel, ChannelId, MethodKind};
use tokio_util::io::SyncIoBridge;

use super::completeness::Client;
use super::folder::Folder;
use super::requests;
use super::user::{Credential, User};
use crate::config::Tokens;
use crate::model::wording::quoted;
use crate::server::Server;

pub struct SshHandler {
    server: Arc<Server>,
    peer: IpAddr,
    user: Option<User>,
    signed_in: Arc<AtomicBool>,
    /// The channels that have not yet asked for SFTP.
    channels: HashMap<ChannelId, Channel<Msg>>,
}

pub const METHODS: &[MethodKind] = &[MethodKind::PublicKey, MethodKind::Password];

fn rejection() -> Auth {
    Auth::Reject {
        proceed_with_methods: Some(METHODS.into()),
        partial_success: false,
    }
}

impl SshHandler {
    /// The handler sets `signed_in` once it has accepted a sender.
    pub fn new(server: Arc<Server>, peer: IpAddr, signed_in: Arc<AtomicBool>) -> Self {
        Self {
            server,
            peer,
            user: None,
            signed_in,
            channels: HashMap::new(),
        }
    }

    async fn is_authorized(&self, user: User) -> Result<bool, russh::Error> {
        self.server
            .blocking(move |server| user.is_authorized(server))
            .await
            .map_err(|_| russh::Error::Disconnect)
    }

    async fn sign_in(&mut self, name: &str, credential: Credential) -> Result<Auth, russh::Error> {
        let user = User {
            name: name.to_owned(),
            credential,
        };
        if self.is_authorized(user.clone()).await? {
            self.user = Some(user);
            self.signed_in.store(true, Ordering::Relaxed);
            return Ok(Auth::Accept);
        }
        let is_known = self
            .server
            .service
            .runtime()
            .config
            .settings
            .senders
            .contains_key(name);
        // An unknown name may be a token that was typed in the wrong place.
        let whose = if is_known {
            quoted(name)
        } else {
            "a name that is no sender's".to_owned()
        };
        self.server
            .record_failed_sign_in(self.peer, &format!("a wrong SFTP password for {whose}"));
        self.server
            .check_sign_in_limit(self.peer)
            .map(|()| rejection())
            .map_err(|_| russh::Error::Disconnect)
    }

    fn refuse_command(
        &mut self,
        channel: ChannelId,
        session: &mut Session,
    ) -> Result<(), russh::Error> {
        self.channels.remove(&channel);
        session.channel_success(channel)?;
        session.extended_data(
            channel,
            1,
            &b"This server speaks only SFTP: use sftp, or scp without -O.\n"[..],
        )?;
        session.exit_status_request(channel, 1)?;
        session.close(channel)
    }
}

impl Handler for SshHandler {
    type Error = russh::Error;

    async fn auth_password(&mut self, user: &str, password: &str) -> Result<Auth, Self::Error> {
        self.sign_in(user, Credential::TokenHash(Tokens::hash(password.trim())))
            .await
    }

    /// A client offers every key that it has, so an unknown key does not count as a failed sign-in.
    async fn auth_publickey_offered(
        &mut self,
        name: &str,
        offer: PublicKeyOffer<'_>,
    ) -> Result<Auth, Self::Error> {
        let user = User {
            name: name.to_owned(),
            credential: Credential::Key(offer.public_key.clone()),
        };
        if self.is_authorized(user).await? {
            Ok(Auth::Accept)
        } else {
            Ok(rejection())
        }
    }

    async fn auth_publickey(
        &mut self,
        user: &str,
        key: VerifiedPublicKey<'_>,
    ) -> Result<Auth, Self::Error> {
        self.sign_in(user, Credential::Key(key.public_key.clone()))
            .await
    }

    async fn channel_open_session(
        &mut self,
        channel: Channel<Msg>,
        reply: ChannelOpenHandle,
        _: &mut Session,
    ) -> Result<(), Self::Error> {
        self.channels.insert(channel.id(), channel);
        reply.accept().await;
        Ok(())
    }

    async fn channel_close(
        &mut self,
        channel: ChannelId,
        _: &mut Session,
    ) -> Result<(), Self::Error> {
        self.channels.remove(&channel);
        Ok(())
    }

    async fn shell_request(
        &mut self,
        channel: ChannelId,
        session: &mut Session,
    ) -> Result<(), Self::Error> {
        self.refuse_command(channel, session)
    }

    async fn exec_request(
        &mut self,
        channel: ChannelId,
        _: &[u8],
        session: &mut Session,
    ) -> Result<(), Self::Error> {
        self.refuse_command(channel, session)
    }

    async fn subsystem_request(
        &mut self,
        id: ChannelId,
        name: &str,
        session: &mut Session,
    ) -> Result<(), Self::Error> {
        let (Some(channel), Some(user), "sftp") =
            (self.channels.remove(&id), self.user.clone(), name)
        else {
            return session.channel_failure(id);
        };
        let server = self.server.clone();
        let handle = session.handle();
        let client = Client::of(session.remote_sshid());
        let mut stream = SyncIoBridge::new(channel.into_stream());
        self.server.connections.spawn_blocking(move || {
            let served = Folder::open(&server, user, client)
                .and_then(|folder| requests::serve(&mut stream, folder));
            // Without an exit status, scp says that it has failed.
            let _ = crate::net::block_on(handle.exit_status_request(id, served.is_err().into()));
        });
        session.channel_success(id)
    }
}
