//! The routes of the pages, and who may use each.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{self, FromRequestParts, RawPathParams, State};
use axum::http::{HeaderValue, Method, Uri, header};
use axum::middleware::{Next, from_fn_with_state, map_response};
use axum::response::Response;
use axum::routing::{MethodFilter, MethodRouter, any, get};
use indexmap::IndexMap;
use percent_encoding::percent_decode_str;
use tower_layer::Layer;

use super::access::{self, Session, oidc, sign_in};
use super::fields::Fields;
use super::html::links::url_encode;
use super::pages::{
    editor, feed, load, new_feed, open_loads, overview, processes, rollback, sender, sources,
    trace, upload,
};
use super::request::{PageResult, Request, not_found};
use super::transfer;
use crate::config::Role;
use crate::engine::push::{RequestError, RequestErrorKind};
use crate::server::Server;

const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; \
    img-src 'self'; connect-src 'self'; form-action 'self'; frame-ancestors 'none'; \
    base-uri 'none'";

/// Who may use a route. A sender's handler also checks that the feed or the load is the sender's.
#[derive(Clone, Copy)]
enum Access {
    Anyone,
    /// Senders, and those who may deliver to every feed.
    Deliverers,
    From(Role),
}

#[derive(Clone, Copy)]
enum Handler {
    Get(fn(&Request) -> PageResult),
    /// Gets a form whose CSRF token has been checked.
    Post(fn(&Request) -> PageResult),
    /// Reads a form with a file itself.
    PostFile(fn(&Request, Body) -> PageResult),
}

#[rustfmt::skip]
const ROUTES: &[(&str, Access, Handler)] = {
    use Access::{Anyone, Deliverers, From};
    use Handler::{Get, Post, PostFile};
    use Role::{Admin, Operator, Viewer};
    &[
        ("/",                            Anyone,         Get(overview::show)),
        ("/feeds/{feed}",                From(Viewer),   Get(feed::show)),
        ("/feeds/{feed}/edit",           From(Admin),    Get(editor::show)),
        ("/feeds/{feed}/edit",           From(Admin),    Post(editor::submit)),
        ("/feeds/{feed}/open",           From(Viewer),   Get(open_loads::show)),
        ("/feeds/{feed}/open",           From(Operator), Post(open_loads::decide)),
        ("/feeds/{feed}/rollback",       From(Operator), Post(rollback::submit)),
        ("/feeds/{feed}/run",            From(Operator), Post(feed::run)),
        ("/feeds/{feed}/upload",         Deliverers,     PostFile(upload::receive)),
        ("/feeds/{feed}/uploads/{id}",   Deliverers,     Get(upload::show)),
        ("/feeds/{feed}/uploads/{id}",   Deliverers,     Post(upload::submit)),
        ("/loads/{id}",                  From(Viewer),   Get(load::show)),
        ("/loads/{id}/approve",          From(Operator), Post(load::actions::approve)),
        ("/loads/{id}/discard",          From(Operator), Post(load::actions::discard)),
        ("/loads/{id}/files/{index}",    From(Viewer),   Get(transfer::download_file)),
        ("/loads/{id}/rejects.csv",      Anyone,         Get(transfer::download_rejects)),
        ("/loads/{id}/retry",            From(Operator), Post(load::actions::retry)),
        ("/loads/{id}/rollback",         From(Operator), Get(rollback::show)),
        ("/new",                         From(Admin),    Get(new_feed::show)),
        ("/new/contract",                From(Admin),    Get(editor::show)),
        ("/new/contract",                From(Admin),    Post(editor::submit)),
        ("/new/fetch",                   From(Admin),    Post(new_feed::fetch)),
        ("/new/source/{kind}",           From(Admin),    Get(sources::form::show)),
        ("/new/source/{kind}",           From(Admin),    Post(sources::form::submit)),
        ("/new/upload",                  From(Admin),    PostFile(new_feed::upload)),
        ("/processes",                   From(Viewer),   Get(processes::show)),
        ("/processes/{name}/run",        From(Operator), Post(processes::run)),
        ("/send",                        Deliverers,     Get(sender::show_feeds)),
        ("/send/{feed}",                 Deliverers,     Get(sender::feed::show)),
        ("/send/{feed}/{id}",            Deliverers,     Get(sender::load::show)),
        ("/sign-out",                    Anyone,         Post(sign_in::sign_out)),
        ("/sources",                     From(Admin),    Get(sources::show)),
        ("/sources/{name}",              From(Admin),    Get(sources::form::show)),
        ("/sources/{name}",              From(Admin),    Post(sources::form::submit)),
        ("/trace",                       From(Viewer),   Get(trace::show)),
    ]
};

/// Returns the routes of all pages. Only the assets and signing in are public. Every other address
/// needs a session, whether or not it has a page.
pub fn router(server: &Arc<Server>) -> Router<Arc<Server>> {
    let pages = page_routes().with_state(server.clone());
    let pages = from_fn_with_state(server.clone(), require_session).layer(pages);
    let styles = asset("text/css", include_str!("assets/pages.css"));
    let script = asset("text/javascript", include_str!("assets/pages.js"));
    let icon = asset("image/svg+xml", include_str!("assets/icon.svg"));
    Router::new()
        .route("/assets/pages.css", styles)
        .route("/assets/pages.js", script)
        .route("/assets/icon.svg", icon)
        .route("/sign-in", any(sign_in::show).post(sign_in::submit))
        .route(oidc::START, get(oidc::start))
        .route(oidc::CALLBACK, get(oidc::finish))
        .fallback_service(pages)
        .layer(map_response(add_security_headers))
}

fn page_routes() -> Router<Arc<Server>> {
    let handle =
        |access, handler| move |State(server), request| answer(server, request, access, handler);
    // A wrong method is answered like a wrong path: 404, with no `Allow` header.
    let unknown = handle(Access::Anyone, Handler::Get(|_| Err(not_found())));
    let mut by_path = IndexMap::<_, MethodRouter<_>>::new();
    for &(path, access, handler) in ROUTES {
        let method = match handler {
            Handler::Get(_) => MethodFilter::GET,
            Handler::Post(_) | Handler::PostFile(_) => MethodFilter::POST,
        };
        let methods = by_path.swap_remove(path).unwrap_or_else(|| any(unknown));
        by_path.insert(path, methods.on(method, handle(access, handler)));
    }
    let add = |router: Router<_>, (path, methods)| router.route(path, methods);
    by_path
        .into_iter()
        .fold(Router::new().fallback(unknown), add)
}

impl Access {
    fn check(self, request: &Request) -> Result<(), RequestError> {
        let role = request.principal().role;
        let needed = match self {
            Self::Anyone => Role::Sender,
            Self::Deliverers if role == Role::Sender => Role::Sender,
            Self::Deliverers => Role::Operator,
            Self::From(needed) => needed,
        };
        if role >= needed {
            return Ok(());
        }
        Err(RequestErrorKind::Forbidden.because(format!(
            "you have the role {}, and this needs the role {}",
            role.name(),
            needed.name()
        )))
    }
}

/// Runs a route's handler on a blocking thread, and shows its error, if any, as a page.
async fn answer(
    server: Arc<Server>,
    request: extract::Request,
    access: Access,
    handler: Handler,
) -> PageResult {
    let (mut parts, body) = request.into_parts();
    let placeholders = RawPathParams::from_request_parts(&mut parts, &()).await;
    let placeholders = placeholders.iter().flatten();
    let path = Fields(
        placeholders
            .map(|(name, value)| (name.into(), value.into()))
            .collect(),
    );
    let session = parts.extensions.remove::<Session>().ok_or_else(not_found)?;
    let work = move |server: &Server, runtime: &_| {
        let mut request = Request {
            server,
            runtime,
            session,
            path,
            query: Fields::parse(parts.uri.query().unwrap_or("")),
            headers: parts.headers,
            form: Fields::default(),
        };
        let result = access.check(&request).and_then(|()| match handler {
            Handler::Get(handler) => handler(&request),
            Handler::PostFile(handler) => handler(&request, body),
            Handler::Post(handler) => {
                request.form = Fields::read(body, runtime)?;
                request.session.check_csrf(request.form.get("csrf"))?;
                handler(&request)
            }
        });
        Ok(result.unwrap_or_else(|error| request.show_error(error)))
    };
    server.engine(work).await
}

fn asset(content_type: &'static str, text: &'static str) -> MethodRouter<Arc<Server>> {
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CACHE_CONTROL, "max-age=300"),
    ];
    any((headers, text))
}

async fn add_security_headers(mut response: Response) -> Response {
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        let value = HeaderValue::from_static(value);
        response.headers_mut().entry(name).or_insert(value);
    }
    response
}

/// Passes a request with a session on to its route, and shows anyone else the sign-in form.
async fn require_session(
    State(server): State<Arc<Server>>,
    request: extract::Request,
    next: Next,
) -> PageResult {
    let (parts, body) = request.into_parts();
    let checked = server.engine(move |server, runtime| {
        let session = access::authenticate(server, runtime, &parts)
            .map_err(|error| Box::new(sign_in::ask(server, runtime, &parts, &error)));
        Ok((parts, session))
    });
    let (mut parts, session) = checked.await?;
    match session {
        Ok(session) => parts.extensions.insert(session),
        Err(sign_in_form) => return Ok(*sign_in_form),
    };
    parts.uri = normalize(&parts.uri).unwrap_or(parts.uri);
    // The outer router drops the body. If the inner one did, a download would report length 0.
    if parts.method == Method::HEAD {
        parts.method = Method::GET;
    }
    Ok(next.run(extract::Request::from_parts(parts, body)).await)
}

/// Drops empty path segments and encodes the others uniformly, so `/feeds/a/` finds `/feeds/a`.
fn normalize(uri: &Uri) -> Option<Uri> {
    let segments: Vec<_> = uri
        .path()
        .split('/')
        .filter(|segment| !segment.is_empty())
        .map(|segment| url_encode(&percent_decode_str(segment).decode_utf8_lossy()))
        .collect();
    let query = uri.query().unwrap_or("");
    format!("/{}?{query}", segments.join("/")).parse().ok()
}
