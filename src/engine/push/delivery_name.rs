//! Decides whether the name of a file that a person uploads says which delivery it is.

use std::sync::LazyLock;

use regex::Regex;

use super::check_file_name;
use super::request_error::{RequestError, RequestErrorKind};
use super::sender_inbox::is_marker;
use crate::config::{Contract, Pattern};
use crate::model::decision::Mode;

/// Why a person must say which delivery a file is.
#[derive(Debug, PartialEq, Eq)]
pub enum NameDoubt {
    /// It is named as a browser or a file manager names a second copy of this file, which would be
    /// another delivery.
    CopyOf(String),
    /// It does not match the feed's pattern.
    Unmatched,
}

/// Returns a name without an ending such as ` (1)` or ` - Copy` before its extension. An ending such
/// as `-2` may be part of a name, and counts only if the name without it `is_known`.
fn without_copy_number(name: &str, is_known: impl Fn(&str) -> bool) -> String {
    static ENDINGS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [
            r"(?i)(?: ?\(\d+\)|[ -]+copy(?: \d+)?)+(\.|$)",
            r"[ -]\d{1,2}(\.|$)",
        ]
        .map(|ending| Regex::new(ending).expect("it is a regex"))
    });
    let [certain, possible] = ENDINGS
        .each_ref()
        .map(|ending| ending.replace(name, "$1").into_owned());
    if certain == name && possible != name && is_known(&possible) {
        possible
    } else {
        certain
    }
}

pub fn has_placeholders(contract: &Contract) -> bool {
    contract
        .spec
        .files
        .pattern
        .iter()
        .any(Pattern::has_placeholders)
}

/// `is_known` says whether the feed has had a file of a name.
pub fn name_doubt(
    contract: &Contract,
    name: &str,
    is_known: impl Fn(&str) -> bool,
) -> Option<NameDoubt> {
    // Where rows are added up, even a name with no date tells a new file from a new version.
    let adds_rows = matches!(contract.spec.table.mode, Mode::Append | Mode::History);
    if is_marker(contract, name) || !(has_placeholders(contract) || adds_rows) {
        return None;
    }
    let delivery = |name: &str| {
        let facts = contract.spec.files.parse_given_name(name)?;
        Some((facts.series_key(), facts.delivery_key(name)))
    };
    let original = without_copy_number(name, is_known);
    match (delivery(name), delivery(&original)) {
        (given, of_original @ Some(_)) if given != of_original => Some(NameDoubt::CopyOf(original)),
        (None, _) => Some(NameDoubt::Unmatched),
        _ => None,
    }
}

/// Fails if a name is a dated one of an append feed with an ending added, such as
/// `sales_20260302 (1).csv`. That is most likely a correction, and would double the day's rows.
pub(super) fn check_is_not_misnamed(contract: &Contract, name: &str) -> Result<(), RequestError> {
    let files = &contract.spec.files;
    if contract.spec.table.mode != Mode::Append
        || is_marker(contract, name)
        || files.parse_given_name(name).is_some()
    {
        return Ok(());
    }
    let (stem, extension) = name.split_at(name.find('.').unwrap_or(name.len()));
    let mut shorter = stem
        .char_indices()
        .rev()
        .map(|(end, _)| format!("{}{extension}", &stem[..end]));
    let is_dated = |name: &String| {
        files
            .parse_given_name(name)
            .is_some_and(|it| it.date.is_some())
    };
    match shorter.find(is_dated) {
        Some(original) => Err(RequestErrorKind::Invalid.because(format!(
            "it would be added to the rows of {original}; if it is that file's correction, rename the file to that, and send it again"
        ))),
        None => Ok(()),
    }
}

/// Returns whether a person may load a file under this name, which may have folders.
pub fn may_be_chosen(contract: &Contract, name: &str) -> bool {
    let gives_delivery = contract.spec.files.parse_given_name(name).is_some();
    // The inbox in which files wait for their marker has no folders.
    let may_have_folders = !contract.spec.needs_marker();
    (may_have_folders || !name.contains('/'))
        && name.split('/').all(|step| check_file_name(step).is_ok())
        && (gives_delivery || !has_placeholders(contract))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_in_doubt_if_it_could_double_or_misdate_a_delivery() {
        let copy_of = |name: &str| Some(NameDoubt::CopyOf(name.to_owned()));
        for (mode, pattern, name, wanted) in [
            ("append", "{%m-%d-%Y}.csv", "04-16-2020.csv", None),
            ("append", "{%m-%d-%Y}*.csv", "04-16-2020 (1).csv", None),
            (
                "append",
                "{%m-%d-%Y}.csv",
                "04-16-2020 (1).csv",
                copy_of("04-16-2020.csv"),
            ),
            (
                "append",
                "s_{shop}.csv",
                "s_north - Copy (2).csv",
                copy_of("s_north.csv"),
            ),
            ("append", "*.csv*", "a(3).csv.gz", copy_of("a.csv.gz")),
            ("append", "*.csv", "photocopy.csv", None),
            ("append", "*.csv", "a-2.csv", copy_of("a.csv")),
            ("append", "*.csv", "part-2.csv", None),
            (
                "replace",
                "{%Y%m%d}.csv",
                "Book1.csv",
                Some(NameDoubt::Unmatched),
            ),
            ("replace", "stock.csv", "Book1 (1).csv", None),
        ] {
            let text = format!("files.pattern = '{pattern}'\ntable.mode = '{mode}'");
            let contract = Contract::parse("t", &text).unwrap();
            assert_eq!(
                name_doubt(&contract, name, |name| name == "a.csv"),
                wanted,
                "{pattern} {name}"
            );
        }
    }
}
