//! Decides which loads the pages show to a sender, and which of their details.

use crate::config::{Check, CheckKind, Contract, Principal};
use crate::engine::push::{RequestError, RequestErrorKind};
use crate::model::wording::shortened;
use crate::model::{ErrorKind, Load, LoadId};
use crate::server::response::redact_for;
use crate::server::web::request::Request;

/// Does what [`redact_for`] does, and also hides from a sender what the load's checks say of earlier
/// files and of other tables. `contract` is the one that the load was judged by.
pub fn redact_for_page(principal: &Principal, load: Load, contract: &Contract) -> Load {
    let mut load = redact_for(principal, load);
    let uses_other_data = |it: &&Check| {
        it.needs_previous_load() || matches!(it.kind, CheckKind::Sql | CheckKind::Usual)
    };
    let checks = contract
        .spec
        .enabled_checks()
        .filter(|_| !principal.sees_everything());
    let hidden: Vec<_> = checks
        .filter(uses_other_data)
        .map(Check::to_string)
        .collect();
    for check in load
        .checks
        .iter()
        .filter(|it| !it.passed && hidden.contains(&it.name))
    {
        let message = format!(
            "the check \"{}\" failed, which compares the file with other data",
            check.name
        );
        let objections = load
            .objections
            .iter_mut()
            .filter(|it| it.subject.as_ref() == Some(&check.name));
        let detail = shortened(&check.detail, 100);
        let warnings = load
            .warnings
            .iter_mut()
            .filter(|it| it.contains(detail.trim_end_matches('…')));
        for text in objections.map(|it| &mut it.message).chain(warnings) {
            text.clone_from(&message);
        }
        // A later status's reason may repeat why it was held.
        load.reason.take_if(|_| !load.objections.is_empty());
    }
    load
}

/// Returns a load that this person sent. The error does not tell whether another exists.
pub fn own_load(request: &Request, id: LoadId) -> Result<Load, RequestError> {
    let (principal, config) = (request.principal(), &request.runtime.config);
    let is_own = |load: &Load| {
        load.sender.as_ref() == Some(&principal.name)
            && load
                .feed
                .as_ref()
                .is_some_and(|feed| config.may_deliver(principal, feed))
    };
    let queries = request.queries()?;
    match queries.show(id) {
        Ok(load) if is_own(&load) => {
            Ok(redact_for_page(principal, load, &queries.contract_of(id)?))
        }
        Err(error) if error.kind() != ErrorKind::Config => Err(error.into()),
        _ => {
            Err(RequestErrorKind::Forbidden.because(format!("load {id} is not one that you sent")))
        }
    }
}
