//! `/send/FEED`: what a feed's files must be like, the form that uploads one, and those sent so far.

use jiff::Timestamp;
use maud::{Markup, PreEscaped, html};
use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag, TagEnd};

use crate::config::standards::Standard;
use crate::engine::commands::contract_export::export_contract;
use crate::engine::monitor::deadlines::deadlines_of;
use crate::engine::push::{PushReceiver, RequestError};
use crate::ledger::LoadFilter;
use crate::model::wording::grouped;
use crate::model::{Error, Load, LoadId};
use crate::server::web::html::layout::{Refresh, Ui, View};
use crate::server::web::html::links::{link, send_path, sent_load_path};
use crate::server::web::html::state::{Badge, Tone, outcome};
use crate::server::web::html::table::table;
use crate::server::web::pages::upload;
use crate::server::web::request::{Done, PageResult, Request};

const LISTED: usize = 15;

pub struct SenderFeedPage {
    feed: String,
    /// The file's specification, as Markdown.
    specification: String,
    example_name: Option<String>,
    next_due: Option<Timestamp>,
    loads: Vec<Load>,
    older_than: Option<LoadId>,
    done: Option<Done>,
    pub upload_error: Option<Error>,
}

pub fn show(request: &Request) -> PageResult {
    request.show(&SenderFeedPage::build(request, request.path.get("feed"))?)
}

impl SenderFeedPage {
    pub fn build(request: &Request, feed: &str) -> Result<Self, RequestError> {
        let (runtime, receiver) = (request.runtime, PushReceiver::new(request.runtime));
        let contract = receiver.contract_for_sender(request.principal(), feed)?;
        let specification = match export_contract(runtime, feed, Standard::Markdown) {
            Ok(exported) => exported.text,
            // A feed that infers its columns has none to describe.
            Err(_) => format!(
                "Name each file like `{}`, with the same columns each time.",
                contract.spec.files.pattern[0]
            ),
        };
        let filter = LoadFilter {
            sender: &request.principal().name,
            before: request.query.get("before").parse().ok(),
            ..LoadFilter::default()
        };
        let mut loads = request
            .queries()?
            .loads_of(feed, &filter, LISTED as u64 + 1)?;
        let has_older = loads.len() > LISTED;
        loads.truncate(LISTED);
        Ok(Self {
            feed: feed.to_owned(),
            specification,
            example_name: contract.spec.files.pattern[0].example(runtime.today()),
            next_due: deadlines_of(runtime, None, Some(contract))?.next,
            older_than: loads.last().filter(|_| has_older).and_then(|load| load.id),
            loads,
            done: request.done(),
            upload_error: None,
        })
    }
}

/// Renders the specification below the page's own headings. What would be HTML, a link or an image
/// stays text.
fn specification(markdown: &str) -> Markup {
    let mut is_title = false;
    let events =
        Parser::new_ext(markdown, Options::ENABLE_TABLES).filter_map(|event| match event {
            Event::Start(Tag::Heading {
                level: HeadingLevel::H1,
                ..
            })
            | Event::End(TagEnd::Heading(HeadingLevel::H1)) => {
                is_title = !is_title;
                None
            }
            _ if is_title => None,
            Event::Start(Tag::Heading { .. }) => Some(Event::Html("<h3>".into())),
            Event::End(TagEnd::Heading(_)) => Some(Event::Html("</h3>".into())),
            Event::Html(text) | Event::InlineHtml(text) => Some(Event::Text(text)),
            Event::Start(Tag::Link { .. } | Tag::Image { .. })
            | Event::End(TagEnd::Link | TagEnd::Image) => None,
            other => Some(other),
        });
    let mut text = String::new();
    pulldown_cmark::html::push_html(&mut text, events);
    PreEscaped(text)
}

impl View for SenderFeedPage {
    fn title(&self) -> String {
        format!("Send a file for {}", self.feed)
    }

    fn refresh(&self) -> Refresh {
        Refresh::Live
    }

    fn render(&self, ui: &Ui) -> Markup {
        let rows = html! {
            @for load in &self.loads {
                tr {
                    td.name { a href=(sent_load_path(&self.feed, load.id.unwrap_or(0))) { (load.file) } }
                    td { (Badge::from(load.status)) }
                    td.wide { (ui.time(load.received_at)) }
                    td.number.wide { (grouped(load.rows_loaded)) }
                    td.number.muted[load.rows_rejected == 0] { (grouped(load.rows_rejected)) }
                }
            }
        };
        html! {
            header.heading {
                h1 { (self.title()) }
                @if self.next_due.is_some() { p.muted { "The next is due " (ui.time(self.next_due)) } }
            }
            @if self.done == Some(Done::Upload) {
                (outcome(Tone::Busy, "The file was received. Its delivery loads once its marker is there too."))
            }
            div.card #send { @if let Some(name) = &self.example_name { p { "Name it like " b { (name) } "." } } (upload::form(ui, &self.feed, self.upload_error.as_ref())) }
            section #files {
                h2 { "Your files" }
                @if self.loads.is_empty() {
                    p.empty { "You have sent none yet." }
                } @else {
                    (table("Your files", &["File", "Verdict", "~Sent", "~>Good rows", ">Rejects"], rows))
                }
                @if let Some(before) = self.older_than {
                    p.pages { a.button href=(link(&send_path(&self.feed), &[("before", &before.to_string())])) { "Older" } }
                }
            }
            section #specification {
                h2 { "What the file must be like" }
                div.card.document { (specification(&self.specification)) }
            }
        }
    }
}
