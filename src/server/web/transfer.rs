//! Streams uploads from a browser and downloads to it.

use std::io::{self, BufWriter, Read, Seek};
use std::task::Poll;

use axum::body::Body;
use axum::http::header;
use axum::response::IntoResponse;
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use tokio_util::io::{StreamReader, SyncIoBridge};

use super::html::links::url_encode;
use super::pages::sender::visibility::own_load;
use super::request::{PageResult, Request};
use crate::config::Role;
use crate::engine::push::{RequestError, RequestErrorKind};
use crate::engine::query::ClearValues;
use crate::engine::query::rejects_csv::write_rejects;
use crate::model::LoadId;
use crate::net::block_on;
use crate::server::body;

/// Sends the bytes as an attachment of no known type, so that a browser never shows a sender's file
/// as a page.
fn download(name: &str, mut bytes: impl Read + Send + 'static) -> PageResult {
    let (chunks, mut sent) = tokio::sync::mpsc::channel::<io::Result<Bytes>>(2);
    tokio::task::spawn_blocking(move || {
        loop {
            let mut chunk = Vec::new();
            let read = bytes.by_ref().take(128 << 10).read_to_end(&mut chunk);
            if matches!(read, Ok(0)) || chunks.blocking_send(read.map(|_| chunk.into())).is_err() {
                break;
            }
        }
    });
    let plain = name.replace(
        |c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c),
        "_",
    );
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".to_owned()),
        (
            header::CONTENT_DISPOSITION,
            format!(
                "attachment; filename=\"{plain}\"; filename*=UTF-8''{}",
                url_encode(name)
            ),
        ),
    ];
    Ok((
        headers,
        Body::from_stream(futures_util::stream::poll_fn(move |context| {
            sent.poll_recv(context)
        })),
    )
        .into_response())
}

/// Fails unless this person may see a load's values as they were delivered.
fn check_may_download(request: &Request, id: LoadId) -> Result<(), RequestError> {
    match request.principal().role {
        Role::Sender => own_load(request, id).map(drop),
        Role::Viewer if request.queries()?.clear_values(id)? != ClearValues::None => {
            let reason =
                "this has values that its feed masks or leaves out, so it needs the role operator";
            Err(RequestErrorKind::Forbidden.because(reason))
        }
        _ => Ok(()),
    }
}

pub fn download_file(request: &Request) -> PageResult {
    let (id, index) = (request.number("id")?, request.number("index")?);
    check_may_download(request, id)?;
    let (name, bytes) = request.queries()?.open_delivered_file(id, index as usize)?;
    download(&name, bytes)
}

pub fn download_rejects(request: &Request) -> PageResult {
    let id = request.number("id")?;
    check_may_download(request, id)?;
    let mut file = tempfile::tempfile()?;
    write_rejects(request.runtime, id, &mut BufWriter::new(&mut file))?;
    file.rewind()?;
    download(&format!("rejects_{id}.csv"), file)
}

/// Returns the name and the bytes of a form's file. The CSRF field must come before the file.
pub fn posted_file(
    request: &Request,
    body: Body,
) -> Result<(String, impl Read + use<>), RequestError> {
    let damaged = |error: multer::Error| {
        RequestErrorKind::Invalid.because(format!("the form is damaged: {error}"))
    };
    let boundary = multer::parse_boundary(
        request
            .headers
            .get(header::CONTENT_TYPE)
            .and_then(|value| value.to_str().ok())
            .unwrap_or(""),
    );
    // The parser buffers every chunk that is ready, so the stream yields after each one.
    let mut body = Box::pin(body::chunks(body, request.runtime));
    let mut must_yield = false;
    let chunks = futures_util::stream::poll_fn(move |context| {
        if std::mem::take(&mut must_yield) {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        let chunk = body.poll_next_unpin(context);
        must_yield = chunk.is_ready();
        chunk
    });
    let limit =
        multer::Constraints::new().size_limit(multer::SizeLimit::new().for_field("csrf", 256));
    let mut form = multer::Multipart::with_constraints(chunks, boundary.map_err(damaged)?, limit);
    let mut csrf = String::new();
    while let Some(field) = block_on(form.next_field()).map_err(damaged)? {
        if field.name() == Some("csrf") {
            csrf = block_on(field.text()).map_err(damaged)?;
            continue;
        }
        request.session.check_csrf(&csrf)?;
        if let Some(name) = field
            .file_name()
            .filter(|name| !name.is_empty())
            .map(str::to_owned)
        {
            return Ok((
                name,
                SyncIoBridge::new(StreamReader::new(field.map_err(io::Error::other))),
            ));
        }
    }
    Err(RequestErrorKind::Invalid.because("choose a file first"))
}
