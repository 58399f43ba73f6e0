//! The editor's table of columns.

use maud::{Markup, html};

use super::posted::ADD;
use super::settings::input;
use crate::config::Tokens;
use crate::engine::contract_form::fields::{COLUMNS, Section};
use crate::engine::contract_form::{ColumnAnswers, Draft, Place, REMOVE};
use crate::server::web::html::input::faults;

const TYPES: [&str; 11] = [
    "text",
    "integer",
    "decimal",
    "decimal(14,2)",
    "float",
    "boolean",
    "date",
    "time",
    "timestamp",
    "timestamptz",
    "json",
];
const FORMATS: [&str; 5] = [
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%Y-%m-%d",
    "%Y%m%d",
    "%d.%m.%Y %H:%M",
];
const HEADINGS: [&str; 8] = [
    "In the file",
    "Column",
    "Type",
    "Date format",
    "Key",
    "Replace by",
    "Leave out",
    "More",
];

struct Row<'a> {
    number: usize,
    column: &'a ColumnAnswers,
    errors: &'a [String],
    /// The further key that the person has just chosen to see.
    added: Option<&'a str>,
}

impl Row<'_> {
    fn name_of(&self, key: &str) -> String {
        format!("{key}-{}", self.number)
    }

    /// Returns an id that stays the same while other columns come and go.
    fn id(&self) -> String {
        if self.column.is_new() {
            return self.name_of("new-column");
        }
        format!("column-{}", &Tokens::hash(&self.column.original_name)[..12])
    }

    fn origin(&self) -> &str {
        if self.column.is_new() {
            "a new column"
        } else {
            &self.column.origin
        }
    }

    fn text(&self, key: &str, label: &str, value: &str, list: Option<&str>) -> Markup {
        html! {
            td data-label=(label) {
                input type="text" name=(self.name_of(key)) value=(value) list=[list] autocapitalize="off" spellcheck="false"
                    aria-label={ (label) " of " (self.origin()) } aria-describedby={ (self.name_of("field")) "-fault" };
            }
        }
    }

    fn tick(&self, key: &str, label: &str, is_on: bool) -> Markup {
        html! {
            td.tick data-label=(label) {
                input type="checkbox" name=(self.name_of(key)) value="true" checked[is_on] aria-label={ (label) ": " (self.origin()) };
            }
        }
    }

    fn render(&self) -> Markup {
        let column = self.column;
        let further = Section::named(COLUMNS)
            .fields
            .iter()
            .filter(|field| !field.is_main);
        let (shown, offered): (Vec<_>, Vec<_>) =
            further.partition(|field| column.settings.contains_key(field.key));
        let may_remove =
            column.is_new() || !column.get("expr").is_empty() || !column.get("meta").is_empty();
        let is_removed = !column.get(REMOVE).is_empty();
        html! {
            tbody id=(self.id()) hidden[column.is_absent] {
                tr.column {
                    td.name {
                        @if column.is_new() { span.muted { (self.origin()) } } @else { b { (self.origin()) } }
                        input type="hidden" name=(self.name_of("was")) value=(column.original_name);
                        input type="hidden" name=(self.name_of("was-type")) value=(column.original_kind);
                    }
                    (self.text("name", "Column", &column.name, None))
                    (self.text("type", "Type", column.get("type"), Some("types")))
                    (self.text("format", "Date format", column.get("format"), Some("formats")))
                    (self.tick("key", "Key", column.key))
                    (self.tick("by", "Replace by", column.by))
                    (self.tick("ignore", "Leave out", matches!(column.get("ignore"), "true" | "on")))
                    td.more {
                        // Its id changes once the key is shown, so that it is replaced by an empty one.
                        select id={ (self.id()) "-add-" (shown.len()) } name=(self.name_of(ADD)) aria-label={ "More for " (self.origin()) } {
                            option value="" { "Add a setting" }
                            @for field in offered { option value=(field.key) { (field.label) } }
                        }
                    }
                }
                tr.cause {
                    td colspan=(HEADINGS.len()) {
                        @if !shown.is_empty() {
                            div.fields {
                                @for field in &shown {
                                    @let name = self.name_of(field.key);
                                    (input(field, &name, column.get(field.key)).focus_if(self.added == Some(field.key)))
                                }
                                @if may_remove || is_removed {
                                    label.tick { input type="checkbox" name=(self.name_of(REMOVE)) checked[is_removed]; " Remove the column" }
                                }
                            }
                        }
                        (faults(&self.name_of("field"), self.errors))
                    }
                }
            }
        }
    }
}

/// `added` returns the further key that the person has just chosen for the column with a number.
pub fn columns<'a>(draft: &Draft, added: impl Fn(usize) -> Option<&'a str>) -> Markup {
    let all = &draft.answers.columns;
    if all.is_empty() {
        return html! {
            p.empty {
                @if draft.answers.version.is_some() {
                    "This feed infers its columns from its files."
                } @else {
                    "The columns appear here once the sample can be read."
                }
            }
        };
    }
    let empty = ColumnAnswers::default();
    let rows = all
        .iter()
        .chain([&empty])
        .enumerate()
        .map(|(number, column)| Row {
            number,
            column,
            errors: draft.errors_at(&Place::Column(number)),
            added: added(number),
        });
    html! {
        div.scroll role="region" aria-label="Columns" tabindex="0" {
            table {
                thead { tr { @for heading in HEADINGS { th scope="col" { (heading) } } } }
                @for row in rows { (row.render()) }
            }
        }
        @for (id, all) in [("types", &TYPES[..]), ("formats", &FORMATS[..])] {
            datalist id=(id) { @for value in all { option value=(value) {} } }
        }
    }
}
