//! The server's certificate, which is read again when it has been renewed.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

use crate::model::{Error, Result, locked};
use crate::net::tls_provider;
use crate::project::Runtime;

pub struct Certificate {
    /// The paths of the certificate chain and of the key.
    files: [PathBuf; 2],
    /// The pair in use, with the modification times of its files.
    current: Mutex<([Option<SystemTime>; 2], TlsAcceptor)>,
}

fn modified(files: &[PathBuf; 2]) -> [Option<SystemTime>; 2] {
    files.each_ref().map(|file| {
        fs_err::metadata(file)
            .and_then(|metadata| metadata.modified())
            .ok()
    })
}

fn read([chain, key]: &[PathBuf; 2]) -> Result<TlsAcceptor> {
    let builder = rustls::ServerConfig::builder_with_provider(tls_provider().into());
    let unreadable = |file: &PathBuf, cause| {
        Error::config(format!("{} cannot be read as PEM: {cause}", file.display()))
    };
    let certificates = CertificateDer::pem_file_iter(chain).and_then(Iterator::collect);
    let config = builder
        .with_safe_default_protocol_versions()
        .map_err(Error::failed)?
        .with_no_client_auth()
        .with_single_cert(
            certificates.map_err(|cause| unreadable(chain, cause))?,
            PrivateKeyDer::from_pem_file(key).map_err(|cause| unreadable(key, cause))?,
        );
    let mismatched =
        |cause| Error::config(format!("`tls_cert` and `tls_key` are not a pair: {cause}"));
    Ok(Arc::new(config.map_err(mismatched)?).into())
}

impl Certificate {
    pub fn of(runtime: &Runtime) -> Result<Option<Self>> {
        let server = &runtime.config.settings.server;
        let (Some(chain), Some(key)) = (&server.tls_cert, &server.tls_key) else {
            return Ok(None);
        };
        let files = [chain.value(&runtime.vault)?, key.value(&runtime.vault)?]
            .map(|path| runtime.config.folder.join(path));
        Ok(Some(Self {
            current: Mutex::new((modified(&files), read(&files)?)),
            files,
        }))
    }

    /// Returns an acceptor for the current certificate. The last valid pair stays in use while a
    /// new one is half written.
    pub fn acceptor(&self) -> TlsAcceptor {
        let mut current = locked(&self.current);
        let now = modified(&self.files);
        if current.0 != now
            && let Ok(renewed) = read(&self.files)
        {
            *current = (now, renewed);
        }
        current.1.clone()
    }
}
