//! `/new/contract` and `/feeds/NAME/edit`: the form that creates or edits a contract.

mod columns;
mod posted;
mod preview;
mod settings;

use maud::{Markup, html};

use self::settings::Settings;
use crate::engine::commands::add_to_trace::trace_action;
use crate::engine::commands::test::{TestOptions, test_contract};
use crate::engine::contract_form::fields::COLUMNS;
use crate::engine::contract_form::sample_file::{SampleFile, SampleFiles};
use crate::engine::contract_form::{Answers, ContractForm, Depth, Draft, Place, Saved, Subject};
use crate::engine::push::{RequestError, RequestErrorKind};
use crate::model::{Error, Result, TestReport, snake_case};
use crate::server::web::fields::{Fields, non_empty};
use crate::server::web::html::input::Input;
use crate::server::web::html::layout::{Ui, View};
use crate::server::web::html::links::{feed_path, link};
use crate::server::web::html::state::{Tone, outcome};
use crate::server::web::html::text::message;
use crate::server::web::pages::new_feed::source_names;
use crate::server::web::request::{Done, PageResult, Request, redirect};

/// How many of the feed's last files a test plays.
const FILES_TESTED: usize = 30;

/// What the person has just done.
enum Event {
    Opened,
    /// They have opened a form in which they had left answers.
    Reopened,
    Typed,
    Tested(Result<TestReport>),
    /// They have asked to save, and nothing was saved. The error is for a cause outside the answers.
    NotSaved(Option<Error>),
}

struct EditorPage {
    /// The form's own address.
    address: String,
    sample: Option<SampleFile>,
    sources: Vec<String>,
    draft: Draft,
    posted: Fields,
    event: Event,
}

fn subject(request: &Request) -> Result<Subject, RequestError> {
    if let Some(feed) = non_empty(request.path.get("feed")) {
        request.runtime.config.contract_text(feed)?;
        return Ok(Subject::Feed(feed.to_owned()));
    }
    let id = non_empty(request.query.get("sample")).unwrap_or(request.form.get("sample"));
    let sample = SampleFiles::new(request.runtime).find(id);
    sample.map(Subject::Sample).ok_or_else(|| {
        RequestErrorKind::NotFound.because("the sample is no longer kept; start again")
    })
}

fn address(request: &Request, subject: &Subject) -> String {
    let given = |key| (key, request.query.get(key));
    match subject {
        Subject::Feed(feed) => feed_path(feed) + "/edit",
        Subject::Sample(sample) => link(
            "/new/contract",
            &[("sample", &sample.id), given("source"), given("pattern")],
        ),
    }
}

/// Returns the answers that a form starts with.
fn first_answers(request: &Request, subject: &Subject) -> Answers {
    let sample = match subject {
        Subject::Feed(feed) => {
            return Answers {
                name: feed.clone(),
                ..Answers::default()
            };
        }
        Subject::Sample(sample) => sample,
    };
    let stem = sample
        .name
        .split(|c: char| c == '.' || c.is_ascii_digit())
        .next();
    let given = ["source", "pattern"]
        .map(|key| (format!("files.{key}"), request.query.get(key).to_owned()));
    Answers {
        name: stem
            .map(snake_case)
            .filter(|name| !name.is_empty())
            .unwrap_or("feed".to_owned()),
        settings: given
            .into_iter()
            .filter(|(_, answer)| !answer.is_empty())
            .collect(),
        ..Answers::default()
    }
}

pub fn show(request: &Request) -> PageResult {
    let subject = subject(request)?;
    let form = ContractForm::new(request.runtime, &request.principal().name, &subject);
    let (draft, is_restored) = form.open(first_answers(request, &subject))?;
    let event = if is_restored {
        Event::Reopened
    } else {
        Event::Opened
    };
    request.show(&EditorPage::new(request, &subject, draft, event))
}

/// Shows the form again with its preview or its test, or saves it.
pub fn submit(request: &Request) -> PageResult {
    let (runtime, person) = (request.runtime, &request.principal().name);
    let subject = subject(request)?;
    let form = ContractForm::new(runtime, person, &subject);
    let answers = posted::answers(&request.form, &subject);
    let page = |draft, event| EditorPage::new(request, &subject, draft, event);
    if request.form.has("reset") {
        form.reset()?;
        return redirect(&address(request, &subject));
    } else if !request.form.has("save") {
        let draft = form.preview(&answers, Depth::Quick)?;
        let options = TestOptions {
            last: Some(FILES_TESTED),
            ..TestOptions::default()
        };
        let event = match &draft.contract {
            _ if !request.form.has("test") => Event::Typed,
            Some(contract) => Event::Tested(
                test_contract(runtime, contract, &options).map_err(|it| request.visible(it)),
            ),
            None => Event::Tested(Err(Error::config("mend what is marked first"))),
        };
        return request.show(&page(draft, event));
    }
    let name = &answers.name;
    match form.save(&answers, request.form.get("accept")) {
        Ok(Saved::No(draft)) => return request.show_refused(&page(*draft, Event::NotSaved(None))),
        Err(error) => {
            let event = Event::NotSaved(Some(request.visible(error)));
            return request.show_refused(&page(form.preview(&answers, Depth::Quick)?, event));
        }
        Ok(Saved::Before) => request.server.service.reload_if_edited(),
        Ok(Saved::Now) => {
            request.server.service.reload_if_edited();
            let verb = if answers.version.is_some() {
                "changed"
            } else {
                "made"
            };
            trace_action(
                runtime,
                format!("{person} {verb} feeds/{name}.toml"),
                Some(name),
            )?;
        }
    }
    Done::Save.then_show(&feed_path(name))
}

impl EditorPage {
    fn new(request: &Request, subject: &Subject, draft: Draft, event: Event) -> Self {
        Self {
            address: address(request, subject),
            sample: match subject {
                Subject::Feed(_) => None,
                Subject::Sample(sample) => Some(sample.clone()),
            },
            sources: source_names(request),
            draft,
            posted: request.form.clone(),
            event,
        }
    }

    /// Renders what concerns the whole form.
    fn notices(&self) -> Markup {
        let may_be_saved = self.draft.can_be_saved();
        html! {
            div #notices {
                @match &self.event {
                    Event::Reopened => div.notice {
                        "These are the answers that you had not saved. " button.plain name="reset" value="on" { "Start again" }
                    },
                    Event::NotSaved(Some(error)) => (outcome(Tone::Bad, html! { "Nothing was saved. " (message(error)) })),
                    Event::NotSaved(None) if !may_be_saved => (outcome(Tone::Bad, "Nothing was saved. Mend what is marked below, and save again.")),
                    _ => {}
                }
                @for error in self.draft.errors_at(&Place::Version) {
                    p.notice.bad {
                        (message(error)) " " a href=(self.address) { "Open the new version" } ", with your changes applied to it."
                    }
                }
                @for error in self.draft.errors_at(&Place::WholeForm) { p.notice.bad.reason { (message(error)) } }
            }
        }
    }

    /// Renders the risks, with the box that accepts them.
    fn risks(&self) -> Markup {
        let key = self.draft.risks_key();
        let prevented_saving =
            matches!(self.event, Event::NotSaved(None)) && self.draft.can_be_saved();
        html! {
            @if !self.draft.risks.is_empty() {
                div.notice.warn #risks role="status" {
                    @if prevented_saving { p { b { "Nothing was saved." } } }
                    @for risk in &self.draft.risks { p { (message(risk)) } }
                    label.tick for={ "accept-" (key) } {
                        input type="checkbox" id={ "accept-" (key) } name="accept" value=(key)
                            checked[self.posted.get("accept") == key] autofocus[prevented_saving];
                        " Save it all the same"
                    }
                }
            }
        }
    }
}

impl View for EditorPage {
    fn title(&self) -> String {
        match self.sample {
            Some(_) => "New feed".to_owned(),
            None => format!("Edit {}", self.draft.answers.name),
        }
    }

    fn render(&self, ui: &Ui) -> Markup {
        let draft = &self.draft;
        let Answers { name, version, .. } = &draft.answers;
        let settings = Settings {
            draft,
            sources: &self.sources,
        };
        let name_input = html! {
            @if version.is_none() { (Input::new("name", "Name of the feed", name).errors(self.draft.errors_at(&Place::Name))) }
        };
        let added = |number| non_empty(self.posted.get(&format!("{}-{number}", posted::ADD)));
        html! {
            @if version.is_some() { p.crumbs { a href=(feed_path(name)) { (name) } " / contract" } }
            header.heading {
                h1 { (self.title()) }
                @if let Some(sample) = &self.sample { p.muted { "Step 2 of 2: how to read " (sample.name) } }
            }
            form.editor method="post" action=(self.address) autocomplete="off" data-preview data-in-place {
                (ui.csrf())
                input type="hidden" name="sample" value=[self.sample.as_ref().map(|it| &it.id)];
                input type="hidden" name="form" value=(draft.answers.form_id);
                input type="hidden" name="version" value=[version];
                // Enter presses the first button, and must not save.
                button hidden {}
                (self.notices())
                section.card #files { h2 { "Files" } (settings.group(&["files", ""], name_input)) }
                section.card #format {
                    h2 { "Format" span.muted { "what is left empty is settled from each file" } }
                    (settings.group(&["format", "records", "unpivot", "infer"], html! {}))
                }
                section.card #columns { h2 { "Columns" } (columns::columns(draft, added)) (settings.faults(COLUMNS)) }
                section.card #table { h2 { "Table" } (settings.group(&["table"], html! {})) }
                section.card #rules {
                    h2 { "Rules" span.muted { "each changes, drops or rejects rows, in this order" } }
                    (settings.list("rules", "Rule"))
                }
                section.card #checks {
                    h2 { "Checks" span.muted { "a file that fails one is held" } }
                    (settings.group(&["rejects", "control"], html! {}))
                    (settings.list("checks", "Check"))
                }
                section.card #schedule { h2 { "Schedule" } (settings.group(&["schedule"], html! {})) }
                section.card #effect {
                    h2 { "Preview" span.muted { "as a load would judge it, against the table" } }
                    (preview::preview(draft))
                    @if let Event::Tested(report) = &self.event { div #test { (preview::test_report(report)) } }
                    details { summary { "The contract that will be saved" } pre tabindex="0" { (draft.text) } }
                }
                div.save {
                    (self.risks())
                    (preview::retried_files(draft))
                    div.buttons {
                        button.primary name="save" value="on" { "Save" }
                        @if version.is_some() { button name="test" value="on" { "Test on past files" } }
                        button.unscripted { "Preview" }
                        a href="#effect" { (preview::summary(draft)) }
                    }
                }
            }
        }
    }
}
