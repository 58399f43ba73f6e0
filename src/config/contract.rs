//! A feed's contract.

use std::path::Path;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::checks::Check;
use super::columns::{self, ColumnSpec, Meta};
use super::control::{Control, TotalsLocation};
use super::document::{Document, LintError};
use super::files::{DateFrom, Files, Marker};
use super::format::Format;
use super::lint::lint_contract;
use super::rejects::Rejects;
use super::reshaping::{LineMeta, RecordTypes, Unpivot};
use super::row_rules::Reference;
use super::rules::Rule;
use super::scalars::Literal;
use super::schedule::Schedule;
use super::table::Table;
use crate::model::decision::{Mode, OnResend};
use crate::model::{ColumnType, Error, ParsedName, Result, TableName, snake_case};

/// A contract, `feeds/NAME.toml`. Only `[files] pattern` and `[table] mode` are needed.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "loadgate contract")]
pub struct ContractSpec {
    /// `false` switches the feed off. Default: true.
    pub enabled: Option<bool>,
    pub files: Files,
    #[serde(default)]
    pub format: Format,
    /// The table's columns, in order. Default: inferred from the first file.
    #[serde(default, deserialize_with = "columns::deserialize")]
    #[schemars(schema_with = "columns::schema")]
    pub columns: IndexMap<String, ColumnSpec>,
    pub records: Option<RecordTypes>,
    pub unpivot: Option<Unpivot>,
    #[serde(default)]
    pub infer: Infer,
    pub table: Table,
    #[serde(default)]
    pub rejects: Rejects,
    #[serde(default)]
    pub rules: Vec<Rule>,
    #[serde(default)]
    pub checks: Vec<Check>,
    pub control: Option<Control>,
    pub schedule: Option<Schedule>,
}

/// How columns are inferred, when the contract has no `[columns]`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Infer {
    /// Choose types from this many rows; later rows that do not fit are rejects. Default: 0, all.
    #[serde(default)]
    pub scan_rows: u64,
    /// Add a column `row_number`, which counts each file's rows from 1; as the key of a table that
    /// keeps its rows, it goes on from the highest there. Default: false.
    #[serde(default)]
    pub row_numbers: bool,
    /// The columns of the file that `load --like` names.
    #[serde(default)]
    #[schemars(skip)]
    pub like: Vec<LikeColumn>,
}

/// A column of the sample file that `load --like` names.
#[derive(Clone, Debug, Deserialize, serde::Serialize)]
pub struct LikeColumn {
    pub name: String,
    pub header: Option<String>,
    /// The inferred type, or `None` if the column was empty in that file.
    pub kind: Option<ColumnType>,
}

impl ContractSpec {
    /// Returns the type that the column has in the table. A masked value is text.
    pub fn type_of(&self, column: &ColumnSpec) -> ColumnType {
        match column.mask {
            Some(_) => ColumnType::TEXT,
            None => self.value_type(column),
        }
    }

    /// Returns the type of a history table's `valid_from` and `valid_to`.
    pub fn validity_type(&self) -> ColumnType {
        self.type_of(&ColumnSpec {
            meta: Some(Meta::FileDate),
            ..ColumnSpec::default()
        })
    }

    /// Returns each column that refers to another table, by name.
    pub fn references(&self) -> impl Iterator<Item = (&String, &Reference)> {
        let columns = self.columns.iter();
        columns.filter_map(|(name, column)| Some((name, column.references.as_ref()?)))
    }

    pub fn masked_columns(&self) -> impl Iterator<Item = &String> {
        let masked = self
            .columns
            .iter()
            .filter(|(_, column)| column.mask.is_some());
        masked.map(|(name, _)| name)
    }

    /// Returns the name that one of this contract's columns has in an earlier contract.
    pub fn name_in<'a>(&'a self, earlier: &Self, name: &'a String) -> &'a String {
        let was = self
            .columns
            .get(name)
            .and_then(|column| column.was.as_ref());
        let is_earlier = |was: &&String| {
            earlier.columns.contains_key(*was) && !earlier.columns.contains_key(name)
        };
        was.filter(is_earlier).unwrap_or(name)
    }

    /// Returns the columns that are masked or ignored.
    pub fn hidden_columns(&self) -> impl Iterator<Item = &String> {
        self.columns
            .iter()
            .filter(|(_, it)| it.is_hidden())
            .map(|(name, _)| name)
    }

    /// Returns one of these columns whose values this contract gives in the clear.
    pub fn unmasked<'n>(&self, mut names: impl Iterator<Item = &'n String>) -> Option<&'n String> {
        let columns = &self.columns;
        names
            .find(|name| columns.is_empty() || columns.get(*name).is_some_and(|it| !it.is_hidden()))
    }

    /// Whether a row of a file may have values that no message is to show.
    pub fn has_hidden_columns(&self) -> bool {
        self.hidden_columns().next().is_some()
    }

    /// Returns the column's declared type, else the type of its `meta` value, else text.
    pub fn value_type(&self, column: &ColumnSpec) -> ColumnType {
        let from_pattern = |name| {
            self.files
                .pattern
                .first()
                .and_then(|first| first.type_of(name))
        };
        column.kind.unwrap_or_else(|| match &column.meta {
            None | Some(Meta::FileName) => ColumnType::TEXT,
            Some(Meta::RowNumber) => ColumnType::Integer,
            Some(meta) if self.line_meta(meta) == Some(LineMeta::Line) => ColumnType::Integer,
            Some(Meta::LoadedAt) => ColumnType::Timestamptz,
            Some(Meta::Named(name)) => from_pattern(name).unwrap_or(ColumnType::TEXT),
            Some(Meta::FileDate) => match self.files.date_from {
                None | Some(DateFrom::Name) => from_pattern("").unwrap_or(ColumnType::Date),
                Some(_) => ColumnType::Date,
            },
        })
    }

    /// Returns the values that a rule or a default may give a column. They need not be among its
    /// [`ColumnSpec::listed_values`].
    pub(super) fn untested_values<'a>(
        &'a self,
        column: &'a ColumnSpec,
    ) -> impl Iterator<Item = &'a Literal> {
        let set_by_rules = self.rules.iter().flat_map(|rule| &rule.set);
        set_by_rules.chain(&column.default)
    }

    /// Returns whether a new version of a delivery is appended to the earlier versions' rows.
    pub fn appends_resends(&self) -> bool {
        (self.table.mode == Mode::Append || self.table.missing == Some(super::Missing::Keep))
            && self.files.on_resend == OnResend::Append
    }

    /// Returns the pattern of the sender's control totals, if they are at `location`.
    pub fn control_pattern_at(&self, location: TotalsLocation) -> Option<&regex::Regex> {
        self.control.as_ref()?.at(location)
    }

    /// Returns whether a pushed file needs its marker too. It does if the marker groups files into
    /// a set or holds control totals, and does not merely signal that a file is complete.
    pub fn needs_marker(&self) -> bool {
        matches!(self.files.marker, Some(Marker::Set(_)))
            || self.control_pattern_at(TotalsLocation::Marker).is_some()
    }

    pub fn enabled_checks(&self) -> impl Iterator<Item = &Check> {
        self.checks.iter().filter(|check| check.is_enabled())
    }

    /// Returns whether later files must wait behind a held, refused or failed one.
    pub fn in_order(&self) -> bool {
        self.files
            .in_order
            .unwrap_or(self.table.mode == Mode::Upsert || self.is_consumed())
    }

    /// Returns whether a process must consume each load before the next one is published.
    pub fn is_consumed(&self) -> bool {
        !self.table.consumed_by.is_empty()
    }
}

/// What one kind of file must look like, and where its rows go.
///
/// ```
/// let text = r#"
///     files.pattern = "stock_{%Y%m%d}.csv"
///     table.mode = "replace"
///     columns = { sku = "text", quantity = "integer" }
/// "#;
/// let contract = loadgate::Contract::parse("stock", text)?;
/// assert_eq!(contract.name(), "stock");
/// # Ok::<(), loadgate::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Contract {
    name: String,
    pub(crate) spec: ContractSpec,
    /// The TOML without its comments and layout, which the ledger keeps with each load.
    pub(crate) text: String,
    /// The SHA-256 of `text`.
    pub(crate) hash: String,
    document: Document,
}

impl Contract {
    /// Parses the contract of the feed `name`.
    ///
    /// # Errors
    /// [`ErrorKind::Config`](crate::ErrorKind::Config), with the line at fault.
    pub fn parse(name: &str, toml: &str) -> Result<Self> {
        let document = Document {
            name: name.to_owned(),
            text: toml.to_owned(),
            private: false,
        };
        Self::from_document(name, document)
    }

    /// Reads a contract from a file. The feed is named after the file.
    ///
    /// # Errors
    /// [`ErrorKind::Config`](crate::ErrorKind::Config), if the file is unreadable or wrong.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        Self::read_as(path.as_ref(), &path.as_ref().display().to_string())
    }

    /// Reads a contract from a file, which errors call `shown`.
    pub(crate) fn read_as(path: &Path, shown: &str) -> Result<Self> {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        Self::from_document(&name, Document::read(path, shown)?)
    }

    /// Parses a contract that the program wrote. Its errors do not point at a line.
    pub(crate) fn generated(name: &str, text: String) -> Result<Self> {
        Self::from_document(name, Document::unnamed(text))
    }

    /// Parses a contract that the ledger stored with a load, and does not lint it.
    ///
    /// The contract passed the rules of the version that stored it. A rule that was added later
    /// must not stop that load from being read again, verified or rolled back.
    pub(crate) fn stored(name: &str, text: String) -> Result<Self> {
        Self::parse_without_lint(name, Document::unnamed(text))
    }

    fn from_document(name: &str, document: Document) -> Result<Self> {
        let contract = Self::parse_without_lint(name, document)?;
        contract.lint()?;
        Ok(contract)
    }

    /// Fails if any of its keys conflict.
    pub(crate) fn lint(&self) -> Result<()> {
        self.fail_on(&lint_contract(self))
    }

    fn parse_without_lint(name: &str, document: Document) -> Result<Self> {
        let spec = document.parse()?;
        let text = document.parse::<toml::Table>()?.to_string();
        let hash = hex::encode(Sha256::digest(&text));
        Ok(Self {
            name: name.to_owned(),
            spec,
            text,
            hash,
            document,
        })
    }

    pub(super) fn fail_on(&self, errors: &[LintError]) -> Result<()> {
        self.document.fail_on(errors)
    }

    /// Fails with an error that points at the key `path` of this contract.
    pub(crate) fn fail_at(&self, path: &[&str], message: String) -> Result<()> {
        self.fail_on(&[LintError::new(path, message)])
    }

    /// The feed's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether `run` looks for this feed's files.
    pub fn is_enabled(&self) -> bool {
        self.spec.enabled.unwrap_or(true)
    }

    /// Returns the table's name, with any `{part}` still in it.
    pub(crate) fn table_template(&self) -> TableName {
        let table = &self.spec.table;
        let name = table.name.clone().unwrap_or_else(|| self.name.clone());
        TableName {
            schema: table.schema.clone(),
            name,
        }
    }

    /// Returns the table for a file, with each `{part}` filled in from the file's name.
    pub(crate) fn table_for(&self, facts: &ParsedName) -> Result<TableName> {
        let fill = |template: &str| {
            facts
                .parts
                .iter()
                .fold(template.to_owned(), |name, (part, value)| {
                    name.replace(&format!("{{{part}}}"), &snake_case(&value.to_lowercase()))
                })
        };
        let template = self.table_template();
        let table = TableName {
            schema: template.schema.as_deref().map(fill),
            name: fill(&template.name),
        };
        if table.to_string().contains('{') {
            let message = format!("the file's name does not give the parts of `{template}`");
            return Err(Error::refused(message).with_hint("name it as [files] pattern says"));
        }
        match table.table_name_error() {
            Some(message) => Err(Error::refused(message)),
            None => Ok(table),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::ErrorKind;

    #[test]
    fn a_stored_contract_is_read_even_if_the_lint_refuses_it() {
        let text = r#"
            files.pattern = "sales_{region}.csv"
            table.mode = "replace"
            columns.amount = { type = "integer", was = "total" }
        "#;
        let error = Contract::generated("sales", text.to_owned()).unwrap_err();
        assert!(error.message().contains("would erase"), "{error}");

        let contract = Contract::stored("sales", text.to_owned()).unwrap();
        let amount = &contract.spec.columns["amount"];
        assert_eq!(contract.spec.type_of(amount), ColumnType::Integer);
        assert_eq!(amount.headers[..], ["total"]);
        let facts = contract.spec.files.parse_name("sales_north.csv").unwrap();
        assert_eq!(facts.parts["region"], "north");
        assert_eq!(contract.table_for(&facts).unwrap().name, "sales");
    }

    #[test]
    fn a_stored_contract_keeps_its_hash() {
        let text = "# Daily stock.\nfiles.pattern = '*.csv'\ntable.mode = 'append'";
        let original = Contract::parse("stock", text).unwrap();
        let stored = Contract::stored("stock", original.text.clone()).unwrap();
        assert_eq!(stored.hash, original.hash);
    }

    #[test]
    fn a_stored_contract_that_cannot_be_parsed_is_an_error() {
        for text in ["", "files.pattern = "] {
            let error = Contract::stored("stock", text.to_owned()).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Config);
        }
    }
}
