//! Approve, discard and retry. Each is recorded under the person's name, and a request that is sent
//! twice has the same answer both times.

use super::LoadPage;
use crate::config::Tokens;
use crate::engine::commands::{approve, retry};
use crate::model::{Error, Load, LoadId, ReasonCode, Result, Status};
use crate::server::web::html::links::load_path;
use crate::server::web::request::{Done, PageResult, Request};

/// Returns a text that changes with what is held against a load. An approval's form carries it, so
/// that a second click does not approve what the first one brought to light.
pub fn objections_key(load: &Load) -> String {
    let objections: Vec<_> = load
        .objections
        .iter()
        .map(|it| (it.code, &it.subject))
        .collect();
    Tokens::hash(&format!("{objections:?}"))[..16].to_owned()
}

pub fn needs_reason() -> Error {
    Error::config("an approval needs a reason")
}

/// Carries out a decision, and shows the load that `decide` returns, or else why it had no effect.
fn act(
    request: &Request,
    done: Done,
    decide: impl FnOnce(LoadId, Load) -> Result<Load>,
) -> PageResult {
    let id = request.number("id")?;
    let Load { feed, table, .. } = request.queries()?.summary(id)?;
    let outcome = {
        let _turn = request.server.pages.lock_decisions(&feed.unwrap_or(table));
        let load = request.queries()?.summary(id)?;
        decide(id, load)
    };
    request.server.service.wake_dispatcher();
    match outcome {
        Ok(load) => done.then_show(&load_path(&load)),
        Err(error) => {
            let mut page = LoadPage::build(request)?;
            page.decision_error = Some(request.visible(error));
            request.show_refused(&page)
        }
    }
}

/// Returns whether this person has already made this decision on the load.
fn has_same_decision(request: &Request, load: &Load, code: ReasonCode) -> bool {
    load.reason_code == Some(code) && load.decided_by.as_ref() == Some(&request.principal().name)
}

pub fn approve(request: &Request) -> PageResult {
    act(request, Done::Approve, |id, load| {
        let (decision, seen) = (request.decision(), request.form.get("seen"));
        let still_held = || Error::held("it is still held; the reason is above");
        if has_same_decision(request, &load, ReasonCode::Approved) {
            return Ok(load);
        } else if decision.reason.is_none() {
            return Err(needs_reason());
        } else if load.status == Status::Held && !seen.is_empty() && seen != objections_key(&load) {
            return Err(still_held());
        }
        let load = approve::approve(request.runtime, id, &decision)?;
        if load.status == Status::Held {
            Err(still_held())
        } else {
            Ok(load)
        }
    })
}

pub fn discard(request: &Request) -> PageResult {
    act(request, Done::Discard, |id, load| {
        if has_same_decision(request, &load, ReasonCode::Discarded) {
            return Ok(load);
        }
        approve::discard(request.runtime, id, &request.decision())
    })
}

pub fn retry(request: &Request) -> PageResult {
    request.server.service.reload_if_edited();
    let runtime = request.server.service.runtime();
    act(request, Done::Retry, |id, load| {
        // An ended load's file is loaded again as a new load, which a second click finds.
        let successor = || {
            let other = request.queries()?.standing_version(id)?;
            Ok::<_, Error>(other.filter(|it| it.sha256 == load.sha256))
        };
        match load.status {
            Status::Published => return Ok(load),
            Status::Discarded | Status::RolledBack if let Some(other) = successor()? => {
                return Ok(other);
            }
            _ => {}
        }
        let report = retry::retry(&runtime, id, &request.decision())?;
        let mut loads = report.loads.into_iter();
        match loads.rfind(|it| it.sha256 == load.sha256 && it.file == load.file) {
            Some(own) => Ok(own),
            None => Ok(successor()?.unwrap_or(load.clone())),
        }
    })
}
