//! `/loads/ID`: what happened to a load's rows, and why.

pub mod actions;
mod checks;
pub mod decision;

use maud::{Markup, html};

use self::checks::{CheckView, checks_of};
use self::decision::{Choice, DecisionCard};
use crate::config::Role;
use crate::engine::load::context::TextRows;
use crate::engine::push::RequestError;
use crate::engine::query::ClearValues;
use crate::model::wording::grouped;
use crate::model::{DeliveredFile, Error, Load, Member, ReasonCode, Reject, Status};
use crate::server::web::html::layout::{Refresh, Ui, View};
use crate::server::web::html::links::{feed_path, load_path};
use crate::server::web::html::loads::{
    findings, reasons, rejects, replaced_by_link, row_counts, warnings,
};
use crate::server::web::html::paging::Paged;
use crate::server::web::html::state::{Badge, Tone, outcome};
use crate::server::web::html::table::{grid, table};
use crate::server::web::progress::Stage;
use crate::server::web::request::{Done, PageResult, Request};

pub const REJECTS_LISTED: u64 = 20;
const STAGED_ROWS_SHOWN: usize = 20;

struct LoadPage {
    load: Load,
    done: Option<Done>,
    stage: Stage,
    choice: Choice,
    reason: String,
    decision_error: Option<Error>,
    rollback_warnings: Vec<String>,
    may_download: bool,
    files: Paged<(usize, DeliveredFile)>,
    members: Paged<Member>,
    checks: Vec<CheckView>,
    /// It is `None` if this person may not see the load's values.
    rejects: Option<Paged<Reject>>,
    staged_rows: Option<TextRows>,
}

pub fn show(request: &Request) -> PageResult {
    request.show(&LoadPage::build(request)?)
}

impl LoadPage {
    fn build(request: &Request) -> Result<Self, RequestError> {
        let id = request.number("id")?;
        let load = request.queries()?.show(id)?;
        let paging = |key, size| request.paging(&load_path(&load), key, size);
        let clear_values = if request.may(Role::Operator) {
            ClearValues::None
        } else {
            request.queries()?.clear_values(id)?
        };
        // The table may have rows from before a mask was set.
        let choice = Choice::of(request, &load, clear_values == ClearValues::None)?;
        let queries = request.queries()?;
        let may_see_rows = clear_values < ClearValues::InRows;
        let rejects =
            paging("rejects", REJECTS_LISTED).fetch(|window| queries.stored_rejects(id, window))?;
        let staged_rows = load.staged_table.as_ref().filter(|_| may_see_rows);
        Ok(Self {
            done: request.done(),
            stage: request.server.pages.read_progress.of(&load),
            choice,
            reason: request.form.get("reason").to_owned(),
            decision_error: None,
            rollback_warnings: match load.status {
                Status::RolledBack => queries.rollback_warnings(id)?,
                _ => Vec::new(),
            },
            may_download: clear_values == ClearValues::None,
            files: paging("files", 20).of(queries.files_of(id)?.into_iter().enumerate().collect()),
            members: paging("members", 100).of(load.members.clone()),
            checks: if may_see_rows {
                checks_of(request, &load)
            } else {
                Vec::new()
            },
            rejects: may_see_rows.then_some(rejects),
            // The staged rows may have been lost, and an approval reads the file again in any case.
            staged_rows: staged_rows.and_then(|_| queries.staged_rows(id, STAGED_ROWS_SHOWN).ok()),
            load,
        })
    }

    /// Returns what to say of the action that led here, if the load's state still bears it out.
    fn confirmation(&self) -> Option<&'static str> {
        let load = &self.load;
        let is_in_table = load.status == Status::Published && load.replaced_by.is_none();
        Some(match (self.done?, load.status) {
            (Done::Approve, _) if is_in_table && load.reason_code == Some(ReasonCode::Approved) => {
                "Approved and published."
            }
            (Done::Retry, _) if is_in_table => "Tried again, and published.",
            (Done::Upload, _) if is_in_table => "The file is published.",
            (Done::Retry, status) if status.is_open() => "Tried again, and not published.",
            (Done::Upload, Status::Skipped) => "The file was not loaded.",
            (Done::Discard, Status::Discarded) => "Discarded. Its file stays in the archive.",
            _ => return None,
        })
    }

    /// Renders why the load has its status. After an action, that takes the focus.
    fn verdict(&self) -> Markup {
        let load = &self.load;
        let confirmation = self.confirmation();
        let content = html! {
            @if let Some(text) = confirmation { p { b { (text) } } }
            @if load.status == Status::Pending {
                p { (self.stage) }
            } @else if self.rejects.is_some() {
                (reasons(load, true))
            } @else {
                p { "Its rows and reasons may have values that its feed now masks, so they need the role operator." }
            }
        };
        let tone = match Badge::from(load.status).tone {
            Tone::Idle if self.done == Some(Done::Upload) => Tone::Warn,
            tone => tone,
        };
        html! {
            @if self.done.is_some() && !content.0.is_empty() {
                (outcome(tone, content))
            } @else if !content.0.is_empty() {
                div.notice.(tone.class()) { (content) }
            }
            (warnings(&self.rollback_warnings))
            @if load.reason_code == Some(ReasonCode::Approved) {
                p.reason { "The approval " (load.describe_approval()) "." }
            }
        }
    }

    fn facts(&self, ui: &Ui) -> Markup {
        let load = &self.load;
        html! {
            dl.facts {
                div { dt { "Table" } dd { (load.table) } }
                div { dt { "File date" } dd { (load.file_date) } }
                div {
                    dt { "Received" }
                    dd { (ui.time(load.received_at)) @if let Some(sender) = &load.sender { " from " (sender) } }
                }
                @if load.published_at.is_some() {
                    div { dt { "Published" } dd { (ui.time(load.published_at)) } }
                }
                @if let Some(by) = &load.decided_by {
                    div { dt { "Decided" } dd { (ui.time(load.decided_at)) " by " (by) } }
                }
                div {
                    dt { "SHA-256" }
                    dd title=(load.sha256) { code { (load.sha256.get(..16).unwrap_or("")) "…" } }
                }
            }
        }
    }

    fn rows(&self) -> Markup {
        let load = &self.load;
        html! {
            section #rows {
                h2 { "Rows" }
                (row_counts(load))
                @if self.rejects.is_some() { (findings(load)) }
                @if !load.rules.is_empty() {
                    (table("Rules", &["Rule", ">Times fired"], html! {
                        @for rule in &load.rules {
                            tr { td.prose { (rule.name) } td.number { (grouped(rule.fired)) } }
                        }
                    }))
                }
            }
            @if !self.members.is_empty() {
                section id=(self.members.id()) {
                    h2 { "Members" }
                    (table("Members", &["Member", ">Read", ">Good", ">Dropped"], html! {
                        @for member in &self.members.items {
                            tr {
                                td.name { (member.name) @if member.skipped { span.muted { ", not read" } } }
                                @for count in [member.rows_read, member.rows_loaded, member.rows_dropped] {
                                    td.number { (grouped(count)) }
                                }
                            }
                        }
                    }))
                    (self.members.pager("members"))
                }
            }
        }
    }

    /// Lists the files of a set.
    fn files(&self) -> Markup {
        html! {
            section id=(self.files.id()) {
                h2 { "Files" }
                (table("Files", &["File", ">Bytes"], html! {
                    @for (index, file) in &self.files.items {
                        @let address = format!("{}/files/{index}", load_path(&self.load));
                        tr {
                            td.name { a href=[self.may_download.then_some(address)] { (file.path) } }
                            td.number { (grouped(file.size)) }
                        }
                    }
                }))
                (self.files.pager("files"))
            }
        }
    }
}

impl View for LoadPage {
    fn title(&self) -> String {
        self.load.file.clone()
    }

    fn refresh(&self) -> Refresh {
        Refresh::Live
    }

    fn render(&self, ui: &Ui) -> Markup {
        let (load, id) = (&self.load, self.load.id.unwrap_or(0));
        let card = DecisionCard {
            load,
            choice: &self.choice,
            reason: &self.reason,
            error: self.decision_error.as_ref(),
        };
        html! {
            p.crumbs {
                @if let Some(feed) = &load.feed { a href=(feed_path(feed)) { (feed) } " / " }
                "load " (id)
            }
            header.heading {
                h1 { (load.file) " " (Badge::from(load.status)) (replaced_by_link(load)) }
                div.buttons {
                    @if self.may_download && self.files.total == 1 {
                        a.button href={ (load_path(load)) "/files/0" } { "Download the file" }
                    }
                    a.button href={ "/trace?load=" (id) } { "Trace" }
                }
            }
            (self.verdict())
            (card.render(ui))
            (self.facts(ui))
            (self.rows())
            @if self.files.total > 1 { (self.files()) }
            @if !self.checks.is_empty() {
                section #checks { h2 { "Checks" } @for check in &self.checks { (check) } }
            }
            @if let Some(list) = &self.rejects { (rejects(load, list, self.may_download)) }
            @if let Some(rows) = self.staged_rows.as_ref().filter(|it| !it.rows.is_empty()) {
                section #staged {
                    h2 {
                        "Staged rows"
                        span.muted {
                            (rows.rows.len()) " of the " (grouped(load.rows_loaded)) " in "
                            (load.staged_table.as_deref().unwrap_or(""))
                        }
                    }
                    (grid("Staged rows", rows))
                }
            }
        }
    }
}
