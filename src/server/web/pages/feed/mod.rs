//! `/feeds/NAME`: a feed's state, calendar, charts, history and contract.

mod charts;
mod history;

use jiff::civil::Date;
use maud::{Markup, html};

use self::history::History;
use super::attention::{self, Item};
use super::upload;
use crate::config::{Contract, Role};
use crate::engine::commands::add_to_trace::trace_action;
use crate::engine::commands::rollback::preview::check_undo_data;
use crate::engine::push::RequestError;
use crate::engine::query::Queries;
use crate::engine::query::status::{StatusScope, partial_status};
use crate::model::wording::count;
use crate::model::{Error, FeedStatus, Load, Result};
use crate::server::web::html::calendar::Calendar;
use crate::server::web::html::charts::Chart;
use crate::server::web::html::layout::{Refresh, Ui, View};
use crate::server::web::html::links::{feed_path, load_path, send_path};
use crate::server::web::html::state::{Badge, Tone, outcome};
use crate::server::web::html::text::message;
use crate::server::web::request::{Done, PageResult, Request, not_found};

const MAX_CHARTED: u64 = 90;

pub struct FeedPage {
    status: FeedStatus,
    done: Option<Done>,
    contract: Option<Contract>,
    contract_text: String,
    bad_edit: Option<Error>,
    attention: Vec<Item>,
    /// The last published load, and why it cannot be rolled back, if it cannot.
    last: Option<(Load, Option<Error>)>,
    calendar: Option<Calendar>,
    deliveries: u64,
    charts: Vec<Chart>,
    history: History,
    pub upload_error: Option<Error>,
}

pub fn show(request: &Request) -> PageResult {
    request.show(&FeedPage::build(request)?)
}

pub fn run(request: &Request) -> PageResult {
    let (feed, service) = (request.path.get("feed"), &request.server.service);
    service.reload_if_edited();
    service.run_feed(feed)?;
    let message = format!("{} asked for a run of {feed}", request.principal().name);
    trace_action(request.runtime, message, Some(feed))?;
    Done::Run.then_show(&feed_path(feed))
}

fn has_deadlines(contract: &Contract) -> bool {
    let schedule = contract.spec.schedule.as_ref();
    schedule.is_some_and(|schedule| schedule.due.is_some())
}

/// Ends with the month that is asked for, or else with that of the last delivery. A feed with
/// deadlines has something to show up to today.
fn calendar(
    request: &Request,
    queries: &Queries,
    contract: &Contract,
    last: &Load,
) -> Result<Calendar> {
    let today = request.runtime.today();
    let asked = format!("{}-01", request.query.get("month"))
        .parse::<Date>()
        .ok();
    let latest = last
        .file_date
        .parse()
        .ok()
        .filter(|_| !has_deadlines(contract));
    let last_month = asked.or(latest).unwrap_or(today).first_of_month();
    let (first, last) = Calendar::range(last_month);
    let days = queries.calendar(contract, first, last)?;
    Ok(Calendar {
        path: feed_path(contract.name()),
        last_month,
        today,
        days,
    })
}

impl FeedPage {
    pub fn build(request: &Request) -> Result<Self, RequestError> {
        let (name, runtime) = (request.path.get("feed"), request.runtime);
        let contract_text = runtime.config.contract_text(name)?;
        let overview = partial_status(runtime, StatusScope::Ledger, |it| it == name)?;
        let status = overview
            .feeds
            .into_iter()
            .find(|feed| feed.name == name)
            .ok_or_else(not_found)?;
        let last = request
            .queries()?
            .last_published(name)?
            .filter(|_| request.may(Role::Operator));
        let last = last.map(|it| {
            let obstacle = check_undo_data(runtime, it.id()).err();
            (it.load, obstacle.map(|error| runtime.masked(error)))
        });
        let queries = request.queries()?;
        let differences = overview
            .differences
            .iter()
            .filter(|it| it.feed.as_deref() == Some(name));
        let mut attention: Vec<_> = differences.map(attention::of_difference).collect();
        attention.extend(attention::of_feed(
            &queries,
            &status,
            &overview.differences,
        )?);
        let contract = runtime.config.contract(name).ok();
        let deliveries = queries.deliveries(name, MAX_CHARTED)?;
        let (calendar, charts) = match contract.zip(deliveries.last()) {
            Some((contract, last)) => (
                Some(calendar(request, &queries, contract, last)?),
                charts::charts(runtime, &queries, contract, &deliveries)?,
            ),
            None => (None, Vec::new()),
        };
        Ok(Self {
            status,
            done: request.done(),
            contract: contract.cloned(),
            contract_text,
            bad_edit: runtime.config.bad_contract_edit(name).cloned(),
            attention,
            last,
            calendar,
            deliveries: deliveries.len() as u64,
            charts,
            history: History::build(&queries, name, &request.query)?,
            upload_error: None,
        })
    }

    fn confirmation(&self, ui: &Ui) -> Markup {
        html! {
            @match self.done {
                Some(Done::Save) if self.contract.is_some() && self.bad_edit.is_none() => {
                    (outcome(Tone::Good, "The contract is saved, and in use."))
                }
                Some(Done::Run) => (outcome(Tone::Busy, html! {
                    "You asked for a run. Whatever it finds is listed in the history below. Last look: "
                    (ui.time(self.status.last_run_at)) "."
                })),
                Some(Done::Upload) => (outcome(Tone::Busy, "The file was received. Its delivery loads once its marker is there too.")),
                _ => {}
            }
        }
    }

    fn facts(&self, ui: &Ui) -> Markup {
        let status = &self.status;
        html! {
            dl.facts {
                @if let Some(contract) = &self.contract {
                    @let files = &contract.spec.files;
                    div { dt { "Files" } dd { (files.source.as_deref().unwrap_or("inbox")) "/" (files.pattern[0]) } }
                    div {
                        dt { "Table" }
                        dd { (contract.table_template()) span.muted { ", " (contract.spec.table.mode.as_str()) } }
                    }
                }
                div { dt { "Last file" } dd { (status.last_file.as_deref().unwrap_or("none yet")) } }
                div { dt { "Published" } dd { (ui.time(status.last_published_at)) } }
                div { dt { "Next deadline" } dd { (ui.time(status.next_due)) } }
            }
        }
    }

    fn actions(&self, ui: &Ui) -> Markup {
        html! {
            div.actions {
                @if self.contract.as_ref().is_some_and(Contract::is_enabled) {
                    div.card #send {
                        h2 { "Upload a file" a href=(send_path(&self.status.name)) { "What its sender sees" } }
                        (upload::form(ui, &self.status.name, self.upload_error.as_ref()))
                    }
                }
                @if let Some((last, obstacle)) = &self.last {
                    div.card #rollback {
                        h2 { "Undo the last load" }
                        @if let Some(obstacle) = obstacle {
                            p.reason.muted { (message(obstacle)) }
                        } @else {
                            p { "See what taking " b { (last.file) } " out of " code { (last.table) } " would change." }
                            a.button href={ (load_path(last)) "/rollback" } { "Roll back" }
                        }
                    }
                }
            }
        }
    }
}

impl View for FeedPage {
    fn title(&self) -> String {
        self.status.name.clone()
    }

    fn refresh(&self) -> Refresh {
        Refresh::Live
    }

    fn render(&self, ui: &Ui) -> Markup {
        let (name, path) = (&self.status.name, feed_path(&self.status.name));
        let stopped = self.status.stopped_loads.len() as u64;
        html! {
            header.heading {
                h1 { (name) " " (Badge::from(self.status.state)) }
                form.buttons method="post" action={ (path) "/run" } {
                    (ui.csrf())
                    @if stopped > 1 { a.button href={ (path) "/open" } { (count(stopped, "stopped file")) } }
                    @if ui.may(Role::Admin) { a.button href={ (path) "/edit" } { "Edit" } }
                    @if ui.may(Role::Operator) && self.contract.is_some() { button { "Run now" } }
                }
            }
            (self.confirmation(ui))
            (attention::list(&self.attention))
            @if let Some(error) = &self.bad_edit {
                div.notice.warn { "The last good contract is in use, since the file is now wrong." pre { (error) } }
            }
            (self.facts(ui))
            @if ui.may(Role::Operator) { (self.actions(ui)) }
            @if let Some(calendar) = &self.calendar { (calendar) }
            @if !self.charts.is_empty() {
                section #charts {
                    h2 {
                        @if self.deliveries == 1 { "The last delivery" } @else { "The last " (self.deliveries) " deliveries" }
                        span.muted { "by file date · ! held · × refused · ↶ rolled back · – set aside" }
                    }
                    div.charts { @for chart in &self.charts { (chart) } }
                }
            }
            (self.history.render(ui))
            section #contract {
                h2 { "Contract" span.muted { "feeds/" (name) ".toml" } }
                pre.card tabindex="0" { (self.contract_text) }
            }
        }
    }
}
