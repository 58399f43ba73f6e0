//! `/send`: a sender's pages. They show its feeds' specifications and its own files, and nothing else.

pub mod feed;
pub mod load;
pub mod visibility;

use maud::{Markup, html};

use crate::server::web::html::layout::{Ui, View};
use crate::server::web::html::links::send_path;
use crate::server::web::html::table::table;
use crate::server::web::request::{PageResult, Request, redirect};

struct FeedsPage(Vec<String>);

pub fn show_feeds(request: &Request) -> PageResult {
    let config = &request.runtime.config;
    let feeds = config.enabled().map(|contract| contract.name().to_owned());
    let feeds: Vec<_> = feeds
        .filter(|feed| config.may_deliver(request.principal(), feed))
        .collect();
    match &feeds[..] {
        [only] => redirect(&send_path(only)),
        _ => request.show(&FeedsPage(feeds)),
    }
}

impl View for FeedsPage {
    fn title(&self) -> String {
        "Send a file".to_owned()
    }

    fn render(&self, _: &Ui) -> Markup {
        html! {
            h1 { (self.title()) }
            @if self.0.is_empty() {
                p.empty { "No feed takes files from you now. Ask whoever gave you the token." }
            } @else {
                (table("Your feeds", &["Which kind of file is it?"], html! {
                    @for feed in &self.0 { tr { td.name { a href=(send_path(feed)) { b { (feed) } } } } }
                }))
            }
        }
    }
}
