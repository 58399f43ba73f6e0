//! Picks rows by their values, as the database itself spells them.

use std::collections::BTreeSet;

use super::Catalog;
use super::sql::Dialect;
use super::sql::text::joined;
use crate::sql::quote;

/// The rows in which [`RowValues::text_of`] each column gives one of these lists.
pub struct RowValues {
    pub columns: Vec<String>,
    pub values: BTreeSet<Vec<String>>,
}

fn never_null(text: &str) -> String {
    format!("COALESCE({text}, '')")
}

impl RowValues {
    /// Returns an expression for a column's value as text, which is never null.
    pub fn text_of(catalog: &dyn Catalog, column: &str) -> String {
        never_null(&catalog.as_text(&quote(column)))
    }

    /// Returns a condition that a row is among any of `all`. `prefix` goes before each column.
    pub(super) fn condition(dialect: &dyn Dialect, all: &[Self], prefix: &str) -> String {
        let text_of = |column: &String| {
            never_null(&dialect.cast_to_text(&format!("{prefix}{}", quote(column))))
        };
        let tuple = |values: &Vec<String>| {
            let literals = values.iter().map(|text| dialect.literal(text));
            format!("({})", joined(literals, ", "))
        };
        let is_among = |rows: &Self| {
            let columns = joined(rows.columns.iter().map(text_of), ", ");
            let values = joined(rows.values.iter().map(tuple), ", ");
            format!("({columns}) IN ({})", dialect.row_list(&values))
        };
        format!("({})", joined(all.iter().map(is_among), " OR "))
    }
}
