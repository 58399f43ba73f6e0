//! Lets an operator run a feed, decide on a load, and roll one back. Each is recorded under the
//! token's name.

use std::io::Read;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::Response;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Shared, find_load};
use crate::config::{Principal, Role};
use crate::engine::commands::add_to_trace::trace_action;
use crate::engine::commands::rollback::{self, RollbackOptions};
use crate::engine::commands::run::{self, RunOptions};
use crate::engine::commands::{approve, retry};
use crate::engine::operator_decision::OperatorDecision;
use crate::engine::push::{RequestError, RequestErrorKind};
use crate::model::protocol::PushResponse;
use crate::model::{Error, ErrorKind, LoadId, Report, Result};
use crate::project::Runtime;
use crate::server::response::json_response;
use crate::server::{Server, body};

/// What an operator says of an action.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Action {
    /// Why, for the record. An approval needs it.
    reason: Option<String>,
    /// For a rollback: go on although the load's rows are no longer all in the table.
    force: bool,
}

impl Action {
    /// Reads a request's body, which may be empty.
    fn read(body: Body, runtime: &Runtime) -> Result<Self, RequestError> {
        let mut text = Vec::new();
        body::spool_json(body, runtime)?.read_to_end(&mut text)?;
        if text.is_empty() {
            return Ok(Self::default());
        }
        serde_json::from_slice(&text).map_err(body::invalid_json)
    }
}

/// What one request is carried out with.
struct Request<'a> {
    runtime: &'a Runtime,
    decision: OperatorDecision,
    force: bool,
}

/// An action that the load's state does not allow is a conflict, which no repetition will end.
fn conflict(error: Error) -> RequestError {
    let kind = (error.kind() != ErrorKind::Failed).then_some(RequestErrorKind::Conflict);
    RequestError { kind, error }
}

/// Checks the role, and answers with a status that says what the command's exit code would.
async fn perform(
    (server, principal, body): (Arc<Server>, Principal, Body),
    action: impl FnOnce(Request) -> Result<Report, RequestError> + Send + 'static,
) -> Result<Response, RequestError> {
    if principal.role < Role::Operator {
        let (name, role) = (principal.name, principal.role.name());
        let message = format!("{name} has the role {role}, and this needs an operator's token");
        return Err(RequestErrorKind::Forbidden.because(message));
    }
    let work = move |server: &Server, runtime: &Runtime| {
        let Action { reason, force } = Action::read(body, runtime)?;
        let decision = OperatorDecision {
            by: principal.name,
            reason: reason.filter(|it| !it.trim().is_empty()),
        };
        let report = action(Request {
            runtime,
            decision,
            force,
        });
        server.service.wake_dispatcher();
        let report = report.map_err(|it| RequestError {
            error: runtime.masked(it.error),
            ..it
        })?;
        let status = match report.exit_code() {
            0 => StatusCode::OK,
            1 => StatusCode::SERVICE_UNAVAILABLE,
            2 => StatusCode::CONFLICT,
            _ => StatusCode::UNPROCESSABLE_ENTITY,
        };
        let failed = report.processes.iter().filter_map(|run| {
            let reason = run.reason.as_ref()?;
            Some(Error::failed(format!("the process {}: {reason}", run.name)))
        });
        let response = PushResponse {
            errors: report
                .errors
                .into_iter()
                .chain(failed)
                .chain(report.unsent)
                .collect(),
            loads: report.loads,
            waiting: report.waiting,
        };
        Ok(json_response(status, &response))
    };
    server.engine(work).await
}

pub async fn run(
    State(server): Shared,
    principal: Principal,
    Path(feed): Path<String>,
    body: Body,
) -> Result<Response, RequestError> {
    perform((server, principal, body), move |request| {
        let runtime = request.runtime;
        if !runtime.config.feeds.contains_key(&feed) {
            return Err(RequestErrorKind::NotFound.because(format!("there is no feed {feed}")));
        }
        let message = request
            .decision
            .describe(&format!("a run of {feed} was asked for"));
        trace_action(runtime, message, Some(&feed))?;
        let options = RunOptions {
            feeds: vec![feed],
            ..RunOptions::default()
        };
        run::run(runtime, &options).map_err(conflict)
    })
    .await
}

pub async fn approve(
    State(server): Shared,
    principal: Principal,
    Path(id): Path<LoadId>,
    body: Body,
) -> Result<Response, RequestError> {
    perform((server, principal, body), move |request| {
        find_load(request.runtime, id)?;
        if request.decision.reason.is_none() {
            return Err(RequestErrorKind::Invalid
                .because(r#"an approval needs a reason, as in {"reason": "TEXT"}"#));
        }
        let load = approve::approve(request.runtime, id, &request.decision).map_err(conflict)?;
        Ok(vec![load].into())
    })
    .await
}

pub async fn discard(
    State(server): Shared,
    principal: Principal,
    Path(id): Path<LoadId>,
    body: Body,
) -> Result<Response, RequestError> {
    perform((server, principal, body), move |request| {
        find_load(request.runtime, id)?;
        let load = approve::discard(request.runtime, id, &request.decision).map_err(conflict)?;
        Ok(vec![load].into())
    })
    .await
}

pub async fn retry(
    State(server): Shared,
    principal: Principal,
    Path(id): Path<LoadId>,
    body: Body,
) -> Result<Response, RequestError> {
    perform((server, principal, body), move |request| {
        find_load(request.runtime, id)?;
        retry::retry(request.runtime, id, &request.decision).map_err(conflict)
    })
    .await
}

/// The path names the load, so a request that is sent twice cannot undo a second one.
pub async fn roll_back(
    State(server): Shared,
    principal: Principal,
    Path(id): Path<LoadId>,
    body: Body,
) -> Result<Response, RequestError> {
    perform((server, principal, body), move |request| {
        let options = RollbackOptions {
            load: Some(id),
            force: request.force,
            processes: false,
        };
        let load = find_load(request.runtime, id)?;
        let name = load.feed.unwrap_or(load.table);
        rollback::rollback(request.runtime, &name, &options, &request.decision).map_err(conflict)
    })
    .await
}
