//! `[columns]`: the table's columns, and where each one's values come from.

use std::num::NonZeroU32;

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_untagged::UntaggedEnumVisitor;

use super::row_rules::{LetterCase, Mask, Reference, ValueRegex};
use super::scalars::{Literal, OneOrMore, Zone, literal_schema};
use crate::model::ColumnType;

/// One column: `name = "type"`, or a table with these keys.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ColumnSpec {
    /// `text`, `text(n)`, `integer`, `boolean`, `decimal`, `decimal(p,s)`, `float`, `date`,
    /// `time`, `timestamp`, `timestamptz` or `json`. Default: text.
    #[serde(rename = "type")]
    #[schemars(with = "Option<String>")]
    pub kind: Option<ColumnType>,
    /// More names that the column goes by in a header.
    #[serde(default)]
    pub headers: OneOrMore<String>,
    /// Its field in JSON, XML or Parquet, such as `"user.email"`; `"@id"` is an attribute.
    /// Default: the field that matches its name.
    pub path: Option<String>,
    /// Its earlier name. A table that loadgate made has that column renamed, with its values, and
    /// a header may still have that name.
    pub was: Option<String>,
    /// The strftime formats of a date or time, tried in order; `%Y` needs four digits, and `%Z`
    /// reads an abbreviation of `timezone`.
    /// Default: any usual spelling that the whole column agrees on.
    #[serde(default)]
    pub format: OneOrMore<String>,
    /// The time zone of `timestamptz` values that have no offset.
    pub timezone: Option<Zone>,
    /// Reject a row that has no value here. Default: false.
    #[serde(default)]
    pub not_null: bool,
    /// The file may lack the column; an upsert then keeps the stored value. Default: false.
    #[serde(default)]
    pub optional: bool,
    /// The value of an empty field, or of an optional column that the file lacks.
    pub default: Option<Literal>,
    /// Round a value with too many decimals, half away from zero, and do not reject it.
    /// Default: false.
    #[serde(default)]
    pub round: bool,
    /// How many of a number's last digits are decimals: with 2, `0001250` is 12.50. Default: 0.
    pub implied_decimals: Option<u8>,
    /// A number's last character carries its sign too: `34J` is -341. Default: false.
    #[serde(default)]
    pub overpunch: bool,
    /// An empty field takes the value above it. Default: false.
    #[serde(default)]
    pub fill_down: bool,
    /// In a fixed-width file, how wide it is. The last column may have none, and take the rest.
    pub width: Option<NonZeroU32>,
    /// In a fixed-width file, the text that ends it, in place of a `width`.
    pub terminator: Option<String>,
    /// The column is in the file, but not in the table. Default: false.
    #[serde(default)]
    pub ignore: bool,
    /// Fill the column from outside the rows: `file_name`, `file_date`, `row_number` (from 1),
    /// `line`, `loaded_at`, a part or date named in the pattern, or a group named in `[records]`.
    pub meta: Option<Meta>,
    /// Change the text to upper or lower case, before it is tested.
    pub case: Option<LetterCase>,
    /// Reject any other value. Default: all are allowed.
    #[serde(default)]
    pub allowed: Vec<Literal>,
    /// Reject a text in which this regex finds no match. `^` and `$` are its start and its end.
    pub matches: Option<ValueRegex>,
    /// The value to load for each text, such as `{ S = "shipped" }`. Any other text is a reject.
    #[serde(default)]
    pub map: IndexMap<String, Literal>,
    /// Reject a smaller number, or an earlier date or time.
    pub min: Option<Literal>,
    /// Reject a larger number, or a later date or time.
    pub max: Option<Literal>,
    /// Compute the column from the others, with an SQL expression such as `"amount * rate"`.
    pub expr: Option<String>,
    /// Reject a value that is not in this `table.column` of the destination.
    pub references: Option<Reference>,
    /// Store text in the value's place: stars and its last four characters, a hash under the
    /// `[masking]` key, or `***`.
    pub mask: Option<Mask>,
}

impl ColumnSpec {
    /// Whether its values are fields of the file's rows.
    pub fn is_in_file(&self) -> bool {
        self.meta.is_none() && self.expr.is_none()
    }

    /// Whether only the archive may have its values.
    pub fn is_hidden(&self) -> bool {
        self.ignore || self.mask.is_some()
    }

    /// Whether its text is changed or tested before it is read as its type.
    pub fn has_text_rules(&self) -> bool {
        self.case.is_some() || self.matches.is_some() || !self.map.is_empty()
    }

    /// Whether a value of its type can still be changed or rejected.
    pub fn has_constraints(&self) -> bool {
        self.has_text_rules()
            || !self.allowed.is_empty()
            || self.min.is_some()
            || self.max.is_some()
    }

    /// Returns the values that `map` or `allowed` limits it to. It is empty if there is no limit.
    pub(super) fn listed_values(&self) -> Vec<&Literal> {
        if self.map.is_empty() {
            self.allowed.iter().collect()
        } else {
            self.map.values().collect()
        }
    }

    pub fn of(kind: ColumnType) -> Self {
        Self {
            kind: Some(kind),
            ..Self::default()
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "String")]
pub enum Meta {
    FileName,
    FileDate,
    RowNumber,
    LoadedAt,
    /// A part or a further date from the pattern.
    Named(String),
}

literal_schema!(Meta, { "type": "string" });

impl Meta {
    pub const BUILT_IN: [&str; 4] = ["file_name", "file_date", "row_number", "loaded_at"];
}

impl From<String> for Meta {
    fn from(name: String) -> Self {
        match name.as_str() {
            "file_name" => Self::FileName,
            "file_date" => Self::FileDate,
            "row_number" => Self::RowNumber,
            "loaded_at" => Self::LoadedAt,
            _ => Self::Named(name),
        }
    }
}

pub(super) fn deserialize<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<IndexMap<String, ColumnSpec>, D::Error> {
    struct ShortOrLong(ColumnSpec);

    impl<'de> Deserialize<'de> for ShortOrLong {
        fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
            UntaggedEnumVisitor::new()
                .expecting("a type such as \"integer\", or a table with `type` or `meta`")
                .string(|kind| {
                    kind.parse()
                        .map(ColumnSpec::of)
                        .map_err(serde_untagged::de::Error::custom)
                })
                .map(|map| map.deserialize())
                .deserialize(deserializer)
                .map(Self)
        }
    }

    let mut columns = IndexMap::<String, ShortOrLong>::deserialize(deserializer)?;
    // A file may still use a renamed column's old name in its header.
    for ShortOrLong(column) in columns.values_mut().filter(|column| column.0.is_in_file()) {
        column.headers.0.extend(column.was.clone());
    }
    Ok(columns
        .into_iter()
        .map(|(name, column)| (name, column.0))
        .collect())
}

pub(super) fn schema(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "object",
        "additionalProperties": {
            "anyOf": [{ "type": "string" }, generator.subschema_for::<ColumnSpec>()]
        }
    })
}
