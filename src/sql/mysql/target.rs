//! Reads a `mysql://` URL, and connects to it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use mysql::consts::CapabilityFlags;
use mysql::{ClientIdentity, Conn, DriverError, OptsBuilder, SslOpts};
use percent_encoding::percent_decode_str;
use url::Url;

use crate::config::{DestinationSettings, Interpolated, Vault};
use crate::model::wording::suggestion;
use crate::model::{Error, Result};

const OPTIONS: [&str; 5] = ["ssl-mode", "ssl-ca", "ssl-cert", "ssl-key", "socket"];
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const KEEPALIVE_MILLIS: u32 = 30_000;

/// The values of `ssl-mode`, which mean what they do for MySQL's own client.
#[derive(Clone, Copy, PartialEq, Eq)]
enum SslMode {
    Disabled,
    Preferred,
    Required,
    VerifyIdentity,
}

impl SslMode {
    fn parse(text: &str) -> Result<Self> {
        match text.to_uppercase().as_str() {
            "DISABLED" => Ok(Self::Disabled),
            "PREFERRED" => Ok(Self::Preferred),
            "REQUIRED" => Ok(Self::Required),
            "VERIFY_IDENTITY" => Ok(Self::VerifyIdentity),
            // The client library trusts the public authorities too, so that without the name any
            // site's certificate would pass.
            _ => Err(Error::config(format!("ssl-mode cannot be {text}"))
                .with_hint("write DISABLED, PREFERRED, REQUIRED or VERIFY_IDENTITY")),
        }
    }
}

/// A server, and how to sign in to it.
pub struct Target {
    pub database: String,
    /// The host and the port, or the socket.
    pub place: String,
    options: OptsBuilder,
    ssl_mode: SslMode,
    ssl: SslOpts,
}

impl Target {
    /// A relative path starts at `project`.
    pub fn new(
        url: &Interpolated,
        keys: &DestinationSettings,
        project: &Path,
        vault: &Vault,
    ) -> Result<Self> {
        let invalid = |problem: &str| {
            Error::config(format!("`{url}` {problem}"))
                .with_hint("write mysql://USER:PASSWORD@HOST:PORT/DATABASE")
        };
        let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let parsed = Url::parse(&url.url(vault)?)
            .ok()
            .filter(|it| it.scheme() == "mysql");
        let parsed = parsed.ok_or_else(|| invalid("is not a URL"))?;
        let password = parsed.password().map(decode);
        if let Some(password) = &password {
            vault.hide(password, "***");
        }
        let host = parsed.host_str().ok_or_else(|| invalid("names no host"))?;
        let database = decode(parsed.path().trim_matches('/'));
        if parsed.username().is_empty() || database.is_empty() {
            return Err(invalid("must name a user and a database"));
        }
        if let Some((name, _)) = parsed
            .query_pairs()
            .find(|(name, _)| !OPTIONS.contains(&&**name))
        {
            return Err(invalid(&format!("has the unknown option {name}"))
                .with_hint(suggestion(&name, OPTIONS)));
        }
        let option = |wanted: &str| {
            let found = parsed.query_pairs().find(|(name, _)| name == wanted);
            found.map(|(_, value)| value.into_owned())
        };
        let file = |name: Option<String>| -> Result<Option<PathBuf>> {
            let path = name.map(|name| project.join(name));
            if let Some(path) = &path {
                std::fs::metadata(path).map_err(|error| Error::of_path(path, &error))?;
            }
            Ok(path)
        };
        let ca_cert = keys
            .ca_cert
            .as_ref()
            .map(|it| it.value(vault))
            .transpose()?;
        let authority = file(option("ssl-ca").or(ca_cert))?;
        let identity = match (file(option("ssl-cert"))?, file(option("ssl-key"))?) {
            (Some(certificate), Some(key)) => Some(ClientIdentity::new(certificate, key)),
            (None, None) => None,
            _ => return Err(invalid("must have both ssl-cert and ssl-key, or neither")),
        };
        let ssl_mode = match (option("ssl-mode"), keys.tls) {
            (Some(mode), _) => SslMode::parse(&mode)?,
            (None, Some(false)) => SslMode::Disabled,
            (None, tls) if tls.is_some() || authority.is_some() => SslMode::VerifyIdentity,
            (None, _) => SslMode::Preferred,
        };
        let port = parsed.port().unwrap_or(3306);
        let socket = option("socket");
        Ok(Self {
            place: socket.clone().unwrap_or_else(|| format!("{host}:{port}")),
            options: OptsBuilder::new()
                .ip_or_hostname(Some(host))
                .tcp_port(port)
                .socket(socket)
                // The library would move to a socket that the server names.
                .prefer_socket(false)
                .user(Some(decode(parsed.username())))
                .pass(password)
                .db_name(Some(&database))
                .tcp_connect_timeout(Some(CONNECT_TIMEOUT))
                .tcp_keepalive_time_ms(Some(KEEPALIVE_MILLIS))
                .stmt_cache_size(0)
                // An update then counts the rows that it matched, as in other databases.
                .additional_capabilities(CapabilityFlags::CLIENT_FOUND_ROWS),
            database,
            ssl: SslOpts::default()
                .with_root_cert_path(authority)
                .with_client_identity(identity)
                .with_danger_accept_invalid_certs(ssl_mode != SslMode::VerifyIdentity),
            ssl_mode,
        })
    }

    /// The connection has no handler for `LOAD DATA LOCAL`, so a server that asks it for a file
    /// gets no bytes.
    pub(super) fn connect(&self) -> mysql::Result<Conn> {
        let connect = |ssl| Conn::new(self.options.clone().ssl_opts::<Option<SslOpts>>(ssl));
        if self.ssl_mode == SslMode::Disabled {
            return connect(None);
        }
        match connect(Some(self.ssl.clone())) {
            Err(mysql::Error::DriverError(DriverError::TlsNotSupported))
                if self.ssl_mode == SslMode::Preferred =>
            {
                connect(None)
            }
            connected => connected,
        }
    }
}
