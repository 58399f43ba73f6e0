//! Chooses which members and sheets a load reads, and opens them.

use std::collections::HashMap;
use std::io::Read;
use std::path::Path;

use super::Reader;
use crate::config::layout_files::{ImportedLayout, read_section};
use crate::config::{FileKind, Format, TotalsLocation};
use crate::model::wording::{list, quoted};
use crate::model::{Error, FormatKey, Result};
use crate::read::container::{Form, Part, path_of, without_compression};
use crate::read::formats::{
    self, Header, HeaderOptions, Matcher, TableFormat, TextDecoder, Widths,
};
use crate::read::values::Localizer;

/// A part of one of the load's files.
pub struct Input {
    /// The file's place in the request.
    pub file: usize,
    pub part: Part,
    /// What messages call it.
    pub path: String,
    pub size: u64,
    /// What its `Schema.ini` says, and the format with that.
    pub described: Option<Box<(ImportedLayout, Format)>>,
}

impl Input {
    pub fn is_rewritten(&self) -> bool {
        matches!(self.part.form, Form::Rewritten)
    }
}

impl Reader<'_> {
    pub(super) fn find_inputs(&mut self) -> Result<()> {
        let request = self.request;
        for (index, file) in request.files.iter().enumerate() {
            let locate_error = |error: Error| {
                if request.files.len() > 1 {
                    error.at(&file.path)
                } else {
                    error
                }
            };
            self.add_inputs(index).map_err(locate_error)?;
        }
        self.refuse_copies()?;
        let marks = |input| {
            (
                self.format_of(input).decimal,
                self.format_of(input).date_order,
                &self.format_of(input).currency,
            )
        };
        let first = self.inputs.first().ok_or_else(|| {
            Error::refused("it no longer has the member or sheet that was to be read")
        })?;
        if let Some(other) = self
            .inputs
            .iter()
            .find(|input| marks(input) != marks(first))
        {
            let message = format!(
                "Schema.ini spells numbers or dates in two ways, for {} and {}",
                first.path, other.path
            );
            return Err(Error::refused(message).with_hint("load them one at a time"));
        }
        if let Some((described, format)) = first.described.as_deref() {
            if self.scan_rows == 0 {
                self.scan_rows = described.scan_rows.unwrap_or(0);
            }
            self.format = format.clone();
        }
        self.local = Localizer::of(&self.format);
        Ok(())
    }

    /// Refuses one table that came in two forms, such as `t.csv` with `t.xlsx` or with `t.csv.gz`,
    /// whose rows would be loaded twice.
    fn refuse_copies(&self) -> Result<()> {
        let mut seen = HashMap::new();
        for input in &self.inputs {
            let part = &input.part;
            let path = path_of(&self.request.files[input.file].path, &part.member);
            let plain = without_compression(&path).to_lowercase();
            let stem = Path::new(&plain).with_extension("");
            let kind = (part.sheet.is_some(), std::mem::discriminant(&part.form));
            let (first, first_plain, first_kind) =
                seen.entry(stem)
                    .or_insert((path.clone(), plain.clone(), kind));
            if *first != path && (*first_plain == plain || *first_kind != kind || kind.0) {
                return Err(Error::refused(format!(
                    "{first} and {path} look like two copies of one table"
                ))
                .with_hint("leave one out with `exclude` or `members` under [files] (--exclude)"));
            }
        }
        Ok(())
    }

    fn add_inputs(&mut self, index: usize) -> Result<()> {
        let contract = self.request.spec;
        let file = &self.request.files[index];
        let contents = self
            .request
            .context
            .contents(file, self.request.open, contract)?;
        let mut skipped = contents.skipped.clone();
        self.warnings.extend(contents.warnings.iter().cloned());
        if contract.columns.is_empty()
            && contract
                .format
                .sheet
                .as_ref()
                .is_none_or(|sheet| sheet.0 == "*")
            && !contents.skipped.is_empty()
        {
            self.warnings.push(format!(
                "not read, being hidden, a link, or not asked for: {}",
                list(&contents.skipped)
            ));
        }
        let only: std::collections::HashSet<_> = file.only.iter().collect();
        for book in contents
            .parts
            .chunk_by(|a, b| a.sheet.is_some() && a.member == b.member)
        {
            let own = book
                .iter()
                .filter(|part| only.is_empty() || only.contains(&part.name()));
            let mut inputs = own
                .map(|part| self.input(index, part))
                .collect::<Result<Vec<_>>>()?;
            if inputs.len() > 1 && contract.format.sheet.is_none() {
                let chosen = inputs.swap_remove(self.choose_sheet(&inputs)?);
                let others = std::mem::replace(&mut inputs, vec![chosen]);
                skipped.extend(others.iter().map(|input| input.part.name()));
            }
            self.inputs.extend(inputs);
        }
        for name in &mut skipped {
            *name = self.member_name(index, name);
        }
        self.skipped.extend(skipped);
        Ok(())
    }

    fn input(&self, index: usize, part: &Part) -> Result<Input> {
        let contract = self.request.spec;
        let file = &self.request.files[index];
        let schema = if contract.columns.is_empty()
            && part.sheet.is_none()
            && matches!(part.form, Form::Text)
        {
            part.schema.as_ref().or(file.schema.as_ref())
        } else {
            None
        };
        let describe = |section: &String| {
            let described = read_section(section)?;
            let format = contract.format.with_defaults(&described.format()?);
            Ok::<_, Error>(Box::new((described, format)))
        };
        let path = path_of(&file.path, &part.name());
        let described = schema.map(describe).transpose()?;
        Ok(Input {
            file: index,
            part: part.clone(),
            path,
            size: part.size(file),
            described,
        })
    }

    /// What the load's record calls a part of the file at `index`.
    pub(super) fn member_name(&self, index: usize, name: &str) -> String {
        let files = self.request.files;
        if files.len() > 1 {
            path_of(&files[index].path, name)
        } else {
            name.to_owned()
        }
    }

    /// Returns the one sheet that has the columns, or else the closest match, for the error to
    /// describe.
    fn choose_sheet(&self, sheets: &[Input]) -> Result<usize> {
        let matcher = if self.format.header_rows() > 0 {
            self.matcher()
        } else {
            None
        };
        let score = |sheet| match &matcher {
            None => (true, 0),
            Some(matcher) => self
                .head(sheet, Some(matcher))
                .map_or((false, 0), |head| matcher.score(&head.headers)),
        };
        let scores: Vec<_> = sheets.iter().map(score).collect();
        let fitting = sheets.iter().zip(&scores).filter(|(_, score)| score.0);
        let names: Vec<_> = fitting
            .filter_map(|(input, _)| Some(quoted(&input.part.sheet.as_ref()?.0)))
            .collect();
        if names.len() > 1 {
            return Err(Error::refused(format!(
                "any of the sheets {} could be meant",
                list(names)
            ))
            .with_format_key(FormatKey::Sheet)
            .with_hint(
                "set sheet under [format] (--sheet) to one of them, or to \"*\" for all; \
                 for the tables of a web page, set rows",
            ));
        }
        Ok((0..sheets.len())
            .rev()
            .max_by_key(|&index| scores[index])
            .unwrap_or(0))
    }

    pub(super) fn format_of<'p>(&'p self, input: &'p Input) -> &'p Format {
        input
            .described
            .as_ref()
            .map_or(&self.request.spec.format, |described| &described.1)
    }

    pub(super) fn head(&self, input: &Input, matcher: Option<&Matcher>) -> Result<Header> {
        let contract = self.request.spec;
        let format = self.format_of(input);
        let text = self.text(input)?;
        if input.is_rewritten() {
            return Header::of_rewritten(text);
        }
        let form = &input.part.form;
        let kind = match (&input.part.sheet, format.kind, input.described.as_deref()) {
            (None, None | Some(FileKind::Parquet), _) if let Form::Parquet(columns) = form => {
                TableFormat::Columns(columns.iter().map(|(name, _)| name.clone()).collect())
            }
            (None, ..) if let Form::Parquet(_) = form => {
                return Err(not_of_type("a Parquet file", "not"));
            }
            (_, Some(FileKind::Parquet), _) => {
                return Err(not_of_type("not a Parquet file", "one"));
            }
            (None, ..) if !matches!(form, Form::Text) => TableFormat::Json {
                has_types: !matches!(form, Form::Xml),
            },
            (
                Some((_, grid)),
                None | Some(FileKind::Workbook | FileKind::Html | FileKind::Xml),
                _,
            ) => TableFormat::Sheet(grid),
            (Some(_), ..) => {
                return Err(not_of_type("a workbook", "text"));
            }
            (None, Some(FileKind::Workbook), _) => {
                let what = formats::describe_kind(text)?;
                return Err(not_of_type(what, "a workbook"));
            }
            (None, Some(FileKind::Fixed), Some((described, _))) => TableFormat::Fixed(Widths::new(
                described
                    .column_specs()?
                    .iter()
                    .map(|(_, name, spec)| (*name, spec)),
            )?),
            (None, Some(FileKind::Fixed), None) => {
                // Only columns that the contract declares have widths.
                let declared = if contract.columns.is_empty() {
                    &[][..]
                } else {
                    &self.wanted
                };
                let columns = declared
                    .iter()
                    .map(|column| (column.name.as_str(), &column.spec));
                TableFormat::Fixed(Widths::new(columns)?)
            }
            (None, ..) => TableFormat::Delimited,
        };
        let totals = [TotalsLocation::Header, TotalsLocation::Trailer]
            .map(|place| contract.control_pattern_at(place));
        Header::read(
            text,
            kind,
            HeaderOptions {
                format,
                matcher,
                has_contract: !contract.columns.is_empty(),
                is_unpivoted: contract.unpivot.is_some(),
                is_whole_document: !input.part.is_as_delivered(),
                records: contract.records.as_ref(),
                totals,
                limits: self.request.context.limits,
            },
        )
    }

    pub(super) fn bytes(&self, input: &Input) -> Result<Box<dyn Read + Send>> {
        input
            .part
            .open(&self.request.files[input.file], self.request.open)
    }

    pub(super) fn text(&self, input: &Input) -> Result<TextDecoder> {
        let declared = self
            .format_of(input)
            .encoding
            .filter(|_| input.part.is_as_delivered());
        Ok(TextDecoder::new(self.bytes(input)?, declared))
    }

    /// Each input's bytes, unpacked.
    pub fn contents(&self) -> impl Iterator<Item = Result<Box<dyn Read + Send>>> {
        self.inputs.iter().map(|input| self.bytes(input))
    }

    /// What messages call each input, in the order that positions count them.
    pub fn paths(&self) -> Vec<String> {
        self.inputs.iter().map(|input| input.path.clone()).collect()
    }

    pub fn size(&self) -> u64 {
        self.inputs.iter().map(|input| input.size).sum()
    }
}

/// Returns the refusal of a file that is not of the type that its contract declares.
fn not_of_type(found: &str, declared: &str) -> Error {
    let message = format!("this is {found}, and `type` under [format] says that it is {declared}");
    Error::refused(message).with_format_key(FormatKey::Type)
}
