//! A contract that is not saved yet, with its errors, its risks and its preview.

use std::collections::{BTreeMap, HashMap};

use super::answers::Answers;
use super::fields::COLUMNS;
use super::preview::Preview;
use super::risks::Risk;
use crate::config::Contract;
use crate::model::{Cause, Error, FormatKey, Result, Status};

/// Where in the form an error is shown.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    WholeForm,
    /// The file has been changed by someone else.
    Version,
    Name,
    /// A field such as `checks.0.min`, or a section or an item as a whole, such as `checks.0`.
    Setting(String),
    /// A column, by its index in the answers.
    Column(usize),
}

#[derive(Default)]
pub struct Draft {
    /// The answers, completed with every setting and column.
    pub answers: Answers,
    pub text: String,
    /// The contract, if the answers have no mistake.
    pub contract: Option<Contract>,
    pub errors: BTreeMap<Place, Vec<String>>,
    /// What was noticed in a new feed's sample.
    pub sample_warnings: Vec<String>,
    /// What a person must accept before it is saved.
    pub risks: Vec<Risk>,
    pub preview: Option<Result<Preview>>,
    pub(super) is_original_valid: bool,
    /// For each list: the index in the form of each item that is in the text.
    pub(super) written_items: HashMap<&'static str, Vec<usize>>,
    /// By its name in the text: each column's index in the form.
    pub(super) written_columns: HashMap<String, usize>,
}

impl Draft {
    /// Returns whether the draft has no errors. A new feed's sample must also be readable.
    pub fn can_be_saved(&self) -> bool {
        let is_read = |it: &Preview| it.loads.iter().all(|load| load.status != Status::Refused);
        self.errors.is_empty()
            && (!self.answers.is_for_new_feed()
                || matches!(&self.preview, Some(Ok(it)) if is_read(it)))
    }

    pub fn errors_at(&self, place: &Place) -> &[String] {
        self.errors.get(place).map_or(&[], Vec::as_slice)
    }

    /// Returns the mistakes in a setting's answer, and the reasons why a file cannot be read with it.
    pub fn errors_of_setting(&self, key: &str) -> Vec<String> {
        let of_files = match &self.preview {
            Some(Ok(preview)) => &preview.errors[..],
            Some(Err(error)) => std::slice::from_ref(error),
            None => &[],
        };
        let is_cause = |error: &&Error| cause_of(key).is_some_and(|it| error.has_cause(it));
        let mistakes = self.errors.get(&Place::Setting(key.to_owned()));
        match mistakes {
            Some(mistakes) => mistakes.clone(),
            None => of_files
                .iter()
                .filter(is_cause)
                .map(Error::to_string)
                .collect(),
        }
    }

    /// Returns a text that changes with the risks, so that accepting some does not accept others.
    pub fn risks_key(&self) -> String {
        Vec::from_iter(self.risks.iter().map(Risk::key)).join(".")
    }

    pub(super) fn add_error(&mut self, place: Place, error: impl ToString) {
        let errors = self.errors.entry(place).or_default();
        if !errors.contains(&error.to_string()) {
            errors.push(error.to_string());
        }
    }

    /// Assigns each mistake in the contract to the answer for its key.
    pub(super) fn add_contract_errors(&mut self, error: &Error) {
        // A wrong answer is not in the text, so the keys beside it may only seem to conflict.
        let item_of = |place: &Place| match place {
            Place::Setting(key) if key.matches('.').count() > 1 => {
                Place::Setting(Vec::from_iter(key.split('.').take(2)).join("."))
            }
            other => other.clone(),
        };
        let known: Vec<_> = self.errors.keys().map(item_of).collect();
        for (path, message) in error.key_errors() {
            let place = self.place_of(path).unwrap_or(Place::WholeForm);
            if !known.contains(&item_of(&place)) {
                self.add_error(place, message);
            }
        }
        if self.errors.is_empty() {
            self.add_error(Place::WholeForm, error);
        }
    }

    fn place_of(&self, path: &[String]) -> Option<Place> {
        let mut path = path.to_vec();
        let section = path.first()?.as_str();
        match (section, path.get(1).map(String::as_str)) {
            (COLUMNS, Some(name)) => {
                return self.written_columns.get(name).copied().map(Place::Column);
            }
            ("table", Some("key" | "by")) => return Some(Place::Setting(COLUMNS.to_owned())),
            (list, Some(index)) if let Some(items) = self.written_items.get(list) => {
                path[1] = items.get(index.parse::<usize>().ok()?)?.to_string();
            }
            _ => {}
        }
        let whole = 1 + usize::from(self.written_items.contains_key(path[0].as_str()));
        while path.len() > whole && !self.answers.settings.contains_key(&path.join(".")) {
            path.pop();
        }
        Some(Place::Setting(path.join(".")))
    }
}

/// Returns the cause that an error has if a file cannot be read because of this setting.
fn cause_of(setting: &str) -> Option<Cause> {
    Some(Cause::Format(match setting.strip_prefix("format.")? {
        "date_order" => FormatKey::DateOrder,
        "decimal" => FormatKey::Decimal,
        "delimiter" => FormatKey::Delimiter,
        "encoding" => FormatKey::Encoding,
        "header" => FormatKey::Header,
        "quote" => FormatKey::Quote,
        "range" => FormatKey::Range,
        "rows" => FormatKey::Rows,
        "sheet" => FormatKey::Sheet,
        "type" => FormatKey::Type,
        _ => return None,
    }))
}
