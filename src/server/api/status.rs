//! Reports the server's health and the status of feeds and loads. A sender sees only its own.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::Response;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Shared, find_load};
use crate::config::{Principal, Role};
use crate::engine::processes::remote::remote_processes;
use crate::engine::push::{RequestError, RequestErrorKind};
use crate::engine::query::ClearValues;
use crate::engine::query::Queries;
use crate::engine::query::status::{StatusScope, project_status};
use crate::model::protocol::PushResponse;
use crate::model::{FeedState, LoadId, Overview, Result};
use crate::project::Runtime;
use crate::server::response::{json_response, redact_for};

#[derive(Serialize, JsonSchema)]
pub struct Health {
    /// At `/healthz` always `ok`: a restart would not bring a database back.
    status: &'static str,
    /// `up` or `down`, as of the last check.
    database: &'static str,
}

pub async fn health(State(server): Shared) -> Json<Health> {
    Json(Health {
        status: "ok",
        database: if server.service.has_database() {
            "up"
        } else {
            "down"
        },
    })
}

/// Fails while the database is down, unlike [`health`], so that a load balancer sends no file here.
pub async fn readiness(State(server): Shared) -> (StatusCode, Json<Health>) {
    if server.service.is_ready() {
        (
            StatusCode::OK,
            Json(Health {
                status: "ok",
                database: "up",
            }),
        )
    } else {
        (
            StatusCode::SERVICE_UNAVAILABLE,
            Json(Health {
                status: "unavailable",
                database: "down",
            }),
        )
    }
}

/// Returns the part of the status that the caller may see. A sender gets a feed's reason only if
/// the feed is late or incomplete, since other reasons may name a host or another sender's file.
pub fn overview(runtime: &Runtime, principal: &Principal) -> Result<Overview> {
    let mut overview = project_status(runtime, StatusScope::Ledger)?;
    if !principal.sees_everything() {
        let own = remote_processes(runtime, principal);
        overview
            .processes
            .retain(|status| own.iter().any(|process| process.name == status.name));
        for process in &mut overview.processes {
            process.waiting_for.clear();
        }
        overview
            .feeds
            .retain(|feed| runtime.config.may_see(principal, &feed.name));
        for feed in &mut overview.feeds {
            if !matches!(feed.state, FeedState::Late | FeedState::Incomplete) {
                feed.reason = None;
            }
        }
        overview.differences.clear();
    }
    Ok(overview)
}

pub async fn status(
    State(server): Shared,
    principal: Principal,
) -> Result<Json<Overview>, RequestError> {
    server
        .json(move |_, runtime| Ok(overview(runtime, &principal)?))
        .await
}

pub async fn load(
    State(server): Shared,
    principal: Principal,
    Path(id): Path<LoadId>,
) -> Result<Response, RequestError> {
    server
        .engine(move |_, runtime| {
            let mut load = find_load(runtime, id)?;
            let is_own = match (&load.sender, &load.feed) {
                (Some(sender), _) => *sender == principal.name,
                (None, feed) => feed
                    .as_ref()
                    .is_some_and(|feed| runtime.config.may_see(&principal, feed)),
            };
            if !is_own && !principal.sees_everything() {
                return Err(RequestErrorKind::Forbidden
                    .because(format!("load {id} is not {}'s", principal.name)));
            }
            // It may have been read before a mask was set.
            if principal.role == Role::Viewer
                && Queries::open(runtime)?.clear_values(id)? == ClearValues::InRows
            {
                load.rejects.clear();
                load.checks.clear();
            }
            Ok(json_response(
                StatusCode::OK,
                &PushResponse {
                    loads: vec![redact_for(&principal, load)],
                    ..PushResponse::default()
                },
            ))
        })
        .await
}
