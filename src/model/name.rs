//! Names of tables and columns.

use std::collections::{HashMap, HashSet};
use std::fmt;

use heck::ToSnakeCase;
use serde::{Deserialize, Serialize};

/// PostgreSQL silently truncates longer names, so they are not used with any destination.
const MAX_NAME_BYTES: usize = 63;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TableName {
    pub schema: Option<String>,
    pub name: String,
}

impl TableName {
    /// Parses `name` or `schema.name`.
    pub fn parse(text: &str) -> Self {
        let (schema, name) = text.split_once('.').map_or((None, text), |(schema, name)| {
            (Some(schema.to_owned()), name)
        });
        Self {
            schema,
            name: name.to_owned(),
        }
    }

    /// Returns a key that is equal for names that may be the same table. SQLite ignores letter
    /// case.
    pub fn identity(&self) -> String {
        self.to_string().to_lowercase()
    }

    /// Returns an error message if a user's table or column cannot have this name.
    pub fn name_error(name: &str) -> Option<String> {
        let lower = name.to_lowercase();
        if name.is_empty() || name.contains('\0') {
            Some("a name cannot be empty or hold a NUL".to_owned())
        } else if name.len() > MAX_NAME_BYTES {
            Some(format!("`{name}` is longer than {MAX_NAME_BYTES} bytes"))
        } else if lower.starts_with("_loadgate")
            || ["_load_id", "_line", "_rowid_"].contains(&lower.as_str())
        {
            Some(format!("`{name}` is a name that loadgate keeps for itself"))
        } else {
            None
        }
    }

    /// Returns an error message if no load may write to a table with this name.
    pub fn table_name_error(&self) -> Option<String> {
        let lower = self.name.to_lowercase();
        if lower.starts_with("loadgate_") || lower.starts_with("sqlite_") {
            return Some(format!(
                "the table name `{}` starts with a reserved prefix",
                self.name
            ));
        }
        Self::name_error(&self.name).or_else(|| self.schema.as_deref().and_then(Self::name_error))
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(schema) = &self.schema {
            write!(f, "{schema}.")?;
        }
        f.write_str(&self.name)
    }
}

/// Normalises a header for matching, by dropping letter case, spaces and punctuation.
pub fn match_key(header: &str) -> String {
    header
        .chars()
        .filter(|c| c.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

/// Converts text to lower snake case that is short enough for any destination. The result is empty
/// if the text has no letter or digit.
pub fn snake_case(text: &str) -> String {
    cut(&text.to_snake_case(), MAX_NAME_BYTES).to_owned()
}

/// Returns a column name for each header. No name is blank, repeated or in `taken`.
pub fn distinct_names<'a>(
    headers: &[String],
    taken: impl IntoIterator<Item = &'a str>,
) -> Vec<String> {
    let mut used: HashSet<String> = taken.into_iter().map(str::to_lowercase).collect();
    let plain: Vec<String> = headers.iter().map(|header| snake_case(header)).collect();
    // If the file has a header `note_2`, a second `note` must not take that name.
    let reserved: HashSet<&String> = plain.iter().collect();
    let mut names = Vec::with_capacity(plain.len());
    let mut copies = HashMap::<String, usize>::new();
    for (index, name) in plain.iter().enumerate() {
        let base = if name.is_empty() {
            format!("column_{}", index + 1)
        } else {
            name.clone()
        };
        let mut candidate = base.clone();
        let copy = copies.entry(base.clone()).or_insert(1);
        while used.contains(&candidate) || (&candidate != name && reserved.contains(&candidate)) {
            *copy += 1;
            let suffix = format!("_{copy}");
            candidate = format!("{}{suffix}", cut(&base, MAX_NAME_BYTES - suffix.len()));
        }
        used.insert(candidate.clone());
        names.push(candidate);
    }
    names
}

fn cut(name: &str, bytes: usize) -> &str {
    name[..name.floor_char_boundary(bytes)].trim_end_matches('_')
}

/// Returns whether a column's name suggests an identifier or a coordinate, which has no useful sum.
pub fn is_identifier(name: &str) -> bool {
    const WORDS: &str = "id no nr number code key sku fips zip year month day week seq sequence \
                         lat lon long lng latitude longitude";
    let name = snake_case(name);
    name.split('_')
        .any(|word| WORDS.split(' ').any(|known| known == word))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(headers: &[&str]) -> Vec<String> {
        distinct_names(
            &headers
                .iter()
                .map(|header| (*header).to_owned())
                .collect::<Vec<_>>(),
            [],
        )
    }

    #[test]
    fn headers_become_lower_snake_case() {
        assert_eq!(
            names(&["Item ID", "PartNo", "Größe (cm)", "Long_"]),
            ["item_id", "part_no", "größe_cm", "long"]
        );
    }

    #[test]
    fn blank_and_repeated_headers_are_made_distinct() {
        assert_eq!(
            names(&["", "note", "Note", "note_2"]),
            ["column_1", "note", "note_3", "note_2"]
        );
    }

    #[test]
    fn long_headers_stay_distinct_within_63_bytes() {
        let long = "é".repeat(40);
        let made = names(&[&format!("{long}a"), &format!("{long}b")]);
        assert_ne!(made[0], made[1]);
        assert!(made.iter().all(|name| name.len() <= 63));
    }
}
