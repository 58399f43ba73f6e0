//! Receives files over HTTP, whole or in chunks.

use std::io::Read;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, header};
use axum::response::Response;
use serde::Deserialize;

use super::Shared;
use crate::config::Principal;
use crate::engine::push::uploads::Uploads;
use crate::engine::push::{Push, PushReceiver, RequestError, RequestErrorKind};
use crate::model::protocol::{CHECKSUM_HEADER, CHUNK_BYTES, Upload, UploadProgress};
use crate::server::body;
use crate::server::response::load_response;

#[derive(Deserialize)]
pub struct PushOptions {
    /// How many seconds to wait for the loads to finish.
    wait: Option<u32>,
    /// Whether to load the file even if it is a duplicate.
    #[serde(default)]
    again: bool,
}

impl PushOptions {
    fn max_wait(&self) -> Duration {
        Duration::from_secs(self.wait.unwrap_or(600).into())
    }
}

fn checksum(headers: &HeaderMap) -> Result<Option<u32>, RequestError> {
    let Some(value) = headers.get(CHECKSUM_HEADER) else {
        return Ok(None);
    };
    let digits = value.to_str().unwrap_or("").trim().to_lowercase();
    let parsed = u32::from_str_radix(digits.trim_start_matches("0x"), 16);
    parsed.map(Some).map_err(|_| {
        RequestErrorKind::Invalid.because("X-Checksum-CRC32 is not up to 8 hex digits")
    })
}

fn required_checksum(headers: &HeaderMap) -> Result<u32, RequestError> {
    checksum(headers)?
        .ok_or_else(|| RequestErrorKind::Invalid.because("the header X-Checksum-CRC32 is missing"))
}

pub async fn file(
    State(server): Shared,
    principal: Principal,
    Path((name, file)): Path<(String, String)>,
    Query(options): Query<PushOptions>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, RequestError> {
    let upload = Upload {
        name,
        file,
        size: body::content_length(&body),
        again: options.again,
        ..Upload::default()
    };
    let sender = principal.clone();
    let outcome = server.receive_and_wait(options.max_wait(), move |runtime| {
        PushReceiver::new(runtime).contract_for_sender(&sender, &upload.name)?;
        // `curl -C` sends only the rest of a file, which must not be taken for all of it.
        if headers.contains_key(header::CONTENT_RANGE) {
            return Err(RequestErrorKind::Invalid
                .because("send the whole file; `loadgate upload` can resume"));
        }
        let push = Push {
            sender: &sender,
            way: "HTTP",
            upload: &upload,
            crc32: checksum(&headers)?,
            doubt: None,
            mail: None,
            idempotency_key: None,
        };
        PushReceiver::new(runtime).receive(&push, &mut body::reader(body, runtime))
    });
    Ok(load_response(&principal, outcome.await?))
}

pub async fn begin(
    State(server): Shared,
    principal: Principal,
    Path(id): Path<String>,
    body: Body,
) -> Result<Json<UploadProgress>, RequestError> {
    server
        .in_turn(move |_, runtime| {
            let upload = body::json(body, runtime)?;
            let received = Uploads::new(runtime).begin_upload(&principal, &id, &upload)?;
            Ok(UploadProgress { received })
        })
        .await
        .map(Json)
}

pub async fn chunk(
    State(server): Shared,
    principal: Principal,
    Path((id, offset)): Path<(String, u64)>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<UploadProgress>, RequestError> {
    let offset_and_checksum = (offset, required_checksum(&headers)?);
    server
        .in_turn(move |_, runtime| {
            // Bytes that do not compress grow a little.
            let spooled = body::spool(
                body,
                runtime,
                CHUNK_BYTES + (1 << 20),
                "the most for a chunk",
            )?;
            let mut bytes: Box<dyn Read> = match headers.get(header::CONTENT_ENCODING) {
                None => Box::new(spooled),
                Some(encoding) if encoding == "zstd" => {
                    let mut unpacked = zstd::Decoder::new(spooled)?;
                    unpacked.window_log_max(23)?;
                    Box::new(unpacked)
                }
                Some(_) => {
                    return Err(RequestErrorKind::Invalid
                        .because("a chunk's Content-Encoding is zstd or none"));
                }
            };
            let uploads = Uploads::new(runtime);
            let received = uploads.add_chunk(&principal, &id, offset_and_checksum, &mut bytes)?;
            Ok(UploadProgress { received })
        })
        .await
        .map(Json)
}

pub async fn finish(
    State(server): Shared,
    principal: Principal,
    Path(id): Path<String>,
    Query(options): Query<PushOptions>,
    headers: HeaderMap,
) -> Result<Response, RequestError> {
    let sender = principal.clone();
    let crc32 = required_checksum(&headers)?;
    let outcome = server.receive_and_wait(options.max_wait(), move |runtime| {
        Uploads::new(runtime).finish_upload(&sender, &id, crc32)
    });
    Ok(load_response(&principal, outcome.await?))
}
