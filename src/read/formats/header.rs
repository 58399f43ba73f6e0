//! Reads the top of a file: its delimiter, what stands above the header, and the header.

use std::collections::BTreeMap;

use regex::Regex;

use super::advice;
use super::blocks::data_end;
use super::detect;
use super::dialect::{Dialect, Split};
use super::encoding::{TextDecoder, count_lines, line_end};
use super::file_start::{read_first_lines, separator_line, unusual_delimiter};
use super::fixed_width::Widths;
use super::header_matcher::Matcher;
use super::other_kinds::{OtherKind, non_table_kind, other_kind};
use super::records::Record;
use super::sample::{Sample, SampleRow};
use super::sheet::{Cells, Grid};
use crate::config::{FileKind, Format, Limits, RecordTypes};
use crate::model::wording::{HIDDEN, count, quoted};
use crate::model::{Error, FormatKey, Result, Span};
use crate::read::values::looks_like_a_value;

pub enum TableFormat<'a> {
    Delimited,
    Fixed(Widths),
    Sheet(&'a Grid),
    /// JSON Lines. Without `has_types`, every value is a string that holds text.
    Json {
        has_types: bool,
    },
    /// Cells with no header, whose columns have these names.
    Columns(Vec<String>),
}

/// What is known of a file before it is opened.
#[derive(Clone, Copy)]
pub struct HeaderOptions<'a> {
    pub format: &'a Format,
    /// With one, the header is the first row that has its columns.
    pub matcher: Option<&'a Matcher<'a>>,
    /// The matcher's columns are declared, and not remembered from an earlier file.
    pub has_contract: bool,
    /// `[unpivot]` takes the columns that the contract does not name.
    pub is_unpivoted: bool,
    /// The text is known to be all that was sent, even if it is empty.
    pub is_whole_document: bool,
    pub records: Option<&'a RecordTypes>,
    /// The sender's totals in the first line, and in the last.
    pub totals: [Option<&'a Regex>; 2],
    pub limits: Limits,
}

/// The top of a file, from below the lines that are known not to be its header.
struct FirstLines<'a> {
    options: HeaderOptions<'a>,
    text: String,
    start: usize,
    is_all: bool,
}

impl FirstLines<'_> {
    fn sample<'g>(&self, dialect: Dialect, grid: Option<&'g Grid>) -> Result<Sample<'g>> {
        let HeaderOptions {
            format,
            totals,
            limits,
            ..
        } = self.options;
        let footer = format.skip_footer.unwrap_or(0).into();
        let end = if self.is_all {
            data_end(&dialect, &self.text, footer, totals[1])
        } else {
            self.text.len()
        };
        let mut sample = Sample::new(
            dialect,
            &self.text[..end.max(self.start)],
            self.start,
            limits,
            grid,
            self.options.records,
        );
        let is_bare_batch = self.options.records.is_some()
            && format.header == Some(0)
            && !self.text.trim().is_empty();
        if let (true, Some(matcher)) = (
            sample.rows.is_empty() && is_bare_batch,
            self.options.matcher,
        ) {
            // A day with no rows still has the lines of the other types.
            sample
                .rows
                .push(SampleRow::empty(*matcher.positions().end(), self.start));
        }
        if sample.rows.is_empty() {
            let apart = if self.start > 0 || end < self.text.len() {
                " apart from the lines that are skipped"
            } else {
                ""
            };
            return Err(Error::refused(format!("the file is empty{apart}"))
                .with_hint("ask its sender for it again"));
        }
        Ok(sample)
    }
}

#[derive(Debug)]
pub struct Header {
    pub dialect: Dialect,
    /// One for each field that may hold a value; blank if the file has no header.
    pub headers: Vec<String>,
    /// The fields of the header's one row, by which a copy of it among the rows is known.
    pub names: Vec<String>,
    /// Columns go by position, because the file has no header or has fixed widths.
    pub is_positional: bool,
    /// The setting that would read the rows, if most of them do not have the header's width.
    pub advice: Option<String>,
    pub header_line: u64,
    /// The text above the header, or above the data if there is none.
    pub preamble: String,
    /// Fields in each row. Those past the headers are empty.
    pub width: usize,
    /// Where the data starts in the decoded text, and on which line.
    pub data_start: usize,
    pub data_line: u64,
    pub settled: BTreeMap<String, String>,
    pub warnings: Vec<String>,
}

impl Header {
    /// Whether a record has a field for each header, and no other value.
    #[inline]
    pub fn fits(&self, record: &Record, fields: &[Span]) -> bool {
        let unnamed = self.headers.len()..self.width;
        record.defect.is_none()
            && record.width == self.width
            && fields[unnamed].iter().all(|field| field.is_empty())
    }

    /// Describes text in which every line is a row.
    pub(super) fn of_names(dialect: Dialect, headers: Vec<String>) -> Self {
        Self {
            dialect,
            width: headers.len(),
            headers,
            names: Vec::new(),
            is_positional: false,
            advice: None,
            header_line: 1,
            preamble: String::new(),
            data_start: 0,
            data_line: 1,
            settled: BTreeMap::new(),
            warnings: Vec::new(),
        }
    }

    pub fn read(
        mut source: TextDecoder,
        kind: TableFormat,
        options: HeaderOptions,
    ) -> Result<Self> {
        let format = options.format;
        let kind = match kind {
            TableFormat::Json { has_types } => return Self::of_json(source, has_types, options),
            TableFormat::Columns(names) => {
                let kept = (0..names.len()).collect();
                let dialect = Dialect::of_lines(format, Split::Columns(Cells { left: 0, kept }));
                let comment = String::new();
                return Ok(Self::of_names(Dialect { comment, ..dialect }, names));
            }
            kind => kind,
        };
        let is_sheet = matches!(kind, TableFormat::Sheet(_));
        let area = format
            .range
            .as_ref()
            .filter(|area| is_sheet && area.has_top);
        let skip = format
            .skip
            .unwrap_or(0)
            .saturating_add(area.map_or(0, |area| *area.rows.start()));
        let is_declared = matches!(format.kind, Some(FileKind::Delimited | FileKind::Fixed));
        let refuse_other_kinds = |text: &str| match non_table_kind(text, format.allows_nul_fields())
        {
            // A declared type binds, but a web page is a server's message even then.
            Some(_)
                if is_declared
                    && matches!(other_kind(text), Some(OtherKind::Json | OtherKind::Xml)) =>
            {
                Ok(())
            }
            Some(kind) if !is_sheet => Err(Error::refused(format!(
                "this is {kind}, not delimited text"
            ))),
            _ => Ok(()),
        };
        let (text, is_all) = read_first_lines(
            &mut source,
            u64::from(skip),
            options.limits,
            refuse_other_kinds,
        )?;
        let (first_end, second) = line_end(text.as_bytes(), 0);
        let stated = separator_line(&text[..first_end]).map(str::to_owned);
        let skipped = (0..skip).try_fold(0, |at, _| {
            (at < text.len()).then(|| line_end(text.as_bytes(), at).1)
        });
        let mut start =
            skipped
                .unwrap_or(text.len())
                .max(if stated.is_some() { second } else { 0 });
        let (end, next) = line_end(text.as_bytes(), start);
        if skip == 0 && options.totals[0].is_some_and(|totals| totals.is_match(&text[start..end])) {
            start = next;
        }
        let format = &Format {
            skip: format.skip.or(area.map(|_| 0)),
            ..format.clone()
        };
        let top = FirstLines {
            options: HeaderOptions { format, ..options },
            text,
            start,
            is_all,
        };
        let mut head = match kind {
            TableFormat::Sheet(grid) => return Self::of_sheet(&top, grid),
            TableFormat::Fixed(widths) => {
                Self::of_widths(&top, widths.counted_as(format, source.encoding()))?
            }
            _ => Self::of_delimited(&top, format.delimiter().or(stated.as_deref()))?,
        };
        if format.encoding != Some(source.encoding()) {
            head.settled
                .insert("encoding".to_owned(), source.encoding().name().into_owned());
        }
        Ok(head)
    }

    fn of_delimited(top: &FirstLines, delimiter: Option<&str>) -> Result<Self> {
        let HeaderOptions {
            format, matcher, ..
        } = top.options;
        // With no header, `1;;2` is more likely three fields.
        let unusual = unusual_delimiter(&top.text[top.start..])
            .filter(|mark| format.header_rows() > 0 || !mark.starts_with([';', '|']));
        let candidates = match delimiter.or(unusual) {
            Some(delimiter) => vec![delimiter],
            // A delimiter that is not there cannot be the one, unless none is.
            None => [",", ";", "\t", "|"]
                .into_iter()
                .filter(|mark| *mark == "," || (*mark != format.quote() && top.text.contains(mark)))
                .collect(),
        };
        let sample = |delimiter| top.sample(Dialect::new(format, delimiter), None);
        let mut samples = candidates
            .into_iter()
            .map(sample)
            .collect::<Result<Vec<_>>>()?;
        let (chosen, index) = detect::header(&samples, format, top.options.named_columns())?;
        let mut chosen = samples.swap_remove(chosen);
        let is_framed = |row: &SampleRow| {
            row.width == 1 || (top.text[row.start..].starts_with('|') && row.used() < row.width)
        };
        if chosen.dialect.delimiter == "|"
            && format.header_rows() > 0
            && chosen.rows[index].width > 2
            && chosen.rows[index..].iter().all(is_framed)
            && matcher.is_none_or(|matcher| matcher.column_of("").is_none())
        {
            let dialect = Dialect {
                is_framed: true,
                ..chosen.dialect
            };
            chosen = top.sample(dialect, None)?;
        }
        if delimiter.is_none()
            && chosen.rows[index].width == 1
            && format.header_rows() > 0
            && matcher.is_some_and(Matcher::is_one_fraction)
        {
            // A lone column of amounts has no delimiter, and its commas are decimal marks.
            chosen = sample(";")
                .ok()
                .filter(|sample| index < sample.rows.len())
                .unwrap_or(chosen);
        }
        let mut head = Self::at_row(&chosen, index, &top.text, top.options)?;
        if delimiter.is_none() && matcher.is_none() {
            advice::refuse_spaced_columns(&chosen.rows)?;
        }
        if format.delimiter.is_none() {
            head.settled.insert(
                "delimiter".to_owned(),
                head.dialect.delimiter.replace('\t', "tab"),
            );
        }
        Ok(head)
    }

    /// Its columns are those that have a name or a value, so a stray cell shifts nothing.
    fn of_sheet(top: &FirstLines, grid: &Grid) -> Result<Self> {
        let HeaderOptions {
            format, matcher, ..
        } = top.options;
        let dialect = |kept| {
            Dialect::of_lines(
                format,
                Split::Cells(Cells {
                    left: grid.left,
                    kept,
                }),
            )
        };
        let used: Vec<_> = (0..grid.last_lines.len())
            .filter(|&at| grid.last_lines[at] > 0)
            .collect();
        let sample = top.sample(dialect(used.clone()), Some(grid))?;
        let index = detect::header(
            std::slice::from_ref(&sample),
            format,
            top.options.named_columns(),
        )?
        .1;
        let mut head = Self::at_row(&sample, index, &top.text, top.options)?;
        let header_rows = if head.is_positional {
            0
        } else {
            format.header_rows()
        };
        let mut names = sample.headers(index, header_rows);
        names.resize(used.len(), String::new());
        let named = used
            .into_iter()
            .zip(names)
            .filter(|(at, name)| !name.is_empty() || grid.last_lines[*at] >= head.data_line);
        let mut kept: Vec<usize>;
        (kept, head.headers) = named.unzip();
        if let (0, Some(&last)) = (header_rows, kept.last()) {
            // Columns go by position, so empty ones count.
            let first = if format.range.is_some()
                || matcher.is_some_and(|matcher| last < *matcher.positions().end())
            {
                0
            } else {
                kept[0]
            };
            kept = (first
                ..=last.max(first + matcher.map_or(1, |matcher| *matcher.positions().start()) - 1))
                .collect();
            head.headers = vec![String::new(); kept.len()];
        }
        Ok(Self {
            width: kept.len(),
            names: if header_rows == 1 {
                head.headers.clone()
            } else {
                Vec::new()
            },
            dialect: dialect(kept),
            ..head
        })
    }

    /// Columns go by position. A header that is not declared must name them, or a row could be
    /// lost.
    fn of_widths(top: &FirstLines, widths: Widths) -> Result<Self> {
        let format = top.options.format;
        let mut sample = top.sample(
            Dialect::of_lines(format, Split::Widths(widths.clone())),
            None,
        )?;
        let is_header =
            |row: &SampleRow| widths.is_header(&top.text[row.start..row.end], &row.fields);
        let found = sample
            .rows
            .iter()
            .take(if format.skip.is_some() { 1 } else { usize::MAX })
            .position(is_header);
        let index = match (format.header, found) {
            (Some(0), _) | (Some(_), None) => 0,
            (_, Some(index)) => index,
            (None, None) => {
                return Err(Error::refused(format!(
                    "line {} is not a header that names the columns in their order",
                    sample.rows[0].line
                ))
                .with_format_key(FormatKey::Header)
                .with_hint("set header under [format]: 0 if there is none, or 1 to pass over it"));
            }
        };
        for row in &mut sample.rows {
            row.defect = None;
        }
        let width = sample.rows[index].width;
        Ok(Self {
            width,
            headers: vec![String::new(); width],
            is_positional: true,
            ..Self::at_row(&sample, index, &top.text, top.options)?
        })
    }

    /// Describes a file whose header, or first row if it has none, is `sample`'s row `index`.
    fn at_row(sample: &Sample, index: usize, text: &str, options: HeaderOptions) -> Result<Self> {
        let HeaderOptions {
            format,
            matcher,
            limits,
            ..
        } = options;
        let first = &sample.rows[index];
        let may_guess =
            format.header.is_none() && options.named_columns().is_none() && !format.is_fixed();
        let is_bare = may_guess && detect::is_data(&sample.rows[index..]);
        let header_rows = if is_bare { 0 } else { format.header_rows() };
        let (header, data) =
            sample.rows[index..].split_at(sample.header_rows(index, header_rows).len());
        if first.width > usize::from(limits.columns) {
            let line = first.line;
            let columns = count(first.width as u64, "column");
            return Err(Error::refused(format!(
                "line {line}: {columns} is past the limit of {}",
                limits.columns
            ))
            .with_hint("raise columns under [limits]"));
        }
        if let Some(damaged) = header.iter().find(|row| row.defect.is_some()) {
            let message = format!("line {}: a quote in the header is not closed", damaged.line);
            return Err(Error::refused(message)
                .with_format_key(FormatKey::Quote)
                .with_hint("if quotes are plain data here, set quote = \"\" under [format]"));
        }
        let mut headers = sample.headers(index, header_rows);
        let width = if header_rows == 0 {
            let (used, width) = detect::unnamed_width(data, format, matcher);
            headers.resize(used, String::new());
            width
        } else {
            let (used, width) = detect::row_width(&headers, data, matcher.is_some());
            headers.resize(used, String::new());
            width
        };
        let data_start = header.last().map_or(first.start, |row| row.end);
        let mut head = Self {
            dialect: sample.dialect.clone(),
            headers,
            names: if header_rows == 1 {
                first.fields.clone()
            } else {
                Vec::new()
            },
            is_positional: header_rows == 0,
            advice: advice::for_widths(first, data, width),
            header_line: first.line,
            preamble: sample.dialect.shown(&text[..first.start]),
            width,
            data_start,
            data_line: 1 + count_lines(&text.as_bytes()[..data_start]),
            settled: BTreeMap::new(),
            warnings: Vec::new(),
        };
        if index > 0 {
            head.settled
                .insert("skip".to_owned(), (first.line - 1).to_string());
            head.warnings.extend(check_lines_above(
                sample,
                index,
                head.headers.len(),
                text,
                matcher,
            )?);
        }
        if is_bare {
            head.settled.insert("header".to_owned(), "0".to_owned());
            head.warnings.extend(matcher.is_none().then(|| {
                format!(
                    "line {} is like the rows below it, so it was read as data; if it is the \
                     header, set header = 1 under [format] (--header 1)",
                    first.line
                )
            }));
        } else if may_guess && detect::may_be_data(&sample.rows[index..]) {
            head.warnings.push(format!(
                "line {} was taken as the header, though it looks like data; if the file has no \
                 header, set header = 0 under [format] (--header 0)",
                first.line
            ));
        }
        Ok(head)
    }
}

/// Looks at the rows above a header, which is `sample`'s row `index` and has so many `columns`.
/// Refuses the file if one of them looks like data, and returns a warning if one might be data.
fn check_lines_above(
    sample: &Sample,
    index: usize,
    columns: usize,
    text: &str,
    matcher: Option<&Matcher>,
) -> Result<Option<String>> {
    let first = &sample.rows[index];
    let above = || sample.rows[..index].iter();
    let is_as_wide = |row: &&SampleRow| row.width == first.width && row.filled() > 1;
    let is_data = |row: &&SampleRow| matcher.is_some() && looks_like_a_value(&row.fields[0]);
    if let Some(row) = above().filter(is_as_wide).find(is_data) {
        let line = row.line;
        let header = first.line;
        return Err(Error::refused(format!(
            "line {line} looks like data, but the header is below it, on line {header}"
        ))
        .with_hint(format!(
            "if it is not data, set skip = {} under [format]",
            header - 1
        )));
    }
    let doubtful =
        above().find(|row| matcher.is_none() || is_as_wide(row) || row.filled() >= columns);
    Ok(doubtful.map(|row| {
        let shown = if matcher.is_some_and(Matcher::has_hidden_columns) {
            HIDDEN.to_owned()
        } else {
            quoted(sample.dialect.shown(&text[row.start..row.end]).trim_end())
        };
        let above = match first.line - 1 {
            1 => format!("line {} ({shown}) is", row.line),
            lines => format!(
                "the {lines} lines above it, with line {} ({shown}), are",
                row.line
            ),
        };
        format!(
            "the header was found on line {}, so {above} not data; `skip` says how many \
                     lines stand above the header",
            first.line,
        )
    }))
}

impl<'a> HeaderOptions<'a> {
    /// The matcher, unless its columns are only those of an earlier file with no header.
    fn named_columns(&self) -> Option<&'a Matcher<'a>> {
        self.matcher.filter(|matcher| {
            self.has_contract || self.format.header.is_some() || !matcher.is_numbered()
        })
    }
}
