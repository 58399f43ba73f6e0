//! The mail webhooks. Each responds with the status that makes its provider retry, or give up.

mod form;
mod mailgun;
mod mailgun_storage;
mod postmark;
mod sendgrid;

use std::io::Read;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};

use self::form::Form;
use self::mailgun::StoredAttachment;
use crate::engine::push::mail::MailReceiver;
use crate::engine::push::{RequestError, RequestErrorKind};
use crate::engine::query::Queries;
use crate::mail::mime::{self, IsKnownSender, MimeError};
use crate::mail::{Envelope, Mail};
use crate::model::protocol::PushResponse;
use crate::model::{Error, ErrorKind, Load, Result, locked};
use crate::project::Runtime;
use crate::server::auth::{credentials, is_same_secret, peer};
use crate::server::response::{http_status, json_response};
use crate::server::{Server, body};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Provider {
    Raw,
    Mailgun,
    Sendgrid,
    Postmark,
}

/// Mails are parsed in memory, so only one is parsed at a time.
static PARSE_LOCK: Mutex<()> = Mutex::new(());

pub async fn raw(State(server): State<Arc<Server>>, request: Request) -> Response {
    receive(server, Provider::Raw, request).await
}

pub async fn mailgun(State(server): State<Arc<Server>>, request: Request) -> Response {
    receive(server, Provider::Mailgun, request).await
}

pub async fn sendgrid(State(server): State<Arc<Server>>, request: Request) -> Response {
    receive(server, Provider::Sendgrid, request).await
}

pub async fn postmark(State(server): State<Arc<Server>>, request: Request) -> Response {
    receive(server, Provider::Postmark, request).await
}

async fn receive(server: Arc<Server>, provider: Provider, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    let webhook = Webhook {
        provider,
        from: peer(&parts),
        headers: parts.headers,
    };
    let refusal = match server
        .engine(move |server, runtime| webhook.process(server, runtime, body))
        .await
    {
        Ok(body) => return json_response(StatusCode::OK, &body),
        Err(refusal) => refusal,
    };
    let status = match provider {
        _ if is_transient(&refusal) => StatusCode::SERVICE_UNAVAILABLE,
        Provider::Mailgun if is_permanent(&refusal) => StatusCode::NOT_ACCEPTABLE,
        Provider::Postmark if is_permanent(&refusal) => StatusCode::FORBIDDEN,
        Provider::Sendgrid if is_permanent(&refusal) => StatusCode::OK,
        _ => http_status(refusal.kind),
    };
    let mut response = (status, refusal).into_response();
    if status == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(
            header::WWW_AUTHENTICATE,
            HeaderValue::from_static("Basic realm=\"mail\""),
        );
    }
    response
}

/// Returns whether the mail may load if it comes again, as after a full disk or a stalled body.
fn is_transient(refusal: &RequestError) -> bool {
    !is_permanent(refusal) && !is_authentication_failure(refusal)
}

/// Returns whether no retry can help. The provider then drops the mail.
fn is_permanent(refusal: &RequestError) -> bool {
    use RequestErrorKind::{Forbidden, Invalid, TooLarge};
    matches!(refusal.kind, Some(Invalid | TooLarge | Forbidden))
        && refusal.error.kind() == ErrorKind::Config
}

fn is_authentication_failure(refusal: &RequestError) -> bool {
    use RequestErrorKind::{TooManyFailedSignIns, Unauthenticated};
    matches!(refusal.kind, Some(Unauthenticated | TooManyFailedSignIns))
}

impl From<MimeError> for RequestError {
    fn from(error: MimeError) -> Self {
        match error {
            MimeError::TooManyParts => RequestErrorKind::TooLarge.because(error),
            _ => RequestErrorKind::Invalid.because(error),
        }
    }
}

struct Webhook {
    provider: Provider,
    from: IpAddr,
    headers: HeaderMap,
}

impl Webhook {
    /// Checks the Basic password. A person chose it and it may be guessable, so a blocked address
    /// is refused even with the right one.
    fn check_password(&self, server: &Server, runtime: &Runtime) -> Result<(), RequestError> {
        let Some(password) = &runtime.config.settings.mail.password else {
            return Err(RequestErrorKind::Unauthenticated
                .because("this server has no `password` under [mail]"));
        };
        server.check_sign_in_limit(self.from)?;
        let given = credentials(&self.headers, "basic").ok_or_else(|| {
            RequestErrorKind::Unauthenticated.because("it needs Basic authentication")
        })?;
        let pair = String::from_utf8(BASE64_STANDARD.decode(given).unwrap_or_default())
            .unwrap_or_default();
        let password = password.secret(&runtime.vault)?;
        let is_correct = pair
            .split_once(':')
            .is_some_and(|(_, given)| !given.is_empty() && is_same_secret(given, &password));
        if !is_correct {
            return Err(server.record_failed_sign_in(self.from, "the password for mail is wrong"));
        }
        Ok(())
    }

    /// Returns Mailgun's form and its signature, if that is valid.
    fn check_signature(
        &self,
        server: &Server,
        key: &str,
        bytes: Vec<u8>,
    ) -> Result<(Form, String), RequestError> {
        let form = Form::parse(&self.headers, bytes).ok();
        form.and_then(|form| mailgun::signature(&form, key).map(|signature| (form, signature)))
            .ok_or_else(|| server.record_failed_sign_in(self.from, "Mailgun's signature is wrong"))
    }

    /// Returns the mail, and those of its attachments that must still be fetched.
    fn parse(
        &self,
        bytes: Vec<u8>,
        is_known: IsKnownSender,
    ) -> Result<(Mail, Vec<StoredAttachment>), RequestError> {
        let form = |bytes| Form::parse(&self.headers, bytes);
        let mail = match self.provider {
            Provider::Raw => mime::parse(&bytes, is_known)?,
            Provider::Postmark => postmark::parse(&bytes, is_known)?,
            Provider::Sendgrid => sendgrid::parse(form(bytes)?, is_known)?,
            Provider::Mailgun => return mailgun::parse(form(bytes)?, is_known),
        };
        Ok((mail, Vec::new()))
    }

    /// Authenticates the request, records the mail's attachments and starts their loads.
    fn process(
        &self,
        server: &Server,
        runtime: &Runtime,
        mut body: Body,
    ) -> Result<PushResponse, RequestError> {
        let settings = &runtime.config.settings;
        let signing_key = match &settings.mail.mailgun_signing_key {
            Some(key) if self.provider == Provider::Mailgun => Some(key.secret(&runtime.vault)?),
            _ => None,
        };
        if signing_key.is_some() {
            // Mailgun's signature is in the body, so anyone can start to send one.
            body = body::with_deadline(body, settings.limits.idle_timeout.0);
        } else {
            self.check_password(server, runtime)?;
        }
        let mut is_authenticated = signing_key.is_none();
        let receiver = MailReceiver::new(runtime);
        let is_known = &|envelope: &Envelope| envelope.has_sender(settings);
        let max_bytes = settings.limits.mail_bytes;
        let received = body::spool(body, runtime, max_bytes, "mail_bytes under [limits]").and_then(
            |mut spooled| {
                let lock = locked(&PARSE_LOCK);
                let mut bytes = Vec::new();
                spooled.read_to_end(&mut bytes)?;
                let (mut mail, stored) = match &signing_key {
                    None => self.parse(bytes, is_known)?,
                    Some(key) => {
                        let (form, signature) = self.check_signature(server, key, bytes)?;
                        is_authenticated = true;
                        let (mail, stored) = mailgun::parse(form, is_known)?;
                        let signature = Some(signature);
                        (Mail { signature, ..mail }, stored)
                    }
                };
                if !stored.is_empty() && is_known(&mail.envelope) {
                    // A slow server must not hold up other mail.
                    drop(lock);
                    mail.attachments
                        .extend(mailgun_storage::fetch_all(runtime, stored)?);
                }
                receiver.receive_mail(&mail)
            },
        );
        let (pushed, warning) = received.inspect_err(|refusal| {
            let message = if is_permanent(refusal) {
                format!("a mail was not loaded: {}", refusal.error)
            } else {
                format!("a mail must come again: {}", refusal.error)
            };
            // Anyone can send a request that fails before its signature is checked, so that is only
            // logged. The server logs its own failures elsewhere.
            if is_authenticated {
                let _ = receiver.trace_warning(message);
            } else if refusal.kind.is_some() && !is_authentication_failure(refusal) {
                server.service.log("warning", message);
            }
        })?;
        server.service.load_pushed(&pushed);
        let summary = |load: Load| Load {
            id: load.id,
            feed: load.feed,
            file: load.file,
            status: load.status,
            ..Load::default()
        };
        let loads = pushed
            .loads
            .iter()
            .map(|(_, id)| Queries::open(runtime)?.show(*id).map(summary))
            .collect::<Result<_, Error>>()?;
        Ok(PushResponse {
            loads,
            waiting: pushed.waiting,
            errors: warning.into_iter().collect(),
        })
    }
}
