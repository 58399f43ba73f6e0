//! HTTP and TLS set-up that the clients share, and the request that sends a webhook.

use std::path::Path;

use reqwest::Certificate;
use reqwest::blocking::{Client, ClientBuilder};

use super::{RetryError, retry};
use crate::config::Network;
use crate::model::{Error, Result};

/// Returns the text of an error's innermost cause, which is the one that says what happened.
pub fn root_cause(error: &dyn std::error::Error) -> String {
    let mut cause = error;
    while let Some(source) = cause.source() {
        cause = source;
    }
    cause.to_string()
}

/// Returns the cryptography that TLS uses.
#[allow(
    deprecated,
    reason = "the other provider takes minutes to build, and needs CMake"
)]
pub fn tls_provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Call this before a library builds its own TLS client.
pub(super) fn install_tls_provider() {
    let _ = tls_provider().install_default();
}

pub fn http_client(network: Network) -> ClientBuilder {
    install_tls_provider();
    Client::builder()
        .user_agent(concat!("loadgate/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(network.timeout.0)
        .timeout(network.timeout.0)
        // A redirected POST becomes a GET, whose success would mean nothing.
        .redirect(reqwest::redirect::Policy::none())
}

/// Reads the certificates in a PEM file, and fails if there are none.
pub fn read_ca_certificates(path: &Path) -> Result<Vec<Certificate>> {
    let pem = fs_err::read(path).map_err(|error| Error::of_path(path, &error))?;
    match Certificate::from_pem_bundle(&pem) {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        _ => {
            let message = format!("{} holds no PEM certificate", path.display());
            Err(Error::config(message))
        }
    }
}

/// Posts JSON to a webhook. Errors never show the URL, because it is the webhook's secret.
pub fn post_json(url: &str, json: &str, network: Network) -> Result<()> {
    let client = http_client(network).build().map_err(Error::failed)?;
    retry(network.retries, || {
        let request = client
            .post(url)
            .header("content-type", "application/json")
            .body(json.to_owned());
        let status = match request.send() {
            Ok(reply) => reply.status(),
            Err(error) if error.is_builder() => {
                return Err(Error::config("it is not an http or https URL").into());
            }
            Err(error) => {
                let cause = root_cause(&error.without_url());
                return Err(RetryError::Transient(Error::failed(cause)));
            }
        };
        if status.is_success() {
            return Ok(());
        }
        let error = Error::failed(format!("it answered {status}"));
        Err(RetryError::of_status(status, error))
    })
}
