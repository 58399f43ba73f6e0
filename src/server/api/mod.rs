//! The HTTP API. One table of routes gives both the router and the OpenAPI document.

mod actions;
mod metrics;
mod openapi;
mod process_claims;
mod route;
mod status;
mod uploads;
mod wait;

use std::sync::Arc;

use axum::routing::any;
use axum::{Json, Router};

use self::route::{Parameter, Payload, Route, Security, json};
pub use self::status::health;
use crate::config::Principal;
use crate::engine::push::{RequestError, RequestErrorKind};
use crate::engine::query::Queries;
use crate::model::protocol::{AttemptResult, Claim, ClaimRequest, Upload, UploadProgress};
use crate::model::{ErrorKind, Load, LoadId, Overview};
use crate::project::Runtime;
use crate::server::{Server, mail};

type Shared = axum::extract::State<Arc<Server>>;

const BYTES: Payload = Payload::Other("application/octet-stream");
const FORM: Payload = Payload::Other("multipart/form-data");
const ANY_JSON: Payload = Payload::Other("application/json");

const CHECKSUM: Parameter = Parameter {
    name: "X-Checksum-CRC32",
    location: "header",
    kind: "string",
    description: "Of the unpacked bytes, in hex. An upload's chunks and its finish need it",
};
const ENCODING: Parameter = Parameter {
    name: "Content-Encoding",
    location: "header",
    kind: "string",
    description: "`zstd`, if the chunk is compressed",
};
const WAIT: Parameter = Parameter {
    name: "wait",
    location: "query",
    kind: "integer",
    description: "The most seconds to wait for the verdict. Default: 600",
};
const AGAIN: Parameter = Parameter {
    name: "again",
    location: "query",
    kind: "boolean",
    description: "Load it even if it is a duplicate",
};

const LOAD_STATUSES: &[(u16, &str)] = &[
    (200, "Published, or skipped as a duplicate"),
    (202, "Kept, and waiting its turn"),
    (400, "A wrong checksum or name; nothing is kept"),
    (413, "Past the limit on size"),
    (422, "Held, refused or stale"),
    (503, "Failed, through no fault of the file's"),
    (507, "Past the sender's limit on disk use"),
];

const ACTION_STATUSES: &[(u16, &str)] = &[
    (200, "Done"),
    (403, "The token is not an operator's or an admin's"),
    (
        409,
        "The load's status or the configuration does not allow it",
    ),
    (422, "A file is held, refused or stale"),
    (503, "Failed, and trying again may help"),
];

/// Lists every route of the API.
fn routes() -> Vec<Route> {
    let webhook = |route: Route| {
        route.security(Security::MailPassword).statuses(&[
            (200, "Recorded, and not to be sent again"),
            (503, "To be sent again"),
        ])
    };
    let action = |route: Route| {
        route
            .request(json::<actions::Action>())
            .statuses(ACTION_STATUSES)
    };
    vec![
        Route::put(
            "/api/v1/feeds/{feed}/files/{name}",
            uploads::file,
            "Deliver a file, and get the verdict",
        )
        .parameters(&[CHECKSUM, WAIT, AGAIN])
        .request(BYTES)
        .statuses(LOAD_STATUSES),
        Route::put(
            "/api/v1/uploads/{id}",
            uploads::begin,
            "Start or resume an upload, under an id of the client's choosing",
        )
        .request(json::<Upload>())
        .response(json::<UploadProgress>()),
        Route::put(
            "/api/v1/uploads/{id}/chunks/{offset}",
            uploads::chunk,
            "Add a chunk",
        )
        .parameters(&[CHECKSUM, ENCODING])
        .request(BYTES)
        .response(json::<UploadProgress>())
        .statuses(&[
            (200, "Added"),
            (400, "A wrong or missing checksum"),
            (409, "Not the next offset"),
        ]),
        Route::post(
            "/api/v1/uploads/{id}/finish",
            uploads::finish,
            "Load an upload, once however often this is asked",
        )
        .parameters(&[CHECKSUM, WAIT])
        .statuses(LOAD_STATUSES),
        webhook(Route::post(
            "/api/v1/mail/raw",
            mail::raw,
            "Deliver a mail as MIME",
        ))
        .request(Payload::Other("message/rfc822")),
        webhook(Route::post(
            "/api/v1/mail/mailgun",
            mail::mailgun,
            "Mailgun's webhook",
        ))
        .request(FORM),
        webhook(Route::post(
            "/api/v1/mail/mailgun/mime",
            mail::mailgun,
            "Mailgun's webhook, for whole mails",
        ))
        .request(FORM),
        webhook(Route::post(
            "/api/v1/mail/sendgrid",
            mail::sendgrid,
            "SendGrid's webhook",
        ))
        .request(FORM),
        webhook(Route::post(
            "/api/v1/mail/postmark",
            mail::postmark,
            "Postmark's webhook",
        ))
        .request(ANY_JSON),
        Route::get(
            "/api/v1/status",
            status::status,
            "The state of the caller's feeds",
        )
        .response(json::<Overview>()),
        Route::get(
            "/api/v1/loads/{id}",
            status::load,
            "One of the caller's loads",
        ),
        action(Route::post(
            "/api/v1/feeds/{feed}/run",
            actions::run,
            "Load a feed's new files now",
        )),
        action(Route::post(
            "/api/v1/loads/{id}/approve",
            actions::approve,
            "Publish a held load",
        )),
        action(Route::post(
            "/api/v1/loads/{id}/discard",
            actions::discard,
            "End a load without publishing it",
        )),
        action(Route::post(
            "/api/v1/loads/{id}/retry",
            actions::retry,
            "Judge a load again, or load its file again",
        )),
        action(Route::post(
            "/api/v1/loads/{id}/rollback",
            actions::roll_back,
            "Undo a published load",
        )),
        Route::post(
            "/api/v1/claims",
            process_claims::claim,
            "Claim a remote process, if one is ready",
        )
        .request(json::<ClaimRequest>())
        .response(json::<Option<Claim>>()),
        Route::put(
            "/api/v1/claims/{process}/{claim}",
            process_claims::renew,
            "Renew a claim",
        ),
        Route::post(
            "/api/v1/claims/{process}/{claim}",
            process_claims::report,
            "Report how it went",
        )
        .request(json::<AttemptResult>()),
        Route::get("/api/v1/openapi.json", document, "This document").response(ANY_JSON),
        Route::get("/metrics", metrics::metrics, "Figures for Prometheus")
            .response(Payload::Other("text/plain")),
        Route::get("/healthz", status::health, "Whether the server is alive")
            .security(Security::Public)
            .response(json::<status::Health>()),
        Route::get(
            "/readyz",
            status::readiness,
            "Whether the server can take files",
        )
        .security(Security::Public)
        .response(json::<status::Health>())
        .statuses(&[(200, "It can take files"), (503, "The database is down")]),
    ]
}

/// Returns a load with its details, or the status 404 if there is none.
fn find_load(runtime: &Runtime, id: LoadId) -> Result<Load, RequestError> {
    let load = Queries::open(runtime)?.show(id);
    load.map_err(|error| match error.kind() {
        ErrorKind::Config => RequestErrorKind::NotFound.because(format!("there is no load {id}")),
        _ => error.into(),
    })
}

async fn document(_: Principal) -> Json<serde_json::Value> {
    Json(openapi::document(&routes()))
}

async fn unknown() -> RequestError {
    RequestErrorKind::NotFound.because(
        "there is no such route; a file goes to PUT /api/v1/feeds/FEED/files/NAME, and \
         /api/v1/openapi.json lists the rest",
    )
}

pub fn router() -> Router<Arc<Server>> {
    let mut router = Router::new();
    for route in routes() {
        router = router.route(route.path, route.handler);
    }
    router.route("/api/{*rest}", any(unknown))
}
