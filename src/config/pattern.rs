//! File name patterns: globs that can also read dates and parts from a name.

use std::fmt;
use std::str::FromStr;

use jiff::civil::{Date, Time, Weekday};
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::tz::TimeZone;
use regex::{Captures, Regex, RegexBuilder, escape};
use serde::Deserialize;

use super::glob::spellings;
use super::scalars::literal_schema;
use crate::model::{ColumnType, FileDate, ParsedName};

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern {
    text: String,
    regex: Regex,
    /// The placeholders, in the order of the regex's groups.
    fields: Vec<Field>,
}

literal_schema!(Pattern, { "type": "string" });

/// A placeholder: `{word}`, `{%Y%m%d}` or `{word:%Y%m%d}`.
#[derive(Clone, Debug)]
struct Field {
    /// The placeholder's name. It is empty for the name date.
    name: String,
    /// The strftime format. It is empty for a part.
    format: String,
}

impl Pattern {
    /// The pattern for names with no extension.
    pub const NO_EXTENSION: &str = "NOEXT";

    /// Returns the parts and dates of a path below the source, if it matches. A pattern with no
    /// folder in it is matched against the file's name only.
    pub fn parse_path(&self, path: &str) -> Option<ParsedName> {
        spellings(path).find_map(|path| self.parse_spelling(&path))
    }

    fn parse_spelling(&self, path: &str) -> Option<ParsedName> {
        let subject = if self.text.contains('/') {
            path
        } else {
            path.rsplit('/').next()?
        };
        if self.fields.is_empty() {
            return self.regex.is_match(subject).then(ParsedName::default);
        }
        let groups = self.regex.captures(subject)?;
        let values = || self.fields.iter().zip(groups.iter().skip(1).flatten());
        let mut facts = ParsedName::default();
        for (field, value) in values() {
            if field.format.is_empty() {
                let earlier = facts
                    .parts
                    .insert(field.name.clone(), value.as_str().to_owned());
                if earlier.is_some_and(|text| text.to_lowercase() != value.as_str().to_lowercase())
                {
                    return None;
                }
                continue;
            }
            // A date may come in pieces, as in `{%Y}/{%m}/sales_{%d}.csv`.
            let pieces = values().filter(|(other, _)| other.name == field.name);
            let text: Vec<_> = pieces.map(|(_, value)| value.as_str()).collect();
            let date = parse_date(&self.format_of(&field.name), &text.join("/"))?;
            match field.name.as_str() {
                "" => facts.date = Some(date),
                name => {
                    facts.dates.insert(name.to_owned(), date);
                }
            }
        }
        Some(facts)
    }

    pub fn matches(&self, path: &str) -> bool {
        self.parse_path(path).is_some()
    }

    /// Returns the text before the first wildcard, in lower case.
    pub fn literal_start(&self) -> String {
        match self.text.split(['*', '?', '[', '{']).next() {
            Some(start) if self.text != Self::NO_EXTENSION => start.to_lowercase(),
            _ => String::new(),
        }
    }

    /// Returns false if no path in or below the folder can match. This only considers the depth,
    /// and the text before the first wildcard.
    pub fn may_match_below(&self, folder: &str) -> bool {
        let start = self.literal_start();
        let folder = format!("{folder}/").to_lowercase();
        self.depth()
            .is_none_or(|depth| folder.matches('/').count() <= depth)
            && (folder.starts_with(&start) || start.starts_with(&folder))
    }

    /// Returns how many folders deep matching files are, or `None` for any depth.
    pub fn depth(&self) -> Option<usize> {
        (!self.text.contains("**")).then(|| self.text.matches('/').count())
    }

    pub fn parts(&self) -> impl Iterator<Item = &str> {
        self.fields
            .iter()
            .filter(|field| field.format.is_empty())
            .map(|field| field.name.as_str())
    }

    /// Returns the type of the part or date with this name. An empty name means the name date.
    pub fn type_of(&self, name: &str) -> Option<ColumnType> {
        let field = self.fields.iter().find(|field| field.name == name)?;
        Some(match &field.format {
            format if format.is_empty() => ColumnType::TEXT,
            _ if has_time(&self.format_of(name)) => ColumnType::Timestamp,
            _ => ColumnType::Date,
        })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.fields
            .iter()
            .map(|field| field.name.as_str())
            .filter(|name| !name.is_empty())
    }

    /// Returns whether it reads a date or a part from a name.
    pub fn has_placeholders(&self) -> bool {
        !self.fields.is_empty()
    }

    /// Returns a name that it matches, with this date in it.
    pub fn example(&self, date: Date) -> Option<String> {
        let special = Regex::new(r"\{(?:\w+:)?([^},]*)[^}]*\}|\[(.)[^\]]*\]|\*\*/|\*+|\?").ok()?;
        let midnight = TimeZone::UTC.to_zoned_datetime(date.at(0, 0, 0, 0)).ok()?;
        let name = special.replace_all(&self.text, |found: &Captures| {
            match (found.get(1).or(found.get(2)), &found[0]) {
                (Some(text), _) => strtime::format(text.as_str(), &midnight).unwrap_or_default(),
                (None, "?") => "1".to_owned(),
                (None, "*") if self.text.starts_with("*.") => "name".to_owned(),
                (None, _) => String::new(),
            }
        });
        self.matches(&name).then(|| name.into_owned())
    }

    /// Returns a pattern that matches only `name`.
    pub fn escape(name: &str) -> String {
        let bracket = |c: char| {
            if "*?[{}".contains(c) {
                format!("[{c}]")
            } else {
                c.to_string()
            }
        };
        name.chars().map(bracket).collect()
    }

    /// Joins the formats of all pieces of the date with this name.
    fn format_of(&self, name: &str) -> String {
        let pieces = self.fields.iter().filter(|field| field.name == name);
        pieces
            .map(|field| field.format.as_str())
            .collect::<Vec<_>>()
            .join("/")
    }
}

fn has_time(format: &str) -> bool {
    ["%H", "%-H", "%I", "%-I", "%T", "%R", "%s"]
        .iter()
        .any(|directive| format.contains(directive))
}

/// Parses a date. A missing month or day is the first one, so `2026-03` is 1 March.
fn parse_date(format: &str, text: &str) -> Option<FileDate> {
    let mut read = BrokenDownTime::parse(format, text.to_uppercase())
        .or_else(|_| BrokenDownTime::parse(format, text))
        .ok()?;
    if let Some(instant) = read.timestamp() {
        return Some(FileDate {
            at: TimeZone::UTC.to_datetime(instant),
            timed: true,
        });
    }
    if read
        .iso_week()
        .or(read.monday_based_week())
        .or(read.sunday_based_week())
        .is_some()
    {
        read.set_weekday(read.weekday().or(Some(Weekday::Monday)));
    } else if read.day_of_year().is_none() {
        read.set_month(read.month().or(Some(1))).ok()?;
        read.set_day(read.day().or(Some(1))).ok()?;
    }
    let timed = has_time(format);
    let time = if timed {
        read.to_time().ok()?
    } else {
        Time::midnight()
    };
    Some(FileDate {
        at: read.to_date().ok()?.to_datetime(time),
        timed,
    })
}

fn format_regex(format: &str) -> Result<String, String> {
    let mut out = String::new();
    let mut chars = format.chars().peekable();
    while let Some(c) = chars.next() {
        if c != '%' {
            out.push_str(&escape(&c.to_string()));
            continue;
        }
        let unpadded = chars.next_if_eq(&'-').is_some();
        out.push_str(match chars.next() {
            Some('m' | 'd' | 'H' | 'I') if unpadded => "[0-9]{1,2}",
            Some('y' | 'g' | 'm' | 'd' | 'H' | 'I' | 'M' | 'S' | 'V' | 'U' | 'W') => "[0-9]{2}",
            Some('Y' | 'G') => "[0-9]{4}",
            Some('j') => "[0-9]{3}",
            Some('u' | 'w') => "[0-9]",
            Some('e') => " ?[0-9]{1,2}",
            Some('s' | 'f') => "[0-9]+",
            Some('b' | 'h' | 'a') => "[a-z]{3}",
            Some('B' | 'A') => "[a-z]{3,9}",
            Some('p' | 'P') => "[ap]m",
            Some('F') => "[0-9]{4}-[0-9]{2}-[0-9]{2}",
            Some('T') => "[0-9]{2}:[0-9]{2}:[0-9]{2}",
            Some('R') => "[0-9]{2}:[0-9]{2}",
            Some('z') => "[+-][0-9]{4}",
            Some('%') => "%",
            other => {
                let directive = other.map(String::from).unwrap_or_default();
                return Err(format!("`%{directive}` cannot be read from a file's name"));
            }
        });
    }
    Ok(out)
}

/// Returns the regex for the text between braces, and adds any placeholder to `fields`.
fn braces_regex(inside: &str, fields: &mut Vec<Field>) -> Result<String, String> {
    let is_word =
        |word: &str| !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || c == '_');
    let (name, format) = match inside.split_once(':') {
        Some((name, format)) if is_word(name) && format.contains('%') => (name, format),
        _ if inside.contains('%') => ("", inside),
        _ if is_word(inside) => (inside, ""),
        _ if inside.contains(',') => {
            return Ok(format!(
                "(?:{})",
                inside.split(',').map(escape).collect::<Vec<_>>().join("|")
            ));
        }
        _ => {
            return Err(format!(
                "`{{{inside}}}` is not a part like {{region}} or a date"
            ));
        }
    };
    fields.push(Field {
        name: name.to_owned(),
        format: format.to_owned(),
    });
    if format.is_empty() {
        Ok("([^/]+?)".to_owned())
    } else {
        Ok(format!("({})", format_regex(format)?))
    }
}

fn class_regex(inside: &str) -> String {
    let (negation, members) = match inside.strip_prefix(['!', '^']) {
        Some(members) => ("^/", members),
        None => ("", inside),
    };
    format!(
        "[{negation}{}]",
        members.split('-').map(escape).collect::<Vec<_>>().join("-")
    )
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.strip_prefix("./").unwrap_or(text);
        if text.is_empty() || text.starts_with('/') || text.split('/').any(|step| step == "..") {
            return Err(format!(
                "the pattern `{text}` must name files below the source"
            ));
        }
        let (start, glob) = if text == Self::NO_EXTENSION {
            ("^[^.]+", "")
        } else {
            ("^", text)
        };
        let mut regex = String::from(start);
        let mut fields = Vec::new();
        let mut rest = glob;
        while let Some(c) = rest.chars().next() {
            rest = &rest[c.len_utf8()..];
            let mut until = |close: char| {
                let unclosed = || format!("`{c}` is never closed in the pattern `{text}`");
                let (inside, after) = rest.split_once(close).ok_or_else(unclosed)?;
                rest = after;
                Ok::<_, String>(inside)
            };
            let piece = match c {
                '{' => braces_regex(until('}')?, &mut fields)?,
                '[' => class_regex(until(']')?),
                '?' => "[^/]".to_owned(),
                '*' => {
                    if let Some(after) = rest.strip_prefix("*/") {
                        rest = after;
                        "(?:.*/)?".to_owned()
                    } else if let Some(after) = rest.strip_prefix('*') {
                        rest = after;
                        ".*?".to_owned()
                    } else {
                        "[^/]*?".to_owned()
                    }
                }
                literal => escape(&literal.to_string()),
            };
            regex.push_str(&piece);
        }
        let regex = RegexBuilder::new(&(regex + "$"))
            .case_insensitive(true)
            .dot_matches_new_line(true)
            .build()
            .map_err(|_| format!("the pattern `{text}` is not a valid glob"))?;
        let pattern = Self {
            text: text.to_owned(),
            regex,
            fields,
        };
        for field in pattern
            .fields
            .iter()
            .filter(|field| !field.format.is_empty())
        {
            let format = pattern.format_of(&field.name);
            if !["%Y", "%y", "%G", "%g", "%F", "%s"]
                .iter()
                .any(|year| format.contains(year))
            {
                return Err(format!(
                    "the date `{format}` in the pattern `{text}` has no year"
                ));
            }
        }
        Ok(pattern)
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read(pattern: &str, path: &str) -> Option<String> {
        let facts = pattern.parse::<Pattern>().unwrap().parse_path(path)?;
        let dates = facts
            .date
            .iter()
            .chain(facts.dates.values())
            .map(ToString::to_string);
        Some(
            facts
                .parts
                .into_values()
                .chain(dates)
                .collect::<Vec<_>>()
                .join("|"),
        )
    }

    #[test]
    fn names_give_their_parts_and_dates() {
        let cases = [
            (
                "s_{region}_{%Y%m%d}*.csv",
                "S_eu_west_20260314_v2.CSV",
                Some("eu_west|2026-03-14"),
            ),
            (
                "{%Y%m%d_%H%M%S}.csv",
                "20260314_093000.csv",
                Some("2026-03-14 09:30:00"),
            ),
            (
                "{%Y}/{%m}/s_{%d}.csv",
                "2026/03/s_14.csv",
                Some("2026-03-14"),
            ),
            (
                "{%Y%m%d}_{to:%d%b%y}.csv",
                "20260301_31mar26.csv",
                Some("2026-03-01|2026-03-31"),
            ),
            ("m_{%Y-%m}.csv", "m_2026-03.csv", Some("2026-03-01")),
            ("w_{%G-W%V}.csv", "w_2026-w11.csv", Some("2026-03-09")),
            ("{%Y%m%d}.csv", "20260231.csv", None),
            ("*.{csv,txt}", "old/a.txt", Some("")),
            ("in/*.csv", "in/old/a.csv", None),
            ("in/**/[a-c]?.csv", "in/old/b1.csv", Some("")),
            ("a+b (1).csv", "a+b (1).csv", Some("")),
        ];
        for (pattern, path, wanted) in cases {
            assert_eq!(
                read(pattern, path).as_deref(),
                wanted,
                "{pattern} on {path}"
            );
        }
    }

    #[test]
    fn an_example_has_the_date_and_fits_the_pattern() {
        for (pattern, wanted) in [
            ("s_{region}_{%Y%m%d}*.csv", "s_region_20260314.csv"),
            ("{%Y}/**/[a-c]?_{%m%d}.{csv,txt}", "2026/a1_0314.csv"),
            ("*.csv", "name.csv"),
        ] {
            let pattern: Pattern = pattern.parse().unwrap();
            assert_eq!(
                pattern.example(jiff::civil::date(2026, 3, 14)).unwrap(),
                wanted
            );
        }
    }

    #[test]
    fn a_broken_pattern_is_refused() {
        for pattern in [
            "a_{%Y.csv",
            "{%m%d}.csv",
            "{%Y%Q}.csv",
            "../*.csv",
            "{a b}",
            "",
            "[z-a]",
        ] {
            assert!(pattern.parse::<Pattern>().is_err(), "{pattern}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded_cases(256))]

        #[test]
        fn any_name_matches_itself_once_escaped(name in r"[a-cé*?\[\]{}%,!^ .-]{0,12}x") {
            prop_assert!(Pattern::escape(&name).parse::<Pattern>().unwrap().matches(&name));
        }
    }
}
