//! The names that a table's columns have had.

use serde::{Deserialize, Serialize};

/// A table's renamed columns, as pairs of old and new name, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Renames(pub Vec<(String, String)>);

impl Renames {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns `name`, and then the column's earlier and later names.
    pub fn all_names(&self, name: &str) -> Vec<String> {
        let mut names = vec![name.to_owned()];
        let backwards = self.0.iter().rev().map(|(old, new)| (new, old));
        let forwards = self.0.iter().map(|(old, new)| (old, new));
        for (from, to) in backwards.chain(forwards) {
            if names.contains(from) && !names.contains(to) {
                names.push(to.clone());
            }
        }
        names
    }

    /// Returns the current name of each column of an earlier version of the table.
    pub fn apply<'a>(&self, columns: impl IntoIterator<Item = &'a str>) -> Vec<String> {
        let mut names: Vec<String> = columns.into_iter().map(str::to_owned).collect();
        for (old, new) in &self.0 {
            let position = |wanted: &str| {
                names
                    .iter()
                    .position(|name| name.eq_ignore_ascii_case(wanted))
            };
            // A version that has the new name is from after the change.
            if let (Some(old), None) = (position(old), position(new)) {
                names[old].clone_from(new);
            }
        }
        names
    }
}
