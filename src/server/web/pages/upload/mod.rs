//! `/feeds/NAME/uploads/ID`: shows what an uploaded file would do, before it is loaded.

mod question;
mod verdict;

use axum::body::Body;
use maud::{Markup, html};

use self::question::Question;
use self::verdict::Verdict;
use super::feed::FeedPage;
use super::sender::feed::SenderFeedPage;
use crate::config::{Contract, Role};
use crate::engine::push::delivery_name::{NameDoubt, has_placeholders, may_be_chosen, name_doubt};
use crate::engine::push::sender_inbox::is_marker;
use crate::engine::push::unconfirmed::UnconfirmedUpload;
use crate::engine::push::{PushReceiver, PushResult, RequestError, RequestErrorKind};
use crate::ledger::LoadFilter;
use crate::model::{Error, Result};
use crate::project::Runtime;
use crate::server::web::background::Work;
use crate::server::web::fields::{Fields, non_empty};
use crate::server::web::html::input::Input;
use crate::server::web::html::layout::{Refresh, Ui, View};
use crate::server::web::html::links::{feed_path, link, send_path, sent_load_path, url_encode};
use crate::server::web::html::state::{Tone, outcome, working};
use crate::server::web::html::text::message;
use crate::server::web::request::{Done, PageResult, Request, redirect};
use crate::server::web::transfer::posted_file;

/// How many of the feed's last names are suggested.
const NAMES_SUGGESTED: u64 = 30;

/// Renders the form that starts an upload.
pub fn form(ui: &Ui, feed: &str, error: Option<&Error>) -> Markup {
    let input = Input::new(
        "upload",
        "Choose a file, or drop it here. You see its verdict before anything is loaded.",
        "",
    );
    html! {
        form.upload method="post" action={ (feed_path(feed)) "/upload" } enctype="multipart/form-data" {
            (ui.csrf())
            (input.kind("file").errors(error).focus_if(error.is_some()))
            button.primary { "Check the file" }
        }
    }
}

enum Naming {
    Clear(String),
    InDoubt(NameDoubt),
}

/// The upload that a request is about.
struct Target<'a> {
    request: &'a Request<'a>,
    contract: &'a Contract,
    id: &'a str,
    upload: UnconfirmedUpload<'a>,
}

impl<'a> Target<'a> {
    fn new(
        request: &'a Request,
        receiver: &'a PushReceiver,
        id: &'a str,
    ) -> Result<Self, RequestError> {
        let contract =
            receiver.contract_for_sender(request.principal(), request.path.get("feed"))?;
        let upload = UnconfirmedUpload::new(request.runtime, request.principal(), contract, id);
        Ok(Self {
            request,
            contract,
            id,
            upload,
        })
    }

    fn path(&self) -> String {
        format!(
            "{}/uploads/{}",
            feed_path(self.contract.name()),
            url_encode(self.id)
        )
    }

    fn feed_path(&self) -> String {
        let path = if self.request.may(Role::Viewer) {
            feed_path
        } else {
            send_path
        };
        path(self.contract.name())
    }

    fn show_result(&self, result: &PushResult) -> PageResult {
        Done::Upload.then_show(&match result.loads.first() {
            Some((_, id)) if self.request.may(Role::Viewer) => format!("/loads/{id}"),
            Some((_, id)) => sent_load_path(self.contract.name(), *id),
            None => self.feed_path(),
        })
    }

    /// Answers a request about a file that is no longer kept.
    fn show_gone(&self) -> PageResult {
        match self.upload.result()? {
            Some(result) => self.show_result(&result),
            None => Err(RequestErrorKind::NotFound
                .because("this file is no longer kept, and was not loaded; upload it again")),
        }
    }

    /// Returns the name to load it under: the one in `fields`, or else its own if that is not in doubt.
    fn name(&self, uploaded: &str, fields: &Fields) -> Result<Naming> {
        let queries = self.request.queries()?;
        let is_known = |name: &str| {
            let filter = LoadFilter {
                file: name,
                ..LoadFilter::default()
            };
            let loads = queries.loads_of(self.contract.name(), &filter, NAMES_SUGGESTED);
            loads.is_ok_and(|loads| loads.iter().any(|load| load.file == name))
        };
        let doubt = name_doubt(self.contract, uploaded, is_known);
        Ok(match (non_empty(fields.get("name").trim()), doubt) {
            (_, None) => Naming::Clear(uploaded.to_owned()),
            (Some(chosen), _) if may_be_chosen(self.contract, chosen) => {
                Naming::Clear(chosen.to_owned())
            }
            (_, Some(doubt)) => Naming::InDoubt(doubt),
        })
    }

    /// Loads a program's file at once, unless it could double or misdate a delivery.
    fn take_from_program(&self, uploaded: String) -> PageResult {
        match self.name(&uploaded, &Fields::default())? {
            Naming::Clear(name) => self.confirm(&name, false),
            Naming::InDoubt(NameDoubt::Unmatched) if !has_placeholders(self.contract) => {
                self.confirm(&uploaded, false)
            }
            Naming::InDoubt(_) => self
                .request
                .show_refused(&UploadPage::build(self, uploaded)?),
        }
    }

    /// Returns a text that changes when the feed's table or contract does, and with it the verdict.
    fn state_key(&self) -> Result<String> {
        let last = self
            .request
            .queries()?
            .last_published(self.contract.name())?;
        Ok(format!(
            "{}-{}",
            last.map_or(0, |it| it.id()),
            &self.contract.hash[..16]
        ))
    }

    fn confirm(&self, name: &str, again: bool) -> PageResult {
        let result = self.upload.confirm(name, again)?;
        self.request.server.service.load_pushed(&result);
        self.show_result(&result)
    }

    /// Returns a computation on the upload that can go on after the request has been answered.
    fn later<T>(
        &self,
        work: impl FnOnce(UnconfirmedUpload) -> Result<T> + Send + 'static,
    ) -> impl FnOnce(&Runtime) -> Result<T> + Send + 'static {
        let (sender, contract, id) = (
            self.request.principal().clone(),
            self.contract.clone(),
            self.id.to_owned(),
        );
        move |runtime| work(UnconfirmedUpload::new(runtime, &sender, &contract, &id))
    }
}

/// Keeps a posted file, for its verdict.
pub fn receive(request: &Request, body: Body) -> PageResult {
    let (receiver, id) = (
        PushReceiver::new(request.runtime),
        UnconfirmedUpload::new_id()?,
    );
    let target = Target::new(request, &receiver, &id)?;
    let stored = posted_file(request, body)
        .and_then(|(name, mut bytes)| target.upload.store(&name, &mut bytes).map(|()| name));
    match stored {
        Ok(name) if request.session.is_of_program() => target.take_from_program(name),
        Ok(_) => redirect(&target.path()),
        Err(error) if matches!(error.kind, None | Some(RequestErrorKind::Forbidden)) => Err(error),
        Err(RequestError { error, .. }) if request.may(Role::Viewer) => {
            let mut page = FeedPage::build(request)?;
            page.upload_error = Some(error);
            request.show_refused(&page)
        }
        Err(RequestError { error, .. }) => {
            let mut page = SenderFeedPage::build(request, target.contract.name())?;
            page.upload_error = Some(error);
            request.show_refused(&page)
        }
    }
}

pub fn show(request: &Request) -> PageResult {
    let receiver = PushReceiver::new(request.runtime);
    let target = Target::new(request, &receiver, request.path.get("id"))?;
    match target.upload.file_name() {
        Some(uploaded) => request.show(&UploadPage::build(&target, uploaded)?),
        None => target.show_gone(),
    }
}

pub fn submit(request: &Request) -> PageResult {
    let receiver = PushReceiver::new(request.runtime);
    let target = Target::new(request, &receiver, request.path.get("id"))?;
    if request.form.has("cancel") && target.upload.result()?.is_none() {
        target.upload.remove();
        return redirect(&target.feed_path());
    }
    let Some(uploaded) = target.upload.file_name() else {
        return target.show_gone();
    };
    let seen = request.form.get("seen");
    let is_outdated =
        !seen.is_empty() && seen != target.state_key()? && target.upload.result()?.is_none();
    match target.name(&uploaded, &request.form)? {
        Naming::Clear(name) if is_outdated => {
            let again = request.form.get("again");
            redirect(&link(
                &target.path(),
                &[("name", &name), ("again", again), ("changed", "on")],
            ))
        }
        Naming::Clear(name) => target.confirm(&name, request.form.has("again")),
        Naming::InDoubt(_) => request.show_refused(&UploadPage::build(&target, uploaded)?),
    }
}

struct UploadPage {
    feed: String,
    feed_path: String,
    path: String,
    uploaded: String,
    state_key: String,
    /// The person has pressed the button under a verdict that was out of date.
    was_outdated: bool,
    step: Step,
}

enum Step {
    Question(Question),
    NeedlessMarker,
    /// The file is a marker or needs one, and has no verdict of its own.
    AwaitsMarker {
        name: String,
    },
    Verdict(Box<Verdict>),
}

impl UploadPage {
    fn build(target: &Target, uploaded: String) -> Result<Self> {
        let state_key = target.state_key()?;
        let step = match target.name(&uploaded, &target.request.query)? {
            Naming::InDoubt(doubt) => Step::Question(Question::build(target, &uploaded, doubt)?),
            Naming::Clear(name) if target.contract.spec.needs_marker() => {
                Step::AwaitsMarker { name }
            }
            Naming::Clear(name) if is_marker(target.contract, &name) => Step::NeedlessMarker,
            Naming::Clear(name) => Step::Verdict(Verdict::build(target, name)?.into()),
        };
        Ok(Self {
            feed: target.contract.name().to_owned(),
            feed_path: target.feed_path(),
            path: target.path(),
            uploaded,
            state_key,
            was_outdated: target.request.query.has("changed"),
            step,
        })
    }

    /// Renders the form that loads the file, or gives it up. With no `verb` it can only be given up.
    fn buttons(&self, ui: &Ui, (name, again): (&str, bool), verb: Option<(&str, bool)>) -> Markup {
        html! {
            form.buttons method="post" action=(self.path) {
                (ui.csrf())
                input type="hidden" name="name" value=(name);
                input type="hidden" name="seen" value=(self.state_key);
                @if again { input type="hidden" name="again" value="on"; }
                @if let Some((verb, is_advised)) = verb { button.primary[is_advised] #load { (verb) } }
                button #cancel name="cancel" value="on" { "Do not load it" }
            }
        }
    }
}

impl View for UploadPage {
    fn title(&self) -> String {
        self.uploaded.clone()
    }

    fn refresh(&self) -> Refresh {
        match &self.step {
            Step::Verdict(verdict) if !verdict.is_complete() => Refresh::Live,
            _ => Refresh::Never,
        }
    }

    fn render(&self, ui: &Ui) -> Markup {
        html! {
            p.crumbs { a href=(self.feed_path) { (self.feed) } " / upload" }
            h1 {
                (self.uploaded)
                @if let Step::Verdict(verdict) = &self.step {
                    @if verdict.name != self.uploaded { " " span.muted { "as " (verdict.name) } }
                }
            }
            @if self.was_outdated {
                p.notice.warn { "It was not loaded, because the table or the contract had changed since its verdict. This is the new one." }
            }
            @match &self.step {
                Step::NeedlessMarker => div.card.decision {
                    p { "This is a marker, which an upload does not need: a file that is uploaded is known to be whole." }
                    (self.buttons(ui, ("", false), None))
                },
                Step::Question(question) => (question.render(ui, self)),
                Step::AwaitsMarker { name } => div.card.decision {
                    p { "This feed's files load together with their marker, and are judged once that is there." }
                    (self.buttons(ui, (name, false), Some(("Send it", true))))
                },
                Step::Verdict(verdict) => @match &verdict.load {
                    Work::Pending => (working("Checking the file…")),
                    Work::Done(load) => (verdict.render_load(ui, self, load)),
                    Work::Failed(error) => {
                        (outcome(Tone::Bad, html! { "It could not be checked. " (message(error)) }))
                        (self.buttons(ui, ("", false), None))
                    }
                },
            }
        }
    }
}
