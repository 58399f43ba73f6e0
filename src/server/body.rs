//! Reads a request's body from a blocking thread, with limits on time and size.

use std::io::{self, Read, Seek};
use std::time::Duration;

use axum::body::{Body, BodyDataStream};
use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use tempfile::SpooledTempFile;
use tokio::time::{Instant, timeout_at};
use tokio_util::io::{StreamReader, SyncIoBridge};

use crate::engine::push::{RequestError, RequestErrorKind};
use crate::model::wording::count;
use crate::project::Runtime;

/// Returns a blocking reader. The client is not asked for the body before the first read, so a
/// request can be refused before it is sent.
pub fn reader(body: Body, runtime: &Runtime) -> impl Read + use<> {
    SyncIoBridge::new(StreamReader::new(Box::pin(chunks(body, runtime))))
}

pub fn chunks(
    body: Body,
    runtime: &Runtime,
) -> impl Stream<Item = io::Result<Bytes>> + Send + use<> {
    let idle = runtime.config.settings.limits.idle_timeout.0;
    with_timeout(
        body,
        move || Instant::now() + idle,
        "the connection was silent too long (idle_timeout under [limits])",
    )
}

/// Limits the total time for a body, so that an unauthenticated client cannot hold a connection
/// open by sending slowly.
pub fn with_deadline(body: Body, time: Duration) -> Body {
    let end = Instant::now() + time;
    Body::from_stream(with_timeout(body, move || end, "it took too long"))
}

/// Fails with `timeout_message` if a chunk misses its deadline. `deadline` is called for each
/// chunk.
fn with_timeout(
    body: Body,
    deadline: impl Fn() -> Instant + Copy + Send,
    timeout_message: &'static str,
) -> impl Stream<Item = io::Result<Bytes>> + Send {
    let next = move |mut body: BodyDataStream| async move {
        let chunk = timeout_at(deadline(), body.next())
            .await
            .map_err(|_| io::Error::other(timeout_message))?;
        Ok(chunk
            .transpose()
            .map_err(io::Error::other)?
            .map(|chunk| (chunk, body)))
    };
    futures_util::stream::try_unfold(body.into_data_stream(), next).fuse()
}

/// Returns the length that the request declares, or 0 if it declares none.
pub fn content_length(body: &Body) -> u64 {
    axum::body::HttpBody::size_hint(body).lower()
}

/// Reads the whole body, to disk unless it is small. An error calls the limit `limit_name`.
pub fn spool(
    body: Body,
    runtime: &Runtime,
    max_bytes: u64,
    limit_name: &str,
) -> Result<SpooledTempFile, RequestError> {
    let too_large = || {
        let limit = count(max_bytes, "byte");
        RequestErrorKind::TooLarge.because(format!("it is past {limit} ({limit_name})"))
    };
    if content_length(&body) > max_bytes {
        return Err(too_large());
    }
    let mut file = tempfile::spooled_tempfile(256 << 10);
    let bytes = reader(body, runtime).take(max_bytes + 1);
    let mut bytes = io::BufReader::with_capacity(128 << 10, bytes);
    let size = io::copy(&mut bytes, &mut file).map_err(|error| {
        RequestErrorKind::Invalid.retryable_because(format!("its bytes did not all come: {error}"))
    })?;
    if size > max_bytes {
        return Err(too_large());
    }
    file.rewind()?;
    Ok(file)
}

pub fn spool_json(body: Body, runtime: &Runtime) -> Result<SpooledTempFile, RequestError> {
    spool(body, runtime, 1 << 20, "the most for JSON")
}

pub fn invalid_json(error: serde_json::Error) -> RequestError {
    RequestErrorKind::Invalid.because(format!("its JSON is wrong: {error}"))
}

pub fn json<T: serde::de::DeserializeOwned>(
    body: Body,
    runtime: &Runtime,
) -> Result<T, RequestError> {
    let text = io::BufReader::new(spool_json(body, runtime)?);
    serde_json::from_reader(text).map_err(invalid_json)
}
