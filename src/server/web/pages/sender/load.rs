//! `/send/FEED/ID`: what became of one file that a sender sent.

use maud::{Markup, html};

use super::visibility::own_load;
use crate::model::{Load, Reject, Status};
use crate::server::web::html::layout::{Refresh, Ui, View};
use crate::server::web::html::links::{send_path, sent_load_path};
use crate::server::web::html::loads::{reasons, rejects, row_counts, warnings};
use crate::server::web::html::paging::Paged;
use crate::server::web::html::state::{Badge, outcome};
use crate::server::web::pages::load::REJECTS_LISTED;
use crate::server::web::request::{PageResult, Request};

struct SentLoadPage {
    feed: String,
    load: Load,
    rejects: Paged<Reject>,
}

pub fn show(request: &Request) -> PageResult {
    let id = request.number("id")?;
    let load = own_load(request, id)?;
    let feed = load.feed.clone().unwrap_or_default();
    let queries = request.queries()?;
    let paging = request.paging(&sent_load_path(&feed, id), "rejects", REJECTS_LISTED);
    let rejects = paging.fetch(|window| queries.stored_rejects(id, window))?;
    request.show(&SentLoadPage {
        feed,
        load,
        rejects,
    })
}

impl View for SentLoadPage {
    fn title(&self) -> String {
        self.load.file.clone()
    }

    fn refresh(&self) -> Refresh {
        Refresh::Live
    }

    fn render(&self, ui: &Ui) -> Markup {
        let (load, badge) = (&self.load, Badge::from(self.load.status));
        let meaning = match load.status {
            Status::Published if load.replaced_by.is_some() => {
                "It was loaded, and a later version has replaced it."
            }
            Status::Published => "It is loaded. There is nothing more to do.",
            Status::Pending | Status::Failed => "It has been received, and is not loaded yet.",
            Status::Held => {
                "It is not loaded. Send a corrected file under the same name, or wait for a person to approve this one."
            }
            Status::Refused | Status::Stale => "It is not loaded. Send a corrected file.",
            Status::Skipped => "It was not loaded, and changed nothing.",
            Status::Discarded => "A person has decided not to load it.",
            Status::RolledBack => "A person has taken its rows out again.",
        };
        // What a person wrote when they decided is for the team's record.
        let has_reasons = load.decided_by.is_none();
        html! {
            p.crumbs { a href=(send_path(&self.feed)) { (self.feed) } " / sent " (ui.time(load.received_at)) }
            h1 { (load.file) " " (badge) }
            (outcome(badge.tone, html! { p { b { (meaning) } } @if has_reasons { (reasons(load, false)) } }))
            section #rows { h2 { "Rows" } (row_counts(load)) (warnings(&load.warnings)) }
            (rejects(load, &self.rejects, true))
        }
    }
}
