//! What would become of an uploaded file, and what it would change.

use maud::{Markup, html};

use super::{Target, UploadPage};
use crate::config::Role;
use crate::model::{Diff, Load, ReasonCode, Result, Status};
use crate::server::web::background::Work;
use crate::server::web::html::diff::diff;
use crate::server::web::html::layout::Ui;
use crate::server::web::html::links::link;
use crate::server::web::html::loads::{first_rejects, reasons, row_counts, warnings};
use crate::server::web::html::state::{Badge, Tone, outcome};
use crate::server::web::pages::sender::visibility::redact_for_page;

pub struct Verdict {
    pub name: String,
    again: bool,
    pub load: Work<Load>,
    /// It is `None` for one who may not see the table, and for a file that changes nothing.
    diff: Option<Work<Diff>>,
    /// The earlier load that a duplicate has the bytes of, if this person may know of it.
    original: Option<Load>,
    /// An earlier file is stopped, in a feed that loads in order.
    may_wait: bool,
}

impl Verdict {
    pub(super) fn build(target: &Target, name: String) -> Result<Self> {
        let (request, feed) = (target.request, target.contract.name());
        let (pages, again) = (&request.server.pages, request.query.has("again"));
        let open = request.queries()?.open_loads(feed)?;
        let subject = (&request.principal().name, target.id, &name, again);
        let key = format!("upload {subject:?} {}", target.state_key()?);
        let [for_verdict, for_diff] = [name.clone(), name.clone()];
        let load = pages.verdicts.get(
            request,
            key.clone(),
            target.later(move |it| it.predict(&for_verdict, again)),
        );
        let load = match load {
            Work::Done(load) => {
                Work::Done(redact_for_page(request.principal(), load, target.contract))
            }
            Work::Failed(error) => Work::Failed(request.visible(error)),
            Work::Pending => Work::Pending,
        };
        let is_read = matches!(&load, Work::Done(load) if matches!(load.status, Status::Published | Status::Held));
        let original = match &load {
            Work::Done(load) if load.reason_code == Some(ReasonCode::Duplicate) => {
                request.queries()?.last_with_same_bytes(load)?
            }
            _ => None,
        };
        let may_know = |it: &Load| {
            request.may(Role::Viewer) || it.sender.as_ref() == Some(&request.principal().name)
        };
        let diff = (is_read && request.may(Role::Viewer)).then(|| {
            pages
                .diffs
                .get(request, key, target.later(move |it| it.diff(&for_diff)))
        });
        let may_wait = target.contract.spec.in_order()
            && open.iter().any(|it| it.status.is_open() && it.file != name);
        Ok(Self {
            name,
            again,
            load,
            diff,
            original: original.filter(may_know),
            may_wait,
        })
    }

    pub fn is_complete(&self) -> bool {
        !self.load.is_pending() && !self.diff.as_ref().is_some_and(Work::is_pending)
    }

    pub(super) fn render_load(&self, ui: &Ui, page: &UploadPage, load: &Load) -> Markup {
        let (verdict, verb) = match load.status {
            Status::Published => (
                "It passes every check, and would be published in its turn.",
                Some(("Load it", true)),
            ),
            Status::Held => (
                "It would be held, until a person approves it.",
                Some(("Send it for approval", false)),
            ),
            Status::Skipped => ("It would be skipped, and would change nothing.", None),
            Status::Failed => ("It could not be checked just now.", None),
            _ => (
                "It would not be loaded.",
                Some(("Send it all the same", false)),
            ),
        };
        let tone = match load.status {
            Status::Skipped => Tone::Warn,
            status => Badge::from(status).tone,
        };
        let is_duplicate = load.reason_code == Some(ReasonCode::Duplicate);
        html! {
            (outcome(tone, html! {
                p { b { (verdict) } }
                @if let Some(original) = &self.original {
                    p { "The same file came before as " b { (original.file) } ", and is " (Badge::from(original.status).word) "." }
                } @else if is_duplicate {
                    p { "The same content has come before." }
                } @else if load.status != Status::Failed || ui.may(Role::Viewer) {
                    (reasons(load, false))
                }
            }))
            @if self.may_wait && verb.is_some() {
                p.notice.warn { "An earlier file of this feed is still open, and this one may wait behind it." }
            }
            div.card.decision {
                @if let Some(result) = &self.diff {
                    h2 { "What it would change in " code { (load.table) } }
                    (diff(result))
                }
                p { "Nothing has been loaded yet. Its file date would be " b { (load.file_date) } "." }
                @if is_duplicate {
                    p { a href=(link(&page.path, &[("name", &self.name), ("again", "on")])) { "See what loading it again would do" } }
                }
                (page.buttons(ui, (&self.name, self.again), verb))
            }
            @if load.rows_read > 0 || !load.warnings.is_empty() {
                section { h2 { "Rows" } (row_counts(load)) (warnings(&load.warnings)) (first_rejects(load)) }
            }
        }
    }
}
